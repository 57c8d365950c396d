//! Explains why an application is pending, gets too few executors, or has failed.

mod explanation;
mod resize;
mod scheduler_fixes;
mod stopped_queues;

use super::{Check, CheckResult, require_visible, skip_unless};
use crate::{
    doctor::{
        CheckContext, Findings, SkipReason,
        fix::Fix,
        scheduler_model::{SchedulerModel, StallCause},
    },
    yarn::{Application, ApplicationState},
};

pub const CHECKS: &[Check] = &[
    Check {
        id: "app-waiting",
        description: "Drivers that wait, grouped by the [cause](stalls.md) that holds them.",
        run: check_waiting_applications,
    },
    Check {
        id: "app-starved",
        description: "Running applications whose containers wait, grouped by the [cause](stalls.md) that holds them.",
        run: check_starved_applications,
    },
    Check {
        id: "app-failed",
        description: "With an application's id: YARN's cause, if it has failed or was killed.",
        run: check_failed_application,
    },
    Check {
        id: "queue-stopped",
        description: "A stopped queue, which rejects applications. An error for the default queue, or if all are stopped.",
        run: stopped_queues::check_stopped_queues,
    },
];

/// The application given on the command line, or else every application.
fn list_applications_in_scope(context: &CheckContext) -> Result<impl Iterator<Item = &Application>, SkipReason> {
    let selected_id = context.scope.application_id.as_ref();
    Ok(context.get_applications()?.iter().filter(move |application| selected_id.is_none_or(|id| application.id == *id)))
}

fn find_selected_application(context: &CheckContext) -> Result<Option<&Application>, SkipReason> {
    Ok(list_applications_in_scope(context)?.next().filter(|_| context.scope.application_id.is_some()))
}

fn check_waiting_applications(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    match (&context.scope.application_id, find_selected_application(context)?) {
        (Some(id), None) => {
            findings.add_error(format!("the ResourceManager knows no {id}"), Fix::from_text("emr-labeler apps"))
        }
        (_, Some(application)) if application.state == ApplicationState::Accepted => {
            if let Some(host) = application.get_application_master_host() {
                let message =
                    format!("{} has its driver on {host}, and the driver has not registered yet", application.id);
                findings
                    .add_warning(message, Fix::from_text(format!("yarn logs -applicationId {} -am 1", application.id)));
            }
        }
        _ => {}
    }
    report_stalls(context, findings, Application::is_application_master_pending)
}

fn check_starved_applications(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    // Only the REST API reports resource requests.
    context.get_scheduler()?;
    report_stalls(context, findings, |application| {
        application.is_running() && application.get_pending_containers().next().is_some()
    })
}

fn report_stalls(context: &CheckContext, findings: &mut Findings, is_waiting: fn(&Application) -> bool) -> CheckResult {
    let applications: Vec<&Application> = list_applications_in_scope(context)?
        .filter(|application| !application.is_hidden() && is_waiting(application))
        .collect();
    if !applications.is_empty() {
        let mut model = SchedulerModel::new(context)?;
        for stall in model.find_stalls(applications) {
            // Unblocked executors start at the next heartbeat, so they need no finding.
            if !matches!(stall.cause, StallCause::Unblocked)
                || stall.request.is_application_master
                || context.scope.application_id.is_some()
            {
                let (severity, message, fix) = explanation::explain_stall(context, &model, &stall);
                findings.add(severity, message, fix);
            }
        }
    }
    require_visible(list_applications_in_scope(context)?)
}

fn check_failed_application(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    skip_unless(context.scope.application_id.is_some())?;
    let application = find_selected_application(context)?.ok_or(SkipReason::NotApplicable)?;
    require_visible([application])?;
    if application.has_failed() || application.state == ApplicationState::Killed {
        let outcome = if application.has_failed() { "has failed" } else { "was killed" };
        let fix = match application.get_application_master_host() {
            Some(_) => format!("yarn logs -applicationId {}", application.id),
            None => {
                "the driver never started, so there are no logs: remove that cause, and submit the application again"
                    .to_owned()
            }
        };
        findings.add_error(
            format!("{} {outcome}: {}", application.id, summarize_diagnostics(&application.diagnostics)),
            Fix::from_text(fix),
        );
    }
    Ok(())
}

/// Joins `diagnostics` into one line, without Java stack frames, so that truncation keeps the root cause.
fn summarize_diagnostics(diagnostics: &str) -> String {
    const MAX_SUMMARY_CHARS: usize = 2000;
    let is_stack_frame = |line: &&str| line.starts_with("\tat ") || line.starts_with("\t...");
    let words: Vec<&str> =
        diagnostics.lines().filter(|line| !is_stack_frame(line)).flat_map(str::split_whitespace).collect();
    if words.is_empty() {
        "YARN gives no cause".to_owned()
    } else {
        words.join(" ").chars().take(MAX_SUMMARY_CHARS).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::summarize_diagnostics;

    #[test]
    fn summary_keeps_the_cause_after_a_long_stack_trace() {
        let diagnostics =
            format!("Failed:\n{}\t... 9 more\nCaused by: no file\n", "\tat a.B.c(B.java:1)\n".repeat(500));
        assert_eq!(summarize_diagnostics(&diagnostics), "Failed: Caused by: no file");
    }
}
