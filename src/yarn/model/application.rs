//! An application's report, and the parameters for listing and submitting applications.

use std::time::Duration;

use serde::Serialize;

use super::ApplicationState;
use crate::policy::{ApplicationId, Label, Resources};

/// The counters hold what YARN reported: 0 if the application is hidden, and -1 once it has ended. The `get_*`
/// methods map both to `None`.
#[derive(Clone, Debug, Default)]
pub struct Application {
    pub id: ApplicationId,
    pub name: String,
    pub user: String,
    pub queue: String,
    pub state: ApplicationState,
    pub diagnostics: String,
    /// Whether the ApplicationMaster unregistered with the final status `FAILED`.
    pub is_final_status_failed: bool,
    /// Such as `SPARK`.
    pub application_type: String,
    /// The `host:port` of the NodeManager that runs the ApplicationMaster.
    pub application_master_web_address: Option<String>,
    pub is_unmanaged: bool,
    pub application_master_label_expression: Option<String>,
    /// In milliseconds since the Unix epoch. 0 if the application is hidden.
    pub start_time_ms: u64,
    /// In milliseconds since the Unix epoch. 0 until the ApplicationMaster is launched.
    pub launch_time_ms: u64,
    pub elapsed_ms: i64,
    pub memory_mb_seconds: Option<i64>,
    pub vcore_seconds: Option<i64>,
    pub allocated_memory_mb: Option<i64>,
    pub allocated_vcores: Option<i64>,
    /// Only RPC reports it. REST has GPUs only in `usage_by_label`.
    pub allocated_gpus: Option<i64>,
    pub reserved_memory_mb: Option<i64>,
    pub reserved_vcores: Option<i64>,
    pub container_count: Option<i64>,
    /// `None` if it was not read.
    pub usage_by_label: Option<Vec<(Label, Resources)>>,
    /// `None` if they were not read.
    pub pending_requests: Option<Vec<ResourceRequest>>,
}

/// Containers of one label and size that an application has requested, and that are not allocated yet.
#[derive(Clone, Debug)]
pub struct ResourceRequest {
    pub label: Label,
    pub container_size: Resources,
    pub container_count: i64,
}

/// The total of an application's pending requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct PendingDemand {
    #[serde(rename = "containers")]
    pub container_count: i64,
    #[serde(rename = "memory_mb")]
    pub memory_mb: Option<i64>,
}

impl Application {
    /// Whether an ACL denies the caller access to it. YARN then reports 0 for the start time and every counter.
    pub fn is_hidden(&self) -> bool {
        self.start_time_ms == 0
    }

    fn filter_counter(&self, counter: Option<i64>) -> Option<i64> {
        counter.filter(|value| *value >= 0 && !self.is_hidden())
    }

    pub fn get_memory_mb(&self) -> Option<i64> {
        self.filter_counter(self.allocated_memory_mb)
    }

    pub fn get_vcores(&self) -> Option<i64> {
        self.filter_counter(self.allocated_vcores)
    }

    /// Over REST, this needs `DetailLevel::WithUsage` unless the application has no container.
    pub fn get_gpus(&self) -> Option<i64> {
        let label_total = self.get_usage_by_label().map(|usage| usage.map(|(_, used)| used.gpus).sum());
        let zero_if_idle = self.get_memory_mb().filter(|memory_mb| *memory_mb == 0);
        label_total.or(self.get_memory_mb().and(self.allocated_gpus)).or(zero_if_idle)
    }

    pub fn get_container_count(&self) -> Option<i64> {
        self.filter_counter(self.container_count)
    }

    pub fn get_reserved_memory_mb(&self) -> Option<i64> {
        self.filter_counter(self.reserved_memory_mb)
    }

    pub fn get_reserved_vcores(&self) -> Option<i64> {
        self.filter_counter(self.reserved_vcores)
    }

    pub fn get_age_seconds(&self) -> Option<i64> {
        self.filter_counter(Some(self.elapsed_ms)).map(|elapsed_ms| elapsed_ms / 1000)
    }

