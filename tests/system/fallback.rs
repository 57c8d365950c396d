//! Real Spark under dynamic allocation through Spot shortages, on clusters configured by `emr-config` alone.

use std::{env, fs, process::Command, time::Duration};

use serde_json::json;
use testbed::{
    RestClient, TestCluster, TestNode, build_dynamic_job_command, get_binary_path, measure_idle_time_until,
    run_in_modes, wait_for, wait_until,
};

const CONFIG: &str = "fallback_after = '5s'";
const FALLBACK_AFTER: u64 = 5;
const NODE_MB: u32 = 12288;

/// Each cluster meets one deploy mode, or with `HADOOP_VERSIONS`, both.
fn run_in_deploy_modes(modes: [&str; 2], scenario: impl Fn(&TestCluster, &str) + Sync) {
    let pairings = [["cluster", "client"], ["client", "cluster"]];
    for deploy_modes in &pairings[..if env::var_os("HADOOP_VERSIONS").is_some() { 2 } else { 1 }] {
        run_in_modes(modes, |cluster, mode| {
            cluster.set_yarn_property("yarn.scheduler.maximum-allocation-mb", NODE_MB);
            cluster.set_property("spark-defaults", "spark.driver.memory", "2048m");
            let deploy_mode = deploy_modes[usize::from(mode == "distributed")];
            scenario(cluster, deploy_mode);
            println!("passed on {}, {mode}, in {deploy_mode} mode", cluster.hadoop().version);
        });
    }
}

/// Starts the primary's agent with a clock that is a minute ahead of the other nodes'.
fn start_primary(cluster: &TestCluster) -> TestNode<'_> {
    let primary = cluster.create_primary(1);
    primary.write_config(CONFIG);
    let mut agent = primary.prepare_command(Command::new("unshare"));
    primary.start_agent_with(
        agent.args(["--time", "--monotonic", "60", "--boottime", "60"]).arg(get_binary_path()).arg("run"),
    );
    primary
}

fn start_node<'a>(cluster: &'a TestCluster, host: u8, market: &str, memory_mb: u32) -> TestNode<'a> {
    cluster.start_worker(host, market, if market == "spot" { "task" } else { "core" }, memory_mb, CONFIG)
}

/// Returns the application's id once its master has registered.
fn start_job(cluster: &TestCluster, rm: &RestClient, name: &str, deploy_mode: &str, executor_count: u32) -> String {
    cluster.start_process(name, &mut build_dynamic_job_command(cluster, name, deploy_mode, executor_count));
    let application = wait_for("the submission", || find_application(rm, name));
    wait_until("the master to register", || rm.get_application(&application)["state"] == "RUNNING");
    application
}

fn find_application(rm: &RestClient, name: &str) -> Option<String> {
    let applications = rm.get_json("apps")["apps"]["app"].take();
    Some(applications.as_array()?.iter().find(|application| application["name"] == name)?["id"].as_str()?.to_owned())
}

fn finish_job(cluster: &TestCluster, rm: &RestClient, name: &str) {
    fs::write(cluster.root.join(format!("{name}.release")), "").unwrap();
    assert!(wait_for("the job's end", || cluster.get_exit_status(name)).success(), "{name}");
    let application = find_application(rm, name).unwrap();
    wait_until("the final status", || rm.get_application(&application)["finalStatus"] != "UNDEFINED");
    assert_eq!(rm.get_application(&application)["finalStatus"], "SUCCEEDED");
}

/// How many of the application's executors on `node` have begun a task.
fn count_busy_executors(node: &TestNode, application: &str) -> usize {
    let containers = fs::read_dir(node.home.join("containers").join(application)).into_iter().flatten().flatten();
    let logs = containers.filter_map(|container| fs::read_to_string(container.path().join("stderr")).ok());
    logs.filter(|log| log.contains("Running task")).count()
}

#[track_caller]
fn assert_within(seconds: u64, description: &str, condition: impl FnMut() -> bool) {
    let elapsed = measure_idle_time_until(description, condition);
    println!("{description}: {elapsed:?}");
    assert!(elapsed <= Duration::from_secs(seconds), "{description} took {elapsed:?}");
}

/// From the application's first request, which dynamic allocation makes only once the job has tasks.
#[track_caller]
fn assert_executor_starts(rm: &RestClient, application: &str, node: &TestNode, description: &str) {
    let has_started = || rm.count_executors(application, node) > 0;
    wait_until("a request", || {
        has_started() || rm.get_application(application)["resourceRequests"].to_string().contains("TASK")
    });
    assert_within(FALLBACK_AFTER + 15, description, has_started);
}

