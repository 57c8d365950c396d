//! Builds a `CheckContext` for unit tests, with no ResourceManager and no configuration files.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    CheckContext, CheckScope,
    context::{LiveCluster, LocalFiles},
};
use crate::{
    aws::EmrInfo,
    cluster::{
        AgentDirectory, AgentRecord, ClusterSnapshot, Reachability, SnapshotPart,
        fixtures::{ApplicationSpec, NodeSpec, resources},
    },
    config::Locations,
    hadoop::{Configuration, YarnConfiguration, keys},
    policy::{Label, LabelPolicy},
    queues::{PREFIX, QueueConfig},
    yarn::{LabelLoad, QueueLoad, Resources, Scheduler, UserLoad},
};

const MISSING_DIRECTORY: &str = "/nonexistent";

/// One queue, with all of the default partition, `CORE` and `TASK`.
const DEFAULT_QUEUE_PROPERTIES: [(&str, &str); 6] = [
    ("root.queues", "default"),
    ("root.default.capacity", "100"),
    ("root.accessible-node-labels.CORE.capacity", "100"),
    ("root.accessible-node-labels.TASK.capacity", "100"),
    ("root.default.accessible-node-labels.CORE.capacity", "100"),
    ("root.default.accessible-node-labels.TASK.capacity", "100"),
];

/// `properties` are those of `capacity-scheduler.xml`, without the common prefix. A later value wins.
fn build_queues(properties: &[(&str, &str)]) -> QueueConfig {
    let properties = properties.iter().map(|(key, value)| (format!("{PREFIX}{key}"), (*value).to_owned()));
    QueueConfig::new(Configuration::from_properties("capacity-scheduler.xml", properties))
}

/// A node with 10,240 MB and 10 vcores, so that the minimum allocation of 1,024 MB is a tenth of it.
pub fn core_node(used_mb: i64) -> NodeSpec<'static> {
    NodeSpec { host: "core", label: "CORE", used: resources(used_mb, used_mb.min(1)), ..NodeSpec::default() }
}

pub fn task_node(used_mb: i64) -> NodeSpec<'static> {
    NodeSpec { host: "task", label: "TASK", ..core_node(used_mb) }
}

/// An application that holds a 1,024 MB ApplicationMaster on the core node, and waits for one executor on `label`.
pub fn starved_application(label: &str, size: Resources) -> ApplicationSpec<'_> {
    ApplicationSpec {
        application_master_host: Some("core"),
        allocated_mb: 1024,
        container_count: 1,
        request: Some((label, size, 1)),
        ..ApplicationSpec::default()
    }
}

/// An application that waits for a 2,048 MB ApplicationMaster on `label`.
pub fn accepted_application(label: &str) -> ApplicationSpec<'_> {
    ApplicationSpec { request: Some((label, resources(2048, 1), 1)), ..ApplicationSpec::default() }
}

/// What the running scheduler reports for one queue on one label. Shares are from 0 to 1.
#[derive(Clone, Copy)]
pub struct QueueLoadSpec<'a> {
    pub path: &'a str,
    pub label: &'a str,
    pub guaranteed: f64,
    pub maximum: f64,
    pub user_limit_factor: f64,
    pub minimum_user_share: f64,
    /// Each active user's usage. The queue's is their sum, and includes `reserved`.
    pub users: &'a [(&'a str, Resources)],
    pub reserved: Resources,
}

impl Default for QueueLoadSpec<'_> {
    fn default() -> Self {
        Self {
            path: "root.default",
            label: "TASK",
            guaranteed: 1.0,
            maximum: 1.0,
            user_limit_factor: 100.0,
            minimum_user_share: 1.0,
            users: &[],
            reserved: Resources::default(),
        }
    }
}

impl QueueLoadSpec<'_> {
    fn build(self) -> QueueLoad {
        let label: Label = self.label.parse().unwrap();
        let to_user = |(name, used): &(&str, Resources)| UserLoad {
            name: (*name).to_owned(),
            is_active: true,
            weight: 1.0,
            used: [(label.clone(), *used)].into(),
        };
        let load = LabelLoad {
            guaranteed: self.guaranteed,
            maximum: self.maximum,
            application_master_share: 0.1,
            used: self.users.iter().map(|(_, used)| *used).sum(),
            reserved: self.reserved,
        };
        QueueLoad {
            users: self.users.iter().map(to_user).collect(),
            labels: [(label, load)].into(),
            min_user_share: self.minimum_user_share,
            user_limit_factor: self.user_limit_factor,
            is_preemptable: false,
        }
    }
}

