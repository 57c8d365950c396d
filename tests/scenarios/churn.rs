//! Promise 6: a real ResourceManager survives our settings and writes while nodes join and leave.
//!
//! `CHURN_REGISTRATIONS` and `CHURN_LEASES` lengthen the runs.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use serde_json::json;
use testbed::{
    HttpResponse, MockServer, RestClient, SimulatedJob, SimulatedNodes, TestCluster, TestNode, run_command,
    run_in_modes, wait_until,
};

use crate::{MODES, MODES_SWAPPED};

const CHURN_THREADS: usize = 2;
const HOSTS_PER_THREAD: usize = 20;
const LEASED_NODE_COUNT: usize = 10;

fn get_count(variable: &str, default: usize) -> usize {
    env::var(variable).map_or(default, |count| count.parse().unwrap())
}

/// The label that the gate gives a NodeManager to report.
fn run_gate(command: &mut std::process::Command) -> String {
    run_command(command).assert_success().stdout.trim().strip_prefix("NODE_PARTITION:").unwrap().to_owned()
}

/// Replaces one node after another, each through the gate and on the other market, for as long as `should_continue` says.
///
/// Returns the count of registrations.
fn churn_nodes(
    cluster: &TestCluster,
    rm: &RestClient,
    simulated_nodes: &SimulatedNodes,
    should_continue: impl Fn(usize) -> bool + Sync,
) -> usize {
    let instances = [(cluster.create_node(8, "spot"), "TASK"), (cluster.create_node(9, "on-demand"), "CORE")];
    for (instance, _) in &instances {
        instance.set_yarn_property("yarn.nodemanager.hostname", "${env.CHURN_HOST}");
        instance.install_hadoop();
    }
    let registration_count = AtomicUsize::new(0);
    let churn_hosts = |thread_index: usize| {
        let get_host = |index: usize| {
            cluster.get_address((100 + thread_index * HOSTS_PER_THREAD + index % HOSTS_PER_THREAD) as u8)
        };
        for index in (0..).take_while(|_| should_continue(registration_count.load(SeqCst))) {
            let (host, (instance, expected)) = (get_host(index), &instances[(index + index / HOSTS_PER_THREAD) % 2]);
            let label = run_gate(instance.build_command(&["partition"]).env("CHURN_HOST", &host));
            assert_eq!(label, *expected);
            simulated_nodes.register_idle_node(&host, &label);
            assert_eq!(rm.get_stored_label(&format!("{host}:8041")), label);
            // Half of the names are in use, and the others keep their last label.
            simulated_nodes.unregister_node(&get_host(index + HOSTS_PER_THREAD / 2));
            registration_count.fetch_add(1, SeqCst);
        }
    };
    thread::scope(|scope| (0..CHURN_THREADS).for_each(|index| _ = scope.spawn(move || churn_hosts(index))));
    registration_count.into_inner()
}

fn assert_rm_survived(cluster: &TestCluster, rm: &RestClient) {
    let log = cluster.read_log("rm1");
    let failure = log.lines().find(|line| line.contains("FATAL") || line.contains("Error in handling event"));
    assert_eq!((failure, cluster.get_exit_status("rm1")), (None, None));
    assert!(rm.is_active());
}

#[test]
fn the_resource_manager_survives_nodes_that_join_through_the_gate() {
    run_in_modes(MODES, |cluster, mode| {
        let (simulated_nodes, rm, primary) =
            (cluster.start_simulated_nodes(), cluster.start_rm(), cluster.start_primary(""));
        primary.wait_until_healthy();
        for label in ["CORE", "TASK"] {
            simulated_nodes.add_node(&rm, label, "8192 8 0");
        }
        let expected_count = get_count("CHURN_REGISTRATIONS", 100);
        let count_probe_applications = || rm.get_json("metrics")["clusterMetrics"]["appsSubmitted"].as_u64().unwrap();
        let registration_count = thread::scope(|scope| {
            let churn = scope.spawn(|| churn_nodes(cluster, &rm, &simulated_nodes, |count| count < expected_count));
            // The probe submits and kills applications. Its findings vary with the nodes that are present.
            wait_until("a probe's application", || {
                primary.run_cli(&["doctor", "--probe"]);
                count_probe_applications() > 0
            });
            while !churn.is_finished() {
                primary.run_cli(&["doctor", "--probe"]);
            }
            churn.join().unwrap()
        });
        assert_rm_survived(cluster, &rm);
        let (version, application_count) = (&cluster.hadoop().version, count_probe_applications());
        println!("{version} {mode}: {registration_count} registrations, {application_count} probe applications");
    });
}

