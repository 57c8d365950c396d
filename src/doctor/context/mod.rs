//! The inputs that the checks share. `loader` does the I/O, so a test can construct a `CheckContext`.

pub mod gpu_discovery;
mod label_requirements;
mod live_cluster;
mod loader;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

pub use label_requirements::{LabelRequirements, is_assignable};
pub use live_cluster::LiveCluster;

use super::{
    SkipReason,
    probe::{ProbeError, ProbeResults},
};
use crate::{
    aws::EmrInfo,
    cluster::{ClusterSnapshot, Hazard, NodeTotals, SnapshotPart},
    config::{self, DEFAULT_HADOOP_CONF_DIR, DEFAULT_STATUS_PORT, Locations},
    hadoop::{self, Configuration, YarnConfiguration, keys},
    policy::{Label, LabelPolicy, LabelSet},
    queues::{QueueConfig, QueueTree},
    util::text,
    yarn::{self, Application, ApplicationId, Node, Scheduler},
};
use gpu_discovery::GpuDiscovery;

/// Hadoop's default for `yarn.scheduler.minimum-allocation-mb`.
pub const DEFAULT_MINIMUM_ALLOCATION_MB: i64 = 1024;

#[derive(Clone, Debug, Default)]
pub struct CheckScope {
    pub is_offline: bool,
    pub expects_gpus: bool,
    /// Restricts the diagnosis to this application.
    pub application_id: Option<ApplicationId>,
}

/// The configuration files on this machine.
pub(super) struct LocalFiles {
    pub site: Result<YarnConfiguration, hadoop::Error>,
    /// `capacity-scheduler.xml`.
    pub queues: Result<QueueConfig, hadoop::Error>,
    /// `spark-defaults.conf` and `mapred-site.xml`.
    pub client_conf: Configuration,
    /// Why `mapred-site.xml` could not be read.
    pub client_conf_error: Option<hadoop::Error>,
    /// Why the agent would reject its configuration file, while an earlier configuration stays in effect.
    pub config_error: Option<config::ConfigError>,
    pub emr: EmrInfo,
    /// From the name of Hadoop's jar.
    pub hadoop_version: Option<String>,
}

pub struct CheckContext {
    pub(super) scope: CheckScope,
    pub(super) locations: Locations,
    status_port: u16,
    pub(super) files: LocalFiles,
    /// `None` if no ResourceManager was contacted.
    pub(super) live_cluster: Option<Result<LiveCluster, yarn::Error>>,
    /// This machine's configuration, overridden by the ResourceManager's values.
    cluster_conf: Option<Configuration>,
    pub(super) requirements: LabelRequirements,
    /// `None` unless GPUs are expected or configured.
    pub(super) gpus: Option<GpuDiscovery>,
    /// The host name under which a NodeManager here would register. Resolved only for GPUs and the exclude list.
    pub(super) local_host: Option<String>,
    /// `None` without `--probe`.
    pub(super) probe: Option<Result<ProbeResults, ProbeError>>,
    /// `None` except in a dry run of a configuration against a live cluster.
    pub(super) hazards: Option<Result<Vec<Hazard>, SkipReason>>,
}

impl CheckContext {
    pub(super) fn new(
        scope: CheckScope,
        locations: Locations,
        policy: Option<LabelPolicy>,
        files: LocalFiles,
        live_cluster: Option<Result<LiveCluster, yarn::Error>>,
    ) -> Self {
        let snapshot = live_cluster.iter().flatten().next().map(|live_cluster| &live_cluster.snapshot);
        let mut cluster_conf = files.site.as_ref().ok().map(|site| site.properties.clone());
        if let Some(snapshot) = snapshot.filter(|snapshot| snapshot.settings.is_complete()) {
            snapshot.settings.replace_in(cluster_conf.get_or_insert_default());
        }
        let known_labels = collect_known_labels(files.queues.as_ref().ok(), snapshot);
        Self {
            requirements: LabelRequirements::infer(policy, &files, cluster_conf.as_ref(), &known_labels),
            scope,
            locations,
            status_port: DEFAULT_STATUS_PORT,
            files,
            live_cluster,
            cluster_conf,
            gpus: None,
            local_host: None,
            probe: None,
            hazards: None,
        }
    }

    pub(super) fn is_emr(&self) -> bool {
        self.files.emr.release_label.is_some()
            || self.files.emr.cluster_id.is_some()
            || self.get_live_version().is_some_and(|version| version.contains("amzn"))
    }

