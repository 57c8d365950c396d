//! Reads applications and queues over RPC.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    RpcSession,
    connection::CallLimits,
    messages::{
        ApplicationIdMessage, ApplicationReportProto, ApplicationsRequest, ApplicationsResponse, AttemptIdProto,
        QueueRequest, QueueResponse,
    },
};
use crate::queues;
use crate::yarn::{
    Application, ApplicationId, ApplicationQuery, ApplicationState, Error, error::ignore_not_found,
    queue_node::QueueNode,
};

const NOT_AVAILABLE: &str = "N/A";
/// In `FinalApplicationStatusProto`.
const FINAL_STATUS_FAILED: i32 = 2;
/// `YarnApplicationStateProto`.
const STATE_NUMBERS: [(i32, ApplicationState); 8] = [
    (1, ApplicationState::New),
    (2, ApplicationState::NewSaving),
    (3, ApplicationState::Submitted),
    (4, ApplicationState::Accepted),
    (5, ApplicationState::Running),
    (6, ApplicationState::Finished),
    (7, ApplicationState::Failed),
    (8, ApplicationState::Killed),
];
const MAX_CONCURRENT_LOOKUPS: usize = 16;
/// For all lookups of one list together.
const TOTAL_LOOKUP_TIMEOUT: Duration = Duration::from_secs(120);

/// The web address of the node that runs each attempt's ApplicationMaster, which never moves.
pub type ApplicationMasterAddresses = HashMap<AttemptIdProto, String>;

impl RpcSession {
    /// `finished_since_ms` is in milliseconds since the Unix epoch.
    pub async fn list_applications(
        &self,
        query: ApplicationQuery<'_>,
        finished_since_ms: Option<i64>,
        timeout: Duration,
    ) -> Result<Vec<Application>, Error> {
        self.resolve_reports(self.list_reports(query, finished_since_ms, timeout).await?, |_| true).await
    }

    /// Like `list_applications`, but skips the ApplicationMaster lookups of running applications.
    pub async fn list_applications_brief(
        &self,
        query: ApplicationQuery<'_>,
        timeout: Duration,
    ) -> Result<Vec<Application>, Error> {
        let reports = self.list_reports(query, None, timeout).await?;
        self.resolve_reports(reports, |report| decode_state(report.state) != ApplicationState::Running).await
    }

    pub async fn get_application(&self, id: ApplicationId) -> Result<Option<Application>, Error> {
        Ok(self.resolve_reports(self.get_report(id).await?.into_iter().collect(), |_| true).await?.pop())
    }

    pub async fn list_queue_paths(&self, timeout: Duration) -> Result<Vec<String>, Error> {
        let request = QueueRequest { name: queues::ROOT.to_owned(), include_children: true, is_recursive: true };
        let response: QueueResponse =
            self.connection.call("getQueueInfo", &request, CallLimits::for_list(timeout)).await?;
        response.queue.list_paths().map_err(|error| self.connection.build_response_error(error))
    }

    async fn list_reports(
        &self,
        query: ApplicationQuery<'_>,
        finished_since_ms: Option<i64>,
        timeout: Duration,
    ) -> Result<Vec<ApplicationReportProto>, Error> {
        let states = STATE_NUMBERS.iter().filter(|(_, state)| query.states.contains(state));
        let request = ApplicationsRequest {
            states: states.map(|(number, _)| *number).collect(),
            users: query.user.map(str::to_owned).into_iter().collect(),
            finished_since_ms,
        };
        let response: ApplicationsResponse =
            self.connection.call("getApplications", &request, CallLimits::for_list(timeout)).await?;
        Ok(response.reports)
    }

    pub(super) async fn get_report(&self, id: ApplicationId) -> Result<Option<ApplicationReportProto>, Error> {
        let request = ApplicationIdMessage { id: id.into() };
        let result = self.connection.call("getApplicationReport", &request, CallLimits::READ).await;
        Ok(ignore_not_found(result)?.and_then(|mut response: ApplicationsResponse| response.reports.pop()))
    }

