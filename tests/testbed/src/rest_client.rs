//! The tests' HTTP client, mainly for a ResourceManager's REST API. It shares no code with the product's.

use std::{fs, net::TcpStream, path::PathBuf};

use serde_json::{Value, json};
use ureq::Agent;

use crate::{
    HttpRequest, HttpResponse, MockServer,
    wait::{WAIT_TIMEOUT, poll_frequently, poll_with_backoff},
    wait_until,
};

#[derive(Clone)]
pub struct RestClient {
    pub url: String,
    agent: Agent,
    /// The ResourceManager's log file, if a test cluster started it.
    log: Option<PathBuf>,
    /// The `user.name` of POST requests.
    user: &'static str,
}

impl RestClient {
    pub fn new(url: String) -> Self {
        // No idle connections, which the ResourceManager may close just as one is used again.
        let config =
            Agent::config_builder().max_idle_connections(0).proxy(None).max_redirects(0).http_status_as_error(false);
        Self { url, agent: config.timeout_global(Some(WAIT_TIMEOUT)).build().into(), log: None, user: "yarn" }
    }

    pub fn with_user(&self, user: &'static str) -> Self {
        Self { user, ..self.clone() }
    }

    pub(crate) fn with_log_file(self, log: PathBuf) -> Self {
        Self { log: Some(log), ..self }
    }

    /// The status and body of a request to any path, or `None` if there is no response.
    pub fn send_request(&self, method: &str, target: &str, body: &str) -> Option<(u16, String)> {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{target}", self.url));
        let request = request.header("Accept", "application/json").header("Content-Type", "application/json");
        self.execute_request(request, body).map(|response| (response.status().as_u16(), response.into_body()))
    }

    fn execute_request(
        &self,
        request: ureq::http::request::Builder,
        body: &str,
    ) -> Option<ureq::http::Response<String>> {
        let mut response = match body {
            "" => self.agent.run(request.body(()).unwrap()),
            _ => self.agent.run(request.body(body).unwrap()),
        }
        .ok()?;
        let strip_port = response.body_mut().with_config().limit(u64::MAX).read_to_string().ok()?;
        Some(response.map(|_| strip_port))
    }

