//! Polls each node's agent, and decides whether the node is reachable.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep};

use super::SharedCoordinator;
use crate::{
    cluster::{AgentDirectory, AgentRecord, ProbeResult, Reachability, StatusClient},
    policy::Label,
    util::{net::dns, retry},
    yarn::Node,
};

const UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Well below a service's default limit of 1,024 file descriptors.
const MAX_CONCURRENT_PROBES: usize = 256;
/// How often due agents are collected, and so the resolution of every interval here.
const SCAN_INTERVAL: Duration = Duration::from_millis(250);
const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// Departed nodes are retained to report the market of a finished application's ApplicationMaster.
const MAX_DEPARTED_NODES: usize = 5000;

struct TrackedAgent {
    record: AgentRecord,
    node_manager_port: u16,
    observed_label: Label,
    address: Option<IpAddr>,
    /// `None` while a probe is in flight.
    due_at: Option<Instant>,
    /// When the request behind `record.status` was sent.
    status_requested_at: Instant,
    /// Whether it has been probed since it registered, and since this coordinator became active.
    is_current: bool,
    failing_since: Option<Instant>,
    departed_at: Option<Instant>,
}

#[derive(Default)]
pub struct AgentTracker {
    agents: HashMap<String, TrackedAgent>,
    /// Zero while nothing is to be polled.
    status_port: u16,
    poll_interval: Duration,
}

struct AgentProbe {
    host: String,
    address: Option<IpAddr>,
    node_manager_port: u16,
    status_port: u16,
    started_at: Instant,
}

impl AgentTracker {
    pub fn update_nodes(&mut self, nodes: &[Node], status_port: u16, poll_interval: Duration) {
        let now = Instant::now();
        (self.status_port, self.poll_interval) = (status_port, poll_interval);
        if status_port == 0 {
            return self.agents.clear();
        }
        for node in nodes {
            let agent = self.agents.entry(node.id.host.clone()).or_insert_with(|| TrackedAgent::new(node, now));
            if agent.departed_at.is_some() {
                *agent = TrackedAgent::new(node, now);
            }
            // A label change implies a new lease or new rules, so the status is refreshed immediately.
            if agent.observed_label != *node.label() || !agent.is_current {
                agent.due_at = agent.due_at.and(Some(now));
            }
            (agent.observed_label, agent.node_manager_port) = (node.label().clone(), node.id.port);
        }
        let hosts: HashSet<&str> = nodes.iter().map(|node| node.id.host.as_str()).collect();
        let departed = self.agents.iter_mut().filter(|(host, _)| !hosts.contains(host.as_str()));
        let mut departure_times: Vec<Instant> =
            departed.map(|(_, agent)| *agent.departed_at.get_or_insert(now)).collect();
        if let Some(excess) = departure_times.len().checked_sub(MAX_DEPARTED_NODES + 1) {
            let cutoff = *departure_times.select_nth_unstable(excess).1;
            self.agents.retain(|_, agent| agent.departed_at.is_none_or(|time| time > cutoff));
        }
    }

    /// Stops polling. Each agent's record is ignored until its next probe.
    pub fn suspend_polling(&mut self) {
        self.status_port = 0;
        self.agents.values_mut().for_each(|agent| agent.is_current = false);
    }

    pub fn is_current(&self) -> bool {
        self.iter_present().all(|agent| agent.is_current)
    }

    /// Whether no node responds, in which case none is reported as unreachable.
    pub fn is_isolated(&self) -> bool {
        self.iter_present().next().is_some() && self.iter_present().all(|agent| agent.failing_since.is_some())
    }

    fn iter_present(&self) -> impl Iterator<Item = &TrackedAgent> {
        self.agents.values().filter(|agent| agent.departed_at.is_none())
    }

    pub fn iter_records(&self) -> impl Iterator<Item = (&String, &AgentRecord)> {
        let is_known = |agent: &TrackedAgent| agent.is_current || agent.departed_at.is_some();
        self.agents.iter().filter(move |(_, agent)| is_known(agent)).map(|(host, agent)| (host, &agent.record))
    }

    /// The current records of the nodes that have not departed.
    pub fn to_directory(&self) -> AgentDirectory {
        let present = self.agents.iter().filter(|(_, agent)| agent.is_current && agent.departed_at.is_none());
        AgentDirectory::new(present.map(|(host, agent)| (host.clone(), agent.record.clone())).collect())
    }

