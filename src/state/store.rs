//! The state directory: one writer, atomic replacement, and no trust in a file that another user could have written.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use nix::sys::statvfs::{FsFlags, statvfs};
use tokio::net::UnixListener;
use tracing::warn;

use super::{
    AgentState,
    format::{self, DecodeError},
    socket,
};
use crate::{
    policy::StateOrigin,
    util::fs::{MIB, read_bytes, replace_file},
};

const MAX_STATE_BYTES: usize = 8 * MIB;
/// Readable by every user, since the gate runs as `yarn`.
const DIRECTORY_MODE: u32 = 0o755;
/// Readable by no other user, since a reader could hold the lock and keep the agent from starting.
const LOCK_FILE_MODE: u32 = 0o600;
const WRITABLE_BY_OTHERS: u32 = 0o022;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Decode { path: PathBuf, cause: DecodeError },
    #[error("cannot create {}: run as root, or pass --state-dir: {cause}", path.display())]
    CreateDirectory { path: PathBuf, cause: io::Error },
    #[error("cannot open {}: {cause}", path.display())]
    OpenLock { path: PathBuf, cause: io::Error },
    /// Only the error's kind is kept, since its text names a temporary file and would differ each time.
    #[error("cannot write {}: {kind}", path.display())]
    Write { path: PathBuf, kind: ErrorKind },
    #[error(
        "another user could write {}, and so choose this node's label: give it to root, with `chmod go-w`",
        .0.display()
    )]
    Untrusted(PathBuf),
    #[error("another agent is running with {}", .0.display())]
    Locked(PathBuf),
}

/// The state, and where it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedState {
    pub state: AgentState,
    pub origin: StateOrigin,
}

impl LoadedState {
    /// Whether this is the latest state of an agent that still runs.
    pub fn is_current(&self) -> bool {
        self.origin == StateOrigin::Socket || (self.origin == StateOrigin::File && self.state.agent.is_running())
    }
}

pub struct StateStore {
    directory: PathBuf,
}

impl StateStore {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned() }
    }

    /// Returns this boot's state, if there is one: from the agent's socket, or else from the file.
    pub async fn load_state(&self) -> Result<Option<LoadedState>, StoreError> {
        if let Some(bytes) = socket::read_from_agent(&self.directory, MAX_STATE_BYTES).await
            && let Ok(Some(state)) = format::decode_state(&bytes, &read_boot_id())
        {
            return Ok(Some(LoadedState { state, origin: StateOrigin::Socket }));
        }
        let is_unwritable = statvfs(&self.directory).is_ok_and(|disk| {
            disk.flags().contains(FsFlags::ST_RDONLY) || (disk.blocks() > 0 && disk.blocks_free() == 0)
        });
        let origin = if is_unwritable { StateOrigin::UnwritableFile } else { StateOrigin::File };
        Ok(self.read_file()?.map(|state| LoadedState { state, origin }))
    }

    /// Becomes the directory's only writer. A full or read-only disk does not prevent that, as labels matter more.
    pub async fn lock_directory(self) -> Result<(StoreWriter, Option<UnixListener>), StoreError> {
        let lock_file = match self.open_lock_file() {
            Err(StoreError::CreateDirectory { cause, .. } | StoreError::OpenLock { cause, .. })
                if is_disk_unwritable(&cause) =>
            {
                None
            }
            result => Some(result?),
        };
        let listener = socket::listen_as_agent(&self.directory);
        let is_locked = lock_file.as_ref().is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)));
        if is_locked || (listener.is_err() && socket::connect_to_agent(&self.directory).await.is_some()) {
            return Err(StoreError::Locked(self.directory));
        }
        let listener = listener.inspect_err(|error| {
            warn!("cannot open the agent's socket, so commands will read the state file instead: {error}")
        });
        Ok((StoreWriter { store: self, _lock_file: lock_file }, listener.ok()))
    }

    fn get_file_path(&self) -> PathBuf {
        self.directory.join("state.json")
    }

    fn read_file(&self) -> Result<Option<AgentState>, StoreError> {
        let path = self.get_file_path();
        let to_read_error = |cause| StoreError::Read { path: path.clone(), cause };
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.map_err(to_read_error)?,
        };
        ensure_trusted(&self.directory, fs::metadata(&self.directory))?;
        ensure_trusted(&path, file.metadata())?;
        let bytes = read_bytes(file, MAX_STATE_BYTES).map_err(to_read_error)?;
        format::decode_state(&bytes, &read_boot_id()).map_err(|cause| StoreError::Decode { path, cause })
    }

    fn open_lock_file(&self) -> Result<File, StoreError> {
        self.create_directory()?;
        let path = self.directory.join("agent.lock");
        let result = OpenOptions::new().create(true).append(true).mode(LOCK_FILE_MODE).open(&path);
        result.map_err(|cause| StoreError::OpenLock { path, cause })
    }

    fn create_directory(&self) -> Result<(), StoreError> {
        if !self.directory.is_dir() {
            // The mode is set a second time, since the umask applies to the first.
            (DirBuilder::new().recursive(true).mode(DIRECTORY_MODE).create(&self.directory))
                .and_then(|()| fs::set_permissions(&self.directory, Permissions::from_mode(DIRECTORY_MODE)))
                .map_err(|cause| StoreError::CreateDirectory { path: self.directory.clone(), cause })?;
        }
        ensure_trusted(&self.directory, fs::metadata(&self.directory))
    }
}

