//! A model of the capacity scheduler with one queue, including what it does when a master's node changes label.

use std::time::Duration;

use super::*;
use crate::policy::ApplicationId;

pub const MASTER_SHARE: f64 = 0.5;

#[derive(Clone, Debug)]
pub struct Container {
    pub id: u32,
    pub host: usize,
    pub allocated_at: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub id: ApplicationId,
    pub master_mb: i64,
    pub executor_mb: i64,
    pub max_executors: usize,
    /// In executor-steps.
    pub remaining_work: usize,
    pub is_activated: bool,
    pub master: Option<Container>,
    pub executors: Vec<Container>,
}

/// A node's label and size, or `None` while the host has no node.
pub type NodeSlot = Option<(Label, i64)>;

#[derive(Debug, Default)]
pub struct Scheduler {
    pub jobs: Vec<Job>,
    container_count: u32,
}

impl Scheduler {
    pub fn get_used_mb(&self, host: usize) -> i64 {
        let count =
            |containers: &[Container]| containers.iter().filter(|container| container.host == host).count() as i64;
        self.jobs
            .iter()
            .map(|job| count(job.master.as_slice()) * job.master_mb + count(&job.executors) * job.executor_mb)
            .sum()
    }

    pub fn has_master(&self, host: usize) -> bool {
        self.jobs.iter().any(|job| job.master.as_ref().is_some_and(|master| master.host == host))
    }

    pub fn remove_node(&mut self, host: usize) {
        self.jobs.retain(|job| job.master.as_ref().is_none_or(|master| master.host != host));
        self.jobs.iter_mut().for_each(|job| job.executors.retain(|executor| executor.host != host));
    }

    /// One round of heartbeats, and one step of work.
    pub fn run_step(&mut self, nodes: &[NodeSlot], now: Duration) {
        self.jobs
            .iter_mut()
            .for_each(|job| job.remaining_work = job.remaining_work.saturating_sub(job.executors.len()));
        self.jobs.retain(|job| job.remaining_work > 0);
        self.activate_jobs(nodes);
        for index in 0..self.jobs.len() {
            let job = self.jobs[index].clone();
            if job.is_activated && job.master.is_none() {
                self.jobs[index].master = self.allocate_container(nodes, "CORE", job.master_mb, now);
            } else if job.master.is_some() && job.executors.len() < job.max_executors {
                let executor = self.allocate_container(nodes, "TASK", job.executor_mb, now);
                self.jobs[index].executors.extend(executor);
            }
        }
    }

    /// A master counts under its node's present label, and with none under `CORE` one job passes whatever the share.
    fn activate_jobs(&mut self, nodes: &[NodeSlot]) {
        let get_core_mb =
            |node: &NodeSlot| node.as_ref().filter(|(label, _)| label.as_str() == "CORE").map_or(0, |node| node.1);
        let limit_mb = MASTER_SHARE * nodes.iter().map(get_core_mb).sum::<i64>() as f64;
        let is_under_core = |job: &&Job| {
            job.is_activated && job.master.as_ref().is_none_or(|master| get_core_mb(&nodes[master.host]) > 0)
        };
        let mut used_mb: i64 = self.jobs.iter().filter(is_under_core).map(|job| job.master_mb).sum();
        for job in self.jobs.iter_mut().filter(|job| !job.is_activated) {
            job.is_activated = used_mb == 0 || (used_mb + job.master_mb) as f64 <= limit_mb;
            used_mb += i64::from(job.is_activated) * job.master_mb;
        }
    }

    fn allocate_container(
        &mut self,
        nodes: &[NodeSlot],
        label: &str,
        memory_mb: i64,
        now: Duration,
    ) -> Option<Container> {
        self.container_count += 1;
        // Heartbeats arrive in no fixed order.
        let mut hosts = (0..nodes.len()).map(|offset| (offset + self.container_count as usize) % nodes.len());
        let host = hosts.find(|&host| {
            nodes[host]
                .as_ref()
                .is_some_and(|node| node.0.as_str() == label && self.get_used_mb(host) + memory_mb <= node.1)
        })?;
        Some(Container { id: self.container_count, host, allocated_at: now })
    }
}
