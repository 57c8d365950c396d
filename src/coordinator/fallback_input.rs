//! Turns a `ClusterSnapshot` into the input of `plan_fallback`.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::master_sizes::ApplicationMasterSizes;
use crate::{
    aws::SpotGroup,
    cluster::{self, AgentRecord, ClusterSnapshot, Reachability},
    config::Config,
    hadoop::{Configuration, keys},
    policy::{
        ApplicationMaster, FallbackApplication, FallbackNode, FallbackSettings, FallbackSnapshot, Label, LeaseHolder,
        Resources, TASK_ROLE, UnsafeSetting,
    },
    queues::{DEFAULT_AM_RESOURCE_PERCENT, GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT, Queue, QueueConfig, QueueTree},
    util::text,
    yarn::{Application, Node},
};

/// The size assumed for a container whose request the ResourceManager does not report.
const ASSUMED_CONTAINER_SIZE: Resources = Resources { memory_mb: 1024, vcores: 1, gpus: 0 };
const MIN_VERSION_WITH_ASYNC_DEFAULT: (u32, u32) = (3, 5);

/// Settings that change rarely, and so are read less often than the snapshot.
#[derive(Default)]
pub struct ClusterSettings {
    /// This machine's configuration, overridden by the ResourceManager's values.
    pub conf: Configuration,
    /// This machine's `capacity-scheduler.xml`.
    pub file_queues: Option<QueueConfig>,
    pub spot_groups: Vec<SpotGroup>,
    pub version: Option<String>,
}

impl ClusterSettings {
    pub fn get_unsafe_settings(&self) -> Vec<UnsafeSetting> {
        let version = self.version.as_deref().and_then(text::parse_major_minor);
        let is_async = match self.file_queues.as_ref().and_then(|queues| queues.properties.get(keys::ASYNC_SCHEDULING))
        {
            Some(value) => value.eq_ignore_ascii_case("true"),
            None => version >= Some(MIN_VERSION_WITH_ASYNC_DEFAULT),
        };
        let settings = [
            (UnsafeSetting::AsyncScheduling, is_async),
            (UnsafeSetting::Preemption, self.conf.is_true(keys::PREEMPTION)),
            (UnsafeSetting::Recovery, self.conf.is_true(keys::RECOVERY)),
        ];
        settings.into_iter().filter_map(|(setting, is_enabled)| is_enabled.then_some(setting)).collect()
    }
}

pub struct FallbackInput<'a> {
    pub snapshot: &'a ClusterSnapshot,
    pub settings: &'a ClusterSettings,
    pub application_master_sizes: &'a ApplicationMasterSizes,
}

