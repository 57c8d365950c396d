//! Each queue's `maximum-capacity` on a label.

use crate::{
    emr_config::merge::{ClassificationMerger, SCHEDULER_CLASSIFICATION},
    policy::Label,
    queues::{Capacity, Queue, format_maximum_capacity_key, iter_ancestor_paths},
};

/// Gives a queue that has just got `capacity` the maximum that it has on the default partition. Call it for parents
/// before their children.
pub fn copy_maximum(merge: &mut ClassificationMerger, queue: &Queue, label: &Label, capacity: &Capacity) {
    validate_maximum(merge, queue, label, capacity);
    if let Some(maximum) = derive_maximum(merge, queue, label, capacity) {
        merge.set_default(
            SCHEDULER_CLASSIFICATION,
            &format_maximum_capacity_key(&queue.path, label),
            &maximum.to_string(),
        );
    }
}

/// Records a conflict if the user's maximum is below `capacity`, or above an ancestor's maximum.
pub fn validate_maximum(merge: &mut ClassificationMerger, queue: &Queue, label: &Label, capacity: &Capacity) {
    let reason = match queue.get_maximum_capacity(label) {
        Some(maximum) if capacity.exceeds_maximum(maximum) => {
            format!("the maximum is below that queue's capacity of {capacity}")
        }
        Some(maximum) if exceeds_ancestor_maximum(merge, queue, label, maximum) => {
            "the maximum is above its parent's".to_owned()
        }
        _ => return,
    };
    let replacement = derive_maximum(merge, queue, label, capacity).map_or_default(|maximum| maximum.to_string());
    merge.require_value(
        SCHEDULER_CLASSIFICATION,
        &format_maximum_capacity_key(&queue.path, label),
        &replacement,
        &reason,
    );
}

fn derive_maximum<'a>(
    merge: &ClassificationMerger,
    queue: &'a Queue,
    label: &Label,
    capacity: &'a Capacity,
) -> Option<&'a Capacity> {
    // A maximum that excludes a queue from the default partition is not intended for labels.
    let maximum = queue
        .get_maximum_capacity(&Label::DEFAULT_PARTITION)
        .filter(|maximum| !maximum.is_empty() || capacity.is_empty())?;
    match maximum {
        Capacity::Absolute(_) => (!capacity.exceeds_maximum(maximum)
            && !exceeds_ancestor_maximum(merge, queue, label, maximum))
        .then_some(maximum),
        Capacity::Percent(0.0..100.0) => Some(if capacity.exceeds_maximum(maximum) { capacity } else { maximum }),
        _ => None,
    }
}

/// A percentage is relative to the parent's maximum, and so cannot exceed it.
fn exceeds_ancestor_maximum(merge: &ClassificationMerger, queue: &Queue, label: &Label, maximum: &Capacity) -> bool {
    let read_merged = |path| merge.get_value(SCHEDULER_CLASSIFICATION, &format_maximum_capacity_key(path, label));
    let mut ancestor_maximums = iter_ancestor_paths(&queue.path).skip(1).filter_map(read_merged);
    maximum.as_resources().is_some_and(|resources| resources.is_exact())
        && ancestor_maximums.any(|text| maximum.exceeds_maximum(&Capacity::parse(&text)))
}
