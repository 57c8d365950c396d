//! Nodes, applications and containers, independent of the protocol that reported them.

mod application;
mod application_state;
mod container;
mod diagnostics;
mod node;
mod node_id;
mod node_state;
mod scheduler;

pub use application::{
    Application, ApplicationQuery, ApplicationSubmission, DetailLevel, PendingDemand, ResourceRequest,
};
pub use application_state::ApplicationState;
pub use container::{AttemptContainers, Container, ContainerUsage};
pub use diagnostics::ApplicationMasterLimit;
pub use node::{Node, NodeUtilization};
pub use node_id::{NodeId, ParseNodeIdError};
pub use node_state::NodeState;
pub use scheduler::{LabelLoad, QueueLoad, Scheduler, UserLoad};

use crate::{policy::LabelSet, util::text};

/// The name of the GPU resource type.
pub const GPU_RESOURCE_NAME: &str = "yarn.io/gpu";

/// Formats `labels` as the argument of `yarn rmadmin -addToClusterNodeLabels`.
pub fn format_rmadmin_labels(labels: &LabelSet) -> String {
    text::join(labels.iter().map(|(name, is_exclusive)| format!("{name}(exclusive={is_exclusive})")), ",")
}
