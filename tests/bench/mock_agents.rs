//! Status ports for the nodes that `LoadGenerator.java` registers, and a real coordinator that polls them.

use std::{
    future::pending,
    io,
    ops::Range,
    process::{Child, Command, Stdio},
    thread,
};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;
use testbed::{TestCluster, TestNode, wait_until};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

/// The argument that makes this program run `serve_mock_agents`.
pub const SERVE_COMMAND: &str = "serve-mock-agents";
/// Below the usual hard limit on open files.
const PORTS_PER_PROCESS: usize = 10_000;

pub fn get_generated_host(index: usize) -> String {
    format!("127.78.{}.{}", index / 250, index % 250 + 1)
}

pub fn raise_open_file_limit() {
    let (_, max_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, max_files, max_files).unwrap();
}

/// Responds to every request with `body`.
pub async fn serve_body(listener: TcpListener, body: String) {
    let response = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    while let Ok((mut stream, _)) = listener.accept().await {
        if stream.read(&mut [0; 1024]).await.is_ok() {
            _ = stream.write_all(response.as_bytes()).await;
        }
    }
}

/// Serves the status of the nodes from `start` to `end`, until standard input is closed.
///
/// Their agents follow the preset `masters-only`. Node 0 is on-demand, and the rest are Spot.
pub fn serve_mock_agents(start: usize, end: usize) {
    raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for index in start..end {
        let (market, label) = if index == 0 { ("on-demand", "CORE") } else { ("spot", "") };
        let status = json!({
            "version": env!("CARGO_PKG_VERSION"), "config_digest": "0123abcd", "market": market, "role": "task",
            "instance_type": "m5.4xlarge", "zone": "us-east-1a", "group": "ig-3etxxxxxxfyv8",
            "instance_id": format!("i-{index:017x}"), "boot_time": 1_700_000_000, "label": label,
        });
        let listener = runtime.block_on(TcpListener::bind((get_generated_host(index), 9465))).unwrap();
        runtime.spawn(serve_body(listener, status.to_string()));
    }
    thread::spawn(move || runtime.block_on(pending::<()>()));
    io::read_to_string(io::stdin()).unwrap();
}

/// The ports close when this is dropped.
pub struct MockAgents(Vec<Child>);

impl Drop for MockAgents {
    fn drop(&mut self) {
        // `wait` closes the child's standard input first.
        self.0.iter_mut().for_each(|child| _ = child.wait());
    }
}

/// Registers nodes that have mock agents. Returns once `primary`'s agent has polled them.
pub fn register_nodes(cluster: &TestCluster, primary: &TestNode, indexes: Range<usize>) -> MockAgents {
    let spawn_server = |start: usize| {
        let bounds = [start, indexes.end.min(start + PORTS_PER_PROCESS)].map(|index| index.to_string());
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg(SERVE_COMMAND).args(bounds).stdin(Stdio::piped()).spawn().unwrap()
    };
    let agents = MockAgents(indexes.clone().step_by(PORTS_PER_PROCESS).map(spawn_server).collect());
    cluster.generate_load(&format!("nodes {} {}", indexes.start, indexes.end));
    wait_until("the coordinator to poll every agent", || {
        primary
            .send_to_status_port("GET", "/cluster")
            .is_some_and(|(_, body)| body.matches("running").count() >= indexes.end)
    });
    agents
}
