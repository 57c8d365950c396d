//! Reads one node. RPC only lists all nodes, so each result is cached, with a TTL that grows with the list.

use std::{
    sync::{Mutex, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use super::{
    RpcSession,
    connection::CallLimits,
    messages::{NodeCounts, NodeToLabelsMessage},
    pacing::ListCost,
};
use crate::{
    policy::Label,
    util::retry,
    yarn::{Error, Node, NodeId, NodeState},
};

const LIST_TIMEOUT: Duration = Duration::from_secs(15);

type CacheSlot<T> = Mutex<Option<CacheEntry<T>>>;

#[derive(Default)]
pub struct NodeCache {
    registration: CacheSlot<Option<Node>>,
    label: CacheSlot<Label>,
}

#[derive(Clone)]
struct CacheEntry<T> {
    node_id: NodeId,
    value: T,
    /// `requested_at`, `generation` and `node_counts` are sampled just before the read.
    requested_at: Instant,
    generation: u64,
    node_counts: NodeCounts,
    cost: ListCost,
    /// Jittered, so that agents that reconnected together do not stay synchronized.
    steady_ttl: Duration,
}

impl<T> CacheEntry<T> {
    fn is_fresh_for_repair(&self) -> bool {
        self.requested_at.elapsed() < self.cost.get_repair_ttl()
    }

    fn is_fresh_for_steady_state(&self) -> bool {
        self.requested_at.elapsed() < self.steady_ttl
    }
}

impl RpcSession {
    pub async fn get_registered_node(&self, id: &NodeId) -> Result<Option<Node>, Error> {
        if let Some(entry) = self.get_entry(&self.node_cache.registration, id).filter(CacheEntry::is_fresh_for_repair) {
            // Unlabelling a running node can crash the ResourceManager, so reuse "absent" only if no node has joined.
            if entry.value.is_some() || self.get_node_counts().await?.rules_out_join_since(&entry.node_counts) {
                return Ok(entry.value);
            }
            tokio::time::sleep(entry.cost.get_refresh_delay().saturating_sub(entry.requested_at.elapsed())).await;
        }
        self.fetch_registration(id).await
    }

    pub async fn get_node_label(&self, id: &NodeId) -> Result<Label, Error> {
        match self.get_entry(&self.node_cache.label, id).filter(CacheEntry::is_fresh_for_repair) {
            Some(entry) => Ok(entry.value),
            None => self.fetch_label(id).await,
        }
    }

    /// Always reads the cluster's labels: a small call, which fails once this ResourceManager is no longer active.
    pub async fn verify_node_label(&self, id: &NodeId, label: &Label, is_registered: bool) -> Result<bool, Error> {
        if !self.get_labels().await?.contains_key(label) && !label.is_default_partition() {
            self.cache_generation.fetch_add(1, Relaxed);
            return Ok(false);
        }
        if is_registered {
            let node = match self.get_entry(&self.node_cache.registration, id) {
                Some(entry) if entry.is_fresh_for_steady_state() => entry.value,
                _ => self.fetch_registration(id).await?,
            };
            Ok(node.is_some_and(|node| node.is_usable() && node.label() == label))
        } else {
            match self.get_entry(&self.node_cache.label, id) {
                Some(entry) if entry.is_fresh_for_steady_state() => Ok(entry.value == *label),
                _ => Ok(self.fetch_label(id).await? == *label),
            }
        }
    }

    async fn fetch_registration(&self, id: &NodeId) -> Result<Option<Node>, Error> {
        let read = async {
            let (response, response_bytes) = self.list_node_reports(NodeState::REGISTERED, LIST_TIMEOUT).await?;
            let report = response.reports.into_iter().find(|report| report.id == *id);
            Ok((report.map(|report| self.convert_node_report(report)).transpose()?, response_bytes))
        };
        self.refresh_entry(&self.node_cache.registration, id, read).await
    }

    async fn fetch_label(&self, id: &NodeId) -> Result<Label, Error> {
        let read = async {
            let (response, response_bytes): (NodeToLabelsMessage, _) =
                self.connection.call_with_size("getNodeToLabels", &(), CallLimits::for_list(LIST_TIMEOUT)).await?;
            // The port's entry takes precedence over the host's.
            let find_entry = |id: &NodeId| response.entries.iter().find(|entry| entry.node_id == *id);
            let name =
                find_entry(id).or_else(|| find_entry(&id.with_wildcard_port())).and_then(|entry| entry.labels.first());
            Ok((name.map_or(Ok(Label::DEFAULT_PARTITION), |name| self.parse_label(name))?, response_bytes))
        };
        self.refresh_entry(&self.node_cache.label, id, read).await
    }

    /// The entry in `slot`, if it is for `id` and has not been invalidated.
    fn get_entry<T: Clone>(&self, slot: &CacheSlot<T>, id: &NodeId) -> Option<CacheEntry<T>> {
        let entry = slot.lock().expect("never poisoned").clone();
        entry.filter(|entry| entry.node_id == *id && entry.generation == self.cache_generation.load(Relaxed))
    }

    /// `read` returns the value, and the size of the response in bytes.
    async fn refresh_entry<T: Clone>(
        &self,
        slot: &CacheSlot<T>,
        id: &NodeId,
        read: impl Future<Output = Result<(T, usize), Error>>,
    ) -> Result<T, Error> {
        let (requested_at, generation) = (Instant::now(), self.cache_generation.load(Relaxed));
        let node_counts = self.get_node_counts().await?;
        let (value, response_bytes) = read.await?;
        let cost = ListCost { response_bytes, agent_count: node_counts.registered.unsigned_abs() };
        *slot.lock().expect("never poisoned") = Some(CacheEntry {
            node_id: id.clone(),
            value: value.clone(),
            requested_at,
            generation,
            node_counts,
            cost,
            steady_ttl: retry::add_jitter(cost.get_steady_ttl()),
        });
        Ok(value)
    }
}
