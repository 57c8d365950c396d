//! `emr-config --merge`, with a real ResourceManager as the oracle for the merged queues.

pub mod oracle;
pub mod trees;

use std::{fs, fs::File, ops::Range, process::Command};

use oracle::{CAPACITY_PREFIX, RefreshError, SchedulerOracle, Settings};
use serde_json::{Value, json};
use testbed::{CommandOutput, Hadoop, TestCluster, for_each_hadoop, get_binary_path, isolate_command, run_command};
use trees::{
    CapacityMode::{self, Absolute, DynamicRoot, MixedParents, MixedSiblings, Percentages, Weights},
    GeneratedTree,
};

use crate::support::read_queue_seeds;

fn run_merge(cluster: &TestCluster, input: &str, options: &[&str]) -> CommandOutput {
    let path = cluster.root.join("existing.json");
    fs::write(&path, input).unwrap();
    let mut command = isolate_command(Command::new(get_binary_path()));
    run_command(command.args(["emr-config", "--merge", "-"]).args(options).stdin(File::open(path).unwrap()))
}

fn format_classification(settings: &Settings) -> String {
    json!([{"Classification": "capacity-scheduler", "Properties": settings}]).to_string()
}

/// Returns EMR's default queue settings, overridden by those in `classifications`.
fn apply_to_emr_defaults(classifications: &Value) -> Settings {
    let mut entries = classifications.as_array().unwrap().iter();
    let entry = entries.find(|entry| entry["Classification"] == "capacity-scheduler").unwrap();
    let overrides: Settings = serde_json::from_value(entry["Properties"].clone()).unwrap();
    let default_keys =
        ["root", "root.default"].map(|queue| format!("{CAPACITY_PREFIX}{queue}.accessible-node-labels.CORE.capacity"));
    default_keys.into_iter().map(|key| (key, "100".to_owned())).chain(overrides).collect()
}

pub fn list_capacity_modes(hadoop: &Hadoop) -> &'static [CapacityMode] {
    match hadoop.version.as_str() {
        version if version < "3.1" => &[Percentages],
        version if version < "3.4" => &[Percentages, Absolute],
        _ => &[Percentages, Absolute, Weights, MixedParents, DynamicRoot],
    }
}

/// Lists the modes in which `leaf-queue-template` works.
pub fn list_template_modes(hadoop: &Hadoop) -> &'static [CapacityMode] {
    match hadoop.version.as_str() {
        version if version < "3.1" => &[],
        version if version < "3.4" => &[Percentages],
        _ => &[Percentages, Absolute],
    }
}

fn select_seeds(mode: CapacityMode) -> Range<usize> {
    let seeds = read_queue_seeds().unwrap_or(0..6);
    // A queue created under the root outlives a reload, so that mode runs last, and once.
    if mode == DynamicRoot { seeds.start..seeds.start + 1 } else { seeds }
}

fn assert_generated_trees_merge(cluster: &TestCluster, modes: &[CapacityMode]) {
    let mut oracle = SchedulerOracle::start(cluster);
    // The previous tree's additions are what an earlier merge leaves behind once the queues have changed.
    let mut stale_settings = Settings::new();
    for &mode in modes {
        let mut loaded_count = 0;
        for seed in select_seeds(mode) {
            let tree = GeneratedTree::new(seed as u64 * 8 + mode as u64, mode, list_template_modes(cluster.hadoop()));
            let user_settings: Settings =
                tree.settings.iter().map(|(key, value)| (format!("{CAPACITY_PREFIX}{key}"), value.clone())).collect();
            if let Err(RefreshError(message)) = oracle.load_tree(user_settings.clone(), &tree.queues) {
                println!("{mode:?}, seed {seed}: Hadoop rejects the tree: {message:.300}");
                continue;
            }
            loaded_count += 1;
            let context = format!("{mode:?}, seed {seed}: {:#?}", tree.settings);
            let merged_settings = assert_merge_is_idempotent(cluster, &user_settings, &context);
            assert_user_settings_are_kept(&user_settings, &merged_settings, &context);

            // Before 3.4, Hadoop rejects absolute resources on a label that the queue cannot access.
            // The merge keeps those, with a warning.
            if mode == Absolute && cluster.hadoop().version.as_str() < "3.4" {
                stale_settings.clear();
            }
            stale_settings.extend(user_settings.clone());
            assert_overwrite_output_loads(cluster, &mut oracle, &tree, &stale_settings);
            stale_settings = merged_settings.clone();
            stale_settings.retain(|key, _| !user_settings.contains_key(key));

            assert_each_leaf_runs_an_application(&mut oracle, &tree, merged_settings, &context);
        }
        assert!(2 * loaded_count >= select_seeds(mode).len(), "Hadoop rejects most trees in mode {mode:?}");
    }
}

