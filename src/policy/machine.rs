//! Every decision about one node's label, as one function from an event to the next action.
//!
//! The agent, the gate and the simulation all run it. They only collect events and execute actions.

use std::{mem, time::Duration};

use super::{
    Facts, HANDOVER_TIMEOUT, Label, LabelAction, LabelAssignment, LabelEvent, LabelMode, LabelPolicy, LabelSet,
    LabelWrite, Lease, NodeManagerState, ObservedState, PersistentState, ReadOptions, RuleEvaluation, StateOrigin,
    find_missing_labels, inputs::RuleInputs,
};

#[derive(Clone, Debug)]
pub struct LabelStateMachine<C> {
    inputs: RuleInputs<C>,
    persistent: PersistentState,
    uptime: Duration,
    /// The uptime at which a lease last began or ended.
    lease_changed_at: Duration,
    has_rules: bool,
    has_queried_sources: bool,
    node_manager: Option<NodeManagerState>,
    /// Never assumed. While it is unknown a replace is tried, and a rejection means distributed mode.
    mode: Option<LabelMode>,
    observed: Option<ObservedState>,
    /// The writes accepted in this check.
    accepted_writes: Vec<LabelWrite>,
}

impl<C: AsRef<LabelPolicy>> LabelStateMachine<C> {
    pub fn new(config: C, facts: Facts, persistent: PersistentState) -> Self {
        let mut machine = Self {
            inputs: RuleInputs::new(config, facts),
            persistent,
            uptime: Duration::ZERO,
            lease_changed_at: Duration::ZERO,
            has_rules: true,
            has_queried_sources: false,
            node_manager: None,
            mode: None,
            observed: None,
            accepted_writes: Vec::new(),
        };
        machine.update_assignment();
        machine
    }

    /// For a node with no valid configuration. It is undecided, and the labels of `placeholder_config` are not created.
    pub fn without_rules(placeholder_config: C) -> Self {
        Self {
            has_rules: false,
            has_queried_sources: true,
            ..Self::new(placeholder_config, Facts::default(), PersistentState::default())
        }
    }

    /// Resumes from a stored state. `read_config_file` is called only if that state may be out of date.
    pub fn from_stored(
        config: C,
        facts: Facts,
        persistent: PersistentState,
        origin: StateOrigin,
        read_config_file: impl FnOnce() -> Option<C>,
    ) -> Self {
        let mut machine = Self::new(config, facts, persistent);
        if origin == StateOrigin::UnwritableFile {
            // Facts never change, but the agent may since have decided, or reloaded its configuration.
            if let Some(config) = read_config_file() {
                machine.inputs.stage_config(config);
            }
            if let LabelAssignment::Pending { run_id } = &mut machine.persistent.assignment {
                *run_id = None;
            }
            machine.persistent.provider_label = None;
            machine.update_assignment();
        }
        machine
    }

    pub fn handle_event(&mut self, event: LabelEvent<C>) -> LabelAction {
        let previous_label = self.assignment().get_label();
        let had_lease = self.has_lease();
        match event {
            LabelEvent::ConfigReloaded(config) => {
                self.inputs.stage_config(config);
                self.has_rules = true;
            }
            LabelEvent::FactsResolved(facts) => {
                self.inputs.add_facts(facts);
                self.has_queried_sources = true;
            }
            LabelEvent::NodeManagerProbed(node_manager) => {
                self.record_node_manager_state(node_manager);
                self.update_assignment();
                return LabelAction::Observe;
            }
            LabelEvent::Observed(observed) => {
                self.record_observation(observed);
                return self.plan_next_write();
            }
            LabelEvent::WriteAccepted(write) => {
                if let LabelWrite::Replace(_) = write {
                    self.mode = Some(LabelMode::Centralized);
                }
                self.accepted_writes.push(write);
                return LabelAction::Observe;
            }
            LabelEvent::ReplaceRejected => {
                (self.mode, self.persistent.is_removing_label) = (Some(LabelMode::Distributed), false);
                return LabelAction::Observe;
            }
            LabelEvent::ObservationInvalidated => (self.mode, self.observed) = (None, None),
            LabelEvent::Tick(uptime) => self.uptime = uptime,
            LabelEvent::LeaseGranted(lease) => self.accept_lease(lease),
            LabelEvent::LeaseEnded => {
                if let LabelAssignment::Leased { lease, .. } = &mut self.persistent.assignment {
                    lease.expires_at = Duration::ZERO;
                }
            }
        }
        self.update_assignment();
        if self.has_lease() != had_lease {
            self.lease_changed_at = self.uptime;
        }
        if self.assignment().get_label() == previous_label { LabelAction::Idle } else { LabelAction::Observe }
    }

