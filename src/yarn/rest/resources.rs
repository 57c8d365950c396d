//! Resource amounts in REST responses.

use serde::Deserialize;

use super::json;
use crate::{
    policy::{Label, Resources},
    yarn::GPU_RESOURCE_NAME,
};

/// A `ResourceInfo`, reduced to three numbers as soon as it is parsed.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "ResourceInfo")]
pub struct ResourceAmount(pub Resources);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceInfo {
    #[serde(default)]
    memory: i64,
    #[serde(default)]
    v_cores: i64,
    #[serde(default, deserialize_with = "json::deserialize_nullable")]
    resource_informations: ResourceTypesInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceTypesInfo {
    resource_information: Vec<ResourceTypeInfo>,
}

#[derive(Deserialize)]
struct ResourceTypeInfo {
    name: String,
    value: i64,
}

impl From<ResourceInfo> for ResourceAmount {
    fn from(info: ResourceInfo) -> Self {
        let gpu =
            info.resource_informations.resource_information.iter().find(|resource| resource.name == GPU_RESOURCE_NAME);
        Self(Resources { memory_mb: info.memory, vcores: info.v_cores, gpus: gpu.map_or_default(|gpu| gpu.value) })
    }
}

/// The usage of an application, a user or a queue on each partition.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceUsageInfo {
    pub resource_usages_by_partition: Vec<PartitionUsageInfo>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PartitionUsageInfo {
    pub partition_name: Label,
    pub used: ResourceAmount,
    pub reserved: ResourceAmount,
    pub pending: ResourceAmount,
}
