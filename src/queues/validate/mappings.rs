//! The rules in `queue-mappings`, which send a user's or a group's applications to a queue.

use std::collections::HashMap;

use super::{HadoopVersions, QueueValidator, Remediation};
use crate::queues::{PREFIX, Queue, get_short_name, iter_ancestor_paths_with_root};

/// The versions that reject a rule, and the reason.
type RuleError = (HadoopVersions, &'static str);

const NOT_A_LEAF: &str = "which names no leaf queue";
const NO_AUTO_CREATION: &str = "whose parent queue creates no queues";

impl<'a> QueueValidator<'a> {
    pub(super) fn check_mappings(&mut self) {
        if self.properties.get(&format!("{PREFIX}mapping-rule-format")).is_some_and(|format| format == "json") {
            return;
        }
        let key = format!("{PREFIX}queue-mappings");
        let (rules, queues_by_name) = (self.properties.get_list(&key), self.index_queues_by_name());
        let results: Vec<(&str, Option<RuleError>)> =
            rules.iter().map(|rule| (rule.as_str(), self.check_rule(rule, &queues_by_name))).collect();
        // Each remediation repeats the whole list, so there is one for each kind of error, and not for each rule.
        let mut reported = Vec::new();
        for &(rule, error) in &results {
            let Some((versions, reason)) = error else { continue };
            if versions == HadoopVersions::NONE || reported.contains(&error) {
                continue;
            }
            reported.push(error);
            let other_rules: Vec<&str> =
                results.iter().filter(|(_, other_error)| *other_error != error).map(|(rule, _)| *rule).collect();
            let suffix = match rules.len() - other_rules.len() - 1 {
                0 => String::new(),
                count => format!(", and {count} more like it"),
            };
            // Hadoop ignores an empty value, and reads a single comma as an empty list.
            let replacement = if other_rules.is_empty() { ",".to_owned() } else { other_rules.join(",") };
            self.add_error(
                versions,
                format!("{key} has {rule:?}, {reason}{suffix}"),
                Remediation::set(&key, replacement),
            );
        }
    }

    fn check_rule(&self, rule: &str, queues_by_name: &HashMap<&str, &Queue>) -> Option<RuleError> {
        let config = self.config;
        let find_queue = |name: &str| queues_by_name.get(name).copied();
        let ["u" | "g", _, target] = rule.split(':').map(str::trim).collect::<Vec<_>>()[..] else {
            return Some((HadoopVersions::ALL, "which is neither u:USER:QUEUE nor g:GROUP:QUEUE"));
        };
        let Some((parent_name, leaf_name)) = target.rsplit_once('.') else {
            let versions =
                find_queue(target).map_or(HadoopVersions::ALL, |queue| self.get_parent_versions(&queue.path));
            return (!target.contains('%')).then_some((versions, NOT_A_LEAF));
        };
        let Some(Queue { path: parent_path, .. }) = find_queue(parent_name) else {
            let mut ancestors = iter_ancestor_paths_with_root(parent_name).filter_map(find_queue);
            let may_be_created =
                parent_name.contains('%') || ancestors.any(|queue| config.has_flexible_auto_creation(&queue.path));
            return (!may_be_created).then_some((HadoopVersions::ALL, "whose parent queue does not exist"));
        };
        let leaf_path = format!("{parent_path}.{leaf_name}");
        Some(match self.get_leaf_versions(parent_path) {
            _ if config.is_managed_parent(&leaf_path) || config.has_flexible_auto_creation(&leaf_path) => {
                (HadoopVersions::ALL, NOT_A_LEAF)
            }
            _ if find_queue(&leaf_path).is_some_and(Queue::is_leaf) => {
                let versions = match parent_path == parent_name {
                    true => HadoopVersions::BEFORE_3_2,
                    false => HadoopVersions::BEFORE_3_2 | HadoopVersions::ONLY_3_3,
                };
                (versions, "which must give the leaf queue's name alone")
            }
            _ if config.is_managed_parent(parent_path) => (HadoopVersions::BEFORE_3_2, NO_AUTO_CREATION),
            _ if config.has_flexible_auto_creation(parent_path) => (HadoopVersions::BEFORE_3_4, NO_AUTO_CREATION),
            HadoopVersions::NONE if leaf_name == "%user" => (HadoopVersions::BEFORE_3_4, NO_AUTO_CREATION),
            HadoopVersions::NONE if leaf_name.contains('%') => return None,
            _ => (HadoopVersions::ALL, NO_AUTO_CREATION),
        })
    }

    /// Each queue by its path and by its short name. A name that a leaf and a parent share refers to the leaf.
    fn index_queues_by_name(&self) -> HashMap<&'a str, &'a Queue> {
        let mut queues: Vec<&Queue> = self.tree.queues().iter().collect();
        queues.sort_by_cached_key(|queue| self.is_always_leaf(&queue.path));
        queues
            .into_iter()
            .flat_map(|queue| [(queue.path.as_str(), queue), (get_short_name(&queue.path), queue)])
            .collect()
    }
}
