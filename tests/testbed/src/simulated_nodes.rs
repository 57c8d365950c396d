//! Simulated NodeManagers and ApplicationMasters for a real ResourceManager: see `SimulatedNodes.java`.

use std::{
    io::{Write, read_to_string},
    net::TcpStream,
    sync::atomic::{AtomicU8, Ordering},
};

use serde_json::json;

use crate::{RestClient, TestCluster, wait_for, wait_until};

pub struct SimulatedNodes<'a> {
    cluster: &'a TestCluster,
    /// The next unused host number in the cluster's subnet.
    next_host: AtomicU8,
}

/// An application whose ApplicationMaster is simulated.
#[derive(Clone, Copy)]
pub struct SimulatedJob<'a> {
    pub user: &'static str,
    pub queue: &'a str,
    pub application_type: &'a str,
    /// The ApplicationMaster's memory, which it requests on CORE.
    pub application_master_mb: u32,
    /// `COUNT MEMORY_MB VCORES GPUS [LABEL]`.
    pub executors: &'a str,
}

impl<'a> SimulatedJob<'a> {
    pub fn new(executors: &'a str) -> Self {
        Self { user: "alice", queue: "default", application_type: "YARN", application_master_mb: 512, executors }
    }

    pub fn try_submit(self, rm: &RestClient) -> Result<String, String> {
        let submission = json!({
            "queue": self.queue, "application-type": self.application_type, "resource": {"memory": self.application_master_mb, "vCores": 1},
            "am-container-spec": {"commands": {"command": self.executors}},
        });
        rm.with_user(self.user).try_submit_application("CORE", &submission)
    }

    pub fn submit(self, rm: &RestClient) -> String {
        self.try_submit(rm).unwrap()
    }
}

impl TestCluster {
    /// Starts the simulator's JVM without waiting for it.
    pub fn start_simulated_nodes(&self) -> SimulatedNodes<'_> {
        self.start_process(
            "simulator",
            self.build_java_command(&self.compile_java("SimulatedNodes"), "SimulatedNodes").arg(self.get_address(1)),
        );
        SimulatedNodes { cluster: self, next_host: AtomicU8::new(10) }
    }
}

impl SimulatedNodes<'_> {
    fn send_command(&self, command: &str) {
        let mut stream = wait_for("the simulator's command port", || {
            assert_eq!(self.cluster.get_exit_status("simulator"), None, "the simulator has exited");
            TcpStream::connect((self.cluster.get_address(1), 18001)).ok()
        });
        writeln!(stream, "{command}").unwrap();
        assert_eq!(read_to_string(stream).unwrap(), "done", "the simulator's command {command:?} failed");
    }

    /// Adds a node of `MEMORY_MB VCORES GPUS`, and returns its host once the scheduler has it.
    pub fn add_node(&self, rm: &RestClient, label: &str, resources: &str) -> String {
        let host = self.cluster.get_address(self.next_host.fetch_add(1, Ordering::Relaxed));
        match self.cluster.get_properties("yarn-site").get("yarn.node-labels.configuration-type").map(String::as_str) {
            Some("distributed") => self.report_label(&host, label),
            _ => rm.set_label(&format!("{host}:0"), label),
        }
        self.send_command(&format!("join {host} {resources}"));
        wait_until("the scheduler to have the node", || {
            let node = rm.find_json(&format!("nodes/{host}:8041")).unwrap_or_default();
            ["usedMemoryMB", "availMemoryMB"].iter().any(|key| node["node"][key].as_i64() > Some(0))
        });
        host
    }

    pub fn remove_node(&self, rm: &RestClient, host: &str) {
        self.unregister_node(host);
        wait_until("the node to leave", || rm.get_label(&format!("{host}:8041")).is_none());
    }

    /// From now on the node reports `label`, as a NodeManager with a provider does.
    pub fn report_label(&self, host: &str, label: &str) {
        self.send_command(&format!("report {host} {label}"));
    }

    /// Registers a node that reports `label`, and sends no heartbeat.
    pub fn register_idle_node(&self, host: &str, label: &str) {
        self.send_command(&format!("register {host} {label}"));
    }

    pub fn unregister_node(&self, host: &str) {
        self.send_command(&format!("leave {host}"));
    }

    /// Calls `signalToContainer` with `GRACEFUL_SHUTDOWN` for one container on each node but the ApplicationMaster's.
    pub fn evict_one_executor_per_node(&self, application: &str) {
        self.send_command(&format!("evict {application}"));
    }

    /// The node sends no more heartbeats.
    pub fn pause_heartbeats(&self, host: &str) {
        self.send_command(&format!("pause {host}"));
    }

    pub fn resume_heartbeats(&self, host: &str) {
        self.send_command(&format!("resume {host}"));
    }

    /// While `is_enabled` is false, ApplicationMasters start but request no containers.
    pub fn set_container_requests_enabled(&self, is_enabled: bool) {
        self.send_command(&format!("enable-requests {is_enabled}"));
    }

    /// As `yarn rmadmin -refreshQueues`, with the cluster's current settings, and without a new JVM.
    pub fn refresh_queues(&self) {
        self.cluster.write_conf("rm1", &[]);
        self.send_command("refresh");
    }
}
