//! Hadoop RPC, which needs neither web authentication nor TLS.
//!
//! Reads use the client port, and writes the admin port. A ResourceManager opens its client port only after loading
//! its label store, and closes it on becoming a standby. So any response from that port is authoritative.

mod applications;
mod connection;
mod connector;
mod containers;
mod decode;
mod labels;
mod messages;
mod node_cache;
mod nodes;
mod pacing;
mod relay;
mod submission;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

pub use connector::RpcSecurity;

use super::Error;
use crate::hadoop::RpcAddresses;
use connection::{CallLimits, Connection};
use connector::Connector;

const CLIENT_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
const ADMIN_PROTOCOL: &str = "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB";

/// The client of one ResourceManager's RPC ports.
pub struct RpcClient {
    client_port: Connector,
    admin_port: Connector,
    uses_kerberos: bool,
    session: Mutex<Option<Arc<RpcSession>>>,
    cache_generation: Arc<AtomicU64>,
}

/// A connection to the client port, with its caches. It closes when the ResourceManager stops being active.
pub struct RpcSession {
    connection: Connection,
    /// Incremented by each event that invalidates `node_cache`, such as a write.
    cache_generation: Arc<AtomicU64>,
    node_cache: node_cache::NodeCache,
    application_master_addresses: Mutex<applications::ApplicationMasterAddresses>,
}

impl RpcSession {
    pub fn server(&self) -> &str {
        &self.connection.server
    }
}

impl RpcClient {
    pub fn new(addresses: RpcAddresses, security: &Arc<RpcSecurity>) -> Self {
        Self {
            client_port: Connector::new(addresses.client, CLIENT_PROTOCOL, security.clone()),
            admin_port: Connector::new(addresses.admin, ADMIN_PROTOCOL, security.clone()),
            uses_kerberos: security.uses_kerberos(),
            session: Mutex::default(),
            cache_generation: Arc::default(),
        }
    }

    pub fn uses_kerberos(&self) -> bool {
        self.uses_kerberos
    }

    /// Returns a session on which a call has just succeeded, so the ResourceManager is active.
    pub async fn probe(&self, timeout: Duration) -> Result<Arc<RpcSession>, Error> {
        let started_at = Instant::now();
        let session = match self.get_session(timeout).await {
            Err(error)
                if error.is_connection_refused()
                    && self.admin_port.is_listening(timeout.saturating_sub(started_at.elapsed())).await =>
            {
                return Err(connection::build_not_active_error(self.client_port.server()));
            }
            result => result?,
        };
        session.connection.call::<()>("getClusterMetrics", &(), CallLimits { timeout, ..CallLimits::READ }).await?;
        Ok(session)
    }

    /// Returns the open session, or else connects.
    pub async fn get_session(&self, connect_timeout: Duration) -> Result<Arc<RpcSession>, Error> {
        let get_open_session =
            || self.session.lock().expect("never poisoned").clone().filter(|session| session.connection.is_open());
        if let Some(session) = get_open_session() {
            return Ok(session);
        }
        let connection = self.client_port.connect(connect_timeout).await?;
        // Another caller may have connected concurrently.
        let session = get_open_session().unwrap_or_else(|| {
            Arc::new(RpcSession {
                connection,
                cache_generation: self.cache_generation.clone(),
                node_cache: node_cache::NodeCache::default(),
                application_master_addresses: Mutex::default(),
            })
        });
        *self.session.lock().expect("never poisoned") = Some(session.clone());
        Ok(session)
    }

    /// The connection closes once the last reference to the session is dropped.
    pub fn release_session(&self) {
        self.session.lock().expect("never poisoned").take();
    }

    pub fn invalidate_cache(&self) {
        self.cache_generation.fetch_add(1, Relaxed);
    }
}
