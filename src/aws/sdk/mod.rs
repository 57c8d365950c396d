//! The `emr-labeler-aws` program: reads one request, makes one call with the AWS SDK, and prints the response.

#[cfg(feature = "cloudwatch")]
mod cloudwatch;
mod config;
#[cfg(feature = "ec2")]
mod ec2;
mod error;
#[cfg(feature = "s3")]
mod s3;

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Result, bail};

use super::protocol::{ApiCall, ApiRequest};

/// Handles the request on standard input.
pub fn main() -> ExitCode {
    handle_request().map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("emr-labeler-aws: {error}; this program is run by the emr-labeler of the same release, not by hand");
        ExitCode::FAILURE
    })
}

fn handle_request() -> Result<()> {
    if io::stdin().is_terminal() {
        bail!("expected a request on standard input");
    }
    let request = serde_json::from_reader(io::stdin().lock())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let response = runtime.block_on(execute_request(request));
    // A name lookup that hangs cannot be cancelled, and must not delay the exit.
    runtime.shutdown_background();
    Ok(writeln!(io::stdout(), "{}", response?)?)
}

async fn execute_request(ApiRequest { context, call }: ApiRequest) -> Result<String> {
    Ok(match call {
        #[cfg(feature = "ec2")]
        ApiCall::DescribeInstances(filter) => serde_json::to_string(&ec2::describe_instances(&context, filter).await)?,
        #[cfg(feature = "s3")]
        ApiCall::GetObject { uri, known_etag, max_bytes } => {
            serde_json::to_string(&s3::get_object(&context, &uri, known_etag, max_bytes).await)?
        }
        #[cfg(feature = "s3")]
        ApiCall::PutObject { uri, text } => serde_json::to_string(&s3::put_object(&context, &uri, text).await)?,
        #[cfg(feature = "cloudwatch")]
        ApiCall::PutMetricData { cluster_id, data } => {
            serde_json::to_string(&cloudwatch::put_metric_data(&context, cluster_id, data).await)?
        }
        #[cfg(not(all(feature = "cloudwatch", feature = "ec2", feature = "s3")))]
        _ => bail!("this build lacks the Cargo feature for the requested call"),
    })
}
