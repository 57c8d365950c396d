//! ApplicationMasters that a queue blocks or rejects.

use testbed::{SimulatedJob, get_finding, list_check_ids, wait_until};

use super::{CORE_ONLY_FOR_DEFAULT_QUEUE, SchedulerFixture};

/// Submits ApplicationMasters of 1 GB, of which only the first starts.
///
/// Returns their ids, and the fix of the single finding about the `blocked_count` others.
#[track_caller]
fn submit_blocked_applications(fixture: &SchedulerFixture, queue: &str, blocked_count: usize) -> (Vec<String>, String) {
    let job = SimulatedJob { application_master_mb: 1024, queue, ..SimulatedJob::new("0 0 0 0") };
    let app_ids: Vec<String> = (0..=blocked_count).map(|_| job.submit(&fixture.rm)).collect();
    fixture.wait_for_executors(&app_ids[0], 0);
    wait_until("the ApplicationMaster limit", || {
        app_ids[1..]
            .iter()
            .all(|app_id| fixture.rm.get_application(app_id)["diagnostics"].to_string().contains("limit exceeded"))
    });
    let diagnosis = fixture.client.run_doctor(&[]);
    assert_eq!(list_check_ids(&diagnosis, "warning").iter().filter(|check| **check == "app-waiting").count(), 1);
    let (message, fix) = get_finding(&diagnosis, "app-waiting", "warning");
    assert!(
        message.contains(&format!("for {blocked_count} driver")) && message.contains("has 1024 MB of drivers"),
        "{message}"
    );
    (app_ids, fix.to_owned())
}

pub fn assert_fix_raises_am_resource_percent(fixture: &SchedulerFixture) {
    for (key, expected_key) in [
        ("maximum-am-resource-percent", "capacity.maximum-am"),
        ("root.default.maximum-am-resource-percent", "root.default.maximum-am"),
        ("root.default.CORE.maximum-am-resource-percent", "CORE.maximum-am"),
    ] {
        fixture.reset(&[("CORE", 16384)], &[(key, "0.125")]);
        let (app_ids, fix) = submit_blocked_applications(fixture, "default", 2);
        assert!(fix.contains(expected_key), "{fix}");
        fixture.apply_queue_fix(&fix);
        fixture.wait_for_executors(&app_ids[2], 0);
    }
}

pub fn assert_fix_refreshes_an_edited_user_limit(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 16384)], &[("root.default.user-limit-factor", "0.25")]);
    let (app_ids, fix) = submit_blocked_applications(fixture, "default", 1);
    assert!(fix.contains("user-limit-factor") && !fix.contains("maximum-am"), "{fix}");
    // The file is corrected, but the scheduler has not reloaded it.
    fixture.cluster.apply_fix(&fix);
    fixture.cluster.write_conf("rm1", &[]);
    fixture.cluster.apply_fix(get_finding(&fixture.client.run_doctor(&[]), "app-waiting", "warning").1);
    fixture.wait_for_executors(&app_ids[1], 0);
}

/// `maximum-am-resource-percent` is already 1, so only the queue's capacity on CORE can help.
pub fn assert_fix_raises_queue_capacity(fixture: &SchedulerFixture) {
    let queue_settings = [
        ("maximum-am-resource-percent", "1"),
        ("root.default.CORE.capacity", "5"),
        ("root.default.CORE.maximum-capacity", "10"),
        ("root.etl.CORE.capacity", "95"),
    ];
    fixture.reset(&[("CORE", 20480)], &queue_settings);
    let (app_ids, fix) = submit_blocked_applications(fixture, "default", 9);
    assert!(fix.contains("root.default.accessible-node-labels.CORE.capacity") && !fix.contains("maximum-am"), "{fix}");
    fixture.apply_queue_fix(&fix);
    app_ids.iter().for_each(|app_id| fixture.wait_for_executors(app_id, 0));
}

/// The queue's siblings have too little capacity to give up.
pub fn assert_fix_raises_parent_capacity(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 20480)], &[("root.default.CORE.capacity", "90"), ("root.etl.CORE.capacity", "10")]);
    let (app_ids, fix) = submit_blocked_applications(fixture, "daily", 2);
    fixture.apply_queue_fix(&fix);
    fixture.wait_for_executors(&app_ids[2], 0);
}

pub fn assert_fix_adds_a_node_if_the_queue_has_the_whole_label(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 2048)], &CORE_ONLY_FOR_DEFAULT_QUEUE);
    let (app_ids, fix) = submit_blocked_applications(fixture, "default", 1);
    fixture.apply_node_fix(&fix, "2048 16 0");
    fixture.wait_for_executors(&app_ids[1], 0);
}

pub fn assert_fix_raises_queue_weight(fixture: &SchedulerFixture) {
    let weights = [
        ("root.default.capacity", "1w"),
        ("root.default.TASK.capacity", "1w"),
        ("root.default.CORE.capacity", "1w"),
        ("root.etl.capacity", "1w"),
        ("root.etl.TASK.capacity", "1w"),
        ("root.etl.CORE.capacity", "7w"),
    ];
    fixture.reset(&[("CORE", 16384)], &weights);
    let (app_ids, fix) = submit_blocked_applications(fixture, "default", 2);
    fixture.apply_queue_fix(&fix);
    fixture.wait_for_executors(&app_ids[2], 0);
}

pub fn assert_fix_starts_a_stopped_queue(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 4096)], &[("root.etl.state", "STOPPED")]);
    let job = SimulatedJob { queue: "daily", ..SimulatedJob::new("0 0 0 0") };
    let rejected_app = job.submit(&fixture.rm);
    wait_until("the rejection", || fixture.rm.get_application(&rejected_app)["state"] == "FAILED");
    let diagnosis = fixture.client.run_doctor(&[&rejected_app]);
    assert!(get_finding(&diagnosis, "app-failed", "error").0.contains("STOPPED"), "{diagnosis}");
    let fix = get_finding(&diagnosis, "queue-stopped", "error").1;
    for options in [&[][..], &["--offline"]] {
        let diagnosis = fixture.client.run_doctor(options);
        assert!(get_finding(&diagnosis, "queue-stopped", "warning").0.contains("root.etl.state is STOPPED"));
    }
    fixture.apply_queue_fix(fix);
    fixture.wait_for_executors(&job.submit(&fixture.rm), 0);
}

pub fn assert_killed_application_is_explained(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 4096)], &[]);
    let app_id = SimulatedJob { queue: "daily", ..SimulatedJob::new("0 0 0 0") }.submit(&fixture.rm);
    fixture.wait_for_executors(&app_id, 0);
    fixture.kill_application(&app_id);
    assert!(get_finding(&fixture.client.run_doctor(&[&app_id]), "app-failed", "error").0.contains("was killed"));
}
