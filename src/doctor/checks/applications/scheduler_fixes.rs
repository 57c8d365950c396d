//! Computes the CapacityScheduler properties that resolve a stall.

use std::collections::BTreeMap;

use crate::{
    doctor::{
        CheckContext,
        checks::nodes::build_repair_or_add_node_fix,
        fix::Fix,
        scheduler_model::{BindingLimit, ContainerRequest, LimitSetting, SHARE_EPSILON, SchedulerModel, Stall},
    },
    emr_config::MAX_SAFE_APPLICATION_MASTER_SHARE,
    hadoop::keys,
    queues::{
        CAPACITY, DEFAULT_AM_RESOURCE_PERCENT, MAXIMUM_AM_RESOURCE_PERCENT, MAXIMUM_CAPACITY,
        MINIMUM_USER_LIMIT_PERCENT, USER_LIMIT_FACTOR, format_key, format_label_key, format_maximum_capacity_key,
        iter_ancestor_paths, iter_ancestor_paths_with_root,
    },
    yarn::LabelLoad,
};

const PREEMPTION_PER_ROUND_KEY: &str = "yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round";
/// Hadoop's default.
const DEFAULT_PREEMPTION_PER_ROUND: f64 = 0.1;

type Properties = BTreeMap<String, String>;

/// Omits properties that `capacity-scheduler.xml` already has. If none remains, the scheduler has not reloaded the file.
pub fn build_unapplied_properties_fix(context: &CheckContext, mut properties: Properties) -> Fix {
    if let Ok(file) = context.get_file_queues() {
        let is_same = |old: String, new: &str| old == new || old.parse::<f64>().is_ok_and(|old| new.parse() == Ok(old));
        properties.retain(|key, new| !file.properties.get(key).is_some_and(|old| is_same(old, new)));
    }
    if properties.is_empty() {
        return Fix::from_text(
            "# This machine's capacity-scheduler.xml already has the fix. Once the ResourceManager's copy has it too, run:\nyarn rmadmin -refreshQueues",
        );
    }
    Fix::Properties(properties)
}

pub struct SchedulerFixBuilder<'a> {
    pub context: &'a CheckContext,
    pub model: &'a SchedulerModel<'a>,
    pub stall: &'a Stall<'a>,
}

