//! Choosing the executors to stop when they keep an application master waiting after a shortage.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use super::{BlockedMaster, FallbackSnapshot};
use crate::policy::{ApplicationId, Resources};

/// How long a master waits before executors that Spot has free memory for are evicted.
const EVICTION_DELAY: Duration = Duration::from_secs(30);
/// The same where Spot is back but full, so that an evicted executor has to queue.
const FULL_SPOT_EVICTION_DELAY: Duration = Duration::from_secs(300);
/// Spark counts each eviction as a failure.
const APPLICATION_COOLDOWN: Duration = Duration::from_secs(3600);
/// Lets the last eviction take effect, and bounds how often containers are listed.
const PLANNING_INTERVAL: Duration = Duration::from_secs(10);

/// A container, other than a master's, that was allocated during a lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvictionCandidate {
    pub id: String,
    pub application_id: ApplicationId,
    pub host: String,
    pub size: Resources,
    pub age: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct EvictionState {
    planned_at: Option<Duration>,
    evicted_at: BTreeMap<ApplicationId, Duration>,
}

impl EvictionState {
    /// Whether `plan_evictions` could evict, so that its candidates are worth listing. True once in each interval.
    pub fn start_if_due(&mut self, masters: &[BlockedMaster], now: Duration) -> bool {
        let is_due = masters.iter().any(|master| master.waited >= EVICTION_DELAY)
            && self.planned_at.is_none_or(|time| now - time >= PLANNING_INTERVAL);
        self.planned_at = if is_due { Some(now) } else { self.planned_at };
        is_due
    }

    /// For an eviction that failed, so that the next plan may repeat it.
    pub fn clear_cooldown(&mut self, application_id: ApplicationId) {
        self.evicted_at.remove(&application_id);
    }
}

/// The fewest and newest executors whose memory starts the `masters`.
pub fn plan_evictions(
    snapshot: &FallbackSnapshot,
    masters: &[BlockedMaster],
    mut candidates: Vec<EvictionCandidate>,
    state: &mut EvictionState,
    now: Duration,
) -> Vec<EvictionCandidate> {
    state.evicted_at.retain(|_, time| now - *time < APPLICATION_COOLDOWN);
    let may_queue = masters.iter().any(|master| master.waited >= FULL_SPOT_EVICTION_DELAY);
    let fits_spot = |size| {
        snapshot.iter_spot_nodes().any(|node| snapshot.fits(size, if may_queue { node.total } else { node.get_free() }))
    };
    candidates
        .retain(|candidate| !state.evicted_at.contains_key(&candidate.application_id) && fits_spot(candidate.size));
    candidates
        .sort_by_key(|candidate| (Reverse(candidate.size.memory_mb), candidate.age, Reverse(candidate.id.clone())));

    // For each node that has the masters' label: its free resources, and its candidates in order of preference.
    let nodes = snapshot.iter_on_demand_nodes().filter(|node| node.observed_label == node.decided_label);
    let mut slots: BTreeMap<&str, (Resources, Vec<EvictionCandidate>)> =
        nodes.map(|node| (node.host.as_str(), (node.get_free(), Vec::new()))).collect();
    for candidate in candidates {
        if let Some((_, executors)) = slots.get_mut(candidate.host.as_str()) {
            executors.push(candidate);
        }
    }
    let mut spot_free: Vec<Resources> = snapshot.iter_spot_nodes().map(|node| node.get_free()).collect();
    let mut evictions = Vec::new();
    for master in masters.iter().filter(|master| master.waited >= EVICTION_DELAY) {
        let options = slots.values_mut().filter_map(|(free, executors)| {
            let count = count_to_evict(snapshot, master.size, *free, executors)?;
            let is_allowed = master.waited >= FULL_SPOT_EVICTION_DELAY
                || place_executors(snapshot, &executors[..count], &mut spot_free.clone());
            is_allowed.then_some((count, free, executors))
        });
        let best = options.min_by_key(|(count, _, executors)| (*count, executors.first().map(|executor| executor.age)));
        if let Some((count, free, executors)) = best {
            place_executors(snapshot, &executors[..count], &mut spot_free);
            *free = *free + executors[..count].iter().map(|executor| executor.size).sum() - master.size;
            evictions.extend(executors.drain(..count));
        }
    }
    state.evicted_at.extend(evictions.iter().map(|executor| (executor.application_id, now)));
    evictions
}

/// How many of the first `executors` must end for `size` to fit.
fn count_to_evict(
    snapshot: &FallbackSnapshot,
    size: Resources,
    mut free: Resources,
    executors: &[EvictionCandidate],
) -> Option<usize> {
    for (count, executor) in executors.iter().enumerate() {
        if snapshot.fits(size, free) {
            return Some(count);
        }
        free = free + executor.size;
    }
    snapshot.fits(size, free).then_some(executors.len())
}

/// First fit. Returns whether all `executors` fit.
fn place_executors(snapshot: &FallbackSnapshot, executors: &[EvictionCandidate], free: &mut [Resources]) -> bool {
    executors.iter().all(|executor| {
        let node_free = free.iter_mut().find(|free| snapshot.fits(executor.size, **free));
        node_free.map(|free| *free = *free - executor.size).is_some()
    })
}
