//! Checks that each queue has access to the required labels and capacity on them, and that the queue file loads.

use super::{Check, CheckResult, labels::require_labels_enabled, skip_unless};
use crate::{
    doctor::{CheckContext, Findings, Severity, SkipReason, context::format_property, fix::Fix},
    policy::Label,
    queues::{Capacity, HadoopVersions, QueueTree, ValidationError, format_access_key, format_capacity_key},
    util::text,
};

pub const CHECKS: &[Check] = &[
    Check { id: "queue-access", description: "A queue with no access to a needed label.", run: check_queue_access },
    Check {
        id: "queue-capacity",
        description: "A queue with no capacity on a needed label, anywhere along its path. A warning where `capacity-scheduler.xml` says 0 on purpose, except for the drivers' label.",
        run: check_queue_capacity,
    },
    Check {
        id: "queue-sums",
        description: "Capacities or label lists that stop the ResourceManager from starting.",
        run: check_capacity_sums,
    },
    Check {
        id: "queue-settings",
        description: "Other queue settings that stop the ResourceManager: no queues, a name used twice, mixed kinds of capacity, or a bad state, policy, default label, number, limit or mapping. This check and `queue-sums` only warn if the fault depends on Hadoop's version and that is not known.",
        run: check_queue_settings,
    },
];

/// Each required label with the leaf queues for which `is_failing` is true. Omits labels that need no finding.
fn find_failing_leaves(
    context: &CheckContext,
    is_failing: impl Fn(&QueueTree, &str, &Label) -> bool,
) -> Result<Vec<(&Label, Vec<&str>)>, SkipReason> {
    require_labels_enabled(context)?;
    let (queues, requirements) = (context.get_queues()?, &context.requirements);
    let existing_labels = context.get_labels().ok();
    skip_unless(requirements.are_labels_intended || existing_labels.is_none_or(|labels| !labels.is_empty()))?;
    // The live scheduler reports nothing for a label that does not exist yet.
    let labels = requirements
        .labels
        .keys()
        .filter(|label| existing_labels.is_none_or(|existing_labels| existing_labels.contains_key(label)));
    let leaves: Vec<&str> = queues.leaf_paths().collect();
    let failures = labels.map(|label| {
        (label, leaves.iter().copied().filter(|leaf| is_failing(queues, leaf, label)).collect::<Vec<_>>())
    });
    // Restricting an additional label to some queues is normal.
    let is_reportable = |(label, failed_leaves): &(&Label, Vec<&str>)| {
        !failed_leaves.is_empty()
            && (failed_leaves.len() == leaves.len()
                || [&requirements.application_master_label, &requirements.executor_label].contains(label))
    };
    Ok(failures.filter(is_reportable).collect())
}

fn check_queue_access(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    for (label, leaves) in find_failing_leaves(context, |queues, leaf, label| !queues.can_access(leaf, label))? {
        let queues = context.get_queues()?;
        let message = format!(
            "{} may not use label {label}, so work that asks for it is rejected: {}",
            format_leaves(&leaves),
            describe_access(context, queues, leaves[0])
        );
        findings
            .add_error(message, Fix::set_properties(leaves.iter().flat_map(|leaf| queues.grant_access(leaf, label))));
    }
    Ok(())
}

/// The queue's `accessible-node-labels`, and the source of that value.
fn describe_access(context: &CheckContext, queues: &QueueTree, path: &str) -> String {
    let key = format_access_key(path);
    let labels = queues.get_nearest(path).accessible_labels();
    match context.get_file_queues() {
        Ok(file) if context.get_scheduler().is_err() => format_property(&file.properties, &key),
        _ if labels.names().is_empty() => format!("{key} is not set"),
        _ => format!("{key} is {:?} in the running scheduler", labels.to_string()),
    }
}

fn check_queue_capacity(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    // A queue that also has no capacity on the default partition was disabled intentionally.
    let is_starved = |queues: &QueueTree, leaf: &str, label: &Label| {
        queues.can_access(leaf, label)
            && queues.find_bottleneck(leaf, label).is_some()
            && queues.find_bottleneck(leaf, &Label::DEFAULT_PARTITION).is_none()
    };
    for (label, leaves) in find_failing_leaves(context, is_starved)? {
        let queues = context.get_queues()?;
        let bottlenecks: Vec<&str> = leaves.iter().filter_map(|leaf| queues.find_bottleneck(leaf, label)).collect();
        let is_explicit_zero = context.get_file_queues().is_ok_and(|file| {
            let get_configured = |path| file.tree.get(path)?.get_configured_capacity(label);
            bottlenecks.iter().all(|path| get_configured(path) == Some(&Capacity::ZERO))
        });
        let is_critical = *label == context.requirements.application_master_label
            || (*label == context.requirements.executor_label && !is_explicit_zero);
        let message = format!(
            "{} has no capacity on label {label}, so its work there waits for ever: {} is 0",
            format_leaves(&leaves),
            format_capacity_key(bottlenecks[0], label)
        );
        findings.add(Severity::error_if(is_critical), message, queues.grant_capacity(label, &leaves).into());
    }
    Ok(())
}

fn check_capacity_sums(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    for error in context.get_file_queues()?.validate_consistency() {
        report_invalid_file(context, findings, error);
    }
    Ok(())
}

fn check_queue_settings(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    for error in context.get_file_queues()?.validate_settings() {
        report_invalid_file(context, findings, error);
    }
    Ok(())
}

/// Reports an invalid `capacity-scheduler.xml`, unless the cluster's Hadoop version accepts it.
fn report_invalid_file(context: &CheckContext, findings: &mut Findings, error: ValidationError) {
    let ValidationError { versions, cause, remediation, .. } = error;
    let is_rejected = match versions {
        HadoopVersions::ALL => Some(true),
        HadoopVersions::NONE => Some(false),
        _ => context.get_hadoop_version().ok().map(|version| versions.contains(version)),
    };
    let message = format!("the ResourceManager cannot load capacity-scheduler.xml: {cause}");
    match is_rejected {
        Some(true) => findings.add_error(message, remediation.into()),
        Some(false) => {}
        None => findings.add_warning(format!("on Hadoop {versions}, {message}"), remediation.into()),
    }
}

fn format_leaves(leaves: &[&str]) -> String {
    const MAX_LISTED_QUEUES: usize = 5;
    match leaves.len() {
        1 => format!("queue {}", leaves[0]),
        ..=MAX_LISTED_QUEUES => format!("each of {}", leaves.join(", ")),
        count => {
            format!("each of {} and {} more", text::join(&leaves[..MAX_LISTED_QUEUES], ", "), count - MAX_LISTED_QUEUES)
        }
    }
}
