//! Every check, grouped by category. `docs/doctor.md` is generated from these tables.

mod agents;
mod applications;
mod config_change;
mod config_directory;
mod connection;
mod gpus;
mod labels;
mod misspelt_keys;
mod node_attributes;
mod nodes;
mod placement;
mod probe;
mod queues;
mod resource_profiles;
mod spark;

use std::{io::ErrorKind, path::Path};

use super::{CheckContext, CheckScope, Findings, SkipReason};
use crate::{
    util::{
        fs::{MIB, read_text},
        text,
    },
    yarn::Application,
};

type CheckResult = Result<(), SkipReason>;

pub struct Check {
    /// Stable: users' scripts match on it.
    pub id: &'static str,
    /// What the check detects, for the manual.
    #[cfg_attr(not(test), expect(dead_code))]
    description: &'static str,
    pub run: fn(&CheckContext, &mut Findings) -> CheckResult,
}

const CATEGORIES: [(&str, &[Check]); 15] = [
    ("The configuration directory", config_directory::CHECKS),
    ("Spelling", misspelt_keys::CHECKS),
    ("Reaching the ResourceManager", connection::CHECKS),
    ("Labels", labels::CHECKS),
    ("Node attributes", node_attributes::CHECKS),
    ("Queues", queues::CHECKS),
    ("Nodes", nodes::CHECKS),
    ("Agents", agents::CHECKS),
    ("Placement", placement::CHECKS),
    ("Applications", applications::CHECKS),
    ("Spark", spark::CHECKS),
    ("GPUs", gpus::CHECKS),
    ("Resource profiles", resource_profiles::CHECKS),
    ("With `--config`", config_change::CHECKS),
    ("With `--probe`", probe::CHECKS),
];

pub fn list_checks_in_scope(scope: &CheckScope) -> Vec<&'static Check> {
    match scope.application_id {
        Some(_) => [config_directory::CHECKS, connection::CHECKS, applications::CHECKS].into_iter().flatten().collect(),
        None => CATEGORIES.iter().flat_map(|(_, checks)| *checks).collect(),
    }
}

pub fn is_probe_check(id: &str) -> bool {
    probe::CHECKS.iter().any(|check| check.id == id)
}

/// Skips the check as inapplicable unless `is_applicable`.
fn skip_unless(is_applicable: bool) -> CheckResult {
    is_applicable.ok_or(SkipReason::NotApplicable)
}

/// Marks the check as not run if ACLs hide any of `applications` from this account.
fn require_visible<'a>(applications: impl IntoIterator<Item = &'a Application>) -> CheckResult {
    match applications.into_iter().filter(|application| application.is_hidden()).count() {
        0 => Ok(()),
        hidden_count => Err(SkipReason::MissingInput(format!(
            "this account may not view {}",
            text::format_count(hidden_count, "application")
        ))),
    }
}

/// Returns `None` if `path` does not exist.
fn read_optional_file(path: &Path) -> Result<Option<String>, SkipReason> {
    match read_text(path, MIB) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => {
            text.map(Some).map_err(|error| SkipReason::MissingInput(format!("cannot read {}: {error}", path.display())))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn check_ids_match_the_golden_file() {
        let mut ids: Vec<&str> = CATEGORIES.iter().flat_map(|(_, checks)| *checks).map(|check| check.id).collect();
        ids.sort_unstable();
        assert_eq!(ids, include_str!("../../../tests/golden/check_ids.txt").lines().collect::<Vec<_>>());
    }

    #[test]
    fn the_manual_lists_every_check() {
        const START_MARKER: &str = "<!-- Generated from the checks: `make docs`. -->\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/doctor.md");
        let page = std::fs::read_to_string(path).unwrap();
        let mut expected = format!("{}{START_MARKER}", page.split_once(START_MARKER).unwrap().0);
        for (category, checks) in CATEGORIES {
            expected += &format!("\n### {category}\n\n| Check | Finds |\n|---|---|\n");
            expected.extend(checks.iter().map(|check| format!("| `{}` | {} |\n", check.id, check.description)));
        }
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &expected).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), expected, "run `make docs`");
    }
}
