//! A state directory that is full or read-only.

use std::{fs, process::Command};

use testbed::{Hadoop, MetadataFault, RestClient, Signal, TestCluster, TestNode, run_command};

/// The hard link keeps the blocks of the old state file allocated when it is replaced.
const FILL_SCRIPT: &str = r#"ln "$0/state.json" "$0/kept"; cat /dev/zero >"$0/filler"; true"#;
const READ_ONLY_SCRIPT: &str = r#"mount --bind -o ro "$0" "$0""#;

#[test]
fn unwritable_state_directory() {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.use_gate("centralized");
    let rm = cluster.start_rm();
    let nodes = [(4, FILL_SCRIPT), (5, READ_ONLY_SCRIPT)].map(|(host, fault_script)| {
        let node = cluster.create_node(host, "on-demand");
        start_agent_with_stale_state(&node, fault_script);
        the_gate_ignores_the_stale_state(&node, &rm);
        relabel_reports_the_new_label(&node);
        the_new_label_survives_a_crash(&cluster, &node);
        node
    });
    cluster.stop_process("rm1", Signal::SIGKILL);
    for node in nodes {
        status_reports_a_later_outage(&node);
        run_command(Command::new("umount").args(["--lazy", "--all-targets"]).arg(node.home.join("state")))
            .assert_success();
    }
}

/// Runs `fault_script` on the state directory while the state file holds PENDING.
fn start_agent_with_stale_state(node: &TestNode, fault_script: &str) {
    let state_directory = node.home.join("state");
    fs::create_dir(&state_directory).unwrap();
    run_command(Command::new("mount").args(["-t", "tmpfs", "-o", "size=64k,mode=755", "none"]).arg(&state_directory))
        .assert_success();
    node.write_config("interval = '300ms'");
    node.metadata.inject_fault(MetadataFault::Status(500));
    node.install_hadoop();
    node.start_agent();
    node.wait_for_status("PENDING", |status| status["seen"] == "PENDING");
    run_command(Command::new("sh").args(["-c", fault_script]).arg(&state_directory)).assert_success();
    node.metadata.clear_fault();
    node.wait_for_problem("state_folder");
}

fn the_gate_ignores_the_stale_state(node: &TestNode, rm: &RestClient) {
    node.start_node_manager();
    assert_eq!(rm.wait_for_initial_label(&node.id), "CORE");
}

fn relabel_reports_the_new_label(node: &TestNode) {
    node.write_config("interval = '300ms'\npreset = 'market'");
    node.run_cli(&["relabel"]).assert_success().assert_contains("has label ON_DEMAND");
}

fn the_new_label_survives_a_crash(cluster: &TestCluster, node: &TestNode) {
    node.stop_agent(Signal::SIGKILL);
    assert_eq!(node.run_cli(&["partition"]).assert_success().stdout, "NODE_PARTITION:ON_DEMAND\n");
    node.metadata.inject_fault(MetadataFault::Status(500));
    cluster.start_process(&node.get_agent_name(), &mut node.build_command(&["run"]));
    let status =
        node.wait_for_status("the restart", |status| status["agent_pid"].is_number() && status["registered"] == true);
    assert_eq!([&status["wanted"], &status["seen"]], ["ON_DEMAND"; 2]);
}

fn status_reports_a_later_outage(node: &TestNode) {
    node.wait_for_problem("rm_unavailable");
}
