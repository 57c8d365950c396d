//! 2,000 agents, the real loop on one thread, for the nodes that `LoadGenerator.java` registers.

use std::{
    fs,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use emr_labeler::{Agent, AgentHost, Locations};
use testbed::{MockMetadataService, TestCluster, format_hadoop_xml};
use tokio::{
    net::TcpListener,
    sync::{Notify, oneshot},
    task::{LocalSet, spawn_local, yield_now},
};

use crate::mock_agents::{get_generated_host, raise_open_file_limit, serve_body};

pub const NODE_COUNT: usize = 2_000;

/// One agent's latest status line.
#[derive(Clone, Default)]
struct StatusLine(Arc<Mutex<String>>);

impl AgentHost for StatusLine {
    fn show_status(&self, line: &str) {
        line.clone_into(&mut self.0.lock().unwrap());
    }
}

pub struct AgentFleet {
    statuses: Vec<StatusLine>,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
    _metadata: MockMetadataService,
}

impl AgentFleet {
    pub fn start(cluster: &TestCluster, market: &str, config: &str) -> Self {
        raise_open_file_limit();
        fs::write(cluster.root.join("fleet.toml"), config).unwrap();
        let metadata = MockMetadataService::start(&cluster.get_address(4), market);
        let nodes: Vec<_> = (0..NODE_COUNT).map(|index| prepare_node(cluster, &metadata, index)).collect();
        let statuses = nodes.iter().map(|node| node.2.clone()).collect();
        let (stop, stopped) = oneshot::channel();
        Self { statuses, stop, thread: thread::spawn(move || run_agents(nodes, stopped)), _metadata: metadata }
    }

    /// The number of agents whose status line ends with `suffix`.
    pub fn count_with_status(&self, suffix: &str) -> usize {
        self.statuses.iter().filter(|status| status.0.lock().unwrap().ends_with(suffix)).count()
    }

    pub fn stop(self) {
        drop(self.stop);
        self.thread.join().unwrap();
    }
}

fn prepare_node(
    cluster: &TestCluster,
    metadata: &MockMetadataService,
    index: usize,
) -> (String, Locations, StatusLine) {
    let host = get_generated_host(index);
    let home = cluster.root.join(&host);
    let _ = fs::remove_dir_all(&home);
    fs::create_dir(&home).unwrap();
    let mut site = cluster.get_properties("yarn-site");
    site.insert("yarn.nodemanager.hostname".to_owned(), host.clone());
    fs::write(home.join("yarn-site.xml"), format_hadoop_xml(site)).unwrap();
    fs::write(home.join("extraInstanceData.json"), r#"{"instanceRole": "core"}"#).unwrap();
    let locations = Locations {
        config_file: Some(cluster.root.join("fleet.toml")),
        is_config_from_flag: true,
        resource_manager_urls: Vec::new(),
        emr_info_dir: home.clone(),
        state_dir: home.join("state"),
        hadoop_conf_dir: home,
        metadata_endpoint: Some(metadata.server.get_url()),
    };
    (host, locations, StatusLine::default())
}

fn run_agents(nodes: Vec<(String, Locations, StatusLine)>, stopped: oneshot::Receiver<()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        for (host, locations, status) in nodes {
            // The only request that an agent sends to its NodeManager.
            let node_info = format!(r#"{{"nodeInfo":{{"id":"{host}:8041"}}}}"#);
            spawn_local(serve_body(TcpListener::bind((host.as_str(), 8042)).await.unwrap(), node_info));
            let agent = Agent::start(locations, None).await.unwrap();
            spawn_local(async move { agent.run(&Notify::new(), &status, std::future::pending()).await });
            // Real agents have a machine each. Without this, their local requests time out in this thread's queue.
            yield_now().await;
        }
        let _ = stopped.await;
    });
}
