//! The running scheduler: its queues, and what each queue and user holds.

use std::collections::BTreeMap;

use crate::{
    policy::{Label, Resources},
    queues::QueueTree,
};

pub struct Scheduler {
    /// `None` for any but the capacity scheduler.
    pub queues: Option<QueueTree>,
    /// By queue path. Only the capacity scheduler reports them.
    pub loads: BTreeMap<String, QueueLoad>,
    /// The pending requests of all queues on each label, including those of applications that an ACL hides.
    pub pending_by_label: BTreeMap<Label, Resources>,
}

/// A queue's limits and usage. Only a leaf has users.
pub struct QueueLoad {
    pub labels: BTreeMap<Label, LabelLoad>,
    /// `minimum-user-limit-percent`, from 0 to 1.
    pub min_user_share: f64,
    /// -1 is no limit.
    pub user_limit_factor: f64,
    pub is_preemptable: bool,
    pub users: Vec<UserLoad>,
}

#[derive(Clone, Copy, Default)]
pub struct LabelLoad {
    /// The queue's capacity as a fraction of the whole label, from 0 to 1.
    pub guaranteed: f64,
    /// Its maximum capacity, likewise.
    pub maximum: f64,
    /// `maximum-am-resource-percent`.
    pub application_master_share: f64,
    /// Includes `reserved`.
    pub used: Resources,
    pub reserved: Resources,
}

pub struct UserLoad {
    pub name: String,
    /// Whether any request of this user is pending.
    pub is_active: bool,
    pub weight: f64,
    pub used: BTreeMap<Label, Resources>,
}
