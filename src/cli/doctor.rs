//! `doctor`: prints the cluster's problems and their fixes.

use std::{collections::BTreeMap, fmt::Write};

use anyhow::{Result, ensure};

use super::render::{
    json::print_json,
    output::{self, ERROR_STYLE, WARNING_STYLE},
};
use crate::{
    config::Locations,
    doctor::{self, CheckContext, CheckScope, Diagnosis, Severity},
    state,
    util::text,
    yarn::ApplicationId,
};

const MAX_FINDINGS_PER_CHECK: usize = 10;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Explain only this application
    #[arg(value_name = "APPLICATION_ID", conflicts_with_all = ["offline", "gpu"])]
    application_id: Option<ApplicationId>,
    /// Read only this machine
    #[arg(long = "offline")]
    offline: bool,
    /// Expect GPUs, even if nothing is configured for them
    #[arg(long = "gpu")]
    gpu: bool,
    /// Also submit tiny applications, see where their drivers land, and kill them
    #[arg(long = "probe", conflicts_with_all = ["offline", "application_id"])]
    probe: bool,
    /// Print JSON
    #[arg(long = "json")]
    json: bool,
}

pub async fn run(args: &DoctorArgs, locations: &Locations) -> Result<bool> {
    let scope = CheckScope { is_offline: args.offline, expects_gpus: args.gpu, application_id: args.application_id };
    let config = state::load_command_config(locations).await?;
    let policy = config.as_ref().map(|config| config.policy.clone());
    let is_dry_run = scope.application_id.is_none()
        && config.as_ref().is_some_and(|config| state::is_dry_run_config(locations, config));
    let mut context = CheckContext::load(locations, scope, config).await;
    if let Some(policy) = policy.as_ref().filter(|_| is_dry_run) {
        context.add_dry_run(policy).await;
    }
    let is_interrupted = args.probe && !context.add_probe(policy.as_ref()).await;
    let diagnosis = doctor::diagnose(&context);
    if args.json {
        print_json(&diagnosis)?
    } else {
        output::print_styled(&render_diagnosis(&diagnosis)?)?
    }
    ensure!(!is_interrupted, "the probe was interrupted");
    Ok(diagnosis.findings.iter().all(|finding| finding.severity != Severity::Error))
}

fn render_diagnosis(diagnosis: &Diagnosis) -> Result<String, std::fmt::Error> {
    let mut report = String::new();
    for findings in
        diagnosis.findings.chunk_by(|left, right| (left.check, left.severity) == (right.check, right.severity))
    {
        for finding in findings.iter().take(MAX_FINDINGS_PER_CHECK) {
            let (severity_name, style) =
                if finding.severity == Severity::Error { ("error", ERROR_STYLE) } else { ("warning", WARNING_STYLE) };
            writeln!(
                report,
                "{style}{severity_name}[{}]{style:#}: {}\n  fix:",
                finding.check,
                text::escape_unprintable(&finding.message)
            )?;
            finding.fix.lines().try_for_each(|line| writeln!(report, "    {}", text::escape_unprintable(line)))?;
            report.push('\n');
        }
        if let Some(omitted_count @ 1..) = findings.len().checked_sub(MAX_FINDINGS_PER_CHECK) {
            writeln!(report, "... and {omitted_count} more from {}; --json lists them all\n", findings[0].check)?;
        }
    }
    for application in diagnosis.probe.iter().flat_map(|probe| &probe.applications) {
        let requested_label = application.requested_label.as_ref().map_or("no label", |label| label.as_str());
        let line = format!(
            "{}: a driver in {} asked for {requested_label}; {}",
            application.outcome, application.queue, application.detail
        );
        writeln!(report, "{}", text::escape_unprintable(&line))?;
    }
    let mut checks_by_reason = BTreeMap::<&str, Vec<&str>>::new();
    diagnosis
        .skipped
        .iter()
        .for_each(|skipped| checks_by_reason.entry(&skipped.reason).or_default().push(skipped.check));
    for (reason, checks) in checks_by_reason {
        writeln!(report, "not run ({}): {}", text::escape_unprintable(reason), checks.join(", "))?;
    }
    let error_count = diagnosis.findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let (warning_count, passed_count, not_run_count) =
        (diagnosis.findings.len() - error_count, diagnosis.passed.len(), diagnosis.skipped.len());
    writeln!(
        report,
        "errors: {error_count}, warnings: {warning_count}, checks passed: {passed_count}, not run: {not_run_count}"
    )?;
    diagnosis.probe.iter().try_for_each(|probe| writeln!(report, "probe: {}", probe.outcome))?;
    Ok(report)
}
