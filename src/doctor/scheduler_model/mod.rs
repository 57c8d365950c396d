//! A model of the CapacityScheduler's placement, for ApplicationMasters and executors alike.
//!
//! A container starts if its queue has capacity on its label, it fits on some node that it may use, and no limit on its
//! queue or its user binds. The first of these conditions to fail is the cause of a stall.

mod leases;
mod limits;
mod node_pool;
mod resource_calculator;
mod stalls;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

pub use leases::{FallbackPrediction, has_possible_lease};
pub use limits::{BindingLimit, BorrowedCapacity, LimitSetting, SHARE_EPSILON};
pub use node_pool::ResourceShortage;
pub use resource_calculator::{ResourceCalculator, ResourceType};
pub use stalls::Stall;

use super::{CheckContext, SkipReason};
use crate::{
    cluster::{self, AgentDirectory, NodeTotals},
    policy::{Label, LabelPolicy, LabelSet},
    queues::QueueTree,
    yarn::{Application, ApplicationMasterLimit, Node, QueueLoad, Resources},
};
use leases::LeaseCandidates;
use limits::LimitEvaluator;
use node_pool::NodePool;

/// Everything about a container that decides whether it can start.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ContainerRequest<'a> {
    pub label: Label,
    pub size: Resources,
    /// The queue's path if the queues are known, and otherwise the name that the application reports.
    pub queue: &'a str,
    pub user: &'a str,
    pub is_application_master: bool,
    /// From the application's diagnostics.
    pub application_master_limit: Option<ApplicationMasterLimit>,
}

