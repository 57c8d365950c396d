//! Reads the inputs of a `CheckContext`, concurrently where they are slow.

use std::{cell::Cell, env, fs, path::PathBuf};

use tokio::time::timeout;

use super::{
    CheckContext, CheckScope, LiveCluster, LocalFiles,
    gpu_discovery::{self, GpuDiscovery},
    live_cluster::REQUEST_TIMEOUT,
};
use crate::{
    aws::EmrInfo,
    cluster::{self, DryRun, Hazard, NodeReport},
    config::{Config, DEFAULT_STATUS_PORT, Locations},
    doctor::{
        SkipReason,
        probe::{self, ProbePlan},
    },
    hadoop::{YarnConfiguration, keys, spark},
    local_node::NodeIdResolver,
    policy::LabelPolicy,
    queues::QueueConfig,
    yarn,
};

const DEFAULT_HADOOP_HOME: &str = "/usr/lib/hadoop";

impl CheckContext {
    pub async fn load(locations: &Locations, scope: CheckScope, config: Option<Config>) -> Self {
        let status_port = config.as_ref().map_or(DEFAULT_STATUS_PORT, |config| config.status_port);
        let files = LocalFiles::read(locations);
        let (live_cluster, (gpus, local_host)) = tokio::join!(
            read_live_cluster(locations, &files, &scope, status_port),
            inspect_local_node(locations, &files, &scope)
        );
        let context = Self::new(scope, locations.clone(), config.map(|config| config.policy), files, live_cluster);
        Self { status_port, gpus, local_host, ..context }
    }

    /// Adds the hazards that `policy` would cause on the live cluster.
    pub async fn add_dry_run(&mut self, policy: &LabelPolicy) {
        if self.get_live_cluster().is_ok() {
            self.hazards = Some(self.find_hazards(policy).await);
        }
    }

    async fn find_hazards(&self, policy: &LabelPolicy) -> Result<Vec<Hazard>, SkipReason> {
        self.get_nodes()?;
        self.get_labels()?;
        let snapshot = self.get_snapshot()?;
        let report = NodeReport::build(snapshot, &self.locations, Some(policy), true).await;
        let dry_run = DryRun {
            snapshot,
            application_master_label: self.requirements.configured_labels.get_effective_label(),
            file_queues: self.files.queues.as_ref().ok().map(|config| &config.tree),
        };
        Ok(dry_run.find_hazards(policy, &report))
    }

    /// Runs the probe and adds its results. Returns false if a signal interrupted it.
    pub async fn add_probe(&mut self, policy: Option<&LabelPolicy>) -> bool {
        let is_interrupted = Cell::new(false);
        let plan = ProbePlan {
            queues: self.get_queues().ok(),
            default_label: self.requirements.get_desired_application_master_label(),
            names_queues_by_path: self.uses_fair_scheduler(),
        };
        let results = async {
            let rm = cluster::resolve_cluster(&self.locations, self.files.site.as_ref())?.connect().await?;
            probe::run_probe(&rm, &self.locations, self.status_port, policy, &plan, &is_interrupted).await
        };
        self.probe = Some(results.await);
        !is_interrupted.get()
    }
}

impl LocalFiles {
    fn read(locations: &Locations) -> Self {
        let directory = &locations.hadoop_conf_dir;
        let site = YarnConfiguration::load(directory);
        let mut client_conf = spark::load_defaults();
        let client_conf_error =
            site.as_ref().ok().and_then(|_| client_conf.load_file_if_present(directory, "mapred-site.xml").err());
        Self {
            queues: QueueConfig::load(directory, site.as_ref().map_or_default(|site| site.properties.clone())),
            site,
            client_conf,
            client_conf_error,
            config_error: Config::load(locations.config_file.as_deref()).err(),
            emr: EmrInfo::read(&locations.emr_info_dir),
            hadoop_version: find_installed_version(),
        }
    }
}

/// `None` with `--offline`, or if no ResourceManager is configured.
async fn read_live_cluster(
    locations: &Locations,
    files: &LocalFiles,
    scope: &CheckScope,
    status_port: u16,
) -> Option<Result<LiveCluster, yarn::Error>> {
    let rm = match (!scope.is_offline).then(|| cluster::resolve_cluster(locations, files.site.as_ref()))? {
        Ok(cluster) => cluster.connect().await,
        Err(yarn::Error::Unconfigured(_)) => return None,
        Err(error) => Err(error),
    };
    Some(match rm {
        Ok(rm) => Ok(LiveCluster::read(rm, locations, status_port, scope.application_id).await),
        Err(error) => Err(error),
    })
}

/// Returns this node's GPUs and its host name, each only if some check needs it.
async fn inspect_local_node(
    locations: &Locations,
    files: &LocalFiles,
    scope: &CheckScope,
) -> (Option<GpuDiscovery>, Option<String>) {
    let Ok(site) = &files.site else { return (None, None) };
    let needs_gpus =
        scope.application_id.is_none() && (scope.expects_gpus || gpu_discovery::is_gpu_configured(&site.properties));
    let needs_host = !scope.is_offline && (needs_gpus || site.properties.get(keys::EXCLUDE_LIST).is_some());
    let gpus = async { if needs_gpus { Some(GpuDiscovery::run(&site.properties).await) } else { None } };
    let host = async {
        let mut identity = needs_host.then(|| NodeIdResolver::new(locations))?;
        Some(timeout(REQUEST_TIMEOUT, identity.resolve_node_id(Some(site))).await.ok()??.id.host)
    };
    tokio::join!(gpus, host)
}

/// Hadoop's version, from the name of its jar.
fn find_installed_version() -> Option<String> {
    let home = env::var_os("HADOOP_HOME").map_or_else(|| DEFAULT_HADOOP_HOME.into(), PathBuf::from);
    let mut files = [home.join("share/hadoop/common"), home].into_iter().flat_map(fs::read_dir).flatten().flatten();
    files.find_map(|file| Some(file.file_name().to_str()?.strip_prefix("hadoop-common-")?.to_owned()))
}
