//! The operations on an active ResourceManager. Each gives `ProtocolRouter` a REST and an RPC implementation.

use std::{
    collections::HashMap,
    net::SocketAddr,
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use super::{
    Application, ApplicationId, ApplicationQuery, ApplicationState, ApplicationSubmission, AttemptContainers,
    Container, ContainerUsage, DetailLevel, Error, Node, NodeId, NodeState, Scheduler,
    rest::{ListBound, PROBE_TIMEOUT, RestClient},
    routing::{ProtocolRouter, RequestKind},
    rpc::{RpcClient, RpcSession},
};
use crate::{
    policy::{Label, LabelSet},
    util::net::dns,
};

const DEFAULT_LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// Up to this many live applications are read with one REST request.
const MAX_SINGLE_REQUEST_APPLICATIONS: usize = 25;

/// A client of a ResourceManager that was active when it was probed. Clones share the choice of protocol.
#[derive(Clone)]
pub struct ResourceManagerClient {
    pub(super) router: Arc<ProtocolRouter>,
    /// Estimates the length of the next list of nodes.
    last_node_count: Arc<AtomicUsize>,
    /// `None` if the probe used RPC, which does not report the version.
    pub version: Option<String>,
    /// How long the ResourceManager may send nothing, before or during a list.
    pub list_timeout: Duration,
}

/// The connection, and configuration properties.
impl ResourceManagerClient {
    pub(super) fn new(router: ProtocolRouter, version: Option<String>) -> Self {
        Self { router: Arc::new(router), last_node_count: Arc::default(), version, list_timeout: DEFAULT_LIST_TIMEOUT }
    }

    fn rest(&self) -> &RestClient {
        self.router.rest()
    }

    /// The REST or RPC address that reads currently use.
    pub fn get_address(&self) -> String {
        let session = self.router.get_fallback_session();
        session.map_or_else(|| self.rest().get_origin(), |session| session.server().to_owned())
    }

    pub fn get_host(&self) -> &str {
        self.rest().get_host()
    }

    /// The address of the agent on the ResourceManager's host. `None` if `status_port` is 0.
    pub async fn resolve_status_address(&self, status_port: u16) -> Option<SocketAddr> {
        let port = NonZero::new(status_port)?;
        Some((dns::resolve_address(self.get_host()).await?, port.get()).into())
    }

    /// False while reads use RPC.
    pub fn is_using_rest(&self) -> bool {
        self.router.get_fallback_session().is_none()
    }

    /// Makes the next read of a node bypass the RPC cache.
    pub fn clear_cache(&self) {
        self.router.invalidate_cache();
    }

    /// The error for a caller whose deadline has expired.
    pub fn build_timeout_error(&self) -> Error {
        Error::from_timeout(&self.get_address())
    }

    /// The ResourceManager's value of the property `key`. Needs REST.
    pub async fn get_property(&self, key: &str) -> Result<Option<String>, Error> {
        self.router.require_rest()?.get_property(key).await
    }

    /// The value of the property `key` on the NodeManager at `web_address`.
    pub async fn get_node_manager_property(&self, web_address: &str, key: &str) -> Result<Option<String>, Error> {
        self.rest().get_node_manager_property(web_address, key).await
    }
}

/// Labels.
impl ResourceManagerClient {
    pub async fn get_labels(&self) -> Result<LabelSet, Error> {
        self.router.read(RequestKind::ReadLabels, self.rest().get_labels(), async |rpc| rpc.get_labels().await).await
    }

    /// The label that a node has, or would get if it registered now.
    pub async fn get_node_label(&self, id: &NodeId) -> Result<Label, Error> {
        self.router
            .read(RequestKind::ReadNodeLabel, self.rest().get_node_label(id), async |rpc| rpc.get_node_label(id).await)
            .await
    }

    /// Whether the node still has `label` and, if `is_registered`, is usable. On false, the caller should reconnect.
    ///
    /// This costs one small request. RPC also lists all nodes, but only when its cache has expired.
    pub async fn verify_node_label(&self, id: &NodeId, label: &Label, is_registered: bool) -> bool {
        let over_rest = async {
            if is_registered {
                let node = self.rest().get_registered_node(id).await?;
                Ok(node.is_some_and(|node| node.label() == label && node.is_usable()))
            } else {
                Ok(self.rest().get_node_label(id).await? == *label)
            }
        };
        let kind = if is_registered { RequestKind::ReadNode } else { RequestKind::ReadNodeLabel };
        self.router
            .poll_condition(kind, over_rest, async |rpc| rpc.verify_node_label(id, label, is_registered).await)
            .await
    }

    pub async fn create_labels(&self, labels: &LabelSet) -> Result<(), Error> {
        self.router.write(self.rest().create_labels(labels), |rpc| rpc.create_labels(labels)).await
    }

    /// Writes the entries of both the host and the port, because a stale label on either can take effect.
    pub async fn replace_label(&self, id: &NodeId, label: &Label) -> Result<(), Error> {
        let mut ids = vec![id.with_wildcard_port(), id.clone()];
        ids.dedup();
        let label = Some(label).filter(|label| !label.is_default_partition());
        self.router.write(self.rest().replace_labels(&ids, label), |rpc| rpc.replace_labels(&ids, label)).await
    }
}

/// Nodes.
impl ResourceManagerClient {
    pub async fn list_running_nodes(&self) -> Result<Vec<Node>, Error> {
        self.list_nodes(&[NodeState::Running]).await
    }

    /// All nodes that have not left the cluster.
    pub async fn list_registered_nodes(&self) -> Result<Vec<Node>, Error> {
        self.list_nodes(NodeState::REGISTERED).await
    }

    /// All nodes, including those that have left the cluster.
    pub async fn list_all_nodes(&self) -> Result<Vec<Node>, Error> {
        self.list_nodes(NodeState::ALL).await
    }

    async fn list_nodes(&self, states: &[NodeState]) -> Result<Vec<Node>, Error> {
        let over_rpc = |rpc: Arc<RpcSession>| async move { rpc.list_nodes(states, self.list_timeout).await };
        if let Some(nodes) = self.router.try_list_over_rpc(self.last_node_count.load(Relaxed), over_rpc).await {
            return Ok(nodes);
        }
        let nodes = self
            .router
            .read(RequestKind::OtherRead, self.rest().list_nodes(states, self.list_timeout), over_rpc)
            .await?;
        self.last_node_count.store(nodes.len(), Relaxed);
        Ok(nodes)
    }

    /// `None` if the node is unknown or has left. One that died without unregistering stays for ten minutes.
    pub async fn get_registered_node(&self, id: &NodeId) -> Result<Option<Node>, Error> {
        self.router
            .read(RequestKind::ReadNode, self.rest().get_registered_node(id), async |rpc| {
                rpc.get_registered_node(id).await
            })
            .await
    }
}

/// Queues.
impl ResourceManagerClient {
    /// Needs REST.
    pub async fn get_scheduler(&self) -> Result<Scheduler, Error> {
        self.router.require_rest()?.get_scheduler(self.list_timeout).await
    }

    /// The path of every queue, including parents, whichever scheduler runs.
    pub async fn list_queue_paths(&self) -> Result<Vec<String>, Error> {
        let over_rest = self.rest().list_queue_paths(self.list_timeout);
        self.router
            .read(RequestKind::OtherRead, over_rest, async |rpc| rpc.list_queue_paths(self.list_timeout).await)
            .await
    }
}

/// Applications.
impl ResourceManagerClient {
    /// Prefers REST for any length: RPC reports no requests, and needs two more calls for each ApplicationMaster.
    pub async fn list_applications(
        &self,
        query: ApplicationQuery<'_>,
        detail: DetailLevel,
    ) -> Result<Vec<Application>, Error> {
        let over_rest = || self.rest().list_applications(query, detail, None, self.list_timeout);
        if detail.has_requests()
            && let Some(applications) = self.router.try_read_over_rest(over_rest()).await
        {
            return Ok(applications);
        }
        self.router
            .read(RequestKind::OtherRead, over_rest(), async |rpc| {
                rpc.list_applications(query, None, self.list_timeout).await
            })
            .await
    }

    /// The applications that ended after `since`. `query` must name only final states.
    pub async fn list_ended_applications(
        &self,
        query: ApplicationQuery<'_>,
        since: Option<SystemTime>,
    ) -> Result<Vec<Application>, Error> {
        let since_ms =
            since.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_millis().try_into().ok());
        let bound = since_ms.map(ListBound::FinishedSinceMs);
        let over_rest = self.rest().list_applications(query, DetailLevel::Brief, bound, self.list_timeout);
        self.router
            .read(RequestKind::OtherRead, over_rest, async |rpc| {
                rpc.list_applications(query, since_ms, self.list_timeout).await
            })
            .await
    }

    /// One application, with `DetailLevel::Full`.
    pub async fn get_application(&self, id: ApplicationId) -> Result<Option<Application>, Error> {
        let over_rest = self.rest().get_application(id, self.list_timeout);
        self.router.read(RequestKind::OtherRead, over_rest, async |rpc| rpc.get_application(id).await).await
    }

    /// Live applications with their pending requests and, if `include_usage`, their allocation on each label.
    pub async fn list_live_applications(
        &self,
        query: ApplicationQuery<'_>,
        include_usage: bool,
    ) -> Result<Vec<Application>, Error> {
        if include_usage {
            self.list_applications_by_state(query, DetailLevel::Full, DetailLevel::WithUsage).await
        } else {
            self.list_applications_by_state(query, DetailLevel::WithRequests, DetailLevel::Brief).await
        }
    }

    /// Every application whose ApplicationMaster is allocated, and possibly others, with `DetailLevel::Brief`.
    ///
    /// The scheduler counts the applications that have a container. If all of those run, no pending one is read.
    pub async fn list_allocated_applications(&self) -> Result<Vec<Application>, Error> {
        if let Ok(rest) = self.router.require_rest() {
            let running = self.list_applications(
                ApplicationQuery { states: &[ApplicationState::Running], user: None },
                DetailLevel::Brief,
            );
            let (running, allocated_count) = tokio::join!(running, rest.count_allocated_applications());
            let running = running?;
            let managed_count = running.iter().filter(|application| !application.is_unmanaged).count();
            if allocated_count.is_some_and(|allocated_count| allocated_count <= managed_count) {
                return Ok(running);
            }
        }
        let query = ApplicationQuery { states: ApplicationState::SCHEDULED, user: None };
        self.list_applications_by_state(query, DetailLevel::Brief, DetailLevel::Brief).await
    }

    /// Lists live applications cheaply, even if thousands are pending.
    ///
    /// Only REST reports requests and ApplicationMasters' nodes, but it is several times slower than RPC. An
    /// application with no ApplicationMaster requests only that one container. So a long list is read over RPC, and
    /// only its running applications over REST.
    async fn list_applications_by_state(
        &self,
        query: ApplicationQuery<'_>,
        running_detail: DetailLevel,
        pending_detail: DetailLevel,
    ) -> Result<Vec<Application>, Error> {
        let bound = ListBound::MaxCount(MAX_SINGLE_REQUEST_APPLICATIONS + 1);
        let over_rest = self.rest().list_applications(query, running_detail, Some(bound), self.list_timeout);
        let first_page = self
            .router
            .read(RequestKind::OtherRead, over_rest, async |rpc| {
                rpc.list_applications(query, None, self.list_timeout).await
            })
            .await?;
        // RPC ignores the bound, so its list is complete.
        if first_page.len() <= MAX_SINGLE_REQUEST_APPLICATIONS || !self.is_using_rest() {
            return Ok(first_page);
        }
        let list_running = async {
            if !query.states.contains(&ApplicationState::Running) {
                return Ok(Vec::new());
            }
            self.list_applications(ApplicationQuery { states: &[ApplicationState::Running], ..query }, running_detail)
                .await
        };
        let list_all = async {
            let over_rpc =
                |rpc: Arc<RpcSession>| async move { rpc.list_applications_brief(query, self.list_timeout).await };
            match self.router.try_list_over_rpc(usize::MAX, over_rpc).await {
                Some(applications) => Ok(applications),
                None => self.list_applications(query, pending_detail).await,
            }
        };
        let (running, all) = tokio::try_join!(list_running, list_all)?;
        let mut detailed: HashMap<_, _> =
            first_page.into_iter().chain(running).map(|application| (application.id, application)).collect();
        Ok(all.into_iter().map(|application| detailed.remove(&application.id).unwrap_or(application)).collect())
    }

    /// `None` if only the ResourceManager's web address is known.
    pub fn get_submitter(&self) -> Option<ApplicationSubmitter<'_>> {
        self.router.rpc().map(ApplicationSubmitter)
    }
}

