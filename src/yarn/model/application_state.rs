//! The states of an application.

use std::fmt;

use serde_with::SerializeDisplay;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, SerializeDisplay)]
pub enum ApplicationState {
    New,
    NewSaving,
    Submitted,
    Accepted,
    Running,
    Finished,
    Failed,
    Killed,
    /// Any state that a later Hadoop adds, so that a list still parses.
    #[default]
    Unknown,
}

impl ApplicationState {
    pub const ALL: &[Self] = &[
        Self::New,
        Self::NewSaving,
        Self::Submitted,
        Self::Accepted,
        Self::Running,
        Self::Finished,
        Self::Failed,
        Self::Killed,
    ];
    /// The states of an application that has not ended.
    pub const LIVE: &[Self] = &[Self::New, Self::NewSaving, Self::Submitted, Self::Accepted, Self::Running];
    /// The states in which an application can hold or request containers.
    pub const SCHEDULED: &[Self] = &[Self::Accepted, Self::Running];

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }

    /// Ignores case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|state| state.as_str().eq_ignore_ascii_case(name))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::New => "NEW",
            Self::NewSaving => "NEW_SAVING",
            Self::Submitted => "SUBMITTED",
            Self::Accepted => "ACCEPTED",
            Self::Running => "RUNNING",
            Self::Finished => "FINISHED",
            Self::Failed => "FAILED",
            Self::Killed => "KILLED",
            Self::Unknown => "UNKNOWN",
        }
    }
}

impl fmt::Display for ApplicationState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_name_ignores_case() {
        for &state in ApplicationState::ALL {
            assert_eq!(ApplicationState::from_name(state.as_str()), Some(state));
            assert_eq!(ApplicationState::from_name(&state.as_str().to_lowercase()), Some(state));
        }
    }
}
