//! The id under which this machine's NodeManager registers.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use crate::{
    aws::MetadataClient,
    config::Locations,
    hadoop::{Endpoint, YarnConfiguration},
    util::net::dns,
    yarn::NodeId,
};

/// EMR's port, used until Hadoop is installed.
pub(super) const NODE_MANAGER_PORT: u16 = 8041;
/// Long enough to limit DNS queries during a YARN outage, and short enough to detect a new name.
const HOST_NAME_TTL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalNodeId {
    pub id: NodeId,
    /// False while the reverse lookup fails. The id is then the bare address, which the NodeManager uses only
    /// if its lookup fails too.
    pub is_confirmed: bool,
}

pub struct NodeIdResolver {
    metadata_endpoint: Option<String>,
    metadata_address: Option<IpAddr>,
    /// The id that the NodeManager is expected to use, and when it was looked up.
    predicted_id: Option<(NodeId, Instant)>,
    /// The id that the NodeManager last reported. It takes precedence over `predicted_id`.
    reported_id: Option<NodeId>,
}

impl NodeIdResolver {
    pub fn new(locations: &Locations) -> Self {
        Self {
            metadata_endpoint: locations.metadata_endpoint.clone(),
            metadata_address: None,
            predicted_id: None,
            reported_id: None,
        }
    }

    /// Called when Hadoop's configuration has changed.
    pub fn clear_cache(&mut self) {
        (self.predicted_id, self.reported_id) = (None, None);
    }

    /// The id that the NodeManager has, or will have. `None` if not even its address is known.
    pub async fn resolve_node_id(&mut self, site: Option<&YarnConfiguration>) -> Option<LocalNodeId> {
        let predicted_id = self.predicted_id.as_ref().filter(|(_, resolved_at)| resolved_at.elapsed() < HOST_NAME_TTL);
        if let Some(id) = self.reported_id.as_ref().or(predicted_id.map(|(id, _)| id)) {
            return Some(LocalNodeId { id: id.clone(), is_confirmed: true });
        }
        let endpoint = site.and_then(YarnConfiguration::get_node_manager_address);
        let address = self.resolve_endpoint(endpoint.as_ref()).await?;
        let name = dns::resolve_canonical_name(address).await;
        let is_certain = name.is_some();
        let id = NodeId {
            host: name.unwrap_or_else(|| address.to_string()),
            port: endpoint.map_or(NODE_MANAGER_PORT, |endpoint| endpoint.port),
        };
        self.predicted_id = is_certain.then(|| (id.clone(), Instant::now()));
        Some(LocalNodeId { id, is_confirmed: is_certain })
    }

    /// Accepts the NodeManager's id only if its host resolves to this machine, so that we never label another node.
    pub(super) async fn accept_reported_id(&mut self, id: NodeId) -> bool {
        let is_local_id =
            self.reported_id.as_ref() == Some(&id) || dns::resolve_address(&id.host).await.is_some_and(dns::is_local);
        if is_local_id {
            self.reported_id = Some(id);
        }
        is_local_id
    }

    /// The address at which other nodes reach this one. Until Hadoop is installed, it comes from instance metadata.
    pub async fn find_private_address(&mut self, site: Option<&YarnConfiguration>) -> Option<IpAddr> {
        match site.and_then(YarnConfiguration::get_node_manager_address) {
            Some(endpoint) => self.resolve_endpoint(Some(&endpoint)).await,
            None => self.fetch_metadata_address().await,
        }
    }

    /// The address that a NodeManager would resolve `endpoint` to.
    pub(super) async fn resolve_endpoint(&mut self, endpoint: Option<&Endpoint>) -> Option<IpAddr> {
        match endpoint {
            Some(endpoint) if !endpoint.is_wildcard() => dns::resolve_address(&endpoint.host).await,
            Some(_) => match dns::resolve_local_address().await {
                None => self.fetch_metadata_address().await,
                address => address,
            },
            None => match self.fetch_metadata_address().await {
                None => dns::resolve_local_address().await,
                address => address,
            },
        }
    }

    async fn fetch_metadata_address(&mut self) -> Option<IpAddr> {
        if self.metadata_address.is_none() {
            let text = MetadataClient::new(self.metadata_endpoint.clone()).get("local-ipv4").await;
            self.metadata_address = text.ok().and_then(|text| text.parse().ok());
        }
        self.metadata_address
    }
}
