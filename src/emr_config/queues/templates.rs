//! Queues that the scheduler creates on demand, which take their settings from templates.
//!
//! A template's path is the one that Hadoop reads: like that of a queue below the parent.

use std::collections::BTreeSet;

use super::maximums;
use crate::{
    emr_config::{
        LabelPlan,
        merge::{ClassificationMerger, SCHEDULER_CLASSIFICATION, master_share},
    },
    policy::Label,
    queues::{
        Capacity, MAXIMUM_AM_RESOURCE_PERCENT, PREFIX, Queue, QueueConfig, format_capacity_key, format_key,
        iter_ancestor_paths_with_root,
    },
};

/// The only template of a parent with `auto-create-child-queue.enabled`.
const MANAGED_SUFFIX: &str = ".leaf-queue-template";
/// The templates of a parent with `auto-queue-creation-v2.enabled`. The first is the default for the other two.
const FLEXIBLE_SUFFIX: &str = ".auto-queue-creation-v2.template";
const FLEXIBLE_LEAF_SUFFIX: &str = ".auto-queue-creation-v2.leaf-template";
const FLEXIBLE_PARENT_SUFFIX: &str = ".auto-queue-creation-v2.parent-template";

/// The templates that have settings, and the empty ones of parents that create queues.
pub fn find_templates(config: &QueueConfig) -> Vec<Queue> {
    let configured_paths = config.properties.keys_with_prefix(PREFIX).filter_map(|key| {
        let suffixes = [MANAGED_SUFFIX, FLEXIBLE_SUFFIX, FLEXIBLE_LEAF_SUFFIX, FLEXIBLE_PARENT_SUFFIX];
        let end = suffixes.iter().find_map(|suffix| Some(key.find(suffix)? + suffix.len()))?;
        Some(key[..end].to_owned())
    });
    let implicit_paths = find_flexible_parents(config).map(|parent| format!("{parent}{FLEXIBLE_SUFFIX}"));
    let paths: BTreeSet<String> = configured_paths.chain(implicit_paths).collect();
    paths.iter().map(|path| config.read_template(path)).collect()
}

pub fn creates_leaves(template: &Queue) -> bool {
    !template.path.ends_with(FLEXIBLE_PARENT_SUFFIX)
}

pub fn configure_templates(
    merge: &mut ClassificationMerger,
    existing: &QueueConfig,
    templates: &[Queue],
    labels: &BTreeSet<Label>,
    plan: &LabelPlan,
) {
    for template in templates {
        labels.iter().for_each(|label| copy_default_capacity(merge, template, label));
    }
    for parent in find_flexible_parents(existing) {
        set_flexible_capacities(merge, existing, parent, labels);
        if !plan.is_strict_split() {
            limit_application_masters(merge, existing, parent, plan);
        }
        merge.warnings.push(format!(
            "Queues created directly under {parent} get shares of the labels. Hadoop gives none to those created a \
             level deeper: declare their parents."
        ));
    }
}

fn copy_default_capacity(merge: &mut ClassificationMerger, template: &Queue, label: &Label) {
    let Some(capacity) = template.get_configured_capacity(&Label::DEFAULT_PARTITION) else { return };
    let key = format_capacity_key(&template.path, label);
    match template.get_configured_capacity(label) {
        Some(existing)
            if existing.is_absolute() == capacity.is_absolute() && existing.is_weight() == capacity.is_weight() => {}
        Some(_) => merge.require_value(
            SCHEDULER_CLASSIFICATION,
            &key,
            &capacity.to_string(),
            "a template has one kind of capacity",
        ),
        None => {
            merge.set_value(SCHEDULER_CLASSIFICATION, &key, &capacity.to_string());
            maximums::copy_maximum(merge, template, label, capacity);
        }
    }
}

/// A created queue gets only the labels that its parent's template names, without wildcards.
fn set_flexible_capacities(
    merge: &mut ClassificationMerger,
    existing: &QueueConfig,
    parent: &str,
    labels: &BTreeSet<Label>,
) {
    let templates: Vec<Queue> =
        list_patterns(parent).map(|pattern| existing.read_template(&format!("{pattern}{FLEXIBLE_SUFFIX}"))).collect();
    let find_capacity = |label: &Label| templates.iter().find_map(|template| template.get_configured_capacity(label));
    for label in labels {
        let capacity =
            find_capacity(label).or(find_capacity(&Label::DEFAULT_PARTITION)).unwrap_or(&Capacity::Weight(1.0));
        let key = format_capacity_key(&format!("{parent}{FLEXIBLE_SUFFIX}"), label);
        merge.set_default(SCHEDULER_CLASSIFICATION, &key, &capacity.to_string());
    }
}

/// Hadoop lets ApplicationMasters fill a created queue, whatever the global `maximum-am-resource-percent` is.
fn limit_application_masters(merge: &mut ClassificationMerger, existing: &QueueConfig, parent: &str, plan: &LabelPlan) {
    let format_limit_key = |path: &str, suffix| format_key(&format!("{path}{suffix}"), MAXIMUM_AM_RESOURCE_PERCENT);
    let has_limit = |pattern: String| {
        [FLEXIBLE_SUFFIX, FLEXIBLE_LEAF_SUFFIX]
            .into_iter()
            .any(|suffix| existing.properties.get(&format_limit_key(&pattern, suffix)).is_some())
    };
    if !list_patterns(parent).any(has_limit) {
        merge.set_value(
            SCHEDULER_CLASSIFICATION,
            &format_limit_key(parent, FLEXIBLE_LEAF_SUFFIX),
            &master_share::format_master_share(plan),
        );
    }
}

fn find_flexible_parents(config: &QueueConfig) -> impl Iterator<Item = &str> {
    config.tree.queues().iter().map(|queue| queue.path.as_str()).filter(|path| config.has_flexible_auto_creation(path))
}

/// The paths whose templates apply to a parent, most specific first: `root.a.b`, `root.a.*`, `root.*.*`.
fn list_patterns(parent: &str) -> impl Iterator<Item = String> {
    let ancestors = iter_ancestor_paths_with_root(parent).enumerate();
    ancestors.map(|(wildcard_count, path)| format!("{path}{}", ".*".repeat(wildcard_count)))
}
