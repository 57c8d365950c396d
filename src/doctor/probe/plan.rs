//! Which applications the probe submits.

use std::collections::{BTreeSet, HashMap};

use crate::{
    doctor::context::is_assignable,
    policy::Label,
    queues::{QueueTree, get_short_name},
    yarn::Node,
};

pub struct ProbePlan<'a> {
    /// `None` if the queues' capacities are not known.
    pub queues: Option<&'a QueueTree>,
    /// The label on which an ApplicationMaster that requests none must be placed.
    pub default_label: Label,
    /// True for the FairScheduler.
    pub names_queues_by_path: bool,
}

pub struct ProbeRequest {
    /// The queue's path.
    pub queue: String,
    /// The name under which this Hadoop accepts that queue.
    pub(super) queue_name: String,
    pub label: Option<Label>,
    /// The label on which the ApplicationMaster must be placed. `Label::DEFAULT_PARTITION` allows any node.
    pub expected_label: Label,
}

impl ProbePlan<'_> {
    /// One request for each label that has nodes and a queue, and one with no label for each leaf that has capacity.
    pub(super) fn build_requests(&self, queue_paths: &[String], nodes: &[Node]) -> Vec<ProbeRequest> {
        let parents: BTreeSet<&str> = queue_paths.iter().filter_map(|path| Some(path.rsplit_once('.')?.0)).collect();
        let leaves = || queue_paths.iter().filter(|path| !parents.contains(path.as_str()));
        // `queues` may come from this machine's file, which lacks the queues that are created dynamically.
        let has_capacity = |leaf: &str, label: &Label| {
            self.queues.is_none_or(|queues| queues.get(leaf).is_none() || queues.has_capacity(leaf, label))
        };
        let mut name_counts = HashMap::<&str, usize>::new();
        queue_paths.iter().for_each(|path| *name_counts.entry(get_short_name(path)).or_default() += 1);
        let build_request = |leaf: &String, label: Option<&Label>| {
            // Before Hadoop 3.3 only a leaf's name works. From then on a name may be ambiguous, and the path works too.
            let uses_path = self.names_queues_by_path || name_counts[get_short_name(leaf)] > 1;
            ProbeRequest {
                queue: leaf.clone(),
                queue_name: if uses_path { leaf } else { get_short_name(leaf) }.to_owned(),
                label: label.cloned(),
                expected_label: label.unwrap_or(&self.default_label).clone(),
            }
        };

        let labels: BTreeSet<&Label> = nodes.iter().map(Node::label).filter(|label| is_assignable(label)).collect();
        let label_requests = labels.into_iter().filter_map(|label| {
            let candidates = leaves().filter(|leaf| has_capacity(leaf, label));
            // The default queue is the most likely to be running and open to all users.
            Some(build_request(candidates.min_by_key(|leaf| *leaf != "root.default")?, Some(label)))
        });
        let is_usable =
            |leaf: &&String| has_capacity(leaf, &Label::DEFAULT_PARTITION) || has_capacity(leaf, &self.default_label);
        label_requests.chain(leaves().filter(is_usable).map(|leaf| build_request(leaf, None))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaf_is_named_by_path_only_if_its_name_is_ambiguous() {
        let paths = ["root", "root.a", "root.a.etl", "root.b", "root.b.etl", "root.default"].map(str::to_owned);
        let plan = ProbePlan { queues: None, default_label: Label::DEFAULT_PARTITION, names_queues_by_path: false };
        let names: Vec<String> =
            plan.build_requests(&paths, &[]).into_iter().map(|request| request.queue_name).collect();
        assert_eq!(names, ["root.a.etl", "root.b.etl", "default"]);
    }
}
