//! Checks of the state that only the agents and the coordinator report.

use super::{Check, CheckResult, labels::require_labels_enabled, skip_unless};
use crate::{
    doctor::{
        CheckContext, Findings, SkipReason,
        fix::{Fix, quote_shell_word},
    },
    util::text,
};

pub const CHECKS: &[Check] = &[
    Check {
        id: "label-store-unwritable",
        description: "A local label store that is read-only, full or deleted. The agents delay their writes meanwhile.",
        run: check_label_store,
    },
    Check {
        id: "fallback-unavailable",
        description: "Agents that run with no coordinator, or a coordinator that reaches no node.",
        run: check_coordinator,
    },
    Check {
        id: "node-unreachable",
        description: "Nodes that YARN lists as running and that do not answer, unless they were Spot.",
        run: check_reachability,
    },
];

pub const NO_COORDINATOR_MESSAGE: &str = "the agent beside the active ResourceManager does not answer on status_port";

pub fn build_coordinator_fix(context: &CheckContext) -> Fix {
    let host = quote_shell_word(context.get_live_cluster().map_or("PRIMARY", |live_cluster| &live_cluster.host));
    Fix::from_text(format!(
        "# The agent must run, be of the same release, and be reachable from the other nodes on status_port.\n\
         ssh {host} 'sudo systemctl start emr-labeler; emr-labeler status'"
    ))
}

fn check_label_store(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_labels_enabled(context)?;
    let store = context.get_snapshot()?.label_store.as_ref().ok_or(SkipReason::NotApplicable)?;
    if let Some(fault) = store.fault {
        findings.add_error(store.to_string(), Fix::from_text(fault.get_fix()));
    }
    Ok(())
}

fn check_coordinator(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    require_labels_enabled(context)?;
    let (agents, policy) = (&context.get_snapshot()?.agents, &context.requirements.policy);
    skip_unless(policy.fallback_after.is_some() && !policy.preset.get_executor_label().is_default_partition())?;
    skip_unless(agents.coordinator.is_some() || agents.has_running_agent())?;
    match &agents.coordinator {
        None => findings.add_warning(
            format!("the fallback is unavailable, since {NO_COORDINATOR_MESSAGE}"),
            build_coordinator_fix(context),
        ),
        Some(coordinator) if coordinator.is_isolated => findings.add_warning(
            "the fallback is unavailable, since no node answers the agent beside the active ResourceManager",
            Fix::from_text("let the primary node reach every node on status_port and on the NodeManager's port"),
        ),
        Some(_) => {}
    }
    Ok(())
}

fn check_reachability(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let live_cluster = context.get_live_cluster()?;
    skip_unless(live_cluster.snapshot.agents.has_running_agent())?;
    let nodes: Vec<_> =
        live_cluster.unreachable_nodes.iter().filter(|node| !super::nodes::is_spot_node(context, node)).collect();
    if let Some(first_node) = nodes.first() {
        let message = format!(
            "YARN lists {} on which neither the agent nor the NodeManager answers, such as {}",
            text::format_count(nodes.len(), "node"),
            first_node.id
        );
        findings.add_warning(message, Fix::from_text("check that the instance runs; if it is gone, add another"));
    }
    Ok(())
}
