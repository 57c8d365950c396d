//! Finds why YARN stalls or misplaces work, and gives the fix. Only `probe` changes anything.
//!
//! `context` reads the slow or shared inputs once: Hadoop's configuration, the cluster snapshot and the GPUs. Each check
//! is one entry in a list under `checks`, and reads the files that no other check needs.

mod checks;
mod context;
mod fix;
#[cfg(test)]
mod fixtures;
mod probe;
mod scheduler_model;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use context::{CheckContext, CheckScope};

use checks::Check;
use fix::Fix;
use probe::ProbeReport;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Severity {
    /// Work will fail or wait until an operator acts.
    #[serde(rename = "error")]
    Error,
    /// A risk that has done no harm yet, or a condition that time or scaling can resolve.
    #[serde(rename = "warning")]
    Warning,
}

impl Severity {
    fn error_if(condition: bool) -> Self {
        if condition { Self::Error } else { Self::Warning }
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    #[serde(rename = "check")]
    pub check: &'static str,
    #[serde(rename = "severity")]
    pub severity: Severity,
    #[serde(rename = "message")]
    pub message: String,
    #[serde(rename = "fix")]
    pub fix: String,
}

#[derive(Debug, Serialize)]
pub struct SkippedCheck {
    #[serde(rename = "check")]
    pub check: &'static str,
    #[serde(rename = "reason")]
    pub reason: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    #[serde(rename = "findings")]
    pub findings: Vec<Finding>,
    #[serde(rename = "passed")]
    pub passed: Vec<&'static str>,
    #[serde(rename = "not_run")]
    pub skipped: Vec<SkippedCheck>,
    #[serde(rename = "probe", skip_serializing_if = "Option::is_none")]
    pub probe: Option<ProbeReport>,
}

/// Why a check neither passed nor failed.
#[derive(Clone, Debug)]
enum SkipReason {
    /// The check does not apply to this cluster, like a GPU check where there are no GPUs. It is not reported.
    NotApplicable,
    /// The text says which input could not be read.
    MissingInput(String),
}

/// Collects the findings of one check.
#[derive(Default)]
struct Findings(Vec<(Severity, String, Fix)>);

impl Findings {
    fn add(&mut self, severity: Severity, message: impl Into<String>, fix: Fix) {
        self.0.push((severity, message.into(), fix));
    }

    fn add_error(&mut self, message: impl Into<String>, fix: Fix) {
        self.add(Severity::Error, message, fix);
    }

    fn add_warning(&mut self, message: impl Into<String>, fix: Fix) {
        self.add(Severity::Warning, message, fix);
    }
}

/// Runs every check in the context's scope. Errors are listed before warnings.
pub fn diagnose(context: &CheckContext) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    for Check { id: check, run, .. } in checks::list_checks_in_scope(&context.scope) {
        let mut findings = Findings::default();
        match run(context, &mut findings) {
            Ok(()) if findings.0.is_empty() => diagnosis.passed.push(check),
            Ok(()) | Err(SkipReason::NotApplicable) => {}
            Err(SkipReason::MissingInput(reason)) => diagnosis.skipped.push(SkippedCheck { check, reason }),
        }
        let to_finding =
            |(severity, message, fix): (_, _, Fix)| Finding { check, severity, message, fix: fix.render(context) };
        diagnosis.findings.extend(findings.0.into_iter().map(to_finding));
    }
    diagnosis.findings.sort_by_key(|finding| finding.severity);
    diagnosis.probe = ProbeReport::new(context, &diagnosis);
    diagnosis
}
