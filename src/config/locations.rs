//! The paths and endpoints that the global flags and the environment select.

use std::path::{self, Path, PathBuf};

use reqwest::Url;

pub const DEFAULT_CONFIG_PATH: &str = "/etc/emr-labeler/config.toml";
pub const DEFAULT_HADOOP_CONF_DIR: &str = "/etc/hadoop/conf";

/// The locations of this node's files and servers.
#[derive(Clone, Debug)]
pub struct Locations {
    /// A configuration file that must exist. `None` means the default one, which may be absent.
    pub config_file: Option<PathBuf>,
    /// Whether the file came from `--config`, which requests a dry run with it, and not from the environment.
    pub is_config_from_flag: bool,
    /// The directory of `yarn-site.xml`.
    pub hadoop_conf_dir: PathBuf,
    /// ResourceManagers to use instead of the configured ones.
    pub resource_manager_urls: Vec<Url>,
    /// The directory of `extraInstanceData.json`.
    pub emr_info_dir: PathBuf,
    /// The directory in which the agent keeps its state.
    pub state_dir: PathBuf,
    /// The instance metadata service, unless it is disabled.
    pub metadata_endpoint: Option<String>,
}

impl Locations {
    /// The absolute path of the configuration file. `None` if it is not UTF-8, which JSON requires.
    pub(crate) fn resolve_config_path(&self) -> Option<PathBuf> {
        let path = path::absolute(self.config_file.as_deref().unwrap_or(Path::new(DEFAULT_CONFIG_PATH)));
        path.ok().filter(|path| path.to_str().is_some())
    }
}
