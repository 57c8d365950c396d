//! Finds the active one of a cluster's ResourceManagers.

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};
use reqwest::Url;

use super::{
    Error, NodeId, ResourceManagerClient, RpcFallbackPolicy,
    rest::{self, LazyTransport, RestClient},
    routing::{ProtocolClients, ProtocolRouter},
    rpc::{RpcClient, RpcSecurity},
};
use crate::hadoop::{ResourceManagerAddresses, YarnConfiguration};

/// The clients of a cluster's daemons. Clones share their connections and credentials.
#[derive(Clone)]
pub struct YarnCluster {
    resource_managers: Arc<[Arc<ProtocolClients>]>,
    transport: Arc<LazyTransport>,
}

impl YarnCluster {
    pub fn new(addresses: Vec<ResourceManagerAddresses>, site: Option<&YarnConfiguration>) -> Self {
        let uses_https = addresses.iter().any(|address| address.web.scheme() == "https");
        let transport = Arc::new(LazyTransport::new(site.cloned(), uses_https));
        let security = Arc::new(RpcSecurity::new(site));
        let build_clients = |address: ResourceManagerAddresses| {
            let rpc = address.rpc.map(|rpc_addresses| RpcClient::new(rpc_addresses, &security));
            Arc::new(ProtocolClients::new(RestClient::new(address.web, transport.clone()), rpc))
        };
        Self { resource_managers: addresses.into_iter().map(build_clients).collect(), transport }
    }

    /// Connects for a caller that cannot wait for a second timeout, such as a command or the gate.
    pub async fn connect(&self) -> Result<ResourceManagerClient, Error> {
        self.connect_with_policy(RpcFallbackPolicy::OnFirstTimeout).await
    }

    /// Probes all ResourceManagers concurrently, so that a dead or hung one causes no delay.
    pub async fn connect_with_policy(&self, policy: RpcFallbackPolicy) -> Result<ResourceManagerClient, Error> {
        let mut probes = FuturesUnordered::new();
        for (index, clients) in self.resource_managers.iter().enumerate() {
            probes.push(async move { (index, ProtocolRouter::connect(clients, policy).await) });
        }
        let mut errors = Vec::new();
        while let Some((index, result)) = probes.next().await {
            match result {
                Ok((router, version)) => return Ok(ResourceManagerClient::new(router, version)),
                Err(error) => errors.push((index, error)),
            }
        }
        // An error that needs an operator is reported alone, ahead of any outage.
        errors.sort_by_key(|(index, error)| (error.is_outage(), *index));
        let mut errors: Vec<Error> = errors.into_iter().map(|(_, error)| error).collect();
        let needs_operator = errors.first().is_some_and(|error| !error.is_outage());
        Err(if needs_operator || errors.len() == 1 { errors.swap_remove(0) } else { Error::NoneActive(errors) })
    }

    /// The id that the NodeManager at `base_url` reports for itself.
    pub async fn fetch_node_manager_id(&self, base_url: &Url) -> Result<NodeId, Error> {
        rest::fetch_node_manager_id(self.transport.get_or_init()?, base_url).await
    }
}
