//! Which on-demand nodes take the executors' label, and which executors are evicted afterwards.
//!
//! Every time is the coordinator's uptime.

mod eviction;
mod grants;
mod masters;
mod shortage;
mod snapshot;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

pub use eviction::{EvictionCandidate, EvictionState, plan_evictions};
pub use masters::BlockedMaster;
pub use snapshot::{
    ApplicationMaster, FallbackApplication, FallbackNode, FallbackSettings, FallbackSnapshot, LeaseHolder,
    UnsafeSetting,
};

use super::{LeaseGrant, LeaseOffer, LeaseReason};
use masters::{MasterDemand, MasterState};
use shortage::{ShortageState, SpotSupply};

/// A lease ends when no executor that fits its node has waited for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// The coordinator's decision for one instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseDecision {
    pub instance_id: Option<String>,
    pub grant: Option<LeaseGrant>,
    /// When the lease began, or an executor that fits the node last waited.
    last_demand_at: Duration,
}

/// By host. A node that is absent is neither renewed nor revoked.
pub type LeaseDecisions = BTreeMap<String, LeaseDecision>;

#[derive(Clone, Debug, Default)]
pub struct FallbackState {
    decisions: LeaseDecisions,
    shortage: ShortageState,
    masters: MasterState,
    /// Since when some executor has fitted no node with the executors' label.
    unplaced_since: Option<Duration>,
}

impl FallbackState {
    pub fn has_shortage(&self) -> bool {
        self.shortage.is_active()
    }

    /// For when another coordinator may have acted. The next plan takes the leases from the agents.
    pub fn forget_leases(&mut self) {
        self.decisions.clear();
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FallbackPlan {
    pub decisions: LeaseDecisions,
    /// For an on-demand task node that has yet to register.
    pub joining_grant: Option<LeaseGrant>,
    /// Whether there is no Spot memory, or less than `fallback_below` of the expected amount.
    pub is_spot_low: bool,
    pub has_shortage: bool,
    /// The input of `plan_evictions`.
    pub blocked_masters: Vec<BlockedMaster>,
}

impl FallbackPlan {
    pub fn get_offer(&self, host: &str) -> LeaseOffer {
        let decision = self.decisions.get(host);
        LeaseOffer {
            is_decided: decision.is_some(),
            instance_id: decision.and_then(|decision| decision.instance_id.clone()),
            lease: decision.and_then(|decision| decision.grant.clone()),
            joining_lease: self.joining_grant.clone(),
        }
    }
}

/// Grants and ends leases.
pub fn plan_fallback(snapshot: &FallbackSnapshot, state: &mut FallbackState, now: Duration) -> FallbackPlan {
    adopt_leases(snapshot, state, now);
    let had_shortage = state.has_shortage();
    let supply = state.shortage.update_supply(snapshot, now);
    let masters = state.masters.update_demand(snapshot, &state.decisions, now);
    let has_shortage_ended = had_shortage && supply.shortage.is_none();
    end_leases(snapshot, state, &supply, &masters, has_shortage_ended, now);

    let requests = grants::find_unplaced_requests(snapshot, &state.decisions);
    state.unplaced_since = (!requests.is_empty()).then(|| state.unplaced_since.unwrap_or(now));
    // A master that is about to be placed could land on a node just as its label changes.
    let may_grant = !masters.is_placement_imminent && snapshot.allows_leases();
    if may_grant {
        let unplaced_for = state.unplaced_since.map_or_default(|since| now - since);
        grants::grant_leases(snapshot, requests, unplaced_for, &supply, &masters, &mut state.decisions);
    }
    let admits_joiner = may_grant && supply.shortage.is_some() && supply.has_short_request && !masters.has_eligible;
    FallbackPlan {
        decisions: state.decisions.clone(),
        joining_grant: admits_joiner.then(|| supply.new_grant(snapshot, LeaseReason::TaskNode)),
        is_spot_low: supply.is_low,
        has_shortage: supply.shortage.is_some(),
        blocked_masters: if supply.is_low { Vec::new() } else { masters.blocked },
    }
}

/// Keeps a decision for each node whose agent responds. An instance that has none yet keeps the lease that it reports.
fn adopt_leases(snapshot: &FallbackSnapshot, state: &mut FallbackState, now: Duration) {
    let mut previous = std::mem::take(&mut state.decisions);
    for (node, holder) in snapshot.nodes.iter().filter_map(|node| Some((node, node.holder.as_ref()?))) {
        let known = previous.remove(&node.host).filter(|decision| decision.instance_id == holder.instance_id);
        let decision = known.unwrap_or_else(|| {
            holder.grant.iter().for_each(|grant| state.shortage.adopt_grant(grant, now));
            LeaseDecision { instance_id: holder.instance_id.clone(), grant: holder.grant.clone(), last_demand_at: now }
        });
        state.decisions.insert(node.host.clone(), decision);
    }
}

fn end_leases(
    snapshot: &FallbackSnapshot,
    state: &mut FallbackState,
    supply: &SpotSupply,
    masters: &MasterDemand,
    has_shortage_ended: bool,
    now: Duration,
) {
    for node in &snapshot.nodes {
        let Some(decision) = state.decisions.get_mut(&node.host) else { continue };
        if decision.grant.as_ref().is_none_or(|grant| has_demand(snapshot, supply, masters, node, grant.reason)) {
            decision.last_demand_at = now;
        }
        let is_idle = now - decision.last_demand_at >= IDLE_TIMEOUT;
        let Some(grant) = &mut decision.grant else { continue };
        let is_safe = !node.has_master || (grant.is_last_resort && snapshot.allows_relabelling_masters());
        let is_needed = match grant.reason {
            LeaseReason::TaskNode => !is_idle && !(has_shortage_ended && supply.sizes.is_empty()),
            // While its masters are under the executors' label, YARN activates one more whatever the share.
            // Returning the label would start that one, so the lease is held until the share allows it.
            LeaseReason::Shortage => {
                let is_held = node.has_master && masters.has_ineligible;
                supply.shortage.is_some() && (is_held || !is_idle)
            }
        };
        grant.shortage = supply.shortage;
        let is_valid = node.is_available && grant.label == snapshot.settings.executor_label;
        if !(is_valid && is_safe && is_needed) || masters.reserved_hosts.contains(node.host.as_str()) {
            decision.grant = None;
        }
    }
}

/// Whether an executor waits that `node` could hold once its other executors have ended.
fn has_demand(
    snapshot: &FallbackSnapshot,
    supply: &SpotSupply,
    masters: &MasterDemand,
    node: &FallbackNode,
    reason: LeaseReason,
) -> bool {
    let capacity = if node.has_master { masters.usage.get_reclaimable(node) } else { node.total };
    let is_accepted = |size| reason == LeaseReason::TaskNode || supply.is_short_for(size);
    supply.sizes.iter().any(|size| is_accepted(*size) && snapshot.fits(*size, capacity))
}

fn is_leased(decisions: &LeaseDecisions, node: &FallbackNode) -> bool {
    get_grant(decisions, node).is_some()
}

fn get_grant<'a>(decisions: &'a LeaseDecisions, node: &FallbackNode) -> Option<&'a LeaseGrant> {
    decisions.get(&node.host)?.grant.as_ref()
}
