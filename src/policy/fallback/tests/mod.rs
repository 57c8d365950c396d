//! `plan_fallback` on constructed snapshots.

mod eviction;

use super::*;
use crate::policy::{ApplicationId, Label, Resources};

const FALLBACK_AFTER: u64 = 300;
const NODE_MB: i64 = 12288;
const MASTER_MB: i64 = 2432;

fn parse_label(name: &str) -> Label {
    name.parse().unwrap()
}

fn build_resources(memory_mb: i64) -> Resources {
    Resources { memory_mb, vcores: 1, gpus: 0 }
}

struct Fixture {
    snapshot: FallbackSnapshot,
    state: FallbackState,
    now: Duration,
}

impl Fixture {
    /// On-demand core nodes with these hosts, and a master on the first.
    fn new(hosts: &[&str]) -> Self {
        let settings = FallbackSettings {
            master_label: parse_label("CORE"),
            executor_label: parse_label("TASK"),
            fallback_after: Duration::from_secs(FALLBACK_AFTER),
            fallback_below: 0.5,
        };
        let snapshot = FallbackSnapshot {
            settings,
            nodes: Vec::new(),
            applications: Vec::new(),
            requested_spot_memory_mb: 0,
            counts_only_memory: true,
            unsafe_settings: Vec::new(),
        };
        let mut fixture = Self { snapshot, state: FallbackState::default(), now: Duration::ZERO };
        for host in hosts {
            fixture.add_node(host, "CORE", NODE_MB).holder = Some(LeaseHolder::default());
        }
        fixture.start_master(hosts[0]);
        fixture
    }

    fn add_node(&mut self, host: &str, name: &str, memory_mb: i64) -> &mut FallbackNode {
        self.snapshot.nodes.push_mut(FallbackNode {
            host: host.to_owned(),
            observed_label: parse_label(name),
            decided_label: parse_label(name),
            is_available: true,
            total: Resources { memory_mb, vcores: 4, gpus: 0 },
            ..FallbackNode::default()
        })
    }

    fn add_full_spot_node(&mut self, host: &str, memory_mb: i64) {
        self.add_node(host, "TASK", memory_mb).used = build_resources(memory_mb);
    }

    fn get_node(&mut self, host: &str) -> &mut FallbackNode {
        self.snapshot.nodes.iter_mut().find(|node| node.host == host).unwrap()
    }

    fn add_application(&mut self, master: ApplicationMaster) {
        let id = ApplicationId::new(1, self.snapshot.applications.len() as u32);
        let (queue, user) = ("root.default".to_owned(), "hadoop".to_owned());
        let application =
            FallbackApplication { id, queue, user, master, executor_count: 0, requests: Vec::new(), queue_limit: 1.0 };
        self.snapshot.applications.push(application);
    }

    fn start_master(&mut self, host: &str) {
        let node = self.get_node(host);
        (node.has_master, node.used) = (true, node.used + build_resources(MASTER_MB));
        self.add_application(ApplicationMaster::Running { host: host.to_owned(), size: build_resources(MASTER_MB) });
    }

    fn submit_master(&mut self, memory_mb: i64) {
        self.add_application(ApplicationMaster::Waiting { size: build_resources(memory_mb), share: 0.5 });
    }

    fn request_executors(&mut self, size: Resources, count: i64) {
        self.snapshot.applications[0].requests = Vec::from_iter((count > 0).then_some((size, count)));
    }

    /// Plans now and each second for `seconds`, with agents that apply each decision at once.
    fn run_for(&mut self, seconds: u64) -> FallbackPlan {
        let end = self.now + Duration::from_secs(seconds);
        loop {
            let plan = plan_fallback(&self.snapshot, &mut self.state, self.now);
            for (host, decision) in &plan.decisions {
                let node = self.get_node(host);
                node.observed_label = parse_label(if decision.grant.is_some() { "TASK" } else { "CORE" });
                node.holder.as_mut().unwrap().grant = decision.grant.clone();
            }
            if self.now == end {
                return plan;
            }
            self.now += Duration::from_secs(1);
        }
    }

