//! `doctor` explains why an application gets no containers, and its fix makes a real scheduler allocate them.
//!
//! The cases share one ResourceManager, whose nodes and ApplicationMasters are simulated. Each case resets it first.

mod application_masters;
mod node_resources;
mod queue_limits;

use std::cell::RefCell;

use serde_json::Value;
use testbed::{Hadoop, RestClient, Signal, SimulatedNodes, TestCluster, TestNode, for_each_hadoop, wait_until};

#[test]
fn each_fix_unblocks_its_application() {
    for_each_hadoop(|hadoop| {
        let cluster = configure_cluster(hadoop);
        cluster.set_yarn_property("yarn.resource-types", "yarn.io/gpu");
        cluster.set_queue_property(
            "resource-calculator",
            "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        );
        let fixture = SchedulerFixture::start(&cluster);
        node_resources::assert_fix_adds_a_node_for_the_exhausted_resource(&fixture);
        queue_limits::assert_fix_enables_preemption(&fixture);

        // Enabling preemption needs a restart, and so does the return to the memory-only calculator.
        ["simulator", "rm1"].iter().for_each(|name| _ = cluster.stop_process(name, Signal::SIGKILL));
        ["yarn.resource-types", "yarn.scheduler.capacity.resource-calculator"]
            .iter()
            .for_each(|key| cluster.remove_property(key));
        cluster.erase_label_store(1);
        let fixture = SchedulerFixture::start(&cluster);
        queue_limits::assert_preemption_reclaims_guaranteed_capacity(&fixture);
        queue_limits::assert_fix_enables_preemption_of_a_queue(&fixture);
        node_resources::assert_fix_shrinks_an_oversized_executor(&fixture);
        node_resources::assert_fix_shrinks_an_oversized_application_master(&fixture);
        node_resources::assert_fix_fits_fragmented_memory(&fixture);
        node_resources::assert_fix_adds_a_node_if_memory_is_reserved(&fixture);
        node_resources::assert_fix_kills_a_deadlocked_application_master(&fixture);
        node_resources::assert_fix_adds_a_missing_executor_node(&fixture);
        node_resources::assert_fix_adds_a_missing_application_master_node(&fixture);
        queue_limits::assert_fix_raises_user_limit_factor(&fixture);
        queue_limits::assert_fix_raises_minimum_user_limit(&fixture);
        queue_limits::assert_fix_raises_maximum_capacity(&fixture);
        queue_limits::assert_fix_raises_parent_maximum_capacity(&fixture);
        queue_limits::assert_fix_grants_capacity_on_the_label(&fixture);
        application_masters::assert_fix_raises_am_resource_percent(&fixture);
        application_masters::assert_fix_refreshes_an_edited_user_limit(&fixture);
        application_masters::assert_fix_raises_queue_capacity(&fixture);
        application_masters::assert_fix_raises_parent_capacity(&fixture);
        application_masters::assert_fix_adds_a_node_if_the_queue_has_the_whole_label(&fixture);
        application_masters::assert_fix_starts_a_stopped_queue(&fixture);
        application_masters::assert_killed_application_is_explained(&fixture);
        if hadoop.version.starts_with("3.4") {
            application_masters::assert_fix_raises_queue_weight(&fixture);
        }
    });
}

const CORE_ONLY_FOR_DEFAULT_QUEUE: [(&str, &str); 4] = [
    ("root.default.CORE.capacity", "100"),
    ("root.etl.CORE.capacity", "0"),
    ("root.etl.daily.CORE.capacity", "0"),
    ("root.etl.nightly.CORE.capacity", "0"),
];

fn configure_cluster(hadoop: &Hadoop) -> TestCluster {
    let cluster = TestCluster::without_labels(hadoop);
    cluster.set_yarn_property("yarn.node-labels.enabled", true);
    cluster.set_yarn_property("yarn.scheduler.maximum-allocation-mb", 16384);
    for (key, value) in [("monitoring_interval", 200), ("max_wait_before_kill", 200), ("natural_termination_factor", 1)]
    {
        cluster.set_yarn_property(&format!("yarn.resourcemanager.monitor.capacity.preemption.{key}"), value);
    }
    set_queues(&cluster, &[]);
    cluster
}

/// Gives each queue half of its parent's capacity, and lets one user fill a label.
///
/// `changes` override that. An empty value removes its key, and a label in a key is short for its property prefix.
fn set_queues(cluster: &TestCluster, changes: &[(&str, &str)]) {
    let previous_settings = cluster.get_properties("capacity-scheduler");
    previous_settings.keys().filter(|key| key.contains(".root.")).for_each(|key| cluster.remove_property(key));
    cluster.set_queue_property("root.queues", "default,etl");
    cluster.set_queue_property("root.etl.queues", "daily,nightly");
    cluster.set_queue_property("maximum-am-resource-percent", 0.5);
    for (queue, capacity) in
        [("root", 100), ("root.default", 50), ("root.etl", 50), ("root.etl.daily", 50), ("root.etl.nightly", 50)]
    {
        for label in ["", "accessible-node-labels.CORE.", "accessible-node-labels.TASK."] {
            cluster.set_queue_property(&format!("{queue}.{label}capacity"), capacity);
        }
        cluster.set_queue_property(&format!("{queue}.user-limit-factor"), 4);
    }
    for (key, value) in changes {
        let key = ["CORE", "TASK"]
            .iter()
            .fold((*key).to_owned(), |key, label| key.replace(label, &format!("accessible-node-labels.{label}")));
        if value.is_empty() {
            cluster.remove_property(&format!("yarn.scheduler.capacity.{key}"))
        } else {
            cluster.set_queue_property(&key, value)
        }
    }
}

struct SchedulerFixture<'a> {
    cluster: &'a TestCluster,
    rm: RestClient,
    simulated_nodes: SimulatedNodes<'a>,
    /// Runs `doctor`.
    client: TestNode<'a>,
    hosts: RefCell<Vec<String>>,
}

