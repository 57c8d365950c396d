//! `apps` and `nodes` against mock servers, for replies that a real cluster does not give on demand.

use std::{
    process::Command,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
};

use serde_json::{Value, json};
use testbed::{HttpResponse, MockServer, TestCluster, get_binary_path, run_command};

use crate::support::{build_active_reply, find_application, get_endpoint};

/// Fails the first `failure_count` reads of `apps` with a 500. Returns the exit code and the number of reads.
fn list_apps_with_failures(failure_count: u32, error_body: Value) -> (i32, usize) {
    let (cluster, read_count) = (TestCluster::without_hadoop(), AtomicU32::new(0));
    let rm = MockServer::start("127.0.0.1:0", move |request| match get_endpoint(request) {
        "info" => build_active_reply(),
        "apps" if read_count.fetch_add(1, SeqCst) < failure_count => HttpResponse::Status(500, error_body.to_string()),
        _ => HttpResponse::ok(r#"{"nodes":null,"apps":null}"#),
    });
    let exit_code = cluster.create_node(4, "spot").run_cli(&["apps", "--rm", &rm.get_url()]).exit_code;
    (exit_code, rm.take_requests().iter().filter(|request| request.get_path().ends_with("/apps")).count())
}

fn build_concurrent_modification_error() -> Value {
    json!({"RemoteException": {
        "exception": "ConcurrentModificationException", "javaClassName": "java.util.ConcurrentModificationException",
    }})
}

#[test]
fn a_concurrent_modification_error_is_retried() {
    assert_eq!(list_apps_with_failures(3, build_concurrent_modification_error()), (0, 4));
}

#[test]
fn a_concurrent_modification_error_is_retried_at_most_three_times() {
    assert_eq!(list_apps_with_failures(9, build_concurrent_modification_error()), (1, 4));
}

#[test]
fn another_server_error_is_not_retried() {
    assert_eq!(list_apps_with_failures(1, json!("another")), (1, 1));
}

/// Lists applications as a ResourceManager does when an ACL hides their usage. The table overflows a pipe's buffer.
fn start_rm_with_hidden_applications() -> MockServer {
    MockServer::start("127.0.0.1:0", |request| match get_endpoint(request) {
        "info" => build_active_reply(),
        "apps" => {
            let app = json!({
                "id": "application_1_1", "state": "RUNNING", "startedTime": 0, "allocatedMB": 0, "runningContainers": 0,
            });
            HttpResponse::ok(json!({"apps": {"app": vec![app; 3000]}}))
        }
        _ => HttpResponse::ok(r#"{"nodes":null}"#),
    })
}

#[test]
fn hidden_metrics_are_null() {
    let (cluster, rm) = (TestCluster::without_hadoop(), start_rm_with_hidden_applications());
    let app = &cluster
        .create_node(4, "spot")
        .run_cli(&["apps", "--json", "--rm", &rm.get_url()])
        .assert_success()
        .parse_json()["apps"][0];
    for key in ["memory_mb", "gpus", "containers", "age_seconds", "cluster_percent"] {
        assert!(app[key].is_null(), "{key} in {app}");
    }
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let (cluster, rm) = (TestCluster::without_hadoop(), start_rm_with_hidden_applications());
    let client = cluster.create_node(4, "spot");
    let mut shell = client.prepare_command(Command::new("bash"));
    shell.args(["-c", r#"set -o pipefail; "$0" apps --rm "$1" | head -1"#]).arg(get_binary_path()).arg(rm.get_url());
    assert_eq!(run_command(&mut shell).assert_success().stderr, "");
}

#[test]
fn watch_requires_a_terminal() {
    let (cluster, rm) = (TestCluster::without_hadoop(), start_rm_with_hidden_applications());
    cluster
        .create_node(4, "spot")
        .run_cli(&["apps", "--watch", "--rm", &rm.get_url()])
        .assert_exit_code(2)
        .assert_contains("needs a terminal");
}

#[test]
fn a_missing_hadoop_conf_dir_is_named() {
    let cluster = TestCluster::without_hadoop();
    let client = cluster.create_node(4, "spot");
    for command in ["apps", "nodes"] {
        client
            .run_cli(&[command, "--hadoop-conf-dir", "/no/such/directory"])
            .assert_exit_code(1)
            .assert_contains("/no/such/directory");
    }
}

/// Starts a ResourceManager, and returns it with its coordinator and two NodeManagers, of which `b` fails.
///
/// Both nodes are Spot instances that booted at time 2000. Applications that started at 1999 and 2001 ran on `a`.
fn start_mock_daemons(cluster: &TestCluster) -> (MockServer, [MockServer; 3]) {
    let bean = json!({
        "tag.ContainerResource": "container_1_0001_01_000002", "PMemUsageMBsAvgMBs": 300, "PMemUsageMBsMaxMBs": 400,
    });
    let healthy_node_manager = MockServer::start("127.0.0.1:0", move |_| HttpResponse::ok(json!({"beans": [bean]})));
    let failing_node_manager = MockServer::start("127.0.0.1:0", |_| HttpResponse::Status(500, String::new()));
    let coordinator = MockServer::start(&format!("{}:9465", cluster.get_address(1)), |_| {
        let agent =
            json!({"reachability": "running", "status": {"version": "0.3.0", "market": "spot", "boot_time": 2000}});
        HttpResponse::ok(json!({"agents": {"a": agent, "b": agent}, "coordinator": {}}))
    });
    let nodes = [("a", &healthy_node_manager), ("b", &failing_node_manager)].map(|(host, server)| {
        json!({
            "id": format!("{host}:8041"), "state": "RUNNING", "nodeHTTPAddress": server.address, "usedMemoryMB": 1024,
        })
    });
    let finished_apps = [1999, 2001].map(|start_seconds| {
        json!({
            "id": format!("application_2_{start_seconds}"), "state": "FINISHED", "startedTime": start_seconds * 1000,
            "amHostHttpAddress": "a:8042",
        })
    });
    let running_app = json!({
        "id": "application_1_0001", "state": "RUNNING", "startedTime": 1, "allocatedMB": 2048, "runningContainers": 2,
    });
    let rm = MockServer::start(&format!("{}:0", cluster.get_address(1)), move |request| match get_endpoint(request) {
        "info" => build_active_reply(),
        "apps" if request.target.contains("FINISHED") => HttpResponse::ok(json!({"apps": {"app": finished_apps}})),
        "apps" => HttpResponse::ok(json!({"apps": {"app": [running_app]}})),
        _ => HttpResponse::ok(json!({"nodes": {"node": nodes}})),
    });
    (rm, [coordinator, healthy_node_manager, failing_node_manager])
}

#[test]
fn a_failing_node_manager_makes_measured_usage_partial() {
    let cluster = TestCluster::without_hadoop();
    let (rm, _servers) = start_mock_daemons(&cluster);
    let client = cluster.create_node(4, "spot");
    let app = find_application(&client, "application_1_0001", &["--measure", "--rm", &rm.get_url()]);
    assert_eq!(app["measured"], json!({"memory_mb": 300, "peak_memory_mb": 400, "vcores": 0.0, "partial": true}));
    let output = client.run_cli(&["apps", "--measure", "--rm", &rm.get_url()]).assert_success();
    output.assert_contains("300M+").assert_contains("1 of 2 NodeManagers did not answer, such as b:8041");
}

#[test]
fn an_instance_gives_no_market_to_an_application_that_started_before_its_boot() {
    let cluster = TestCluster::without_hadoop();
    let (rm, _servers) = start_mock_daemons(&cluster);
    let client = cluster.create_node(4, "spot");
    let markets = ["application_2_1999", "application_2_2001"].map(|app_id| {
        find_application(&client, app_id, &["--since", "1h", "--rm", &rm.get_url()])["master_market"].take()
    });
    assert_eq!(markets, [json!(null), json!("spot")]);
}
