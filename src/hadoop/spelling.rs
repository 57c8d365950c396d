//! Suggesting the correct spelling of a key that no Hadoop version reads.

use std::{collections::BTreeSet, sync::LazyLock};

use super::keys::{self, CAPACITY_SCHEDULER_PREFIX};

/// Generated from Hadoop's jars: `make docs`.
static KNOWN_KEYS: LazyLock<BTreeSet<&str>> =
    LazyLock::new(|| include_str!("yarn-keys.txt").lines().chain([keys::EMR_APPLICATION_MASTER_LABEL]).collect());
/// Stands for a queue's path in that list.
const QUEUE_PLACEHOLDER: &str = "QUEUE";
const SEPARATORS: [char; 3] = ['.', '-', '_'];
const MAX_EDIT_DISTANCE: usize = 2;
const MAX_MISSING_WORDS: usize = 2;
const MAX_KEY_LENGTH: usize = 200;

/// The known key of which `key` is a misspelling. A key that resembles none is accepted, since EMR and plugins add keys.
pub fn suggest_key(key: &str, queue_paths: &BTreeSet<&str>, resource_manager_ids: &[String]) -> Option<String> {
    if !key.starts_with("yarn.") || key.len() > MAX_KEY_LENGTH || KNOWN_KEYS.contains(key) {
        return None;
    }
    if let Some(rest) = key.strip_prefix(CAPACITY_SCHEDULER_PREFIX) {
        let (scope, setting) = rest.rsplit_once('.').unwrap_or(("", rest));
        let queue = scope.split_once(".accessible-node-labels.").map_or(scope, |(queue, _)| queue);
        if queue_paths.contains(queue) || scope.is_empty() {
            let prefix = format!("{CAPACITY_SCHEDULER_PREFIX}{QUEUE_PLACEHOLDER}.");
            let settings = KNOWN_KEYS
                .iter()
                .filter_map(|known| known.strip_prefix(&prefix).or(known.strip_prefix(CAPACITY_SCHEDULER_PREFIX)));
            let suggestion = find_closest(setting, settings.filter(|known| !known.contains('.')))?;
            return Some(format!("{}{suggestion}", key.strip_suffix(setting)?));
        } else if rest.starts_with("root.") {
            return None;
        }
    }
    let (stem, id) = match key.rsplit_once('.') {
        Some((stem, id)) if resource_manager_ids.iter().any(|known_id| known_id == id) => key.split_at(stem.len()),
        _ => (key, ""),
    };
    // Hadoop builds some keys by adding a name to another, as for each ResourceManager or auxiliary service.
    let extends_known_key = stem.rsplit_once('.').is_some_and(|(start, _)| KNOWN_KEYS.contains(start));
    find_closest(stem, KNOWN_KEYS.iter().copied())
        .filter(|_| !extends_known_key)
        .map(|suggestion| format!("{suggestion}{id}"))
}

/// `None` if `name` is among `candidates`, or resembles none of them.
fn find_closest<'a>(name: &str, candidates: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    if candidates.clone().any(|candidate| candidate == name) {
        return None;
    }
    let normalize = |text: &str| text.replace(SEPARATORS, "").to_lowercase();
    let normalized_name = normalize(name);
    let measure_distance = |candidate: &'a str| {
        let (normalized_candidate, omits_words) = (normalize(candidate), omits_words(name, candidate));
        let may_match = omits_words || normalized_name.len().abs_diff(normalized_candidate.len()) <= MAX_EDIT_DISTANCE;
        let distance = may_match.then(|| strsim::levenshtein(&normalized_name, &normalized_candidate))?;
        let is_typo = distance <= MAX_EDIT_DISTANCE && distance * 4 < normalized_name.len();
        (omits_words || is_typo).then_some((distance, candidate))
    };
    candidates.filter_map(measure_distance).min().map(|(_, candidate)| candidate)
}

/// Whether `name` is `candidate` without one or two of its words.
fn omits_words(name: &str, candidate: &str) -> bool {
    let word_count = name.split(SEPARATORS).count();
    let missing_count = candidate.split(SEPARATORS).count().saturating_sub(word_count);
    let mut candidate_words = candidate.split(SEPARATORS);
    (1..=MAX_MISSING_WORDS).contains(&missing_count)
        && word_count > 2 * missing_count
        && name.split(SEPARATORS).all(|word| candidate_words.any(|candidate_word| candidate_word == word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suggest_spelling(key: &str) -> Option<String> {
        let suggestion = suggest_key(&format!("yarn.{key}"), &["root", "root.etl"].into(), &["rm1".to_owned()]);
        suggestion.map(|key| key["yarn.".len()..].to_owned())
    }

    #[test]
    fn misspelt_key_suggests_the_known_key() {
        for (misspelt, expected) in [
            (
                "nodemanager.disk-health-checker.max-disk-utilization-percentage",
                "nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage",
            ),
            ("node-labels.enable", "node-labels.enabled"),
            ("node-labels.enabeld", "node-labels.enabled"),
            ("nodelabels.Enabled", "node-labels.enabled"),
            ("nodemanager.resource.memory.mb", "nodemanager.resource.memory-mb"),
            ("resourcemanger.hostname.rm1", "resourcemanager.hostname.rm1"),
            ("scheduler.capacity.root.etl.maximum-capcity", "scheduler.capacity.root.etl.maximum-capacity"),
            ("scheduler.capacity.maximum-am-percent", "scheduler.capacity.maximum-am-resource-percent"),
            (
                "scheduler.capacity.root.accessible-node-labels.CORE.capcity",
                "scheduler.capacity.root.accessible-node-labels.CORE.capacity",
            ),
        ] {
            assert_eq!(suggest_spelling(misspelt).as_deref(), Some(expected), "{misspelt}");
        }
    }

    #[test]
    fn known_or_unrelated_key_has_no_suggestion() {
        for key in [
            "node-labels.am.default-node-label-expression",
            "resourcemanager.hostname.rm1",
            "resourcemanager.hostname.a",
            "nodemanager.aux-services.spark_shuffle.class",
            "scheduler.capacity.root.etl.capacity",
            "scheduler.capacity.root.x.capacity",
            "scheduler.capacity.root.etl.user-settings.bob.weight",
            "our-plugin.interval",
        ] {
            assert_eq!(suggest_spelling(key), None, "{key}");
        }
    }
}
