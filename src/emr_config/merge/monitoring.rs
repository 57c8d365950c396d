//! The yarn-site properties that make NodeManagers report what their containers use.

use super::{ClassificationMerger, YARN_CLASSIFICATION};
use crate::hadoop::keys;

pub fn add_container_metrics(merge: &mut ClassificationMerger) {
    const REASON: &str = "`apps --measure` needs it";
    let [(enabled_key, enabled_value), (period_key, default_period)] = keys::CONTAINER_METRICS;
    merge.require_value(YARN_CLASSIFICATION, enabled_key, enabled_value, REASON);
    if merge
        .get_value(YARN_CLASSIFICATION, period_key)
        .and_then(|period| period.parse::<i64>().ok())
        .is_none_or(|period| period <= 0)
    {
        merge.require_value(YARN_CLASSIFICATION, period_key, default_period, REASON);
    }
}
