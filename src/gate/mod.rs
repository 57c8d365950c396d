//! The NodeManager's label provider, which it runs before it registers, and periodically afterwards.
//!
//! This module does the I/O. Every decision is in `policy::gate`.

mod agent_mirror;
mod hold;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use tracing::warn;

use crate::{
    config::{Locations, MIN_GATE_TIMEOUT},
    hadoop::keys,
    labelling::{LabelSession, LabelStoreFaultCache},
    local_node::{LocalNodeManager, NodeConfigCache, NodeIdResolver},
    policy::{
        LabelEvent, NodeManagerState, ProviderOutput,
        gate::{self, AttemptDecision, AttemptResult, GateTimeout, UnconfirmedDecision},
    },
    state::{Problem, ProblemKind, StateStore},
    util::{clock, retry::Backoff},
};
use agent_mirror::AgentMirror;
use hold::NodeManagerHold;

const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(20);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(500);
/// Hadoop's default.
const DEFAULT_PROVIDER_TIMEOUT_MS: f64 = 1_200_000.0;

/// Returns what the NodeManager should report. One that is starting is held until its label is confirmed.
///
/// `gate_timeout` ends that wait only for a node that a stale label cannot harm.
pub async fn get_provider_output(locations: &Locations) -> ProviderOutput {
    let started_at = Instant::now();
    let store = StateStore::new(&locations.state_dir);
    let stored =
        store.load_state().await.inspect_err(|error| warn!("ignoring the agent's state: {error}")).ok().flatten();
    let cached_output =
        stored.as_ref().and_then(|stored| gate::get_cached_output(&stored.state.persistent, stored.origin));
    let (files, mut identity) = (NodeConfigCache::load(locations), NodeIdResolver::new(locations));
    // A running NodeManager runs the gate every few seconds, so this path does not even parse the rules.
    if let Some(output) = &cached_output
        && let Ok(Some(_)) =
            timeout(MIN_GATE_TIMEOUT, LocalNodeManager::find_by_port(files.site(), &mut identity)).await
    {
        return output.clone();
    }
    let mirror = AgentMirror::new(locations, store, stored);
    let deadline = started_at + mirror.machine.effective_config().gate_timeout;
    let fault_cache = LabelStoreFaultCache::default();
    let mut run = GateRun { files, identity, mirror, started_at, deadline, is_node_id_confirmed: false, fault_cache };
    let probe = LocalNodeManager::find_by_port(run.files.site(), &mut run.identity);
    let (node_manager, _) = tokio::join!(timeout_at(deadline, probe), timeout_at(deadline, run.mirror.resolve_facts()));
    match (node_manager, cached_output) {
        (Ok(Some(_)), Some(output)) => output,
        (Ok(Some(_)), None) => timeout_at(deadline, run.refresh_output()).await.unwrap_or(ProviderOutput::Keep),
        _ => {
            run.mirror.machine.handle_event(LabelEvent::NodeManagerProbed(NodeManagerState::Down));
            let hold = NodeManagerHold::new();
            tokio::select! {
                biased;
                () = run.hold_node_manager(&hold) => ProviderOutput::Report(gate::get_initial_label(&run.mirror.machine)),
                () = hold.serve_until_orphaned(&locations.state_dir) => ProviderOutput::Keep,
            }
        }
    }
}

/// One run of the gate that has no cached output to print.
struct GateRun<'a> {
    files: NodeConfigCache<'a>,
    identity: NodeIdResolver,
    mirror: AgentMirror<'a>,
    started_at: Instant,
    /// When `gate_timeout` expires.
    deadline: Instant,
    /// False while the node's name does not resolve.
    is_node_id_confirmed: bool,
    fault_cache: LabelStoreFaultCache,
}

