//! Each queue's capacity on each label.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{is_preset_label, maximums};
use crate::{
    emr_config::merge::{ClassificationMerger, SCHEDULER_CLASSIFICATION},
    policy::Label,
    queues::{
        Capacity, CapacityKind, ChildAllocation, LabelAllocation, ParentQueue, Queue, QueueTree, ROOT,
        format_capacity_key, iter_ancestor_paths,
    },
    util::text,
};

/// Distributes `labels` from the root down. Every queue that is in use gets capacity on `required_labels`.
pub fn distribute_labels(
    merge: &mut ClassificationMerger,
    tree: &QueueTree,
    labels: &BTreeSet<Label>,
    required_labels: &BTreeSet<Label>,
    application_master_label: &Label,
) {
    let mut copied_labels = BTreeSet::new();
    for label in labels {
        let root_capacity = tree.root().get_configured_capacity(label).filter(|capacity| !capacity.is_empty());
        if root_capacity.is_none() {
            merge.require_value(
                SCHEDULER_CLASSIFICATION,
                &format_capacity_key(ROOT, label),
                "100",
                "no queue could use the label",
            );
        }
        let leaves = tree.leaves().filter(|leaf| leaf.can_access(label));
        let mut distributor = LabelDistributor {
            tree,
            label,
            is_required: required_labels.contains(label),
            application_master_label,
            accessible_paths: leaves.flat_map(|leaf| iter_ancestor_paths(&leaf.path)).collect(),
            capacity_by_path: HashMap::from([(ROOT, root_capacity.cloned().unwrap_or(Capacity::FULL))]),
            has_copied_default: false,
        };
        tree.parents().for_each(|parent| distributor.distribute_to_children(merge, parent));
        copied_labels.extend(distributor.has_copied_default.then_some(label));
    }
    if !copied_labels.is_empty() && tree.descendants().len() > 1 {
        let caveat = match tree.descendants().iter().any(|queue| queue.get_default_capacity().is_absolute()) {
            true => "; absolute resources count on each label, and shrink in proportion on a small one",
            false => "",
        };
        let labels = text::join(copied_labels, " and ");
        merge.warnings.push(format!("Gave queues the same capacity on {labels} as on the default partition{caveat}."));
    }
}

/// What to do with the capacities that the document already sets on the label.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ExistingCapacities {
    Keep,
    Replace,
}

struct LabelDistributor<'a> {
    tree: &'a QueueTree,
    label: &'a Label,
    is_required: bool,
    application_master_label: &'a Label,
    /// The queues on the path to a leaf that may use the label.
    accessible_paths: HashSet<&'a str>,
    /// The capacities that have been assigned so far.
    capacity_by_path: HashMap<&'a str, Capacity>,
    /// Whether any written capacity equals the queue's capacity on the default partition.
    has_copied_default: bool,
}

impl<'a> LabelDistributor<'a> {
    fn distribute_to_children(&mut self, merge: &mut ClassificationMerger, parent: ParentQueue<'a>) {
        let mut allocation = self.create_allocation(parent, ExistingCapacities::Keep);
        let mut capacities = allocation.distribute();
        let conflict = self.find_conflict(merge, parent, &allocation, &capacities);
        if conflict.is_some() {
            allocation = self.create_allocation(parent, ExistingCapacities::Replace);
            capacities = allocation.distribute();
            if !self.is_accepted(parent, &allocation, &capacities) {
                allocation.request_equal_shares();
                capacities = allocation.distribute();
            }
        }
        let differs_from_default = |child: &ChildAllocation| {
            child.configured.is_some_and(|capacity| capacity.get_magnitude() != child.default_capacity.get_magnitude())
        };
        if allocation.children.iter().any(differs_from_default) {
            merge.warnings.push(format!(
                "Kept the file's shares of {} under {}, which differ from the default partition's.",
                self.label, parent.queue.path
            ));
        }
        for ((queue, child), capacity) in parent.children.iter().zip(&allocation.children).zip(capacities) {
            if child.configured.is_some() {
                let is_starved = is_starved(child, &capacity) && !allocation.parent_capacity.is_empty();
                self.review_existing_capacity(merge, queue, &capacity, is_starved);
            } else {
                self.write_capacity(merge, queue, &capacity, conflict.as_deref().unwrap_or_default());
            }
            self.capacity_by_path.insert(&queue.path, capacity);
        }
    }

    fn review_existing_capacity(
        &self,
        merge: &mut ClassificationMerger,
        queue: &Queue,
        capacity: &Capacity,
        is_starved: bool,
    ) {
        let (label, path, default) = (self.label, &queue.path, queue.get_default_capacity());
        let key = format_capacity_key(path, label);
        if default.is_absolute() && default.is_empty() && !capacity.is_empty() {
            merge.keep_value(
                SCHEDULER_CLASSIFICATION,
                &key,
                "Hadoop before 3.4 refuses that in a queue with no other resources",
            );
        }
        if self.is_required && is_starved {
            merge.keep_value(SCHEDULER_CLASSIFICATION, &key, &format!("work in {path} that asks for {label} waits"));
        }
        // Hadoop 3.4 loads a percentage above its maximum, so that alone is not a conflict.
        if merge.overwrite || capacity.is_absolute() {
            maximums::validate_maximum(merge, queue, label, capacity);
        }
    }

