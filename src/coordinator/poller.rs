//! Reads the cluster into a snapshot, and derives the plan and the metrics from it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::{debug, info, warn};

use super::{
    MetricsView, SharedCoordinator, eviction,
    fallback_input::{ClusterSettings, FallbackInput},
    master_sizes::ApplicationMasterSizes,
    metrics::MetricsCollector,
    shared::Publication,
};
use crate::{
    aws,
    cluster::{
        ApplicationSelection, ClusterSnapshot, CoordinatorStatus, ResourceManagerSettings, SnapshotOptions,
        SnapshotPart,
    },
    config::{Config, Locations},
    hadoop::keys,
    local_node::{NodeConfigCache, NodeIdResolver},
    policy::{EvictionState, FallbackPlan, FallbackSnapshot, FallbackState, plan_evictions, plan_fallback},
    queues::QueueConfig,
    util::clock,
    yarn::{self, Application, ResourceManagerClient, Scheduler},
};

/// After this long without a response, the last results are withdrawn.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// How often the files and settings are read, and REST is tried again while reads go over RPC.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(30);
/// The scheduler's response grows with the queues, and the fallback needs only its limits.
const SCHEDULER_TTL: Duration = Duration::from_secs(60);
const SETTING_KEYS: [&str; 6] = [
    keys::LABELS_ENABLED,
    keys::LABEL_MODE,
    keys::LABEL_STORE,
    keys::DEFAULT_FILE_SYSTEM,
    keys::PREEMPTION,
    keys::RECOVERY,
];

/// Every interval in a small cluster follows `interval` within these bounds.
const MIN_BASE_INTERVAL: Duration = Duration::from_millis(500);
const MAX_BASE_INTERVAL: Duration = Duration::from_secs(2);
/// Keeps several renewals within a lease's lifetime.
const MAX_INTERVAL: Duration = Duration::from_secs(15);
/// What each entry adds to the time between snapshots: about 100 times the ResourceManager's CPU time for it.
const SNAPSHOT_INTERVAL_PER_NODE: Duration = Duration::from_micros(2500);
const SNAPSHOT_INTERVAL_PER_WAITING: Duration = Duration::from_millis(5);
const SNAPSHOT_INTERVAL_PER_RUNNING: Duration = Duration::from_millis(70);
/// The coordinator sends 100 status requests a second at most, and with up to 3,000 nodes serves 200 lease requests.
const STATUS_INTERVAL_PER_NODE: Duration = Duration::from_millis(10);
const LEASE_INTERVAL_PER_NODE: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
enum PollError {
    #[error("no ResourceManager is on this node")]
    NotPrimary,
    #[error("reading the cluster timed out after {READ_TIMEOUT:?}")]
    Timeout,
    #[error(transparent)]
    Yarn(#[from] yarn::Error),
}

struct ClusterPoller<'a> {
    locations: &'a Locations,
    shared: &'a SharedCoordinator,
    files: NodeConfigCache<'a>,
    identity: NodeIdResolver,
    connection: Option<(ResourceManagerClient, Instant)>,
    settings: ClusterSettings,
    scheduler_cache: Option<(SnapshotPart<Arc<Scheduler>>, Instant)>,
    master_sizes: ApplicationMasterSizes,
    fallback: FallbackState,
    /// `None` until every agent has been probed once, since a leased node would count as Spot before that.
    plan: Option<FallbackPlan>,
    evictions: EvictionState,
    metrics: MetricsCollector<'a>,
}

pub async fn poll_cluster(
    locations: &Locations,
    mut config: watch::Receiver<Arc<Config>>,
    shared: &SharedCoordinator,
    metrics: &watch::Sender<MetricsView>,
) -> ! {
    let mut poller = ClusterPoller {
        locations,
        shared,
        files: NodeConfigCache::load(locations),
        identity: NodeIdResolver::new(locations),
        connection: None,
        settings: ClusterSettings::default(),
        scheduler_cache: None,
        master_sizes: ApplicationMasterSizes::default(),
        fallback: FallbackState::default(),
        plan: None,
        evictions: EvictionState::default(),
        metrics: MetricsCollector::new(locations, metrics),
    };
    loop {
        let current_config = config.borrow_and_update().clone();
        let result =
            timeout(READ_TIMEOUT, Box::pin(poller.poll_once(&current_config))).await.unwrap_or(Err(PollError::Timeout));
        let interval = result.unwrap_or_else(|error| {
            // The reconciler reports outages, and a standby is no fault.
            debug!("not coordinating: {error}");
            poller.withdraw_results();
            match error {
                _ if poller.files.emr_info.is_worker() => Duration::MAX,
                PollError::NotPrimary if !poller.files.emr_info.is_primary() => RECONNECT_INTERVAL,
                _ => get_base_interval(&current_config),
            }
        });
        tokio::select! {
            _ = config.changed() => {
                poller.connection = None;
                poller.metrics.mark_due();
            }
            () = sleep(interval) => {}
        }
    }
}

