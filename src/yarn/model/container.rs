//! Containers: their allocation, and their measured usage.

use std::time::Duration;

use super::NodeId;
use crate::policy::{ApplicationId, Resources};

#[derive(Clone, Debug)]
pub struct Container {
    pub id: String,
    pub node: Option<NodeId>,
    pub memory_mb: Option<i64>,
    pub vcores: Option<i64>,
    /// The time since its allocation. Over RPC this is accurate only on the ResourceManager's host.
    pub age: Option<Duration>,
}

impl Container {
    pub fn get_size(&self) -> Resources {
        Resources { memory_mb: self.memory_mb.unwrap_or_default(), vcores: self.vcores.unwrap_or_default(), gpus: 0 }
    }
}

/// The live containers of an application's current attempt.
pub struct AttemptContainers {
    pub application_master: Container,
    pub executors: Vec<Container>,
}

/// A container's usage, as its NodeManager measures it.
///
/// `memory_mb` and `vcores` are averages since the NodeManager's metrics were last read. It refreshes them every 10 s.
#[derive(Clone, Debug, PartialEq)]
pub struct ContainerUsage {
    pub id: String,
    pub memory_mb: i64,
    pub vcores: f64,
    pub peak_memory_mb: i64,
}

impl ContainerUsage {
    /// Parses `id` from the end, because its first field, the ResourceManager's epoch, is optional.
    pub fn get_application_id(&self) -> Option<ApplicationId> {
        let mut fields = self.id.rsplit('_').skip(2);
        let (sequence_number, cluster_timestamp) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(ApplicationId::new(cluster_timestamp, sequence_number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_application_id_is_parsed_from_a_container_id() {
        for id in ["container_17_0042_01_000005", "container_e03_17_0042_01_000005"] {
            let usage = ContainerUsage { id: id.to_owned(), memory_mb: 0, vcores: 0.0, peak_memory_mb: 0 };
            assert_eq!(usage.get_application_id().unwrap(), ApplicationId::new(17, 42));
        }
    }
}
