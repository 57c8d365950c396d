//! From facts to a label: the user's rules, then the preset.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{Fact, Facts, GlobPattern, Label, LabelSet, ON_DEMAND, TASK_ROLE};

/// Gives `label` to a node that meets every condition.
#[derive(Clone, Debug, Default)]
pub struct LabelRule {
    pub conditions: BTreeMap<Fact, GlobPattern>,
    pub tags: BTreeMap<String, GlobPattern>,
    pub label: Label,
}

impl LabelRule {
    /// Whether the rule matches, or else the missing facts. One mismatch decides it even if facts are missing.
    fn match_facts(&self, facts: &Facts) -> Result<bool, Vec<Fact>> {
        let mut missing = Vec::new();
        for (&fact, pattern) in &self.conditions {
            match facts.get(fact) {
                Some(value) if !pattern.is_match(value) => return Ok(false),
                Some(_) => {}
                None => missing.push(fact),
            }
        }
        if let Some(tags) = facts.tags() {
            let is_satisfied = |(key, pattern): (&String, &GlobPattern)| {
                tags.value.get(key).is_some_and(|value| pattern.is_match(value))
            };
            if !self.tags.iter().all(is_satisfied) {
                return Ok(false);
            }
        } else if !self.tags.is_empty() {
            missing.push(Fact::Tags);
        }
        if missing.is_empty() { Ok(true) } else { Err(missing) }
    }
}

impl fmt::Display for LabelRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = self.conditions.iter().map(|(fact, pattern)| format!("{fact} is {pattern}"));
        let tags = self.tags.iter().map(|(key, pattern)| format!("tags.{key} is {pattern}"));
        let conditions: Vec<String> = facts.chain(tags).collect();
        f.write_str(&if conditions.is_empty() { "every node".to_owned() } else { conditions.join(", ") })
    }
}

/// How nodes that match no rule are labelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Preset {
    #[default]
    #[serde(rename = "core-task")]
    CoreTask,
    #[serde(rename = "market")]
    Market,
    #[serde(rename = "masters-only")]
    MastersOnly,
    #[serde(rename = "role")]
    Role,
}

impl Preset {
    const ALL: [Self; 4] = [Self::CoreTask, Self::Market, Self::MastersOnly, Self::Role];

    /// The label of the nodes on which application masters belong.
    pub fn get_application_master_label(self) -> Label {
        Label::from_builtin(if self == Self::Market { "ON_DEMAND" } else { "CORE" })
    }

    /// The label of the other nodes.
    pub fn get_executor_label(self) -> Label {
        match self {
            Self::CoreTask | Self::Role => Label::from_builtin("TASK"),
            Self::Market => Label::from_builtin("SPOT"),
            Self::MastersOnly => Label::DEFAULT_PARTITION,
        }
    }

