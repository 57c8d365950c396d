//! Size-limited reads and atomic writes.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use tempfile::NamedTempFile;

pub const MIB: usize = 1 << 20;

pub fn read_bytes(file: File, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max_bytes.min(file.metadata()?.len() as usize));
    file.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        let message = format!("the file is larger than the limit of {} MiB", max_bytes / MIB);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or the encoding of a byte order mark. Invalid bytes become U+FFFD, which is harmless in a comment.
pub fn decode_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub fn read_text(path: &Path, max_bytes: usize) -> io::Result<String> {
    Ok(decode_text(&read_bytes(File::open(path)?, max_bytes)?))
}

/// Replaces `path` atomically: writes a temporary file in the same directory, calls `before_rename` and renames.
///
/// The file is world-readable whatever the umask, since the gate runs as `yarn`.
pub fn replace_file(path: &Path, bytes: &[u8], before_rename: fn(&File) -> io::Result<()>) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.write_all(bytes)?;
    before_rename(file.as_file())?;
    file.persist(path)?;
    Ok(())
}
