//! Each application's allocated, pending and measured resources, and the node of its ApplicationMaster.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    AgentDirectory, ApplicationFilter, ApplicationSelection, ClusterSnapshot, MarketResolver, MeasuredUsage,
    NodeTotals, SnapshotOptions, markets::ApplicationMasterLocation, measurements::Measurements, resource_calculator,
    sum_by_label,
};
use crate::{
    config::Locations,
    hadoop::YarnConfiguration,
    policy::{Label, is_reclaimable},
    queues,
    yarn::{Application, ApplicationId, ApplicationState, Node, PendingDemand, ResourceManagerClient, Resources},
};

const VCORES_NOTE: &str = "vcores are not enforced: YARN schedules by memory, and counts 1 per container";

#[derive(Debug, thiserror::Error)]
#[error("the scheduler has no queue {0:?}")]
struct UnknownQueueError(String);

/// `None` is a value that the ResourceManager does not report.
#[derive(Clone, Debug, Serialize)]
pub struct ApplicationRow {
    #[serde(rename = "id")]
    pub id: ApplicationId,
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "user")]
    pub user: String,
    #[serde(rename = "queue")]
    pub queue: String,
    #[serde(rename = "state")]
    pub state: ApplicationState,
    #[serde(rename = "memory_mb")]
    pub memory_mb: Option<i64>,
    #[serde(rename = "vcores")]
    pub vcores: Option<i64>,
    #[serde(rename = "gpus")]
    pub gpus: Option<i64>,
    #[serde(rename = "containers")]
    pub container_count: Option<i64>,
    #[serde(rename = "waiting")]
    pub waiting: Option<PendingDemand>,
    #[serde(rename = "measured")]
    pub measured: Option<MeasuredUsage>,
    #[serde(rename = "reserved_memory_mb")]
    pub reserved_memory_mb: Option<i64>,
    #[serde(rename = "reserved_vcores")]
    pub reserved_vcores: Option<i64>,
    /// Its percentage of the memory of all running nodes.
    #[serde(rename = "cluster_percent")]
    pub cluster_percent: Option<f64>,
    #[serde(rename = "age_seconds")]
    pub age_seconds: Option<i64>,
    /// Set only once the application has ended, like `vcore_seconds`.
    #[serde(rename = "memory_seconds")]
    pub memory_seconds: Option<i64>,
    #[serde(rename = "vcore_seconds")]
    pub vcore_seconds: Option<i64>,
    #[serde(rename = "master_host")]
    pub application_master_host: Option<String>,
    #[serde(rename = "master_label")]
    pub application_master_label: Option<Label>,
    #[serde(rename = "master_market")]
    pub application_master_market: Option<String>,
    #[serde(rename = "master_on_spot")]
    pub is_application_master_on_spot: Option<bool>,
    #[serde(rename = "diagnostics")]
    pub diagnostics: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ApplicationReport {
    #[serde(rename = "apps")]
    pub applications: Vec<ApplicationRow>,
    #[serde(rename = "labels")]
    pub labels: BTreeMap<Label, NodeTotals>,
    /// Caveats on the values, and the lookups that failed.
    #[serde(rename = "notes")]
    pub notes: Vec<String>,
}

/// Builds reports on applications. It caches EC2's responses between the refreshes of `--watch`.
pub struct ApplicationReporter<'a> {
    pub(super) markets: MarketResolver<'a>,
    pub(super) status_port: u16,
    measures_usage: bool,
    has_default_calculator: bool,
}

impl<'a> ApplicationReporter<'a> {
    pub fn new(
        locations: &'a Locations,
        site: Option<&YarnConfiguration>,
        status_port: u16,
        queries_ec2: bool,
        measures_usage: bool,
    ) -> Self {
        let has_default_calculator = site.is_some_and(resource_calculator::is_default_calculator_configured);
        Self {
            markets: MarketResolver::new(locations, queries_ec2),
            status_port,
            measures_usage,
            has_default_calculator,
        }
    }

    /// `queue` is a path or a name, and selects the applications in that queue and in its descendants.
    pub async fn read_report(
        &self,
        rm: &ResourceManagerClient,
        filter: ApplicationFilter<'_>,
        queue: Option<&str>,
    ) -> Result<ApplicationReport> {
        let options = SnapshotOptions {
            includes_departed_nodes: filter.includes_ended(),
            applications: Some(ApplicationSelection::Filtered(filter)),
            status_port: self.status_port,
            ..SnapshotOptions::default()
        };
        let ClusterSnapshot { nodes, applications, mut agents, .. } = ClusterSnapshot::read(rm, options).await?;
        let (nodes, mut applications) = (nodes.unwrap_or_default(), applications.unwrap_or_default());
        // GPU counts are in a section that is five times the rest of the response, so it is read only when needed.
        let lacks_gpu_count = |application: &Application| {
            !application.has_ended() && application.get_memory_mb().is_some() && application.get_gpus().is_none()
        };
        if has_allocated_gpus(&nodes) && applications.iter().any(lacks_gpu_count) {
            applications = filter.reload_with_usage(rm, applications).await?;
        }
        if let Some(queue) = queue {
            retain_in_queue(rm, &mut applications, queue).await?;
        }
        let has_containers = applications.iter().filter_map(Application::get_container_count).any(|count| count > 0);
        let busy_nodes: Vec<&Node> = nodes.iter().filter(|node| has_containers && node.used().memory_mb > 0).collect();
        let measurements = self.measure_usage(rm, &busy_nodes).await;
        let (applications, notes) = self.build_rows(&applications, &nodes, &mut agents, &measurements).await;
        Ok(ApplicationReport { applications, labels: sum_by_label(&nodes), notes })
    }