    #[track_caller]
    fn assert_leased_after(&mut self, seconds: u64, expected: &[&str]) {
        let plan = self.run_for(seconds);
        let leased = plan.decisions.iter().filter(|(_, decision)| decision.grant.is_some());
        assert_eq!(leased.map(|(host, _)| host).collect::<Vec<_>>(), expected);
    }
}

/// A shortage in which one executor has waited, so that the last of `hosts` has a lease.
fn start_shortage(hosts: &[&str]) -> Fixture {
    let mut fixture = Fixture::new(hosts);
    fixture.request_executors(build_resources(4096), 1);
    fixture.assert_leased_after(FALLBACK_AFTER, &hosts[hosts.len() - 1..]);
    fixture
}

#[test]
fn only_as_many_nodes_as_the_executors_need_get_a_lease_after_fallback_after() {
    let mut fixture = Fixture::new(&["a", "b", "c", "d"]);
    fixture.request_executors(build_resources(4096), 4);
    fixture.assert_leased_after(FALLBACK_AFTER - 1, &[]);
    fixture.assert_leased_after(1, &["b", "c"]);
    fixture.assert_leased_after(600, &["b", "c"]);
}

#[test]
fn fallback_after_elapses_once_in_a_shortage() {
    let mut fixture = start_shortage(&["a", "b"]);
    fixture.request_executors(build_resources(4096), 0);
    fixture.assert_leased_after(59, &["b"]);
    fixture.assert_leased_after(1, &[]);
    fixture.request_executors(build_resources(4096), 1);
    fixture.assert_leased_after(0, &["b"]);
}

#[test]
fn full_spot_is_no_shortage() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.add_full_spot_node("s", 8192);
    fixture.request_executors(build_resources(4096), 100);
    fixture.assert_leased_after(2 * FALLBACK_AFTER, &[]);
}

#[test]
fn spot_below_half_of_its_peak_is_a_shortage_for_as_long_as_executors_wait() {
    let mut fixture = Fixture::new(&["a", "b"]);
    ["s", "t", "u"].into_iter().for_each(|host| fixture.add_full_spot_node(host, 8192));
    fixture.request_executors(build_resources(4096), 100);
    fixture.run_for(10);
    fixture.snapshot.nodes.pop();
    fixture.assert_leased_after(2 * FALLBACK_AFTER, &[]);
    fixture.snapshot.nodes.pop();
    fixture.assert_leased_after(FALLBACK_AFTER, &["b"]);
    fixture.assert_leased_after(7200, &["b"]);
}

#[test]
fn a_peak_from_over_an_hour_before_the_wait_is_ignored() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.add_full_spot_node("s", 8192);
    fixture.add_full_spot_node("t", 65536);
    fixture.run_for(0);
    fixture.snapshot.nodes.pop();
    fixture.run_for(3601);
    fixture.request_executors(build_resources(4096), 100);
    fixture.assert_leased_after(2 * FALLBACK_AFTER, &[]);
}

#[test]
fn spot_below_half_of_the_requested_amount_is_a_shortage() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.add_full_spot_node("s", 6144);
    fixture.snapshot.requested_spot_memory_mb = 3 * 6144;
    fixture.request_executors(build_resources(4096), 1);
    fixture.assert_leased_after(FALLBACK_AFTER, &["b"]);
}

#[test]
fn an_oversized_request_gives_no_lease_to_requests_that_fit_spot() {
    let mut fixture = Fixture::new(&["a", "b", "c"]);
    fixture.add_full_spot_node("s", 6144);
    fixture.snapshot.applications[0].requests = vec![(build_resources(NODE_MB), 1), (build_resources(1024), 100)];
    fixture.assert_leased_after(2 * FALLBACK_AFTER, &["b"]);
}

#[test]
fn the_wait_starts_when_a_node_with_executors_becomes_unavailable() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.add_full_spot_node("s", 8192);
    fixture.get_node("s").is_available = false;
    fixture.assert_leased_after(FALLBACK_AFTER, &[]);
    fixture.request_executors(build_resources(4096), 1);
    fixture.assert_leased_after(0, &["b"]);
}

