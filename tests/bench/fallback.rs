//! How soon executors start once Spot is gone, and what that saves a Spark job.

use std::{fs, thread, time::Duration};

use testbed::{Hadoop, Signal, TestCluster, build_submit_command, poll_with_timeout, wait_until};

use crate::measure::{self, format_duration, print_comparison, print_header, time_action};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const RUN_TIMEOUT: Duration = Duration::from_secs(1200);

/// With every default, so each row takes five minutes. They overlap, as the clusters are idle meanwhile.
pub fn run() {
    print_header(&["Mode", "From the loss of Spot to the first executor", "A later job's wait", "Label changes"]);
    let rows = thread::scope(|scope| {
        ["centralized", "distributed"].map(|mode| scope.spawn(|| measure_shortage(mode))).map(|thread| thread.join())
    });
    rows.into_iter().for_each(|row| println!("{}", row.unwrap()));
}

fn time_until(mut condition: impl FnMut() -> bool) -> Duration {
    let check = || {
        thread::sleep(POLL_INTERVAL);
        condition().then_some(())
    };
    time_action(|| poll_with_timeout(RUN_TIMEOUT, check).expect("the condition within RUN_TIMEOUT"))
}

fn measure_shortage(mode: &str) -> String {
    let cluster = TestCluster::without_labels(&measure::get_hadoop());
    cluster.apply_emr_config("", &["--mode", mode]);
    let (rm, _primary) = (cluster.start_rm(), cluster.start_primary(""));
    let (core, spot) =
        (cluster.start_worker(4, "on-demand", "core", 8192, ""), cluster.start_worker(5, "spot", "task", 8192, ""));
    [&core, &spot].iter().for_each(|node| drop(node.wait_until_healthy()));
    let job = cluster.start_container_holder(&rm, "first", 2, 0, "TASK");
    wait_until("the executors", || rm.list_executor_hosts(&job).len() == 2);
    let earlier_change_count = cluster.count_label_changes(&core);
    cluster.send_signal(&spot.get_node_manager_name(), Signal::SIGTERM);
    wait_until("Spot to leave", || rm.get_label(&spot.id).is_none());
    let first_delay = time_until(|| rm.count_executors(&job, &core) > 0);
    let later_job = cluster.start_container_holder(&rm, "later", 2, 0, "TASK");
    let later_delay = time_until(|| rm.count_executors(&later_job, &core) > 0);
    rm.wait_for_label(&core.id, "CORE");
    let change_count = cluster.count_label_changes(&core) - earlier_change_count;
    format!("| {mode} | {} | {} | {change_count} |", format_duration(first_delay), format_duration(later_delay))
}

/// 100 tasks of 6 s, which take a minute on all ten executors. The 50th creates the file that the argument names.
const SPARK_JOB: &str = "
import sys, time
from pyspark import SparkContext
marker = sys.argv[1]
def run_task(number):
    time.sleep(6)
    if number == 49:
        open(marker, 'w').close()
    return number
assert SparkContext().parallelize(range(100), 100).map(run_task).sum() == 4950
";
/// Spark's 1g, with its overhead.
const EXECUTOR_MB: u32 = 1408;

/// The tasks sleep, so the two clusters run side by side.
pub fn run_spark() {
    let [with_fallback, pinned] = thread::scope(|scope| {
        ["15s", "never"].map(|delay| scope.spawn(move || time_spark_job(delay))).map(|thread| thread.join().unwrap())
    });
    print_header(&["A Spark job that loses 90% of its Spot", "emr-labeler", "Peer", "Peer's time", "Ratio"]);
    print_comparison("From submission to its end", with_fallback, "Pinned executors, with no fallback", pinned);
}

fn time_spark_job(fallback_after: &str) -> Duration {
    let (cluster, config) =
        (TestCluster::without_labels(&Hadoop::latest()), format!("fallback_after = '{fallback_after}'"));
    cluster.apply_emr_config(&config, &[]);
    cluster.set_yarn_property("yarn.nodemanager.pmem-check-enabled", false);
    let (rm, _primary) = (cluster.start_rm(), cluster.start_primary(&config));
    // Only the first has memory for the driver, and none for an executor.
    let driver_node = cluster.start_worker(4, "on-demand", "core", EXECUTOR_MB, &config);
    let spot =
        [(6, 1), (7, 9)].map(|(host, count)| cluster.start_worker(host, "spot", "task", count * EXECUTOR_MB, &config));
    spot.iter().chain([&driver_node]).for_each(|node| drop(node.wait_until_healthy()));
    let (script, marker) = (cluster.root.join("job.py"), cluster.root.join("half-way"));
    fs::write(&script, SPARK_JOB).unwrap();
    time_action(|| {
        cluster.start_process(
            "job",
            build_submit_command(&cluster, "cluster").args(["--num-executors", "10"]).arg(&script).arg(&marker),
        );
        time_until(|| rm.get_json("apps?states=RUNNING")["apps"]["app"].is_array());
        let _idle_node = cluster.start_worker(5, "on-demand", "core", 5 * EXECUTOR_MB, &config);
        time_until(|| marker.exists());
        cluster.stop_process(&spot[1].get_node_manager_name(), Signal::SIGTERM);
        time_until(|| cluster.get_exit_status("job").is_some());
        assert!(cluster.get_exit_status("job").unwrap().success());
    })
}
