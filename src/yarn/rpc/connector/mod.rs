//! Opens an authenticated connection to one of a ResourceManager's RPC ports.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use hadoop_native::{
    config::Configuration,
    rpc::{RpcConnection, RpcConnectionSettings},
    security::{ClientAuth, KerberosServerPrincipal},
};
use tokio::{net::TcpStream, runtime::Handle, sync::Mutex, time};

use super::{
    connection::{Connection, convert_error},
    relay::Relay,
};
use crate::{
    hadoop::{Endpoint, YarnConfiguration},
    util::{
        fs::MIB,
        net::{dns, http},
    },
    yarn::{
        Error,
        security::{
            kerberos::{self, KDC_TIMEOUT, KerberosAuthenticator, KerberosError},
            peer,
        },
    },
};

const PRINCIPAL_KEY: &str = "yarn.resourcemanager.principal";
/// The limit on what a server sends before the first call.
const MAX_HANDSHAKE_BYTES: usize = MIB;

/// The authentication settings of the Hadoop configuration.
pub struct RpcSecurity {
    settings: Configuration,
    kerberos: Option<(KerberosAuthenticator, KerberosServerPrincipal)>,
}

impl RpcSecurity {
    pub fn new(site: Option<&YarnConfiguration>) -> Self {
        // Disables the library's timeout, which would abandon a thread that is blocked on the KDC.
        let mut settings = HashMap::from([("ipc.client.rpc-timeout.ms".to_owned(), "0".to_owned())]);
        let kerberos = site.filter(|site| site.uses_kerberos()).map(|site| {
            let keys = [
                "hadoop.security.authentication",
                "hadoop.rpc.protection",
                "ipc.client.fallback-to-simple-auth-allowed",
            ];
            settings.extend(keys.into_iter().filter_map(|key| Some((key.to_owned(), site.properties.get(key)?))));
            let server = match site.properties.get(&format!("{PRINCIPAL_KEY}.pattern")) {
                Some(pattern) => KerberosServerPrincipal::Pattern(pattern),
                None => KerberosServerPrincipal::Configured(
                    site.properties.get(PRINCIPAL_KEY).unwrap_or("yarn/_HOST".into()),
                ),
            };
            (KerberosAuthenticator::new(site.get_kerberos_logins()), server)
        });
        // Without a directory, the library would parse the one in `HADOOP_CONF_DIR`.
        let settings = Configuration::new(Some("/dev/null".to_owned()), Some(settings)).expect("no file is read");
        Self { settings, kerberos }
    }

    pub fn uses_kerberos(&self) -> bool {
        self.kerberos.is_some()
    }
}

/// The client's credentials, and the principal that the server must have.
enum Credentials {
    Simple,
    Kerberos { client: Option<Arc<ClientAuth>>, server: KerberosServerPrincipal },
}

pub struct Connector {
    endpoint: Endpoint,
    protocol: &'static str,
    security: Arc<RpcSecurity>,
    /// Held during a handshake, which cannot be cancelled, so that a hung KDC blocks only one thread.
    handshake_lock: Arc<Mutex<()>>,
}

impl Connector {
    pub fn new(endpoint: Endpoint, protocol: &'static str, security: Arc<RpcSecurity>) -> Self {
        Self { endpoint, protocol, security, handshake_lock: Arc::default() }
    }

    pub fn server(&self) -> String {
        format!("rpc://{}", self.endpoint)
    }

    pub async fn is_listening(&self, timeout: Duration) -> bool {
        time::timeout(timeout, self.open_stream()).await.is_ok_and(|stream| stream.is_ok())
    }

    /// The server must respond within `timeout`. The KDC is contacted only after that, and has `KDC_TIMEOUT`.
    pub async fn connect(&self, timeout: Duration) -> Result<Connection, Error> {
        let is_waiting_for_kdc = Arc::new(AtomicBool::new(false));
        let mut attempts = pin!(self.authenticate_connection(&is_waiting_for_kdc));
        match time::timeout(timeout, &mut attempts).await {
            Ok(result) => result,
            Err(_) if !is_waiting_for_kdc.load(Relaxed) => Err(Error::from_timeout(&self.server())),
            Err(_) => time::timeout(KDC_TIMEOUT.saturating_sub(timeout), attempts)
                .await
                .unwrap_or_else(|_| Err(KerberosError::KdcTimeout.into())),
        }
    }