/// A mock coordinator ends each lease as soon as it has begun, which the real planner never would.
#[test]
fn the_counters_return_to_zero_after_leases_with_evictions_beside_churn() {
    run_in_modes(MODES_SWAPPED, |cluster, mode| {
        // Simulated nodes never report a container as running, so by default each would expire after ten minutes.
        cluster.set_yarn_property("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", 86_400_000);
        let (simulated_nodes, rm) = (cluster.start_simulated_nodes(), cluster.start_rm());
        rm.add_labels(&["CORE", "TASK"]);
        let master_host = simulated_nodes.add_node(&rm, "CORE", "8192 8 0");
        let round_count = get_count("CHURN_LEASES", 50).div_ceil(LEASED_NODE_COUNT);
        // Each round replaces one executor on each node.
        let requests = format!("{} 1024 1 0 TASK", (round_count + 2) * LEASED_NODE_COUNT);
        let job = SimulatedJob::new(&requests).submit(&rm);
        wait_until("the master", || rm.get_application_master_host(&job).as_ref() == Some(&master_host));

        let is_granting = Arc::new(AtomicBool::new(false));
        let is_granted = is_granting.clone();
        let _coordinator = MockServer::start(&format!("{}:9465", cluster.get_address(1)), move |_| {
            let lease = is_granted.load(SeqCst).then(|| json!({"label": "TASK", "reason": "no_spot"}));
            HttpResponse::ok(json!({"is_decided": true, "lease": lease}))
        });
        let start_node = |_| {
            let host = simulated_nodes.add_node(&rm, "CORE", "2048 8 0");
            let node = cluster.create_node(host.rsplit('.').next().unwrap().parse().unwrap(), "on-demand");
            node.install_hadoop();
            node.start_agent();
            node
        };
        let nodes: Vec<TestNode> = (0..LEASED_NODE_COUNT).map(start_node).collect();
        let wait_for_label = |label: &str| {
            for node in &nodes {
                wait_until(label, || {
                    if mode == "distributed" {
                        let reported_label = run_gate(&mut node.build_command(&["partition"]));
                        simulated_nodes.report_label(&node.host, &reported_label);
                        // The ResourceManager may still show the report before this one.
                        if reported_label != label {
                            return false;
                        }
                    }
                    rm.has_label(&node.id, label)
                });
            }
        };

        let is_done = AtomicBool::new(false);
        let registration_count = thread::scope(|scope| {
            let churn = scope.spawn(|| {
                churn_nodes(cluster, &rm, &simulated_nodes, |_| {
                    thread::sleep(Duration::from_millis(100));
                    !is_done.load(SeqCst)
                })
            });
            let leases = scope.spawn(|| {
                for _ in 0..round_count {
                    is_granting.store(true, SeqCst);
                    wait_for_label("TASK");
                    wait_until("full nodes", || rm.list_executor_hosts(&job).len() == 2 * LEASED_NODE_COUNT);
                    is_granting.store(false, SeqCst);
                    wait_for_label("CORE");
                    simulated_nodes.evict_one_executor_per_node(&job);
                    wait_until("the evictions", || rm.list_executor_hosts(&job).len() == LEASED_NODE_COUNT);
                }
            });
            let result = leases.join();
            is_done.store(true, SeqCst);
            result.and(churn.join()).unwrap()
        });
        assert_eq!(cluster.count_signals(), round_count * LEASED_NODE_COUNT);
        rm.kill_application(&job);
        rm.wait_for_zero_counters();
        assert_rm_survived(cluster, &rm);
        let lease_count = nodes.iter().map(|node| node.read_agent_log().matches("is lent").count()).sum::<usize>();
        let summary = format!(
            "{lease_count} logged leases, {} evictions, {registration_count} registrations",
            cluster.count_signals()
        );
        println!("{} {mode}: {summary}", cluster.hadoop().version);
    });
}
