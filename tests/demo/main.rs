//! `make demo`, on real YARN. First a Spot node inherits an on-demand node's name while a driver waits, without and
//! with the agent. Then a running job loses its Spot node, which later returns.

mod shortage;

use std::{process::ExitCode, time::Duration};

use testbed::{Hadoop, RestClient, Signal, TestCluster, TestNode, poll_with_timeout, wait_for, wait_until};

const SCHEDULING_TIMEOUT: Duration = Duration::from_secs(3);

struct Outcome {
    first_label: String,
    master_market: &'static str,
}

fn main() -> ExitCode {
    let exit_code = demonstrate_host_name_reuse();
    shortage::run();
    exit_code
}

fn demonstrate_host_name_reuse() -> ExitCode {
    println!("Starting a real Hadoop 3.4.1 cluster on loopback.");
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.apply_emr_config("", &[]);
    let rm = cluster.start_rm();
    rm.add_labels(&["CORE", "TASK"]);
    let without_agent = reuse_host_name(&cluster, &rm, false);
    let with_agent = reuse_host_name(&cluster, &rm, true);

    println!("\n{:<16}{:<28}The driver ran on", "", "Spot node's first label");
    for (name, outcome) in [("without agent", &without_agent), ("with agent", &with_agent)] {
        println!("{name:<16}{:<28}{}", outcome.first_label, outcome.master_market);
    }
    let observed = [&without_agent, &with_agent].map(|outcome| (outcome.first_label.as_str(), outcome.master_market));
    if observed == [("CORE", "Spot"), ("TASK", "on-demand")] { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn reuse_host_name(cluster: &TestCluster, rm: &RestClient, with_agent: bool) -> Outcome {
    println!("\n{} the agent:", if with_agent { "With" } else { "Without" });
    let add_node = |node: &TestNode| {
        if with_agent {
            node.start_agent();
        } else {
            // A blank provider removes the gate.
            node.set_yarn_property("yarn.nodemanager.node-labels.provider", " ");
        }
        node.start_node_manager();
        rm.wait_for_initial_label(&node.id)
    };
    let remove_node = |node: &TestNode| {
        cluster.stop_process(&node.get_node_manager_name(), Signal::SIGTERM);
        wait_until("the node to leave", || rm.get_label(&node.id).is_none());
    };
    let previous_node = cluster.create_node(4, "on-demand");
    rm.set_label(&previous_node.id, "CORE");
    previous_node.start_node_manager();
    println!(
        "  an on-demand node runs as {} with label {}, and is terminated",
        previous_node.id,
        rm.wait_for_initial_label(&previous_node.id)
    );
    remove_node(&previous_node);

    let application = rm.submit_application("CORE");
    println!("  an application's driver waits for a CORE node");
    let spot = cluster.create_node(4, "spot");
    let first_label = add_node(&spot);
    println!("  a Spot node gets the same name, and registers with label {first_label}");
    let host =
        poll_with_timeout(SCHEDULING_TIMEOUT, || rm.get_application_master_host(&application)).unwrap_or_else(|| {
            let on_demand = cluster.create_node(5, "on-demand");
            println!("  the driver goes on waiting; an on-demand node registers with label {}", add_node(&on_demand));
            wait_for("the master", || rm.get_application_master_host(&application))
        });
    let master_market = if host == spot.host { "Spot" } else { "on-demand" };
    println!("  the driver starts on {host}, the {master_market} node");
    rm.kill_application(&application);
    remove_node(&spot);
    Outcome { first_label, master_market }
}
