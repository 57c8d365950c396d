//! RPC replaces REST while the ResourceManager's web port is unusable.

use serde_json::{Value, json};
use testbed::{RestClient, Signal, TestCluster, TestNode, for_each_hadoop, list_check_ids, wait_until};

use crate::support::SHORT_INTERVAL_CONFIG;

fn format_rpc_address(cluster: &TestCluster, host: u8) -> String {
    format!("rpc://{}:8032", cluster.get_hostname(host))
}

/// Runs several listings, and removes the fields that change over time or that only REST provides.
fn collect_listings(client: &TestNode, app_id: &str) -> [Value; 6] {
    let commands: [&[&str]; 6] = [
        &["nodes", "--no-ec2"],
        &["apps"],
        &["apps", "--queue", "root"],
        &["apps", "--user", "nobody"],
        &["apps", "--state", "killed"],
        &["apps", app_id],
    ];
    commands.map(|command| {
        let mut listing = client.run_cli(&[command, &["--json"]].concat()).assert_success().parse_json();
        for app in listing["apps"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            assert!(app.remove("age_seconds").unwrap().as_u64().unwrap() < 600);
            app.remove("use_by_label");
            app.remove("waiting");
            if app["state"] != "KILLED" {
                app.remove("diagnostics");
            }
        }
        // The notes contain the client's file paths.
        listing["notes"].take();
        for section in ["nodes", "labels", "markets"] {
            let rows: Vec<&mut Value> = match &mut listing[section] {
                Value::Array(rows) => rows.iter_mut().collect(),
                Value::Object(rows) => rows.values_mut().collect(),
                _ => Vec::new(),
            };
            rows.into_iter().for_each(|row| _ = row["measured"].take());
        }
        listing
    })
}

#[test]
fn rpc_in_centralized_mode() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        cluster.set_yarn_property("yarn.acl.enable", true);
        cluster.set_yarn_property("yarn.admin.acl", "yarn");
        cluster.set_yarn_property("yarn.node-labels.am.default-node-label-expression", "CORE");
        cluster.use_gate("centralized");
        cluster.require_web_authentication();
        let rm = cluster.start_rm();

        let node_without_hadoop = cluster.create_node(5, "spot");
        assert_agent_needs_only_emrs_address(&node_without_hadoop, &rm);
        node_without_hadoop.run_cli(&["nodes", "--no-ec2", "--rm", &rm.url]).assert_exit_code(1).assert_contains("401");

        let node = cluster.create_node(4, "on-demand");
        node.write_config(SHORT_INTERVAL_CONFIG);
        assert_gate_replaces_a_stale_label(&node, &rm);
        assert_agent_restores_a_changed_label(&cluster, &node, &rm);

        let app_id = submit_applications(&rm);
        let rpc_listings = assert_commands_list_the_applications(&node, &app_id);
        assert_doctor_skips_only_the_checks_that_need_rest(&node);

        cluster.remove_web_authentication();
        node.wait_for_status("the return to REST", |status| status["resource_manager"] == rm.url.as_str());
        assert_rest_gives_the_same_listings(&cluster, &app_id, &rpc_listings);
        node.stop_agent(Signal::SIGTERM);

        assert_gate_bypasses_each_web_port_failure(&cluster, &rm);
        assert_initializing_resource_manager_gets_no_write(&cluster, &node_without_hadoop, &rm);
    });
}

fn assert_agent_needs_only_emrs_address(node: &TestNode, rm: &RestClient) {
    node.start_agent();
    node.wait_for_status("the label", |status| status["seen"] == "TASK");
    assert_eq!(rm.get_stored_label(&node.id), "TASK");
    assert_eq!(rm.list_labels(), ["CORE", "TASK"]);
    node.stop_agent(Signal::SIGTERM);
}

fn assert_gate_replaces_a_stale_label(node: &TestNode, rm: &RestClient) {
    rm.set_label(&node.id, "TASK");
    node.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&node.id), "CORE");
}

fn assert_agent_restores_a_changed_label(cluster: &TestCluster, node: &TestNode, rm: &RestClient) {
    node.start_agent();
    assert_eq!(node.wait_until_healthy()["resource_manager"], format_rpc_address(cluster, 1));
    rm.set_label(&node.id, "TASK");
    rm.wait_for_label(&node.id, "CORE");
}

/// Leaves one application allocated, one waiting and one killed. Returns the first one's id.
fn submit_applications(rm: &RestClient) -> String {
    let (allocated_app, _waiting_app, killed_app) =
        (rm.submit_application("CORE"), rm.submit_application("TASK"), rm.submit_application("TASK"));
    wait_until("the diagnostics", || {
        rm.get_application(&killed_app)["diagnostics"].to_string().contains("Application is")
    });
    rm.kill_application(&killed_app);
    wait_until("the applications' states", || {
        rm.get_application_master_host(&allocated_app).is_some() && rm.get_application(&killed_app)["state"] == "KILLED"
    });
    allocated_app
}

