//! `doctor --probe` on real clusters. The system tests run it under Kerberos.

use std::fs;

use serde_json::{Value, json};
use testbed::{
    Hadoop, RestClient, Signal, TestCluster, TestNode, for_each_hadoop, get_finding, run_command, wait_for, wait_until,
};

use super::{assert_no_errors, assert_no_findings};
use crate::support::{LONG_INTERVAL_CONFIG, start_gated_nodes, submit_node_sized_application};

/// Returns the state of every application that a probe has submitted.
fn list_probe_states(rm: &RestClient) -> Vec<String> {
    let reply = rm.get_json("apps");
    let apps = reply["apps"]["app"].as_array().into_iter().flatten();
    apps.filter(|app| app["name"] == "emr-labeler probe").map(|app| app["state"].as_str().unwrap().to_owned()).collect()
}

fn assert_probe_applications_ended(rm: &RestClient) {
    let states = list_probe_states(rm);
    assert!(!states.is_empty() && states.iter().all(|state| ["KILLED", "FAILED"].contains(&&**state)), "{states:?}");
}

/// Also asserts that the probe leaves no application running and prints no secret.
fn run_probe(node: &TestNode, rm: &RestClient) -> Value {
    let diagnosis = node.run_doctor(&["--probe"]);
    assert_probe_applications_ended(rm);
    assert!(!diagnosis.to_string().contains("secret"), "{diagnosis:#}");
    diagnosis
}

/// Returns each ApplicationMaster's queue, requested label, node and outcome.
fn list_placements(diagnosis: &Value) -> Value {
    let masters = diagnosis["probe"]["drivers"].as_array().unwrap().iter();
    masters.map(|master| json!([master["queue"], master["asked"], master["node"], master["outcome"]])).collect()
}

fn refresh_queues(cluster: &TestCluster) {
    cluster.write_conf("rm1", &[]);
    cluster.run_yarn(&["rmadmin", "-refreshQueues"]).assert_success();
}

#[test]
fn probes_of_a_cluster_with_two_leaf_queues() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::without_labels(hadoop);
        // Before 3.4, Apache Hadoop lacks EMR's default label for ApplicationMasters.
        let needs_queue_default = hadoop.version.as_str() < "3.4";
        if needs_queue_default {
            cluster.set_queue_property("root.default-node-label-expression", "CORE");
        }
        let fixture = ProbeFixture::start(&cluster);
        fixture.assert_healthy_cluster_passes();
        fixture.assert_only_a_local_probe_submits_applications();
        fixture.assert_locked_web_ports_are_inconclusive();
        if needs_queue_default {
            fixture.assert_fix_corrects_queue_default_on_spot();
        }
        fixture.assert_spot_node_with_core_label_fails();
        fixture.assert_third_party_provider_fails();
    });
}

/// Two leaf queues that `emr-config` has merged, an on-demand node and a Spot node.
struct ProbeFixture<'a> {
    cluster: &'a TestCluster,
    rm: RestClient,
    on_demand: TestNode<'a>,
    spot: TestNode<'a>,
}

impl<'a> ProbeFixture<'a> {
    fn start(cluster: &'a TestCluster) -> Self {
        let queues = json!({
            "yarn.scheduler.capacity.root.queues": "default,etl", "yarn.scheduler.capacity.root.default.capacity": "50",
            "yarn.scheduler.capacity.root.etl.capacity": "50", "yarn.scheduler.capacity.root.etl.queues": "daily",
            "yarn.scheduler.capacity.root.etl.daily.capacity": "100",
        });
        let path = cluster.root.join("existing.json");
        fs::write(&path, json!([{"Classification": "capacity-scheduler", "Properties": queues}]).to_string()).unwrap();
        cluster.apply_emr_config("", &["--mode", "centralized", "--merge", path.to_str().unwrap()]);
        cluster.set_property("core-site", "fs.s3a.secret.key", "secret-of-the-bucket");
        cluster.set_env("AWS_SECRET_ACCESS_KEY", "secret-of-the-account");
        // The first lock installs the servlet filter, and must precede the daemons' start.
        cluster.require_web_authentication();
        cluster.remove_web_authentication();
        let [on_demand, spot] = [cluster.create_node(4, "on-demand"), cluster.create_node(5, "spot")];
        for node in [&on_demand, &spot] {
            node.write_config(&format!("{LONG_INTERVAL_CONFIG}fallback_after = 'never'"));
            node.install_hadoop();
            node.start_agent();
            node.start_node_manager();
        }
        let rm = cluster.start_rm();
        for node in [&on_demand, &spot] {
            rm.wait_for_initial_label(&node.id);
        }
        Self { cluster, rm, on_demand, spot }
    }

