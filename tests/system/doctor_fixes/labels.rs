//! Label settings, and the placement of ApplicationMasters.

use serde_json::json;
use testbed::{Hadoop, RestClient, Signal, TestCluster, TestNode, get_finding, list_check_ids, wait_for, wait_until};

use super::{
    assert_fix_resolves, assert_stays_accepted, restart_rm, stop_node_manager, wait_for_application_master,
    wait_for_failed_exit,
};

#[test]
fn label_settings() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let node = cluster.create_node(4, "on-demand");
    node.write_config("gate_timeout = '10s'");
    cluster.use_gate("Distributed");
    cluster.set_yarn_property("yarn.node-labels.enabled", false);
    let rm = cluster.start_rm();
    disabled_labels_are_fixed(&cluster, &rm, &node);
    a_missing_label_is_fixed(&cluster, &rm, &node);
    a_capitalized_label_mode_is_fixed(&cluster, &rm, &node);
    let second_node = cluster.create_node(5, "spot");
    a_wrong_gate_path_is_fixed(&cluster, &rm, &second_node);
    let third_node = cluster.create_node(6, "spot");
    a_mode_mismatch_without_a_gate_is_fixed(&cluster, &rm, &third_node);
}

fn disabled_labels_are_fixed(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    assert!(rm.post_json("add-node-labels", &json!({"nodeLabelInfo": [{"name": "X"}]})).is_err());
    assert_fix_resolves(cluster, node, "labels-enabled", || restart_rm(cluster).add_labels(&["TASK"]));
}

fn a_missing_label_is_fixed(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    assert!(rm.try_submit_application("CORE", &json!({})).is_err());
    assert_fix_resolves(cluster, node, "label-missing", || rm.submit_application("CORE"));
}

fn a_capitalized_label_mode_is_fixed(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    node.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&node.id), "");
    assert_fix_resolves(cluster, node, "label-mode", || {
        assert_eq!(restart_rm(cluster).wait_for_initial_label(&node.id), "CORE")
    });
}

fn assert_registers_as_task(rm: &RestClient, node: &TestNode) {
    node.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&node.id), "TASK");
}

fn a_wrong_gate_path_is_fixed(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    cluster.set_yarn_property("yarn.nodemanager.node-labels.provider.script.path", "/nonexistent/emr-labeler");
    node.start_node_manager();
    wait_for_failed_exit(cluster, &node.get_node_manager_name());
    assert_fix_resolves(cluster, node, "gate", || assert_registers_as_task(rm, node));
}

fn a_mode_mismatch_without_a_gate_is_fixed(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    cluster.remove_property("yarn.nodemanager.node-labels.provider");
    cluster.set_yarn_property("yarn.node-labels.configuration-type", "centralized");
    node.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&node.id), "");
    stop_node_manager(cluster, node);
    assert_fix_resolves(cluster, node, "mode-mismatch", || ());
    assert_fix_resolves(cluster, node, "gate", || assert_registers_as_task(rm, node));
}

/// On Hadoop 3.2.1, a switch to centralized mode would leave the ResourceManager unable to load its store.
#[test]
fn delegated_centralized_mode_is_replaced_by_one_that_labels_nodes() {
    let cluster = TestCluster::new(&Hadoop::new("3.2.1"));
    cluster.use_gate("delegated-centralized");
    cluster.set_yarn_property("yarn.resourcemanager.node-labels.provider", "EmptyLabelMapping");
    cluster.hadoop().compile_java("EmptyLabelMapping", &cluster.write_conf("rm1", &[]));
    let (node, rm) = (cluster.create_node(4, "spot"), cluster.start_rm());
    node.start_agent();
    node.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&node.id), "");
    node.wait_for_problem("no_provider");
    node.run_cli(&["status"]).assert_exit_code(1).assert_contains("delegated-centralized");
    assert_fix_resolves(&cluster, &node, "label-mode", || {
        stop_node_manager(&cluster, &node);
        let rm = restart_rm(&cluster);
        node.start_node_manager();
        assert_eq!(rm.wait_for_initial_label(&node.id), "TASK");
    });
}

