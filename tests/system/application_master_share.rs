//! The ApplicationMasters' share leaves memory for executors on a cluster's only node, with no fallback.

use std::{thread::sleep, time::Duration};

use testbed::{Hadoop, TaskJob, TestCluster, wait_until};

/// Spark's 2g, with its overhead.
const TWO_GB_CONTAINER_MB: u32 = 2048 + 384;
/// An executor of 4743M with EMR's overhead, which is nearly half of the node.
const LARGE_EXECUTOR_MB: u32 = 5632;

/// Ten jobs of a 2g driver and one unlabelled executor, at once on one 12 GB on-demand node.
fn run_ten_jobs(toml: &str, options: &[&str], executor_mb: u32) {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.apply_emr_config(toml, options);
    assert!(!cluster.get_properties("spark-defaults").contains_key("spark.yarn.executor.nodeLabelExpression"));
    let rm = cluster.start_rm();
    rm.add_labels(&["CORE"]);
    // The node joins after all jobs are submitted, so as many masters start as the share allows.
    let job = TaskJob {
        application_master_mb: TWO_GB_CONTAINER_MB,
        task_label: "",
        task_duration: Duration::ZERO,
        ..TaskJob::new(1, executor_mb)
    };
    let applications: Vec<String> = (0..10).map(|_| job.submit(&cluster, &rm)).collect();
    let _node = cluster.start_worker(4, "on-demand", "core", 12288, toml);
    for application in &applications {
        wait_until(&format!("{application} to finish"), || {
            sleep(Duration::from_millis(200));
            rm.get_application(application)["finalStatus"] != "UNDEFINED"
        });
        assert_eq!(
            rm.get_application(application)["finalStatus"],
            "SUCCEEDED",
            "{}",
            rm.get_application(application)["diagnostics"]
        );
    }
}

#[test]
fn ten_jobs_succeed_under_masters_only() {
    run_ten_jobs("preset = 'masters-only'", &[], TWO_GB_CONTAINER_MB);
}

#[test]
fn ten_jobs_succeed_under_executors_any() {
    run_ten_jobs("", &["--executors", "any"], TWO_GB_CONTAINER_MB);
}

#[test]
fn ten_jobs_succeed_with_executors_of_nearly_half_the_node() {
    run_ten_jobs("", &["--executors", "any"], LARGE_EXECUTOR_MB);
}
