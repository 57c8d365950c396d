//! Checks that ApplicationMasters and executors have eligible nodes, and that the cluster can scale out for them.

use super::{
    Check, CheckResult, labels::require_labels_enabled, nodes::build_repair_or_add_node_fix, require_visible,
    skip_unless,
};
use crate::{
    doctor::{
        CheckContext, Findings, Severity, SkipReason,
        context::is_assignable,
        fix::{Fix, quote_shell_word},
        scheduler_model,
    },
    emr_config::EmrRelease,
    hadoop::keys,
    policy::{Label, is_reclaimable},
    queues::format_default_label_key,
    util::text,
};

pub const CHECKS: &[Check] = &[
    Check {
        id: "master-default",
        description: "No default label for drivers, while every node is labelled.",
        run: check_application_master_default,
    },
    Check {
        id: "master-on-spot",
        description: "Drivers that may land on Spot nodes, or that run on one now, whatever its label.",
        run: check_application_masters_on_spot,
    },
    Check {
        id: "masters-label-empty",
        description: "No running node with the drivers' label.",
        run: check_application_master_label_has_nodes,
    },
    Check {
        id: "executors-label-empty",
        description: "No running node with the executors' label.",
        run: check_executor_label_has_nodes,
    },
    Check { id: "pending-nodes", description: "Nodes held in `PENDING`.", run: check_pending_nodes },
    Check {
        id: "managed-scaling",
        description: "While work waits: labels that this EMR release's managed scaling does not support.",
        run: check_managed_scaling,
    },
    Check {
        id: "default-partition",
        description: "While work waits: no unlabelled node, so that YARN's metrics show an autoscaler 0 MB.",
        run: check_default_partition,
    },
];

const MIN_VERSION_WITH_DEFAULT_LABEL: (u32, u32) = (3, 4);

fn supports_application_master_default(context: &CheckContext) -> bool {
    context.is_emr() || context.get_hadoop_version().map_or(true, |version| version >= MIN_VERSION_WITH_DEFAULT_LABEL)
}

/// Makes `label` the default for ApplicationMasters. Apache Hadoop before 3.4 has only a per-queue default.
pub fn build_default_label_fix(context: &CheckContext, label: &Label) -> Fix {
    match context.get_queues() {
        Ok(queues) if !supports_application_master_default(context) => {
            Fix::set_properties(queues.leaf_paths().map(|leaf| (format_default_label_key(leaf), label)))
        }
        _ => Fix::set_properties([
            (keys::EMR_APPLICATION_MASTER_LABEL, label),
            (keys::APACHE_APPLICATION_MASTER_LABEL, label),
        ]),
    }
}

/// Why an ApplicationMaster with no label expression gets no default label, or `None` if it gets one.
fn explain_missing_default_label(context: &CheckContext) -> Result<Option<String>, SkipReason> {
    let key = context.get_default_application_master_label_key();
    let queues = context.get_queues()?;
    Ok(match context.get_cluster_conf()?.get(key) {
        _ if queues.leaves().all(|leaf| !leaf.default_label().is_default_partition()) => None,
        _ if !supports_application_master_default(context) => {
            Some("this Hadoop has no default label for drivers".to_owned())
        }
        Some(_) => None,
        None => Some(format!("{key} is not set")),
    })
}

/// The configured ApplicationMaster label, or else a non-Spot label that has nodes, or else the preset's.
pub fn select_application_master_label(context: &CheckContext) -> Label {
    let is_usable = |label: &&Label| is_assignable(label) && !context.requirements.policy.is_spot_label(label);
    let populated_labels = context.get_partitions().into_iter().flat_map(|partitions| partitions.keys());
    [&context.requirements.application_master_label]
        .into_iter()
        .chain(populated_labels)
        .find(is_usable)
        .cloned()
        .unwrap_or_else(|| context.requirements.policy.preset.get_application_master_label())
}

fn is_every_node_labelled(context: &CheckContext) -> Result<bool, SkipReason> {
    require_labels_enabled(context)?;
    let partitions = context.get_partitions()?;
    Ok(!partitions.is_empty() && !partitions.contains_key(&Label::DEFAULT_PARTITION))
}

fn check_application_master_default(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    if is_every_node_labelled(context)?
        && let Some(cause) = explain_missing_default_label(context)?
    {
        // If jobs are configured to request a label, only a job that omits it would wait.
        let requirements = &context.requirements;
        let jobs_request_label = requirements.configured_labels.spark_default.is_some()
            || (requirements.configured_labels.cluster_default.is_some()
                && !supports_application_master_default(context));
        let message = format!("every node is labelled and {cause}, so a driver that asks for no label never starts");
        findings.add(
            Severity::error_if(!jobs_request_label),
            message,
            build_default_label_fix(context, &select_application_master_label(context)),
        );
    }
    Ok(())
}

fn check_application_masters_on_spot(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_labels_enabled(context)?;
    let (requirements, build_fix) =
        (&context.requirements, || build_default_label_fix(context, &select_application_master_label(context)));
    if requirements.sends_application_masters_to_spot() {
        findings.add_warning(
            format!("drivers go to {} by default, which is a Spot label", requirements.application_master_label),
            build_fix(),
        );
    }
    if context.get_partitions()?.contains_key(&Label::DEFAULT_PARTITION)
        && !requirements.is_labelled_externally
        && let Some(cause) = explain_missing_default_label(context)?
    {
        findings.add_warning(
            format!("{cause}, so a driver that asks for no label goes to an unlabelled node, which may be Spot"),
            build_fix(),
        );
    }
    let (applications, markets) =
        (context.get_applications()?, &context.get_live_cluster()?.application_master_markets);
    let on_spot: Vec<_> = markets.iter().filter(|(_, market)| market.as_deref().is_some_and(is_reclaimable)).collect();
    if let Some((application_id, _)) = on_spot.first() {
        let message = format!(
            "Spot nodes hold {}, such as that of {application_id}; `emr-labeler apps` marks them",
            text::format_count(on_spot.len(), "driver"),
        );
        let label = select_application_master_label(context);
        let fix = format!(
            "submit with --conf {}={label}, and check with `emr-labeler nodes` that only on-demand nodes have {label}",
            keys::SPARK_APPLICATION_MASTER_LABEL
        );
        findings.add_warning(message, Fix::from_text(fix));
    }
    require_visible(applications)?;
    match markets.iter().filter(|(_, market)| market.is_none()).count() {
        0 => Ok(()),
        unknown_count => Err(SkipReason::MissingInput(format!(
            "neither the agents nor the EC2 API give the market of {}",
            text::format_count(unknown_count, "driver")
        ))),
    }
}