    pub(super) async fn measure_usage(&self, rm: &ResourceManagerClient, nodes: &[&Node]) -> Measurements {
        if self.measures_usage { Measurements::read(rm, nodes).await } else { Measurements::default() }
    }

    /// Returns a row for each application, and the notes on those rows.
    pub(super) async fn build_rows(
        &self,
        applications: &[Application],
        nodes: &[Node],
        agents: &mut AgentDirectory,
        measurements: &Measurements,
    ) -> (Vec<ApplicationRow>, Vec<String>) {
        let (locations, market_note) = self.markets.locate_application_masters(applications, nodes, agents).await;
        let total_mb = nodes.iter().filter(|node| node.is_running()).map(Node::total).sum::<Resources>().memory_mb;
        let to_percent = |memory_mb: i64| (memory_mb as f64 * 1000.0 / total_mb as f64).round() / 10.0;
        let has_allocated_gpus = has_allocated_gpus(nodes);
        let to_row = |(application, location): (&Application, ApplicationMasterLocation)| ApplicationRow {
            id: application.id,
            name: application.name.clone(),
            user: application.user.clone(),
            queue: application.queue.clone(),
            state: application.state,
            memory_mb: application.get_memory_mb(),
            vcores: application.get_vcores(),
            gpus: application
                .get_gpus()
                .or_else(|| application.get_memory_mb().filter(|_| !has_allocated_gpus).map(|_| 0)),
            container_count: application.get_container_count(),
            waiting: application.get_pending_demand(),
            measured: measurements.get_application_usage(application),
            reserved_memory_mb: application.get_reserved_memory_mb(),
            reserved_vcores: application.get_reserved_vcores(),
            cluster_percent: application.get_memory_mb().filter(|_| total_mb > 0).map(to_percent),
            age_seconds: application.get_age_seconds(),
            memory_seconds: application.get_resource_seconds().map(|(memory_seconds, _)| memory_seconds),
            vcore_seconds: application.get_resource_seconds().map(|(_, vcore_seconds)| vcore_seconds),
            application_master_host: application.get_application_master_host().map(str::to_owned),
            application_master_label: location.label,
            is_application_master_on_spot: location.market.as_deref().map(is_reclaimable),
            application_master_market: location.market,
            diagnostics: Some(application.diagnostics.trim()).filter(|text| !text.is_empty()).map(str::to_owned),
        };
        let vcores_note = resource_calculator::counts_only_memory(self.has_default_calculator, applications, nodes)
            .then(|| VCORES_NOTE.to_owned());
        let notes = measurements.notes.iter().cloned().chain(market_note).chain(vcores_note).collect();
        (applications.iter().zip(locations).map(to_row).collect(), notes)
    }
}

fn has_allocated_gpus(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| node.used().gpus > 0)
}

async fn retain_in_queue(rm: &ResourceManagerClient, applications: &mut Vec<Application>, queue: &str) -> Result<()> {
    // Before Hadoop 3.4 an application reports only its queue's name, and only the scheduler knows the path.
    let needs_paths = applications.iter().any(|application| !application.queue.contains('.'))
        || !applications.iter().any(|application| is_within_queue(&application.queue, queue));
    let mut paths = if needs_paths { rm.list_queue_paths().await? } else { Vec::new() };
    paths.retain(|path| is_within_queue(path, queue));
    let names: HashSet<&str> = paths.iter().map(|path| queues::get_short_name(path)).collect();
    applications
        .retain(|application| is_within_queue(&application.queue, queue) || names.contains(application.queue.as_str()));
    ensure!(!applications.is_empty() || !paths.is_empty(), UnknownQueueError(queue.to_owned()));
    Ok(())
}

/// Whether `queue` is the path or the name of the queue at `path`, or of one of its ancestors.
fn is_within_queue(path: &str, queue: &str) -> bool {
    format!(".{path}.").contains(&format!(".{queue}."))
}

#[cfg(test)]
mod tests {
    use super::is_within_queue;

    #[test]
    fn queue_filter_matches_any_name_or_path_in_the_ancestry() {
        for queue in ["daily", "etl", "root.etl", "root.etl.daily"] {
            assert!(is_within_queue("root.etl.daily", queue), "{queue}");
        }
    }

    #[test]
    fn queue_filter_rejects_partial_matches() {
        assert!(!is_within_queue("root.etl2", "etl"));
        assert!(!is_within_queue("root.etl.daily", "root.other.daily"));
    }
}
