//! High availability, with a real ZooKeeper and a label store on each ResourceManager.

use std::time::Duration;

use testbed::{RestClient, Signal, TestCluster, TestNode, for_each_hadoop, measure_idle_time_until, wait_until};

/// How long a newly active ResourceManager allocates nothing.
const RECOVERY_SCHEDULING_DELAY: Duration = Duration::from_secs(10);

#[test]
fn centralized_labels_are_restored_before_scheduling_resumes() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        cluster.use_high_availability(2);
        let node = cluster.create_node(4, "spot");
        node.start_agent();
        let first_rm = cluster.start_rm();
        node.start_node_manager();
        let second_rm = cluster.start_rm_on_host(2);
        node.wait_until_healthy();

        assert_hung_first_rm_does_not_delay_the_label(&cluster, &node, &second_rm);
        assert_stale_label_store_is_repaired(&cluster, &node, &first_rm);
    });
}

fn assert_hung_first_rm_does_not_delay_the_label(cluster: &TestCluster, node: &TestNode, second_rm: &RestClient) {
    cluster.send_signal("rm1", Signal::SIGSTOP);
    wait_until("the election", || second_rm.is_active());
    let elapsed = measure_idle_time_until("the label", || second_rm.get_stored_label(&node.id) == "TASK");
    assert!(elapsed < RECOVERY_SCHEDULING_DELAY, "{elapsed:?}");
    assert_eq!(second_rm.list_labels(), ["CORE", "TASK"]);
}

fn assert_stale_label_store_is_repaired(cluster: &TestCluster, node: &TestNode, first_rm: &RestClient) {
    // The label changes while the first ResourceManager is down.
    cluster.stop_process("rm1", Signal::SIGKILL);
    node.write_config("preset = 'market'");
    node.run_cli(&["relabel"]).assert_success();
    cluster.start_rm_on_host(1);
    cluster.stop_process("rm2", Signal::SIGTERM);
    wait_until("the election", || first_rm.is_active());
    let elapsed = measure_idle_time_until("the stale store's repair", || first_rm.get_stored_label(&node.id) == "SPOT");
    assert!(elapsed < RECOVERY_SCHEDULING_DELAY, "{elapsed:?}");
    wait_until("the node to register", || first_rm.has_label(&node.id, "SPOT"));
}

#[test]
fn failover_in_distributed_mode() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        cluster.use_gate("distributed");
        cluster.use_high_availability(2);
        let node = cluster.create_node(4, "spot");
        node.start_agent();
        node.start_node_manager();
        cluster.start_rm();
        let second_rm = cluster.start_rm_on_host(2);
        node.wait_until_healthy();

        cluster.stop_process("rm1", Signal::SIGTERM);
        assert_label_is_restored_by_the_next_resync(&node, &second_rm);
        assert_commands_use_only_the_active_rm(&node, &cluster.start_rm_on_host(1));
    });
}

fn assert_label_is_restored_by_the_next_resync(node: &TestNode, active_rm: &RestClient) {
    node.wait_for_reregistration(active_rm);
    let elapsed = measure_idle_time_until("the label", || active_rm.has_label(&node.id, "TASK"));
    let (check_seconds, resync_seconds, heartbeat_seconds) = (5.5, 2.0, 2.0);
    assert!(elapsed.as_secs_f64() < check_seconds + resync_seconds + heartbeat_seconds, "{elapsed:?}");
}

fn assert_commands_use_only_the_active_rm(node: &TestNode, standby_rm: &RestClient) {
    node.run_cli(&["nodes", "--no-ec2"]).assert_success().assert_contains(&node.id);
    node.run_cli(&["status", "--rm", &standby_rm.url, "--state-dir", "/nonexistent"])
        .assert_exit_code(1)
        .assert_contains("STANDBY");
}
