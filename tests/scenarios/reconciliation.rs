//! Promises 4 and 5: labels are restored, and a healthy agent writes and logs nothing.

use std::{
    fs,
    net::TcpListener,
    time::{Duration, Instant},
};

use serde_json::Value;
use testbed::{
    Hadoop, HttpRequest, MockServer, RestClient, Signal, TestCluster, TestNode, for_each_hadoop, wait_until,
};

use crate::support::{CHECK_INTERVAL, LONG_INTERVAL_CONFIG, SHORT_INTERVAL_CONFIG};

/// Starts the agent behind a proxy that records its requests to the ResourceManager.
fn start_recorded_agent(node: &TestNode, rm: &RestClient) -> MockServer {
    let recorder = rm.start_recording_proxy();
    node.start_agent_with(&mut node.build_command(&["run", "--rm", &recorder.get_url()]));
    recorder
}

/// Discards the recorded requests, and returns at least `min_count` new ones that match `filter`.
fn record_requests(recorder: &MockServer, min_count: usize, filter: impl Fn(&HttpRequest) -> bool) -> Vec<HttpRequest> {
    recorder.take_requests();
    let mut requests = Vec::new();
    wait_until(&format!("{min_count} requests"), || {
        requests.extend(recorder.take_requests().into_iter().filter(&filter));
        requests.len() >= min_count
    });
    requests
}

/// Allows for a jitter of 10%, and for a check at each end of the period.
fn compute_max_check_count(start_time: Instant, interval: Duration) -> usize {
    start_time.elapsed().div_duration_f64(interval.mul_f64(0.9)) as usize + 2
}

fn is_node_read(request: &HttpRequest, node: &TestNode) -> bool {
    request.method == "GET" && request.get_path() == format!("/ws/v1/cluster/nodes/{}", node.id)
}

#[test]
fn a_labelled_node_is_checked_once_a_second_until_it_registers() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let rm = cluster.start_rm();
    let node = cluster.create_node(4, "spot");
    node.write_config(LONG_INTERVAL_CONFIG);
    node.install_hadoop();
    let _node_manager_port = TcpListener::bind(&node.id).unwrap();
    let recorder = start_recorded_agent(&node, &rm);
    wait_until("the label", || rm.get_stored_label(&node.id) == "TASK");

    let start_time = Instant::now();
    let check_count = record_requests(&recorder, 4, |request| request.get_path() == "/ws/v1/cluster/info").len();
    let max_count = compute_max_check_count(start_time, Duration::from_secs(1));
    assert!(check_count <= max_count, "{check_count} checks in {:?}", start_time.elapsed());
}

#[test]
fn reconciliation_of_a_registered_node() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        let node = cluster.create_node(4, "spot");
        node.write_config_with_metrics(&format!("{SHORT_INTERVAL_CONFIG}log_format = 'json'"));
        node.start_node_manager();
        let rm = cluster.start_rm();
        let recorder = start_recorded_agent(&node, &rm);
        node.wait_until_healthy();

        assert_steady_state_is_one_read_per_interval(&node, &recorder);
        assert_changed_label_is_restored(&node, &rm, &recorder);
        assert_metrics_record_the_repairs(&node);
        assert_every_log_line_is_json(&node);
    });
}

fn assert_steady_state_is_one_read_per_interval(node: &TestNode, recorder: &MockServer) {
    let get_state_mtime = || fs::metadata(node.home.join("state/state.json")).unwrap().modified().unwrap();
    let (initial_log, initial_mtime, start_time) = (node.read_agent_log(), get_state_mtime(), Instant::now());
    node.metadata.server.take_requests();
    let requests = record_requests(recorder, 8, |_| true);
    assert!(requests.len() <= compute_max_check_count(start_time, CHECK_INTERVAL), "{requests:?}");
    assert!(requests.iter().all(|request| is_node_read(request, node)), "{requests:?}");
    let metadata_requests = node.metadata.server.take_requests();
    let is_notice_poll = |request: &HttpRequest| {
        ["/latest/api/token", "/latest/meta-data/spot/instance-action"].contains(&request.get_path())
    };
    assert!(metadata_requests.iter().all(is_notice_poll), "{metadata_requests:?}");
    assert_eq!(node.read_agent_log(), initial_log);
    assert_eq!(get_state_mtime(), initial_mtime, "the state file was rewritten");
}