#[test]
fn application_master_placement() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (spot, on_demand) = (cluster.create_node(4, "spot"), cluster.create_node(5, "on-demand"));
    spot.remove_emr_info();
    cluster.use_gate("centralized");
    cluster.use_fair_scheduler();
    spot.install_hadoop();
    let rm = cluster.start_rm();
    spot.start_agent();
    spot.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&spot.id), "TASK");
    a_master_on_spot_is_reported(&rm, &spot);
    apps_filters_by_fair_scheduler_queue(&spot);
    the_fair_scheduler_is_replaced(&cluster, &spot);
    an_empty_master_label_is_reported_until_a_node_joins(&rm, &spot, &on_demand);
    spot.stop_agent(Signal::SIGTERM);
    an_unlabelled_node_is_reported_as_possibly_spot(&rm, &spot);
    a_pending_node_is_reported(&rm, &spot);
}

fn a_master_on_spot_is_reported(rm: &RestClient, spot: &TestNode) {
    assert_eq!(
        wait_for_application_master(rm, &rm.submit_application("")),
        spot.host,
        "the Fair Scheduler ignores labels"
    );
    get_finding(&spot.run_doctor(&[]), "master-on-spot", "warning");
}

fn apps_filters_by_fair_scheduler_queue(spot: &TestNode) {
    spot.run_cli(&["apps", "--queue", "root.nowhere"]).assert_exit_code(1).assert_contains("no queue");
    spot.run_cli(&["apps", "--queue", "root.yarn", "--user", "nobody"]).assert_success();
}

fn the_fair_scheduler_is_replaced(cluster: &TestCluster, spot: &TestNode) {
    assert_fix_resolves(cluster, spot, "scheduler", || restart_rm(cluster).wait_for_initial_label(&spot.id));
}

fn an_empty_master_label_is_reported_until_a_node_joins(rm: &RestClient, spot: &TestNode, on_demand: &TestNode) {
    let application = rm.submit_application("CORE");
    assert_stays_accepted(rm, &application);
    assert!(get_finding(&spot.run_doctor(&[]), "masters-label-empty", "error").1.contains("add a node"));
    on_demand.start_node_manager();
    assert_eq!(wait_for_application_master(rm, &application), on_demand.host);
    assert!(!list_check_ids(&spot.run_doctor(&[]), "error").contains(&"masters-label-empty"));
}

fn an_unlabelled_node_is_reported_as_possibly_spot(rm: &RestClient, spot: &TestNode) {
    rm.set_label(&spot.id, "");
    assert!(get_finding(&spot.run_doctor(&[]), "master-on-spot", "warning").0.contains("may be Spot"));
}

fn a_pending_node_is_reported(rm: &RestClient, spot: &TestNode) {
    rm.add_labels(&["PENDING!"]);
    rm.set_label(&spot.id, "PENDING");
    assert!(get_finding(&spot.run_doctor(&[]), "pending-nodes", "warning").0.contains(&spot.id));
}

#[test]
fn unlabelling_a_node_on_hadoop_3_2() {
    let cluster = TestCluster::new(&Hadoop::new("3.2.1"));
    cluster.use_gate("centralized");
    let rm = cluster.start_rm();
    let (core, spot) = (cluster.create_node(4, "on-demand"), cluster.create_node(5, "spot"));
    core.set_yarn_property("yarn.nodemanager.resource.memory-mb", 1024);
    for node in [&core, &spot] {
        node.start_agent();
        node.start_node_manager();
    }
    spot.wait_until_healthy();
    spot.write_config("preset = 'masters-only'");
    spot.run_cli(&["relabel"]).assert_success().assert_contains("has label UNLABELLED");
    the_unlabelled_node_runs_executors(&cluster, &rm, &spot);
    the_resource_manager_survives_its_removal(&cluster, &spot);
}

fn the_unlabelled_node_runs_executors(cluster: &TestCluster, rm: &RestClient, spot: &TestNode) {
    let application = cluster.start_container_holder(rm, "job", 1, 0, "");
    wait_until("an executor that requests no label", || rm.list_executor_hosts(&application) == [spot.host.as_str()]);
}

fn the_resource_manager_survives_its_removal(cluster: &TestCluster, spot: &TestNode) {
    cluster.stop_process(&spot.get_node_manager_name(), Signal::SIGTERM);
    let outcomes = [format!("Removed node {}", spot.id), "Exiting, bbye".to_owned()];
    assert_eq!(
        wait_for("the node's removal", || outcomes
            .iter()
            .position(|message| cluster.read_log("rm1").contains(message))),
        0
    );
}
