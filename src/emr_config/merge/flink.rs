//! Whether to write `flink-conf`. EMR rejects a classification that the release lacks, and emr-spark-8 has no Flink.

use super::ClassificationMerger;
use crate::emr_config::{ClusterDefinition, LabelPlan};

pub const CLASSIFICATION: &str = "flink-conf";
pub const TASK_MANAGER_LABEL_KEY: &str = "yarn.taskmanager.node-label";
/// Older Flink puts the TaskManagers there too, so the JobManager keeps the cluster's default label for ApplicationMasters.
pub const APPLICATION_LABEL_KEY: &str = "yarn.application.node-label";

/// Whether the input shows that the cluster has Flink.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlinkUsage {
    Present,
    Absent,
    /// The applications exclude Flink, and its only setting is the one that release 0.2.0 always wrote.
    StaleSetting,
}

pub fn detect_usage(definition: &ClusterDefinition, plan: &LabelPlan) -> FlinkUsage {
    let applications: Vec<&str> =
        definition.applications.iter().chain(plan.applications).map(|name| name.trim()).collect();
    let documents = [&definition.cluster].into_iter().chain(definition.groups.iter().map(|(_, group)| group));
    let classification_count =
        documents.flat_map(|document| document.list_names()).filter(|name| name.starts_with("flink-")).count();
    let has_only_our_key = definition
        .cluster
        .get_properties(CLASSIFICATION)
        .is_some_and(|properties| properties.keys().eq([TASK_MANAGER_LABEL_KEY]));
    match classification_count {
        _ if applications.iter().any(|name| name.eq_ignore_ascii_case("flink")) => FlinkUsage::Present,
        0 => FlinkUsage::Absent,
        1 if has_only_our_key && !applications.is_empty() => FlinkUsage::StaleSetting,
        _ => FlinkUsage::Present,
    }
}

pub fn remove_stale_setting(merge: &mut ClassificationMerger) {
    let reason = "the applications do not include Flink, and EMR rejects flink-conf on a release without it";
    merge.prefer_value(CLASSIFICATION, TASK_MANAGER_LABEL_KEY, "", reason);
}
