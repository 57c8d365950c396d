//! Giving every queue access to the labels and capacity on them, whatever kind of capacity its tree uses.

mod access;
mod capacities;
mod default_labels;
mod maximums;
mod templates;

use std::collections::BTreeSet;

use super::{
    LabelPlan,
    document::Properties,
    merge::{ClassificationMerger, SCHEDULER_CLASSIFICATION},
};
use crate::{
    hadoop::{Configuration, ExpansionLimitError},
    policy::{Label, Preset},
    queues::{self, ConsistencyError, HadoopVersions, QueueConfig, ROOT},
};

#[derive(Debug, thiserror::Error)]
pub enum QueueMergeError {
    #[error("{key} is a CloudFormation function, and the labels' shares depend on it: give its value")]
    UnresolvedFunction { key: String },
    #[error(transparent)]
    ExpansionLimit(#[from] ExpansionLimitError),
    #[error("{cause} (EMR gives root.default 100 unless it is set)")]
    InvalidDefaultSum { cause: String },
    #[error("the ResourceManager would refuse the merged queues: {cause}")]
    InvalidQueues { cause: String },
}

/// `default_labels` are the labels that applications request by default, which every queue needs.
pub fn configure_queues(
    merge: &mut ClassificationMerger,
    plan: &LabelPlan,
    default_labels: &[Label],
) -> Result<(), QueueMergeError> {
    let existing = parse_queues(merge)?;
    validate_default_sums(&existing)?;
    let policy_labels: BTreeSet<Label> = plan.policy.get_required_labels().into_keys().collect();
    let existing_labels = existing.list_labels_with_capacity();
    for label in existing_labels.iter().filter(|label| !policy_labels.contains(label) && !is_preset_label(label)) {
        merge.warnings.push(format!("Kept the queues' label {label}, which no node gets until a rule gives it."));
    }

    // A label of the user's rules may be restricted to some queues, provided that one can use it.
    let is_inaccessible = |label: &&Label| !existing.tree.leaves().any(|leaf| leaf.can_access(label));
    let required_labels: BTreeSet<Label> =
        default_labels.iter().chain(policy_labels.iter().filter(is_inaccessible)).cloned().collect();
    let templates = templates::find_templates(&existing);
    access::grant_access(merge, &existing, &templates, &required_labels);

    // EMR gives `root` capacity on CORE whatever the labels are, and the children must then add up there too.
    let mut labels = policy_labels;
    labels.insert(Preset::CoreTask.get_application_master_label());
    labels.extend(existing_labels.into_iter().filter(|label| merge.overwrite && is_preset_label(label)));
    let with_access = parse_queues(merge)?;
    capacities::distribute_labels(
        merge,
        &with_access.tree,
        &labels,
        &required_labels,
        &plan.policy.preset.get_application_master_label(),
    );
    templates::configure_templates(merge, &existing, &templates, &labels, plan);
    default_labels::set_default_labels(merge, &existing, &templates, plan);
    validate_merged_queues(merge)
}

/// The document's queues, on top of EMR's defaults.
fn parse_queues(merge: &mut ClassificationMerger) -> Result<QueueConfig, QueueMergeError> {
    let mut properties = Properties::from([
        (queues::format_key(ROOT, queues::CHILD_QUEUES), "default".to_owned()),
        (queues::format_key("root.default", queues::CAPACITY), "100".to_owned()),
    ]);
    // Hadoop ignores an empty value.
    properties.extend(
        merge
            .document
            .get_properties_mut(SCHEDULER_CLASSIFICATION)
            .clone()
            .into_iter()
            .filter(|(_, value)| !value.is_empty()),
    );
    let defines_tree =
        |key: &&String| [".queues", ".accessible-node-labels", "capacity"].iter().any(|suffix| key.ends_with(suffix));
    if let Some(key) =
        properties.keys().filter(defines_tree).find(|key| merge.document.is_function(SCHEDULER_CLASSIFICATION, key))
    {
        return Err(QueueMergeError::UnresolvedFunction { key: key.clone() });
    }
    let properties = Configuration::from_properties(SCHEDULER_CLASSIFICATION, properties);
    properties.validate_expansion()?;
    Ok(QueueConfig::new(properties))
}

/// The capacities on labels are derived from those on the default partition.
fn validate_default_sums(config: &QueueConfig) -> Result<(), QueueMergeError> {
    let is_default_sum = |error: &ConsistencyError| matches!(error, ConsistencyError::InvalidSum { label, .. } if label.is_default_partition());
    match config.tree.find_consistency_errors().into_iter().find(is_default_sum) {
        Some(error) => Err(QueueMergeError::InvalidDefaultSum { cause: error.to_string() }),
        None => Ok(()),
    }
}

/// Applies `doctor`'s rules for capacities. Its other rules depend on files that the document does not contain.
fn validate_merged_queues(merge: &mut ClassificationMerger) -> Result<(), QueueMergeError> {
    let merged = parse_queues(merge)?;
    for error in merged.tree.find_consistency_errors() {
        match error {
            ConsistencyError::MaximumBelowCapacity { .. } => {
                merge.warnings.push(format!("warning: {error}, which some versions of Hadoop refuse."));
            }
            _ => return Err(QueueMergeError::InvalidQueues { cause: error.to_string() }),
        }
    }
    // The Hadoop version is unknown here, and so is a variable that another file defines.
    let has_unbound_variable = |key: &String| merged.properties.find_unbound_variable(key).is_some();
    let mut errors = merged.validate_capacities().into_iter();
    match errors.find(|error| error.versions == HadoopVersions::ALL && !error.key.iter().any(has_unbound_variable)) {
        Some(error) => Err(QueueMergeError::InvalidQueues { cause: error.cause }),
        None => Ok(()),
    }
}

/// Whether an earlier run may have written the label's settings.
fn is_preset_label(label: &Label) -> bool {
    [Preset::CoreTask, Preset::Market]
        .iter()
        .any(|preset| preset.get_application_master_label() == *label || preset.get_executor_label() == *label)
}
