//! The configuration directory, and the addresses and profiles in it.

use std::{fs, process::Command};

use serde_json::Value;
use testbed::{
    CommandOutput, Hadoop, Signal, TestCluster, TestNode, get_finding, list_check_ids, run_command, wait_until,
};

use super::{assert_fix_resolves, install_mock_editor, wait_for_failed_exit};
use crate::support::{build_spark_command, build_static_job_command};

/// Runs `command` in a shell in which `fix` has been pasted.
fn run_after_fix(fix: &str, command: &Command) -> CommandOutput {
    let mut shell = Command::new("sh");
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    run_command(
        shell.args(["-c", &format!(r#"{fix} && exec "$0" "$@""#)]).arg(command.get_program()).args(command.get_args()),
    )
}

#[test]
fn a_wrong_configuration_directory_is_fixed() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    node.remove_emr_info();
    cluster.start_rm();
    fs::copy(node.install_hadoop().join("log4j.properties"), node.home.join("log4j.properties")).unwrap();
    let (mut client, mut doctor) =
        (cluster.build_yarn_command(&["node", "-list"]), node.build_command(&["doctor", "--json"]));
    cluster.start_process("client", client.env("HADOOP_CONF_DIR", &node.home));
    wait_until("the client to retry", || cluster.read_log("client").contains("0.0.0.0:8032. Already tried 1 time"));

    let diagnosis = run_command(doctor.env("HADOOP_CONF_DIR", &node.home)).assert_exit_code(1).parse_json();
    let (_, fix) = get_finding(&diagnosis, "conf-folder", "error");
    run_after_fix(fix, &client).assert_success().assert_contains("Total Nodes");
    assert!(run_after_fix(fix, &doctor).assert_success().parse_json()["passed"].to_string().contains("conf-folder"));
}

#[test]
fn conflicting_configuration_directories_are_fixed() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_address(2));
    let other_directory = cluster.write_conf("other", &[]);
    cluster.start_rm_on_host(2);
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_address(1));
    cluster.start_rm().add_labels(&["CORE", "TASK"]);
    let mut spark = build_spark_command(&cluster, "spark-class");
    spark.args(["org.apache.hadoop.yarn.client.cli.ClusterCLI", "--list-node-labels"]);
    let mut doctor = node.build_command(&["doctor", "--json"]);
    for command in [&mut spark, &mut doctor] {
        command.env("YARN_CONF_DIR", node.install_hadoop()).env("HADOOP_CONF_DIR", &other_directory);
    }
    assert!(
        !run_command(&mut spark).assert_success().assert_contains("Node Labels").stdout.contains("CORE"),
        "Spark uses the other cluster"
    );

    let diagnosis = run_command(&mut doctor).assert_exit_code(1).parse_json();
    let (_, fix) = get_finding(&diagnosis, "conf-dirs", "error");
    run_after_fix(fix, &spark).assert_success().assert_contains("CORE");
    assert!(run_after_fix(fix, &doctor).parse_json()["passed"].to_string().contains("conf-dirs"));
}

#[test]
fn spark_defaults_above_the_maximum_allocation_are_fixed() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    node.remove_emr_info();
    cluster.set_yarn_property("yarn.scheduler.maximum-allocation-mb", 12288);
    cluster.set_env("SPARK_CONF_DIR", cluster.root.display());
    fs::write(cluster.root.join("spark-defaults.conf"), "spark.executor.memory 11172m").unwrap();
    let rm = cluster.start_rm();
    assert_ne!(
        run_command(&mut build_static_job_command(&cluster, "cluster"))
            .assert_contains("is above the max threshold")
            .exit_code,
        0
    );
    assert_fix_resolves(&cluster, &node, "spark-size", || {
        cluster.start_process("spark", &mut build_static_job_command(&cluster, "cluster"));
        wait_until("the submission", || rm.get_json("apps").to_string().contains("SPARK"))
    });
}

#[test]
fn malformed_xml_is_fixed() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    cluster.start_rm();
    cluster.set_yarn_property("yarn.tags", "a & b");
    let site = node.install_hadoop().join("yarn-site.xml");
    fs::write(&site, fs::read_to_string(&site).unwrap().replace("&amp;", "&")).unwrap();
    let list_nodes =
        || run_command(cluster.build_yarn_command(&["node", "-list"]).env("HADOOP_CONF_DIR", site.parent().unwrap()));
    assert_ne!(list_nodes().assert_contains("yarn-site.xml").exit_code, 0);

    install_mock_editor(&cluster, "s/&/and/");
    cluster.apply_fix(
        get_finding(&node.run_cli(&["doctor", "--json"]).assert_exit_code(1).parse_json(), "conf-syntax", "error").1,
    );
    list_nodes().assert_success();
    node.run_cli(&["doctor"]).assert_success();
}