#[derive(Clone, Debug)]
pub enum StallCause<'a> {
    /// This queue on the request's path has no capacity on the label.
    NoCapacity(&'a str),
    /// An ApplicationMaster requests no label, and every node has one.
    NoDefaultLabel,
    /// The label has no running node, and the fallback does not serve this request.
    NoNode,
    /// Like `NoNode`, but a pending or leased node may be about to get the label.
    NoNodeYet,
    /// Like `NoNode`, for executors that the fallback serves.
    NoSpot(FallbackPrediction<'a>),
    /// Spot has nodes, but too few, or none that is large enough.
    SpotShortage(ResourceShortage<'a>, FallbackPrediction<'a>),
    /// The request fits on none of the label's nodes, and this on-demand task node will get a lease.
    TaskNodeLease(&'a Node),
    InsufficientResources(ResourceShortage<'a>),
    CapacityBorrowed(BorrowedCapacity<'a>),
    LimitReached(Vec<BindingLimit<'a>>),
    /// The request fits, but the scheduler has reserved this much on the label for larger containers.
    Reserved(Resources),
    /// The scheduler tries no request in a queue after an older one for which the queue has no headroom.
    HeadOfLineBlocked(Rc<Stall<'a>>),
    /// Nothing in this model blocks the request.
    Unblocked,
}

pub struct SchedulerModel<'a> {
    pub calculator: ResourceCalculator,
    nodes: &'a [Node],
    out_of_service_nodes: &'a [Node],
    agents: &'a AgentDirectory,
    applications: &'a [Application],
    partitions: &'a BTreeMap<Label, NodeTotals>,
    labels: Option<&'a LabelSet>,
    queues: Option<&'a QueueTree>,
    /// Each leaf queue's path, by its name and by that path.
    leaf_paths: HashMap<&'a str, &'a str>,
    queue_loads: &'a BTreeMap<String, QueueLoad>,
    policy: &'a LabelPolicy,
    ignores_labels: bool,
    /// By label, and by whether the pool is for ApplicationMasters. Built lazily, like `lease_candidates`.
    pools: HashMap<(Label, bool), NodePool<'a>>,
    lease_candidates: Option<LeaseCandidates<'a>>,
}

impl<'a> SchedulerModel<'a> {
    pub(super) fn new(context: &'a CheckContext) -> Result<Self, SkipReason> {
        static NO_LOADS: BTreeMap<String, QueueLoad> = BTreeMap::new();
        let (nodes, applications) = (context.get_nodes()?, context.get_applications()?);
        let (live_cluster, queues) = (context.get_live_cluster()?, context.get_queues().ok());
        // A scheduler that counts only memory normalizes each request to one vcore.
        let requests_other_resources = applications
            .iter()
            .flat_map(Application::get_pending_containers)
            .any(|(_, size, _)| size.vcores > 1 || size.gpus > 0);
        let has_default_calculator =
            context.get_file_queues().is_ok_and(|queues| cluster::has_default_calculator(&queues.properties));
        let counts_only_memory =
            !requests_other_resources && cluster::counts_only_memory(has_default_calculator, applications, nodes);
        Ok(Self {
            calculator: ResourceCalculator::new(counts_only_memory, context.get_minimum_allocation_mb()),
            nodes,
            out_of_service_nodes: &live_cluster.out_of_service_nodes,
            agents: &live_cluster.snapshot.agents,
            applications,
            partitions: &live_cluster.partitions,
            labels: context.get_labels().ok(),
            queues,
            leaf_paths: queues.map_or_default(QueueTree::index_leaf_paths),
            queue_loads: context.get_scheduler().map_or(&NO_LOADS, |scheduler| &scheduler.loads),
            policy: &context.requirements.policy,
            ignores_labels: context.uses_fair_scheduler(),
            pools: HashMap::new(),
            lease_candidates: None,
        })
    }

    /// The totals of the label's running nodes.
    pub fn get_partition(&self, label: &Label) -> NodeTotals {
        self.partitions.get(label).cloned().unwrap_or_default()
    }

    pub fn get_queue_load(&self, path: &str) -> Option<&'a QueueLoad> {
        self.queue_loads.get(path)
    }

    /// Estimates the largest executor in `queue`, as a share of the whole cluster.
    pub fn estimate_largest_executor_share(&self, queue: &str) -> f64 {
        let total = self.partitions.values().map(|partition| partition.total).sum();
        let estimate_share = |application: &Application| {
            let executor_count = (application.get_container_count().unwrap_or(0) - 1).max(1);
            self.calculator.compute_share(get_allocated(application), total) / executor_count as f64
        };
        let in_queue = self.applications.iter().filter(|application| self.get_queue_path(application) == queue);
        in_queue.map(estimate_share).fold(0.0, f64::max)
    }

    fn get_queue_path(&self, application: &'a Application) -> &'a str {
        self.leaf_paths.get(application.queue.as_str()).copied().unwrap_or(&application.queue)
    }

    fn find_cause(&mut self, request: &ContainerRequest<'a>) -> StallCause<'a> {
        let ContainerRequest { label, size, is_application_master, .. } = request;
        if let Some(queue) = self.find_queue_without_capacity(request) {
            return StallCause::NoCapacity(queue);
        }
        let pool_key = (label.clone(), *is_application_master);
        if !self.pools.contains_key(&pool_key) {
            let starved = if *is_application_master { Vec::new() } else { self.list_starved_applications(label) };
            let nodes = self.nodes.iter().filter(|node| self.can_use_node(request, node));
            self.pools.insert(pool_key.clone(), NodePool::new(nodes, &starved, self.calculator));
        }
        let pool = &self.pools[&pool_key];
        if pool.iter_fitting_nodes(*size).next().is_some() {
            return self.explain_fitting_request(request, pool);
        }

        if !is_application_master && !label.is_default_partition() && *label == self.policy.preset.get_executor_label()
        {
            if self.lease_candidates.is_none() {
                self.lease_candidates = Some(LeaseCandidates::new(self, &self.list_starved_applications(label)));
            }
            if let Some(cause) = self.predict_lease(pool, *size) {
                return cause;
            }
        }
        if pool.iter_nodes().next().is_none() {
            return self.explain_empty_pool(request);
        }
        let shortage = pool.find_shortage(*size);
        let is_full = matches!(shortage, ResourceShortage::Full { .. });
        match is_full.then(|| self.build_limit_evaluator(request).find_borrowed_capacity()).flatten() {
            Some(borrowed) => StallCause::CapacityBorrowed(borrowed),
            None => StallCause::InsufficientResources(shortage),
        }
    }

    fn explain_fitting_request(&self, request: &ContainerRequest<'a>, pool: &NodePool<'a>) -> StallCause<'a> {
        // No limit applies to an unlabelled request on the nodes of a non-exclusive label.
        let fits_other_partition = request.label.is_default_partition()
            && pool.iter_fitting_nodes(request.size).any(|node| !node.label().is_default_partition());
        let evaluator = self.build_limit_evaluator(request);
        match (evaluator.find_binding_limits(), evaluator.sum_reserved()) {
            (limits, _) if !limits.is_empty() && !fits_other_partition => StallCause::LimitReached(limits),
            (_, reserved) if reserved.memory_mb > 0 => StallCause::Reserved(reserved),
            _ => StallCause::Unblocked,
        }
    }

    /// Predicts what the fallback will do for executors of `size`, which fit on no node of `pool`.
    fn predict_lease(&self, pool: &NodePool<'a>, size: Resources) -> Option<StallCause<'a>> {
        let candidates = self.lease_candidates.as_ref()?;
        let mut spot_nodes =
            pool.iter_nodes().filter(|node| !leases::is_leased(self.policy, node, self.agents.get(node))).peekable();
        if spot_nodes.peek().is_none() {
            return candidates.predict_fallback(size).map(StallCause::NoSpot);
        }
        let is_oversized = !spot_nodes.any(|node| self.calculator.fits_in(size, node.total()));
        match &self.agents.coordinator {
            Some(coordinator) if coordinator.fallback_after.is_some() && (coordinator.is_spot_low || is_oversized) => {
                Some(StallCause::SpotShortage(pool.find_shortage(size), candidates.predict_fallback(size)?))
            }
            _ => candidates.find_task_node(size).map(StallCause::TaskNodeLease),
        }
    }

    /// An executor that requests no label may use any node whose label is not exclusive. An ApplicationMaster may not.
    fn can_use_node(&self, request: &ContainerRequest, node: &Node) -> bool {
        let is_exclusive =
            || self.labels.and_then(|labels| labels.get(node.label()).copied()).unwrap_or(node.label().is_pending());
        self.ignores_labels
            || *node.label() == request.label
            || (request.label.is_default_partition() && !request.is_application_master && !is_exclusive())
    }

    fn find_queue_without_capacity(
        &self,
        ContainerRequest { queue, label, .. }: &ContainerRequest<'a>,
    ) -> Option<&'a str> {
        // Some Hadoop versions let a queue with no capacity use what its siblings leave idle.
        let load = self.get_queue_load(queue).and_then(|queue_load| queue_load.labels.get(label));
        let is_unused = load.is_none_or(|load| load.used.memory_mb == 0);
        let is_applicable = is_unused && !label.is_default_partition() && self.leaf_paths.contains_key(queue);
        self.queues.filter(|_| is_applicable)?.find_bottleneck(queue, label)
    }

    fn explain_empty_pool(&self, request: &ContainerRequest) -> StallCause<'a> {
        let label = &request.label;
        let has_usable_node = self.partitions.keys().any(|label| !label.is_pending());
        let has_inactive_node =
            || self.out_of_service_nodes.iter().any(|node| node.is_registered() && node.label() == label);
        let may_end_lease = || {
            *label == self.policy.preset.get_application_master_label()
                && has_possible_lease(self.policy, self.nodes, self.agents, self.applications)
        };
        if label.is_default_partition() && request.is_application_master && has_usable_node && !has_inactive_node() {
            StallCause::NoDefaultLabel
        } else if self.partitions.contains_key(&Label::pending()) || may_end_lease() {
            StallCause::NoNodeYet
        } else {
            StallCause::NoNode
        }
    }

    /// The applications that hold only their ApplicationMaster, and wait for executors on `label`.
    fn list_starved_applications(&self, label: &Label) -> Vec<&'a Application> {
        let is_starved = |application: &&Application| {
            application.is_running()
                && !application.is_unmanaged
                && application.get_container_count() == Some(1)
                && application.get_pending_containers().any(|(requested_label, ..)| requested_label == label)
        };
        self.applications.iter().filter(is_starved).collect()
    }

    fn build_limit_evaluator<'b>(&self, request: &'b ContainerRequest<'a>) -> LimitEvaluator<'a, 'b> {
        let label = &request.label;
        let executor_pool = self.pools.get(&(label.clone(), false));
        let starved = executor_pool.into_iter().flat_map(|pool| pool.iter_starved_applications(label));
        LimitEvaluator {
            request,
            queue_loads: self.queue_loads,
            total: self.get_partition(label).total,
            calculator: self.calculator,
            starved_applications: starved.map(|application| (self.get_queue_path(application), application)).collect(),
        }
    }
}

fn get_allocated(application: &Application) -> Resources {
    Resources {
        memory_mb: application.get_memory_mb().unwrap_or_default(),
        vcores: application.get_vcores().unwrap_or_default(),
        gpus: application.get_gpus().unwrap_or_default(),
    }
}
