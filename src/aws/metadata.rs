//! A client for the instance metadata service, version 2.
//!
//! aws-config's client is not used: it obeys `HTTP_PROXY` and keeps a token that has been rejected.

use std::{env, time::Duration};

use reqwest::{Client, RequestBuilder, StatusCode};

use crate::{
    policy::Fact,
    util::{net::http, retry::Backoff},
};

pub const INSTANCE_ID_PATH: &str = "instance-id";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// For all attempts together.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ATTEMPTS: usize = 3;
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(20);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RESPONSE_BYTES: usize = 4096;
const TOKEN_TTL: Duration = Duration::from_mins(5);

/// The endpoint that the AWS SDK's environment variables select, or `None` if they disable the service.
pub fn read_metadata_endpoint() -> Option<String> {
    let has_value = |name: &str, expected: &str| env::var(name).is_ok_and(|value| value.eq_ignore_ascii_case(expected));
    match env::var("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        Ok(endpoint) => Some(endpoint.trim().trim_end_matches('/').to_owned()),
        Err(_) if has_value("AWS_EC2_METADATA_DISABLED", "true") => None,
        Err(_) if has_value("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "IPv6") => {
            Some("http://[fd00:ec2::254]".to_owned())
        }
        Err(_) => Some("http://169.254.169.254".to_owned()),
    }
}

/// `fact` is the market, the instance type or the zone.
pub fn get_metadata_path(fact: Fact) -> &'static str {
    match fact {
        Fact::Market => "instance-life-cycle",
        Fact::InstanceType => "instance-type",
        _ => "placement/availability-zone",
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum MetadataError {
    #[error("AWS_EC2_METADATA_DISABLED is set")]
    Disabled,
    #[error("{0} was not found")]
    NotFound(&'static str),
    #[error("the lookup timed out after {}", humantime::format_duration(LOOKUP_TIMEOUT))]
    Timeout,
    #[error("{0}")]
    Transport(String),
    #[error("the service returned HTTP {0}")]
    HttpStatus(StatusCode),
    #[error("the response is longer than {MAX_RESPONSE_BYTES} bytes")]
    ResponseTooLarge,
}

impl MetadataError {
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Disabled | Self::NotFound(_))
    }
}

impl From<reqwest::Error> for MetadataError {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(http::describe_error(&error))
    }
}

/// A client for a few consecutive lookups. Its connection closes when it is dropped.
pub struct MetadataClient {
    endpoint: Option<String>,
    client: Client,
    token: Option<String>,
    /// The first transient error, so that later lookups fail without waiting for the same timeout.
    cached_error: Option<MetadataError>,
}

impl MetadataClient {
    pub fn new(endpoint: Option<String>) -> Self {
        Self { endpoint, client: http::build_client(None), token: None, cached_error: None }
    }

    /// Makes the next lookup send a request even though an earlier one failed.
    pub fn clear_cached_error(&mut self) {
        self.cached_error = None;
    }

    pub async fn get(&mut self, path: &'static str) -> Result<String, MetadataError> {
        if let Some(error) = &self.cached_error {
            return Err(error.clone());
        }
        let result = tokio::time::timeout(LOOKUP_TIMEOUT, self.get_with_retries(path)).await;
        result.unwrap_or(Err(MetadataError::Timeout)).inspect_err(|error| {
            self.cached_error = error.is_transient().then(|| error.clone());
        })
    }

    async fn get_with_retries(&mut self, path: &'static str) -> Result<String, MetadataError> {
        let mut backoff = Backoff::new(INITIAL_RETRY_DELAY);
        for _ in 1..MAX_ATTEMPTS {
            match self.get_once(path).await {
                Err(error) if error.is_transient() => backoff.wait(MAX_RETRY_DELAY).await,
                result => return result,
            }
        }
        self.get_once(path).await
    }

    /// Keeps the token only if the request succeeds, so a 401 leads to a new token.
    async fn get_once(&mut self, path: &'static str) -> Result<String, MetadataError> {
        let endpoint = self.endpoint.as_deref().ok_or(MetadataError::Disabled)?;
        let token = match self.token.take() {
            Some(token) => token,
            None => {
                let request = self.client.put(format!("{endpoint}/latest/api/token"));
                let request = request.header("x-aws-ec2-metadata-token-ttl-seconds", TOKEN_TTL.as_secs());
                send_request(request).await?.ok_or(MetadataError::NotFound("the token service"))?
            }
        };
        let request = self.client.get(format!("{endpoint}/latest/meta-data/{path}"));
        let value = send_request(request.header("x-aws-ec2-metadata-token", &token)).await?;
        self.token = Some(token);
        value.ok_or(MetadataError::NotFound(path))
    }
}

/// `None` for a 404.
async fn send_request(request: RequestBuilder) -> Result<Option<String>, MetadataError> {
    let response = request.timeout(REQUEST_TIMEOUT).send().await?;
    match response.status() {
        StatusCode::OK => {
            let body = http::read_body(response, MAX_RESPONSE_BYTES).await?.ok_or(MetadataError::ResponseTooLarge)?;
            Ok(Some(String::from_utf8_lossy(&body).trim().to_owned()))
        }
        StatusCode::NOT_FOUND => Ok(None),
        status => Err(MetadataError::HttpStatus(status)),
    }
}