/// Containers.
impl ResourceManagerClient {
    /// The containers of the latest attempt. The list is empty if the application has just ended.
    pub async fn list_containers(&self, id: ApplicationId) -> Result<Vec<Container>, Error> {
        let over_rest = self.rest().list_containers(id, self.list_timeout);
        self.router
            .read(RequestKind::OtherRead, over_rest, async |rpc| rpc.list_containers(id, self.list_timeout).await)
            .await
    }

    /// `None` unless the list includes the ApplicationMaster's container, whose number is not always 1.
    ///
    /// Its id is read after the list, so that a new attempt's ApplicationMaster is never taken for an executor.
    pub async fn get_attempt_containers(&self, id: ApplicationId) -> Result<Option<AttemptContainers>, Error> {
        let mut containers = self.list_containers(id).await?;
        let over_rest = self.rest().get_application_master_container_id(id);
        let container_id = self
            .router
            .read(RequestKind::OtherRead, over_rest, async |rpc| rpc.get_application_master_container_id(id).await)
            .await?;
        let index = containers.iter().position(|container| Some(&container.id) == container_id.as_ref());
        Ok(index.map(|index| AttemptContainers {
            application_master: containers.swap_remove(index),
            executors: containers,
        }))
    }

    /// Sends SIGTERM to a container. Only RPC offers this on every Hadoop version.
    pub async fn stop_container(&self, container_id: &str) -> Result<(), Error> {
        let rpc = self.router.rpc().ok_or_else(|| Error::Unconfigured("the RPC address is missing".to_owned()))?;
        rpc.get_session(PROBE_TIMEOUT).await?.stop_container(container_id).await
    }

