//! Each queue's capacities and labels, compared with those of its parent and its siblings.

use std::fmt;

use super::{HadoopVersions, Remediation, ValidationError, format_number, guess_number};
use crate::{
    policy::Label,
    queues::{
        Capacity, ParentQueue, Queue, QueueTree, capacity::sum_percentages, format_access_key, format_capacity_key,
        format_maximum_capacity_key, iter_ancestor_paths,
    },
    util::text,
};

/// How far from 100 Hadoop lets a sum of percentages be.
pub const SUM_TOLERANCE: f64 = 0.05;

#[derive(Debug)]
pub enum ConsistencyError<'a> {
    InvalidSum { parent: ParentQueue<'a>, label: Label, sum: f64, versions: HadoopVersions },
    NotANumber { key: String, value: &'a str },
    MaximumBelowCapacity { key: String, percent: f64 },
    LabelsExceedParent { queue: &'a Queue, parent: &'a Queue },
}

impl QueueTree {
    pub fn find_consistency_errors(&self) -> Vec<ConsistencyError<'_>> {
        let mut errors = Vec::new();
        for parent in self.parents() {
            let exceeds_parent = |child: &&Queue| {
                child.settings.accessible_labels.is_some()
                    && !parent.queue.accessible_labels().is_superset(child.accessible_labels())
            };
            errors.extend(
                (parent.children.iter().filter(exceeds_parent))
                    .map(|queue| ConsistencyError::LabelsExceedParent { queue, parent: parent.queue }),
            );
            self.check_children(parent, &mut errors);
        }
        errors
    }

    fn check_children<'a>(&'a self, parent: ParentQueue<'a>, errors: &mut Vec<ConsistencyError<'a>>) {
        let default_partition = Label::DEFAULT_PARTITION;
        let mut children_by_label = parent.group_children_by_label();
        children_by_label.insert(&default_partition, parent.children.iter().collect());
        for (label, _) in parent.queue.label_capacities() {
            children_by_label.entry(label).or_default();
        }
        let is_sum_checked = self.is_sum_checked(parent);
        let has_label_weights =
            parent.children.iter().flat_map(Queue::label_capacities).any(|(_, capacity)| capacity.is_weight());
        // Hadoop skips a label that the parent may not use.
        for (label, children) in children_by_label.into_iter().filter(|(label, _)| parent.queue.can_access(label)) {
            if is_sum_checked
                && let Some(sum) = sum_percentages(children.iter().map(|child| child.get_capacity(label)))
                && !is_valid_sum(parent.queue, parent.queue.get_capacity(label), sum)
            {
                // Hadoop checks the labels that a parent names, and from 3.4 all labels under the root.
                let versions =
                    match label.is_default_partition() || parent.queue.settings.partitions.contains_key(label) {
                        _ if has_label_weights => HadoopVersions::BEFORE_3_4,
                        true => HadoopVersions::ALL,
                        false if parent.queue.is_root() => HadoopVersions::FROM_3_4,
                        false => HadoopVersions::NONE,
                    };
                errors.push(ConsistencyError::InvalidSum { parent, label: label.clone(), sum, versions });
            }
            errors.extend(children.iter().filter_map(|child| self.check_child(child, label)));
        }
    }

    fn check_child<'a>(&self, queue: &'a Queue, label: &Label) -> Option<ConsistencyError<'a>> {
        match (queue.get_capacity(label), queue.get_maximum_capacity(label)) {
            (Capacity::Invalid(value), _) => {
                Some(ConsistencyError::NotANumber { key: format_capacity_key(&queue.path, label), value })
            }
            (&Capacity::Percent(percent), Some(Capacity::Percent(maximum)))
                if (0.0..percent).contains(maximum) && self.exceeds_absolute_maximum(&queue.path, label) =>
            {
                let key = format_maximum_capacity_key(&queue.path, label);
                Some(ConsistencyError::MaximumBelowCapacity { key, percent })
            }
            _ => None,
        }
    }

    /// Hadoop compares the capacity and the maximum as fractions of the whole label, so a parent whose maximum is above
    /// its capacity compensates for a low maximum.
    fn exceeds_absolute_maximum(&self, path: &str, label: &Label) -> bool {
        let to_fraction = |capacity: Option<&Capacity>, default_percent: f64| {
            let percent = capacity.and_then(Capacity::as_percent).filter(|percent| *percent >= 0.0);
            percent.unwrap_or(default_percent).min(100.0) / 100.0
        };
        let ancestors = || iter_ancestor_paths(path).filter_map(|path| self.get(path));
        let capacity: f64 = ancestors().map(|queue| to_fraction(queue.get_configured_capacity(label), 0.0)).product();
        let maximum: f64 = ancestors().map(|queue| to_fraction(queue.get_maximum_capacity(label), 100.0)).product();
        capacity > maximum
    }

    /// Whether Hadoop accepts the sum of the children's capacities on `label`.
    pub(in crate::queues) fn has_valid_sum(&self, parent: ParentQueue, label: &Label) -> bool {
        let capacities = parent.children.iter().map(|child| child.get_capacity(label));
        self.would_accept_sum(parent, parent.queue.get_capacity(label), capacities)
    }

    /// Whether Hadoop would accept the sum of `child_capacities` on a label where `parent` has `parent_capacity`.
    pub fn would_accept_sum<'a>(
        &self,
        parent: ParentQueue,
        parent_capacity: &Capacity,
        child_capacities: impl IntoIterator<Item = &'a Capacity>,
    ) -> bool {
        !self.is_sum_checked(parent)
            || sum_percentages(child_capacities).is_none_or(|sum| is_valid_sum(parent.queue, parent_capacity, sum))
    }

    /// Children in weights or resources may have any amount of a label, or none.
    pub(super) fn is_sum_checked(&self, parent: ParentQueue) -> bool {
        self.is_legacy_mode && parent.sum_percentages(&Label::DEFAULT_PARTITION).is_some()
    }
}

