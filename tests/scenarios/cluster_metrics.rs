//! The coordinator's metrics for the whole cluster, by label.

use testbed::{Hadoop, RestClient, Signal, TestCluster, TestNode, assert_holds_for, for_each_hadoop, wait_until};

use crate::support::{CHECK_INTERVAL, SHORT_INTERVAL_CONFIG, submit_node_sized_application};

const MIB: f64 = 1024.0 * 1024.0;

#[test]
fn metrics_of_a_saturated_cluster() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        // The first lock installs the servlet filter, and must precede the daemons' start.
        cluster.require_web_authentication();
        cluster.remove_web_authentication();
        let (primary, on_demand, spot) =
            (cluster.create_primary(1), cluster.create_node(4, "on-demand"), cluster.create_node(5, "spot"));
        let rm = cluster.start_rm();
        for node in [&primary, &on_demand, &spot] {
            node.write_config_with_metrics(&format!("{SHORT_INTERVAL_CONFIG}fallback_after = 'never'"));
            node.start_agent();
        }
        [&on_demand, &spot].into_iter().for_each(TestNode::start_node_manager);
        [&on_demand, &spot].iter().for_each(|node| drop(node.wait_until_healthy()));
        // Five of the seven executors fit, and the second ApplicationMaster does not.
        let large_app = cluster.start_container_holder(&rm, "large", 7, 0, "TASK");
        submit_node_sized_application(&rm);

        assert_resources_are_exported_by_label(&primary);
        assert_worker_exports_only_its_node(&spot);
        assert_mislabelled_node_is_counted(&cluster, &primary, &spot, &rm);
        assert_node_without_agent_is_counted(&primary, &spot, &rm);
        rm.kill_application(&large_app);
        assert_application_master_on_spot_is_counted_once(&primary, &rm);
        assert_demand_is_omitted_without_rest(&cluster, &primary);
        assert_all_metrics_are_omitted_during_an_outage(&cluster, &primary);
    });
}

const NO_AGENT_SERIES: &str = r#"no_agent_nodes{label="TASK"}"#;

fn assert_resources_are_exported_by_label(primary: &TestNode) {
    primary.wait_for_cluster_metrics(&[
        (r#"nodes{label="CORE",market="on-demand",state="RUNNING"}"#, 1.0),
        (r#"nodes{label="TASK",market="spot",state="RUNNING"}"#, 1.0),
        (r#"total_memory_bytes{label="TASK"}"#, 8192.0 * MIB),
        (r#"allocated_memory_bytes{label="TASK"}"#, 5.0 * 1536.0 * MIB),
        (r#"allocated_vcores{label="TASK"}"#, 5.0),
        (r#"pending_memory_bytes{label="TASK"}"#, 2.0 * 1536.0 * MIB),
        (r#"pending_vcores{label="TASK"}"#, 2.0),
        (r#"waiting_containers{label="TASK"}"#, 2.0),
        (r#"waiting_masters{label="TASK"}"#, 0.0),
        (r#"waiting_masters{label="CORE"}"#, 1.0),
        (r#"pending_memory_bytes{label="CORE"}"#, 8192.0 * MIB),
        ("masters_on_spot_total", 0.0),
    ]);
    wait_until("measured usage", || {
        primary.scrape_metrics().get_cluster_metric(r#"measured_memory_bytes{label="CORE"}"#) > Some(MIB)
    });
    assert_eq!(primary.scrape_metrics().get_cluster_metric(NO_AGENT_SERIES), Some(0.0));
}

fn assert_worker_exports_only_its_node(spot: &TestNode) {
    let version = env!("CARGO_PKG_VERSION");
    assert!(spot.scrape_metrics().0.contains(&format!(r#"agent_info{{version="{version}",market="spot",rules=""#)));
    assert!(!spot.scrape_metrics().has_cluster_metrics());
}

/// Leaves the Spot node's agent suspended, so that it does not restore the label.
fn assert_mislabelled_node_is_counted(cluster: &TestCluster, primary: &TestNode, spot: &TestNode, rm: &RestClient) {
    cluster.send_signal(&spot.get_agent_name(), Signal::SIGSTOP);
    rm.set_label(&spot.id, "CORE");
    primary.wait_for_cluster_metrics(&[(r#"wrong_nodes{label="CORE"}"#, 1.0)]);
}

fn assert_node_without_agent_is_counted(primary: &TestNode, spot: &TestNode, rm: &RestClient) {
    spot.stop_agent(Signal::SIGKILL);
    rm.set_label(&spot.id, "TASK");
    primary.wait_for_cluster_metrics(&[(NO_AGENT_SERIES, 1.0)]);
}

fn assert_application_master_on_spot_is_counted_once(primary: &TestNode, rm: &RestClient) {
    let app_id = rm.submit_application("TASK");
    primary.wait_for_cluster_metrics(&[(NO_AGENT_SERIES, 1.0), ("masters_on_spot_total", 1.0)]);
    assert_holds_for(CHECK_INTERVAL * 8, "the count is 1", || {
        primary.scrape_metrics().get_cluster_metric("masters_on_spot_total") == Some(1.0)
    });
    assert_eq!(primary.read_agent_log().matches(&app_id).count(), 1);
}

fn assert_demand_is_omitted_without_rest(cluster: &TestCluster, primary: &TestNode) {
    cluster.require_web_authentication();
    wait_until("only the metrics that RPC provides", || {
        let page = primary.scrape_metrics();
        page.get_cluster_metric(r#"total_memory_bytes{label="TASK"}"#).is_some()
            && !page.0.contains("pending_memory_bytes{")
    });
}

fn assert_all_metrics_are_omitted_during_an_outage(cluster: &TestCluster, primary: &TestNode) {
    cluster.send_signal("rm1", Signal::SIGSTOP);
    wait_until("the cluster's metrics to be omitted", || !primary.scrape_metrics().has_cluster_metrics());
}

#[test]
fn only_the_primary_with_the_active_resource_manager_exports_cluster_metrics() {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.use_high_availability(3);
    let primaries = [1, 2, 3].map(|host| cluster.create_primary(host));
    cluster.start_rm();
    let standbys = [2, 3].map(|host| cluster.start_rm_on_host(host));
    for primary in &primaries {
        primary.write_config_with_metrics(SHORT_INTERVAL_CONFIG);
        primary.start_agent();
        primary.wait_until_healthy();
    }
    let find_exporters = || primaries.each_ref().map(|primary| primary.scrape_metrics().has_cluster_metrics());
    wait_until("the first primary to export", || find_exporters() == [true, false, false]);
    cluster.stop_process("rm1", Signal::SIGTERM);
    wait_until("the election", || standbys.iter().any(RestClient::is_active));
    wait_until("the elected primary to export", || {
        find_exporters() == [false, standbys[0].is_active(), standbys[1].is_active()]
    });
}