    /// The key from which this cluster's Hadoop reads the default label for ApplicationMasters.
    pub(super) fn get_default_application_master_label_key(&self) -> &'static str {
        if self.is_emr() { keys::EMR_APPLICATION_MASTER_LABEL } else { keys::APACHE_APPLICATION_MASTER_LABEL }
    }

    /// With `--rm`, a machine that has no Hadoop at all is a remote client, and not a misconfigured node.
    pub(super) fn is_remote_client(&self) -> bool {
        let directory = &self.locations.hadoop_conf_dir;
        !self.locations.resource_manager_urls.is_empty()
            && directory == Path::new(DEFAULT_HADOOP_CONF_DIR)
            && !directory.exists()
    }

    pub(super) fn uses_fair_scheduler(&self) -> bool {
        self.get_cluster_conf()
            .is_ok_and(|conf| conf.get(keys::SCHEDULER).is_some_and(|class| class.ends_with("FairScheduler")))
    }

    pub(super) fn get_site(&self) -> Result<&YarnConfiguration, SkipReason> {
        self.files
            .site
            .as_ref()
            .map_err(|_| SkipReason::MissingInput("Hadoop's configuration could not be read".into()))
    }

    pub(super) fn get_local_conf(&self) -> Result<&Configuration, SkipReason> {
        Ok(&self.get_site()?.properties)
    }

    pub(super) fn get_cluster_conf(&self) -> Result<&Configuration, SkipReason> {
        self.cluster_conf.as_ref().map_or_else(|| self.get_local_conf(), Ok)
    }

    pub(super) fn get_minimum_allocation_mb(&self) -> i64 {
        let configured = self.get_cluster_conf().ok().and_then(|conf| conf.get_number(keys::MINIMUM_MEMORY));
        configured.map_or(DEFAULT_MINIMUM_ALLOCATION_MB, |memory_mb| memory_mb as i64)
    }

    pub(super) fn get_live_cluster(&self) -> Result<&LiveCluster, SkipReason> {
        let reason = match &self.live_cluster {
            Some(Ok(live_cluster)) => return Ok(live_cluster),
            Some(Err(_)) => "the ResourceManager could not be asked",
            None if self.scope.is_offline => "--offline",
            None => "no ResourceManager is known",
        };
        Err(SkipReason::MissingInput(reason.to_owned()))
    }

    pub(super) fn get_snapshot(&self) -> Result<&ClusterSnapshot, SkipReason> {
        Ok(&self.get_live_cluster()?.snapshot)
    }

    /// The nodes that are running and reachable.
    pub(super) fn get_nodes(&self) -> Result<&[Node], SkipReason> {
        Ok(require_part(&self.get_snapshot()?.nodes)?)
    }

    pub(super) fn get_applications(&self) -> Result<&[Application], SkipReason> {
        Ok(require_part(&self.get_snapshot()?.applications)?)
    }

    pub(super) fn get_labels(&self) -> Result<&LabelSet, SkipReason> {
        require_part(&self.get_snapshot()?.labels)
    }

    pub(super) fn get_scheduler(&self) -> Result<&Scheduler, SkipReason> {
        Ok(require_part(&self.get_snapshot()?.scheduler)?)
    }

    /// The totals of `get_nodes` for each label that has a node.
    pub(super) fn get_partitions(&self) -> Result<&BTreeMap<Label, NodeTotals>, SkipReason> {
        self.get_nodes()?;
        Ok(&self.get_live_cluster()?.partitions)
    }

    pub(super) fn get_file_queues(&self) -> Result<&QueueConfig, SkipReason> {
        if self.uses_fair_scheduler() {
            return Err(SkipReason::NotApplicable);
        }
        self.files.queues.as_ref().map_err(|error| SkipReason::MissingInput(error.to_string()))
    }

    /// The running scheduler's queues, or else the file's.
    pub(super) fn get_queues(&self) -> Result<&QueueTree, SkipReason> {
        match self.get_scheduler() {
            Ok(scheduler) => scheduler.queues.as_ref().ok_or(SkipReason::NotApplicable),
            Err(_) => self.get_file_queues().map(|config| &config.tree),
        }
    }

    pub(super) fn get_live_version(&self) -> Option<&str> {
        self.get_live_cluster().ok()?.version.as_deref()
    }

    /// The major and minor version: the ResourceManager's, or else that of the jars on this machine.
    pub(super) fn get_hadoop_version(&self) -> Result<(u32, u32), SkipReason> {
        let version = self.get_live_version().or(self.files.hadoop_version.as_deref());
        version
            .and_then(text::parse_major_minor)
            .ok_or_else(|| SkipReason::MissingInput("Hadoop's version is not known".into()))
    }
}

fn require_part<T>(part: &SnapshotPart<T>) -> Result<&T, SkipReason> {
    match part {
        SnapshotPart::Loaded(value) => Ok(value),
        SnapshotPart::Failed(error) => Err(SkipReason::MissingInput(error.to_string())),
        SnapshotPart::NotRequested => Err(SkipReason::NotApplicable),
    }
}

/// The labels that the cluster has or that its queues name.
fn collect_known_labels(file_queues: Option<&QueueConfig>, snapshot: Option<&ClusterSnapshot>) -> BTreeSet<Label> {
    let mut labels = file_queues.map_or_default(QueueConfig::list_referenced_labels);
    labels.extend(snapshot.iter().flat_map(|snapshot| snapshot.get_labels().keys()).cloned());
    labels.remove(&Label::unlabelled());
    labels
}

/// Describes a property for a finding: its value, and the file that sets it.
pub fn format_property(conf: &Configuration, key: &str) -> String {
    match (conf.get_untrimmed(key).filter(|value| !value.is_empty()), conf.get_source(key)) {
        (Some(value), Some(file)) => format!("{key} is {value:?} in {file}"),
        (Some(value), None) => format!("{key} is not set, and defaults to {value:?}"),
        (None, _) => format!("{key} is not set"),
    }
}
