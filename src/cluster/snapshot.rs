//! The cluster at one moment: what the ResourceManager and the agents report.

use std::{convert::Infallible, sync::Arc};

use tokio::time::timeout;

use super::{AgentDirectory, ApplicationSelection, ResourceManagerSettings, fetch_label_store};
use crate::{
    local_node::LabelStoreStatus,
    policy::LabelSet,
    yarn::{Application, Error, Node, ResourceManagerClient, Scheduler},
};

/// Selects the parts to read. The default reads only the registered nodes, with one request.
#[derive(Clone, Copy, Default)]
pub struct SnapshotOptions<'a> {
    /// Also lists the nodes that have left, which the ResourceManager remembers until it restarts.
    pub includes_departed_nodes: bool,
    pub applications: Option<ApplicationSelection<'a>>,
    pub reads_labels: bool,
    pub reads_scheduler: bool,
    /// The properties to read from the ResourceManager's effective configuration, with one request each.
    pub setting_keys: &'a [&'static str],
    /// The port on which the coordinator is queried for the agents' records. With 0, no agent is contacted.
    pub status_port: u16,
    /// Also probes each registered node for which the coordinator has no record.
    pub probes_agents: bool,
    pub reads_label_store: bool,
}

/// The result of one of a snapshot's reads.
#[derive(Clone, Default)]
pub enum SnapshotPart<T> {
    #[default]
    NotRequested,
    Loaded(T),
    Failed(Error),
}

impl<T> SnapshotPart<T> {
    pub fn get(&self) -> Option<&T> {
        if let Self::Loaded(value) = self { Some(value) } else { None }
    }

    pub fn get_error(&self) -> Option<&Error> {
        if let Self::Failed(error) = self { Some(error) } else { None }
    }

    pub fn unwrap_or_default(self) -> T
    where
        T: Default,
    {
        if let Self::Loaded(value) = self { value } else { T::default() }
    }
}

#[derive(Default)]
pub struct ClusterSnapshot {
    pub nodes: SnapshotPart<Vec<Node>>,
    pub applications: SnapshotPart<Vec<Application>>,
    pub labels: SnapshotPart<LabelSet>,
    /// Shared, because the coordinator reuses one response for several snapshots.
    pub scheduler: SnapshotPart<Arc<Scheduler>>,
    pub settings: ResourceManagerSettings,
    pub agents: AgentDirectory,
    /// `None` unless the agent on the ResourceManager's host reports a local label store.
    pub label_store: Option<LabelStoreStatus>,
}

impl ClusterSnapshot {
    /// Reads the selected parts concurrently, and fails as soon as the nodes, the applications or the labels do.
    ///
    /// The other parts never fail the snapshot, since they need ports that a working cluster may close.
    pub async fn read(rm: &ResourceManagerClient, options: SnapshotOptions<'_>) -> Result<Self, Error> {
        Self::read_parts(rm, options, Err).await
    }

    /// Like `read`, but every part fails independently, as `SnapshotPart::Failed`.
    pub async fn read_partial(rm: &ResourceManagerClient, options: SnapshotOptions<'_>) -> Self {
        let Ok(snapshot) = Self::read_parts::<Infallible>(rm, options, Ok).await;
        snapshot
    }

    /// `on_error` returns `Ok` to record the error in its part, and `Err` to cancel the other reads.
    async fn read_parts<E>(
        rm: &ResourceManagerClient,
        options: SnapshotOptions<'_>,
        on_error: fn(Error) -> Result<Error, E>,
    ) -> Result<Self, E> {
        let nodes_and_agents = async {
            let nodes = async {
                let nodes = if options.includes_departed_nodes {
                    rm.list_all_nodes().await
                } else {
                    rm.list_registered_nodes().await
                };
                to_part(nodes, on_error)
            };
            let agents = async { Ok(AgentDirectory::fetch(rm, options.status_port).await) };
            let (nodes, mut agents) = tokio::try_join!(nodes, agents)?;
            if let Some(nodes) = nodes.get().filter(|_| options.probes_agents) {
                agents.probe_missing(nodes).await;
            }
            Ok((nodes, agents))
        };
        let applications = async {
            let Some(selection) = options.applications else { return Ok(SnapshotPart::NotRequested) };
            to_part(selection.read(rm).await, on_error)
        };
        let labels = async {
            if !options.reads_labels {
                return Ok(SnapshotPart::NotRequested);
            }
            // The client applies its timeout only to lists.
            to_part(
                timeout(rm.list_timeout, rm.get_labels()).await.unwrap_or_else(|_| Err(rm.build_timeout_error())),
                on_error,
            )
        };
        let scheduler = async {
            Ok(if options.reads_scheduler { Self::read_scheduler(rm).await } else { SnapshotPart::NotRequested })
        };
        let settings = async { Ok(ResourceManagerSettings::read(rm, options.setting_keys).await) };
        let label_store = async {
            Ok(if options.reads_label_store { fetch_label_store(rm, options.status_port).await } else { None })
        };
        let ((nodes, agents), applications, labels, scheduler, settings, label_store) =
            tokio::try_join!(nodes_and_agents, applications, labels, scheduler, settings, label_store)?;
        Ok(Self { nodes, applications, labels, scheduler, settings, agents, label_store })
    }

    /// For a reader that decides from the other parts whether it needs this one.
    pub async fn read_scheduler(rm: &ResourceManagerClient) -> SnapshotPart<Arc<Scheduler>> {
        rm.get_scheduler().await.map(Arc::new).map_or_else(SnapshotPart::Failed, SnapshotPart::Loaded)
    }

    /// Empty if the nodes were not loaded.
    pub fn get_nodes(&self) -> &[Node] {
        self.nodes.get().map_or_default(Vec::as_slice)
    }

    /// Empty if the applications were not loaded.
    pub fn get_applications(&self) -> &[Application] {
        self.applications.get().map_or_default(Vec::as_slice)
    }

    /// Empty if the labels were not loaded.
    pub fn get_labels(&self) -> &LabelSet {
        static NO_LABELS: LabelSet = LabelSet::new();
        self.labels.get().unwrap_or(&NO_LABELS)
    }

    pub fn get_scheduler(&self) -> Option<&Scheduler> {
        self.scheduler.get().map(Arc::as_ref)
    }

    /// The error of each part that has failed.
    pub fn iter_errors(&self) -> impl Iterator<Item = &Error> {
        [self.labels.get_error(), self.nodes.get_error(), self.scheduler.get_error(), self.applications.get_error()]
            .into_iter()
            .flatten()
    }
}

fn to_part<T, E>(result: Result<T, Error>, on_error: fn(Error) -> Result<Error, E>) -> Result<SnapshotPart<T>, E> {
    result.map(SnapshotPart::Loaded).or_else(|error| on_error(error).map(SnapshotPart::Failed))
}
