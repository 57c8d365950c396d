//! Builds the state machine from the stored state and the fact sources.

use crate::{
    aws::FactResolver,
    config::{self, Config, Locations},
    policy::{Facts, LabelEvent, LabelStateMachine, PersistentState},
    state::{self, LoadedState, Problem},
};

pub type NodeStateMachine = LabelStateMachine<Config>;

/// Returns the machine as this boot's agent left it in `stored`, or a new one.
pub fn restore_machine(
    locations: &Locations,
    stored: Option<&LoadedState>,
) -> Result<NodeStateMachine, config::ConfigError> {
    let config = state::load_effective_config(locations, stored.map(|stored| &stored.state))?;
    let Some(LoadedState { state, origin }) = stored else {
        return Ok(LabelStateMachine::new(config, Facts::default(), PersistentState::default()));
    };
    let read_config_file = || Config::load(locations.config_file.as_deref()).ok();
    Ok(LabelStateMachine::from_stored(config, state.facts.clone(), state.persistent.clone(), *origin, read_config_file))
}

/// Queries once for the facts that the newest rules lack. The error names those that are still missing.
pub async fn resolve_facts(resolver: &mut FactResolver<'_>, machine: &mut NodeStateMachine) -> Result<(), Problem> {
    let mut facts = machine.facts().clone();
    let result = resolver.resolve_facts(&machine.get_newest_config().policy, &mut facts).await;
    machine.handle_event(LabelEvent::FactsResolved(facts));
    result.map_err(Problem::missing_fact)
}