/// Returns the listings.
fn assert_commands_list_the_applications(node: &TestNode, app_id: &str) -> [Value; 6] {
    let listings = collect_listings(node, app_id);
    assert_eq!(listings[0]["nodes"][0]["masters"], 1);
    assert_eq!(listings[2]["apps"].as_array().unwrap().len(), 2);
    node.run_cli(&["apps", "application_1_0001"]).assert_exit_code(1).assert_contains("knows no");
    listings
}

fn assert_doctor_skips_only_the_checks_that_need_rest(node: &TestNode) {
    let diagnosis = node.run_doctor(&[]);
    assert_eq!(list_check_ids(&diagnosis, "error"), ["app-waiting"], "{diagnosis}");
    let skipped_checks: Vec<&Value> =
        diagnosis["not_run"].as_array().unwrap().iter().map(|entry| &entry["check"]).collect();
    assert_eq!(skipped_checks, ["mode-mismatch", "app-starved"]);
}

fn assert_rest_gives_the_same_listings(cluster: &TestCluster, app_id: &str, rpc_listings: &[Value]) {
    let rest_client = cluster.create_node(6, "spot");
    rest_client.set_yarn_property("yarn.resourcemanager.address", "127.0.0.1:9");
    rest_client.install_hadoop();
    for (rest_listing, rpc_listing) in collect_listings(&rest_client, app_id).iter().zip(rpc_listings) {
        assert_eq!(rest_listing, rpc_listing);
    }
}

/// The web port hangs, is closed, or needs a truststore that is missing.
fn assert_gate_bypasses_each_web_port_failure(cluster: &TestCluster, rm: &RestClient) {
    let assert_gate_writes_label = |host: u8, inject_fault: &dyn Fn(&TestNode)| {
        let node = cluster.create_node(host, "spot");
        inject_fault(&node);
        node.install_hadoop();
        node.run_cli(&["partition"]).assert_success();
        assert_eq!(rm.get_stored_label(&node.id), "TASK", "host {host}");
    };
    cluster.with_web_ports_hung(|| assert_gate_writes_label(7, &|_| {}));
    assert_gate_writes_label(8, &|node| node.close_rm_web_port());
    cluster.set_property("ssl-client", "ssl.client.truststore.location", "/nonexistent");
    assert_gate_writes_label(9, &|node| node.set_yarn_property("yarn.http.policy", "HTTPS_ONLY"));
}

/// Loading the label store would overwrite such a write.
fn assert_initializing_resource_manager_gets_no_write(cluster: &TestCluster, node: &TestNode, rm: &RestClient) {
    cluster.require_web_authentication();
    cluster.stop_process("rm1", Signal::SIGKILL);
    node.write_config(&format!("{SHORT_INTERVAL_CONFIG}[[rule]]\nlabel = 'CORE'"));
    let log_offset = cluster.read_log("rm1").len();
    cluster.with_rm_starting(|| {
        node.start_agent();
        assert!(node.wait_for_problem("rm_unavailable")["message"].to_string().contains("still starting"));
        assert!(!cluster.read_log("rm1")[log_offset..].contains("AdminService\t"));
    });
    wait_until("the label", || rm.get_stored_label(&node.id) == "CORE");
}

#[test]
fn rpc_in_distributed_mode_with_high_availability() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        cluster.use_gate("distributed");
        cluster.use_high_availability(2);
        cluster.require_web_authentication();
        let first_rm = cluster.start_rm();
        let node = cluster.create_node(4, "spot");
        node.write_config(SHORT_INTERVAL_CONFIG);
        node.start_node_manager();
        let second_rm = cluster.start_rm_on_host(2);
        assert_eq!(first_rm.wait_for_initial_label(&node.id), "TASK");
        node.start_agent();
        assert_eq!(node.wait_until_healthy()["seen"], "TASK");

        assert_standby_is_named(&cluster, &node);
        let node_without_hadoop = cluster.create_node(5, "spot");
        assert_rejected_write_reveals_the_mode(&node_without_hadoop);
        assert_label_survives_a_failover(&cluster, &node, &second_rm);
    });
}

fn assert_standby_is_named(cluster: &TestCluster, node: &TestNode) {
    node.run_cli(&["apps", "--rm", &format!("http://{}:8088", cluster.get_hostname(2))])
        .assert_exit_code(1)
        .assert_contains("a standby");
}

fn assert_rejected_write_reveals_the_mode(node: &TestNode) {
    node.start_agent();
    let status = node.wait_for_status("the mode", |status| status["mode"] == "distributed");
    assert_eq!(status["problems"], json!([]));
}

fn assert_label_survives_a_failover(cluster: &TestCluster, node: &TestNode, second_rm: &RestClient) {
    cluster.send_signal("rm1", Signal::SIGSTOP);
    wait_until("the election", || second_rm.is_active());
    node.run_cli(&["nodes", "--no-ec2"]).assert_success();
    wait_until("the labels", || second_rm.list_labels() == ["CORE", "TASK"]);
    cluster.stop_process("rm1", Signal::SIGKILL);
    second_rm.wait_for_label(&node.id, "TASK");
    node.wait_for_status("the new address", |status| status["resource_manager"] == format_rpc_address(cluster, 2));
}
