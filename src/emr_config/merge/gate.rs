//! The yarn-site properties that make the gate the NodeManager's provider.

use std::{path::Path, time::Duration};

use super::{ClassificationMerger, YARN_CLASSIFICATION};
use crate::{hadoop::keys, policy::LabelMode};

/// Where the bootstrap action puts the binary.
pub const GATE_PATH: &str = "/usr/bin/emr-labeler";

const RUN_ONCE: i64 = -1;
const CENTRALIZED_RESYNC_INTERVAL_MS: i64 = 86_400_000;
const DISTRIBUTED_FETCH_INTERVAL_MS: i64 = 2_000;
const DISTRIBUTED_RESYNC_INTERVAL_MS: i64 = 30_000;
const MAX_FETCH_INTERVAL_MS: i64 = 10_000;
const MAX_RESYNC_INTERVAL_MS: i64 = 600_000;
/// Hadoop's `Shell` starts no timer for a timeout of 0 or less.
const NO_TIMEOUT: i64 = 0;
/// The time that the gate may need after `gate_timeout`.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(10);
/// The gate holds a Spot node for as long as the ResourceManager is unreachable, so no finite timeout is long enough.
pub const TIMEOUT_RISK: &str = "if a ResourceManager outage outlasts that timeout, the NodeManager discards the output of \
                                `emr-labeler partition`, and in distributed mode registers without its label \
                                or has to be restarted";

/// Matches in any directory.
pub fn is_our_binary(path: &str) -> bool {
    Path::new(path).ends_with("emr-labeler")
}

/// The fetch and resync intervals, in milliseconds.
fn get_intervals(mode: LabelMode) -> (i64, i64) {
    match mode {
        // The output is ignored, so the gate runs once. A resync only logs an error, so it is rare.
        LabelMode::Centralized => (RUN_ONCE, CENTRALIZED_RESYNC_INTERVAL_MS),
        // A lease waits for the next fetch, which costs a millisecond. A resync costs the ResourceManager one log line.
        LabelMode::Distributed => (DISTRIBUTED_FETCH_INTERVAL_MS, DISTRIBUTED_RESYNC_INTERVAL_MS),
    }
}

pub fn build_gate_settings(mode: LabelMode) -> [(&'static str, String); 6] {
    let (interval, resync) = get_intervals(mode);
    [
        (keys::PROVIDER, "script".to_owned()),
        (keys::PROVIDER_PATH, GATE_PATH.to_owned()),
        (keys::PROVIDER_OPTIONS, "partition".to_owned()),
        (keys::PROVIDER_INTERVAL, interval.to_string()),
        (keys::PROVIDER_TIMEOUT, NO_TIMEOUT.to_string()),
        (keys::PROVIDER_RESYNC, resync.to_string()),
    ]
}

/// Sets the provider, and keeps the user's intervals and timeout where they are safe.
pub fn add_provider(merge: &mut ClassificationMerger, mode: LabelMode, gate_timeout: Duration) {
    let min_timeout_ms = (gate_timeout + TIMEOUT_MARGIN).as_millis() as i64;
    let is_distributed = mode == LabelMode::Distributed;
    for (key, value) in build_gate_settings(mode) {
        let existing = merge.get_value(YARN_CLASSIFICATION, key).unwrap_or_default();
        let existing_ms: i64 = existing.parse().unwrap_or_default();
        let (is_safe, reason) = match key {
            keys::PROVIDER_INTERVAL if is_distributed => (
                (1..=MAX_FETCH_INTERVAL_MS).contains(&existing_ms),
                format!("a new label must arrive within {MAX_FETCH_INTERVAL_MS} ms"),
            ),
            keys::PROVIDER_RESYNC if is_distributed => (
                (1..=MAX_RESYNC_INTERVAL_MS).contains(&existing_ms),
                format!("a lost label must return within {MAX_RESYNC_INTERVAL_MS} ms"),
            ),
            keys::PROVIDER_INTERVAL | keys::PROVIDER_RESYNC => {
                (existing_ms > 0 || existing_ms == RUN_ONCE, "Hadoop needs a number of milliseconds".to_owned())
            }
            keys::PROVIDER_TIMEOUT if existing_ms >= min_timeout_ms => {
                merge.prefer_value(YARN_CLASSIFICATION, key, &value, TIMEOUT_RISK);
                continue;
            }
            keys::PROVIDER_TIMEOUT => (
                existing.parse().is_ok_and(|timeout: i64| timeout <= NO_TIMEOUT),
                format!("under {min_timeout_ms} ms, the NodeManager kills `emr-labeler partition` before gate_timeout"),
            ),
            keys::PROVIDER_PATH if existing != GATE_PATH && is_our_binary(&existing) => {
                merge.keep_value(
                    YARN_CLASSIFICATION,
                    key,
                    &format!("install.sh puts it at {GATE_PATH}, and no NodeManager starts without it"),
                );
                continue;
            }
            _ => (false, "the provider must be `emr-labeler partition`".to_owned()),
        };
        if !is_safe {
            merge.require_value(YARN_CLASSIFICATION, key, &value, &reason);
        }
    }
}

/// After a change of mode, the other mode's intervals would otherwise be kept as if the user had set them.
pub fn reset_intervals(merge: &mut ClassificationMerger, mode: LabelMode) {
    let (interval, resync) = get_intervals(mode);
    for (key, value) in [(keys::PROVIDER_INTERVAL, interval), (keys::PROVIDER_RESYNC, resync)] {
        merge.require_value(YARN_CLASSIFICATION, key, &value.to_string(), "the value was set for the other mode");
    }
}