fn assert_changed_label_is_restored(node: &TestNode, rm: &RestClient, recorder: &MockServer) {
    let host_wildcard_id = format!("{}:0", node.host);
    for (node_id, label) in [(&node.id, "CORE"), (&host_wildcard_id, "CORE"), (&node.id, "")] {
        rm.set_label(node_id, label);
        recorder.take_requests();
        wait_until("the label to be restored", || rm.has_label(&node.id, "TASK"));
        // The delay is counted in checks, since a loaded machine would inflate a duration.
        let requests = recorder.take_requests();
        let reads_before_write = requests.iter().take_while(|request| request.method == "GET");
        let read_count = reads_before_write.filter(|request| is_node_read(request, node)).count();
        assert!(read_count <= 3, "expected at most two checks and the repair's read: {requests:?}");
    }
}

fn assert_metrics_record_the_repairs(node: &TestNode) {
    let has_line = |line: &str| node.scrape_metrics().0.contains(line);
    wait_until("the first write and three repairs", || has_line("emr_labeler_writes_total{call=\"replace\"} 4"));
    wait_until("the last write to be read back", || has_line("emr_labeler_healthy 1"));
    let page = node.scrape_metrics().0;
    for line in ["label_wanted{label=\"TASK\"} 1", "label_seen{label=\"TASK\"} 1", "emr_labeler_healthy 1"] {
        assert!(page.contains(line), "{page}");
    }
    let get_value =
        |name: &str| page.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok()).unwrap();
    assert!(get_value("emr_labeler_mislabelled_seconds_total") > 0.0);
    assert!(get_value("emr_labeler_last_good_check_timestamp_seconds") > 1e9);
}

fn assert_every_log_line_is_json(node: &TestNode) {
    for line in node.read_agent_log().lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string());
    }
}

#[test]
fn a_worker_that_is_eligible_for_a_lease_reads_only_its_node() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let node = cluster.create_node(4, "on-demand");
    node.write_config(SHORT_INTERVAL_CONFIG);
    node.start_node_manager();
    let rm = cluster.start_rm();
    let recorder = start_recorded_agent(&node, &rm);
    node.wait_until_healthy();
    rm.submit_application("TASK");
    let requests = record_requests(&recorder, 16, |_| true);
    assert!(requests.iter().all(|request| is_node_read(request, &node)), "{requests:?}");
}

#[test]
fn resource_manager_outages() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        let node = cluster.create_node(4, "spot");
        node.write_config(SHORT_INTERVAL_CONFIG);
        node.start_node_manager();
        let rm = cluster.start_rm();
        node.start_agent();
        node.wait_until_healthy();

        assert_stored_label_is_not_rewritten(&cluster, &node, &rm);
        assert_lost_label_is_rewritten_immediately(&cluster, &node, &rm);
        assert_eq!(node.get_status()["last_error"]["kind"], "rm_unavailable");
    });
}

/// Asserts that the log has `expected_count` warnings, recoveries and label writes.
#[track_caller]
fn assert_log_counts(node: &TestNode, expected_count: usize) {
    let log = node.read_agent_log();
    for text in ["WARN", "recovered", "replaced the label"] {
        assert_eq!(log.matches(text).count(), expected_count, "{text:?} in:\n{log}");
    }
}

fn assert_stored_label_is_not_rewritten(cluster: &TestCluster, node: &TestNode, rm: &RestClient) {
    cluster.stop_process("rm1", Signal::SIGKILL);
    node.wait_for_problem("rm_unavailable");
    cluster.start_rm();
    node.wait_until_healthy();
    assert!(rm.has_label(&node.id, "TASK"));
    assert_log_counts(node, 1);
}

fn assert_lost_label_is_rewritten_immediately(cluster: &TestCluster, node: &TestNode, rm: &RestClient) {
    cluster.stop_process("rm1", Signal::SIGKILL);
    node.wait_for_problem("rm_unavailable");
    cluster.erase_label_store(1);
    node.write_config(LONG_INTERVAL_CONFIG);
    node.run_cli(&["relabel"]).assert_exit_code(1);
    cluster.start_rm();
    node.wait_until_healthy();
    assert!(rm.has_label(&node.id, "TASK"));
    assert_log_counts(node, 2);
}