#[test]
fn a_task_node_takes_executors_after_30_seconds_beside_full_spot() {
    let mut fixture = Fixture::new(&["a", "b", "c"]);
    fixture.get_node("c").holder.as_mut().unwrap().is_task_node = true;
    fixture.add_full_spot_node("s", 8192);
    fixture.request_executors(build_resources(4096), 100);
    fixture.assert_leased_after(29, &[]);
    fixture.assert_leased_after(1, &["c"]);
}

#[test]
fn a_task_node_is_offered_a_lease_before_it_joins_only_in_a_shortage() {
    let mut fixture = Fixture::new(&["a"]);
    fixture.request_executors(build_resources(4096), 100);
    assert_eq!(fixture.run_for(FALLBACK_AFTER - 1).joining_grant, None);
    assert_eq!(fixture.run_for(1).joining_grant.unwrap().reason, LeaseReason::TaskNode);
}

#[test]
fn vcores_and_gpus_must_fit_only_where_the_scheduler_counts_them() {
    for size in [Resources { vcores: 5, ..build_resources(1024) }, Resources { gpus: 1, ..build_resources(1024) }] {
        let mut fixture = Fixture::new(&["a", "b"]);
        fixture.snapshot.counts_only_memory = false;
        fixture.request_executors(size, 1);
        fixture.assert_leased_after(FALLBACK_AFTER, &[]);
        fixture.snapshot.counts_only_memory = true;
        fixture.assert_leased_after(0, &["b"]);
    }
}

#[test]
fn executors_that_wait_beside_free_spot_memory_cause_no_lease() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.get_node("b").holder.as_mut().unwrap().is_task_node = true;
    fixture.add_node("s", "TASK", 8192);
    fixture.snapshot.requested_spot_memory_mb = 10 * 8192;
    fixture.request_executors(build_resources(4096), 100);
    fixture.assert_leased_after(2 * FALLBACK_AFTER, &[]);
}

#[test]
fn an_executor_above_its_queues_limit_causes_no_lease() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.request_executors(build_resources(4096), 1);
    fixture.snapshot.applications[0].queue_limit = 0.25;
    fixture.assert_leased_after(2 * FALLBACK_AFTER, &[]);
}

#[test]
fn a_masters_node_gets_no_lease_under_an_unsafe_setting() {
    for setting in [UnsafeSetting::Recovery, UnsafeSetting::Preemption, UnsafeSetting::AsyncScheduling] {
        let mut fixture = start_shortage(&["a"]);
        fixture.snapshot.unsafe_settings.push(setting);
        fixture.assert_leased_after(0, &[]);
        fixture.assert_leased_after(FALLBACK_AFTER, &[]);
    }
}

#[test]
fn no_node_gets_a_lease_under_asynchronous_scheduling() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.snapshot.unsafe_settings.push(UnsafeSetting::AsyncScheduling);
    fixture.request_executors(build_resources(4096), 1);
    fixture.assert_leased_after(FALLBACK_AFTER, &[]);
}

#[test]
fn a_masters_node_gets_no_lease_for_an_application_that_has_an_executor() {
    let mut fixture = Fixture::new(&["a"]);
    fixture.get_node("a").used = build_resources(MASTER_MB + 4096);
    fixture.snapshot.applications[0].executor_count = 1;
    fixture.request_executors(build_resources(4096), 1);
    fixture.assert_leased_after(2 * FALLBACK_AFTER, &[]);
}

#[test]
fn only_one_masters_node_has_a_lease_at_a_time() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.start_master("b");
    fixture.request_executors(build_resources(4096), 100);
    fixture.assert_leased_after(FALLBACK_AFTER, &["a"]);
    fixture.get_node("a").used = build_resources(NODE_MB);
    fixture.snapshot.applications[1].requests = vec![(build_resources(4096), 1)];
    fixture.assert_leased_after(30, &["a"]);
}

#[test]
fn a_lease_ends_if_a_master_has_started_on_its_node() {
    let mut fixture = start_shortage(&["a", "b"]);
    fixture.snapshot.unsafe_settings.push(UnsafeSetting::Recovery);
    fixture.start_master("b");
    fixture.assert_leased_after(0, &[]);
}

#[test]
fn a_master_within_the_share_ends_a_last_resort_lease() {
    let mut fixture = start_shortage(&["a"]);
    fixture.submit_master(MASTER_MB);
    fixture.assert_leased_after(0, &[]);
}