    /// Queries the NodeManager of `node`. The list is empty unless container metrics are enabled there.
    pub async fn get_container_usage(&self, node: &Node) -> Result<Vec<ContainerUsage>, Error> {
        self.rest().get_container_usage(&node.web_address).await
    }
}

/// Submits the applications of `doctor --probe`.
///
/// It uses RPC, as real clients do. REST turns "no label" into an empty label, which disables the queue's default.
pub struct ApplicationSubmitter<'a>(&'a RpcClient);

impl ApplicationSubmitter<'_> {
    pub async fn connect(&self) -> Result<(), Error> {
        self.get_session().await.map(drop)
    }

    pub async fn create_application_id(&self) -> Result<ApplicationId, Error> {
        self.get_session().await?.create_application_id().await
    }

    pub async fn submit_application(
        &self,
        id: ApplicationId,
        submission: &ApplicationSubmission<'_>,
    ) -> Result<(), Error> {
        self.get_session().await?.submit_application(id, submission).await
    }

    /// Reads the application as its owner. The web port may authenticate a different user, and hide it.
    pub async fn get_application(&self, id: ApplicationId) -> Result<Option<Application>, Error> {
        self.get_session().await?.get_application(id).await
    }

    /// Requests the kill, and returns whether the application has ended.
    pub async fn kill_application(&self, id: ApplicationId) -> Result<bool, Error> {
        self.get_session().await?.kill_application(id).await
    }

    async fn get_session(&self) -> Result<Arc<RpcSession>, Error> {
        self.0.get_session(PROBE_TIMEOUT).await
    }
}
