//! A ResourceManager that is unavailable, ignores writes or misbehaves.

use std::{io::Write, net::TcpListener, sync::mpsc, thread, time::Duration};

use serde_json::json;
use testbed::{HttpResponse, MockServer, TestCluster, TestNode, wait_until};

use super::{start_mock_rm, start_write_ignoring_rm};
use crate::support::build_active_reply;

#[test]
fn an_initializing_resource_manager_gets_no_write() {
    let cluster = TestCluster::without_hadoop();
    let rm = start_mock_rm(&cluster, "INITIALIZING", |_| HttpResponse::ok(""));
    let node = cluster.create_node(4, "on-demand");
    node.write_config("gate_timeout = '1s'");
    node.start_agent();
    assert!(node.wait_for_problem("rm_unavailable")["message"].as_str().unwrap().contains("INITIALIZING"));
    let gate_output = node.run_cli(&["partition"]).assert_success().assert_contains("unconfirmed");
    assert_eq!(gate_output.stdout, "NODE_PARTITION:CORE\n");
    assert!(gate_output.elapsed >= Duration::from_secs(1));
    assert!(rm.take_requests().iter().all(|request| request.get_path().ends_with("/info")));
}

#[test]
fn a_200_without_effect_is_a_failed_write() {
    for (body, problem_kind) in [("", "write_ignored"), ("There is no active RM right now.", "rm_unavailable")] {
        let cluster = TestCluster::without_hadoop();
        let _rm = start_mock_rm(&cluster, "ACTIVE", move |_| HttpResponse::ok(body));
        let node = cluster.create_node(4, "spot");
        node.start_agent();
        node.wait_for_problem(problem_kind);
        node.run_cli(&["relabel"]).assert_exit_code(1);
        assert!(!node.read_agent_log().contains("created labels"));
    }
}

#[test]
fn a_label_replacement_succeeds_only_once_it_is_read_back() {
    let cluster = TestCluster::without_hadoop();
    let _rm = MockServer::start(&format!("{}:8088", cluster.get_address(1)), |request| match request.get_path() {
        "/ws/v1/cluster/info" => build_active_reply(),
        "/ws/v1/cluster/get-node-labels" => {
            let labels = ["CORE", "TASK"].map(|name| json!({"name": name, "exclusivity": false}));
            HttpResponse::ok(json!({"nodeLabelInfo": labels}))
        }
        _ => HttpResponse::ok(if request.method == "POST" { "" } else { "null" }),
    });
    let node = cluster.create_node(4, "spot");
    node.write_config("gate_timeout = '1s'");
    node.run_cli(&["partition"]).assert_success().assert_contains("unconfirmed");
    node.start_agent();
    node.wait_for_problem("write_ignored");
    assert!(!node.read_agent_log().contains("replaced the label"));
}

#[test]
fn a_redirect_is_never_followed() {
    let cluster = TestCluster::without_hadoop();
    let redirect_target = MockServer::start("127.0.0.1:0", |_| HttpResponse::ok(""));
    let header = format!("Location: {}/ws/v1/cluster/add-node-labels", redirect_target.get_url());
    let _rm = start_mock_rm(&cluster, "ACTIVE", move |_| HttpResponse::WithHeader(307, header.clone(), String::new()));
    let node = cluster.create_node(4, "spot");
    node.start_agent();
    node.wait_for_problem("rm_unavailable");
    assert!(redirect_target.take_requests().is_empty());
}

#[test]
fn a_long_outage_does_not_grow_the_agents_resource_usage() {
    let cluster = TestCluster::without_hadoop();
    let rm = start_mock_rm(&cluster, "STANDBY", |_| HttpResponse::ok(""));
    let node = cluster.create_node(4, "spot");
    node.write_config("interval = '10ms'");
    node.start_agent();
    let measure_after_requests = |min_count: usize| {
        let mut request_count = 0;
        wait_until("the retries", || {
            request_count += rm.take_requests().len();
            request_count >= min_count
        });
        (
            cluster.read_memory_kib(&node.get_agent_name(), "RssAnon"),
            cluster.count_open_files(&node.get_agent_name()),
            node.read_agent_log(),
        )
    };
    let (initial_kib, initial_file_count, initial_log) = measure_after_requests(100);
    let (final_kib, final_file_count, final_log) = measure_after_requests(500);
    assert!(final_kib <= initial_kib + 256, "RssAnon grew from {initial_kib} to {final_kib} KiB");
    assert!(final_file_count <= initial_file_count + 2, "{initial_file_count} open files, then {final_file_count}");
    assert_eq!(final_log, initial_log);
}

