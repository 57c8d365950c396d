//! Clusters with a coordinator, and jobs whose containers really run.

use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::{Hadoop, RestClient, Signal, TestCluster, TestNode, pair_hadoops_with_modes, wait_until};

/// Runs `scenario` on the pairs that [`pair_hadoops_with_modes`] returns, two at a time, since most of its time is spent waiting.
///
/// Each cluster has the classifications of `emr-config`, and nothing else about labels.
pub fn run_in_modes(modes: [&str; 2], scenario: impl Fn(&TestCluster, &str) + Sync) {
    let run_pair = |hadoop: &Hadoop, mode: &str| {
        let cluster = TestCluster::without_labels(hadoop);
        cluster.apply_emr_config("", &["--mode", mode]);
        cluster.set_yarn_property("yarn.nodemanager.pmem-check-enabled", false);
        scenario(&cluster, mode);
    };
    for pairs in pair_hadoops_with_modes(modes).chunks(2) {
        thread::scope(|scope| {
            for (hadoop, mode) in pairs {
                let thread = thread::Builder::new().name(format!("{} {mode}", hadoop.version));
                thread.spawn_scoped(scope, || run_pair(hadoop, mode)).unwrap();
            }
        });
    }
}

/// The arguments of `TaskRunner.java`.
#[derive(Clone, Copy)]
pub struct TaskJob<'a> {
    pub application_master_mb: u32,
    pub task_count: u32,
    pub task_mb: u32,
    pub task_vcores: u32,
    pub task_label: &'a str,
    pub task_duration: Duration,
}

impl TaskJob<'_> {
    /// With tasks on `TASK` that outlast the test.
    pub fn new(task_count: u32, task_mb: u32) -> Self {
        let task_duration = Duration::from_secs(3600);
        Self { application_master_mb: 1024, task_count, task_mb, task_vcores: 1, task_label: "TASK", task_duration }
    }

    pub fn submit(self, cluster: &TestCluster, rm: &RestClient) -> String {
        let Self { task_count, task_mb, task_vcores, task_label, task_duration, .. } = self;
        let arguments = format!("{task_count} {task_mb} {task_vcores} '{task_label}' {}", task_duration.as_secs());
        let command = cluster.format_java_command("TaskRunner", &arguments);
        let submission = json!({
            "am-container-spec": {"commands": {"command": command}}, "resource": {"memory": self.application_master_mb, "vCores": 1},
        });
        rm.try_submit_application("CORE", &submission).unwrap()
    }

    /// Returns once the ApplicationMaster has registered.
    pub fn start(self, cluster: &TestCluster, rm: &RestClient) -> String {
        let application = self.submit(cluster, rm);
        wait_until("the ApplicationMaster to register", || rm.get_application(&application)["state"] == "RUNNING");
        application
    }
}

impl TestCluster {
    /// Starts the agent beside host 1's ResourceManager.
    pub fn start_primary(&self, toml: &str) -> TestNode<'_> {
        let primary = self.create_primary(1);
        primary.write_config(toml);
        primary.start_agent();
        primary
    }

    /// Starts a node's agent and NodeManager, without waiting for it to register.
    pub fn start_worker(&self, host: u8, market: &str, role: &str, memory_mb: u32, toml: &str) -> TestNode<'_> {
        let node = self.create_node(host, market);
        node.set_emr_info(json!({"instanceRole": role}));
        node.set_yarn_property("yarn.nodemanager.resource.memory-mb", memory_mb);
        node.write_config(toml);
        node.start_agent();
        node.start_node_manager();
        node
    }

    /// Kills a node's agent, NodeManager and containers, with no notice to the ResourceManager.
    pub fn kill_instance(&self, node: &TestNode) {
        self.stop_process(&node.get_node_manager_name(), Signal::SIGKILL);
        node.stop_agent(Signal::SIGKILL);
        self.kill_by_variable(&format!("NM_HOST={}", node.host));
    }

    /// How often host 1's ResourceManager has logged a change of the node's label.
    pub fn count_label_changes(&self, node: &TestNode) -> usize {
        self.read_log("rm1").matches(&format!("NM={}, labels=", node.id)).count()
    }

    /// How many containers host 1's ResourceManager has been asked to signal.
    pub fn count_signals(&self) -> usize {
        self.read_log("rm1").matches("OPERATION=Signal Container Request").count()
    }
}

impl TestNode<'_> {
    #[track_caller]
    pub fn wait_for_lease(&self) -> Value {
        self.wait_for_status("a lease", |status| status["lent"].is_object() && status["seen"] == "TASK")
    }

    /// A request to this node's status port.
    pub fn send_to_status_port(&self, method: &str, path: &str) -> Option<(u16, String)> {
        RestClient::new(format!("http://{}:9465", self.metadata.server.address.ip())).send_request(method, path, "")
    }
}

impl RestClient {
    pub fn count_executors(&self, application: &str, node: &TestNode) -> usize {
        self.list_executor_hosts(application).iter().filter(|host| **host == node.host).count()
    }

    /// Waits until every queue's used, pending, reserved and AM memory is zero on every label.
    #[track_caller]
    pub fn wait_for_zero_counters(&self) {
        let mut nonzero = Vec::new();
        let found = crate::wait::poll_with_backoff(|| {
            let root = self.get_json("scheduler")["scheduler"]["schedulerInfo"].take();
            let queues = root["queues"]["queue"].as_array().unwrap().iter();
            let usages = queues.flat_map(|queue| queue["resources"]["resourceUsagesByPartition"].as_array().unwrap());
            let counters = usages.flat_map(|usage| {
                ["used", "pending", "reserved", "amUsed"]
                    .map(|name| (&usage["partitionName"], name, &usage[name]["memory"]))
            });
            nonzero = counters.filter(|(.., memory)| **memory != 0).map(|counter| format!("{counter:?}")).collect();
            nonzero.is_empty().then_some(())
        });
        assert!(found.is_some(), "nonzero counters: {nonzero:?}");
    }
}
