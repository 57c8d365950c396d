//! Settings that must be numbers, and the limits among them.

use std::{collections::HashMap, ops::BitOr};

use super::{HadoopVersions, QueueValidator, format_number, guess_number};
use crate::{
    hadoop::AllocationLimit,
    queues::{
        LABEL_INFIX, MAXIMUM_AM_RESOURCE_PERCENT, MINIMUM_USER_LIMIT_PERCENT, PREFIX, USER_LIMIT_FACTOR, format_key,
        iter_ancestor_paths_with_root,
    },
};

const MAXIMUM_APPLICATIONS: &str = "maximum-applications";
const MAXIMUM_LIFETIME: &str = "maximum-application-lifetime";
const DEFAULT_LIFETIME: &str = "default-application-lifetime";

#[derive(Clone, Copy)]
enum NumberType {
    Integer,
    Float,
    /// An integer before Hadoop 3.4.
    FloatFrom3_4,
}

/// Each setting, with the versions that read it for the whole scheduler, for a parent and for a leaf.
const NUMERIC_SETTINGS: [(&str, NumberType, [HadoopVersions; 3]); 13] = {
    use NumberType::{Float, FloatFrom3_4, Integer};
    const ALL: HadoopVersions = HadoopVersions::ALL;
    const NONE: HadoopVersions = HadoopVersions::NONE;
    [
        (MAXIMUM_AM_RESOURCE_PERCENT, Float, [ALL, ALL, ALL]),
        (MINIMUM_USER_LIMIT_PERCENT, FloatFrom3_4, [HadoopVersions::FROM_3_4, NONE, ALL]),
        (MAXIMUM_LIFETIME, Integer, [NONE, HadoopVersions::EXCEPT_3_2, ALL]),
        (DEFAULT_LIFETIME, Integer, [NONE, HadoopVersions::EXCEPT_3_2, ALL]),
        (USER_LIMIT_FACTOR, Float, [HadoopVersions::FROM_3_4, NONE, ALL]),
        (MAXIMUM_APPLICATIONS, Integer, [ALL, NONE, ALL]),
        ("node-locality-delay", Integer, [ALL, NONE, NONE]),
        ("rack-locality-additional-delay", Integer, [ALL, NONE, NONE]),
        ("priority", Integer, [NONE, ALL, ALL]),
        ("default-application-priority", Integer, [NONE, NONE, ALL]),
        ("max-parallel-apps", Integer, [HadoopVersions::FROM_3_3; 3]),
        ("maximum-allocation-mb", Integer, [NONE, ALL, ALL]),
        ("maximum-allocation-vcores", Integer, [NONE, ALL, ALL]),
    ]
};

