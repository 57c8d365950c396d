//! The sequence of steps that applies a plan to the user's classifications.

use super::{
    ClassificationMerger, MergeError, YARN_CLASSIFICATION,
    flink::{self, FlinkUsage},
    gate, groups,
    label_store::{self, LABEL_STORE_RISK},
    master_share, monitoring, node_attributes, settings,
};
use crate::{
    emr_config::{ClassificationDocument, ClusterDefinition, LabelPlan, queues},
    hadoop::keys,
    policy::LabelMode,
};

const MODE_CHANGE_RISK: &str = "Switching a running cluster's mode can stop its ResourceManager";

pub struct MergeOutput {
    pub document: ClassificationDocument,
    /// The values that were kept, chosen or changed.
    pub warnings: Vec<String>,
}

impl LabelPlan<'_> {
    /// Merges this plan's settings into the classifications of `definition`.
    pub fn merge_into(&self, definition: ClusterDefinition) -> Result<MergeOutput, MergeError> {
        self.validate()?;
        let flink_usage = flink::detect_usage(&definition, self);
        let has_flink = flink_usage == FlinkUsage::Present;
        let mut merge = ClassificationMerger::new(definition.cluster, self.overwrite);
        let mode = self.choose_mode(&mut merge, definition.is_launched);
        let default_labels = settings::add_settings(&mut merge, self, mode, has_flink);
        if flink_usage == FlinkUsage::StaleSetting {
            flink::remove_stale_setting(&mut merge);
        }
        node_attributes::remove_our_provider(&mut merge);
        if self.measure {
            monitoring::add_container_metrics(&mut merge);
        }
        queues::configure_queues(&mut merge, self, &default_labels)?;
        master_share::add_master_share(&mut merge, self);
        let (document, conflicts, mut warnings) = (merge.document, merge.conflicts, merge.warnings);
        if !conflicts.is_empty() {
            return Err(MergeError::Conflicts(conflicts));
        }
        warnings
            .extend(definition.json_path.map(|path| format!("This list is the new {path}; the rest is not printed.")));
        for (name, group) in definition.groups {
            warnings.extend(groups::list_override_warnings(&name, group, &document, self, mode, has_flink));
        }
        Ok(MergeOutput { document, warnings })
    }

    fn choose_mode(&self, merge: &mut ClassificationMerger, is_launched: bool) -> LabelMode {
        let existing_mode = merge
            .get_value(YARN_CLASSIFICATION, keys::LABEL_MODE)
            .and_then(|name| clap::ValueEnum::from_str(&name, true).ok());
        let remote_store = label_store::find_remote_store(merge);
        match (self.mode, existing_mode) {
            (Some(requested), Some(existing)) if requested != existing && self.overwrite => {
                gate::reset_intervals(merge, requested);
                merge.warnings.push(format!("warning: {MODE_CHANGE_RISK}: use this for a new cluster only."));
            }
            (None, Some(existing)) if existing != LabelMode::default() => merge.warnings.push(format!("Kept the file's mode, {existing}.")),
            (None, None) if is_launched && remote_store.is_none() => merge.warnings.push(format!(
                "warning: {MODE_CHANGE_RISK}, and this one has EMR's default: to reconfigure it, give --mode distributed."
            )),
            _ => {}
        }
        let chosen_mode = self.mode.or(existing_mode);
        let Some(store) = remote_store else { return chosen_mode.unwrap_or_default() };
        let cause = format!("{} is {store:?}, so {LABEL_STORE_RISK}", keys::LABEL_STORE);
        match chosen_mode {
            None => merge.warnings.push(format!(
                "Chose distributed mode: {cause}. Distributed mode writes to the store only to create a label."
            )),
            Some(LabelMode::Centralized) => merge.warnings.push(format!(
                "warning: {cause}. Centralized mode writes to the store for every node: for a new cluster, use --mode \
                 distributed or a file: store."
            )),
            Some(LabelMode::Distributed) => {}
        }
        chosen_mode.unwrap_or(LabelMode::Distributed)
    }
}
