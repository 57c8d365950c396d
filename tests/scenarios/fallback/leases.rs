//! What a lease survives, and what ends it.

use std::time::Duration;

use testbed::{Hadoop, Signal, TaskJob, assert_holds_for, get_finding, run_in_modes, wait_until};

use super::*;
use crate::{MODES, MODES_SWAPPED};

#[test]
fn a_lease_survives_a_crash_of_either_agent_but_ends_on_sigterm() {
    run_in_modes(MODES, |cluster, _| {
        let (primary, core) = (cluster.start_primary(CONFIG), start_core_node(cluster, 4, 6144));
        let rm = start_rm_with(cluster, &[&core]);
        // One of its executors waits for good, so the lease stays in demand.
        let job = TaskJob::new(2, 3072).start(cluster, &rm);
        assert_executor_starts(&rm, &job, &core);
        let (lease, change_count) = (core.wait_for_lease()["lent"].take(), cluster.count_label_changes(&core));
        primary.write_config("interval = '500ms'\nfallback_after = '1h'");
        for node in [&core, &primary] {
            node.stop_agent(Signal::SIGKILL);
            node.start_agent();
            assert_holds_for(Duration::from_secs(5), "no write", || cluster.count_label_changes(&core) == change_count);
        }
        assert_eq!(core.wait_for_lease()["lent"], lease);

        assert!(core.stop_agent(Signal::SIGTERM).success());
        assert_within(Duration::from_secs(5), "the node's own label", || rm.has_label(&core.id, "CORE"));
        // Its waiting executor would reserve the node.
        rm.kill_application(&job);
        core.start_agent();
        let starved = TaskJob::new(1, 1024).start(cluster, &rm);
        assert_executor_starts(&rm, &starved, &core);
    });
}

#[test]
fn a_lease_ends_60_seconds_after_its_coordinator() {
    run_in_modes(MODES_SWAPPED, |cluster, _| {
        let (primary, core) = (cluster.start_primary(CONFIG), start_core_node(cluster, 4, 4096));
        let rm = start_rm_with(cluster, &[&core]);
        let job = TaskJob::new(2, 2048).start(cluster, &rm);
        core.wait_for_lease();
        primary.stop_agent(Signal::SIGKILL);
        let stopped_at = std::time::Instant::now();
        assert_within(Duration::from_secs(65), "the lease's end", || rm.has_label(&core.id, "CORE"));
        assert!(stopped_at.elapsed() >= Duration::from_secs(45), "{:?}", stopped_at.elapsed());
        core.wait_until_healthy();
        let diagnosis = core.run_doctor(&[]);
        assert!(get_finding(&diagnosis, "fallback-unavailable", "warning").1.contains("systemctl start emr-labeler"));
        rm.kill_application(&job);
        rm.wait_for_zero_counters();
    });
}

#[test]
fn a_lease_survives_a_failover() {
    run_in_modes(MODES, |cluster, _| {
        cluster.set_yarn_property("yarn.resourcemanager.recovery.enabled", true);
        cluster.set_yarn_property(
            "yarn.resourcemanager.store.class",
            "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore",
        );
        cluster.use_high_availability(2);
        let (_first_primary, second_primary) = (cluster.start_primary(CONFIG), cluster.create_primary(2));
        // Only the lease itself can tell the second coordinator that the wait has been served.
        second_primary.write_config("interval = '500ms'\nfallback_after = '1h'");
        second_primary.start_agent();
        let cores = [4, 5].map(|host| start_core_node(cluster, host, 4096));
        let rm = start_rm_with(cluster, &[&cores[0], &cores[1]]);
        let standby = cluster.start_rm_on_host(2);
        let job = TaskJob::new(3, 2048).start(cluster, &rm);
        let [busy, idle] = order_by_master(&rm, &job, cores);
        assert_executor_starts(&rm, &job, &idle);
        let lease = idle.wait_for_lease()["lent"].take();

        cluster.stop_process("rm1", Signal::SIGTERM);
        standby.wait_for_label(&idle.id, "TASK");
        wait_until("a renewal by the second coordinator", || {
            let reply = second_primary.send_to_status_port("GET", &format!("/nodes/{}", idle.host));
            reply.is_some_and(|(_, body)| body.contains(r#""lease":{"label":"TASK""#))
        });
        assert_holds_for(LEASE_DELAY, "the lease", || standby.has_label(&idle.id, "TASK"));
        assert_eq!(idle.wait_for_lease()["lent"], lease);
        assert!(!busy.read_agent_log().contains("is lent"));
    });
}

#[test]
fn fallback_after_never_ends_a_lease() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let (primary, core) = (cluster.start_primary(CONFIG), start_core_node(&cluster, 4, 4096));
    core.write_config_with_metrics(CONFIG);
    let rm = start_rm_with(&cluster, &[&core]);
    core.run_cli(&["relabel"]).assert_success();
    TaskJob::new(1, 4096 - 1024).start(&cluster, &rm);
    core.wait_for_lease();
    let expected = [r#"emr_labeler_lent{reason="no_spot"} 1"#, r#"emr_labeler_loans_total{reason="no_spot"} 1"#];
    wait_until("the metrics", || expected.iter().all(|line| core.scrape_metrics().0.contains(line)));
    primary.write_config("fallback_after = 'never'");
    primary.run_cli(&["relabel"]).assert_success();
    assert_within(Duration::from_secs(10), "the strict split", || rm.has_label(&core.id, "CORE"));
}
