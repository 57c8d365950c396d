//! Which kinds of capacity may be combined: percentages, weights and absolute resources.

use std::{iter, slice};

use super::{HadoopVersions, QueueValidator, Remediation, consistency::is_valid_sum};
use crate::{
    policy::Label,
    queues::{
        Capacity, CapacityKind, LEAF_QUEUE_TEMPLATE, ParentQueue, Queue, capacity::sum_percentages, format_capacity_key,
    },
};

/// One queue's capacity on one label.
#[derive(Clone, Copy)]
struct CapacityEntry<'a> {
    queue: &'a Queue,
    label: &'a Label,
}

impl CapacityEntry<'_> {
    fn format_key(self) -> String {
        format_capacity_key(&self.queue.path, self.label)
    }

    fn is_absolute(self) -> bool {
        self.queue.get_capacity(self.label).is_absolute()
    }

    /// `None` for 0 percent and for `[memory=0]`, which are compatible with every kind.
    fn kind(self) -> Option<CapacityKind> {
        let capacity = self.queue.get_capacity(self.label);
        capacity.kind().filter(|_| capacity.memory_mb() != Some(0))
    }

    fn has_resources(self) -> bool {
        self.kind() == Some(CapacityKind::Absolute)
    }
}

impl QueueValidator<'_> {
    pub(super) fn check_kind_across_labels(&mut self, queue: &Queue, label: &Label) {
        if !queue.is_root() {
            let default_partition = Label::DEFAULT_PARTITION;
            let [first, second] = [&default_partition, label].map(|label| CapacityEntry { queue, label });
            self.check_both_absolute(first, second, first.is_absolute() != second.is_absolute());
        }
    }

    pub(super) fn check_template_kind(&mut self, queue: &Queue) {
        if queue.settings.leaf_template.get(&Label::DEFAULT_PARTITION).is_some_and(Capacity::is_absolute)
            && !queue.get_default_capacity().is_absolute()
            && self.config.is_managed_parent(&queue.path)
        {
            let key = format_capacity_key(&format!("{}.{LEAF_QUEUE_TEMPLATE}", queue.path), &Label::DEFAULT_PARTITION);
            self.reject_mixed_kinds(
                HadoopVersions::FROM_3_2,
                format!("{key} is in resources, and that queue's capacity is not"),
            );
        }
    }

    pub(super) fn check_child_kinds(&mut self, parent: ParentQueue) {
        // Hadoop compares the labels that the parent names, and under the root all labels.
        let is_compared =
            |label: &&Label| parent.queue.is_root() || parent.queue.settings.partitions.contains_key(label);
        let [parent_entries, child_entries] = [slice::from_ref(parent.queue), parent.children].map(|queues| {
            let entries = queues.iter().flat_map(|queue| {
                queue.settings.partitions.keys().filter(is_compared).map(move |label| CapacityEntry { queue, label })
            });
            entries.filter(|entry| entry.kind().is_some()).collect::<Vec<_>>()
        });
        self.check_single_kind(&child_entries);
        self.check_percentages_beside_zero_memory(parent);
        if parent.queue.is_root() {
            return;
        }
        self.check_single_kind(&parent_entries);
        let [parent_has_resources, children_have_resources] =
            [parent_entries, child_entries].map(|entries| entries.into_iter().any(CapacityEntry::has_resources));
        let label = &Label::DEFAULT_PARTITION;
        for (index, queue) in parent.children.iter().enumerate() {
            // Hadoop 3.4 compares the children as a whole, so the first one stands for all.
            let differ_from_3_4 = index == 0 && parent_has_resources != children_have_resources;
            let parent_entry = CapacityEntry { queue: parent.queue, label };
            self.check_both_absolute(parent_entry, CapacityEntry { queue, label }, differ_from_3_4);
        }
        self.check_memory_sum(parent.queue);
    }

    /// Before 3.4, Hadoop treats `[memory=0]` as a percentage.
    fn check_both_absolute(&mut self, first: CapacityEntry, second: CapacityEntry, differ_from_3_4: bool) {
        let versions = match (first.has_resources() != second.has_resources(), differ_from_3_4) {
            (true, true) => HadoopVersions::ALL,
            (true, false) => HadoopVersions::BEFORE_3_4,
            (false, true) => HadoopVersions::FROM_3_4,
            (false, false) => return,
        };
        let [first, second] = [first, second].map(CapacityEntry::format_key);
        self.reject_mixed_kinds(versions, format!("only one of {first} and {second} gives an amount of resources"));
    }

    /// A child that is listed twice counts twice.
    fn check_memory_sum(&mut self, parent: &Queue) {
        let path = &parent.path;
        let get_memory_mb =
            |name| self.tree.get_capacity(&format!("{path}.{name}"), &Label::DEFAULT_PARTITION).memory_mb();
        let sum_mb = parent.settings.child_names.iter().filter_map(get_memory_mb).fold(0, u64::saturating_add);
        if let Some(parent_mb) = parent.get_default_capacity().memory_mb().filter(|parent_mb| sum_mb > *parent_mb) {
            self.add_error(
                HadoopVersions::ALL,
                format!("{path} has {parent_mb} MB, and its children {sum_mb} MB together"),
                Remediation::Manual(format!("give {path} more, or its children less")),
            );
        }
    }

    /// `[memory=0]` counts as 0 percent, so the percentages beside it must still add up.
    fn check_percentages_beside_zero_memory(&mut self, parent: ParentQueue) {
        let has_zero_memory = |queue: &&Queue| queue.get_default_capacity().memory_mb() == Some(0);
        let Some(empty_queue) = iter::once(parent.queue).chain(parent.children).find(has_zero_memory) else { return };
        let others = parent.children.iter().filter(|child| !has_zero_memory(child));
        let Some(sum) = sum_percentages(others.map(Queue::get_default_capacity)).filter(|sum| *sum > 0.0) else {
            return;
        };
        if has_zero_memory(&parent.queue) || !is_valid_sum(parent.queue, parent.queue.get_default_capacity(), sum) {
            let (empty_path, parent_path) = (&empty_queue.path, &parent.queue.path);
            let cause = format!("{empty_path} has no resources, and the percentages under {parent_path} are {sum}");
            self.reject_mixed_kinds(HadoopVersions::ALL, cause);
        }
    }

    /// Only Hadoop 3.4 checks this, and it ignores a percentage that precedes an absolute capacity.
    fn check_single_kind(&mut self, entries: &[CapacityEntry]) {
        let last_absolute_index = entries.iter().rposition(|entry| entry.has_resources());
        let is_checked = |(index, entry): &(usize, &CapacityEntry)| {
            entry.kind() != Some(CapacityKind::Percent) || Some(*index) > last_absolute_index
        };
        let mut checked = entries.iter().enumerate().filter(is_checked).map(|(_, entry)| entry);
        if let Some(first) = checked.next()
            && let Some(other) = checked.find(|other| other.kind() != first.kind())
        {
            let cause = format!("{} and {} are of different kinds", first.format_key(), other.format_key());
            self.reject_mixed_kinds(HadoopVersions::FROM_3_4, cause);
        }
    }

    fn reject_mixed_kinds(&mut self, versions: HadoopVersions, cause: String) {
        let instruction =
            "give these queues' capacities all in percentages, all in weights or all in resources, on every label";
        self.add_error(versions, cause, Remediation::Manual(instruction.to_owned()));
    }
}