impl FallbackInput<'_> {
    pub fn build(&self, config: &Config, fallback_after: Duration) -> FallbackSnapshot {
        let preset = config.policy.preset;
        let settings = FallbackSettings {
            master_label: preset.get_application_master_label(),
            executor_label: preset.get_executor_label(),
            fallback_after,
            fallback_below: config.fallback_below,
        };
        let mut applications: Vec<&Application> = self.snapshot.get_applications().iter().collect();
        applications.sort_by_key(|application| application.id);
        let application_master_addresses: HashSet<&str> = applications
            .iter()
            .filter_map(|application| application.application_master_web_address.as_deref())
            .collect();
        let has_hidden = applications.iter().any(|application| application.is_hidden());
        let to_node = |node: &Node| {
            let has_application_master = application_master_addresses.contains(node.web_address.as_str())
                || (has_hidden && node.used().memory_mb > 0);
            Some(build_node(node, self.snapshot.agents.find(node)?, has_application_master, &settings.executor_label))
        };
        let nodes: Vec<FallbackNode> = self.snapshot.get_nodes().iter().filter_map(to_node).collect();
        let queue_paths = self
            .snapshot
            .get_scheduler()
            .and_then(|scheduler| scheduler.queues.as_ref())
            .map_or_default(QueueTree::index_leaf_paths);
        let to_application = |application: &&Application| {
            let path = queue_paths.get(application.queue.as_str()).copied().unwrap_or(&application.queue);
            self.build_application(application, path, &settings)
        };
        let has_default_calculator = self
            .settings
            .file_queues
            .as_ref()
            .is_some_and(|queues| cluster::has_default_calculator(&queues.properties));
        FallbackSnapshot {
            applications: applications.iter().map(to_application).collect(),
            requested_spot_memory_mb: self.estimate_requested_spot_memory(&settings.executor_label),
            counts_only_memory: cluster::counts_only_memory(
                has_default_calculator,
                self.snapshot.get_applications(),
                self.snapshot.get_nodes(),
            ),
            unsafe_settings: self.settings.get_unsafe_settings(),
            nodes,
            settings,
        }
    }

    fn build_application(
        &self,
        application: &Application,
        queue_path: &str,
        settings: &FallbackSettings,
    ) -> FallbackApplication {
        let size = self.application_master_sizes.get(application).unwrap_or(ASSUMED_CONTAINER_SIZE);
        let get_load = |label: &Label| self.snapshot.get_scheduler()?.loads.get(queue_path)?.labels.get(label);
        let requested_label = application.get_pending_containers().next().map(|(label, ..)| label.clone());
        let awaits_application_master_label = application.is_application_master_pending()
            && requested_label
                .or_else(|| application.get_application_master_label())
                .is_none_or(|label| label == settings.master_label);
        let application_master = match application.get_application_master_host() {
            Some(host) => ApplicationMaster::Running { host: host.to_owned(), size },
            None if awaits_application_master_label => {
                let live_share = get_load(&settings.master_label)
                    .map(|load| load.application_master_share)
                    .filter(|share| *share > 0.0);
                let file_share =
                    || self.settings.file_queues.as_ref()?.properties.get_number(GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT);
                ApplicationMaster::Waiting {
                    size,
                    share: live_share.or_else(file_share).unwrap_or(DEFAULT_AM_RESOURCE_PERCENT),
                }
            }
            None => ApplicationMaster::Other,
        };
        let executor_count =
            application.get_container_count().map(|count| (count - i64::from(!application.is_unmanaged)).max(0));
        let requests = match application.get_pending_requests() {
            _ if !application.is_running() => Vec::new(),
            Some(_) => {
                let requests =
                    application.get_pending_containers().filter(|(label, ..)| **label == settings.executor_label);
                requests.map(|(_, size, count)| (size, count)).collect()
            }
            // RPC shows no requests, so only an application with no executor counts as waiting.
            None => Vec::from_iter((executor_count == Some(0)).then_some((ASSUMED_CONTAINER_SIZE, 1))),
        };
        // The scheduler derives some percentages from the label's nodes, so with none they read 0 whatever is set.
        let lacks_capacity = |queues: Option<&QueueTree>| {
            queues.is_some_and(|queues| {
                queues.get(queue_path).is_some_and(Queue::is_leaf)
                    && !queues.has_capacity(queue_path, &settings.executor_label)
            })
        };
        let live_queues = self.snapshot.get_scheduler().and_then(|scheduler| scheduler.queues.as_ref());
        let queue_limit = match get_load(&settings.executor_label).map(|load| load.maximum) {
            _ if !requests.is_empty()
                && lacks_capacity(live_queues)
                && lacks_capacity(self.settings.file_queues.as_ref().map(|config| &config.tree)) =>
            {
                0.0
            }
            maximum => maximum.filter(|maximum| *maximum > 0.0).unwrap_or(1.0),
        };
        let executor_count = executor_count.unwrap_or_default();
        FallbackApplication {
            id: application.id,
            queue: queue_path.to_owned(),
            user: application.user.clone(),
            master: application_master,
            executor_count,
            requests,
            queue_limit,
        }
    }

    /// EMR reports only instance counts. A group with no node is assumed to have the smallest Spot node's memory.
    fn estimate_requested_spot_memory(&self, executor_label: &Label) -> i64 {
        let mut memory_by_group = HashMap::<&str, Option<i64>>::new();
        for node in self.snapshot.get_nodes() {
            let status = self.snapshot.agents.get(node).status.as_ref();
            let is_spot = |group: &&str| self.settings.spot_groups.iter().any(|spot_group| spot_group.id == *group);
            if let Some(group) = status.and_then(|status| status.group.as_deref()).filter(is_spot) {
                // A group that the rules give another label adds nothing.
                let has_executor_label = status.is_some_and(|status| status.label.as_ref() == Some(executor_label));
                let memory_mb = memory_by_group.entry(group).or_default();
                *memory_mb = has_executor_label.then_some(node.total().memory_mb).max(*memory_mb);
            }
        }
        let smallest_mb = memory_by_group.values().flatten().min().copied();
        let get_memory = |group: &SpotGroup| {
            let node_mb = memory_by_group.get(group.id.as_str()).copied().unwrap_or(smallest_mb);
            node_mb.unwrap_or_default().saturating_mul(group.requested_count)
        };
        self.settings.spot_groups.iter().map(get_memory).fold(0, i64::saturating_add)
    }
}

fn build_node(node: &Node, agent: &AgentRecord, has_application_master: bool, executor_label: &Label) -> FallbackNode {
    let status = agent.status.as_ref();
    let is_node_manager_down =
        agent.reachability == Reachability::Running && status.is_some_and(|status| status.node_manager_down);
    let can_lease = agent.reachability == Reachability::Running && !is_node_manager_down;
    let holder = status.filter(|status| can_lease && status.lease_label.as_ref() == Some(executor_label));
    FallbackNode {
        host: node.id.host.clone(),
        observed_label: node.label().clone(),
        decided_label: agent.get_label().unwrap_or(node.label()).clone(),
        is_available: node.is_usable()
            && agent.reachability != Reachability::Unreachable
            && !is_node_manager_down
            && status.is_none_or(|status| status.spot_notice.is_none()),
        has_master: has_application_master,
        total: node.total(),
        used: node.used(),
        holder: holder.map(|status| LeaseHolder {
            instance_id: status.instance_id.as_deref().map(str::to_owned),
            is_task_node: status.role.as_deref() == Some(TASK_ROLE),
            grant: status.lease.clone(),
        }),
    }
}
