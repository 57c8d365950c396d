//! Sums over running nodes. The ResourceManager's cluster metrics exclude labelled nodes.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    policy::Label,
    yarn::{Node, NodeUtilization, Resources},
};

/// The running nodes of one label or market.
#[derive(Clone, Debug, Default, Serialize)]
pub struct NodeTotals {
    #[serde(rename = "nodes")]
    pub node_count: usize,
    #[serde(rename = "used")]
    pub used: Resources,
    #[serde(rename = "total")]
    pub total: Resources,
    #[serde(rename = "measured")]
    pub measured: Option<NodeUtilization>,
}

pub fn sum_by_label(nodes: &[Node]) -> BTreeMap<Label, NodeTotals> {
    sum_by_key(nodes.iter().map(|node| (node.label(), node)))
}

pub fn sum_by_key<'a, K>(nodes: impl Iterator<Item = (&'a K, &'a Node)>) -> BTreeMap<K::Owned, NodeTotals>
where
    K: ?Sized + Ord + ToOwned<Owned: Ord> + 'a,
{
    let mut totals_by_key = BTreeMap::<&K, NodeTotals>::new();
    for (key, node) in nodes.filter(|(_, node)| node.is_running()) {
        let totals = totals_by_key.entry(key).or_default();
        totals.node_count += 1;
        (totals.used, totals.total) = (totals.used + node.used(), totals.total + node.total());
        if let Some(measured) = node.utilization {
            let sum = totals.measured.get_or_insert_default();
            sum.memory_mb = sum.memory_mb.saturating_add(measured.memory_mb);
            sum.vcores += measured.vcores;
        }
    }
    totals_by_key.into_iter().map(|(key, totals)| (key.to_owned(), totals)).collect()
}
