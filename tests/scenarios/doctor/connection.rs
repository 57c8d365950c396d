//! Findings about a mock ResourceManager that is unreachable or withholds data.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::{HttpResponse, MockServer, TestCluster, get_finding, list_check_ids};

use crate::support::{build_active_reply, get_endpoint};

/// Far shorter than the minutes for which Hadoop's client retries.
const MAX_DOCTOR_DURATION: Duration = Duration::from_secs(30);

/// Asserts that the finding names `cause`, and the time for which Hadoop's client would retry.
#[track_caller]
fn assert_connection_error(cluster: &TestCluster, hostname: &str, cause: &str) {
    cluster.set_yarn_property("yarn.resourcemanager.connect.max-wait.ms", 60_000);
    cluster.set_yarn_property("yarn.resourcemanager.hostname", hostname);
    let node = cluster.create_node(4, "spot");
    let start_time = Instant::now();
    let diagnosis = node.run_doctor(&[]);
    assert!(start_time.elapsed() < MAX_DOCTOR_DURATION, "doctor took {:?}", start_time.elapsed());
    let (message, _) = get_finding(&diagnosis, "rm-connection", "error");
    assert!(message.contains(cause) && message.contains("about 90 s"), "{message}");
}

#[test]
fn a_refused_connection_is_named() {
    let cluster = TestCluster::without_hadoop();
    assert_connection_error(&cluster, &cluster.get_address(1), "refused");
}

#[test]
fn a_timeout_is_named() {
    let cluster = TestCluster::without_hadoop();
    let _rm = MockServer::start(&format!("{}:8088", cluster.get_address(1)), |_| HttpResponse::Hang);
    assert_connection_error(&cluster, &cluster.get_address(1), "timed out");
}

#[test]
fn a_standby_is_named() {
    let cluster = TestCluster::without_hadoop();
    let _rm = MockServer::start(&format!("{}:8088", cluster.get_address(1)), |_| {
        HttpResponse::ok(json!({"clusterInfo": {"haState": "STANDBY"}}))
    });
    assert_connection_error(&cluster, &cluster.get_address(1), "STANDBY");
}

#[test]
fn an_unresolvable_host_is_named() {
    assert_connection_error(&TestCluster::without_hadoop(), "rm.invalid", "rm.invalid");
}

/// The ResourceManager hides its one application's details, and never finishes its reply about the scheduler.
fn diagnose_degraded_resource_manager() -> Value {
    let cluster = TestCluster::without_hadoop();
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_address(1));
    let _rm = MockServer::start(&format!("{}:8088", cluster.get_address(1)), |request| match get_endpoint(request) {
        "info" => build_active_reply(),
        "apps" => HttpResponse::ok(
            json!({"apps": {"app": [{"id": "application_1_1", "state": "ACCEPTED", "startedTime": 0}]}}),
        ),
        "scheduler" => HttpResponse::Stall,
        _ => HttpResponse::ok("{}"),
    });
    cluster.create_node(4, "spot").run_doctor(&[])
}

#[test]
fn a_stalled_reply_is_only_a_connection_error() {
    assert_eq!(list_check_ids(&diagnose_degraded_resource_manager(), "error"), ["rm-connection"]);
}

#[test]
fn a_hidden_application_is_reported_as_not_checked() {
    assert!(diagnose_degraded_resource_manager()["not_run"].to_string().contains("may not view 1 application"));
}
