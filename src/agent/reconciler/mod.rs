//! One check of the node's label, and the delay before the next.

#[cfg(test)]
mod tests;

use std::{cell::RefCell, mem, time::Duration};

use super::setup_problems::{self, NodeRegistration};
use crate::{
    config::{Config, Locations},
    hadoop::YarnConfiguration,
    labelling::{LabelSession, LabelStoreFaultCache, NodeStateMachine},
    local_node::{LocalNodeManager, NodeConfigCache, NodeIdResolver},
    policy::{Label, LabelAction, LabelEvent, LabelMode, LabelWrite, NodeManagerState},
    state::{CheckReport, Problem, ProblemKind},
    util::{
        clock,
        retry::{self, Backoff},
    },
    yarn::{NodeId, ResourceManagerClient, RpcFallbackPolicy},
};

const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(20);
/// Well under the seconds that a NodeManager takes to start, and a new ResourceManager to schedule.
const MAX_OUTAGE_RETRY_DELAY: Duration = Duration::from_secs(1);
const INITIAL_LOCAL_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_LOCAL_POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct CheckResult {
    pub report: CheckReport,
    pub accepted_writes: Vec<LabelWrite>,
    /// Whether the running node had a wrong label when the check began.
    pub was_mislabelled: bool,
}

/// What the last full check found, for the lease client.
#[derive(Clone)]
pub struct NodeConnection {
    pub client: ResourceManagerClient,
    pub node_id: NodeId,
    pub observed_label: Label,
    /// The uptime at which that check ended.
    pub checked_at: Duration,
    pub is_registered: bool,
    /// Whether a new label can reach the ResourceManager in time for a lease.
    pub can_deliver_lease: bool,
}

pub struct LabelReconciler<'a> {
    machine: &'a RefCell<NodeStateMachine>,
    files: NodeConfigCache<'a>,
    identity: NodeIdResolver,
    node_manager: Option<LocalNodeManager>,
    may_write: bool,
    fault_cache: LabelStoreFaultCache,
    /// The session of the last full check, unless it failed.
    session: Option<LabelSession>,
    /// The uptime at which that check ended.
    checked_at: Duration,
    /// Whether that check left nothing to do, so that one request is enough for the next.
    is_converged: bool,
    registration: NodeRegistration,
    /// Repeated for as long as nothing changes.
    last_report: CheckReport,
    /// Faults of the setup. They stay in the report during an outage, when they cannot be checked.
    persistent_problems: Vec<Problem>,
    last_failure_kind: Option<ProblemKind>,
    backoff: Backoff,
    /// Whether a random delay has followed the last repair, so that a fleet's checks are not synchronized.
    is_jittered: bool,
}

impl<'a> LabelReconciler<'a> {
    pub fn new(locations: &'a Locations, machine: &'a RefCell<NodeStateMachine>) -> Self {
        Self {
            machine,
            files: NodeConfigCache::load(locations),
            identity: NodeIdResolver::new(locations),
            node_manager: None,
            may_write: true,
            fault_cache: LabelStoreFaultCache::default(),
            session: None,
            checked_at: Duration::ZERO,
            is_converged: false,
            registration: NodeRegistration::default(),
            last_report: CheckReport::default(),
            persistent_problems: Vec::new(),
            last_failure_kind: None,
            backoff: Backoff::new(INITIAL_RETRY_DELAY),
            is_jittered: false,
        }
    }

    pub fn into_read_only(self) -> Self {
        Self { may_write: false, ..self }
    }

    fn handle_event(&self, event: LabelEvent<Config>) -> LabelAction {
        self.machine.borrow_mut().handle_event(event)
    }

    /// Tells the machine, before the facts are resolved, whether the gate has already released a NodeManager.
    pub async fn detect_gated_node_manager(&mut self) {
        if self.files.has_gate() {
            self.node_manager = LocalNodeManager::find_by_port(self.files.site(), &mut self.identity).await;
            self.report_node_manager().await;
        }
    }

    async fn report_node_manager(&mut self) {
        let is_undecided = self.machine.borrow().assignment().decided_label().is_none();
        let node_manager = match self.node_manager {
            None => NodeManagerState::Down,
            Some(_) if is_undecided && self.files.has_gate() => NodeManagerState::Up {
                run_id: Some(LocalNodeManager::read_run_id(self.files.site(), &mut self.identity).await),
            },
            Some(_) => NodeManagerState::Up { run_id: None },
        };
        self.handle_event(LabelEvent::NodeManagerProbed(node_manager));
    }