/// Returns the merged settings.
fn assert_merge_is_idempotent(cluster: &TestCluster, user_settings: &Settings, context: &str) -> Settings {
    let input = format_classification(user_settings);
    let output = run_merge(cluster, &input, &[]);
    assert_eq!(output.exit_code, 0, "{}{context}", output.stderr);
    assert_eq!(run_merge(cluster, &input, &[]).stdout, output.stdout, "{context}");
    assert_eq!(run_merge(cluster, &output.stdout, &[]).stdout, output.stdout, "{context}");
    assert_eq!(run_merge(cluster, &output.stdout, &["--overwrite"]).stdout, output.stdout, "{context}");
    apply_to_emr_defaults(&output.parse_json())
}

fn assert_user_settings_are_kept(user_settings: &Settings, merged_settings: &Settings, context: &str) {
    for (key, value) in user_settings {
        let is_extended = key.ends_with("accessible-node-labels") && merged_settings[key].starts_with(value.trim());
        assert!(merged_settings[key] == *value || is_extended, "{key} was lost: {context}");
    }
}

fn assert_overwrite_output_loads(
    cluster: &TestCluster,
    oracle: &mut SchedulerOracle,
    tree: &GeneratedTree,
    input: &Settings,
) {
    let output = run_merge(cluster, &format_classification(input), &["--overwrite"]);
    assert_eq!(output.exit_code, 0, "{}{input:#?}", output.stderr);
    let result = oracle.load_tree(apply_to_emr_defaults(&output.parse_json()), &tree.queues);
    assert_eq!(result, Ok(()), "{input:#?}\n{}", output.stderr);
}

fn assert_each_leaf_runs_an_application(
    oracle: &mut SchedulerOracle,
    tree: &GeneratedTree,
    merged_settings: Settings,
    context: &str,
) {
    let context = format!("{context}\nmerged: {merged_settings:#?}");
    assert_eq!(oracle.load_tree(merged_settings, &tree.queues), Ok(()), "{context}");
    let expected_hosts = format!("{} {}", oracle.nodes[0].host, oracle.nodes[1].host);
    for leaf in &tree.leaves {
        let hosts = oracle.run_application(&leaf.queue, &leaf.user);
        assert_eq!(hosts, expected_hosts, "{} as {} in {context}", leaf.queue, leaf.user);
    }
}

#[test]
fn every_valid_tree_runs_applications_after_a_merge() {
    for_each_hadoop(|hadoop| {
        assert_generated_trees_merge(&TestCluster::without_labels(hadoop), list_capacity_modes(hadoop))
    });
}

/// Needs a separate ResourceManager, which keeps the queue mode with which it started.
#[test]
fn every_tree_with_mixed_siblings_runs_applications_after_a_merge() {
    let cluster = TestCluster::without_labels(&Hadoop::latest());
    cluster.set_queue_property("legacy-queue-mode.enabled", false);
    assert_generated_trees_merge(&cluster, &[MixedSiblings]);
}

/// The value has a control character, which messages must escape.
const CONFLICTING_INPUT: &str =
    r#"[{"Classification": "yarn-site", "Properties": {"yarn.nodemanager.node-labels.provider": "con\u001bfig"}}]"#;

#[test]
fn a_conflict_fails_with_a_hint_to_overwrite() {
    let output = run_merge(&TestCluster::without_hadoop(), CONFLICTING_INPUT, &[]).assert_exit_code(2);
    assert_eq!(output.assert_contains("--overwrite").assert_contains(r#"is "con\u{1b}fig""#).stdout, "");
}

#[test]
fn overwrite_reports_each_replaced_value() {
    let cluster = TestCluster::without_hadoop();
    let output = run_merge(&cluster, CONFLICTING_INPUT, &["--overwrite"])
        .assert_success()
        .assert_contains(r#"from "con\u{1b}fig" to "script""#);
    assert_eq!(output.stdout, run_merge(&cluster, "[]", &[]).assert_success().stdout);
}

#[test]
fn yaml_input_is_rejected() {
    run_merge(&TestCluster::without_hadoop(), "- Classification: spark\n", &[])
        .assert_exit_code(2)
        .assert_contains("standard input: the input is YAML");
}
