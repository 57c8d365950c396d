//! The gate's state machine: a copy of the running agent's, or else an independent one.

use std::mem;

use tracing::warn;

use crate::{
    aws::FactResolver,
    config::{Config, Locations},
    labelling::{NodeStateMachine, resolve_facts, restore_machine},
    policy::{
        Fact, Label, RuleEvaluation,
        gate::{self, ObservedAgent},
    },
    state::{LoadedState, StateStore},
};

pub struct AgentMirror<'a> {
    pub machine: NodeStateMachine,
    locations: &'a Locations,
    store: StateStore,
    /// The state from which `machine` was last restored.
    stored: Option<LoadedState>,
    resolver: FactResolver<'a>,
    has_warned: bool,
}

impl<'a> AgentMirror<'a> {
    pub fn new(locations: &'a Locations, store: StateStore, stored: Option<LoadedState>) -> Self {
        let machine = build_machine(locations, stored.as_ref());
        Self { machine, locations, store, stored, resolver: FactResolver::new(locations), has_warned: false }
    }

    pub fn observe_agent(&self) -> Option<ObservedAgent> {
        self.stored.as_ref().map(observe_agent)
    }

    /// Restores the machine again if the agent's rules or label have changed. Returns whether they had.
    pub async fn sync_with_agent(&mut self) -> bool {
        let latest = self.store.load_state().await.ok().flatten();
        let has_changed = get_binding_decision(latest.as_ref()) != get_binding_decision(self.stored.as_ref());
        if has_changed {
            self.machine = build_machine(self.locations, latest.as_ref());
            self.stored = latest;
        }
        has_changed
    }

    /// Resolves the missing facts, unless a running agent does that.
    pub async fn resolve_facts(&mut self) {
        if gate::must_resolve_facts(&self.machine, self.observe_agent())
            && let Err(problem) = resolve_facts(&mut self.resolver, &mut self.machine).await
            && !mem::replace(&mut self.has_warned, true)
        {
            warn!("{}", problem.message);
        }
    }

    /// Does not pass the result to the machine, whose facts may be the agent's.
    pub async fn query_market(&mut self) -> Option<String> {
        let mut facts = self.machine.facts().clone();
        self.resolver.resolve_market(&mut facts).await;
        facts.get(Fact::Market).map(str::to_owned)
    }
}

fn build_machine(locations: &Locations, stored: Option<&LoadedState>) -> NodeStateMachine {
    let mut machine = restore_machine(locations, stored).unwrap_or_else(|error| {
        warn!("{error}");
        NodeStateMachine::without_rules(Config::default())
    });
    gate::adopt_agent_evaluation(&mut machine, stored.map(observe_agent));
    machine
}

fn observe_agent(stored: &LoadedState) -> ObservedAgent {
    let has_evaluation = stored.state.evaluation.is_some();
    ObservedAgent { origin: stored.origin, is_running: stored.is_current(), has_evaluation }
}

/// The configuration text, evaluation and label of an agent that the gate must follow.
fn get_binding_decision(stored: Option<&LoadedState>) -> Option<(&str, Option<&RuleEvaluation>, Option<Label>)> {
    let state = &stored.filter(|_| gate::must_follow_agent(stored.map(observe_agent)))?.state;
    Some((&state.config_text, state.evaluation.as_ref(), state.persistent.assignment.get_label()))
}
