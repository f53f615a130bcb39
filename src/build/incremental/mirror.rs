//! Copies of files whose times say when their content last changed, since that is all that build systems look at.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::Path;
use std::time::SystemTime;

use fs_err as fs;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::host::tree::{Entry, as_text, on_disk};
use crate::host::workspace::unless_missing;
use crate::types::digest::Digest;

/// What any write to a file changes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub modified: SystemTime,
    size: u64,
    mode: u32,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let found = path.symlink_metadata().ok()?;
        Some(Self { modified: found.modified().ok()?, size: found.len(), mode: found.mode() })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Copy {
    pub entry: Entry,
    /// When it had that content.
    pub written: Option<Stamp>,
    /// When the last build ended, which may have changed it.
    pub left: Option<Stamp>,
}

/// By their paths in a folder.
pub type Copies = BTreeMap<String, Copy>;

impl Copy {
    /// Of a file that has this content now. It gets this time.
    pub fn dated(entry: Entry, path: &Path, time: SystemTime) -> io::Result<Self> {
        set_time(path, time)?;
        let stamp = Stamp::of(path);
        Ok(Self { entry, written: stamp, left: stamp })
    }

    /// Puts a file into a folder, in place of whatever is in its way.
    pub fn write(path: &str, entry: &Entry, from: &Path, to: &Path, time: SystemTime) -> io::Result<Self> {
        let (original, copy) = (from.join(on_disk(path)), to.join(on_disk(path)));
        let mut folder = to.to_owned();
        fs::create_dir_all(to)?;
        for name in on_disk(path).parent().into_iter().flatten() {
            folder.push(name);
            if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                remove(&folder)?;
                fs::create_dir(&folder)?;
            }
        }
        remove(&copy)?;
        if let Entry::Link(target) = entry {
            fs::os::unix::fs::symlink(on_disk(target), &copy)?;
        } else {
            fs::copy(original, &copy)?;
            let mode = if matches!(entry, Entry::Executable(_)) { 0o755 } else { 0o644 };
            fs::set_permissions(&copy, Permissions::from_mode(mode))?;
        }
        Self::dated(entry.clone(), &copy, time)
    }
}

/// What is at a path now, if that is a file or a link.
pub fn read(path: &Path) -> Option<Entry> {
    match path.symlink_metadata().ok()? {
        found if found.is_symlink() => Some(Entry::Link(as_text(path.read_link().ok()?))),
        found if found.is_file() => {
            Some(Entry::file(Digest::of_reader(fs::File::open(path).ok()?).ok()?, found.mode() & 0o100 != 0))
        }
        _ => None,
    }
}

/// Of a link itself.
pub fn set_time(path: &Path, time: SystemTime) -> io::Result<()> {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let time = Timespec::try_from(since).map_err(io::Error::other)?;
    Ok(utimensat(CWD, path, &Timestamps { last_access: time, last_modification: time }, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Whatever is there, if anything is.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        // A build may have made a folder read-only.
        Ok(_) => fs::remove_dir_all(path).or_else(|_| {
            for folder in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
                fs::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
            }
            fs::remove_dir_all(path)
        }),
    }
}

/// A file of a folder, and the folders that are empty without it.
pub fn remove_from(folder: &Path, path: &str) -> io::Result<()> {
    let path = on_disk(path);
    let folders = Vec::from_iter(
        path.ancestors().skip(1).filter(|inner| *inner != Path::new("")).map(|inner| folder.join(inner)),
    );
    // Behind a link is not the folder's own.
    if folders.iter().all(|inner| !inner.is_symlink()) {
        remove(&folder.join(&path))?;
        let _ = folders.iter().try_for_each(std::fs::remove_dir);
    }
    Ok(())
}

/// Moves what is in one folder into another. The folders themselves stay, since containers may have them mounted.
pub fn move_contents(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in unless_missing(fs::read_dir(from))?.into_iter().flatten() {
        let name = entry?.file_name();
        fs::rename(from.join(&name), to.join(&name))?;
    }
    Ok(())
}

/// All that is in a folder. Folders have no stamp.
pub type Snapshot = BTreeMap<String, Option<Stamp>>;

pub fn snapshot(folder: &Path) -> Snapshot {
    let entry = |entry: walkdir::DirEntry| {
        let stamp = if entry.file_type().is_dir() { None } else { Some(Stamp::of(entry.path())?) };
        Some((as_text(entry.path().strip_prefix(folder).ok()?), stamp))
    };
    WalkDir::new(folder).min_depth(1).into_iter().flatten().filter_map(entry).collect()
}