impl<'a> SchedulerFixture<'a> {
    fn start(cluster: &'a TestCluster) -> Self {
        let (simulated_nodes, rm) = (cluster.start_simulated_nodes(), cluster.start_rm());
        rm.add_labels(&["CORE", "TASK"]);
        Self { cluster, rm, simulated_nodes, client: cluster.create_node(4, "spot"), hosts: RefCell::default() }
    }

    /// Kills every application, then replaces the nodes, given as label and MB, and the queue settings.
    fn reset(&self, nodes: &[(&str, u32)], queues: &[(&str, &str)]) {
        let list_active_apps =
            || self.rm.get_json("apps?states=NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING")["apps"]["app"].take();
        for report in list_active_apps().as_array().into_iter().flatten() {
            self.rm.kill_application(report["id"].as_str().unwrap());
        }
        wait_until("the applications to end", || list_active_apps().as_array().is_none_or(Vec::is_empty));
        self.hosts.take().iter().for_each(|host| self.simulated_nodes.remove_node(&self.rm, host));
        set_queues(self.cluster, queues);
        self.simulated_nodes.refresh_queues();
        nodes.iter().for_each(|(label, memory_mb)| self.add_node(label, &format!("{memory_mb} 16 0")));
    }

    fn add_node(&self, label: &str, size: &str) {
        self.hosts.borrow_mut().push(self.simulated_nodes.add_node(&self.rm, label, size));
    }

    /// Adds a node with the label that `fix` names.
    #[track_caller]
    fn apply_node_fix(&self, fix: &str, size: &str) {
        let label = fix.strip_prefix("add a node").and_then(|rest| rest.split_once("label ")?.1.split(';').next());
        self.add_node(label.expect(fix), size);
    }

    /// Applies a fix to the queue settings, and asserts that it changes each property that it names.
    #[track_caller]
    fn apply_queue_fix(&self, fix: &str) {
        let (current_settings, classifications) =
            (self.cluster.get_properties("capacity-scheduler"), serde_json::from_str::<Value>(fix).expect(fix));
        for (key, value) in classifications[0]["Properties"].as_object().unwrap() {
            assert_ne!(current_settings.get(key).map(String::as_str), value.as_str(), "{key} already has that value");
        }
        self.cluster.apply_fix(fix);
        self.simulated_nodes.refresh_queues();
    }

    /// Waits until the application has `executor_count` executors and a finding has `expected_text`. Returns its fix.
    #[track_caller]
    fn wait_for_fix(&self, app_id: &str, executor_count: usize, severity: &str, expected_text: &str) -> String {
        self.wait_for_executors(app_id, executor_count);
        let (message, fix) = self.client.wait_for_finding(&[], "app-starved", severity, expected_text);
        assert!(message.contains(app_id), "{message}");
        assert_eq!(self.client.wait_for_finding(&[app_id], "app-starved", severity, expected_text).1, fix);
        assert_eq!(self.count_executors(app_id), Some(executor_count), "{message}");
        fix
    }

    #[track_caller]
    fn wait_for_executors(&self, app_id: &str, executor_count: usize) {
        wait_until(&format!("{app_id} to have {executor_count} executors"), || {
            self.count_executors(app_id) >= Some(executor_count)
        });
    }

    /// Returns `None` until the ApplicationMaster runs.
    fn count_executors(&self, app_id: &str) -> Option<usize> {
        let report = self.rm.get_application(app_id);
        (report["state"] == "RUNNING").then(|| report["runningContainers"].as_u64().unwrap() as usize - 1)
    }

    fn kill_application(&self, app_id: &str) {
        self.rm.kill_application(app_id);
        wait_until("the application to be killed", || self.rm.get_application(app_id)["state"] == "KILLED");
    }
}

/// Returns each number in `text` that `unit` follows.
fn parse_quantities(text: &str, unit: &str) -> Vec<u32> {
    let numbers = text.split(unit).filter_map(|part| part.rsplit(|character: char| !character.is_ascii_digit()).next());
    numbers.filter_map(|digits| digits.parse().ok()).collect()
}
