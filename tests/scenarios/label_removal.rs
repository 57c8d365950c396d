//! Promise 6: a node that the ResourceManager counts as running never loses its label, which could crash the scheduler.

use serde_json::json;
use testbed::{Hadoop, MetadataFault, RestClient, Signal, TestCluster, TestNode, assert_holds_for, wait_until};

use crate::{
    MODES,
    support::{CHECK_INTERVAL, INSTANCE_TYPE_RULE, SHORT_INTERVAL_CONFIG, unregister_node},
};

/// That preset gives Spot nodes no label.
fn configure_masters_only(node: &TestNode) {
    node.write_config(&format!("{SHORT_INTERVAL_CONFIG}preset = 'masters-only'\n"));
}

#[test]
fn the_successor_of_a_killed_node_always_has_a_label() {
    for mode in MODES {
        println!("in {mode} mode");
        let cluster = TestCluster::new(&Hadoop::latest());
        cluster.use_gate(mode);
        let rm = cluster.start_rm();
        let (spot, on_demand) = (cluster.create_node(5, "spot"), cluster.create_node(4, "on-demand"));
        for node in [&spot, &on_demand] {
            configure_masters_only(node);
            node.start_node_manager();
        }
        assert_eq!([&spot, &on_demand].map(|node| rm.wait_for_initial_label(&node.id)), ["", "CORE"]);
        assert_node_without_predecessor_has_no_label(&spot, &rm);
        // A node that registered with no label would mask the crash.
        cluster.stop_process(&spot.get_node_manager_name(), Signal::SIGTERM);

        let successor = assert_successor_gets_a_substitute_label(&cluster, &on_demand, &rm);
        assert_isolated_undecided_successor_keeps_a_label(&cluster, &successor, &rm);
    }
}

fn assert_node_without_predecessor_has_no_label(node: &TestNode, rm: &RestClient) {
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "");
    node.start_agent();
    assert_eq!(node.wait_until_healthy()["seen"], "");
    assert_eq!(rm.list_labels(), ["CORE"], "UNLABELLED is created only when a node needs it");
}

/// Kills the NodeManager on host 4, and waits until a new Spot node has registered with the same id.
fn replace_node<'a>(
    cluster: &'a TestCluster,
    predecessor: &TestNode,
    configure: impl FnOnce(&TestNode),
) -> TestNode<'a> {
    let count_registrations =
        || cluster.read_log("rm1").matches(&format!("assigned nodeId {}", predecessor.id)).count();
    let previous_count = count_registrations();
    cluster.stop_process(&predecessor.get_node_manager_name(), Signal::SIGKILL);
    let successor = cluster.create_node(4, "spot");
    configure(&successor);
    successor.start_node_manager();
    wait_until("the successor to register", || count_registrations() > previous_count);
    successor
}

/// Returns the successor.
fn assert_successor_gets_a_substitute_label<'a>(
    cluster: &'a TestCluster,
    predecessor: &TestNode,
    rm: &RestClient,
) -> TestNode<'a> {
    let node = replace_node(cluster, predecessor, configure_masters_only);
    assert_holds_for(CHECK_INTERVAL * 4, "the label is UNLABELLED", || rm.get_stored_label(&node.id) == "UNLABELLED");
    node.start_agent();
    assert_eq!(node.wait_until_healthy()["wanted"], "UNLABELLED");
    node.stop_agent(Signal::SIGKILL);
    node
}

/// The NodeManager reaches the ResourceManager, and the gate does not.
fn assert_isolated_undecided_successor_keeps_a_label(cluster: &TestCluster, predecessor: &TestNode, rm: &RestClient) {
    replace_node(cluster, predecessor, |node| {
        node.write_config(&format!("gate_timeout = '200ms'\n{INSTANCE_TYPE_RULE}"));
        node.set_emr_info(json!({"marketType": "on_demand"}));
        node.metadata.inject_fault(MetadataFault::Status(500));
        node.close_rm_web_port();
        node.set_yarn_property("yarn.resourcemanager.address", "127.0.0.1:9");
    });
    // The successor has its predecessor's id and process name.
    unregister_node(cluster, rm, predecessor);
    assert!(!cluster.read_log("rm1").contains(&format!("{}, labels=[]", predecessor.id)));
    assert_holds_for(CHECK_INTERVAL * 2, "the ResourceManager is active", || rm.is_active());
}
