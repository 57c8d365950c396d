//! One instance: its fact sources, its state file, and an agent, a gate and a NodeManager that start and stop.

use std::time::Duration;

use super::{resource_manager::SimulatedResourceManager, *};
use crate::policy::gate::{AttemptDecision, AttemptResult, GateTimeout, ObservedAgent, UnconfirmedDecision};

/// The agent's state, as the socket or the file gives it.
#[derive(Clone)]
pub struct SavedState<'a> {
    config: &'a TestConfig,
    facts: Facts,
    has_evaluation: bool,
    pub persistent: PersistentState,
}

/// Where an agent's process hangs. It then handles no event and does not serve its socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HangPoint {
    /// After it has saved its initial state, and before it has probed the NodeManager or queried a fact source.
    Startup,
    Running,
}

pub struct SimulatedNode<'a> {
    pub is_on_demand: bool,
    pub config_file: &'a TestConfig,
    /// Whether the metadata, EMR's files and the EC2 API respond.
    pub available_sources: [bool; 3],
    pub agent: Option<TestMachine<'a>>,
    pub hang_point: Option<HangPoint>,
    pub state_file: Option<SavedState<'a>>,
    pub is_disk_writable: bool,
    /// What the NodeManager reports, while it is up.
    pub reported_label: Option<Label>,
    run_id: u64,
}

impl<'a> SimulatedNode<'a> {
    pub fn new(is_on_demand: bool, config_file: &'a TestConfig, available_sources: [bool; 3]) -> Self {
        Self {
            is_on_demand,
            config_file,
            available_sources,
            agent: None,
            hang_point: None,
            state_file: None,
            is_disk_writable: true,
            reported_label: None,
            run_id: 0,
        }
    }

    pub fn get_expected_label(&self, config: &'a TestConfig) -> &'a Label {
        if self.is_on_demand { &config.on_demand_label } else { &config.spot_label }
    }

    pub fn query_sources(&self) -> LabelEvent<&'a TestConfig> {
        let mut facts = Facts::default();
        let [has_metadata, has_emr_info, has_ec2] = self.available_sources;
        if has_metadata {
            facts.record_value(
                Fact::Market,
                if self.is_on_demand { "on-demand" } else { "spot" },
                FactSource::Metadata,
            );
        }
        if has_emr_info {
            facts.record_value(Fact::Role, "task", FactSource::EmrInfo);
        }
        if has_ec2 {
            facts.record_tags([("team".into(), "ml".into())].into(), FactSource::Ec2);
        }
        LabelEvent::FactsResolved(facts)
    }

    fn probe_node_manager(&self) -> NodeManagerState {
        match self.reported_label {
            Some(_) => NodeManagerState::Up { run_id: Some(self.run_id) },
            None => NodeManagerState::Down,
        }
    }

    /// The state as another process reads it.
    fn load_state(&self) -> Option<(SavedState<'a>, StateOrigin)> {
        match &self.agent {
            Some(agent) if self.hang_point.is_none() => Some((to_saved_state(agent), StateOrigin::Socket)),
            _ if self.is_disk_writable => Some((self.state_file.clone()?, StateOrigin::File)),
            _ => Some((self.state_file.clone()?, StateOrigin::UnwritableFile)),
        }
    }

    pub fn save_state(&mut self) {
        if let Some(agent) = self.agent.as_ref().filter(|_| self.is_disk_writable) {
            self.state_file = Some(to_saved_state(agent));
        }
    }

