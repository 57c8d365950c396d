//! `gate_timeout` releases only a node that a stale label cannot harm.

use std::{net::TcpStream, time::Duration};

use testbed::{
    Hadoop, RestClient, Signal, TestCluster, TestNode, assert_holds_for, measure_idle_time_until,
    pair_hadoops_with_modes, wait_until,
};

use crate::{
    MODES,
    support::{SCHEDULING_DELAY, unregister_node},
};

const SHORT_TIMEOUT_CONFIG: &str = "gate_timeout = '1s'";
const PROVIDER_TIMEOUT_KEY: &str = "yarn.nodemanager.node-labels.provider.fetch-timeout-ms";
/// Longer than the provider timeout that the test sets.
const HOLD_DURATION: Duration = Duration::from_secs(4);
const MAX_RELEASE_DELAY: Duration = Duration::from_secs(5);
const HOLD_MESSAGE: &str = "holds the NodeManager past gate_timeout";

/// Leaves `CORE` stored for host 4, and returns an application whose ApplicationMaster waits for that label.
fn create_stale_label(cluster: &TestCluster, rm: &RestClient) -> String {
    let predecessor = cluster.create_node(4, "on-demand");
    predecessor.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&predecessor.id), "CORE");
    unregister_node(cluster, rm, &predecessor);
    assert_eq!(rm.get_stored_label(&predecessor.id), "CORE");
    rm.submit_application("CORE")
}

/// Pauses the ResourceManager, and starts a Spot node on host 4 whose gate has passed `gate_timeout`.
fn start_held_spot_node(cluster: &TestCluster) -> TestNode<'_> {
    cluster.send_signal("rm1", Signal::SIGSTOP);
    let spot = cluster.create_node(4, "spot");
    spot.write_config(SHORT_TIMEOUT_CONFIG);
    spot.start_node_manager();
    wait_until("the NodeManager's log to show the wait", || {
        cluster.read_log(&spot.get_node_manager_name()).contains(HOLD_MESSAGE)
    });
    spot
}

fn is_released(node: &TestNode) -> bool {
    TcpStream::connect(&node.id).is_ok()
}

#[test]
fn a_spot_node_waits_for_the_resource_manager_past_gate_timeout() {
    for (hadoop, mode) in pair_hadoops_with_modes(MODES) {
        let cluster = TestCluster::without_labels(&hadoop);
        cluster.apply_emr_config("", &["--mode", mode]);
        let rm = cluster.start_rm();
        let app_id = create_stale_label(&cluster, &rm);
        let spot = start_held_spot_node(&cluster);
        assert!(spot.wait_for_problem("gate_waiting")["message"].as_str().unwrap().contains(":8088"));
        assert_holds_for(SCHEDULING_DELAY, "the gate blocks", || !is_released(&spot));

        cluster.send_signal("rm1", Signal::SIGCONT);
        let delay = measure_idle_time_until("the release", || is_released(&spot));
        assert!(delay <= MAX_RELEASE_DELAY, "{mode}: {delay:?}");
        assert_eq!(rm.wait_for_initial_label(&spot.id), "TASK", "{mode}");
        assert_holds_for(SCHEDULING_DELAY, "no ApplicationMaster runs on Spot", || {
            rm.get_application_master_host(&app_id).is_none()
        });
    }
}

#[test]
fn the_providers_timeout_does_not_release_a_spot_node() {
    for (hadoop, mode) in pair_hadoops_with_modes(MODES) {
        let cluster = TestCluster::new(&hadoop);
        cluster.use_gate(mode);
        let rm = cluster.start_rm();
        let app_id = create_stale_label(&cluster, &rm);
        cluster.set_yarn_property(PROVIDER_TIMEOUT_KEY, 1500);
        let spot = start_held_spot_node(&cluster);
        assert_holds_for(HOLD_DURATION, "the gate blocks", || !is_released(&spot));

        cluster.send_signal("rm1", Signal::SIGCONT);
        if mode == "distributed" {
            let advises_restart = |status: &serde_json::Value| status.to_string().contains("restart the NodeManager");
            spot.wait_for_status("the restart advice", advises_restart);
            assert!(!is_released(&spot));
            cluster.stop_process(&spot.get_node_manager_name(), Signal::SIGKILL);
            spot.wait_for_status("the orphaned gate's exit", |status| !advises_restart(status));
            cluster.set_yarn_property(PROVIDER_TIMEOUT_KEY, 0);
            spot.start_node_manager();
        }
        assert_eq!(rm.wait_for_initial_label(&spot.id), "TASK", "{mode}");
        assert_holds_for(SCHEDULING_DELAY, "no ApplicationMaster runs on Spot", || {
            rm.get_application_master_host(&app_id).is_none()
        });
    }
}

#[test]
fn an_on_demand_node_is_released_even_if_its_rules_never_read_the_market() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    let node = cluster.create_node(4, "on-demand");
    node.write_config(&format!("{SHORT_TIMEOUT_CONFIG}\npreset = 'role'"));
    node.install_hadoop();
    assert_eq!(
        node.run_cli(&["partition"]).assert_success().assert_contains("unconfirmed").stdout,
        "NODE_PARTITION:TASK\n"
    );
}

#[test]
fn a_node_of_unknown_market_is_held_like_a_spot_node() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "no such market");
    node.write_config(SHORT_TIMEOUT_CONFIG);
    cluster.start_process("gate", &mut node.build_command(&["partition"]));
    wait_until("the gate to log its wait", || cluster.read_log("gate").contains(HOLD_MESSAGE));
    assert_holds_for(SCHEDULING_DELAY, "the gate blocks", || cluster.get_exit_status("gate").is_none());
}
