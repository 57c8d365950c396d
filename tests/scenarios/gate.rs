//! Promises 1 to 3 with the gate, in both modes.

use std::{fs, net::TcpStream, thread};

use testbed::{
    Hadoop, MetadataFault, RestClient, Signal, TestCluster, TestNode, assert_holds_for, pair_hadoops_with_modes,
    wait_for, wait_until,
};

use crate::{
    MODES, MODES_SWAPPED,
    support::{
        CHECK_INTERVAL, INSTANCE_TYPE_RULE, NO_LABEL_RULE, SCHEDULING_DELAY, SHORT_INTERVAL_CONFIG, unregister_node,
    },
};

#[test]
fn the_first_label_is_correct_when_the_resource_manager_starts_late() {
    for (hadoop, mode) in pair_hadoops_with_modes(MODES) {
        let cluster = TestCluster::new(&hadoop);
        cluster.use_gate(mode);
        let (node_with_agent, node_without_agent) =
            (cluster.create_node(4, "spot"), cluster.create_node(5, "on-demand"));
        let nodes = [&node_with_agent, &node_without_agent];
        // On a loaded machine the ResourceManager may take longer than the default timeout to start.
        nodes.iter().for_each(|node| node.write_config("gate_timeout = '15m'"));
        node_with_agent.start_agent();
        nodes.into_iter().for_each(TestNode::start_node_manager);
        wait_until("the gate to start", || !node_without_agent.metadata.server.take_requests().is_empty());
        cluster.launch_rm(1);
        let rm = cluster.get_rm_client(1);
        let first_labels = thread::scope(|scope| {
            let watchers = nodes.map(|node| &node.id).map(|id| scope.spawn(|| rm.wait_for_initial_label(id)));
            watchers.map(|watcher| watcher.join().unwrap())
        });
        assert_eq!(first_labels, ["TASK", "CORE"], "{mode}");
        assert_eq!(node_with_agent.wait_until_healthy()["mode"], mode);
        node_without_agent
            .run_cli(&["status"])
            .assert_exit_code(1)
            .assert_contains("not running")
            .assert_contains("has label CORE");
    }
}

#[test]
fn successive_nodes_on_one_host() {
    for (hadoop, mode) in pair_hadoops_with_modes(MODES_SWAPPED) {
        let cluster = TestCluster::new(&hadoop);
        cluster.use_gate(mode);
        let rm = cluster.start_rm();
        let first_node = cluster.create_node(4, "on-demand");
        assert_gate_creates_labels_without_an_agent(&first_node, &rm, mode);
        assert_gate_replaces_the_predecessors_label(&cluster, &first_node, &rm, mode);
    }
}

fn assert_gate_creates_labels_without_an_agent(node: &TestNode, rm: &RestClient, mode: &str) {
    node.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&node.id), "CORE", "{mode}");
}

fn assert_gate_replaces_the_predecessors_label(
    cluster: &TestCluster,
    predecessor: &TestNode,
    rm: &RestClient,
    mode: &str,
) {
    // In distributed mode a node counts as running before its report can remove the label stored for its id.
    let no_label = if mode == "distributed" { "UNLABELLED" } else { "" };
    for (has_agent, config, expected_label) in
        [(false, NO_LABEL_RULE, no_label), (false, "", "TASK"), (true, NO_LABEL_RULE, no_label)]
    {
        unregister_node(cluster, rm, predecessor);
        let successor = cluster.create_node(4, "spot");
        successor.write_config(config);
        if has_agent {
            successor.start_agent();
        }
        successor.start_node_manager();
        assert_eq!(rm.wait_for_initial_label(&successor.id), expected_label, "{mode}");
    }
}

#[test]
fn metadata_outages() {
    for (hadoop, mode) in pair_hadoops_with_modes(MODES) {
        println!("on Hadoop {} in {mode} mode", hadoop.version);
        let cluster = TestCluster::new(&hadoop);
        cluster.use_gate(mode);
        let node = cluster.create_node(4, "on-demand");
        node.write_config(SHORT_INTERVAL_CONFIG);
        node.metadata.inject_fault(MetadataFault::Status(503));
        node.start_agent();
        node.start_node_manager();
        let rm = cluster.start_rm();
        assert_undecided_node_registers_as_pending(&node, &rm);
        assert_pending_node_runs_nothing_until_decided(&node, &rm);

        node.metadata.inject_fault(MetadataFault::Status(503));
        assert_label_survives_an_agent_restart(&node, &rm);
        assert_label_survives_the_loss_of_state(&node, &rm);
        assert_label_survives_a_restart_of_every_daemon(&cluster, &node, &rm);
        assert!(!node.read_agent_log().rsplit_once("decided label=CORE").unwrap().1.contains("PENDING"));
    }
}

fn assert_undecided_node_registers_as_pending(node: &TestNode, rm: &RestClient) {
    assert_eq!(rm.wait_for_initial_label(&node.id), "PENDING");
    assert_eq!(rm.list_labels(), ["CORE", "PENDING!", "TASK"]);
}