#[test]
fn a_write_that_fails_over_both_protocols_names_both_causes() {
    let cluster = TestCluster::without_hadoop();
    let exception = json!({"RemoteException": {"exception": "ForbiddenException", "message": "static user"}});
    let _rm = start_mock_rm(&cluster, "ACTIVE", move |_| HttpResponse::Status(403, exception.to_string()));
    let node = cluster.create_node(4, "spot");
    node.start_agent();
    let message = node.wait_for_problem("write_refused")["message"].to_string();
    assert!(message.contains("static user") && message.contains(":8033"), "{message}");
}

/// Returns a web port that replies 401, an RPC port, and a client of both.
fn open_rpc_only_ports(cluster: &TestCluster) -> (MockServer, TcpListener, TestNode<'_>) {
    let web_server =
        MockServer::start(&format!("{}:8088", cluster.get_address(1)), |_| HttpResponse::Status(401, String::new()));
    let rpc_listener = TcpListener::bind(format!("{}:8032", cluster.get_address(1))).unwrap();
    let client = cluster.create_node(4, "spot");
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_address(1));
    client.install_hadoop();
    (web_server, rpc_listener, client)
}

#[test]
fn a_hung_rpc_port_times_out() {
    let cluster = TestCluster::without_hadoop();
    let (_web_server, _rpc_listener, client) = open_rpc_only_ports(&cluster);
    client
        .run_cli(&["nodes", "--no-ec2"])
        .assert_exit_code(1)
        .assert_contains("401")
        .assert_contains(":8032: timed out");
}

#[test]
fn an_oversized_rpc_response_is_not_read() {
    let cluster = TestCluster::without_hadoop();
    let (_web_server, rpc_listener, client) = open_rpc_only_ports(&cluster);
    let writer = thread::spawn(move || {
        let (mut stream, _) = rpc_listener.accept().unwrap();
        stream.write_all(&i32::MAX.to_be_bytes()).unwrap();
        (0..2048).take_while(|_| stream.write_all(&[0; 1 << 20]).is_ok()).count()
    });
    client
        .run_cli(&["nodes", "--no-ec2"])
        .assert_exit_code(1)
        .assert_contains("401")
        .assert_contains("longer than the limit");
    let written_mib = writer.join().unwrap();
    assert!(written_mib < 64, "the client accepted {written_mib} MiB");
}

#[test]
fn the_agent_sends_no_rpc_until_two_rest_requests_have_timed_out() {
    const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
    let cluster = TestCluster::without_hadoop();
    let rpc_listener = TcpListener::bind(format!("{}:8032", cluster.get_address(1))).unwrap();
    rpc_listener.set_nonblocking(true).unwrap();
    // For each REST request, whether an RPC connection preceded it.
    let (sender, receiver) = mpsc::channel();
    let _web_server = MockServer::start(&format!("{}:8088", cluster.get_address(1)), move |_| {
        let _ = sender.send(rpc_listener.accept().is_ok());
        HttpResponse::Hang
    });
    let node = cluster.create_node(4, "spot");
    node.start_agent();
    let rpc_attempts = [(); 3].map(|()| receiver.recv_timeout(REQUEST_TIMEOUT).unwrap());
    assert_eq!(rpc_attempts, [false, false, true]);
}

#[test]
fn a_node_manager_that_rejects_the_agent_is_named() {
    let cluster = TestCluster::without_hadoop();
    let _node_manager =
        MockServer::start(&format!("{}:8042", cluster.get_address(4)), |_| HttpResponse::Status(403, String::new()));
    let _rm = start_write_ignoring_rm(&cluster);
    let node = cluster.create_node(4, "spot");
    node.start_agent();
    assert!(node.wait_for_problem("authentication")["message"].as_str().unwrap().contains(":8042"));
}