    /// Recomputes the assignment from the rules, the facts and the lease.
    fn update_assignment(&mut self) {
        let previous = mem::take(&mut self.persistent.assignment);
        let evaluation = self.inputs.evaluate_rules();
        self.persistent.assignment = match (evaluation.label().cloned(), previous.decided_label()) {
            (Some(decided_label), _) => match previous.lease().filter(|lease| self.is_valid_lease(lease)) {
                Some(lease) => LabelAssignment::Leased { decided_label, lease: lease.clone() },
                None => LabelAssignment::Decided(decided_label),
            },
            // Stored rules can stop being readable, and that must not send the node to PENDING.
            (None, Some(previous_label)) => LabelAssignment::Held(Some(previous_label.clone())),
            (None, None) => previous.clone(),
        };
        // `record_observation` changes `provider_label` only once the label exists, as a rejected report is not sent
        // again until the next resync. Two cases need not wait: the end of a lease, and the node's first decision.
        let has_lease_ended = previous.lease().is_some() && !self.has_lease();
        if let Some(label) = previous.decided_label().filter(|_| has_lease_ended) {
            self.persistent.provider_label = Some(label.clone());
        }
        if let Some(label) = self.persistent.assignment.decided_label().filter(|label| !label.is_default_partition())
            && self.persistent.provider_label.as_ref().is_none_or(Label::is_pending)
        {
            self.persistent.provider_label = Some(label.clone());
        }
    }

    fn accept_lease(&mut self, lease: Lease) {
        let assignment = self.assignment();
        let Some(decided_label) = assignment.decided_label().filter(|_| self.is_valid_lease(&lease)).cloned() else {
            return;
        };
        let started_at = assignment.lease().map_or(lease.started_at, |current| current.started_at);
        self.persistent.assignment = LabelAssignment::Leased { decided_label, lease: Lease { started_at, ..lease } };
        self.persistent.lease_periods.open_period(self.uptime);
    }

    /// The local rules decide whether the node may take a lease, and for which label, whatever a peer sends.
    fn is_valid_lease(&self, lease: &Lease) -> bool {
        self.uptime < lease.expires_at && self.get_lease_label().as_ref() == Some(&lease.grant.label)
    }

    /// Begins a check. A gated NodeManager that started before the agent did may already have its label.
    fn record_node_manager_state(&mut self, node_manager: NodeManagerState) {
        let is_first_probe = self.node_manager.replace(node_manager).is_none();
        self.accepted_writes.clear();
        match (node_manager, &mut self.persistent.assignment) {
            (NodeManagerState::Up { run_id: run_id @ Some(_) }, LabelAssignment::Pending { run_id: stored_run_id }) => {
                let started_before_agent = mem::replace(stored_run_id, run_id) != run_id && is_first_probe;
                if started_before_agent {
                    self.persistent.assignment = LabelAssignment::Held(None);
                }
            }
            // Stop providing the default partition: the next NodeManager may have a label before it is next probed.
            (NodeManagerState::Down, _) => {
                _ = self.persistent.provider_label.take_if(|label| label.is_default_partition())
            }
            _ => {}
        }
    }

    fn record_observation(&mut self, observed: ObservedState) {
        self.mode = self.mode.or(observed.mode);
        self.adopt_held_label(&observed);
        self.update_removal_guard(&observed);
        if !self.has_lease() && !self.is_previous_label(&observed.label) {
            self.persistent.lease_periods.close_period(self.uptime);
        }
        self.update_provider_label(&observed);
        self.observed = Some(observed);
    }

    fn update_provider_label(&mut self, observed: &ObservedState) {
        let is_up = self.is_node_manager_up();
        self.persistent.provider_label = match self.get_desired_label() {
            // A held node keeps the NodeManager's last report.
            _ if matches!(self.assignment(), LabelAssignment::Held(_)) => None,
            // Provide the default partition only once the node is registered: until then it may still report a label.
            Some(label) if label.is_default_partition() => {
                let is_safe =
                    is_up && (observed.is_running || self.persistent.provider_label == Some(Label::DEFAULT_PARTITION));
                is_safe.then_some(label)
            }
            Some(label) if label.is_pending() && (observed.label == label || !is_up) => None,
            Some(label) if observed.cluster_labels.contains_key(&label) => Some(label),
            _ => return,
        };
    }

    /// Keeps the observed label, if the rules could have given it. Otherwise the node is pending.
    fn adopt_held_label(&mut self, observed: &ObservedState) {
        let LabelAssignment::Held(held_label) = self.assignment() else { return };
        let is_up = self.is_node_manager_up();
        // The first observed label may have been a dead predecessor's, which the NodeManager's report has now replaced.
        let is_replaced = self.mode == Some(LabelMode::Distributed)
            && (is_up && observed.is_running && !observed.label.is_default_partition())
            && held_label.as_ref().is_some_and(|held_label| !observed.label.satisfies(held_label));
        // A new ResourceManager may have no record of a node until its NodeManager registers again.
        if is_replaced || (held_label.is_none() && (observed.is_running || !is_up)) {
            let run_id = if let Some(NodeManagerState::Up { run_id }) = self.node_manager { run_id } else { None };
            let label = self.policy().iter_possible_labels().find(|label| observed.label.satisfies(label));
            self.persistent.assignment =
                label.map_or(LabelAssignment::Pending { run_id }, |label| LabelAssignment::Held(Some(label)));
        }
    }

