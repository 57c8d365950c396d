//! What agents report about their nodes, as `nodes`, `apps` and `doctor` show it with no AWS permission.

use std::{fs, path::PathBuf, thread::sleep, time::Duration};

use serde_json::{Value, json};
use testbed::{
    Hadoop, PseudoTerminal, RestClient, Signal, TestCluster, TestNode, get_finding, list_check_ids, run_command,
    wait_for, wait_until,
};

use crate::support::{SHORT_INTERVAL_CONFIG, find_application, start_application, unregister_node};

/// Each poll starts a process, which competes with the JVMs for CPU time.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[test]
fn reports_of_a_cluster_with_a_coordinator() {
    let cluster = TestCluster::new(&Hadoop::latest());
    let fixture = ReportFixture::start(&cluster);
    fixture.assert_nodes_lists_each_agents_report();
    fixture.assert_verdicts_need_no_local_config();
    fixture.assert_candidate_config_is_evaluated_on_reported_facts();

    let on_demand_app = start_application(&fixture.rm, "TASK", "sleeper");
    fixture.assert_label_does_not_imply_spot(&on_demand_app);
    let [spot_app, killed_app] = [(); 2].map(|()| start_application(&fixture.rm, "CORE", "sleeper"));
    fixture.assert_application_masters_on_spot_are_flagged(&spot_app);
    fixture.assert_memory_usage_is_measured(&on_demand_app);
    fixture.assert_live_view_shows_measured_usage();
    fixture.assert_dead_agent_is_flagged();
    fixture.assert_differing_rules_are_noted();

    fixture.rm.kill_application(&killed_app);
    wait_until("the application to be killed", || fixture.rm.get_application(&killed_app)["state"] == "KILLED");
    fixture.assert_decommissioning_node_is_reported(&spot_app);
    fixture.assert_unhealthy_node_is_reported();
    fixture.assert_report_outlives_its_node(&killed_app);
    fixture.assert_since_filters_only_ended_applications(&killed_app, &on_demand_app);
    fixture.assert_hung_node_manager_is_counted();
}

struct ReportFixture<'a> {
    cluster: &'a TestCluster,
    rm: RestClient,
    config: String,
    on_demand: TestNode<'a>,
    spot: TestNode<'a>,
    /// Runs the commands, and has no agent or NodeManager.
    client: TestNode<'a>,
    _primary: TestNode<'a>,
    /// The Spot node's health check fails while this file exists.
    unhealthy_marker: PathBuf,
    exclude_file: PathBuf,
}

impl<'a> ReportFixture<'a> {
    fn start(cluster: &'a TestCluster) -> Self {
        cluster.apply_emr_config("", &["--measure"]);
        cluster.set_yarn_property("yarn.nodemanager.resource-monitor.interval-ms", 500);
        let (unhealthy_marker, exclude_file) = (cluster.root.join("unhealthy"), cluster.root.join("excluded"));
        fs::write(&exclude_file, "").unwrap();
        cluster.set_yarn_property("yarn.resourcemanager.nodes.exclude-path", exclude_file.display());
        let (on_demand, spot) = (cluster.create_node(4, "on-demand"), cluster.create_node(5, "spot"));
        let script = format!("#!/bin/sh\n[ ! -e {} ] || echo ERROR disk is full\n", unhealthy_marker.display());
        spot.set_yarn_property(
            "yarn.nodemanager.health-checker.script.path",
            cluster.install_program("health", &script).display(),
        );
        spot.set_yarn_property("yarn.nodemanager.health-checker.interval-ms", 500);
        // Under this preset the Spot node hosts the ApplicationMasters, and no rule needs the market.
        spot.set_emr_info(json!({"instanceRole": "core"}));
        let config = format!("{SHORT_INTERVAL_CONFIG}preset = 'role'\n");
        on_demand.write_config(&config);
        spot.write_config_with_metrics(&config);
        for node in [&on_demand, &spot] {
            node.start_agent();
            node.start_node_manager();
        }
        let (rm, _primary) = (cluster.start_rm(), cluster.start_primary(&config));
        let client = cluster.create_node(6, "spot");
        client.write_config(&config);
        client.install_hadoop();
        Self { cluster, rm, config, on_demand, spot, client, _primary, unhealthy_marker, exclude_file }
    }

