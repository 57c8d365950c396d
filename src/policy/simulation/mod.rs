//! Drives the state machine and the gate's decisions through seeded orders of events, and checks the guarantees.

mod faults;
mod node;
mod regressions;
mod resource_manager;
mod scheduler;
mod shortages;

use super::*;

fn parse_label(name: &str) -> Label {
    name.parse().unwrap()
}

/// Rules, with the labels that they are expected to give.
#[derive(Debug)]
struct TestConfig {
    policy: LabelPolicy,
    spot_label: Label,
    on_demand_label: Label,
}

impl TestConfig {
    fn new(policy: LabelPolicy, spot_label: &str, on_demand_label: &str) -> Self {
        Self { policy, spot_label: parse_label(spot_label), on_demand_label: parse_label(on_demand_label) }
    }
}

impl AsRef<LabelPolicy> for TestConfig {
    fn as_ref(&self) -> &LabelPolicy {
        &self.policy
    }
}

type TestMachine<'a> = LabelStateMachine<&'a TestConfig>;

fn run_for_each_seed(seed_count: u64, run: impl Fn(fastrand::Rng)) {
    for seed in 0..seed_count {
        let run = std::panic::AssertUnwindSafe(|| run(fastrand::Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "with seed {seed}");
    }
}
