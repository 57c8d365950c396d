//! The agent: the tasks that keep one node's label correct for as long as the node runs.

mod change_logger;
mod cloudwatch;
mod config_reload;
mod config_sync;
mod context;
mod event_bus;
mod host;
mod instance;
mod lease_client;
mod metrics;
mod problems;
mod reconciler;
mod setup_problems;
mod state_writer;
mod status_server;
mod supervisor;

use std::{cell::RefCell, future::pending, time::Duration};

use futures_util::future::Either;
use tokio::{io::AsyncWriteExt, net::UnixListener, sync::Notify, time::timeout};
use tracing::{info, warn};

pub use host::AgentHost;
pub use supervisor::SystemdNotifier;

use crate::{
    aws::{FactResolver, S3Uri},
    config::{self, Config, DEFAULT_CONFIG_PATH, Locations},
    coordinator,
    labelling::{NodeStateMachine, resolve_facts, restore_machine},
    policy::LabelEvent,
    state::{AgentState, LoadedState, Problem, StateStore, StoreWriter},
    util::net::accept,
};
use config_sync::{PLACEHOLDER_CONFIG, S3ConfigSync};
use context::{AgentContext, merge_machine_state};
use metrics::{MetricsServer, NodeMetrics};
use reconciler::LabelReconciler;

/// How long the primary's first check waits for the local status port, which guards the label store.
const STATUS_PORT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a stopping agent tries to restore its node's decided label.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
const SHUTDOWN_RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// One node's agent.
pub struct Agent {
    locations: Locations,
    machine: NodeStateMachine,
    previous_state: AgentState,
    store_writer: StoreWriter,
    listener: Option<UnixListener>,
    config_sync: Option<S3ConfigSync>,
}

impl Agent {
    /// Locks the state directory, and resumes from the state of an earlier agent in this boot.
    ///
    /// With `config_object`, the configuration file is kept a copy of that object.
    ///
    /// Fails if another agent runs, or if there is no valid configuration, stored or in the file, and no `config_object`.
    pub async fn start(mut locations: Locations, config_object: Option<S3Uri>) -> anyhow::Result<Self> {
        let mut config_sync = None;
        if let Some(object) = config_object {
            // Naming the file makes its absence an error, so that the default rules never apply.
            let path = locations.config_file.get_or_insert_with(|| DEFAULT_CONFIG_PATH.into()).clone();
            config_sync = Some(S3ConfigSync::start(object, path, &locations).await);
        }
        let store = StateStore::new(&locations.state_dir);
        let stored = store.load_state().await.ok().flatten();
        let machine = match restore_machine(&locations, stored.as_ref()) {
            Err(_) if config_sync.is_some() => {
                NodeStateMachine::without_rules(Config { text: PLACEHOLDER_CONFIG.to_owned(), ..Config::default() })
            }
            result => result?,
        };
        let (store_writer, listener) = store.lock_directory().await?;
        let previous_state = stored.map_or_default(|stored| stored.state);
        Ok(Self { locations, machine, previous_state, store_writer, listener, config_sync })
    }

    /// Keeps the label correct until `shutdown` completes, and loads the configuration again on `reload`.
    pub async fn run(self, reload: &Notify, host: &impl AgentHost, shutdown: impl Future<Output = ()>) {
        let context = &AgentContext::new(&self.locations, self.machine, self.previous_state, self.store_writer, host);
        let (events, file_synced, metrics) = (&context.events, Notify::new(), NodeMetrics::default());
        let (config_sync, file_changed) = match self.config_sync {
            Some(sync) => (Either::Left(sync.poll_object(context, reload, &file_synced)), &file_synced),
            None => (Either::Right(pending()), reload),
        };
        let config = events.config.subscribe();
        // Separate tasks, so that a slow fact source, a long list or AWS never delays a repair. `instance` comes first,
        // so that it has subscribed before the configuration is first published.
        tokio::select! {
            biased;
            () = shutdown => {}
            never = instance::monitor_instance(context) => never,
            never = metrics::update_info(events.status.subscribe(), metrics.info.clone()) => never,
            never = config_reload::handle_reloads(context, file_changed) => never,
            never = run_reconciler(context, metrics) => never,
            never = status_server::serve_status(context) => never,
            never = config_sync => never,
            never = coordinator::run(context.locations, config, &context.coordinator, &events.cluster_metrics) => never,
            never = cloudwatch::publish_periodically(context) => never,
            never = lease_client::maintain_lease(context) => never,
            never = serve_state(context, self.listener) => never,
        }
        if timeout(SHUTDOWN_TIMEOUT, Box::pin(end_lease(context))).await.is_err() {
            warn!(
                "restoring this node's own label timed out after {SHUTDOWN_TIMEOUT:?}; the next agent will restore it"
            );
        }
    }
}

