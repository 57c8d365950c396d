//! Selects the effective configuration of this node.

use std::path::Path;

use super::{AgentState, StateStore};
use crate::config::{self, Config, DEFAULT_STATUS_PORT, Locations};

/// The last configuration that the agent accepted in this boot, or else the file. So a rejected reload changes nothing.
pub fn load_effective_config(locations: &Locations, state: Option<&AgentState>) -> Result<Config, config::ConfigError> {
    let accepted =
        state.and_then(|state| Config::parse(state.config_text.clone(), Path::new("the agent's state")).ok());
    accepted.map_or_else(|| Config::load(locations.config_file.as_deref()), Ok)
}

/// Like `load_effective_config`, but a file other than the agent's takes precedence, which allows a dry run.
///
/// Returns `None` on a machine with no agent and no file.
pub async fn load_command_config(locations: &Locations) -> Result<Option<Config>, config::ConfigError> {
    let state = StateStore::new(&locations.state_dir).load_state().await.ok().flatten().map(|snapshot| snapshot.state);
    let state =
        state.filter(|state| locations.config_file.is_none() || state.config_path == locations.resolve_config_path());
    Ok(Some(load_effective_config(locations, state.as_ref())?).filter(|config| config.path.is_some()))
}

/// The port on which a command queries the agents. An invalid configuration does not stop the command.
pub async fn find_status_port(locations: &Locations) -> u16 {
    load_command_config(locations).await.ok().flatten().map_or(DEFAULT_STATUS_PORT, |config| config.status_port)
}

/// Whether `config` is a file named with `--config` for a dry run, and not the agent's effective configuration.
pub fn is_dry_run_config(locations: &Locations, config: &Config) -> bool {
    locations.is_config_from_flag && config.path == locations.config_file
}
