//! Nodes that YARN will not use, and executors that need a lease. Commands for another host run here.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use serde_json::Value;
use testbed::{
    CommandOutput, Hadoop, RestClient, Signal, SimulatedNodes, TestCluster, TestNode, get_binary_path, get_finding,
    list_check_ids, run_command, wait_until,
};

use super::{
    assert_fix_resolves, assert_stays_accepted, restart_rm, wait_for_application_master, wait_for_failed_exit,
};

/// Pastes a fix into the node's shell. Its `systemctl` only prints its arguments.
fn run_fix(cluster: &TestCluster, node: &TestNode, fix: &str) -> CommandOutput {
    if symlink(get_binary_path(), cluster.root.join("bin/emr-labeler")).is_ok() {
        cluster.install_program("bin/ssh", "#!/bin/sh\nshift\nexec sh -c \"$*\"\n");
        cluster.install_program("bin/sudo", "#!/bin/sh\nexec \"$@\"\n");
        cluster.install_program("bin/systemctl", "#!/bin/sh\necho \"systemctl $*\"\n");
    }
    run_command(node.prepare_command(Command::new("sh")).args(["-ec", fix])).assert_success()
}

const RESTART_COMMAND: &str = "systemctl restart hadoop-yarn-nodemanager";

/// Also lists host 9. A host that is excluded from the start has port -1, which must not break the parsing of nodes.
fn write_exclude_file(cluster: &TestCluster, path: &Path, host: &str) {
    let entries =
        format!("<host><name>{}</name></host>\n<host>\n <name>{host}</name>\n</host>", cluster.get_hostname(9));
    fs::write(path, format!("<hosts>{entries}</hosts>")).unwrap();
}

fn get_node_state(rm: &RestClient, node_id: &str) -> Value {
    rm.find_json(&format!("nodes/{node_id}")).unwrap_or_default()["node"]["state"].take()
}

#[test]
fn unusable_nodes() {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.use_gate("centralized");
    let (node, disk, exclude_file) =
        (cluster.create_node(4, "on-demand"), cluster.root.join("disk"), cluster.root.join("exclude.xml"));
    write_exclude_file(&cluster, &exclude_file, &cluster.get_hostname(8));
    fs::create_dir(&disk).unwrap();
    run_command(Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "none"]).arg(&disk)).assert_success();
    cluster.set_yarn_property("yarn.resourcemanager.nodes.exclude-path", exclude_file.display());
    cluster.set_yarn_property("yarn.nodemanager.disk-health-checker.enable", true);
    cluster.set_yarn_property("yarn.nodemanager.disk-health-checker.interval-ms", 300);
    cluster.set_yarn_property("yarn.nodemanager.local-dirs", disk.join("local").display());
    node.set_yarn_property("yarn.nodemanager.log-dirs", disk.join("logs").display());
    cluster.set_yarn_property("yarn.nodemanager.resource.memory-mb", 2048);
    cluster.set_yarn_property("yarn.scheduler.minimum-allocation-mb", 4096);
    cluster.set_yarn_property("yarn.nm.liveness-monitor.expiry-interval-ms", 3000);
    let (simulator, rm) = (cluster.start_simulated_nodes(), cluster.start_rm());
    rm.add_labels(&["CORE", "TASK"]);

    a_lost_node_is_restarted(&cluster, &rm, &node, &simulator);
    cluster.stop_process("simulator", Signal::SIGKILL);
    a_node_below_the_minimum_allocation_is_fixed(&cluster, &node);
    a_full_disk_is_diagnosed(&cluster, &rm, &node, &disk);
    a_decommissioning_node_is_recommissioned(&cluster, &rm, &node, &exclude_file);
    an_excluded_node_is_restored(&cluster, &rm, &node, &exclude_file);
    run_command(Command::new("umount").arg("--lazy").arg(&disk)).assert_success();
}

fn a_lost_node_is_restarted(cluster: &TestCluster, rm: &RestClient, node: &TestNode, simulator: &SimulatedNodes) {
    let [core_host, spot_host] = ["CORE", "TASK"].map(|label| simulator.add_node(rm, label, "8192 8 0"));
    [&core_host, &spot_host].iter().for_each(|host| simulator.pause_heartbeats(host));
    wait_until("both nodes to be LOST", || {
        [&core_host, &spot_host].iter().all(|host| get_node_state(rm, &format!("{host}:8041")) == "LOST")
    });
    let application = rm.submit_application("CORE");
    let diagnosis = node.run_doctor(&[]);
    let (message, fix) = get_finding(&diagnosis, "node-lost", "warning");
    assert!(message.starts_with(&format!("{core_host}:8041 is lost")) && fix.contains(&core_host), "{message}");
    assert_eq!(get_finding(&diagnosis, "masters-label-empty", "error").1, fix);
    run_fix(cluster, node, fix).assert_contains(RESTART_COMMAND);
    simulator.resume_heartbeats(&core_host);
    wait_for_application_master(rm, &application);
}

fn a_node_below_the_minimum_allocation_is_fixed(cluster: &TestCluster, node: &TestNode) {
    node.start_node_manager();
    wait_for_failed_exit(cluster, &node.get_node_manager_name());
    cluster.remove_property("yarn.nm.liveness-monitor.expiry-interval-ms");
    assert_fix_resolves(cluster, node, "node-too-small", || {
        node.start_node_manager();
        restart_rm(cluster).wait_for_initial_label(&node.id)
    });
}

