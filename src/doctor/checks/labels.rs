//! Checks that node labels are enabled and exist, and that a provider assigns them.

use std::{env, os::unix::fs::PermissionsExt, path::PathBuf};

use super::{Check, CheckResult, skip_unless};
use crate::{
    doctor::{
        CheckContext, Findings, Severity, SkipReason,
        context::format_property,
        fix::{Fix, quote_shell_word},
    },
    emr_config::{GATE_PATH, LABEL_STORE_RISK, build_gate_settings, is_local_store},
    hadoop::{LabelProvider, keys},
    policy::{self, LabelMode},
    util::text,
    yarn::format_rmadmin_labels,
};

pub const CHECKS: &[Check] = &[
    Check {
        id: "labels-enabled",
        description: "Labels disabled. An error only if something asks for them.",
        run: check_labels_enabled,
    },
    Check {
        id: "label-mode",
        description: "A mode that Hadoop will not recognise, or `delegated-centralized`, in which the agent cannot label a node.",
        run: check_label_mode,
    },
    Check {
        id: "mode-mismatch",
        description: "This node's mode differing from the ResourceManager's.",
        run: check_mode_mismatch,
    },
    Check {
        id: "gate",
        description: "A label provider that is not `emr-labeler partition`, or whose program is missing. In centralized mode only a missing program is an error.",
        run: check_gate,
    },
    Check { id: "label-missing", description: "A label that is needed and absent.", run: check_missing_labels },
    Check {
        id: "label-store",
        description: "In centralized mode, a label store that is not local. In distributed mode under HA, one on each ResourceManager's own disk.",
        run: check_label_store,
    },
    Check { id: "scheduler", description: "A scheduler that ignores labels.", run: check_scheduler },
];

/// Skips the check as inapplicable if node labels are disabled.
pub fn require_labels_enabled(context: &CheckContext) -> CheckResult {
    skip_unless(context.get_cluster_conf()?.is_true(keys::LABELS_ENABLED))
}

fn check_labels_enabled(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let conf = context.get_cluster_conf()?;
    if !conf.is_true(keys::LABELS_ENABLED) {
        let message =
            format!("{}, so nothing keeps drivers off Spot nodes", format_property(conf, keys::LABELS_ENABLED));
        findings.add(
            Severity::error_if(context.requirements.are_labels_intended),
            message,
            Fix::set_property(keys::LABELS_ENABLED, true),
        );
    }
    Ok(())
}

/// The ResourceManager's mode if it is supported, and else the mode to switch it to. In every other mode it omits
/// nodes' labels from its store, and Hadoop 3.2 and 3.3 fail to load such a store in centralized mode.
fn get_target_mode(context: &CheckContext) -> Result<LabelMode, SkipReason> {
    Ok(context.get_cluster_conf()?.get_label_mode().unwrap_or(LabelMode::Distributed))
}

fn check_label_mode(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let confs = [context.get_local_conf().ok(), Some(context.get_cluster_conf()?)];
    let Some(conf) = confs.into_iter().flatten().find(|conf| conf.get_label_mode().is_none()) else { return Ok(()) };
    let (target_mode, is_labelled_externally) =
        (get_target_mode(context)?, context.requirements.is_labelled_externally);
    let is_delegated = conf.get_untrimmed(keys::LABEL_MODE).as_deref() == Some("delegated-centralized");
    let effect = match is_delegated {
        true => "in that mode the ResourceManager accepts no label from an agent or a NodeManager",
        false => "Hadoop compares it exactly, so no node can be labelled",
    };
    // The gate's intervals depend on the mode, so they change with it. A user-supplied provider is kept.
    let gate_properties = build_gate_settings(target_mode).into_iter().filter(|_| !is_labelled_externally);
    findings.add(
        Severity::error_if(require_labels_enabled(context).is_ok() && !(is_delegated && is_labelled_externally)),
        format!("{}: {effect}", format_property(conf, keys::LABEL_MODE)),
        Fix::set_properties(gate_properties.chain([(keys::LABEL_MODE, target_mode.to_string())])),
    );
    Ok(())
}

fn check_mode_mismatch(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_labels_enabled(context)?;

    let (local_conf, cluster_conf) = (context.get_local_conf()?, context.get_cluster_conf()?);
    if !context.get_snapshot()?.settings.is_complete() {
        return Err(SkipReason::MissingInput("the ResourceManager does not show its configuration".to_owned()));
    }
    // `label-mode` reports a ResourceManager whose mode is not supported.
    if let Some(cluster_mode) =
        cluster_conf.get_label_mode().filter(|cluster_mode| local_conf.get_label_mode() != Some(*cluster_mode))
    {
        findings.add_error(
            format!(
                "{}, but the ResourceManager's is \"{cluster_mode}\"",
                format_property(local_conf, keys::LABEL_MODE)
            ),
            Fix::set_property(keys::LABEL_MODE, cluster_mode),
        );
    }
    Ok(())
}

fn is_distributed_mode(context: &CheckContext) -> Result<bool, SkipReason> {
    Ok(context.get_cluster_conf()?.get_label_mode() == Some(LabelMode::Distributed))
}

pub fn build_gate_fix(context: &CheckContext) -> Result<Fix, SkipReason> {
    Ok(Fix::set_properties(build_gate_settings(get_target_mode(context)?)))
}

