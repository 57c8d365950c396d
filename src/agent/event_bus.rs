//! The channels between the agent's tasks.

use std::sync::Arc;

use tokio::sync::{Notify, watch};

use super::reconciler::NodeConnection;
use crate::{
    cluster::AgentStatus, config::Config, coordinator::MetricsView, labelling::NodeStateMachine,
    util::text::SafeIdentifier,
};

pub struct EventBus {
    /// Set by the reconciler for the lease client, while its checks succeed.
    pub connection: watch::Sender<Option<NodeConnection>>,
    /// The effective configuration. It is sent on each load of the file, and on each new fact.
    pub config: watch::Sender<Arc<Config>>,
    /// What the status port serves.
    pub status: watch::Sender<AgentStatus>,
    /// Set after the first attempt to open the status port.
    pub is_serving: watch::Sender<bool>,
    pub cluster_metrics: watch::Sender<MetricsView>,
    check_requested: Notify,
}

impl EventBus {
    pub fn new(machine: &NodeStateMachine) -> Self {
        let version = SafeIdentifier::new(env!("CARGO_PKG_VERSION")).unwrap_or_default();
        let status = AgentStatus { version, config_digest: compute_digest(machine), ..AgentStatus::default() };
        let events = Self {
            connection: watch::Sender::default(),
            config: watch::Sender::new(Arc::new(machine.effective_config().clone())),
            status: watch::Sender::new(status),
            is_serving: watch::Sender::default(),
            cluster_metrics: watch::Sender::default(),
            check_requested: Notify::new(),
        };
        events.publish_status(machine);
        events
    }

    /// Wakes the reconciler for an immediate check.
    pub fn request_check(&self) {
        self.check_requested.notify_one();
    }

    pub async fn wait_for_check_request(&self) {
        self.check_requested.notified().await;
    }

    pub fn publish_config(&self, machine: &NodeStateMachine) {
        self.config.send_replace(Arc::new(machine.effective_config().clone()));
        self.status.send_modify(|status| status.config_digest = compute_digest(machine));
        self.publish_status(machine);
    }

    /// Updates the fields of `status` that come from `machine`.
    pub fn publish_status(&self, machine: &NodeStateMachine) {
        // During an outage of the ResourceManager it is unknown whether a label can be delivered, and a lease must last.
        let can_deliver = self.connection.borrow().as_ref().is_none_or(|connection| connection.can_deliver_lease);
        self.status.send_modify(|status| {
            status.label = machine.assignment().decided_label().cloned();
            status.node_manager_down = machine.is_node_manager_down();
            status.lease_label = machine.get_lease_label().filter(|_| can_deliver);
            status.lease = machine.assignment().lease().map(|lease| lease.grant.clone());
            status.lease_periods.clone_from(&machine.persistent().lease_periods);
        });
    }
}

fn compute_digest(machine: &NodeStateMachine) -> Option<SafeIdentifier> {
    machine.has_rules().then(|| machine.policy().compute_digest()).as_deref().and_then(SafeIdentifier::new)
}
