//! Removal of the node-attribute provider that release 0.2.0 configured.

use super::{ClassificationMerger, YARN_CLASSIFICATION, gate::is_our_binary};
use crate::hadoop::keys;

/// YARN-11668 and YARN-11838.
pub const ATTRIBUTE_RISK: &str =
    "before Hadoop 3.5, a node that registers with attributes can crash the ResourceManager";

const PROVIDER_KEYS: [&str; 5] = [
    keys::ATTRIBUTE_PROVIDER,
    keys::ATTRIBUTE_SCRIPT,
    keys::ATTRIBUTE_OPTIONS,
    keys::ATTRIBUTE_INTERVAL,
    keys::ATTRIBUTE_TIMEOUT,
];

/// Whether this value of the provider key makes the NodeManager run the script.
pub fn is_script_provider(provider: &str) -> bool {
    provider.eq_ignore_ascii_case("script") || provider.ends_with(".ScriptBasedNodeAttributesProvider")
}

/// Whether the script is our binary, and no other kind of provider is selected.
pub fn has_our_provider(merge: &ClassificationMerger) -> bool {
    merge.get_value(YARN_CLASSIFICATION, keys::ATTRIBUTE_SCRIPT).is_some_and(|path| is_our_binary(&path))
        && merge
            .get_value(YARN_CLASSIFICATION, keys::ATTRIBUTE_PROVIDER)
            .is_none_or(|provider| is_script_provider(&provider))
}

/// Removes our provider under `--overwrite`, and otherwise warns about it. Any other provider is left unchanged.
pub fn remove_our_provider(merge: &mut ClassificationMerger) {
    if !has_our_provider(merge) {
        return;
    }
    if !merge.overwrite {
        merge.warnings.push(format!(
            "warning: {} in {YARN_CLASSIFICATION} names emr-labeler, which no longer needs it, and {ATTRIBUTE_RISK}. --overwrite \
             removes the setting.",
            keys::ATTRIBUTE_SCRIPT
        ));
        return;
    }
    for key in PROVIDER_KEYS {
        merge.require_value(YARN_CLASSIFICATION, key, "", ATTRIBUTE_RISK);
        // `require_value` leaves a blank value, such as the one in `doctor`'s fix.
        merge.document.remove(YARN_CLASSIFICATION, key);
    }
}
