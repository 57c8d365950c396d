//! Clusters configured by `emr-config` alone, and the hosts on which their jobs run.

use std::{collections::BTreeMap, fs, process::Command, thread::sleep, time::Duration};

use testbed::{RestClient, TestCluster, TestNode, wait_for};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Starts a ResourceManager, and one node with an agent for each of `markets`.
pub fn start_cluster<'a>(
    cluster: &'a TestCluster,
    toml: &str,
    options: &[&str],
    markets: &[&str],
) -> (RestClient, Vec<TestNode<'a>>) {
    cluster.apply_emr_config(toml, options);
    cluster.set_yarn_property("yarn.nodemanager.pmem-check-enabled", false);
    let nodes: Vec<TestNode> = (4..).zip(markets).map(|(host, market)| cluster.create_node(host, market)).collect();
    for node in &nodes {
        node.write_config(toml);
        node.start_agent();
        node.start_node_manager();
    }
    let rm = cluster.start_rm();
    nodes.iter().for_each(|node| drop(node.wait_until_healthy()));
    (rm, nodes)
}

/// Runs a job until it succeeds. Returns the host of its ApplicationMaster, and those of its other containers.
///
/// `on_running` is called with the application's id once it has had three containers.
pub fn run_job(
    cluster: &TestCluster,
    rm: &RestClient,
    mut job: Command,
    on_running: impl FnOnce(&str),
) -> (String, Vec<String>) {
    let _ = fs::remove_file(cluster.root.join("release"));
    cluster.start_process("job", &mut job);
    let find_live_application =
        || Some(rm.get_json("apps?states=ACCEPTED,RUNNING")["apps"]["app"][0]["id"].as_str()?.to_owned());
    let application = wait_for("the submission", || {
        assert_eq!(cluster.get_exit_status("job"), None);
        sleep(POLL_INTERVAL);
        find_live_application()
    });
    let (mut containers, mut on_running) = (BTreeMap::new(), Some(on_running));
    let mut poll_job = |wait_for_exit: bool| {
        sleep(POLL_INTERVAL);
        containers.extend(rm.list_containers(&application));
        if let Some(on_running) = on_running.take_if(|_| containers.len() >= 3) {
            on_running(&application);
            fs::write(cluster.root.join("release"), "").unwrap();
        }
        (cluster.get_exit_status("job").is_some() || (!wait_for_exit && on_running.is_none())).then_some(())
    };
    wait_for("the executors", || poll_job(false));
    wait_for("the job to exit", || poll_job(true));
    assert!(cluster.get_exit_status("job").unwrap().success());
    wait_for("the application to finish", || find_live_application().is_none().then_some(()));
    assert_eq!(rm.get_application(&application)["finalStatus"], "SUCCEEDED");
    let mut hosts = containers.into_values();
    (hosts.next().unwrap(), hosts.collect())
}
