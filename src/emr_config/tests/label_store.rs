//! The default mode for each kind of label store.

use super::*;
use crate::hadoop::keys;

const HDFS_STORE: (&str, &str) = (keys::LABEL_STORE, "hdfs:///labels");

/// Hadoop resolves the store with `new Path(root).getFileSystem(conf)`.
#[test]
fn a_store_that_is_not_local_selects_distributed_mode() {
    for (store, default_fs, expected_mode) in [
        (json!("hdfs://namenode:8020/labels"), "", "distributed"),
        (json!("s3://bucket/labels"), "file:///", "distributed"),
        (json!("/apps/yarn/nodelabels"), "", "distributed"),
        (json!("/apps/file:labels"), "", "distributed"),
        (json!({"Ref": "Store"}), "file:///", "distributed"),
        (json!("/mnt/a:b"), "file:///", "centralized"),
        (json!(" file:///mnt/labels"), "", "centralized"),
        (json!("file:/mnt/labels"), "hdfs://namenode", "centralized"),
    ] {
        let input = json!([
            {"Classification": "yarn-site", "Properties": {keys::LABEL_STORE: store}},
            {"Classification": "core-site", "Properties": {"fs.defaultFS": default_fs}},
        ]);
        let merged = merge_with_defaults(&input.to_string()).unwrap();
        assert_eq!(merged.get(keys::LABEL_MODE).unwrap(), expected_mode, "{input}");
        assert_eq!(merged.warnings.contains("stops the ResourceManager"), expected_mode == "distributed");
        assert!(!merged.warnings.contains("warning"), "{}", merged.warnings);
    }
}

#[test]
fn an_explicit_mode_takes_precedence_with_a_warning_if_centralized() {
    for mode in [LabelMode::Centralized, LabelMode::Distributed] {
        let name = mode.to_string();
        let from_flag =
            MergeOptions { mode: Some(mode), ..OVERWRITE }.merge(&build_classification("yarn-site", &[HDFS_STORE]));
        let from_file = OVERWRITE.merge(&build_classification("yarn-site", &[HDFS_STORE, (keys::LABEL_MODE, &name)]));
        for merged in [from_flag.unwrap(), from_file.unwrap()] {
            assert_eq!(merged.get(keys::LABEL_MODE).unwrap(), name);
            assert_eq!(
                merged.warnings.contains(&format!("warning: {}", keys::LABEL_STORE)),
                mode == LabelMode::Centralized
            );
        }
    }
}
