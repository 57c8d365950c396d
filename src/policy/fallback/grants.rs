//! Choosing the nodes for the executors that wait.

use std::time::Duration;

use super::{
    FallbackApplication, FallbackNode, FallbackSnapshot, LeaseDecisions, get_grant, is_leased, masters::MasterDemand,
    shortage::SpotSupply, snapshot::sum_memory,
};
use crate::policy::{LeaseGrant, LeaseReason, Resources};

/// How long executors wait before an on-demand task node takes them, unless `fallback_after` is shorter.
const TASK_NODE_DELAY: Duration = Duration::from_secs(30);

pub struct UnplacedRequest<'a> {
    application: &'a FallbackApplication,
    size: Resources,
    count: i64,
    /// Whether this plan has found a node for one of its containers.
    is_served: bool,
}

/// The requests that fit no node with the executors' label.
///
/// One that does fit is about to start, or is held by a limit of its queue. Neither needs a lease.
pub fn find_unplaced_requests<'a>(
    snapshot: &'a FallbackSnapshot,
    decisions: &LeaseDecisions,
) -> Vec<UnplacedRequest<'a>> {
    let free: Vec<Resources> = iter_executor_nodes(snapshot, decisions).map(FallbackNode::get_free).collect();
    let requests = snapshot.applications.iter().flat_map(|application| {
        let requests = application.requests.iter();
        requests.map(move |&(size, count)| UnplacedRequest { application, size, count, is_served: false })
    });
    requests.filter(|request| !free.iter().any(|free| snapshot.fits(request.size, *free))).collect()
}

pub fn grant_leases(
    snapshot: &FallbackSnapshot,
    mut requests: Vec<UnplacedRequest>,
    unplaced_for: Duration,
    supply: &SpotSupply,
    masters: &MasterDemand,
    decisions: &mut LeaseDecisions,
) {
    let is_task_node = |node: &FallbackNode| node.holder.as_ref().is_some_and(|holder| holder.is_task_node);
    let is_short = |size: Resources| supply.shortage.is_some() && supply.is_short_for(size);
    let has_task_delay_elapsed = unplaced_for >= TASK_NODE_DELAY.min(snapshot.settings.fallback_after);

    let mut candidates: Vec<&FallbackNode> = snapshot
        .iter_on_demand_nodes()
        .filter(|node| node.observed_label == node.decided_label && !is_leased(decisions, node))
        .collect();
    let mut master_node_count = candidates.len();
    candidates.retain(|node| node.holder.is_some() && !masters.reserved_hosts.contains(node.host.as_str()));
    candidates.sort_by_key(|node| (!is_task_node(node), -node.get_free().memory_mb, &node.host));

    let mut partition_mb = sum_memory(iter_executor_nodes(snapshot, decisions));
    for node in candidates.iter().filter(|node| !node.has_master) {
        requests.retain(|request| request.count > 0);
        if requests.is_empty() || master_node_count == 1 {
            break;
        }
        let accepts = |size| is_short(size) || (is_task_node(node) && has_task_delay_elapsed);
        if place_requests(snapshot, node, partition_mb, requests.iter_mut().filter(|request| accepts(request.size))) {
            let reason = if is_task_node(node) { LeaseReason::TaskNode } else { LeaseReason::Shortage };
            set_grant(decisions, node, supply.new_grant(snapshot, reason));
            partition_mb = partition_mb.saturating_add(node.total.memory_mb);
            master_node_count -= 1;
        }
    }

    if is_last_resort_in_use(snapshot, decisions) {
        return;
    }
    let has_live_executors = has_live_executors(snapshot, masters);
    requests.retain(|request| {
        is_short(request.size) && !request.is_served && (request.application.executor_count == 0 || !has_live_executors)
    });
    candidates
        .retain(|node| !is_leased(decisions, node) && (!node.has_master || snapshot.allows_relabelling_masters()));
    candidates.sort_by_key(|node| node.has_master);
    if let Some(node) = candidates.iter().find(|node| place_requests(snapshot, node, partition_mb, requests.iter_mut()))
    {
        let (grant, allows_master) =
            (supply.new_grant(snapshot, LeaseReason::Shortage), snapshot.allows_relabelling_masters());
        set_grant(decisions, node, LeaseGrant { is_last_resort: true, allows_master, ..grant });
    }
}

/// Deducts from `requests` what fits on `node`, and returns whether anything does.
fn place_requests<'a, 'b: 'a>(
    snapshot: &FallbackSnapshot,
    node: &FallbackNode,
    partition_mb: i64,
    requests: impl Iterator<Item = &'a mut UnplacedRequest<'b>>,
) -> bool {
    let mut free = node.get_free();
    for request in requests {
        let limit_mb = request.application.queue_limit * partition_mb.saturating_add(node.total.memory_mb) as f64;
        let count = snapshot.count_fitting(request.size, free).min(request.count);
        if count > 0 && request.size.memory_mb as f64 <= limit_mb {
            (request.count, request.is_served) = (request.count - count, true);
            free = free - request.size * count;
        }
    }
    free != node.get_free()
}

fn set_grant(decisions: &mut LeaseDecisions, node: &FallbackNode, grant: LeaseGrant) {
    decisions.get_mut(&node.host).expect("each node with a holder has a decision").grant = Some(grant);
}

/// Spot nodes, leased nodes, and those whose agent died during a lease.
fn iter_executor_nodes<'a>(
    snapshot: &'a FallbackSnapshot,
    decisions: &LeaseDecisions,
) -> impl Iterator<Item = &'a FallbackNode> {
    let label = &snapshot.settings.executor_label;
    let takes_executors = move |node: &&FallbackNode| {
        is_leased(decisions, node) || (node.holder.is_none() && node.observed_label == *label)
    };
    snapshot.iter_spot_nodes().chain(snapshot.iter_on_demand_nodes().filter(takes_executors))
}

/// A lease that has ended counts until its node shows its decided label again.
fn is_last_resort_in_use(snapshot: &FallbackSnapshot, decisions: &LeaseDecisions) -> bool {
    snapshot.iter_on_demand_nodes().any(|node| {
        get_grant(decisions, node).is_some_and(|grant| grant.is_last_resort)
            || (node.has_master && node.observed_label == snapshot.settings.executor_label)
    })
}

/// YARN counts the executors of a lost node for ten minutes, so an application's executor count can be too high.
fn has_live_executors(snapshot: &FallbackSnapshot, masters: &MasterDemand) -> bool {
    let used: Resources = snapshot.nodes.iter().filter(|node| node.is_available).map(|node| node.used).sum();
    used.memory_mb > masters.usage.sum_memory_mb()
}