impl QueueValidator<'_> {
    pub(super) fn check_numbers(&mut self) {
        let (tree, properties) = (self.tree, self.properties);
        let versions_with_leaves = tree.leaf_paths().map(|path| self.get_leaf_versions(path)).reduce(BitOr::bitor);
        for (setting, number_type, [global_versions, parent_versions, leaf_versions]) in NUMERIC_SETTINGS {
            // Only leaves read the global `maximum-applications`, so it is not checked if all are created on demand.
            let global_versions =
                versions_with_leaves.filter(|_| setting == MAXIMUM_APPLICATIONS).unwrap_or(global_versions);
            self.check_number(&format!("{PREFIX}{setting}"), number_type, global_versions);
            for queue in tree.queues() {
                let versions = if self.is_always_leaf(&queue.path) { leaf_versions } else { parent_versions };
                self.check_number(&format_key(&queue.path, setting), number_type, versions);
            }
        }
        for key in properties.keys().filter(|key| key.ends_with(MAXIMUM_AM_RESOURCE_PERCENT)) {
            if let Some((path, _)) = key.strip_prefix(PREFIX).and_then(|suffix| suffix.split_once(LABEL_INFIX))
                && tree.get(path).is_some()
            {
                self.check_number(key, NumberType::Float, HadoopVersions::ALL);
            }
        }
        let limits = [
            ("mb", "memory-mb", AllocationLimit::read_memory_mb(properties)),
            ("vcores", "vcores", AllocationLimit::read_vcores(properties)),
        ];
        for queue in tree.queues() {
            for (key_suffix, resource, limit) in &limits {
                self.check_maximum_allocation(&queue.path, key_suffix, resource, limit);
            }
            self.check_lifetime(&queue.path);
        }
        self.check_user_weights();
    }

    /// `versions` are those that read `key`.
    fn check_number(&mut self, key: &str, number_type: NumberType, versions: HadoopVersions) {
        let Some(text) = self.properties.get(key).filter(|_| versions != HadoopVersions::NONE) else { return };
        let (guess, is_float) = (guess_number(&text), text.parse::<f64>().is_ok());
        let versions = match number_type {
            NumberType::Float if is_float => return,
            NumberType::Float => {
                let is_percentage = key.ends_with(MAXIMUM_AM_RESOURCE_PERCENT) && text.ends_with('%');
                let replacement = guess.map(|number| if is_percentage { number / 100.0 } else { number });
                return self.reject_value(versions, key, "which is not a number", format_number(replacement));
            }
            _ if text.parse::<i64>().is_ok() => return,
            NumberType::FloatFrom3_4 if is_float && versions == HadoopVersions::FROM_3_4 => return,
            NumberType::FloatFrom3_4 if is_float => HadoopVersions::BEFORE_3_4,
            _ => versions,
        };
        self.reject_value(versions, key, "which is not a whole number", format_number(guess.map(f64::round)));
    }

    /// From Hadoop 3.3, the list in `maximum-allocation` overrides the key for a single resource.
    fn check_maximum_allocation(&mut self, path: &str, key_suffix: &str, resource: &str, limit: &AllocationLimit) {
        let list_key = format_key(path, "maximum-allocation");
        let single_key = format!("{list_key}-{key_suffix}");
        let reason = format!("above the {} of {}", limit.value, limit.key);
        let exceeds_limit = |text: &str| text.trim().parse().is_ok_and(|value: i64| value > limit.value);
        let is_excessive = |entry: &&mut String| {
            entry.split_once('=').is_some_and(|(name, value)| name == resource && exceeds_limit(value))
        };
        let mut entries = self.properties.get_list(&list_key);
        if let Some(entry) = entries.iter_mut().find(is_excessive) {
            *entry = format!("{resource}={}", limit.value);
            self.reject_value(HadoopVersions::FROM_3_3, &list_key, &reason, entries.join(","));
        } else if self.properties.get(&single_key).is_some_and(|text| exceeds_limit(&text)) {
            let versions = if entries.is_empty() { HadoopVersions::ALL } else { HadoopVersions::BEFORE_3_3 };
            self.reject_value(versions, &single_key, &reason, limit.value);
        }
    }

    fn check_lifetime(&mut self, path: &str) {
        let get_seconds =
            |path: &str, setting| self.get_setting(path, setting)?.parse::<i64>().ok().filter(|seconds| *seconds >= 0);
        if let Some(default) = get_seconds(path, DEFAULT_LIFETIME)
            && let Some((source_path, maximum @ 1..)) =
                iter_ancestor_paths_with_root(path).find_map(|path| Some((path, get_seconds(path, MAXIMUM_LIFETIME)?)))
            && default > maximum
        {
            let is_set_on_leaf = source_path == path && self.is_always_leaf(path);
            let versions = if is_set_on_leaf { HadoopVersions::ALL } else { HadoopVersions::EXCEPT_3_2 };
            let reason = format!("above the {maximum} of {}", format_key(source_path, MAXIMUM_LIFETIME));
            self.reject_value(versions, &format_key(path, DEFAULT_LIFETIME), &reason, maximum);
        }
    }

    fn check_user_weights(&mut self) {
        let (properties, max_weights) = (self.properties, self.compute_max_user_weights());
        for key in properties.keys().filter(|key| key.ends_with(".weight")) {
            if let Some((path, _)) = key.strip_prefix(PREFIX).and_then(|suffix| suffix.split_once(".user-settings."))
                && let Some(&max_weight) = max_weights.get(path)
                && !properties.get_number(key).is_some_and(|weight| (0.0..=max_weight).contains(&weight))
            {
                let reason = format!("and must be from 0 to {max_weight}, which is 100 / {MINIMUM_USER_LIMIT_PERCENT}");
                self.reject_value(HadoopVersions::ALL, key, &reason, max_weight.floor());
            }
        }
    }

    /// By path. A user's weight may be at most 100 / `minimum-user-limit-percent`, for each leaf below the queue.
    fn compute_max_user_weights(&self) -> HashMap<String, f64> {
        let global_percent = self.properties.get(&format!("{PREFIX}{MINIMUM_USER_LIMIT_PERCENT}"));
        let mut max_weights = HashMap::new();
        for leaf_path in self.tree.leaf_paths().filter(|path| self.is_always_leaf(path)) {
            let percent = self.get_setting(leaf_path, MINIMUM_USER_LIMIT_PERCENT).or_else(|| global_percent.clone());
            let leaf_weight = 100.0 / percent.and_then(|percent| percent.parse().ok()).unwrap_or(100.0);
            for path in iter_ancestor_paths_with_root(leaf_path) {
                let max_weight = max_weights.entry(path.to_owned()).or_insert(leaf_weight);
                *max_weight = f64::min(*max_weight, leaf_weight);
            }
        }
        max_weights
    }
}
