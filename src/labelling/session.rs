//! Executes the state machine's actions on one active ResourceManager.

use tracing::info;

use super::{LabelStoreFaultCache, find_label_store_problem};
use crate::{
    cluster,
    config::Config,
    hadoop::{YarnConfiguration, keys},
    policy::{
        Label, LabelAction, LabelEvent, LabelMode, LabelSet, LabelWrite, ObservedState, ReadOptions,
        find_missing_labels,
    },
    state::{Problem, ProblemKind},
    util::text,
    yarn::{self, NodeId, ResourceManagerClient},
};

pub struct LabelSession {
    pub client: ResourceManagerClient,
    pub node_id: NodeId,
    pub observed: ObservedState,
    /// Why YARN starts no container on the node, if it does not.
    pub node_problem: Option<Problem>,
    pub accepted_writes: Vec<LabelWrite>,
    /// Where the agent beside the ResourceManager reports the label store. Zero once it has failed to respond.
    status_port: u16,
}

impl LabelSession {
    /// Reads the cluster's labels and this node.
    pub async fn open(
        client: ResourceManagerClient,
        node_id: NodeId,
        site: Option<&YarnConfiguration>,
        options: ReadOptions,
        status_port: u16,
    ) -> Result<Self, yarn::Error> {
        let mut session = Self {
            client,
            node_id,
            observed: ObservedState::default(),
            node_problem: None,
            accepted_writes: Vec::new(),
            status_port,
        };
        // A rejected replace would also reveal the mode, but it leaves a line in the ResourceManager's log.
        if options.needs_mode && site.and_then(YarnConfiguration::get_label_mode) == Some(LabelMode::Distributed) {
            let setting = session.client.get_property(keys::LABEL_MODE).await.ok().flatten();
            session.observed.mode =
                setting.as_deref().and_then(LabelMode::from_property).filter(|mode| *mode == LabelMode::Distributed);
        }
        session.observed.cluster_labels = session.client.get_labels().await?;
        session.read_node(options.needs_node_state).await?;
        Ok(session)
    }

    async fn read_node(&mut self, needs_node_state: bool) -> Result<(), yarn::Error> {
        let node = match self.node_id.port {
            _ if !needs_node_state => None,
            // The NodeManager will choose its port, so any node of this host may be a predecessor.
            0 => self.client.list_registered_nodes().await?.into_iter().find(|node| node.id.host == self.node_id.host),
            _ => self.client.get_registered_node(&self.node_id).await?,
        };
        self.observed.is_running = node.is_some() || !needs_node_state;
        let unusable_node = node.as_ref().filter(|node| !node.is_usable());
        self.node_problem = unusable_node.map(|node| Problem::node_unusable(&node.state, &node.health_report));
        self.observed.label = match node.filter(|node| node.id == self.node_id) {
            Some(node) => node.label().clone(),
            None if self.observed.cluster_labels.is_empty() => Label::DEFAULT_PARTITION,
            None => self.client.get_node_label(&self.node_id).await?,
        };
        Ok(())
    }

    /// Passes observations to `handle_event`, and executes the actions that it returns, until it is idle.
    pub async fn reconcile_label(
        &mut self,
        fault_cache: &LabelStoreFaultCache,
        mut handle_event: impl AsyncFnMut(LabelEvent<Config>) -> LabelAction,
    ) -> Result<(), Problem> {
        let mut action = LabelAction::Observe;
        loop {
            let event = match action {
                LabelAction::Idle => return Ok(()),
                LabelAction::Observe => LabelEvent::Observed(self.observed.clone()),
                LabelAction::Write(write) => {
                    self.check_label_store(fault_cache, &write).await?;
                    match write {
                        LabelWrite::Create(labels) => self.create_labels(labels).await?,
                        LabelWrite::Replace(label) => self.replace_label(label).await?,
                    }
                }
                LabelAction::Abort => {
                    let message = format!("{} accepted a write and did not apply it", self.client.get_address());
                    return Err(Problem::new(ProblemKind::WriteIgnored, message, "see the ResourceManager's log"));
                }
            };
            action = handle_event(event).await;
        }
    }

    /// A write that the label store cannot persist stops the ResourceManager. A missing response alone delays no write.
    async fn check_label_store(
        &mut self,
        fault_cache: &LabelStoreFaultCache,
        write: &LabelWrite,
    ) -> Result<(), Problem> {
        let response = cluster::fetch_label_store(&self.client, self.status_port).await;
        if response.is_none() {
            self.status_port = 0;
        }
        let Some(status) = fault_cache.record_response(response) else { return Ok(()) };
        let is_persisted = status.stores_node_labels || matches!(write, LabelWrite::Create(_));
        find_label_store_problem(&status).filter(|_| is_persisted).map_or(Ok(()), Err)
    }

    /// Reads the labels back, since an accepted write may not have been applied.
    async fn create_labels(&mut self, labels: LabelSet) -> Result<LabelEvent<Config>, yarn::Error> {
        self.client.create_labels(&labels).await?;
        self.accepted_writes.push(LabelWrite::Create(labels.clone()));
        self.observed.cluster_labels = self.client.get_labels().await?;
        if find_missing_labels(&labels, &self.observed.cluster_labels).is_empty() {
            info!(labels = %text::join(labels.keys(), ","), "created labels");
        }
        Ok(LabelEvent::WriteAccepted(LabelWrite::Create(labels)))
    }

    /// Reads the label back, since an accepted write may not have been applied.
    async fn replace_label(&mut self, label: Label) -> Result<LabelEvent<Config>, yarn::Error> {
        match self.client.replace_label(&self.node_id, &label).await {
            Err(yarn::Error::NotCentralized) => return Ok(LabelEvent::ReplaceRejected),
            result => result?,
        }
        self.accepted_writes.push(LabelWrite::Replace(label.clone()));
        let previous_label = self.observed.label.clone();
        // Only after a removal does it matter whether the node has registered meanwhile.
        match label.is_default_partition() {
            true => self.read_node(true).await?,
            false => self.observed.label = self.client.get_node_label(&self.node_id).await?,
        }
        if self.observed.label == label {
            info!(node = %self.node_id, label = %label, was = %previous_label, "replaced the label");
        }
        Ok(LabelEvent::WriteAccepted(LabelWrite::Replace(label)))
    }
}