/// Starts as an Apache Hadoop 3.4 cluster with no nodes, correctly configured for the default preset.
pub struct ContextBuilder {
    pub scope: CheckScope,
    pub emr: EmrInfo,
    /// `build` sets the scheduler, unless it has been set to a failure.
    pub snapshot: ClusterSnapshot,
    site_properties: Vec<(&'static str, &'static str)>,
    queue_properties: Vec<(&'static str, &'static str)>,
    queue_loads: BTreeMap<String, QueueLoad>,
}

impl ContextBuilder {
    pub fn new() -> Self {
        let snapshot = ClusterSnapshot {
            nodes: SnapshotPart::Loaded(Vec::new()),
            applications: SnapshotPart::Loaded(Vec::new()),
            labels: SnapshotPart::Loaded(LabelPolicy::default().get_required_labels()),
            ..ClusterSnapshot::default()
        };
        Self {
            scope: CheckScope::default(),
            emr: EmrInfo::default(),
            snapshot,
            site_properties: vec![
                (keys::RM_HOSTNAME, "primary"),
                (keys::LABELS_ENABLED, "true"),
                (keys::APACHE_APPLICATION_MASTER_LABEL, "CORE"),
            ],
            queue_properties: DEFAULT_QUEUE_PROPERTIES.into(),
            queue_loads: BTreeMap::new(),
        }
    }

    pub fn with_site_property(mut self, key: &'static str, value: &'static str) -> Self {
        self.site_properties.push((key, value));
        self
    }

    /// Sets a property both in the file and in the running scheduler.
    pub fn with_queue_property(mut self, key: &'static str, value: &'static str) -> Self {
        self.queue_properties.push((key, value));
        self
    }

    pub fn with_queue_load(mut self, load: QueueLoadSpec) -> Self {
        self.queue_loads.insert(load.path.to_owned(), load.build());
        self
    }

    pub fn with_nodes<const N: usize>(mut self, nodes: [NodeSpec; N]) -> Self {
        self.snapshot.nodes = SnapshotPart::Loaded(nodes.map(NodeSpec::build).into());
        self
    }

    pub fn with_applications<const N: usize>(mut self, applications: [ApplicationSpec; N]) -> Self {
        self.snapshot.applications = SnapshotPart::Loaded(applications.map(ApplicationSpec::build).into());
        self
    }

    /// Sets the reachability of each host's agent.
    pub fn with_agents<const N: usize>(mut self, agents: [(&str, Reachability); N]) -> Self {
        let records = agents.map(|(host, reachability)| (host.to_owned(), AgentRecord { reachability, status: None }));
        self.snapshot.agents = AgentDirectory::new(records.into());
        self
    }

    pub fn build(mut self) -> CheckContext {
        if self.snapshot.scheduler.get_error().is_none() {
            let queues = Some(build_queues(&self.queue_properties).tree);
            let scheduler = Scheduler { queues, loads: self.queue_loads, pending_by_label: BTreeMap::new() };
            self.snapshot.scheduler = SnapshotPart::Loaded(Arc::new(scheduler));
        }
        let site_properties = self.site_properties.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
        let conf = Configuration::from_properties("yarn-site.xml", site_properties);
        let files = LocalFiles {
            site: Ok(YarnConfiguration { directory: MISSING_DIRECTORY.into(), properties: conf }),
            queues: Ok(build_queues(&self.queue_properties)),
            client_conf: Configuration::default(),
            client_conf_error: None,
            config_error: None,
            emr: self.emr,
            hadoop_version: None,
        };
        let locations = Locations {
            config_file: None,
            is_config_from_flag: false,
            hadoop_conf_dir: MISSING_DIRECTORY.into(),
            resource_manager_urls: Vec::new(),
            emr_info_dir: MISSING_DIRECTORY.into(),
            state_dir: MISSING_DIRECTORY.into(),
            metadata_endpoint: None,
        };
        let live_cluster = (!self.scope.is_offline)
            .then(|| Ok(LiveCluster::new("primary".to_owned(), Some("3.4.2".to_owned()), self.snapshot)));
        CheckContext::new(self.scope, locations, Some(LabelPolicy::default()), files, live_cluster)
    }
}
