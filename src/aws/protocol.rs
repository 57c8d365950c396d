//! The JSON protocol between `emr-labeler` and `emr-labeler-aws`.
//!
//! Requests and successful responses keep their serialized names, since an upgrade replaces `emr-labeler-aws` while the earlier agent still runs.

use std::{net::IpAddr, time::Duration};

use serde::{Deserialize, Serialize};

use super::S3Uri;
use crate::{
    policy::Facts,
    util::{fs::MIB, text},
};

pub const CLOUDWATCH_NAMESPACE: &str = "EmrLabeler";
pub const CLUSTER_DIMENSION: &str = "JobFlowId";

/// EC2 rejects a call with 200 filter values, and the filter on the instance state has two.
pub const MAX_BATCH_SIZE: usize = 197;
/// For a single instance. That call delays a node's label, and `PENDING` is better than a long wait.
pub const INSTANCE_TIMEOUT: Duration = Duration::from_secs(5);
/// For each `DescribeInstances` call on `MAX_BATCH_SIZE` addresses.
pub const BATCH_TIMEOUT: Duration = Duration::from_secs(30);
pub const S3_TIMEOUT: Duration = Duration::from_secs(15);
pub const CLOUDWATCH_TIMEOUT: Duration = Duration::from_secs(20);

/// The response is a `Result` of the call's output or a `CallError`.
#[derive(Serialize, Deserialize)]
pub struct ApiRequest {
    #[serde(rename = "origin")]
    pub context: NodeContext,
    #[serde(rename = "call")]
    pub call: ApiCall,
}

/// The node's sources of a region and credentials, in addition to the SDK's environment variables.
#[derive(Serialize, Deserialize)]
pub struct NodeContext {
    #[serde(rename = "emr_region")]
    pub emr_region: Option<String>,
    #[serde(rename = "metadata")]
    pub metadata_endpoint: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum ApiCall {
    #[serde(rename = "Describe")]
    DescribeInstances(InstanceFilter),
    #[serde(rename = "Download")]
    GetObject {
        #[serde(rename = "object")]
        uri: S3Uri,
        #[serde(rename = "known_tag")]
        known_etag: Option<String>,
        #[serde(rename = "size_limit")]
        max_bytes: usize,
    },
    #[serde(rename = "Upload")]
    PutObject {
        #[serde(rename = "object")]
        uri: S3Uri,
        #[serde(rename = "text")]
        text: String,
    },
    #[serde(rename = "Publish")]
    PutMetricData {
        #[serde(rename = "cluster")]
        cluster_id: String,
        #[serde(rename = "data")]
        data: Vec<MetricDatum>,
    },
}

impl ApiCall {
    /// Excludes the program's startup.
    pub fn get_timeout(&self) -> Duration {
        match self {
            Self::DescribeInstances(InstanceFilter::Id(_)) => INSTANCE_TIMEOUT,
            Self::DescribeInstances(InstanceFilter::Addresses(addresses)) => {
                BATCH_TIMEOUT.saturating_mul(addresses.len().div_ceil(MAX_BATCH_SIZE).try_into().unwrap_or(u32::MAX))
            }
            Self::GetObject { .. } | Self::PutObject { .. } => S3_TIMEOUT,
            Self::PutMetricData { .. } => CLOUDWATCH_TIMEOUT,
        }
    }

    /// The Cargo feature that the call needs, if this build lacks it.
    pub fn find_missing_feature(&self) -> Option<&'static str> {
        match self {
            Self::DescribeInstances(_) => (!cfg!(feature = "ec2")).then_some("ec2"),
            Self::GetObject { .. } | Self::PutObject { .. } => (!cfg!(feature = "s3")).then_some("s3"),
            Self::PutMetricData { .. } => (!cfg!(feature = "cloudwatch")).then_some("cloudwatch"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum CallError {
    #[serde(rename = "unknown_region")]
    #[error("no AWS region is known: set AWS_REGION")]
    UnknownRegion,
    #[serde(rename = "invalid_metadata_endpoint")]
    #[error("invalid metadata endpoint: {0}")]
    InvalidMetadataEndpoint(String),
    #[serde(rename = "timeout")]
    #[error("the request timed out after {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    /// AWS's error code, and its message if there is one.
    #[serde(rename = "service")]
    #[error("{}", text::format_excerpt(.0))]
    Service(String),
    /// A response that is not one of AWS's errors, such as a proxy's.
    #[serde(rename = "http_status")]
    #[error("the server returned HTTP {0}")]
    HttpStatus(u16),
    #[serde(rename = "transport")]
    #[error("{}", text::format_excerpt(.0))]
    Transport(String),
    /// Holds the limit, in bytes.
    #[serde(rename = "object_too_large")]
    #[error("the object is larger than the limit of {} MiB", .0 / MIB)]
    ObjectTooLarge(usize),
}

#[derive(Serialize, Deserialize)]
pub enum InstanceFilter {
    #[serde(rename = "Id")]
    Id(String),
    #[serde(rename = "Addresses")]
    Addresses(Vec<IpAddr>),
}

/// A pending or running instance, from `DescribeInstances`.
#[derive(Serialize, Deserialize)]
pub struct Ec2Instance {
    #[serde(rename = "id")]
    pub id: String,
    #[serde(rename = "address")]
    pub address: Option<IpAddr>,
    #[serde(rename = "vpc")]
    pub vpc_id: Option<String>,
    /// The id of its EMR cluster.
    #[serde(rename = "cluster")]
    pub cluster_id: Option<String>,
    /// In seconds since the Unix epoch.
    #[serde(rename = "launched")]
    pub launch_time: Option<u64>,
    #[serde(rename = "facts")]
    pub facts: Facts,
}

#[derive(Serialize, Deserialize)]
pub struct S3Object {
    #[serde(rename = "tag")]
    pub etag: Option<String>,
    #[serde(rename = "text")]
    pub text: String,
}

/// One value of a CloudWatch metric.
#[derive(Serialize, Deserialize)]
pub struct MetricDatum {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "unit")]
    pub unit: String,
    #[serde(rename = "value")]
    pub value: f64,
}
