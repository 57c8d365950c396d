//! What the agent shares with the gate, with the commands, and with its own next start.

mod effective_config;
mod format;
mod gate_wait;
mod problem;
mod report;
mod socket;
mod store;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub use effective_config::{find_status_port, is_dry_run_config, load_command_config, load_effective_config};
pub use gate_wait::{read_gate_wait, serve_gate_wait};
pub use problem::{Problem, ProblemKind};
pub use report::CheckReport;
pub use store::{LoadedState, StateStore, StoreWriter};

use crate::{
    policy::{Facts, PersistentState, RuleEvaluation},
    util::process::ProcessHandle,
};

/// The agent's state, as its socket serves it and its state file stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AgentState {
    pub agent: ProcessHandle,
    /// The agent's release, which after an upgrade may differ from the binary's.
    pub version: Option<String>,
    /// The text of the effective configuration.
    pub config_text: String,
    /// The configuration file that the agent reads.
    pub config_path: Option<PathBuf>,
    pub facts: Facts,
    /// `None` until the agent has queried its fact sources once.
    pub evaluation: Option<RuleEvaluation>,
    pub persistent: PersistentState,
    /// Only for display. No decision reads it.
    pub report: CheckReport,
}
