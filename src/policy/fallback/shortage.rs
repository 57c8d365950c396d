//! When a Spot shortage begins and ends.

use std::{
    collections::{HashSet, VecDeque},
    time::Duration,
};

use super::{FallbackSnapshot, IDLE_TIMEOUT, snapshot::sum_memory};
use crate::policy::{LeaseGrant, LeaseReason, Resources, Shortage};

/// How long a peak of Spot memory, or an oversized request, is retained.
const HISTORY_WINDOW: Duration = Duration::from_secs(3600);
/// The wait survives a gap this long, as between an executor's loss and the request for its replacement.
const MAX_DEMAND_GAP: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct ShortageState {
    /// Samples of Spot memory, each later and smaller than the one before, so that the first is the peak.
    memory_peaks: VecDeque<(Duration, i64)>,
    oversized_request: Option<(Duration, Resources)>,
    /// When executors began to wait, for any reason, and when they last did.
    demand_since: Option<Duration>,
    last_demand_at: Option<Duration>,
    /// The same, for executors that wait because Spot is short.
    short_demand_since: Option<Duration>,
    last_short_demand_at: Option<Duration>,
    /// Whether `fallback_after` has elapsed, which happens once in each shortage.
    is_active: bool,
}

/// What Spot offers to the waiting executors.
pub struct SpotSupply {
    pub is_low: bool,
    /// The distinct sizes of the pending requests.
    pub sizes: HashSet<Resources>,
    /// Those that fit no Spot node, even an empty one.
    oversized_sizes: HashSet<Resources>,
    pub has_short_request: bool,
    pub shortage: Option<Shortage>,
}

impl SpotSupply {
    /// False for a request that only waits for full Spot nodes.
    pub fn is_short_for(&self, size: Resources) -> bool {
        self.is_low || self.oversized_sizes.contains(&size)
    }

    pub fn new_grant(&self, snapshot: &FallbackSnapshot, reason: LeaseReason) -> LeaseGrant {
        let label = snapshot.settings.executor_label.clone();
        LeaseGrant { label, reason, is_last_resort: false, allows_master: false, shortage: self.shortage }
    }
}

impl ShortageState {
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// Continues the shortage, if any, in which an earlier coordinator made `grant`.
    pub fn adopt_grant(&mut self, grant: &LeaseGrant, now: Duration) {
        self.last_demand_at = Some(now);
        if let Some(shortage) = grant.shortage {
            self.record_memory(shortage.expected_spot_memory_mb, now);
            self.oversized_request = self.oversized_request.or(shortage.oversized_request.map(|size| (now, size)));
            (self.last_short_demand_at, self.is_active) = (Some(now), true);
        }
    }

    pub fn update_supply(&mut self, snapshot: &FallbackSnapshot, now: Duration) -> SpotSupply {
        let settings = &snapshot.settings;
        let sizes: HashSet<Resources> = snapshot.iter_requests().collect();
        // Executors on a lost node, or on one under notice, are about to be requested again.
        let has_stranded_executors = snapshot
            .nodes
            .iter()
            .any(|node| !node.is_available && node.decided_label == settings.executor_label && node.used.memory_mb > 0);
        let has_demand = has_stranded_executors || !sizes.is_empty();
        update_wait(&mut self.demand_since, &mut self.last_demand_at, has_demand, IDLE_TIMEOUT, now);

        let memory_mb = sum_memory(snapshot.iter_spot_nodes());
        let expected_memory_mb = self.update_peak(memory_mb, now).max(snapshot.requested_spot_memory_mb);
        let is_low = memory_mb == 0 || (memory_mb as f64) < settings.fallback_below * expected_memory_mb as f64;

        let is_oversized = |size: &Resources| !snapshot.iter_spot_nodes().any(|node| snapshot.fits(*size, node.total));
        let oversized_sizes: HashSet<Resources> = sizes.iter().copied().filter(is_oversized).collect();
        let largest = oversized_sizes.iter().max_by_key(|size| (size.memory_mb, size.gpus, size.vcores));
        let retained = self.oversized_request.filter(|(time, size)| now - *time < HISTORY_WINDOW && is_oversized(size));
        self.oversized_request = largest.map(|size| (now, *size)).or(retained);

        let has_short_demand = (is_low && has_demand) || !oversized_sizes.is_empty();
        update_wait(
            &mut self.short_demand_since,
            &mut self.last_short_demand_at,
            has_short_demand,
            MAX_DEMAND_GAP,
            now,
        );
        if !is_low && self.oversized_request.is_none() {
            (self.short_demand_since, self.is_active) = (None, false);
        }
        self.is_active |=
            has_short_demand && self.short_demand_since.is_some_and(|since| now - since >= settings.fallback_after);
        let shortage = self.is_active.then_some(Shortage {
            expected_spot_memory_mb: expected_memory_mb,
            oversized_request: self.oversized_request.map(|(_, size)| size),
        });
        SpotSupply {
            is_low,
            has_short_request: has_short_demand && !sizes.is_empty(),
            sizes,
            oversized_sizes,
            shortage,
        }
    }

    /// Returns the peak since `HISTORY_WINDOW` before executors began to wait.
    fn update_peak(&mut self, memory_mb: i64, now: Duration) -> i64 {
        self.record_memory(memory_mb, now);
        let window_start = self.demand_since.unwrap_or(now).saturating_sub(HISTORY_WINDOW);
        while self.memory_peaks.pop_front_if(|(time, _)| *time < window_start).is_some() {}
        self.memory_peaks.front().map_or(memory_mb, |(_, peak_mb)| *peak_mb)
    }

    fn record_memory(&mut self, memory_mb: i64, now: Duration) {
        while self.memory_peaks.pop_back_if(|(_, sample_mb)| *sample_mb <= memory_mb).is_some() {}
        self.memory_peaks.push_back((now, memory_mb));
    }
}

/// Tracks a wait that ends only after `max_gap` with nothing waiting.
fn update_wait(
    since: &mut Option<Duration>,
    last_waited_at: &mut Option<Duration>,
    is_waiting: bool,
    max_gap: Duration,
    now: Duration,
) {
    if is_waiting {
        since.get_or_insert(now);
        *last_waited_at = Some(now);
    } else if last_waited_at.is_none_or(|time| now - time >= max_gap) {
        *since = None;
    }
}
