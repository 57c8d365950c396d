//! Logs each condition once when it begins, and once when it ends.

use std::{collections::BTreeSet, mem, time::Duration};

use tracing::{info, warn};

use super::problems::ConfigLoadResult;
use crate::{
    policy::RuleEvaluation,
    state::{CheckReport, Problem, ProblemKind},
};

/// The values that were last logged.
#[derive(Default)]
pub struct ChangeLogger {
    config_loaded_at: Option<Duration>,
    evaluation: Option<RuleEvaluation>,
    progress: String,
    active_kinds: BTreeSet<ProblemKind>,
}

impl ChangeLogger {
    pub fn log_config_load(&mut self, config_load: &ConfigLoadResult, evaluation: Option<RuleEvaluation>) {
        let previous_time = mem::replace(&mut self.config_loaded_at, config_load.loaded_at);
        if previous_time.is_some() && previous_time != config_load.loaded_at {
            info!("read the configuration again");
            // Log this reload's problems even if the last reload had the same.
            for problem in &config_load.problems {
                self.active_kinds.remove(&problem.kind);
            }
        }
        if mem::replace(&mut self.evaluation, evaluation) != self.evaluation
            && let Some(RuleEvaluation::Decided { label, rule }) = &self.evaluation
        {
            info!(label = %label, rule = rule, "decided");
        }
    }

    /// Returns the first problem that is new.
    pub fn log_report(&mut self, report: &CheckReport) -> Option<Problem> {
        let new_problems: Vec<&Problem> =
            report.problems.iter().filter(|problem| !self.active_kinds.contains(&problem.kind)).collect();
        for problem in &new_problems {
            warn!(kind = %problem.kind, fix = problem.fix, "{}", problem.message);
        }
        self.active_kinds.extend(new_problems.iter().map(|problem| problem.kind));
        // Log recoveries only once the ResourceManager responds: until then, one error may just replace another.
        if report.observed_label.is_some() {
            let has_ended = |kind: &ProblemKind| report.problems.iter().all(|problem| problem.kind != *kind);
            for kind in self.active_kinds.extract_if(.., has_ended) {
                info!(kind = %kind, "recovered");
            }
            let progress = report.format_progress();
            if progress != self.progress {
                info!("{progress}");
                self.progress = progress;
            }
        }
        new_problems.first().copied().cloned()
    }
}
