//! Infers which labels this cluster is meant to have, from this machine's configuration.

use std::collections::BTreeSet;

use super::LocalFiles;
use crate::{
    hadoop::{ApplicationMasterLabels, Configuration, LabelProvider, keys},
    policy::{Label, LabelPolicy, LabelSet, Preset},
};

pub struct LabelRequirements {
    pub policy: LabelPolicy,
    /// Whether any setting shows that labels are meant to be used.
    pub are_labels_intended: bool,
    /// Whether the cluster's labels fit no preset, and this machine's NodeManager does not use the gate.
    pub is_labelled_externally: bool,
    /// The labels that Hadoop's and Spark's settings give ApplicationMasters.
    pub configured_labels: ApplicationMasterLabels,
    /// From `configured_labels`, or else from the preset.
    pub application_master_label: Label,
    pub executor_label: Label,
    /// The labels that must exist.
    pub labels: LabelSet,
}

impl LabelRequirements {
    /// `known_labels` are those that the cluster has or that its queues name.
    pub(super) fn infer(
        policy: Option<LabelPolicy>,
        files: &LocalFiles,
        cluster_conf: Option<&Configuration>,
        known_labels: &BTreeSet<Label>,
    ) -> Self {
        let configured_labels = ApplicationMasterLabels::read(cluster_conf, &files.client_conf);
        let executor_label = [keys::SPARK_EXECUTOR_LABEL, keys::MAPREDUCE_TASK_LABEL]
            .iter()
            .find_map(|key| files.client_conf.get_label(key));
        let requested_labels: Vec<&Label> =
            [&configured_labels.cluster_default, &configured_labels.spark_default, &executor_label]
                .into_iter()
                .flatten()
                .collect();
        let has_gate =
            files.site.as_ref().is_ok_and(|site| matches!(site.detect_label_provider(), LabelProvider::Gate(_)));
        let are_labels_intended = !requested_labels.is_empty() || has_gate;

        let policy = policy.or_else(|| {
            let presets = Preset::infer_from_labels(known_labels.iter().chain(requested_labels.iter().copied()));
            presets.first().copied().map(LabelPolicy::from)
        });
        // A cluster with custom labels needs only those that some setting requests.
        let has_custom_labels = policy.is_none() && !(known_labels.is_empty() && requested_labels.is_empty());
        let policy = policy.unwrap_or_default();
        // EMR creates CORE on every cluster, so that label alone does not indicate the preset.
        let ignores_preset =
            has_custom_labels && !policy.get_required_labels().keys().all(|label| known_labels.contains(label));
        let filter_preset_label = |label: Label| if ignores_preset { Label::DEFAULT_PARTITION } else { label };
        let mut labels = if has_custom_labels { LabelSet::new() } else { policy.get_required_labels() };
        for label in requested_labels {
            labels.entry(label.clone()).or_default();
        }
        Self {
            application_master_label: configured_labels
                .get_effective_label()
                .unwrap_or_else(|| filter_preset_label(policy.preset.get_application_master_label())),
            executor_label: executor_label.unwrap_or_else(|| filter_preset_label(policy.preset.get_executor_label())),
            policy,
            are_labels_intended,
            is_labelled_externally: ignores_preset && !has_gate,
            configured_labels,
            labels,
        }
    }

    pub fn sends_application_masters_to_spot(&self) -> bool {
        !self.application_master_label.is_default_partition()
            && self.policy.is_spot_label(&self.application_master_label)
    }

    /// The label that ApplicationMasters get, or the preset's if the settings wrongly name a Spot label.
    pub fn get_desired_application_master_label(&self) -> Label {
        match self.sends_application_masters_to_spot() {
            true => self.policy.preset.get_application_master_label(),
            false => self.application_master_label.clone(),
        }
    }
}

/// Whether a rule can assign `label`. `PENDING` and `UNLABELLED` are only placeholders.
pub fn is_assignable(label: &Label) -> bool {
    !label.is_default_partition() && !label.is_pending() && !label.is_unlabelled()
}
