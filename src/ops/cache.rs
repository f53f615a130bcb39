//! `cache list` and `cache prune`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err as fs;
use serde::Serialize;
use walkdir::WalkDir;

use super::lock;
use crate::build::GlobalContext;
use crate::host::cache::{BUILDS, Cache, DIGESTS, LAYERS, SUPPLIED};
use crate::host::file_lock::Access;
use crate::host::workspace::unless_missing;
use crate::lockfile::PinnedFile;
use crate::types::error::Result;

/// Only these are ever deleted from.
const FOLDERS: [&str; 11] =
    [BUILDS, DIGESTS, "files", "indexes", "images", LAYERS, "locks", "logs", "partial", "python", "scratch"];

/// A younger partial download may yet be resumed, and a younger scratch folder may be another machine's.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Serialize)]
pub struct Entry {
    pub path: PathBuf,
    /// The folder that it is in.
    pub kind: &'static str,
    pub bytes: u64,
    /// The file's own name, if a lock of this workspace pins it.
    pub pinned: Option<String>,
    pub supplied: bool,
}

fn size(path: &Path) -> u64 {
    let files = WalkDir::new(path).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.filter(|metadata| metadata.is_file()).map(|metadata| metadata.len()).sum()
}

pub fn list(gctx: &GlobalContext<'_>) -> Result<Vec<Entry>> {
    let mut names = BTreeMap::new();
    for image in gctx.workspace.image_names()? {
        let lock = lock::read(gctx.workspace, &image)?.unwrap_or_default();
        for download in lock.all_files().into_iter().filter_map(PinnedFile::download) {
            names
                .extend(download.locations.first().map(|location| (download.sha256.to_string(), location.file_name())));
        }
    }
    let mut entries = Vec::new();
    for kind in FOLDERS {
        for found in unless_missing(fs::read_dir(gctx.cache.path(kind)))?.into_iter().flatten() {
            let path = found?.path();
            if !Cache::owns(kind, &path) {
                continue;
            }
            let digest = if kind == "files" { path.file_stem() } else { None }.unwrap_or_default().to_string_lossy();
            let (pinned, supplied) = (names.get(&*digest).cloned(), gctx.cache.recall(SUPPLIED, &digest).is_some());
            entries.push(Entry { bytes: size(&path), kind, pinned, supplied, path });
        }
    }
    entries.sort_by(|a, b| (a.kind, &a.pinned, &a.path).cmp(&(b.kind, &b.pinned, &b.path)));
    Ok(entries)
}

/// Returns what it has deleted: all that no lock of the workspace pins, or with `all` that too.
pub fn prune(gctx: &GlobalContext<'_>, all: bool, dry_run: bool) -> Result<Vec<Entry>> {
    let is_fresh = |entry: &Entry| {
        let age = || fs::metadata(&entry.path).ok()?.modified().ok()?.elapsed().ok();
        matches!(entry.kind, "partial" | "scratch") && age().is_none_or(|age| age < ABANDONED)
    };
    // Once no other envgen is running, nothing in the cache is in use.
    let _alone = if dry_run { None } else { gctx.cache.enter(Access::Exclusive, gctx.progress) };
    let mut entries = list(gctx)?;
    entries.retain(|entry| !entry.supplied);
    entries.retain(|entry| all || entry.pinned.is_none() && !is_fresh(entry));
    if dry_run {
        return Ok(entries);
    }
    let (mut deleted, mut denied) = (Vec::new(), 0);
    for entry in entries {
        let path = &entry.path;
        match unless_missing(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }) {
            Ok(_) => deleted.push(entry),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => denied += 1,
            Err(error) => return Err(error.into()),
        }
    }
    if denied > 0 {
        gctx.warn(&format!("{denied} of the cache's entries stay, since this user may not delete them"));
    }
    Ok(deleted)
}
