//! Promise 7: on-demand nodes take executors in a Spot shortage, and no application master is harmed.

mod eviction;
mod leases;
mod masters;
mod shortages;

use std::time::Duration;

use testbed::{RestClient, TestCluster, TestNode, measure_idle_time_until};

const CONFIG: &str = "interval = '500ms'\nfallback_after = '2s'\n";
const FALLBACK_AFTER: Duration = Duration::from_secs(2);
/// Long enough for `FALLBACK_AFTER`, a plan, a poll and the NodeManager's fetch.
const LEASE_DELAY: Duration = Duration::from_secs(8);

fn start_core_node(cluster: &TestCluster, host: u8, memory_mb: u32) -> TestNode<'_> {
    cluster.start_worker(host, "on-demand", "core", memory_mb, CONFIG)
}

fn start_spot_node(cluster: &TestCluster, host: u8, memory_mb: u32) -> TestNode<'_> {
    cluster.start_worker(host, "spot", "task", memory_mb, CONFIG)
}

/// Starts the ResourceManager, and waits until `nodes` have registered.
fn start_rm_with(cluster: &TestCluster, nodes: &[&TestNode]) -> RestClient {
    let rm = cluster.start_rm();
    nodes.iter().for_each(|node| drop(node.wait_until_healthy()));
    rm
}

/// The node of `nodes` that runs the application's master, and then the other.
fn order_by_master<'a>(rm: &RestClient, application: &str, nodes: [TestNode<'a>; 2]) -> [TestNode<'a>; 2] {
    let [first, second] = nodes;
    if rm.get_application_master_host(application).unwrap() == first.host { [first, second] } else { [second, first] }
}

#[track_caller]
fn assert_within(timeout: Duration, description: &str, condition: impl FnMut() -> bool) {
    let elapsed = measure_idle_time_until(description, condition);
    assert!(elapsed <= timeout, "{description} took {elapsed:?}, over {timeout:?}");
}

#[track_caller]
fn assert_executor_starts(rm: &RestClient, application: &str, node: &TestNode) {
    assert_within(FALLBACK_AFTER + Duration::from_secs(15), "an executor", || {
        rm.count_executors(application, node) > 0
    });
}
