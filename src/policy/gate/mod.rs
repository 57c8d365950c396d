//! Every decision of the gate, the NodeManager's label provider. The gate and the simulation both call these.
//!
//! For a running NodeManager: `get_cached_output`, or else `begin_refresh` and `get_refresh_output`.
//! For a starting one, until it is released: `begin_attempt`, `conclude_attempt` and `decide_unconfirmed`, and then
//! `get_initial_label`.

#[cfg(test)]
mod tests;

use std::time::Duration;

use super::{
    Fact, Facts, Label, LabelAction, LabelAssignment, LabelEvent, LabelMode, LabelPolicy, LabelStateMachine, ON_DEMAND,
    PersistentState, StateOrigin,
};

/// What the gate prints for the NodeManager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProviderOutput {
    /// Report this label, which may be the default partition.
    Report(Label),
    /// Keep the last report.
    Keep,
}

/// The agent that wrote the state which the gate has loaded.
#[derive(Clone, Copy, Debug)]
pub struct ObservedAgent {
    pub origin: StateOrigin,
    pub is_running: bool,
    pub has_evaluation: bool,
}

/// How one attempt to confirm a starting NodeManager's label ended.
#[derive(Clone, Copy, Debug)]
pub enum AttemptResult {
    /// `is_provider_timed_out` is whether the NodeManager's timeout for its provider has passed.
    Confirmed {
        is_provider_timed_out: bool,
    },
    LabelsDisabled,
    /// `is_node_id_confirmed` is false while the node's name does not resolve.
    Failed {
        is_node_id_confirmed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptDecision {
    Release,
    /// The label is confirmed, but the NodeManager would discard the output, which distributed mode needs.
    OutputDiscarded,
    Unconfirmed,
}

/// The state of `gate_timeout`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GateTimeout {
    Running,
    /// `market` is the result of a lookup, for rules that never resolve it.
    Expired {
        market: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnconfirmedDecision {
    HoldUntilTimeout,
    /// A predecessor's label could attract an application master to a node that AWS can reclaim.
    HoldPastTimeout,
    Release,
}

/// Whether the gate must take its rules, facts and label from `agent`, and not resolve facts itself.
///
/// An agent that is hung and has no evaluation may never get one, so it is ignored.
pub fn must_follow_agent(agent: Option<ObservedAgent>) -> bool {
    agent.is_some_and(|agent| match agent.origin {
        StateOrigin::Socket => true,
        StateOrigin::File => agent.is_running && agent.has_evaluation,
        StateOrigin::UnwritableFile => false,
    })
}

/// Gives a restored machine the evaluation of an agent that it follows, even if that is undecided.
pub fn adopt_agent_evaluation<C: AsRef<LabelPolicy>>(machine: &mut LabelStateMachine<C>, agent: Option<ObservedAgent>) {
    if must_follow_agent(agent) && agent.is_some_and(|agent| agent.has_evaluation) {
        machine.handle_event(LabelEvent::FactsResolved(Facts::default()));
    }
}

pub fn must_resolve_facts<C: AsRef<LabelPolicy>>(machine: &LabelStateMachine<C>, agent: Option<ObservedAgent>) -> bool {
    !must_follow_agent(agent) && machine.has_rules()
}

/// Passes `event` to the machine, unless the agent that the gate follows is still querying its fact sources.
pub fn forward_event<C: AsRef<LabelPolicy>>(machine: &mut LabelStateMachine<C>, event: LabelEvent<C>) -> LabelAction {
    if machine.get_evaluation().is_some() { machine.handle_event(event) } else { LabelAction::Idle }
}

/// The stored output for a running NodeManager, or `None` if the gate must compute one.
///
/// With no responsive agent, a lease may have expired, and the default partition may have become unsafe. A node that
/// the agent left undecided stays so, since the restarted agent would not know of the gate's decision and might undo it.
pub fn get_cached_output(state: &PersistentState, origin: StateOrigin) -> Option<ProviderOutput> {
    let is_valid = match (origin, &state.assignment) {
        (StateOrigin::Socket, _) => true,
        (StateOrigin::UnwritableFile, _) | (_, LabelAssignment::Leased { .. }) => false,
        (_, LabelAssignment::Pending { .. } | LabelAssignment::Held(_)) => true,
        (_, LabelAssignment::Decided(_)) => {
            state.provider_label.as_ref().is_some_and(|label| !label.is_default_partition())
        }
    };
    is_valid.then(|| to_output(state))
}

/// Begins to compute the output for a running NodeManager, and ends an expired lease.
///
/// Returns whether the gate must reconcile first, since printing the default partition could unlabel a running node.
pub fn begin_refresh<C: AsRef<LabelPolicy>>(machine: &mut LabelStateMachine<C>, uptime: Duration) -> bool {
    machine.handle_event(LabelEvent::Tick(uptime));
    machine.assignment().get_label() == Some(Label::DEFAULT_PARTITION)
}

/// `has_failed` is whether a reconciliation that `begin_refresh` required has failed.
pub fn get_refresh_output<C: AsRef<LabelPolicy>>(machine: &LabelStateMachine<C>, has_failed: bool) -> ProviderOutput {
    if has_failed { ProviderOutput::Keep } else { to_output(machine.persistent()) }
}

fn to_output(state: &PersistentState) -> ProviderOutput {
    state.provider_label.clone().map_or(ProviderOutput::Keep, ProviderOutput::Report)
}

/// Prepares an attempt for a starting NodeManager. Returns false while a new agent is still querying its fact sources.
pub fn begin_attempt<C: AsRef<LabelPolicy>>(machine: &mut LabelStateMachine<C>, agent: Option<ObservedAgent>) -> bool {
    if !must_follow_agent(agent) {
        // No process would end the lease later.
        machine.handle_event(LabelEvent::LeaseEnded);
    }
    machine.get_evaluation().is_some()
}

pub fn conclude_attempt<C: AsRef<LabelPolicy>>(
    machine: &mut LabelStateMachine<C>,
    result: AttemptResult,
) -> AttemptDecision {
    match result {
        AttemptResult::Confirmed { is_provider_timed_out: true }
            if machine.mode() == Some(LabelMode::Distributed) && !may_register_unconfirmed(machine, None) =>
        {
            AttemptDecision::OutputDiscarded
        }
        AttemptResult::Confirmed { .. } | AttemptResult::LabelsDisabled => AttemptDecision::Release,
        AttemptResult::Failed { is_node_id_confirmed } => {
            if !is_node_id_confirmed {
                // The observed label may be another id's.
                machine.handle_event(LabelEvent::ObservationInvalidated);
            }
            AttemptDecision::Unconfirmed
        }
    }
}

/// Decides about a NodeManager that `conclude_attempt` has not released.
pub fn decide_unconfirmed<C: AsRef<LabelPolicy>>(
    machine: &LabelStateMachine<C>,
    timeout: &GateTimeout,
) -> UnconfirmedDecision {
    match timeout {
        GateTimeout::Running => UnconfirmedDecision::HoldUntilTimeout,
        GateTimeout::Expired { market } if may_register_unconfirmed(machine, market.as_deref()) => {
            UnconfirmedDecision::Release
        }
        GateTimeout::Expired { .. } => UnconfirmedDecision::HoldPastTimeout,
    }
}

/// What a released NodeManager should report.
///
/// Reporting the default partition would remove a predecessor's label, so that needs proof that this node id has none.
pub fn get_initial_label<C: AsRef<LabelPolicy>>(machine: &LabelStateMachine<C>) -> Label {
    let has_no_label = machine.observed().is_some_and(|observed| observed.label.is_default_partition());
    match machine.get_desired_label() {
        Some(label) if label.is_default_partition() && !has_no_label => Label::unlabelled(),
        label => label.unwrap_or_else(Label::pending),
    }
}

fn may_register_unconfirmed<C: AsRef<LabelPolicy>>(
    machine: &LabelStateMachine<C>,
    queried_market: Option<&str>,
) -> bool {
    let node = UnconfirmedNode {
        market: machine.facts().get(Fact::Market).or(queried_market),
        decided_label: machine.assignment().decided_label(),
        observed_label: machine.observed().map(|observed| &observed.label),
    };
    node.may_register(machine.policy())
}

struct UnconfirmedNode<'a> {
    market: Option<&'a str>,
    /// The label that the rules give the node.
    decided_label: Option<&'a Label>,
    /// The label that the ResourceManager held for the node's id in the latest attempt, if it responded.
    observed_label: Option<&'a Label>,
}

impl UnconfirmedNode<'_> {
    /// False while a predecessor's label could attract an application master to a node that AWS can reclaim.
    ///
    /// An unknown market counts as reclaimable, and any user-defined label as one that application masters may request.
    fn may_register(&self, policy: &LabelPolicy) -> bool {
        let is_harmless = |label: &Label| {
            label.is_default_partition()
                || label.is_pending()
                || label.is_unlabelled()
                || policy.is_spot_label(label)
                || Some(label) == self.decided_label
        };
        self.market == Some(ON_DEMAND)
            || self.decided_label == Some(&policy.preset.get_application_master_label())
            || self.observed_label.is_some_and(is_harmless)
    }
}
