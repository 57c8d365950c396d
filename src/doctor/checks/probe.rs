//! Evaluates the results of `--probe`.

use std::collections::{BTreeMap, BTreeSet};

use super::{Check, CheckResult, labels::build_gate_fix, placement::build_default_label_fix};
use crate::{
    cluster::{NodeRow, NodeVerdict},
    doctor::{
        CheckContext, Findings, Severity, SkipReason,
        fix::{Fix, quote_shell_word},
        probe::{ProbeApplication, ProbeError, ProbeOutcome, ProbeResults},
    },
    hadoop::{LabelProvider, keys},
    policy::is_reclaimable,
    queues::format_default_label_key,
    util::text,
};

pub const CHECKS: &[Check] = &[
    Check {
        id: "probe-run",
        description: "A probe that cannot submit applications, or cannot kill one.",
        run: check_probe_ran,
    },
    Check {
        id: "probe-queues",
        description: "A leaf queue in which a driver that asks for no label does not land on the drivers' label.",
        run: |context, findings| check_placement(context, findings, false),
    },
    Check {
        id: "probe-labels",
        description: "A label with nodes on which a driver that asks for it does not land.",
        run: |context, findings| check_placement(context, findings, true),
    },
    Check {
        id: "probe-providers",
        description: "A NodeManager whose label provider is not `emr-labeler partition`.",
        run: check_providers,
    },
    Check {
        id: "probe-markets",
        description: "A node whose label does not suit its market. A warning where the rules give a Spot node the drivers' label, or an agent has stopped.",
        run: check_markets,
    },
];

fn get_probe_result(context: &CheckContext) -> Result<&ProbeResults, SkipReason> {
    let probe = context.probe.as_ref().ok_or(SkipReason::NotApplicable)?;
    probe.as_ref().map_err(|_| SkipReason::MissingInput("the probe could not run".to_owned()))
}

fn check_probe_ran(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    match context.probe.as_ref().ok_or(SkipReason::NotApplicable)? {
        Ok(probe) => {
            for (id, kill_error) in probe
                .applications
                .iter()
                .filter_map(|application| application.id.as_ref().zip(application.kill_error.as_ref()))
            {
                let message = format!("{id} could not be killed, and YARN ends it within a minute: {kill_error}");
                findings.add_error(message, Fix::from_text(format!("yarn application -kill {id}")));
            }
        }
        Err(error) => {
            let fix = match error {
                ProbeError::Yarn(error) => error.get_fix(),
                _ => "run it on a node of the cluster, or point --hadoop-conf-dir at the cluster's configuration",
            };
            findings.add_error(format!("the probe could not run: {error}"), Fix::from_text(fix));
        }
    }
    Ok(())
}

fn check_placement(context: &CheckContext, findings: &mut Findings, requests_label: bool) -> CheckResult {
    let list_applications = || {
        Ok(get_probe_result(context)?
            .applications
            .iter()
            .filter(|application| application.request.label.is_some() == requests_label))
    };
    for application in list_applications()?.filter(|application| application.has_passed() == Some(false)) {
        let (queue, expected) = (&application.request.queue, &application.request.expected_label);
        let requested = if requests_label { expected.as_str() } else { "no label" };
        let expected_outcome =
            if expected.is_default_partition() { "start".to_owned() } else { format!("land on {expected}") };
        let message = format!(
            "in queue {queue}, a driver that asks for {requested} must {expected_outcome}, but {}",
            application.describe_outcome()
        );
        findings.add_error(message, build_placement_fix(context, application));
    }
    let inconclusive_reasons: BTreeSet<String> = list_applications()?
        .filter(|application| application.has_passed().is_none())
        .map(ProbeApplication::describe_outcome)
        .collect();
    match inconclusive_reasons.first() {
        Some(reason) => Err(SkipReason::MissingInput(format!("inconclusive: {reason}"))),
        None if list_applications()?.next().is_none() => {
            Err(SkipReason::MissingInput("there is no node or no open queue to try".to_owned()))
        }
        None => Ok(()),
    }
}