    /// The presets that would give a cluster exactly these labels. EMR creates CORE whatever the preset.
    pub fn infer_from_labels<'a>(labels: impl IntoIterator<Item = &'a Label>) -> Vec<Self> {
        let core = Self::CoreTask.get_application_master_label();
        let labels: BTreeSet<Label> =
            labels.into_iter().filter(|label| !label.is_pending() && !label.is_unlabelled()).cloned().collect();
        let is_consistent = |preset: &Self| {
            let required = LabelPolicy::from(*preset).get_required_labels();
            required.keys().all(|label| labels.contains(label))
                && labels.iter().all(|label| required.contains_key(label) || *label == core)
        };
        Self::ALL.into_iter().filter(is_consistent).collect()
    }

    fn evaluate_facts(self, facts: &Facts) -> RuleEvaluation {
        let fact = if self == Self::Role { Fact::Role } else { Fact::Market };
        let Some(value) = facts.get(fact) else {
            return RuleEvaluation::Undecided { missing: vec![fact] };
        };
        let hosts_masters = if self == Self::Role { value != TASK_ROLE } else { value == ON_DEMAND };
        RuleEvaluation::Decided {
            label: if hosts_masters { self.get_application_master_label() } else { self.get_executor_label() },
            rule: format!("preset {self}: {fact} is {value}"),
        }
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The result of evaluating the rules for a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RuleEvaluation {
    Decided { label: Label, rule: String },
    Undecided { missing: Vec<Fact> },
}

impl RuleEvaluation {
    pub fn label(&self) -> Option<&Label> {
        match self {
            Self::Decided { label, .. } => Some(label),
            Self::Undecided { .. } => None,
        }
    }

    pub fn missing(&self) -> &[Fact] {
        match self {
            Self::Decided { .. } => &[],
            Self::Undecided { missing } => missing,
        }
    }
}

/// Everything in the configuration that affects labels.
#[derive(Clone, Debug)]
pub struct LabelPolicy {
    pub preset: Preset,
    pub rules: Vec<LabelRule>,
    /// Labels that have a `[labels.NAME]` section. The others are not exclusive.
    pub declared_labels: LabelSet,
    /// How long executors wait for Spot before on-demand nodes take them. `None` is never.
    pub fallback_after: Option<Duration>,
}

impl Default for LabelPolicy {
    fn default() -> Self {
        // About the time that EMR takes to provision new nodes.
        let fallback_after = Some(Duration::from_secs(5 * 60));
        Self { preset: Preset::default(), rules: Vec::new(), declared_labels: LabelSet::new(), fallback_after }
    }
}

impl LabelPolicy {
    /// The first match wins. A rule that lacks a fact stops the search, since it might have matched.
    pub fn evaluate_rules(&self, facts: &Facts) -> RuleEvaluation {
        for (number, rule) in (1..).zip(&self.rules) {
            match rule.match_facts(facts) {
                Ok(true) => {
                    return RuleEvaluation::Decided {
                        label: rule.label.clone(),
                        rule: format!("rule {number}: {rule}"),
                    };
                }
                Ok(false) => {}
                Err(missing) => return RuleEvaluation::Undecided { missing },
            }
        }
        self.preset.evaluate_facts(facts)
    }

    /// The executors' label, if a node with these facts may take it in a lease.
    ///
    /// A label from a user-defined rule is never replaced. Executors that request no label need no lease.
    pub fn get_lease_label(&self, facts: &Facts) -> Option<Label> {
        let allows_lease = self.fallback_after.is_some()
            && self.preset.evaluate_facts(facts).label() == Some(&self.preset.get_application_master_label())
            && self.rules.iter().all(|rule| rule.match_facts(facts) == Ok(false));
        Some(self.preset.get_executor_label()).filter(|label| allows_lease && !label.is_default_partition())
    }

    /// One line for each alternative in a rule's globs that can match no node.
    pub fn list_warnings(&self) -> impl Iterator<Item = String> {
        (1..).zip(&self.rules).flat_map(|(number, rule)| {
            let warnings = rule.conditions.values().flat_map(GlobPattern::warnings);
            warnings.map(move |warning| format!("warning: in rule {number}, {warning}"))
        })
    }

    /// Every label that a node can be given, which may include none.
    pub fn iter_possible_labels(&self) -> impl Iterator<Item = Label> {
        self.rules
            .iter()
            .map(|rule| rule.label.clone())
            .chain([self.preset.get_application_master_label(), self.preset.get_executor_label()])
    }

    /// Whether nodes with this label are Spot, or other capacity that AWS can reclaim.
    pub fn is_spot_label(&self, label: &Label) -> bool {
        if label.is_unlabelled() {
            return self.is_spot_label(&Label::DEFAULT_PARTITION);
        }
        let excludes_on_demand =
            |rule: &LabelRule| rule.conditions.get(&Fact::Market).is_some_and(|market| !market.is_match(ON_DEMAND));
        let mut rules = self.rules.iter().filter(|rule| rule.label == *label).peekable();
        [self.preset, Preset::CoreTask, Preset::Market].iter().any(|preset| preset.get_executor_label() == *label)
            || (rules.peek().is_some() && rules.all(excludes_on_demand))
    }

    /// The labels that the cluster must have.
    pub fn get_required_labels(&self) -> LabelSet {
        let used =
            self.iter_possible_labels().filter(|label| !label.is_default_partition()).map(|label| (label, false));
        used.chain(self.declared_labels.clone()).collect()
    }
}

impl From<Preset> for LabelPolicy {
    fn from(preset: Preset) -> Self {
        Self { preset, ..Self::default() }
    }
}
