//! Merging settings into a document, with a record of conflicts and warnings. Each submodule sets one group of keys.

mod apply;
mod flink;
pub mod gate;
mod groups;
pub mod label_store;
pub mod master_share;
mod monitoring;
pub mod node_attributes;
mod settings;

use super::{ClassificationDocument, plan::PlanError, queues::QueueMergeError};

pub const YARN_CLASSIFICATION: &str = "yarn-site";
pub const SCHEDULER_CLASSIFICATION: &str = "capacity-scheduler";

#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    /// The user's values that `--overwrite` would replace.
    #[error("{}", .0.join("\n"))]
    Conflicts(Vec<String>),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Queues(#[from] QueueMergeError),
}

pub struct ClassificationMerger {
    pub document: ClassificationDocument,
    pub overwrite: bool,
    pub conflicts: Vec<String>,
    pub warnings: Vec<String>,
}

impl ClassificationMerger {
    pub fn new(document: ClassificationDocument, overwrite: bool) -> Self {
        Self { document, overwrite, conflicts: Vec::new(), warnings: Vec::new() }
    }

    /// The document's current value: the user's, unless an earlier step has set it.
    pub fn get_value(&self, classification: &str, key: &str) -> Option<String> {
        self.document.get(classification, key).map(str::to_owned)
    }

    /// An empty `value` removes the key.
    pub fn set_value(&mut self, classification: &str, key: &str, value: &str) {
        if !value.is_empty() {
            self.document.get_properties_mut(classification).insert(key.to_owned(), value.to_owned());
        } else if self.get_value(classification, key).is_some() {
            self.document.remove(classification, key);
        }
    }

    /// Sets the key unless it has a value.
    pub fn set_default(&mut self, classification: &str, key: &str, value: &str) {
        if self.get_value(classification, key).is_none() {
            self.set_value(classification, key, value);
        }
    }

    /// Sets the key. A different existing value is a conflict because of `reason`, unless `--overwrite` is given.
    pub fn require_value(&mut self, classification: &str, key: &str, value: &str, reason: &str) {
        if let Some(existing) = self.get_value(classification, key).filter(|existing| !is_equivalent(existing, value)) {
            let required = format_value(value);
            if self.overwrite {
                self.warnings.push(format!("Changed {key} in {classification} from {existing:?} to {required}."));
            } else {
                self.conflicts
                    .push(format!("{key} in {classification} is {existing:?}, and must be {required}: {reason}"));
            }
        }
        self.set_value(classification, key, value);
    }

    /// Replaces the existing value under `--overwrite`, and otherwise keeps it with a warning that gives `reason`.
    pub fn prefer_value(&mut self, classification: &str, key: &str, value: &str, reason: &str) {
        match self.overwrite {
            true => self.require_value(classification, key, value, reason),
            false => {
                self.keep_value(classification, key, &format!("{reason}. --overwrite makes it {}", format_value(value)))
            }
        }
    }

    /// Keeps the existing value, with a warning that gives its `effect`.
    pub fn keep_value(&mut self, classification: &str, key: &str, effect: &str) {
        if let Some(existing) = self.get_value(classification, key) {
            self.warnings.push(format!("Kept {key} in {classification} at {existing:?}: {effect}."));
        }
    }
}

fn is_equivalent(existing: &str, value: &str) -> bool {
    existing == value
        || (value == "true" && existing.eq_ignore_ascii_case(value))
        || matches!((existing.parse::<f64>(), value.parse::<f64>()), (Ok(left), Ok(right)) if left == right)
}

fn format_value(value: &str) -> String {
    if value.is_empty() { "unset".to_owned() } else { format!("{value:?}") }
}
