//! The report on one application, with its containers.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    ApplicationReporter, ApplicationRow, ApplicationSelection, ClusterSnapshot, MeasuredUsage, SnapshotOptions,
    measurements::SparkExecutorSize,
};
use crate::{
    policy::Label,
    yarn::{self, ApplicationId, Container, Node, NodeId, ResourceManagerClient, Resources},
};

/// The first container of an attempt is its ApplicationMaster.
const APPLICATION_MASTER_ID_SUFFIX: &str = "_000001";

#[derive(Debug, Serialize)]
pub struct ApplicationDetail {
    #[serde(flatten)]
    pub row: ApplicationRow,
    #[serde(rename = "use_by_label")]
    pub usage_by_label: Option<BTreeMap<Label, Resources>>,
    #[serde(rename = "container_list")]
    pub containers: Vec<ContainerRow>,
    #[serde(rename = "spark_size")]
    pub spark_size: Option<SparkExecutorSize>,
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ContainerRow {
    #[serde(rename = "id")]
    pub id: String,
    #[serde(rename = "node")]
    pub node: Option<NodeId>,
    #[serde(rename = "label")]
    pub label: Option<Label>,
    #[serde(rename = "market")]
    pub market: Option<String>,
    #[serde(rename = "memory_mb")]
    pub memory_mb: Option<i64>,
    #[serde(rename = "vcores")]
    pub vcores: Option<i64>,
    #[serde(rename = "measured")]
    pub measured: Option<MeasuredUsage>,
}

impl ApplicationReporter<'_> {
    /// `None` if the ResourceManager has no application with this id.
    pub async fn read_detail(
        &self,
        rm: &ResourceManagerClient,
        id: ApplicationId,
    ) -> Result<Option<ApplicationDetail>, yarn::Error> {
        let options = SnapshotOptions {
            includes_departed_nodes: true,
            applications: Some(ApplicationSelection::Single(id)),
            status_port: self.status_port,
            ..SnapshotOptions::default()
        };
        let (snapshot, containers) = tokio::join!(ClusterSnapshot::read(rm, options), rm.list_containers(id));
        let ClusterSnapshot { nodes, applications, mut agents, .. } = snapshot?;
        let (nodes, applications) = (nodes.unwrap_or_default(), applications.unwrap_or_default());
        let Some(application) = applications.first() else { return Ok(None) };
        let mut containers = if application.get_memory_mb().is_some() { containers? } else { Vec::new() };
        containers.sort_by(|left, right| left.id.cmp(&right.id));

        let node_ids: BTreeSet<&NodeId> = containers.iter().filter_map(|container| container.node.as_ref()).collect();
        let container_nodes: Vec<&Node> =
            nodes.iter().filter(|node| node.is_registered() && node_ids.contains(&node.id)).collect();
        agents.probe_missing(container_nodes.iter().copied()).await;
        let ((instances, _), measurements) = tokio::join!(
            self.markets.find_instances(container_nodes.iter().copied(), &agents),
            self.measure_usage(rm, &container_nodes)
        );
        let (mut rows, notes) = self.build_rows(&applications, &nodes, &mut agents, &measurements).await;

        let labels: BTreeMap<_, _> = container_nodes.iter().map(|node| (&node.id, node.label())).collect();
        let usage = measurements.get_usage_by_container(application);
        let to_row = |Container { id, node, memory_mb, vcores, .. }| {
            let label = node.as_ref().and_then(|node| labels.get(node).copied().cloned());
            let market = node.as_ref().and_then(|node| instances.get(node.host.as_str())?.market()).map(str::to_owned);
            ContainerRow { measured: usage.get(id.as_str()).copied(), id, node, label, market, memory_mb, vcores }
        };
        let containers: Vec<ContainerRow> = containers.into_iter().map(to_row).collect();
        let spark_size =
            if application.application_type == "SPARK" { recommend_executor_size(&containers) } else { None };
        let usage_by_label = application.get_usage_by_label().map(|usage| {
            usage.filter(|(_, used)| *used != Resources::default()).map(|(label, used)| (label.clone(), used)).collect()
        });
        Ok(rows.pop().map(|row| ApplicationDetail { row, usage_by_label, containers, spark_size, notes }))
    }
}

fn recommend_executor_size(containers: &[ContainerRow]) -> Option<SparkExecutorSize> {
    let executors = containers.iter().filter(|container| !container.id.ends_with(APPLICATION_MASTER_ID_SUFFIX));
    executors.filter_map(|executor| Some(executor.measured?.peak_memory_mb)).max().map(SparkExecutorSize::from_peak)
}