/// If `label` exists and has no running node, formats the node count of every other label.
fn format_node_counts_if_empty(context: &CheckContext, label: &Label) -> Result<Option<String>, SkipReason> {
    require_labels_enabled(context)?;
    skip_unless(context.get_labels()?.contains_key(label))?;
    let partitions = context.get_partitions()?;
    let counts =
        text::join(partitions.iter().map(|(label, partition)| format!("{label}: {}", partition.node_count)), ", ");
    Ok((!partitions.contains_key(label)).then(|| if counts.is_empty() { "no node runs".to_owned() } else { counts }))
}

fn check_application_master_label_has_nodes(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let label = &context.requirements.application_master_label;
    if let Some(node_counts) = format_node_counts_if_empty(context, label)? {
        let (partitions, requirements) = (context.get_partitions()?, &context.requirements);
        let is_requested = requirements.configured_labels.get_effective_label().is_some();
        // A PENDING node may soon get the label, and an unlabelled node accepts ApplicationMasters that request none.
        let has_alternative = partitions.contains_key(&Label::pending())
            || (partitions.contains_key(&Label::DEFAULT_PARTITION) && !is_requested);
        let (nodes, applications) = (context.get_nodes()?, context.get_applications()?);
        let may_be_leased = scheduler_model::has_possible_lease(
            &requirements.policy,
            nodes,
            &context.get_snapshot()?.agents,
            applications,
        );
        let lease_note = if may_be_leased {
            "; a node that is leased to executors returns as soon as the share for drivers allows another"
        } else {
            ""
        };
        let message = format!(
            "no running node has the drivers' label {label} ({node_counts}), so drivers that ask for it wait{lease_note}"
        );
        findings.add(
            Severity::error_if(!has_alternative && !may_be_leased),
            message,
            build_repair_or_add_node_fix(context, label),
        );
    }
    Ok(())
}

fn check_executor_label_has_nodes(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let label = &context.requirements.executor_label;
    if let Some(node_counts) = format_node_counts_if_empty(context, label)? {
        findings.add_warning(
            format!(
                "no running node has the executors' label {label} ({node_counts}), so executors that ask for it wait"
            ),
            build_repair_or_add_node_fix(context, label),
        );
    }
    Ok(())
}

fn check_pending_nodes(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_labels_enabled(context)?;
    let pending_nodes: Vec<_> = context.get_nodes()?.iter().filter(|node| node.label().is_pending()).collect();
    if let Some(first_node) = pending_nodes.first() {
        let message = format!(
            "PENDING holds {}, such as {}: nothing runs there until the agent finds a fact that the rules need",
            text::format_count(pending_nodes.len(), "node"),
            first_node.id
        );
        findings.add_warning(
            message,
            Fix::from_text(format!("ssh {} emr-labeler status", quote_shell_word(&first_node.id.host))),
        );
    }
    Ok(())
}

fn parse_release(context: &CheckContext) -> Option<EmrRelease> {
    context.files.emr.release_label.as_ref()?.parse().ok()
}

/// An autoscaler cannot be detected, so the scaling checks apply only while containers are pending.
fn require_pending_containers(context: &CheckContext) -> CheckResult {
    let applications = context.get_applications()?;
    skip_unless(
        applications
            .iter()
            .any(|application| application.get_pending_demand().is_some_and(|backlog| backlog.container_count > 0)),
    )
}

fn check_managed_scaling(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_labels_enabled(context)?;
    let release = parse_release(context).ok_or(SkipReason::NotApplicable)?;
    require_pending_containers(context)?;
    let mut labels: Vec<&Label> = context.requirements.labels.keys().collect();
    labels.extend(
        context
            .get_partitions()
            .into_iter()
            .flat_map(|partitions| partitions.keys())
            .filter(|label| is_assignable(label)),
    );
    labels.sort();
    labels.dedup();
    if let Err(error) = release.check_scaling(labels.into_iter()) {
        findings.add_warning(
            format!("if this cluster scales by itself: {}", error.cause),
            Fix::from_text(error.alternative),
        );
    }
    Ok(())
}

fn check_default_partition(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    skip_unless(!parse_release(context).is_some_and(|release| release.supports_label_scaling()))?;
    if is_every_node_labelled(context)? {
        require_pending_containers(context)?;
        let message = "every node is labelled, so the ResourceManager's metrics show 0 MB, which misleads an autoscaler that reads them";
        let fix = match context.requirements.policy.iter_possible_labels().any(|label| label.is_default_partition()) {
            true => "add a node that the rules leave unlabelled",
            false => "use preset = \"masters-only\" and add a Spot node",
        };
        let caveat =
            "Only new nodes count in those metrics, since a node that is already running gets the label UNLABELLED";
        findings.add_warning(message, Fix::from_text(format!("with such an autoscaler, {fix}. {caveat}")));
    }
    Ok(())
}
