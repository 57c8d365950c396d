//! Promise 6: the agent affects no other node, file or host, and leaks no secret.

use std::{fs, process::Command};

use serde_json::json;
use testbed::{HttpResponse, MockServer, Signal, TestCluster, run_command};

use super::{open_node_manager_port, start_write_ignoring_rm};
use crate::support::SHORT_INTERVAL_CONFIG;

#[test]
fn proxy_variables_are_ignored() {
    let cluster = TestCluster::without_hadoop();
    let proxy = MockServer::start("127.0.0.1:0", |_| HttpResponse::Status(502, String::new()));
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        cluster.set_env(name, proxy.get_url());
    }
    let _rm = start_write_ignoring_rm(&cluster);
    let node = cluster.create_node(4, "spot");
    node.start_agent();
    node.wait_for_problem("write_ignored");
    assert_eq!(node.get_status()["wanted"], "TASK");
    assert!(proxy.take_requests().is_empty());
}

#[test]
fn no_secret_is_written_at_trace_level() {
    let cluster = TestCluster::without_hadoop();
    cluster.set_env("RUST_LOG", "trace");
    let _rm = start_write_ignoring_rm(&cluster);
    let node = cluster.create_node(4, "spot");
    node.start_agent();
    node.wait_for_problem("write_ignored");
    let state = fs::read_to_string(node.home.join("state/state.json")).unwrap();
    assert!(!(node.read_agent_log() + &state).contains("secret"));
}

#[test]
fn a_node_manager_cannot_make_the_agent_label_another_machine() {
    let cluster = TestCluster::without_hadoop();
    let _node_manager = MockServer::start(&format!("{}:8042", cluster.get_address(4)), |_| {
        HttpResponse::ok(json!({"nodeInfo": {"id": "192.0.2.1:8041"}}))
    });
    let _rm = start_write_ignoring_rm(&cluster);
    let node = cluster.create_node(4, "spot");
    node.start_agent();
    node.wait_for_problem("write_ignored");
    assert_eq!(node.get_status()["node"], node.id);
}

#[test]
fn the_agent_modifies_no_hadoop_or_emr_file() {
    let cluster = TestCluster::without_hadoop();
    let _rm = start_write_ignoring_rm(&cluster);
    let node = cluster.create_node(4, "spot");
    node.write_config(SHORT_INTERVAL_CONFIG);
    let _listener = open_node_manager_port(&cluster, &node);
    let list_files = || {
        run_command(Command::new("ls").args(["-lR", "--full-time", "conf", "info"]).current_dir(&node.home))
            .assert_success()
            .stdout
    };
    let initial_listing = list_files();
    node.start_agent();
    node.wait_for_problem("write_ignored");
    node.run_cli(&["run"]).assert_exit_code(1).assert_contains("another agent");
    node.stop_agent(Signal::SIGTERM);
    assert_eq!(list_files(), initial_listing);
}