    /// Returns the first output of `nodes --json` in which `node` has `fields`. The coordinator polls, so it lags.
    #[track_caller]
    fn wait_for_node_fields(&self, node: &TestNode, fields: Value) -> Value {
        wait_for(&format!("{fields} for {}", node.id), || {
            sleep(POLL_INTERVAL);
            let listing = self.client.run_cli(&["nodes", "--json"]).parse_json();
            let row = listing["nodes"].as_array().unwrap().iter().find(|row| row["id"] == node.id.as_str())?;
            fields.as_object().unwrap().iter().all(|(key, value)| row[key] == *value).then_some(listing)
        })
    }

    fn get_application_master_fields(&self, app_id: &str, options: &[&str]) -> Value {
        let app = find_application(&self.client, app_id, options);
        json!([app["master_host"], app["master_label"], app["master_market"], app["master_on_spot"]])
    }

    fn assert_nodes_lists_each_agents_report(&self) {
        let instance_id = "i-0123456789abcdef0";
        let build_fields = |market: &str, label: &str| {
            json!({
                "market": market, "label": label, "verdict": "ok", "instance_id": instance_id,
            })
        };
        self.wait_for_node_fields(&self.on_demand, build_fields("on-demand", "TASK"));
        let listing = self.wait_for_node_fields(&self.spot, build_fields("spot", "CORE"));
        let agent = &listing["nodes"][0]["agent"];
        assert_eq!([&agent["running"], &agent["version"]], [&json!(true), &json!(env!("CARGO_PKG_VERSION"))]);
        assert_eq!(listing["nodes"][1]["agent"], *agent);
        assert_eq!(listing["markets"]["spot"]["total"]["memory_mb"], 8192);
        assert_eq!(listing["notes"], json!([]));
    }

    fn assert_verdicts_need_no_local_config(&self) {
        let mut command = self.client.build_command(&["nodes", "--json", "--rm", &self.rm.url]);
        let listing = run_command(command.env_remove("EMR_LABELER_CONFIG")).assert_success().parse_json();
        assert_eq!(json!([listing["nodes"][1]["verdict"], listing["notes"]]), json!(["ok", []]));
    }

    fn assert_candidate_config_is_evaluated_on_reported_facts(&self) {
        let path = self.cluster.root.join("new.toml");
        fs::write(&path, "[[rule]]\nmarket = 'on-demand'\nlabel = 'TASK'").unwrap();
        self.client
            .run_cli(&["nodes", "--config", path.to_str().unwrap()])
            .assert_exit_code(1)
            .assert_contains("1 of 2 nodes would move");
    }

    fn assert_label_does_not_imply_spot(&self, app_id: &str) {
        assert!(!list_check_ids(&self.client.run_doctor(&[]), "warning").contains(&"master-on-spot"));
        let expected = json!([self.on_demand.host, "TASK", "on-demand", false]);
        assert_eq!(self.get_application_master_fields(app_id, &[]), expected);
    }

    fn assert_application_masters_on_spot_are_flagged(&self, app_id: &str) {
        assert_eq!(self.get_application_master_fields(app_id, &[]), json!([self.spot.host, "CORE", "spot", true]));
        self.client
            .run_cli(&["apps"])
            .assert_success()
            .assert_contains("CORE (Spot!)")
            .assert_contains("vcores are not enforced");
        assert!(get_finding(&self.client.run_doctor(&[]), "master-on-spot", "warning").0.contains("2 drivers"));
    }

    fn assert_memory_usage_is_measured(&self, app_id: &str) {
        let usage = wait_for("the application's measured usage", || {
            Some(find_application(&self.client, app_id, &["--measure"])["measured"].take()).filter(Value::is_object)
        });
        assert!((1..100).contains(&usage["peak_memory_mb"].as_i64().unwrap()) && usage["partial"] == false, "{usage}");
        wait_until("the node's measured usage", || {
            self.wait_for_node_fields(&self.on_demand, json!({}))["nodes"][0]["measured"]["memory_mb"] != 0
        });
    }

