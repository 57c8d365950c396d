//! The process that the agent runs in.

/// The notifications that the agent sends to the process that it runs in.
pub trait AgentHost {
    /// Shows a one-line summary of the node's state. The first call means that the agent is up.
    fn show_status(&self, _line: &str) {}
    /// Switches the log between text and JSON.
    fn use_json_log(&self, _is_json: bool) {}
}
