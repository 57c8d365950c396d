//! A changed configuration is applied, and an invalid one changes nothing.

use testbed::{
    RestClient, Signal, TestCluster, TestNode, assert_holds_for, get_finding, pair_hadoops_with_modes, wait_until,
};

use crate::{
    MODES_SWAPPED,
    support::{CHECK_INTERVAL, LONG_INTERVAL_CONFIG, NO_LABEL_RULE, SCHEDULING_DELAY},
};

#[test]
fn reloads_on_a_registered_node() {
    for (hadoop, mode) in pair_hadoops_with_modes(MODES_SWAPPED) {
        let cluster = TestCluster::new(&hadoop);
        cluster.use_gate(mode);
        // With no resync, a label that the NodeManager reports before it exists stays rejected.
        cluster.set_yarn_property("yarn.nodemanager.node-labels.resync-interval-ms", 3_600_000);
        let node = cluster.create_node(4, "spot");
        node.write_config(LONG_INTERVAL_CONFIG);
        node.start_agent();
        node.start_node_manager();
        let rm = cluster.start_rm();
        node.wait_until_healthy();

        assert_sighup_applies_the_config(&cluster, &node, &rm);
        assert_relabel_applies_the_config(&node, &rm);

        node.write_config("preset = 'market'\n\nintervall = '5s'\n");
        assert_invalid_config_is_rejected(&node);
        assert_commands_run_despite_an_invalid_config(&node);
        assert_invalid_config_keeps_the_label_across_a_restart(&node);

        assert_undecidable_config_keeps_the_label(&node, &rm);
        assert_running_node_gets_a_substitute_for_no_label(&node, &rm);
        assert_resource_manager_survives_the_nodes_removal(&cluster, &node, &rm);
    }
}

fn assert_sighup_applies_the_config(cluster: &TestCluster, node: &TestNode, rm: &RestClient) {
    node.write_config(&format!("{LONG_INTERVAL_CONFIG}preset = 'market'"));
    cluster.send_signal(&node.get_agent_name(), Signal::SIGHUP);
    wait_until("the new label", || rm.has_label(&node.id, "SPOT"));
}

fn assert_relabel_applies_the_config(node: &TestNode, rm: &RestClient) {
    node.write_config(&format!("{LONG_INTERVAL_CONFIG}[[rule]]\ninstance_type = 'm5.*'\nlabel = 'GPU'"));
    node.run_cli(&["relabel"]).assert_success().assert_contains("has label GPU");
    assert!(rm.has_label(&node.id, "GPU"));
}

fn assert_invalid_config_is_rejected(node: &TestNode) {
    node.run_cli(&["relabel"]).assert_exit_code(2).assert_contains("config.toml, line 3").assert_contains("intervall");
    node.run_cli(&["status"]).assert_exit_code(1).assert_contains("line 3");
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:GPU\n");
}

fn assert_commands_run_despite_an_invalid_config(node: &TestNode) {
    node.run_cli(&["nodes", "--no-ec2"]).assert_success().assert_contains(&node.id);
    node.run_cli(&["apps"]).assert_success();
    assert!(get_finding(&node.run_doctor(&[]), "agent-config", "error").0.contains("line 3"));
}

fn assert_invalid_config_keeps_the_label_across_a_restart(node: &TestNode) {
    node.stop_agent(Signal::SIGKILL);
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:GPU\n");
    node.start_agent();
    node.wait_for_problem("config");
}

fn assert_undecidable_config_keeps_the_label(node: &TestNode, rm: &RestClient) {
    node.write_config("[[rule]]\ntags.team = 'ml'\nlabel = 'ML'");
    node.run_cli(&["relabel"]).assert_exit_code(1).assert_contains("cannot determine the tags");
    assert_holds_for(CHECK_INTERVAL * 3, "the label is unchanged", || rm.has_label(&node.id, "GPU"));
    assert!(!rm.list_labels().contains(&"PENDING!".to_owned()));
}

fn assert_running_node_gets_a_substitute_for_no_label(node: &TestNode, rm: &RestClient) {
    node.write_config(NO_LABEL_RULE);
    node.run_cli(&["relabel"]).assert_success();
    assert!(rm.has_label(&node.id, "UNLABELLED"));
    node.run_cli(&["status"]).assert_success();
    let app_id = rm.submit_application("");
    assert_holds_for(SCHEDULING_DELAY, "no ApplicationMaster runs on the node", || {
        rm.get_application_master_host(&app_id).is_none()
    });
}

fn assert_resource_manager_survives_the_nodes_removal(cluster: &TestCluster, node: &TestNode, rm: &RestClient) {
    cluster.stop_process(&node.get_node_manager_name(), Signal::SIGTERM);
    wait_until("the node's removal", || cluster.read_log("rm1").contains(&format!("Removed node {}", node.id)));
    assert!(rm.is_active());
}
