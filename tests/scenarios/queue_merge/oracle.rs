//! One real ResourceManager, reloaded with one tree after another.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use testbed::{TestCluster, TestNode};

pub const CAPACITY_PREFIX: &str = "yarn.scheduler.capacity.";
pub type Settings = BTreeMap<String, String>;

/// Hadoop's reason for rejecting a queue configuration.
#[derive(Debug, PartialEq)]
pub struct RefreshError(pub String);

pub struct SchedulerOracle<'a> {
    cluster: &'a TestCluster,
    /// The CORE node and the TASK node.
    pub nodes: [TestNode<'a>; 2],
    process: Child,
    responses: BufReader<ChildStdout>,
    loaded_settings: Settings,
    loaded_queues: Vec<String>,
}

impl<'a> SchedulerOracle<'a> {
    pub fn start(cluster: &'a TestCluster) -> Self {
        cluster.set_yarn_property("yarn.node-labels.enabled", true);
        cluster.set_yarn_property("yarn.nodemanager.resource.memory-mb", 65536);
        cluster.set_yarn_property("yarn.nodemanager.resource.cpu-vcores", 64);
        cluster.set_yarn_property("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 40);
        // The generated users have no groups, and each group lookup starts a process.
        cluster.set_property(
            "core-site",
            "hadoop.security.group.mapping",
            "org.apache.hadoop.security.NullGroupsMapping",
        );
        let nodes = [cluster.create_node(4, "on-demand"), cluster.create_node(5, "spot")];
        nodes.iter().for_each(TestNode::start_node_manager);
        let mut command =
            cluster.build_java_command(&cluster.compile_java("QueuePlacementOracle"), "QueuePlacementOracle");
        let rm = cluster.start_rm();
        rm.add_labels(&["CORE", "TASK", "big"]);
        for (node, label) in nodes.iter().zip(["CORE", "TASK"]) {
            rm.wait_for_initial_label(&node.id);
            rm.set_label(&node.id, label);
        }
        command.current_dir(&cluster.root).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let responses = BufReader::new(process.stdout.take().unwrap());
        let loaded_settings = cluster.get_properties("capacity-scheduler");
        Self { cluster, nodes, process, responses, loaded_settings, loaded_queues: vec!["root.default".to_owned()] }
    }

    fn send_command(&mut self, line: &str) -> String {
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
        let mut response = String::new();
        self.responses.read_line(&mut response).unwrap();
        response.trim().to_owned()
    }

    fn refresh_queues(&mut self, settings: Settings, queues: &[String]) -> Result<(), RefreshError> {
        self.cluster.get_properties("capacity-scheduler").keys().for_each(|key| self.cluster.remove_property(key));
        settings.iter().for_each(|(key, value)| self.cluster.set_property("capacity-scheduler", key, value));
        self.cluster.write_conf("rm1", &[]);
        match self.send_command("refresh") {
            response if response == "loaded" => {
                (self.loaded_settings, self.loaded_queues) = (settings, queues.to_vec())
            }
            message => return Err(RefreshError(message)),
        }
        Ok(())
    }

    /// Replaces every queue. Hadoop removes only stopped queues, so that takes two reloads.
    pub fn load_tree(&mut self, settings: Settings, queues: &[String]) -> Result<(), RefreshError> {
        let placeholder_queues = ["root.spare".to_owned()];
        let build_stop_property = |queue: &String| (format!("{CAPACITY_PREFIX}{queue}.state"), "STOPPED".to_owned());
        if self.loaded_queues != placeholder_queues {
            let mut stopped_settings = self.loaded_settings.clone();
            stopped_settings.extend(self.loaded_queues.iter().map(build_stop_property));
            self.refresh_queues(stopped_settings, &[]).unwrap();
            let placeholder_settings =
                [("root.queues", "spare"), ("root.spare.capacity", "100"), ("root.spare.state", "STOPPED")]
                    .map(|(key, value)| (format!("{CAPACITY_PREFIX}{key}"), value.to_owned()));
            self.refresh_queues(placeholder_settings.into(), &placeholder_queues).unwrap();
        }
        self.refresh_queues(settings, queues)
    }

    /// Returns the hosts of an ApplicationMaster on CORE and of a container on TASK, or the error.
    pub fn run_application(&mut self, queue: &str, user: &str) -> String {
        self.send_command(&format!("run {queue} {user} CORE TASK"))
    }
}

impl Drop for SchedulerOracle<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
