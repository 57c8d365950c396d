//! Aggregate metrics for each label, for dashboards and autoscalers.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{ClusterSnapshot, NodeTotals, NodeVerdict, Reachability, label_evaluator::LabelEvaluator, sum_by_label};
use crate::{
    local_node::InstanceDescription,
    policy::{Label, LabelPolicy, is_reclaimable},
    yarn::{Application, ApplicationId, Node, Resources},
};

/// The placeholder for a market or another fact that no source reports.
pub const UNKNOWN_FACT: &str = "unknown";

/// `None` is a metric that could not be read.
#[derive(Clone, Debug, Default)]
pub struct LabelStatistics {
    /// By market and state.
    pub node_counts: BTreeMap<(String, String), usize>,
    pub running_totals: NodeTotals,
    pub pending: Option<Resources>,
    /// Includes ApplicationMasters.
    pub waiting_container_count: Option<i64>,
    pub waiting_application_master_count: Option<i64>,
    /// By the market of their nodes.
    pub running_application_master_counts: BTreeMap<String, usize>,
    pub leased_node_count: Option<usize>,
    pub wrong_node_count: Option<usize>,
    pub no_agent_node_count: Option<usize>,
    pub unreachable_node_count: Option<usize>,
    /// What executors hold on the ApplicationMasters' nodes. It is 0 except on the executors' label.
    pub borrowed_memory_mb: Option<i64>,
    /// Of the running nodes, excluding those that have this label only under a lease.
    unleased_total_mb: i64,
    unleased_available_mb: i64,
}

impl LabelStatistics {
    /// The memory that this label needs beyond what it has.
    ///
    /// Executors on leased nodes count here until the label's unleased nodes have enough available memory for them.
    pub fn compute_unmet_memory_mb(&self) -> Option<i64> {
        let excess_borrowed_mb = self.borrowed_memory_mb?.saturating_sub(self.unleased_available_mb).max(0);
        Some(self.pending?.memory_mb.saturating_add(excess_borrowed_mb))
    }

    /// The percentage of the unleased nodes' memory that would be available if all of the label's work ran there.
    pub fn compute_spare_percent(&self) -> Option<f64> {
        let demand_mb = self.pending?.memory_mb.saturating_add(self.borrowed_memory_mb?);
        let spare_mb = self.unleased_available_mb.saturating_sub(demand_mb).max(0);
        Some(match self.unleased_total_mb {
            0 if demand_mb == 0 => 100.0,
            total_mb => spare_mb as f64 * 100.0 / total_mb.max(1) as f64,
        })
    }

    fn add_unleased_node(&mut self, node: &Node) {
        let total_mb = node.total().memory_mb;
        let available_mb = total_mb.saturating_sub(node.used().memory_mb).max(0);
        self.unleased_total_mb = self.unleased_total_mb.saturating_add(total_mb);
        self.unleased_available_mb = self.unleased_available_mb.saturating_add(available_mb);
    }

    /// A count is unknown if the label has nodes and none of them could be evaluated for it.
    fn set_verdict_counts(&mut self, nodes: &[(NodeVerdict, Reachability)]) {
        let count_nodes = |expected| nodes.iter().filter(|(verdict, _)| *verdict == expected).count();
        let has_verdicts = nodes.is_empty() || nodes.iter().any(|(verdict, _)| *verdict != NodeVerdict::Unknown);
        let has_reachability =
            nodes.is_empty() || nodes.iter().any(|(_, reachability)| *reachability != Reachability::Unknown);
        self.leased_node_count = has_verdicts.then(|| count_nodes(NodeVerdict::Leased));
        self.wrong_node_count = has_verdicts.then(|| count_nodes(NodeVerdict::Wrong));
        self.no_agent_node_count = has_reachability.then(|| count_nodes(NodeVerdict::NoAgent));
        self.unreachable_node_count = has_reachability.then(|| count_nodes(NodeVerdict::Unreachable));
    }
}

/// An ApplicationMaster on a node that AWS can reclaim.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SpotApplicationMaster {
    pub application: ApplicationId,
    pub host: String,
}

#[derive(Clone, Debug, Default)]
pub struct ClusterStatistics {
    pub labels: BTreeMap<Label, LabelStatistics>,
    /// `None` if the applications were not loaded.
    pub spot_application_masters: Option<Vec<SpotApplicationMaster>>,
}