    fn run_probe(&self) -> Value {
        run_probe(&self.on_demand, &self.rm)
    }

    #[track_caller]
    fn assert_placements_are_correct(&self, diagnosis: &Value) {
        let expected = json!([
            ["root.default", null, self.on_demand.host, "passed"],
            ["root.etl.daily", null, self.on_demand.host, "passed"],
            ["root.default", "CORE", self.on_demand.host, "passed"],
            ["root.default", "TASK", self.spot.host, "passed"],
        ]);
        assert_eq!(list_placements(diagnosis), expected, "{diagnosis:#}");
    }

    fn assert_healthy_cluster_passes(&self) {
        let diagnosis = self.run_probe();
        self.assert_placements_are_correct(&diagnosis);
        assert_no_findings(&diagnosis);
        assert_eq!(diagnosis["probe"]["outcome"], "passed", "{diagnosis:#}");
        assert_eq!(diagnosis["probe"]["hadoop_version"], self.cluster.hadoop().version);
        assert_eq!(diagnosis["probe"]["nodes"][1]["provider"], "ours");
        self.on_demand
            .run_cli(&["doctor", "--probe"])
            .assert_success()
            .assert_contains("passed: a driver in root.etl.daily asked for no label");
    }

    fn assert_only_a_local_probe_submits_applications(&self) {
        let submitted_count = list_probe_states(&self.rm).len();
        self.on_demand.run_doctor(&[]);
        let mut remote_probe = self.on_demand.build_command(&["doctor", "--probe", "--rm", &self.rm.url]);
        run_command(remote_probe.env_remove("HADOOP_CONF_DIR"))
            .assert_exit_code(1)
            .assert_contains("run it on a node of the cluster");
        assert_eq!(list_probe_states(&self.rm).len(), submitted_count);
    }

    fn assert_locked_web_ports_are_inconclusive(&self) {
        self.cluster.require_web_authentication();
        let diagnosis = self.run_probe();
        self.assert_placements_are_correct(&diagnosis);
        assert_eq!(diagnosis["probe"]["outcome"], "inconclusive");
        let skipped_checks = diagnosis["not_run"].to_string();
        assert!(skipped_checks.contains("cannot read the settings of 2 NodeManagers"), "{diagnosis:#}");
        self.cluster.remove_web_authentication();
    }

    fn assert_fix_corrects_queue_default_on_spot(&self) {
        self.cluster.set_queue_property("root.etl.daily.default-node-label-expression", "TASK");
        refresh_queues(self.cluster);
        let diagnosis = self.run_probe();
        let (message, fix) = get_finding(&diagnosis, "probe-queues", "error");
        assert!(message.contains("root.etl.daily") && message.contains(&self.spot.host), "{message}");
        assert_eq!(diagnosis["probe"]["outcome"], "failed");
        self.cluster.apply_fix(fix);
        refresh_queues(self.cluster);
        self.assert_placements_are_correct(&self.run_probe());
    }

    fn assert_spot_node_with_core_label_fails(&self) {
        self.rm.set_label(&self.spot.id, "CORE");
        let (diagnosis, expected) = (self.run_probe(), format!("{} is spot and has label CORE", self.spot.id));
        assert!(get_finding(&diagnosis, "probe-markets", "error").0.contains(&expected), "{diagnosis:#}");
        self.rm.set_label(&self.spot.id, "TASK");
    }

    fn assert_third_party_provider_fails(&self) {
        let node = self.cluster.create_node(6, "spot");
        node.set_yarn_property("yarn.nodemanager.node-labels.provider.script.path", "/bin/true");
        node.set_yarn_property("yarn.nodemanager.node-labels.provider.script.opts", "--token=secret-of-the-script");
        node.start_node_manager();
        self.rm.wait_for_initial_label(&node.id);
        let diagnosis = self.run_probe();
        let (message, _) = get_finding(&diagnosis, "probe-providers", "error");
        assert!(message.contains("/bin/true") && message.contains(&format!("1 node, such as {}", node.id)));
        get_finding(&run_probe(&node, &self.rm), "gate", "warning");
    }
}

