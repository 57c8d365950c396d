//! `apps --measure` over mock NodeManagers, compared with a bare download of the same responses.

use std::thread;

use serde_json::{Value, json};
use testbed::{HttpResponse, MockServer, RestClient, TestCluster};

use crate::measure::{
    format_duration, measure_median, measure_peak_memory_mib, print_header, time_action, time_command,
};

const NODE_COUNT: usize = 200;
const CONTAINERS_PER_NODE: usize = 20;
/// As many as the product reads at once.
const MAX_CONCURRENT_REQUESTS: usize = 32;

/// A JMX bean with the fields that are most of a real one's size. Each node has one container of each application.
fn build_bean(node: usize, app: usize) -> Value {
    let id = format!("container_1_{app:04}_01_{:06}", node + 1);
    let mut bean =
        json!({"name": format!("Hadoop:service=NodeManager,name=ContainerResource_{id}"), "tag.ContainerResource": id});
    for (metric, unit) in
        [("PMemUsageMBs", "MBs"), ("PCpuUsagePercent", "Percents"), ("MilliVcoreUsage", "MilliVcores")]
    {
        for statistic in ["Avg", "Stdev", "IMin", "IMax", "Min", "Max"] {
            bean[format!("{metric}{statistic}{unit}")] = 1234.5678.into();
        }
        for percentile in [50, 75, 90, 95, 99] {
            bean[format!("{metric}Histogram{percentile}thPercentile{unit}")] = 1234.into();
        }
        bean[format!("{metric}NumUsage")] = 100.into();
    }
    bean
}

pub fn run() {
    let start_node_manager = |node| {
        let beans: Vec<Value> = (0..CONTAINERS_PER_NODE).map(|app| build_bean(node, app)).collect();
        let body = serde_json::to_string_pretty(&json!({"beans": beans})).unwrap();
        MockServer::start("127.0.0.1:0", move |_| HttpResponse::ok(&body))
    };
    let node_managers: Vec<MockServer> = (0..NODE_COUNT).map(start_node_manager).collect();
    let describe_node = |server: &MockServer| json!({"id": server.address, "state": "RUNNING", "nodeHTTPAddress": server.address, "usedMemoryMB": 40_960});
    let nodes = json!({"nodes": {"node": node_managers.iter().map(describe_node).collect::<Vec<_>>()}}).to_string();
    let describe_app = |app| json!({"id": format!("application_1_{app:04}"), "state": "RUNNING", "startedTime": 1, "runningContainers": NODE_COUNT});
    let apps = json!({"apps": {"app": (0..CONTAINERS_PER_NODE).map(describe_app).collect::<Vec<_>>()}}).to_string();
    let rm = MockServer::start("127.0.0.1:0", move |request| match request.get_path().rsplit('/').next().unwrap() {
        "info" => HttpResponse::ok(json!({"clusterInfo": {"haState": "ACTIVE"}})),
        "apps" => HttpResponse::ok(&apps),
        _ => HttpResponse::ok(&nodes),
    });
    let cluster = TestCluster::without_hadoop();
    let client = cluster.create_node(4, "spot");
    let build_command = || client.build_command(&["apps", "--measure", "--rm", &rm.get_url()]);
    let used =
        &testbed::run_command(build_command().arg("--json")).assert_success().parse_json()["apps"][0]["measured"];
    assert_eq!([&used["memory_mb"], &used["partial"]], [&json!(1235 * NODE_COUNT), &json!(false)]);

    let (clients, rm_client): (Vec<RestClient>, _) =
        (node_managers.iter().map(|server| RestClient::new(server.get_url())).collect(), RestClient::new(rm.get_url()));
    let download = || {
        ["/info", "/nodes", "/apps"].iter().for_each(|path| _ = rm_client.send_request("GET", path, "").unwrap());
        thread::scope(|scope| {
            for chunk in clients.chunks(NODE_COUNT.div_ceil(MAX_CONCURRENT_REQUESTS)) {
                scope.spawn(|| chunk.iter().for_each(|client| _ = client.send_request("GET", "/jmx", "").unwrap()));
            }
        });
    };
    let (download_time, labeler_time) =
        (measure_median(11, || time_action(download)), measure_median(11, || time_command(&mut build_command(), 0)));
    print_header(&["Command", "Cluster", "emr-labeler", "Memory", "Bare download", "Times the download"]);
    println!(
        "| `apps --measure` | {NODE_COUNT} mock NodeManagers of {CONTAINERS_PER_NODE} containers | {} | {:.0} MiB | {} | {:.1} |",
        format_duration(labeler_time),
        measure_peak_memory_mib(&mut build_command()),
        format_duration(download_time),
        labeler_time.div_duration_f64(download_time)
    );
}
