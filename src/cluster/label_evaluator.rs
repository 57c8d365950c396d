//! Evaluates a node's observed label against the rules.

use serde::Serialize;

use super::{AgentRecord, Reachability};
use crate::{
    policy::{Facts, Label, LabelPolicy, LabelSet, Preset},
    util::text,
};

/// The `verdict` column of `nodes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum NodeVerdict {
    #[serde(rename = "ok")]
    Ok,
    #[serde(rename = "wrong")]
    Wrong,
    #[serde(rename = "pending")]
    Pending,
    /// An on-demand node that has the executors' label during a fallback.
    #[serde(rename = "lent")]
    Leased,
    /// The node's agent has stopped, so nothing would repair its label.
    #[serde(rename = "no-agent")]
    NoAgent,
    /// YARN still lists the node, but neither its agent nor its NodeManager responds.
    #[serde(rename = "unreachable")]
    Unreachable,
    #[serde(rename = "unknown")]
    Unknown,
}

pub struct LabelEvaluator {
    /// The cluster follows one of these.
    policies: Vec<LabelPolicy>,
    /// The digest of the caller's policy, if it has one.
    digest: Option<String>,
}

impl LabelEvaluator {
    /// Without a `policy`, it uses the presets that the cluster's `labels` imply.
    pub fn new(policy: Option<&LabelPolicy>, labels: &LabelSet) -> Self {
        let list_implied_policies =
            || Preset::infer_from_labels(labels.keys()).into_iter().map(LabelPolicy::from).collect();
        Self {
            digest: policy.map(LabelPolicy::compute_digest),
            policies: policy.map_or_else(list_implied_policies, |policy| vec![policy.clone()]),
        }
    }

    /// Returns a note on which rules are assumed for nodes whose agents report no label.
    pub fn describe_assumption(&self) -> Option<String> {
        let names = text::join(self.policies.iter().map(|policy| policy.preset), " or ");
        self.digest.is_none().then(|| match self.policies.len() {
            0 => "no configuration file, and the cluster's labels fit no preset: pass --config for verdicts".to_owned(),
            1 => format!("no configuration file: taking preset {names}, which the cluster's labels imply"),
            _ => format!(
                "no configuration file: the labels imply preset {names}, so a node is wrong only if both say so"
            ),
        })
    }

    /// The label that the node's agent reports, unless the caller has other rules. It saves querying EC2 for tags.
    pub fn get_reported_label<'a>(&self, agent: &'a AgentRecord) -> Option<&'a Label> {
        agent.get_label().filter(|_| self.digest.is_none() || agent.get_config_digest() == self.digest.as_deref())
    }

    pub fn needs_more_facts(&self, facts: &Facts, agent: &AgentRecord) -> bool {
        self.get_reported_label(agent).is_none()
            && self.policies.iter().any(|policy| policy.evaluate_rules(facts).label().is_none())
    }

    /// Returns the expected label and the verdict on the `observed` one.
    pub fn evaluate_label(
        &self,
        observed: &Label,
        facts: &Facts,
        agent: &AgentRecord,
        has_running_application: bool,
    ) -> (Option<Label>, NodeVerdict) {
        let (expected, is_excluded) = match self.get_reported_label(agent) {
            Some(reported) => (Some(reported.clone()), !observed.satisfies(reported)),
            None => self.evaluate_policies(observed, facts),
        };
        let is_leased = || {
            // Under the caller's rules, the label that a leased node would return to may be wrong too.
            let returns_to_expected =
                agent.get_label().zip(expected.as_ref()).is_none_or(|(left, right)| left == right);
            let allows_lease = |policy| may_be_leased(policy, observed, facts, agent, has_running_application);
            returns_to_expected && (agent.is_leased() || self.policies.iter().any(allows_lease))
        };
        let verdict = match &expected {
            _ if agent.reachability == Reachability::Unreachable => NodeVerdict::Unreachable,
            _ if agent.reachability == Reachability::NoAgent => NodeVerdict::NoAgent,
            _ if observed.is_pending() => NodeVerdict::Pending,
            Some(expected) if observed.satisfies(expected) => NodeVerdict::Ok,
            _ if is_excluded && is_leased() => NodeVerdict::Leased,
            _ if is_excluded => NodeVerdict::Wrong,
            _ => return (None, NodeVerdict::Unknown),
        };
        (expected, verdict)
    }

    /// Returns the label on which the policies agree, and whether all of them exclude `observed`.
    fn evaluate_policies(&self, observed: &Label, facts: &Facts) -> (Option<Label>, bool) {
        if *facts == Facts::default() {
            return (None, false);
        }
        let decisions: Vec<Option<Label>> =
            self.policies.iter().map(|policy| policy.evaluate_rules(facts).label().cloned()).collect();
        let decided_labels = || decisions.iter().flatten();
        let expected = decided_labels().next().filter(|first| decided_labels().all(|label| label == *first));
        let excludes_observed = |(policy, decision): (&LabelPolicy, &Option<Label>)| match decision {
            Some(label) => !observed.satisfies(label),
            None => policy.iter_possible_labels().all(|possible| !observed.satisfies(&possible)),
        };
        (expected.cloned(), !decisions.is_empty() && self.policies.iter().zip(&decisions).all(excludes_observed))
    }
}

