//! Reads the scheduler's queues over REST.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    RestClient, build_response_error, json,
    resources::{ResourceAmount, ResourceUsageInfo},
};
use crate::{
    policy::{Label, Resources},
    queues::{self, Capacity, PartitionCapacity, QueueSettings, QueueTree, ROOT, ResourceVector},
    yarn::{
        Error, LabelLoad, QueueLoad, Scheduler, UserLoad,
        queue_node::{QueueNode, QueuePathsTooLong},
    },
};

#[derive(Deserialize)]
struct SchedulerResponse<Q> {
    scheduler: SchedulerTypeInfo<Q>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchedulerTypeInfo<Q> {
    scheduler_info: Q,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct QueueInfoList<Q> {
    queue: Vec<Q>,
}

/// Only the names, which every scheduler reports.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueueNameInfo {
    queue_name: String,
    #[serde(alias = "childQueues", deserialize_with = "json::deserialize_nullable")]
    queues: QueueInfoList<Self>,
    /// The root of the fair scheduler's tree.
    root_queue: Option<Box<Self>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueueInfo {
    r#type: String,
    queue_name: String,
    #[serde(deserialize_with = "json::deserialize_nullable")]
    queues: QueueInfoList<Self>,
    node_labels: Vec<String>,
    default_node_label_expression: Option<String>,
    #[serde(deserialize_with = "json::deserialize_nullable")]
    capacities: QueueCapacitiesInfo,
    #[serde(deserialize_with = "json::deserialize_nullable")]
    resources: ResourceUsageInfo,
    state: Option<String>,
    #[serde(deserialize_with = "json::deserialize_float")]
    user_limit: f32,
    #[serde(deserialize_with = "json::deserialize_float")]
    user_limit_factor: f32,
    preemption_disabled: bool,
    #[serde(deserialize_with = "json::deserialize_nullable")]
    users: UsersInfo,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UsersInfo {
    user: Vec<UserInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UserInfo {
    username: String,
    is_active: bool,
    user_weight: Option<f64>,
    #[serde(deserialize_with = "json::deserialize_nullable")]
    resources: ResourceUsageInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueueCapacitiesInfo {
    queue_capacities_by_partition: Vec<PartitionCapacitiesInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PartitionCapacitiesInfo {
    partition_name: Label,
    // Widening these two from `f32` would turn 33.3 into 33.29999923706055 in a printed fix.
    #[serde(deserialize_with = "json::deserialize_double")]
    capacity: f64,
    #[serde(deserialize_with = "json::deserialize_double")]
    weight: f64,
    #[serde(deserialize_with = "json::deserialize_float")]
    absolute_capacity: f32,
    #[serde(deserialize_with = "json::deserialize_float")]
    absolute_max_capacity: f32,
    #[serde(rename = "maxAMLimitPercentage", deserialize_with = "json::deserialize_float")]
    max_am_limit_percentage: f32,
    #[serde(deserialize_with = "json::deserialize_nullable")]
    configured_min_resource: ResourceAmount,
}

impl RestClient {
    pub async fn get_scheduler(&self, idle_timeout: Duration) -> Result<Scheduler, Error> {
        let root: QueueInfo = self.get_root_queue(idle_timeout).await?;
        root.to_scheduler().map_err(|error| build_response_error(&self.base_url, error))
    }

    pub async fn list_queue_paths(&self, idle_timeout: Duration) -> Result<Vec<String>, Error> {
        let scheduler: QueueNameInfo = self.get_root_queue(idle_timeout).await?;
        let root = scheduler.root_queue.as_deref().unwrap_or(&scheduler);
        let mut paths = root.list_paths().map_err(|error| build_response_error(&self.base_url, error))?;
        // The FIFO scheduler does not name its only queue.
        paths.extend((paths.len() == 1).then(|| "root.default".to_owned()));
        Ok(paths)
    }

    /// Keeps only the fields of `Q`.
    async fn get_root_queue<Q: DeserializeOwned + Send + 'static>(&self, idle_timeout: Duration) -> Result<Q, Error> {
        Ok(self.get_list::<SchedulerResponse<Q>>(&["scheduler"], &[], idle_timeout).await?.scheduler.scheduler_info)
    }
}

impl QueueNode for QueueNameInfo {
    fn name(&self) -> &str {
        &self.queue_name
    }

    fn children(&self) -> &[Self] {
        &self.queues.queue
    }
}

impl QueueNode for QueueInfo {
    fn name(&self) -> &str {
        &self.queue_name
    }

    fn children(&self) -> &[Self] {
        &self.queues.queue
    }
}

impl QueueInfo {
    /// `self` is the root.
    fn to_scheduler(&self) -> Result<Scheduler, QueuePathsTooLong> {
        let queues = self.flatten()?;
        let mut pending_by_label = BTreeMap::<Label, Resources>::new();
        // A parent repeats its children's usage, so only leaves count.
        let leaves = queues.iter().filter(|(_, queue)| queue.children().is_empty());
        for usage in leaves.flat_map(|(_, leaf)| &leaf.resources.resource_usages_by_partition) {
            let pending = pending_by_label.entry(usage.partition_name.clone()).or_default();
            *pending = *pending + usage.pending.0;
        }
        let tree = (self.r#type == "capacityScheduler").then(|| {
            let queue_by_path: HashMap<_, _> = queues.iter().map(|(path, queue)| (path.as_str(), *queue)).collect();
            QueueTree::build(|path| queue_by_path.get(path).map_or_default(|queue| queue.to_settings(path)))
        });
        let loads = queues.into_iter().map(|(path, queue)| (path, queue.to_load())).collect();
        Ok(Scheduler { queues: tree, loads, pending_by_label })
    }

    fn to_settings(&self, path: &str) -> QueueSettings {
        let to_partition = |info: &PartitionCapacitiesInfo| {
            let capacity = match info.configured_min_resource.0.memory_mb {
                _ if info.weight > 0.0 && path != ROOT => Capacity::Weight(info.weight),
                0 => Capacity::Percent(info.capacity),
                memory_mb => Capacity::Absolute(ResourceVector::from_memory_mb(memory_mb)),
            };
            (info.partition_name.clone(), PartitionCapacity { capacity: Some(capacity), maximum: None })
        };
        let child_names = self.children().iter().map(|child| queues::get_short_name(child.name()));
        QueueSettings {
            child_names: child_names.map(str::to_owned).collect(),
            accessible_labels: Some(self.node_labels.clone()),
            default_label: self.default_node_label_expression.clone(),
            is_stopped: self.state.as_deref().is_some_and(queues::is_stopped_state),
            partitions: self.capacities.queue_capacities_by_partition.iter().map(to_partition).collect(),
            ..QueueSettings::default()
        }
    }

    fn to_load(&self) -> QueueLoad {
        let to_fraction = |percent: f32| f64::from(percent) / 100.0;
        let usages = &self.resources.resource_usages_by_partition;
        let usage_by_label: HashMap<_, _> = usages.iter().map(|usage| (&usage.partition_name, usage)).collect();
        let to_label_load = |info: &PartitionCapacitiesInfo| {
            let usage = usage_by_label.get(&info.partition_name);
            let load = LabelLoad {
                guaranteed: to_fraction(info.absolute_capacity),
                maximum: to_fraction(info.absolute_max_capacity),
                application_master_share: to_fraction(info.max_am_limit_percentage),
                used: usage.map_or_default(|usage| usage.used.0),
                reserved: usage.map_or_default(|usage| usage.reserved.0),
            };
            (info.partition_name.clone(), load)
        };
        QueueLoad {
            labels: self.capacities.queue_capacities_by_partition.iter().map(to_label_load).collect(),
            min_user_share: to_fraction(self.user_limit),
            user_limit_factor: self.user_limit_factor.into(),
            is_preemptable: !self.preemption_disabled,
            users: self.users.user.iter().map(UserInfo::to_load).collect(),
        }
    }
}

impl UserInfo {
    fn to_load(&self) -> UserLoad {
        let usages = self.resources.resource_usages_by_partition.iter();
        UserLoad {
            name: self.username.clone(),
            is_active: self.is_active,
            weight: self.user_weight.unwrap_or(1.0),
            used: usages.map(|usage| (usage.partition_name.clone(), usage.used.0)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The leaf `root.a`, with `partition` as its entry in Hadoop's `queueCapacitiesByPartition`.
    fn build_tree(partition: Value) -> QueueTree {
        let leaf =
            json!({"queueName": "a", "state": "DRAINING", "capacities": {"queueCapacitiesByPartition": [partition]}});
        let root = json!({"type": "capacityScheduler", "queueName": "root", "queues": {"queue": [leaf]}});
        QueueInfo::deserialize(root).unwrap().to_scheduler().unwrap().queues.unwrap()
    }

    #[test]
    fn capacity_has_the_kind_that_the_scheduler_reports() {
        for (partition, expected) in [
            (json!({"capacity": 33.3, "weight": -1.0}), "33.3"),
            (json!({"capacity": "NaN", "weight": 2.5}), "2.5w"),
            (json!({"capacity": 12.5, "configuredMinResource": {"memory": 4096}}), "[memory=4096]"),
        ] {
            assert_eq!(build_tree(partition).get_capacity("root.a", &Label::DEFAULT_PARTITION).to_string(), expected);
        }
    }

    #[test]
    fn draining_queue_is_stopped() {
        assert_eq!(build_tree(json!({})).find_stopped_ancestors("root.a").collect::<Vec<_>>(), ["root.a"]);
    }
}
