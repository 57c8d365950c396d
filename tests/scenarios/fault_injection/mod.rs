//! Faults that no real server produces on demand, injected by mock servers.

mod gate;
mod isolation;
mod metadata;
mod resource_manager;

use std::net::TcpListener;

use serde_json::json;
use testbed::{HttpRequest, HttpResponse, MockServer, TestCluster, TestNode};

/// Starts a mock ResourceManager on host 1. It has no labels, and passes each POST to `handle_write`.
fn start_mock_rm(
    cluster: &TestCluster,
    ha_state: &'static str,
    handle_write: impl Fn(&HttpRequest) -> HttpResponse + Send + Sync + 'static,
) -> MockServer {
    MockServer::start(&format!("{}:8088", cluster.get_address(1)), move |request| match request.get_path() {
        "/ws/v1/cluster/info" => {
            HttpResponse::ok(json!({"clusterInfo": {"id": 1, "state": "STARTED", "haState": ha_state}}))
        }
        _ if request.method == "POST" => handle_write(request),
        _ => HttpResponse::ok("null"),
    })
}

/// Starts a mock active ResourceManager that acknowledges every write and applies none.
fn start_write_ignoring_rm(cluster: &TestCluster) -> MockServer {
    start_mock_rm(cluster, "ACTIVE", |_| HttpResponse::ok(""))
}

/// Makes the gate treat the NodeManager as running, so that it contacts no ResourceManager.
fn open_node_manager_port(cluster: &TestCluster, node: &TestNode) -> TcpListener {
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_address(1));
    cluster.set_yarn_property("yarn.nodemanager.address", &node.id);
    node.install_hadoop();
    TcpListener::bind(&node.id).unwrap()
}
