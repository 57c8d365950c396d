//! The queue tree, with Hadoop's rules of inheritance applied.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
};

use super::{
    Capacity, ROOT, access::AccessibleLabels, capacity::sum_percentages, get_short_name, iter_ancestor_paths,
    iter_ancestor_paths_with_root,
};
use crate::policy::Label;

/// What one queue declares, before inheritance.
#[derive(Debug, Default)]
pub struct QueueSettings {
    pub child_names: Vec<String>,
    /// `None` inherits the parent's labels, and an empty list grants none.
    pub accessible_labels: Option<Vec<String>>,
    /// An empty name is the default partition, and overrides the parent's default.
    pub default_label: Option<String>,
    pub is_stopped: bool,
    /// An entry for the default partition, and for each label that any of the queue's keys names.
    pub partitions: BTreeMap<Label, PartitionCapacity>,
    /// The capacities in its `leaf-queue-template`.
    pub leaf_template: BTreeMap<Label, Capacity>,
    /// `allow-zero-capacity-sum`.
    pub allows_zero_sum: bool,
}

#[derive(Debug, Default)]
pub struct PartitionCapacity {
    pub capacity: Option<Capacity>,
    pub maximum: Option<Capacity>,
}

#[derive(Debug)]
pub struct Queue {
    pub path: String,
    pub settings: QueueSettings,
    accessible_labels: Arc<AccessibleLabels>,
    default_label: Option<Arc<DefaultLabel>>,
    /// Siblings are adjacent in `QueueTree::queues`.
    child_indexes: Range<usize>,
}

#[derive(Debug)]
pub(super) struct DefaultLabel {
    /// Not necessarily a valid label.
    pub name: String,
    /// The path of the queue that sets it.
    pub source_path: String,
}

impl Queue {
    /// Hadoop gives the root every label, whatever it lists.
    pub(super) fn new(path: String, settings: QueueSettings, parent: Option<&Self>) -> Self {
        let accessible_labels = match (parent, &settings.accessible_labels) {
            (None, _) => Arc::new(AccessibleLabels::wildcard()),
            (Some(parent), None) => Arc::clone(&parent.accessible_labels),
            (Some(_), Some(names)) => Arc::new(AccessibleLabels::new(names.clone())),
        };
        let default_label = match &settings.default_label {
            Some(name) => Some(Arc::new(DefaultLabel { name: name.clone(), source_path: path.clone() })),
            // Only a queue that may use all of its parent's labels inherits the default.
            None => parent
                .filter(|parent| {
                    settings.accessible_labels.is_none() || accessible_labels.is_superset(&parent.accessible_labels)
                })
                .and_then(|parent| parent.default_label.clone()),
        };
        Self { path, settings, accessible_labels, default_label, child_indexes: 0..0 }
    }

    pub fn is_root(&self) -> bool {
        self.path == ROOT
    }

    pub fn is_leaf(&self) -> bool {
        self.child_indexes.is_empty() && !self.is_root()
    }

    /// The labels that the queue lists or inherits.
    pub fn accessible_labels(&self) -> &AccessibleLabels {
        &self.accessible_labels
    }

    pub fn can_access(&self, label: &Label) -> bool {
        self.accessible_labels.contains(label)
    }

    /// The label of requests that name none.
    pub fn default_label(&self) -> Label {
        self.default_label.as_ref().and_then(|default| default.name.parse().ok()).unwrap_or_default()
    }

    pub(super) fn get_default_label_setting(&self) -> Option<&DefaultLabel> {
        self.default_label.as_deref()
    }

    /// An unset capacity is 0. The root always has all of the default partition.
    pub fn get_capacity(&self, label: &Label) -> &Capacity {
        match self.get_configured_capacity(label) {
            _ if self.is_root() && label.is_default_partition() => &Capacity::FULL,
            capacity => capacity.unwrap_or(&Capacity::ZERO),
        }
    }

    pub fn get_default_capacity(&self) -> &Capacity {
        self.get_capacity(&Label::DEFAULT_PARTITION)
    }

    pub fn get_configured_capacity(&self, label: &Label) -> Option<&Capacity> {
        self.settings.partitions.get(label)?.capacity.as_ref()
    }

    pub fn get_maximum_capacity(&self, label: &Label) -> Option<&Capacity> {
        self.settings.partitions.get(label)?.maximum.as_ref()
    }

    /// The labels that any of the queue's keys names.
    pub(super) fn named_labels(&self) -> impl Iterator<Item = &Label> {
        self.settings.partitions.keys().filter(|label| !label.is_default_partition())
    }

    /// The capacities that are set on labels, without the default partition's.
    pub fn label_capacities(&self) -> impl Iterator<Item = (&Label, &Capacity)> {
        self.named_labels().filter_map(|label| Some((label, self.get_configured_capacity(label)?)))
    }
}

/// A queue with its children.
#[derive(Clone, Copy, Debug)]
pub struct ParentQueue<'a> {
    pub queue: &'a Queue,
    pub children: &'a [Queue],
}

impl<'a> ParentQueue<'a> {
    /// The sum of the children's capacities on `label`, if all are percentages.
    pub(super) fn sum_percentages(self, label: &Label) -> Option<f64> {
        sum_percentages(self.children.iter().map(|child| child.get_capacity(label)))
    }