impl ClusterStatistics {
    /// `instances` must have an entry for the host of each node.
    pub fn new(
        snapshot: &ClusterSnapshot,
        instances: &HashMap<&str, InstanceDescription>,
        policy: &LabelPolicy,
        get_application_master_size: impl Fn(&Application) -> Option<Resources>,
    ) -> Self {
        let capacity_scheduler = snapshot.get_scheduler().filter(|scheduler| scheduler.queues.is_some());
        let pending_by_label = capacity_scheduler.map(|scheduler| &scheduler.pending_by_label);
        let requested_labels =
            pending_by_label.into_iter().flatten().filter(|(_, pending)| pending.memory_mb > 0).map(|(label, _)| label);
        let node_labels = snapshot.get_nodes().iter().map(Node::label);
        let mut statistics = Self::default();
        for label in snapshot
            .get_labels()
            .keys()
            .chain(policy.get_required_labels().keys())
            .chain(requested_labels)
            .chain(node_labels)
        {
            statistics.get_or_insert(label);
        }
        let on_demand_nodes = statistics.add_nodes(snapshot, instances, policy);
        if let Some(pending_by_label) = pending_by_label {
            let borrowed_memory_mb = compute_borrowed_memory(snapshot, &on_demand_nodes, get_application_master_size);
            statistics.add_pending(pending_by_label, policy, borrowed_memory_mb);
        }
        if let Some(applications) = snapshot.applications.get() {
            statistics.add_running_application_masters(applications, snapshot.get_nodes(), instances);
            // The scheduler's totals include hidden applications, so they can show that nothing waits.
            let is_nothing_pending = pending_by_label
                .is_some_and(|pending_by_label| pending_by_label.values().all(|pending| pending.memory_mb == 0));
            statistics.add_waiting_containers(if is_nothing_pending { &[] } else { applications }, policy);
        }
        statistics
    }

    fn get_or_insert(&mut self, label: &Label) -> &mut LabelStatistics {
        self.labels.entry(label.clone()).or_default()
    }

    /// Returns the nodes that the rules give the ApplicationMasters' label, whether leased or not.
    fn add_nodes<'a>(
        &mut self,
        snapshot: &'a ClusterSnapshot,
        instances: &HashMap<&str, InstanceDescription>,
        policy: &LabelPolicy,
    ) -> Vec<&'a Node> {
        let evaluator = LabelEvaluator::new(Some(policy), snapshot.get_labels());
        let application_master_label = policy.preset.get_application_master_label();
        let has_running_application = snapshot.get_applications().iter().any(Application::is_running);
        let (mut on_demand_nodes, mut verdicts) = (Vec::new(), BTreeMap::<&Label, Vec<_>>::new());
        for node in snapshot.get_nodes() {
            let (instance, agent) = (&instances[node.id.host.as_str()], snapshot.agents.get(node));
            let (_, verdict) = evaluator.evaluate_label(node.label(), &instance.facts, agent, has_running_application);
            verdicts.entry(node.label()).or_default().push((verdict, agent.reachability));
            let statistics = self.get_or_insert(node.label());
            let market = instance.market().unwrap_or(UNKNOWN_FACT).to_owned();
            *statistics.node_counts.entry((market, node.state.to_string())).or_default() += 1;
            let takes_application_masters = *node.label() == application_master_label;
            let is_leased = verdict == NodeVerdict::Leased
                || (agent.get_label() == Some(&application_master_label) && !takes_application_masters);
            if is_leased || takes_application_masters {
                on_demand_nodes.push(node);
            }
            if !is_leased && verdict != NodeVerdict::Unreachable && node.is_running() {
                statistics.add_unleased_node(node);
            }
        }
        for (label, totals) in sum_by_label(snapshot.get_nodes()) {
            self.get_or_insert(&label).running_totals = totals;
        }
        for (label, statistics) in &mut self.labels {
            statistics.set_verdict_counts(verdicts.get(label).map_or_default(Vec::as_slice));
        }
        on_demand_nodes
    }

    fn add_pending(
        &mut self,
        pending_by_label: &BTreeMap<Label, Resources>,
        policy: &LabelPolicy,
        borrowed_memory_mb: Option<i64>,
    ) {
        let executor_label = policy.preset.get_executor_label();
        for (label, statistics) in &mut self.labels {
            let can_borrow =
                *label == executor_label && !label.is_default_partition() && policy.fallback_after.is_some();
            statistics.pending = Some(pending_by_label.get(label).copied().unwrap_or_default());
            statistics.borrowed_memory_mb = if can_borrow { borrowed_memory_mb } else { Some(0) };
        }
    }

    fn add_running_application_masters(
        &mut self,
        applications: &[Application],
        nodes: &[Node],
        instances: &HashMap<&str, InstanceDescription>,
    ) {
        let nodes_by_address: HashMap<&str, &Node> =
            nodes.iter().map(|node| (node.web_address.as_str(), node)).collect();
        let mut on_spot = Vec::new();
        for application in applications {
            let address = application.application_master_web_address.as_deref();
            let Some(node) = address.and_then(|address| nodes_by_address.get(address)) else { continue };
            let market = instances[node.id.host.as_str()].market();
            let counts = &mut self.get_or_insert(node.label()).running_application_master_counts;
            *counts.entry(market.unwrap_or(UNKNOWN_FACT).to_owned()).or_default() += 1;
            if market.is_some_and(is_reclaimable) {
                on_spot.push(SpotApplicationMaster { application: application.id, host: node.id.host.clone() });
            }
        }
        self.spot_application_masters = Some(on_spot);
    }

    fn add_waiting_containers(&mut self, applications: &[Application], policy: &LabelPolicy) {
        if applications.iter().any(Application::is_hidden) {
            return;
        }
        let (mut application_master_counts, mut container_counts) = (HashMap::new(), HashMap::new());
        let add_count = |counts: &mut HashMap<Label, i64>, label: &Label, count: i64| {
            let sum = counts.entry(label.clone()).or_default();
            *sum = sum.saturating_add(count);
        };
        for application in applications {
            if application.is_application_master_pending() {
                let requested = application.get_pending_containers().next().map(|(label, ..)| label.clone());
                let label = requested
                    .or_else(|| application.get_application_master_label())
                    .unwrap_or_else(|| policy.preset.get_application_master_label());
                add_count(&mut application_master_counts, &label, 1);
                add_count(&mut container_counts, &label, 1);
            } else {
                for (label, _, count) in application.get_pending_containers() {
                    add_count(&mut container_counts, label, count);
                }
            }
        }
        let has_all_requests = applications
            .iter()
            .all(|application| !application.is_running() || application.get_pending_requests().is_some());
        for (label, statistics) in &mut self.labels {
            let get_count = |counts: &HashMap<Label, i64>| counts.get(label).copied().unwrap_or_default();
            statistics.waiting_application_master_count = Some(get_count(&application_master_counts));
            statistics.waiting_container_count = has_all_requests.then(|| get_count(&container_counts));
        }
    }
}

