//! Predicts whether the fallback will grant a lease for executors that fit on no Spot node.

use std::{collections::HashSet, time::Duration};

use super::{NodePool, ResourceShortage, SchedulerModel};
use crate::{
    cluster::{self, AgentDirectory, AgentRecord, Reachability},
    policy::{LabelPolicy, TASK_ROLE, UnsafeSetting},
    yarn::{Application, Node, Resources},
};

#[derive(Clone, Debug)]
pub enum FallbackPrediction<'a> {
    /// `delay` is known only from the coordinator.
    WillLease {
        node: &'a Node,
        delay: Option<Duration>,
    },
    /// This node would take a lease, except for `fallback_after = "never"` on it or on the primary.
    Disabled(&'a Node),
    /// This node would take a lease, if its agent ran.
    AgentStopped(&'a Node),
    NoCoordinator,
    /// This node has free memory, but a label change would do damage under this setting.
    Unsafe(&'a Node, UnsafeSetting),
    /// This node has free memory but runs an ApplicationMaster, and the waiting applications already have executors.
    KeptForApplicationMasters(&'a Node),
    InsufficientResources(ResourceShortage<'a>),
}

/// The running nodes that the rules would let take a lease, whether or not the fallback is on.
pub struct LeaseCandidates<'a> {
    pool: NodePool<'a>,
    agents: &'a AgentDirectory,
    is_enabled: bool,
    disabled_policy_digest: String,
    application_master_addresses: HashSet<&'a str>,
    /// The sizes that applications with no executor wait for.
    starved_sizes: HashSet<Resources>,
}

impl<'a> LeaseCandidates<'a> {
    /// `starved_applications` hold only their ApplicationMaster, and wait for executors.
    pub fn new(model: &SchedulerModel<'a>, starved_applications: &[&'a Application]) -> Self {
        let SchedulerModel { policy, nodes, agents, applications, calculator, .. } = *model;
        let build_policy = |fallback_after| LabelPolicy { fallback_after, ..policy.clone() };
        let (enabled_policy, application_master_label) =
            (build_policy(Some(Duration::ZERO)), policy.preset.get_application_master_label());
        let is_candidate = |node: &&Node| {
            let facts = agents.get_instance(node).facts;
            (*node.label() == application_master_label || is_leased(policy, node, agents.get(node)))
                && (policy.evaluate_rules(&facts).label().is_none() || enabled_policy.get_lease_label(&facts).is_some())
        };
        Self {
            pool: NodePool::new(nodes.iter().filter(is_candidate), starved_applications, calculator),
            agents,
            is_enabled: policy.fallback_after.is_some(),
            disabled_policy_digest: build_policy(None).compute_digest(),
            application_master_addresses: applications
                .iter()
                .filter_map(|application| application.application_master_web_address.as_deref())
                .collect(),
            starved_sizes: starved_applications
                .iter()
                .flat_map(|application| application.get_pending_containers())
                .map(|(_, size, _)| size)
                .collect(),
        }
    }

    /// The prediction for a Spot shortage. `None` if the rules let no node take a lease.
    pub fn predict_fallback(&self, size: Resources) -> Option<FallbackPrediction<'a>> {
        self.pool.iter_nodes().next()?;
        let predictions: Vec<FallbackPrediction> =
            self.pool.iter_fitting_nodes(size).map(|node| self.evaluate_node(node, size)).collect();
        let best = predictions
            .iter()
            .find(|prediction| matches!(prediction, FallbackPrediction::WillLease { .. }))
            .or(predictions.first());
        Some(best.cloned().unwrap_or_else(|| FallbackPrediction::InsufficientResources(self.pool.find_shortage(size))))
    }

    /// An on-demand task node, which takes a lease with no shortage.
    pub fn find_task_node(&self, size: Resources) -> Option<&'a Node> {
        self.pool.iter_fitting_nodes(size).find(|node| {
            self.agents.get(node).status.as_ref().is_some_and(|status| status.role.as_deref() == Some(TASK_ROLE))
                && !self.application_master_addresses.contains(node.web_address.as_str())
                && matches!(self.evaluate_node(node, size), FallbackPrediction::WillLease { .. })
        })
    }

    fn evaluate_node(&self, node: &'a Node, size: Resources) -> FallbackPrediction<'a> {
        let (agent, coordinator) = (self.agents.get(node), self.agents.coordinator.as_ref());
        let has_application_master = self.application_master_addresses.contains(node.web_address.as_str());
        let mut unsafe_settings = coordinator.into_iter().flat_map(|coordinator| &coordinator.unsafe_settings);
        if !self.is_enabled
            || agent.get_config_digest() == Some(&self.disabled_policy_digest)
            || coordinator.is_some_and(|coordinator| coordinator.fallback_after.is_none())
        {
            FallbackPrediction::Disabled(node)
        } else if agent.reachability == Reachability::NoAgent {
            FallbackPrediction::AgentStopped(node)
        } else if coordinator.is_none() && self.agents.has_running_agent() {
            FallbackPrediction::NoCoordinator
        } else if let Some(setting) =
            unsafe_settings.find(|setting| has_application_master || **setting == UnsafeSetting::AsyncScheduling)
        {
            FallbackPrediction::Unsafe(node, *setting)
        } else if has_application_master && !agent.is_leased() && !self.starved_sizes.contains(&size) {
            FallbackPrediction::KeptForApplicationMasters(node)
        } else {
            FallbackPrediction::WillLease {
                node,
                delay: coordinator.and_then(|coordinator| coordinator.fallback_after),
            }
        }
    }
}

/// Whether the node's agent shows that it has the executors' label only under a lease.
pub fn is_leased(policy: &LabelPolicy, node: &Node, agent: &AgentRecord) -> bool {
    *node.label() == policy.preset.get_executor_label()
        && agent.reachability != Reachability::NoAgent
        && agent.get_label() == Some(&policy.preset.get_application_master_label())
}

/// Whether some node may return to the ApplicationMasters' label.
pub fn has_possible_lease(
    policy: &LabelPolicy,
    nodes: &[Node],
    agents: &AgentDirectory,
    applications: &[Application],
) -> bool {
    let has_running_application = applications.iter().any(Application::is_running);
    let mut executor_nodes = nodes.iter().filter(|node| *node.label() == policy.preset.get_executor_label());
    executor_nodes.any(|node| {
        cluster::may_be_leased(
            policy,
            node.label(),
            &agents.get_instance(node).facts,
            agents.get(node),
            has_running_application,
        )
    })
}
