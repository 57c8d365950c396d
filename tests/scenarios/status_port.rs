//! The status port: what it serves, and that no traffic on it delays labelling.

use std::{io::Write, net::TcpStream, time::Duration};

use serde_json::{Value, json};
use testbed::{
    Hadoop, HttpRequest, HttpResponse, MockServer, RestClient, Signal, TestCluster, TestNode, get_binary_path,
    get_finding, measure_idle_time_until, wait_for, wait_until,
};

use crate::support::SHORT_INTERVAL_CONFIG;

/// Starts an agent, and returns the first body of `/status` that has the instance's facts.
fn start_serving_agent(cluster: &TestCluster) -> (TestNode<'_>, String) {
    let node = cluster.create_node(4, "spot");
    node.write_config("# a secret comment\npreset = 'role'");
    node.start_agent();
    let body = wait_for("the status", || {
        Some(node.send_to_status_port("GET", "/status")?.1).filter(|body| body.contains("i-0"))
    });
    (node, body)
}

#[test]
fn the_status_describes_the_node() {
    let cluster = TestCluster::without_hadoop();
    let (_node, body) = start_serving_agent(&cluster);
    let status: Value = serde_json::from_str(&body).unwrap();
    let expected = json!({
        "version": env!("CARGO_PKG_VERSION"), "market": "spot", "role": "task", "instance_type": "m5.xlarge",
        "instance_id": "i-0123456789abcdef0", "label": "TASK", "lease": null, "spot_notice": null,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(status[key], *value, "{key}"));
}

#[test]
fn the_status_has_only_a_digest_of_the_config() {
    let cluster = TestCluster::without_hadoop();
    let (_node, body) = start_serving_agent(&cluster);
    let status: Value = serde_json::from_str(&body).unwrap();
    assert!(status["config_digest"].is_string() && !body.contains("secret") && !body.contains("preset"), "{body}");
}

#[test]
fn a_worker_rejects_every_other_request() {
    let cluster = TestCluster::without_hadoop();
    let (node, _) = start_serving_agent(&cluster);
    for (method, path, code) in [("POST", "/status", 405), ("GET", "/config", 404), ("GET", "/cluster", 503)] {
        assert_eq!(node.send_to_status_port(method, path).unwrap().0, code, "{method} {path}");
    }
}

#[test]
fn the_port_is_bound_only_to_the_nodes_address() {
    let cluster = TestCluster::without_hadoop();
    let (_node, _) = start_serving_agent(&cluster);
    assert!(TcpStream::connect((cluster.get_address(5), 9465)).is_err());
}

#[test]
fn a_reload_with_status_port_0_closes_the_port() {
    let cluster = TestCluster::without_hadoop();
    let (node, _) = start_serving_agent(&cluster);
    node.write_config("status_port = 0");
    cluster.send_signal(&node.get_agent_name(), Signal::SIGHUP);
    wait_until("the port to close", || node.send_to_status_port("GET", "/status").is_none());
}

#[test]
fn malformed_requests_do_not_block_the_agent() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (rm, node) = (cluster.start_rm(), cluster.create_node(4, "spot"));
    node.write_config(SHORT_INTERVAL_CONFIG);
    node.start_agent();
    wait_until("the label", || rm.get_stored_label(&node.id) == "TASK");
    let oversized_request = format!("GET /status HTTP/1.1\r\nX: {}", "x".repeat(100_000));
    let requests = [
        "",
        "GET /sta",
        "\0\u{ff}\r\n\r\n",
        "POST /status HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n",
        &oversized_request,
    ];
    let open_connection = |request: &&str| {
        let mut stream = TcpStream::connect((cluster.get_address(4), 9465)).unwrap();
        // The agent may close the connection first.
        _ = stream.write_all(request.as_bytes());
        stream
    };
    let _connections: Vec<TcpStream> = requests.iter().cycle().take(500).map(open_connection).collect();
    rm.set_label(&node.id, "CORE");
    assert!(
        measure_idle_time_until("the repair", || rm.get_stored_label(&node.id) == "TASK") <= Duration::from_secs(2)
    );
    assert_eq!(node.send_to_status_port("GET", "/status").unwrap().0, 200);
    assert!(cluster.count_open_files(&node.get_agent_name()) < 100);
}