    /// Determines whether the node must keep some label, as a running node's must never be removed.
    fn update_removal_guard(&mut self, observed: &ObservedState) {
        let (is_up, is_labelled) = (self.is_node_manager_up(), !observed.label.is_default_partition());
        let state = &mut self.persistent;
        let provides_label = is_up && state.provider_label.as_ref().is_some_and(|label| !label.is_default_partition());
        // A NodeManager that is up can register at any moment, and in distributed mode its report comes after that.
        state.must_keep_label = match observed.is_running || is_up {
            true => state.must_keep_label || is_labelled || provides_label || state.is_removing_label,
            false => is_labelled && self.mode == Some(LabelMode::Distributed),
        };
        state.is_removing_label &= is_labelled;
    }

    fn plan_next_write(&mut self) -> LabelAction {
        let Some(observed) = &self.observed else { return LabelAction::Observe };
        let missing_labels = find_missing_labels(&self.get_required_labels(), &observed.cluster_labels);
        let write = match self.get_desired_label() {
            _ if !missing_labels.is_empty() => LabelWrite::Create(missing_labels),
            Some(label) if label != observed.label && self.mode != Some(LabelMode::Distributed) => {
                LabelWrite::Replace(label)
            }
            _ => return LabelAction::Idle,
        };
        if self.accepted_writes.contains(&write) {
            return LabelAction::Abort;
        }
        self.persistent.is_removing_label |= write == LabelWrite::Replace(Label::DEFAULT_PARTITION);
        LabelAction::Write(write)
    }

    /// The label that the node should have on the ResourceManager. `None` while a held label is not yet observed.
    pub fn get_desired_label(&self) -> Option<Label> {
        let label = self.assignment().get_label()?;
        Some(if label.is_default_partition() && self.persistent.must_keep_label { Label::unlabelled() } else { label })
    }

    /// The labels that the cluster must have. `PENDING` and `UNLABELLED` exist only once a node needs them.
    pub fn get_required_labels(&self) -> LabelSet {
        let mut labels = if self.has_rules { self.policy().get_required_labels() } else { LabelSet::new() };
        if let Some(label) = self.get_desired_label().filter(|label| !label.is_default_partition()) {
            let is_exclusive = label.is_pending();
            labels.entry(label).or_insert(is_exclusive);
        }
        labels
    }

    /// What a check must read. With the NodeManager down, the node's state matters only if its label might be removed.
    pub fn get_read_options(&self) -> ReadOptions {
        let may_remove_label = self.assignment().get_label().is_none_or(|label| label.is_default_partition());
        ReadOptions { needs_mode: self.mode.is_none(), needs_node_state: self.is_node_manager_up() || may_remove_label }
    }

    /// The executors' label, if this node may take a lease.
    pub fn get_lease_label(&self) -> Option<Label> {
        self.policy().get_lease_label(self.facts())
    }

    /// `None` until the fact sources have been queried, unless stored facts give a label.
    pub fn get_evaluation(&self) -> Option<RuleEvaluation> {
        Some(self.inputs.evaluate_rules()).filter(|evaluation| self.has_queried_sources || evaluation.label().is_some())
    }

    /// The staged configuration if there is one, since it is the one that still needs facts.
    pub fn get_newest_config(&self) -> &C {
        self.inputs.staged_config().unwrap_or(self.effective_config())
    }

    /// Whether `observed_label` differs from the desired label only because a lease has just begun or ended.
    pub fn is_handing_over(&self, observed_label: &Label) -> bool {
        self.is_previous_label(observed_label) && self.uptime < self.lease_changed_at + HANDOVER_TIMEOUT
    }

    /// Whether `observed_label` is the label from before the latest start or end of a lease.
    fn is_previous_label(&self, observed_label: &Label) -> bool {
        let preset = self.policy().preset;
        let previous =
            if self.has_lease() { preset.get_application_master_label() } else { preset.get_executor_label() };
        self.persistent.lease_periods.is_open()
            && *observed_label == previous
            && self.get_desired_label() != Some(previous)
    }

    fn is_node_manager_up(&self) -> bool {
        matches!(self.node_manager, Some(NodeManagerState::Up { .. }))
    }

    /// False until the NodeManager has been probed.
    pub fn is_node_manager_down(&self) -> bool {
        self.node_manager == Some(NodeManagerState::Down)
    }

    pub fn has_rules(&self) -> bool {
        self.has_rules
    }

    pub fn has_lease(&self) -> bool {
        self.assignment().lease().is_some()
    }

    pub fn has_staged_config(&self) -> bool {
        self.inputs.staged_config().is_some()
    }

    pub fn effective_config(&self) -> &C {
        self.inputs.effective_config()
    }

    pub fn policy(&self) -> &LabelPolicy {
        self.effective_config().as_ref()
    }

    pub fn facts(&self) -> &Facts {
        self.inputs.facts()
    }

    pub fn persistent(&self) -> &PersistentState {
        &self.persistent
    }

    pub fn assignment(&self) -> &LabelAssignment {
        &self.persistent.assignment
    }

    pub fn mode(&self) -> Option<LabelMode> {
        self.mode
    }

    pub(super) fn observed(&self) -> Option<&ObservedState> {
        self.observed.as_ref()
    }
}
