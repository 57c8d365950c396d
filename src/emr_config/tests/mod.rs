mod definitions;
mod flink;
mod label_store;
mod monitoring;
mod node_attributes;
mod queues;
mod settings;

use serde_json::{Value, json};

use super::*;
use crate::{config::Config, policy::LabelMode, queues::PREFIX};

#[derive(Clone, Copy, Default)]
struct MergeOptions {
    toml: &'static str,
    mode: Option<LabelMode>,
    executors: ExecutorPlacement,
    applications: &'static [&'static str],
    release: Option<&'static str>,
    confine_queues: bool,
    measure: bool,
    overwrite: bool,
}

const OVERWRITE: MergeOptions = MergeOptions {
    toml: "",
    mode: None,
    executors: ExecutorPlacement::Spot,
    applications: &[],
    release: None,
    confine_queues: false,
    measure: false,
    overwrite: true,
};

/// The default output of release 0.2.0 in each mode.
const RELEASE_0_2_OUTPUTS: [&str; 2] = [include_str!("0.2-centralized.json"), include_str!("0.2-distributed.json")];

/// The error is the message that the user would see, which the tests assert on.
type MergeResult = Result<MergedJson, String>;

#[derive(Debug)]
struct MergedJson {
    json: String,
    warnings: String,
}

impl MergedJson {
    fn get(&self, key: &str) -> Option<String> {
        let entries: Vec<Value> = serde_json::from_str(&self.json).unwrap();
        entries.iter().find_map(|entry| Some(entry["Properties"][key].as_str()?.to_owned()))
    }

    fn get_queue_property(&self, key: &str) -> String {
        self.get(&format!("{PREFIX}{key}")).unwrap_or_default()
    }

    fn get_label_capacity(&self, queue: &str, label: &str) -> String {
        self.get_queue_property(&format!("{queue}.accessible-node-labels.{label}.capacity"))
    }

    /// This output, as a user edits it before the next run.
    fn with_queue_properties(&self, settings: &[(&str, &str)]) -> String {
        let mut entries: Value = serde_json::from_str(&self.json).unwrap();
        for (key, value) in settings {
            entries[0]["Properties"][format!("{PREFIX}{key}")] = (*value).into();
        }
        entries.to_string()
    }
}

impl MergeOptions {
    fn merge_once(self, input: &str) -> anyhow::Result<MergedJson> {
        let config = Config::parse(self.toml.to_owned(), "test".as_ref()).unwrap();
        let release = self.release.map(|name| name.parse().unwrap());
        let applications: Vec<String> = self.applications.iter().map(ToString::to_string).collect();
        let plan = LabelPlan {
            policy: &config.policy,
            gate_timeout: config.gate_timeout,
            mode: self.mode,
            executors: self.executors,
            applications: &applications,
            managed_scaling: release.as_ref(),
            confine_queues: self.confine_queues,
            measure: self.measure,
            overwrite: self.overwrite,
        };
        let merged = plan.merge_into(ClusterDefinition::parse(input)?)?;
        let warnings = [merged.warnings, plan.list_requirements()].concat().join("\n");
        Ok(MergedJson { json: serde_json::to_string(&merged.document).unwrap(), warnings })
    }

    /// Also checks that merging twice changes nothing.
    fn merge(self, input: &str) -> MergeResult {
        let output = self.merge_once(input).map_err(|error| error.to_string())?;
        assert_eq!(self.merge_once(&output.json).unwrap().json, output.json);
        Ok(output)
    }
}

fn merge_with_defaults(input: &str) -> MergeResult {
    MergeOptions::default().merge(input)
}

fn build_options(toml: &'static str) -> MergeOptions {
    MergeOptions { toml, ..MergeOptions::default() }
}

fn build_classification(name: &str, settings: &[(&str, &str)]) -> String {
    let properties: Value = settings.iter().copied().collect();
    json!([{"Classification": name, "Properties": properties}]).to_string()
}

fn build_queue_classification(settings: &[(&str, &str)]) -> String {
    let properties: Value = settings.iter().map(|(key, value)| (format!("{PREFIX}{key}"), *value)).collect();
    json!([{"Classification": "capacity-scheduler", "Properties": properties}]).to_string()
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in:\n{text}");
}
