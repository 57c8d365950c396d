//! The gate's decisions on constructed state.

use super::*;
use crate::policy::{FactSource, LEASE_TTL, Lease, LeaseGrant, LeaseReason, ObservedState, Preset};

const EXPIRED: GateTimeout = GateTimeout::Expired { market: None };

struct TestConfig(LabelPolicy);

impl AsRef<LabelPolicy> for TestConfig {
    fn as_ref(&self) -> &LabelPolicy {
        &self.0
    }
}

fn parse_label(name: &str) -> Label {
    name.parse().unwrap()
}

fn build_machine(preset: Preset, market: Option<&str>) -> LabelStateMachine<TestConfig> {
    let mut facts = Facts::default();
    facts.record_value(Fact::Market, market.unwrap_or_default(), FactSource::Metadata);
    LabelStateMachine::new(TestConfig(preset.into()), facts, PersistentState::default())
}

fn build_leased_machine() -> LabelStateMachine<TestConfig> {
    let (label, reason) = (parse_label("TASK"), LeaseReason::Shortage);
    let grant = LeaseGrant { label, reason, is_last_resort: false, allows_master: false, shortage: None };
    let mut machine = build_machine(Preset::CoreTask, Some("on-demand"));
    machine.handle_event(LabelEvent::LeaseGranted(Lease { grant, started_at: Duration::ZERO, expires_at: LEASE_TTL }));
    machine
}

fn observe_label(machine: &mut LabelStateMachine<TestConfig>, name: &str, mode: LabelMode) {
    let (label, cluster_labels) = (parse_label(name), machine.get_required_labels());
    let observed = ObservedState { mode: Some(mode), cluster_labels, label, is_running: false };
    machine.handle_event(LabelEvent::Observed(observed));
}

fn build_running_agent(origin: StateOrigin, has_evaluation: bool) -> Option<ObservedAgent> {
    Some(ObservedAgent { origin, is_running: true, has_evaluation })
}

fn may_register(market: Option<&str>, decided: Option<&str>, observed: Option<&str>) -> bool {
    let [decided, observed] = [decided, observed].map(|name| name.map(parse_label));
    UnconfirmedNode { market, decided_label: decided.as_ref(), observed_label: observed.as_ref() }
        .may_register(&LabelPolicy::default())
}

#[test]
fn reclaimable_node_waits_while_a_stale_label_is_possible() {
    for market in [Some("spot"), Some("capacity-block"), None] {
        for observed in [None, Some("CORE"), Some("ON_DEMAND"), Some("DRIVERS")] {
            assert!(!may_register(market, Some("TASK"), observed), "{market:?} {observed:?}");
            assert!(!may_register(market, None, observed), "{market:?} {observed:?}");
        }
    }
}

#[test]
fn reclaimable_node_registers_once_its_id_is_known_to_attract_no_master() {
    for observed in ["", "TASK", "PENDING", "UNLABELLED", "GPU"] {
        assert!(may_register(Some("spot"), Some("GPU"), Some(observed)), "{observed}");
    }
}

#[test]
fn on_demand_node_registers_under_any_label() {
    assert!(may_register(Some("on-demand"), None, None));
}

#[test]
fn spot_node_that_the_rules_choose_for_masters_registers() {
    assert!(may_register(Some("spot"), Some("CORE"), None));
}

#[test]
fn hung_agent_is_followed_only_if_it_has_an_evaluation() {
    assert!(must_follow_agent(build_running_agent(StateOrigin::File, true)));
    assert!(!must_follow_agent(build_running_agent(StateOrigin::File, false)));
}

#[test]
fn stopped_agent_is_not_followed() {
    let agent = ObservedAgent { origin: StateOrigin::File, is_running: false, has_evaluation: true };
    assert!(!must_follow_agent(Some(agent)));
}

