//! Promise 1 without the gate: the agent alone labels a node before it registers.

use std::fs;

use serde_json::json;
use testbed::{
    RestClient, Signal, TestCluster, TestNode, assert_holds_for, for_each_hadoop, pair_hadoops_with_modes, wait_for,
    wait_until,
};

use crate::{
    MODES,
    support::{LONG_INTERVAL_CONFIG, NO_LABEL_RULE, SCHEDULING_DELAY, SHORT_INTERVAL_CONFIG},
};

#[test]
fn a_stale_label_is_replaced_before_the_node_registers() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        let rm = cluster.start_rm();
        let (spot, on_demand) = (cluster.create_node(4, "spot"), cluster.create_node(5, "on-demand"));
        let unlabelled = cluster.create_node(6, "spot");
        unlabelled.write_config(NO_LABEL_RULE);
        rm.add_labels(&["CORE", "TASK"]);
        for (node, stale_label) in [(&spot, "CORE"), (&on_demand, "TASK"), (&unlabelled, "CORE")] {
            rm.set_label(&node.id, stale_label);
            node.start_agent();
        }
        let app_id = rm.submit_application("CORE");
        assert_label_is_written_before_hadoop_is_installed(&spot, &rm);

        spot.start_node_manager();
        assert_eq!(rm.wait_for_initial_label(&spot.id), "TASK");
        unlabelled.start_node_manager();
        assert_eq!(rm.wait_for_initial_label(&unlabelled.id), "");
        assert_holds_for(SCHEDULING_DELAY, "the ApplicationMaster waits", || {
            rm.get_application_master_host(&app_id).is_none()
        });

        on_demand.start_node_manager();
        assert_eq!(rm.wait_for_initial_label(&on_demand.id), "CORE");
        assert_eq!(wait_for("the ApplicationMaster", || rm.get_application_master_host(&app_id)), on_demand.host);
        assert_status_explains_the_label(&spot);
        assert_eq!(unlabelled.wait_until_healthy()["seen"], "");
    });
}

fn assert_label_is_written_before_hadoop_is_installed(spot: &TestNode, rm: &RestClient) {
    wait_until("the label", || rm.get_stored_label(&spot.id) == "TASK");
    assert!(!spot.home.join("conf").exists());
}

fn assert_status_explains_the_label(spot: &TestNode) {
    let status = spot.wait_until_healthy();
    assert_eq!(status["facts"], json!({"market": {"value": "spot", "source": "metadata"}}));
    assert_eq!(status["rule"], "preset core-task: market is spot");
}

#[test]
fn agents_that_start_after_their_host_has_registered() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        let node = cluster.create_node(4, "on-demand");
        node.start_node_manager();
        let rm = cluster.start_rm();
        assert_eq!(rm.wait_for_initial_label(&node.id), "");
        assert_late_agent_writes_the_label_immediately(&node, &rm);
        assert_label_outlives_the_daemons(&cluster, &node, &rm);
        assert_dead_predecessor_does_not_count_as_registered(&cluster.create_node(4, "spot"), &rm);
    });
}

fn assert_late_agent_writes_the_label_immediately(node: &TestNode, rm: &RestClient) {
    node.write_config(LONG_INTERVAL_CONFIG);
    node.start_agent();
    wait_until("the label", || rm.has_label(&node.id, "CORE"));
}

/// The ResourceManager lists a killed NodeManager as running until it expires.
fn assert_label_outlives_the_daemons(cluster: &TestCluster, node: &TestNode, rm: &RestClient) {
    assert!(node.stop_agent(Signal::SIGTERM).success());
    cluster.stop_process(&node.get_node_manager_name(), Signal::SIGKILL);
    assert!(rm.has_label(&node.id, "CORE"));
}

fn assert_dead_predecessor_does_not_count_as_registered(successor: &TestNode, rm: &RestClient) {
    successor.write_config(LONG_INTERVAL_CONFIG);
    successor.start_agent();
    let status = successor.wait_for_status("the new label", |status| status["seen"] == "TASK");
    assert!(rm.has_label(&successor.id, "TASK"));
    assert_eq!(status["registered"], false);
    successor.run_cli(&["status"]).assert_exit_code(1).assert_contains("waiting for its NodeManager");

    successor.start_node_manager();
    assert_eq!(successor.wait_until_healthy()["registered"], true);
}

#[test]
fn a_primary_without_a_node_manager_maintains_the_cluster_labels() {
    const EXPECTED_LABELS: [&str; 3] = ["CORE", "GPU!", "TASK"];
    for (hadoop, mode) in pair_hadoops_with_modes(MODES) {
        let cluster = TestCluster::new(&hadoop);
        cluster.set_yarn_property("yarn.node-labels.configuration-type", mode);
        let primary = cluster.create_node(1, "on-demand");
        primary.set_emr_info(json!({"instanceRole": "master", "masterHost": "localhost"}));
        primary.write_config(&format!(
            "{SHORT_INTERVAL_CONFIG}[[rule]]\ninstance_type = 'g5.*'\nlabel = 'GPU'\n[labels.GPU]\nexclusive = true"
        ));
        primary.start_agent();
        primary.install_hadoop();
        let rm = cluster.start_rm();
        primary.wait_until_healthy();
        assert_eq!(rm.list_labels(), EXPECTED_LABELS);
        primary.run_cli(&["status"]).assert_success().assert_contains("primary node");

        rm.post_json("remove-node-labels?labels=TASK&", &json!({})).unwrap();
        wait_until("the label to be recreated", || rm.list_labels() == EXPECTED_LABELS);
    }
}

#[test]
fn the_agent_discovers_a_node_id_that_it_could_not_predict() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        let (renamed_node, ephemeral_port_node) = (cluster.create_node(4, "spot"), cluster.create_node(6, "on-demand"));
        let stale_conf_directory = renamed_node.home.join("stale-conf");
        fs::rename(renamed_node.install_hadoop(), &stale_conf_directory).unwrap();
        let actual_id = format!("{}:8050", cluster.get_hostname(5));
        renamed_node.set_yarn_property("yarn.nodemanager.address", &actual_id);
        renamed_node
            .start_agent_with(renamed_node.build_command(&["run", "--hadoop-conf-dir"]).arg(stale_conf_directory));
        ephemeral_port_node.set_yarn_property("yarn.nodemanager.address", "${yarn.nodemanager.hostname}:0");
        ephemeral_port_node.start_agent();
        let rm = cluster.start_rm();
        renamed_node.start_node_manager();
        ephemeral_port_node.start_node_manager();

        assert_eq!(renamed_node.wait_until_healthy()["node"], actual_id);
        assert!(rm.has_label(&actual_id, "TASK"));
        let status = ephemeral_port_node.wait_until_healthy();
        assert_ne!(status["node"], ephemeral_port_node.id);
        assert!(rm.has_label(status["node"].as_str().unwrap(), "CORE"));
    });
}
