//! Building the queue tree from the properties of `capacity-scheduler.xml` or of its EMR classification.

use std::{collections::BTreeSet, path::Path};

use super::{
    CAPACITY, CHILD_QUEUES, Capacity, GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT, LABEL_INFIX, LEAF_QUEUE_TEMPLATE,
    MAXIMUM_AM_RESOURCE_PERCENT, PREFIX, PartitionCapacity, Queue, QueueSettings, QueueTree, STATE, format_access_key,
    format_capacity_key, format_default_label_key, format_key, format_label_key, format_maximum_capacity_key,
};
use crate::{
    hadoop::{self, Configuration},
    policy::Label,
};

/// Hadoop's default for `maximum-am-resource-percent`.
pub const DEFAULT_AM_RESOURCE_PERCENT: f64 = 0.1;

/// The scheduler's properties, and the tree that they declare.
#[derive(Debug)]
pub struct QueueConfig {
    pub properties: Configuration,
    pub tree: QueueTree,
}

impl QueueConfig {
    /// Reads `capacity-scheduler.xml` in `directory` on top of `properties`, which every YARN process reads first.
    pub fn load(directory: &Path, mut properties: Configuration) -> Result<Self, hadoop::Error> {
        properties.load_file(directory, "capacity-scheduler.xml")?;
        Ok(Self::new(properties))
    }

    pub fn new(properties: Configuration) -> Self {
        let mut tree = QueueTree::build(|path| read_settings(&properties, path));
        let legacy_mode = properties.get(&format!("{PREFIX}legacy-queue-mode.enabled"));
        tree.is_legacy_mode = !legacy_mode.is_some_and(|value| value.eq_ignore_ascii_case("false"));
        Self { properties, tree }
    }

    /// The queue that the scheduler would create from the template at `path`.
    pub fn read_template(&self, path: &str) -> Queue {
        Queue::new(path.to_owned(), read_settings(&self.properties, path), Some(self.tree.get_nearest(path)))
    }

    /// Each path that has a capacity key for a label, with that label. Includes templates and undeclared queues.
    pub(super) fn list_label_capacity_keys(&self) -> impl Iterator<Item = (&str, Label)> {
        self.properties.keys_with_prefix(PREFIX).filter_map(|key| {
            let (path, label) = key.strip_suffix(CAPACITY)?.strip_suffix('.')?.split_once(LABEL_INFIX)?;
            Some((path, label.parse().ok()?))
        })
    }

    /// The labels that have a capacity key.
    pub fn list_labels_with_capacity(&self) -> BTreeSet<Label> {
        self.list_label_capacity_keys().map(|(_, label)| label).collect()
    }

    /// The labels that have a capacity key, or that a queue lists.
    pub fn list_referenced_labels(&self) -> BTreeSet<Label> {
        let lists = self.tree.descendants().iter().flat_map(|queue| &queue.settings.accessible_labels);
        lists.flatten().filter_map(|name| name.parse().ok()).chain(self.list_labels_with_capacity()).collect()
    }

    /// Whether the queue may create children at any depth, which Hadoop supports from 3.4.
    pub fn has_flexible_auto_creation(&self, path: &str) -> bool {
        self.properties.is_true(&format_key(path, "auto-queue-creation-v2.enabled"))
    }

    /// Whether the queue creates leaves from its `leaf-queue-template`.
    pub(super) fn is_managed_parent(&self, path: &str) -> bool {
        self.properties.is_true(&format_key(path, "auto-create-child-queue.enabled"))
    }

    /// The effective `maximum-am-resource-percent` of a queue on `label`, with the key that sets it.
    pub fn resolve_am_resource_percent(&self, path: &str, label: &Label) -> (String, f64) {
        let global_key = || GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT.to_owned();
        let [label_key, queue_key] =
            [label, &Label::DEFAULT_PARTITION].map(|label| format_label_key(path, label, MAXIMUM_AM_RESOURCE_PERCENT));
        [label_key, queue_key, global_key()]
            .into_iter()
            .find_map(|key| self.properties.get_number(&key).map(|fraction| (key, fraction)))
            .unwrap_or_else(|| (global_key(), DEFAULT_AM_RESOURCE_PERCENT))
    }
}

fn read_settings(properties: &Configuration, path: &str) -> QueueSettings {
    let read_capacity = |key: String| properties.get(&key).map(|text| Capacity::parse(&text));
    let read_partition = |label: Label| {
        let capacity = read_capacity(format_capacity_key(path, &label));
        let maximum = read_capacity(format_maximum_capacity_key(path, &label));
        (label, PartitionCapacity { capacity, maximum })
    };
    let template_path = format!("{path}.{LEAF_QUEUE_TEMPLATE}");
    let read_template_capacity =
        |label: Label| read_capacity(format_capacity_key(&template_path, &label)).map(|capacity| (label, capacity));
    let access_key = format_access_key(path);
    QueueSettings {
        child_names: properties.get_list(&format_key(path, CHILD_QUEUES)),
        // A blank value differs from an absent one in both of these.
        accessible_labels: properties.get_untrimmed(&access_key).map(|_| properties.get_list(&access_key)),
        default_label: properties.get_untrimmed(&format_default_label_key(path)).map(|name| name.trim().to_owned()),
        is_stopped: properties.get(&format_key(path, STATE)).is_some_and(|state| is_stopped_state(&state)),
        partitions: list_partitions(properties, path).into_iter().map(read_partition).collect(),
        leaf_template: list_partitions(properties, &template_path)
            .into_iter()
            .filter_map(read_template_capacity)
            .collect(),
        allows_zero_sum: properties.is_true(&format_key(path, "allow-zero-capacity-sum")),
    }
}

/// The default partition, and each label that a key of the queue names.
fn list_partitions(properties: &Configuration, path: &str) -> BTreeSet<Label> {
    let prefix = format!("{PREFIX}{path}{LABEL_INFIX}");
    let labels = properties.keys_with_prefix(&prefix).filter_map(|suffix| suffix.split_once('.')?.0.parse().ok());
    labels.chain([Label::DEFAULT_PARTITION]).collect()
}

/// A stopped queue is DRAINING while it still has applications.
pub fn is_stopped_state(state: &str) -> bool {
    ["STOPPED", "DRAINING"].iter().any(|name| state.eq_ignore_ascii_case(name))
}