/// Whether a lease could explain the `observed` label. A status lags by seconds, so it may not show a new lease yet.
pub fn may_be_leased(
    policy: &LabelPolicy,
    observed: &Label,
    facts: &Facts,
    agent: &AgentRecord,
    has_running_application: bool,
) -> bool {
    let can_lease = match policy.evaluate_rules(facts).label() {
        Some(_) => policy.get_lease_label(facts).is_some(),
        None => {
            policy.fallback_after.is_some()
                && agent.get_label().is_none_or(|label| *label == policy.preset.get_application_master_label())
        }
    };
    // A lease begins only while some application runs.
    let may_have_begun = can_lease && has_running_application && agent.reachability != Reachability::NoAgent;
    *observed == policy.preset.get_executor_label()
        && !observed.is_default_partition()
        && (agent.is_leased() || may_have_begun)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        cluster::AgentStatus,
        policy::{Fact, FactSource, LeaseGrant, LeaseReason},
        util::text::SafeIdentifier,
    };

    fn build_facts(market: &str, role: &str) -> Facts {
        let mut facts = Facts::default();
        facts.record_value(Fact::Market, market, FactSource::Ec2);
        facts.record_value(Fact::Role, role, FactSource::Ec2);
        facts
    }

    fn evaluate_without_policy(cluster_labels: &str, observed: &str, market: &str, role: &str) -> NodeVerdict {
        let labels = cluster_labels.split(' ').map(|name| (name.parse().unwrap(), false)).collect();
        let (observed, facts) = (observed.parse().unwrap(), build_facts(market, role));
        LabelEvaluator::new(None, &labels).evaluate_label(&observed, &facts, &AgentRecord::default(), false).1
    }

    #[test]
    fn label_is_wrong_if_every_implied_preset_excludes_it() {
        assert_eq!(evaluate_without_policy("CORE TASK", "CORE", "spot", "task"), NodeVerdict::Wrong);
        assert_eq!(evaluate_without_policy("CORE TASK", "", "spot", ""), NodeVerdict::Wrong);
        assert_eq!(evaluate_without_policy("CORE ON_DEMAND SPOT", "SPOT", "on-demand", ""), NodeVerdict::Wrong);
        assert_eq!(evaluate_without_policy("CORE UNLABELLED", "UNLABELLED", "on-demand", ""), NodeVerdict::Wrong);
        assert_eq!(evaluate_without_policy("CORE TASK UNLABELLED", "UNLABELLED", "spot", "task"), NodeVerdict::Wrong);
    }

    #[test]
    fn label_is_unknown_if_the_policy_is_ambiguous() {
        assert_eq!(evaluate_without_policy("CORE TASK", "CORE", "spot", "core"), NodeVerdict::Unknown);
        assert_eq!(evaluate_without_policy("CORE TASK", "CORE", "spot", ""), NodeVerdict::Unknown);
        assert_eq!(evaluate_without_policy("CORE TASK GPU", "GPU", "spot", "task"), NodeVerdict::Unknown);
    }

    #[test]
    fn label_is_ok_if_the_implied_presets_assign_it() {
        assert_eq!(evaluate_without_policy("CORE TASK PENDING", "TASK", "spot", ""), NodeVerdict::Ok);
        assert_eq!(evaluate_without_policy("CORE", "", "spot", ""), NodeVerdict::Ok);
        assert_eq!(evaluate_without_policy("CORE UNLABELLED", "UNLABELLED", "spot", ""), NodeVerdict::Ok);
    }

    #[test]
    fn pending_label_needs_no_policy() {
        assert_eq!(evaluate_without_policy("A", "PENDING", "spot", "task"), NodeVerdict::Pending);
    }

    fn build_agent(reachability: Reachability, is_leased: bool, policy: &LabelPolicy, label: &str) -> AgentRecord {
        let grant = LeaseGrant {
            label: policy.preset.get_executor_label(),
            reason: LeaseReason::TaskNode,
            is_last_resort: false,
            allows_master: false,
            shortage: None,
        };
        let (config_digest, lease) = (SafeIdentifier::new(&policy.compute_digest()), is_leased.then_some(grant));
        AgentRecord {
            reachability,
            status: Some(AgentStatus { config_digest, label: label.parse().ok(), lease, ..AgentStatus::default() }),
        }
    }

    #[test]
    fn verdict_of_an_on_demand_node_depends_on_its_agent() {
        use Reachability::{NoAgent, Running, Unreachable};
        for (preset, label, reachability, is_leased, is_busy, expected) in [
            (Preset::CoreTask, "TASK", Running, true, false, NodeVerdict::Leased),
            (Preset::CoreTask, "TASK", Running, false, true, NodeVerdict::Leased),
            (Preset::CoreTask, "CORE", Running, true, true, NodeVerdict::Ok),
            (Preset::CoreTask, "TASK", Running, false, false, NodeVerdict::Wrong),
            (Preset::CoreTask, "GPU", Running, false, true, NodeVerdict::Wrong),
            (Preset::CoreTask, "TASK", NoAgent, true, true, NodeVerdict::NoAgent),
            (Preset::CoreTask, "CORE", Unreachable, false, true, NodeVerdict::Unreachable),
            (Preset::Market, "TASK", Running, true, true, NodeVerdict::Wrong),
        ] {
            let agent = build_agent(reachability, is_leased, &LabelPolicy::default(), "CORE");
            let evaluator = LabelEvaluator::new(Some(&preset.into()), &LabelSet::new());
            let facts = build_facts("on-demand", "task");
            let (_, verdict) = evaluator.evaluate_label(&label.parse().unwrap(), &facts, &agent, is_busy);
            assert_eq!(verdict, expected, "{preset} {label} {reachability:?} {is_leased} {is_busy}");
        }
    }

    fn build_tag_policy() -> LabelPolicy {
        let toml = "[[rule]]\ntags = { team = 'ml' }\nlabel = 'GPU'".to_owned();
        crate::config::Config::parse(toml, "test".as_ref()).unwrap().policy
    }

    #[test]
    fn agent_with_the_callers_rules_makes_tags_unnecessary() {
        let (policy, facts) = (build_tag_policy(), build_facts("spot", "task"));
        let agent = build_agent(Reachability::Running, false, &policy, "GPU");
        let evaluator = LabelEvaluator::new(Some(&policy), &LabelSet::new());
        assert!(!evaluator.needs_more_facts(&facts, &agent));
        assert_eq!(evaluator.evaluate_label(&"GPU".parse().unwrap(), &facts, &agent, false).1, NodeVerdict::Ok);
    }

    #[test]
    fn agent_with_other_rules_leaves_tags_necessary() {
        let facts = build_facts("spot", "task");
        let agent = build_agent(Reachability::Running, false, &LabelPolicy::default(), "TASK");
        let evaluator = LabelEvaluator::new(Some(&build_tag_policy()), &LabelSet::new());
        assert!(evaluator.needs_more_facts(&facts, &agent));
        assert_eq!(evaluator.evaluate_label(&"TASK".parse().unwrap(), &facts, &agent, false).1, NodeVerdict::Unknown);
    }
}
