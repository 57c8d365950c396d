//! The probe's results, for a bug report. It includes only listed fields and settings, so that it holds no secret.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{ProbeApplication, ProbeOutcome, ProbeResults};
use crate::{
    cluster::{NodeRow, NodeVerdict},
    doctor::{CheckContext, Diagnosis, Severity, checks},
    hadoop::{LabelProvider, keys},
    policy::{Label, LabelSet},
    yarn::{ApplicationId, NodeId, NodeState, Resources},
};

const REPORTED_KEYS: [&str; 11] = [
    keys::LABELS_ENABLED,
    keys::LABEL_MODE,
    keys::EMR_APPLICATION_MASTER_LABEL,
    keys::APACHE_APPLICATION_MASTER_LABEL,
    keys::PROVIDER,
    keys::PROVIDER_PATH,
    keys::ATTRIBUTE_PROVIDER,
    keys::SCHEDULER,
    keys::HA_ENABLED,
    keys::HTTP_POLICY,
    "hadoop.security.authentication",
];

#[derive(Debug, Serialize)]
pub struct ProbeReport {
    #[serde(rename = "outcome")]
    pub outcome: &'static str,
    #[serde(rename = "version")]
    version: &'static str,
    #[serde(rename = "emr_release")]
    emr_release: Option<String>,
    #[serde(rename = "hadoop_version")]
    hadoop_version: Option<String>,
    #[serde(rename = "resource_manager")]
    resource_manager: Option<String>,
    #[serde(rename = "settings")]
    settings: BTreeMap<&'static str, String>,
    /// Each label with whether it is exclusive.
    #[serde(rename = "labels")]
    labels: Option<LabelSet>,
    #[serde(rename = "drivers")]
    pub applications: Vec<ApplicationEntry>,
    #[serde(rename = "nodes")]
    nodes: Vec<NodeEntry>,
}

#[derive(Debug, Serialize)]
pub struct ApplicationEntry {
    #[serde(rename = "application")]
    id: Option<ApplicationId>,
    #[serde(rename = "queue")]
    pub queue: String,
    #[serde(rename = "asked")]
    pub requested_label: Option<Label>,
    #[serde(rename = "expected")]
    expected_label: Label,
    #[serde(rename = "outcome")]
    pub outcome: &'static str,
    #[serde(rename = "node")]
    host: Option<String>,
    #[serde(rename = "label")]
    observed_label: Option<Label>,
    #[serde(rename = "detail")]
    pub detail: String,
}

#[derive(Debug, Serialize)]
struct NodeEntry {
    #[serde(rename = "id")]
    id: NodeId,
    #[serde(rename = "state")]
    state: NodeState,
    #[serde(rename = "label")]
    label: Label,
    #[serde(rename = "total")]
    total: Resources,
    #[serde(rename = "market")]
    market: Option<String>,
    #[serde(rename = "verdict")]
    verdict: NodeVerdict,
    #[serde(rename = "agent_version")]
    agent_version: Option<String>,
    #[serde(rename = "provider")]
    provider: Option<&'static str>,
}

impl ProbeReport {
    /// `None` without `--probe`.
    pub fn new(context: &CheckContext, diagnosis: &Diagnosis) -> Option<Self> {
        let results = context.probe.as_ref()?.as_ref().ok();
        let has_failed = diagnosis.findings.iter().any(|finding| finding.severity == Severity::Error);
        let is_complete = !diagnosis.skipped.iter().any(|skipped| checks::is_probe_check(skipped.check));
        let get_setting = |key| Some((key, context.get_cluster_conf().ok()?.get(key)?));
        Some(Self {
            outcome: format_outcome(if has_failed { Some(false) } else { is_complete.then_some(true) }),
            version: env!("CARGO_PKG_VERSION"),
            emr_release: context.files.emr.release_label.clone(),
            hadoop_version: context.get_live_version().map(str::to_owned),
            resource_manager: results.map(|results| results.address.clone()),
            settings: REPORTED_KEYS.into_iter().filter_map(get_setting).collect(),
            labels: context.get_labels().ok().cloned(),
            applications: results.iter().flat_map(|results| &results.applications).map(ApplicationEntry::new).collect(),
            nodes: results.map_or_default(build_node_entries),
        })
    }
}

impl ApplicationEntry {
    fn new(application: &ProbeApplication) -> Self {
        let observed_label = match &application.outcome {
            ProbeOutcome::Placed { label, .. } => label.clone(),
            _ => None,
        };
        Self {
            id: application.id,
            queue: application.request.queue.clone(),
            requested_label: application.request.label.clone(),
            expected_label: application.request.expected_label.clone(),
            outcome: format_outcome(application.has_passed()),
            host: application.get_host().map(str::to_owned),
            observed_label,
            detail: application.describe_outcome(),
        }
    }
}

fn format_outcome(has_passed: Option<bool>) -> &'static str {
    has_passed.map_or("inconclusive", |has_passed| if has_passed { "passed" } else { "failed" })
}

fn format_provider(provider: &LabelProvider) -> &'static str {
    match provider {
        LabelProvider::Gate(_) => "ours",
        LabelProvider::None => "none",
        LabelProvider::OtherScript(_) | LabelProvider::Other => "other",
    }
}

fn build_node_entries(results: &ProbeResults) -> Vec<NodeEntry> {
    let providers: HashMap<String, &str> = results
        .providers
        .iter()
        .filter_map(|(id, provider)| Some((id.to_string(), format_provider(provider.as_ref().ok()?))))
        .collect();
    let to_entry = |row: &NodeRow| NodeEntry {
        id: row.id.clone(),
        state: row.state.clone(),
        label: row.label.clone(),
        total: row.total,
        market: row.market.clone(),
        verdict: row.verdict,
        agent_version: row.agent.as_ref().and_then(|agent| agent.version.clone()),
        provider: providers.get(&row.id.to_string()).copied(),
    };
    results.node_report.iter().flat_map(|report| &report.nodes).map(to_entry).collect()
}