/// Exclusive write access to a state directory.
pub struct StoreWriter {
    store: StateStore,
    _lock_file: Option<File>,
}

impl StoreWriter {
    /// Does not `fsync`, since the state is ignored after a reboot.
    pub fn save_state(&self, state: &AgentState) -> Result<(), StoreError> {
        self.store.create_directory()?;
        let (path, bytes) = (self.store.get_file_path(), state.to_bytes());
        let write_file = || replace_file(&path, &bytes, |_| Ok(()));
        let result = match write_file() {
            // Deleting the old file frees space on a full disk. A missing file is also safer than a stale one.
            Err(error) if is_disk_unwritable(&error) && fs::remove_file(&path).is_ok() => write_file(),
            result => result,
        };
        result.map_err(|error| StoreError::Write { path, kind: error.kind() })
    }

    pub fn has_file(&self) -> bool {
        self.store.get_file_path().exists()
    }
}

impl AgentState {
    /// The content of the state file, which is also the socket's response.
    pub fn to_bytes(&self) -> Vec<u8> {
        format::encode_state(self, read_boot_id())
    }
}

fn is_disk_unwritable(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem)
}

fn ensure_trusted(path: &Path, metadata: io::Result<Metadata>) -> Result<(), StoreError> {
    let metadata = metadata.map_err(|cause| StoreError::Read { path: path.to_owned(), cause })?;
    let is_trusted = socket::is_trusted_user(metadata.uid()) && metadata.mode() & WRITABLE_BY_OTHERS == 0;
    is_trusted.ok_or_else(|| StoreError::Untrusted(path.to_owned()))
}

fn read_boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    /// A directory with a saved state and no running agent.
    async fn create_store() -> (tempfile::TempDir, StateStore) {
        let parent = tempfile::tempdir().unwrap();
        let directory = parent.path().join("state");
        let (writer, _) = StateStore::new(&directory).lock_directory().await.unwrap();
        writer.save_state(&AgentState::default()).unwrap();
        (parent, writer.store)
    }

    #[tokio::test]
    async fn saved_state_loads_from_the_file() {
        let (_parent, store) = create_store().await;
        assert_eq!(
            store.load_state().await.unwrap(),
            Some(LoadedState { state: AgentState::default(), origin: StateOrigin::File })
        );
    }

    #[tokio::test]
    async fn world_writable_directory_is_not_read() {
        let (_parent, store) = create_store().await;
        fs::set_permissions(&store.directory, Permissions::from_mode(0o777)).unwrap();
        assert_matches!(store.load_state().await, Err(StoreError::Untrusted(_)));
    }

    #[tokio::test]
    async fn world_writable_directory_is_not_locked() {
        let (_parent, store) = create_store().await;
        fs::set_permissions(&store.directory, Permissions::from_mode(0o777)).unwrap();
        assert_matches!(store.lock_directory().await.err(), Some(StoreError::Untrusted(_)));
    }

    #[tokio::test]
    async fn second_writer_is_rejected_even_after_the_directory_is_deleted() {
        let parent = tempfile::tempdir().unwrap();
        let directory = parent.path().join("state");
        let _first_writer = StateStore::new(&directory).lock_directory().await.unwrap();
        for _ in 0..2 {
            assert_matches!(StateStore::new(&directory).lock_directory().await.err(), Some(StoreError::Locked(_)));
            fs::remove_dir_all(&directory).unwrap();
        }
    }
}
