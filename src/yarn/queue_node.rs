//! The paths of the queues in a scheduler's response, over REST or RPC.

use crate::{
    queues::{ROOT, get_short_name},
    util::fs::MIB,
};

/// For all paths together. Each repeats its parent's, so a small response can expand to gigabytes of them.
const MAX_TOTAL_PATH_BYTES: usize = 16 * MIB;

#[derive(Debug, thiserror::Error)]
#[error("the queue paths together exceed the limit of {} MiB", MAX_TOTAL_PATH_BYTES / MIB)]
pub struct QueuePathsTooLong;

/// A queue in a response.
pub trait QueueNode: Sized {
    /// Some versions give the whole path.
    fn name(&self) -> &str;
    fn children(&self) -> &[Self];

    /// Every queue with its path, taking this one as the root. Children precede their parent.
    fn flatten(&self) -> Result<Vec<(String, &Self)>, QueuePathsTooLong> {
        let (mut queues, mut remaining_bytes) = (Vec::new(), MAX_TOTAL_PATH_BYTES);
        collect_subtree(self, ROOT.to_owned(), &mut remaining_bytes, &mut queues)?;
        Ok(queues)
    }

    fn list_paths(&self) -> Result<Vec<String>, QueuePathsTooLong> {
        Ok(self.flatten()?.into_iter().map(|(path, _)| path).collect())
    }
}

fn collect_subtree<'a, Q: QueueNode>(
    queue: &'a Q,
    path: String,
    remaining_bytes: &mut usize,
    queues: &mut Vec<(String, &'a Q)>,
) -> Result<(), QueuePathsTooLong> {
    *remaining_bytes = remaining_bytes.checked_sub(path.len()).ok_or(QueuePathsTooLong)?;
    for child in queue.children() {
        collect_subtree(child, format!("{path}.{}", get_short_name(child.name())), remaining_bytes, queues)?;
    }
    queues.push((path, queue));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone)]
    struct TestQueue(String, Vec<TestQueue>);

    impl QueueNode for TestQueue {
        fn name(&self) -> &str {
            &self.0
        }

        fn children(&self) -> &[Self] {
            &self.1
        }
    }

    fn build_tree(parent_name: &str, leaf_name: &str, leaf_count: usize) -> TestQueue {
        let leaves = vec![TestQueue(leaf_name.to_owned(), Vec::new()); leaf_count];
        TestQueue(String::new(), vec![TestQueue(parent_name.to_owned(), leaves)])
    }

    #[test]
    fn name_may_be_short_or_a_whole_path() {
        for leaf_name in ["b", "root.a.b"] {
            assert_eq!(build_tree("a", leaf_name, 1).list_paths().unwrap(), ["root.a.b", "root.a", "root"]);
        }
    }

    #[test]
    fn long_name_with_many_children_is_rejected() {
        let error = build_tree(&"a".repeat(100_000), "b", 1_000).list_paths().unwrap_err();
        assert!(error.to_string().contains("limit of 16 MiB"));
    }
}