fn build_placement_fix(context: &CheckContext, application: &ProbeApplication) -> Fix {
    let (queue, label) = (application.request.queue.as_str(), &application.request.expected_label);
    let has_wrong_label = match &application.outcome {
        ProbeOutcome::Waiting { requested_label, .. } => {
            requested_label.as_ref().is_some_and(|requested_label| requested_label != label)
        }
        outcome => matches!(outcome, ProbeOutcome::Placed { .. }),
    };
    let get_property = |key: &str| context.get_cluster_conf().ok()?.get(key);
    let queues_without_capacity =
        context.get_queues().ok().filter(|queues| queues.find_bottleneck(queue, label).is_some());
    if context.get_cluster_conf().is_ok_and(|conf| !conf.is_true(keys::LABELS_ENABLED)) {
        Fix::set_property(keys::LABELS_ENABLED, true)
    } else if has_wrong_label && context.uses_fair_scheduler() {
        Fix::set_property(keys::SCHEDULER, keys::CAPACITY_SCHEDULER)
    } else if has_wrong_label && application.request.label.is_none() {
        // If Hadoop ignores the cluster-wide default, only the queue's default works, though it applies to executors too.
        match get_property(context.get_default_application_master_label_key()).as_deref() == Some(label.as_str()) {
            true => Fix::set_property(format_default_label_key(queue), label),
            false => build_default_label_fix(context, label),
        }
    } else if let (ProbeOutcome::Waiting { .. }, Some(queues)) = (&application.outcome, queues_without_capacity) {
        queues.grant_capacity(label, &[queue]).into()
    } else {
        Fix::from_text(
            "fix the other findings first; if there are none, report this with `emr-labeler doctor --probe --json`",
        )
    }
}

fn check_providers(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let providers = &get_probe_result(context)?.providers;
    let mut nodes_by_provider = BTreeMap::<String, Vec<_>>::new();
    for (id, provider) in providers {
        let description = match provider {
            Ok(LabelProvider::None) => "no label provider".to_owned(),
            Ok(LabelProvider::Other) => "a label provider that is not a script".to_owned(),
            Ok(LabelProvider::OtherScript(path)) => format!("the label provider {:?}", path.display().to_string()),
            Ok(LabelProvider::Gate(_)) | Err(_) => continue,
        };
        nodes_by_provider.entry(description).or_default().push(id);
    }
    for (description, nodes) in nodes_by_provider {
        let message = format!(
            "found {description} instead of `emr-labeler partition` on {}, such as {}, so a new node can join with a wrong \
             label. Its instance group may have a classification of its own, which overrides the cluster's",
            text::format_count(nodes.len(), "node"),
            nodes[0]
        );
        findings.add_error(message, build_gate_fix(context)?);
    }
    let read_errors: Vec<_> = providers.iter().filter_map(|(_, provider)| provider.as_ref().err()).collect();
    match read_errors.first() {
        Some(error) => Err(SkipReason::MissingInput(format!(
            "cannot read the settings of {}: {error}",
            text::format_count(read_errors.len(), "NodeManager")
        ))),
        None if providers.is_empty() => Err(SkipReason::MissingInput("no node runs".to_owned())),
        None => Ok(()),
    }
}

fn check_markets(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let node_report =
        get_probe_result(context)?.node_report.as_ref().map_err(|error| SkipReason::MissingInput(error.to_string()))?;
    let (application_master_label, mut unevaluated_count) =
        (context.requirements.get_desired_application_master_label(), 0);
    for row in &node_report.nodes {
        let NodeRow { id, label, expected_label: expected, verdict, .. } = row;
        let market = row.market.as_deref().unwrap_or("of an unknown market");
        let is_spot_with_application_master_label = !label.is_default_partition()
            && *label == application_master_label
            && row.market.as_deref().is_some_and(is_reclaimable);
        let is_mismatched = row.has_unexpected_label();
        let build_ssh_fix = |command: &str| Fix::from_text(format!("ssh {} {command}", quote_shell_word(&id.host)));
        let build_restart_fix = || build_ssh_fix("sudo systemctl restart emr-labeler");
        match verdict {
            NodeVerdict::Wrong | NodeVerdict::NoAgent if is_mismatched || *verdict == NodeVerdict::Wrong => {
                let expected_name = expected.as_ref().map_or("another".to_owned(), ToString::to_string);
                let fix = if *verdict == NodeVerdict::NoAgent {
                    build_restart_fix()
                } else {
                    build_ssh_fix("emr-labeler status")
                };
                findings.add_error(
                    format!("{id} is {market} and has label {label}, but the rules give it {expected_name}"),
                    fix,
                );
            }
            _ if is_spot_with_application_master_label => findings.add(
                Severity::error_if(expected.is_none()),
                format!("{id} is {market} and has the drivers' label {label}, so a whole job fails if AWS reclaims it"),
                Fix::from_text("use preset = \"core-task\" or \"market\", and give that label only to on-demand nodes"),
            ),
            NodeVerdict::NoAgent => {
                findings.add_warning(format!("no agent runs on {id} to keep its label right"), build_restart_fix())
            }
            NodeVerdict::Ok | NodeVerdict::Leased if row.market.is_some() => {}
            _ => unevaluated_count += 1,
        }
    }
    match unevaluated_count {
        0 => Ok(()),
        count => Err(SkipReason::MissingInput(format!(
            "`emr-labeler nodes` cannot judge {}",
            text::format_count(count, "node")
        ))),
    }
}
