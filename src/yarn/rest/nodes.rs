//! Reads nodes over REST.

use std::time::Duration;

use serde::Deserialize;

use super::{RestClient, json, resources::ResourceAmount};
use crate::{
    policy::{Label, Resources},
    util::text,
    yarn::{Error, Node, NodeId, NodeState, NodeUtilization, error::ignore_not_found},
};

#[derive(Deserialize)]
struct NodesResponse {
    #[serde(default, deserialize_with = "json::deserialize_nullable")]
    nodes: NodesInfo,
}

#[derive(Default, Deserialize)]
struct NodesInfo {
    #[serde(default, deserialize_with = "json::deserialize_nullable")]
    node: Vec<NodeInfo>,
}

#[derive(Deserialize)]
struct NodeResponse {
    node: NodeInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeInfo {
    id: NodeId,
    state: String,
    #[serde(default, deserialize_with = "json::deserialize_nullable")]
    health_report: String,
    #[serde(default)]
    last_health_update: i64,
    #[serde(default, rename = "nodeHTTPAddress")]
    node_http_address: String,
    #[serde(default, rename = "usedMemoryMB")]
    used_memory_mb: i64,
    #[serde(default, rename = "availMemoryMB")]
    available_memory_mb: i64,
    #[serde(default)]
    used_virtual_cores: i64,
    #[serde(default)]
    available_virtual_cores: i64,
    #[serde(default, deserialize_with = "json::deserialize_nullable")]
    used_resource: ResourceAmount,
    #[serde(default, deserialize_with = "json::deserialize_nullable")]
    available_resource: ResourceAmount,
    #[serde(default, deserialize_with = "json::deserialize_list")]
    node_labels: Vec<Label>,
    #[serde(default)]
    resource_utilization: Option<ResourceUtilizationInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceUtilizationInfo {
    #[serde(rename = "aggregatedContainersPhysicalMemoryMB")]
    memory_mb: i64,
    #[serde(rename = "containersCPUUsage", deserialize_with = "json::deserialize_float")]
    vcores: f32,
}

impl From<NodeInfo> for Node {
    fn from(info: NodeInfo) -> Self {
        let used =
            Resources { memory_mb: info.used_memory_mb, vcores: info.used_virtual_cores, ..info.used_resource.0 };
        // An available amount is negative if the scheduler counts only memory, and has overcommitted that resource.
        let available = Resources {
            memory_mb: info.available_memory_mb,
            vcores: info.available_virtual_cores,
            ..info.available_resource.0
        };
        let mut node = Self::new(info.id, info.state.as_str().into(), info.node_http_address)
            .with_label(info.node_labels.into_iter().next().unwrap_or_default())
            .with_resources(used, used + available);
        node.health_report = info.health_report;
        node.last_health_update_ms = info.last_health_update;
        node.utilization =
            info.resource_utilization.map(|usage| NodeUtilization { memory_mb: usage.memory_mb, vcores: usage.vcores });
        node
    }
}

impl RestClient {
    pub async fn list_nodes(&self, states: &[NodeState], idle_timeout: Duration) -> Result<Vec<Node>, Error> {
        let states = text::join(states, ",");
        let response: NodesResponse = self.get_list(&["nodes"], &[("states", &states)], idle_timeout).await?;
        Ok(response.nodes.node.into_iter().map(Node::from).collect())
    }

    pub async fn get_registered_node(&self, id: &NodeId) -> Result<Option<Node>, Error> {
        let response: Option<NodeResponse> =
            ignore_not_found(self.get_json(&["nodes", &id.to_string()]).await)?.flatten();
        Ok(response.map(|response| Node::from(response.node)).filter(Node::is_registered))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_empty_node_list_of_every_hadoop_version_parses() {
        for response in ["{}", r#"{"nodes":null}"#, r#"{"nodes":{}}"#, r#"{"nodes":{"node":[]}}"#] {
            assert!(serde_json::from_str::<NodesResponse>(response).unwrap().nodes.node.is_empty());
        }
    }

    #[test]
    fn an_unknown_state_does_not_fail_the_read() {
        let info: NodeInfo = serde_json::from_str(r#"{"id": "node:8041", "state": "PAUSED"}"#).unwrap();
        assert_eq!(Node::from(info).state.as_str(), "PAUSED");
    }
}