#[test]
fn a_job_survives_no_spot_then_an_eviction_then_a_silent_loss_of_spot() {
    run_in_deploy_modes(["centralized", "distributed"], |cluster, deploy_mode| {
        cluster.set_property("spark-defaults", "spark.executor.memory", "3g");
        // Spark's own default is two minutes, which is shorter than the default of `fallback_after`.
        for (key, value) in
            [("network.timeout", "25s"), ("network.timeoutInterval", "2s"), ("executor.heartbeatInterval", "2s")]
        {
            cluster.set_property("spark-defaults", &format!("spark.{key}"), value);
        }
        // A killed executor closes its connection, which a dead instance does not. Spark would then ask YARN for the
        // cause, and if that timed out before the heartbeat did, not replace the executor or lose its master.
        for key in ["spark.rpc.askTimeout", "spark.rpc.io.connectionTimeout"] {
            cluster.set_property("spark-defaults", key, "600s");
        }
        let (_primary, core, rm) =
            (start_primary(cluster), start_node(cluster, 4, "on-demand", NODE_MB), cluster.start_rm());
        core.wait_until_healthy();
        let job = start_job(cluster, &rm, "job", deploy_mode, 3);
        assert_executor_starts(&rm, &job, &core, "an executor with no Spot");
        wait_until("a full node", || {
            rm.get_json(&format!("nodes/{}", core.id))["node"]["availMemoryMB"].as_u64() < Some(3200)
        });

        let spot = start_node(cluster, 6, "spot", NODE_MB);
        rm.wait_for_label(&spot.id, "TASK");
        let waiting = rm.try_submit_application("CORE", &json!({"resource": {"memory": 3200, "vCores": 1}})).unwrap();
        assert_within(30, "the lease's end", || rm.has_label(&core.id, "CORE"));
        assert_within(60, "the waiting master", || rm.get_application_master_host(&waiting).is_some());
        assert_eq!(cluster.count_signals(), 1);
        let second_core = start_node(cluster, 5, "on-demand", NODE_MB);
        second_core.wait_until_healthy();
        // Spark has no timeout for an executor that dies before it registers.
        wait_until("the replacement", || {
            rm.list_executor_hosts(&job).len() == 3
                && count_busy_executors(&spot, &job) == rm.count_executors(&job, &spot)
        });

        cluster.kill_instance(&spot);
        assert_within(FALLBACK_AFTER + 45, "an executor after the loss", || rm.count_executors(&job, &second_core) > 0);
        finish_job(cluster, &rm, "job");
        rm.kill_application(&waiting);
        rm.wait_for_zero_counters();
    });
}

#[test]
fn jobs_succeed_with_spot_nodes_that_are_too_small_or_too_few() {
    run_in_deploy_modes(["distributed", "centralized"], |cluster, deploy_mode| {
        let (primary, spot) = (start_primary(cluster), start_node(cluster, 6, "spot", 6144));
        let (cores, rm) = ([4, 5].map(|host| start_node(cluster, host, "on-demand", NODE_MB)), cluster.start_rm());
        cores.iter().chain([&spot]).for_each(|node| drop(node.wait_until_healthy()));
        let run_job = |name: &str, executor_count| {
            let job = start_job(cluster, &rm, name, deploy_mode, executor_count);
            let idle = cores.iter().find(|core| rm.get_application_master_host(&job).unwrap() != core.host).unwrap();
            assert_executor_starts(&rm, &job, idle, name);
            finish_job(cluster, &rm, name);
        };
        // EMR's default executor on a node of this size.
        cluster.set_property("spark-defaults", "spark.executor.memory", "9486m");
        cluster.set_property("spark-defaults", "spark.executor.memoryOverheadFactor", 0.1875);
        run_job("too-small", 1);

        let group = json!({"instanceGroupId": "ig-TEST", "instanceRole": "Task", "marketType": "Spot", "requestedInstanceCount": 3});
        fs::write(primary.home.join("info/job-flow.json"), json!({"instanceGroups": [group]}).to_string()).unwrap();
        cluster.send_signal(&primary.get_agent_name(), testbed::Signal::SIGHUP);
        cluster.set_property("spark-defaults", "spark.executor.memory", "4g");
        run_job("too-few", 2);
        rm.wait_for_zero_counters();
    });
}

#[test]
fn ten_jobs_succeed_on_one_node_with_no_spot() {
    run_in_deploy_modes(["centralized", "distributed"], |cluster, deploy_mode| {
        cluster.set_property("spark-defaults", "spark.executor.memory", "3g");
        let (_primary, core, rm) =
            (start_primary(cluster), start_node(cluster, 4, "on-demand", NODE_MB), cluster.start_rm());
        core.wait_until_healthy();
        let names: Vec<String> = (0..10).map(|index| format!("job{index}")).collect();
        for name in &names {
            fs::write(cluster.root.join(format!("{name}.release")), "").unwrap();
            cluster.start_process(name, &mut build_dynamic_job_command(cluster, name, deploy_mode, 1));
        }
        // Spark's masters have 384 MB of overhead, on 2048 MB for a driver and 512 MB in client mode.
        let max_master_count = (NODE_MB / 2 / if deploy_mode == "cluster" { 2432 } else { 896 }) as usize;
        for finished_count in 1..=names.len() {
            wait_until("another job's end", || {
                std::thread::sleep(Duration::from_millis(500));
                let running = rm.get_json("apps?states=RUNNING&deSelects=resourceRequests")["apps"]["app"].take();
                assert!(running.as_array().map_or(0, Vec::len) <= max_master_count, "{running:#}");
                names.iter().filter(|name| cluster.get_exit_status(name).is_some()).count() >= finished_count
            });
        }
        names.iter().for_each(|name| finish_job(cluster, &rm, name));
        rm.wait_for_zero_counters();
    });
}
