//! Reads applications over REST.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::{
    RestClient, json,
    resources::{ResourceAmount, ResourceUsageInfo},
};
use crate::{
    policy::Label,
    util::text,
    yarn::{
        Application, ApplicationId, ApplicationQuery, ApplicationState, DetailLevel, Error, ResourceRequest,
        error::ignore_not_found,
    },
};

/// Shortens a list of applications.
#[derive(Clone, Copy)]
pub enum ListBound {
    MaxCount(usize),
    /// In milliseconds since the Unix epoch.
    FinishedSinceMs(i64),
}

#[derive(Deserialize)]
struct AppsResponse {
    #[serde(default, deserialize_with = "json::deserialize_nullable")]
    apps: AppsInfo,
}

#[derive(Default, Deserialize)]
struct AppsInfo {
    #[serde(default, deserialize_with = "json::deserialize_nullable")]
    app: Vec<AppInfo>,
}

#[derive(Deserialize)]
struct AppResponse {
    app: AppInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AppInfo {
    id: ApplicationId,
    name: String,
    user: String,
    queue: String,
    state: String,
    diagnostics: String,
    final_status: String,
    application_type: String,
    am_host_http_address: Option<String>,
    unmanaged_application: bool,
    am_node_label_expression: Option<String>,
    started_time: u64,
    launch_time: u64,
    elapsed_time: i64,
    memory_seconds: Option<i64>,
    vcore_seconds: Option<i64>,
    #[serde(rename = "allocatedMB")]
    allocated_mb: Option<i64>,
    allocated_v_cores: Option<i64>,
    #[serde(rename = "reservedMB")]
    reserved_mb: Option<i64>,
    reserved_v_cores: Option<i64>,
    running_containers: Option<i64>,
    resource_info: Option<ResourceUsageInfo>,
    resource_requests: Option<Vec<ResourceRequestInfo>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceRequestInfo {
    resource_name: String,
    num_containers: i64,
    capability: ResourceAmount,
    #[serde(deserialize_with = "json::deserialize_nullable")]
    node_label_expression: Label,
}

impl AppInfo {
    fn into_application(self, detail: DetailLevel) -> Application {
        let requests = self.resource_requests.into_iter().flatten().filter_map(ResourceRequestInfo::into_pending);
        let usages = self.resource_info.map(|info| info.resource_usages_by_partition.into_iter());
        Application {
            id: self.id,
            name: self.name,
            user: self.user,
            queue: self.queue,
            state: ApplicationState::from_name(&self.state).unwrap_or_default(),
            diagnostics: self.diagnostics,
            is_final_status_failed: self.final_status == "FAILED",
            application_type: self.application_type,
            application_master_web_address: self.am_host_http_address,
            is_unmanaged: self.unmanaged_application,
            application_master_label_expression: self.am_node_label_expression,
            start_time_ms: self.started_time,
            launch_time_ms: self.launch_time,
            elapsed_ms: self.elapsed_time,
            memory_mb_seconds: self.memory_seconds,
            vcore_seconds: self.vcore_seconds,
            allocated_memory_mb: self.allocated_mb,
            allocated_vcores: self.allocated_v_cores,
            allocated_gpus: None,
            reserved_memory_mb: self.reserved_mb,
            reserved_vcores: self.reserved_v_cores,
            container_count: self.running_containers,
            usage_by_label: usages.map(|usages| usages.map(|usage| (usage.partition_name, usage.used.0)).collect()),
            // Hadoop omits an empty list, and some versions send one that was deselected.
            pending_requests: detail.has_requests().then(|| requests.collect()),
        }
    }
}

impl ResourceRequestInfo {
    /// Only requests for `*` count, because those for a host or a rack are repeated there.
    fn into_pending(self) -> Option<ResourceRequest> {
        (self.resource_name == "*" && self.num_containers > 0).then_some(ResourceRequest {
            label: self.node_label_expression,
            container_size: self.capability.0,
            container_count: self.num_containers,
        })
    }
}

impl RestClient {
    pub async fn list_applications(
        &self,
        query: ApplicationQuery<'_>,
        detail: DetailLevel,
        bound: Option<ListBound>,
        idle_timeout: Duration,
    ) -> Result<Vec<Application>, Error> {
        let deselected_fields = match detail {
            DetailLevel::Brief => "resourceRequests,timeouts,resourceInfo",
            DetailLevel::WithUsage => "resourceRequests,timeouts",
            DetailLevel::WithRequests => "timeouts,resourceInfo",
            DetailLevel::Full => "timeouts",
        };
        let bound = bound.map(|bound| match bound {
            ListBound::MaxCount(count) => ("limit", count.to_string()),
            ListBound::FinishedSinceMs(time_ms) => ("finishedTimeBegin", time_ms.to_string()),
        });
        let states = text::join(query.states, ",");
        let mut parameters = vec![("states", states.as_str()), ("deSelects", deselected_fields)];
        parameters.extend(query.user.map(|user| ("user", user)));
        parameters.extend(bound.as_ref().map(|(name, value)| (*name, value.as_str())));
        let response: AppsResponse = self.get_list(&["apps"], &parameters, idle_timeout).await?;
        Ok(response.apps.app.into_iter().map(|info| info.into_application(detail)).collect())
    }

    pub async fn get_application(
        &self,
        id: ApplicationId,
        idle_timeout: Duration,
    ) -> Result<Option<Application>, Error> {
        let response = ignore_not_found(self.get_list(&["apps", &id.to_string()], &[], idle_timeout).await)?;
        Ok(response.map(|AppResponse { app }| app.into_application(DetailLevel::Full)))
    }

    /// The number of applications to which the scheduler has allocated a container. `None` on any error.
    pub async fn count_allocated_applications(&self) -> Option<usize> {
        let response: Value = self.get_json(&["metrics"]).await.ok()?;
        json::parse_count(&response["clusterMetrics"]["appsRunning"])?.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_application(info: Value, detail: DetailLevel) -> Application {
        AppInfo::deserialize(info).unwrap().into_application(detail)
    }

    #[test]
    fn an_unknown_state_does_not_fail_the_read() {
        assert_eq!(parse_application(json!({"state": "PAUSED"}), DetailLevel::Brief).state, ApplicationState::Unknown);
    }

    #[test]
    fn requests_for_a_host_are_not_counted_twice() {
        let requests = ["*", "host"].map(|name| json!({"resourceName": name, "numContainers": 2}));
        let application = parse_application(json!({"startedTime": 1, "resourceRequests": requests}), DetailLevel::Full);
        assert_eq!(application.get_pending_demand().unwrap().container_count, 2);
    }

    #[test]
    fn deselected_requests_are_unknown_even_if_the_response_has_a_list() {
        assert!(parse_application(json!({"resourceRequests": []}), DetailLevel::Brief).pending_requests.is_none());
    }
}
