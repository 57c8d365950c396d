//! Faults of the ResourceManager's label store, as the agent beside it reports them.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use crate::{
    local_node::LabelStoreStatus,
    state::{Problem, ProblemKind},
};

/// How long a reported fault stays valid with no new response. That covers a restart of the primary's agent.
const FAULT_TTL: Duration = Duration::from_secs(60);

/// The label store's latest status, if it had a fault. It outlives a `LabelSession`.
#[derive(Default)]
pub struct LabelStoreFaultCache(RefCell<Option<(Instant, LabelStoreStatus)>>);

impl LabelStoreFaultCache {
    /// Records the latest `response`, if any, and returns the fault that is still valid.
    pub(super) fn record_response(&self, response: Option<LabelStoreStatus>) -> Option<LabelStoreStatus> {
        let mut cached = self.0.borrow_mut();
        if let Some(status) = response {
            *cached = status.fault.is_some().then(|| (Instant::now(), status));
        }
        cached.clone().filter(|(received_at, _)| received_at.elapsed() < FAULT_TTL).map(|(_, status)| status)
    }
}

/// Returns `None` if the store is writable.
pub fn find_label_store_problem(status: &LabelStoreStatus) -> Option<Problem> {
    Some(Problem::new(ProblemKind::LabelStore, status, status.fault?.get_fix()))
}
