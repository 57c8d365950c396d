//! The agent on the active ResourceManager's host. Only this agent reads the whole cluster, plans the fallback and
//! serves the result.

mod agent_tracker;
mod eviction;
mod fallback_input;
mod master_sizes;
mod metrics;
mod poller;
mod shared;

use std::sync::Arc;

use tokio::sync::watch;

pub use metrics::{ClusterMetrics, MetricsView, PUBLISHING_INTERVAL};
pub use shared::SharedCoordinator;

use crate::config::{Config, Locations};

/// Does nothing for as long as no ResourceManager is active on this machine.
pub async fn run(
    locations: &Locations,
    config: watch::Receiver<Arc<Config>>,
    shared: &SharedCoordinator,
    metrics: &watch::Sender<MetricsView>,
) -> ! {
    // Separate loops, so that a slow ResourceManager and slow agents do not delay each other.
    tokio::select! {
        never = agent_tracker::poll_agents(shared) => never,
        never = poller::poll_cluster(locations, config, shared, metrics) => never,
    }
}
