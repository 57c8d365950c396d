//! Small clusters through Spot shortages, with the real planner and each agent's real state machine.
//!
//! The faults are restarts of agents, restarts and failovers of the coordinator, partitions, stale snapshots, and
//! names that pass between markets. Each instance has a separate clock.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;

use super::{
    resource_manager::SimulatedResourceManager,
    scheduler::{Container, Job, MASTER_SHARE, NodeSlot, Scheduler},
    *,
};
use crate::policy::ApplicationId;

const STEP_INTERVAL: Duration = Duration::from_secs(2);
const FAULTY_STEPS: u32 = 400;
const MAX_STEPS: u32 = 4000;
const HOST_COUNT: usize = 5;
const NODE_MB: i64 = 12288;
const NODE_MANAGER_UP: NodeManagerState = NodeManagerState::Up { run_id: None };

fn build_resources(memory_mb: i64) -> Resources {
    Resources { memory_mb, vcores: 1, gpus: 0 }
}

struct SimulatedInstance<'a> {
    id: String,
    is_on_demand: bool,
    is_task_node: bool,
    memory_mb: i64,
    machine: TestMachine<'a>,
    /// Its uptime at the simulation's start.
    clock_offset: Duration,
    partitioned_until: Duration,
    renewed_at: Duration,
}

#[derive(Default)]
struct SimulatedCoordinator {
    state: FallbackState,
    evictions: EvictionState,
    evicted_at: BTreeMap<ApplicationId, Duration>,
    /// The plan, and when its snapshot was taken.
    plan: Option<(FallbackPlan, Duration)>,
    /// A snapshot whose processing is delayed.
    stale_snapshot: Option<(FallbackSnapshot, Duration)>,
    clock_offset: Duration,
    down_until: Duration,
}

struct SimulatedCluster<'a> {
    rng: Rng,
    config: &'a TestConfig,
    now: Duration,
    /// The ResourceManager's view of each host name, which outlives its instance.
    host_views: Vec<SimulatedResourceManager>,
    instances: Vec<Option<SimulatedInstance<'a>>>,
    scheduler: Scheduler,
    coordinator: SimulatedCoordinator,
    unsafe_settings: Vec<UnsafeSetting>,
    job_count: u32,
    eviction_count: usize,
}

impl<'a> SimulatedCluster<'a> {
    fn new(rng: Rng, config: &'a TestConfig) -> Self {
        Self {
            rng,
            config,
            now: Duration::ZERO,
            host_views: (0..HOST_COUNT)
                .map(|_| SimulatedResourceManager {
                    is_active: true,
                    is_node_running: true,
                    ..SimulatedResourceManager::default()
                })
                .collect(),
            instances: (0..HOST_COUNT).map(|_| None).collect(),
            scheduler: Scheduler::default(),
            coordinator: SimulatedCoordinator::default(),
            unsafe_settings: Vec::new(),
            job_count: 0,
            eviction_count: 0,
        }
    }

    fn launch_instance(&mut self, host: usize, is_on_demand: bool, memory_mb: i64) {
        let mut facts = Facts::default();
        facts.record_value(Fact::Market, if is_on_demand { "on-demand" } else { "spot" }, FactSource::Metadata);
        self.scheduler.remove_node(host);
        self.instances[host] = Some(SimulatedInstance {
            id: format!("i-{}", self.rng.u64(..)),
            is_on_demand,
            is_task_node: host > 1,
            memory_mb,
            machine: LabelStateMachine::new(self.config, facts, PersistentState::default()),
            clock_offset: Duration::from_secs(self.rng.u64(100..100_000)),
            partitioned_until: Duration::ZERO,
            renewed_at: self.now,
        });
        self.step_agent(host, true);
    }

    fn submit_job(&mut self, master_mb: i64, executor_mb: i64) {
        self.job_count += 1;
        let (max_executors, remaining_work) = (self.rng.usize(1..6), self.rng.usize(5..300));
        let id = ApplicationId::new(1, self.job_count);
        self.scheduler.jobs.push(Job { id, master_mb, executor_mb, max_executors, remaining_work, ..Job::default() });
    }

