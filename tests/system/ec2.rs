//! The EC2 API, against moto.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::json;
use testbed::{Hadoop, HttpRequest, HttpResponse, MockServer, RestClient, TestCluster, TestNode, wait_until};

use crate::support::MotoServer;

const TAG_RULE_CONFIG: &str = "interval = '300ms'\n[[rule]]\ntags.team = 'm*'\nlabel = 'ML'";
const UNAUTHORIZED_RESPONSE: &str = "<Response><Errors><Error><Code>UnauthorizedOperation</Code>\
                      <Message>You are not authorized.</Message></Error></Errors></Response>";

#[test]
fn only_ec2_api_requests_use_the_http_proxy() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let moto = MotoServer::start(&cluster);
    let rm = cluster.start_rm();
    // The endpoint itself is closed, so only a request through the proxy succeeds.
    let proxy = RestClient::new(moto.url.clone()).start_recording_proxy();
    cluster.set_env("RUST_LOG", "trace");
    let tagged = "--tag-specifications ResourceType=instance,Tags=[{Key=team,Value=ml}]";
    for (host, market, tags, toml, label) in [
        (4, "spot", "", TAG_RULE_CONFIG, "TASK"),
        (5, "on-demand", "", "", "CORE"),
        (6, "spot", tagged, TAG_RULE_CONFIG, "ML"),
    ] {
        let node = cluster.create_node(host, market);
        node.write_config(toml);
        node.metadata.remove_value("instance-life-cycle");
        node.metadata.set_value("instance-id", &moto.launch_instance(&cluster.get_address(host), market, tags));
        MotoServer::attach_role(&node);
        node.start_agent_with(node.build_command(&["run"]).env("HTTP_PROXY", proxy.get_url()));
        wait_until(label, || rm.get_stored_label(&node.id) == label);
        assert!(node.get_status()["facts"].as_object().unwrap().values().all(|fact| fact["source"] == "ec2"));
        assert!(!node.read_agent_log().contains("secret") && !node.read_agent_log().contains("ROLEKEY"));
    }
    let requests = proxy.take_requests();
    assert!(requests.iter().all(|request| request.body.contains("Action=DescribeInstances")
        && request.headers["authorization"].contains("ROLEKEY")));
}

#[test]
fn unauthorized_api() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let moto = MotoServer::start(&cluster);
    let rm = cluster.start_rm();
    let is_allowed = Arc::new(AtomicBool::new(false));
    let (permission, moto_client) = (is_allowed.clone(), RestClient::new(moto.url.clone()));
    let api = MockServer::start("127.0.0.1:0", move |request| match permission.load(Ordering::SeqCst) {
        true => moto_client.forward_request(request),
        false => HttpResponse::Status(403, UNAUTHORIZED_RESPONSE.to_owned()),
    });
    cluster.set_env("AWS_ENDPOINT_URL", api.get_url());
    let node = cluster.create_node(4, "spot");
    let id = moto.launch_instance(
        &cluster.get_address(4),
        "spot",
        "--tag-specifications ResourceType=instance,Tags=[{Key=team,Value=ml}]",
    );
    node.metadata.set_value("instance-id", &id);
    MotoServer::attach_role(&node);
    rules_without_tags_make_no_api_call(&node, &rm, &api);
    a_reload_that_needs_tags_keeps_the_label(&node, &rm);
    is_allowed.store(true, Ordering::SeqCst);
    the_reload_completes_once_the_api_is_authorized(&node, &rm);
}

fn rules_without_tags_make_no_api_call(node: &TestNode, rm: &RestClient, api: &MockServer) {
    node.start_agent();
    wait_until("the label", || rm.get_stored_label(&node.id) == "TASK");
    assert!(api.take_requests().is_empty());
}

fn a_reload_that_needs_tags_keeps_the_label(node: &TestNode, rm: &RestClient) {
    node.write_config(TAG_RULE_CONFIG);
    node.run_cli(&["relabel"])
        .assert_exit_code(1)
        .assert_contains("cannot determine the tags")
        .assert_contains("UnauthorizedOperation");
    assert_eq!(
        (rm.get_stored_label(&node.id), rm.list_labels()),
        ("TASK".to_owned(), vec!["CORE".to_owned(), "TASK".to_owned()])
    );
}

