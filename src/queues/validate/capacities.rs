//! Each capacity's range, and the labels on which a queue may have one.

use std::collections::BTreeSet;

use super::{HadoopVersions, QueueValidator, Remediation, format_number, guess_number};
use crate::{
    policy::Label,
    queues::{
        Capacity, LEAF_QUEUE_TEMPLATE, ParentQueue, Queue, capacity::sum_percentages, format_capacity_key,
        format_maximum_capacity_key,
    },
};

/// As a `maximum-capacity` on the default partition, this means 100.
const UNLIMITED_PERCENT: f64 = -1.0;

impl QueueValidator<'_> {
    pub(super) fn check_capacities(&mut self) {
        let tree = self.tree;
        let mut queue_labels: Vec<(&Queue, &Label)> =
            tree.queues().iter().flat_map(|queue| queue.named_labels().map(move |label| (queue, label))).collect();
        queue_labels.sort_by_key(|(queue, _)| &queue.path);

        let default_partition = Label::DEFAULT_PARTITION;
        let default_partitions = tree.queues().iter().map(|queue| (queue, &default_partition));
        for (queue, label) in default_partitions.chain(queue_labels.iter().copied()) {
            self.check_capacity(queue, label);
            self.check_maximum(queue, label);
        }
        for queue in tree.queues().iter().filter(|queue| self.config.is_managed_parent(&queue.path)) {
            queue.settings.leaf_template.keys().for_each(|label| self.check_template_label(queue, label));
        }
        if tree.is_legacy_mode {
            tree.leaves().for_each(|leaf| self.check_template_kind(leaf));
            tree.parents().for_each(|parent| self.check_child_kinds(parent));
            queue_labels.iter().for_each(|(queue, label)| self.check_kind_across_labels(queue, label));
            queue_labels.iter().for_each(|(queue, label)| self.check_sum_without_access(queue, label));
            self.check_undistributed_labels(queue_labels.iter().map(|(_, label)| *label).collect());
        }
    }

    fn check_capacity(&mut self, queue: &Queue, label: &Label) {
        let key = format_capacity_key(&queue.path, label);
        let use_percentages = || Remediation::Manual("give every queue's capacity as a percentage".to_owned());
        match queue.get_configured_capacity(label) {
            _ if queue.is_root() => {}
            None if label.is_default_partition() => {
                self.add_error(HadoopVersions::BEFORE_3_2, format!("{key} is not set"), Remediation::set(&key, 0));
            }
            Some(capacity) if capacity.is_out_of_range() => {
                let nearest = capacity.clamp_to_range();
                let reason = match nearest {
                    Capacity::Weight(0.0) => "and must be 0w at least",
                    Capacity::Weight(_) => "and must be 10000w at most",
                    _ => "and must be from 0 to 100",
                };
                self.reject_value(HadoopVersions::ALL, &key, reason, nearest);
            }
            Some(Capacity::Weight(_)) => {
                self.add_error(HadoopVersions::BEFORE_3_4, format!("{key} is a weight"), use_percentages());
            }
            Some(Capacity::Absolute(_)) => {
                self.add_error(HadoopVersions::BEFORE_3_2, format!("{key} is in resources"), use_percentages());
            }
            Some(Capacity::Percent(_) | Capacity::Invalid(_)) | None => {}
        }
    }

    fn check_maximum(&mut self, queue: &Queue, label: &Label) {
        let Some(maximum) = queue.get_maximum_capacity(label) else { return };
        let key = format_maximum_capacity_key(&queue.path, label);
        match *maximum {
            Capacity::Absolute(_) => self.check_absolute_maximum(queue, label, maximum),
            Capacity::Weight(_) | Capacity::Invalid(_) => {
                let replacement = format_number(guess_number(&maximum.to_string()));
                self.reject_value(HadoopVersions::ALL, &key, "which is not a number", replacement);
            }
            Capacity::Percent(_) if !label.is_default_partition() && maximum.is_out_of_range() => {
                self.reject_value(HadoopVersions::ALL, &key, "and on a label must be from 0 to 100", 100);
            }
            Capacity::Percent(percent) => {
                let lower_bound = if queue.is_root() && label.is_default_partition() { 100.0 } else { 0.0 };
                if percent < lower_bound && percent != UNLIMITED_PERCENT {
                    self.reject_value(HadoopVersions::BEFORE_3_4, &key, "which is below its capacity", 100);
                }
            }
        }
    }

    fn check_absolute_maximum(&mut self, queue: &Queue, label: &Label, maximum: &Capacity) {
        // A vector with a percentage or a weight for memory is not comparable until the cluster's size is known.
        let exceeds = |capacity: &Capacity, limit: &Capacity| {
            capacity.memory_mb().and(limit.memory_mb()).is_some() && capacity.exceeds_maximum(limit)
        };
        let key = format_maximum_capacity_key(&queue.path, label);
        if let Some(parent) = self.tree.get_parent(&queue.path)
            && let Some(parent_maximum) = parent.queue.get_maximum_capacity(label)
            && exceeds(maximum, parent_maximum)
        {
            self.reject_value(HadoopVersions::ALL, &key, "which is above its parent's", parent_maximum);
        } else if let Some(capacity) = queue.get_configured_capacity(label)
            && exceeds(capacity, maximum)
        {
            self.reject_value(HadoopVersions::ALL, &key, "which is below its capacity", capacity);
        }
    }

    /// A template may have capacity only on a label that its queue lists. With `*`, the queue needs a key for the label.
    fn check_template_label(&mut self, queue: &Queue, label: &Label) {
        let remediation = match queue.accessible_labels().is_wildcard() {
            true if !queue.settings.partitions.contains_key(label) => {
                Remediation::set(&format_capacity_key(&queue.path, label), 0)
            }
            false if !queue.can_access(label) => Remediation::set_all(self.tree.grant_access(&queue.path, label)),
            _ => return,
        };
        let cause = format!("the {LEAF_QUEUE_TEMPLATE} of {} has label {label}, which that queue lacks", queue.path);
        self.add_error(HadoopVersions::FROM_3_2, cause, remediation);
    }

    /// Hadoop checks the children's sum even on a label that their parent may not use.
    fn check_sum_without_access(&mut self, queue: &Queue, label: &Label) {
        let (tree, path) = (self.tree, &queue.path);
        if !queue.is_leaf() && !queue.can_access(label) && !tree.has_valid_sum(tree.with_children(queue), label) {
            let cause = format!("{path} may not use label {label}, and its children's capacities there do not add up");
            self.add_error(HadoopVersions::ALL, cause, Remediation::set_all(tree.grant_access(path, label)));
        }
    }

    /// From Hadoop 3.4 the root has all of each label that any key names, and must distribute it.
    fn check_undistributed_labels(&mut self, labels: BTreeSet<&Label>) {
        let tree = self.tree;
        let Some(root) = tree.parents().next() else { return };
        if !tree.is_sum_checked(root) || root.queue.settings.allows_zero_sum {
            return;
        }
        let children_by_label = root.group_children_by_label();
        for label in labels.into_iter().filter(|label| root.queue.get_configured_capacity(label).is_none()) {
            let children = children_by_label.get(label).into_iter().flatten();
            if sum_percentages(children.map(|child| child.get_capacity(label))) != Some(0.0) {
                continue;
            }
            let is_distributed =
                |parent: ParentQueue| !parent.queue.is_root() && parent.sum_percentages(label) != Some(0.0);
            let remediation = match tree.copy_default_capacities(label, is_distributed) {
                Some(capacities) => Remediation::set_all(capacities),
                None => Remediation::Manual(format!("set accessible-node-labels.{label}.capacity from root down")),
            };
            let cause = format!("a key names label {label}, but no child of root has capacity on it");
            self.add_error(HadoopVersions::FROM_3_4, cause, remediation);
        }
    }
}
