//! A lease lets one on-demand node take the executors' label.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Label, Resources};

/// A lease ends this long after the snapshot from which it was last renewed.
pub const LEASE_TTL: Duration = Duration::from_secs(60);
/// In distributed mode, a node takes no lease if its NodeManager fetches the label less often than this.
pub const MAX_FETCH_INTERVAL: Duration = Duration::from_secs(10);
/// The time within which the ResourceManager shows a new label.
pub const HANDOVER_TIMEOUT: Duration = MAX_FETCH_INTERVAL.saturating_add(Duration::from_secs(2));
const MAX_LEASE_PERIODS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LeaseReason {
    #[serde(rename = "no_spot")]
    Shortage,
    #[serde(rename = "task_node")]
    TaskNode,
}

impl LeaseReason {
    pub fn get_description(self) -> &'static str {
        match self {
            Self::Shortage => "executors wait, and Spot is short",
            Self::TaskNode => "executors wait, and this is an on-demand task node",
        }
    }
}

impl fmt::Display for LeaseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a new coordinator needs to continue a shortage. Each lease carries a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortage {
    #[serde(rename = "expected_spot_memory_mb")]
    pub expected_spot_memory_mb: i64,
    /// A recent request that fits no Spot node.
    #[serde(rename = "oversized_request")]
    pub oversized_request: Option<Resources>,
}

/// The coordinator's part of a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseGrant {
    #[serde(rename = "label")]
    pub label: Label,
    #[serde(rename = "reason")]
    pub reason: LeaseReason,
    /// The cluster has at most one such lease.
    #[serde(rename = "is_last_resort", default)]
    pub is_last_resort: bool,
    /// Whether the node may take it while it runs an application master.
    #[serde(rename = "allows_master", default)]
    pub allows_master: bool,
    #[serde(rename = "shortage", default)]
    pub shortage: Option<Shortage>,
}

/// What the coordinator tells the agent of one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeaseOffer {
    /// Whether `lease` is a decision, which is for the instance `instance_id` if that is known.
    #[serde(rename = "is_decided")]
    pub is_decided: bool,
    #[serde(rename = "instance_id")]
    pub instance_id: Option<String>,
    #[serde(rename = "lease")]
    pub lease: Option<LeaseGrant>,
    /// For an on-demand task node that has yet to register.
    #[serde(rename = "joining_lease")]
    pub joining_lease: Option<LeaseGrant>,
}

pub enum LeaseUpdate {
    Grant(LeaseGrant),
    End,
    /// A lease is neither renewed nor ended.
    Keep,
}

impl LeaseOffer {
    /// A decision for a predecessor with the same name does not apply.
    pub fn resolve_update(self, instance_id: Option<&str>, is_joining_task_node: bool) -> LeaseUpdate {
        match self.is_decided && (self.instance_id.is_none() || self.instance_id.as_deref() == instance_id) {
            true => self.lease.map_or(LeaseUpdate::End, LeaseUpdate::Grant),
            false => self.joining_lease.filter(|_| is_joining_task_node).map_or(LeaseUpdate::Keep, LeaseUpdate::Grant),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub grant: LeaseGrant,
    /// The time since 1970 at which it began. For display only.
    pub started_at: Duration,
    /// The uptime at which it ends unless it is renewed.
    pub expires_at: Duration,
}

/// The uptimes between which a node may have had the executors' label.
///
/// A container allocated in that time could have run on Spot, so its application tolerates losing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeasePeriod {
    #[serde(rename = "start")]
    pub start: Duration,
    /// `None` until the ResourceManager shows another label.
    #[serde(rename = "end")]
    pub end: Option<Duration>,
}

/// The latest periods, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeasePeriods(Vec<LeasePeriod>);

impl LeasePeriods {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_open(&self) -> bool {
        self.0.last().is_some_and(|period| period.end.is_none())
    }

    pub fn contains(&self, uptime: Duration) -> bool {
        self.0.iter().any(|period| period.start <= uptime && period.end.is_none_or(|end| uptime <= end))
    }

    pub(super) fn open_period(&mut self, uptime: Duration) {
        if !self.is_open() {
            self.0.drain(..self.0.len().saturating_sub(MAX_LEASE_PERIODS - 1));
            self.0.push(LeasePeriod { start: uptime, end: None });
        }
    }

    pub(super) fn close_period(&mut self, uptime: Duration) {
        if let Some(period) = self.0.last_mut() {
            period.end.get_or_insert(uptime);
        }
    }
}
