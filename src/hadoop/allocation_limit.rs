//! The largest container that the ResourceManager grants.

use super::{Configuration, keys};

pub struct AllocationLimit {
    pub key: &'static str,
    pub value: i64,
}

impl AllocationLimit {
    /// In megabytes.
    pub fn read_memory_mb(properties: &Configuration) -> Self {
        Self::read(properties, ["yarn.resource-types.memory-mb.maximum-allocation", keys::MAXIMUM_MEMORY], 8192)
    }

    pub fn read_vcores(properties: &Configuration) -> Self {
        Self::read(properties, ["yarn.resource-types.vcores.maximum-allocation", keys::MAXIMUM_VCORES], 4)
    }

    /// The first of `keys` that is set takes precedence.
    fn read(properties: &Configuration, keys: [&'static str; 2], default: i64) -> Self {
        let configured = keys.into_iter().find_map(|key| Some(Self { key, value: properties.get(key)?.parse().ok()? }));
        configured.unwrap_or(Self { key: keys[1], value: default })
    }
}
