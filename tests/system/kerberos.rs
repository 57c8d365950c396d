//! Kerberos, against a real KDC, with no setting beyond Hadoop's configuration files.

use std::{
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use testbed::{
    Hadoop, HttpResponse, MockServer, RestClient, Signal, TestCluster, TestNode, assert_holds_for, for_each_hadoop,
    get_binary_path, run_command, wait_until,
};

use crate::support::Kdc;

const ACTIVE_LOG_MESSAGE: &str = "Transitioned to active state";

fn build_challenge() -> HttpResponse {
    HttpResponse::WithHeader(401, "WWW-Authenticate: Negotiate".to_owned(), String::new())
}

fn has_logged_label(cluster: &TestCluster, rm: &str, node: &TestNode, min_count: usize) -> bool {
    cluster.read_log(rm).matches(&format!("NM={}, labels=[TASK]", node.id)).count() >= min_count
}

fn run_kinit_as_operator(kdc: &Kdc) {
    kdc.add_principal("operator", "operator");
    run_command(kdc.build_command("bin/kinit").arg("-kt").arg(kdc.get_keytab_path("operator")).arg("operator"))
        .assert_success();
}

#[test]
fn spnego() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(&hadoop.with_emr_java());
        let kdc = Kdc::start(&cluster);
        kdc.require_spnego();
        cluster.use_gate("centralized");
        cluster.set_env("RUST_LOG", "trace");
        // The probe's driver with no label can then be scheduled, so the probe does not wait for its timeout.
        cluster.set_queue_property("root.default-node-label-expression", "TASK");
        cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_hostname(1));
        cluster.start_rm_until_logged(1, ACTIVE_LOG_MESSAGE);
        assert_eq!(
            cluster.get_rm_client(1).send_request("GET", "/ws/v1/cluster/info?user.name=yarn", "").unwrap().0,
            401
        );

        let node = cluster.create_node(4, "spot");
        node.write_config("interval = '300ms'");
        node.set_yarn_property("yarn.resourcemanager.webapp.address", format!("{}:8088", cluster.get_address(1)));
        the_gate_writes_with_the_keytab(&cluster, &node);
        node.start_agent();
        node.wait_until_healthy();
        the_agent_authenticates_again_after_a_restart(&cluster, &node);
        no_credential_is_printed(&node);
        node.stop_agent(Signal::SIGTERM);
        rest_commands_use_the_callers_ticket(&kdc, &node);
        the_probe_runs_with_the_callers_ticket(&node);
    });
}

fn the_gate_writes_with_the_keytab(cluster: &TestCluster, node: &TestNode) {
    node.start_node_manager();
    wait_until("the gate's write", || has_logged_label(cluster, "rm1", node, 1));
}

fn the_agent_authenticates_again_after_a_restart(cluster: &TestCluster, node: &TestNode) {
    cluster.stop_process("rm1", Signal::SIGKILL);
    cluster.erase_label_store(1);
    cluster.start_rm_until_logged(1, ACTIVE_LOG_MESSAGE);
    wait_until("the agent's write, with an expired cookie", || has_logged_label(cluster, "rm1", node, 2));
    node.wait_until_healthy();
    assert!(!cluster.read_log("rm1").contains("AdminService\t"), "every write went by REST");
}

fn no_credential_is_printed(node: &TestNode) {
    let output = node.read_agent_log() + &node.get_status().to_string();
    assert!(!output.contains("Negotiate ") && !output.contains("hadoop.auth") && !output.contains("secret"));
}

/// An operator's account cannot read the keytab.
fn rest_commands_use_the_callers_ticket(kdc: &Kdc, node: &TestNode) {
    node.set_yarn_property("yarn.nodemanager.keytab", "/nonexistent");
    node.set_yarn_property("yarn.resourcemanager.keytab", "/nonexistent");
    node.install_hadoop();
    node.run_cli(&["status"]).assert_exit_code(1).assert_contains("kinit");
    run_kinit_as_operator(kdc);
    assert_eq!(node.get_status()["seen"], "TASK");
    node.run_cli(&["nodes", "--no-ec2"]).assert_success().assert_contains(&node.id);
    node.run_cli(&["apps"]).assert_success().assert_contains("TASK");
}

