//! One cluster: its addresses, its configuration and its daemons.

use std::{
    collections::BTreeMap,
    env, fs,
    net::{TcpListener, TcpStream},
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use serde_json::Value;

use crate::{
    CommandOutput, Hadoop, RestClient, TestNode, format_hadoop_xml, get_binary_path, isolate_command,
    processes::{MARKER_VARIABLE, ProcessSupervisor},
    run_command, wait_until,
};

const LOG4J_PROPERTIES: &str = "log4j.rootLogger=INFO,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.target=System.err
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d{yyyy-MM-dd'T'HH:mm:ss.SSS}Z %p %c{1}: %m%n
";

/// Properties by the name of their file, without `.xml`.
type PropertiesByFile = BTreeMap<String, BTreeMap<String, String>>;

pub struct TestCluster {
    pub root: PathBuf,
    /// `None` in a cluster that has only mock servers.
    hadoop: Option<Hadoop>,
    subnet: u8,
    files: Mutex<PropertiesByFile>,
    environment: Mutex<BTreeMap<String, String>>,
    processes: ProcessSupervisor,
    /// ResourceManagers that have started since the last [`Self::warm_up_resource_managers`].
    cold_resource_managers: Mutex<Vec<RestClient>>,
    /// A bound port that reserves the subnet against other clusters, in any process.
    _subnet_lock: TcpListener,
}

impl Deref for TestCluster {
    type Target = ProcessSupervisor;

    fn deref(&self) -> &ProcessSupervisor {
        &self.processes
    }
}

impl TestCluster {
    pub fn without_hadoop() -> Self {
        let try_lock_subnet =
            |subnet: u8| Some((subnet, TcpListener::bind(format!("127.77.{subnet}.254:18000")).ok()?));
        let start = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()) as usize;
        let (subnet, _subnet_lock) =
            (1..=250).cycle().skip(start % 250).take(250).find_map(try_lock_subnet).expect("a free subnet");
        let root = tempfile::Builder::new().prefix("testbed-").tempdir().unwrap().keep();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        let processes = ProcessSupervisor::new(&root);
        let (files, environment, cold_resource_managers) = Default::default();
        Self { root, hadoop: None, subnet, files, environment, processes, cold_resource_managers, _subnet_lock }
    }

    /// A cluster in centralized mode with no provider, whose one queue may use CORE, TASK and GPU.
    pub fn new(hadoop: &Hadoop) -> Self {
        let cluster = Self::without_labels(hadoop);
        cluster.set_yarn_property("yarn.node-labels.enabled", "true");
        for queue in ["root", "root.default"] {
            cluster.set_queue_property(&format!("{queue}.accessible-node-labels"), "*");
            for label in ["CORE", "TASK", "GPU"] {
                cluster.set_queue_property(&format!("{queue}.accessible-node-labels.{label}.capacity"), 100);
            }
        }
        cluster
    }

    /// A cluster with no node label settings.
    pub fn without_labels(hadoop: &Hadoop) -> Self {
        let cluster = Self { hadoop: Some(hadoop.clone()), ..Self::without_hadoop() };
        cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_address(1));
        cluster.set_yarn_property("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 250);
        cluster.set_yarn_property("yarn.resourcemanager.connect.retry-interval.ms", 300);
        cluster.set_yarn_property("yarn.client.failover-sleep-max-ms", 500);
        cluster.set_yarn_property("yarn.nodemanager.address", "${yarn.nodemanager.hostname}:8041");
        cluster.set_yarn_property("yarn.nodemanager.resource.memory-mb", 8192);
        cluster.set_yarn_property("yarn.nodemanager.vmem-check-enabled", false);
        cluster.set_yarn_property("yarn.nodemanager.disk-health-checker.enable", false);
        cluster
            .set_yarn_property("yarn.nodemanager.admin-env", format!("{MARKER_VARIABLE}={}", cluster.root.display()));
        cluster.set_yarn_property("yarn.scheduler.minimum-allocation-mb", 128);
        if !hadoop.has_default_jvm_options() {
            // Hadoop's 150 idle handlers take a sixth of a short-lived ResourceManager's processor time.
            for server in ["resource-tracker.client", "client", "scheduler.client"] {
                cluster.set_yarn_property(&format!("yarn.resourcemanager.{server}.thread-count"), 4);
            }
            cluster.set_yarn_property("yarn.nodemanager.container-manager.thread-count", 4);
        }
        cluster.set_property("core-site", "ipc.client.connect.retry.interval", 100);
        cluster.set_queue_property("root.queues", "default");
        cluster.set_queue_property("root.default.capacity", 100);
        cluster.set_queue_property("maximum-am-resource-percent", 0.5);
        cluster.set_env("TZ", "UTC");
        fs::create_dir(cluster.root.join("bin")).unwrap();
        cluster.install_program("bin/yarn", &hadoop.format_yarn_script());
        cluster.set_env("PATH", format!("{}/bin:{}", cluster.root.display(), env::var("PATH").unwrap()));
        cluster
    }

    pub fn hadoop(&self) -> &Hadoop {
        self.hadoop.as_ref().expect("a cluster that was created with Hadoop")
    }

    pub fn get_address(&self, host: u8) -> String {
        format!("127.77.{}.{host}", self.subnet)
    }

    /// Hosts have EC2's names under `tests/system/isolate`, and otherwise only addresses.
    pub fn get_hostname(&self, host: u8) -> String {
        match env::var_os("TESTBED_ISOLATED") {
            Some(_) => format!("ip-{}.ec2.internal", self.get_address(host).replace('.', "-")),
            None => self.get_address(host),
        }
    }

    pub fn set_property(&self, file: &str, key: &str, value: impl ToString) {
        self.files.lock().unwrap().entry(file.to_owned()).or_default().insert(key.to_owned(), value.to_string());
    }

    pub fn set_yarn_property(&self, key: &str, value: impl ToString) {
        self.set_property("yarn-site", key, value);
    }

    pub fn set_queue_property(&self, key: &str, value: impl ToString) {
        self.set_property("capacity-scheduler", &format!("yarn.scheduler.capacity.{key}"), value);
    }

    pub fn remove_property(&self, key: &str) {
        self.files.lock().unwrap().values_mut().for_each(|properties| _ = properties.remove(key));
    }

    pub fn get_properties(&self, file: &str) -> BTreeMap<String, String> {
        self.files.lock().unwrap().get(file).cloned().unwrap_or_default()
    }

    /// Sets a variable for every process that starts after this call.
    pub fn set_env(&self, name: &str, value: impl ToString) {
        self.environment.lock().unwrap().insert(name.to_owned(), value.to_string());
    }

    /// Applies classifications as EMR does. The gate's installed path becomes that of the binary under test.
    pub fn apply_classifications(&self, classifications: &Value) {
        for entry in classifications.as_array().unwrap() {
            for (key, value) in entry["Properties"].as_object().unwrap() {
                let value =
                    value.as_str().unwrap().replace("/usr/bin/emr-labeler", get_binary_path().to_str().unwrap());
                self.set_property(entry["Classification"].as_str().unwrap(), key, value);
            }
        }
    }

    /// Applies what `emr-config` prints for these arguments and this configuration file.
    pub fn apply_emr_config(&self, toml: &str, arguments: &[&str]) -> Value {
        fs::write(self.root.join("config.toml"), toml).unwrap();
        let mut command = isolate_command(Command::new(get_binary_path()));
        command.arg("emr-config").args(arguments).arg("--config").arg(self.root.join("config.toml"));
        let classifications = run_command(&mut command).assert_success().parse_json();
        self.apply_classifications(&classifications);
        classifications
    }

    /// Sets the label mode, and makes the gate the NodeManagers' provider, with short intervals.
    pub fn use_gate(&self, mode: &str) {
        self.set_yarn_property("yarn.node-labels.configuration-type", mode);
        self.set_yarn_property("yarn.nodemanager.node-labels.provider", "script");
        self.set_yarn_property("yarn.nodemanager.node-labels.provider.script.path", get_binary_path().display());
        self.set_yarn_property("yarn.nodemanager.node-labels.provider.script.opts", "partition");
        self.set_yarn_property(
            "yarn.nodemanager.node-labels.provider.fetch-interval-ms",
            if mode == "distributed" { 300 } else { -1 },
        );
        self.set_yarn_property(
            "yarn.nodemanager.node-labels.resync-interval-ms",
            if mode == "distributed" { 2000 } else { 3_600_000 },
        );
    }

    pub fn use_fair_scheduler(&self) {
        let class = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
        self.set_yarn_property("yarn.resourcemanager.scheduler.class", class);
    }

    /// ResourceManagers on hosts 1 to `count`, elected by a real ZooKeeper, each with its own label store.
    pub fn use_high_availability(&self, count: u8) {
        let ids: Vec<String> = (1..=count).map(|host| format!("rm{host}")).collect();
        self.remove_property("yarn.resourcemanager.hostname");
        self.set_yarn_property("yarn.resourcemanager.ha.enabled", true);
        self.set_yarn_property("yarn.resourcemanager.cluster-id", "test");
        self.set_yarn_property("yarn.resourcemanager.ha.rm-ids", ids.join(","));
        for host in 1..=count {
            self.set_yarn_property(&format!("yarn.resourcemanager.hostname.rm{host}"), self.get_hostname(host));
            self.set_yarn_property(
                &format!("yarn.resourcemanager.webapp.address.rm{host}"),
                format!("{}:8088", self.get_hostname(host)),
            );
        }
        let address = self.get_address(1);
        self.set_yarn_property("hadoop.zk.address", format!("{address}:2181"));
        self.set_yarn_property("hadoop.zk.timeout-ms", 6000);
        let settings = format!(
            "dataDir=zk\nclientPort=2181\nclientPortAddress={address}\ntickTime=1000\nadmin.enableServer=false"
        );
        fs::write(self.root.join("zoo.cfg"), settings).unwrap();
        let mut zookeeper = Hadoop::latest()
            .build_java_command(&self.write_conf("zk", &[]), "org.apache.zookeeper.server.ZooKeeperServerMain");
        self.start_process("zookeeper", zookeeper.arg("zoo.cfg"));
        wait_until("ZooKeeper", || TcpStream::connect((address.as_str(), 2181)).is_ok());
    }

    pub fn install_program(&self, path: &str, text: &str) -> PathBuf {
        // Written by a child, since a file that any thread here has open for writing cannot be run.
        let path = self.root.join(path);
        run_command(Command::new("sh").args(["-c", r#"printf %s "$1" >"$0" && chmod 755 "$0""#]).arg(&path).arg(text))
            .assert_success();
        path
    }

    /// Writes `NAME/conf` with the cluster's settings and `host_properties` added to yarn-site.
    pub fn write_conf(&self, name: &str, host_properties: &[(&str, String)]) -> PathBuf {
        let home = self.root.join(name);
        let conf_directory = home.join("conf");
        fs::create_dir_all(&conf_directory).unwrap();
        let mut files = self.files.lock().unwrap().clone();
        files.entry("core-site".into()).or_default().insert("hadoop.tmp.dir".into(), format!("{}/tmp", home.display()));
        let site = files.entry("yarn-site".into()).or_default();
        site.entry("yarn.node-labels.fs-store.root-dir".into()).or_insert(format!("file://{}/labels", home.display()));
        // By default all ResourceManagers of a machine share one, and two that start together conflict in it.
        site.insert("yarn.node-attribute.fs-store.root-dir".into(), format!("file://{}/attributes", home.display()));
        site.extend(host_properties.iter().map(|(key, value)| ((*key).to_owned(), value.clone())));
        for (file, properties) in files {
            fs::write(conf_directory.join("new"), format_hadoop_xml(properties)).unwrap();
            fs::rename(conf_directory.join("new"), conf_directory.join(format!("{file}.xml"))).unwrap();
        }
        fs::write(conf_directory.join("log4j.properties"), LOG4J_PROPERTIES).unwrap();
        conf_directory
    }

    /// Gives a command this cluster's environment, in which it can reach neither AWS nor a proxy.
    pub fn prepare_command(&self, command: Command, conf: &Path) -> Command {
        let mut command = isolate_command(command);
        command.envs(&*self.environment.lock().unwrap()).env(MARKER_VARIABLE, &self.root).env("HADOOP_CONF_DIR", conf);
        command
    }

    pub fn build_java_command(&self, conf: &Path, main_class: &str) -> Command {
        self.prepare_command(self.hadoop().build_java_command(conf, main_class), conf)
    }

    pub fn get_rm_client(&self, host: u8) -> RestClient {
        RestClient::new(format!("http://{}:8088", self.get_address(host)))
            .with_log_file(self.root.join(format!("logs/rm{host}")))
    }

    /// Starts a ResourceManager, named `rmHOST`, without waiting for it.
    pub fn launch_rm(&self, host: u8) {
        let name = format!("rm{host}");
        let conf = self.write_conf(&name, &[("yarn.resourcemanager.ha.id", name.clone())]);
        // Hadoop 2's ZooKeeper client cannot connect on Java 17.
        let uses_zookeeper = self.get_properties("yarn-site").contains_key("hadoop.zk.address");
        let hadoop = if uses_zookeeper { &self.hadoop().with_emr_java() } else { self.hadoop() };
        self.start_process(
            &name,
            &mut self.prepare_command(hadoop.build_java_command(&conf, "QuickResourceManager"), &conf),
        );
    }

    /// Starts a ResourceManager and waits for `log_message`. For a secured one, which [`Rm`] cannot query.
    pub fn start_rm_until_logged(&self, host: u8, log_message: &str) {
        let name = format!("rm{host}");
        let log_offset = self.read_log(&name).len();
        self.launch_rm(host);
        wait_until(log_message, || {
            assert_eq!(self.get_exit_status(&name), None, "the ResourceManager has exited");
            self.read_log(&name)[log_offset..].contains(log_message)
        });
    }

    pub fn start_rm_on_host(&self, host: u8) -> RestClient {
        self.launch_rm(host);
        let rm = self.get_rm_client(host);
        wait_until("the ResourceManager", || {
            assert_eq!(self.get_exit_status(&format!("rm{host}")), None, "the ResourceManager has exited");
            rm.get_ha_state().is_some_and(|state| state != "INITIALIZING")
        });
        self.cold_resource_managers.lock().unwrap().push(rm.clone());
        rm
    }

    /// Under load, a JVM's first response for each endpoint is so slow that `doctor` reports a hang.
    pub(crate) fn warm_up_resource_managers(&self) {
        for rm in self.cold_resource_managers.lock().unwrap().drain(..) {
            for endpoint in ["nodes", "apps", "scheduler", "get-node-labels"] {
                // The result is ignored, since the ResourceManager may have exited.
                rm.send_request("GET", &format!("/ws/v1/cluster/{endpoint}?user.name=yarn"), "");
            }
            rm.send_request("GET", "/conf?name=yarn.node-labels.enabled&user.name=yarn", "");
        }
    }

    pub fn start_rm(&self) -> RestClient {
        let rm = self.start_rm_on_host(1);
        wait_until("an active ResourceManager", || rm.is_active());
        rm
    }

    pub fn erase_label_store(&self, host: u8) {
        fs::remove_dir_all(self.root.join(format!("rm{host}/labels"))).unwrap();
    }

    /// Hadoop's `yarn` command.
    pub fn build_yarn_command(&self, arguments: &[&str]) -> Command {
        let mut yarn = self.prepare_command(Command::new(self.root.join("bin/yarn")), &self.write_conf("client", &[]));
        yarn.args(arguments);
        yarn
    }

    pub fn run_yarn(&self, arguments: &[&str]) -> CommandOutput {
        run_command(&mut self.build_yarn_command(arguments))
    }

    /// A new instance on a host, with no Hadoop on it yet.
    pub fn create_node(&self, host: u8, market: &str) -> TestNode<'_> {
        TestNode::new(self, host, market)
    }
}
