//! The fallback from REST to RPC, against a mock ResourceManager on loopback.

use std::{assert_matches, net::TcpListener, sync::atomic::AtomicUsize, thread};

use testbed::{HttpResponse, MockServer};

use super::*;
use crate::{
    hadoop::{Endpoint, ResourceManagerAddresses, RpcAddresses},
    yarn::{ApplicationId, ApplicationQuery, ApplicationState, DetailLevel, ResourceManagerClient, YarnCluster},
};

const LIST_TIMEOUT: Duration = Duration::from_millis(200);

/// Its web port reports `ACTIVE` and hangs on lists. Its RPC port counts connections, and closes them.
struct BusyResourceManager {
    cluster: YarnCluster,
    rpc_connection_count: Arc<AtomicUsize>,
    _web_server: MockServer,
}

impl BusyResourceManager {
    fn start() -> Self {
        let web_server = MockServer::start("127.0.0.1:0", |request| match request.get_path() {
            "/ws/v1/cluster/info" => HttpResponse::ok(r#"{"clusterInfo": {"haState": "ACTIVE"}}"#),
            "/ws/v1/cluster/get-node-labels" => HttpResponse::ok("null"),
            "/ws/v1/cluster/apps" => HttpResponse::Hang,
            "/ws/v1/cluster/apps/application_1_0001" => HttpResponse::Status(404, "NotFoundException".to_owned()),
            _ => HttpResponse::Status(401, String::new()),
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Endpoint { host: "127.0.0.1".to_owned(), port: listener.local_addr().unwrap().port() };
        let rpc_connection_count = Arc::new(AtomicUsize::new(0));
        let counter = rpc_connection_count.clone();
        thread::spawn(move || listener.incoming().for_each(|_stream| _ = counter.fetch_add(1, Relaxed)));
        let rpc = Some(RpcAddresses { client: endpoint.clone(), admin: endpoint });
        let cluster =
            YarnCluster::new(vec![ResourceManagerAddresses { web: web_server.get_url().parse().unwrap(), rpc }], None);
        Self { cluster, rpc_connection_count, _web_server: web_server }
    }

    async fn connect(&self, policy: RpcFallbackPolicy) -> ResourceManagerClient {
        let mut client = self.cluster.connect_with_policy(policy).await.unwrap();
        client.list_timeout = LIST_TIMEOUT;
        client
    }

    fn has_received_rpc(&self) -> bool {
        self.rpc_connection_count.load(Relaxed) > 0
    }
}

async fn send_hanging_read(client: &ResourceManagerClient) -> Error {
    client
        .list_applications(ApplicationQuery { states: ApplicationState::LIVE, user: None }, DetailLevel::Brief)
        .await
        .unwrap_err()
}

#[tokio::test]
async fn an_agent_sends_no_rpc_after_one_read_timeout() {
    let server = BusyResourceManager::start();
    assert!(send_hanging_read(&server.connect(RpcFallbackPolicy::OnSecondTimeout).await).await.is_timeout());
    assert!(!server.has_received_rpc());
}

#[tokio::test]
async fn an_agent_falls_back_on_the_second_read_timeout_even_after_reconnecting() {
    let server = BusyResourceManager::start();
    send_hanging_read(&server.connect(RpcFallbackPolicy::OnSecondTimeout).await).await;
    send_hanging_read(&server.connect(RpcFallbackPolicy::OnSecondTimeout).await).await;
    assert!(server.has_received_rpc());
}

#[tokio::test]
async fn a_successful_read_of_the_same_kind_resets_the_timeout_count() {
    let server = BusyResourceManager::start();
    let client = server.connect(RpcFallbackPolicy::OnSecondTimeout).await;
    send_hanging_read(&client).await;
    client.get_application(ApplicationId::new(1, 1)).await.unwrap();
    send_hanging_read(&client).await;
    assert!(!server.has_received_rpc());
}

#[tokio::test]
async fn a_successful_read_of_another_kind_does_not_reset_the_timeout_count() {
    let server = BusyResourceManager::start();
    let client = server.connect(RpcFallbackPolicy::OnSecondTimeout).await;
    send_hanging_read(&client).await;
    client.get_labels().await.unwrap();
    send_hanging_read(&client).await;
    assert!(server.has_received_rpc());
}

#[tokio::test]
async fn concurrent_read_timeouts_count_as_one() {
    let server = BusyResourceManager::start();
    let client = server.connect(RpcFallbackPolicy::OnSecondTimeout).await;
    tokio::join!(send_hanging_read(&client), send_hanging_read(&client));
    assert!(!server.has_received_rpc());
}

#[tokio::test]
async fn a_command_falls_back_on_the_first_read_timeout() {
    let server = BusyResourceManager::start();
    send_hanging_read(&server.connect(RpcFallbackPolicy::OnFirstTimeout).await).await;
    assert!(server.has_received_rpc());
}

#[tokio::test]
async fn an_agent_falls_back_on_the_first_authentication_error() {
    let server = BusyResourceManager::start();
    let client = server.connect(RpcFallbackPolicy::OnSecondTimeout).await;
    assert_matches!(client.get_node_label(&"node:8041".parse().unwrap()).await, Err(Error::Authentication(_)));
    assert!(server.has_received_rpc());
}