fn the_probe_runs_with_the_callers_ticket(node: &TestNode) {
    let probe = node.run_doctor(&["--probe"])["probe"].take();
    assert_eq!(probe["nodes"][0]["provider"], "ours", "{probe:#}");
    let on_task = probe["drivers"].as_array().unwrap().iter().find(|driver| driver["asked"] == "TASK");
    assert_eq!(on_task.unwrap()["outcome"], "passed", "{probe:#}");
    assert_eq!(node.run_cli(&["apps", "--json"]).assert_success().parse_json()["apps"], serde_json::json!([]));
}

#[test]
fn a_read_whose_response_is_lost_is_retried_with_a_new_token() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let kdc = Kdc::start(&cluster);
    kdc.require_spnego();
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_hostname(1));
    cluster.start_rm_until_logged(1, ACTIVE_LOG_MESSAGE);
    let (rm, is_first_request) = (cluster.get_rm_client(1), AtomicBool::new(true));
    let lossy_proxy = MockServer::start(&format!("{}:18088", cluster.get_address(1)), move |request| {
        if !request.headers.contains_key("authorization") {
            return build_challenge();
        }
        let response = rm.forward_request(request);
        if is_first_request.swap(false, Ordering::SeqCst) { HttpResponse::Close } else { response }
    });
    let node = cluster.create_node(4, "spot");
    node.install_hadoop();
    assert_eq!(
        node.run_cli(&["status", "--json", "--rm", &lossy_proxy.get_url()]).parse_json()["resource_manager"],
        lossy_proxy.get_url()
    );
}

#[test]
fn failover() {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.use_high_availability(2);
    let kdc = Kdc::start(&cluster);
    kdc.require_spnego();
    cluster.start_rm_until_logged(1, ACTIVE_LOG_MESSAGE);
    let node = cluster.create_node(4, "spot");
    node.install_hadoop();
    node.start_agent();
    kdc.set_rm_keytab(2);
    cluster.start_rm_until_logged(2, "Transitioned to standby state");
    spnego_follows_a_failover(&cluster, &node);
    node.stop_agent(Signal::SIGTERM);
    rpc_uses_the_principal_of_the_active_resource_manager(&cluster, &node);
}

fn spnego_follows_a_failover(cluster: &TestCluster, node: &TestNode) {
    wait_until("the first write", || has_logged_label(cluster, "rm1", node, 1));
    cluster.stop_process("rm1", Signal::SIGTERM);
    wait_until("the write on the new active", || has_logged_label(cluster, "rm2", node, 1));
}

fn rpc_uses_the_principal_of_the_active_resource_manager(cluster: &TestCluster, node: &TestNode) {
    node.set_yarn_property("yarn.resourcemanager.webapp.address.rm2", "0.0.0.0:9");
    node.install_hadoop();
    assert_eq!(node.get_status()["resource_manager"], format!("rpc://{}:8032", cluster.get_hostname(2)));
}

#[test]
fn rpc_without_spnego() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(&hadoop.with_emr_java());
        let kdc = Kdc::start(&cluster);
        cluster.set_property("core-site", "hadoop.rpc.protection", "authentication,integrity,privacy");
        cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_hostname(1));
        cluster.use_gate("centralized");
        cluster.require_web_authentication();
        cluster.remove_web_authentication();
        let rm = cluster.start_rm();
        let node = cluster.create_node(4, "spot");
        node.set_yarn_property("yarn.resourcemanager.keytab", "/nonexistent");
        the_gate_writes_over_rpc(&rm, &node);
        cluster.require_web_authentication();
        rpc_works_at_each_protection_level(&cluster, &rm, &node);
        rpc_commands_use_the_callers_ticket(&kdc, &node);
    });
}

