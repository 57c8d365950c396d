//! The capacity scheduler's queues as one typed tree, built from properties or from the running scheduler.
//!
//! `capacity` parses a capacity, `tree` applies Hadoop's inheritance, `validate` finds what a ResourceManager rejects,
//! and `distribute` computes new capacities.

mod access;
mod capacity;
mod distribute;
mod keys;
mod parse;
mod path;
mod resources;
#[cfg(test)]
mod tests;
mod tree;
mod validate;

pub use capacity::{Capacity, CapacityKind};
pub use distribute::{ChildAllocation, LabelAllocation};
pub use keys::*;
pub use parse::{DEFAULT_AM_RESOURCE_PERCENT, QueueConfig, is_stopped_state};
pub use path::{ROOT, get_short_name, iter_ancestor_paths, iter_ancestor_paths_with_root};
pub use resources::ResourceVector;
pub use tree::{ParentQueue, PartitionCapacity, Queue, QueueSettings, QueueTree};
pub use validate::{ConsistencyError, HadoopVersions, Remediation, ValidationError};
