//! Submits and kills applications over RPC.

use prost::Message;

use super::{
    RpcSession,
    connection::CallLimits,
    messages::{ApplicationIdMessage, ApplicationIdProto},
};
use crate::yarn::{ApplicationId, ApplicationSubmission, Error, error::ignore_not_found};

/// The scheduler rounds it up to its minimum allocation.
const CONTAINER_SIZE: ContainerSizeProto = ContainerSizeProto { memory_mb: 32, vcores: 1 };
/// In `ApplicationTimeoutTypeProto`.
const TIMEOUT_TYPE_LIFETIME: i32 = 1;

#[derive(Message)]
struct SubmitRequest {
    #[prost(message, required, tag = "1")]
    context: SubmissionContextProto,
}

#[derive(Message)]
struct SubmissionContextProto {
    #[prost(message, required, tag = "1")]
    id: ApplicationIdProto,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "3")]
    queue: String,
    #[prost(message, required, tag = "5")]
    launch_context: LaunchContextProto,
    #[prost(int32, tag = "8")]
    max_attempts: i32,
    #[prost(message, required, tag = "9")]
    size: ContainerSizeProto,
    #[prost(string, tag = "10")]
    application_type: String,
    /// Set only to request a label, as Spark does. The cluster's default label for ApplicationMasters overrides an
    /// application's label.
    #[prost(message, optional, tag = "17")]
    application_master_request: Option<ResourceRequestProto>,
    #[prost(message, required, tag = "18")]
    timeout: ApplicationTimeoutProto,
}

#[derive(Message)]
struct ResourceRequestProto {
    #[prost(message, required, tag = "1")]
    priority: (),
    #[prost(string, tag = "2")]
    resource_name: String,
    #[prost(message, required, tag = "3")]
    size: ContainerSizeProto,
    #[prost(int32, tag = "4")]
    container_count: i32,
    #[prost(string, tag = "6")]
    label: String,
}

#[derive(Message)]
struct LaunchContextProto {
    #[prost(string, tag = "5")]
    command: String,
}

#[derive(Message)]
struct ContainerSizeProto {
    #[prost(int64, tag = "1")]
    memory_mb: i64,
    #[prost(int32, tag = "2")]
    vcores: i32,
}

#[derive(Message)]
struct ApplicationTimeoutProto {
    #[prost(int32, tag = "1")]
    timeout_type: i32,
    #[prost(uint64, tag = "2")]
    seconds: u64,
}

#[derive(Message)]
struct KillResponse {
    #[prost(bool, tag = "1")]
    is_complete: bool,
}

impl RpcSession {
    pub async fn create_application_id(&self) -> Result<ApplicationId, Error> {
        let response: ApplicationIdMessage = self.connection.call("getNewApplication", &(), CallLimits::READ).await?;
        Ok(response.id.into())
    }

    pub async fn submit_application(
        &self,
        id: ApplicationId,
        submission: &ApplicationSubmission<'_>,
    ) -> Result<(), Error> {
        let seconds = submission.lifetime.as_secs();
        let context = SubmissionContextProto {
            id: id.into(),
            name: submission.name.to_owned(),
            queue: submission.queue.to_owned(),
            launch_context: LaunchContextProto { command: format!("sleep {seconds}") },
            max_attempts: 1,
            size: CONTAINER_SIZE,
            application_type: "YARN".to_owned(),
            application_master_request: submission.label.map(|label| ResourceRequestProto {
                priority: (),
                resource_name: "*".to_owned(),
                size: CONTAINER_SIZE,
                container_count: 1,
                label: label.as_str().to_owned(),
            }),
            timeout: ApplicationTimeoutProto { timeout_type: TIMEOUT_TYPE_LIFETIME, seconds },
        };
        self.connection.call("submitApplication", &SubmitRequest { context }, CallLimits::WRITE).await
    }

    /// Returns whether the application has ended.
    pub async fn kill_application(&self, id: ApplicationId) -> Result<bool, Error> {
        let request = ApplicationIdMessage { id: id.into() };
        let result = self.connection.call::<KillResponse>("forceKillApplication", &request, CallLimits::READ).await;
        Ok(ignore_not_found(result)?.is_none_or(|response| response.is_complete))
    }
}