    /// The lifetime allocation in megabyte-seconds and vcore-seconds. `None` until the application has ended.
    pub fn get_resource_seconds(&self) -> Option<(i64, i64)> {
        let allocation = self.filter_counter(self.memory_mb_seconds).zip(self.filter_counter(self.vcore_seconds));
        allocation.filter(|_| self.has_ended())
    }

    /// When the ApplicationMaster was launched, or else the submission time, in seconds since the Unix epoch.
    pub fn get_launch_time_seconds(&self) -> u64 {
        self.start_time_ms.max(self.launch_time_ms) / 1000
    }

    /// Sums the pending requests. If they were not read, only a pending ApplicationMaster is counted.
    pub fn get_pending_demand(&self) -> Option<PendingDemand> {
        if self.is_hidden() || self.has_ended() {
            return None;
        }
        let Some(requests) = &self.pending_requests else {
            let memory_mb = || self.get_application_master_size().map(|size| size.memory_mb);
            return self
                .is_application_master_pending()
                .then(|| PendingDemand { container_count: 1, memory_mb: memory_mb() });
        };
        let (mut container_count, mut memory_mb) = (0i64, 0i64);
        for request in requests {
            container_count = container_count.saturating_add(request.container_count);
            let request_mb = request.container_count.saturating_mul(request.container_size.memory_mb);
            memory_mb = memory_mb.saturating_add(request_mb);
        }
        Some(PendingDemand { container_count, memory_mb: Some(memory_mb) })
    }

    pub fn has_ended(&self) -> bool {
        self.state.has_ended()
    }

    /// An application whose ApplicationMaster reports a failure has the state `FINISHED`.
    pub fn has_failed(&self) -> bool {
        self.state == ApplicationState::Failed
            || (self.state == ApplicationState::Finished && self.is_final_status_failed)
    }

    pub fn is_running(&self) -> bool {
        self.state == ApplicationState::Running
    }

    /// Whether the scheduler has yet to allocate the ApplicationMaster's container.
    pub fn is_application_master_pending(&self) -> bool {
        self.state == ApplicationState::Accepted && !self.is_unmanaged && self.get_application_master_host().is_none()
    }

    pub fn get_application_master_host(&self) -> Option<&str> {
        Some(self.application_master_web_address.as_ref()?.rsplit_once(':')?.0)
    }

    /// The allocation on each label. Only the capacity scheduler reports it, and only with `DetailLevel::WithUsage`.
    pub fn get_usage_by_label(&self) -> Option<impl Iterator<Item = (&Label, Resources)>> {
        let usage = self.usage_by_label.as_ref().filter(|_| self.get_memory_mb().is_some())?;
        Some(usage.iter().map(|(label, used)| (label, *used)))
    }

    /// The label, container size and container count of each pending request.
    pub fn get_pending_containers(&self) -> impl Iterator<Item = (&Label, Resources, i64)> {
        let requests = self.pending_requests.iter().flatten();
        requests.map(|request| (&request.label, request.container_size, request.container_count))
    }

    /// The label and container size of each pending request, including a pending ApplicationMaster's.
    ///
    /// Only REST reports requests, only with `DetailLevel::WithRequests`, and only if the application is not hidden.
    pub fn get_pending_requests(&self) -> Option<impl Iterator<Item = (&Label, Resources)>> {
        let requests = self.pending_requests.as_ref().filter(|_| !self.is_hidden())?;
        Some(requests.iter().map(|request| (&request.label, request.container_size)))
    }
}

/// Selects the applications of a list.
#[derive(Clone, Copy, Debug)]
pub struct ApplicationQuery<'a> {
    pub states: &'a [ApplicationState],
    pub user: Option<&'a str>,
}

/// The optional parts of each application in a list. They are most of the ResourceManager's work.
#[derive(Clone, Copy, Debug)]
pub enum DetailLevel {
    Brief,
    WithUsage,
    WithRequests,
    Full,
}

impl DetailLevel {
    pub fn has_requests(self) -> bool {
        matches!(self, Self::WithRequests | Self::Full)
    }
}

/// An application to submit. Its ApplicationMaster only sleeps.
pub struct ApplicationSubmission<'a> {
    pub name: &'a str,
    pub queue: &'a str,
    pub label: Option<&'a Label>,
    /// The ResourceManager kills the application after this long.
    pub lifetime: Duration,
}
