//! The value of `accessible-node-labels`.

use std::{collections::BTreeSet, fmt};

use crate::policy::Label;

const WILDCARD: &str = "*";

#[derive(Debug)]
pub struct AccessibleLabels {
    /// In the configured order, which a printed fix preserves.
    names: Vec<String>,
    name_set: BTreeSet<String>,
}

impl AccessibleLabels {
    pub fn new(names: Vec<String>) -> Self {
        Self { name_set: names.iter().cloned().collect(), names }
    }

    pub fn wildcard() -> Self {
        Self::new(vec![WILDCARD.to_owned()])
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn is_wildcard(&self) -> bool {
        self.name_set.contains(WILDCARD)
    }

    pub fn contains_name(&self, name: &str) -> bool {
        self.is_wildcard() || self.name_set.contains(name)
    }

    /// Every queue may use the default partition.
    pub fn contains(&self, label: &Label) -> bool {
        label.is_default_partition() || self.contains_name(label.as_str())
    }

    pub fn is_superset(&self, other: &Self) -> bool {
        self.is_wildcard() || self.name_set.is_superset(&other.name_set)
    }
}

impl fmt::Display for AccessibleLabels {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.names.join(","))
    }
}
