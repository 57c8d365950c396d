//! Limits that only the optimized binary reaches in seconds.

use serde_json::json;
use testbed::{HttpResponse, MockServer, TestCluster};

#[test]
fn an_endless_application_list_is_rejected() {
    let cluster = TestCluster::without_hadoop();
    let rm = MockServer::start("127.0.0.1:0", |request| match request.get_path().rsplit('/').next().unwrap() {
        "info" => HttpResponse::ok(json!({"clusterInfo": {"haState": "ACTIVE"}})),
        "apps" => HttpResponse::Endless,
        _ => HttpResponse::ok(r#"{"nodes":null}"#),
    });
    cluster
        .create_node(4, "spot")
        .run_cli(&["apps", "--rm", &rm.get_url()])
        .assert_exit_code(1)
        .assert_contains("limit of 256 MiB");
}
