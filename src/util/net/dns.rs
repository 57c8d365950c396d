//! Name resolution that matches the JVM's, with a timeout on every lookup.

use std::{
    net::{IpAddr, UdpSocket},
    time::Duration,
};

use dns_lookup::{LookupError, LookupErrorKind};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// Longer than the system resolver's retries.
const CANONICAL_NAME_TIMEOUT: Duration = Duration::from_secs(60);

async fn run_with_timeout<T: Send + 'static>(
    timeout: Duration,
    lookup: impl FnOnce() -> Option<T> + Send + 'static,
) -> Option<T> {
    tokio::time::timeout(timeout, tokio::task::spawn_blocking(lookup)).await.ok()?.ok()?
}

/// Parses an IP address, with or without the brackets that IPv6 has in a URL.
pub fn parse_ip_literal(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// The host's first address, preferring IPv4 as Hadoop's daemons do.
pub async fn resolve_address(host: &str) -> Option<IpAddr> {
    resolve_addresses(host).await.into_iter().min_by_key(IpAddr::is_ipv6)
}

pub async fn resolve_addresses(host: &str) -> Vec<IpAddr> {
    if let Some(address) = parse_ip_literal(host) {
        return vec![address];
    }
    let host = host.to_owned();
    run_with_timeout(LOOKUP_TIMEOUT, move || Some(dns_lookup::lookup_host(&host).ok()?.collect()))
        .await
        .unwrap_or_default()
}

/// The address's forward-confirmed reverse DNS name.
pub async fn resolve_host_name(address: IpAddr) -> Option<String> {
    run_with_timeout(LOOKUP_TIMEOUT, move || lookup_confirmed_name(address).ok()).await
}

/// The result of Java's `getCanonicalHostName`: the name, or the address if DNS has no name for it.
///
/// `None` if the lookup fails. Waits as long as Java does, since a shorter timeout could change the result.
pub async fn resolve_canonical_name(address: IpAddr) -> Option<String> {
    let lookup = move || match lookup_confirmed_name(address) {
        Ok(name) => Some(name),
        Err(ReverseLookupError::NoSuchName) => Some(address.to_string()),
        Err(ReverseLookupError::Failed) => None,
    };
    run_with_timeout(CANONICAL_NAME_TIMEOUT, lookup).await
}

enum ReverseLookupError {
    NoSuchName,
    Failed,
}

impl From<LookupError> for ReverseLookupError {
    fn from(error: LookupError) -> Self {
        match error.kind() {
            LookupErrorKind::NoName | LookupErrorKind::NoData => Self::NoSuchName,
            _ => Self::Failed,
        }
    }
}

fn lookup_confirmed_name(address: IpAddr) -> Result<String, ReverseLookupError> {
    let name = dns_lookup::lookup_addr(&address)?;
    let is_confirmed = dns_lookup::lookup_host(&name)?.any(|resolved| resolved == address);
    is_confirmed.then_some(name).ok_or(ReverseLookupError::NoSuchName)
}

/// The address of this machine's host name.
pub async fn resolve_local_address() -> Option<IpAddr> {
    resolve_address(&dns_lookup::get_hostname().ok()?).await
}

/// Only an address of this machine can be bound.
pub fn is_local(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_ok()
}