    fn assert_live_view_shows_measured_usage(&self) {
        let mut terminal = PseudoTerminal::open(&self.client.build_command(&["apps", "--watch", "--measure"]), 12, 160);
        terminal.wait_for_screen(|text| text.contains("3 applications") && text.contains("PEAK"));
        terminal.send_keys("q");
        assert!(terminal.wait_for_restore().success());
    }

    /// Leaves the on-demand node's agent stopped.
    fn assert_dead_agent_is_flagged(&self) {
        self.on_demand.stop_agent(Signal::SIGKILL);
        let listing = self.wait_for_node_fields(&self.on_demand, json!({"verdict": "no-agent"}));
        assert_eq!(listing["nodes"][0]["agent"]["running"], false);
        self.client.run_cli(&["nodes"]).assert_exit_code(1).assert_contains("no-agent");
    }

    fn assert_differing_rules_are_noted(&self) {
        self.on_demand.write_config(&format!("{}fallback_after = '1h'", self.config));
        self.on_demand.start_agent();
        let listing = self.wait_for_node_fields(&self.on_demand, json!({"verdict": "ok"}));
        assert!(listing["notes"].to_string().contains("rules differ in 2 ways"));
    }

    fn assert_decommissioning_node_is_reported(&self, app_id: &str) {
        let Self { cluster, spot, exclude_file, .. } = self;
        fs::write(exclude_file, &spot.host).unwrap();
        cluster.run_yarn(&["rmadmin", "-refreshNodes", "-g", "600", "-server"]).assert_success();
        self.wait_for_node_fields(spot, json!({"state": "DECOMMISSIONING", "label": "CORE", "masters": 1}));
        assert_eq!(self.get_application_master_fields(app_id, &[]), json!([spot.host, "CORE", "spot", true]));
        assert!(spot.wait_for_problem("node_unusable")["message"].to_string().contains("DECOMMISSIONING"));
        fs::write(exclude_file, "").unwrap();
        cluster.run_yarn(&["rmadmin", "-refreshNodes"]).assert_success();
        spot.wait_until_healthy();
    }

    fn assert_unhealthy_node_is_reported(&self) {
        let Self { rm, spot, client, unhealthy_marker, .. } = self;
        fs::write(unhealthy_marker, "").unwrap();
        let listing = self.wait_for_node_fields(spot, json!({"state": "UNHEALTHY", "market": "spot"}));
        assert!(listing["nodes"][1]["health_report"].to_string().contains("disk is full"));
        assert!(listing["markets"]["spot"].is_null());
        for arguments in [&["nodes"][..], &["nodes", "--rm", &rm.url]] {
            client.run_cli(arguments).assert_success().assert_contains("is UNHEALTHY: ERROR disk is full");
        }
        spot.wait_for_problem("node_unusable");
        spot.run_cli(&["status"]).assert_exit_code(1).assert_contains("disk is full");
        spot.run_cli(&["relabel"]).assert_success();
        wait_until("the health metric", || spot.scrape_metrics().0.contains("emr_labeler_healthy 0"));
        fs::remove_file(unhealthy_marker).unwrap();
        spot.wait_until_healthy();
    }

    /// Leaves the Spot node unregistered.
    fn assert_report_outlives_its_node(&self, ended_app_id: &str) {
        unregister_node(self.cluster, &self.rm, &self.spot);
        let fields = self.get_application_master_fields(ended_app_id, &["--since", "1h"]);
        assert_eq!(fields, json!([self.spot.host, null, "spot", true]));
    }

    fn assert_since_filters_only_ended_applications(&self, ended_app_id: &str, active_app_id: &str) {
        assert!(find_application(&self.client, ended_app_id, &["--since", "1ms"]).is_null());
        assert!(find_application(&self.client, active_app_id, &["--since", "1ms"]).is_object());
    }

    fn assert_hung_node_manager_is_counted(&self) {
        self.cluster.send_signal(&self.on_demand.get_node_manager_name(), Signal::SIGSTOP);
        self.client
            .run_cli(&["apps", "--measure"])
            .assert_success()
            .assert_contains("1 of 1 NodeManager did not answer");
        self.cluster.send_signal(&self.on_demand.get_node_manager_name(), Signal::SIGCONT);
    }
}
