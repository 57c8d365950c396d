//! The container metrics that `--measure` enables.

use super::*;
use crate::hadoop::keys;

const MEASURE: MergeOptions = MergeOptions { measure: true, overwrite: false, ..OVERWRITE };
const ENABLED_KEY: &str = keys::CONTAINER_METRICS[0].0;
const PERIOD_KEY: &str = keys::CONTAINER_METRICS[1].0;
const DEFAULT_PERIOD: &str = keys::CONTAINER_METRICS[1].1;

#[test]
fn container_metrics_are_not_enabled_by_default() {
    assert_eq!(merge_with_defaults("[]").unwrap().get(ENABLED_KEY), None);
}

#[test]
fn measure_sets_the_default_period() {
    assert_eq!(MEASURE.merge("[]").unwrap().get(PERIOD_KEY).unwrap(), DEFAULT_PERIOD);
}

#[test]
fn measure_keeps_a_positive_period() {
    let merged = MEASURE.merge(&build_classification("yarn-site", &[(PERIOD_KEY, "500")])).unwrap();
    assert_eq!([merged.get(ENABLED_KEY).unwrap(), merged.get(PERIOD_KEY).unwrap()], ["true", "500"]);
}

#[test]
fn measure_conflicts_with_a_negative_period() {
    assert_contains(&MEASURE.merge(&build_classification("yarn-site", &[(PERIOD_KEY, "-1")])).unwrap_err(), PERIOD_KEY);
}
