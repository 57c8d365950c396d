//! The release's scrape configuration, alerts and dashboard, on real Prometheus over a real cluster.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::Value;
use testbed::{Hadoop, RestClient, Signal, TestCluster, fetch_tool, wait_until};

use crate::support::{MotoServer, unpack_release};

#[test]
fn shipped_prometheus_files() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (moto, rm) = (MotoServer::start(&cluster), cluster.start_rm());
    let nodes = [
        cluster.create_primary(1),
        cluster.create_node(4, "on-demand"),
        cluster.create_node(5, "spot"),
        cluster.create_node(6, "no such market"),
    ];
    let [_, core, spot, undecided] = &nodes;
    undecided.set_emr_info(serde_json::json!({"masterHost": cluster.get_address(8)}));
    for node in &nodes {
        node.write_config_with_metrics("interval = '300ms'\nfallback_after = 'never'");
        node.start_agent();
        let tags = "ResourceType=instance,Tags=[{Key=aws:elasticmapreduce:job-flow-id,Value=j-TEST}]";
        moto.launch_instance(
            &node.metadata.server.address.ip().to_string(),
            "on-demand",
            &format!("--tag-specifications {tags}"),
        );
    }
    [core, spot].iter().for_each(|node| node.start_node_manager());
    [core, spot].iter().for_each(|node| drop(node.wait_until_healthy()));
    rm.submit_application("TASK");
    cluster.start_container_holder(&rm, "large", 7, 0, "TASK");

    let release_directory = unpack_release(&cluster, "x86_64").with_file_name("");
    let read_release_file = |name: &str| fs::read_to_string(release_directory.join(name)).unwrap();
    let discovery = format!("port: 9464\n        endpoint: {}", moto.url);
    let settings = read_release_file("prometheus.yml").replace(": 30s", ": 1s").replace("port: 9464", &discovery);
    fs::write(release_directory.join("prometheus.yml"), settings).unwrap();
    let address = format!("{}:9090", cluster.get_address(9));
    let mut prometheus =
        cluster.prepare_command(Command::new(fetch_tool("prometheus").join("bin/prometheus")), &cluster.root);
    prometheus.envs(moto.get_environment()).args(["--web.listen-address", &address, "--config.file"]);
    cluster.start_process("prometheus", prometheus.arg(release_directory.join("prometheus.yml")));

    let api = RestClient::new(format!("http://{address}"));
    ec2_discovery_finds_every_node(&api);
    spot.stop_agent(Signal::SIGKILL);
    every_dashboard_panel_has_a_value(&api, &read_release_file("grafana-dashboard.json"));
    every_alert_is_raised(&api, &read_release_file("alerts.yml"));
}

/// The `data` of a response from Prometheus's HTTP API, which is null if the request failed.
fn get_data(api: &RestClient, target: &str) -> Value {
    let body = api.send_request("GET", &format!("/api/v1/{target}"), "").unwrap_or_default().1;
    serde_json::from_str::<Value>(&body).unwrap_or_default()["data"].take()
}

fn evaluate_query(api: &RestClient, expression: &str) -> Option<String> {
    let escaped: String = expression.replace("$cluster", "j-TEST").bytes().map(|byte| format!("%{byte:02X}")).collect();
    get_data(api, &format!("query?query={escaped}"))["result"][0]["value"][1].as_str().map(str::to_owned)
}

fn ec2_discovery_finds_every_node(api: &RestClient) {
    wait_until("every node", || evaluate_query(api, "count(emr_labeler_agent_info)").as_deref() == Some("4"));
    assert_eq!(get_data(api, "label/cluster/values?match[]=emr_labeler_agent_info")[0], "j-TEST");
}

fn every_dashboard_panel_has_a_value(api: &RestClient, dashboard: &str) {
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let expected = match panel["title"].as_str().unwrap() {
            "Drivers on Spot" | "Nodes with no agent" => Some("1"),
            "Nodes with a wrong label" | "Lent nodes" | "Waiting drivers" => Some("0"),
            "Waiting containers" => Some("2"),
            _ => None,
        };
        for expression in panel["targets"].as_array().unwrap().iter().map(|target| target["expr"].as_str().unwrap()) {
            wait_until(expression, || {
                evaluate_query(api, expression).is_some_and(|actual| expected.is_none_or(|expected| actual == expected))
            });
        }
    }
}

fn every_alert_is_raised(api: &RestClient, rules: &str) {
    let names: BTreeSet<&str> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert_eq!(names.len(), 5);
    wait_until("every alert", || {
        let raised = get_data(api, "alerts").to_string();
        names.iter().all(|name| raised.contains(name))
    });
}
