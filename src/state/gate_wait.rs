//! Why the gate is holding the NodeManager. The gate may write no file, so it serves this on a socket.

use std::{future::pending, path::Path};

use tokio::{io::AsyncWriteExt, sync::watch};

use super::{Problem, ProblemKind, socket};
use crate::util::{net::accept, text};

const MAX_MESSAGE_BYTES: usize = 4096;

/// Sends the current message to each client, for as long as it is polled.
pub async fn serve_gate_wait(state_directory: &Path, message: watch::Receiver<String>) -> ! {
    let Ok(listener) = socket::listen_as_gate(state_directory) else { pending().await };
    accept::serve_connections(|| async {
        let (mut stream, _) = listener.accept().await?;
        let message = message.borrow().clone();
        Ok(async move { stream.write_all(message.as_bytes()).await })
    })
    .await
}

/// Any local user could serve the message, so it is only displayed, and the fix is a constant.
pub async fn read_gate_wait(state_directory: &Path) -> Option<Problem> {
    let message = socket::read_from_gate(state_directory, MAX_MESSAGE_BYTES).await.filter(|bytes| !bytes.is_empty())?;
    let fix = "remove that cause, and the gate releases the NodeManager";
    Some(Problem::new(ProblemKind::GateWaiting, text::escape_unprintable(&String::from_utf8_lossy(&message)), fix))
}
