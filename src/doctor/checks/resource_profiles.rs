//! Checks that the ResourceManager can load its resource profiles.

use serde_json::{Map, Value, json};

use super::{Check, CheckResult, read_optional_file};
use crate::{
    doctor::{CheckContext, Findings, context::format_property, fix::Fix},
    hadoop::keys,
};

pub const CHECKS: &[Check] = &[Check {
    id: "resource-profiles",
    description: "Profiles that are off, absent or incomplete, and a `resource-profiles.xml`, which Hadoop never reads.",
    run: check_resource_profiles,
}];

const ENABLED_KEY: &str = "yarn.resourcemanager.resource-profiles.enabled";
const SOURCE_FILE_KEY: &str = "yarn.resourcemanager.resource-profiles.source-file";
const DEFAULT_PROFILE: &str = "default";

fn check_resource_profiles(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let yarn_config = context.get_site()?;
    let path = yarn_config
        .directory
        .join(yarn_config.properties.get(SOURCE_FILE_KEY).as_deref().unwrap_or("resource-profiles.json"));
    let (json_path, xml_path) = (path.display(), yarn_config.directory.join("resource-profiles.xml"));
    if xml_path.exists() && xml_path != path {
        findings.add_warning(
            format!("Hadoop never reads {}", xml_path.display()),
            Fix::from_text(format!(
                "put its profiles in {json_path}, like {}",
                json!({DEFAULT_PROFILE: build_minimal_profile()})
            )),
        );
    }
    match (yarn_config.properties.is_true(ENABLED_KEY), read_optional_file(&path)?) {
        (false, None) => {}
        (false, Some(_)) => findings.add_warning(
            format!("{json_path} is ignored, as {}", format_property(&yarn_config.properties, ENABLED_KEY)),
            Fix::set_property(ENABLED_KEY, true),
        ),
        (true, None) => {
            let fix = Fix::write_file(&path, json!({DEFAULT_PROFILE: build_minimal_profile()}));
            findings.add_error(format!("profiles are on, and without {json_path} the ResourceManager exits"), fix);
        }
        (true, Some(text)) => {
            let (problems, fix) = match serde_json::from_str(&text) {
                Ok(mut profiles) => {
                    let problems =
                        repair_profiles(&mut profiles, &yarn_config.properties.get_list(keys::RESOURCE_TYPES));
                    (problems, Fix::write_file(&path, Value::Object(profiles)))
                }
                Err(error) => (vec![error.to_string()], Fix::edit_file(&path, error.line())),
            };
            if !problems.is_empty() {
                findings
                    .add_error(format!("{json_path}: {}, so the ResourceManager exits", problems.join(", and ")), fix);
            }
        }
    }
    Ok(())
}

/// A profile with only the mandatory resources.
fn build_minimal_profile() -> Map<String, Value> {
    Map::from_iter([("memory-mb".to_owned(), 2048.into()), ("vcores".to_owned(), 1.into())])
}

/// Applies the minimal changes that make `profiles` load, and returns a description of each problem.
fn repair_profiles(profiles: &mut Map<String, Value>, declared_types: &[String]) -> Vec<String> {
    let mut problems = Vec::new();
    for reserved_name in ["", "minimum", "maximum"] {
        problems
            .extend(profiles.remove(reserved_name).map(|_| format!("a profile may not be named {reserved_name:?}")));
    }
    if !profiles.get(DEFAULT_PROFILE).is_some_and(Value::is_object) {
        problems.push(format!("the file has no profile {DEFAULT_PROFILE:?}"));
        profiles.insert(DEFAULT_PROFILE.to_owned(), build_minimal_profile().into());
    }
    let mandatory_resources = build_minimal_profile();
    for (name, profile) in profiles.iter_mut().filter_map(|(name, profile)| Some((name, profile.as_object_mut()?))) {
        for (key, amount) in &mandatory_resources {
            profile.entry(key).or_insert_with(|| {
                problems.push(format!("profile {name:?} lacks {key}"));
                amount.clone()
            });
        }
        profile.retain(|key, amount| {
            if !mandatory_resources.contains_key(key) && !declared_types.contains(key) {
                problems.push(format!("profile {name:?} uses {key:?}, which is not in {}", keys::RESOURCE_TYPES));
                return false;
            }
            if !is_valid_amount(amount) {
                problems.push(format!("profile {name:?} gives {key} as {amount}, which is not a whole number"));
                *amount = mandatory_resources.get(key).cloned().unwrap_or(1.into());
            }
            true
        });
    }
    problems
}

/// Whether `value` is an integer, optionally quoted and with a unit.
fn is_valid_amount(value: &Value) -> bool {
    let is_integer_with_unit = |text: &str| text.trim_end_matches(char::is_alphabetic).parse::<i64>().is_ok();
    value.is_i64() || value.as_str().is_some_and(is_integer_with_unit)
}
