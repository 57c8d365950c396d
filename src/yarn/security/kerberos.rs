//! Kerberos credentials and SPNEGO tokens, from the yarn keytab or else the caller's ticket.
//!
//! The system's GSSAPI library is loaded on first use, so the binary starts without it.

use std::{fs::File, sync::Arc, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use hadoop_native::security::{ClientAuth, KerberosCredentials, gssapi::SpnegoSession};
use reqwest::{Url, header::HeaderValue};
use tokio::{sync::Mutex, task::JoinError};

use crate::{
    hadoop::KerberosLogin,
    util::{net::dns, text},
    yarn::Error,
};

pub const KDC_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum KerberosError {
    #[error("the request to the KDC timed out after {} s", KDC_TIMEOUT.as_secs())]
    KdcTimeout,
    #[error("no Kerberos ticket for HTTP/{host}: {cause}")]
    NoTicket { host: String, cause: String },
    #[error(transparent)]
    Task(#[from] JoinError),
}

impl From<KerberosError> for Error {
    fn from(error: KerberosError) -> Self {
        Self::Authentication(error.to_string())
    }
}

pub struct KerberosAuthenticator {
    logins: Vec<KerberosLogin>,
    /// Held during a GSSAPI call, which cannot be cancelled, so that a hung KDC blocks only one thread.
    gssapi_lock: Arc<Mutex<()>>,
}

impl KerberosAuthenticator {
    pub fn new(logins: Vec<KerberosLogin>) -> Self {
        Self { logins, gssapi_lock: Arc::default() }
    }

    /// The logins whose keytab this account can read, with `_HOST` substituted.
    pub async fn find_usable_logins(&self) -> Vec<KerberosLogin> {
        let mut usable_logins = Vec::new();
        for login in self.logins.iter().filter(|login| File::open(&login.keytab).is_ok()) {
            let mut login = login.clone();
            if login.principal.contains("/_HOST")
                && let Some(address) = dns::resolve_local_address().await
                && let Some(host) = dns::resolve_canonical_name(address).await
            {
                login.principal = substitute_host(&login.principal, &host);
            }
            usable_logins.push(login);
        }
        usable_logins
    }

    /// Creates the `Authorization` header of one request. The server rejects a second use as a replay.
    pub async fn create_spnego_header(&self, url: &Url) -> Result<HeaderValue, KerberosError> {
        let host = url.host_str().unwrap_or_default();
        // The service principal contains a host name, and krb5.conf may forbid the library to resolve it.
        let host = match dns::parse_ip_literal(host) {
            Some(address) => dns::resolve_host_name(address).await.unwrap_or_else(|| host.to_owned()),
            None => host.to_owned(),
        };
        let logins = self.find_usable_logins().await;
        let exchange = async {
            let guard = self.gssapi_lock.clone().lock_owned().await;
            let task = tokio::task::spawn_blocking(move || {
                let _guard = guard;
                create_spnego_token(host, logins)
            });
            task.await?
        };
        let token = tokio::time::timeout(KDC_TIMEOUT, exchange).await.map_err(|_| KerberosError::KdcTimeout)??;
        Ok(format!("Negotiate {}", BASE64_STANDARD.encode(token)).parse().expect("base64 is valid in a header"))
    }
}

/// Replaces `_HOST` in `principal` with `host`, in lower case as Hadoop does.
pub fn substitute_host(principal: &str, host: &str) -> String {
    principal.replace("/_HOST", &format!("/{}", host.to_lowercase()))
}

/// Each principal and `cache_key` has one ticket cache, however often the client is rebuilt. The library renews it.
pub fn build_keytab_auth(login: KerberosLogin, cache_key: &str) -> Arc<ClientAuth> {
    ClientAuth::new(KerberosCredentials {
        cache: Some(format!("MEMORY:{} for {cache_key}", login.principal)),
        principal: Some(login.principal),
        keytab: Some(login.keytab),
    })
}

/// Tries each login, and then the caller's ticket.
fn create_spnego_token(host: String, logins: Vec<KerberosLogin>) -> Result<Vec<u8>, KerberosError> {
    let mut first_error = None;
    for auth in logins.into_iter().map(|login| Some(build_keytab_auth(login, "SPNEGO"))).chain([None]) {
        match SpnegoSession::with_auth("HTTP", &host, auth).and_then(|mut session| session.step(None)) {
            Ok(token) => return Ok(token),
            Err(error) => first_error.get_or_insert(error.to_string()),
        };
    }
    Err(KerberosError::NoTicket { host, cause: text::format_excerpt(&first_error.unwrap_or_default()) })
}
