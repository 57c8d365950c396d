//! Real Spark and MapReduce jobs, on clusters configured by `emr-config` alone.

use std::fs;

use serde_json::Value;
use testbed::{FAST_STARTUP_JVM_OPTIONS, Hadoop, RestClient, TestCluster, TestNode, wait_for, wait_until};

use crate::support::{build_static_job_command, run_job, start_cluster};

/// `apps` shows the same resource usage for a live job as the ResourceManager.
fn apps_matches_the_resource_manager(rm: &RestClient, node: &TestNode, application: &str) {
    wait_until("equal resource usage", || {
        let (actual, expected) = (
            node.run_cli(&["apps", "--json"]).assert_success().parse_json()["apps"][0].take(),
            rm.get_application(application),
        );
        assert_eq!([&actual["id"], &actual["master_label"]], [application, "CORE"]);
        [&actual["memory_mb"], &actual["vcores"], &actual["containers"]]
            == [&expected["allocatedMB"], &expected["allocatedVCores"], &expected["runningContainers"]]
    });
}

/// The resident memory, in MiB, of all processes that a container has started.
fn read_container_rss_mib(container: &str) -> f64 {
    let read_rss_kib = |entry: fs::DirEntry| {
        let environment = fs::read(entry.path().join("environ")).ok()?;
        environment.split(|byte| *byte == 0).find(|entry| *entry == format!("CONTAINER_ID={container}").as_bytes())?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim_end_matches("kB").trim().parse::<f64>().ok())
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(read_rss_kib).sum::<f64>() / 1024.0
}

/// The measurements are averages over ten seconds or more, so they agree once the job has stopped growing.
fn measured_memory_matches_the_kernel(node: &TestNode, application: &str) {
    let detail = wait_for("measurements within 10% of the kernel's", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        let detail =
            node.run_cli(&["apps", application, "--measure", "--json"]).assert_success().parse_json()["apps"][0].take();
        let read_both_values = |container: &Value| {
            Some((container["measured"]["memory_mb"].as_f64()?, read_container_rss_mib(container["id"].as_str()?)))
        };
        let samples: Vec<_> =
            detail["container_list"].as_array()?.iter().map(read_both_values).collect::<Option<_>>()?;
        println!("measured and resident memory, in MiB: {samples:?}");
        (samples.len() == 3 && samples.iter().all(|(measured, rss)| (measured - rss).abs() < rss * 0.1))
            .then_some(detail)
    });
    let containers = detail["container_list"].as_array().unwrap();
    let peak = containers[1..].iter().filter_map(|container| container["measured"]["peak_memory_mb"].as_i64()).max();
    assert_eq!(detail["spark_size"]["peak_memory_mb"].as_i64(), peak);
    assert_eq!([&containers[0]["market"], &containers[1]["market"]], ["on-demand", "spot"]);
    print!(
        "{}",
        node.run_cli(&["apps", application, "--measure"])
            .assert_success()
            .assert_contains("plus 20%")
            .assert_contains("--conf spark.executor.memory=")
            .stdout
    );
}

/// `nodes` holds the on-demand node, then the Spot node.
fn assert_only_master_on_demand((master, others): (String, Vec<String>), nodes: &[TestNode]) {
    assert_eq!(master, nodes[0].host);
    assert!(others.len() >= 2 && others.iter().all(|host| *host == nodes[1].host), "{others:?}");
}

