//! Reads an application's containers over REST.

use std::time::Duration;

use serde_json::Value;

use super::{
    RestClient,
    json::{get_elements, parse_count},
};
use crate::yarn::{ApplicationId, Container, Error, NodeId, error::ignore_not_found};

impl RestClient {
    pub async fn list_containers(&self, id: ApplicationId, idle_timeout: Duration) -> Result<Vec<Container>, Error> {
        let attempt = self.get_latest_attempt(id).await?;
        let Some(attempt_id) = attempt["appAttemptId"].as_str() else { return Ok(Vec::new()) };
        let path = ["apps", &id.to_string(), "appattempts", attempt_id, "containers"];
        let response: Value = ignore_not_found(self.get_list(&path, &[], idle_timeout).await)?.unwrap_or_default();
        let containers = get_elements(&response.get("containers").unwrap_or(&response)["container"]);
        Ok(containers.iter().map(parse_container).collect())
    }

    pub async fn get_application_master_container_id(&self, id: ApplicationId) -> Result<Option<String>, Error> {
        Ok(self.get_latest_attempt(id).await?["containerId"].as_str().map(str::to_owned))
    }

    /// Returns null if the application has no attempt.
    async fn get_latest_attempt(&self, id: ApplicationId) -> Result<Value, Error> {
        let path = ["apps", &id.to_string(), "appattempts"];
        let response: Value = ignore_not_found(self.get_json(&path).await)?.unwrap_or_default();
        let attempts = get_elements(&response["appAttempts"]["appAttempt"]);
        Ok(attempts.iter().max_by_key(|attempt| parse_count(&attempt["id"])).cloned().unwrap_or_default())
    }
}

fn parse_container(info: &Value) -> Container {
    Container {
        id: info["containerId"].as_str().unwrap_or_default().to_owned(),
        node: info["assignedNodeId"].as_str().and_then(NodeId::parse),
        memory_mb: parse_count(&info["allocatedMB"]),
        vcores: parse_count(&info["allocatedVCores"]),
        age: parse_count(&info["elapsedTime"]).map(|elapsed_ms| Duration::from_millis(elapsed_ms.unsigned_abs())),
    }
}
