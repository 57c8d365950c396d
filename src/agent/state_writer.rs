//! Keeps the state file equal to the agent's state, with no write while they match.

use crate::state::{AgentState, Problem, ProblemKind, StoreWriter};

const WRITE_FAILURE_FIX: &str = "free disk space in the state directory, or make it writable; labelling continues, but a \
                                 restart would forget the facts";

pub struct StateWriter {
    store_writer: StoreWriter,
    state: AgentState,
    /// Why the file does not hold `state`.
    problem: Option<Problem>,
}

impl StateWriter {
    /// Saves `state` at once.
    pub fn new(store_writer: StoreWriter, state: AgentState) -> Self {
        let mut writer = Self { store_writer, state, problem: None };
        writer.write_file();
        writer
    }

    /// Also saves after a failed write, and after the file has been deleted.
    pub fn save_if_changed(&mut self, state: AgentState) {
        if state != self.state || self.problem.is_some() || !self.store_writer.has_file() {
            self.state = state;
            self.write_file();
        }
    }

    fn write_file(&mut self) {
        let result = self.store_writer.save_state(&self.state);
        self.problem = result.err().map(|error| Problem::new(ProblemKind::StateDirectory, error, WRITE_FAILURE_FIX));
    }

    pub fn state(&self) -> &AgentState {
        &self.state
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }
}
