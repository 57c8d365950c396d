//! A node's report.

use serde::Serialize;

use super::{NodeId, NodeState};
use crate::policy::{Label, Resources};

#[derive(Clone, Debug)]
pub struct Node {
    pub id: NodeId,
    pub state: NodeState,
    pub health_report: String,
    /// In milliseconds since the Unix epoch.
    pub last_health_update_ms: i64,
    /// The `host:port` of the NodeManager's web server.
    pub web_address: String,
    pub utilization: Option<NodeUtilization>,
    label: Label,
    used: Resources,
    total: Resources,
}

/// The measured usage of all containers on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct NodeUtilization {
    #[serde(rename = "memory_mb")]
    pub memory_mb: i64,
    #[serde(rename = "vcores")]
    pub vcores: f32,
}

impl Node {
    /// A node in the default partition, with no resources.
    pub fn new(id: NodeId, state: NodeState, web_address: String) -> Self {
        Self {
            id,
            state,
            health_report: String::new(),
            last_health_update_ms: 0,
            web_address,
            utilization: None,
            label: Label::DEFAULT_PARTITION,
            used: Resources::default(),
            total: Resources::default(),
        }
    }

    pub fn with_label(self, label: Label) -> Self {
        Self { label, ..self }
    }

    pub fn with_resources(self, used: Resources, total: Resources) -> Self {
        Self { used, total, ..self }
    }

    pub fn label(&self) -> &Label {
        &self.label
    }

    /// It can exceed `total` if the scheduler counts only memory, and has overcommitted the other resources.
    pub fn used(&self) -> Resources {
        self.used
    }

    pub fn total(&self) -> Resources {
        self.total
    }

    pub fn is_running(&self) -> bool {
        self.state == NodeState::Running
    }

    /// Whether YARN starts containers on the node, or is about to.
    pub fn is_usable(&self) -> bool {
        self.is_running() || self.state == NodeState::New
    }

    pub fn is_registered(&self) -> bool {
        NodeState::REGISTERED.contains(&self.state)
    }
}
