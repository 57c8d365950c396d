//! Conversion of timeouts and the SDK's errors to `CallError`.

use std::{error::Error, time::Duration};

use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use crate::{aws::protocol::CallError, util::net::http};

pub async fn run_with_timeout<T>(
    timeout: Duration,
    call: impl Future<Output = Result<T, CallError>>,
) -> Result<T, CallError> {
    tokio::time::timeout(timeout, call).await.map_err(|_| CallError::Timeout(timeout))?
}

impl CallError {
    pub(super) fn from_transport(error: &(dyn Error + 'static)) -> Self {
        Self::Transport(http::find_root_cause(error).to_string())
    }
}

impl<E: ProvideErrorMetadata + Error + 'static> From<SdkError<E, HttpResponse>> for CallError {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let error_status = error.raw_response().map(HttpResponse::status).filter(|status| !status.is_success());
        match (error.code(), error.message(), error_status) {
            // The rest of an authorization failure is an encoded blob that differs on every call.
            (Some(code), Some(message), _) => {
                Self::Service(format!("{code}: {}", message.split(" Encoded authorization").next().unwrap_or_default()))
            }
            (Some(code), None, _) => Self::Service(code.to_owned()),
            (None, _, Some(status)) => Self::HttpStatus(status.as_u16()),
            (None, _, None) => Self::from_transport(&error),
        }
    }
}
