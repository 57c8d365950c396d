//! `apps` and `nodes`, compared with the ResourceManager's REST API.

use serde_json::{Value, json};
use testbed::{
    PseudoTerminal, RestClient, TestCluster, TestNode, for_each_hadoop, get_finding, list_check_ids, wait_until,
};

use crate::support::{start_application, start_gated_nodes};

const NAME_WITH_ESCAPE_SEQUENCES: &str = "夜间报表 \u{1b}[2J\u{9b}1m";

#[test]
fn listings_of_a_cluster_without_agents() {
    for_each_hadoop(|hadoop| {
        let cluster = TestCluster::new(hadoop);
        let fixture = ListingFixture::start(&cluster);
        fixture.assert_application_fields_match_the_rest_api();
        fixture.assert_market_is_not_inferred_from_the_label();
        fixture.assert_usage_is_totalled();
        fixture.assert_pending_requests_are_listed();
        fixture.assert_options_select_applications();
        fixture.assert_ended_application_shows_its_totals();
        fixture.assert_measure_names_the_missing_properties();
        let rest_container_ids = fixture.assert_detail_lists_containers_by_label();
        fixture.assert_unknown_application_is_an_error();
        fixture.assert_escape_sequences_are_not_printed();
        fixture.assert_node_fields_are_listed();
        fixture.assert_pending_node_fails_the_listing();

        fixture.switch_to_masters_only_preset();
        let backlog = fixture.assert_unsatisfied_requests_are_listed();
        fixture.assert_doctor_advises_an_unlabelled_node();
        fixture.assert_long_listing_keeps_every_field(&backlog);

        fixture.on_demand.close_rm_web_port();
        fixture.assert_rpc_gives_the_same_fields(&rest_container_ids);
        fixture.assert_live_view_updates_over_rpc();
    });
}

struct ListingFixture<'a> {
    cluster: &'a TestCluster,
    rm: RestClient,
    /// Also runs the commands.
    on_demand: TestNode<'a>,
    spot: TestNode<'a>,
    /// Has its ApplicationMaster on CORE, and two containers with a GPU each on TASK.
    gpu_app: String,
    /// Has its ApplicationMaster on the Spot node.
    spot_app: String,
    waiting_app: String,
    killed_app: String,
}

fn select_placement_fields(app: &Value) -> Value {
    json!([app["gpus"], app["master_host"], app["master_label"], app["master_on_spot"]])
}

