//! The keys of `capacity-scheduler.xml`.

use crate::{hadoop::keys::CAPACITY_SCHEDULER_PREFIX, policy::Label};

pub const PREFIX: &str = CAPACITY_SCHEDULER_PREFIX;

// The settings of a queue. Each follows the queue's path in a key.
pub const CHILD_QUEUES: &str = "queues";
pub const CAPACITY: &str = "capacity";
pub const MAXIMUM_CAPACITY: &str = "maximum-capacity";
pub const ACCESSIBLE_LABELS: &str = "accessible-node-labels";
pub const DEFAULT_LABEL: &str = "default-node-label-expression";
pub const STATE: &str = "state";
pub const USER_LIMIT_FACTOR: &str = "user-limit-factor";
pub const MINIMUM_USER_LIMIT_PERCENT: &str = "minimum-user-limit-percent";
/// The fraction of a queue that ApplicationMasters may use.
pub const MAXIMUM_AM_RESOURCE_PERCENT: &str = "maximum-am-resource-percent";
/// Hadoop reads it like a child of the queue that creates leaves from it.
pub const LEAF_QUEUE_TEMPLATE: &str = "leaf-queue-template";

/// The default of [`MAXIMUM_AM_RESOURCE_PERCENT`] for all queues.
pub const GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT: &str = "yarn.scheduler.capacity.maximum-am-resource-percent";
pub const RESOURCE_CALCULATOR: &str = "yarn.scheduler.capacity.resource-calculator";

/// Separates the queue from the label in a key.
pub(super) const LABEL_INFIX: &str = ".accessible-node-labels.";

pub fn format_key(queue: &str, setting: &str) -> String {
    format!("{PREFIX}{queue}.{setting}")
}

/// The key of a queue's `setting` on `label`, which may be the default partition.
pub fn format_label_key(queue: &str, label: &Label, setting: &str) -> String {
    match label.is_default_partition() {
        true => format_key(queue, setting),
        false => format!("{PREFIX}{queue}{LABEL_INFIX}{label}.{setting}"),
    }
}

pub fn format_capacity_key(queue: &str, label: &Label) -> String {
    format_label_key(queue, label, CAPACITY)
}

pub fn format_maximum_capacity_key(queue: &str, label: &Label) -> String {
    format_label_key(queue, label, MAXIMUM_CAPACITY)
}

pub fn format_access_key(queue: &str) -> String {
    format_key(queue, ACCESSIBLE_LABELS)
}

pub fn format_default_label_key(queue: &str) -> String {
    format_key(queue, DEFAULT_LABEL)
}
