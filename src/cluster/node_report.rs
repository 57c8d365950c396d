//! Each node's state, instance and agent, with its observed and expected labels.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{
    AgentRecord, ApplicationSelection, ClusterSnapshot, NodeTotals, NodeVerdict, Reachability, SnapshotOptions,
    UNKNOWN_FACT, instances::describe_hosts, label_evaluator::LabelEvaluator, sum_by_label, totals::sum_by_key,
};
use crate::{
    config::Locations,
    local_node::{InstanceDescription, SpotNotice},
    policy::{Fact, Label, LabelPolicy},
    util::text,
    yarn::{Application, Node, NodeId, NodeState, NodeUtilization, Resources},
};

/// For a note on differences between agents.
const MAX_LISTED_VALUES: usize = 5;

#[derive(Debug, Serialize)]
pub struct NodeRow {
    #[serde(rename = "id")]
    pub id: NodeId,
    #[serde(rename = "state")]
    pub state: NodeState,
    #[serde(rename = "health_report")]
    pub health_report: Option<String>,
    #[serde(rename = "label")]
    pub label: Label,
    #[serde(rename = "used")]
    pub used: Resources,
    #[serde(rename = "total")]
    pub total: Resources,
    #[serde(rename = "measured")]
    pub measured: Option<NodeUtilization>,
    /// `None` if some application is hidden from the caller.
    #[serde(rename = "masters")]
    pub application_master_count: Option<usize>,
    #[serde(rename = "instance_id")]
    pub instance_id: Option<String>,
    #[serde(rename = "instance_type")]
    pub instance_type: Option<String>,
    #[serde(rename = "market")]
    pub market: Option<String>,
    #[serde(rename = "agent")]
    pub agent: Option<AgentRow>,
    #[serde(rename = "spot_notice")]
    pub spot_notice: Option<SpotNotice>,
    #[serde(rename = "expected")]
    pub expected_label: Option<Label>,
    #[serde(rename = "verdict")]
    pub verdict: NodeVerdict,
}

#[derive(Debug, Serialize)]
pub struct AgentRow {
    #[serde(rename = "running")]
    pub is_running: bool,
    #[serde(rename = "version")]
    pub version: Option<String>,
    #[serde(rename = "config")]
    pub config_digest: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct NodeReport {
    #[serde(rename = "nodes")]
    pub nodes: Vec<NodeRow>,
    #[serde(rename = "labels")]
    pub labels: BTreeMap<Label, NodeTotals>,
    #[serde(rename = "markets")]
    pub markets: BTreeMap<String, NodeTotals>,
    /// The number of nodes whose label differs from the expected one, excluding leased nodes.
    #[serde(rename = "would_move")]
    pub relabel_count: usize,
    /// Assumptions, differences between agents, and failed lookups.
    #[serde(rename = "notes")]
    pub notes: Vec<String>,
}

/// A node, with the instance that its agent and EC2 describe.
struct NodeDescription<'a> {
    node: &'a Node,
    instance: InstanceDescription,
    agent: &'a AgentRecord,
}

impl NodeReport {
    /// The parts of a snapshot that `build` needs.
    pub fn get_snapshot_options(status_port: u16) -> SnapshotOptions<'static> {
        SnapshotOptions {
            applications: Some(ApplicationSelection::Placed),
            reads_labels: true,
            status_port,
            probes_agents: true,
            ..SnapshotOptions::default()
        }
    }

    /// Without a `policy`, nodes are evaluated under the presets that the cluster's labels imply.
    pub async fn build(
        snapshot: &ClusterSnapshot,
        locations: &Locations,
        policy: Option<&LabelPolicy>,
        queries_ec2: bool,
    ) -> Self {
        let (evaluator, agents) = (LabelEvaluator::new(policy, snapshot.get_labels()), &snapshot.agents);
        let describe_node =
            |node| NodeDescription { node, instance: agents.get_instance(node), agent: agents.get(node) };
        let mut sorted_nodes = Vec::from_iter(snapshot.get_nodes());
        sorted_nodes.sort_unstable_by(|left, right| left.id.cmp(&right.id));
        let mut nodes: Vec<NodeDescription> = sorted_nodes.into_iter().map(describe_node).collect();

        let mut notes = Vec::new();
        if nodes.is_empty() || nodes.iter().any(|node| evaluator.get_reported_label(node.agent).is_none()) {
            notes.extend(evaluator.describe_assumption());
        }
        if queries_ec2 {
            notes.extend(fetch_missing_facts(&mut nodes, &evaluator, locations).await);
        }
        notes.extend(describe_differences(&nodes, "versions", |agent| Some(&agent.status.as_ref()?.version)));
        notes.extend(describe_differences(&nodes, "rules", AgentRecord::get_config_digest));
        if agents.coordinator.as_ref().is_some_and(|coordinator| coordinator.is_isolated) {
            notes.push("no node answers the primary's agent, so their health is unknown: check its network".to_owned());
        }
        let markets = sum_by_key(nodes.iter().map(|node| (node.instance.market().unwrap_or(UNKNOWN_FACT), node.node)));
        let nodes = build_rows(nodes, snapshot.get_applications(), &evaluator);
        let relabel_count = nodes.iter().filter(|node| node.needs_relabel()).count();
        Self { nodes, labels: sum_by_label(snapshot.get_nodes()), markets, relabel_count, notes }
    }

    /// Says how many nodes would change label under the policy that this report was built with.
    pub fn describe_relabeling(&self) -> String {
        let summary = format!("{} of {} would move", self.relabel_count, text::format_count(self.nodes.len(), "node"));
        match self.nodes.iter().filter(|node| node.expected_label.is_none() && !node.needs_relabel()).count() {
            0 => summary,
            unknown_count => format!("{summary}, and {unknown_count} cannot be evaluated"),
        }
    }
}