    fn inject_fault(&mut self) {
        let (host, spot_host) = (self.rng.usize(..HOST_COUNT), self.rng.usize(2..HOST_COUNT));
        let until = self.now + Duration::from_secs(self.rng.u64(..100));
        match (self.rng.u8(..120), &mut self.instances[host]) {
            (0..4, _) => {
                let executor_mb = *self.rng.choice(&[1024, 3072, 5120]).unwrap();
                self.submit_job(2432, executor_mb);
            }
            (4..7, _) => {
                self.scheduler.remove_node(spot_host);
                self.instances[spot_host] = None;
            }
            (7, _) => {
                let (is_on_demand, memory_mb) = (self.rng.u8(..3) == 0, *self.rng.choice(&[4096, NODE_MB]).unwrap());
                self.launch_instance(spot_host, is_on_demand, memory_mb);
            }
            (8, _) => {
                let clock_offset = Duration::from_secs(self.rng.u64(..100_000));
                self.coordinator =
                    SimulatedCoordinator { clock_offset, down_until: until, ..SimulatedCoordinator::default() };
            }
            (9, _) => {
                self.coordinator.state.forget_leases();
                (self.coordinator.plan, self.coordinator.down_until) = (None, until);
            }
            (10..12, Some(instance)) => instance.partitioned_until = until,
            (12..14, Some(instance)) => {
                let (facts, persistent) = (instance.machine.facts().clone(), instance.machine.persistent().clone());
                instance.machine = LabelStateMachine::new(self.config, facts, persistent);
            }
            (14..24, _) if self.coordinator.stale_snapshot.is_none() => {
                self.coordinator.stale_snapshot = Some((self.take_snapshot(), self.now));
            }
            _ => {}
        }
    }

    fn take_snapshot(&self) -> FallbackSnapshot {
        let to_node = |(host, instance): (usize, &Option<SimulatedInstance>)| {
            let instance = instance.as_ref()?;
            let assignment = instance.machine.assignment();
            let is_reachable = instance.machine.get_lease_label().is_some() && self.now >= instance.partitioned_until;
            Some(FallbackNode {
                host: host.to_string(),
                observed_label: self.host_views[host].label.clone(),
                decided_label: assignment.decided_label()?.clone(),
                is_available: true,
                has_master: self.scheduler.has_master(host),
                total: build_resources(instance.memory_mb),
                used: build_resources(self.scheduler.get_used_mb(host)),
                holder: is_reachable.then(|| LeaseHolder {
                    instance_id: Some(instance.id.clone()),
                    is_task_node: instance.is_task_node,
                    grant: assignment.lease().map(|lease| lease.grant.clone()),
                }),
            })
        };
        let to_application = |job: &Job| {
            let (size, missing_count) =
                (build_resources(job.master_mb), (job.max_executors - job.executors.len()) as i64);
            let request = (job.master.is_some() && missing_count > 0)
                .then_some((build_resources(job.executor_mb), missing_count));
            FallbackApplication {
                queue: String::new(),
                user: String::new(),
                id: job.id,
                master: match &job.master {
                    Some(master) => ApplicationMaster::Running { host: master.host.to_string(), size },
                    None => ApplicationMaster::Waiting { size, share: MASTER_SHARE },
                },
                executor_count: job.executors.len() as i64,
                requests: Vec::from_iter(request),
                queue_limit: 1.0,
            }
        };
        FallbackSnapshot {
            settings: FallbackSettings {
                master_label: parse_label("CORE"),
                executor_label: parse_label("TASK"),
                fallback_after: Duration::from_secs(20),
                fallback_below: 0.5,
            },
            nodes: self.instances.iter().enumerate().filter_map(to_node).collect(),
            applications: self.scheduler.jobs.iter().map(to_application).collect(),
            requested_spot_memory_mb: 0,
            counts_only_memory: true,
            unsafe_settings: self.unsafe_settings.clone(),
        }
    }

