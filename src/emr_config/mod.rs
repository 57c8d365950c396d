//! The EMR classifications that a set of labels needs, merged into the user's.

mod document;
mod merge;
mod plan;
mod queues;
mod releases;
pub mod scaling_policy;
#[cfg(test)]
mod tests;

pub use document::{ClassificationDocument, ClusterDefinition};
pub use merge::{
    MergeError,
    gate::{GATE_PATH, build_gate_settings, is_our_binary},
    label_store::{LABEL_STORE_RISK, is_local_store},
    master_share::MAX_SAFE_APPLICATION_MASTER_SHARE,
    node_attributes::{ATTRIBUTE_RISK, is_script_provider},
};
pub use plan::{ExecutorPlacement, LabelPlan};
pub use releases::EmrRelease;
