//! The parts of YARN's protocol buffers that this client uses. Their tags are the same from Hadoop 2.10 to 3.4.
//!
//! Many requests and responses only wrap one value or one list, so those with the same content share a type.

use prost::Message;

use crate::yarn::{ApplicationId, GPU_RESOURCE_NAME, NodeId, ParseNodeIdError, Resources, queue_node::QueueNode};

#[derive(Clone, Message)]
pub struct NodeIdProto {
    #[prost(string, required, tag = "1")]
    pub host: String,
    #[prost(int32, required, tag = "2")]
    pub port: i32,
}

impl NodeIdProto {
    pub fn to_node_id(&self) -> Result<NodeId, ParseNodeIdError> {
        format!("{}:{}", self.host, self.port).parse()
    }
}

impl From<&NodeId> for NodeIdProto {
    fn from(id: &NodeId) -> Self {
        Self { host: id.host.clone(), port: id.port.into() }
    }
}

impl PartialEq<NodeId> for NodeIdProto {
    fn eq(&self, id: &NodeId) -> bool {
        self.host == id.host && self.port == i32::from(id.port)
    }
}

#[derive(Clone, Message)]
pub struct ResourceProto {
    #[prost(int64, tag = "1")]
    memory_mb: i64,
    #[prost(int32, tag = "2")]
    vcores: i32,
    #[prost(message, repeated, tag = "3")]
    types: Vec<ResourceTypeProto>,
}

#[derive(Clone, Message)]
struct ResourceTypeProto {
    #[prost(bytes = "bytes", tag = "1")]
    name: prost::bytes::Bytes,
    #[prost(int64, tag = "2")]
    value: i64,
}

impl ResourceProto {
    pub fn to_resources(&self) -> Resources {
        let gpus =
            self.types.iter().find(|resource| resource.name == GPU_RESOURCE_NAME).map_or_default(|gpu| gpu.value);
        Resources { memory_mb: self.memory_mb, vcores: self.vcores.into(), gpus }
    }
}

/// The response of `getClusterNodeLabels`, and the request of `addToClusterNodeLabels`.
#[derive(Clone, Message)]
pub struct LabelsMessage {
    #[prost(message, repeated, tag = "2")]
    pub labels: Vec<NodeLabelProto>,
}

#[derive(Clone, Message)]
pub struct NodeLabelProto {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bool, required, tag = "2", default = "true")]
    pub is_exclusive: bool,
}

/// The response of `getNodeToLabels`, and the request of `replaceLabelsOnNodes`.
#[derive(Clone, Message)]
pub struct NodeToLabelsMessage {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<NodeToLabelsEntry>,
}

#[derive(Clone, Message)]
pub struct NodeToLabelsEntry {
    #[prost(message, required, tag = "1")]
    pub node_id: NodeIdProto,
    #[prost(string, repeated, tag = "2")]
    pub labels: Vec<String>,
}

#[derive(Clone, Message)]
pub struct NodesRequest {
    #[prost(int32, repeated, packed = "false", tag = "1")]
    pub states: Vec<i32>,
}

#[derive(Clone, Message)]
pub struct NodesResponse {
    #[prost(message, repeated, tag = "1")]
    pub reports: Vec<NodeReportProto>,
}

#[derive(Clone, Message)]
pub struct NodeReportProto {
    #[prost(message, required, tag = "1")]
    pub id: NodeIdProto,
    #[prost(string, tag = "2")]
    pub web_address: String,
    #[prost(message, required, tag = "4")]
    pub used: ResourceProto,
    #[prost(message, required, tag = "5")]
    pub total: ResourceProto,
    #[prost(int32, tag = "7")]
    pub state: i32,
    #[prost(string, tag = "8")]
    pub health_report: String,
    #[prost(int64, tag = "9")]
    pub last_health_update_ms: i64,
    #[prost(string, repeated, tag = "10")]
    pub labels: Vec<String>,
    #[prost(message, optional, tag = "11")]
    pub utilization: Option<UtilizationProto>,
}

