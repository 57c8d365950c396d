//! The inputs and outputs of `LabelStateMachine`.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Facts, Label, LabelSet, Lease};

/// Which process sends a node's label to the ResourceManager.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum LabelMode {
    /// The agent, through the ResourceManager's API
    #[default]
    #[serde(rename = "centralized")]
    #[value(name = "centralized")]
    Centralized,
    /// The NodeManager, which reports what `partition` prints
    #[serde(rename = "distributed")]
    #[value(name = "distributed")]
    Distributed,
}

impl LabelMode {
    /// `None` for any other value, a padded one too: Hadoop compares it exactly.
    pub fn from_property(value: &str) -> Option<Self> {
        match value {
            "centralized" => Some(Self::Centralized),
            "distributed" => Some(Self::Distributed),
            _ => None,
        }
    }
}

impl fmt::Display for LabelMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The state of the local NodeManager.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeManagerState {
    Down,
    /// `run_id` is set if its provider is the gate, and changes each time that it restarts.
    Up {
        run_id: Option<u64>,
    },
}

/// The cluster's labels and this node, as an active ResourceManager reports them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ObservedState {
    /// `None` unless the ResourceManager has reported it.
    pub mode: Option<LabelMode>,
    pub cluster_labels: LabelSet,
    pub label: Label,
    /// Whether a node with this id counts as running, which may be a dead predecessor. True if it was not read.
    pub is_running: bool,
}

/// Which optional parts of `ObservedState` to read. Each costs a request.
#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    pub needs_mode: bool,
    pub needs_node_state: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelWrite {
    /// Adds these labels to the cluster.
    Create(LabelSet),
    /// Sets this node's label.
    Replace(Label),
}

#[derive(Clone, Debug)]
pub enum LabelEvent<C> {
    ConfigReloaded(C),
    /// The fact sources were queried, and returned these facts.
    FactsResolved(Facts),
    /// Each check begins with this.
    NodeManagerProbed(NodeManagerState),
    Observed(ObservedState),
    WriteAccepted(LabelWrite),
    /// The ResourceManager rejected a replace, because only NodeManagers may set labels.
    ReplaceRejected,
    /// A request failed or returned something unexpected. There may have been a failover, so the mode is unknown again.
    ObservationInvalidated,
    /// The uptime, by which a lease expires.
    Tick(Duration),
    /// The coordinator has granted or renewed a lease.
    LeaseGranted(Lease),
    LeaseEnded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelAction {
    /// Read the ResourceManager.
    Observe,
    Write(LabelWrite),
    /// Do nothing until the next event.
    Idle,
    /// End this check: the ResourceManager accepted a write and did not apply it.
    Abort,
}

/// Returns the `required` labels that are not in `existing`.
pub fn find_missing_labels(required: &LabelSet, existing: &LabelSet) -> LabelSet {
    let missing = required.iter().filter(|(label, _)| !existing.contains_key(label));
    missing.map(|(label, is_exclusive)| (label.clone(), *is_exclusive)).collect()
}
