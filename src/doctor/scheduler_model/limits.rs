//! The CapacityScheduler's limits on a queue and on a user, which it computes separately for each label.
//!
//! A share is a fraction of the label's total, where 1 is all of it.

use std::collections::BTreeMap;

use super::{ContainerRequest, ResourceCalculator, ResourceType, get_allocated};
use crate::{
    queues::iter_ancestor_paths,
    yarn::{Application, ApplicationMasterLimit, LabelLoad, QueueLoad, Resources},
};

/// The tolerance for comparing shares, since the scheduler reports single-precision percentages.
pub const SHARE_EPSILON: f64 = 1e-6;

/// The property of `capacity-scheduler.xml` that sets a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LimitSetting<'a> {
    /// Of this queue: the request's, or one of its ancestors.
    MaximumCapacity(&'a str),
    UserLimitFactor,
    MinimumUserLimit,
    ApplicationMasterShare {
        is_per_user: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindingLimit<'a> {
    pub setting: LimitSetting<'a>,
    /// The unit of `used` and `allowed`.
    pub resource: ResourceType,
    pub used: i64,
    pub allowed: i64,
    /// Whether the limit would still block the request after all other executors had ended.
    pub is_persistent: bool,
}

/// A queue that uses more of a label than it is guaranteed, while the request's queue uses less.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BorrowedCapacity<'a> {
    pub borrower: &'a str,
    /// The unit of `used` and `guaranteed`, which are the borrower's.
    pub resource: ResourceType,
    pub used: i64,
    pub guaranteed: i64,
}

/// Evaluates one request against the queues' loads on its label.
pub struct LimitEvaluator<'a, 'b> {
    pub request: &'b ContainerRequest<'a>,
    pub queue_loads: &'a BTreeMap<String, QueueLoad>,
    /// Of the label's running nodes.
    pub total: Resources,
    pub calculator: ResourceCalculator,
    /// The applications that hold only an ApplicationMaster on this label and wait for executors on it, each with its
    /// queue's path.
    pub starved_applications: Vec<(&'a str, &'a Application)>,
}