    /// `Ok(None)` means that the ResourceManager returned a `NotFoundException`.
    fn try_get_json(&self, path: &str) -> Result<Option<Value>, String> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let format_error = |cause: String| format!("GET {path} from {}: {cause:.400}", self.url);
        let send_get = || self.send_request("GET", &format!("/ws/v1/cluster/{path}{separator}user.name=yarn"), "");
        // Hadoop reads an application's metrics without a lock, and fails if the scheduler changes them just then.
        let is_race = |body: &str| body.contains("ConcurrentModificationException");
        let first_without_race =
            (0..3).map(|_| send_get()).find(|response| !matches!(response, Some((500, body)) if is_race(body)));
        match first_without_race.unwrap_or_else(send_get) {
            Some((200, body)) => serde_json::from_str(&body).map(Some).map_err(|_| format_error(body)),
            Some((404, body)) if body.contains("NotFoundException") => Ok(None),
            Some((status, body)) => Err(format_error(format!("{status} {body}"))),
            None => Err(format_error("no response".to_owned())),
        }
    }

    /// `None` if `path` is not found. Any other failure panics, so that no assertion passes against a dead server.
    #[track_caller]
    pub fn find_json(&self, path: &str) -> Option<Value> {
        self.try_get_json(path).unwrap()
    }

    /// Panics unless the status is 200.
    #[track_caller]
    pub fn get_json(&self, path: &str) -> Value {
        self.find_json(path).ok_or(format!("{path} is not found")).unwrap()
    }

    /// Returns an error for a status of 400 or more. Panics on no response, or on a standby's redirect.
    #[track_caller]
    pub fn post_json(&self, path: &str, body: &Value) -> Result<Value, String> {
        match self.send_request("POST", &format!("/ws/v1/cluster/{path}?user.name={}", self.user), &body.to_string()) {
            Some((200 | 202, body)) if body.is_empty() => Ok(Value::Null),
            Some((200 | 202, body)) => Ok(serde_json::from_str(&body).expect(&body)),
            Some((status @ 400.., body)) => Err(format!("{path}: {status} {body}")),
            other => panic!("POST {path} to {}: {other:?}", self.url),
        }
    }

    /// `None` while the ResourceManager is unavailable.
    pub fn get_ha_state(&self) -> Option<String> {
        Some(self.try_get_json("info").ok()??["clusterInfo"]["haState"].as_str()?.to_owned())
    }

    pub fn is_active(&self) -> bool {
        self.get_ha_state().as_deref() == Some("ACTIVE")
    }

    /// The cluster's labels, sorted, with `!` after an exclusive one.
    #[track_caller]
    pub fn list_labels(&self) -> Vec<String> {
        let response = self.get_json("get-node-labels");
        let describe = |info: &Value| {
            let exclusive = info["exclusivity"].to_string().contains("true");
            format!("{}{}", info["name"].as_str().unwrap(), if exclusive { "!" } else { "" })
        };
        let mut labels: Vec<String> = as_list(&response["nodeLabelInfo"]).iter().map(describe).collect();
        labels.sort();
        labels
    }

    pub fn add_labels(&self, labels: &[&str]) {
        let info = |label: &&str| json!({"name": label.trim_end_matches('!'), "exclusivity": label.ends_with('!')});
        self.post_json("add-node-labels", &json!({"nodeLabelInfo": labels.iter().map(info).collect::<Vec<_>>()}))
            .unwrap();
    }

    pub fn set_label(&self, node: &str, label: &str) {
        let labels: Vec<&str> = label.split_terminator(',').collect();
        self.post_json("replace-node-to-labels", &json!({"nodeToLabels": [{"nodeId": node, "labels": labels}]}))
            .unwrap();
    }

    /// The label that the id has, whether or not its node is registered.
    #[track_caller]
    pub fn get_stored_label(&self, node: &str) -> String {
        let response = self.get_json(&format!("nodes/{node}/get-labels"));
        as_list(&response["nodeLabelInfo"]).iter().filter_map(|info| info["name"].as_str()).collect()
    }

    /// A running node's label, which is empty if it has none.
    #[track_caller]
    pub fn get_label(&self, node: &str) -> Option<String> {
        parse_running_label(&self.find_json(&format!("nodes/{node}"))?)
    }

    #[track_caller]
    pub fn has_label(&self, node: &str, label: &str) -> bool {
        self.get_label(node).as_deref() == Some(label)
    }

    /// Waits for the node to register, and returns the label that it has then. Tolerates an unavailable ResourceManager.
    #[track_caller]
    pub fn wait_for_initial_label(&self, node: &str) -> String {
        // A NodeManager opens its port just before it registers, so frequent polling starts only then.
        // Until then the ResourceManager is polled about once a second, in case that port is unreachable from here.
        let mut is_due = (0..).map(|poll_index| poll_index % 64 == 0);
        let mut has_joined = || is_due.next() == Some(true) && matches!(self.try_get_label(node), Ok(Some(_)));
        let has_started = poll_frequently(|| (TcpStream::connect(node).is_ok() || has_joined()).then_some(()));
        assert!(has_started.is_some(), "timed out waiting for {node} to start");
        self.poll_label(node);
        wait_until("the registration to complete", || !self.is_registering(node));
        self.poll_label(node)
    }

    #[track_caller]
    fn poll_label(&self, node: &str) -> String {
        let found = poll_frequently(|| self.try_get_label(node).ok()?);
        let Some(label) = found else {
            panic!("timed out waiting for {node} to register: {:?}", self.try_get_label(node))
        };
        label
    }

    /// A node shows as running a moment before its registration has applied the label that it reported.
    /// Nothing can be scheduled on it in that moment, since it has sent no heartbeat.
    fn is_registering(&self, node: &str) -> bool {
        let log = self.log.as_ref().and_then(|path| fs::read(path).ok()).unwrap_or_default();
        let count = |message: String| String::from_utf8_lossy(&log).matches(&message).count();
        count(format!("assigned nodeId {node}")) < count(format!("{node} Node Transitioned from NEW to RUNNING"))
    }

    /// Waits for the node to run with this label. Tolerates an unavailable ResourceManager.
    #[track_caller]
    pub fn wait_for_label(&self, node: &str, label: &str) {
        let found = poll_with_backoff(|| self.try_get_label(node).ok()?.filter(|actual| actual == label));
        assert!(found.is_some(), "timed out waiting for {node} to have {label:?}: {:?}", self.try_get_label(node));
    }

    /// `None` unless the node is running. The error is from a ResourceManager that is unavailable.
    fn try_get_label(&self, node: &str) -> Result<Option<String>, String> {
        self.try_get_json(&format!("nodes/{node}")).map(|response| parse_running_label(&response?))
    }

    /// Submits an application whose ApplicationMaster only sleeps. `overrides` replaces fields of the submission.
    pub fn try_submit_application(&self, label: &str, overrides: &Value) -> Result<String, String> {
        let id = self.post_json("apps/new-application", &json!({}))?["application-id"].as_str().unwrap().to_owned();
        let mut submission = json!({
            "application-id": id, "application-name": "sleeper", "application-type": "YARN", "max-app-attempts": 1,
            "am-container-spec": {"commands": {"command": "sleep 3600"}}, "resource": {"memory": 512, "vCores": 1},
        });
        if !label.is_empty() {
            submission["am-container-node-label-expression"] = label.into();
        }
        submission.as_object_mut().unwrap().extend(overrides.as_object().cloned().unwrap_or_default());
        self.post_json("apps", &submission).map(|_| id)
    }

    pub fn submit_application(&self, label: &str) -> String {
        self.try_submit_application(label, &Value::Null).unwrap()
    }

    pub fn kill_application(&self, application: &str) {
        let response = self.send_request(
            "PUT",
            &format!("/ws/v1/cluster/apps/{application}/state?user.name=yarn"),
            r#"{"state":"KILLED"}"#,
        );
        assert!(matches!(response, Some((200 | 202, _))), "cannot kill {application}: {response:?}");
    }

    #[track_caller]
    pub fn get_application(&self, id: &str) -> Value {
        self.get_json(&format!("apps/{id}"))["app"].take()
    }

    /// The host of the ApplicationMaster, once its container is allocated.
    #[track_caller]
    pub fn get_application_master_host(&self, application: &str) -> Option<String> {
        Some(self.get_application(application)["amHostHttpAddress"].as_str()?.rsplit_once(':')?.0.to_owned())
    }

    /// Each container that the application has now, with its host.
    #[track_caller]
    pub fn list_containers(&self, application: &str) -> Vec<(String, String)> {
        let attempt = format!("{}_000001", application.replace("application", "appattempt"));
        let Some(response) = self.find_json(&format!("apps/{application}/appattempts/{attempt}/containers")) else {
            return Vec::new();
        };
        let strip_port = |value: &Value| value.as_str().unwrap().split(':').next().unwrap().to_owned();
        as_list(&response["container"])
            .iter()
            .map(|container| (strip_port(&container["containerId"]), strip_port(&container["assignedNodeId"])))
            .collect()
    }

    /// The host of each of its containers but the ApplicationMaster's.
    #[track_caller]
    pub fn list_executor_hosts(&self, application: &str) -> Vec<String> {
        self.list_containers(application)
            .into_iter()
            .filter(|(id, _)| !id.ends_with("_000001"))
            .map(|(_, host)| host)
            .collect()
    }

    /// Starts a server that records each request and forwards it to `url`. It also works as an HTTP proxy.
    pub fn start_recording_proxy(&self) -> MockServer {
        let rm = self.clone();
        MockServer::start("127.0.0.1:0", move |request| rm.forward_request(request))
    }

    pub fn forward_request(&self, request: &HttpRequest) -> HttpResponse {
        let uri: ureq::http::Uri = request.target.parse().unwrap();
        let url = format!("{}{}", self.url, uri.path_and_query().unwrap());
        let forwarded = ureq::http::Request::builder().method(request.method.as_str()).uri(url);
        let headers = request.headers.iter().filter(|(name, _)| !["host", "content-length"].contains(&name.as_str()));
        let forwarded = headers.fold(forwarded, |forwarded, (name, value)| forwarded.header(name, value));
        let Some((head, body)) = self.execute_request(forwarded, &request.body).map(|response| response.into_parts())
        else {
            return HttpResponse::Status(502, String::new());
        };
        match head.headers.get("etag") {
            Some(tag) => {
                HttpResponse::WithHeader(head.status.as_u16(), format!("ETag: {}", tag.to_str().unwrap()), body)
            }
            None => HttpResponse::Status(head.status.as_u16(), body),
        }
    }
}

