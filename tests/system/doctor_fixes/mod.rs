//! `doctor`, with real Hadoop as the oracle. Each fault causes a symptom and a finding, and the printed fix
//! removes both.
//!
//! A test that is named for a subject shares its cluster among functions that each check one behaviour. They run in
//! order, and each starts from the state that the previous one left.

mod configuration;
mod gpus;
mod labels;
mod node_attributes;
mod nodes;
mod queues;

use std::time::Duration;

use testbed::{
    RestClient, Signal, TestCluster, TestNode, assert_holds_for, get_finding, list_check_ids, wait_for, wait_until,
};

/// Several heartbeats, in which the scheduler would have allocated a container.
const SCHEDULING_DELAY: Duration = Duration::from_millis(1500);

/// Applies the fix of `check`'s error, calls `verify_recovery`, and asserts that `check` then runs without an error.
#[track_caller]
fn assert_fix_resolves<T>(cluster: &TestCluster, node: &TestNode, check: &str, verify_recovery: impl FnOnce() -> T) {
    cluster.apply_fix(get_finding(&node.run_doctor(&[]), check, "error").1);
    verify_recovery();
    let diagnosis = node.run_doctor(&[]);
    assert!(
        !list_check_ids(&diagnosis, "error").contains(&check)
            && !diagnosis["not_run"].to_string().contains(&format!("\"{check}\"")),
        "{diagnosis:#}"
    );
}

fn wait_for_failed_exit(cluster: &TestCluster, name: &str) {
    assert!(!wait_for(&format!("{name} to exit"), || cluster.get_exit_status(name)).success());
}

fn restart_rm(cluster: &TestCluster) -> RestClient {
    cluster.stop_process("rm1", Signal::SIGKILL);
    cluster.start_rm()
}

fn stop_node_manager(cluster: &TestCluster, node: &TestNode) {
    cluster.stop_process(&node.get_node_manager_name(), Signal::SIGTERM);
    wait_until("the node to leave", || cluster.get_rm_client(1).get_label(&node.id).is_none());
}

fn assert_stays_accepted(rm: &RestClient, application: &str) {
    wait_until("ACCEPTED", || rm.get_application(application)["state"] == "ACCEPTED");
    assert_holds_for(SCHEDULING_DELAY, "the ApplicationMaster is not allocated", || {
        rm.get_application_master_host(application).is_none()
    });
}

fn wait_for_application_master(rm: &RestClient, application: &str) -> String {
    wait_for("the ApplicationMaster", || rm.get_application_master_host(application))
}

/// Sets `EDITOR` to a script that applies the sed `substitution` to the line at which it is opened.
fn install_mock_editor(cluster: &TestCluster, substitution: &str) {
    let script = format!("#!/bin/sh\nsed -i \"${{1#+}}{substitution}\" \"$2\"\n");
    cluster.set_env("EDITOR", cluster.install_program("bin/editor", &script).display());
}