fn check_gate(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let yarn_config = context.get_site()?;
    let (is_distributed, fix) = (is_distributed_mode(context)?, build_gate_fix(context)?);
    let provider = yarn_config.detect_label_provider();
    if let LabelProvider::Gate(path) | LabelProvider::OtherScript(path) = &provider
        && !path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    {
        // Only a warning if nodes are running and this machine may be a client, which needs no provider.
        let may_be_client_host = context.get_partitions().is_ok_and(|partitions| !partitions.is_empty())
            && context.files.emr.role.is_none()
            && yarn_config.get_node_manager_address().is_none_or(|address| address.is_wildcard());
        let build_install_fix = |executable: PathBuf| {
            Fix::from_text(format!("sudo install -m 755 {} {GATE_PATH}", quote_shell_word(executable.display())))
        };
        let fix = env::current_exe().ok().filter(|_| path == GATE_PATH).map_or(fix, build_install_fix);
        let cause = format_property(&yarn_config.properties, keys::PROVIDER_PATH);
        let message = format!("{cause}, which is not a program on this machine, so a NodeManager here does not start");
        findings.add(Severity::error_if(!may_be_client_host), message, fix);
        return Ok(());
    }
    require_labels_enabled(context)?;
    let cause = match &provider {
        LabelProvider::Gate(_) => return Ok(()),
        _ if context.requirements.is_labelled_externally && !(is_distributed && provider == LabelProvider::None) => {
            return Err(SkipReason::NotApplicable);
        }
        LabelProvider::None | LabelProvider::Other => format_property(&yarn_config.properties, keys::PROVIDER),
        LabelProvider::OtherScript(path) if path.ends_with("emr-labeler") => {
            format_property(&yarn_config.properties, keys::PROVIDER_OPTIONS)
        }
        // Another script's options may hold a password.
        LabelProvider::OtherScript(_) => format_property(&yarn_config.properties, keys::PROVIDER_PATH),
    };
    let effect = if is_distributed {
        "in distributed mode nothing else can label a node"
    } else {
        "nothing holds a new node until it is labelled"
    };
    findings.add(
        Severity::error_if(is_distributed),
        format!("the provider is not `emr-labeler partition` ({cause}), and {effect}"),
        fix,
    );
    Ok(())
}

fn check_missing_labels(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_labels_enabled(context)?;
    let existing_labels = context.get_labels()?;
    let mut missing_labels = policy::find_missing_labels(&context.requirements.labels, existing_labels);
    // The agents create a new rule's label when they load the rule.
    if context.hazards.is_some() && existing_labels.contains_key(&context.requirements.application_master_label) {
        missing_labels.retain(|label, _| {
            *label == context.requirements.executor_label
                || !context.requirements.policy.get_required_labels().contains_key(label)
        });
    }
    if !missing_labels.is_empty() {
        let existing_names =
            if existing_labels.is_empty() { "no labels".to_owned() } else { text::join(existing_labels.keys(), ", ") };
        let message = format!(
            "the ResourceManager has {existing_names}, and rejects work that asks for {}",
            text::join(missing_labels.keys(), " or ")
        );
        let command = format!(
            "yarn rmadmin -addToClusterNodeLabels {}",
            quote_shell_word(format_rmadmin_labels(&missing_labels))
        );
        findings.add(
            Severity::error_if(context.requirements.are_labels_intended || !existing_labels.is_empty()),
            message,
            Fix::from_text(command),
        );
    }
    Ok(())
}

fn check_label_store(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_labels_enabled(context)?;
    let conf = context.get_cluster_conf()?;
    let default_fs = conf.get(keys::DEFAULT_FILE_SYSTEM).unwrap_or_else(|| "file:///".to_owned());
    let is_local = conf.get(keys::LABEL_STORE).is_none_or(|path| is_local_store(&path, &default_fs));
    let cause = format_property(conf, keys::LABEL_STORE);
    match conf.get_label_mode() {
        // No setting is safe on a running cluster: a new store has no labels, and a change of mode affects every node.
        Some(LabelMode::Centralized) if !is_local => findings.add_warning(
            format!("{cause}, so {LABEL_STORE_RISK}. Centralized mode writes to the store for every node"),
            Fix::from_text(
                "keep that file system writable on this cluster, and create the next one from \
                 `emr-labeler emr-config --merge FILE --mode distributed --overwrite`",
            ),
        ),
        Some(LabelMode::Distributed) if is_local && conf.is_true(keys::HA_ENABLED) => findings.add_warning(
            format!(
                "{cause}: unless that is a shared disk, a failover loses every label until the agents restore them"
            ),
            Fix::set_property(keys::LABEL_STORE, "hdfs:///apps/yarn/nodelabels"),
        ),
        // Centralized mode needs a local store under HA too; the agents restore the labels after a failover.
        _ => {}
    }
    Ok(())
}

fn check_scheduler(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_labels_enabled(context)?;
    let conf = context.get_cluster_conf()?;
    let is_other_scheduler = match context.get_scheduler() {
        Ok(scheduler) => scheduler.queues.is_none(),
        Err(_) => conf.get(keys::SCHEDULER).is_some_and(|class| !class.ends_with("CapacityScheduler")),
    };
    if is_other_scheduler {
        // Amazon's build may support labels in its FairScheduler.
        let message = format!(
            "{}, and in Apache Hadoop only the CapacityScheduler obeys labels",
            format_property(conf, keys::SCHEDULER)
        );
        findings.add(
            Severity::error_if(!context.is_emr()),
            message,
            Fix::set_property(keys::SCHEDULER, keys::CAPACITY_SCHEDULER),
        );
    }
    Ok(())
}
