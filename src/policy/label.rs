//! YARN node labels.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

const PENDING: &str = "PENDING";
const UNLABELLED: &str = "UNLABELLED";
const MAX_NAME_LENGTH: usize = 255;

/// Labels, each with whether it is exclusive.
pub type LabelSet = BTreeMap<Label, bool>;

/// A name that YARN accepts as a label, or the empty name of an unlabelled node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Label(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a YARN label: use up to {MAX_NAME_LENGTH} ASCII letters, digits, '-' or '_', starting with a letter or digit"
)]
pub struct InvalidLabelError(String);

impl Label {
    /// No label: YARN's default partition.
    pub const DEFAULT_PARTITION: Self = Self(String::new());

    /// The exclusive label in which undecided nodes wait.
    pub fn pending() -> Self {
        Self::from_builtin(PENDING)
    }

    /// The non-exclusive label that replaces the default partition on a running node.
    ///
    /// From Hadoop 3.2, removing a running node's label can crash the ResourceManager when that node leaves.
    pub fn unlabelled() -> Self {
        Self::from_builtin(UNLABELLED)
    }

    pub(super) fn from_builtin(name: &'static str) -> Self {
        Self(name.to_owned())
    }

    pub fn is_default_partition(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_pending(&self) -> bool {
        self.0 == PENDING
    }

    pub fn is_unlabelled(&self) -> bool {
        self.0 == UNLABELLED
    }

    /// Whether this label on a node fulfils the rules' result, `decided_label`.
    pub fn satisfies(&self, decided_label: &Self) -> bool {
        self == decided_label || (decided_label.is_default_partition() && self.is_unlabelled())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Label {
    type Err = InvalidLabelError;

    fn from_str(text: &str) -> Result<Self, InvalidLabelError> {
        let name = text.trim();
        let is_valid = name.len() <= MAX_NAME_LENGTH
            && !name.starts_with(['-', '_'])
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if is_valid { Ok(Self(name.to_owned())) } else { Err(InvalidLabelError(text.to_owned())) }
    }
}

impl TryFrom<String> for Label {
    type Error = InvalidLabelError;

    fn try_from(text: String) -> Result<Self, InvalidLabelError> {
        text.parse()
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_default_partition() { "(none)" } else { &self.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_yarn_accepts_are_parsed() {
        for name in ["CORE", "a", "9x", "ON_DEMAND", "gpu-1", " GPU ", &"x".repeat(255)] {
            assert_eq!(name.parse::<Label>().unwrap().as_str(), name.trim());
        }
    }

    #[test]
    fn names_that_yarn_rejects_are_errors() {
        for name in ["-a", "_a", "a b", "a,b", "a=b", "核心", "a\nb", &"x".repeat(256)] {
            assert!(name.parse::<Label>().is_err(), "{name}");
        }
    }

    #[test]
    fn empty_name_is_the_default_partition() {
        assert!("".parse::<Label>().unwrap().is_default_partition());
    }
}
