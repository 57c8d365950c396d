//! Automatic scaling on a label: the CloudWatch metrics, and the EMR policy whose alarms read them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    aws::{CLOUDWATCH_NAMESPACE, CLUSTER_DIMENSION, MetricDatum},
    cluster::{ClusterStatistics, LabelStatistics},
    policy::{Label, LabelPolicy},
};

/// CloudWatch's limits. Exceeding either fails the whole call.
const MAX_METRICS_PER_CALL: usize = 1000;
const MAX_METRIC_NAME_LENGTH: usize = 255;
/// EMR takes about five minutes to provision a node, so a rule must not trigger again sooner.
const COOLDOWN_DELAY: Duration = Duration::from_mins(5);
const ALARM_INTERVAL: Duration = Duration::from_mins(5);
const MAX_NODE_COUNT: u32 = 20;

struct ScalingMetric {
    name: &'static str,
    /// A value of CloudWatch's enum `StandardUnit`.
    cloudwatch_unit: &'static str,
    /// The same unit in EMR's enum `Unit`, whose names differ.
    emr_unit: &'static str,
    get_value: fn(&LabelStatistics) -> Option<f64>,
}

const PENDING_MEMORY: ScalingMetric = ScalingMetric {
    name: "PendingMemory",
    cloudwatch_unit: "Megabytes",
    emr_unit: "MEGA_BYTES",
    get_value: |metrics| metrics.compute_unmet_memory_mb().map(|memory_mb| memory_mb as f64),
};
const SPARE_MEMORY: ScalingMetric = ScalingMetric {
    name: "SpareMemory",
    cloudwatch_unit: "Percent",
    emr_unit: "PERCENT",
    get_value: LabelStatistics::compute_spare_percent,
};
const SCALING_METRICS: [ScalingMetric; 2] = [PENDING_MEMORY, SPARE_MEMORY];

impl ScalingMetric {
    /// The label is in the name, since AWS documents a policy's alarms with no dimension but the cluster.
    fn format_name(&self, label: &Label) -> String {
        format!("{}.{label}", self.name)
    }
}

struct ScalingRule {
    name: &'static str,
    node_count_change: i32,
    metric: ScalingMetric,
    threshold: u32,
    evaluation_periods: u32,
}

const SCALING_RULES: [ScalingRule; 2] = [
    ScalingRule { name: "grow", node_count_change: 2, metric: PENDING_MEMORY, threshold: 0, evaluation_periods: 1 },
    ScalingRule { name: "shrink", node_count_change: -1, metric: SPARE_MEMORY, threshold: 75, evaluation_periods: 3 },
];

impl ScalingRule {
    fn to_json(&self, label: &Label) -> Value {
        json!({
            "Name": format!("{}-{label}", self.name),
            "Action": {"SimpleScalingPolicyConfiguration": {
                "AdjustmentType": "CHANGE_IN_CAPACITY",
                "ScalingAdjustment": self.node_count_change,
                "CoolDown": COOLDOWN_DELAY.as_secs(),
            }},
            "Trigger": {"CloudWatchAlarmDefinition": {
                "Namespace": CLOUDWATCH_NAMESPACE,
                "MetricName": self.metric.format_name(label),
                "Unit": self.metric.emr_unit,
                "Dimensions": [{"Key": CLUSTER_DIMENSION, "Value": "${emr.clusterId}"}],
                // A burst shorter than one period must not trigger the rule.
                "Statistic": "MINIMUM",
                "ComparisonOperator": "GREATER_THAN",
                "Threshold": self.threshold,
                "Period": ALARM_INTERVAL.as_secs(),
                "EvaluationPeriods": self.evaluation_periods,
            }},
        })
    }
}

/// The labels whose metrics fit in one CloudWatch call.
pub fn list_published_labels(policy: &LabelPolicy) -> impl Iterator<Item = Label> {
    let has_valid_name = |label: &Label| PENDING_MEMORY.format_name(label).len() <= MAX_METRIC_NAME_LENGTH;
    policy.get_required_labels().into_keys().filter(has_valid_name).take(MAX_METRICS_PER_CALL / SCALING_METRICS.len())
}

/// A metric with no known value is omitted, so that no alarm acts on it.
pub fn build_metric_data(cluster_metrics: &ClusterStatistics, policy: &LabelPolicy) -> Vec<MetricDatum> {
    let build_datum = |label: &Label, metric: ScalingMetric| {
        let value = (metric.get_value)(cluster_metrics.labels.get(label)?)?;
        Some(MetricDatum { name: metric.format_name(label), unit: metric.cloudwatch_unit.to_owned(), value })
    };
    let build_label_data = |label| SCALING_METRICS.map(|metric| build_datum(&label, metric));
    list_published_labels(policy).flat_map(build_label_data).flatten().collect()
}

/// The document for `aws emr put-auto-scaling-policy`. The ApplicationMasters' label keeps at least one node.
pub fn build_scaling_policy(label: &Label, policy: &LabelPolicy) -> Value {
    json!({
        "Constraints": {"MinCapacity": u8::from(*label == policy.preset.get_application_master_label()), "MaxCapacity": MAX_NODE_COUNT},
        "Rules": SCALING_RULES.map(|rule| rule.to_json(label)),
    })
}
