//! Keeps the configuration file a copy of one object in S3.
//!
//! The file stays the node's only source, so the gate and the next boot have the last good rules without S3.
//! For a node that has no good file, primary nodes keep the last good text in a second object. That avoids taking
//! rules from an unauthenticated peer.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::context::AgentContext;
use crate::{
    aws::{self, EmrInfo, S3Uri},
    config::{self, Config, Locations},
    state::{Problem, ProblemKind},
    util::{
        fs::{read_text, replace_file},
        retry::{self, Cooldown},
    },
};

const CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// The NodeManager starts after the agent, so a slow first download is left to `poll_object`.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BACKUP_RETRY_INTERVAL: Duration = Duration::from_secs(6 * 3600);
const BACKUP_SUFFIX: &str = ".last-good";
/// Invalid TOML, since a missing or empty file would give the gate the default rules.
pub const PLACEHOLDER_CONFIG: &str = "This node has no configuration yet; see `emr-labeler status`.\n";

#[derive(Clone, Debug, thiserror::Error)]
enum ConfigSyncError {
    #[error("cannot read {object}: {cause}")]
    Download { object: S3Uri, cause: aws::ApiError },
    #[error(transparent)]
    Invalid(Arc<config::ConfigError>),
    #[error("{0} is empty; for the defaults, write preset = \"core-task\" in it")]
    Empty(S3Uri),
    #[error("cannot write {}: {kind}", path.display())]
    Write { path: PathBuf, kind: io::ErrorKind },
}

impl ConfigSyncError {
    fn get_fix(&self) -> &'static str {
        match self {
            Self::Download { .. } => {
                "check the object, the route to S3, and that the instance role has s3:GetObject on it"
            }
            Self::Invalid(_) | Self::Empty(_) => "upload a corrected file",
            Self::Write { .. } => "free disk space there, or make its directory writable for the agent",
        }
    }
}

struct DownloadedConfig {
    etag: Option<String>,
    text: Result<String, ConfigSyncError>,
}

pub struct S3ConfigSync {
    object: S3Uri,
    path: PathBuf,
    latest: Option<DownloadedConfig>,
    /// The text that this agent last wrote to the backup object.
    backup_text: Option<String>,
    backup_cooldown: Cooldown<()>,
}

impl S3ConfigSync {
    /// Fetches the object first if `path` holds no valid rules.
    pub async fn start(object: S3Uri, path: PathBuf, locations: &Locations) -> Self {
        let backup_cooldown = Cooldown::new(CHECK_INTERVAL, MAX_BACKUP_RETRY_INTERVAL);
        let mut sync = Self { object, path, latest: None, backup_text: None, backup_cooldown };
        if !sync.path.exists() {
            // `poll_object` reports an unwritable file.
            _ = install_file(&sync.path, PLACEHOLDER_CONFIG);
        }
        if !sync.has_valid_file() {
            _ = timeout(STARTUP_TIMEOUT, sync.update_file(locations)).await;
        }
        sync
    }

    /// Checks each minute, and before it forwards a `requested_reload` to `reload`.
    pub async fn poll_object(mut self, context: &AgentContext<'_>, requested_reload: &Notify, reload: &Notify) -> ! {
        let (locations, mut is_requested) = (context.locations, false);
        loop {
            let (has_changed, problem) = self.update_file(locations).await;
            if is_requested || has_changed {
                reload.notify_one();
            }
            context.set_problem(ProblemKind::ConfigSync, problem);
            self.update_backup(locations).await;
            is_requested = tokio::select! {
                () = requested_reload.notified() => true,
                () = sleep(retry::add_jitter(CHECK_INTERVAL)) => false,
            };
        }
    }

    fn has_valid_file(&self) -> bool {
        Config::load(Some(&self.path)).is_ok()
    }

    /// Returns whether the file has changed, and why it is not a copy of the object.
    async fn update_file(&mut self, locations: &Locations) -> (bool, Option<Problem>) {
        let error = match self.copy_object(locations).await {
            Ok(has_changed) => return (has_changed, None),
            Err(error) => error,
        };
        let is_restored = !self.has_valid_file() && self.restore_backup(locations).await.is_some();
        let consequence = match self.has_valid_file() {
            true => "until then the last good configuration stays in effect",
            false => "until then a node that has no label waits in PENDING",
        };
        (
            is_restored,
            Some(Problem::new(ProblemKind::ConfigSync, &error, format!("{}; {consequence}", error.get_fix()))),
        )
    }

    /// Returns whether the file has changed.
    async fn copy_object(&mut self, locations: &Locations) -> Result<bool, ConfigSyncError> {
        let known_etag = self.latest.as_ref().and_then(|latest| latest.etag.clone());
        let download = aws::download_object(locations, &self.object, known_etag, config::MAX_CONFIG_BYTES).await;
        let download = download.map_err(|cause| ConfigSyncError::Download { object: self.object.clone(), cause })?;
        if let Some(download) = download {
            self.latest =
                Some(DownloadedConfig { etag: download.etag, text: validate_text(&self.object, download.text) });
        }
        let Some(latest) = &self.latest else { return Ok(false) };
        let text = latest.text.as_ref().map_err(Clone::clone)?;
        // Also when the object is the same, so that an edit on this node does not last.
        if read_text(&self.path, config::MAX_CONFIG_BYTES).is_ok_and(|installed| installed == *text) {
            return Ok(false);
        }
        install_file(&self.path, text)
            .map_err(|error| ConfigSyncError::Write { path: self.path.clone(), kind: error.kind() })?;
        info!(object = ?self.object.to_string(), "installed a new configuration");
        Ok(true)
    }

    async fn restore_backup(&self, locations: &Locations) -> Option<()> {
        let backup = self.object.with_suffix(BACKUP_SUFFIX);
        let download = aws::download_object(locations, &backup, None, config::MAX_CONFIG_BYTES).await.ok()??;
        install_file(&self.path, &validate_text(&backup, download.text).ok()?).ok()?;
        info!(object = ?backup.to_string(), "restored the last good configuration");
        Some(())
    }

    /// A failure is not a problem in `status`, since the instance role need not allow writes.
    async fn update_backup(&mut self, locations: &Locations) {
        let Some(DownloadedConfig { text: Ok(text), .. }) = &self.latest else { return };
        let is_due = self.backup_text.as_ref() != Some(text) && self.backup_cooldown.check_elapsed().is_ok();
        if !is_due || !EmrInfo::read(&locations.emr_info_dir).is_primary() {
            return;
        }
        let backup = self.object.with_suffix(BACKUP_SUFFIX);
        match aws::upload_object(locations, backup.clone(), text.clone()).await {
            Ok(()) => self.backup_text = Some(text.clone()),
            Err(cause) => {
                warn!(object = ?backup.to_string(), "cannot store the last good configuration for new nodes: {cause}");
                self.backup_cooldown.record_failure(&());
            }
        }
    }
}

/// An empty file means the defaults, but an empty object is far more likely a failed upload.
fn validate_text(object: &S3Uri, text: String) -> Result<String, ConfigSyncError> {
    let config =
        Config::parse(text, object.to_string().as_ref()).map_err(|error| ConfigSyncError::Invalid(Arc::new(error)))?;
    match config.text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
        true => Err(ConfigSyncError::Empty(object.clone())),
        false => Ok(config.text),
    }
}

/// Synced, since the next boot starts from it.
fn install_file(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    replace_file(&path, text.as_bytes(), fs::File::sync_all)
}
