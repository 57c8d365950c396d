//! The classifications of instance groups and fleets, which override the cluster's.

use super::{
    ClassificationMerger, SCHEDULER_CLASSIFICATION, YARN_CLASSIFICATION, gate,
    node_attributes::{self, ATTRIBUTE_RISK},
    settings,
};
use crate::{
    emr_config::{ClassificationDocument, LabelPlan},
    hadoop::keys,
    policy::LabelMode,
    queues::MAXIMUM_AM_RESOURCE_PERCENT,
};

/// One warning for each of a group's values that would override a required value of `cluster`.
pub fn list_override_warnings(
    name: &str,
    group: ClassificationDocument,
    cluster: &ClassificationDocument,
    plan: &LabelPlan,
    mode: LabelMode,
    has_flink: bool,
) -> Vec<String> {
    let mut merge = ClassificationMerger::new(group, false);
    settings::add_settings(&mut merge, plan, mode, has_flink);
    if merge
        .get_value(YARN_CLASSIFICATION, keys::PROVIDER_TIMEOUT)
        .is_some_and(|value| value.parse().is_ok_and(|timeout: i64| timeout > 0))
    {
        merge.require_value(YARN_CLASSIFICATION, keys::PROVIDER_TIMEOUT, "0", gate::TIMEOUT_RISK);
    }
    if node_attributes::has_our_provider(&merge) {
        merge.require_value(YARN_CLASSIFICATION, keys::ATTRIBUTE_PROVIDER, "", ATTRIBUTE_RISK);
    }
    let is_queue_structure_key = |key: &str| {
        key.contains(".accessible-node-labels")
            || [".queues", ".default-node-label-expression", MAXIMUM_AM_RESOURCE_PERCENT]
                .iter()
                .any(|suffix| key.ends_with(suffix))
    };
    for (key, value) in merge.document.get_properties(SCHEDULER_CLASSIFICATION).into_iter().flatten() {
        if is_queue_structure_key(key) && cluster.get(SCHEDULER_CLASSIFICATION, key) != Some(value.trim()) {
            merge.conflicts.push(format!("{key} in {SCHEDULER_CLASSIFICATION} is {value:?}, unlike the cluster's"));
        }
    }
    let format_warning =
        |conflict| format!("warning: remove this from {name}, whose settings override the cluster's: {conflict}");
    merge.conflicts.iter().map(format_warning).collect()
}
