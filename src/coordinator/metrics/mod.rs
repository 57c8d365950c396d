//! The metrics of the whole cluster, for Prometheus and CloudWatch.

mod prometheus;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use tokio::sync::watch;
use tracing::warn;

pub use prometheus::ClusterMetrics;

use super::master_sizes::ApplicationMasterSizes;
use crate::{
    cluster::{ClusterSnapshot, ClusterStatistics, MarketResolver, SpotApplicationMaster},
    config::{Config, Locations},
};

/// Prometheus's usual interval. A shorter `interval` shortens it.
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const CHECKS_PER_SCRAPE: u32 = 3;
/// The update interval is at least this multiple of an update's duration, which bounds the ResourceManager's load.
const MIN_INTERVAL_FACTOR: u32 = 30;
pub const PUBLISHING_INTERVAL: Duration = Duration::from_secs(60);
/// How long an update may wait for new nodes' agents.
const MAX_UPDATE_DELAY: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct MetricsView {
    /// `None` unless this host runs the active ResourceManager and it responds.
    pub metrics: Option<ClusterStatistics>,
    pub spot_application_master_count: u64,
}

pub struct MetricsCollector<'a> {
    view: &'a watch::Sender<MetricsView>,
    markets: MarketResolver<'a>,
    /// The running ApplicationMasters on Spot nodes that have already been counted.
    counted_on_spot: BTreeSet<SpotApplicationMaster>,
    due_at: Instant,
}

impl<'a> MetricsCollector<'a> {
    pub fn new(locations: &'a Locations, view: &'a watch::Sender<MetricsView>) -> Self {
        Self {
            view,
            markets: MarketResolver::new(locations, true),
            counted_on_spot: BTreeSet::new(),
            due_at: Instant::now(),
        }
    }

    /// Also withdraws the metrics if `config` has switched them off.
    pub fn is_due(&mut self, config: &Config) -> bool {
        if !config.needs_cluster_metrics() {
            self.clear_metrics();
            return false;
        }
        self.due_at <= Instant::now()
    }

    pub fn is_overdue(&self) -> bool {
        self.due_at.elapsed() >= MAX_UPDATE_DELAY
    }

    pub fn mark_due(&mut self) {
        self.due_at = Instant::now();
    }

    pub fn clear_metrics(&mut self) {
        self.mark_due();
        self.view.send_if_modified(|view| view.metrics.take().is_some());
    }

    /// `started_at` is when the requests for `snapshot` began.
    pub async fn update_metrics(
        &mut self,
        config: &Config,
        snapshot: &ClusterSnapshot,
        master_sizes: &ApplicationMasterSizes,
        started_at: Instant,
    ) {
        let (instances, _) = self.markets.find_instances(snapshot.get_nodes().iter(), &snapshot.agents).await;
        let get_application_master_size = |application: &_| master_sizes.get(application);
        let metrics = ClusterStatistics::new(snapshot, &instances, &config.policy, get_application_master_size);
        let running_on_spot: BTreeSet<SpotApplicationMaster> =
            metrics.spot_application_masters.iter().flatten().cloned().collect();
        self.view.send_modify(|view| {
            for SpotApplicationMaster { application, host } in running_on_spot.difference(&self.counted_on_spot) {
                warn!(application = %application, host = %host, "a driver runs on a Spot node");
                view.spot_application_master_count += 1;
            }
            view.metrics = Some(metrics);
        });
        self.counted_on_spot = running_on_spot;
        let interval = match config.metrics_address {
            Some(_) => (config.interval * CHECKS_PER_SCRAPE)
                .min(SCRAPE_INTERVAL)
                .max(started_at.elapsed() * MIN_INTERVAL_FACTOR),
            None => PUBLISHING_INTERVAL,
        };
        self.due_at = started_at + interval.min(PUBLISHING_INTERVAL);
    }
}
