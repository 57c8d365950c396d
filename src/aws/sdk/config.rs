//! The AWS SDK's region, credentials and connections.

use std::time::Duration;

use aws_config::{
    BehaviorVersion, Region, SdkConfig, default_provider::credentials::DefaultCredentialsChain,
    environment::EnvironmentVariableRegionProvider, imds, meta::region::RegionProviderChain,
    profile::ProfileFileRegionProvider, provider_config::ProviderConfig, retry::RetryConfig, timeout::TimeoutConfig,
};
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn},
    orchestrator::HttpRequest,
};
use aws_smithy_types::body::SdkBody;
use http_body_util::Limited;

use crate::{
    aws::{
        MetadataClient,
        protocol::{CallError, NodeContext},
    },
    util::fs::MIB,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Leaves time for a second attempt within a call's timeout.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(200);
/// A full batch of instances is under 2 MiB.
const MAX_RESPONSE_BYTES: usize = 16 * MIB;

/// The API is reached through the environment's proxy. The instance role's credentials are not.
pub async fn load_sdk_config(context: &NodeContext) -> Result<SdkConfig, CallError> {
    let region = resolve_region(context).await.ok_or(CallError::UnknownRegion)?;
    let providers = ProviderConfig::without_region()
        .with_behavior_version(Some(BehaviorVersion::latest()))
        .with_region(Some(region.clone()));
    let mut metadata = imds::Client::builder()
        .configure(&providers.clone().with_http_client(build_http_client(ProxyConfig::disabled())));
    if let Some(endpoint) = &context.metadata_endpoint {
        metadata =
            metadata.endpoint(endpoint).map_err(|error| CallError::InvalidMetadataEndpoint(error.to_string()))?;
    }
    let credentials = DefaultCredentialsChain::builder()
        .configure(providers.with_http_client(build_http_client(ProxyConfig::from_env())))
        .region(region.clone())
        .imds_client(metadata.build())
        .build()
        .await;
    let config = aws_config::defaults(BehaviorVersion::latest())
        .region(region)
        .credentials_provider(credentials)
        .http_client(build_http_client(ProxyConfig::from_env()))
        .retry_config(RetryConfig::standard().with_initial_backoff(INITIAL_RETRY_DELAY))
        .timeout_config(TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build())
        .load()
        .await;
    Ok(config)
}

fn build_http_client(proxy: ProxyConfig) -> SharedHttpClient {
    http_client_fn(move |settings, components| {
        let mut connector = Connector::builder().connector_settings(settings.clone()).proxy_config(proxy.clone());
        connector.set_sleep_impl(components.sleep_impl());
        SharedHttpConnector::new(SizeLimitedConnector(
            connector.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).build(),
        ))
    })
}

/// The SDK buffers each response with no size limit.
#[derive(Debug)]
struct SizeLimitedConnector(Connector);

impl HttpConnector for SizeLimitedConnector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let response = self.0.call(request);
        HttpConnectorFuture::new(async {
            Ok(response.await?.map(|body| SdkBody::from_body_1_x(Limited::new(body, MAX_RESPONSE_BYTES))))
        })
    }
}

/// The node's region takes precedence over a profile's, which may be meant for other work.
async fn resolve_region(context: &NodeContext) -> Option<Region> {
    let chain = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(context.emr_region.clone().map(Region::new))
        .or_else(ProfileFileRegionProvider::new());
    match chain.region().await {
        Some(region) => Some(region),
        None => {
            MetadataClient::new(context.metadata_endpoint.clone()).get("placement/region").await.ok().map(Region::new)
        }
    }
}