fn collect_field(rows: &Value, field: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

impl<'a> ListingFixture<'a> {
    fn start(cluster: &'a TestCluster) -> Self {
        cluster.use_gpus();
        let (rm, [on_demand, spot]) = start_gated_nodes(cluster);
        let gpu_app = cluster.start_container_holder(&rm, "trainer", 2, 1, "TASK");
        wait_until("the GPU containers", || rm.get_application(&gpu_app)["runningContainers"] == 3);
        let spot_app = start_application(&rm, "TASK", NAME_WITH_ESCAPE_SEQUENCES);
        let (waiting_app, killed_app) = (rm.submit_application(""), rm.submit_application(""));
        rm.kill_application(&killed_app);
        wait_until("the applications' states", || {
            rm.get_application(&killed_app)["state"] == "KILLED"
                && rm.get_application(&waiting_app)["state"] == "ACCEPTED"
        });
        Self { cluster, rm, on_demand, spot, gpu_app, spot_app, waiting_app, killed_app }
    }

    fn list_apps(&self, options: &[&str]) -> Value {
        self.on_demand.run_cli(&[&["apps", "--json"], options].concat()).assert_success().parse_json()
    }

    fn list_app_ids(&self, options: &[&str]) -> Vec<Value> {
        collect_field(&self.list_apps(options)["apps"], "id")
    }

    fn assert_application_fields_match_the_rest_api(&self) {
        let apps = self.list_apps(&[])["apps"].take();
        assert_eq!(collect_field(&apps, "id"), [&*self.gpu_app, &self.spot_app, &self.waiting_app]);
        for app in apps.as_array().unwrap() {
            let expected = self.rm.get_application(app["id"].as_str().unwrap());
            for (field, rest_field) in [
                ("name", "name"),
                ("user", "user"),
                ("queue", "queue"),
                ("state", "state"),
                ("memory_mb", "allocatedMB"),
                ("vcores", "allocatedVCores"),
                ("containers", "runningContainers"),
                ("reserved_memory_mb", "reservedMB"),
            ] {
                assert_eq!(app[field], expected[rest_field], "{field}");
            }
        }
    }

    fn assert_market_is_not_inferred_from_the_label(&self) {
        let apps = self.list_apps(&[])["apps"].take();
        assert_eq!(select_placement_fields(&apps[0]), json!([2, self.on_demand.host, "CORE", null]));
        assert_eq!(select_placement_fields(&apps[1]), json!([0, self.spot.host, "TASK", null]));
        assert_eq!(select_placement_fields(&apps[2]), json!([0, null, null, null]));
        assert!(!self.on_demand.run_cli(&["apps"]).assert_contains("the market of 2 drivers").stdout.contains("Spot!"));
    }

    fn assert_usage_is_totalled(&self) {
        let listing = self.list_apps(&[]);
        assert_eq!(listing["apps"][0]["cluster_percent"], 21.9);
        assert_eq!(listing["labels"]["TASK"]["used"], json!({"memory_mb": 3584, "vcores": 3, "gpus": 2}));
    }

    fn assert_pending_requests_are_listed(&self) {
        let apps = self.list_apps(&[])["apps"].take();
        assert_eq!(apps[0]["waiting"], json!({"containers": 0, "memory_mb": 0}));
        assert_eq!(apps[2]["waiting"], json!({"containers": 1, "memory_mb": 512}));
    }

    fn assert_options_select_applications(&self) {
        assert_eq!(self.list_app_ids(&["--sort", "name", "--limit", "1", "--queue", "root"]), [&*self.waiting_app]);
        assert!(self.list_app_ids(&["--user", "nobody"]).is_empty());
        assert!(self.list_app_ids(&["--user", "nobody", "--queue", "default"]).is_empty());
        self.on_demand.run_cli(&["apps", "--queue", "other"]).assert_exit_code(1).assert_contains("no queue \"other\"");
        let all_ids = [&*self.gpu_app, &self.spot_app, &self.waiting_app, &self.killed_app];
        assert_eq!(self.list_app_ids(&["--since", "1h"]), all_ids);
    }

    fn assert_ended_application_shows_its_totals(&self) {
        assert_eq!(self.list_apps(&["--state", "killed"])["apps"][0]["memory_mb"], Value::Null);
        let (app, expected) =
            (&self.list_apps(&[&self.killed_app])["apps"][0], self.rm.get_application(&self.killed_app));
        assert_eq!(app["memory_seconds"], expected["memorySeconds"]);
        assert_eq!(app["vcore_seconds"], expected["vcoreSeconds"]);
        let diagnostics = expected["diagnostics"].as_str().unwrap().trim();
        self.on_demand
            .run_cli(&["apps", &self.killed_app])
            .assert_success()
            .assert_contains("MB-seconds")
            .assert_contains(diagnostics);
    }

    fn assert_measure_names_the_missing_properties(&self) {
        let output = self
            .on_demand
            .run_cli(&["apps", "--measure"])
            .assert_success()
            .assert_contains("container-metrics.enable=true");
        assert!(!output.assert_contains("container-metrics.period-ms").stderr.contains("vcores are not enforced"));
    }

    /// Returns the containers' ids.
    fn assert_detail_lists_containers_by_label(&self) -> Vec<Value> {
        let app = &self.list_apps(&[&self.gpu_app])["apps"][0];
        assert_eq!(app["use_by_label"]["TASK"], json!({"memory_mb": 3072, "vcores": 2, "gpus": 2}));
        assert_eq!(collect_field(&app["container_list"], "label"), ["CORE", "TASK", "TASK"]);
        self.on_demand.run_cli(&["apps", &self.gpu_app]).assert_success().assert_contains(&self.spot.id);
        collect_field(&app["container_list"], "id")
    }

    fn assert_unknown_application_is_an_error(&self) {
        self.on_demand.run_cli(&["apps", "application_1_0001"]).assert_exit_code(1).assert_contains("knows no");
    }

    fn assert_escape_sequences_are_not_printed(&self) {
        for arguments in [&["apps"][..], &["apps", "--json"], &["apps", &self.spot_app]] {
            assert!(
                !self
                    .on_demand
                    .run_cli(arguments)
                    .assert_success()
                    .assert_contains("夜间报表")
                    .stdout
                    .contains(['\u{1b}', '\u{9b}'])
            );
        }
    }

    fn assert_node_fields_are_listed(&self) {
        let node = &self.on_demand.run_cli(&["nodes", "--no-ec2", "--json"]).assert_success().parse_json()["nodes"][1];
        assert_eq!(
            json!([node["id"], node["label"], node["masters"], node["verdict"], node["market"]]),
            json!([self.spot.id, "TASK", 1, "unknown", null])
        );
        assert_eq!(node["total"], json!({"memory_mb": 8192, "vcores": 8, "gpus": 2}));
        self.on_demand
            .run_cli(&["nodes"])
            .assert_success()
            .assert_contains("the EC2 API cannot be queried")
            .assert_contains("unknown");
    }

    fn assert_pending_node_fails_the_listing(&self) {
        self.rm.add_labels(&["PENDING!"]);
        self.rm.set_label(&self.spot.id, "PENDING");
        self.on_demand.run_cli(&["nodes", "--no-ec2"]).assert_exit_code(1).assert_contains("pending");
    }

    /// That preset gives Spot nodes no label, for which UNLABELLED substitutes on a running node.
    fn switch_to_masters_only_preset(&self) {
        self.rm.add_labels(&["UNLABELLED"]);
        self.rm.set_label(&self.spot.id, "UNLABELLED");
        self.on_demand.write_config("preset = 'masters-only'");
        self.on_demand.set_emr_info(json!({"releaseLabel": "emr-6.15.0"}));
    }

    /// Starts an application that requests a label with no node, and returns its `waiting` field.
    fn assert_unsatisfied_requests_are_listed(&self) -> Value {
        self.rm.add_labels(&["GPU"]);
        let app_id = self.cluster.start_container_holder(&self.rm, "starved", 3, 0, "GPU");
        let backlog = json!({"containers": 3, "memory_mb": 4608});
        wait_until("the resource requests", || self.list_apps(&[&app_id])["apps"][0]["waiting"] == backlog);
        self.on_demand.run_cli(&["apps"]).assert_contains("3:4608M");
        backlog
    }

    fn assert_doctor_advises_an_unlabelled_node(&self) {
        let diagnosis = self.on_demand.run_doctor(&[]);
        assert!(get_finding(&diagnosis, "default-partition", "warning").1.contains("add a node that the rules leave"));
        assert!(!list_check_ids(&diagnosis, "warning").contains(&"managed-scaling"));
    }

    /// Adds 30 applications, so that part of the listing is read over RPC.
    fn assert_long_listing_keeps_every_field(&self, backlog: &Value) {
        self.cluster.generate_load("apps 0 30 default");
        wait_until("the scheduler to accept them", || self.list_app_ids(&["--state", "accepted"]).len() == 32);
        let apps = self.list_apps(&[])["apps"].take();
        let fields = json!([apps[0]["gpus"], apps[1]["master_host"], apps[2]["waiting"]]);
        assert_eq!(fields, json!([2, self.spot.host, backlog]));
        assert!(apps.as_array().unwrap()[3..].iter().all(|app| app["waiting"]["containers"] == 1), "{apps}");
    }

    fn assert_rpc_gives_the_same_fields(&self, rest_container_ids: &[Value]) {
        let apps = self.list_apps(&[])["apps"].take();
        assert_eq!(select_placement_fields(&apps[0]), json!([2, self.on_demand.host, "CORE", null]));
        assert_eq!(select_placement_fields(&apps[1]), json!([0, self.spot.host, "UNLABELLED", null]));
        let containers = &self.list_apps(&[&self.gpu_app])["apps"][0]["container_list"];
        assert_eq!(collect_field(containers, "id"), rest_container_ids);
    }

    fn assert_live_view_updates_over_rpc(&self) {
        let command = self.on_demand.build_command(&["apps", "--watch", "--interval", "200ms"]);
        let mut terminal = PseudoTerminal::open(&command, 10, 140);
        terminal.wait_for_screen(|text| text.contains("34 applications"));
        self.rm.kill_application(&self.waiting_app);
        terminal.wait_for_screen(|text| text.contains("33 applications"));
        terminal.send_keys("q");
        assert!(terminal.wait_for_restore().success());
    }
}
