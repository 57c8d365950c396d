//! The rules and facts that decide a node's label. Within one boot, a decided node never becomes undecided.

use super::{Facts, LabelPolicy, RuleEvaluation};

/// The facts, the effective configuration, and a newer one that lacks a fact.
///
/// Facts are never removed, and rules that lack a fact never replace rules that give a label.
#[derive(Clone, Debug)]
pub struct RuleInputs<C> {
    facts: Facts,
    effective_config: C,
    staged_config: Option<C>,
}

impl<C: AsRef<LabelPolicy>> RuleInputs<C> {
    pub fn new(effective_config: C, facts: Facts) -> Self {
        Self { facts, effective_config, staged_config: None }
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn effective_config(&self) -> &C {
        &self.effective_config
    }

    pub fn staged_config(&self) -> Option<&C> {
        self.staged_config.as_ref()
    }

    pub fn evaluate_rules(&self) -> RuleEvaluation {
        self.effective_config.as_ref().evaluate_rules(&self.facts)
    }

    pub fn stage_config(&mut self, config: C) {
        self.staged_config = Some(config);
        self.promote_staged_config();
    }

    pub fn add_facts(&mut self, facts: Facts) {
        self.facts.merge_facts(facts);
        self.promote_staged_config();
    }

    fn promote_staged_config(&mut self) {
        let gives_label = |config: &C| config.as_ref().evaluate_rules(&self.facts).label().is_some();
        let is_undecided = !gives_label(&self.effective_config);
        if let Some(config) = self.staged_config.take_if(|config| is_undecided || gives_label(config)) {
            self.effective_config = config;
        }
    }
}
