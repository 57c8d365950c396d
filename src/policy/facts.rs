//! What is known about a node, and from where.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

/// The only market whose instances AWS does not reclaim.
pub const ON_DEMAND: &str = "on-demand";
/// The role of a node that runs a ResourceManager.
pub const PRIMARY_ROLE: &str = "primary";
/// The role of a node that runs containers and stores no HDFS data.
pub const TASK_ROLE: &str = "task";

const MARKETS: &[&str] = &[ON_DEMAND, "spot", "scheduled", "capacity-block", "interruptible-capacity-reservation"];
const ROLES: &[&str] = &[PRIMARY_ROLE, "core", TASK_ROLE];
const MAX_VALUE_LENGTH: usize = 64;

/// EC2 tags by key.
pub type Tags = BTreeMap<String, String>;

/// A property of a node that a rule can test. Cheap facts sort first, and are queried first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fact {
    #[serde(rename = "role")]
    Role,
    #[serde(rename = "group")]
    Group,
    #[serde(rename = "instance_type")]
    InstanceType,
    #[serde(rename = "zone")]
    Zone,
    #[serde(rename = "market")]
    Market,
    #[serde(rename = "tags")]
    Tags,
}

impl Fact {
    /// Every value that the fact can have, where they can be listed.
    pub fn list_possible_values(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Market => Some(MARKETS),
            Self::Role => Some(ROLES),
            _ => None,
        }
    }

    /// Other names for values, each with the value that it means.
    pub fn list_aliases(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Market => &[("ondemand", ON_DEMAND)],
            Self::Role => &[("master", PRIMARY_ROLE)],
            _ => &[],
        }
    }

    /// Normalizes AWS's spellings, such as `ON_DEMAND` and `OnDemand`.
    pub fn normalize_value(self, raw: &str) -> String {
        let text = raw.trim().to_ascii_lowercase();
        match self.list_aliases().iter().find(|(alias, _)| *alias == text) {
            Some((_, value)) => (*value).to_owned(),
            None if self == Self::Market => text.replace(['_', ' '], "-"),
            None => text,
        }
    }

    /// The normalized value, or `None` if `raw` cannot be one, such as an error page.
    pub fn parse_value(self, raw: &str) -> Option<String> {
        let value = self.normalize_value(raw);
        let is_valid = match self.list_possible_values() {
            Some(values) => values.contains(&value.as_str()),
            None => {
                (1..=MAX_VALUE_LENGTH).contains(&value.len())
                    && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
            }
        };
        is_valid.then_some(value)
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a fact came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FactSource {
    #[serde(rename = "metadata")]
    Metadata,
    #[serde(rename = "emr-info")]
    EmrInfo,
    #[serde(rename = "ec2")]
    Ec2,
    #[serde(rename = "command-line")]
    CommandLine,
}

impl fmt::Display for FactSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Metadata => "instance metadata",
            Self::EmrInfo => "EMR's info files",
            Self::Ec2 => "the EC2 API",
            Self::CommandLine => "the command line",
        })
    }
}

/// A value with its source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourcedValue<T> {
    #[serde(rename = "value")]
    pub value: T,
    #[serde(rename = "source")]
    pub source: FactSource,
}

/// The facts resolved so far. A recorded fact never changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    #[serde(rename = "tags", default, skip_serializing_if = "Option::is_none")]
    tags: Option<SourcedValue<Tags>>,
    #[serde(flatten)]
    values: BTreeMap<Fact, SourcedValue<String>>,
}

impl Facts {
    /// Records a fact unless it is known already. Returns false if `raw` is not a valid value of `fact`.
    pub fn record_value(&mut self, fact: Fact, raw: &str, source: FactSource) -> bool {
        fact.parse_value(raw).map(|value| self.values.entry(fact).or_insert(SourcedValue { value, source })).is_some()
    }

    pub fn record_tags(&mut self, value: Tags, source: FactSource) {
        self.tags.get_or_insert(SourcedValue { value, source });
    }

    /// Adds the facts that only `other` has.
    pub fn merge_facts(&mut self, other: Self) {
        self.tags = self.tags.take().or(other.tags);
        for (fact, value) in other.values {
            self.values.entry(fact).or_insert(value);
        }
    }

    pub fn get(&self, fact: Fact) -> Option<&str> {
        self.values.get(&fact).map(|entry| entry.value.as_str())
    }

    pub fn tags(&self) -> Option<&SourcedValue<Tags>> {
        self.tags.as_ref()
    }

    /// Every known fact but the tags.
    pub fn iter(&self) -> impl Iterator<Item = (Fact, &SourcedValue<String>)> {
        self.values.iter().map(|(fact, entry)| (*fact, entry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_on_demand_normalizes_to_one_value() {
        for raw in ["on-demand", "on_demand", "OnDemand", "ON_DEMAND", " on-demand\n"] {
            assert_eq!(Fact::Market.parse_value(raw).as_deref(), Some(ON_DEMAND));
        }
    }

    #[test]
    fn error_page_is_not_a_valid_value() {
        for fact in [Fact::Market, Fact::Role, Fact::InstanceType, Fact::Zone] {
            assert_eq!(fact.parse_value("<html>error</html>"), None);
            assert_eq!(fact.parse_value(""), None);
        }
    }

    #[test]
    fn recorded_fact_is_never_overwritten() {
        let mut facts = Facts::default();
        facts.record_value(Fact::Market, "spot", FactSource::Metadata);
        facts.record_value(Fact::Market, "on-demand", FactSource::EmrInfo);
        assert_eq!(facts.get(Fact::Market), Some("spot"));
    }
}
