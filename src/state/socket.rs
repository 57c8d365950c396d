//! The sockets of the agent and the gate, which work even if the state directory is full, read-only or deleted.
//!
//! They are abstract sockets: they use no disk space, cannot be deleted, and close with their process. Any user could
//! bind the agent's name, so a client checks the listener's user.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
    time::Duration,
};

use nix::unistd::Uid;
use tokio::{
    io::AsyncReadExt,
    net::{UnixListener, UnixStream},
};

/// An agent that takes longer is stopped or hung.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(1);
const GATE_SUFFIX: &str = "gate";

pub fn is_trusted_user(uid: u32) -> bool {
    uid == 0 || Uid::from_raw(uid) == Uid::effective()
}

/// Uses the parent directory's device and inode, since links and containers make a path ambiguous.
fn build_socket_name(state_directory: &Path) -> io::Result<PathBuf> {
    let directory = state_directory.canonicalize().or_else(|_| path::absolute(state_directory))?;
    let parent = directory.parent().unwrap_or(&directory).metadata()?;
    let file_name = directory.file_name().unwrap_or_default().display();
    Ok(format!("\0emr-labeler/{}/{}/{file_name}", parent.dev(), parent.ino()).into())
}

pub fn listen_as_agent(state_directory: &Path) -> io::Result<UnixListener> {
    UnixListener::bind(build_socket_name(state_directory)?)
}

/// Returns `None` unless a trusted user listens.
pub async fn connect_to_agent(state_directory: &Path) -> Option<UnixStream> {
    let stream = UnixStream::connect(build_socket_name(state_directory).ok()?).await.ok()?;
    is_trusted_user(stream.peer_cred().ok()?.uid()).then_some(stream)
}

/// Returns the agent's encoded state, if it responds.
pub async fn read_from_agent(state_directory: &Path, max_bytes: usize) -> Option<Vec<u8>> {
    read_response(connect_to_agent(state_directory), max_bytes).await
}

pub fn listen_as_gate(state_directory: &Path) -> io::Result<UnixListener> {
    UnixListener::bind(build_socket_name(state_directory)?.join(GATE_SUFFIX))
}

/// The gate runs as `yarn`, so its user is not checked.
pub async fn read_from_gate(state_directory: &Path, max_bytes: usize) -> Option<Vec<u8>> {
    let connection =
        async { UnixStream::connect(build_socket_name(state_directory).ok()?.join(GATE_SUFFIX)).await.ok() };
    read_response(connection, max_bytes).await
}

async fn read_response(connection: impl Future<Output = Option<UnixStream>>, max_bytes: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = async { connection.await?.take(max_bytes as u64).read_to_end(&mut bytes).await.ok() };
    tokio::time::timeout(RESPONSE_TIMEOUT, read).await.ok()??;
    Some(bytes)
}
