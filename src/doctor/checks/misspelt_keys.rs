//! Detects properties that have no effect because their key is misspelt.

use std::collections::BTreeSet;

use super::{Check, CheckResult};
use crate::{
    doctor::{CheckContext, Findings, fix::Fix},
    hadoop::{self, keys},
    queues::ROOT,
};

pub const CHECKS: &[Check] = &[Check {
    id: "misspelt-key",
    description: "A `yarn.` key that no Hadoop reads, and that looks like a misspelling of a real one.",
    run: check_misspelt_keys,
}];

fn check_misspelt_keys(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let (yarn_conf, queues) = (context.get_local_conf()?, context.files.queues.as_ref().ok());
    let conf = queues.map_or(yarn_conf, |queues| &queues.properties);
    let queue_paths: BTreeSet<&str> = queues
        .iter()
        .flat_map(|queues| queues.tree.descendants())
        .map(|queue| queue.path.as_str())
        .chain([ROOT])
        .collect();
    let resource_manager_ids = conf.get_list(keys::HA_IDS);
    for key in conf.keys() {
        let Some(intended_key) = hadoop::suggest_key(key, &queue_paths, &resource_manager_ids) else { continue };
        let Some(value) = conf.get(key).filter(|value| conf.get(&intended_key).as_ref() != Some(value)) else {
            continue;
        };
        let file = conf.get_source(key).unwrap_or_default();
        // Any other value may be a password.
        let is_number_or_boolean = value.parse::<f64>().is_ok() || value.to_lowercase().parse::<bool>().is_ok();
        let fix = match is_number_or_boolean && !["password", "secret"].iter().any(|word| intended_key.contains(word)) {
            true => Fix::set_property(&intended_key, value),
            false => Fix::from_text(format!("rename {key} to {intended_key}")),
        };
        findings.add_warning(
            format!("{key} in {file} does nothing, as no Hadoop reads it. Did you mean {intended_key}?"),
            fix,
        );
    }
    Ok(())
}