impl SchedulerFixBuilder<'_> {
    /// For a queue with no capacity on the request's label.
    pub fn build_label_capacity_fix(&self) -> Fix {
        let ContainerRequest { queue, label, .. } = &self.stall.request;
        match self.context.get_queues().map(|queues| queues.grant_capacity(label, &[queue]).into()) {
            Ok(Fix::Properties(properties)) => build_unapplied_properties_fix(self.context, properties),
            Ok(instruction) => instruction,
            Err(_) => self.build_manual_raise_fix(queue, CAPACITY),
        }
    }

    /// Lets the scheduler preempt the containers of queue `borrower`.
    pub fn build_preemption_fix(&self, borrower: &str) -> Fix {
        let conf = self.context.get_cluster_conf().ok();
        let is_preemptable = self.model.get_queue_load(borrower).is_some_and(|queue| queue.is_preemptable);
        let is_enabled = is_preemptable || conf.is_some_and(|conf| conf.is_true(keys::PREEMPTION));
        let format_disable_key = |queue| format_key(queue, "disable_preemption");
        let file = self.context.get_file_queues().ok();
        let is_disabled_for_queue = file.is_some_and(|file| {
            iter_ancestor_paths_with_root(borrower)
                .any(|ancestor| file.properties.is_true(&format_disable_key(ancestor)))
        });
        // A container larger than the per-round preemption limit is never preempted.
        let per_round_limit =
            file.map(|file| &file.properties).or(conf).and_then(|conf| conf.get_number(PREEMPTION_PER_ROUND_KEY));
        let required_limit = (self.model.estimate_largest_executor_share(borrower) * 100.0).ceil().min(100.0) / 100.0;

        let mut properties = Properties::new();
        properties.extend((!is_enabled).then(|| (keys::PREEMPTION.to_owned(), "true".to_owned())));
        properties.extend(
            (!is_preemptable && (is_enabled || is_disabled_for_queue))
                .then(|| (format_disable_key(borrower), "false".to_owned())),
        );
        properties.extend(
            (per_round_limit.unwrap_or(DEFAULT_PREEMPTION_PER_ROUND) < required_limit)
                .then(|| (PREEMPTION_PER_ROUND_KEY.to_owned(), required_limit.to_string())),
        );
        match is_enabled {
            _ if properties.is_empty() => {
                Fix::from_text("none is needed: preemption is on, and reclaims the resources unless drivers hold them")
            }
            true => build_unapplied_properties_fix(self.context, properties),
            false => Fix::Properties(properties),
        }
    }

    pub fn build_limits_fix(&self, limits: &[BindingLimit]) -> Fix {
        let mut properties = Properties::new();
        for limit in limits {
            match self.raise_limit(limit.setting) {
                Ok(raised) => properties.extend(raised),
                Err(alternative_fix) => return alternative_fix,
            }
        }
        build_unapplied_properties_fix(self.context, properties)
    }

    /// `Err` holds an alternative fix, for when no computable property value helps.
    fn raise_limit(&self, setting: LimitSetting) -> Result<Properties, Fix> {
        let label = &self.stall.request.label;
        Ok(match setting {
            LimitSetting::MaximumCapacity(queue) if self.is_absolute(queue) => {
                return Err(self.build_manual_raise_fix(queue, MAXIMUM_CAPACITY));
            }
            LimitSetting::MaximumCapacity(queue) => {
                [(format_maximum_capacity_key(queue, label), "100".to_owned())].into()
            }
            LimitSetting::UserLimitFactor => match self.get_label_load().guaranteed {
                0.0 => return Err(self.build_label_capacity_fix()),
                guaranteed => {
                    [self.build_queue_property(USER_LIMIT_FACTOR, (1.0 / guaranteed - SHARE_EPSILON).ceil())].into()
                }
            },
            LimitSetting::MinimumUserLimit => [self.build_queue_property(MINIMUM_USER_LIMIT_PERCENT, 100.0)].into(),
            LimitSetting::ApplicationMasterShare { is_per_user } => self.raise_application_master_limit(is_per_user)?,
        })
    }

    /// ApplicationMasters may use their share of the queue's capacity on the label. On the default partition it is a share
    /// of the queue's maximum capacity, but each user's limit is still based on the capacity.
    fn raise_application_master_limit(&self, is_per_user: bool) -> Result<Properties, Fix> {
        let ContainerRequest { label, queue, size, application_master_limit, .. } = &self.stall.request;
        let (load, total) = (self.get_label_load(), self.model.get_partition(label).total);
        let used = application_master_limit.map_or_default(|limit| limit.used);
        let fraction_for_one = self.model.calculator.compute_share(used + *size, total);
        let fraction_for_all =
            fraction_for_one.max(used.memory_mb.saturating_add(self.stall.memory_mb) as f64 / total.memory_mb as f64);
        let base_capacity = if label.is_default_partition() { load.maximum } else { load.guaranteed };
        if load.guaranteed == 0.0 {
            return Err(self.build_label_capacity_fix());
        }

        let mut properties = Properties::new();
        if let Some(live_queue) = self.model.get_queue_load(queue) {
            let factor = (base_capacity / load.guaranteed - SHARE_EPSILON).ceil();
            properties.extend(
                (live_queue.user_limit_factor > 0.0 && live_queue.user_limit_factor < factor)
                    .then(|| self.build_queue_property(USER_LIMIT_FACTOR, factor)),
            );
            properties.extend(
                (is_per_user && live_queue.min_user_share < 1.0)
                    .then(|| self.build_queue_property(MINIMUM_USER_LIMIT_PERCENT, 100.0)),
            );
        }
        if is_per_user && !properties.is_empty() {
            return Ok(properties);
        }
        // A larger share lets ApplicationMasters fill the nodes that their executors may need.
        let requirements = &self.context.requirements;
        let max_safe_share =
            if requirements.policy.fallback_after.is_none() && !requirements.executor_label.is_default_partition() {
                1.0
            } else {
                MAX_SAFE_APPLICATION_MASTER_SHARE
            };
        if load.application_master_share < max_safe_share - SHARE_EPSILON {
            properties.insert(self.select_share_key(load.application_master_share), max_safe_share.to_string());
        }
        let share = load.application_master_share.max(max_safe_share);
        if base_capacity * share + SHARE_EPSILON < fraction_for_one || properties.is_empty() {
            // Enough for every pending ApplicationMaster, provided that the other queues keep half of their capacity.
            let preferred_capacity = (fraction_for_all / share).min(f64::midpoint(load.guaranteed, 1.0));
            let min_capacity = fraction_for_one / share;
            let scaled_capacities = [preferred_capacity.max(min_capacity), min_capacity]
                .into_iter()
                .find_map(|fraction| self.scale_capacity(fraction / load.guaranteed));
            properties.extend(scaled_capacities.ok_or_else(|| {
                match min_capacity < 1.0 && self.is_absolute(queue) {
                    true => self.build_manual_raise_fix(queue, CAPACITY),
                    false => build_repair_or_add_node_fix(self.context, label),
                }
            })?);
        }
        Ok(properties)
    }

    /// The key in the file whose value is `live_share`, or else the per-label key, which overrides the others.
    fn select_share_key(&self, live_share: f64) -> String {
        let ContainerRequest { queue, label, .. } = &self.stall.request;
        match self.find_configured_share() {
            Some((key, share)) if (share - live_share).abs() < SHARE_EPSILON => key,
            _ => format_label_key(queue, label, MAXIMUM_AM_RESOURCE_PERCENT),
        }
    }

    fn find_configured_share(&self) -> Option<(String, f64)> {
        let ContainerRequest { queue, label, .. } = &self.stall.request;
        Some(self.context.get_file_queues().ok()?.resolve_am_resource_percent(queue, label))
    }

    /// Capacities that multiply the queue's fraction of the label by `ratio`, reducing its nearest siblings first.
    fn scale_capacity(&self, ratio: f64) -> Option<Properties> {
        let ContainerRequest { queue, label, .. } = &self.stall.request;
        self.context.get_queues().ok()?.grow_capacity(queue, label, ratio, |path| self.get_maximum_percent(path))
    }

    /// The maximum capacity of `queue`, as a percentage of its parent's.
    fn get_maximum_percent(&self, queue: &str) -> f64 {
        let get_maximum = |path| Some(self.model.get_queue_load(path)?.labels.get(&self.stall.request.label)?.maximum);
        let parent_fraction = iter_ancestor_paths(queue).nth(1).and_then(get_maximum).unwrap_or(1.0);
        let get_configured = || {
            let queue = self.context.get_file_queues().ok()?.tree.get(queue)?;
            queue.get_maximum_capacity(&self.stall.request.label)?.as_percent()
        };
        get_maximum(queue).map(|fraction| 100.0 * fraction / parent_fraction).or_else(get_configured).unwrap_or(100.0)
    }

    /// The scheduler's metrics for the queue. Over RPC, they are derived from the file and the application's diagnostics.
    fn get_label_load(&self) -> LabelLoad {
        let ContainerRequest { queue, label, application_master_limit, .. } = &self.stall.request;
        self.model.get_queue_load(queue).and_then(|live_queue| live_queue.labels.get(label).copied()).unwrap_or_else(
            || {
                let application_master_share =
                    self.find_configured_share().map_or(DEFAULT_AM_RESOURCE_PERCENT, |(_, share)| share);
                let allowed = application_master_limit.map_or_default(|limit| limit.allowed);
                let fraction = allowed.memory_mb as f64 / self.model.get_partition(label).total.memory_mb as f64;
                let guaranteed = (fraction / application_master_share).min(1.0);
                LabelLoad { guaranteed, maximum: guaranteed, application_master_share, ..LabelLoad::default() }
            },
        )
    }

    fn build_queue_property(&self, setting: &str, value: f64) -> (String, String) {
        (format_key(self.stall.request.queue, setting), value.to_string())
    }

    fn is_absolute(&self, queue: &str) -> bool {
        self.context
            .get_queues()
            .is_ok_and(|queues| queues.get_capacity(queue, &self.stall.request.label).is_absolute())
    }

    fn build_manual_raise_fix(&self, queue: &str, setting: &str) -> Fix {
        let key = format_label_key(queue, &self.stall.request.label, setting);
        Fix::from_text(format!("raise {key}, within what its parent has, and run `yarn rmadmin -refreshQueues`"))
    }
}