    fn step_coordinator(&mut self) {
        let is_stalled = self.coordinator.stale_snapshot.is_some() && self.rng.u8(..4) > 0;
        if self.now < self.coordinator.down_until || is_stalled {
            return;
        }
        let (snapshot, taken_at) =
            self.coordinator.stale_snapshot.take().unwrap_or_else(|| (self.take_snapshot(), self.now));
        let uptime = self.now + self.coordinator.clock_offset;
        let plan = plan_fallback(&snapshot, &mut self.coordinator.state, uptime);
        if self.coordinator.evictions.start_if_due(&plan.blocked_masters, uptime) {
            let candidates = self.list_eviction_candidates();
            let evictions =
                plan_evictions(&snapshot, &plan.blocked_masters, candidates, &mut self.coordinator.evictions, uptime);
            evictions.iter().for_each(|executor| self.evict_executor(executor));
        }
        self.coordinator.plan = Some((plan, taken_at));
    }

    fn list_eviction_candidates(&self) -> Vec<EvictionCandidate> {
        let to_candidate = |job: &Job, executor: &Container| {
            let instance = self.instances[executor.host].as_ref()?;
            instance.machine.persistent().lease_periods.contains(executor.allocated_at + instance.clock_offset).then(
                || EvictionCandidate {
                    id: executor.id.to_string(),
                    application_id: job.id,
                    host: executor.host.to_string(),
                    size: build_resources(job.executor_mb),
                    age: self.now - executor.allocated_at,
                },
            )
        };
        let jobs = self.scheduler.jobs.iter();
        jobs.flat_map(|job| job.executors.iter().filter_map(|executor| to_candidate(job, executor))).collect()
    }

    fn evict_executor(&mut self, executor: &EvictionCandidate) {
        let previous = self.coordinator.evicted_at.insert(executor.application_id, self.now);
        assert!(
            previous.is_none_or(|time| time == self.now || (self.now - time).as_secs() >= 3600),
            "a second eviction in an hour"
        );
        assert!(
            self.instances[executor.host.parse::<usize>().unwrap()].as_ref().unwrap().is_on_demand,
            "an eviction from Spot"
        );
        self.scheduler
            .jobs
            .iter_mut()
            .for_each(|job| job.executors.retain(|container| container.id.to_string() != executor.id));
        self.eviction_count += 1;
    }

    /// One poll of the coordinator, and one check of the label.
    fn step_agent(&mut self, host: usize, is_joining: bool) {
        let Some(instance) = &mut self.instances[host] else { return };
        let machine = &mut instance.machine;
        machine.handle_event(LabelEvent::Tick(self.now + instance.clock_offset));
        let is_connected = self.now >= instance.partitioned_until && self.now >= self.coordinator.down_until;
        if let Some((plan, taken_at)) = self.coordinator.plan.as_ref().filter(|_| is_connected) {
            let has_lease = machine.assignment().lease().is_some();
            match plan
                .get_offer(&host.to_string())
                .resolve_update(Some(&instance.id), is_joining && instance.is_task_node)
            {
                LeaseUpdate::Keep => {}
                LeaseUpdate::End => _ = machine.handle_event(LabelEvent::LeaseEnded),
                LeaseUpdate::Grant(grant) if !has_lease && !grant.allows_master && self.scheduler.has_master(host) => {}
                LeaseUpdate::Grant(grant) => {
                    let expires_at = *taken_at + instance.clock_offset + LEASE_TTL;
                    machine.handle_event(LabelEvent::LeaseGranted(Lease { grant, started_at: self.now, expires_at }));
                    instance.renewed_at = self.now;
                }
            }
        }
        assert!(self.host_views[host].run_check(machine, NODE_MANAGER_UP, false));
    }

