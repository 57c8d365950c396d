//! What the agent and the gate cost on one node.

use std::{process::Command, thread::sleep, time::Duration};

use serde_json::json;
use testbed::{RestClient, Signal, TestCluster, wait_until};

use crate::{
    measure::{
        self, measure_median, measure_peak_memory_mib, print_comparison, print_header, read_children_cpu_time,
        time_action, time_command,
    },
    node_joins::{build_cli_poll_command, install_python_provider},
};

pub fn run() {
    let cluster = TestCluster::new(&measure::get_hadoop());
    let rm = cluster.start_rm();
    let (node, peer) = (cluster.create_node(4, "spot"), cluster.create_node(5, "spot"));
    print_header(&["Measure", "emr-labeler", "Peer", "Peer's result", "Ratio"]);

    node.start_agent();
    node.start_node_manager();
    wait_until("the agent to see its node", || node.read_agent_log().contains("has label TASK"));
    let (cpu, memory) = (
        cluster.read_cpu_time(&node.get_agent_name()),
        cluster.read_memory_kib(&node.get_agent_name(), "VmHWM") as f64 / 1024.0,
    );
    peer.start_node_manager();
    let before = read_children_cpu_time();
    time_command(&mut build_cli_poll_command(&peer, "TASK"), 0);
    print_comparison("CPU to label a node", cpu, "`yarn` poll and replace", read_children_cpu_time() - before);
    let cli_memory = measure_peak_memory_mib(&mut cluster.build_yarn_command(&["node", "-list"]));
    println!(
        "| Peak resident memory | {memory:.1} MiB | `yarn node -list` | {cli_memory:.0} MiB | {:.1} |",
        cli_memory / memory
    );

    node.set_emr_info(json!({"marketType": "spot"}));
    let (mut gate, mut script) =
        (node.build_command(&["partition"]), node.prepare_command(Command::new(install_python_provider(&cluster))));
    print_comparison(
        "`partition`, once decided",
        measure_median(301, || time_command(&mut gate, 0)),
        "Python provider",
        measure_median(301, || time_command(&mut script, 0)),
    );

    let mut rmadmin = cluster.build_yarn_command(&["rmadmin", "-replaceLabelsOnNode", &format!("{}=TASK", peer.id)]);
    let rmadmin = measure_median(7, || time_command(&mut rmadmin, 0));
    let mut labels = ["CORE", "TASK"].into_iter().cycle();
    let mut measure_label_change = |trigger: &dyn Fn()| {
        let label = labels.next().unwrap();
        node.write_config(&format!("[[rule]]\nlabel = '{label}'"));
        let elapsed = time_action(|| {
            trigger();
            spin_until_label(&rm, &node.id, label);
        });
        sleep(Duration::from_millis(100));
        elapsed
    };
    print_comparison(
        "SIGHUP to the new label",
        measure_median(21, || measure_label_change(&|| cluster.send_signal(&node.get_agent_name(), Signal::SIGHUP))),
        "`yarn rmadmin`",
        rmadmin,
    );
    print_comparison(
        "`relabel`, to its exit",
        measure_median(21, || measure_label_change(&|| _ = node.run_cli(&["relabel"]).assert_success())),
        "`yarn rmadmin`",
        rmadmin,
    );
    let late_start_time = measure_median(21, || {
        node.stop_agent(Signal::SIGTERM);
        std::fs::remove_dir_all(node.home.join("state")).unwrap();
        measure_label_change(&|| cluster.start_process(&node.get_agent_name(), &mut node.build_command(&["run"])))
    });
    print_comparison("Late start to the new label", late_start_time, "`yarn rmadmin`", rmadmin);
}

fn spin_until_label(rm: &RestClient, node: &str, label: &str) {
    assert!((0..10_000).any(|_| rm.has_label(node, label)), "{node} did not get label {label}");
}

pub fn run_soak() {
    let cluster = TestCluster::new(&measure::get_hadoop());
    let node = cluster.create_node(4, "spot");
    let metrics = format!("{}:9464", cluster.get_address(4));
    node.write_config(&format!("interval = '1ms'\nmetrics_address = '{metrics}'"));
    node.start_node_manager();
    cluster.start_rm();
    node.start_agent();
    node.wait_until_healthy();
    let server = RestClient::new(format!("http://{metrics}"));
    let read_check_count = || {
        let page = server.send_request("GET", "/metrics", "").unwrap().1;
        page.lines().find_map(|line| line.strip_prefix("emr_labeler_checks_total ")?.parse::<u32>().ok()).unwrap()
    };
    print_header(&["Checks", "Heap and stacks", "Open files", "Log lines"]);
    for target in [1_000, 101_000] {
        while read_check_count() < target {
            sleep(Duration::from_secs(1));
        }
        let check_count = read_check_count();
        sleep(Duration::from_millis(100));
        let (memory, file_count) = (
            cluster.read_memory_kib(&node.get_agent_name(), "RssAnon"),
            cluster.count_open_files(&node.get_agent_name()),
        );
        println!("| {check_count} | {memory} KiB | {file_count} | {} |", node.read_agent_log().lines().count());
    }
}
