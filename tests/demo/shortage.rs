//! The second part: a job continues on leased capacity while its Spot node is gone.

use std::time::Instant;

use testbed::{Hadoop, Signal, TaskJob, TestCluster, wait_until};

const CONFIG: &str = "fallback_after = '5s'";

pub fn run() {
    println!("\nA new cluster, with one core node and one Spot node. Here fallback_after is 5s, and not 5m.");
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.apply_emr_config("", &[]);
    let _primary = cluster.start_primary(CONFIG);
    let core = cluster.start_worker(4, "on-demand", "core", 8192, CONFIG);
    let spot = cluster.start_worker(5, "spot", "task", 8192, CONFIG);
    let rm = cluster.start_rm();
    [&core, &spot].iter().for_each(|node| drop(node.wait_until_healthy()));
    let job = TaskJob::new(2, 3584).start(&cluster, &rm);
    // A master that has yet to launch a container would retry the stopped NodeManager for minutes.
    wait_until("the executors", || {
        cluster.read_log(&spot.get_node_manager_name()).matches("from SCHEDULED to RUNNING").count() == 2
    });
    println!("  a job runs with its driver on the core node, and two executors on Spot");

    let reclaimed_at = Instant::now();
    cluster.stop_process(&spot.get_node_manager_name(), Signal::SIGTERM);
    println!("  the Spot node is reclaimed");
    wait_until("the executors", || rm.count_executors(&job, &core) == 2);
    let elapsed = reclaimed_at.elapsed();
    println!("  {:.0} s later the core node has a lease, and both executors run there", elapsed.as_secs_f64());

    spot.start_node_manager();
    println!("  Spot returns, with label {}", rm.wait_for_initial_label(&spot.id));
    let elapsed = wait_until("the lease's end", || rm.has_label(&core.id, "CORE"));
    println!("  {:.0} s later the lease has ended, and the core node is CORE again", elapsed.as_secs_f64());

    let next_job = TaskJob::new(1, 3584).submit(&cluster, &rm);
    println!("  the next job's driver waits, since those executors fill the core node");
    let elapsed =
        wait_until("the next driver", || rm.get_application_master_host(&next_job).as_ref() == Some(&core.host));
    wait_until("the executors", || [&job, &next_job].iter().all(|job| rm.count_executors(job, &spot) == 1));
    println!("  {:.0} s later one of them has moved to Spot, and both jobs run", elapsed.as_secs_f64());
}
