//! The label that each queue gives to requests that name none.

use super::{is_preset_label, templates};
use crate::{
    emr_config::{
        LabelPlan,
        merge::{ClassificationMerger, SCHEDULER_CLASSIFICATION},
    },
    policy::Label,
    queues::{Queue, QueueConfig, format_default_label_key},
};

pub fn set_default_labels(
    merge: &mut ClassificationMerger,
    existing: &QueueConfig,
    templates: &[Queue],
    plan: &LabelPlan,
) {
    let (executor_label, policy_labels) = (plan.get_executor_label(), plan.policy.get_required_labels());
    let desired = if plan.confine_queues { executor_label.as_str() } else { "" };
    for queue in existing.tree.queues().iter().chain(templates) {
        let configured = queue.settings.default_label.as_ref().and_then(|name| name.parse::<Label>().ok());
        let Some(label) = configured.filter(|label| !label.is_default_partition() && *label != executor_label) else {
            continue;
        };
        let key = format_default_label_key(&queue.path);
        if !is_preset_label(&label) {
            if plan.confine_queues {
                merge.keep_value(SCHEDULER_CLASSIFICATION, &key, "--confine-queues leaves a label of your own");
            }
        } else if plan.confine_queues {
            merge.require_value(SCHEDULER_CLASSIFICATION, &key, desired, "--confine-queues asks for that");
        } else if !policy_labels.contains_key(&label) {
            merge.prefer_value(
                SCHEDULER_CLASSIFICATION,
                &key,
                desired,
                "no node gets that label, so work that names none waits for ever",
            );
        } else if label == plan.policy.preset.get_executor_label() {
            let reason = "that label confines that queue's executors in spite of --executors any";
            merge.prefer_value(SCHEDULER_CLASSIFICATION, &key, desired, reason);
        }
    }
    if plan.confine_queues {
        let leaf_templates = templates.iter().filter(|template| templates::creates_leaves(template));
        for queue in existing.tree.leaves().chain(leaf_templates) {
            let effective = queue.default_label();
            if effective.is_default_partition() || is_preset_label(&effective) {
                merge.set_default(SCHEDULER_CLASSIFICATION, &format_default_label_key(&queue.path), desired);
            }
        }
    }
}
