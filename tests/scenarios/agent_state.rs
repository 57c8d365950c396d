//! The agent's state directory, its metrics port and the system clock.

use std::{fs, net::TcpStream, process::Command};

use testbed::{RestClient, Signal, TestCluster, TestNode, run_command, wait_until};

use crate::support::SHORT_INTERVAL_CONFIG;

/// Starts an agent, suspends it, and deletes its state directory.
fn start_agent_without_state(cluster: &TestCluster) -> TestNode<'_> {
    let node = cluster.create_node(4, "spot");
    node.write_config(SHORT_INTERVAL_CONFIG);
    node.start_agent();
    node.wait_for_problem("rm_unavailable");
    cluster.send_signal(&node.get_agent_name(), Signal::SIGSTOP);
    fs::remove_dir_all(node.home.join("state")).unwrap();
    node
}

#[test]
fn a_deleted_state_directory_admits_no_second_agent() {
    let cluster = TestCluster::without_hadoop();
    start_agent_without_state(&cluster).run_cli(&["run"]).assert_exit_code(1).assert_contains("another agent");
}

#[test]
fn a_deleted_state_directory_is_recreated() {
    let cluster = TestCluster::without_hadoop();
    let node = start_agent_without_state(&cluster);
    // A rejected second agent must not disturb the first.
    node.run_cli(&["run"]).assert_exit_code(1);
    cluster.send_signal(&node.get_agent_name(), Signal::SIGCONT);
    assert_eq!(node.get_status()["agent_pid"], cluster.get_pid(&node.get_agent_name()));
    wait_until("the state file", || node.home.join("state/state.json").exists());
}

#[test]
fn relabel_identifies_its_reload_after_the_clock_has_stepped_back() {
    const CLOCK_SHIM_SOURCE: &str = "#include <sys/syscall.h>\n#include <time.h>\n#include <unistd.h>
        int clock_gettime(clockid_t clock, struct timespec *time) {
            int result = syscall(SYS_clock_gettime, clock, time);
            if (clock == CLOCK_REALTIME) time->tv_sec -= 3600;
            return result;
        }";
    let cluster = TestCluster::without_hadoop();
    fs::write(cluster.root.join("clock.c"), CLOCK_SHIM_SOURCE).unwrap();
    run_command(Command::new("cc").args(["-shared", "-fPIC", "-o", "clock.so", "clock.c"]).current_dir(&cluster.root))
        .assert_success();
    let node = cluster.create_node(4, "spot");
    node.start_agent();
    node.wait_for_problem("rm_unavailable");
    node.write_config("interval = ");
    // Suspended, so that `relabel` is certain to read the state from before the reload.
    cluster.send_signal(&node.get_agent_name(), Signal::SIGSTOP);
    let run_relabel = |timeout| {
        run_command(
            node.build_command(&["relabel", "--timeout", timeout]).env("LD_PRELOAD", cluster.root.join("clock.so")),
        )
    };
    run_relabel("100ms").assert_exit_code(1).assert_contains("has not reloaded");
    cluster.send_signal(&node.get_agent_name(), Signal::SIGCONT);
    run_relabel("1m").assert_exit_code(2).assert_contains("line 1");
}

#[test]
fn idle_connections_do_not_starve_a_scrape() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "spot");
    let address = format!("{}:9464", cluster.get_address(4));
    node.write_config(&format!("metrics_address = '{address}'"));
    node.start_agent();
    node.wait_for_problem("rm_unavailable");
    // If these were served a few at a time, each until its timeout, the scrape would time out.
    let idle_connections: Vec<TcpStream> = (0..500).map(|_| TcpStream::connect(&address).unwrap()).collect();
    let (status, page) = RestClient::new(format!("http://{address}")).send_request("GET", "/metrics", "").unwrap();
    assert!(status == 200 && page.contains("emr_labeler_healthy 0"));
    assert!(cluster.count_open_files(&node.get_agent_name()) < idle_connections.len() / 4);
}
