//! What the coordinator and the fallback cost with 2,000 on-demand agents and 340 queues.

use std::{thread::sleep, time::Duration};

use testbed::{TestCluster, wait_until};

use crate::{
    agents::{AgentFleet, NODE_COUNT},
    listing::use_340_queues,
    measure::{self, format_duration, print_header, time_action},
};

const SETTLING_DELAY: Duration = Duration::from_secs(20);
/// The ResourceManager's CPU use is several times higher in the minutes after 2,000 registrations.
const WARM_UP_DELAY: Duration = Duration::from_secs(180);
const SAMPLE_DURATION: Duration = Duration::from_secs(60);
/// More than the nodes can hold. They send no heartbeats, so the executors wait for ever.
const EXECUTOR_COUNT: u32 = 100_000;

pub fn run() {
    let cluster = TestCluster::without_labels(&measure::get_hadoop());
    cluster.set_yarn_property("yarn.node-labels.enabled", true);
    cluster.set_yarn_property("yarn.nm.liveness-monitor.expiry-interval-ms", 7_200_000);
    for label in ["CORE", "TASK"] {
        cluster.set_queue_property(&format!("root.accessible-node-labels.{label}.capacity"), 100);
    }
    use_340_queues(&cluster);
    let rm = cluster.start_rm();
    let worker = cluster.start_worker(5, "on-demand", "core", 1024, "");
    cluster.generate_load(&format!("nodes 0 {NODE_COUNT}"));
    // The agents' periodic checks cost the same with and without the fallback, and would hide the difference.
    let agents = AgentFleet::start(&cluster, "on-demand", "interval = '1h'");
    wait_until("every label", || agents.count_with_status("has label CORE") == NODE_COUNT);
    worker.wait_until_healthy();
    let primary = cluster.start_primary("fallback_after = 'never'");

    print_header(&[
        "2,000 on-demand agents, 340 queues",
        "The ResourceManager's cores",
        "The coordinator's cores",
        "Its peak memory",
    ]);
    let reconfigure = |toml: &str| {
        primary.write_config(toml);
        cluster.send_signal(&primary.get_agent_name(), testbed::Signal::SIGHUP);
    };
    let print_sample = |description: &str| {
        sleep(SETTLING_DELAY);
        let read_cpu = || [cluster.read_cpu_time("rm1"), cluster.read_cpu_time(&primary.get_agent_name())];
        let before = read_cpu();
        let elapsed = time_action(|| sleep(SAMPLE_DURATION));
        let after = read_cpu();
        let [rm_cores, coordinator_cores] =
            [0, 1].map(|index| (after[index] - before[index]).div_duration_f64(elapsed));
        let peak_mib = cluster.read_memory_kib(&primary.get_agent_name(), "VmHWM") as f64 / 1024.0;
        println!("| {description} | {rm_cores:.3} | {coordinator_cores:.3} | {peak_mib:.0} MiB |");
    };
    cluster.start_container_holder_in_queue("root.a.b.c.d", &rm, "starved", EXECUTOR_COUNT, 0, "TASK");
    sleep(WARM_UP_DELAY);
    print_sample("`fallback_after = \"never\"`");
    reconfigure("fallback_after = '1h'");
    print_sample("Executors wait, with no Spot");
    reconfigure("fallback_after = '0s'");
    let leasing_time = wait_until("every lease", || agents.count_with_status("Spot is short") == NODE_COUNT);
    print_sample("Every node has a lease");
    println!(
        "\nFrom the start of the shortage until all 2,000 nodes have the executors' label: {}",
        format_duration(leasing_time)
    );
    println!("An idle worker: {:.1} MiB", cluster.read_memory_kib(&worker.get_agent_name(), "VmRSS") as f64 / 1024.0);
    agents.stop();
}
