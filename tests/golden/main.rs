//! Pins the names that users' programs read: each JSON output's fields, and each metric with its labels.
//! Unit tests compare `check_ids.txt` and `problem_kinds.txt`.
//!
//! The `.txt` files are edited by hand. A line may be added; removing one breaks users.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};
use testbed::{Hadoop, RestClient, TestCluster, TestNode, wait_for, wait_until};

const CONFIG: &str = "interval = '500ms'\nfallback_after = '1s'";

/// Adds the path of each leaf of `value`, in jq's notation.
fn collect_paths(prefix: &str, value: &Value, paths: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| collect_paths(&format!("{prefix}.{name}"), field, paths));
        }
        Value::Array(items) => items.iter().for_each(|item| collect_paths(&format!("{prefix}[]"), item, paths)),
        _ => {}
    }
    paths.insert(prefix.to_owned());
}

#[track_caller]
fn assert_names(file_name: &str, actual: &BTreeSet<String>) {
    let path = format!("{}/tests/golden/{file_name}", env!("CARGO_MANIFEST_DIR"));
    let expected: BTreeSet<String> = fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect();
    let (missing, added): (Vec<_>, Vec<_>) =
        (expected.difference(actual).collect(), actual.difference(&expected).collect());
    assert!(missing.is_empty() && added.is_empty(), "{file_name}: missing {missing:?}, added {added:?}");
}

/// `outputs` together must show every field, since a `null` or an empty list hides those below it.
#[track_caller]
fn assert_fields(file_name: &str, outputs: &[Value]) {
    let mut paths = BTreeSet::new();
    outputs.iter().for_each(|output| collect_paths("", output, &mut paths));
    let is_parent = |path: &str| {
        let mut suffixes = paths.iter().filter_map(|other| other.strip_prefix(path));
        suffixes.any(|suffix| suffix.starts_with(['.', '[']))
    };
    // Only some outputs have notes, and a list of scalars has no field to pin.
    let leaves = paths.iter().filter(|path| !is_parent(path)).map(|path| path.trim_end_matches("[]").to_owned());
    assert_names(file_name, &leaves.collect());
}

fn wait_for_output(node: &TestNode, arguments: &[&str], pointer: &str) -> Value {
    wait_for(pointer, || {
        Some(node.run_cli(arguments).parse_json())
            .filter(|output| output.pointer(pointer).is_some_and(|value| !value.is_null()))
    })
}

fn assert_doctor_fields(node: &TestNode) {
    let probed = wait_for("the probe to pass", || {
        Some(node.run_doctor(&["--probe"])).filter(|diagnosis| diagnosis["probe"]["outcome"] == "passed")
    });
    let unreadable = node.run_cli(&["doctor", "--json", "--offline", "--hadoop-conf-dir", "/nonexistent"]).parse_json();
    assert_fields("doctor.txt", &[probed, unreadable]);
}

fn assert_status_fields(leased_node: &TestNode, node_without_agent: &TestNode) {
    assert_fields("status.txt", &[leased_node.wait_for_lease(), node_without_agent.get_status()]);
}

fn assert_nodes_fields(primary: &TestNode) {
    let path = primary.home.join("market.toml");
    fs::write(&path, "preset = 'market'").unwrap();
    let outputs = [
        wait_for_output(primary, &["nodes", "--json"], "/nodes/0/measured"),
        wait_for_output(primary, &["nodes", "--json"], "/nodes/1/spot_notice"),
        wait_for_output(primary, &["nodes", "--json", "--config", path.to_str().unwrap()], "/hazards/0"),
    ];
    assert_fields("nodes.txt", &outputs);
}

fn assert_apps_fields(primary: &TestNode, application: &str) {
    assert_fields("apps.txt", &[wait_for_output(primary, &["apps", "--json", "--measure"], "/apps/0/measured")]);
    let arguments = ["apps", "--json", "--measure", application];
    assert_fields("apps_detail.txt", &[wait_for_output(primary, &arguments, "/apps/0/spark_size")]);
}

fn assert_metric_names(primary: &TestNode, leased_node: &TestNode) {
    let parse_series = |line: &str| {
        let (name, labels) = line.split_once(['{', ' ']).unwrap();
        let names = labels.split("\",").filter_map(|label| Some(label.split_once("=\"")?.0));
        format!("{name}{{{}}}", names.collect::<Vec<_>>().join(","))
    };
    primary.wait_for_cluster_metrics(&[(r#"lent_nodes{label="TASK"}"#, 1.0)]);
    let pages = [primary.scrape_metrics().0, leased_node.scrape_metrics().0].concat();
    assert_names("metrics.txt", &pages.lines().filter(|line| !line.starts_with('#')).map(parse_series).collect());
}

/// Its executors are too large for the Spot node. One runs under a lease, and the other waits.
fn start_spark_application(cluster: &TestCluster, rm: &RestClient, core: &TestNode) -> String {
    let command = cluster.format_java_command("TaskRunner", "2 4096 1 TASK 3600");
    let submission = json!({"application-type": "SPARK", "am-container-spec": {"commands": {"command": command}}});
    let application = rm.try_submit_application("CORE", &submission).unwrap();
    wait_until("an executor", || rm.count_executors(&application, core) == 1);
    application
}

#[test]
fn outputs_keep_their_public_names() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.apply_emr_config("", &["--measure"]);
    let (primary, core) = (cluster.create_primary(1), cluster.create_node(4, "on-demand"));
    for node in [&primary, &core] {
        node.write_config_with_metrics(CONFIG);
        node.install_hadoop();
        node.start_agent();
    }
    // Gives `last_error` and `errors_total` a value.
    core.wait_for_problem("rm_unavailable");
    let rm = cluster.start_rm();
    core.start_node_manager();
    let spot = cluster.start_worker(5, "spot", "task", 2048, CONFIG);
    core.wait_until_healthy();
    spot.wait_until_healthy();
    assert_doctor_fields(&primary);

    let application = start_spark_application(&cluster, &rm, &core);
    spot.metadata.set_value("spot/instance-action", r#"{"action": "terminate", "time": "2027-01-10T08:22:00Z"}"#);
    assert_status_fields(&core, &cluster.create_node(6, "spot"));
    assert_nodes_fields(&primary);
    assert_apps_fields(&primary, &application);
    assert_metric_names(&primary, &core);
}