    pub fn has_lease_history(&self) -> bool {
        self.iter_present()
            .filter_map(|agent| agent.record.status.as_ref())
            .any(|status| !status.lease_periods.is_empty())
    }

    /// Whether `host` may have had the executor label `age` ago. Uses durations, since the two clocks are independent.
    pub fn was_leased(&self, host: &str, age: Duration) -> bool {
        let is_in_lease_period = |agent: &TrackedAgent| {
            let status = agent.record.status.as_ref()?;
            let uptime = status.uptime?.checked_add(agent.status_requested_at.elapsed())?.checked_sub(age)?;
            Some(status.lease_periods.contains(uptime))
        };
        self.agents.get(host).and_then(is_in_lease_period).unwrap_or_default()
    }

    fn take_due_probes(&mut self, max_count: usize, now: Instant) -> Vec<AgentProbe> {
        let status_port = self.status_port;
        let is_due = |agent: &TrackedAgent| agent.departed_at.is_none() && agent.due_at.is_some_and(|time| time <= now);
        let mut due_agents: Vec<_> =
            self.agents.iter_mut().filter(|(_, agent)| status_port != 0 && is_due(agent)).collect();
        due_agents.sort_by_key(|(_, agent)| agent.due_at);
        let start_probe = |(host, agent): (&String, &mut TrackedAgent)| {
            agent.due_at = None;
            let (address, node_manager_port) = (agent.address, agent.node_manager_port);
            AgentProbe { host: host.clone(), address, node_manager_port, status_port, started_at: now }
        };
        due_agents.into_iter().take(max_count).map(start_probe).collect()
    }

    /// `result` is `None` if the host's name did not resolve.
    fn record_result(&mut self, probe: AgentProbe, result: Option<ProbeResult>, now: Instant) {
        let has_timed_out =
            |agent: &TrackedAgent| agent.failing_since.is_some_and(|since| now - since >= UNREACHABLE_TIMEOUT);
        let is_unreachable = self.agents.get(&probe.host).is_some_and(has_timed_out) && !self.is_isolated();
        let Some(agent) = self.agents.get_mut(&probe.host) else { return };
        let failing_since = agent.failing_since.take();
        let mut interval = self.poll_interval;
        agent.record.reachability = match result.as_ref().map(ProbeResult::to_reachability) {
            Some(Reachability::Unreachable) if !is_unreachable => Reachability::Unknown,
            // A host name that has never resolved gives no information about its node.
            reachability => reachability.unwrap_or(Reachability::Unknown),
        };
        match result {
            Some(ProbeResult::Responded(status)) => {
                (agent.record.status, agent.status_requested_at) = (Some(*status), probe.started_at);
            }
            // After an outage of both ports, another instance may have the name.
            Some(ProbeResult::NodeManagerOnly(_)) if failing_since.is_some() => agent.record.status = None,
            Some(ProbeResult::NoResponse) => {
                agent.failing_since = failing_since.or(Some(probe.started_at));
                interval = interval.min(MAX_RETRY_INTERVAL);
            }
            Some(ProbeResult::NodeManagerOnly(_)) | None => {}
        }
        (agent.address, agent.is_current) = (probe.address, self.status_port != 0);
        agent.due_at = Some(now + retry::add_jitter(interval));
    }
}

impl TrackedAgent {
    fn new(node: &Node, now: Instant) -> Self {
        Self {
            record: AgentRecord::default(),
            node_manager_port: node.id.port,
            observed_label: node.label().clone(),
            address: None,
            due_at: Some(now),
            status_requested_at: now,
            is_current: false,
            failing_since: None,
            departed_at: None,
        }
    }
}