    /// Makes the next check a full one, and resets the backoff.
    pub fn require_full_check(&mut self) {
        self.is_converged = false;
        self.backoff.reset();
    }

    pub async fn check_label(&mut self) -> CheckResult {
        if self.is_converged {
            if self.is_unchanged().await {
                return CheckResult { report: self.last_report.clone(), ..CheckResult::default() };
            }
            self.require_full_check();
            self.handle_event(LabelEvent::ObservationInvalidated);
        }
        self.reload_files();
        let mut check = CheckResult::default();
        let failure = self.run_full_check(&mut check).await.err();
        let failure_kind = failure.as_ref().map(|failure| failure.kind);
        if mem::replace(&mut self.last_failure_kind, failure_kind) != failure_kind {
            self.backoff.reset();
        }
        if failure_kind == Some(ProblemKind::Tls) {
            self.files.reset_connections();
        }
        if failure.is_some() {
            self.handle_event(LabelEvent::ObservationInvalidated);
        }
        self.is_jittered &= check.accepted_writes.is_empty() && failure.is_none();
        check.report.problems = failure.into_iter().chain(self.persistent_problems.iter().cloned()).collect();
        self.last_report = check.report.clone();
        check
    }

    /// Returns whether Hadoop's or EMR's files have changed.
    fn reload_files(&mut self) -> bool {
        let has_changed = self.files.reload();
        if has_changed {
            self.identity.clear_cache();
            self.handle_event(LabelEvent::ObservationInvalidated);
        }
        has_changed
    }

    /// Polls with one request. A mismatch or an error triggers a full check.
    async fn is_unchanged(&mut self) -> bool {
        let checked_id = self.session.as_ref().map(|session| session.node_id.clone());
        let is_local_state_unchanged = match self.node_manager {
            _ if !self.persistent_problems.is_empty() => false,
            Some(node_manager) => node_manager.is_listening().await,
            None => {
                !self.reload_files()
                    && matches!(LocalNodeManager::find(&mut self.files, &mut self.identity).await, Ok(None))
                    && self.identity.resolve_node_id(self.files.site()).await.map(|local_id| local_id.id) == checked_id
            }
        };
        let Some(session) = self.session.as_ref().filter(|_| is_local_state_unchanged) else { return false };
        let NodeRegistration { is_registered, expects_node_manager, mode } = self.registration;
        match is_registered || (expects_node_manager && mode == LabelMode::Centralized) {
            true => session.client.verify_node_label(&session.node_id, &session.observed.label, is_registered).await,
            false => session.client.get_labels().await.as_ref() == Ok(&session.observed.cluster_labels),
        }
    }

    /// Fills in as much of `check` as it can before a failure.
    async fn run_full_check(&mut self, check: &mut CheckResult) -> Result<(), Problem> {
        self.session = None;
        let probe_result = LocalNodeManager::find(&mut self.files, &mut self.identity).await;
        self.node_manager = probe_result.clone().unwrap_or_default();
        self.handle_event(LabelEvent::Tick(clock::read_uptime()));
        self.report_node_manager().await;
        let local_id = self.identity.resolve_node_id(self.files.site()).await;
        let (report, is_up) = (&mut check.report, self.node_manager.is_some());
        let expects_node_manager = is_up || !self.files.emr_info.is_primary();
        self.registration = NodeRegistration { expects_node_manager, ..NodeRegistration::default() };
        report.node_id = local_id.as_ref().map(|local_id| local_id.id.clone());
        report.expects_node_manager = expects_node_manager;
        report.desired_label = self.machine.borrow().get_desired_label();

        // A read-only check is the only one that its caller makes.
        let rpc_policy =
            if self.may_write { RpcFallbackPolicy::OnSecondTimeout } else { RpcFallbackPolicy::OnFirstTimeout };
        let client = self.files.get_cluster()?.connect_with_policy(rpc_policy).await?;
        report.resource_manager = Some(client.get_address());
        let local_id = local_id.ok_or_else(Problem::node_unknown)?;
        let options = self.machine.borrow().get_read_options();
        let status_port = self.machine.borrow().effective_config().status_port;
        let mut session = LabelSession::open(client, local_id.id, self.files.site(), options, status_port).await?;
        let initial_label = session.observed.label.clone();
        let handle_event = async |event| {
            let action = self.handle_event(event);
            if self.may_write { action } else { LabelAction::Idle }
        };
        let result = session.reconcile_label(&self.fault_cache, handle_event).await;

        let (machine, observed) = (self.machine.borrow(), &session.observed);
        // While the local NodeManager is down, a running node with its id is a dead predecessor.
        let is_registered = is_up && observed.is_running;
        let mode = machine.mode().or(self.files.site().and_then(YarnConfiguration::get_label_mode)).unwrap_or_default();
        self.registration = NodeRegistration { expects_node_manager, is_registered, mode };
        let desired_label = machine.get_desired_label();
        let has_desired_label = desired_label.as_ref() == Some(&observed.label);
        self.persistent_problems = setup_problems::find_problems(&self.files, &machine, observed, self.registration);
        self.persistent_problems.extend(probe_result.err().map(Problem::from));
        self.persistent_problems.extend(session.node_problem.take().filter(|_| is_registered));

        check.accepted_writes = mem::take(&mut session.accepted_writes);
        check.was_mislabelled =
            is_registered && desired_label.as_ref() != Some(&initial_label) && !machine.is_handing_over(&initial_label);
        (report.mode, report.is_registered, report.desired_label) = (Some(mode), is_registered, desired_label);
        report.observed_label = Some(observed.label.clone());
        report.lease = machine.assignment().lease().cloned();
        report.is_handing_over = !has_desired_label && result.is_ok() && machine.is_handing_over(&observed.label);
        result?;
        if !local_id.is_confirmed && !is_registered {
            return Err(Problem::node_unknown());
        }
        let is_reported_later = mode == LabelMode::Distributed && !is_registered;
        self.is_converged = (has_desired_label || is_reported_later) && is_registered == is_up;
        (self.session, self.checked_at) = (Some(session), clock::read_uptime());
        Ok(())
    }