#[test]
fn attempt_waits_for_the_first_evaluation_of_a_responsive_agent() {
    for has_evaluation in [false, true] {
        let agent = build_running_agent(StateOrigin::Socket, has_evaluation);
        let mut machine = build_machine(Preset::CoreTask, None);
        adopt_agent_evaluation(&mut machine, agent);
        assert!(!must_resolve_facts(&machine, agent));
        assert_eq!(begin_attempt(&mut machine, agent), has_evaluation);
    }
}

#[test]
fn starting_node_manager_keeps_a_lease_only_while_an_agent_runs() {
    for (agent, expected) in [(build_running_agent(StateOrigin::Socket, true), "TASK"), (None, "CORE")] {
        let mut machine = build_leased_machine();
        begin_attempt(&mut machine, agent);
        assert_eq!(get_initial_label(&machine), parse_label(expected));
    }
}

#[test]
fn lease_in_a_state_file_is_not_a_cached_output() {
    assert_eq!(get_cached_output(build_leased_machine().persistent(), StateOrigin::File), None);
}

#[test]
fn refresh_ends_an_expired_lease() {
    let mut machine = build_leased_machine();
    observe_label(&mut machine, "TASK", LabelMode::Distributed);
    for (uptime, expected) in [(LEASE_TTL / 2, "TASK"), (LEASE_TTL, "CORE")] {
        assert!(!begin_refresh(&mut machine, uptime));
        assert_eq!(get_refresh_output(&machine, false), ProviderOutput::Report(parse_label(expected)));
    }
}

#[test]
fn refresh_to_the_default_partition_requires_a_reconciliation() {
    assert!(begin_refresh(&mut build_machine(Preset::MastersOnly, Some("spot")), Duration::ZERO));
}

#[test]
fn unconfirmed_node_is_held_until_the_timeout() {
    let machine = build_machine(Preset::CoreTask, Some("on-demand"));
    assert_eq!(decide_unconfirmed(&machine, &GateTimeout::Running), UnconfirmedDecision::HoldUntilTimeout);
    assert_eq!(decide_unconfirmed(&machine, &EXPIRED), UnconfirmedDecision::Release);
}

#[test]
fn queried_market_releases_a_node_whose_rules_do_not_resolve_it() {
    let timeout = GateTimeout::Expired { market: Some(ON_DEMAND.to_owned()) };
    assert_eq!(decide_unconfirmed(&build_machine(Preset::Role, None), &timeout), UnconfirmedDecision::Release);
}

#[test]
fn label_observed_under_an_uncertain_node_id_does_not_release_a_spot_node() {
    for (is_node_id_confirmed, expected) in
        [(true, UnconfirmedDecision::Release), (false, UnconfirmedDecision::HoldPastTimeout)]
    {
        let mut machine = build_machine(Preset::CoreTask, Some("spot"));
        observe_label(&mut machine, "TASK", LabelMode::Centralized);
        conclude_attempt(&mut machine, AttemptResult::Failed { is_node_id_confirmed });
        assert_eq!(decide_unconfirmed(&machine, &EXPIRED), expected);
    }
}

#[test]
fn provider_timeout_holds_a_spot_node_with_a_stale_label_in_distributed_mode() {
    for (is_provider_timed_out, expected) in
        [(false, AttemptDecision::Release), (true, AttemptDecision::OutputDiscarded)]
    {
        let mut machine = build_machine(Preset::CoreTask, Some("spot"));
        observe_label(&mut machine, "CORE", LabelMode::Distributed);
        assert_eq!(conclude_attempt(&mut machine, AttemptResult::Confirmed { is_provider_timed_out }), expected);
    }
}

#[test]
fn default_partition_is_the_initial_label_only_if_the_node_id_has_no_label() {
    let mut machine = build_machine(Preset::MastersOnly, Some("spot"));
    assert_eq!(get_initial_label(&machine), Label::unlabelled());
    observe_label(&mut machine, "", LabelMode::Distributed);
    assert_eq!(get_initial_label(&machine), Label::DEFAULT_PARTITION);
}