pub async fn poll_agents(shared: &SharedCoordinator) -> ! {
    // A worker node blocks here forever, and so never builds a client.
    shared.agents_changed.notified().await;
    let client = StatusClient::new(REQUEST_TIMEOUT);
    let send_probe = async |mut probe: AgentProbe| {
        if probe.address.is_none() {
            probe.address = dns::resolve_address(&probe.host).await;
        }
        let Some(address) = probe.address else { return (probe, None) };
        let result = client.probe_node(address, probe.status_port, probe.node_manager_port).await;
        (probe, Some(result))
    };
    let mut in_flight = FuturesUnordered::new();
    loop {
        let probes = shared.lock_agents().take_due_probes(MAX_CONCURRENT_PROBES - in_flight.len(), Instant::now());
        in_flight.extend(probes.into_iter().map(send_probe));
        let has_backlog = in_flight.len() == MAX_CONCURRENT_PROBES;
        let record_results = async {
            while let Some((probe, result)) = in_flight.next().await {
                shared.lock_agents().record_result(probe, result, Instant::now());
            }
            if !has_backlog {
                std::future::pending().await
            }
        };
        tokio::select! {
            () = record_results => {}
            () = sleep(SCAN_INTERVAL) => {}
            () = shared.agents_changed.notified() => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{StatusError, fixtures::NodeSpec};

    const SECOND: Duration = Duration::from_secs(1);

    fn track_hosts(tracker: &mut AgentTracker, hosts: &[&str]) {
        let nodes: Vec<Node> = hosts.iter().map(|host| NodeSpec { host, ..NodeSpec::default() }.build()).collect();
        tracker.update_nodes(&nodes, 9465, SECOND);
    }

    fn record_probe(tracker: &mut AgentTracker, host: &str, result: ProbeResult, now: Instant) -> AgentRecord {
        let probe = AgentProbe {
            host: host.to_owned(),
            address: None,
            node_manager_port: 8041,
            status_port: 9465,
            started_at: now,
        };
        tracker.record_result(probe, Some(result), now);
        tracker.agents[host].record.clone()
    }

    fn build_response() -> ProbeResult {
        ProbeResult::Responded(Box::default())
    }

    #[test]
    fn a_node_is_unreachable_after_30_seconds_without_a_response() {
        let (mut tracker, start) = (AgentTracker::default(), Instant::now());
        track_hosts(&mut tracker, &["live", "dead"]);
        let states = [0, 29, 30]
            .map(|seconds| record_probe(&mut tracker, "dead", ProbeResult::NoResponse, start + SECOND * seconds));
        let expected = [Reachability::Unknown, Reachability::Unknown, Reachability::Unreachable];
        assert_eq!(states.map(|record| record.reachability), expected);
    }

    #[test]
    fn no_node_is_unreachable_while_none_responds() {
        let (mut tracker, start) = (AgentTracker::default(), Instant::now());
        track_hosts(&mut tracker, &["a", "b"]);
        for (host, seconds) in [("a", 0), ("b", 0), ("a", 60), ("b", 60)] {
            let record = record_probe(&mut tracker, host, ProbeResult::NoResponse, start + SECOND * seconds);
            assert_eq!(record.reachability, Reachability::Unknown);
        }
        assert!(tracker.is_isolated());
    }

    #[test]
    fn only_a_refused_connection_means_that_there_is_no_agent() {
        let mut tracker = AgentTracker::default();
        track_hosts(&mut tracker, &["a"]);
        for (error, expected) in
            [(StatusError::ConnectionRefused, Reachability::NoAgent), (StatusError::Other, Reachability::Unknown)]
        {
            assert_eq!(
                record_probe(&mut tracker, "a", ProbeResult::NodeManagerOnly(error), Instant::now()).reachability,
                expected
            );
        }
    }

    #[test]
    fn a_reused_name_does_not_inherit_its_predecessors_status() {
        let (mut tracker, now) = (AgentTracker::default(), Instant::now());
        let build_connection_refused = || ProbeResult::NodeManagerOnly(StatusError::ConnectionRefused);
        track_hosts(&mut tracker, &["a"]);
        record_probe(&mut tracker, "a", build_response(), now);
        assert!(record_probe(&mut tracker, "a", build_connection_refused(), now).status.is_some());
        record_probe(&mut tracker, "a", ProbeResult::NoResponse, now);
        assert_eq!(record_probe(&mut tracker, "a", build_connection_refused(), now).status, None);

        record_probe(&mut tracker, "a", build_response(), now);
        track_hosts(&mut tracker, &[]);
        track_hosts(&mut tracker, &["a"]);
        assert_eq!(record_probe(&mut tracker, "a", build_connection_refused(), now).status, None);
    }
}
