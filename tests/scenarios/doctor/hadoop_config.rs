//! Findings in Hadoop's configuration directory, with no daemon running.

use std::fs;

use serde_json::{Value, json};
use testbed::{Hadoop, TestCluster, TestNode, get_finding};

use super::assert_no_errors;

/// Unlike `Node::run_doctor`, leaves the node's configuration directory as it is.
fn run_failing_doctor(node: &TestNode) -> Value {
    node.run_cli(&["doctor", "--json"]).assert_exit_code(1).parse_json()
}

#[test]
fn a_missing_directory_is_named() {
    let cluster = TestCluster::without_hadoop();
    let diagnosis = run_failing_doctor(&cluster.create_node(4, "spot"));
    let (message, _) = get_finding(&diagnosis, "conf-folder", "error");
    assert!(message.contains("node4/conf is not a directory") && message.contains("20 minutes"), "{message}");
}

#[test]
fn no_check_passes_without_the_directory() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "spot");
    assert_eq!(run_failing_doctor(&node)["passed"], json!([]));
    node.run_cli(&["doctor"]).assert_contains("not run (");
}

#[test]
fn the_fix_for_a_parent_directory_names_its_conf_subdirectory() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "spot");
    let conf_directory = node.install_hadoop();
    let diagnosis = node.run_cli(&["doctor", "--json", "--hadoop-conf-dir", node.home.to_str().unwrap()]).parse_json();
    let (_, fix) = get_finding(&diagnosis, "conf-folder", "error");
    assert!(fix.contains(&format!("HADOOP_CONF_DIR='{}'", conf_directory.display())), "{fix}");
}

#[test]
fn malformed_xml_is_reported_with_its_line() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "spot");
    fs::write(node.install_hadoop().join("yarn-site.xml"), "<configuration>\n<property>\n</configuration>").unwrap();
    assert!(get_finding(&run_failing_doctor(&node), "conf-syntax", "error").0.contains("yarn-site.xml, line 3"));
}

#[test]
fn two_directories_are_an_error_only_if_they_name_different_clusters() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "spot");
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_address(1));
    cluster.set_env("YARN_CONF_DIR", cluster.write_conf("same", &[]).display());
    assert_no_errors(&node.run_doctor(&["--offline"]));
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_address(2));
    assert!(get_finding(&node.run_doctor(&["--offline"]), "conf-dirs", "error").0.contains(&cluster.get_address(2)));
}

/// Asserts that `check` warns about `properties`, with no error and no secret in the output.
#[track_caller]
fn assert_only_warns(check: &str, properties: &[(&str, &str)]) {
    let cluster = TestCluster::new(&Hadoop::latest());
    properties.iter().for_each(|(key, value)| cluster.set_yarn_property(key, value));
    let node = cluster.create_node(4, "spot");
    fs::write(node.install_hadoop().join("resource-profiles.xml"), "<configuration/>").unwrap();
    let diagnosis = node.run_doctor(&["--offline"]);
    get_finding(&diagnosis, check, "warning");
    assert_no_errors(&diagnosis);
    assert!(!diagnosis.to_string().contains("secret"));
}

#[test]
fn a_registration_delay_is_a_warning() {
    assert_only_warns("registration-delay", &[("yarn.nodemanager.registration.delay-ms", "60000")]);
}

#[test]
fn an_unbound_variable_is_a_warning() {
    assert_only_warns("unbound-variable", &[("my.password", "secret-${typo}")]);
}

#[test]
fn a_local_label_store_in_distributed_mode_is_a_warning() {
    assert_only_warns(
        "label-store",
        &[
            ("yarn.resourcemanager.ha.enabled", "true"),
            ("yarn.resourcemanager.ha.rm-ids", "a,b"),
            ("yarn.resourcemanager.hostname.a", "127.0.0.2"),
            ("yarn.resourcemanager.hostname.b", "127.0.0.3"),
            ("yarn.node-labels.configuration-type", "distributed"),
            ("yarn.nodemanager.node-labels.provider", "script"),
            ("yarn.nodemanager.node-labels.provider.script.path", env!("CARGO_BIN_EXE_emr-labeler")),
            ("yarn.nodemanager.node-labels.provider.script.opts", "partition"),
        ],
    );
}

#[test]
fn the_fair_scheduler_is_a_warning() {
    let class = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
    assert_only_warns("scheduler", &[("yarn.resourcemanager.scheduler.class", class)]);
}

#[test]
fn a_missing_gate_is_a_warning() {
    assert_only_warns("gate", &[]);
}

#[test]
fn a_resource_profiles_xml_file_is_a_warning() {
    assert_only_warns("resource-profiles", &[]);
}

/// Configures two ResourceManagers, each with a local label store.
fn configure_high_availability(mode: &str) -> TestCluster {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.set_yarn_property("yarn.resourcemanager.ha.enabled", true);
    cluster.set_yarn_property("yarn.resourcemanager.ha.rm-ids", "a,b");
    cluster.set_yarn_property("yarn.resourcemanager.hostname.a", cluster.get_address(1));
    cluster.set_yarn_property("yarn.resourcemanager.hostname.b", cluster.get_address(2));
    cluster.use_gate(mode);
    cluster
}

/// The fix moves the store to HDFS.
fn apply_label_store_fix(cluster: &TestCluster, node: &TestNode) {
    cluster.apply_fix(get_finding(&node.run_doctor(&["--offline"]), "label-store", "warning").1);
}

fn passes_label_store_check(node: &TestNode) -> bool {
    node.run_doctor(&["--offline"])["passed"].as_array().unwrap().contains(&json!("label-store"))
}

#[test]
fn a_local_label_store_passes_in_centralized_mode() {
    let cluster = configure_high_availability("centralized");
    assert!(passes_label_store_check(&cluster.create_node(4, "spot")));
}

#[test]
fn the_label_store_fix_passes_in_distributed_mode() {
    let cluster = configure_high_availability("distributed");
    let node = cluster.create_node(4, "spot");
    apply_label_store_fix(&cluster, &node);
    assert!(passes_label_store_check(&node));
}

#[test]
fn a_remote_label_store_in_centralized_mode_is_a_warning() {
    let cluster = configure_high_availability("distributed");
    let node = cluster.create_node(4, "spot");
    apply_label_store_fix(&cluster, &node);
    cluster.use_gate("centralized");
    let diagnosis = node.run_doctor(&["--offline"]);
    let (message, fix) = get_finding(&diagnosis, "label-store", "warning");
    assert!(message.contains("stops the ResourceManager") && fix.contains("--mode distributed"), "{diagnosis:#}");
}