    /// Under Kerberos, tries each keytab and then the caller's ticket.
    async fn authenticate_connection(&self, is_waiting_for_kdc: &Arc<AtomicBool>) -> Result<Connection, Error> {
        let stream = self.open_stream().await?;
        let Some((kerberos, server)) = &self.security.kerberos else {
            return self.perform_handshake(stream, Credentials::Simple, Arc::default()).await;
        };
        let server =
            self.resolve_principal(server, stream.peer_addr().map_err(|error| self.convert_io_error(&error))?).await;
        let (mut stream, mut first_error) = (Some(stream), None);
        // A cache for each port, since two handshakes that fill one cache at once can empty it for each other.
        let build_auth = |login| Some(kerberos::build_keytab_auth(login, &self.server()));
        let clients: Vec<_> = kerberos.find_usable_logins().await.into_iter().map(build_auth).chain([None]).collect();
        for client in clients {
            let stream = if let Some(stream) = stream.take() { stream } else { self.open_stream().await? };
            self.verify_peer(&stream).await?;
            let credentials = Credentials::Kerberos { client, server: server.clone() };
            match self.perform_handshake(stream, credentials, is_waiting_for_kdc.clone()).await {
                Err(error @ Error::Authentication(_)) => first_error.get_or_insert(error),
                result => return result,
            };
        }
        Err(first_error.expect("the caller's ticket is always tried"))
    }

    /// A standby does not listen on its client port, so any user of its host could bind it and capture the ticket.
    async fn verify_peer(&self, stream: &TcpStream) -> Result<(), Error> {
        let check = async {
            let (server, client) = (stream.peer_addr()?, stream.local_addr()?);
            Ok(tokio::task::spawn_blocking(move || peer::verify_owner(server, client)).await?)
        };
        let result = check.await.map_err(|error| self.convert_io_error(&error))?;
        result.map_err(|error| Error::Authentication(error.to_string()))
    }

    /// Replaces `_HOST` with the server's name. The library connects to the relay, and would use `localhost`.
    async fn resolve_principal(
        &self,
        principal: &KerberosServerPrincipal,
        peer_address: SocketAddr,
    ) -> KerberosServerPrincipal {
        match principal {
            KerberosServerPrincipal::Configured(name) if name.contains("/_HOST") => {
                let host =
                    dns::resolve_host_name(peer_address.ip()).await.unwrap_or_else(|| self.endpoint.host.clone());
                KerberosServerPrincipal::Configured(kerberos::substitute_host(name, &host))
            }
            other => other.clone(),
        }
    }

    async fn open_stream(&self) -> Result<TcpStream, Error> {
        let build_dns_error = || self.convert_io_error(&io::Error::other("the host name does not resolve"));
        let address = dns::resolve_address(&self.endpoint.host).await.ok_or_else(build_dns_error)?;
        TcpStream::connect((address, self.endpoint.port)).await.map_err(|error| self.convert_io_error(&error))
    }

    async fn perform_handshake(
        &self,
        stream: TcpStream,
        credentials: Credentials,
        is_waiting_for_kdc: Arc<AtomicBool>,
    ) -> Result<Connection, Error> {
        // Only the KDC can keep an earlier handshake running for long.
        is_waiting_for_kdc.store(true, Relaxed);
        let guard = self.handshake_lock.clone().lock_owned().await;
        is_waiting_for_kdc.store(false, Relaxed);
        let (relay, listener) =
            Relay::start(stream, is_waiting_for_kdc).await.map_err(|error| self.convert_io_error(&error))?;
        relay.raise_limit(MAX_HANDSHAKE_BYTES);
        let (effective_user, auth, server_principal) = match credentials {
            Credentials::Simple => (Some("yarn".to_owned()), None, None),
            Credentials::Kerberos { client, server } => (None, client, Some(server)),
        };
        let settings = RpcConnectionSettings {
            protocol: self.protocol,
            token_kind: "",
            token_service: "",
            token_service_aliases: &[],
            token: None,
            effective_user,
            auth,
            server_principal,
        };
        let (security, abandoned) = (self.security.clone(), relay.wait_until_abandoned());
        let task = tokio::spawn(async move {
            let _guard = guard;
            let address = listener.local_addr()?.to_string();
            let runtime = Handle::current();
            tokio::select! {
                result = RpcConnection::connect(&address, settings, None, &security.settings, &runtime) => result,
                // The caller timed out before the KDC was contacted. Without a relay, the library would hang.
                () = abandoned => Err(io::Error::from(io::ErrorKind::ConnectionAborted).into()),
            }
        });
        match task.await.map_err(|error| self.convert_io_error(&io::Error::other(error)))? {
            Ok(connection) => Ok(Connection::new(self.server(), connection, relay)),
            Err(_) if relay.is_limit_exceeded() => {
                Err(Error::from_invalid_response(&self.server(), http::format_size_error(MAX_HANDSHAKE_BYTES)))
            }
            Err(error) => Err(convert_error(&self.server(), error)),
        }
    }

    fn convert_io_error(&self, cause: &io::Error) -> Error {
        Error::from_io(&self.server(), cause)
    }
}

#[cfg(test)]
mod tests;
