//! An instance as EMR boots it: real systemd, a `hadoop` user with sudo, and no Hadoop yet.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use testbed::{CommandOutput, Hadoop, Signal, TestCluster, TestNode, fetch_tool, run_command, wait_for, wait_until};

use super::get_project_path;

fn format_node_manager_unit(hadoop: &Hadoop) -> String {
    let (java, options) = (hadoop.java_home.display(), hadoop.jvm_options.join(" "));
    let class_path = hadoop.build_class_path(Path::new("/etc/hadoop/conf"));
    format!(
        "[Service]
User=yarn
EnvironmentFile=/etc/emr-labeler/environment
ExecStart={java}/bin/java {options} -Djava.net.preferIPv4Stack=true -cp {class_path} \
org.apache.hadoop.yarn.server.nodemanager.NodeManager
[Install]
WantedBy=multi-user.target
"
    )
}

pub struct NspawnMachine<'a> {
    cluster: &'a TestCluster,
    node: &'a TestNode<'a>,
    pub root: PathBuf,
}

impl<'a> NspawnMachine<'a> {
    pub fn launch(cluster: &'a TestCluster, node: &'a TestNode<'a>) -> Self {
        let machine = Self { cluster, node, root: cluster.root.join("machine") };
        run_command(Command::new("cp").arg("-a").arg(fetch_tool("debian")).arg(&machine.root)).assert_success();
        machine.write_file("etc/hosts", &fs::read_to_string("/etc/hosts").unwrap());
        machine.write_file("etc/hostname", &node.host);
        machine.write_file("etc/sudoers.d/hadoop", "hadoop ALL=(ALL) NOPASSWD: ALL\n");
        machine.set_aws_endpoint("http://127.0.0.1:9");
        machine.boot();
        let aws = fetch_tool("aws").join("bin/aws");
        machine
            .run_shell(&format!("useradd -m hadoop && chmod 755 /root && ln -s {} /usr/bin/aws", aws.display()))
            .assert_success();
        machine
    }

    /// Applies to later shells, and to the service from its next start.
    pub fn set_aws_endpoint(&self, url: &str) {
        let endpoints = format!(
            "AWS_EC2_METADATA_SERVICE_ENDPOINT={}\nAWS_ENDPOINT_URL={url}\n",
            self.node.metadata.server.get_url()
        );
        self.write_file("etc/emr-labeler/environment", &endpoints);
    }

    pub fn boot(&self) {
        let tools = fetch_tool("aws").parent().unwrap().to_owned();
        let binds = [
            (get_project_path("dist"), "/mnt/dist".into()),
            (self.node.home.join("info"), "/mnt/var/lib/info".into()),
            (tools.clone(), tools),
        ];
        let mut boot = Command::new(get_project_path("tests/system/boot"));
        boot.arg(&self.root)
            .args(binds.map(|(source, target)| format!("--bind-ro={}:{}", source.display(), target.display())));
        self.cluster.start_process("machine", &mut boot);
        wait_until("systemd", || {
            ["running\n", "degraded\n"].contains(&&*self.run_shell("systemctl is-system-running").stdout)
        });
    }

    /// Kills the machine without a shutdown.
    pub fn power_off(&self) {
        let init_pid = self.find_init_pid();
        self.cluster.stop_process("machine", Signal::SIGKILL);
        wait_until("the machine to stop", || !fs::exists(format!("/proc/{init_pid}")).unwrap());
    }

    fn find_init_pid(&self) -> String {
        wait_for("the machine's first process", || {
            assert_eq!(self.cluster.get_exit_status("machine"), None, "the machine has stopped");
            let find_first_child = |pid: &String| {
                Some(
                    fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))
                        .ok()?
                        .split_whitespace()
                        .next()?
                        .to_owned(),
                )
            };
            std::iter::successors(Some(self.cluster.get_pid("machine").to_string()), find_first_child)
                .find(|pid| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "systemd\n"))
        })
    }

    pub fn write_file(&self, path: &str, text: &str) {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        fs::write(self.root.join(path), text).unwrap();
    }

    /// Runs a script as root.
    pub fn run_shell(&self, script: &str) -> CommandOutput {
        self.run_shell_as("root", script)
    }

    pub fn run_shell_as(&self, user: &str, script: &str) -> CommandOutput {
        let script = format!("cd /; set -a; . /etc/emr-labeler/environment; set +a; {script}");
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--target", &self.find_init_pid(), "--all", "env", "-i", "PATH=/usr/sbin:/usr/bin"]);
        run_command(nsenter.args(["runuser", "-u", user, "--", "bash", "-c", &script]))
    }

    /// What EMR does after the bootstrap actions. `edit_file` edits the text of each configuration file.
    pub fn install_hadoop(&self, edit_file: impl Fn(String) -> String) {
        self.run_shell("useradd --system --create-home --home-dir /var/lib/yarn yarn").assert_success();
        let hadoop = self.cluster.hadoop();
        self.cluster.install_program("machine/usr/bin/yarn", &hadoop.format_yarn_script());
        self.write_file("etc/systemd/system/hadoop-yarn-nodemanager.service", &format_node_manager_unit(hadoop));
        for file in fs::read_dir(self.node.install_hadoop()).unwrap().flatten() {
            let text = edit_file(fs::read_to_string(file.path()).unwrap())
                .replace(self.node.home.to_str().unwrap(), "/var/lib/yarn")
                .replace(testbed::get_binary_path().to_str().unwrap(), "/usr/bin/emr-labeler");
            self.write_file(&format!("etc/hadoop/conf/{}", file.file_name().display()), &text);
        }
    }

    pub fn start_node_manager(&self) {
        self.run_shell("systemctl enable --now hadoop-yarn-nodemanager").assert_success();
    }

    pub fn wait_until_healthy(&self) {
        wait_until("a healthy status", || self.run_shell_as("hadoop", "sleep 0.1; emr-labeler status").exit_code == 0);
    }
}

impl Drop for NspawnMachine<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() && self.cluster.get_exit_status("machine").is_none() {
            println!(
                "{}",
                self.run_shell("journalctl -n 12 -u emr-labeler; journalctl -n 8 -u hadoop-yarn-nodemanager").stdout
            );
        }
    }
}