impl<'a> LimitEvaluator<'a, '_> {
    /// Returns every limit that blocks the request, since raising only one of them would start nothing.
    pub fn find_binding_limits(&self) -> Vec<BindingLimit<'a>> {
        let mut limits: Vec<BindingLimit> = self.iter_maximum_capacity_limits().collect();
        // Under a higher maximum, the user's limit would block the container after this one.
        let next_size = if limits.is_empty() { Resources::default() } else { self.request.size };
        limits.extend(self.check_user_limits(next_size));
        limits.extend(self.request.application_master_limit.map(|limit| self.convert_application_master_limit(limit)));
        limits
    }

    /// The leaf queue that most exceeds its guarantee, if the request is within its queue's guarantee.
    pub fn find_borrowed_capacity(&self) -> Option<BorrowedCapacity<'a>> {
        let request_load = self.get_load(self.request.queue)?;
        if self.exceeds_share(get_unreserved(&request_load) + self.request.size, request_load.guaranteed) {
            return None;
        }
        let compute_excess =
            |load: &LabelLoad| self.calculator.compute_share(get_unreserved(load), self.total) - load.guaranteed;
        let (borrower, load) = self
            .iter_leaf_loads()
            .filter(|(_, load)| compute_excess(load) > SHARE_EPSILON)
            .max_by(|(_, left), (_, right)| compute_excess(left).total_cmp(&compute_excess(right)))?;
        let used = get_unreserved(&load);
        let resource = self.calculator.find_dominant_resource(used, self.total);
        let guaranteed = self.convert_share(resource, load.guaranteed);
        Some(BorrowedCapacity { borrower, resource, used: resource.get_amount(used), guaranteed })
    }

    /// Whether the request exceeds what is left of the label, of which `used` is allocated, or of a queue's maximum.
    pub fn lacks_headroom(&self, used: Resources) -> bool {
        !self.calculator.fits_in(self.request.size, self.total - used)
            || self.iter_maximum_capacity_limits().next().is_some()
    }

    /// What the scheduler has reserved on the label for containers that do not fit yet.
    pub fn sum_reserved(&self) -> Resources {
        self.iter_leaf_loads().map(|(_, load)| load.reserved).sum()
    }

    fn iter_maximum_capacity_limits(&self) -> impl Iterator<Item = BindingLimit<'a>> {
        iter_ancestor_paths(self.request.queue).filter_map(|queue| self.check_maximum_capacity(queue))
    }

    fn check_maximum_capacity(&self, queue: &'a str) -> Option<BindingLimit<'a>> {
        let load = self.get_load(queue)?;
        let parent_load = iter_ancestor_paths(queue).nth(1).and_then(|parent| self.get_load(parent));
        // A maximum that equals the parent's is inherited, and is reported as the parent's limit.
        let is_inherited = load.maximum >= parent_load.map_or(1.0, |parent| parent.maximum) - SHARE_EPSILON;
        let (used, size) = (get_unreserved(&load), self.request.size);
        (!is_inherited && self.exceeds_share(used + size, load.maximum)).then(|| {
            let starved = self.sum_starved(|path, _| iter_ancestor_paths(path).any(|ancestor| ancestor == queue));
            let is_persistent = self.exceeds_share(starved + size, load.maximum);
            self.build_limit(LimitSetting::MaximumCapacity(queue), used, size, load.maximum, is_persistent)
        })
    }

    /// Follows `UsersManager.computeUserLimit`. A user is blocked only once above the limit, and so may exceed it by
    /// one container.
    fn check_user_limits(&self, next_size: Resources) -> Vec<BindingLimit<'a>> {
        let ContainerRequest { queue: path, label, user: user_name, .. } = self.request;
        let Some((queue, load)) = self.queue_loads.get(*path).zip(self.get_load(path)) else { return Vec::new() };
        let Some(user) = queue.users.iter().find(|user| user.name == *user_name) else { return Vec::new() };
        let used = user.used.get(label).copied().unwrap_or_default();

        let minimum_share = self.calculator.minimum_allocation_mb as f64 / self.total.memory_mb.max(1) as f64;
        let guaranteed = load.guaranteed.max(minimum_share);
        let consumed = self.calculator.compute_share(load.used, self.total);
        let current_capacity = if consumed < guaranteed { guaranteed } else { consumed + minimum_share };
        let active_users = || queue.users.iter().filter(|user| user.is_active || user.name == *user_name);
        let active_usage = active_users().filter_map(|user| user.used.get(label).copied()).sum();
        let fair_share = (self.calculator.compute_share(active_usage, self.total) + minimum_share)
            / active_users().map(|user| user.weight).sum::<f64>();

        let factor_limit = (queue.user_limit_factor > 0.0).then_some(guaranteed * queue.user_limit_factor);
        let percent_limit =
            (queue.min_user_share < 1.0).then_some(fair_share.max(current_capacity * queue.min_user_share));
        let starved = self.sum_starved(|queue, application| queue == *path && application.user == *user_name);
        let check_limit = |(setting, share, next_size): (LimitSetting<'a>, Option<f64>, Resources)| {
            // The scheduler rounds up to the minimum allocation before it applies the user's weight.
            let share = (share? / minimum_share - SHARE_EPSILON).ceil() * minimum_share * user.weight;
            let is_persistent = setting == LimitSetting::UserLimitFactor && self.exceeds_share(starved, share);
            self.exceeds_share(used + next_size, share)
                .then(|| self.build_limit(setting, used, next_size, share, is_persistent))
        };
        let limits = [
            (LimitSetting::UserLimitFactor, factor_limit, next_size),
            (LimitSetting::MinimumUserLimit, percent_limit, Resources::default()),
        ];
        limits.into_iter().filter_map(check_limit).collect()
    }

    fn convert_application_master_limit(
        &self,
        ApplicationMasterLimit { is_per_user, allowed, used }: ApplicationMasterLimit,
    ) -> BindingLimit<'a> {
        let resource = self.calculator.find_dominant_resource(used + self.request.size, self.total);
        BindingLimit {
            setting: LimitSetting::ApplicationMasterShare { is_per_user },
            resource,
            used: resource.get_amount(used),
            allowed: resource.get_amount(allowed),
            is_persistent: false,
        }
    }

    fn build_limit(
        &self,
        setting: LimitSetting<'a>,
        used: Resources,
        next_size: Resources,
        allowed_share: f64,
        is_persistent: bool,
    ) -> BindingLimit<'a> {
        let resource = self.calculator.find_dominant_resource(used + next_size, self.total);
        let allowed = self.convert_share(resource, allowed_share);
        BindingLimit { setting, resource, used: resource.get_amount(used), allowed, is_persistent }
    }

    fn get_load(&self, queue: &str) -> Option<LabelLoad> {
        self.queue_loads.get(queue)?.labels.get(&self.request.label).copied()
    }

    /// The loads of the leaf queues that have users. A parent has none, and repeats its children's usage.
    fn iter_leaf_loads(&self) -> impl Iterator<Item = (&'a str, LabelLoad)> {
        let leaves = self.queue_loads.iter().filter(|(_, queue)| !queue.users.is_empty());
        leaves.filter_map(|(path, _)| Some((path.as_str(), self.get_load(path)?)))
    }

    /// What the starved applications that match `predicate` hold, and never release.
    fn sum_starved(&self, predicate: impl Fn(&str, &Application) -> bool) -> Resources {
        let matching = self.starved_applications.iter().filter(|(queue, application)| predicate(queue, application));
        matching.map(|(_, application)| get_allocated(application)).sum()
    }

    fn exceeds_share(&self, amount: Resources, share: f64) -> bool {
        self.calculator.compute_share(amount, self.total) > share + SHARE_EPSILON
    }

    /// Converts a share to an amount of `resource`.
    fn convert_share(&self, resource: ResourceType, share: f64) -> i64 {
        (resource.get_amount(self.total) as f64 * share).round() as i64
    }
}

fn get_unreserved(load: &LabelLoad) -> Resources {
    load.used - load.reserved
}
