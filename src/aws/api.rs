//! Calls to AWS's APIs. Each is one run of `emr-labeler-aws`, which is installed in the same directory as this program.
//!
//! Linking the AWS SDK would add megabytes to every idle agent, and time to the start of every command.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::{ExitStatus, Output, Stdio},
    sync::Arc,
    time::Duration,
};

use serde::de::DeserializeOwned;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{
    EmrInfo, S3Uri,
    protocol::{ApiCall, ApiRequest, CallError, Ec2Instance, InstanceFilter, MetricDatum, NodeContext, S3Object},
};
use crate::config::Locations;

const PROGRAM_NAME: &str = "emr-labeler-aws";
/// Added to a call's timeout, after which the program is considered hung.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("this build has no `{0}` feature")]
    MissingFeature(&'static str),
    #[error("cannot find {PROGRAM_NAME}: {0}")]
    ProgramNotFound(Arc<io::Error>),
    #[error("cannot run {}: {cause}", program.display())]
    Io { program: PathBuf, cause: Arc<io::Error> },
    #[error("{} failed with {status}", program.display())]
    Exited { program: PathBuf, status: ExitStatus },
    #[error("{} timed out after {}", program.display(), humantime::format_duration(*timeout))]
    Timeout { program: PathBuf, timeout: Duration },
    #[error(transparent)]
    Call(#[from] CallError),
}

pub async fn describe_instances(locations: &Locations, filter: InstanceFilter) -> Result<Vec<Ec2Instance>, ApiError> {
    execute_call(locations, ApiCall::DescribeInstances(filter)).await
}

/// `None` if the object's ETag is still `known_etag`.
pub async fn download_object(
    locations: &Locations,
    uri: &S3Uri,
    known_etag: Option<String>,
    max_bytes: usize,
) -> Result<Option<S3Object>, ApiError> {
    execute_call(locations, ApiCall::GetObject { uri: uri.clone(), known_etag, max_bytes }).await
}

pub async fn upload_object(locations: &Locations, uri: S3Uri, text: String) -> Result<(), ApiError> {
    execute_call(locations, ApiCall::PutObject { uri, text }).await
}

/// Sends `data` to CloudWatch in one request.
pub async fn publish_metrics(
    locations: &Locations,
    cluster_id: String,
    data: Vec<MetricDatum>,
) -> Result<(), ApiError> {
    execute_call(locations, ApiCall::PutMetricData { cluster_id, data }).await
}

async fn execute_call<T: DeserializeOwned>(locations: &Locations, call: ApiCall) -> Result<T, ApiError> {
    if let Some(feature) = call.find_missing_feature() {
        return Err(ApiError::MissingFeature(feature));
    }
    let context = NodeContext {
        emr_region: EmrInfo::read(&locations.emr_info_dir).region,
        metadata_endpoint: locations.metadata_endpoint.clone(),
    };
    let current_program = env::current_exe().map_err(|cause| ApiError::ProgramNotFound(cause.into()))?;
    let program = current_program.with_file_name(PROGRAM_NAME);
    let to_io_error = |cause: io::Error| ApiError::Io { program: program.clone(), cause: cause.into() };
    let timeout = call.get_timeout().saturating_add(EXIT_TIMEOUT);
    let output = tokio::time::timeout(timeout, run_program(&program, &ApiRequest { context, call }))
        .await
        .map_err(|_| ApiError::Timeout { program: program.clone(), timeout })?
        .map_err(to_io_error)?;
    if !output.status.success() {
        return Err(ApiError::Exited { program, status: output.status });
    }
    let response: Result<T, CallError> =
        serde_json::from_slice(&output.stdout).map_err(|cause| to_io_error(cause.into()))?;
    Ok(response?)
}

/// The program is killed if the future is dropped.
async fn run_program(program: &Path, request: &ApiRequest) -> io::Result<Output> {
    let mut child = Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(&serde_json::to_vec(request)?).await?;
    }
    child.wait_with_output().await
}
