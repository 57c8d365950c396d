//! The agents' statuses, for a command: from the coordinator, or else from each agent.

use std::{collections::HashMap, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::{
    status::{AgentRecord, CoordinatorStatus, Reachability},
    status_client::{ProbeResult, StatusClient},
};
use crate::{
    local_node::{InstanceDescription, LabelStoreStatus},
    util::net::dns,
    yarn::{Node, ResourceManagerClient},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// For all agents together, since a firewall makes each request time out.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_CONCURRENT_PROBES: usize = 256;

#[derive(Debug, Default)]
pub struct AgentDirectory {
    records: HashMap<String, AgentRecord>,
    /// `None` if no coordinator responds.
    pub coordinator: Option<CoordinatorStatus>,
    /// 0 disables probing.
    status_port: u16,
}

impl AgentDirectory {
    pub fn new(records: HashMap<String, AgentRecord>) -> Self {
        Self { records, ..Self::default() }
    }

    /// Queries only the coordinator, so that it can run concurrently with the request for the nodes.
    pub(super) async fn fetch(rm: &ResourceManagerClient, status_port: u16) -> Self {
        let request = async {
            let address = rm.resolve_status_address(status_port).await?;
            StatusClient::new(REQUEST_TIMEOUT).get_cluster(address).await.ok()
        };
        let (records, coordinator) =
            request.await.map_or_default(|cluster| (cluster.agents, Some(cluster.coordinator)));
        Self { records, coordinator, status_port }
    }

    /// Probes the agents of the registered `nodes` that have no record.
    pub(super) async fn probe_missing<'a>(&mut self, nodes: impl IntoIterator<Item = &'a Node>) {
        let is_missing = |node: &&Node| node.is_registered() && !self.records.contains_key(&node.id.host);
        let nodes: Vec<&Node> = nodes.into_iter().filter(is_missing).collect();
        if nodes.is_empty() || self.status_port == 0 {
            return;
        }
        let client = StatusClient::new(REQUEST_TIMEOUT);
        let probes = stream::iter(nodes).map(async |node| {
            Some((
                node,
                client.probe_node(dns::resolve_address(&node.id.host).await?, self.status_port, node.id.port).await,
            ))
        });
        let probes = probes.buffer_unordered(MAX_CONCURRENT_PROBES).take_until(sleep(TOTAL_TIMEOUT));
        let results: Vec<_> = probes.collect::<Vec<_>>().await.into_iter().flatten().collect();
        // With no response at all, the cluster may not use this product, or this machine may not reach its nodes.
        let has_response = results.iter().any(|(_, result)| matches!(result, ProbeResult::Responded(_)));
        let has_coordinator = self.coordinator.is_some();
        for (node, result) in results {
            let reachability = match result.to_reachability() {
                Reachability::NoAgent if !has_response && !has_coordinator => Reachability::Unknown,
                // A coordinator decides this itself, after a longer timeout.
                Reachability::Unreachable if !has_response || has_coordinator => Reachability::Unknown,
                reachability => reachability,
            };
            self.records.insert(node.id.host.clone(), AgentRecord { reachability, status: result.into_status() });
        }
    }

    /// `None` if the node's agent has not been probed.
    pub fn find(&self, node: &Node) -> Option<&AgentRecord> {
        self.records.get(&node.id.host)
    }

    pub fn get(&self, node: &Node) -> &AgentRecord {
        const UNKNOWN_AGENT: &AgentRecord = &AgentRecord { reachability: Reachability::Unknown, status: None };
        self.find(node).unwrap_or(UNKNOWN_AGENT)
    }

    pub fn get_instance(&self, node: &Node) -> InstanceDescription {
        self.get(node).to_instance()
    }

    pub fn has_running_agent(&self) -> bool {
        self.records.values().any(|record| record.reachability == Reachability::Running)
    }
}

/// `None` unless the agent on the ResourceManager's host responds, and its label store is local.
pub async fn fetch_label_store(rm: &ResourceManagerClient, status_port: u16) -> Option<LabelStoreStatus> {
    let address = rm.resolve_status_address(status_port).await?;
    Some(*StatusClient::new(REQUEST_TIMEOUT).get_status(address).await.ok()?.label_store?)
}