    /// The children that set a capacity on each label. Avoids visiting every child for every label.
    pub(super) fn group_children_by_label(self) -> BTreeMap<&'a Label, Vec<&'a Queue>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for child in self.children {
            child.label_capacities().for_each(|(label, _)| groups.entry(label).or_default().push(child));
        }
        groups
    }
}

#[derive(Debug)]
pub struct QueueTree {
    /// The root is first, and a parent precedes its children.
    queues: Vec<Queue>,
    index_by_path: HashMap<String, usize>,
    /// The queues that have children, in preorder.
    parent_indexes: Vec<usize>,
    /// From Hadoop 3.4, `legacy-queue-mode.enabled=false` turns off the checks of sums and of mixed kinds.
    pub is_legacy_mode: bool,
}

impl QueueTree {
    /// Calls `read_settings` once with each queue's path, from the root down. A repeated child name counts once.
    pub fn build(mut read_settings: impl FnMut(&str) -> QueueSettings) -> Self {
        let mut queues = vec![Queue::new(ROOT.to_owned(), read_settings(ROOT), None)];
        let mut index_by_path = HashMap::from([(ROOT.to_owned(), 0)]);
        let mut parent_indexes = Vec::new();
        let mut stack = vec![0];
        while let Some(index) = stack.pop() {
            let (parent, first_child_index) = (&queues[index], queues.len());
            let mut children = Vec::new();
            for name in &parent.settings.child_names {
                let path = format!("{}.{name}", parent.path);
                if !index_by_path.contains_key(&path) {
                    index_by_path.insert(path.clone(), first_child_index + children.len());
                    let settings = read_settings(&path);
                    children.push(Queue::new(path, settings, Some(parent)));
                }
            }
            parent_indexes.extend((!children.is_empty()).then_some(index));
            queues.extend(children);
            queues[index].child_indexes = first_child_index..queues.len();
            stack.extend((first_child_index..queues.len()).rev());
        }
        Self { queues, index_by_path, parent_indexes, is_legacy_mode: true }
    }

    pub fn root(&self) -> &Queue {
        &self.queues[0]
    }

    pub fn get(&self, path: &str) -> Option<&Queue> {
        self.index_by_path.get(path).map(|&index| &self.queues[index])
    }

    /// The queue at `path` or, for an undeclared queue or a template, its nearest declared ancestor.
    pub fn get_nearest(&self, path: &str) -> &Queue {
        iter_ancestor_paths(path).find_map(|path| self.get(path)).unwrap_or(self.root())
    }

    /// Every queue, starting with the root.
    pub fn queues(&self) -> &[Queue] {
        &self.queues
    }

    /// Every queue but the root.
    pub fn descendants(&self) -> &[Queue] {
        &self.queues[1..]
    }

    /// The queues that accept applications.
    pub fn leaves(&self) -> impl Iterator<Item = &Queue> {
        self.queues.iter().filter(|queue| queue.is_leaf())
    }

    pub fn leaf_paths(&self) -> impl Iterator<Item = &str> {
        self.leaves().map(|leaf| leaf.path.as_str())
    }

    /// Each leaf's path, by that path and by its name: Hadoop gives an application's queue as either, by version.
    pub fn index_leaf_paths(&self) -> HashMap<&str, &str> {
        self.leaf_paths().flat_map(|path| [(get_short_name(path), path), (path, path)]).collect()
    }

    /// The queues that have children, from the root down.
    pub fn parents(&self) -> impl Iterator<Item = ParentQueue<'_>> {
        self.parent_indexes.iter().map(|&index| self.with_children(&self.queues[index]))
    }

    pub(super) fn with_children<'a>(&'a self, queue: &'a Queue) -> ParentQueue<'a> {
        ParentQueue { queue, children: &self.queues[queue.child_indexes.clone()] }
    }

    pub(super) fn get_parent(&self, path: &str) -> Option<ParentQueue<'_>> {
        Some(self.with_children(self.get(path.rsplit_once('.')?.0)?))
    }

    pub fn can_access(&self, path: &str, label: &Label) -> bool {
        self.get_nearest(path).can_access(label)
    }

    /// An undeclared queue has 0.
    pub fn get_capacity(&self, path: &str, label: &Label) -> &Capacity {
        self.get(path).map_or(&Capacity::ZERO, |queue| queue.get_capacity(label))
    }

    /// The highest queue on `path` that has no capacity on `label`.
    pub fn find_bottleneck<'a>(&self, path: &'a str, label: &Label) -> Option<&'a str> {
        iter_ancestor_paths_with_root(path).filter(|path| self.get_capacity(path, label).is_zero()).last()
    }

    /// Whether the queue may use `label`, and has capacity on it all along its path.
    pub fn has_capacity(&self, path: &str, label: &Label) -> bool {
        self.can_access(path, label) && self.find_bottleneck(path, label).is_none()
    }

    /// The stopped queues on `path`, nearest first. Any one of them rejects new applications.
    pub fn find_stopped_ancestors<'a>(&self, path: &'a str) -> impl Iterator<Item = &'a str> {
        iter_ancestor_paths_with_root(path).filter(|path| self.get(path).is_some_and(|queue| queue.settings.is_stopped))
    }
}
