//! Requests for which no node has enough available resources.

use testbed::{SimulatedJob, get_finding, list_check_ids, wait_until};

use super::{CORE_ONLY_FOR_DEFAULT_QUEUE, SchedulerFixture, parse_quantities};

pub fn assert_fix_shrinks_an_oversized_executor(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 16384), ("TASK", 4096)], &[]);
    let app_id = SimulatedJob { application_type: "SPARK", ..SimulatedJob::new("1 6144 1 0 TASK") }.submit(&fixture.rm);
    let expected_text = "of 6144 MB: that fits no node of label TASK, whose largest has 4096 MB";
    let fix = fixture.wait_for_fix(&app_id, 0, "error", expected_text);
    assert!(fix.contains("--conf spark.executor.memory=") && fix.contains("spark.executor.memoryOverhead="), "{fix}");
    let later_app = SimulatedJob::new("1 512 1 0 TASK").submit(&fixture.rm);
    assert_eq!(fixture.wait_for_fix(&later_app, 0, "error", "after an older request that cannot start"), fix);
    assert!(fix.starts_with(&format!("end {app_id},")), "{fix}");
    fixture.kill_application(&app_id);
    fixture.wait_for_executors(&later_app, 1);
    fixture.kill_application(&later_app);
    // Spark requests the heap and the overhead together.
    let memory_mb: u32 = parse_quantities(&fix, "m").iter().sum();
    fixture.wait_for_executors(&SimulatedJob::new(&format!("1 {memory_mb} 1 0 TASK")).submit(&fixture.rm), 1);
}

pub fn assert_fix_shrinks_an_oversized_application_master(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 4096), ("TASK", 16384)], &[]);
    let app_id = SimulatedJob { application_master_mb: 6144, ..SimulatedJob::new("0 0 0 0") }.submit(&fixture.rm);
    let (_, fix) = fixture.client.wait_for_finding(&[], "app-waiting", "error", "fits no node of label CORE");
    fixture.kill_application(&app_id);
    let resized_job =
        SimulatedJob { application_master_mb: parse_quantities(&fix, " MB")[0], ..SimulatedJob::new("0 0 0 0") };
    fixture.wait_for_executors(&resized_job.submit(&fixture.rm), 0);
}

pub fn assert_fix_fits_fragmented_memory(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 4096), ("TASK", 4096), ("TASK", 4096)], &[]);
    let app_id = SimulatedJob::new("5 1536 1 0 TASK").submit(&fixture.rm);
    let expected_text = "6144 of 8192 MB in use: enough is free in total, but no one node has more than 1024 MB free";
    let fix = fixture.wait_for_fix(&app_id, 4, "warning", expected_text);
    fixture.kill_application(&app_id);
    let resized_executors = format!("5 {} 1 0 TASK", parse_quantities(&fix, " MB")[0]);
    fixture.wait_for_executors(&SimulatedJob::new(&resized_executors).submit(&fixture.rm), 5);
}

pub fn assert_fix_adds_a_node_if_memory_is_reserved(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 8192), ("TASK", 4096), ("TASK", 512), ("TASK", 512)], &[]);
    let large_app = SimulatedJob::new("3 1536 1 0 TASK").submit(&fixture.rm);
    // Hadoop 3.2 leaves labelled nodes out of `reservedMB`.
    wait_until("a reservation", || {
        let usages = fixture.rm.get_application(&large_app)["resourceInfo"]["resourceUsagesByPartition"].take();
        usages.as_array().into_iter().flatten().any(|usage| usage["reserved"]["memory"] == 1536)
    });
    let small_app = SimulatedJob::new("1 768 1 0 TASK").submit(&fixture.rm);
    let fix = fixture.wait_for_fix(&small_app, 0, "warning", "YARN has reserved 1536 MB");
    fixture.apply_node_fix(&fix, "4096 16 0");
    fixture.wait_for_executors(&small_app, 1);
}

pub fn assert_fix_kills_a_deadlocked_application_master(fixture: &SchedulerFixture) {
    let queue_settings = [&CORE_ONLY_FOR_DEFAULT_QUEUE[..], &[("maximum-am-resource-percent", "1")]].concat();
    // The executors request the ApplicationMasters' label, no label, or a label that needs a lease of that node.
    for (label, prefix) in [("CORE", ""), ("", ""), ("TASK", "fallback lacks free resources: ")] {
        fixture.reset(&[("CORE", 4096)], &queue_settings);
        fixture.simulated_nodes.set_container_requests_enabled(false);
        let executors = format!("1 2048 1 0 {label}");
        let [older_app, newer_app] = [(); 2].map(|()| {
            SimulatedJob { application_master_mb: 2048, ..SimulatedJob::new(&executors) }.submit(&fixture.rm)
        });
        [&older_app, &newer_app].iter().for_each(|app_id| fixture.wait_for_executors(app_id, 0));
        fixture.simulated_nodes.set_container_requests_enabled(true);
        let expected_text = format!("{prefix}2 drivers with no executor hold 4096 MB");
        let fix = fixture.wait_for_fix(&older_app, 0, "error", &expected_text);
        assert!(fix.contains(&newer_app) && !fix.contains(&older_app), "{fix}");
        if label == "CORE" {
            fixture.cluster.apply_fix(&fix);
            fixture.wait_for_executors(&older_app, 1);
        }
    }
}

pub fn assert_fix_adds_a_missing_executor_node(fixture: &SchedulerFixture) {
    fixture.reset(&[("CORE", 4096)], &[]);
    let app_id = SimulatedJob::new("1 2048 1 0 TASK").submit(&fixture.rm);
    fixture.wait_for_fix(&app_id, 0, "warning", "no running node, and fallback is about to lease");
    // This preset's fallback serves another label.
    fixture.client.write_config("preset = 'market'");
    let fix = fixture.wait_for_fix(&app_id, 0, "error", "the label has no running node");
    fixture.client.write_config("");
    fixture.apply_node_fix(&fix, "4096 16 0");
    fixture.wait_for_executors(&app_id, 1);
    let diagnosis = fixture.client.run_doctor(&[&app_id]);
    assert_eq!((list_check_ids(&diagnosis, "error"), list_check_ids(&diagnosis, "warning")), (vec![], vec![]));
}

pub fn assert_fix_adds_a_missing_application_master_node(fixture: &SchedulerFixture) {
    fixture.reset(&[("TASK", 4096)], &[]);
    let app_id = SimulatedJob::new("0 0 0 0").submit(&fixture.rm);
    let (_, fix) = fixture.client.wait_for_finding(&[&app_id], "app-waiting", "error", "the label has no running node");
    assert_eq!(get_finding(&fixture.client.run_doctor(&[]), "masters-label-empty", "error").1, fix);
    fixture.apply_node_fix(&fix, "4096 16 0");
    fixture.wait_for_executors(&app_id, 0);
}

pub fn assert_fix_adds_a_node_for_the_exhausted_resource(fixture: &SchedulerFixture) {
    for (node_size, executors, expected_text) in [
        ("16384 4 0", "3 1024 2 0 TASK", "4 of 4 vcores in use, while 14336 MB are free"),
        ("16384 16 2", "3 1024 1 1 TASK", "2 of 2 GPUs in use, while 14336 MB are free"),
    ] {
        fixture.reset(&[("CORE", 4096)], &[]);
        fixture.add_node("TASK", node_size);
        let app_id = SimulatedJob::new(executors).submit(&fixture.rm);
        let fix = fixture.wait_for_fix(&app_id, 2, "warning", expected_text);
        fixture.apply_node_fix(&fix, node_size);
        fixture.wait_for_executors(&app_id, 3);
    }
}