#[test]
fn resource_manager_addresses() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    cluster.set_yarn_property("yarn.resourcemanager.connect.max-wait.ms", 300);
    cluster.set_property("core-site", "ipc.client.connect.max.retries", 1);
    incomplete_ha_settings_are_fixed(&cluster, &node);
    a_standby_is_reported_until_it_is_active(&cluster, &node);
    a_missing_address_is_fixed(&cluster, &node);
    an_unbound_variable_is_fixed(&cluster, &node);
}

fn run_node_list(cluster: &TestCluster) -> CommandOutput {
    cluster.run_yarn(&["node", "-list"])
}

fn incomplete_ha_settings_are_fixed(cluster: &TestCluster, node: &TestNode) {
    cluster.set_yarn_property("yarn.resourcemanager.ha.enabled", true);
    cluster.set_yarn_property("yarn.resourcemanager.ha.automatic-failover.enabled", false);
    cluster.launch_rm(1);
    wait_for_failed_exit(cluster, "rm1");
    // The rest of the fix is the hosts, which only the operator knows.
    cluster.apply_fix(get_finding(&node.run_doctor(&[]), "ha-settings", "error").1);
    for host in [1, 2] {
        cluster.apply_fix(
            &get_finding(&node.run_doctor(&[]), "ha-settings", "error").1.replace("HOST", &cluster.get_hostname(host)),
        );
    }
    cluster.start_rm_on_host(1);
}

fn a_standby_is_reported_until_it_is_active(cluster: &TestCluster, node: &TestNode) {
    assert!(get_finding(&node.run_doctor(&[]), "rm-connection", "error").0.contains("STANDBY"));
    cluster.run_yarn(&["rmadmin", "-transitionToActive", "--forceactive", "rm1"]).assert_success();
    assert_eq!(list_check_ids(&node.run_doctor(&[]), "error"), [""; 0]);
}

fn a_missing_address_is_fixed(cluster: &TestCluster, node: &TestNode) {
    ["ha.enabled", "ha.rm-ids", "hostname"]
        .iter()
        .for_each(|key| cluster.remove_property(&format!("yarn.resourcemanager.{key}")));
    assert_ne!(run_node_list(cluster).assert_contains("0.0.0.0:8032").exit_code, 0);
    assert_fix_resolves(cluster, node, "rm-address", || run_node_list(cluster).assert_success());
}

fn an_unbound_variable_is_fixed(cluster: &TestCluster, node: &TestNode) {
    cluster.set_yarn_property("yarn.resourcemanager.hostname", "${primary}");
    assert_ne!(run_node_list(cluster).exit_code, 0);
    cluster.apply_fix(
        &get_finding(&node.run_doctor(&[]), "unbound-variable", "error").1.replace("VALUE", &cluster.get_hostname(1)),
    );
    run_node_list(cluster).assert_success();
    assert_eq!(list_check_ids(&node.run_doctor(&[]), "error"), [""; 0]);
}

#[test]
fn invalid_resource_profiles_are_fixed() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "spot");
    let path = cluster.root.join("profiles.json");
    cluster.set_yarn_property("yarn.resourcemanager.resource-profiles.enabled", true);
    cluster.set_yarn_property("yarn.resourcemanager.resource-profiles.source-file", path.display());
    install_mock_editor(&cluster, "s/,}/}/");
    let valid_profile = r#""it's small": {"memory-mb": "1024Mi", "vcores": 1}"#;
    for (other_profiles, expected_message) in [
        (None, "without"),
        (Some(""), "no profile"),
        (Some(r#", "default": {"memory-mb": 1024}"#), "lacks vcores"),
        (Some(r#", "default": {"memory-mb": 1024, "vcores": 1, "fpga": 1}"#), "fpga"),
        (Some(r#", "default": {"memory-mb": 1024, "vcores": 0.5}"#), "not a whole number"),
        (Some(r#", "default": {"memory-mb": 1024, "vcores": 1}, "maximum": {}"#), "may not be named"),
        (Some(",\n\"default\": {\"memory-mb\": 1024, \"vcores\": 1,}"), "line 2"),
    ] {
        other_profiles
            .iter()
            .for_each(|other_profiles| fs::write(&path, format!("{{{valid_profile}{other_profiles}}}")).unwrap());
        cluster.launch_rm(1);
        wait_for_failed_exit(&cluster, "rm1");
        assert!(
            get_finding(&node.run_doctor(&[]), "resource-profiles", "error").0.contains(expected_message),
            "{expected_message}"
        );
        assert_fix_resolves(&cluster, &node, "resource-profiles", || cluster.start_rm());
        let profiles: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        assert!(other_profiles.is_none() || profiles["it's small"]["memory-mb"] == "1024Mi");
        cluster.stop_process("rm1", Signal::SIGKILL);
    }
    assert_eq!(
        fs::read_to_string(cluster.root.join("profiles.json.~1~")).unwrap(),
        format!("{{{valid_profile}}}"),
        "a backup"
    );
}
