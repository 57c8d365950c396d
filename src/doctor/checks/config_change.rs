//! Reports the hazards that the dry run of a `--config` file found.

use super::{Check, CheckResult};
use crate::doctor::{CheckContext, Findings, SkipReason, fix::Fix};

pub const CHECKS: &[Check] = &[Check {
    id: "config-change",
    description: "Rules that would leave no node for drivers, or that name a label on which no queue has capacity.",
    run: check_config_change,
}];

fn check_config_change(context: &CheckContext, findings: &mut Findings) -> CheckResult {
    let hazards = context.hazards.as_ref().ok_or(SkipReason::NotApplicable)?;
    for hazard in hazards.as_ref().map_err(SkipReason::clone)? {
        findings.add_error(&hazard.message, Fix::from_text(&hazard.fix));
    }
    Ok(())
}
