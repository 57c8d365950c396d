//! The cluster snapshot for the checks, with its nodes classified by whether they can take work.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use crate::{
    cluster::{
        self, ApplicationSelection, ClusterSnapshot, MarketResolver, NodeTotals, Reachability, SnapshotOptions,
        SnapshotPart,
    },
    config::Locations,
    hadoop::keys,
    policy::Label,
    yarn::{ApplicationId, Node, ResourceManagerClient},
};

/// Together with the search for an active ResourceManager, a hang is reported within five seconds.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// The properties for which the ResourceManager's value overrides this machine's files.
const SETTING_KEYS: [&str; 13] = [
    keys::LABELS_ENABLED,
    keys::LABEL_MODE,
    keys::LABEL_STORE,
    keys::EMR_APPLICATION_MASTER_LABEL,
    keys::APACHE_APPLICATION_MASTER_LABEL,
    keys::SCHEDULER,
    keys::HA_ENABLED,
    keys::RESOURCE_TYPES,
    keys::MINIMUM_MEMORY,
    keys::EXCLUDE_LIST,
    keys::PREEMPTION,
    keys::MAXIMUM_MEMORY,
    keys::MAXIMUM_VCORES,
];

pub struct LiveCluster {
    /// The active ResourceManager's.
    pub host: String,
    pub version: Option<String>,
    /// Its nodes are only those that are running and reachable.
    pub snapshot: ClusterSnapshot,
    /// The totals of the snapshot's nodes, by label.
    pub partitions: BTreeMap<Label, NodeTotals>,
    /// Nodes that are not running, except departed ones whose host has registered again.
    pub out_of_service_nodes: Vec<Node>,
    /// Nodes that YARN lists as running and that do not respond.
    pub unreachable_nodes: Vec<Node>,
    /// The id of each application whose ApplicationMaster is on a node, with that node's market if it is known.
    pub application_master_markets: Vec<(ApplicationId, Option<String>)>,
}

impl LiveCluster {
    pub fn new(host: String, version: Option<String>, mut snapshot: ClusterSnapshot) -> Self {
        let (mut out_of_service_nodes, mut unreachable_nodes) = (Vec::new(), Vec::new());
        if let SnapshotPart::Loaded(nodes) = &mut snapshot.nodes {
            out_of_service_nodes.extend(nodes.extract_if(.., |node| !node.is_registered()));
            let registered_hosts: HashSet<&str> = nodes.iter().map(|node| node.id.host.as_str()).collect();
            out_of_service_nodes.retain(|node| !registered_hosts.contains(node.id.host.as_str()));
            out_of_service_nodes.extend(nodes.extract_if(.., |node| !node.is_running()));
            out_of_service_nodes.sort_unstable_by(|left, right| left.id.cmp(&right.id));
            let is_unreachable = |node: &mut Node| snapshot.agents.get(node).reachability == Reachability::Unreachable;
            unreachable_nodes.extend(nodes.extract_if(.., is_unreachable));
        }
        Self {
            host,
            version,
            partitions: cluster::sum_by_label(snapshot.get_nodes()),
            snapshot,
            out_of_service_nodes,
            unreachable_nodes,
            application_master_markets: Vec::new(),
        }
    }

    /// The application with `application_id` is included even if it has ended.
    pub(super) async fn read(
        mut rm: ResourceManagerClient,
        locations: &Locations,
        status_port: u16,
        application_id: Option<ApplicationId>,
    ) -> Self {
        rm.list_timeout = REQUEST_TIMEOUT;
        let options = SnapshotOptions {
            includes_departed_nodes: true,
            applications: Some(ApplicationSelection::Scheduled { extra_id: application_id }),
            reads_labels: true,
            reads_scheduler: true,
            setting_keys: &SETTING_KEYS,
            status_port,
            probes_agents: true,
            reads_label_store: true,
        };
        let mut snapshot = ClusterSnapshot::read_partial(&rm, options).await;
        let application_master_markets = match application_id {
            Some(_) => Vec::new(),
            None => resolve_application_master_markets(&mut snapshot, locations).await,
        };
        Self { application_master_markets, ..Self::new(rm.get_host().to_owned(), rm.version, snapshot) }
    }
}

async fn resolve_application_master_markets(
    snapshot: &mut ClusterSnapshot,
    locations: &Locations,
) -> Vec<(ApplicationId, Option<String>)> {
    let Some((nodes, applications)) = snapshot.nodes.get().zip(snapshot.applications.get()) else { return Vec::new() };
    let (resolver, registered_nodes) =
        (MarketResolver::new(locations, true), nodes.iter().filter(|node| node.is_registered()));
    let (located, _) = resolver.locate_application_masters(applications, registered_nodes, &mut snapshot.agents).await;
    applications
        .iter()
        .zip(located)
        .filter(|(application, _)| !application.has_ended() && application.get_application_master_host().is_some())
        .map(|(application, location)| (application.id, location.market))
        .collect()
}
