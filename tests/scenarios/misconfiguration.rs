//! On a misconfigured cluster, `status` names the cause and the fix, and the agent logs the cause once.

use std::thread::sleep;

use serde_json::json;
use testbed::{HttpResponse, MockServer, RestClient, TestCluster, TestNode, for_each_hadoop};

use crate::support::{CHECK_INTERVAL, SHORT_INTERVAL_CONFIG};

#[track_caller]
fn assert_problem_is_reported_once(node: &TestNode, kind: &str, cause: &str, fix: &str) {
    node.wait_for_problem(kind);
    sleep(CHECK_INTERVAL * 4);
    node.run_cli(&["status"]).assert_exit_code(1).assert_contains(cause).assert_contains(fix);
    assert_eq!(node.read_agent_log().matches(cause).count(), 1, "{}", node.read_agent_log());
}

#[test]
fn a_cluster_with_labels_disabled() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::without_labels(hadoop);
        cluster.start_rm();
        let node = cluster.create_node(4, "spot");
        node.write_config(SHORT_INTERVAL_CONFIG);
        node.install_hadoop();
        node.start_agent();
        assert_problem_is_reported_once(&node, "labels_disabled", "are disabled", "yarn.node-labels.enabled=true");
        assert_gate_releases_the_node_manager(&node);
    });
}

fn assert_gate_releases_the_node_manager(node: &TestNode) {
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:TASK\n");
    node.close_rm_web_port();
    node.run_cli(&["partition"]).assert_success().assert_contains("are disabled");
}

#[test]
fn another_provider_in_distributed_mode_is_reported_after_registration() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        cluster.set_yarn_property("yarn.node-labels.configuration-type", "distributed");
        cluster.set_yarn_property("yarn.nodemanager.node-labels.provider", "config");
        cluster.set_yarn_property("yarn.nodemanager.node-labels.provider.configured-node-partition", "CORE");
        cluster.start_rm();
        let node = cluster.create_node(4, "spot");
        node.write_config(SHORT_INTERVAL_CONFIG);
        node.start_agent();
        let initial_status =
            node.wait_for_status("a rejected write to reveal the mode", |status| status["mode"] == "distributed");
        assert_eq!(initial_status["problems"], json!([]));

        node.start_node_manager();
        node.wait_for_status("the wrong label", |status| status["registered"] == true && status["seen"] == "CORE");
        assert_problem_is_reported_once(
            &node,
            "no_provider",
            "nothing can label this node",
            "emr-config --mode distributed",
        );
    });
}

#[test]
fn an_exclusivity_mismatch_is_reported_until_the_config_matches() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        let rm = cluster.start_rm();
        rm.add_labels(&["CORE!"]);
        let node = cluster.create_node(4, "spot");
        node.write_config(SHORT_INTERVAL_CONFIG);
        node.start_agent();
        assert_problem_is_reported_once(&node, "exclusivity", "CORE exists with exclusive=true", "[labels.CORE]");
        assert_eq!(rm.list_labels(), ["CORE!", "TASK"]);
        assert_eq!(rm.get_stored_label(&node.id), "TASK");

        assert!(!node.get_status().to_string().contains("remove"), "removing a label unlabels running nodes");

        node.write_config(&format!("{SHORT_INTERVAL_CONFIG}[labels.CORE]\nexclusive = true"));
        node.run_cli(&["relabel"]).assert_success();
        assert_eq!(node.get_status()["problems"], json!([]));
    });
}

#[test]
fn a_node_configured_for_distributed_mode_is_labelled_on_a_centralized_cluster() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        let rm = cluster.start_rm();
        let node = cluster.create_node(4, "spot");
        node.set_yarn_property("yarn.node-labels.configuration-type", "distributed");
        node.install_hadoop();
        node.run_cli(&["partition"]).assert_success();
        assert_eq!(rm.get_stored_label(&node.id), "TASK");
        assert_unreadable_mode_is_not_assumed_to_match(&node, &rm);
    });
}

fn assert_unreadable_mode_is_not_assumed_to_match(node: &TestNode, rm: &RestClient) {
    let upstream = rm.clone();
    let proxy = MockServer::start("127.0.0.1:0", move |request| match request.get_path() {
        "/conf" => HttpResponse::Status(503, String::new()),
        _ => upstream.forward_request(request),
    });
    rm.set_label(&node.id, "CORE");
    node.run_cli(&["partition", "--rm", &proxy.get_url()]).assert_success();
    assert_eq!(rm.get_stored_label(&node.id), "TASK");
    rm.set_label(&node.id, "CORE");
    node.start_agent_with(&mut node.build_command(&["run", "--rm", &proxy.get_url()]));
    assert_eq!(node.wait_for_status("the repair", |status| status["seen"] == "TASK")["mode"], "centralized");
}