    fn advance_cluster(&mut self) {
        self.now += STEP_INTERVAL;
        self.step_coordinator();
        let to_slot = |(instance, view): (&Option<SimulatedInstance>, &SimulatedResourceManager)| {
            Some((view.label.clone(), instance.as_ref()?.memory_mb))
        };
        // The scheduler runs between the plan and the writes, and again after them.
        for _ in 0..2 {
            let nodes: Vec<NodeSlot> = self.instances.iter().zip(&self.host_views).map(to_slot).collect();
            self.scheduler.run_step(&nodes, self.now);
            (0..HOST_COUNT).for_each(|host| self.step_agent(host, false));
        }
        for (host, instance) in self.instances.iter().enumerate() {
            let Some(instance) = instance else { continue };
            let (has_master, has_executor_label) =
                (self.scheduler.has_master(host), self.host_views[host].label == parse_label("TASK"));
            assert!(instance.is_on_demand || (has_executor_label && !has_master), "Spot takes masters");
            assert!(!(has_master && has_executor_label) || self.unsafe_settings.is_empty(), "a master is relabelled");
            let is_renewed = self.now - instance.renewed_at < LEASE_TTL;
            assert!(!(instance.is_on_demand && has_executor_label) || is_renewed, "a lease outlives its renewal");
        }
    }

    /// With no further fault, every job ends, and then every node returns to its decided label permanently.
    fn finish_jobs(&mut self, mut check: impl FnMut(&Self)) {
        for _ in 0..MAX_STEPS {
            if self.scheduler.jobs.is_empty() {
                break;
            }
            self.advance_cluster();
            check(self);
        }
        assert!(self.scheduler.jobs.is_empty(), "a stall: {:?} {:?}", self.scheduler.jobs, self.coordinator.plan);
        (0..100).for_each(|_| self.advance_cluster());
        let write_count = self.count_writes();
        (0..100).for_each(|_| self.advance_cluster());
        assert_eq!(self.count_writes(), write_count, "an idle cluster is written to");
        assert!(self.instances.iter().flatten().all(|instance| instance.machine.assignment().lease().is_none()));
    }

    fn count_writes(&self) -> usize {
        self.host_views.iter().map(|view| view.write_count).sum()
    }
}

fn build_config() -> TestConfig {
    TestConfig::new(LabelPolicy::default(), "TASK", "CORE")
}

#[test]
fn every_job_ends_under_any_order_of_faults() {
    let (config, eviction_count) = (build_config(), std::cell::Cell::new(0));
    run_for_each_seed(150, |rng| {
        let mut cluster = SimulatedCluster::new(rng, &config);
        cluster.unsafe_settings.extend(cluster.rng.bool().then_some(UnsafeSetting::Recovery));
        for host in 0..cluster.rng.usize(1..=2) {
            cluster.launch_instance(host, true, NODE_MB);
        }
        for _ in 0..FAULTY_STEPS {
            cluster.inject_fault();
            cluster.advance_cluster();
        }
        // With recovery, or after a lost lease has admitted a master beyond the share, only Spot can end every job.
        cluster.launch_instance(2, false, 3 * NODE_MB);
        cluster.finish_jobs(|_| {});
        eviction_count.set(eviction_count.get() + cluster.eviction_count);
    });
    assert!(eviction_count.get() > 0, "no run reached an eviction");
}

#[test]
fn masters_stay_within_their_share_on_one_node_with_no_spot() {
    let config = build_config();
    run_for_each_seed(100, |rng| {
        let mut cluster = SimulatedCluster::new(rng, &config);
        cluster.launch_instance(0, true, NODE_MB);
        for _ in 0..10 {
            let master_mb = *cluster.rng.choice(&[2432, 2432, 6144]).unwrap();
            let executor_mb = *cluster.rng.choice(&[1024, 3072, 5120]).unwrap();
            cluster.submit_job(master_mb, executor_mb);
        }
        cluster.finish_jobs(|cluster| {
            let running = cluster.scheduler.jobs.iter().filter(|job| job.master.is_some());
            assert!(running.map(|job| job.master_mb).sum::<i64>() <= NODE_MB / 2, "{:?}", cluster.scheduler.jobs);
        });
        // Creating the labels, the first label, and at most one lease for each job.
        assert!(cluster.count_writes() <= 2 + 2 * 10, "{} writes", cluster.count_writes());
    });
}
