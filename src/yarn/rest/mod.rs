//! The REST API of the ResourceManager and the NodeManagers. The types named `*Info` mirror Hadoop's JSON.

mod applications;
mod containers;
mod json;
mod labels;
mod node_manager;
mod nodes;
mod resources;
mod scheduler;
mod transport;

use std::{sync::Arc, time::Duration};

use reqwest::Url;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub use applications::ListBound;
pub use node_manager::fetch_node_manager_id;
pub use transport::{LazyTransport, PROBE_TIMEOUT};

use super::{Error, error::ignore_not_found};
use crate::util::text;
use transport::RequestLimits;

/// The client of one ResourceManager's web port.
pub struct RestClient {
    base_url: Url,
    transport: Arc<LazyTransport>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterInfoResponse {
    cluster_info: ClusterInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterInfo {
    ha_state: String,
    #[serde(default)]
    resource_manager_version: String,
}

impl RestClient {
    pub fn new(base_url: Url, transport: Arc<LazyTransport>) -> Self {
        Self { base_url, transport }
    }

    pub fn get_origin(&self) -> String {
        get_origin(&self.base_url)
    }

    pub fn get_host(&self) -> &str {
        self.base_url.host_str().unwrap_or_default()
    }

    /// Returns the version of an active ResourceManager. One that is starting accepts writes, and then loses them.
    pub async fn probe(&self) -> Result<String, Error> {
        let result = self.transport.get_or_init()?.get_json(self.build_url(&["info"]), RequestLimits::PROBE).await;
        let ClusterInfoResponse { cluster_info } = ignore_not_found(result)?
            .ok_or_else(|| build_response_error(&self.base_url, "/ws/v1/cluster/info was not found"))?;
        if cluster_info.ha_state != "ACTIVE" {
            return Err(Error::NotActive {
                server: self.get_origin(),
                state: text::format_excerpt(&cluster_info.ha_state),
            });
        }
        Ok(cluster_info.resource_manager_version)
    }

    pub async fn get_property(&self, key: &str) -> Result<Option<String>, Error> {
        self.get_property_from(append_path(&self.base_url, &["conf"]), key, RequestLimits::PROBE).await
    }

    async fn get_property_from(&self, mut url: Url, key: &str, limits: RequestLimits) -> Result<Option<String>, Error> {
        url.query_pairs_mut().append_pair("name", key);
        let response = ignore_not_found(self.transport.get_or_init()?.get_json::<Value>(url, limits).await)?;
        Ok(response.and_then(|response| Some(response["property"]["value"].as_str()?.to_owned())))
    }

    /// `path` is relative to `/ws/v1/cluster`.
    pub fn build_url(&self, path: &[&str]) -> Url {
        append_path(&self.base_url, &[&["ws", "v1", "cluster"], path].concat())
    }

    async fn get_json<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Error> {
        self.transport.get_or_init()?.get_json(self.build_url(path), RequestLimits::READ).await
    }

    /// For a response that may be long.
    async fn get_list<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        idle_timeout: Duration,
    ) -> Result<T, Error> {
        let mut url = self.build_url(path);
        url.query_pairs_mut().extend_pairs(query);
        self.transport.get_or_init()?.stream_json(url, idle_timeout).await
    }

    async fn post_json(&self, path: &[&str], body: &Value) -> Result<(), Error> {
        self.transport.get_or_init()?.post_json(self.build_url(path), body).await
    }
}

fn build_response_error(url: &Url, cause: impl ToString) -> Error {
    Error::from_invalid_response(&get_origin(url), cause)
}

fn get_origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// Escapes each segment, so that an id cannot change the path.
fn append_path(base_url: &Url, segments: &[&str]) -> Url {
    let mut url = base_url.clone();
    url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(segments);
    url
}
