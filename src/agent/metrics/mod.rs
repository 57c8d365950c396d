//! Prometheus metrics, and the server that exposes them.

mod node;

use std::net::SocketAddr;

use hyper::StatusCode;
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::sync::watch;

pub use node::{NodeMetrics, update_info};

use crate::{
    coordinator::{ClusterMetrics, MetricsView},
    state::{Problem, ProblemKind},
    util::net::http_server::HttpServer,
};

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct MetricsServer(HttpServer);

impl MetricsServer {
    pub fn new(node: &NodeMetrics, view: watch::Receiver<MetricsView>) -> Self {
        let mut registry = Registry::with_prefix("emr_labeler");
        node.register_metrics(&mut registry);
        registry.sub_registry_with_prefix("cluster").register_collector(Box::new(ClusterMetrics(view)));
        Self(HttpServer::new(CONTENT_TYPE, move |path| {
            (path == "/metrics").ok_or(StatusCode::NOT_FOUND)?;
            let mut body = String::new();
            encode(&mut body, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
            Ok(body.into())
        }))
    }

    /// Starts, moves or stops the server, so that it is at `address`.
    pub async fn listen_on(&mut self, address: Option<SocketAddr>) -> Result<(), Problem> {
        let result = self.0.listen_on(address.as_slice()).await;
        result.map_err(|error| {
            Problem::new(ProblemKind::Metrics, format!("cannot serve metrics on {error}"), "change metrics_address")
        })
    }
}
