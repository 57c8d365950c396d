//! Which on-demand nodes must have the masters' label, for the application masters that wait.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    time::Duration,
};

use super::{
    ApplicationMaster, FallbackNode, FallbackSnapshot, LeaseDecisions, get_grant, is_leased,
    snapshot::{MasterUsage, sum_memory},
};
use crate::policy::{ApplicationId, Resources};

/// A master that has had memory for this long is held by a limit of its queue or user. Such limits grow with the
/// masters' label, so every lease ends.
const PLACEMENT_TIMEOUT: Duration = Duration::from_secs(10);
/// If it still waits this long after the last lease has ended, leases are not what holds it.
const UNLEASED_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
struct MasterWait {
    since: Duration,
    has_memory_since: Option<Duration>,
    /// Set until a running master of the same queue ends.
    is_held_by_limit: bool,
}

#[derive(Clone, Debug, Default)]
pub struct MasterState {
    waits: BTreeMap<ApplicationId, MasterWait>,
    /// The queue of each application whose master runs.
    running_queues: BTreeMap<ApplicationId, String>,
    /// Since when every on-demand node that can return to the masters' label has had it.
    unleased_since: Option<Duration>,
}

/// A master within the share, for which no node has free memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockedMaster {
    pub size: Resources,
    pub waited: Duration,
}

#[derive(Default)]
pub struct MasterDemand<'a> {
    pub reserved_hosts: BTreeSet<&'a str>,
    /// Whether a master waits that the share of all on-demand memory allows, and whether one waits that it does not.
    pub has_eligible: bool,
    pub has_ineligible: bool,
    pub is_placement_imminent: bool,
    pub blocked: Vec<BlockedMaster>,
    pub(super) usage: MasterUsage<'a>,
}

struct NodeSlot<'a> {
    node: &'a FallbackNode,
    is_leased: bool,
    free: Resources,
    /// What would be free if its executors ended.
    reclaimable: Resources,
}

