//! Reads from a NodeManager's web port.

use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::{
    RestClient, append_path, build_response_error, json,
    transport::{HttpTransport, RequestLimits},
};
use crate::yarn::{ContainerUsage, Error, NodeId};

const CONTAINER_BEAN_PATTERN: &str = "Hadoop:service=NodeManager,name=ContainerResource_*";

#[derive(Deserialize)]
struct JmxResponse {
    beans: Vec<ContainerBean>,
}

/// Until the container has been measured, the bean has only its name.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerBean {
    #[serde(rename = "tag.ContainerResource")]
    container_id: String,
    #[serde(rename = "PMemUsageMBsAvgMBs", deserialize_with = "json::deserialize_float")]
    average_memory_mb: f32,
    #[serde(rename = "PMemUsageMBsMaxMBs", deserialize_with = "json::deserialize_float")]
    peak_memory_mb: f32,
    #[serde(rename = "PMemUsageMBsNumUsage")]
    sample_count: i64,
    #[serde(rename = "MilliVcoreUsageAvgMilliVcores", deserialize_with = "json::deserialize_float")]
    average_millivcores: f32,
    #[serde(rename = "FinishTime")]
    finish_time: i64,
}

impl ContainerBean {
    /// `None` unless the container is running and measured. A finished one stays listed for some seconds.
    fn into_usage(self) -> Option<ContainerUsage> {
        let is_measured = self.sample_count > 0 || self.peak_memory_mb >= 1.0;
        (self.finish_time == 0 && is_measured).then(|| ContainerUsage {
            id: self.container_id,
            memory_mb: self.average_memory_mb.round() as i64,
            vcores: f64::from(self.average_millivcores.round()) / 1000.0,
            peak_memory_mb: self.peak_memory_mb.round() as i64,
        })
    }
}

pub async fn fetch_node_manager_id(transport: &HttpTransport, base_url: &Url) -> Result<NodeId, Error> {
    let url = append_path(base_url, &["ws", "v1", "node", "info"]);
    let response: Value = transport.get_json(url, RequestLimits::PROBE).await?;
    let id = response["nodeInfo"]["id"].as_str().and_then(NodeId::parse);
    id.ok_or_else(|| build_response_error(base_url, "nodeInfo.id is missing, or is not HOST:PORT"))
}

impl RestClient {
    pub async fn get_node_manager_property(&self, web_address: &str, key: &str) -> Result<Option<String>, Error> {
        let url = self.build_node_manager_url(web_address, "conf")?;
        self.get_property_from(url, key, RequestLimits::NODE_MANAGER_READ).await
    }

    pub async fn get_container_usage(&self, web_address: &str) -> Result<Vec<ContainerUsage>, Error> {
        let mut url = self.build_node_manager_url(web_address, "jmx")?;
        url.query_pairs_mut().append_pair("qry", CONTAINER_BEAN_PATTERN);
        let response: JmxResponse =
            self.transport.get_or_init()?.get_json(url, RequestLimits::NODE_MANAGER_READ).await?;
        Ok(response.beans.into_iter().filter_map(ContainerBean::into_usage).collect())
    }

    /// A NodeManager uses HTTPS if the ResourceManager does.
    fn build_node_manager_url(&self, web_address: &str, path: &str) -> Result<Url, Error> {
        let scheme = self.base_url.scheme();
        NodeId::parse(web_address)
            .and_then(|address| Url::parse(&format!("{scheme}://{address}/{path}")).ok())
            .ok_or_else(|| {
                build_response_error(&self.base_url, format!("{web_address:?} is not a NodeManager's address"))
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_usage(bean: Value) -> Option<ContainerUsage> {
        ContainerBean::deserialize(bean).unwrap().into_usage()
    }

    fn build_bean(finish_time: u8) -> Value {
        json!({"tag.ContainerResource": "container_17_0042_01_000005", "FinishTime": finish_time,
            "PMemUsageMBsAvgMBs": 300.4, "PMemUsageMBsMaxMBs": 512.0, "MilliVcoreUsageAvgMilliVcores": "NaN"})
    }

    #[test]
    fn a_running_container_has_usage() {
        let usage = parse_usage(build_bean(0)).unwrap();
        assert_eq!((usage.memory_mb, usage.peak_memory_mb), (300, 512));
    }

    #[test]
    fn a_finished_container_has_no_usage() {
        assert_eq!(parse_usage(build_bean(1)), None);
    }

    #[test]
    fn an_unmeasured_container_has_no_usage() {
        assert_eq!(parse_usage(json!({"name": "new"})), None);
    }
}
