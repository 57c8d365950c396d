//! The fraction of their label's capacity that ApplicationMasters may use.

use super::{ClassificationMerger, SCHEDULER_CLASSIFICATION};
use crate::{
    emr_config::LabelPlan,
    queues::{GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT, MAXIMUM_AM_RESOURCE_PERCENT, PREFIX},
};

/// With this share, some node is at most half full of masters, so an executor of up to half a node always fits.
pub const MAX_SAFE_APPLICATION_MASTER_SHARE: f64 = 0.5;
/// Below this, a node of 12 GB admits only one master of 2 GB.
const MIN_PRACTICAL_SHARE: f64 = 0.4;

pub fn format_master_share(plan: &LabelPlan) -> String {
    if plan.is_strict_split() { 1.0 } else { MAX_SAFE_APPLICATION_MASTER_SHARE }.to_string()
}

/// Keeps the user's shares, for the cluster or for a queue, and warns about those that can stall jobs.
pub fn add_master_share(merge: &mut ClassificationMerger, plan: &LabelPlan) {
    let (default_share, master_label) = (format_master_share(plan), plan.policy.preset.get_application_master_label());
    merge.set_default(SCHEDULER_CLASSIFICATION, GLOBAL_MAXIMUM_AM_RESOURCE_PERCENT, &default_share);
    let master_label_suffix = format!(".accessible-node-labels.{master_label}.{MAXIMUM_AM_RESOURCE_PERCENT}");
    let is_share_key = |key: &&String| {
        key.starts_with(PREFIX)
            && key.ends_with(MAXIMUM_AM_RESOURCE_PERCENT)
            && (key.ends_with(&master_label_suffix) || !key.contains(".accessible-node-labels."))
    };
    let keys: Vec<String> =
        merge.document.get_properties_mut(SCHEDULER_CLASSIFICATION).keys().filter(is_share_key).cloned().collect();
    for key in &keys {
        // A variable's value is not known here.
        let is_literal =
            |value: &String| !value.contains("${") && !merge.document.is_function(SCHEDULER_CLASSIFICATION, key);
        let Some(existing) = merge.get_value(SCHEDULER_CLASSIFICATION, key).filter(is_literal) else { continue };
        match existing.parse::<f64>().ok().filter(|share| share.is_finite()) {
            None => merge.require_value(
                SCHEDULER_CLASSIFICATION,
                key,
                &default_share,
                "the ResourceManager needs a number from 0 to 1",
            ),
            Some(share) if share < MIN_PRACTICAL_SHARE => {
                let effect =
                    format!("drivers may fill only that part of {master_label}, which admits very few at once");
                merge.keep_value(SCHEDULER_CLASSIFICATION, key, &effect);
            }
            Some(share) if share <= MAX_SAFE_APPLICATION_MASTER_SHARE || plan.is_strict_split() => {}
            Some(1.0..) => {
                let reason = format!("jobs can deadlock when drivers fill {master_label} and no Spot node is left");
                merge.prefer_value(SCHEDULER_CLASSIFICATION, key, &default_share, &reason);
            }
            Some(share) => {
                let free_percent = (100.0 * (1.0 - share)).round();
                let effect =
                    format!("with no Spot node, jobs can deadlock if an executor needs over {free_percent}% of a node");
                merge.keep_value(SCHEDULER_CLASSIFICATION, key, &effect);
            }
        }
    }
}
