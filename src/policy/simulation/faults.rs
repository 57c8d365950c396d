//! One node under restarts, hangs, outages, failovers, failed lookups and saves, delayed writes, reloads and leases.

use std::{ptr, time::Duration};

use fastrand::Rng;

use super::{
    node::{HangPoint, SimulatedNode},
    resource_manager::SimulatedResourceManager,
    *,
};

const RUN_COUNT: u64 = 100_000;
const HANG_RUN_COUNT: u64 = 25_000;
const EVENTS_PER_RUN: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum NodeEvent {
    ToggleSource,
    QuerySources,
    Reload,
    KillAgent,
    StartAgent,
    ToggleHang,
    ToggleDisk,
    ToggleOutage,
    FailOver,
    OverwriteLabel,
    Check,
    TimedOutCheck,
    DeliverDelayedWrite,
    StartNodeManager,
    KillNodeManager,
    FetchLabel,
    Heartbeat,
    OfferLease,
}

/// Each event with its relative frequency, apart from `ToggleHang`.
const EVENT_WEIGHTS: [(NodeEvent, usize); 17] = [
    (NodeEvent::ToggleSource, 1),
    (NodeEvent::QuerySources, 1),
    (NodeEvent::Reload, 1),
    (NodeEvent::KillAgent, 1),
    (NodeEvent::StartAgent, 2),
    (NodeEvent::ToggleDisk, 1),
    (NodeEvent::ToggleOutage, 1),
    (NodeEvent::FailOver, 1),
    (NodeEvent::OverwriteLabel, 1),
    (NodeEvent::Check, 3),
    (NodeEvent::TimedOutCheck, 1),
    (NodeEvent::DeliverDelayedWrite, 1),
    (NodeEvent::StartNodeManager, 1),
    (NodeEvent::KillNodeManager, 1),
    (NodeEvent::FetchLabel, 1),
    (NodeEvent::Heartbeat, 1),
    (NodeEvent::OfferLease, 1),
];

fn list_weighted_events() -> Vec<NodeEvent> {
    EVENT_WEIGHTS.into_iter().flat_map(|(event, weight)| vec![event; weight]).collect()
}

fn build_pattern(fact: Fact, glob: &str) -> GlobPattern {
    GlobPattern::new(fact, &[glob.to_owned()]).unwrap()
}

pub fn build_tag_config() -> TestConfig {
    let tags = [("team".into(), build_pattern(Fact::Tags, "m*"))].into();
    let rule = LabelRule { tags, label: parse_label("ML"), ..LabelRule::default() };
    TestConfig::new(LabelPolicy { rules: vec![rule], ..LabelPolicy::default() }, "ML", "ML")
}

fn build_configs() -> [TestConfig; 6] {
    let conditions =
        [(Fact::Market, "spot"), (Fact::Role, "task")].map(|(fact, glob)| (fact, build_pattern(fact, glob)));
    let unlabel_spot = LabelRule { conditions: conditions.into(), ..LabelRule::default() };
    [
        TestConfig::new(Preset::CoreTask.into(), "TASK", "CORE"),
        TestConfig::new(Preset::Market.into(), "SPOT", "ON_DEMAND"),
        TestConfig::new(Preset::MastersOnly.into(), "", "CORE"),
        TestConfig::new(Preset::Role.into(), "TASK", "TASK"),
        build_tag_config(),
        TestConfig::new(LabelPolicy { rules: vec![unlabel_spot], ..LabelPolicy::default() }, "", "CORE"),
    ]
}

struct FaultSimulation<'a> {
    rng: Rng,
    configs: &'a [TestConfig],
    resource_manager: SimulatedResourceManager,
    node: SimulatedNode<'a>,
    now: Duration,
    /// Whether the node runs under a label that the gate decided, and that the ResourceManager still holds.
    has_gate_label: bool,
    /// Whether the ResourceManager may ever have held a label for a running node that was not the gate's.
    may_have_any_label: bool,
    history: Vec<NodeEvent>,
}

impl Drop for FaultSimulation<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let agent_state = self.node.agent.as_ref().map(TestMachine::persistent);
            println!("{:?}\n{:?}\n{agent_state:?} {:?}", self.history, self.resource_manager, self.node.hang_point);
        }
    }
}

