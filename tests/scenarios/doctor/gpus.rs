//! The GPU checks, with a stub `nvidia-smi`.

use std::{fs, path::PathBuf};

use serde_json::json;
use testbed::{Hadoop, TestCluster, TestNode, get_finding};

use super::assert_no_errors;

const ISOLATION_CONFIG: &str = "min.user.id=1\n[gpu]\n  module.enabled = true\r\n";

/// Also returns the directory of the stub `nvidia-smi`.
fn configure_gpu_cluster() -> (TestCluster, PathBuf) {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.set_env("HADOOP_HOME", "/nonexistent");
    let nvidia_directory = cluster.use_gpus();
    cluster.set_yarn_property(
        "yarn.nodemanager.container-executor.class",
        "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
    );
    cluster.set_yarn_property("yarn.nodemanager.linux-container-executor.cgroups.mount", true);
    (cluster, nvidia_directory)
}

fn create_node_with_executor_config<'a>(cluster: &'a TestCluster, contents: &str) -> TestNode<'a> {
    let node = cluster.create_node(4, "spot");
    fs::write(node.install_hadoop().join("container-executor.cfg"), contents).unwrap();
    node
}

#[test]
fn gpus_are_not_checked_on_a_cluster_that_configures_none() {
    let cluster = TestCluster::new(&Hadoop::latest());
    assert!(!cluster.create_node(4, "spot").run_doctor(&["--offline"]).to_string().contains("gpu-"));
}

#[test]
fn the_gpu_flag_reports_each_missing_prerequisite() {
    let cluster = TestCluster::new(&Hadoop::latest());
    fs::write(cluster.root.join("hadoop-common-3.0.3.jar"), "").unwrap();
    cluster.set_env("HADOOP_HOME", cluster.root.display());
    let diagnosis = cluster.create_node(4, "spot").run_doctor(&["--offline", "--gpu"]);
    for check in ["gpu-version", "gpu-resource-type", "gpu-plugin", "gpu-calculator"] {
        get_finding(&diagnosis, check, "error");
    }
}

#[test]
fn an_absent_executor_config_is_mentioned_without_an_error() {
    let (cluster, _) = configure_gpu_cluster();
    let diagnosis = cluster.create_node(4, "spot").run_doctor(&["--offline"]);
    assert_no_errors(&diagnosis);
    assert!(diagnosis.to_string().contains("container-executor.cfg lacks"));
}

#[test]
fn an_executor_config_without_the_gpu_module_is_an_error() {
    let (cluster, _) = configure_gpu_cluster();
    let node = create_node_with_executor_config(&cluster, "min.user.id=1");
    assert!(get_finding(&node.run_doctor(&["--offline"]), "gpu-isolation", "error").1.contains("container-executor"));
}

#[test]
fn an_executor_config_with_the_gpu_module_passes() {
    let (cluster, _) = configure_gpu_cluster();
    let node = create_node_with_executor_config(&cluster, ISOLATION_CONFIG);
    assert!(!node.run_doctor(&["--offline"]).to_string().contains("container-executor.cfg"));
}

#[test]
fn the_output_of_a_failing_nvidia_smi_is_reported() {
    let (cluster, _) = configure_gpu_cluster();
    let node = create_node_with_executor_config(&cluster, ISOLATION_CONFIG);
    cluster.install_program("nvidia/nvidia-smi", "#!/bin/sh\necho 'cannot reach the driver'\nexit 9\n");
    assert!(get_finding(&node.run_doctor(&["--offline"]), "gpu-count", "error").0.contains("cannot reach the driver"));
}

#[test]
fn a_primary_node_needs_no_gpu() {
    let (cluster, nvidia_directory) = configure_gpu_cluster();
    let node = create_node_with_executor_config(&cluster, ISOLATION_CONFIG);
    fs::remove_dir_all(nvidia_directory).unwrap();
    node.set_emr_info(json!({"instanceRole": "master"}));
    assert_no_errors(&node.run_doctor(&["--offline"]));
}
