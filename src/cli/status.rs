//! `status`: this node's health, facts and label.

use std::time::UNIX_EPOCH;

use anyhow::Result;
use serde_json::json;

use super::render::{
    fields::FieldList,
    json::print_json,
    output::{ERROR_STYLE, SUCCESS_STYLE},
};
use crate::{
    agent,
    config::Locations,
    policy::{Label, Lease, RuleEvaluation},
    state::{self, AgentState, Problem, ProblemKind, StateStore},
};

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Print JSON
    #[arg(long = "json")]
    json: bool,
}

pub async fn run(args: &StatusArgs, locations: &Locations) -> Result<bool> {
    let (mut state, is_running) = match StateStore::new(&locations.state_dir).load_state().await? {
        Some(snapshot) if snapshot.is_current() => (snapshot.state, true),
        stale_snapshot => (agent::inspect_node(locations, stale_snapshot).await?, false),
    };
    if !state.report.is_registered {
        state.report.problems.extend(state::read_gate_wait(&locations.state_dir).await);
    }
    if args.json {
        print_status_json(&state, is_running)?
    } else {
        print_status_text(&state, is_running)?
    }
    Ok(state.report.is_healthy())
}

fn get_matched_rule(state: &AgentState) -> Option<&str> {
    match state.evaluation.as_ref()? {
        RuleEvaluation::Decided { rule, .. } => Some(rule),
        RuleEvaluation::Undecided { .. } => None,
    }
}

fn format_start_time(lease: &Lease) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + lease.started_at).to_string()
}

fn print_status_json(state: &AgentState, is_running: bool) -> Result<()> {
    let report = &state.report;
    let last_error = report.last_error.as_ref().map(|(time, Problem { kind, message, .. })| {
        json!({"at": humantime::format_rfc3339_seconds(*time).to_string(), "kind": kind, "message": message})
    });
    print_json(&json!({
        "healthy": report.is_healthy(),
        "summary": report.format_summary(),
        "agent_pid": is_running.then_some(state.agent.pid),
        "node": report.node_id,
        "registered": report.is_registered,
        "resource_manager": report.resource_manager,
        "mode": report.mode,
        "facts": state.facts,
        "rule": get_matched_rule(state),
        "wanted": report.desired_label,
        "seen": report.observed_label,
        "lent": report.lease.as_ref().map(|lease| json!({"reason": lease.grant.reason, "since": format_start_time(lease)})),
        "problems": report.problems,
        "last_error": last_error,
    }))
}

fn print_status_text(state: &AgentState, is_running: bool) -> Result<()> {
    let report = &state.report;
    let format_label = |label: &Option<Label>| label.as_ref().map_or("unknown".to_owned(), Label::to_string);
    let mut fields = FieldList::default();
    match report.is_healthy() {
        true => fields.add_styled("healthy", report.format_progress(), SUCCESS_STYLE),
        false => fields.add_styled("not healthy", report.format_progress(), ERROR_STYLE),
    }
    if is_running {
        fields.add("agent", format!("running, pid {}", state.agent.pid));
    }
    if let (Some(resource_manager), Some(mode)) = (&report.resource_manager, report.mode) {
        fields.add("cluster", format!("{resource_manager}, {mode} mode"));
    }
    for (fact, sourced) in state.facts.iter() {
        fields.add(fact, format!("{} (from {})", sourced.value, sourced.source));
    }
    if let Some(sourced) = state.facts.tags() {
        fields.add("tags", format!("{} (from {})", sourced.value.len(), sourced.source));
    }
    fields.add("rule", get_matched_rule(state).unwrap_or("undecided"));
    fields.add("wanted", format_label(&report.desired_label));
    fields.add("seen", format_label(&report.observed_label));
    if let Some(lease) = &report.lease {
        fields.add("lent", format!("since {}: {}", format_start_time(lease), lease.grant.reason.get_description()));
    }
    add_problems(&mut fields, &report.problems);
    let is_resolved = |kind: ProblemKind| report.problems.iter().all(|problem| problem.kind != kind);
    if let Some((time, problem)) = report.last_error.as_ref().filter(|(_, problem)| is_resolved(problem.kind)) {
        fields
            .add("last error", format!("{}, resolved: {}", humantime::format_rfc3339_seconds(*time), problem.message));
    }
    Ok(fields.print()?)
}

fn add_problems(fields: &mut FieldList, problems: &[Problem]) {
    for problem in problems {
        fields.add_styled("problem", &problem.message, ERROR_STYLE);
        fields.add("fix", &problem.fix);
    }
}