impl<'a> FaultSimulation<'a> {
    fn new(mut rng: Rng, configs: &'a [TestConfig]) -> Self {
        let resource_manager = SimulatedResourceManager {
            mode: if rng.bool() { LabelMode::Centralized } else { LabelMode::Distributed },
            cluster_labels: [(parse_label("CORE"), false)].into(),
            label: if rng.bool() { parse_label("CORE") } else { Label::DEFAULT_PARTITION },
            is_node_running: rng.bool(),
            is_active: rng.u8(..4) > 0,
            reports_mode: rng.bool(),
            ..SimulatedResourceManager::default()
        };
        let node = SimulatedNode::new(rng.bool(), rng.choice(configs).unwrap(), [rng.bool(), rng.bool(), rng.bool()]);
        let (now, history) = (Duration::ZERO, Vec::new());
        Self { rng, configs, resource_manager, node, now, has_gate_label: false, may_have_any_label: false, history }
    }

    /// Whether the agent or its state file records a label other than `PENDING` for the node.
    fn has_recorded_label(&self) -> bool {
        let saved_assignment = self.node.state_file.as_ref().map(|state| &state.persistent.assignment);
        let may_be_predecessors = self.resource_manager.mode == LabelMode::Distributed && self.may_have_any_label;
        match self.node.agent.as_ref().map(TestMachine::assignment).or(saved_assignment) {
            Some(LabelAssignment::Held(label)) => label.is_some() && !may_be_predecessors,
            assignment => assignment.and_then(LabelAssignment::decided_label).is_some(),
        }
    }

    fn is_master_label_on_spot(&self, label: Option<&Label>) -> bool {
        !self.node.is_on_demand && label.is_some_and(|label| ["CORE", "ON_DEMAND"].contains(&label.as_str()))
    }

    fn has_expected_label(&self) -> bool {
        self.resource_manager.label.satisfies(self.node.get_expected_label(self.node.config_file))
    }

    fn send_heartbeat(&mut self) {
        if let Some(label) = self.node.reported_label.as_ref().filter(|_| self.resource_manager.is_active) {
            self.resource_manager.receive_heartbeat(label);
        }
    }

    fn start_node_manager(&mut self) {
        let (gate_machine, is_confirmed) = self.node.start_node_manager(&mut self.resource_manager);
        let (assignment, mode) = (gate_machine.assignment(), self.resource_manager.mode);
        let has_stale_label =
            mode == LabelMode::Centralized && self.is_master_label_on_spot(Some(&self.resource_manager.label));
        // A held label is one that the node has already run under.
        let is_held = matches!(assignment, LabelAssignment::Held(Some(_)));
        assert!(
            is_held || !(has_stale_label && self.node.reported_label.is_some()),
            "the gate releases a Spot node under the application masters' label"
        );
        let (has_agent, registers_at_once) = (self.node.agent.is_some(), is_confirmed && self.rng.bool());
        self.may_have_any_label |= !is_confirmed || (mode == LabelMode::Distributed && !registers_at_once);
        // An agent that hangs at startup detects the NodeManager later, as a new one does.
        let precedes_agent = !has_agent || self.node.hang_point == Some(HangPoint::Startup);
        self.has_gate_label &= is_confirmed && !precedes_agent;
        if registers_at_once {
            self.send_heartbeat();
            let SimulatedResourceManager { label, cluster_labels, .. } = &self.resource_manager;
            assert!(assignment.lease().is_none() || has_agent, "a lease has no agent to end it");
            assert!(label.satisfies(&assignment.get_label().unwrap()), "the node registers under a wrong label");
            assert!(!label.is_pending() || cluster_labels[label], "PENDING is not exclusive");
            self.has_gate_label |= assignment.decided_label().is_some() && precedes_agent && self.has_expected_label();
        }
    }

    fn record_external_write(&mut self) {
        (self.has_gate_label, self.may_have_any_label) = (false, true);
    }

