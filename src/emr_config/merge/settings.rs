//! The properties of YARN and of each engine, apart from the queues'.

use super::{ClassificationMerger, SCHEDULER_CLASSIFICATION, YARN_CLASSIFICATION, flink, gate};
use crate::{
    emr_config::LabelPlan,
    hadoop::keys,
    policy::{Label, LabelMode, Preset},
};

const APPLICATION_MASTER_KEYS: [(&str, &str); 4] = [
    (YARN_CLASSIFICATION, keys::EMR_APPLICATION_MASTER_LABEL),
    (YARN_CLASSIFICATION, keys::APACHE_APPLICATION_MASTER_LABEL),
    ("spark-defaults", keys::SPARK_APPLICATION_MASTER_LABEL),
    ("mapred-site", keys::MAPREDUCE_APPLICATION_MASTER_LABEL),
];
const EXECUTOR_KEYS: [(&str, &str); 3] = [
    ("spark-defaults", keys::SPARK_EXECUTOR_LABEL),
    ("mapred-site", keys::MAPREDUCE_TASK_LABEL),
    (flink::CLASSIFICATION, flink::TASK_MANAGER_LABEL_KEY),
];

/// Returns the labels that applications will request by default.
pub fn add_settings(
    merge: &mut ClassificationMerger,
    plan: &LabelPlan,
    mode: LabelMode,
    has_flink: bool,
) -> Vec<Label> {
    merge.require_value(YARN_CLASSIFICATION, keys::LABELS_ENABLED, "true", "nothing works without labels");
    let reason = "--mode asks for that, but switching a running cluster's mode can stop its ResourceManager";
    let reason = if plan.mode.is_some() { reason } else { "the agent supports only centralized and distributed" };
    merge.require_value(YARN_CLASSIFICATION, keys::LABEL_MODE, &mode.to_string(), reason);
    gate::add_provider(merge, mode, plan.gate_timeout);
    if merge.get_value(YARN_CLASSIFICATION, keys::SCHEDULER).is_some_and(|class| !class.contains("CapacityScheduler")) {
        merge.require_value(
            YARN_CLASSIFICATION,
            keys::SCHEDULER,
            keys::CAPACITY_SCHEDULER,
            "only that scheduler obeys labels",
        );
    }

    let (application_master_label, executor_label) =
        (plan.policy.preset.get_application_master_label(), plan.get_executor_label());
    if plan.policy.fallback_after.is_some() && !executor_label.is_default_partition() {
        disable_async_scheduling(merge);
    }
    let mut default_labels = vec![application_master_label.clone(), executor_label.clone()];
    for (classification, key) in APPLICATION_MASTER_KEYS {
        match find_rule_label(merge, plan, classification, key).filter(|label| !plan.policy.is_spot_label(label)) {
            Some(label) => {
                merge.keep_value(classification, key, "your rules must give that label to on-demand nodes only");
                default_labels.push(label);
            }
            None => require_label(merge, plan, classification, key, &application_master_label),
        }
    }
    for (classification, key) in EXECUTOR_KEYS {
        if classification == flink::CLASSIFICATION && !has_flink {
            continue;
        }
        match find_rule_label(merge, plan, classification, key) {
            Some(label) => {
                merge.keep_value(
                    classification,
                    key,
                    "that work waits while no node has the label, since the fallback does not cover it",
                );
                default_labels.push(label);
            }
            None => require_label(merge, plan, classification, key, &executor_label),
        }
    }
    if parse_user_label(merge, flink::CLASSIFICATION, flink::APPLICATION_LABEL_KEY)
        .is_some_and(|label| plan.policy.is_spot_label(&label))
    {
        merge.require_value(
            flink::CLASSIFICATION,
            flink::APPLICATION_LABEL_KEY,
            "",
            "that label puts the JobManager on Spot",
        );
    }
    default_labels.retain(|label| !label.is_default_partition());
    default_labels
}

/// Asynchronous scheduling is the default from Hadoop 3.5, and the coordinator grants no lease under it.
fn disable_async_scheduling(merge: &mut ClassificationMerger) {
    merge.set_default(SCHEDULER_CLASSIFICATION, keys::ASYNC_SCHEDULING, "false");
    if merge
        .get_value(SCHEDULER_CLASSIFICATION, keys::ASYNC_SCHEDULING)
        .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    {
        let effect = "the fallback is off, since a label change could then corrupt the queues' counters";
        merge.keep_value(SCHEDULER_CLASSIFICATION, keys::ASYNC_SCHEDULING, effect);
    }
}

fn parse_user_label(merge: &ClassificationMerger, classification: &str, key: &str) -> Option<Label> {
    merge.get_value(classification, key)?.parse().ok()
}

/// The user's value, if it is a label that only the user's rules assign.
fn find_rule_label(merge: &ClassificationMerger, plan: &LabelPlan, classification: &str, key: &str) -> Option<Label> {
    let (label, policy) = (parse_user_label(merge, classification, key)?, plan.policy);
    let is_preset_label =
        [policy.preset.get_application_master_label(), policy.preset.get_executor_label()].contains(&label);
    (!is_preset_label && policy.rules.iter().any(|rule| rule.label == label)).then_some(label)
}

fn require_label(merge: &mut ClassificationMerger, plan: &LabelPlan, classification: &str, key: &str, label: &Label) {
    merge.require_value(
        classification,
        key,
        label.as_str(),
        &describe_label_conflict(merge, plan, classification, key),
    );
}

/// The reason that the user's label for this key is a conflict.
fn describe_label_conflict(merge: &ClassificationMerger, plan: &LabelPlan, classification: &str, key: &str) -> String {
    let user_label = parse_user_label(merge, classification, key).unwrap_or_default();
    if plan.policy.iter_possible_labels().any(|label| label == user_label) {
        return "the options put that work elsewhere".to_owned();
    }
    let assigns_label =
        |preset: &Preset| [preset.get_application_master_label(), preset.get_executor_label()].contains(&user_label);
    match [Preset::CoreTask, Preset::Market].into_iter().find(assigns_label) {
        Some(preset) => format!("no node gets that label, except under preset = \"{preset}\""),
        None => "no rule gives a node that label".to_owned(),
    }
}
