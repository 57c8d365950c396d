//! Whether the primary can check the ResourceManager's label store before a write.

use super::{ClassificationMerger, YARN_CLASSIFICATION};
use crate::hadoop::keys;

pub const LABEL_STORE_RISK: &str = "the primary cannot check that the store is writable, and one failed write to it \
                                    stops the ResourceManager";

/// Whether `root_directory` is on the ResourceManager's local file system. A path with no scheme is on `default_fs`.
pub fn is_local_store(root_directory: &str, default_fs: &str) -> bool {
    get_scheme(root_directory).or_else(|| get_scheme(default_fs)) == Some("file")
}

/// As in Hadoop's `Path`, a colon ends a scheme only if no slash precedes it.
fn get_scheme(path: &str) -> Option<&str> {
    path.split_once(':').map(|(scheme, _)| scheme).filter(|scheme| !scheme.contains('/'))
}

/// The merged file's store, unless it is known to be local. EMR's default store is local.
pub fn find_remote_store(merge: &ClassificationMerger) -> Option<String> {
    let default_fs = merge.get_value("core-site", keys::DEFAULT_FILE_SYSTEM).unwrap_or_else(|| "hdfs:///".to_owned());
    merge
        .get_value(YARN_CLASSIFICATION, keys::LABEL_STORE)
        .filter(|root_directory| !is_local_store(root_directory, &default_fs))
}
