//! Queues, and the applications that wait in them.

use serde_json::json;
use testbed::{RestClient, TestCluster, TestNode, for_each_hadoop, get_finding, list_check_ids, wait_for};

use super::{
    assert_fix_resolves, assert_stays_accepted, restart_rm, wait_for_application_master, wait_for_failed_exit,
};

fn refresh_queues(cluster: &TestCluster) {
    cluster.write_conf("rm1", &[]);
    cluster.run_yarn(&["rmadmin", "-refreshQueues"]).assert_success();
}

#[test]
fn queue_settings() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::without_labels(hadoop);
        let node = cluster.create_node(4, "on-demand");
        node.remove_emr_info();
        cluster.set_yarn_property("yarn.node-labels.enabled", true);
        cluster.use_gate("centralized");
        for (key, value) in [
            ("root.queues", "default,etl"),
            ("root.etl.capacity", "300"),
            ("root.etl.queues", "daily"),
            ("root.etl.daily.capacity", "100"),
            ("root.etl.accessible-node-labels", "TASK"),
            ("maximum-am-resource-percent", "0.01"),
        ] {
            cluster.set_queue_property(key, value);
        }
        capacities_that_exceed_100_are_fixed(&cluster, &node);
        let rm = cluster.get_rm_client(1);
        node.start_node_manager();
        rm.wait_for_initial_label(&node.id);

        a_queue_without_access_to_the_label_is_fixed(&cluster, &rm, &node);
        a_queue_without_capacity_on_the_label_is_fixed(&cluster, &rm, &node);
        a_low_application_master_limit_is_fixed(&cluster, &rm, &node);
        each_waiting_application_has_its_cause_reported(&rm, &node);
        a_missing_default_label_is_fixed(&cluster, &rm, &node);
        executors_without_a_node_cause_only_warnings(&cluster, &rm, &node);
    });
}

fn submit_to_daily(rm: &RestClient, label: &str) -> Result<String, String> {
    rm.try_submit_application(label, &json!({"queue": "daily"}))
}

fn capacities_that_exceed_100_are_fixed(cluster: &TestCluster, node: &TestNode) {
    cluster.launch_rm(1);
    wait_for_failed_exit(cluster, "rm1");
    assert_fix_resolves(cluster, node, "queue-sums", || cluster.start_rm());
}

fn a_queue_without_access_to_the_label_is_fixed(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    let is_accepted = |application: String| {
        wait_for("state ACCEPTED or FAILED", || {
            rm.get_application(&application)["state"]
                .as_str()
                .filter(|state| ["ACCEPTED", "FAILED"].contains(state))
                .map(|state| state == "ACCEPTED")
        })
    };
    assert!(!submit_to_daily(rm, "CORE").is_ok_and(is_accepted));
    assert_fix_resolves(cluster, node, "queue-access", || refresh_queues(cluster));
}

fn a_queue_without_capacity_on_the_label_is_fixed(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    let application = submit_to_daily(rm, "CORE").unwrap();
    assert_stays_accepted(rm, &application);
    assert!(
        get_finding(&node.run_doctor(&[&application]), "app-waiting", "error").0.contains("no capacity on label CORE")
    );
    cluster.apply_fix(get_finding(&node.run_doctor(&[]), "queue-capacity", "error").1);
    refresh_queues(cluster);
    wait_for_application_master(rm, &application);
    assert_fix_resolves(cluster, node, "queue-capacity", || refresh_queues(cluster));
}

/// One ApplicationMaster must already be running in the queue.
fn a_low_application_master_limit_is_fixed(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    let application = submit_to_daily(rm, "CORE").unwrap();
    assert_stays_accepted(rm, &application);
    let diagnosis = node.run_doctor(&[]);
    let (message, fix) = get_finding(&diagnosis, "app-waiting", "warning");
    assert!(
        message.contains(&application) && message.contains("limit on drivers") && message.contains("of 512 MB"),
        "{message}"
    );
    cluster.apply_fix(fix);
    refresh_queues(cluster);
    wait_for_application_master(rm, &application);
}

fn each_waiting_application_has_its_cause_reported(rm: &RestClient, node: &TestNode) {
    let on_empty_label = submit_to_daily(rm, "TASK").unwrap();
    let oversized = rm
        .try_submit_application("CORE", &json!({"queue": "default", "resource": {"memory": 8192, "vCores": 1}}))
        .unwrap();
    let unlabelled = submit_to_daily(rm, "").unwrap();
    assert_stays_accepted(rm, &unlabelled);
    assert!(
        get_finding(&node.run_doctor(&[&on_empty_label]), "app-waiting", "error").0.contains("has no running node")
    );
    assert!(get_finding(&node.run_doctor(&[&oversized]), "app-waiting", "warning").0.contains("1024 of 8192 MB"));
    assert!(get_finding(&node.run_doctor(&[&unlabelled]), "app-waiting", "error").0.contains("asks for no label"));
}

fn a_missing_default_label_is_fixed(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    assert_fix_resolves(cluster, node, "master-default", || {
        node.wait_for_reregistration(&restart_rm(cluster));
        // Over RPC, as real clients do. REST sends no label as an empty one, which a queue's default does not replace.
        cluster.generate_load("apps 0 1 daily");
        wait_for_application_master(rm, rm.get_json("apps")["apps"]["app"][0]["id"].as_str().unwrap())
    });
}

fn executors_without_a_node_cause_only_warnings(cluster: &TestCluster, rm: &RestClient, node: &TestNode) {
    let starved = cluster.start_container_holder(rm, "starved", 2, 0, "TASK");
    let diagnosis = wait_for("the container requests", || {
        Some(node.run_doctor(&[])).filter(|diagnosis| list_check_ids(diagnosis, "warning").contains(&"app-starved"))
    });
    assert!(
        get_finding(&diagnosis, "app-starved", "warning")
            .0
            .starts_with(&format!("{starved} waits for 2 containers on label TASK"))
    );
    ["executors-label-empty", "default-partition"]
        .iter()
        .for_each(|check| _ = get_finding(&diagnosis, check, "warning"));
    assert_eq!(list_check_ids(&diagnosis, "error"), [""; 0]);
}

/// Asserts that `faults` stop a ResourceManager from starting, and that it starts after the fix.
fn assert_queue_file_is_fixed(faults: [(&str, &str); 2]) {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::without_labels(hadoop);
        let node = cluster.create_node(4, "spot");
        let tree = [("root.queues", "default,p"), ("root.p.queues", "a"), ("root.p.a.capacity", "100")];
        let shares = [("root.default.capacity", "50"), ("root.p.capacity", "50")];
        [&tree[..], &shares, &faults].concat().iter().for_each(|(key, value)| cluster.set_queue_property(key, value));
        cluster.launch_rm(1);
        wait_for_failed_exit(&cluster, "rm1");
        assert_fix_resolves(&cluster, &node, "queue-sums", || cluster.start_rm());
    });
}

#[test]
fn a_child_with_capacity_under_a_parent_with_none_is_fixed() {
    assert_queue_file_is_fixed([("root.p.capacity", "0"), ("root.default.capacity", "100")]);
}

#[test]
fn a_capacity_with_a_percent_sign_is_fixed() {
    assert_queue_file_is_fixed([("root.p.capacity", "50%"), ("root.default.capacity", "50")]);
}

#[test]
fn a_child_with_more_labels_than_its_parent_is_fixed() {
    assert_queue_file_is_fixed([("root.p.accessible-node-labels", "CORE"), ("root.p.a.accessible-node-labels", "*")]);
}