    pub fn is_primary(&self) -> bool {
        self.files.emr_info.is_primary()
    }

    /// Returns `None` unless the last full check succeeded.
    pub fn get_connection(&self) -> Option<NodeConnection> {
        let session = self.session.as_ref()?;
        let NodeRegistration { is_registered, expects_node_manager, mode } = self.registration;
        let has_fast_gate = || self.files.has_gate() && setup_problems::has_short_fetch_interval(self.files.site());
        Some(NodeConnection {
            client: session.client.clone(),
            node_id: session.node_id.clone(),
            observed_label: session.observed.label.clone(),
            checked_at: self.checked_at,
            is_registered,
            can_deliver_lease: expects_node_manager && (mode == LabelMode::Centralized || has_fast_gate()),
        })
    }

    pub async fn wait_for_next_check(&mut self, interval: Duration) {
        let delay = self.compute_delay(interval);
        if self.registration.is_registered || !self.registration.expects_node_manager {
            tokio::time::sleep(delay).await;
        } else if tokio::time::timeout(delay, self.wait_for_local_change()).await.is_ok() {
            self.require_full_check();
        }
    }

    fn compute_delay(&mut self, interval: Duration) -> Duration {
        let (short_interval, is_registered) = (interval.min(MAX_OUTAGE_RETRY_DELAY), self.registration.is_registered);
        match (self.is_converged, self.last_failure_kind) {
            (true, _) if mem::replace(&mut self.is_jittered, true) => retry::add_jitter(interval),
            (true, _) => retry::pick_random_delay(interval),
            (
                _,
                Some(
                    ProblemKind::ResourceManagerUnavailable
                    | ProblemKind::ResourceManagerUnknown
                    | ProblemKind::WriteIgnored
                    | ProblemKind::NodeUnknown,
                ),
            ) => self.backoff.next_delay(short_interval),
            // The label is already set, so detecting the NodeManager's registration is not urgent.
            (_, None) if !is_registered && self.last_report.observed_label == self.last_report.desired_label => {
                retry::add_jitter(short_interval)
            }
            (_, None) if !is_registered => self.backoff.next_delay(short_interval),
            _ => self.backoff.next_delay(interval),
        }
    }

    /// Returns when Hadoop's configuration is written or the NodeManager starts. It sends no request off this node.
    async fn wait_for_local_change(&mut self) {
        let file_version = self.files.read_file_stamp();
        if self.reload_files() {
            return;
        }
        // A check that converged without a NodeManager found none, so one that listens now is new.
        let awaits_node_manager = self.is_converged && self.persistent_problems.is_empty();
        let mut backoff = Backoff::new(INITIAL_LOCAL_POLL_INTERVAL);
        while self.files.read_file_stamp() == file_version {
            backoff.wait(MAX_LOCAL_POLL_INTERVAL).await;
            if awaits_node_manager
                && LocalNodeManager::find_by_port(self.files.site(), &mut self.identity).await.is_some()
                && !matches!(LocalNodeManager::find(&mut self.files, &mut self.identity).await, Ok(None))
            {
                return;
            }
        }
    }
}
