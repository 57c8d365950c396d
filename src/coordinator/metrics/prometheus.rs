//! The metrics of the whole cluster, written from the latest snapshot at each scrape.

use std::fmt;

use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use tokio::sync::watch;

use crate::{cluster::LabelStatistics, coordinator::MetricsView};

type GaugeGetter = fn(&LabelStatistics) -> Option<f64>;

fn convert_to_bytes(megabytes: i64) -> f64 {
    megabytes as f64 * 1024.0 * 1024.0
}

/// Name, help text and getter of each gauge that has one series per YARN label.
const GAUGES: [(&str, &str, GaugeGetter); 15] = [
    ("total_memory_bytes", "Memory of the running nodes", |metrics| {
        Some(convert_to_bytes(metrics.running_totals.total.memory_mb))
    }),
    ("allocated_memory_bytes", "Memory given to containers", |metrics| {
        Some(convert_to_bytes(metrics.running_totals.used.memory_mb))
    }),
    ("measured_memory_bytes", "Memory that containers really use", |metrics| {
        Some(convert_to_bytes(metrics.running_totals.measured?.memory_mb))
    }),
    ("pending_memory_bytes", "Memory asked for and not yet given", |metrics| {
        Some(convert_to_bytes(metrics.pending?.memory_mb))
    }),
    ("borrowed_memory_bytes", "Memory that executors hold on the drivers' nodes", |metrics| {
        metrics.borrowed_memory_mb.map(convert_to_bytes)
    }),
    ("total_vcores", "Vcores of the running nodes", |metrics| Some(metrics.running_totals.total.vcores as f64)),
    ("allocated_vcores", "Vcores given to containers", |metrics| Some(metrics.running_totals.used.vcores as f64)),
    ("measured_vcores", "Vcores that containers really use", |metrics| {
        Some(metrics.running_totals.measured?.vcores.into())
    }),
    ("pending_vcores", "Vcores asked for and not yet given", |metrics| Some(metrics.pending?.vcores as f64)),
    ("waiting_containers", "Containers asked for and not yet given", |metrics| {
        Some(metrics.waiting_container_count? as f64)
    }),
    ("waiting_masters", "Applications that wait for their driver", |metrics| {
        Some(metrics.waiting_application_master_count? as f64)
    }),
    ("lent_nodes", "Nodes that are lent to this label", |metrics| Some(metrics.leased_node_count? as f64)),
    ("wrong_nodes", "Nodes that have this label and should not", |metrics| Some(metrics.wrong_node_count? as f64)),
    ("no_agent_nodes", "Nodes whose agent is not running", |metrics| Some(metrics.no_agent_node_count? as f64)),
    ("unreachable_nodes", "Nodes that YARN lists and that do not answer", |metrics| {
        Some(metrics.unreachable_node_count? as f64)
    }),
];

/// Label values are YARN labels, markets and states, none of which can hold a character that needs escaping.
#[derive(Debug)]
pub struct ClusterMetrics(pub watch::Receiver<MetricsView>);

impl Collector for ClusterMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let view = self.0.borrow();
        let Some(metrics) = &view.metrics else { return Ok(()) };
        let list_labels = || metrics.labels.iter().map(|(label, metrics)| (("label", label.as_str()), metrics));

        let mut family = encoder.encode_descriptor("nodes", "Nodes that have not left", None, MetricType::Gauge)?;
        for (label, metrics) in list_labels() {
            for ((market, state), count) in &metrics.node_counts {
                family.encode_family(&[label, ("market", market), ("state", state)])?.encode_gauge(&(*count as f64))?;
            }
        }
        for (name, help, get_value) in GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (label, value) in list_labels().filter_map(|(label, metrics)| Some((label, get_value(metrics)?))) {
                family.encode_family(&[label])?.encode_gauge(&value)?;
            }
        }
        if metrics.spot_application_masters.is_none() {
            return Ok(());
        }
        let mut family = encoder.encode_descriptor("running_masters", "Running drivers", None, MetricType::Gauge)?;
        for (label, metrics) in list_labels() {
            for (market, count) in &metrics.running_application_master_counts {
                family.encode_family(&[label, ("market", market)])?.encode_gauge(&(*count as f64))?;
            }
        }
        let mut counter =
            encoder.encode_descriptor("masters_on_spot", "Drivers seen on Spot", None, MetricType::Counter)?;
        counter.encode_counter::<[(&str, &str); 0], _, f64>(&view.spot_application_master_count, None)
    }
}
