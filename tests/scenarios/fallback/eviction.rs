//! Once Spot is back, executors on an on-demand node keep no master waiting.

use std::time::Duration;

use testbed::{TaskJob, assert_holds_for, run_in_modes, wait_for, wait_until};

use super::*;
use crate::{MODES, MODES_SWAPPED};

const MIB: f64 = 1024.0 * 1024.0;

/// Fills `core` with a master and three executors that fit no Spot node, and then brings a Spot node that they fit.
fn fill_core_node<'a>(cluster: &'a TestCluster, rm: &RestClient, core: &TestNode) -> (String, TestNode<'a>) {
    let job = TaskJob::new(3, 2048).start(cluster, rm);
    assert_executor_starts(rm, &job, core);
    wait_until("every executor", || rm.count_executors(&job, core) == 3);
    let spot = start_spot_node(cluster, 6, 8192);
    rm.wait_for_label(&spot.id, "TASK");
    (job, spot)
}

#[test]
fn the_newest_executor_is_evicted_for_a_waiting_master() {
    run_in_modes(MODES, |cluster, mode| {
        // Eviction also works over RPC alone.
        cluster.require_web_authentication();
        cluster.remove_web_authentication();
        let (primary, core, small) =
            (cluster.create_primary(1), start_core_node(cluster, 4, 7168), start_spot_node(cluster, 5, 1024));
        primary.write_config_with_metrics(CONFIG);
        primary.start_agent();
        let rm = start_rm_with(cluster, &[&core, &small]);
        let (job, spot) = fill_core_node(cluster, &rm, &core);
        assert_within(Duration::from_secs(30), "the lease's end", || rm.has_label(&core.id, "CORE"));
        let mut containers = rm.list_containers(&job);
        containers.sort();

        let waiting =
            rm.try_submit_application("CORE", &serde_json::json!({"resource": {"memory": 2048, "vCores": 1}})).unwrap();
        primary.wait_for_cluster_metrics(&[
            (r#"waiting_masters{label="CORE"}"#, 1.0),
            (r#"borrowed_memory_bytes{label="TASK"}"#, 3.0 * 2048.0 * MIB),
        ]);
        if mode == "distributed" {
            cluster.require_web_authentication();
        }
        assert_within(Duration::from_secs(60), "the waiting master", || {
            rm.get_application_master_host(&waiting).is_some()
        });
        wait_until("the executor's replacement", || rm.count_executors(&job, &spot) == 1);
        let remaining = rm.list_containers(&job);
        assert_eq!(
            containers.iter().map(|container| remaining.contains(container)).collect::<Vec<_>>(),
            [true, true, true, false]
        );
        assert_eq!(cluster.count_signals(), 1);
        [job, waiting].iter().for_each(|application| rm.kill_application(application));
        rm.wait_for_zero_counters();
    });
}

#[test]
fn nothing_is_signalled_without_fallback_eviction() {
    run_in_modes(MODES_SWAPPED, |cluster, _| {
        let (primary, core) =
            (cluster.start_primary(&format!("{CONFIG}fallback_eviction = false")), start_core_node(cluster, 4, 7168));
        let rm = start_rm_with(cluster, &[&core]);
        let _running = fill_core_node(cluster, &rm, &core);
        let waiting = rm.submit_application("CORE");
        assert_holds_for(Duration::from_secs(36), "the master waits", || {
            std::thread::sleep(Duration::from_millis(500));
            rm.get_application_master_host(&waiting).is_none()
        });
        assert_eq!(cluster.count_signals(), 0);
        primary.write_config(CONFIG);
        primary.run_cli(&["relabel"]).assert_success();
        wait_for("the waiting master", || rm.get_application_master_host(&waiting));
    });
}