impl MasterState {
    pub fn update_demand<'a>(
        &mut self,
        snapshot: &'a FallbackSnapshot,
        decisions: &LeaseDecisions,
        now: Duration,
    ) -> MasterDemand<'a> {
        self.update_waits(snapshot, now);
        let usage = snapshot.sum_master_usage();
        let mut slots = build_slots(snapshot, decisions, &usage);
        let has_master_label = |node: &FallbackNode| node.observed_label == snapshot.settings.master_label;
        let is_unleased = slots.iter().all(|slot| has_master_label(slot.node) || slot.node.holder.is_none());
        self.unleased_since = is_unleased.then(|| self.unleased_since.unwrap_or(now));
        let has_last_resort =
            slots.iter().any(|slot| get_grant(decisions, slot.node).is_some_and(|grant| grant.is_last_resort));

        let on_demand_mb = sum_memory(slots.iter().map(|slot| slot.node)) as f64;
        let mut masters_mb = slots.iter().map(|slot| slot.node.total - slot.reclaimable).sum::<Resources>().memory_mb;
        let (mut demand, mut required_mb, mut ids_with_memory) =
            (MasterDemand { usage, ..MasterDemand::default() }, 0.0, BTreeSet::new());
        // A limit that holds one master also holds later ones of that queue and user, unless they are smaller.
        let mut held_sizes = HashMap::<(&str, &str), i64>::new();
        for application in &snapshot.applications {
            let ApplicationMaster::Waiting { size, share } = application.master else { continue };
            let wait = self.waits[&application.id];
            let held_mb = held_sizes.entry((&application.queue, &application.user)).or_insert(i64::MAX);
            if wait.is_held_by_limit {
                *held_mb = size.memory_mb.min(*held_mb);
            }
            let is_held = size.memory_mb >= *held_mb;
            if is_held || !slots.iter().any(|slot| snapshot.fits(size, slot.node.total)) {
                demand.has_ineligible |= is_held;
                continue;
            }
            // YARN admits the first master whatever the share.
            let is_within_share =
                masters_mb == 0 || masters_mb.saturating_add(size.memory_mb) as f64 <= share * on_demand_mb;
            let free_index = slots.iter().position(|slot| is_within_share && snapshot.fits(size, slot.free));
            let find_reclaimable =
                || slots.iter().position(|slot| is_within_share && snapshot.fits(size, slot.reclaimable));
            let Some(index) = free_index.or_else(find_reclaimable) else {
                demand.has_ineligible = true;
                // Under a last-resort lease YARN has activated the oldest master, which would start first.
                if has_last_resort { break } else { continue }
            };
            let slot = &mut slots[index];
            (slot.free, slot.reclaimable) = (slot.free - size, slot.reclaimable - size);
            demand.reserved_hosts.insert(&slot.node.host);
            demand.has_eligible = true;
            masters_mb = masters_mb.saturating_add(size.memory_mb);
            required_mb = f64::max(required_mb, masters_mb as f64 / share);
            match free_index {
                Some(_) => _ = ids_with_memory.insert(application.id),
                None => demand.blocked.push(BlockedMaster { size, waited: now - wait.since }),
            }
        }

        // YARN applies the share to the nodes that have the masters' label now.
        let is_reserved =
            |demand: &MasterDemand, slot: &NodeSlot| demand.reserved_hosts.contains(slot.node.host.as_str());
        required_mb -= sum_memory(slots.iter().filter(|slot| is_reserved(&demand, slot)).map(|slot| slot.node)) as f64;
        for slot in &slots {
            if required_mb > 0.0 && demand.reserved_hosts.insert(&slot.node.host) {
                required_mb -= slot.node.total.memory_mb as f64;
            }
        }
        let is_ready = slots.iter().all(|slot| !is_reserved(&demand, slot) || has_master_label(slot.node));
        demand.is_placement_imminent = !ids_with_memory.is_empty();
        if self.detect_limits(|id| is_ready && ids_with_memory.contains(id), now) {
            demand.reserved_hosts.extend(slots.iter().map(|slot| slot.node.host.as_str()));
        }
        demand
    }

    fn update_waits(&mut self, snapshot: &FallbackSnapshot, now: Duration) {
        let running = snapshot
            .applications
            .iter()
            .filter(|application| matches!(application.master, ApplicationMaster::Running { .. }));
        let running_queues = running.map(|application| (application.id, application.queue.clone())).collect();
        let previous_queues = mem::replace(&mut self.running_queues, running_queues);
        let ended = previous_queues.iter().filter(|(id, _)| !self.running_queues.contains_key(*id));
        let released_queues: BTreeSet<&String> = ended.map(|(_, queue)| queue).collect();

        let previous_waits = mem::take(&mut self.waits);
        for application in &snapshot.applications {
            if matches!(application.master, ApplicationMaster::Waiting { .. }) {
                let new_wait = MasterWait { since: now, has_memory_since: None, is_held_by_limit: false };
                let mut wait = previous_waits.get(&application.id).copied().unwrap_or(new_wait);
                wait.is_held_by_limit &= !released_queues.contains(&application.queue);
                self.waits.insert(application.id, wait);
            }
        }
    }

    /// Returns whether some master is past `PLACEMENT_TIMEOUT`, and leases may be the cause.
    fn detect_limits(&mut self, has_memory: impl Fn(&ApplicationId) -> bool, now: Duration) -> bool {
        let is_unleased = self.unleased_since.is_some_and(|since| now - since >= UNLEASED_TIMEOUT);
        let mut needs_every_node = false;
        for (id, wait) in &mut self.waits {
            wait.has_memory_since = has_memory(id).then(|| wait.has_memory_since.unwrap_or(now));
            if wait.has_memory_since.is_some_and(|since| now - since >= PLACEMENT_TIMEOUT) {
                wait.is_held_by_limit = is_unleased;
                needs_every_node |= !is_unleased;
            }
        }
        needs_every_node
    }
}

/// The nodes on which a master could start: unleased ones first, and then the emptiest.
fn build_slots<'a>(
    snapshot: &'a FallbackSnapshot,
    decisions: &LeaseDecisions,
    usage: &MasterUsage,
) -> Vec<NodeSlot<'a>> {
    // A node whose agent died during a lease cannot return to the masters' label.
    let can_host = |node: &&FallbackNode| node.holder.is_some() || node.observed_label == node.decided_label;
    let to_slot = |node: &'a FallbackNode| NodeSlot {
        node,
        is_leased: is_leased(decisions, node),
        free: node.get_free(),
        reclaimable: usage.get_reclaimable(node),
    };
    let mut slots: Vec<NodeSlot> = snapshot.iter_on_demand_nodes().filter(can_host).map(to_slot).collect();
    slots.sort_by_key(|slot| (slot.is_leased, -slot.free.memory_mb, &slot.node.host));
    slots
}
