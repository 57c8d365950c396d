//! Verifies the owner of a local server's socket, so that other users of this host receive no credentials.
//!
//! Any user can listen on a port that its daemon has left free, and a yarn token that is sent
//! there is valid for the ResourceManager too.

use std::net::SocketAddr;

use hyper::http::Extensions;
use hyper_util::client::legacy::connect::{Connection, HttpInfo};
use nix::unistd::{Uid, User};
use tower::BoxError;

use crate::util::{
    net::{dns, sockets},
    text,
};

#[derive(Debug, thiserror::Error)]
#[error("{server} belongs to {owner}, not to yarn or root, so it gets no credentials; stop that process")]
pub struct UntrustedPeerError {
    server: SocketAddr,
    owner: String,
}

/// Rejects a new connection whose peer is local and is owned by anyone but yarn, root or the caller.
///
/// The connection is checked and not the port, because a port's owner can change during a connection.
pub async fn verify_connection<C: Connection>(connection: C) -> Result<C, BoxError> {
    let mut extensions = Extensions::new();
    connection.connected().get_extras(&mut extensions);
    let addresses = extensions.remove::<HttpInfo>().ok_or("the connection has no address")?;
    // An account lookup may block on a directory server.
    tokio::task::spawn_blocking(move || verify_owner(addresses.remote_addr(), addresses.local_addr())).await??;
    Ok(connection)
}

pub fn verify_owner(server: SocketAddr, client: SocketAddr) -> Result<(), UntrustedPeerError> {
    let ip = server.ip().to_canonical();
    if !dns::is_local(ip) {
        return Ok(());
    }
    // Each read of the kernel's socket tables takes milliseconds, and the first nearly always finds the socket.
    let socket = sockets::find_accepted_socket(server, client).or_else(|| {
        // Read the listener first: if the connection is still not accepted after that, it is in that listener's queue.
        let listener = sockets::find_listener(server);
        sockets::find_accepted_socket(server, client).or(listener)
    });
    let owner = match socket.map(|socket| Uid::from_raw(socket.uid)) {
        Some(uid) if uid.is_root() || uid == Uid::effective() || is_yarn_user(uid) => return Ok(()),
        Some(uid) => describe_user(uid),
        None if ip.is_loopback() || server.ip() == client.ip() => "an unknown account".to_owned(),
        // Under `ip_nonlocal_bind` every address appears to be local.
        None => return Ok(()),
    };
    Err(UntrustedPeerError { server, owner })
}

fn is_yarn_user(uid: Uid) -> bool {
    matches!(User::from_name("yarn"), Ok(Some(yarn)) if yarn.uid == uid)
}

fn describe_user(uid: Uid) -> String {
    match User::from_uid(uid) {
        Ok(Some(user)) => format!("{} (uid {uid})", text::escape_unprintable(&user.name)),
        _ => format!("uid {uid}"),
    }
}
