//! The gate's deadline and output, with a mock ResourceManager.

use std::{fs, time::Duration};

use testbed::{HttpRequest, HttpResponse, MockServer, TestCluster, wait_until};

use super::{open_node_manager_port, start_mock_rm, start_write_ignoring_rm};
use crate::support::{INSTANCE_TYPE_RULE, NO_LABEL_RULE, SHORT_INTERVAL_CONFIG, build_active_reply, get_endpoint};

/// Just under a write's timeout of 15 s, so that a loaded machine still meets it.
const MAX_GATE_DURATION: Duration = Duration::from_secs(14);

/// Empty output could remove the label of a previous node with the same name.
#[test]
fn an_undecided_gate_prints_pending_at_its_deadline() {
    for fault in [|_: &HttpRequest| HttpResponse::Hang, |_: &HttpRequest| HttpResponse::Endless] {
        for affects_only_writes in [false, true] {
            let cluster = TestCluster::without_hadoop();
            let _rm = if affects_only_writes {
                start_mock_rm(&cluster, "ACTIVE", fault)
            } else {
                MockServer::start(&format!("{}:8088", cluster.get_address(1)), fault)
            };
            let node = cluster.create_node(4, "on-demand");
            node.metadata.remove_value("instance-type");
            node.write_config(&format!("gate_timeout = '1s'\n{INSTANCE_TYPE_RULE}"));
            let output = node.run_cli(&["partition"]).assert_success();
            assert_eq!(output.stdout, "NODE_PARTITION:PENDING\n");
            assert!(
                output.elapsed < MAX_GATE_DURATION,
                "the gate waited for a request's timeout: {:?}",
                output.elapsed
            );
        }
    }
}

/// A failed provider leaves the running NodeManager's label unchanged.
#[test]
fn a_hung_write_fails_the_gate_of_a_running_node_manager_at_its_deadline() {
    let cluster = TestCluster::without_hadoop();
    let _rm = start_mock_rm(&cluster, "ACTIVE", |_| HttpResponse::Hang);
    let node = cluster.create_node(4, "spot");
    let _listener = open_node_manager_port(&cluster, &node);
    // While the NodeManager runs, the gate contacts the ResourceManager only for a node that is to have no label.
    node.write_config(&format!("gate_timeout = '1s'\n{NO_LABEL_RULE}"));
    let output = node.run_cli(&["partition"]).assert_exit_code(1);
    assert_eq!(output.stdout, "");
    assert!(output.elapsed < MAX_GATE_DURATION, "the gate waited for the write's timeout: {:?}", output.elapsed);
}

#[test]
fn the_gate_of_a_running_node_manager_has_no_side_effect() {
    let cluster = TestCluster::without_hadoop();
    let rm = start_write_ignoring_rm(&cluster);
    let node = cluster.create_node(4, "capacity-block");
    let _listener = open_node_manager_port(&cluster, &node);
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:TASK\n");
    assert!(rm.take_requests().is_empty());
    assert!(!node.home.join("state").exists(), "only a running agent writes state");
}

#[test]
fn an_invalid_config_is_rejected_with_no_side_effect() {
    let cluster = TestCluster::without_hadoop();
    let rm = start_write_ignoring_rm(&cluster);
    let node = cluster.create_node(4, "capacity-block");
    let _listener = open_node_manager_port(&cluster, &node);
    node.write_config("preset = 'no such preset'");
    assert_eq!(node.run_cli(&["partition"]).assert_exit_code(1).assert_contains("line 1").stdout, "");
    node.run_cli(&["run"]).assert_exit_code(2).assert_contains("line 1");
    assert!(rm.take_requests().is_empty());
    assert!(!node.home.join("state").exists(), "only a running agent writes state");
}

#[test]
fn the_gate_does_not_write_pending_over_a_decision_made_while_it_waited() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "no such market");
    node.write_config(&format!("{SHORT_INTERVAL_CONFIG}gate_timeout = '10s'"));
    let unreachable_url = format!("http://{}:8088", cluster.get_address(2));
    node.start_agent_with(&mut node.build_command(&["run", "--rm", &unreachable_url]));
    node.wait_for_problem("missing_fact");

    let (state_path, info_path) = (node.home.join("state/state.json"), node.home.join("info/extraInstanceData.json"));
    let rm = MockServer::start("127.0.0.1:0", move |request| match get_endpoint(request) {
        "info" => {
            fs::write(&info_path, r#"{"marketType": "spot"}"#).unwrap();
            wait_until("the agent to decide", || fs::read_to_string(&state_path).unwrap().contains("\"decided\""));
            build_active_reply()
        }
        _ => HttpResponse::ok(if request.method == "POST" { "" } else { "null" }),
    });
    assert_eq!(node.run_cli(&["partition", "--rm", &rm.get_url()]).assert_success().stdout, "NODE_PARTITION:TASK\n");
    let bodies: String = rm.take_requests().into_iter().map(|request| request.body).collect();
    assert!(bodies.contains("TASK") && !bodies.contains("PENDING"), "{bodies}");
}
