//! Properties that give a queue access to a label, or capacity on it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    policy::Label,
    queues::{
        Capacity, LEAF_QUEUE_TEMPLATE, ParentQueue, Queue, QueueTree, ROOT, Remediation, format_access_key,
        format_capacity_key, format_maximum_capacity_key, iter_ancestor_paths,
    },
    util::text,
};

/// The largest percentage to which a queue is grown at its siblings' expense.
const MAX_GROWN_PERCENT: f64 = 95.0;
/// Absorbs the rounding error of the scheduler's single-precision ratios.
const RATIO_TOLERANCE: f64 = 1e-6;

type Properties = BTreeMap<String, String>;

impl QueueTree {
    /// The label lists that let the queue at `path` use `label`. Not `*`, which Hadoop rejects under an explicit list.
    pub fn grant_access(&self, path: &str, label: &Label) -> impl Iterator<Item = (String, String)> {
        iter_ancestor_paths(path).filter(|path| !self.can_access(path, label)).map(|path| {
            let names = self.get_nearest(path).accessible_labels().names().iter().map(String::as_str);
            (format_access_key(path), text::join(names.chain([label.as_str()]), ","))
        })
    }

    /// Copies the default partition's capacities to `label` under each parent whose children's capacities there do not
    /// add up, or give 0 to a queue on one of `starved_paths`.
    pub fn grant_capacity(&self, label: &Label, starved_paths: &[&str]) -> Remediation {
        let paths: BTreeSet<&str> = starved_paths.iter().flat_map(|path| iter_ancestor_paths(path)).collect();
        let is_starved = |child: &Queue| paths.contains(child.path.as_str()) && child.get_capacity(label).is_zero();
        let is_valid = |parent: ParentQueue| {
            self.has_valid_sum(parent, label)
                && parent.sum_percentages(label) != Some(0.0)
                && !parent.children.iter().any(is_starved)
        };
        let ends_starvation = |capacities: &BTreeMap<String, Capacity>| {
            paths.iter().all(|path| capacities.get(&format_capacity_key(path, label)) != Some(&Capacity::ZERO))
        };
        match self.copy_default_capacities(label, is_valid).filter(ends_starvation) {
            Some(capacities) => Remediation::set_all(capacities),
            None => {
                Remediation::Manual(format!("set accessible-node-labels.{label}.capacity on each queue from root down"))
            }
        }
    }

    /// By key, the capacities that give every queue the same share of `label` as of the default partition.
    ///
    /// Skips the children of each parent for which `should_skip` is true. `None` if a capacity is absolute or invalid.
    pub(in crate::queues) fn copy_default_capacities(
        &self,
        label: &Label,
        should_skip: impl Fn(ParentQueue) -> bool,
    ) -> Option<BTreeMap<String, Capacity>> {
        let mut capacities = BTreeMap::from([(format_capacity_key(ROOT, label), Capacity::FULL)]);
        for parent in self.parents().filter(|parent| !should_skip(*parent)) {
            let is_parent_zero = match capacities.get(&format_capacity_key(&parent.queue.path, label)) {
                Some(capacity) => *capacity == Capacity::ZERO,
                None => parent.queue.get_capacity(label).is_zero(),
            };
            for child in parent.children {
                let capacity = match child.get_default_capacity() {
                    Capacity::Absolute(_) | Capacity::Invalid(_) => return None,
                    _ if is_parent_zero => Capacity::ZERO,
                    capacity => capacity.clone(),
                };
                capacities.insert(format_capacity_key(&child.path, label), capacity);
                if let Some(maximum @ Capacity::Percent(0.0..100.0)) =
                    child.get_maximum_capacity(&Label::DEFAULT_PARTITION)
                    && child.get_maximum_capacity(label).is_none()
                {
                    capacities.insert(format_maximum_capacity_key(&child.path, label), maximum.clone());
                }
            }
        }
        // Queues that the scheduler creates on demand take their capacities from a template.
        for queue in self.descendants().iter().filter(|queue| !queue.settings.leaf_template.contains_key(label)) {
            if let Some(capacity) = queue.settings.leaf_template.get(&Label::DEFAULT_PARTITION) {
                let key = format_capacity_key(&format!("{}.{LEAF_QUEUE_TEMPLATE}", queue.path), label);
                capacities.insert(key, capacity.clone());
            }
        }
        Some(capacities)
    }

    /// Capacities that multiply a queue's share of `label` by `ratio`, taking from its nearest siblings first.
    ///
    /// `get_maximum_percent` returns a queue's effective `maximum-capacity`, which is raised where it is too low.
    pub fn grow_capacity(
        &self,
        path: &str,
        label: &Label,
        mut ratio: f64,
        get_maximum_percent: impl Fn(&str) -> f64,
    ) -> Option<Properties> {
        let get_share = |queue: &Queue| match queue.get_capacity(label) {
            Capacity::Percent(share) | Capacity::Weight(share) => Some(*share),
            Capacity::Absolute(_) | Capacity::Invalid(_) => None,
        };
        let mut properties = Properties::new();
        for path in iter_ancestor_paths(path) {
            let (queue, parent) = (self.get(path)?, self.get_parent(path)?);
            let siblings = || parent.children.iter().filter(|child| child.path != path);
            let (share, sibling_total) = (get_share(queue)?, siblings().map(get_share).sum::<Option<f64>>()?);
            let old_percent = 100.0 * share / (share + sibling_total);
            let new_percent = (old_percent * ratio - RATIO_TOLERANCE).ceil().min(MAX_GROWN_PERCENT);
            if new_percent <= old_percent || ratio <= 1.0 + RATIO_TOLERANCE {
                continue;
            }
            ratio *= old_percent / new_percent;
            let mut set_capacity = |path: &str, capacity: Capacity| {
                properties.insert(format_capacity_key(path, label), capacity.to_string())
            };
            if queue.get_capacity(label).is_weight() {
                set_capacity(path, Capacity::Weight((sibling_total * new_percent / (100.0 - new_percent)).ceil()));
            } else {
                for sibling in siblings() {
                    set_capacity(
                        &sibling.path,
                        round_percent(get_share(sibling)? * (100.0 - new_percent) / sibling_total),
                    );
                }
                set_capacity(path, Capacity::Percent(new_percent));
            }
            if get_maximum_percent(path) < new_percent {
                properties.insert(format_maximum_capacity_key(path, label), new_percent.to_string());
            }
        }
        (ratio <= 1.0 + RATIO_TOLERANCE && !properties.is_empty()).then_some(properties)
    }
}

impl ParentQueue<'_> {
    /// Scales the children's percentages on `label`, which add up to `sum`, to the sum that the parent requires.
    pub(in crate::queues) fn rescale_percentages(self, label: &Label, sum: f64) -> Remediation {
        let rescale = |child: &Queue| match child.get_capacity(label) {
            _ if self.queue.get_capacity(label).is_zero() => 0.0,
            Capacity::Percent(percent) if sum > 0.0 => percent * 100.0 / sum,
            _ => 100.0 / self.children.len() as f64,
        };
        Remediation::set_all(
            self.children.iter().map(|child| (format_capacity_key(&child.path, label), round_percent(rescale(child)))),
        )
    }
}

/// Rounds to four decimals.
fn round_percent(percent: f64) -> Capacity {
    Capacity::Percent((percent * 1e4).round() / 1e4)
}
