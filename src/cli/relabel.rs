//! `relabel`: signals the agent, and waits for the outcome.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::{UsageError, render::output};
use crate::{
    config::Locations,
    state::{CheckReport, LoadedState, Problem, ProblemKind, StateStore},
    util::{clock, retry::Backoff},
};

const INITIAL_POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct RelabelArgs {
    /// How long to wait for the ResourceManager to show the label
    #[arg(long = "timeout", default_value = "45s", value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub async fn run(args: &RelabelArgs, locations: &Locations) -> Result<bool> {
    let store = StateStore::new(&locations.state_dir);
    let load_state = async || {
        let Problem { message, fix, .. } = Problem::agent_stopped();
        store
            .load_state()
            .await?
            .filter(LoadedState::is_current)
            .map(|snapshot| snapshot.state)
            .with_context(|| format!("{message}: {fix}"))
    };
    let signalled_at = clock::read_uptime();
    load_state().await?.agent.send_sighup().context("cannot signal the agent: run this with sudo")?;
    let mut backoff = Backoff::new(INITIAL_POLL_INTERVAL);
    loop {
        backoff.wait(MAX_POLL_INTERVAL).await;
        let report = load_state().await?.report;
        let has_reloaded = report.config_read_at >= Some(signalled_at);
        if has_reloaded && (report.is_delivered() || report.problems.iter().any(is_blocking_delivery)) {
            return report_outcome(&report);
        }
        if clock::read_uptime() - signalled_at >= args.timeout {
            let summary = if has_reloaded {
                report.format_summary()
            } else {
                "the agent has not reloaded its configuration".to_owned()
            };
            bail!("relabel timed out after {}: {summary}", humantime::format_duration(args.timeout));
        }
    }
}

fn is_blocking_delivery(problem: &Problem) -> bool {
    !matches!(
        problem.kind,
        ProblemKind::CloudWatch
            | ProblemKind::Exclusivity
            | ProblemKind::LabelStore
            | ProblemKind::Metrics
            | ProblemKind::NodeUnusable
            | ProblemKind::SlowProvider
            | ProblemKind::StateDirectory
            | ProblemKind::StatusPort
    )
}

fn report_outcome(report: &CheckReport) -> Result<bool> {
    let format_problem = |problem: &Problem| format!("{}; {}", problem.message, problem.fix);
    if let Some(problem) = report.problems.iter().find(|problem| problem.kind == ProblemKind::Config) {
        bail!(UsageError(format_problem(problem)));
    }
    if let Some(problem) = report.problems.iter().find(|problem| is_blocking_delivery(problem)) {
        bail!(format_problem(problem));
    }
    report
        .problems
        .iter()
        .for_each(|problem| output::print_diagnostic(&format!("warning: {}", format_problem(problem))));
    output::print_text(&format!("{}\n", report.format_progress()))?;
    Ok(true)
}
