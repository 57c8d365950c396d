//! `ClusterSnapshot`, and the read-only reports that are computed from it.

mod agents;
mod application_detail;
mod application_report;
mod application_selection;
mod dry_run;
#[cfg(test)]
pub mod fixtures;
mod instances;
mod label_evaluator;
mod markets;
mod measurements;
mod node_report;
mod resource_calculator;
mod settings;
mod snapshot;
mod statistics;
mod status;
mod status_client;
mod totals;

use std::path::Path;

pub use agents::{AgentDirectory, fetch_label_store};
pub use application_detail::ApplicationDetail;
pub use application_report::{ApplicationReport, ApplicationReporter, ApplicationRow};
pub use application_selection::{ApplicationFilter, ApplicationSelection};
pub use dry_run::{DryRun, Hazard, dry_run_policy};
pub use label_evaluator::{NodeVerdict, may_be_leased};
pub use markets::MarketResolver;
pub use measurements::MeasuredUsage;
pub use node_report::{NodeReport, NodeRow};
pub use resource_calculator::{counts_only_memory, has_default_calculator};
pub use settings::ResourceManagerSettings;
pub use snapshot::{ClusterSnapshot, SnapshotOptions, SnapshotPart};
pub use statistics::{ClusterStatistics, LabelStatistics, SpotApplicationMaster, UNKNOWN_FACT};
pub use status::{
    AgentRecord, AgentStatus, CLUSTER_PATH, ClusterStatus, CoordinatorStatus, NODE_PATH, NodeView, Reachability,
    STATUS_PATH,
};
#[cfg(test)]
pub use status_client::StatusError;
pub use status_client::{ProbeResult, StatusClient};
pub use totals::{NodeTotals, sum_by_label};

use crate::{
    aws::EmrInfo,
    config::{DEFAULT_HADOOP_CONF_DIR, Locations},
    hadoop::{self, YarnConfiguration},
    local_node::discover_cluster,
    yarn::{self, YarnCluster},
};

/// Finds the cluster for a command. Unlike the agent, a command does not wait for Hadoop's configuration directory to
/// appear, so an explicitly named one must be readable.
pub fn resolve_cluster(
    locations: &Locations,
    site: Result<&YarnConfiguration, &hadoop::Error>,
) -> Result<YarnCluster, yarn::Error> {
    let is_site_optional =
        !locations.resource_manager_urls.is_empty() || locations.hadoop_conf_dir == Path::new(DEFAULT_HADOOP_CONF_DIR);
    if let Some(error) = site.err().filter(|error| !(is_site_optional && error.is_not_found())) {
        return Err(yarn::Error::Unconfigured(error.to_string()));
    }
    let site = site.map_err(ToString::to_string);
    discover_cluster(locations, site.as_deref().map_err(String::as_str), &EmrInfo::read(&locations.emr_info_dir))
}
