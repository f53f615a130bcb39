//! Locks that keep envgens out of each other's way. The kernel releases them, however a process ends.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use fs_err as fs;

use crate::host::progress::{Event, Progress};
use crate::host::workspace::unless_missing;

#[derive(Clone, Copy)]
pub enum Access {
    Shared,
    Exclusive,
}

/// Holds the lock until the file is closed. If that takes a wait, the user hears for what.
pub fn lock(file: &File, access: Access, awaited: &str, progress: Progress<'_>) -> io::Result<()> {
    let attempt = match access {
        Access::Shared => file.try_lock_shared(),
        Access::Exclusive => file.try_lock(),
    };
    if !matches!(attempt, Err(TryLockError::WouldBlock)) {
        return Ok(attempt?);
    }
    progress(Event::Status(&format!("Waiting for {awaited}")));
    match access {
        Access::Shared => file.lock_shared(),
        Access::Exclusive => file.lock(),
    }
}

/// Opens and locks a file that whoever has the lock alone may move away or delete.
pub fn claim(
    path: &Path,
    access: Access,
    open: impl Fn(&Path) -> io::Result<fs::File>,
    awaited: &str,
    progress: Progress<'_>,
) -> io::Result<fs::File> {
    loop {
        let file = open(path)?;
        lock(file.file(), access, awaited, progress)?;
        if unless_missing(fs::metadata(path))?.map(|current| current.ino()) == Some(file.metadata()?.ino()) {
            return Ok(file);
        }
    }
}