/// Checks the label periodically, and at once when another task requests it.
async fn run_reconciler(context: &AgentContext<'_>, mut metrics: NodeMetrics) -> ! {
    let events = &context.events;
    let mut reconciler = LabelReconciler::new(context.locations, &context.machine);
    let mut metrics_server = MetricsServer::new(&metrics, events.cluster_metrics.subscribe());
    reconciler.detect_gated_node_manager().await;
    // Wait for the rules and the facts, or the first check would write PENDING.
    events.wait_for_check_request().await;
    if reconciler.is_primary() {
        _ = timeout(STATUS_PORT_TIMEOUT, events.is_serving.subscribe().wait_for(|is_serving| *is_serving)).await;
    }
    loop {
        let config_load = context.get_config_load();
        let mut check = reconciler.check_label().await;
        let (metrics_address, interval) = context.with_config(|config| (config.metrics_address, config.interval));
        check.report.problems.extend(config_load.problems);
        check.report.problems.extend(metrics_server.listen_on(metrics_address).await.err());
        check.report.config_read_at = config_load.loaded_at;
        events.connection.send_replace(reconciler.get_connection());
        context.publish_report(&mut check.report);
        metrics.record_check(&check);
        tokio::select! {
            biased;
            () = events.wait_for_check_request() => reconciler.require_full_check(),
            () = reconciler.wait_for_next_check(interval) => {}
        }
    }
}

/// Returns when the node has its decided label again, or in distributed mode, when the gate would print that label.
async fn end_lease(context: &AgentContext<'_>) {
    if !context.machine.borrow().persistent().lease_periods.is_open() && context.events.status.borrow().lease.is_none()
    {
        return;
    }
    info!("ending the lease, since the agent is stopping");
    context.handle_event(LabelEvent::LeaseEnded);
    context.save_state();
    let mut reconciler = LabelReconciler::new(context.locations, &context.machine);
    loop {
        let mut report = reconciler.check_label().await.report;
        context.publish_report(&mut report);
        if report.is_delivered() {
            return;
        }
        reconciler.wait_for_next_check(SHUTDOWN_RETRY_INTERVAL).await;
    }
}

async fn serve_state(context: &AgentContext<'_>, listener: Option<UnixListener>) -> ! {
    let Some(listener) = listener else { pending().await };
    accept::serve_connections(|| async {
        let (mut stream, _) = listener.accept().await?;
        let bytes = context.get_state().to_bytes();
        Ok(async move { stream.write_all(&bytes).await })
    })
    .await
}

/// Runs one read-only check, for when no agent runs.
pub async fn inspect_node(
    locations: &Locations,
    stored: Option<LoadedState>,
) -> Result<AgentState, config::ConfigError> {
    let mut machine = restore_machine(locations, stored.as_ref())?;
    let fact_problem = resolve_facts(&mut FactResolver::new(locations), &mut machine).await.err();
    let machine = RefCell::new(machine);
    let mut report = LabelReconciler::new(locations, &machine).into_read_only().check_label().await.report;
    report.problems.insert(0, Problem::agent_stopped());
    report.problems.extend(fact_problem);
    let previous_state = stored.map_or_default(|stored| stored.state);
    report.last_error = previous_state.report.last_error.clone();
    Ok(merge_machine_state(&machine.borrow(), AgentState { report, ..previous_state }))
}