#[test]
fn the_fix_corrects_a_cluster_default_that_puts_application_masters_on_spot() {
    let cluster = TestCluster::new(&Hadoop::latest());
    cluster.set_yarn_property("yarn.resourcemanager.node-labels.am.default-node-label-expression", "TASK");
    let (rm, [on_demand, spot]) = start_gated_nodes(&cluster);
    assert!(rm.has_label(&on_demand.id, "CORE") && rm.has_label(&spot.id, "TASK"));
    let diagnosis = run_probe(&on_demand, &rm);
    let (message, fix) = get_finding(&diagnosis, "probe-queues", "error");
    assert!(message.contains(&format!("must land on CORE, but the driver landed on {}", spot.host)), "{message}");

    cluster.apply_fix(fix);
    cluster.stop_process("rm1", Signal::SIGKILL);
    let rm = cluster.start_rm();
    [&on_demand, &spot].iter().for_each(|node| node.wait_for_reregistration(&rm));
    let placements = list_placements(&run_probe(&on_demand, &rm));
    assert_eq!(placements[0], json!(["root.default", null, on_demand.host, "passed"]));
}

#[test]
fn the_fixes_start_application_masters_that_wait_despite_idle_nodes() {
    // This version ignores EMR's default label for ApplicationMasters, as a build without that patch would.
    let cluster = TestCluster::new(&Hadoop::new("2.10.1"));
    cluster.use_gate("centralized");
    cluster.set_yarn_property("yarn.node-labels.am.default-node-label-expression", "CORE");
    for (key, value) in [("queues", "default,etl"), ("default.capacity", "50"), ("etl.capacity", "50")] {
        cluster.set_queue_property(&format!("root.{key}"), value);
    }
    cluster.set_queue_property("root.etl.default-node-label-expression", "CORE");
    let node = cluster.create_node(4, "on-demand");
    node.start_node_manager();
    let rm = cluster.start_rm();
    rm.wait_for_initial_label(&node.id);

    let diagnosis = run_probe(&node, &rm);
    let findings = diagnosis["findings"].as_array().unwrap().iter();
    let findings: Vec<&Value> = findings.filter(|finding| finding["check"] == "probe-queues").collect();
    assert_eq!(findings.len(), 2, "{diagnosis:#}");
    for (finding, cause) in findings.into_iter().zip(["no default label", "beside idle nodes"]) {
        assert!(finding["message"].to_string().contains(cause), "{finding}");
        cluster.apply_fix(finding["fix"].as_str().unwrap());
    }
    refresh_queues(&cluster);
    let expected = json!([
        ["root.default", null, node.host, "passed"],
        ["root.etl", null, node.host, "passed"],
        ["root.default", "CORE", node.host, "passed"],
    ]);
    assert_eq!(list_placements(&run_probe(&node, &rm)), expected);
}

#[test]
fn probes_of_a_full_cluster() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        cluster.use_gate("centralized");
        cluster.set_queue_property("root.default-node-label-expression", "CORE");
        let node = cluster.create_node(4, "on-demand");
        node.start_node_manager();
        let rm = cluster.start_rm();
        rm.wait_for_initial_label(&node.id);
        let user_app_id = submit_node_sized_application(&rm);
        wait_for("the node to fill", || rm.get_application_master_host(&user_app_id));

        assert_signal_ends_probe_applications(&cluster, &node, &rm);
        assert_full_label_is_inconclusive(&node, &rm);
        assert_eq!(rm.get_application(&user_app_id)["state"], "ACCEPTED", "the probe affected another application");
    });
}

fn assert_signal_ends_probe_applications(cluster: &TestCluster, node: &TestNode, rm: &RestClient) {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let (process_name, previous_count) = (signal.as_str(), list_probe_states(rm).len());
        cluster.start_process(process_name, &mut node.build_command(&["doctor", "--probe"]));
        wait_until("both probe applications", || list_probe_states(rm).len() == previous_count + 2);
        assert_eq!(cluster.stop_process(process_name, signal).code(), Some(1));
        let log = cluster.read_log(process_name);
        assert!(log.contains("the probe was interrupted"), "{log}");
        assert_probe_applications_ended(rm);
    }
}

fn assert_full_label_is_inconclusive(node: &TestNode, rm: &RestClient) {
    let diagnosis = run_probe(node, rm);
    assert_no_errors(&diagnosis);
    assert_eq!(diagnosis["probe"]["outcome"], "inconclusive");
    assert!(diagnosis["not_run"].to_string().contains("label CORE is busy"), "{diagnosis:#}");
}
