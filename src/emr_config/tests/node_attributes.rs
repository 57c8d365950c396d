//! The attribute provider of release 0.2.0, and the user's providers.

use super::*;
use crate::hadoop::keys;

const KEY_PREFIX: &str = "yarn.nodemanager.node-attributes";

#[test]
fn no_attribute_provider_is_written() {
    let merged = merge_with_defaults("[]").unwrap();
    assert!(!merged.json.contains(KEY_PREFIX) && !merged.warnings.contains("attribute"), "{merged:?}");
}

#[test]
fn release_0_2_output_keeps_its_values_with_a_warning() {
    for old_output in RELEASE_0_2_OUTPUTS {
        let merged = merge_with_defaults(old_output).unwrap();
        let mut expected: Value = serde_json::from_str(old_output).unwrap();
        expected[0]["Properties"][keys::ASYNC_SCHEDULING] = "false".into();
        assert_eq!(serde_json::from_str::<Value>(&merged.json).unwrap(), expected);
        assert_contains(&merged.warnings, &format!("warning: {}", keys::ATTRIBUTE_SCRIPT));
        assert_contains(&merged.warnings, "--overwrite removes the setting");
    }
}

#[test]
fn overwrite_removes_every_key_of_our_provider() {
    for old_output in RELEASE_0_2_OUTPUTS {
        let moved_binary = old_output.replace("/usr/bin/", "/opt/");
        let disabled = old_output.replace(r#"attributes.provider": "script""#, r#"attributes.provider": " ""#);
        for input in [old_output, &moved_binary, &disabled] {
            let merged = OVERWRITE.merge(input).unwrap();
            assert!(!merged.json.contains(KEY_PREFIX), "{}", merged.json);
            assert_contains(&merged.warnings, &format!("Changed {} in yarn-site", keys::ATTRIBUTE_SCRIPT));
        }
    }
}

#[test]
fn overwrite_keeps_every_key_of_another_provider() {
    for (provider, script) in [("script", "/opt/attributes.sh"), ("config", "/usr/bin/emr-labeler")] {
        let settings = [
            (keys::ATTRIBUTE_PROVIDER, provider),
            (keys::ATTRIBUTE_SCRIPT, script),
            (keys::ATTRIBUTE_INTERVAL, "5000"),
        ];
        let merged = OVERWRITE.merge(&build_classification("yarn-site", &settings)).unwrap();
        for (key, expected) in settings {
            assert_eq!(merged.get(key).as_deref(), Some(expected));
        }
        assert!(!merged.warnings.contains(KEY_PREFIX), "{}", merged.warnings);
    }
}

#[test]
fn an_instance_group_with_our_provider_is_reported() {
    let settings = [(keys::ATTRIBUTE_PROVIDER, "script"), (keys::ATTRIBUTE_SCRIPT, GATE_PATH)];
    let group = build_classification("yarn-site", &settings);
    let input = format!(r#"{{"Configurations": [], "InstanceGroups": [{{"Name": "a", "Configurations": {group}}}]}}"#);
    let expected = format!("(a), whose settings override the cluster's: {}", keys::ATTRIBUTE_PROVIDER);
    assert_contains(&OVERWRITE.merge(&input).unwrap().warnings, &expected);
}