    /// A report has only the host name that the ApplicationMaster registered, so its container is looked up.
    async fn resolve_reports(
        &self,
        reports: Vec<ApplicationReportProto>,
        needs_lookup: fn(&ApplicationReportProto) -> bool,
    ) -> Result<Vec<Application>, Error> {
        let attempt_ids: Vec<AttemptIdProto> = reports
            .iter()
            .filter(|report| report.has_containers() && !report.is_unmanaged && needs_lookup(report))
            .map(|report| report.attempt_id)
            .collect();
        let lookups = stream::iter(attempt_ids)
            .map(|id| async move { Ok(self.get_application_master_address(id).await?.map(|address| (id, address))) })
            .buffer_unordered(MAX_CONCURRENT_LOOKUPS)
            .try_collect::<Vec<_>>();
        let result = tokio::time::timeout(TOTAL_LOOKUP_TIMEOUT, lookups).await;
        let entries = result.unwrap_or_else(|_| Err(Error::from_timeout(self.server())))?;
        let addresses: ApplicationMasterAddresses = entries.into_iter().flatten().collect();
        let applications = reports
            .into_iter()
            .map(|report| convert_report(addresses.get(&report.attempt_id).cloned(), report))
            .collect();
        *self.application_master_addresses.lock().expect("never poisoned") = addresses;
        Ok(applications)
    }

    async fn get_application_master_address(&self, id: AttemptIdProto) -> Result<Option<String>, Error> {
        if let Some(address) = self.application_master_addresses.lock().expect("never poisoned").get(&id) {
            return Ok(Some(address.clone()));
        }
        let Some(container_id) = self.find_application_master_container(id).await? else { return Ok(None) };
        self.get_container_web_address(container_id).await
    }
}

fn decode_state(number: i32) -> ApplicationState {
    STATE_NUMBERS.iter().find(|(state_number, _)| *state_number == number).map_or_default(|(_, state)| *state)
}

fn convert_report(application_master_address: Option<String>, report: ApplicationReportProto) -> Application {
    let is_hidden = report.attempt_id.attempt_number < 0 && report.diagnostics == NOT_AVAILABLE;
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    let end_time_ms = if report.finish_time_ms > 0 { report.finish_time_ms } else { now_ms };
    // Once the ApplicationMaster's container is gone, only its registered host is known, sometimes as `name/address`.
    let registered_host = report
        .application_master_host
        .split('/')
        .next()
        .filter(|host| !host.is_empty() && report.application_master_host != NOT_AVAILABLE && !report.is_unmanaged);
    let (used, reserved) = (report.usage.used.to_resources(), report.usage.reserved.to_resources());
    Application {
        id: report.id.into(),
        name: report.name,
        user: report.user,
        queue: report.queue,
        state: decode_state(report.state),
        diagnostics: if is_hidden { String::new() } else { report.diagnostics },
        is_final_status_failed: report.final_status == FINAL_STATUS_FAILED,
        application_type: report.application_type,
        application_master_web_address: application_master_address.or(registered_host.map(|host| format!("{host}:0"))),
        is_unmanaged: report.is_unmanaged,
        application_master_label_expression: report.application_master_label_expression,
        start_time_ms: if is_hidden { 0 } else { report.start_time_ms.unsigned_abs() },
        launch_time_ms: report.launch_time_ms.try_into().unwrap_or_default(),
        elapsed_ms: end_time_ms.saturating_sub(report.start_time_ms).max(0),
        memory_mb_seconds: Some(report.usage.memory_mb_seconds),
        vcore_seconds: Some(report.usage.vcore_seconds),
        allocated_memory_mb: Some(used.memory_mb),
        allocated_vcores: Some(used.vcores),
        allocated_gpus: Some(used.gpus),
        reserved_memory_mb: Some(reserved.memory_mb),
        reserved_vcores: Some(reserved.vcores),
        container_count: Some(report.usage.container_count.into()),
        usage_by_label: None,
        pending_requests: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_are_numbered_from_one_in_lifecycle_order() {
        assert_eq!((1..=8).map(decode_state).collect::<Vec<_>>(), ApplicationState::ALL);
    }

    #[test]
    fn an_unknown_state_number_does_not_fail_the_read() {
        assert_eq!(decode_state(9), ApplicationState::Unknown);
    }
}