impl AgentRow {
    fn from_record(agent: &AgentRecord) -> Option<Self> {
        (agent.status.is_some() || agent.reachability == Reachability::NoAgent).then(|| Self {
            is_running: agent.reachability == Reachability::Running,
            version: agent.status.as_ref().map(|status| status.version.to_string()),
            config_digest: agent.get_config_digest().map(str::to_owned),
        })
    }
}

impl NodeRow {
    /// Whether the expected label is known and the observed one does not satisfy it.
    pub fn has_unexpected_label(&self) -> bool {
        self.expected_label.as_ref().is_some_and(|expected| !self.label.satisfies(expected))
    }

    fn needs_relabel(&self) -> bool {
        self.verdict == NodeVerdict::Wrong || (self.has_unexpected_label() && self.verdict != NodeVerdict::Leased)
    }
}

fn build_rows(nodes: Vec<NodeDescription>, applications: &[Application], evaluator: &LabelEvaluator) -> Vec<NodeRow> {
    let mut application_master_counts = HashMap::<&str, usize>::new();
    for address in applications.iter().filter_map(|application| application.application_master_web_address.as_deref()) {
        *application_master_counts.entry(address).or_default() += 1;
    }
    let are_all_visible = !applications.iter().any(Application::is_hidden);
    let has_running_application = applications.iter().any(Application::is_running);
    let to_row = |NodeDescription { node, instance, agent }| {
        let (expected_label, verdict) =
            evaluator.evaluate_label(node.label(), &instance.facts, agent, has_running_application);
        NodeRow {
            id: node.id.clone(),
            state: node.state.clone(),
            health_report: Some(&node.health_report).filter(|report| !report.is_empty()).cloned(),
            label: node.label().clone(),
            used: node.used(),
            total: node.total(),
            measured: node.utilization,
            application_master_count: are_all_visible
                .then(|| application_master_counts.get(node.web_address.as_str()).copied().unwrap_or_default()),
            instance_type: instance.facts.get(Fact::InstanceType).map(str::to_owned),
            market: instance.market().map(str::to_owned),
            instance_id: instance.id,
            agent: AgentRow::from_record(agent),
            spot_notice: agent.status.as_ref().and_then(|status| status.spot_notice.clone()),
            expected_label,
            verdict,
        }
    };
    nodes.into_iter().map(to_row).collect()
}

/// Queries EC2 for the nodes that no agent fully describes. Returns a note if some remain incomplete.
async fn fetch_missing_facts(
    nodes: &mut [NodeDescription<'_>],
    evaluator: &LabelEvaluator,
    locations: &Locations,
) -> Option<String> {
    let is_incomplete = |NodeDescription { instance, agent, .. }: &NodeDescription| {
        instance.market().is_none() || instance.id.is_none() || evaluator.needs_more_facts(&instance.facts, agent)
    };
    let incomplete_nodes: Vec<&mut NodeDescription> = nodes.iter_mut().filter(|node| is_incomplete(node)).collect();
    let hosts: Vec<&str> = incomplete_nodes.iter().map(|description| description.node.id.host.as_str()).collect();
    let instances = match describe_hosts(locations, &hosts).await {
        Ok(instances) => instances,
        Err(error) => {
            let count = text::format_count(hosts.len(), "node");
            return Some(format!("no agent fully describes {count}, and the EC2 API cannot be queried: {error}"));
        }
    };
    let mut unmatched_count = 0;
    for description in incomplete_nodes {
        match instances.get(&description.node.id.host) {
            Some(instance) => description.instance.merge(instance.clone()),
            None => unmatched_count += 1,
        }
    }
    (unmatched_count > 0).then(|| {
        let count = text::format_count(unmatched_count, "node");
        format!("this AWS account and region have no single running instance for {count}")
    })
}

/// Returns a note if the agents do not all report the same value. The rarest values are listed first.
fn describe_differences(
    nodes: &[NodeDescription],
    property_name: &str,
    get_value: fn(&AgentRecord) -> Option<&str>,
) -> Option<String> {
    let mut groups = BTreeMap::<&str, (usize, &NodeId)>::new();
    for (value, node_id) in nodes.iter().filter_map(|node| Some((get_value(node.agent)?, &node.node.id))) {
        groups.entry(value).or_insert((0, node_id)).0 += 1;
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (count, _))| *count);
    let examples = groups.iter().take(MAX_LISTED_VALUES).map(|(value, (count, node_id))| {
        format!("{value} on {}, such as {node_id}", text::format_count(*count, "node"))
    });
    (groups.len() > 1)
        .then(|| format!("the agents' {property_name} differ in {} ways: {}", groups.len(), text::join(examples, "; ")))
}
