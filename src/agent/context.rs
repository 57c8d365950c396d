//! What the agent's tasks share, and the operations that span several of those parts.

use std::{cell::RefCell, sync::Arc, time::SystemTime};

use super::{
    AgentHost,
    change_logger::ChangeLogger,
    event_bus::EventBus,
    problems::{ConfigLoadResult, ProblemRegistry},
    state_writer::StateWriter,
};
use crate::{
    config::{Config, Locations, LogFormat},
    coordinator::SharedCoordinator,
    labelling::NodeStateMachine,
    policy::{LabelAction, LabelEvent},
    state::{AgentState, CheckReport, Problem, ProblemKind, StoreWriter},
    util::process::ProcessHandle,
};

/// The tasks share one thread, and hold no borrow across an `await`.
pub struct AgentContext<'a> {
    pub locations: &'a Locations,
    pub machine: RefCell<NodeStateMachine>,
    pub events: EventBus,
    pub coordinator: Arc<SharedCoordinator>,
    problems: RefCell<ProblemRegistry>,
    state_writer: RefCell<StateWriter>,
    logger: RefCell<ChangeLogger>,
    host: &'a dyn AgentHost,
}

impl<'a> AgentContext<'a> {
    /// Saves the initial state, and tells `host` that the agent is up.
    pub fn new(
        locations: &'a Locations,
        machine: NodeStateMachine,
        previous_state: AgentState,
        store_writer: StoreWriter,
        host: &'a dyn AgentHost,
    ) -> Self {
        let desired_label = machine.get_evaluation().and(machine.get_desired_label());
        let initial_state = AgentState {
            agent: ProcessHandle::current(),
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            config_path: locations.resolve_config_path(),
            report: CheckReport {
                desired_label,
                last_error: previous_state.report.last_error,
                ..CheckReport::default()
            },
            ..AgentState::default()
        };
        let context = Self {
            locations,
            events: EventBus::new(&machine),
            state_writer: RefCell::new(StateWriter::new(store_writer, merge_machine_state(&machine, initial_state))),
            machine: RefCell::new(machine),
            coordinator: Arc::default(),
            problems: RefCell::default(),
            logger: RefCell::default(),
            host,
        };
        context.apply_log_format();
        host.show_status(&CheckReport::default().format_progress());
        context
    }

    /// For a task other than the reconciler, which is woken if the node needs another label.
    pub fn handle_event(&self, event: LabelEvent<Config>) {
        if self.machine.borrow_mut().handle_event(event) != LabelAction::Idle {
            self.events.request_check();
        }
        self.events.publish_status(&self.machine.borrow());
    }

    pub fn with_config<T>(&self, read: impl FnOnce(&Config) -> T) -> T {
        read(self.machine.borrow().effective_config())
    }

    pub fn get_config_load(&self) -> ConfigLoadResult {
        self.problems.borrow().config_load.clone()
    }

    /// Saves the rules' result at once, since the next check may take seconds, and requests that check.
    pub fn publish_config_load(&self, config_load: ConfigLoadResult) {
        self.apply_log_format();
        self.logger.borrow_mut().log_config_load(&config_load, self.machine.borrow().get_evaluation());
        self.save_state();
        self.problems.borrow_mut().config_load = config_load;
        self.events.request_check();
        self.events.publish_config(&self.machine.borrow());
    }

    /// Sets or clears a problem of a task other than the reconciler, which is woken to report a change.
    pub fn set_problem(&self, kind: ProblemKind, problem: Option<Problem>) {
        let mut problems = self.problems.borrow_mut();
        // The first check must wait for the rules.
        if problems.set_task_problem(kind, problem) && problems.config_load.loaded_at.is_some() {
            self.events.request_check();
        }
    }

    /// Adds the other tasks' problems and the last error to a check's `report`, and then logs, shows and saves it.
    pub fn publish_report(&self, report: &mut CheckReport) {
        let state = self.get_state();
        self.events.publish_status(&self.machine.borrow());
        let mut state_writer = self.state_writer.borrow_mut();
        for problem in state_writer.problem().into_iter().chain(self.problems.borrow().iter_task_problems()) {
            if !report.problems.contains(problem) {
                report.problems.push(problem.clone());
            }
        }
        let new_problem = self.logger.borrow_mut().log_report(report).map(|problem| (SystemTime::now(), problem));
        report.last_error = new_problem.or_else(|| state.report.last_error.clone());
        if *report != state.report {
            self.host.show_status(&report.format_summary());
        }
        state_writer.save_if_changed(AgentState { report: report.clone(), ..state });
    }

    pub fn get_state(&self) -> AgentState {
        merge_machine_state(&self.machine.borrow(), self.state_writer.borrow().state().clone())
    }

    pub fn save_state(&self) {
        let state = self.get_state();
        self.state_writer.borrow_mut().save_if_changed(state);
    }

    fn apply_log_format(&self) {
        self.host.use_json_log(self.with_config(|config| config.log_format == LogFormat::Json));
    }
}

/// Returns `state` with the fields that come from `machine` replaced.
pub fn merge_machine_state(machine: &NodeStateMachine, state: AgentState) -> AgentState {
    AgentState {
        config_text: machine.effective_config().text.clone(),
        facts: machine.facts().clone(),
        evaluation: machine.get_evaluation(),
        persistent: machine.persistent().clone(),
        ..state
    }
}
