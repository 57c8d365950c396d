//! Whether this machine's NodeManager is up. It opens its ports after its first provider run, just before it registers.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use tokio::net::TcpStream;

use super::{NodeConfigCache, NodeIdResolver, identity::NODE_MANAGER_PORT};
use crate::{
    hadoop::{Endpoint, YarnConfiguration, keys},
    util::net::sockets,
    yarn,
};

/// EMR's port, used until Hadoop is installed.
const NODE_MANAGER_WEB_PORT: u16 = 8042;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// A NodeManager that was listening when it was found.
#[derive(Clone, Copy, Debug)]
pub struct LocalNodeManager(SocketAddr);

impl LocalNodeManager {
    /// Connects to its RPC port, or its web port if the former is ephemeral. Needs no request and no credentials.
    pub async fn find_by_port(site: Option<&YarnConfiguration>, identity: &mut NodeIdResolver) -> Option<Self> {
        let rpc = site.and_then(YarnConfiguration::get_node_manager_address).filter(|rpc| rpc.port != 0);
        let mut endpoint = rpc.or_else(|| site?.get_node_manager_web_address());
        if let (Some(endpoint), Some(host)) =
            (&mut endpoint, site.and_then(|site| site.properties.get(keys::NM_BIND_HOST)))
        {
            endpoint.host = host;
        }
        let address = match &endpoint {
            Some(endpoint) if endpoint.is_wildcard() => Ipv4Addr::LOCALHOST.into(),
            other => identity.resolve_endpoint(other.as_ref()).await?,
        };
        let node_manager = Self((address, endpoint.map_or(NODE_MANAGER_PORT, |endpoint| endpoint.port)).into());
        node_manager.is_listening().await.then_some(node_manager)
    }

    /// Queries its web port for its id. If that port denies access or is closed, only checks that its RPC port is open.
    ///
    /// Fails if the web port rejects the request and the NodeManager cannot be found by its RPC port.
    pub async fn find(
        config_cache: &mut NodeConfigCache<'_>,
        identity: &mut NodeIdResolver,
    ) -> Result<Option<Self>, yarn::Error> {
        let web_error = match Self::query_web_port(config_cache, identity).await {
            Some(Ok(node_manager)) => return Ok(Some(node_manager)),
            Some(Err(error)) if !error.is_outage() => Some(error),
            _ => None,
        };
        let has_ephemeral_port =
            config_cache.site().and_then(YarnConfiguration::get_node_manager_address).is_some_and(|rpc| rpc.port == 0);
        let node_manager =
            if has_ephemeral_port { None } else { Self::find_by_port(config_cache.site(), identity).await };
        web_error.filter(|_| node_manager.is_none()).map_or(Ok(node_manager), Err)
    }

    async fn query_web_port(
        config_cache: &mut NodeConfigCache<'_>,
        identity: &mut NodeIdResolver,
    ) -> Option<Result<Self, yarn::Error>> {
        let site = config_cache.site();
        let web = site.and_then(YarnConfiguration::get_node_manager_web_address);
        let port = web.as_ref().map_or(NODE_MANAGER_WEB_PORT, |web| web.port);
        let host = web.filter(|web| !web.is_wildcard()).or_else(|| site?.get_node_manager_address());
        let address = SocketAddr::new(identity.resolve_endpoint(host.as_ref()).await?, port);
        let url =
            Endpoint::parse(&address.to_string(), port)?.to_url(site.is_some_and(YarnConfiguration::uses_https))?;
        match config_cache.get_cluster().ok()?.fetch_node_manager_id(&url).await {
            Ok(id) => identity.accept_reported_id(id).await.then_some(Ok(Self(address))),
            Err(error) => Some(Err(error)),
        }
    }

    /// The ResourceManager shows a killed NodeManager as running for ten minutes, so only this detects it sooner.
    pub async fn is_listening(self) -> bool {
        matches!(tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(self.0)).await, Ok(Ok(_)))
    }

    /// Identifies this incarnation of the NodeManager by the inode of its listening socket, which a restart changes.
    pub async fn read_run_id(site: Option<&YarnConfiguration>, identity: &mut NodeIdResolver) -> u64 {
        let node_manager = Self::find_by_port(site, identity).await;
        node_manager.and_then(|Self(address)| sockets::find_listener(address)).map_or_default(|socket| socket.inode)
    }
}
