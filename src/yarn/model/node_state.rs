//! The states of a node.

use std::fmt;

use serde_with::SerializeDisplay;

#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay)]
pub enum NodeState {
    New,
    Running,
    Unhealthy,
    Decommissioning,
    Decommissioned,
    Lost,
    Rebooted,
    Shutdown,
    /// A state that a later Hadoop adds: its name over REST, or its number over RPC.
    Other(String),
}

impl NodeState {
    /// The states of a node that has not left the cluster.
    pub const REGISTERED: &[Self] = &[Self::New, Self::Running, Self::Unhealthy, Self::Decommissioning];
    /// The ResourceManager lists a node that has left until the ResourceManager restarts.
    pub const ALL: &[Self] = &[
        Self::New,
        Self::Running,
        Self::Unhealthy,
        Self::Decommissioning,
        Self::Decommissioned,
        Self::Lost,
        Self::Rebooted,
        Self::Shutdown,
    ];

    pub fn as_str(&self) -> &str {
        match self {
            Self::New => "NEW",
            Self::Running => "RUNNING",
            Self::Unhealthy => "UNHEALTHY",
            Self::Decommissioning => "DECOMMISSIONING",
            Self::Decommissioned => "DECOMMISSIONED",
            Self::Lost => "LOST",
            Self::Rebooted => "REBOOTED",
            Self::Shutdown => "SHUTDOWN",
            Self::Other(name) => name,
        }
    }
}

impl From<&str> for NodeState {
    fn from(name: &str) -> Self {
        Self::ALL.iter().find(|state| state.as_str() == name).cloned().unwrap_or_else(|| Self::Other(name.to_owned()))
    }
}

impl fmt::Display for NodeState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_state_parses_from_its_name() {
        for state in NodeState::ALL {
            assert_eq!(NodeState::from(state.as_str()), *state);
        }
    }

    #[test]
    fn an_unknown_state_serializes_as_received() {
        assert_eq!(serde_json::to_value(NodeState::from("PAUSED")).unwrap(), "PAUSED");
    }
}