    /// `conflict` is the reason for replacing a capacity that the document sets.
    fn write_capacity(&mut self, merge: &mut ClassificationMerger, queue: &Queue, capacity: &Capacity, conflict: &str) {
        let (label, path, default) = (self.label, &queue.path, queue.get_default_capacity());
        if queue.get_configured_capacity(label) != Some(capacity) {
            merge.require_value(
                SCHEDULER_CLASSIFICATION,
                &format_capacity_key(path, label),
                &capacity.to_string(),
                conflict,
            );
        }
        maximums::copy_maximum(merge, queue, label, capacity);
        if capacity == default {
            self.has_copied_default = true;
        } else if !(capacity.is_empty() && default.is_empty()) {
            merge
                .warnings
                .push(format!("Gave {path} {capacity} of {label}, where it has {default} of the default partition."));
        }
    }

    fn create_allocation(&self, parent: ParentQueue<'a>, existing: ExistingCapacities) -> LabelAllocation<'a> {
        let nonempty_count = parent.children.iter().filter(|child| !child.get_default_capacity().is_empty()).count();
        let average_percent = 100.0 / nonempty_count.max(1) as f64;
        let to_allocation = |child: &'a Queue| ChildAllocation {
            default_capacity: child.get_default_capacity(),
            requested: self.compute_request(child, existing, average_percent),
            configured: child.get_configured_capacity(self.label).filter(|_| existing == ExistingCapacities::Keep),
        };
        LabelAllocation {
            children: parent.children.iter().map(to_allocation).collect(),
            parent_capacity: self.capacity_by_path[parent.queue.path.as_str()].clone(),
            parent_default_capacity: parent.queue.get_default_capacity(),
            is_legacy_mode: self.tree.is_legacy_mode,
        }
    }

    fn compute_request(&self, queue: &Queue, existing: ExistingCapacities, average_percent: f64) -> Option<Capacity> {
        // If no leaf may use the label, the capacities only have to add up.
        if !self.accessible_paths.is_empty() && !self.accessible_paths.contains(queue.path.as_str()) {
            return None;
        }
        if !queue.get_default_capacity().is_empty() {
            return Some(queue.get_default_capacity().clone());
        }
        // A queue that has capacity only on another label is in use too. The user's labels take precedence.
        let is_relevant = |(label, capacity): &(&Label, &Capacity)| {
            *label != self.label
                && !capacity.is_empty()
                && (existing == ExistingCapacities::Keep || !is_preset_label(label))
        };
        let (_, other) =
            queue.label_capacities().filter(is_relevant).min_by_key(|(label, _)| is_preset_label(label))?;
        Some(if other.kind() == Some(CapacityKind::Percent) {
            Capacity::Percent(average_percent)
        } else {
            other.clone()
        })
    }

    fn is_accepted(&self, parent: ParentQueue, allocation: &LabelAllocation, capacities: &[Capacity]) -> bool {
        self.tree.would_accept_sum(parent, &allocation.parent_capacity, capacities)
            && allocation.preserves_kinds(capacities)
    }

    /// Why the capacities that the document sets cannot be kept.
    fn find_conflict(
        &self,
        merge: &ClassificationMerger,
        parent: ParentQueue,
        allocation: &LabelAllocation,
        capacities: &[Capacity],
    ) -> Option<String> {
        let (label, path) = (self.label, &parent.queue.path);
        if allocation.children.iter().filter_map(|child| child.configured).any(Capacity::is_out_of_range) {
            return Some(format!("each share of {label} under {path} must be from 0 to 100, or from 0w to 10000w"));
        }
        if !self.is_accepted(parent, allocation, capacities) || !allocation.has_valid_configured_capacities() {
            return Some(format!("the shares of {label} under {path} must add up, and be of the queues' own kind"));
        }
        // An earlier run gave every label the same capacities.
        let matches_application_master_label = |child: &Queue| {
            child.get_configured_capacity(label) == child.get_configured_capacity(self.application_master_label)
        };
        let is_outdated = merge.overwrite && parent.children.iter().all(matches_application_master_label);
        let starved_index = allocation.children.iter().zip(capacities).position(|(child, capacity)| {
            (child.configured.is_none() || (is_outdated && self.is_required)) && is_starved(child, capacity)
        })?;
        ((self.is_required || is_outdated) && !allocation.parent_capacity.is_empty())
            .then(|| format!("nothing of {label} is left for {}", parent.children[starved_index].path))
    }
}

fn is_starved(child: &ChildAllocation, capacity: &Capacity) -> bool {
    child.requested.is_some() && capacity.is_empty()
}
