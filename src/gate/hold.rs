//! Keeps a starting NodeManager waiting, and reports why.

use std::{future::pending, path::Path, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::sleep,
};
use tracing::warn;

use crate::{local_node::NodeManagerProcess, state};

const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);

pub struct NodeManagerHold {
    /// `None` if the gate was run by hand.
    node_manager: Option<NodeManagerProcess>,
    message: watch::Sender<String>,
}

impl NodeManagerHold {
    pub fn new() -> Self {
        let node_manager = NodeManagerProcess::find_ancestor();
        // The provider's timeout sends SIGTERM, and the NodeManager registers as soon as the gate exits.
        // tokio's handler stays installed after its stream is dropped.
        if node_manager.is_some() {
            _ = signal(SignalKind::terminate());
        }
        Self { node_manager, message: watch::Sender::default() }
    }

    /// Shows `message` in `status` and in the NodeManager's log, unless it is the current one.
    pub fn publish_message(&self, message: String) {
        if self.message.send_replace(message.clone()) != message {
            warn!("{message}");
            _ = self.node_manager.as_ref().map(|node_manager| node_manager.append_to_log(&message));
        }
    }

    /// Serves the message to `status`. Returns when the NodeManager has exited.
    pub async fn serve_until_orphaned(&self, state_directory: &Path) {
        let wait_for_exit = async {
            let Some(node_manager) = &self.node_manager else { pending().await };
            while !node_manager.has_exited() {
                sleep(LIVENESS_INTERVAL).await;
            }
        };
        tokio::select! {
            never = state::serve_gate_wait(state_directory, self.message.subscribe()) => never,
            () = wait_for_exit => {}
        }
    }
}
