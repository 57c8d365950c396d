//! The label that a node is assigned, and the rest of the state that survives a restart of the agent.

use super::{Label, Lease, LeasePeriods};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelAssignment {
    /// Undecided, so the node waits in `PENDING`.
    Pending {
        /// The NodeManager run that started while the agent ran. Its gate followed the agent, so it has no label to hold.
        run_id: Option<u64>,
    },
    /// The agent is undecided, but the gate labelled the node before the agent started, so that label stays.
    ///
    /// The gate stores nothing, so this is `None` until the label has been read from the ResourceManager.
    Held(Option<Label>),
    Decided(Label),
    /// The node has the executors' label until `lease` ends.
    Leased {
        decided_label: Label,
        lease: Lease,
    },
}

impl Default for LabelAssignment {
    fn default() -> Self {
        Self::Pending { run_id: None }
    }
}

impl LabelAssignment {
    pub fn get_label(&self) -> Option<Label> {
        match self {
            Self::Pending { .. } => Some(Label::pending()),
            Self::Held(label) => label.clone(),
            Self::Decided(label) => Some(label.clone()),
            Self::Leased { lease, .. } => Some(lease.grant.label.clone()),
        }
    }

    /// The label that the rules gave.
    pub fn decided_label(&self) -> Option<&Label> {
        match self {
            Self::Decided(decided_label) | Self::Leased { decided_label, .. } => Some(decided_label),
            Self::Pending { .. } | Self::Held(_) => None,
        }
    }

    pub fn lease(&self) -> Option<&Lease> {
        if let Self::Leased { lease, .. } = self { Some(lease) } else { None }
    }
}

/// What the state machine needs to resume after a restart, apart from the rules and the facts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentState {
    pub assignment: LabelAssignment,
    /// What a running NodeManager should report. With `None` it keeps its last report.
    pub provider_label: Option<Label>,
    /// Whether removing the node's label could crash the ResourceManager.
    pub must_keep_label: bool,
    /// Whether a write that removes the label may still arrive after the node has registered.
    pub is_removing_label: bool,
    pub lease_periods: LeasePeriods,
}

impl From<LabelAssignment> for PersistentState {
    fn from(assignment: LabelAssignment) -> Self {
        let provider_label = assignment.decided_label().filter(|label| !label.is_default_partition()).cloned();
        Self { assignment, provider_label, ..Self::default() }
    }
}

/// Where a stored `PersistentState` was read, which determines how current it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateOrigin {
    /// The running agent's socket.
    Socket,
    File,
    /// A file on a full or read-only disk, which may lack the agent's last changes.
    UnwritableFile,
}