#[test]
fn invalid_coordinator_replies_do_not_delay_labelling() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (rm, node) = (cluster.start_rm(), cluster.create_node(4, "spot"));
    rm.add_labels(&["CORE", "TASK"]);
    node.write_config(SHORT_INTERVAL_CONFIG);
    let replies: [fn(&HttpRequest) -> HttpResponse; 5] = [
        |_| HttpResponse::Hang,
        |_| HttpResponse::Stall,
        |_| HttpResponse::Endless,
        |_| HttpResponse::ok("<html>"),
        |_| HttpResponse::ok(json!({"is_decided": true, "lease": {"label": "CORE", "reason": "no_spot"}})),
    ];
    for reply in replies {
        let coordinator =
            wait_for("the port", || MockServer::try_start(&format!("{}:9465", cluster.get_address(1)), reply));
        rm.set_label(&node.id, "CORE");
        assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:TASK\n");
        node.start_agent();
        rm.set_label(&node.id, "CORE");
        assert!(
            measure_idle_time_until("the repair", || rm.get_stored_label(&node.id) == "TASK") <= Duration::from_secs(3)
        );
        assert!(coordinator.take_requests().len() >= 2);
        node.run_cli(&["nodes", "--rm", &rm.url]).assert_success();
        node.stop_agent(Signal::SIGTERM);
    }
}

#[test]
fn a_port_in_use_is_a_problem_that_does_not_stop_labelling() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (rm, node) = (cluster.start_rm(), cluster.create_node(4, "spot"));
    let conflicting_server = MockServer::start(&format!("{}:9465", cluster.get_address(4)), |_| HttpResponse::ok(""));
    node.start_agent();
    assert!(
        node.wait_for_problem("status_port")["message"]
            .to_string()
            .contains(&format!("{}:9465", cluster.get_address(4)))
    );
    wait_until("the label", || rm.get_stored_label(&node.id) == "TASK");
    node.run_cli(&["relabel"]).assert_success();
    drop(conflicting_server);
    node.wait_for_status("the port", |status| status["problems"] == json!([]));
}

#[test]
fn the_coordinator_also_listens_on_the_resource_managers_address() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (rm, primary) = (cluster.start_rm(), cluster.create_primary(9));
    primary.start_agent();
    let rm_address_client = RestClient::new(rm.url.replace(":8088", ":9465"));
    wait_until("the coordinator", || {
        rm_address_client.send_request("GET", "/cluster", "").is_some_and(|(code, _)| code == 200)
    });
    assert_eq!(primary.send_to_status_port("GET", "/cluster").unwrap().0, 200);
}

#[test]
fn over_rpc_alone_the_coordinator_reveals_a_changed_label_in_a_large_cluster() {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.require_web_authentication();
    let rm = cluster.start_rm();
    cluster.generate_load("nodes 0 2000");
    let (_primary, node) = (cluster.start_primary(""), cluster.start_worker(4, "spot", "task", 8192, ""));
    assert!(node.wait_until_healthy()["resource_manager"].as_str().unwrap().starts_with("rpc://"));
    rm.set_label(&node.id, "CORE");
    let elapsed = measure_idle_time_until("the repair", || rm.has_label(&node.id, "TASK"));
    assert!(elapsed <= Duration::from_secs(30), "{elapsed:?}");
}

#[test]
fn a_node_manager_with_the_attribute_provider_of_release_0_2_0_publishes_no_attribute() {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.use_gate("distributed");
    for (key, value) in [("", "script"), (".script.opts", "attributes"), (".fetch-interval-ms", "500")] {
        cluster.set_yarn_property(&format!("yarn.nodemanager.node-attributes.provider{key}"), value);
    }
    cluster.set_yarn_property("yarn.nodemanager.node-attributes.provider.script.path", get_binary_path().display());
    let (rm, node) = (cluster.start_rm(), cluster.start_worker(4, "spot", "task", 8192, ""));
    assert_eq!(rm.wait_for_initial_label(&node.id), "TASK");
    wait_until("several runs of the provider", || {
        cluster.read_log(&node.get_node_manager_name()).matches("'attributes'").count() > 4
    });
    assert!(!rm.get_json(&format!("nodes/{}", node.id)).to_string().contains("nm.yarn.io"));
    get_finding(&node.run_doctor(&[]), "attribute-provider", "warning");
}
