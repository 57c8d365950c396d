//! The window with a wrong label, and misplaced ApplicationMasters, as on-demand and Spot nodes reuse a host name.

use std::{path::PathBuf, thread::sleep, time::Duration};

use serde_json::json;
use testbed::{RestClient, Signal, TestCluster, TestNode, fetch_tool, poll_with_timeout, wait_until};

use crate::measure::{self, format_duration, print_header};

const SCHEDULING_TIMEOUT: Duration = Duration::from_millis(800);

#[derive(Clone, Copy, PartialEq)]
enum LabellingMethod {
    Agent,
    AgentAndGate,
    CliPoll,
    RestPoll,
    PythonProvider,
}

pub fn run() {
    print_header(&["Way of labelling", "Joins", "Longest time with a wrong label", "Drivers placed on Spot"]);
    for (name, mode, method, join_count) in [
        ("agent alone, centralized", "centralized", LabellingMethod::Agent, 20),
        ("agent and gate, centralized", "centralized", LabellingMethod::AgentAndGate, 20),
        ("agent and gate, distributed", "distributed", LabellingMethod::AgentAndGate, 20),
        ("`yarn node -list` in a loop, then `yarn rmadmin`", "centralized", LabellingMethod::CliPoll, 10),
        ("REST poll each second, then replace", "centralized", LabellingMethod::RestPoll, 10),
        ("Python provider, labels made beforehand", "distributed", LabellingMethod::PythonProvider, 10),
    ] {
        let cluster = TestCluster::new(&measure::get_hadoop());
        if matches!(method, LabellingMethod::AgentAndGate | LabellingMethod::PythonProvider) {
            cluster.use_gate(mode);
        }
        if method == LabellingMethod::PythonProvider {
            cluster.set_yarn_property(
                "yarn.nodemanager.node-labels.provider.script.path",
                install_python_provider(&cluster).display(),
            );
        }
        let rm = cluster.start_rm();
        if !matches!(method, LabellingMethod::Agent | LabellingMethod::AgentAndGate) {
            rm.add_labels(&["CORE", "TASK"]);
        }
        let outcomes: Vec<_> =
            (0..join_count).map(|index| measure_join(&cluster, &rm, method, index % 2 == 1)).collect();
        let max_window = outcomes.iter().map(|outcome| outcome.0).max().unwrap();
        println!(
            "| {name} | {join_count} | {} | {} of {} |",
            format_duration(max_window),
            outcomes.iter().filter(|outcome| outcome.1).count(),
            join_count / 2
        );
    }
}

pub fn install_python_provider(cluster: &TestCluster) -> PathBuf {
    let script = format!(
        "#!{}/bin/python\nimport json, os\n\
         with open(os.environ['EMR_LABELER_EMR_INFO_DIR'] + '/extraInstanceData.json') as file:\n\
         \x20   print('NODE_PARTITION:' + ('CORE' if json.load(file)['marketType'] == 'on_demand' else 'TASK'))\n",
        fetch_tool("python").display()
    );
    cluster.install_program("provider.py", &script)
}

pub fn build_cli_poll_command(node: &TestNode, label: &str) -> std::process::Command {
    let (id, mut shell) = (&node.id, node.prepare_command(std::process::Command::new("sh")));
    shell.args([
        "-c",
        &format!("until yarn node -list | grep -q {id}; do :; done; yarn rmadmin -replaceLabelsOnNode {id}={label}"),
    ]);
    shell
}

/// The time with a wrong label in the ResourceManager's log, and whether a waiting ApplicationMaster ran on Spot.
fn measure_join(cluster: &TestCluster, rm: &RestClient, method: LabellingMethod, is_spot: bool) -> (Duration, bool) {
    let (market, label) = if is_spot { ("spot", "TASK") } else { ("on_demand", "CORE") };
    let node = cluster.create_node(4, market);
    node.set_emr_info(json!({"marketType": market}));
    let application = is_spot.then(|| rm.submit_application("CORE"));
    let (has_agent, log_offset) =
        (matches!(method, LabellingMethod::Agent | LabellingMethod::AgentAndGate), cluster.read_log("rm1").len());
    if has_agent {
        node.start_agent();
    }
    node.start_node_manager();
    match method {
        LabellingMethod::CliPoll => {
            drop(testbed::run_command(&mut build_cli_poll_command(&node, label)).assert_success())
        }
        LabellingMethod::RestPoll => {
            while rm.get_label(&node.id).is_none() {
                sleep(Duration::from_secs(1));
            }
            rm.set_label(&node.id, label);
        }
        _ => {}
    }
    wait_until("the expected label", || rm.has_label(&node.id, label));
    let misplaced = application.as_ref().is_some_and(|application| {
        poll_with_timeout(SCHEDULING_TIMEOUT, || rm.get_application_master_host(application)).is_some()
    });
    let log = cluster.read_log("rm1").split_off(log_offset);
    let find_log_time = |message: &str| {
        humantime::parse_rfc3339(&log.lines().find(|line| line.contains(message)).unwrap()[..24]).unwrap()
    };
    let window = find_log_time(&format!("NM={}, labels=[{label}]", node.id))
        .duration_since(find_log_time("registered with capability"));

    application.iter().for_each(|application| rm.kill_application(application));
    if has_agent {
        node.stop_agent(Signal::SIGTERM);
    }
    cluster.stop_process(&node.get_node_manager_name(), Signal::SIGTERM);
    wait_until("the node to leave", || rm.get_label(&node.id).is_none());
    (window.unwrap_or_default(), misplaced)
}
