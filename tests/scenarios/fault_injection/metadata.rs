//! A failing instance metadata service.

use serde_json::json;
use testbed::{
    MetadataFault::{self, Endless, Hang, Html, Status, TokenExpires},
    TestCluster,
};

use super::open_node_manager_port;

const FAULTS: [MetadataFault; 7] = [Status(401), Status(403), Status(429), Status(500), Html, Hang, Endless];

#[test]
fn a_failing_service_yields_no_label() {
    for fault in FAULTS {
        let cluster = TestCluster::without_hadoop();
        let node = cluster.create_node(4, "spot");
        let _listener = open_node_manager_port(&cluster, &node);
        node.metadata.inject_fault(fault);
        assert_eq!(
            node.run_cli(&["partition"]).assert_exit_code(1).assert_contains("cannot determine the market").stdout,
            "",
            "{fault:?}"
        );
    }
}

#[test]
fn emrs_info_file_supplies_the_market_when_the_service_fails() {
    for fault in FAULTS {
        let cluster = TestCluster::without_hadoop();
        let node = cluster.create_node(4, "spot");
        let _listener = open_node_manager_port(&cluster, &node);
        node.metadata.inject_fault(fault);
        node.set_emr_info(json!({"marketType": "on_demand"}));
        assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:CORE\n", "{fault:?}");
    }
}

#[test]
fn an_expired_token_is_replaced() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "spot");
    let _listener = open_node_manager_port(&cluster, &node);
    node.metadata.inject_fault(TokenExpires);
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:TASK\n");
}

#[test]
fn the_service_is_not_queried_for_facts_that_the_rules_do_not_need() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "spot");
    let _listener = open_node_manager_port(&cluster, &node);
    node.write_config("preset = 'role'\n[[rule]]\ngroup = 'ig-OTHER'\ntags.team = 'ml'\nmarket = 'spot'\nlabel = 'ML'");
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:TASK\n");
    assert!(node.metadata.server.take_requests().is_empty());
}