    fn apply_event(&mut self, event: NodeEvent) {
        self.history.push(event);
        let Self { rng, node, resource_manager, .. } = self;
        match event {
            NodeEvent::ToggleSource => node.available_sources[rng.usize(..3)] ^= true,
            NodeEvent::QuerySources => node.send_to_agent(node.query_sources()),
            NodeEvent::Reload => {
                node.config_file = rng.choice(self.configs).unwrap();
                node.send_to_agent(LabelEvent::ConfigReloaded(node.config_file));
                self.has_gate_label = false;
            }
            NodeEvent::KillAgent => {
                node.kill_agent();
                self.has_gate_label &= node.reported_label.is_some();
            }
            NodeEvent::StartAgent if node.agent.is_none() => node.start_agent(),
            // With no socket and no current file the gate cannot read the agent's decision, so nothing is guaranteed.
            NodeEvent::ToggleHang if !node.is_disk_writable => {}
            NodeEvent::ToggleHang if node.agent.is_none() => node.start_hung_agent(),
            NodeEvent::ToggleHang if node.hang_point.is_none() => node.hang_point = Some(HangPoint::Running),
            NodeEvent::ToggleHang => node.resume_agent(),
            NodeEvent::ToggleDisk if node.agent.is_some() && node.hang_point.is_none() => node.is_disk_writable ^= true,
            NodeEvent::ToggleOutage => {
                resource_manager.is_active ^= true;
                resource_manager.reports_mode = rng.bool();
            }
            NodeEvent::FailOver => {
                resource_manager.fail_over();
                self.record_external_write();
            }
            NodeEvent::OverwriteLabel if resource_manager.mode == LabelMode::Centralized => {
                if let Some(label) = rng.choice(resource_manager.cluster_labels.keys()) {
                    resource_manager.label = label.clone();
                    self.record_external_write();
                }
            }
            NodeEvent::Check => _ = node.run_check(resource_manager, false),
            NodeEvent::TimedOutCheck => _ = node.run_check(resource_manager, true),
            NodeEvent::DeliverDelayedWrite => self.deliver_delayed_write(),
            NodeEvent::StartNodeManager => self.start_node_manager(),
            NodeEvent::KillNodeManager => {
                node.reported_label = None;
                resource_manager.is_node_running &= rng.bool();
                self.has_gate_label &= node.agent.is_some() && node.hang_point != Some(HangPoint::Startup);
            }
            NodeEvent::FetchLabel if resource_manager.mode == LabelMode::Distributed => {
                let previous_label = node.reported_label.clone();
                node.fetch_label(resource_manager, self.now);
                let label = &self.node.reported_label;
                assert!(
                    *label == previous_label || !self.is_master_label_on_spot(label.as_ref()),
                    "the gate prints the application masters' label on Spot"
                );
            }
            NodeEvent::Heartbeat => self.send_heartbeat(),
            NodeEvent::OfferLease => self.offer_lease(),
            NodeEvent::StartAgent | NodeEvent::ToggleDisk | NodeEvent::OverwriteLabel | NodeEvent::FetchLabel => {}
        }
        self.node.save_state();
    }

    /// No client can cancel a write. If one unlabels the node, the next check must give it a label again.
    fn deliver_delayed_write(&mut self) {
        let Some(write) = self.resource_manager.delayed_write.take() else { return };
        let was_labelled = self.resource_manager.is_node_running && !self.resource_manager.label.is_default_partition();
        self.resource_manager.apply_write(write);
        self.record_external_write();
        if was_labelled && self.resource_manager.label.is_default_partition() && self.run_check() {
            assert!(
                !self.resource_manager.label.is_default_partition(),
                "a delayed write leaves a running node unlabelled"
            );
        }
    }

    fn run_check(&mut self) -> bool {
        self.node.run_check(&mut self.resource_manager, false)
    }

    /// The coordinator may offer any label, since it is not trusted.
    fn offer_lease(&mut self) {
        self.now += Duration::from_secs(self.rng.u64(..40));
        self.node.send_to_agent(LabelEvent::Tick(self.now));
        let offered_label = self.rng.choice([Some("TASK"), Some("TASK"), Some("SPOT"), Some("CORE"), None]).unwrap();
        self.node.send_to_agent(offered_label.map(parse_label).map_or(LabelEvent::LeaseEnded, |label| {
            let reason = LeaseReason::Shortage;
            let grant = LeaseGrant { label, reason, is_last_resort: false, allows_master: false, shortage: None };
            LabelEvent::LeaseGranted(Lease { grant, started_at: self.now, expires_at: self.now + LEASE_TTL })
        }));
    }

