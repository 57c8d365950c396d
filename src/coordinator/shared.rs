//! The coordinator's results, which the status server reads.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use hyper::body::Bytes;
use tokio::sync::Notify;

use super::agent_tracker::AgentTracker;
use crate::{
    cluster::{ClusterStatus, CoordinatorStatus, NodeView},
    local_node::LabelStore,
    policy::{FallbackPlan, Label, LeaseOffer},
};

/// Concurrent requests for `/cluster` share one encoding for this long, which bounds their time and memory.
const ENCODING_TTL: Duration = Duration::from_millis(500);

/// The results derived from one cluster snapshot.
pub(super) struct Publication {
    pub taken_at: Instant,
    pub poll_interval: Duration,
    pub labels: HashMap<String, Label>,
    /// `None` if the fallback is off, which ends every lease.
    pub plan: Option<FallbackPlan>,
    pub status: CoordinatorStatus,
}

#[derive(Default)]
pub struct SharedCoordinator {
    label_store: Mutex<LabelStore>,
    agents: Mutex<AgentTracker>,
    /// Wakes the loop that polls the agents.
    pub(super) agents_changed: Notify,
    /// `None` unless this agent is the coordinator.
    publication: Mutex<Option<Publication>>,
    encoded_cluster: Mutex<Option<(Instant, Bytes)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("never poisoned")
}

impl SharedCoordinator {
    pub fn lock_label_store(&self) -> MutexGuard<'_, LabelStore> {
        lock(&self.label_store)
    }

    pub(super) fn lock_agents(&self) -> MutexGuard<'_, AgentTracker> {
        lock(&self.agents)
    }

    pub(super) fn publish(&self, publication: Option<Publication>) {
        *lock(&self.publication) = publication;
    }

    pub fn encode_cluster(&self) -> Option<Bytes> {
        let coordinator = lock(&self.publication).as_ref()?.status.clone();
        let mut cache = lock(&self.encoded_cluster);
        cache.take_if(|(time, _)| time.elapsed() >= ENCODING_TTL);
        let (_, bytes) = cache.get_or_insert_with(|| {
            let tracker = self.lock_agents();
            let agents: HashMap<_, _> = tracker.iter_records().collect();
            let bytes = serde_json::to_vec(&ClusterStatus { agents, coordinator }).expect("every key is a string");
            (Instant::now(), bytes.into())
        });
        Some(bytes.clone())
    }

    pub fn get_node_view(&self, host: &str) -> Option<NodeView> {
        let publication = lock(&self.publication);
        let Publication { taken_at, poll_interval, labels, plan, .. } = publication.as_ref()?;
        Some(NodeView {
            snapshot_age: taken_at.elapsed(),
            poll_interval: *poll_interval,
            observed_label: labels.get(host).cloned(),
            offer: plan
                .as_ref()
                .map_or(LeaseOffer { is_decided: true, ..LeaseOffer::default() }, |plan| plan.get_offer(host)),
        })
    }
}
