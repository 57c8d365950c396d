//! `run --follow`: one configuration object in S3 for all nodes, on moto and under real systemd.

use std::{fs, process::Command};

use testbed::{
    CommandOutput, Hadoop, HttpResponse, MockServer, RestClient, Signal, TestCluster, TestNode, get_binary_path,
    run_command, wait_until,
};

use crate::support::{MotoServer, NspawnMachine};

/// Contains each character that is special in a unit file or a URL.
const OBJECT_URL: &str = r#"s3://bucket/50%h"\$x?.toml"#;
const MARKET_PRESET: &str = "preset = 'market'";

/// A booted node, and the S3 object that it follows.
struct FollowingNode<'a> {
    node: &'a TestNode<'a>,
    machine: NspawnMachine<'a>,
    rm: &'a RestClient,
    moto: &'a MotoServer<'a>,
    /// Records the agent's requests to moto.
    s3_proxy: &'a MockServer,
}

impl FollowingNode<'_> {
    fn upload_config(&self, text: &str) {
        self.node.write_config(text);
        self.moto.run_aws(&format!("s3 cp {} {OBJECT_URL}", self.node.home.join("config.toml").display()));
    }

    fn run_installer(&self, arguments: &str) -> CommandOutput {
        let environment = self.moto.get_environment().map(|(name, value)| format!("{name}={value}")).join(" ");
        self.machine.run_shell_as("hadoop", &format!("{environment} /mnt/dist/install.sh /mnt/dist {arguments}"))
    }

    #[track_caller]
    fn wait_for_label(&self, label: &str) {
        wait_until(&format!("label {label}"), || self.rm.get_stored_label(&self.node.id) == label);
    }

    /// Asserts that `relabel` and `status` report `expected_error`, and that the label is still SPOT.
    #[track_caller]
    fn assert_reload_fails(&self, expected_error: &str) {
        self.machine.run_shell("emr-labeler relabel").assert_exit_code(1).assert_contains(expected_error);
        self.machine.run_shell_as("hadoop", "emr-labeler status").assert_exit_code(1).assert_contains(expected_error);
        assert_eq!(self.rm.get_stored_label(&self.node.id), "SPOT", "{expected_error}");
    }
}

#[test]
fn following_under_systemd() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (node, moto, rm) = (cluster.create_node(4, "spot"), MotoServer::start(&cluster), cluster.start_rm());
    moto.run_aws("s3 mb s3://bucket");
    let s3_proxy = RestClient::new(moto.url.clone()).start_recording_proxy();
    MotoServer::attach_role(&node);
    let machine = NspawnMachine::launch(&cluster, &node);
    machine.set_aws_endpoint(&s3_proxy.get_url());
    let follower = FollowingNode { node: &node, machine, rm: &rm, moto: &moto, s3_proxy: &s3_proxy };

    the_installer_rejects_following_a_local_path(&follower);
    installing_with_an_empty_object_succeeds_with_label_pending(&follower);
    installing_applies_the_object(&follower);
    polling_applies_a_changed_object(&follower);
    relabel_overwrites_a_local_edit(&follower);
    an_invalid_object_keeps_the_label(&follower);
    a_deleted_object_keeps_the_label(&follower);
    a_boot_without_s3_uses_the_last_valid_rules(&follower);
    a_boot_with_an_invalid_file_waits_for_the_object(&follower);
    reinstalling_without_follow_applies_the_given_file(&follower);
}

fn the_installer_rejects_following_a_local_path(follower: &FollowingNode) {
    follower.run_installer("--follow config.toml").assert_exit_code(1).assert_contains("s3:// address");
}

/// EMR would terminate a node whose bootstrap action failed.
fn installing_with_an_empty_object_succeeds_with_label_pending(follower: &FollowingNode) {
    follower.upload_config("# nothing\n");
    follower.run_installer(&format!("--follow '{OBJECT_URL}'")).assert_success().assert_contains("is empty");
    follower.wait_for_label("PENDING");
}

fn installing_applies_the_object(follower: &FollowingNode) {
    follower.upload_config("preset = 'core-task'");
    follower.run_installer(&format!("--follow '{OBJECT_URL}'")).assert_success();
    follower.wait_for_label("TASK");
}

fn polling_applies_a_changed_object(follower: &FollowingNode) {
    follower.upload_config(MARKET_PRESET);
    follower.wait_for_label("SPOT");
    assert!(follower.s3_proxy.take_requests().last().unwrap().headers.contains_key("if-none-match"));
}

fn relabel_overwrites_a_local_edit(follower: &FollowingNode) {
    follower.machine.write_file("etc/emr-labeler/config.toml", "preset = 'role'");
    follower
        .machine
        .run_shell("emr-labeler relabel && cat /etc/emr-labeler/config.toml")
        .assert_success()
        .assert_contains(MARKET_PRESET);
    assert_eq!(follower.s3_proxy.take_requests().len(), 1);
}

fn an_invalid_object_keeps_the_label(follower: &FollowingNode) {
    let oversized = format!("preset = 'role'\n{}", "# padding\n".repeat(120_000));
    for (text, cause) in [("\npreset = 'x'", ".toml, line 2"), ("", "is empty"), (&oversized, "limit of 1 MiB")] {
        follower.upload_config(text);
        follower.assert_reload_fails(cause);
    }
}

