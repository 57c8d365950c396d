//! The queues' names, states, ordering policies and default labels.

use std::collections::{BTreeMap, BTreeSet};

use super::{HadoopVersions, QueueValidator, Remediation};
use crate::{
    policy::Label,
    queues::{
        CAPACITY, CHILD_QUEUES, ParentQueue, Queue, RESOURCE_CALCULATOR, ROOT, STATE, format_default_label_key,
        format_key, get_short_name, iter_ancestor_paths_with_root,
    },
    util::text,
};

const CALCULATOR_PACKAGE: &str = "org.apache.hadoop.yarn.util.resource.";
const ORDERING_POLICY: &str = "ordering-policy";

impl QueueValidator<'_> {
    pub(super) fn check_hierarchy(&mut self) {
        let tree = self.tree;
        self.check_root_has_children();
        tree.parents().for_each(|parent| self.check_duplicate_children(parent));
        self.check_duplicate_leaf_names();
        self.check_resource_calculator();
        for queue in tree.queues() {
            self.check_state(&queue.path);
            self.check_ordering_policy(&queue.path);
        }
        tree.leaves().for_each(|leaf| self.check_default_label(leaf));
    }

    fn check_root_has_children(&mut self) {
        if !self.tree.descendants().is_empty() {
            return;
        }
        let (prefix, key) = (format_key(ROOT, ""), format_key(ROOT, CHILD_QUEUES));
        let paths = self.properties.keys_with_prefix(&prefix).filter_map(|suffix| suffix.strip_suffix(".capacity"));
        let remediation = match text::join(paths.filter(|path| !path.contains('.')), ",").as_str() {
            "" => Remediation::set_all([(key.clone(), "default"), (format_key("root.default", CAPACITY), "100")]),
            names => Remediation::set(&key, names),
        };
        let versions = match self.config.has_flexible_auto_creation(ROOT) {
            true => HadoopVersions::BEFORE_3_4,
            false => HadoopVersions::ALL,
        };
        self.add_error(versions, format!("{key} names no queue"), remediation);
    }

    fn check_duplicate_children(&mut self, parent: ParentQueue) {
        let path = &parent.queue.path;
        let mut visited = BTreeSet::new();
        let Some(duplicate) = parent.queue.settings.child_names.iter().find(|name| !visited.insert(*name)) else {
            return;
        };
        // A percentage then counts twice in the sum.
        let capacity = self.tree.get_capacity(&format!("{path}.{duplicate}"), &Label::DEFAULT_PARTITION);
        let breaks_sum = self.tree.is_legacy_mode && capacity.as_percent().is_some_and(|percent| percent > 0.0);
        let versions = if breaks_sum { HadoopVersions::ALL } else { HadoopVersions::BEFORE_3_3 };
        let unique_names = text::join(parent.children.iter().map(|child| &child.path[path.len() + 1..]), ",");
        let reason = format!("which names {duplicate} twice");
        self.reject_value(versions, &format_key(path, CHILD_QUEUES), &reason, unique_names);
    }

    fn check_duplicate_leaf_names(&mut self) {
        let mut paths_by_name = BTreeMap::<&str, Vec<&str>>::new();
        self.tree.leaf_paths().for_each(|path| paths_by_name.entry(get_short_name(path)).or_default().push(path));
        for paths in paths_by_name.values().filter(|paths| paths.len() > 1) {
            self.add_error(
                HadoopVersions::BEFORE_3_3,
                format!("the leaf queues {} share a name", paths.join(" and ")),
                Remediation::Manual(format!("rename {}, in its parent's list and in each of its keys", paths[1])),
            );
        }
    }

    fn check_resource_calculator(&mut self) {
        let Some(class) = self.properties.get(RESOURCE_CALCULATOR) else { return };
        let known_classes = ["Default", "Dominant"].map(|kind| format!("{CALCULATOR_PACKAGE}{kind}ResourceCalculator"));
        // Such a class may be in one of the user's jars.
        let is_third_party = class.contains('.') && !class.starts_with("org.apache.hadoop.");
        if !known_classes.contains(&class) && !is_third_party {
            let replacement = &known_classes[usize::from(class.to_lowercase().contains("dom"))];
            self.reject_value(
                HadoopVersions::ALL,
                RESOURCE_CALCULATOR,
                "which is not a class of Hadoop's",
                replacement,
            );
        }
    }

    fn check_state(&mut self, path: &str) {
        let get_state = |path: &str| Some(self.properties.get_untrimmed(&format_key(path, STATE))?.to_uppercase());
        let Some(state) = get_state(path) else { return };
        let inherited = iter_ancestor_paths_with_root(path).skip(1).find_map(|path| Some((path, get_state(path)?)));
        let key = format_key(path, STATE);
        match (state.as_str(), inherited) {
            ("RUNNING", Some((ancestor, ancestor_state))) if ancestor_state == "STOPPED" => {
                self.reject_value(HadoopVersions::ALL, &key, &format!("but {ancestor} is STOPPED"), "STOPPED");
            }
            ("RUNNING" | "STOPPED", _) => {}
            (other, _) => {
                let replacement = if other.trim().starts_with('R') { "RUNNING" } else { "STOPPED" };
                self.reject_value(HadoopVersions::ALL, &key, "and must be exactly RUNNING or STOPPED", replacement);
            }
        }
    }

    fn check_ordering_policy(&mut self, path: &str) {
        // A value with a dot is a class name.
        let Some(policy) = self.get_setting(path, ORDERING_POLICY).filter(|policy| !policy.contains('.')) else {
            return;
        };
        let key = format_key(path, ORDERING_POLICY);
        if self.is_always_leaf(path) {
            let versions = match policy.as_str() {
                "fifo" | "fair" => return,
                "fifo-with-partitions" => HadoopVersions::ONLY_3_2,
                "fifo-for-pending-apps" => HadoopVersions::BEFORE_3_3,
                _ => HadoopVersions::ALL,
            };
            let replacement = if policy.eq_ignore_ascii_case("fair") { "fair" } else { "fifo" };
            self.reject_value(versions, &key, "and a leaf queue takes fifo or fair", replacement);
        } else if !["utilization", "priority-utilization"].contains(&policy.as_str()) {
            let reason = "and a parent queue takes utilization or priority-utilization";
            self.reject_value(self.get_parent_versions(path), &key, reason, "utilization");
        }
    }

    fn check_default_label(&mut self, leaf: &Queue) {
        let Some(default) = leaf.get_default_label_setting() else { return };
        if default.name.is_empty() || leaf.accessible_labels().contains_name(&default.name) {
            return;
        }
        let key = format_default_label_key(&default.source_path);
        let remediation = match default.name.parse::<Label>() {
            Ok(label) => Remediation::set_all(self.tree.grant_access(&leaf.path, &label)),
            Err(_) => Remediation::set(&key, "LABEL"),
        };
        let cause = format!("{key} is {:?}, which {} may not use", default.name, leaf.path);
        self.add_error(self.get_leaf_versions(&leaf.path), cause, remediation);
    }
}