    fn restore_machine(&self) -> TestMachine<'a> {
        let Some((SavedState { config, facts, persistent, .. }, origin)) = self.load_state() else {
            return LabelStateMachine::new(self.config_file, Facts::default(), PersistentState::default());
        };
        LabelStateMachine::from_stored(config, facts, persistent, origin, || Some(self.config_file))
    }

    pub fn start_agent(&mut self) {
        self.start_hung_agent();
        self.resume_agent();
    }

    pub fn start_hung_agent(&mut self) {
        (self.agent, self.hang_point) = (Some(self.restore_machine()), Some(HangPoint::Startup));
    }

    /// Ends a hang. The agent then handles any reload that was signalled meanwhile.
    pub fn resume_agent(&mut self) {
        let Some(hang_point) = self.hang_point.take() else { return };
        if hang_point == HangPoint::Startup {
            self.send_to_agent(LabelEvent::NodeManagerProbed(self.probe_node_manager()));
        }
        self.send_to_agent(LabelEvent::ConfigReloaded(self.config_file));
        self.send_to_agent(self.query_sources());
    }

    pub fn kill_agent(&mut self) {
        (self.agent, self.hang_point) = (None, None);
    }

    fn get_responsive_agent(&mut self) -> Option<&mut TestMachine<'a>> {
        self.agent.as_mut().filter(|_| self.hang_point.is_none())
    }

    pub fn send_to_agent(&mut self, event: LabelEvent<&'a TestConfig>) {
        if let Some(agent) = self.get_responsive_agent() {
            agent.handle_event(event);
        }
    }

    /// Returns whether an agent ran the check to its end.
    pub fn run_check(&mut self, resource_manager: &mut SimulatedResourceManager, delays_write: bool) -> bool {
        let node_manager = self.probe_node_manager();
        self.get_responsive_agent().is_some_and(|agent| resource_manager.run_check(agent, node_manager, delays_write))
    }

    fn observe_agent(&self) -> Option<ObservedAgent> {
        let (state, origin) = self.load_state()?;
        Some(ObservedAgent { origin, is_running: self.agent.is_some(), has_evaluation: state.has_evaluation })
    }

    fn build_gate_machine(&self) -> TestMachine<'a> {
        let (mut machine, agent) = (self.restore_machine(), self.observe_agent());
        gate::adopt_agent_evaluation(&mut machine, agent);
        if gate::must_resolve_facts(&machine, agent) {
            machine.handle_event(self.query_sources());
        }
        machine
    }

    /// Runs the gate's last attempt before `gate_timeout`. Returns its machine, and whether it confirmed the label.
    pub fn start_node_manager(&mut self, resource_manager: &mut SimulatedResourceManager) -> (TestMachine<'a>, bool) {
        self.reported_label = None;
        let mut machine = self.build_gate_machine();
        let is_confirmed = gate::begin_attempt(&mut machine, self.observe_agent())
            && resource_manager.run_check(&mut machine, NodeManagerState::Down, false);
        let result = match is_confirmed {
            true => AttemptResult::Confirmed { is_provider_timed_out: false },
            false => AttemptResult::Failed { is_node_id_confirmed: true },
        };
        if gate::conclude_attempt(&mut machine, result) == AttemptDecision::Release
            || gate::decide_unconfirmed(&machine, &GateTimeout::Expired { market: None })
                == UnconfirmedDecision::Release
        {
            (self.reported_label, self.run_id) = (Some(gate::get_initial_label(&machine)), self.run_id + 1);
        }
        (machine, is_confirmed)
    }

    /// A running NodeManager runs the gate again.
    pub fn fetch_label(&mut self, resource_manager: &mut SimulatedResourceManager, now: Duration) {
        if self.reported_label.is_none() {
            return;
        }
        let cached_output =
            self.load_state().and_then(|(state, origin)| gate::get_cached_output(&state.persistent, origin));
        let output = cached_output.unwrap_or_else(|| {
            let mut machine = self.build_gate_machine();
            let has_failed = gate::begin_refresh(&mut machine, now)
                && !resource_manager.run_check(&mut machine, NodeManagerState::Up { run_id: None }, false);
            gate::get_refresh_output(&machine, has_failed)
        });
        if let ProviderOutput::Report(label) = output {
            self.reported_label = Some(label);
        }
    }
}

fn to_saved_state<'a>(agent: &TestMachine<'a>) -> SavedState<'a> {
    SavedState {
        config: agent.effective_config(),
        facts: agent.facts().clone(),
        has_evaluation: agent.get_evaluation().is_some(),
        persistent: agent.persistent().clone(),
    }
}