fn a_deleted_object_keeps_the_label(follower: &FollowingNode) {
    follower.moto.run_aws(&format!("s3 rm {OBJECT_URL}"));
    follower.assert_reload_fails("NoSuchKey");
}

fn a_boot_without_s3_uses_the_last_valid_rules(follower: &FollowingNode) {
    follower.machine.set_aws_endpoint("http://127.0.0.1:9");
    follower.machine.power_off();
    follower.rm.set_label(&follower.node.id, "CORE");
    follower.machine.boot();
    follower.wait_for_label("SPOT");
    follower.assert_reload_fails("cannot read s3://");
}

/// S3 must be unreachable when this starts.
fn a_boot_with_an_invalid_file_waits_for_the_object(follower: &FollowingNode) {
    let machine = &follower.machine;
    follower.upload_config(MARKET_PRESET);
    machine.write_file("etc/emr-labeler/config.toml", "broken =");
    machine.power_off();
    machine.boot();
    follower.wait_for_label("PENDING");
    machine.set_aws_endpoint(&follower.s3_proxy.get_url());
    machine.run_shell("systemctl restart emr-labeler").assert_success();
    follower.wait_for_label("SPOT");
}

fn reinstalling_without_follow_applies_the_given_file(follower: &FollowingNode) {
    follower.upload_config("preset = 'core-task'");
    follower.run_installer(&format!("'{OBJECT_URL}'")).assert_success();
    follower.wait_for_label("TASK");
    follower.machine.run_shell("emr-labeler relabel").assert_success();
}

#[test]
fn a_node_with_no_file_waits_in_pending_until_it_has_the_object_from_any_region() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (node, rm) = (cluster.create_node(4, "spot"), cluster.start_rm());
    let s3 =
        MockServer::start("127.0.0.1:0", |request| match request.headers["authorization"].contains("/eu-west-1/") {
            true => HttpResponse::ok(format!("\u{feff}{MARKET_PRESET}\r\n")),
            false => HttpResponse::WithHeader(301, "x-amz-bucket-region: eu-west-1".to_owned(), String::new()),
        });
    MotoServer::attach_role(&node);
    fs::remove_file(node.home.join("config.toml")).unwrap();
    let build_agent_command = || node.build_command(&["run", "--follow", "s3://bucket/config.toml"]);
    node.start_agent_with(&mut build_agent_command());
    assert!(node.wait_for_problem("follow")["message"].to_string().contains("cannot read s3://bucket/config.toml"));
    wait_until("the node to wait", || rm.get_stored_label(&node.id) == "PENDING");
    node.stop_agent(Signal::SIGTERM);
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:PENDING\n");
    node.start_agent_with(build_agent_command().env("AWS_ENDPOINT_URL", s3.get_url()));
    wait_until("the object's label", || rm.get_stored_label(&node.id) == "SPOT");
    assert_eq!(rm.list_labels(), ["ON_DEMAND", "PENDING!", "SPOT"]);
}

#[test]
fn a_new_node_uses_the_last_good_configuration_while_the_object_is_invalid() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (primary, node, moto, rm) =
        (cluster.create_primary(1), cluster.create_node(4, "spot"), MotoServer::start(&cluster), cluster.start_rm());
    let upload_config = |text: &str| {
        fs::write(cluster.root.join("upload"), text).unwrap();
        moto.run_aws(&format!("s3 cp {} s3://bucket/config.toml", cluster.root.join("upload").display()));
    };
    let start_agent = |node: &TestNode| {
        MotoServer::attach_role(node);
        fs::remove_file(node.home.join("config.toml")).unwrap();
        let mut agent = node.build_command(&["run", "--follow", "s3://bucket/config.toml"]);
        node.start_agent_with(agent.env("AWS_ENDPOINT_URL", &moto.url));
    };
    moto.run_aws("s3 mb s3://bucket");
    upload_config(MARKET_PRESET);
    start_agent(&primary);
    wait_until("the backup", || moto.run_aws("s3 ls s3://bucket/").stdout.contains("config.toml.last-good"));

    upload_config("preset = 'no such preset'");
    start_agent(&node);
    wait_until("the last good rules' label", || rm.get_stored_label(&node.id) == "SPOT");
    assert!(node.wait_for_problem("follow")["fix"].to_string().contains("last good configuration stays in effect"));
    assert_eq!(rm.list_labels(), ["ON_DEMAND", "SPOT"]);

    upload_config("preset = 'core-task'");
    node.run_cli(&["relabel"]).assert_success().assert_contains("label TASK");
}

#[test]
fn a_hung_aws_program_is_reported_as_a_problem() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "spot");
    run_command(Command::new("cp").arg(get_binary_path()).arg(cluster.root.join("emr-labeler"))).assert_success();
    cluster.install_program("emr-labeler-aws", "#!/bin/sh\nexec sleep 3600\n");
    let mut agent = node.prepare_command(Command::new(cluster.root.join("emr-labeler")));
    node.start_agent_with(agent.args(["run", "--follow", "s3://bucket/config.toml"]));
    assert!(node.wait_for_problem("follow")["message"].to_string().contains("emr-labeler-aws timed out after 20s"));
}
