//! Configuration fragments and helpers that several scenarios use.

use std::{env, ops::Range, time::Duration};

use serde_json::{Value, json};
use testbed::{HttpRequest, HttpResponse, RestClient, Signal, TestCluster, TestNode, wait_for, wait_until};

/// The interval that `SHORT_INTERVAL_CONFIG` sets.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(300);
pub const SHORT_INTERVAL_CONFIG: &str = "interval = \"300ms\"\n";
/// No test can pass by waiting for this interval.
pub const LONG_INTERVAL_CONFIG: &str = "interval = \"1h\"\n";
/// Several heartbeats: long enough for the scheduler to allocate any ApplicationMaster that it can.
pub const SCHEDULING_DELAY: Duration = Duration::from_millis(1500);
pub const NO_LABEL_RULE: &str = "[[rule]]\nlabel = \"\"\n";
/// Leaves a node undecided while its metadata lacks the instance type.
pub const INSTANCE_TYPE_RULE: &str = "[[rule]]\ninstance_type = 'g5.*'\nlabel = 'GPU'\n";

/// Starts the nodes' NodeManagers and a ResourceManager, and waits until every node has registered.
pub fn start_yarn(cluster: &TestCluster, nodes: &[TestNode]) -> RestClient {
    nodes.iter().for_each(TestNode::start_node_manager);
    let rm = cluster.start_rm();
    for node in nodes {
        rm.wait_for_initial_label(&node.id);
    }
    rm
}

/// Starts an on-demand node and a Spot node, in that order, which the gate labels.
pub fn start_gated_nodes(cluster: &TestCluster) -> (RestClient, [TestNode<'_>; 2]) {
    cluster.use_gate("centralized");
    let nodes = [cluster.create_node(4, "on-demand"), cluster.create_node(5, "spot")];
    (start_yarn(cluster, &nodes), nodes)
}

/// Stops the NodeManager gracefully, and waits until the ResourceManager no longer lists it as running.
pub fn unregister_node(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    cluster.stop_process(&node.get_node_manager_name(), Signal::SIGTERM);
    wait_until("the node to unregister", || rm.get_label(&node.id).is_none());
}

/// Submits an application, waits until its ApplicationMaster is allocated on `label`, and returns its id.
pub fn start_application(rm: &RestClient, label: &str, name: &str) -> String {
    let app_id = rm.try_submit_application(label, &json!({"application-name": name})).unwrap();
    wait_for("the ApplicationMaster", || rm.get_application_master_host(&app_id));
    app_id
}

/// Submits an application whose ApplicationMaster requests all the memory of a CORE node.
pub fn submit_node_sized_application(rm: &RestClient) -> String {
    rm.try_submit_application("CORE", &json!({"resource": {"memory": 8192, "vCores": 1}})).unwrap()
}

/// Returns the application's entry in the output of `apps --json`, or null.
pub fn find_application(client: &TestNode, app_id: &str, options: &[&str]) -> Value {
    let listing = client.run_cli(&[&["apps", "--json"], options].concat()).assert_success().parse_json();
    listing["apps"].as_array().unwrap().iter().find(|app| app["id"] == app_id).cloned().unwrap_or_default()
}

/// Returns the last segment of the request's path, by which a mock ResourceManager selects its reply.
pub fn get_endpoint(request: &HttpRequest) -> &str {
    request.get_path().rsplit('/').next().unwrap()
}

/// Builds an active ResourceManager's reply to `/ws/v1/cluster/info`.
pub fn build_active_reply() -> HttpResponse {
    HttpResponse::ok(json!({"clusterInfo": {"haState": "ACTIVE"}}))
}

/// Reads a range such as `100..200` from `QUEUE_SEEDS`.
pub fn read_queue_seeds() -> Option<Range<usize>> {
    let range = env::var("QUEUE_SEEDS").ok()?;
    let (start, end) = range.split_once("..").expect("QUEUE_SEEDS to be START..END");
    Some(start.parse().unwrap()..end.parse().unwrap())
}