#[test]
fn centralized_mode() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let (root, hadoop) = (cluster.root.display(), cluster.hadoop());
    cluster.set_yarn_property("yarn.nodemanager.aux-services", "mapreduce_shuffle");
    cluster.set_property("mapred-site", "mapreduce.shuffle.port", 0);
    for (key, value) in [
        ("mapreduce.framework.name", "yarn".to_owned()),
        ("mapreduce.application.classpath", format!("{}/*", hadoop.jars.display())),
        ("yarn.app.mapreduce.am.staging-dir", format!("{root}/staging")),
        ("yarn.app.mapreduce.am.command-opts", FAST_STARTUP_JVM_OPTIONS.to_owned()),
        ("mapred.child.java.opts", FAST_STARTUP_JVM_OPTIONS.to_owned()),
    ] {
        cluster.set_property("mapred-site", key, value);
    }
    let (rm, nodes) = start_cluster(&cluster, "", &["--measure"], &["on-demand", "spot"]);
    only_the_driver_runs_on_demand_in_cluster_deploy_mode(&cluster, &rm, &nodes);
    only_the_master_runs_on_demand_in_client_deploy_mode(&cluster, &rm, &nodes);
    only_the_master_runs_on_demand_in_mapreduce(&cluster, &rm, &nodes);
}

fn only_the_driver_runs_on_demand_in_cluster_deploy_mode(cluster: &TestCluster, rm: &RestClient, nodes: &[TestNode]) {
    let on_running = |application: &str| {
        apps_matches_the_resource_manager(rm, &nodes[0], application);
        measured_memory_matches_the_kernel(&nodes[0], application);
    };
    assert_only_master_on_demand(run_job(cluster, rm, build_static_job_command(cluster, "cluster"), on_running), nodes);
}

fn only_the_master_runs_on_demand_in_client_deploy_mode(cluster: &TestCluster, rm: &RestClient, nodes: &[TestNode]) {
    assert_only_master_on_demand(run_job(cluster, rm, build_static_job_command(cluster, "client"), |_| ()), nodes);
}

fn only_the_master_runs_on_demand_in_mapreduce(cluster: &TestCluster, rm: &RestClient, nodes: &[TestNode]) {
    fs::write(cluster.root.join("words"), "spot spot core").unwrap();
    let mut word_count = cluster.build_java_command(&cluster.compile_java("WordCount"), "WordCount");
    word_count.args(["words", "counts"]);
    assert_only_master_on_demand(run_job(cluster, rm, word_count, |_| ()), nodes);
    let counts = ["part-r-00000", "part-r-00001"]
        .map(|part| fs::read_to_string(cluster.root.join("counts").join(part)).unwrap());
    assert!(counts.concat().contains("spot\t2"));
}

#[test]
fn only_the_driver_runs_on_demand_in_distributed_mode() {
    let cluster = TestCluster::without_labels(&Hadoop::new("2.10.1"));
    let (rm, nodes) = start_cluster(&cluster, "", &["--mode", "distributed"], &["on-demand", "spot"]);
    assert_only_master_on_demand(
        run_job(&cluster, &rm, build_static_job_command(&cluster, "cluster"), |application| {
            apps_matches_the_resource_manager(&rm, &nodes[0], application)
        }),
        &nodes,
    );
}

#[test]
fn with_no_spot_node_a_job_succeeds_under_executors_any() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let (rm, nodes) = start_cluster(&cluster, "", &["--executors", "any"], &["on-demand"]);
    let (master, executors) = run_job(&cluster, &rm, build_static_job_command(&cluster, "cluster"), |_| ());
    assert!(master == nodes[0].host && executors.len() >= 2);
}

#[test]
fn masters_only_preset() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let (rm, nodes) = start_cluster(
        &cluster,
        "preset = 'masters-only'",
        &["--managed-scaling", "emr-6.15.0"],
        &["on-demand", "spot"],
    );
    cluster_metrics_count_the_spot_node(&rm);
    an_unlabelled_master_runs_on_demand(&rm, &nodes[0]);
}

fn cluster_metrics_count_the_spot_node(rm: &RestClient) {
    assert_eq!(rm.get_json("metrics")["clusterMetrics"]["totalMB"], 8192);
}

fn an_unlabelled_master_runs_on_demand(rm: &RestClient, on_demand: &TestNode) {
    let application = rm.submit_application("");
    assert_eq!(wait_for("the ApplicationMaster", || rm.get_application_master_host(&application)), on_demand.host);
}
