//! When `flink-conf` is written. The release notes of emr-spark-8 and emr-6.0.0 list no such classification.

use super::*;

const TASK_MANAGER_LABEL_KEY: &str = "yarn.taskmanager.node-label";

#[test]
fn the_default_output_has_no_flink_classification() {
    let entries: Vec<Value> = serde_json::from_str(&merge_with_defaults("[]").unwrap().json).unwrap();
    let names: Vec<&Value> = entries.iter().map(|entry| &entry["Classification"]).collect();
    assert_eq!(names, ["capacity-scheduler", "mapred-site", "spark-defaults", "yarn-site"]);
}

#[test]
fn applications_are_read_from_every_definition_format() {
    for template in [
        r#"{"ReleaseLabel": "emr-7.14.0", "Applications": [{"Name": "Hadoop"}, {"Name": "@"}]}"#,
        r#"{"Cluster": {"Id": "j-1", "Configurations": [], "Applications": [{"Name": "@", "Version": "1"}]}}"#,
        r#"{"States": {"Launch": {"Parameters": {"Applications": [{"name": "@"}], "Configurations": []}}}}"#,
        r#"{"data": {"configurations": [], "applications": ["Hadoop", "@"]}}"#,
        r#"{"Resources": {"C": {"Type": "AWS::EMR::Cluster", "Properties": {"ReleaseLabel": "emr-7.14.0",
            "Applications": [{"Ref": "Other"}, {"Name": "@"}]}}}}"#,
        r#"{"a": {"Configurations": [], "Applications": ["@"]}, "b": {"ReleaseLabel": "x", "Applications": ["Flink"]}}"#,
    ] {
        for (name, is_flink) in [("Flink", true), ("FLINK", true), ("Spark", false)] {
            let merged = merge_with_defaults(&template.replace('@', name)).unwrap();
            assert_eq!(merged.json.contains("flink-conf"), is_flink, "{name} in {template}");
        }
    }
}

#[test]
fn the_flag_or_a_flink_classification_adds_the_task_manager_label() {
    let from_flag = MergeOptions { applications: &["spark", "flink"], ..MergeOptions::default() }.merge("[]");
    let from_conf = merge_with_defaults(&build_classification("flink-conf", &[("parallelism.default", "2")]));
    let from_logging = merge_with_defaults(&build_classification("flink-log4j", &[]));
    for merged in [from_flag, from_conf, from_logging] {
        assert_eq!(merged.unwrap().get(TASK_MANAGER_LABEL_KEY).unwrap(), "TASK");
    }
}

#[test]
fn release_0_2_output_loses_flink_conf_only_if_the_applications_exclude_flink() {
    let spark_only = MergeOptions { applications: &["Spark"], ..MergeOptions::default() };
    for old_output in RELEASE_0_2_OUTPUTS {
        assert_eq!(OVERWRITE.merge(old_output).unwrap().get(TASK_MANAGER_LABEL_KEY).unwrap(), "TASK");
        assert_contains(&spark_only.merge(old_output).unwrap().warnings, "EMR rejects flink-conf");
    }
    let upgraded = MergeOptions { overwrite: true, ..spark_only }.merge(RELEASE_0_2_OUTPUTS[0]).unwrap();
    assert_eq!(upgraded.json, merge_with_defaults("[]").unwrap().json);
}
