//! The cluster, as far as the fallback depends on it.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::policy::{ApplicationId, Label, LeaseGrant, Resources};

#[derive(Clone, Debug)]
pub struct FallbackSettings {
    pub master_label: Label,
    pub executor_label: Label,
    pub fallback_after: Duration,
    pub fallback_below: f64,
}

/// A ResourceManager setting under which a label change does damage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnsafeSetting {
    /// A container that is being placed is charged to the old label and released from the new one.
    #[serde(rename = "async_scheduling")]
    AsyncScheduling,
    /// A master under the executors' label can be preempted.
    #[serde(rename = "preemption")]
    Preemption,
    /// A recovering ResourceManager counts such a master twice.
    #[serde(rename = "recovery")]
    Recovery,
}

/// The agent of a node that may take a lease.
#[derive(Clone, Debug, Default)]
pub struct LeaseHolder {
    pub instance_id: Option<String>,
    pub is_task_node: bool,
    /// The lease that the agent last reported.
    pub grant: Option<LeaseGrant>,
}

#[derive(Clone, Debug, Default)]
pub struct FallbackNode {
    pub host: String,
    /// The label that the ResourceManager shows.
    pub observed_label: Label,
    /// The label that its agent's rules give it, or else the observed one.
    pub decided_label: Label,
    /// Running and reachable, with no Spot notice.
    pub is_available: bool,
    pub has_master: bool,
    pub total: Resources,
    pub used: Resources,
    pub holder: Option<LeaseHolder>,
}

impl FallbackNode {
    pub(super) fn get_free(&self) -> Resources {
        self.total - self.used
    }
}

#[derive(Clone, Debug)]
pub enum ApplicationMaster {
    Running {
        host: String,
        size: Resources,
    },
    /// It waits for the masters' label. `share` is its queue's `maximum-am-resource-percent`.
    Waiting {
        size: Resources,
        share: f64,
    },
    /// It is unmanaged, or waits for another label.
    Other,
}

#[derive(Clone, Debug)]
pub struct FallbackApplication {
    pub id: ApplicationId,
    pub queue: String,
    pub user: String,
    pub master: ApplicationMaster,
    pub executor_count: i64,
    /// The size and count of each pending request for the executors' label.
    pub requests: Vec<(Resources, i64)>,
    /// The fraction of that label that its queue may use.
    pub queue_limit: f64,
}

#[derive(Clone, Debug)]
pub struct FallbackSnapshot {
    pub settings: FallbackSettings,
    pub nodes: Vec<FallbackNode>,
    /// Oldest first.
    pub applications: Vec<FallbackApplication>,
    /// The Spot memory that EMR has been requested to provide.
    pub requested_spot_memory_mb: i64,
    pub counts_only_memory: bool,
    pub unsafe_settings: Vec<UnsafeSetting>,
}

impl FallbackSnapshot {
    /// Whether a container of `size` fits, in the resources that the scheduler counts.
    pub(super) fn fits(&self, size: Resources, available: Resources) -> bool {
        self.count_fitting(size, available) > 0
    }

    pub(super) fn count_fitting(&self, size: Resources, available: Resources) -> i64 {
        let count = |size: i64, available: i64| if size > 0 { available.max(0) / size } else { i64::MAX };
        let by_memory = count(size.memory_mb.max(1), available.memory_mb);
        match self.counts_only_memory {
            true => by_memory,
            false => by_memory.min(count(size.vcores, available.vcores)).min(count(size.gpus, available.gpus)),
        }
    }

    /// The available nodes whose decided label is the executors'.
    pub(super) fn iter_spot_nodes(&self) -> impl Iterator<Item = &FallbackNode> {
        self.iter_available(&self.settings.executor_label)
    }

    /// The available nodes whose decided label is the masters', leased or not.
    pub(super) fn iter_on_demand_nodes(&self) -> impl Iterator<Item = &FallbackNode> {
        self.iter_available(&self.settings.master_label)
    }

    fn iter_available<'a>(&'a self, label: &'a Label) -> impl Iterator<Item = &'a FallbackNode> {
        self.nodes.iter().filter(move |node| node.is_available && node.decided_label == *label)
    }

    pub(super) fn iter_requests(&self) -> impl Iterator<Item = Resources> {
        self.applications.iter().flat_map(|application| &application.requests).map(|(size, _)| *size)
    }

    pub(super) fn sum_master_usage(&self) -> MasterUsage<'_> {
        let mut by_host = HashMap::<&str, Resources>::new();
        for application in &self.applications {
            if let ApplicationMaster::Running { host, size } = &application.master {
                let used = by_host.entry(host).or_default();
                *used = *used + *size;
            }
        }
        MasterUsage { by_host }
    }

    pub(super) fn allows_leases(&self) -> bool {
        !self.unsafe_settings.contains(&UnsafeSetting::AsyncScheduling)
    }

    pub(super) fn allows_relabelling_masters(&self) -> bool {
        self.unsafe_settings.is_empty()
    }
}

/// The resources that running application masters use.
#[derive(Default)]
pub(super) struct MasterUsage<'a> {
    by_host: HashMap<&'a str, Resources>,
}

impl MasterUsage<'_> {
    /// What would be free on `node` if its executors ended.
    pub fn get_reclaimable(&self, node: &FallbackNode) -> Resources {
        node.total - self.by_host.get(node.host.as_str()).copied().unwrap_or_default()
    }

    pub fn sum_memory_mb(&self) -> i64 {
        self.by_host.values().copied().sum::<Resources>().memory_mb
    }
}

pub(super) fn sum_memory<'a>(nodes: impl IntoIterator<Item = &'a FallbackNode>) -> i64 {
    nodes.into_iter().map(|node| node.total).sum::<Resources>().memory_mb
}