fn the_gate_writes_over_rpc(rm: &RestClient, node: &TestNode) {
    node.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&node.id), "TASK");
}

/// The server offers all three levels, and the client accepts only the one in its configuration.
fn rpc_works_at_each_protection_level(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    node.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_address(1));
    for protection in ["authentication", "integrity", "privacy"] {
        node.set_yarn_property("hadoop.rpc.protection", protection);
        node.install_hadoop();
        node.write_config(&format!("[[rule]]\nlabel = '{protection}'"));
        node.start_agent();
        rm.wait_for_label(&node.id, protection);
        node.wait_until_healthy();
        node.run_cli(&["nodes", "--no-ec2"]).assert_success().assert_contains(protection);
        node.stop_agent(Signal::SIGTERM);
    }
}

/// An operator's account cannot read the keytab.
fn rpc_commands_use_the_callers_ticket(kdc: &Kdc, node: &TestNode) {
    node.set_yarn_property("yarn.nodemanager.keytab", "/nonexistent");
    node.install_hadoop();
    node.run_cli(&["status"]).assert_exit_code(1).assert_contains("over RPC").assert_contains("kinit");
    run_kinit_as_operator(kdc);
    assert_eq!(node.get_status()["seen"], "privacy");
    node.run_cli(&["apps"]).assert_success().assert_contains("privacy");
}

#[test]
fn hung_kdc() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let kdc = Kdc::start(&cluster);
    cluster.set_yarn_property("yarn.resourcemanager.hostname", cluster.get_hostname(1));
    let rm = cluster.start_rm();
    cluster.send_signal("kdc", Signal::SIGSTOP);
    let node = cluster.create_node(4, "on-demand");
    node.write_config("interval = '100ms'\ngate_timeout = '2s'");
    node.install_hadoop();
    the_gate_does_not_wait_for_the_kdc(&node);
    the_agent_blocks_at_most_one_thread_on_the_kdc(&kdc, &node);
    the_agent_recovers_when_the_kdc_resumes(&cluster, &rm, &node);
}

fn the_gate_does_not_wait_for_the_kdc(node: &TestNode) {
    let gate = node.run_cli(&["partition"]).assert_success().assert_contains("unconfirmed");
    assert!(gate.elapsed < Duration::from_secs(8), "the gate waited for the KDC: {:?}", gate.elapsed);
}

fn the_agent_blocks_at_most_one_thread_on_the_kdc(kdc: &Kdc, node: &TestNode) {
    node.start_agent();
    assert!(
        node.wait_for_problem("authentication")["message"].to_string().contains("the request to the KDC timed out")
    );
    // Each thread that waits for the KDC holds a connection to it.
    let list_connections = || {
        run_command(Command::new("ss").args(["-Htn", "state", "established", "dst", &kdc.get_address()]))
            .assert_success()
    };
    assert_holds_for(Duration::from_secs(2), "at most one connection", || {
        list_connections().stdout.lines().count() <= 1
    });
}

fn the_agent_recovers_when_the_kdc_resumes(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    cluster.send_signal("kdc", Signal::SIGCONT);
    wait_until("the label", || rm.get_stored_label(&node.id) == "CORE");
}

#[test]
fn a_missing_kerberos_library_is_reported() {
    let cluster = TestCluster::without_hadoop();
    let _rm = MockServer::start(&format!("{}:8088", cluster.get_address(1)), |_| build_challenge());
    let script = r#"mount --bind /dev/null "$(realpath /usr/lib/*/libgssapi_krb5.so.2)" && exec "$0" status"#;
    let node = cluster.create_node(4, "spot");
    run_command(
        node.prepare_command(Command::new("unshare")).args(["--mount", "sh", "-c", script]).arg(get_binary_path()),
    )
    .assert_exit_code(1)
    .assert_contains("Failed to load libgssapi");
}