/// The memory that containers other than ApplicationMasters hold on `nodes`.
///
/// The scheduler's total for ApplicationMasters is unsuitable, since it includes activated ones that still wait.
fn compute_borrowed_memory(
    snapshot: &ClusterSnapshot,
    nodes: &[&Node],
    get_application_master_size: impl Fn(&Application) -> Option<Resources>,
) -> Option<i64> {
    let addresses: HashSet<&str> = nodes.iter().map(|node| node.web_address.as_str()).collect();
    let may_be_on_nodes = |application: &&Application| {
        application.is_hidden()
            || application.application_master_web_address.as_deref().is_some_and(|address| addresses.contains(address))
    };
    let applications = snapshot.applications.get()?.iter().filter(may_be_on_nodes);
    let application_master_total = applications.map(get_application_master_size).sum::<Option<Resources>>()?;
    Some((nodes.iter().map(|node| node.used()).sum::<Resources>() - application_master_total).memory_mb.max(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{
        SnapshotPart,
        fixtures::{NodeSpec, memory},
    };

    /// Returns the unmet memory and the spare percentage.
    fn compute_signals(pending_mb: i64, borrowed_mb: i64, total_mb: i64, available_mb: i64) -> (i64, f64) {
        let statistics = LabelStatistics {
            pending: Some(memory(pending_mb)),
            borrowed_memory_mb: Some(borrowed_mb),
            unleased_total_mb: total_mb,
            unleased_available_mb: available_mb,
            ..LabelStatistics::default()
        };
        (statistics.compute_unmet_memory_mb().unwrap(), statistics.compute_spare_percent().unwrap())
    }

    #[test]
    fn label_without_demand_is_entirely_spare() {
        assert_eq!(compute_signals(0, 0, 0, 0), (0, 100.0));
        assert_eq!(compute_signals(0, 0, 4000, 4000), (0, 100.0));
    }

    #[test]
    fn pending_memory_is_unmet() {
        assert_eq!(compute_signals(3000, 0, 0, 0), (3000, 0.0));
    }

    #[test]
    fn borrowed_memory_is_unmet_until_it_fits_on_unleased_nodes() {
        assert_eq!(compute_signals(0, 3000, 0, 0), (3000, 0.0));
        assert_eq!(compute_signals(500, 3000, 2000, 2000), (1500, 0.0));
    }

    #[test]
    fn borrowed_memory_reduces_the_spare_percentage() {
        assert_eq!(compute_signals(0, 3000, 4000, 4000), (0, 25.0));
    }

    #[test]
    fn unmet_memory_is_unknown_without_the_scheduler() {
        assert_eq!(LabelStatistics::default().compute_unmet_memory_mb(), None);
    }

    #[test]
    fn unmet_memory_saturates() {
        assert_eq!(compute_signals(i64::MAX, i64::MAX, 1, 0), (i64::MAX, 0.0));
    }

    #[test]
    fn borrowed_memory_saturates() {
        let node = NodeSpec { total: memory(i64::MAX), used: memory(i64::MAX), ..NodeSpec::default() }.build();
        let snapshot = ClusterSnapshot { applications: SnapshotPart::Loaded(Vec::new()), ..ClusterSnapshot::default() };
        assert_eq!(compute_borrowed_memory(&snapshot, &[&node, &node], |_| None), Some(i64::MAX));
    }
}
