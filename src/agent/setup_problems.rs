//! Faults in the cluster's setup, which no write of the agent can repair.

use crate::{
    hadoop::{YarnConfiguration, keys},
    labelling::NodeStateMachine,
    local_node::NodeConfigCache,
    policy::{Label, LabelMode, MAX_FETCH_INTERVAL, ObservedState},
    state::{Problem, ProblemKind},
    yarn,
};

#[derive(Clone, Copy, Default)]
pub struct NodeRegistration {
    /// False on a primary node that runs no NodeManager.
    pub expects_node_manager: bool,
    pub is_registered: bool,
    /// The ResourceManager's mode if it is known, and else the local setting.
    pub mode: LabelMode,
}

pub fn find_problems(
    files: &NodeConfigCache,
    machine: &NodeStateMachine,
    observed: &ObservedState,
    registration: NodeRegistration,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    if registration.mode == LabelMode::Distributed && registration.expects_node_manager {
        let is_mislabelled =
            registration.is_registered && machine.get_desired_label().as_ref() != Some(&observed.label);
        let is_too_slow =
            machine.get_lease_label().is_some() && files.has_gate() && !has_short_fetch_interval(files.site());
        problems.extend(
            find_provider_problem(files, is_mislabelled).or_else(|| is_too_slow.then(build_slow_provider_problem)),
        );
    }
    for (label, is_exclusive) in machine.get_required_labels() {
        if observed.cluster_labels.get(&label) == Some(&!is_exclusive) {
            problems.push(build_exclusivity_problem(&label, is_exclusive));
        }
    }
    problems
}

/// Whether the NodeManager runs its provider often enough for a lease in distributed mode.
pub fn has_short_fetch_interval(site: Option<&YarnConfiguration>) -> bool {
    let interval_ms = site.and_then(|site| site.properties.get_number(keys::PROVIDER_INTERVAL));
    interval_ms.is_some_and(|interval_ms| (0.0..=MAX_FETCH_INTERVAL.as_millis() as f64).contains(&interval_ms))
}

fn find_provider_problem(files: &NodeConfigCache, is_mislabelled: bool) -> Option<Problem> {
    let cause = match files.site() {
        Some(site) if site.get_label_mode().is_some() && files.has_gate() => return None,
        Some(site) if site.get_label_mode() != Some(LabelMode::Distributed) => format!(
            "{}, but this node's {} is {:?}",
            yarn::Error::NotCentralized,
            keys::LABEL_MODE,
            site.properties.get_untrimmed(keys::LABEL_MODE).unwrap_or_default()
        ),
        None if !is_mislabelled => return None,
        _ => "labels are in distributed mode, and the NodeManager's provider is not `emr-labeler partition`".to_owned(),
    };
    let fix = "apply the yarn-site settings that `emr-labeler emr-config --mode distributed` prints, and restart the NodeManager; if the ResourceManager has another mode, restart it with them too";
    Some(Problem::new(ProblemKind::NoProvider, format!("nothing can label this node: {cause}"), fix))
}

fn build_slow_provider_problem() -> Problem {
    let message =
        "this node cannot take executors in a Spot shortage, since the NodeManager runs its provider too rarely";
    let fix =
        format!("set {}=2000 and restart the NodeManager, or set fallback_after = \"never\"", keys::PROVIDER_INTERVAL);
    Problem::new(ProblemKind::SlowProvider, message, fix)
}

/// YARN cannot change a label's exclusivity, and removing the label would unlabel the running nodes that have it.
fn build_exclusivity_problem(label: &Label, is_exclusive: bool) -> Problem {
    let message =
        format!("label {label} exists with exclusive={}, and should have exclusive={is_exclusive}", !is_exclusive);
    let fix = match label {
        _ if label.is_pending() => "restore the missing fact, so that this node leaves PENDING".to_owned(),
        _ if label.is_unlabelled() => "give this node a label with a rule, or replace the instance".to_owned(),
        _ => format!("set exclusive = {} under [labels.{label}], or use another label", !is_exclusive),
    };
    Problem::new(ProblemKind::Exclusivity, message, fix)
}
