//! One instance of the cluster, and running the binary on it.

use std::{
    fs,
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::Mutex,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    CommandOutput, MockMetadataService, RestClient, Signal, TestCluster, get_binary_path, run_command, wait_for,
    wait_until,
};

/// Each poll of the status starts a process, which competes with the JVMs for CPU.
const STATUS_POLL_DELAY: Duration = Duration::from_millis(40);

pub struct TestNode<'a> {
    cluster: &'a TestCluster,
    name: String,
    pub host: String,
    pub id: String,
    pub home: PathBuf,
    pub metadata: MockMetadataService,
    /// This node's additions to yarn-site.
    yarn_properties: Mutex<Vec<(&'static str, String)>>,
}

impl<'a> TestNode<'a> {
    pub(crate) fn new(cluster: &'a TestCluster, number: u8, market: &str) -> Self {
        let (name, host) = (format!("node{number}"), cluster.get_hostname(number));
        let home = cluster.root.join(&name);
        let _ = fs::remove_dir_all(&home);
        fs::create_dir_all(home.join("info")).unwrap();
        let log_directory = format!("{}/containers", home.display());
        let yarn_properties =
            vec![("yarn.nodemanager.hostname", host.clone()), ("yarn.nodemanager.log-dirs", log_directory)].into();
        let metadata = MockMetadataService::start(&cluster.get_address(number), market);
        let node = Self { cluster, name, id: format!("{host}:8041"), host, home, metadata, yarn_properties };
        node.set_emr_info(json!({}));
        node.write_config("");
        node
    }

    /// Writes EMR's info files: a task node's, with no market, and with `overrides` applied.
    pub fn set_emr_info(&self, overrides: Value) {
        let mut extra = json!({
            "jobFlowId": "j-TEST", "releaseLabel": "emr-7.4.0", "region": "us-east-1", "instanceRole": "task",
            "masterHost": self.cluster.get_address(1), "securityConfiguration": {"password": "secret-of-the-cluster"},
        });
        extra.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        let instance = json!({"instanceGroupId": "ig-TEST", "isMaster": extra["instanceRole"] == "master"});
        fs::write(self.home.join("info/extraInstanceData.json"), extra.to_string()).unwrap();
        fs::write(self.home.join("info/instance.json"), instance.to_string()).unwrap();
    }

    pub fn write_config(&self, toml: &str) {
        fs::write(self.home.join("config.toml"), toml).unwrap();
    }

    pub fn set_yarn_property(&self, key: &'static str, value: impl ToString) {
        self.yarn_properties.lock().unwrap().push((key, value.to_string()));
    }

    pub fn install_hadoop(&self) -> PathBuf {
        self.cluster.write_conf(&self.name, &self.yarn_properties.lock().unwrap())
    }

    /// Gives a command this node's environment.
    pub fn prepare_command(&self, command: Command) -> Command {
        let mut command = self.cluster.prepare_command(command, &self.home.join("conf"));
        command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.metadata.server.get_url());
        command.env("EMR_LABELER_CONFIG", self.home.join("config.toml"));
        command.env("EMR_LABELER_EMR_INFO_DIR", self.home.join("info"));
        command.env("EMR_LABELER_STATE_DIR", self.home.join("state"));
        command
    }

    pub fn build_command(&self, arguments: &[&str]) -> Command {
        if arguments.first() == Some(&"doctor") {
            self.cluster.warm_up_resource_managers();
        }
        let mut command = self.prepare_command(Command::new(get_binary_path()));
        command.args(arguments);
        command
    }

    pub fn run_cli(&self, arguments: &[&str]) -> CommandOutput {
        run_command(&mut self.build_command(arguments))
    }

    /// The agent's name among the cluster's processes.
    pub fn get_agent_name(&self) -> String {
        format!("{}-agent", self.name)
    }

    pub fn get_node_manager_name(&self) -> String {
        format!("{}-nm", self.name)
    }

    pub fn start_agent(&self) {
        self.start_agent_with(&mut self.build_command(&["run"]));
    }

    /// Returns once the agent has written its pid to the state file.
    pub fn start_agent_with(&self, command: &mut Command) {
        self.cluster.start_process(&self.get_agent_name(), command);
        let pid = format!("\"pid\":{},", self.cluster.get_pid(&self.get_agent_name()));
        wait_until("the agent", || {
            assert_eq!(self.cluster.get_exit_status(&self.get_agent_name()), None, "the agent has exited");
            fs::read_to_string(self.home.join("state/state.json")).is_ok_and(|state| state.contains(&pid))
        });
    }

    pub fn stop_agent(&self, signal: Signal) -> ExitStatus {
        self.cluster.stop_process(&self.get_agent_name(), signal)
    }

    pub fn read_agent_log(&self) -> String {
        self.cluster.read_log(&self.get_agent_name())
    }

    /// Installs Hadoop's configuration and starts the NodeManager, without waiting for it.
    pub fn start_node_manager(&self) {
        let java = self.cluster.hadoop().build_node_manager_command(&self.install_hadoop());
        self.cluster.start_process(&self.get_node_manager_name(), self.prepare_command(java).env("TMPDIR", &self.home));
    }

    /// Waits for the NodeManager to register with a restarted ResourceManager.
    pub fn wait_for_reregistration(&self, rm: &RestClient) {
        rm.wait_for_initial_label(&self.id);
    }

    pub fn get_status(&self) -> Value {
        self.run_cli(&["status", "--json"]).parse_json()
    }

    #[track_caller]
    pub fn wait_for_status(&self, description: &str, condition: impl Fn(&Value) -> bool) -> Value {
        wait_for(description, || {
            std::thread::sleep(STATUS_POLL_DELAY);
            Some(self.get_status()).filter(&condition)
        })
    }

    #[track_caller]
    pub fn wait_until_healthy(&self) -> Value {
        self.wait_for_status("a healthy status", |status| status["healthy"] == true)
    }

    /// Returns the problem, with its message and fix.
    #[track_caller]
    pub fn wait_for_problem(&self, kind: &str) -> Value {
        let find_problem =
            |status: &Value| status["problems"].as_array()?.iter().find(|problem| problem["kind"] == kind).cloned();
        find_problem(&self.wait_for_status(kind, |status| find_problem(status).is_some())).unwrap()
    }
}
