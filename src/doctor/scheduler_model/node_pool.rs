//! Whether a container fits on any of a set of nodes, and if not, which resource is short.
//!
//! A starved application holds only its ApplicationMaster, and waits for executors.

use std::{cmp::Reverse, collections::HashMap};

use super::{ResourceCalculator, ResourceType, get_allocated};
use crate::{
    policy::Label,
    yarn::{Application, Node, Resources},
};

#[derive(Clone, Debug)]
pub enum ResourceShortage<'a> {
    /// The container exceeds every node's total. `largest` is the total of the node that comes nearest.
    TooLarge { resource: ResourceType, largest: Resources },
    /// The container would fit, except for the ApplicationMasters of starved applications that wait for these nodes.
    HeldByApplicationMasters {
        count: usize,
        allocated: Resources,
        /// The most that they leave available on one node.
        max_available: Resources,
        /// Whether none of them can get an executor.
        is_deadlock: bool,
        /// The fewest applications to kill so that the container fits, newest first. Empty if that is all of them.
        kill_candidates: Vec<&'a Application>,
    },
    /// The container will fit when others end. `max_available` is that of the node that comes nearest.
    Full { resource: ResourceType, used: Resources, total: Resources, max_available: Resources },
}

struct PoolNode<'a> {
    node: &'a Node,
    /// Those whose ApplicationMaster is on this node, newest first.
    starved_applications: Vec<&'a Application>,
    /// The node's total, less those ApplicationMasters.
    attainable: Resources,
}

pub struct NodePool<'a> {
    entries: Vec<PoolNode<'a>>,
    calculator: ResourceCalculator,
}

impl<'a> NodePool<'a> {
    /// `starved_applications` are those that wait for `nodes`.
    pub fn new(
        nodes: impl IntoIterator<Item = &'a Node>,
        starved_applications: &[&'a Application],
        calculator: ResourceCalculator,
    ) -> Self {
        let mut by_address = HashMap::<&str, Vec<&Application>>::new();
        for application in starved_applications {
            let address = application.application_master_web_address.as_deref().unwrap_or_default();
            by_address.entry(address).or_default().push(application);
        }
        let to_entry = |node: &'a Node| {
            let mut starved_applications = by_address.remove(node.web_address.as_str()).unwrap_or_default();
            starved_applications.sort_by_key(|application| Reverse(application.id));
            let attainable = node.total() - starved_applications.iter().copied().map(get_allocated).sum();
            PoolNode { node, starved_applications, attainable }
        };
        Self { entries: nodes.into_iter().map(to_entry).collect(), calculator }
    }

    pub fn iter_nodes(&self) -> impl Iterator<Item = &'a Node> {
        self.entries.iter().map(|entry| entry.node)
    }

    /// The starved applications whose ApplicationMaster is on a node with `label`.
    pub fn iter_starved_applications(&self, label: &Label) -> impl Iterator<Item = &'a Application> {
        let entries = self.entries.iter().filter(move |entry| entry.node.label() == label);
        entries.flat_map(|entry| &entry.starved_applications).copied()
    }

    /// The nodes on which a container of `size` fits now.
    pub fn iter_fitting_nodes(&self, size: Resources) -> impl Iterator<Item = &'a Node> {
        self.iter_nodes().filter(move |node| self.calculator.fits_in(size, get_available(node)))
    }

    /// For a `size` that fits on no node now.
    pub fn find_shortage(&self, size: Resources) -> ResourceShortage<'a> {
        if let Some((resource, largest)) = self.find_limiting_resource(size, |entry| entry.node.total()) {
            return ResourceShortage::TooLarge { resource, largest };
        }
        if let Some((_, max_available)) = self.find_limiting_resource(size, |entry| entry.attainable) {
            return self.describe_starvation(size, max_available);
        }
        let (resource, max_available) = self
            .find_limiting_resource(size, |entry| get_available(entry.node))
            .unwrap_or((ResourceType::Memory, size));
        let (used, total) = (self.iter_nodes().map(Node::used).sum(), self.iter_nodes().map(Node::total).sum());
        ResourceShortage::Full { resource, used, total, max_available }
    }

    /// If `size` fits in no node's capacity, returns the resource that is short and the capacity that comes nearest.
    fn find_limiting_resource(
        &self,
        size: Resources,
        get_capacity: impl Fn(&PoolNode) -> Resources,
    ) -> Option<(ResourceType, Resources)> {
        let mut capacities: Vec<Resources> = self.entries.iter().map(get_capacity).collect();
        for resource in self.calculator.resource_types {
            let largest = capacities.iter().copied().max_by_key(|capacity| resource.get_amount(*capacity));
            capacities.retain(|capacity| resource.get_amount(size) <= resource.get_amount(*capacity).max(0));
            if capacities.is_empty() {
                return Some((*resource, largest.unwrap_or_default()));
            }
        }
        None
    }

    fn describe_starvation(&self, size: Resources, max_available: Resources) -> ResourceShortage<'a> {
        let starved = || self.entries.iter().flat_map(|entry| &entry.starved_applications).copied();
        let can_start = |size| self.entries.iter().any(|entry| self.calculator.fits_in(size, entry.attainable));
        let list_kill_candidates = |entry: &PoolNode<'a>| {
            let mut available = entry.attainable;
            let last_index = entry.starved_applications.iter().position(|application| {
                available = available + get_allocated(application);
                self.calculator.fits_in(size, available)
            })?;
            Some(entry.starved_applications[..=last_index].to_vec())
        };
        let count = starved().count();
        let kill_candidates = self.entries.iter().filter_map(list_kill_candidates).min_by_key(Vec::len);
        ResourceShortage::HeldByApplicationMasters {
            count,
            allocated: starved().map(get_allocated).sum(),
            max_available,
            is_deadlock: !starved().flat_map(Application::get_pending_containers).any(|(_, size, _)| can_start(size)),
            kill_candidates: kill_candidates.filter(|candidates| candidates.len() < count).unwrap_or_default(),
        }
    }
}

fn get_available(node: &Node) -> Resources {
    node.total() - node.used()
}
