//! Reading an agent's metrics.

use serde_json::json;

use crate::{RestClient, TestCluster, TestNode, wait::poll_with_backoff};

/// One scrape. It is empty if the request failed.
pub struct MetricsPage(pub String);

impl MetricsPage {
    /// The value of a series, named with its labels and without `emr_labeler_cluster_`.
    pub fn get_cluster_metric(&self, series: &str) -> Option<f64> {
        let prefix = format!("emr_labeler_cluster_{series} ");
        self.0.lines().find_map(|line| Some(line.strip_prefix(&prefix)?.parse().unwrap()))
    }

    #[track_caller]
    pub fn has_cluster_metrics(&self) -> bool {
        assert!(self.0.contains("emr_labeler_healthy"), "the scrape has no emr_labeler_healthy series");
        self.0.contains("emr_labeler_cluster_")
    }
}

impl TestCluster {
    /// The instance on which that host's ResourceManager runs.
    pub fn create_primary(&self, host: u8) -> TestNode<'_> {
        let node = self.create_node(host, "on-demand");
        node.set_emr_info(json!({"instanceRole": "master"}));
        node.install_hadoop();
        node
    }
}

impl TestNode<'_> {
    fn get_metrics_address(&self) -> String {
        format!("{}:9464", self.metadata.server.address.ip())
    }

    /// Configures the node with `toml` and a metrics address.
    pub fn write_config_with_metrics(&self, toml: &str) {
        self.write_config(&format!("metrics_address = '{}'\n{toml}", self.get_metrics_address()));
    }

    pub fn scrape_metrics(&self) -> MetricsPage {
        let response =
            RestClient::new(format!("http://{}", self.get_metrics_address())).send_request("GET", "/metrics", "");
        MetricsPage(response.unwrap_or_default().1)
    }

    /// Waits for one scrape in which every series in `expected` has its value.
    #[track_caller]
    pub fn wait_for_cluster_metrics(&self, expected: &[(&str, f64)]) {
        let mut mismatches = Vec::new();
        let found = poll_with_backoff(|| {
            let page = self.scrape_metrics();
            let actual =
                expected.iter().map(|(series, value)| (*series, Some(*value), page.get_cluster_metric(series)));
            mismatches = actual.filter(|(_, expected, actual)| expected != actual).collect();
            mismatches.is_empty().then_some(())
        });
        assert!(found.is_some(), "(series, expected, actual): {mismatches:?}");
    }
}