fn a_full_disk_is_diagnosed(cluster: &TestCluster, rm: &RestClient, node: &TestNode, disk: &Path) {
    fs::write(disk.join("ballast"), vec![0; 15 << 20]).unwrap();
    wait_until("the full disk", || get_node_state(rm, &node.id) == "UNHEALTHY");
    let application = rm.submit_application("CORE");
    assert_stays_accepted(rm, &application);
    let diagnosis = node.run_doctor(&[]);
    let (message, fix) = get_finding(&diagnosis, "node-unhealthy", "error");
    assert!(message.contains("full disk") && message.contains("above threshold of 90.0%"), "{message}");
    ["app-waiting", "masters-label-empty"]
        .iter()
        .for_each(|check| assert_eq!(get_finding(&diagnosis, check, "error").1, fix));
    run_fix(cluster, node, fix).assert_contains("ballast");
    fs::remove_file(disk.join("ballast")).unwrap();
    wait_for_application_master(rm, &application);
}

fn a_decommissioning_node_is_recommissioned(
    cluster: &TestCluster,
    rm: &RestClient,
    node: &TestNode,
    exclude_file: &Path,
) {
    wait_until("the ApplicationMaster to run", || cluster.read_log("rm1").contains("from ACQUIRED to RUNNING"));
    write_exclude_file(cluster, exclude_file, &node.host);
    cluster.run_yarn(&["rmadmin", "-refreshNodes", "-g", "3600", "-server"]).assert_success();
    wait_until("decommissioning", || get_node_state(rm, &node.id) == "DECOMMISSIONING");
    run_fix(cluster, node, get_finding(&node.run_doctor(&[]), "node-decommissioning", "warning").1);
    let remaining_hosts = fs::read_to_string(exclude_file).unwrap();
    assert!(
        remaining_hosts.contains(&cluster.get_hostname(9)) && !remaining_hosts.contains(&node.host),
        "{remaining_hosts}"
    );
    rm.wait_for_label(&node.id, "CORE");
}

fn an_excluded_node_is_restored(cluster: &TestCluster, rm: &RestClient, node: &TestNode, exclude_file: &Path) {
    write_exclude_file(cluster, exclude_file, &node.host);
    cluster.run_yarn(&["rmadmin", "-refreshNodes"]).assert_success();
    wait_until("the NodeManager to exit", || cluster.get_exit_status(&node.get_node_manager_name()).is_some());
    get_finding(&node.run_doctor(&["--offline"]), "node-excluded", "error");
    run_fix(cluster, node, get_finding(&node.run_doctor(&[]), "node-excluded", "error").1)
        .assert_contains(RESTART_COMMAND);
    node.start_node_manager();
    wait_for_application_master(rm, &rm.submit_application("CORE"));
    let diagnosis = node.run_doctor(&[]);
    assert!(!diagnosis["findings"].to_string().contains("\"node-"), "{diagnosis:#}");
}

#[test]
fn executors_with_no_spot_node() {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.use_gate("centralized");
    let primary = cluster.start_primary("interval = '300ms'\nfallback_after = '10s'");
    let node = cluster.start_worker(4, "on-demand", "core", 8192, "interval = '300ms'\nfallback_after = 'never'\n");
    let (simulator, rm) = (cluster.start_simulated_nodes(), cluster.start_rm());
    node.wait_until_healthy();
    successive_fixes_lead_to_a_lease(&cluster, &rm, &primary, &node);
    a_stopped_agent_is_restarted(&cluster, &rm, &node, &simulator);
}

#[track_caller]
fn wait_for_starvation_fix(node: &TestNode, severity: &str, expected_message: &str) -> String {
    node.wait_for_finding(&[], "app-starved", severity, expected_message).1
}

fn successive_fixes_lead_to_a_lease(cluster: &TestCluster, rm: &RestClient, primary: &TestNode, node: &TestNode) {
    let application = cluster.start_container_holder(rm, "first", 1, 0, "TASK");
    let fix = wait_for_starvation_fix(node, "error", "fallback is off");
    primary.stop_agent(Signal::SIGTERM);
    run_fix(cluster, node, &fix);
    run_fix(cluster, node, &wait_for_starvation_fix(node, "error", "fallback is unavailable"))
        .assert_contains("systemctl start emr-labeler");
    primary.start_agent();
    run_fix(cluster, node, &wait_for_starvation_fix(node, "warning", "fallback is about to lease"));
    wait_until("the executor", || rm.list_executor_hosts(&application) == [node.host.as_str()]);
}

fn a_stopped_agent_is_restarted(cluster: &TestCluster, rm: &RestClient, node: &TestNode, simulator: &SimulatedNodes) {
    node.stop_agent(Signal::SIGTERM);
    let application = cluster.start_container_holder(rm, "second", 1, 0, "TASK");
    run_fix(cluster, node, &wait_for_starvation_fix(node, "error", "whose agent has stopped"))
        .assert_contains("systemctl start emr-labeler");
    simulator.add_node(rm, "TASK", "1024 1 0");
    wait_for_starvation_fix(node, "error", "that fits no node of label TASK, whose largest has 1024 MB; Spot is short");
    node.start_agent();
    wait_until("the executor", || rm.list_executor_hosts(&application) == [node.host.as_str()]);
    assert!(!list_check_ids(&node.run_doctor(&[]), "error").contains(&"app-starved"));
}
