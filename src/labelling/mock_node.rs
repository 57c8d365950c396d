//! One node's files, with a mock ResourceManager and NodeManager on loopback, for tests that need no JVM.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    fs,
    sync::{Arc, Mutex, MutexGuard},
};

use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpSocket};

use crate::{config::Locations, hadoop::keys};

const LISTEN_BACKLOG: u32 = 16;

#[derive(Debug, Default)]
pub struct MockResourceManager {
    /// Each label's exclusivity.
    pub cluster_labels: BTreeMap<String, bool>,
    /// The label of the only node.
    pub node_label: Option<String>,
    /// `None` while that node is not registered.
    pub node_state: Option<&'static str>,
    pub is_standby: bool,
    pub is_distributed: bool,
    /// Whether a replace is accepted and not applied.
    pub ignores_replace: bool,
    /// Whether the agent beside it reports a full label store.
    pub is_label_store_full: bool,
    pub read_count: usize,
    pub write_count: usize,
}

impl MockResourceManager {
    /// Returns `None` for a 404, `Null` for an empty body, and `Err` for the message of an exception.
    fn handle_request(&mut self, path: &str, body: &Value) -> Option<Result<Value, &'static str>> {
        *if body.is_null() { &mut self.read_count } else { &mut self.write_count } += 1;
        let to_label_list = |labels: Vec<(&String, &bool)>| {
            let infos = labels.iter().map(|(name, exclusivity)| json!({"name": name, "exclusivity": exclusivity}));
            json!({"nodeLabelInfo": Vec::from_iter(infos)})
        };
        let segments: Vec<&str> = path.trim_start_matches("/ws/v1/cluster").split('/').skip(1).collect();
        Some(Ok(match segments[..] {
            ["info"] => {
                let state = if self.is_standby { "STANDBY" } else { "ACTIVE" };
                json!({"clusterInfo": {"haState": state, "resourceManagerVersion": "3.4.1"}})
            }
            ["get-node-labels"] => to_label_list(self.cluster_labels.iter().collect()),
            ["nodes", _, "get-labels"] => to_label_list(self.node_label.iter().map(|name| (name, &false)).collect()),
            ["nodes", id] => {
                json!({"node": {"id": id, "state": self.node_state?, "nodeLabels": self.node_label.as_slice()}})
            }
            ["add-node-labels"] => {
                for info in body["nodeLabelInfo"].as_array()? {
                    self.cluster_labels.insert(info["name"].as_str()?.to_owned(), info["exclusivity"].as_bool()?);
                }
                Value::Null
            }
            ["replace-node-to-labels"] if self.is_distributed => {
                return Some(Err("Centralized node label configuration is not enabled."));
            }
            ["replace-node-to-labels"] => {
                if !self.ignores_replace {
                    self.node_label = body["nodeToLabels"][0]["labels"][0].as_str().map(str::to_owned);
                }
                Value::Null
            }
            ["status"] => {
                let fault = self.is_label_store_full.then_some("full");
                json!({"version": "0", "label_store": {"path": "/labels", "stores_node_labels": true, "fault": fault}})
            }
            _ => return None,
        }))
    }
}

pub struct MockNode {
    pub locations: Locations,
    resource_manager: Arc<Mutex<MockResourceManager>>,
    /// Bound and not listening, so that connections are refused until `start_node_manager`.
    node_manager_socket: Option<TcpSocket>,
    _directory: TempDir,
}

impl MockNode {
    /// `market` is in EMR's info file. The node's id has a predecessor's label, `CORE`, and its NodeManager is down.
    pub fn new(market: Option<&str>, config_text: &str) -> Self {
        let resource_manager = Arc::new(Mutex::new(MockResourceManager {
            cluster_labels: [("CORE".to_owned(), false)].into(),
            node_label: Some("CORE".to_owned()),
            ..MockResourceManager::default()
        }));
        let (web_socket, node_manager_socket) = (bind_loopback(), bind_loopback());
        let (web_address, node_address) = (web_socket.local_addr().unwrap(), node_manager_socket.local_addr().unwrap());
        tokio::spawn(serve_requests(web_socket.listen(LISTEN_BACKLOG).unwrap(), resource_manager.clone()));

        let directory = tempfile::tempdir().unwrap();
        let properties = [keys::NM_ADDRESS, keys::NM_WEB_ADDRESS]
            .map(|key| format!("<property><name>{key}</name><value>{node_address}</value></property>"));
        for (name, content) in [
            ("yarn-site.xml", format!("<configuration>{}</configuration>", properties.concat())),
            ("extraInstanceData.json", json!({"marketType": market, "instanceRole": "task"}).to_string()),
            ("instance.json", "{}".to_owned()),
            ("config.toml", format!("status_port = {}\n{config_text}", web_address.port())),
        ] {
            fs::write(directory.path().join(name), content).unwrap();
        }
        let locations = Locations {
            config_file: Some(directory.path().join("config.toml")),
            is_config_from_flag: false,
            hadoop_conf_dir: directory.path().to_owned(),
            resource_manager_urls: vec![format!("http://{web_address}").parse().unwrap()],
            emr_info_dir: directory.path().to_owned(),
            state_dir: directory.path().join("state"),
            metadata_endpoint: None,
        };
        Self { locations, resource_manager, node_manager_socket: Some(node_manager_socket), _directory: directory }
    }

    /// Opens the NodeManager's port, and registers the node.
    pub fn start_node_manager(&mut self) {
        let listener = self.node_manager_socket.take().unwrap().listen(LISTEN_BACKLOG).unwrap();
        tokio::spawn(serve_requests(listener, Arc::default()));
        self.lock_resource_manager().node_state = Some("RUNNING");
    }

    pub fn lock_resource_manager(&self) -> MutexGuard<'_, MockResourceManager> {
        self.resource_manager.lock().unwrap()
    }

    /// The label that the ResourceManager holds for the node, or an empty string.
    pub fn get_label(&self) -> String {
        self.lock_resource_manager().node_label.clone().unwrap_or_default()
    }
}

fn bind_loopback() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

async fn serve_requests(listener: TcpListener, resource_manager: Arc<Mutex<MockResourceManager>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let resource_manager = resource_manager.clone();
        let service = service_fn(move |request| build_response(request, resource_manager.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn build_response(
    request: Request<Incoming>,
    resource_manager: Arc<Mutex<MockResourceManager>>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let path = request.uri().path().to_owned();
    let body = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap_or_default();
    let (status, body) = match resource_manager.lock().unwrap().handle_request(&path, &body) {
        Some(Ok(body)) => (StatusCode::OK, body),
        Some(Err(message)) => {
            (StatusCode::NOT_FOUND, json!({"RemoteException": {"exception": "NotFoundException", "message": message}}))
        }
        None => (StatusCode::NOT_FOUND, Value::Null),
    };
    let text = if body.is_null() { String::new() } else { body.to_string() };
    Ok(Response::builder().status(status).body(text.into()).unwrap())
}