fn the_reload_completes_once_the_api_is_authorized(node: &TestNode, rm: &RestClient) {
    wait_until("the reload to take effect by itself", || rm.get_stored_label(&node.id) == "ML");
}

#[test]
fn an_endless_response_is_rejected() {
    let cluster = TestCluster::without_hadoop();
    let api = MockServer::start("127.0.0.1:0", |_| HttpResponse::Endless);
    cluster.set_env("AWS_ENDPOINT_URL", api.get_url());
    let node = cluster.create_node(4, "no such market");
    MotoServer::attach_role(&node);
    node.start_agent();
    wait_until("the size limit error", || node.read_agent_log().contains("length limit exceeded"));
}

#[test]
fn nodes_command() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let moto = MotoServer::start(&cluster);
    let rm = cluster.start_rm();
    // More nodes than one call's filter takes, of which the last two have instances.
    cluster.generate_load("nodes 0 250");
    let (spot, on_demand) = ("127.78.0.249", "127.78.0.250");
    let terminated_id = moto.launch_instance(spot, "on-demand", "");
    moto.run_aws(&format!("ec2 terminate-instances --instance-ids {terminated_id}"));
    let ids = [moto.launch_instance(spot, "spot", ""), moto.launch_instance(on_demand, "on-demand", "")];
    // One instance to a page, which EC2 may give whatever size is requested.
    let moto_client = RestClient::new(moto.url.clone());
    let api = MockServer::start("127.0.0.1:0", move |request| {
        moto_client.forward_request(&HttpRequest {
            body: request.body.replace("MaxResults=1000", "MaxResults=1"),
            ..request.clone()
        })
    });
    moto.get_environment().iter().for_each(|(name, value)| cluster.set_env(name, value));
    cluster.set_env("AWS_ENDPOINT_URL", api.get_url());
    let client = cluster.create_node(4, "spot");
    rm.add_labels(&["CORE", "TASK"]);
    let list_nodes = |labels: [&str; 2], has_config: bool, exit_code: i32| {
        [spot, on_demand].iter().zip(labels).for_each(|(host, label)| rm.set_label(&format!("{host}:8041"), label));
        let mut nodes = client.build_command(&["nodes", "--json", "--rm", &rm.url]);
        if !has_config {
            nodes.env_remove("EMR_LABELER_CONFIG");
        }
        let output = testbed::run_command(&mut nodes).assert_exit_code(exit_code);
        assert_eq!(output.stderr.contains("no configuration file"), !has_config);
        let listed = output.parse_json()["nodes"].as_array().unwrap().clone();
        let known = listed.iter().filter(|node| !node["market"].is_null());
        known
            .map(|node| json!([node["instance_id"], node["market"], node["expected"], node["verdict"]]))
            .collect::<Vec<_>>()
    };
    let build_expected_rows =
        |verdict: &str| [json!([ids[0], "spot", "TASK", verdict]), json!([ids[1], "on-demand", "CORE", verdict])];
    assert_eq!(list_nodes(["CORE", "TASK"], true, 1), build_expected_rows("wrong"), "swapped labels");
    calls_are_split_by_filter_size_then_paginated(&api.take_requests());
    assert_eq!(list_nodes(["TASK", "CORE"], true, 0), build_expected_rows("ok"), "correct labels");
    assert_eq!(
        list_nodes(["TASK", "CORE"], false, 0),
        build_expected_rows("ok"),
        "correct labels, with no configuration file"
    );
    assert!(
        list_nodes(["CORE", "TASK"], false, 0).iter().all(|row| row[3] == "unknown"),
        "the role preset may be in use"
    );
}

fn calls_are_split_by_filter_size_then_paginated(calls: &[HttpRequest]) {
    assert!(calls.iter().all(|call| call.body.matches(".Value.").count() < 200));
    let (later_pages, first_pages): (Vec<_>, Vec<_>) = calls.iter().partition(|call| call.body.contains("NextToken"));
    assert_eq!((first_pages.len(), later_pages.len()), (2, 1));
}
