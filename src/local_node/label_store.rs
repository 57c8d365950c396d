//! Whether the ResourceManager on this machine could append to its label store. A failed append terminates it.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    sys::statvfs::{FsFlags, statvfs},
};
use serde::{Deserialize, Serialize};

use crate::{
    hadoop::{Configuration, keys},
    policy::LabelMode,
    util::fs::MIB,
};

const DEFAULT_ROOT: &str = "file:///tmp/hadoop-yarn-yarn/node-labels";
const EDIT_LOG: &str = "nodelabel.editlog";
/// Logs on the same disk may grow between the check and the write. A small file system needs 1% of its size.
const MIN_FREE_BYTES: u64 = 16 * MIB as u64;
/// Read-only in the agent's systemd sandbox, even if the ResourceManager can write to them.
const PROTECTED_DIRECTORIES: [&str; 3] = ["/usr", "/boot", "/etc"];
/// Inaccessible in the agent's systemd sandbox.
const HIDDEN_DIRECTORIES: [&str; 3] = ["/home", "/root", "/run/user"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LabelStoreFault {
    #[serde(rename = "read_only")]
    ReadOnly,
    #[serde(rename = "full")]
    Full,
    #[serde(rename = "edit_log_missing")]
    EditLogMissing,
    #[serde(rename = "io_error")]
    IoError,
}

impl LabelStoreFault {
    pub fn get_fix(self) -> &'static str {
        match self {
            Self::ReadOnly | Self::IoError => "on the primary node, repair that file system and mount it read-write",
            Self::Full => "on the primary node, free disk space on that file system, which often holds the logs too",
            Self::EditLogMissing => "restart the ResourceManager, which creates the store again",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabelStoreStatus {
    #[serde(rename = "path")]
    pub path: String,
    /// In distributed mode only the creation of a label is stored.
    #[serde(rename = "stores_node_labels")]
    pub stores_node_labels: bool,
    #[serde(rename = "fault")]
    pub fault: Option<LabelStoreFault>,
}

impl fmt::Display for LabelStoreStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the ResourceManager's label store, {}, ", self.path)?;
        f.write_str(match self.fault {
            None => return f.write_str("is writable"),
            Some(LabelStoreFault::ReadOnly) => "is on a read-only file system",
            Some(LabelStoreFault::Full) => "is on a full file system",
            Some(LabelStoreFault::IoError) => "is on a file system that returns I/O errors",
            Some(LabelStoreFault::EditLogMissing) => "has lost its edit log",
        })?;
        f.write_str("; a write would end the ResourceManager, so the agents delay their writes")
    }
}

#[derive(Debug, Default)]
pub struct LabelStore {
    /// `None` if the store is not on this machine.
    directory: Option<PathBuf>,
    stores_node_labels: bool,
    has_observed_edit_log: bool,
}

impl LabelStore {
    /// `conf` is the ResourceManager's configuration.
    pub fn configure(&mut self, conf: &Configuration) {
        let directory = find_directory(conf).filter(|_| conf.is_true(keys::LABELS_ENABLED));
        self.has_observed_edit_log &= directory == self.directory;
        self.stores_node_labels = conf.get_label_mode() != Some(LabelMode::Distributed);
        self.directory = directory;
    }

    pub fn check_status(&mut self) -> Option<LabelStoreStatus> {
        let directory = self.directory.as_ref()?;
        // A directory that was never observed may be in the ResourceManager's private /tmp, which is no fault.
        let edit_log_fault = match directory.join(EDIT_LOG).try_exists() {
            Ok(exists) => {
                self.has_observed_edit_log |= exists;
                let is_missing = !exists && (self.has_observed_edit_log || directory.join("nodelabel.mirror").exists());
                is_missing.then_some(LabelStoreFault::EditLogMissing)
            }
            Err(error) => (error.raw_os_error() == Some(Errno::EIO as i32)).then_some(LabelStoreFault::IoError),
        };
        let fault = check_file_system(directory).or(edit_log_fault);
        Some(LabelStoreStatus {
            path: directory.display().to_string(),
            stores_node_labels: self.stores_node_labels,
            fault,
        })
    }
}

/// A path with no scheme is on the default file system.
fn find_directory(conf: &Configuration) -> Option<PathBuf> {
    let root = conf.get(keys::LABEL_STORE).unwrap_or_else(|| DEFAULT_ROOT.to_owned());
    let is_default_local = conf.get(keys::DEFAULT_FILE_SYSTEM).is_none_or(|uri| uri.starts_with("file:"));
    let path = root.strip_prefix("file:").or(is_default_local.then_some(&root))?;
    let is_hidden = HIDDEN_DIRECTORIES.iter().any(|hidden| Path::new(path).starts_with(hidden));
    (path.starts_with('/') && !is_hidden).then(|| Path::new(path).components().collect())
}

fn check_file_system(directory: &Path) -> Option<LabelStoreFault> {
    // XFS shuts down on a disk error, where ext4 remounts read-only.
    let is_absent = |errno: &Errno| matches!(errno, Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES);
    let statistics = match directory.ancestors().map(statvfs).find(|result| !result.as_ref().is_err_and(is_absent))? {
        Ok(statistics) => statistics,
        Err(errno) => return (errno == Errno::EIO).then_some(LabelStoreFault::IoError),
    };
    let is_protected = PROTECTED_DIRECTORIES.iter().any(|protected| directory.starts_with(protected));
    if statistics.flags().contains(FsFlags::ST_RDONLY) && !is_protected {
        return Some(LabelStoreFault::ReadOnly);
    }
    let [total_bytes, free_bytes] = [statistics.blocks(), statistics.blocks_available()]
        .map(|count| count.saturating_mul(statistics.fragment_size()));
    (free_bytes < MIN_FREE_BYTES.min(total_bytes / 100)).then_some(LabelStoreFault::Full)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn build_conf(properties: &[(&str, &str)]) -> Configuration {
        let properties = [(keys::LABELS_ENABLED, "true")].iter().chain(properties);
        Configuration::from_properties("test", properties.map(|(key, value)| (key.to_string(), value.to_string())))
    }

    #[test]
    fn only_a_local_store_has_a_directory() {
        for (root, default_file_system, expected) in [
            ("file:///mnt/labels/", "hdfs://primary:8020", Some("/mnt/labels")),
            ("file:/mnt/labels", "hdfs://primary:8020", Some("/mnt/labels")),
            ("/apps/labels", "file:///", Some("/apps/labels")),
            ("file:///home/hadoop/labels", "file:///", None),
            ("/apps/labels", "hdfs://primary:8020", None),
            ("hdfs:///apps/labels", "file:///", None),
        ] {
            let conf = build_conf(&[(keys::LABEL_STORE, root), (keys::DEFAULT_FILE_SYSTEM, default_file_system)]);
            assert_eq!(find_directory(&conf).as_deref().and_then(Path::to_str), expected, "{root}");
        }
    }

    #[test]
    fn an_edit_log_is_missing_only_after_it_has_existed() {
        let directory = tempfile::tempdir().unwrap();
        let mut store = LabelStore::default();
        store.configure(&build_conf(&[(keys::LABEL_STORE, directory.path().to_str().unwrap())]));
        assert_eq!(store.check_status().unwrap().fault, None);
        fs::write(directory.path().join(EDIT_LOG), "").unwrap();
        assert_eq!(store.check_status().unwrap().fault, None);
        fs::remove_dir_all(&directory).unwrap();
        assert_eq!(store.check_status().unwrap().fault, Some(LabelStoreFault::EditLogMissing));
    }
}