/// Ends the outage.
fn assert_pending_node_runs_nothing_until_decided(node: &TestNode, rm: &RestClient) {
    let app_ids = [rm.submit_application("CORE"), rm.submit_application("")];
    assert_holds_for(SCHEDULING_DELAY, "nothing runs", || {
        app_ids.iter().all(|app_id| rm.get_application_master_host(app_id).is_none())
    });
    node.run_cli(&["status"]).assert_exit_code(1).assert_contains("cannot determine the market").assert_contains("503");
    assert_eq!(node.run_cli(&["partition"]).assert_exit_code(1).stdout, "");

    node.metadata.clear_fault();
    wait_until("the decided label", || rm.has_label(&node.id, "CORE"));
    wait_for("the ApplicationMaster", || rm.get_application_master_host(&app_ids[0]));
}

#[track_caller]
fn assert_label_stays_core(node: &TestNode, rm: &RestClient) {
    assert_holds_for(CHECK_INTERVAL * 3, "the label is CORE", || rm.has_label(&node.id, "CORE"));
}

fn assert_label_survives_an_agent_restart(node: &TestNode, rm: &RestClient) {
    node.stop_agent(Signal::SIGKILL);
    assert_label_stays_core(node, rm);
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:CORE\n");
    node.start_agent();
    assert_label_stays_core(node, rm);
    node.wait_until_healthy();
}

/// Without its state, the agent behaves as if only the gate had decided the label.
fn assert_label_survives_the_loss_of_state(node: &TestNode, rm: &RestClient) {
    node.stop_agent(Signal::SIGKILL);
    fs::remove_dir_all(node.home.join("state")).unwrap();
    assert_label_stays_core(node, rm);
    node.start_agent();
    node.wait_for_status("the observed label", |status| status["seen"] == "CORE");
    assert_label_stays_core(node, rm);
}

fn assert_label_survives_a_restart_of_every_daemon(cluster: &TestCluster, node: &TestNode, rm: &RestClient) {
    cluster.stop_process("rm1", Signal::SIGKILL);
    node.wait_for_problem("rm_unavailable");
    node.stop_agent(Signal::SIGKILL);
    node.start_agent();
    node.wait_for_problem("rm_unavailable");
    cluster.stop_process(&node.get_node_manager_name(), Signal::SIGKILL);
    node.start_node_manager();
    cluster.start_rm();
    node.wait_for_status("the node to register", |status| status["registered"] == true);
    assert_label_stays_core(node, rm);
}

#[test]
fn an_undecided_node_released_by_gate_timeout_becomes_pending() {
    for mode in MODES {
        let cluster = TestCluster::new(&Hadoop::latest());
        cluster.use_gate(mode);
        let node = cluster.create_node(4, "on-demand");
        node.metadata.remove_value("instance-type");
        node.write_config(&format!("{SHORT_INTERVAL_CONFIG}gate_timeout = '100ms'\n{INSTANCE_TYPE_RULE}"));
        node.start_agent();
        node.start_node_manager();
        wait_until("the gate to time out", || TcpStream::connect(&node.id).is_ok());
        let rm = cluster.start_rm();
        wait_until("PENDING", || rm.has_label(&node.id, "PENDING"));

        if mode == "centralized" {
            assert_agent_adopts_only_a_label_from_the_gate(&node, &rm);
        }
        assert_agent_detects_a_dead_node_manager(&cluster, &node);
    }
}

fn assert_agent_adopts_only_a_label_from_the_gate(node: &TestNode, rm: &RestClient) {
    node.stop_agent(Signal::SIGKILL);
    rm.set_label(&node.id, "CORE");
    node.start_agent();
    wait_until("PENDING to be restored", || rm.has_label(&node.id, "PENDING"));
}

fn assert_agent_detects_a_dead_node_manager(cluster: &TestCluster, node: &TestNode) {
    cluster.stop_process(&node.get_node_manager_name(), Signal::SIGKILL);
    node.wait_for_status("the node to count as unregistered", |status| status["registered"] == false);
}

#[test]
fn the_classifications_of_release_0_1_1_still_work() {
    for (mode, fetch_interval_ms, resync_interval_ms) in
        [("centralized", -1, 86_400_000), ("distributed", 5_000, 30_000)]
    {
        let cluster = TestCluster::new(&Hadoop::latest());
        cluster.use_gate(mode);
        cluster.set_yarn_property("yarn.nodemanager.node-labels.provider.fetch-interval-ms", fetch_interval_ms);
        cluster.set_yarn_property("yarn.nodemanager.node-labels.provider.fetch-timeout-ms", 1_200_000);
        cluster.set_yarn_property("yarn.nodemanager.node-labels.resync-interval-ms", resync_interval_ms);
        cluster.set_queue_property("maximum-am-resource-percent", 1);
        let (_primary, node) = (cluster.start_primary("fallback_after = '0s'"), cluster.create_node(4, "on-demand"));
        node.start_agent();
        node.start_node_manager();
        let rm = cluster.start_rm();
        assert_eq!(rm.wait_for_initial_label(&node.id), "CORE", "{mode}");
        node.wait_until_healthy();
        let app_id = cluster.start_container_holder(&rm, "job", 1, 0, "TASK");
        wait_until("a lease", || rm.list_executor_hosts(&app_id).len() == 1);
    }
}