impl GateRun<'_> {
    /// Computes the output for a running NodeManager.
    async fn refresh_output(&mut self) -> ProviderOutput {
        let has_failed = gate::begin_refresh(&mut self.mirror.machine, clock::read_uptime())
            && (self.reconcile_label(NodeManagerState::Up { run_id: None }).await)
                .inspect_err(|problem| warn!("{}", problem.message))
                .is_err();
        gate::get_refresh_output(&self.mirror.machine, has_failed)
    }

    /// Returns when the NodeManager may register.
    async fn hold_node_manager(&mut self, hold: &NodeManagerHold) {
        let mut backoff = Backoff::new(INITIAL_RETRY_DELAY);
        let mut gate_timeout = GateTimeout::Running;
        let gate_timeout_text = humantime::format_duration(self.deadline - self.started_at);
        let mut cause = format!("the first attempt timed out after {gate_timeout_text}");
        loop {
            let attempt = match gate_timeout {
                GateTimeout::Running => timeout_at(self.deadline, self.confirm_label()).await,
                GateTimeout::Expired { .. } => Ok(self.confirm_label().await),
            };
            let result = match attempt {
                Ok(Ok(())) => AttemptResult::Confirmed { is_provider_timed_out: self.is_provider_timed_out() },
                Ok(Err(problem)) if problem.kind == ProblemKind::LabelsDisabled => {
                    warn!("{}", problem.message);
                    AttemptResult::LabelsDisabled
                }
                Ok(Err(problem)) => {
                    cause = problem.message;
                    AttemptResult::Failed { is_node_id_confirmed: self.is_node_id_confirmed }
                }
                Err(_) => AttemptResult::Failed { is_node_id_confirmed: self.is_node_id_confirmed },
            };
            match gate::conclude_attempt(&mut self.mirror.machine, result) {
                AttemptDecision::Release => return,
                AttemptDecision::OutputDiscarded => cause = self.describe_discarded_output(),
                AttemptDecision::Unconfirmed => {}
            }
            if Instant::now() >= self.deadline && !matches!(gate_timeout, GateTimeout::Expired { market: Some(_) }) {
                gate_timeout = GateTimeout::Expired { market: self.mirror.query_market().await };
            }
            let decision = gate::decide_unconfirmed(&self.mirror.machine, &gate_timeout);
            hold.publish_message(format!("{}: {cause}", describe_decision(decision)));
            if decision == UnconfirmedDecision::Release {
                return;
            }
            backoff.wait(MAX_RETRY_DELAY).await;
        }
    }

    /// One attempt, with the latest files, facts and agent state.
    async fn confirm_label(&mut self) -> Result<(), Problem> {
        self.mirror.machine.handle_event(LabelEvent::ObservationInvalidated);
        if self.files.reload() {
            self.identity.clear_cache();
        }
        self.mirror.sync_with_agent().await;
        self.mirror.resolve_facts().await;
        let agent = self.mirror.observe_agent();
        gate::begin_attempt(&mut self.mirror.machine, agent).ok_or_else(build_undecided_problem)?;
        self.reconcile_label(NodeManagerState::Down).await
    }

    async fn reconcile_label(&mut self, node_manager: NodeManagerState) -> Result<(), Problem> {
        let mirror = &mut self.mirror;
        mirror.machine.handle_event(LabelEvent::NodeManagerProbed(node_manager));
        let local_id = self.identity.resolve_node_id(self.files.site()).await.ok_or_else(Problem::node_unknown)?;
        self.is_node_id_confirmed = local_id.is_confirmed;
        let client = self.files.get_cluster()?.connect().await?;
        let (options, status_port) = (mirror.machine.get_read_options(), mirror.machine.effective_config().status_port);
        let mut session = LabelSession::open(client, local_id.id, self.files.site(), options, status_port).await?;
        // The agent may decide meanwhile, so read its state again before each write.
        let handle_event = async |event| {
            if matches!(event, LabelEvent::Observed(_)) && mirror.sync_with_agent().await {
                mirror.machine.handle_event(LabelEvent::NodeManagerProbed(node_manager));
            }
            gate::forward_event(&mut mirror.machine, event)
        };
        session.reconcile_label(&self.fault_cache, handle_event).await?;
        mirror.machine.get_evaluation().ok_or_else(build_undecided_problem)?;
        local_id.is_confirmed.ok_or_else(Problem::node_unknown)
    }

    fn get_provider_timeout_ms(&self) -> f64 {
        let configured = self.files.site().and_then(|site| site.properties.get_number(keys::PROVIDER_TIMEOUT));
        configured.unwrap_or(DEFAULT_PROVIDER_TIMEOUT_MS)
    }

    fn is_provider_timed_out(&self) -> bool {
        let timeout_ms = self.get_provider_timeout_ms();
        timeout_ms > 0.0 && self.started_at.elapsed().as_secs_f64() * 1000.0 >= timeout_ms
    }

    fn describe_discarded_output(&self) -> String {
        format!(
            "{} ({}) has passed, so the NodeManager would ignore this node's label; restart the NodeManager, and set \
             that property to 0",
            keys::PROVIDER_TIMEOUT,
            self.get_provider_timeout_ms()
        )
    }
}

fn describe_decision(decision: UnconfirmedDecision) -> &'static str {
    match decision {
        UnconfirmedDecision::HoldUntilTimeout => "the gate holds the NodeManager until its label is confirmed",
        UnconfirmedDecision::HoldPastTimeout => {
            "the gate holds the NodeManager past gate_timeout, since AWS may reclaim this node and the \
             ResourceManager may hold the drivers' label for its name"
        }
        UnconfirmedDecision::Release => "releasing the NodeManager with an unconfirmed label",
    }
}

fn build_undecided_problem() -> Problem {
    Problem::new(ProblemKind::MissingFact, "the agent has started, and has not decided yet", "see its log")
}
