//! A ResourceManager that is killed and restarted: at once, and after longer than any backoff limit.

use std::{thread, time::Duration};

use testbed::{Signal, TestCluster, poll_with_timeout};

use crate::measure::{self, format_duration, print_header, time_action};

const SHORT_OUTAGE: Duration = Duration::from_secs(10);
/// The `backoff` crate gives up after 15 minutes, unless it is told not to.
const LONG_OUTAGE: Duration = Duration::from_secs(16 * 60);

pub fn run() {
    let titles = ["Mode", "Away for", "Label store", "Labels exist", "Node labelled", "Heap and stacks", "Open files"];
    print_header(&[&titles[..], &["Log: outage, recovery"]].concat());
    let short_outages = [(SHORT_OUTAGE, true), (SHORT_OUTAGE, false)];
    let rows = thread::scope(|scope| {
        // The long waits overlap, and the second starts late enough that no two restarts do.
        let first =
            scope.spawn(|| measure_outages("centralized", short_outages.into_iter().chain([(LONG_OUTAGE, false)])));
        thread::sleep(SHORT_OUTAGE * 9);
        let second = measure_outages("distributed", short_outages.into_iter().chain([(LONG_OUTAGE, false)]));
        [first.join().unwrap(), second].concat()
    });
    rows.iter().for_each(|row| println!("{row}"));
}

fn measure_outages(mode: &str, plan: impl Iterator<Item = (Duration, bool)>) -> Vec<String> {
    let cluster = TestCluster::without_labels(&measure::get_hadoop());
    cluster.apply_emr_config("", &["--mode", mode]);
    // By default a NodeManager exits after 15 minutes, which would make this a join.
    cluster.set_yarn_property("yarn.nodemanager.resourcemanager.connect.max-wait.ms", -1);
    let node = cluster.create_node(4, "spot");
    let rm = cluster.start_rm();
    node.start_agent();
    node.start_node_manager();
    node.wait_until_healthy();
    let read_footprint = || {
        (cluster.read_memory_kib(&node.get_agent_name(), "RssAnon"), cluster.count_open_files(&node.get_agent_name()))
    };

    let measure_outage = |(downtime, keeps_store): (Duration, bool)| {
        let log_offset = node.read_agent_log().len();
        cluster.stop_process("rm1", Signal::SIGKILL);
        if !keeps_store {
            cluster.erase_label_store(1);
        }
        thread::sleep(SHORT_OUTAGE);
        let early = read_footprint();
        thread::sleep(downtime - SHORT_OUTAGE);
        let late = read_footprint();
        cluster.start_rm();
        let created = time_until("the labels", || rm.list_labels() == ["CORE", "TASK"]);
        let labelled = created + time_until("the node's label", || rm.has_label(&node.id, "TASK"));
        node.wait_until_healthy();
        let [warnings, recoveries] =
            ["WARN", "recovered"].map(|word| node.read_agent_log()[log_offset..].matches(word).count());
        format!(
            "| {mode} | {} | {} | {} | {} | {} to {} KiB | {} to {} | {warnings}, {recoveries} |",
            humantime::format_duration(downtime),
            if keeps_store { "kept" } else { "lost" },
            format_duration(created),
            format_duration(labelled),
            early.0,
            late.0,
            early.1,
            late.1,
        )
    };
    plan.map(measure_outage).collect()
}

/// Polls at a fixed interval, since the elapsed time is the result.
fn time_until(description: &str, condition: impl Fn() -> bool) -> Duration {
    time_action(|| poll_with_timeout(Duration::from_secs(120), || condition().then_some(())).expect(description))
}
