//! Requests to other machines' status ports. Each is bounded in time and size, and carries no credentials.

use std::{
    io::{self, ErrorKind},
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use reqwest::{Client, StatusCode};
use serde::de::DeserializeOwned;
use tokio::{net::TcpStream, time::timeout};

use super::status::{AgentStatus, CLUSTER_PATH, ClusterStatus, NODE_PATH, NodeView, Reachability, STATUS_PATH};
use crate::util::{fs::MIB, net::http};

const MAX_STATUS_BYTES: usize = 16 * 1024;
/// 20,000 nodes are 6 MiB.
const MAX_CLUSTER_BYTES: usize = 64 * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StatusError {
    #[error("the status port refused the connection")]
    ConnectionRefused,
    #[error("the status request timed out, or its response is not an agent's")]
    Other,
}

pub enum ProbeResult {
    Responded(Box<AgentStatus>),
    /// The NodeManager accepts connections, and the status port failed with this error.
    NodeManagerOnly(StatusError),
    NoResponse,
}

impl ProbeResult {
    /// What this one probe indicates. A caller that has reason to doubt a failure reports `Unknown` instead.
    pub fn to_reachability(&self) -> Reachability {
        match self {
            Self::Responded(_) => Reachability::Running,
            Self::NodeManagerOnly(StatusError::ConnectionRefused) => Reachability::NoAgent,
            Self::NodeManagerOnly(StatusError::Other) => Reachability::Unknown,
            Self::NoResponse => Reachability::Unreachable,
        }
    }

    pub fn into_status(self) -> Option<AgentStatus> {
        if let Self::Responded(status) = self { Some(*status) } else { None }
    }
}

pub struct StatusClient {
    client: Client,
    timeout: Duration,
}

impl StatusClient {
    pub fn new(timeout: Duration) -> Self {
        Self { client: http::build_client_with(None, |builder| builder.pool_max_idle_per_host(0)), timeout }
    }

    pub async fn get_status(&self, address: SocketAddr) -> Result<AgentStatus, StatusError> {
        self.get_json(address, STATUS_PATH, MAX_STATUS_BYTES).await
    }

    pub async fn get_cluster(&self, address: SocketAddr) -> Result<ClusterStatus, StatusError> {
        self.get_json(address, CLUSTER_PATH, MAX_CLUSTER_BYTES).await
    }

    pub async fn get_node(&self, address: SocketAddr, host: &str) -> Result<NodeView, StatusError> {
        self.get_json(address, &format!("{NODE_PATH}{host}"), MAX_STATUS_BYTES).await
    }

    /// Requests the agent's status, and if that fails, connects to the NodeManager's port.
    pub async fn probe_node(&self, address: IpAddr, status_port: u16, node_manager_port: u16) -> ProbeResult {
        match self.get_status((address, status_port).into()).await {
            Ok(status) => ProbeResult::Responded(Box::new(status)),
            Err(error) => match timeout(self.timeout, TcpStream::connect((address, node_manager_port))).await {
                Ok(Ok(_)) => ProbeResult::NodeManagerOnly(error),
                _ => ProbeResult::NoResponse,
            },
        }
    }

    async fn get_json<T: DeserializeOwned>(
        &self,
        address: SocketAddr,
        path: &str,
        max_bytes: usize,
    ) -> Result<T, StatusError> {
        let request = self.client.get(format!("http://{address}{path}")).timeout(self.timeout);
        let response = request.send().await.map_err(|error| {
            match http::find_root_cause(&error).downcast_ref::<io::Error>().map(io::Error::kind) {
                Some(ErrorKind::ConnectionRefused) => StatusError::ConnectionRefused,
                _ => StatusError::Other,
            }
        })?;
        (response.status() == StatusCode::OK).ok_or(StatusError::Other)?;
        let body = http::read_body(response, max_bytes).await.ok().flatten().ok_or(StatusError::Other)?;
        serde_json::from_slice(&body).map_err(|_| StatusError::Other)
    }
}