/// Percentages must add up to 100, or to 0 under a parent that has 0.
pub(super) fn is_valid_sum(parent: &Queue, parent_capacity: &Capacity, sum: f64) -> bool {
    let allows_either = parent.settings.allows_zero_sum || parent.get_default_capacity().is_weight();
    match sum {
        0.0 => parent_capacity.is_zero() || allows_either,
        // Whether the root needs an explicit capacity on a label depends on the version.
        _ => (sum - 100.0).abs() <= SUM_TOLERANCE && (!parent_capacity.is_zero() || allows_either || parent.is_root()),
    }
}

impl ConsistencyError<'_> {
    pub(super) fn to_validation_error(&self, tree: &QueueTree) -> ValidationError {
        let (versions, remediation) = match self {
            Self::InvalidSum { parent, label, sum, versions } => {
                match label.is_default_partition() || parent.sum_percentages(&Label::DEFAULT_PARTITION) == Some(0.0) {
                    true => (*versions, parent.rescale_percentages(label, *sum)),
                    false => (*versions, tree.grant_capacity(label, &[])),
                }
            }
            Self::NotANumber { key, value } => {
                (HadoopVersions::ALL, Remediation::set(key, format_number(guess_number(value))))
            }
            Self::MaximumBelowCapacity { key, percent } => (HadoopVersions::BEFORE_3_4, Remediation::set(key, percent)),
            Self::LabelsExceedParent { queue, parent } => {
                (HadoopVersions::ALL, Remediation::set(&format_access_key(&queue.path), parent.accessible_labels()))
            }
        };
        ValidationError { versions, cause: self.to_string(), key: None, remediation }
    }
}

impl fmt::Display for ConsistencyError<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidSum { parent, label, sum, .. } => {
                let keys =
                    text::join(parent.children.iter().map(|child| format_capacity_key(&child.path, label)), " + ");
                write!(formatter, "{keys} is {sum}, and must add up to 100, or to 0 if {} has 0", parent.queue.path)
            }
            Self::NotANumber { key, value } => write!(formatter, "{key} is {value:?}, which is not a number"),
            Self::MaximumBelowCapacity { key, percent } => {
                write!(formatter, "{key} is below that queue's capacity of {percent}")
            }
            Self::LabelsExceedParent { queue, parent } => {
                write!(formatter, "{} lists labels that {} may not use", format_access_key(&queue.path), parent.path)
            }
        }
    }
}
