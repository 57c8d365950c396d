//! The configuration file: its location, parsing and validation.

mod file;
mod locations;
#[cfg(test)]
mod tests;

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;

use crate::{
    policy::LabelPolicy,
    util::fs::{MIB, read_text},
};
pub use locations::{DEFAULT_CONFIG_PATH, DEFAULT_HADOOP_CONF_DIR, Locations};

/// Below the 20 minutes after which a NodeManager by default discards its provider's output.
pub const MAX_GATE_TIMEOUT: Duration = Duration::from_mins(15);
pub const MIN_GATE_TIMEOUT: Duration = Duration::from_millis(100);
pub const MAX_CONFIG_BYTES: usize = MIB;
pub const DEFAULT_STATUS_PORT: u16 = 9465;
const DEFAULT_INTERVAL: Duration = Duration::from_secs(5);
const DEFAULT_GATE_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum LogFormat {
    #[default]
    #[serde(rename = "text")]
    Text,
    #[serde(rename = "json")]
    Json,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub policy: LabelPolicy,
    pub interval: Duration,
    pub gate_timeout: Duration,
    pub log_format: LogFormat,
    pub metrics_address: Option<SocketAddr>,
    pub is_cloudwatch_enabled: bool,
    /// Zero disables the status port, and with it the fallback.
    pub status_port: u16,
    /// The fraction of the expected Spot memory below which there is a Spot shortage.
    pub fallback_below: f64,
    pub fallback_eviction: bool,
    /// The file that this came from, or `None` for the defaults.
    pub path: Option<PathBuf>,
    /// The file as written, which the agent stores as the last valid configuration of this boot.
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{}, line {line}: {cause}", path.display())]
    Invalid { path: PathBuf, line: usize, cause: String },
}

impl Config {
    /// Reads `path`, or else the default file if there is one.
    pub fn load(path: Option<&Path>) -> Result<Self, ConfigError> {
        let file = path.unwrap_or(Path::new(DEFAULT_CONFIG_PATH));
        match read_text(file, MAX_CONFIG_BYTES) {
            Ok(text) => Self::parse(text, file),
            // A dangling symlink is an error, and does not select the defaults.
            Err(cause) if path.is_none() && cause.kind() == io::ErrorKind::NotFound && !file.is_symlink() => {
                Ok(Self::default())
            }
            Err(cause) => Err(ConfigError::Unreadable { path: file.to_owned(), cause }),
        }
    }

    pub fn needs_cluster_metrics(&self) -> bool {
        self.metrics_address.is_some() || self.is_cloudwatch_enabled
    }

    /// `fallback_after`, unless this configuration has no use for leases or no way to grant them.
    pub fn get_fallback_delay(&self) -> Option<Duration> {
        self.policy
            .fallback_after
            .filter(|_| self.status_port != 0 && !self.policy.preset.get_executor_label().is_default_partition())
    }

    pub fn parse(text: String, path: &Path) -> Result<Self, ConfigError> {
        match file::parse_config(&text, file::ALLOWS_TAGS) {
            Ok(config) => Ok(Self { text, path: Some(path.to_owned()), ..config }),
            Err(file::ParseError { offset, cause }) => {
                let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
                Err(ConfigError::Invalid { path: path.to_owned(), line, cause })
            }
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            policy: LabelPolicy::default(),
            interval: DEFAULT_INTERVAL,
            gate_timeout: DEFAULT_GATE_TIMEOUT,
            log_format: LogFormat::default(),
            metrics_address: None,
            is_cloudwatch_enabled: false,
            status_port: DEFAULT_STATUS_PORT,
            fallback_below: 0.5,
            fallback_eviction: true,
            path: None,
            text: String::new(),
        }
    }
}

impl AsRef<LabelPolicy> for Config {
    fn as_ref(&self) -> &LabelPolicy {
        &self.policy
    }
}
