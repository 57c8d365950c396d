//! Sizes in `spark-defaults.conf` that exceed YARN's maximum allocation.

use std::fs;

use testbed::{Hadoop, TestCluster, TestNode, get_finding, list_check_ids};

use super::assert_no_findings;

const DEFAULTS_FILE: &str = "spark-defaults.conf";

fn configure_oversized_defaults() -> TestCluster {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.apply_emr_config("", &[]);
    cluster.set_env("SPARK_CONF_DIR", cluster.root.display());
    let defaults = "spark.executor.memory 12g\nspark.executor.cores=8\nspark.driver.memory 16g";
    fs::write(cluster.root.join(DEFAULTS_FILE), defaults).unwrap();
    cluster
}

/// The node is outside EMR, so that the fixes edit the file.
fn create_node_with_explicit_maximum(cluster: &TestCluster) -> TestNode<'_> {
    cluster.set_yarn_property("yarn.scheduler.maximum-allocation-mb", 12288);
    cluster.set_yarn_property("yarn.scheduler.maximum-allocation-vcores", 4);
    let node = cluster.create_node(4, "spot");
    node.remove_emr_info();
    node
}

#[test]
fn oversized_defaults_are_warnings_while_the_maximum_is_not_configured() {
    let diagnosis = configure_oversized_defaults().create_node(4, "spot").run_doctor(&["--offline"]);
    assert_eq!(list_check_ids(&diagnosis, "warning"), ["spark-size"; 3]);
    assert!(get_finding(&diagnosis, "spark-size", "warning").1.contains(r#""Classification":"spark-defaults""#));
}

#[test]
fn only_executor_sizes_above_an_explicit_maximum_are_errors() {
    let cluster = configure_oversized_defaults();
    let diagnosis = create_node_with_explicit_maximum(&cluster).run_doctor(&["--offline"]);
    assert_eq!(list_check_ids(&diagnosis, "error"), ["spark-size"; 2]);
    assert!(
        get_finding(&diagnosis, "spark-size", "error").0.contains("12288 MB for spark.executor.memory and 1228 MB")
    );
    assert!(get_finding(&diagnosis, "spark-size", "warning").0.contains("cluster-mode driver"));
}

#[test]
fn the_fixes_reduce_the_defaults_to_the_maximum() {
    let cluster = configure_oversized_defaults();
    let node = create_node_with_explicit_maximum(&cluster);
    for finding in node.run_doctor(&["--offline"])["findings"].as_array().unwrap() {
        cluster.apply_fix(finding["fix"].as_str().unwrap());
    }
    assert_no_findings(&node.run_doctor(&["--offline"]));
    assert!(fs::read_to_string(cluster.root.join(DEFAULTS_FILE)).unwrap().contains("spark.executor.memory 11171m\n"));
}