fn parse_running_label(response: &Value) -> Option<String> {
    let node = &response["node"];
    (node["state"] == "RUNNING").then(|| as_list(&node["nodeLabels"]).iter().filter_map(Value::as_str).collect())
}

fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        item => std::slice::from_ref(item),
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn reads_panic_when_the_resource_manager_fails() {
        let faults: [fn(&HttpRequest) -> HttpResponse; 5] = [
            |_| HttpResponse::Close,
            |_| HttpResponse::Status(307, String::new()),
            |_| HttpResponse::Status(500, String::new()),
            |_| HttpResponse::Status(404, "another server".to_owned()),
            |_| HttpResponse::ok("There is no active RM right now."),
        ];
        let reads: [fn(&RestClient); 5] = [
            |rm| drop(rm.list_labels()),
            |rm| drop(rm.get_label("a:1")),
            |rm| drop(rm.get_stored_label("a:1")),
            |rm| drop(rm.get_application_master_host("application_1_1")),
            |rm| drop(rm.list_containers("application_1_1")),
        ];
        for fault in faults {
            let server = MockServer::start("127.0.0.1:0", fault);
            let rm = RestClient::new(server.get_url());
            assert!(reads.iter().all(|call| catch_unwind(AssertUnwindSafe(|| call(&rm))).is_err()));
            assert_eq!(rm.get_ha_state(), None);
        }
    }
}