#[test]
fn a_last_resort_lease_is_held_while_the_oldest_waiting_master_is_beyond_the_share() {
    let mut fixture = start_shortage(&["a"]);
    fixture.submit_master(6144);
    fixture.submit_master(MASTER_MB);
    fixture.request_executors(build_resources(4096), 0);
    fixture.assert_leased_after(600, &["a"]);
    fixture.snapshot.applications.remove(0);
    fixture.assert_leased_after(0, &[]);
}

#[test]
fn a_master_that_fits_no_node_does_not_block_later_ones() {
    let mut fixture = start_shortage(&["a"]);
    fixture.submit_master(2 * NODE_MB);
    fixture.submit_master(MASTER_MB);
    fixture.assert_leased_after(0, &[]);
}

#[test]
fn a_waiting_master_ends_only_the_leases_that_its_share_needs() {
    let mut fixture = Fixture::new(&["a", "b", "c", "d"]);
    fixture.request_executors(build_resources(4096), 100);
    fixture.assert_leased_after(FALLBACK_AFTER, &["b", "c", "d"]);
    fixture.submit_master(6144);
    fixture.assert_leased_after(5, &["c", "d"]);
}

#[test]
fn a_master_that_a_queue_limit_holds_does_not_stop_the_fallback() {
    let mut fixture = start_shortage(&["a", "b"]);
    fixture.submit_master(MASTER_MB);
    fixture.assert_leased_after(12, &[]);
    fixture.assert_leased_after(10, &["b"]);
    fixture.assert_leased_after(600, &["b"]);
}

#[test]
fn a_backlog_behind_one_limit_delays_the_fallback_once() {
    let mut fixture = start_shortage(&["a", "b"]);
    fixture.start_master("a");
    fixture.snapshot.applications[1].queue = "root.other".to_owned();
    (0..100).for_each(|_| fixture.submit_master(MASTER_MB));
    fixture.assert_leased_after(22, &["b"]);
    fixture.snapshot.applications.remove(1);
    fixture.assert_leased_after(12, &["b"]);
}

#[test]
fn a_lease_that_fits_no_waiting_executor_does_not_block_a_larger_node() {
    let mut fixture = start_shortage(&["a"]);
    fixture.add_node("b", "CORE", 4 * NODE_MB).holder = Some(LeaseHolder::default());
    fixture.start_master("b");
    fixture.snapshot.applications.remove(0);
    let node = fixture.get_node("a");
    (node.has_master, node.used) = (false, Resources::default());
    fixture.request_executors(build_resources(2 * NODE_MB), 1);
    fixture.assert_leased_after(62, &["b"]);
}

#[test]
fn a_last_resort_lease_allows_no_master_under_recovery() {
    for (unsafe_settings, expected) in [(vec![], true), (vec![UnsafeSetting::Recovery], false)] {
        let mut fixture = Fixture::new(&["a", "b"]);
        fixture.get_node("a").is_available = false;
        fixture.snapshot.unsafe_settings = unsafe_settings;
        fixture.request_executors(build_resources(4096), 1);
        let grant = fixture.run_for(FALLBACK_AFTER).get_offer("b").lease.unwrap();
        assert_eq!((grant.is_last_resort, grant.allows_master), (true, expected));
    }
}

#[test]
fn leases_end_as_soon_as_spot_is_back() {
    let mut fixture = start_shortage(&["a", "b"]);
    fixture.add_full_spot_node("s", 8192);
    fixture.assert_leased_after(0, &[]);
}

#[test]
fn a_new_coordinator_continues_a_shortage_of_too_little_spot() {
    let mut fixture = Fixture::new(&["a", "b"]);
    fixture.add_full_spot_node("s", 8192);
    fixture.add_full_spot_node("t", 65536);
    fixture.request_executors(build_resources(4096), 100);
    fixture.run_for(0);
    fixture.snapshot.nodes.pop();
    fixture.assert_leased_after(FALLBACK_AFTER, &["b"]);
    (fixture.state, fixture.now) = Default::default();
    fixture.assert_leased_after(0, &["b"]);
    fixture.assert_leased_after(7200, &["b"]);
}
