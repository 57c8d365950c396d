//! Executors that a queue's limits block.

use testbed::SimulatedJob;

use super::SchedulerFixture;

const NODES: [(&str, u32); 2] = [("CORE", 16384), ("TASK", 8192)];

pub fn assert_fix_raises_user_limit_factor(fixture: &SchedulerFixture) {
    fixture.reset(&NODES, &[("root.default.user-limit-factor", "1")]);
    let app_id = SimulatedJob::new("5 1536 1 0 TASK").submit(&fixture.rm);
    let expected_text = "user alice holds 4608 MB, and yarn.scheduler.capacity.root.default.user-limit-factor allows 4096 MB, \
         while the label has 4608 of 8192 MB in use";
    fixture.apply_queue_fix(&fixture.wait_for_fix(&app_id, 3, "warning", expected_text));
    fixture.wait_for_executors(&app_id, 5);
}

pub fn assert_fix_raises_minimum_user_limit(fixture: &SchedulerFixture) {
    // Bob's request can never be allocated, but he still counts as an active user.
    fixture
        .reset(&[("CORE", 4096), ("CORE", 4096), ("TASK", 8192)], &[("root.default.minimum-user-limit-percent", "25")]);
    let blocked_app = SimulatedJob { user: "bob", ..SimulatedJob::new("1 6144 1 0 CORE") }.submit(&fixture.rm);
    fixture.wait_for_fix(&blocked_app, 0, "error", "fits no node");
    let app_id = SimulatedJob::new("6 1024 1 0 TASK").submit(&fixture.rm);
    fixture.apply_queue_fix(&fixture.wait_for_fix(&app_id, 2, "warning", "minimum-user-limit-percent allows"));
    fixture.wait_for_executors(&app_id, 6);
}

pub fn assert_fix_raises_maximum_capacity(fixture: &SchedulerFixture) {
    let queue_settings = [("root.default.TASK.maximum-capacity", "50"), ("root.default.user-limit-factor", "1")];
    fixture.reset(&NODES, &queue_settings);
    let app_id = SimulatedJob::new("5 1536 1 0 TASK").submit(&fixture.rm);
    let expected_text = "queue root.default holds 3072 MB, and \
                 yarn.scheduler.capacity.root.default.accessible-node-labels.TASK.maximum-capacity allows 4096 MB";
    fixture.apply_queue_fix(&fixture.wait_for_fix(&app_id, 2, "warning", expected_text));
    fixture.wait_for_executors(&app_id, 5);
}

/// A single container exceeds the limit.
pub fn assert_fix_raises_parent_maximum_capacity(fixture: &SchedulerFixture) {
    fixture.reset(&NODES, &[("root.etl.TASK.maximum-capacity", "50")]);
    let app_id = SimulatedJob { queue: "daily", ..SimulatedJob::new("1 6144 1 0 TASK") }.submit(&fixture.rm);
    let expected_text = "root.etl.accessible-node-labels.TASK.maximum-capacity allows 4096 MB";
    fixture.apply_queue_fix(&fixture.wait_for_fix(&app_id, 0, "error", expected_text));
    fixture.wait_for_executors(&app_id, 1);
}

pub fn assert_fix_grants_capacity_on_the_label(fixture: &SchedulerFixture) {
    let keys = ["", "default.", "etl.", "etl.daily.", "etl.nightly."].map(|queue| format!("root.{queue}TASK.capacity"));
    fixture.reset(&NODES, &keys.each_ref().map(|key| (key.as_str(), "")));
    let app_id = SimulatedJob::new("2 1024 1 0 TASK").submit(&fixture.rm);
    let expected_text = "queue root.default has no capacity on label TASK";
    fixture.apply_queue_fix(&fixture.wait_for_fix(&app_id, 0, "error", expected_text));
    fixture.wait_for_executors(&app_id, 2);
}

/// Fills TASK from the `etl` queue, and returns an application of the `default` queue that needs it.
fn submit_to_occupied_label(fixture: &SchedulerFixture, queues: &[(&str, &str)]) -> String {
    // The label is so small that one container exceeds the default preemption limit per round.
    fixture.reset(&[("CORE", 4096), ("TASK", 8192)], queues);
    fixture.wait_for_executors(
        &SimulatedJob { queue: "daily", ..SimulatedJob::new("4 2048 1 0 TASK") }.submit(&fixture.rm),
        4,
    );
    SimulatedJob::new("1 2048 1 0 TASK").submit(&fixture.rm)
}

const OVER_CAPACITY_MESSAGE: &str =
    "queue root.etl.daily has borrowed the resources that queue root.default is guaranteed: it holds 8192 MB";

/// The fix takes effect when the ResourceManager restarts.
pub fn assert_fix_enables_preemption(fixture: &SchedulerFixture) {
    let app_id = submit_to_occupied_label(fixture, &[]);
    fixture.cluster.apply_fix(&fixture.wait_for_fix(&app_id, 0, "warning", OVER_CAPACITY_MESSAGE));
}

pub fn assert_preemption_reclaims_guaranteed_capacity(fixture: &SchedulerFixture) {
    fixture.wait_for_executors(&submit_to_occupied_label(fixture, &[]), 1);
}

pub fn assert_fix_enables_preemption_of_a_queue(fixture: &SchedulerFixture) {
    let app_id = submit_to_occupied_label(fixture, &[("root.etl.disable_preemption", "true")]);
    fixture.apply_queue_fix(&fixture.wait_for_fix(&app_id, 0, "warning", OVER_CAPACITY_MESSAGE));
    fixture.wait_for_executors(&app_id, 1);
}
