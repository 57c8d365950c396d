//! Which labels each queue may use.

use std::collections::BTreeSet;

use crate::{
    emr_config::merge::{ClassificationMerger, SCHEDULER_CLASSIFICATION},
    policy::Label,
    queues::{Queue, QueueConfig, ROOT, format_access_key, iter_ancestor_paths},
    util::text,
};

/// Adds `required_labels` to each explicit list, and gives all labels to the queues that are under no such list.
pub fn grant_access(
    merge: &mut ClassificationMerger,
    existing: &QueueConfig,
    templates: &[Queue],
    required_labels: &BTreeSet<Label>,
) {
    let tree = &existing.tree;
    // Hadoop gives the root every label, whatever it lists.
    merge.set_default(SCHEDULER_CLASSIFICATION, &format_access_key(ROOT), "*");
    for queue in tree.descendants().iter().filter(|queue| queue.accessible_labels().is_wildcard()) {
        let key = format_access_key(&queue.path);
        let is_restricted = |path: &&str| tree.get(path).and_then(get_explicit_labels).is_some();
        if queue.settings.accessible_labels.is_none() {
            merge.set_value(SCHEDULER_CLASSIFICATION, &key, "*");
        } else if let Some(ancestor) = iter_ancestor_paths(&queue.path).find(is_restricted) {
            // A child may not have more labels than its parent, so under a list it must inherit.
            merge.require_value(SCHEDULER_CLASSIFICATION, &key, "", &format!("{ancestor} lists its labels"));
        }
    }
    for queue in tree.descendants().iter().chain(templates).filter(|queue| get_explicit_labels(queue).is_some()) {
        let missing: Vec<&str> =
            required_labels.iter().filter(|label| !queue.can_access(label)).map(Label::as_str).collect();
        if missing.is_empty() {
            continue;
        }
        let (path, key) = (&queue.path, format_access_key(&queue.path));
        let list = text::join(
            merge.get_value(SCHEDULER_CLASSIFICATION, &key).as_deref().into_iter().chain(missing.iter().copied()),
            ",",
        );
        merge.warnings.push(format!("Added {} to the labels of {path}, which are now {list}.", missing.join(" and ")));
        merge.set_value(SCHEDULER_CLASSIFICATION, &key, &list);
    }
}

/// The list that the queue itself sets, unless that is `*`.
fn get_explicit_labels(queue: &Queue) -> Option<&[String]> {
    queue.settings.accessible_labels.as_deref().filter(|_| !queue.accessible_labels().is_wildcard())
}
