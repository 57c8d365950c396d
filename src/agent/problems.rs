//! The problems of the tasks other than the reconciler, which adds them to its next report.

use std::{collections::BTreeMap, time::Duration};

use crate::state::{Problem, ProblemKind};

/// The last load of the configuration file.
#[derive(Clone, Default)]
pub struct ConfigLoadResult {
    /// The uptime at which it was read, by which `relabel` recognizes the reload that it requested.
    pub loaded_at: Option<Duration>,
    /// Why the file is not yet effective, or gives no label.
    pub problems: Vec<Problem>,
}

#[derive(Default)]
pub struct ProblemRegistry {
    pub config_load: ConfigLoadResult,
    task_problems: BTreeMap<ProblemKind, Problem>,
}

impl ProblemRegistry {
    /// Returns whether the problem of this `kind` has changed.
    pub fn set_task_problem(&mut self, kind: ProblemKind, problem: Option<Problem>) -> bool {
        let has_changed = self.task_problems.remove(&kind) != problem;
        self.task_problems.extend(problem.map(|problem| (kind, problem)));
        has_changed
    }

    pub fn iter_task_problems(&self) -> impl Iterator<Item = &Problem> {
        self.task_problems.values()
    }
}