impl ClusterPoller<'_> {
    /// Returns the time until the next snapshot.
    async fn poll_once(&mut self, config: &Config) -> Result<Duration, PollError> {
        let base_interval = get_base_interval(config);
        if config.status_port == 0 && !config.needs_cluster_metrics() {
            self.withdraw_results();
            return Ok(Duration::MAX);
        }
        let rm = self.connect().await?;
        let fallback_after = config.get_fallback_delay();
        let are_metrics_due = self.metrics.is_due(config);
        let taken_at = Instant::now();
        let mut snapshot = self.read_snapshot(&rm, config, fallback_after.is_some() || are_metrics_due).await?;
        self.attach_scheduler(&rm, &mut snapshot, are_metrics_due).await;

        let (is_current, is_isolated) = {
            let agents = self.shared.lock_agents();
            (agents.is_current(), agents.is_isolated())
        };
        let has_all_agents = is_current && snapshot.get_nodes().iter().all(|node| snapshot.agents.find(node).is_some());
        let can_plan = snapshot.applications.get().is_some() && !is_isolated && (self.plan.is_some() || has_all_agents);
        let fallback_input =
            fallback_after.filter(|_| can_plan).map(|delay| self.update_plan(&snapshot, config, delay));
        if fallback_after.is_none() {
            (self.fallback, self.plan) = Default::default();
        } else if !can_plan {
            // A stale plan would renew its leases for ever.
            self.plan = None;
            self.fallback.forget_leases();
        }
        let node_count = u32::try_from(snapshot.get_nodes().len()).unwrap_or(u32::MAX);
        let plan = self.plan.clone().unwrap_or_default();
        self.shared.publish(Some(Publication {
            taken_at,
            poll_interval: (LEASE_INTERVAL_PER_NODE * node_count).clamp(base_interval, MAX_INTERVAL),
            labels: snapshot.get_nodes().iter().map(|node| (node.id.host.clone(), node.label().clone())).collect(),
            status: CoordinatorStatus {
                fallback_after,
                is_spot_low: plan.is_spot_low,
                has_shortage: plan.has_shortage,
                unsafe_settings: self.settings.get_unsafe_settings(),
                is_isolated,
            },
            plan: fallback_after.and(Some(plan)),
        }));
        if let Some(input) = fallback_input.filter(|_| config.fallback_eviction) {
            self.evict_if_due(&rm, &snapshot, &input).await;
        }
        // Metrics that counted unpolled nodes as unknown would persist for a whole interval.
        if are_metrics_due && (has_all_agents || config.status_port == 0 || self.metrics.is_overdue()) {
            self.metrics.update_metrics(config, &snapshot, &self.master_sizes, taken_at).await;
        }
        Ok(get_snapshot_interval(&snapshot).clamp(base_interval, MAX_INTERVAL))
    }

    async fn connect(&mut self) -> Result<ResourceManagerClient, PollError> {
        if let Some((rm, _)) =
            self.connection.as_ref().filter(|(_, connected_at)| connected_at.elapsed() < RECONNECT_INTERVAL)
        {
            return Ok(rm.clone());
        }
        if self.files.reload() {
            self.identity.clear_cache();
        }
        let rm =
            self.files.find_local_cluster(&mut self.identity).await.ok_or(PollError::NotPrimary)?.connect().await?;
        let site = self.files.site();
        let mut conf = site.map_or_default(|site| site.properties.clone());
        ResourceManagerSettings::read(&rm, &SETTING_KEYS).await.merge_into(&mut conf);
        self.shared.lock_label_store().configure(&conf);
        self.settings = ClusterSettings {
            file_queues: site.and_then(|site| QueueConfig::load(&site.directory, site.properties.clone()).ok()),
            spot_groups: aws::read_spot_groups(&self.locations.emr_info_dir),
            version: rm.version.clone(),
            conf,
        };
        Ok(self.connection.insert((rm, Instant::now())).0.clone())
    }

    async fn read_snapshot(
        &mut self,
        rm: &ResourceManagerClient,
        config: &Config,
        needs_applications: bool,
    ) -> Result<ClusterSnapshot, yarn::Error> {
        let options = SnapshotOptions {
            applications: needs_applications.then_some(ApplicationSelection::Scheduled { extra_id: None }),
            reads_labels: true,
            ..SnapshotOptions::default()
        };
        let mut snapshot = ClusterSnapshot::read(rm, options).await?;
        let nodes = snapshot.get_nodes();
        let node_count = u32::try_from(nodes.len()).unwrap_or(u32::MAX);
        let status_interval = (STATUS_INTERVAL_PER_NODE * node_count).max(get_base_interval(config));
        self.shared.lock_agents().update_nodes(nodes, config.status_port, status_interval);
        self.shared.agents_changed.notify_one();
        if let Some(applications) = snapshot.applications.get() {
            self.master_sizes.update(rm, applications).await;
        }
        // The tracker polls the agents on a separate schedule.
        snapshot.agents = self.shared.lock_agents().to_directory();
        Ok(snapshot)
    }

    /// Adds the cached scheduler to `snapshot`, after refreshing the cache if the metrics or a waiting request need it.
    async fn attach_scheduler(
        &mut self,
        rm: &ResourceManagerClient,
        snapshot: &mut ClusterSnapshot,
        are_metrics_due: bool,
    ) {
        let has_requests =
            snapshot.get_applications().iter().any(|application| application.get_pending_containers().next().is_some());
        let is_stale = self.scheduler_cache.as_ref().is_none_or(|(_, read_at)| read_at.elapsed() >= SCHEDULER_TTL);
        if are_metrics_due || (has_requests && is_stale) {
            self.scheduler_cache = Some((ClusterSnapshot::read_scheduler(rm).await, Instant::now()));
        }
        snapshot.scheduler = self.scheduler_cache.as_ref().map_or_default(|(scheduler, _)| scheduler.clone());
    }

    fn update_plan(
        &mut self,
        snapshot: &ClusterSnapshot,
        config: &Config,
        fallback_after: Duration,
    ) -> FallbackSnapshot {
        let input = FallbackInput { snapshot, settings: &self.settings, application_master_sizes: &self.master_sizes };
        let input = input.build(config, fallback_after);
        let had_shortage = self.fallback.has_shortage();
        let plan = self.plan.insert(plan_fallback(&input, &mut self.fallback, clock::read_uptime()));
        match (had_shortage, plan.has_shortage) {
            (false, true) => warn!("a Spot shortage has begun, so on-demand nodes may take executors"),
            (true, false) => info!("the Spot shortage has ended"),
            _ => {}
        }
        input
    }

    async fn evict_if_due(&mut self, rm: &ResourceManagerClient, snapshot: &ClusterSnapshot, input: &FallbackSnapshot) {
        let Some(blocked) = self.plan.as_ref().map(|plan| &plan.blocked_masters) else { return };
        if self.evictions.start_if_due(blocked, clock::read_uptime()) && self.shared.lock_agents().has_lease_history() {
            let candidates = eviction::list_candidates(rm, snapshot.get_applications(), self.shared).await;
            let executors = plan_evictions(input, blocked, candidates, &mut self.evictions, clock::read_uptime());
            eviction::evict_executors(rm, &executors, &mut self.evictions).await;
        }
    }

    fn withdraw_results(&mut self) {
        (self.connection, self.scheduler_cache, self.plan) = (None, None, None);
        self.fallback.forget_leases();
        self.shared.lock_agents().suspend_polling();
        self.shared.publish(None);
        self.metrics.clear_metrics();
    }
}

fn get_base_interval(config: &Config) -> Duration {
    config.interval.clamp(MIN_BASE_INTERVAL, MAX_BASE_INTERVAL)
}

fn get_snapshot_interval(snapshot: &ClusterSnapshot) -> Duration {
    let get_interval = |application: &Application| {
        if application.is_running() { SNAPSHOT_INTERVAL_PER_RUNNING } else { SNAPSHOT_INTERVAL_PER_WAITING }
    };
    let nodes = snapshot.get_nodes().iter().map(|_| SNAPSHOT_INTERVAL_PER_NODE);
    nodes.chain(snapshot.get_applications().iter().map(get_interval)).sum()
}
