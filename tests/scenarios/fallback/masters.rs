//! A node that runs an application master is relabelled only as the last resort.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::{
    HttpResponse, MockServer, TaskJob, assert_holds_for, poll_with_timeout, run_in_modes, wait_for, wait_until,
};

use super::*;
use crate::{MODES, MODES_SWAPPED};

#[test]
fn under_recovery_or_preemption_doctor_advises_a_task_node_that_joins_with_its_lease() {
    run_in_modes(MODES_SWAPPED, |cluster, mode| {
        let setting = match mode {
            "centralized" => "yarn.resourcemanager.scheduler.monitor.enable",
            _ => "yarn.resourcemanager.recovery.enabled",
        };
        cluster.set_yarn_property(setting, true);
        cluster.set_yarn_property(
            "yarn.resourcemanager.store.class",
            "org.apache.hadoop.yarn.server.resourcemanager.recovery.MemoryRMStateStore",
        );
        let (primary, core) = (cluster.start_primary(CONFIG), start_core_node(cluster, 4, 8192));
        let rm = start_rm_with(cluster, &[&core]);
        let (job, change_count) = (TaskJob::new(2, 1024).start(cluster, &rm), cluster.count_label_changes(&core));
        let (_, fix) = primary.wait_for_finding(&[], "app-starved", "error", &format!("{setting} is true"));
        assert!(fix.contains("on-demand task node"), "{fix}");
        assert_holds_for(LEASE_DELAY, "no lease", || rm.has_label(&core.id, "CORE"));

        let task_node = cluster.start_worker(5, "on-demand", "task", 8192, CONFIG);
        assert_eq!(rm.wait_for_initial_label(&task_node.id), "TASK");
        wait_until("the executors", || rm.count_executors(&job, &task_node) == 2);
        assert_eq!(task_node.wait_for_lease()["lent"]["reason"], "task_node");
        assert_eq!(cluster.count_label_changes(&core), change_count);
        rm.kill_application(&job);
        rm.wait_for_zero_counters();
    });
}

/// Starts a master while `node` has a lease that its NodeManager, which fetches every 10 s, has not reported yet.
///
/// `None` if the master was not placed in the first half of that interval, as on a busy machine.
fn start_master_in_handover(rm: &RestClient, node: &TestNode, lease: &Mutex<Value>, grant: &Value) -> Option<String> {
    *lease.lock().unwrap() = grant.clone();
    rm.wait_for_label(&node.id, "TASK");
    *lease.lock().unwrap() = Value::Null;
    // The fetch comes after the last read that shows `TASK`.
    let mut fetched_after = Instant::now();
    wait_until("the next fetch", || {
        let read_at = Instant::now();
        let is_restored = rm.has_label(&node.id, "CORE");
        if !is_restored {
            fetched_after = read_at;
        }
        is_restored
    });
    *lease.lock().unwrap() = grant.clone();
    node.wait_for_status("the lease", |status| status["lent"].is_object());
    let application = rm.submit_application("CORE");
    let timeout = Duration::from_secs(5);
    let host = poll_with_timeout(timeout, || rm.get_application_master_host(&application));
    if host.is_none() || fetched_after.elapsed() > timeout {
        rm.kill_application(&application);
        return None;
    }
    Some(application)
}

/// A mock coordinator whose plan predates the master, as a real one's does for a moment.
#[test]
fn a_master_that_lands_between_the_plan_and_the_write_keeps_its_label() {
    run_in_modes(MODES, |cluster, mode| {
        cluster.set_yarn_property(
            "yarn.nodemanager.node-labels.provider.fetch-interval-ms",
            if mode == "distributed" { 10_000 } else { -1 },
        );
        let lease = Arc::new(Mutex::new(Value::Null));
        let planned_lease = lease.clone();
        let _coordinator = MockServer::start(&format!("{}:9465", cluster.get_address(1)), move |_| {
            HttpResponse::ok(json!({"is_decided": true, "lease": *planned_lease.lock().unwrap()}))
        });
        let core = start_core_node(cluster, 4, 8192);
        let rm = start_rm_with(cluster, &[&core]);
        let grant = json!({"label": "TASK", "reason": "no_spot"});
        let application = if mode == "distributed" {
            wait_for("a master that starts during the handover", || {
                start_master_in_handover(&rm, &core, &lease, &grant)
            })
        } else {
            let application = rm.submit_application("CORE");
            wait_for("the master", || rm.get_application_master_host(&application));
            application
        };
        let change_count = cluster.count_label_changes(&core);
        *lease.lock().unwrap() = grant;
        assert_holds_for(Duration::from_secs(12), "no write", || cluster.count_label_changes(&core) == change_count);
        assert!(core.get_status()["lent"].is_null());
        rm.kill_application(&application);
        rm.wait_for_label(&core.id, "TASK");
    });
}

#[test]
fn ten_jobs_finish_on_one_node_with_their_masters_within_the_share() {
    run_in_modes(MODES_SWAPPED, |cluster, _| {
        let (_primary, core) = (cluster.start_primary(CONFIG), start_core_node(cluster, 4, 12288));
        let rm = start_rm_with(cluster, &[&core]);
        // MapReduce's default master on EMR takes the whole share.
        let master_sizes = [2432, 2432, 2432, 6144, 2432, 2432, 2432, 2432, 2432, 2432];
        let job = TaskJob { task_duration: Duration::from_secs(1), ..TaskJob::new(2, 3072) };
        let jobs = master_sizes
            .map(|master_mb| (TaskJob { application_master_mb: master_mb, ..job }.submit(cluster, &rm), master_mb));
        for (id, _) in &jobs {
            wait_until(&format!("{id} to end"), || {
                std::thread::sleep(Duration::from_millis(200));
                let running = rm.get_json("apps?states=RUNNING")["apps"].to_string();
                let masters_mb: u32 = jobs.iter().filter(|(id, _)| running.contains(id)).map(|job| job.1).sum();
                assert!(masters_mb <= 6144, "masters hold {masters_mb} MB");
                rm.get_application(id)["finalStatus"] != "UNDEFINED"
            });
            assert_eq!(rm.get_application(id)["finalStatus"], "SUCCEEDED");
        }
        rm.wait_for_zero_counters();
    });
}
