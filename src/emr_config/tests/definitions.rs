//! The input formats of `--merge`.

use super::*;

const HIVE: &str = r#"[{"Classification": "hive-site", "Properties": {"a": "b"}}]"#;

#[test]
fn unrelated_settings_are_preserved() {
    let input = r#"[{"classification": "spark-env", "configurations": [{"classification": "export", "configurations": [],
                 "properties": {"A": " 数据 ", "VERSION": 3.10, "B": true, "B": "true"}}]}]"#;
    let expected = r#"{"Classification":"spark-env","Configurations":[{"Classification":"export","Properties":{"A":" 数据 ","B":"true","VERSION":"3.10"}}],"Properties":{}}"#;
    assert_contains(&merge_with_defaults(input).unwrap().json, expected);
}

#[test]
fn the_list_is_found_in_each_definition_format() {
    let expected = merge_with_defaults(HIVE).unwrap().json;
    for (template, json_path) in [
        (r#"{"Cluster": {"Id": "j-1", "Configurations": @}}"#, "Cluster.Configurations"),
        (
            r#"{"Name": "a", "Instances": {"InstanceGroups": [{"Configurations": []}]}, "Configurations": @}"#,
            "Configurations",
        ),
        (
            r#"{"States": {"Launch": {"Type": "Task", "Parameters": {"Configurations": @}}}}"#,
            "States.Launch.Parameters.Configurations",
        ),
    ] {
        let merged = merge_with_defaults(&template.replace('@', HIVE)).unwrap();
        assert_eq!(merged.json, expected);
        assert_contains(&merged.warnings, &format!("the new {json_path};"));
    }
}

#[test]
fn a_single_classification_needs_no_list() {
    assert_eq!(
        merge_with_defaults(HIVE.trim_matches(['[', ']'])).unwrap().json,
        merge_with_defaults(HIVE).unwrap().json
    );
}

#[test]
fn a_definition_without_configurations_is_an_empty_list() {
    assert_eq!(
        merge_with_defaults(r#"{"ReleaseLabel": "emr-7.14.0"}"#).unwrap().json,
        merge_with_defaults("[]").unwrap().json
    );
}

#[test]
fn cloudformation_syntax_is_preserved() {
    let input = r#"[{"Classification": "a", "Configurations": [{"Classification": "b", "ConfigurationProperties": {"k": {"Ref": "X"}}}]}]"#;
    let merged = merge_with_defaults(input).unwrap().json;
    assert_contains(&merged, r#""ConfigurationProperties":{"k":{"Ref":"X"}}"#);
    assert!(!merged.contains("\"Properties\""));
}

#[test]
fn a_cloudformation_template_selects_its_property_key() {
    let template = r#"{"Resources": {"C": {"Type": "AWS::EMR::Cluster", "Properties": {"ReleaseLabel": "emr-7.14.0"}},
        "Other": {"Type": "AWS::Other::Thing", "Properties": {"Configurations": 1}}}}"#;
    assert_eq!(
        merge_with_defaults(template).unwrap().json,
        merge_with_defaults("[]").unwrap().json.replace("\"Prop", "\"ConfigurationProp")
    );
}

#[test]
fn a_cloudformation_function_in_the_queue_tree_is_rejected() {
    assert_contains(
        &merge_with_defaults(&build_queue_classification(&[("root.queues", "@")]).replace("\"@\"", r#"{"Ref": "X"}"#))
            .unwrap_err(),
        "function",
    );
}

#[test]
fn a_group_or_fleet_that_overrides_the_labels_is_reported() {
    let conflicting = build_classification("yarn-site", &[("yarn.nodemanager.node-labels.provider", "config")]);
    let compatible = build_classification("yarn-site", &[("yarn.node-labels.enabled", "true"), ("other", "1")]);
    let input = format!(
        r#"{{"ReleaseLabel": "emr-7.14.0", "Instances": {{
            "InstanceGroups": [{{"Name": "day", "Configurations": {compatible}}}, {{"Name": "night", "Configurations": {conflicting}}}],
            "TaskInstanceFleets": [{{"InstanceTypeConfigs": [{{"InstanceType": "r5.xlarge", "Configurations": {conflicting}}}]}}],
            "MasterInstanceGroup": {{"Configurations": {}}}}}}}"#,
        build_queue_classification(&[("root.queues", "other")])
    );
    let output = merge_with_defaults(&input).unwrap().warnings;
    let warnings: Vec<&str> = output.lines().filter(|line| line.starts_with("warning")).collect();
    assert_eq!(warnings.len(), 3, "{output}");
    for (warning, expected) in warnings.iter().zip(["(night)", "(r5.xlarge)", "root.queues"]) {
        assert_contains(warning, expected);
    }
}

#[test]
fn invalid_input_is_rejected_with_its_cause() {
    let deep = format!("{}1{}", "{\"a\":".repeat(50_000), "}".repeat(50_000));
    for (input, cause) in [
        (r#"[{"Classification": "a", "Properties": {"k": "1", "k": "2"}}]"#, "k in a is given twice"),
        (r#"[{"Classification": "a", "Properties": {"k": {"a": 1}}}]"#, "k in a needs a quoted string"),
        ("{\n\"Configurations\": [\n{\"Classification\": \"a\", \"Propertys\": {}}]}", "at line 3"),
        ("[{\"Classification\": \"a\"},\n]", "line 2"),
        ("# mine\nResources:\n  Cluster: {}", "YAML"),
        (" \n", "empty"),
        (r#"{"name": "a package"}"#, "no Configurations"),
        (&deep, "no Configurations"),
        (r#"{"a": {"Configurations": []}, "b": {"Configurations": []}}"#, "both a.Configurations and b.Configurations"),
        (r#"{"ReleaseLabel": "emr-7.14.0", "Configurations.$": "$.x"}"#, "only refers"),
    ] {
        assert_contains(&merge_with_defaults(input).unwrap_err(), cause);
    }
}
