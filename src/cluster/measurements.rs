//! The resources that containers actually use, from their NodeManagers.

use std::{collections::HashMap, time::Duration};

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::time::sleep;

use crate::{
    hadoop::{keys, spark},
    util::text,
    yarn::{Application, ApplicationId, ContainerUsage, Node, ResourceManagerClient},
};

const MAX_CONCURRENT_REQUESTS: usize = 32;
/// For all nodes together, since each unresponsive one takes seconds.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(20);
const EXECUTOR_MARGIN_PERCENT: i64 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct MeasuredUsage {
    #[serde(rename = "memory_mb")]
    pub memory_mb: i64,
    /// The sum of the containers' individual peaks.
    #[serde(rename = "peak_memory_mb")]
    pub peak_memory_mb: i64,
    #[serde(rename = "vcores")]
    pub vcores: f64,
    /// Whether some containers reported no metrics.
    #[serde(rename = "partial")]
    pub is_partial: bool,
}

impl MeasuredUsage {
    fn from_containers<'a>(containers: impl IntoIterator<Item = &'a ContainerUsage>) -> Self {
        let sum = containers.into_iter().fold(Self::default(), |sum, container| Self {
            memory_mb: sum.memory_mb.saturating_add(container.memory_mb),
            peak_memory_mb: sum.peak_memory_mb.saturating_add(container.peak_memory_mb),
            vcores: sum.vcores + container.vcores,
            is_partial: false,
        });
        Self { vcores: (sum.vcores * 1000.0).round() / 1000.0, ..sum }
    }
}

#[derive(Default)]
pub struct Measurements {
    containers_by_application: HashMap<ApplicationId, Vec<ContainerUsage>>,
    pub notes: Vec<String>,
}

impl Measurements {
    pub async fn read(rm: &ResourceManagerClient, nodes: &[&Node]) -> Self {
        let requests = stream::iter(nodes).map(async |node| (&node.id, rm.get_container_usage(node).await));
        let responses = requests.buffer_unordered(MAX_CONCURRENT_REQUESTS).take_until(sleep(TOTAL_TIMEOUT));
        let mut measurements = Self::default();
        let (mut response_count, mut example_failure, mut nodes_without_metrics) = (0, None, Vec::new());
        for (node, result) in responses.collect::<Vec<_>>().await {
            match result {
                Ok(containers) => {
                    response_count += 1;
                    nodes_without_metrics.extend(containers.is_empty().then_some(node));
                    for container in containers {
                        let Some(id) = container.get_application_id() else { continue };
                        measurements.containers_by_application.entry(id).or_default().push(container);
                    }
                }
                Err(error) => example_failure = Some(format!(", such as {node} ({error})")),
            }
        }
        if response_count < nodes.len() {
            measurements.notes.push(format!(
                "values marked + are partial: {} of {} did not answer{}",
                nodes.len() - response_count,
                text::format_count(nodes.len(), "NodeManager"),
                example_failure.unwrap_or_default()
            ));
        }
        if let Some(node) = nodes_without_metrics.iter().min() {
            let settings = text::join(keys::CONTAINER_METRICS.map(|(key, value)| format!("{key}={value}")), " and ");
            measurements.notes.push(format!(
                "no measurements from {}, such as {node}: a new container needs 15 s, and yarn-site needs {settings}, \
                 which `emr-labeler emr-config --measure` sets",
                text::format_count(nodes_without_metrics.len(), "NodeManager")
            ));
        }
        measurements
    }

    /// `None` if none of the application's containers reported metrics.
    pub fn get_application_usage(&self, application: &Application) -> Option<MeasuredUsage> {
        let containers = self.containers_by_application.get(&application.id)?;
        let is_partial = (containers.len() as i64) < application.get_container_count()?;
        Some(MeasuredUsage { is_partial, ..MeasuredUsage::from_containers(containers) })
    }

    /// By container id.
    pub fn get_usage_by_container(&self, application: &Application) -> HashMap<&str, MeasuredUsage> {
        let containers = self.containers_by_application.get(&application.id).into_iter().flatten();
        containers.map(|container| (container.id.as_str(), MeasuredUsage::from_containers([container]))).collect()
    }
}

/// An executor size that covers the largest peak so far, with a margin.
#[derive(Debug, Serialize)]
pub struct SparkExecutorSize {
    #[serde(rename = "peak_memory_mb")]
    pub peak_memory_mb: i64,
    #[serde(rename = "margin_percent")]
    pub margin_percent: i64,
    /// For `spark-submit`.
    #[serde(rename = "options")]
    pub options: String,
}

impl SparkExecutorSize {
    /// A container is the heap plus the overhead, which by Spark's default is a tenth of the heap.
    pub fn from_peak(peak_memory_mb: i64) -> Self {
        let container_mb = peak_memory_mb.saturating_mul(100 + EXECUTOR_MARGIN_PERCENT).saturating_add(99) / 100;
        let overhead_mb = (container_mb / 11).max(spark::MIN_OVERHEAD_MB);
        let heap_mb = (container_mb - overhead_mb).max(spark::MIN_SUGGESTED_HEAP_MB);
        let options =
            format!("--conf spark.executor.memory={heap_mb}m --conf spark.executor.memoryOverhead={overhead_mb}m");
        Self { peak_memory_mb, margin_percent: EXECUTOR_MARGIN_PERCENT, options }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_executor_size(peak_mb: i64, heap_mb: i64, overhead_mb: i64) {
        let expected =
            format!("--conf spark.executor.memory={heap_mb}m --conf spark.executor.memoryOverhead={overhead_mb}m");
        assert_eq!(SparkExecutorSize::from_peak(peak_mb).options, expected);
    }

    #[test]
    fn executor_size_is_the_peak_plus_the_margin() {
        assert_executor_size(11_000, 12_000, 1200);
    }

    #[test]
    fn executor_size_respects_sparks_minimums() {
        assert_executor_size(1000, 816, 384);
        assert_executor_size(200, 512, 384);
    }
}
