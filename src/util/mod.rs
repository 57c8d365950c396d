//! Utilities that know nothing of YARN or AWS.

pub mod clock;
pub mod fs;
pub mod net;
pub mod process;
pub mod retry;
pub mod text;

/// A proptest configuration with a fixed seed, so that every run has the same cases.
#[cfg(test)]
pub fn build_proptest_config(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
