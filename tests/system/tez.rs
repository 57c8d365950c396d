//! Real Tez, whose tasks request no label.

use std::{fs, process::Command};

use testbed::{FAST_STARTUP_JVM_OPTIONS, Hadoop, TestCluster, fetch_tool};

use crate::support::{run_job, start_cluster};

const TASK_COUNT: usize = 4;

/// Tez's word count example, with `TASK_COUNT` reducers that each get a new container.
fn build_word_count_command(cluster: &TestCluster) -> Command {
    let (root, hadoop) = (cluster.root.display(), cluster.hadoop());
    let jars = format!("{}/*:{}/lib/*", hadoop.jars.display(), fetch_tool("tez").display());
    for (key, value) in [
        ("tez.ignore.lib.uris", "true"),
        ("tez.cluster.additional.classpath.prefix", &jars),
        ("tez.staging-dir", &format!("{root}/staging")),
        ("tez.am.launch.cluster-default.cmd-opts", FAST_STARTUP_JVM_OPTIONS),
        ("tez.am.launch.cmd-opts", "-Xmx512m"),
        ("tez.task.launch.cluster-default.cmd-opts", FAST_STARTUP_JVM_OPTIONS),
        ("tez.task.launch.cmd-opts", "-Xmx512m"),
        ("tez.am.container.reuse.enabled", "false"),
        ("tez.am.tez-ui.webservice.enable", "false"),
    ] {
        cluster.set_property("tez-site", key, value);
    }
    fs::write(cluster.root.join("words"), "spot spot core").unwrap();
    let conf = cluster.write_conf("client", &[]);
    let mut java = cluster.prepare_command(Command::new(hadoop.java_home.join("bin/java")), &conf);
    java.args(&hadoop.jvm_options).args(["-cp", &format!("{}:{jars}", conf.display())]);
    java.args([
        "org.apache.tez.examples.WordCount",
        &format!("{root}/words"),
        &format!("{root}/counts"),
        &TASK_COUNT.to_string(),
    ]);
    java
}

#[test]
fn with_confined_queues_only_the_master_runs_on_demand() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.set_yarn_property("yarn.nodemanager.aux-services", "mapreduce_shuffle");
    cluster.set_property("mapred-site", "mapreduce.shuffle.port", 0);
    let (rm, nodes) = start_cluster(&cluster, "", &["--confine-queues"], &["on-demand", "spot"]);
    let (master, tasks) = run_job(&cluster, &rm, build_word_count_command(&cluster), |_| ());
    assert_eq!(master, nodes[0].host);
    assert!(tasks.len() >= TASK_COUNT && tasks.iter().all(|host| *host == nodes[1].host), "{tasks:?}");
}
