//! 2,000 agents against one real ResourceManager.

use std::{collections::BTreeMap, thread::sleep, time::Duration};

use testbed::{Signal, TestCluster, wait_until};

use crate::{
    agents::{AgentFleet, NODE_COUNT},
    measure::{self, format_duration, measure_median, print_header, time_action, time_command},
};

const INTERVAL: Duration = Duration::from_secs(5);
const STEADY_INTERVALS: u32 = 4;

pub fn run() {
    let cluster = TestCluster::new(&measure::get_hadoop());
    cluster.set_yarn_property("yarn.nm.liveness-monitor.expiry-interval-ms", 7_200_000);
    let rm = cluster.start_rm();
    cluster.generate_load(&format!("nodes 0 {NODE_COUNT}"));
    let mut rmadmin = cluster.build_yarn_command(&["rmadmin", "-replaceLabelsOnNode", "unused:8041"]);
    let peer_time = measure_median(7, || time_command(&mut rmadmin, 0)) * NODE_COUNT as u32;

    let print_row = |description: &str, log_offset: usize, elapsed: Duration| {
        let labelled_count = rm.get_json("nodes")["nodes"]["node"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|node| node["nodeLabels"][0] == "TASK")
            .count();
        let replace_count = cluster.read_log("rm1")[log_offset..].matches("POST /ws/v1/cluster/replace").count();
        println!(
            "| {description} | {labelled_count} | {replace_count} | {} | {} | {:.0} |",
            format_duration(elapsed),
            format_duration(peer_time),
            peer_time.div_duration_f64(elapsed)
        );
    };
    print_header(&["Event", "Nodes labelled", "Replaces", "Time", "2,000 runs of `yarn rmadmin`", "Ratio"]);
    let log_offset = cluster.read_log("rm1").len();
    let agents = AgentFleet::start(&cluster, "spot", "");
    let count_labelled = || agents.count_with_status("has label TASK");
    print_row("All agents start at once", log_offset, wait_until("every label", || count_labelled() == NODE_COUNT));

    sleep(INTERVAL);
    let log_offset = cluster.read_log("rm1").len();
    sleep(INTERVAL * STEADY_INTERVALS);
    let mut per_second = BTreeMap::<String, usize>::new();
    for line in cluster.read_log("rm1")[log_offset..].lines().filter(|line| line.contains("emr-labeler/")) {
        *per_second.entry(line[..19].to_owned()).or_default() += 1;
    }

    cluster.stop_process("rm1", Signal::SIGKILL);
    cluster.erase_label_store(1);
    wait_until("every agent to notice", || count_labelled() == 0);
    let log_offset = cluster.read_log("rm1").len();
    cluster.start_rm();
    let elapsed = time_action(|| {
        cluster.generate_load(&format!("nodes 0 {NODE_COUNT}"));
        wait_until("every label again", || count_labelled() == NODE_COUNT);
    });
    print_row("The ResourceManager returns with an empty store", log_offset, elapsed);

    let counts: Vec<usize> = per_second.into_values().collect();
    let rate = counts.iter().sum::<usize>() as f64 / NODE_COUNT as f64 / f64::from(STEADY_INTERVALS);
    let whole_seconds = &counts[1..counts.len() - 1];
    let (min_count, max_count) = (whole_seconds.iter().min().unwrap(), whole_seconds.iter().max().unwrap());
    println!("\nSteady state: {rate:.2} requests a node each interval, from {min_count} to {max_count} in any second.");
}