#[derive(Clone, Message)]
pub struct UtilizationProto {
    #[prost(int32, tag = "1")]
    pub memory_mb: i32,
    #[prost(float, tag = "3")]
    pub vcores: f32,
}

#[derive(Clone, Message)]
pub struct ClusterMetricsResponse {
    #[prost(message, required, tag = "1")]
    pub node_counts: NodeCounts,
}

/// The number of nodes in each state.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct NodeCounts {
    #[prost(int32, tag = "1")]
    pub registered: i32,
    #[prost(int32, tag = "2")]
    pub decommissioned: i32,
    #[prost(int32, tag = "3")]
    pub active: i32,
    #[prost(int32, tag = "4")]
    pub lost: i32,
    #[prost(int32, tag = "6")]
    pub rebooted: i32,
    /// Hadoop 3.2 and earlier do not send it.
    #[prost(int32, optional, tag = "8")]
    pub shut_down: Option<i32>,
}

impl NodeCounts {
    /// Without a count of shutdowns, one node could have joined while another left.
    pub fn rules_out_join_since(&self, earlier: &Self) -> bool {
        self.shut_down.is_some() && self == earlier
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct ApplicationIdProto {
    #[prost(int32, required, tag = "1")]
    pub sequence_number: i32,
    #[prost(int64, required, tag = "2")]
    pub cluster_timestamp: i64,
}

impl From<ApplicationId> for ApplicationIdProto {
    fn from(id: ApplicationId) -> Self {
        Self {
            sequence_number: id.sequence_number.cast_signed(),
            cluster_timestamp: id.cluster_timestamp.cast_signed(),
        }
    }
}

impl From<ApplicationIdProto> for ApplicationId {
    fn from(id: ApplicationIdProto) -> Self {
        Self::new(id.cluster_timestamp.cast_unsigned(), id.sequence_number.cast_unsigned())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct AttemptIdProto {
    #[prost(message, required, tag = "1")]
    pub application_id: ApplicationIdProto,
    #[prost(int32, required, tag = "2")]
    pub attempt_number: i32,
}

#[derive(Clone, Copy, Message)]
pub struct ContainerIdProto {
    #[prost(message, required, tag = "2")]
    pub attempt_id: AttemptIdProto,
    #[prost(int64, required, tag = "3")]
    pub container_number: i64,
}

#[derive(Clone, Message)]
pub struct ApplicationsRequest {
    #[prost(int32, repeated, packed = "false", tag = "2")]
    pub states: Vec<i32>,
    #[prost(string, repeated, tag = "3")]
    pub users: Vec<String>,
    #[prost(int64, optional, tag = "8")]
    pub finished_since_ms: Option<i64>,
}

/// The request for one application, and the response of `getNewApplication`.
#[derive(Clone, Message)]
pub struct ApplicationIdMessage {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationIdProto,
}

/// The response for one application decodes as a list of one.
#[derive(Clone, Message)]
pub struct ApplicationsResponse {
    #[prost(message, repeated, tag = "1")]
    pub reports: Vec<ApplicationReportProto>,
}

#[derive(Clone, Message)]
pub struct ApplicationReportProto {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationIdProto,
    #[prost(string, tag = "2")]
    pub user: String,
    #[prost(string, tag = "3")]
    pub queue: String,
    #[prost(string, tag = "4")]
    pub name: String,
    #[prost(string, tag = "5")]
    pub application_master_host: String,
    #[prost(int32, tag = "8")]
    pub state: i32,
    #[prost(string, tag = "10")]
    pub diagnostics: String,
    #[prost(int64, tag = "11")]
    pub start_time_ms: i64,
    #[prost(int64, tag = "12")]
    pub finish_time_ms: i64,
    #[prost(int32, tag = "13")]
    pub final_status: i32,
    #[prost(message, required, tag = "14")]
    pub usage: UsageReportProto,
    #[prost(message, required, tag = "16")]
    pub attempt_id: AttemptIdProto,
    #[prost(string, tag = "18")]
    pub application_type: String,
    #[prost(bool, tag = "22")]
    pub is_unmanaged: bool,
    #[prost(string, optional, tag = "25")]
    pub application_master_label_expression: Option<String>,
    #[prost(int64, tag = "27")]
    pub launch_time_ms: i64,
}

impl ApplicationReportProto {
    pub fn has_containers(&self) -> bool {
        self.usage.container_count > 0
    }
}

#[derive(Clone, Message)]
pub struct UsageReportProto {
    #[prost(int32, tag = "1")]
    pub container_count: i32,
    #[prost(message, required, tag = "3")]
    pub used: ResourceProto,
    #[prost(message, required, tag = "4")]
    pub reserved: ResourceProto,
    #[prost(int64, tag = "6")]
    pub memory_mb_seconds: i64,
    #[prost(int64, tag = "7")]
    pub vcore_seconds: i64,
}

#[derive(Clone, Message)]
pub struct AttemptRequest {
    #[prost(message, required, tag = "1")]
    pub id: AttemptIdProto,
}

#[derive(Clone, Message)]
pub struct AttemptResponse {
    #[prost(message, required, tag = "1")]
    pub report: AttemptReportProto,
}

#[derive(Clone, Message)]
pub struct AttemptReportProto {
    #[prost(message, optional, tag = "7")]
    pub application_master_container_id: Option<ContainerIdProto>,
}

#[derive(Clone, Message)]
pub struct ContainerRequest {
    #[prost(message, required, tag = "1")]
    pub id: ContainerIdProto,
}

/// The response for one container decodes as a list of one.
#[derive(Clone, Message)]
pub struct ContainersResponse {
    #[prost(message, repeated, tag = "1")]
    pub reports: Vec<ContainerReportProto>,
}

#[derive(Clone, Message)]
pub struct ContainerReportProto {
    #[prost(message, required, tag = "1")]
    pub id: ContainerIdProto,
    #[prost(message, required, tag = "2")]
    pub size: ResourceProto,
    #[prost(message, required, tag = "3")]
    pub node_id: NodeIdProto,
    #[prost(uint64, tag = "5")]
    pub creation_time_ms: u64,
    #[prost(string, tag = "11")]
    pub node_web_url: String,
}

#[derive(Clone, Message)]
pub struct SignalRequest {
    #[prost(message, required, tag = "1")]
    pub id: ContainerIdProto,
    #[prost(int32, required, tag = "2")]
    pub command: i32,
}

#[derive(Clone, Message)]
pub struct QueueRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bool, tag = "3")]
    pub include_children: bool,
    #[prost(bool, tag = "4")]
    pub is_recursive: bool,
}

#[derive(Clone, Message)]
pub struct QueueResponse {
    #[prost(message, required, tag = "1")]
    pub queue: QueueInfoProto,
}

#[derive(Clone, Message)]
pub struct QueueInfoProto {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "6")]
    pub children: Vec<QueueInfoProto>,
}

impl QueueNode for QueueInfoProto {
    fn name(&self) -> &str {
        &self.name
    }

    fn children(&self) -> &[Self] {
        &self.children
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_counts_rule_out_a_join_only_if_shutdowns_are_counted() {
        let [without_shutdown_count, unchanged, replaced] =
            [&b"\x08\x05"[..], b"\x08\x05\x40\x00", b"\x08\x05\x40\x01"]
                .map(|bytes| NodeCounts::decode(bytes).unwrap());
        assert!(unchanged.rules_out_join_since(&unchanged));
        assert!(!replaced.rules_out_join_since(&unchanged));
        assert!(!without_shutdown_count.rules_out_join_since(&without_shutdown_count));
    }
}