    fn get_agent_decision(&self) -> Option<(Label, &'a TestConfig)> {
        let agent = self.node.agent.as_ref()?;
        Some((agent.assignment().decided_label()?.clone(), *agent.effective_config()))
    }

    fn assert_agent_invariants(&self, previous_decision: Option<(Label, &TestConfig)>) {
        let Some(agent) = &self.node.agent else { return };
        let (assignment, config) = (agent.assignment(), *agent.effective_config());
        let expected_label = self.node.get_expected_label(config);
        assert!(assignment.decided_label().is_none_or(|label| label == expected_label), "a wrong label is decided");
        if let Some((label, _)) = previous_decision.filter(|(_, previous_config)| ptr::eq(*previous_config, config)) {
            assert_eq!(assignment.decided_label(), Some(&label), "the label changes under the same rules");
        }
        if let Some(lease) = assignment.lease() {
            assert!(
                self.node.is_on_demand && lease.grant.label == config.policy.preset.get_executor_label(),
                "a lease is on Spot, or for a wrong label"
            );
        }
        if let (LabelAssignment::Held(label), false) = (assignment, self.may_have_any_label) {
            assert!(!self.is_master_label_on_spot(label.as_ref()), "a Spot node holds the application masters' label");
        }
    }

    fn apply_random_events(&mut self, events: &[NodeEvent]) {
        use NodeEvent::{DeliverDelayedWrite, FailOver, Heartbeat, OverwriteLabel};
        for _ in 0..EVENTS_PER_RUN {
            let (event, previous_decision) = (*self.rng.choice(events).unwrap(), self.get_agent_decision());
            let (had_label, was_pending) = (self.has_recorded_label(), self.resource_manager.label.is_pending());
            self.apply_event(event);
            self.assert_agent_invariants(previous_decision);
            // An agent that hangs at startup has not yet probed the NodeManager, and writes nothing.
            let started_agent = self.node.agent.as_ref().filter(|_| self.node.hang_point != Some(HangPoint::Startup));
            let desires_pending = started_agent.and_then(TestMachine::get_desired_label) == Some(Label::pending());
            assert!(!(desires_pending && (had_label || self.has_gate_label)), "a labelled node returns to PENDING");
            let is_external = [FailOver, OverwriteLabel, DeliverDelayedWrite, Heartbeat].contains(&event);
            let became_pending = !was_pending && self.resource_manager.label.is_pending();
            assert!(!(had_label && became_pending) || is_external, "the gate writes PENDING for a labelled node");
        }
    }

    /// Ends every fault. The node must then get its label, and the writes must stop.
    fn assert_recovery(&mut self) {
        self.node.available_sources = [true; 3];
        (self.resource_manager.is_active, self.resource_manager.delayed_write) = (true, None);
        self.now += LEASE_TTL;
        match self.node.agent {
            Some(_) => self.node.resume_agent(),
            None => self.node.start_agent(),
        }
        self.node.send_to_agent(self.node.query_sources());
        self.node.send_to_agent(LabelEvent::Tick(self.now));
        if self.node.reported_label.is_none() {
            self.start_node_manager();
        }
        for _ in 0..2 {
            assert!(self.run_check());
            self.node.fetch_label(&mut self.resource_manager, self.now);
            self.send_heartbeat();
        }
        assert!(self.has_expected_label(), "the label is not restored");
        self.run_check();
        let write_count = self.resource_manager.write_count;
        self.run_check();
        assert_eq!(self.resource_manager.write_count, write_count, "a converged check writes");
    }
}

fn simulate_events(run_count: u64, events: &[NodeEvent]) {
    let configs = build_configs();
    run_for_each_seed(run_count, |rng| {
        let mut simulation = FaultSimulation::new(rng, &configs);
        simulation.apply_random_events(events);
        simulation.assert_recovery();
    });
}

#[test]
fn guarantees_hold_in_any_order_of_events() {
    simulate_events(RUN_COUNT, &list_weighted_events());
}

#[test]
fn guarantees_hold_when_the_agent_hangs() {
    simulate_events(HANG_RUN_COUNT, &[list_weighted_events(), vec![NodeEvent::ToggleHang; 2]].concat());
}
