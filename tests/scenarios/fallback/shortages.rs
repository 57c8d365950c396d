//! What counts as a shortage.

use std::{fs, time::Duration};

use serde_json::json;
use testbed::{TaskJob, assert_holds_for, list_check_ids, run_in_modes, wait_until};

use super::*;
use crate::{MODES, MODES_SWAPPED};

#[test]
fn full_spot_is_a_shortage_only_below_half_of_the_requested_amount() {
    run_in_modes(MODES, |cluster, _| {
        let (primary, spot) = (cluster.start_primary(CONFIG), start_spot_node(cluster, 6, 2048));
        let cores = [4, 5].map(|host| start_core_node(cluster, host, 8192));
        let rm = start_rm_with(cluster, &[&cores[0], &cores[1], &spot]);
        let job = TaskJob::new(3, 2048).start(cluster, &rm);
        let [busy, idle] = order_by_master(&rm, &job, cores);
        wait_until("Spot to be full", || rm.count_executors(&job, &spot) == 1);
        let observe = || {
            (
                [&busy, &idle].map(|node| cluster.count_label_changes(node)),
                idle.read_agent_log(),
                primary.read_agent_log(),
            )
        };
        let before = observe();
        assert_holds_for(LEASE_DELAY, "no write or log line beside full Spot", || observe() == before);

        let group = json!({"instanceGroupId": "ig-TEST", "instanceRole": "Task", "marketType": "Spot", "requestedInstanceCount": 3});
        fs::write(primary.home.join("info/job-flow.json"), json!({"instanceGroups": [group]}).to_string()).unwrap();
        primary.run_cli(&["relabel"]).assert_success();
        assert_executor_starts(&rm, &job, &idle);
        let status = idle.wait_for_lease();
        assert_eq!([&status["healthy"], &status["lent"]["reason"]], [&json!(true), &json!("no_spot")]);
        let listing = primary.run_cli(&["nodes", "--json"]).assert_success().parse_json();
        assert!(
            listing["nodes"].as_array().unwrap().iter().any(|row| row["id"] == idle.id && row["verdict"] == "lent")
        );
        assert_eq!(list_check_ids(&primary.run_doctor(&[]), "error"), [""; 0]);

        let second_spot = start_spot_node(cluster, 7, 2048);
        rm.wait_for_label(&second_spot.id, "TASK");
        assert_within(Duration::from_secs(30), "the lease's end", || rm.has_label(&idle.id, "CORE"));
        assert_eq!(observe().0, [before.0[0], before.0[1] + 2], "a lease costs two writes");
        rm.kill_application(&job);
        rm.wait_for_zero_counters();
    });
}

#[test]
fn a_spot_node_is_no_capacity_after_a_notice_or_a_silent_death() {
    run_in_modes(MODES_SWAPPED, |cluster, _| {
        let (primary, core, spot) =
            (cluster.start_primary(CONFIG), start_core_node(cluster, 4, 8192), start_spot_node(cluster, 5, 1024));
        let rm = start_rm_with(cluster, &[&core, &spot]);
        let list_nodes =
            |code| primary.run_cli(&["nodes", "--json"]).assert_exit_code(code).parse_json()["nodes"].take();
        // A node that dies before the coordinator has polled it has no known market.
        wait_until("the coordinator to poll the Spot node", || {
            primary.send_to_status_port("GET", "/cluster").is_some_and(|(_, body)| body.contains(r#""market":"spot""#))
        });
        cluster.kill_instance(&spot);
        let job = TaskJob::new(1, 1024).submit(cluster, &rm);
        assert_within(FALLBACK_AFTER + Duration::from_secs(45), "an executor", || rm.count_executors(&job, &core) == 1);
        let row = &list_nodes(1)[1];
        assert_eq!([&row["state"], &row["verdict"], &row["market"]], ["RUNNING", "unreachable", "spot"]);
        rm.kill_application(&job);

        let spot = start_spot_node(cluster, 6, 1024);
        spot.wait_until_healthy();
        rm.wait_for_label(&core.id, "CORE");
        let job = TaskJob::new(1, 1024).start(cluster, &rm);
        wait_until("Spot to be full", || rm.count_executors(&job, &spot) == 1);
        let starved = TaskJob::new(1, 1024).start(cluster, &rm);
        let notice = json!({"action": "terminate", "time": "2027-01-10T08:22:00Z"});
        spot.metadata.set_value("spot/instance-action", &notice.to_string());
        assert_executor_starts(&rm, &starved, &core);
        assert_eq!(list_nodes(1)[2]["spot_notice"], notice);
    });
}

#[test]
fn executors_that_no_lease_could_start_cause_none() {
    run_in_modes(MODES, |cluster, _| {
        cluster.set_queue_property(
            "resource-calculator",
            "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        );
        cluster.set_queue_property("root.default.accessible-node-labels.TASK.maximum-capacity", 100);
        cluster.set_yarn_property("yarn.scheduler.maximum-allocation-vcores", 8);
        let (_primary, core) = (cluster.start_primary(CONFIG), start_core_node(cluster, 4, 8192));
        let rm = start_rm_with(cluster, &[&core]);
        // The master has one of the node's eight vcores.
        let job = TaskJob { task_vcores: 8, ..TaskJob::new(1, 1024) }.start(cluster, &rm);
        assert_holds_for(LEASE_DELAY, "no lease for too many vcores", || rm.has_label(&core.id, "CORE"));
        rm.kill_application(&job);
        let job = TaskJob { task_vcores: 7, ..TaskJob::new(1, 1024) }.start(cluster, &rm);
        assert_executor_starts(&rm, &job, &core);
    });
}

#[test]
fn executors_that_a_queues_limit_holds_cause_no_lease() {
    run_in_modes(MODES_SWAPPED, |cluster, _| {
        cluster.set_queue_property("root.default.user-limit-factor", 0.25);
        let (_primary, core, spot) =
            (cluster.start_primary(CONFIG), start_core_node(cluster, 4, 8192), start_spot_node(cluster, 5, 8192));
        let rm = start_rm_with(cluster, &[&core, &spot]);
        let job = TaskJob::new(8, 1024).start(cluster, &rm);
        let task_node = cluster.start_worker(6, "on-demand", "task", 8192, CONFIG);
        assert_eq!(rm.wait_for_initial_label(&task_node.id), "CORE");
        assert_holds_for(LEASE_DELAY, "no lease", || {
            rm.has_label(&task_node.id, "CORE") && rm.has_label(&core.id, "CORE")
        });
        assert!((1..8).contains(&rm.count_executors(&job, &spot)));
    });
}

#[test]
fn over_rpc_alone_only_an_application_with_no_executor_counts_as_waiting() {
    run_in_modes(MODES, |cluster, _| {
        cluster.require_web_authentication();
        let (_primary, core, spot) =
            (cluster.start_primary(CONFIG), start_core_node(cluster, 4, 8192), start_spot_node(cluster, 5, 1024));
        let rm = start_rm_with(cluster, &[&core, &spot]);
        let job = TaskJob::new(4, 1024).start(cluster, &rm);
        wait_until("Spot to be full", || rm.count_executors(&job, &spot) == 1);
        let task_node = cluster.start_worker(6, "on-demand", "task", 8192, CONFIG);
        task_node.wait_until_healthy();
        assert_holds_for(LEASE_DELAY, "no lease", || rm.has_label(&task_node.id, "CORE"));
        cluster.stop_process(&spot.get_node_manager_name(), testbed::Signal::SIGTERM);
        assert_executor_starts(&rm, &job, &task_node);
    });
}
