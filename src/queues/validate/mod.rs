//! Queue settings that prevent a ResourceManager from starting.
//!
//! The scenario tests check these rules against real ResourceManagers.

mod capacities;
mod consistency;
mod hierarchy;
mod kinds;
mod mappings;
mod numbers;
#[cfg(test)]
mod tests;
mod versions;

use std::collections::BTreeMap;

pub use consistency::ConsistencyError;
pub(super) use consistency::SUM_TOLERANCE;
pub use versions::HadoopVersions;

use super::{CHILD_QUEUES, QueueConfig, QueueTree, ROOT, format_key};
use crate::hadoop::Configuration;

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct ValidationError {
    /// The versions that reject the configuration.
    pub versions: HadoopVersions,
    pub cause: String,
    /// Set if the error is in the value of one property.
    pub key: Option<String>,
    pub remediation: Remediation,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Remediation {
    SetProperties(BTreeMap<String, String>),
    /// An instruction, for a choice that only the operator can make.
    Manual(String),
}

impl Remediation {
    fn set(key: &str, value: impl ToString) -> Self {
        Self::set_all([(key.to_owned(), value)])
    }

    pub(super) fn set_all(properties: impl IntoIterator<Item = (String, impl ToString)>) -> Self {
        Self::SetProperties(properties.into_iter().map(|(key, value)| (key, value.to_string())).collect())
    }
}

impl QueueConfig {
    /// Validates each queue against its parent and its siblings.
    pub fn validate_consistency(&self) -> impl Iterator<Item = ValidationError> {
        self.tree.find_consistency_errors().into_iter().map(|error| error.to_validation_error(&self.tree))
    }

    /// Validates everything that [`Self::validate_consistency`] does not.
    pub fn validate_settings(&self) -> Vec<ValidationError> {
        let mut validator = QueueValidator::new(self);
        validator.check_hierarchy();
        validator.check_capacities();
        validator.check_numbers();
        validator.check_mappings();
        validator.errors
    }

    /// The part of [`Self::validate_settings`] that concerns capacities.
    pub fn validate_capacities(&self) -> Vec<ValidationError> {
        let mut validator = QueueValidator::new(self);
        validator.check_capacities();
        validator.errors
    }
}

struct QueueValidator<'a> {
    config: &'a QueueConfig,
    properties: &'a Configuration,
    tree: &'a QueueTree,
    errors: Vec<ValidationError>,
}

impl<'a> QueueValidator<'a> {
    fn new(config: &'a QueueConfig) -> Self {
        Self { config, properties: &config.properties, tree: &config.tree, errors: Vec::new() }
    }

    fn add_error(&mut self, versions: HadoopVersions, cause: String, remediation: Remediation) {
        self.errors.push(ValidationError { versions, cause, key: None, remediation });
    }

    /// Adds an error in one property. `reason` follows the key and its value in the message.
    fn reject_value(&mut self, versions: HadoopVersions, key: &str, reason: &str, replacement: impl ToString) {
        let value = self.properties.get_untrimmed(key).unwrap_or_default();
        let (cause, remediation) = (format!("{key} is {value:?}, {reason}"), Remediation::set(key, replacement));
        self.errors.push(ValidationError { versions, cause, key: Some(key.to_owned()), remediation });
    }

    fn get_setting(&self, path: &str, setting: &str) -> Option<String> {
        self.properties.get(&format_key(path, setting))
    }

    /// The versions that treat the queue as a leaf, which include those too old to create queues under it.
    fn get_leaf_versions(&self, path: &str) -> HadoopVersions {
        match self.get_setting(path, CHILD_QUEUES) {
            Some(_) => HadoopVersions::NONE,
            None if path == ROOT => HadoopVersions::NONE,
            None if self.config.is_managed_parent(path) => HadoopVersions::BEFORE_3_2,
            None if self.config.has_flexible_auto_creation(path) => HadoopVersions::BEFORE_3_4,
            None => HadoopVersions::ALL,
        }
    }

    fn get_parent_versions(&self, path: &str) -> HadoopVersions {
        self.get_leaf_versions(path).complement()
    }

    fn is_always_leaf(&self, path: &str) -> bool {
        self.get_leaf_versions(path) == HadoopVersions::ALL
    }
}

/// The number that `text` was probably intended to be.
fn guess_number(text: &str) -> Option<f64> {
    text.trim_end_matches(['%', ' ']).parse().ok()
}

/// The number, or a placeholder for the operator to fill in.
fn format_number(number: Option<f64>) -> String {
    number.map_or_else(|| "NUMBER".to_owned(), |number| number.to_string())
}
