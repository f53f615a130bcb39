//! The walk through a project's folder, which decides what belongs to it.

use std::fs::FileType;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fs_err as fs;

use crate::host::digests::identity;
use crate::host::export;
use crate::host::generated::Destinations;
use crate::host::git::{self, Unignored};
use crate::host::parallel::in_parts;
use crate::host::tree::{as_text, on_disk};
use crate::manifest::selector::Selector;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};

pub struct Listed {
    pub path: String,
    pub is_link: bool,
    pub is_executable: bool,
    pub is_tracked: bool,
    pub identity: Option<Digest>,
}

/// A folder's path has a slash at its end, or is empty.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<Listed>,
    /// The folders with a `.gitignore` that git follows.
    pub gitignores: Vec<String>,
    /// The files and folders that are left out only because git ignores them.
    pub ignored: Vec<(String, FileType)>,
    /// The folders that envgen has exported into.
    pub exports: Vec<String>,
    /// Those that are still to be read.
    folders: Vec<Folder>,
}

struct Folder {
    path: String,
    /// `None` outside a checkout.
    unignored: Option<Arc<Unignored>>,
}

struct Walk<'a> {
    root: &'a Path,
    selector: &'a Selector,
    destinations: Destinations,
    began: SystemTime,
}

pub fn list(root: &Path, selector: &Selector) -> Result<Listing> {
    let walk = Walk { root, selector, destinations: Destinations::find(), began: SystemTime::now() };
    let top = match fs::canonicalize(root)?.ancestors().any(git::is_checkout) {
        true => walk.checkout(String::new())?,
        false => Folder { path: String::new(), unignored: None },
    };
    let mut all = Listing { folders: vec![top], ..Listing::default() };
    while !all.folders.is_empty() {
        for one in in_parts(&std::mem::take(&mut all.folders), |folder| walk.read(folder))? {
            all.files.extend(one.files);
            all.gitignores.extend(one.gitignores);
            all.ignored.extend(one.ignored);
            all.exports.extend(one.exports);
            all.folders.extend(one.folders);
        }
    }
    Ok(all)
}

impl Walk<'_> {
    fn checkout(&self, path: String) -> Result<Folder> {
        Ok(Folder { unignored: Some(Arc::new(Unignored::read(self.root, &path)?)), path })
    }

    /// What is directly in a folder, in order.
    fn read(&self, Folder { path: folder, unignored }: &Folder) -> Result<Listing> {
        let (selector, mut listing) = (self.selector, Listing::default());
        let within = unignored.as_ref().map(|paths| paths.within(folder));
        for entry in fs::read_dir(self.root.join(on_disk(folder)))? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let path = [&**folder, &as_text(&name)].concat();
            let is_tracked = within.as_ref().map_or(Some(false), |paths| paths.tracks(&path));
            let (is_ignored, is_tracked) = (is_tracked.is_none(), is_tracked == Some(true));
            if name == ".gitignore" && kind.is_file() && unignored.is_some() {
                listing.gitignores.push(folder.clone());
            }
            if name == export::RECORD && kind.is_file() {
                listing.exports.push(folder.clone());
            }
            let (is_selected, is_included) = match kind.is_dir() {
                true => (!selector.skips(&path), selector.may_include_in(&path)),
                false => ((kind.is_file() || kind.is_symlink()) && selector.selects(&path), selector.includes(&path)),
            };
            if !is_selected {
                continue;
            } else if is_ignored && !is_included {
                listing.ignored.push((path, kind));
                continue;
            }
            let found = entry.metadata()?;
            if (kind.is_dir() || !is_tracked) && self.destinations.has(&found) {
                if is_tracked {
                    let cache = entry.path();
                    return Err(Error::invalid(format!("git tracks files in {}, which is the cache", cache.display()))
                        .help("give the cache a folder of its own in ENVGEN_CACHE_DIR"));
                }
            } else if !kind.is_dir() {
                let (identity, is_executable) =
                    (identity(&path, &found, self.began), found.permissions().mode() & 0o100 != 0);
                listing.files.push(Listed { path, is_link: kind.is_symlink(), is_executable, is_tracked, identity });
            } else if !is_ignored
                && !within.as_ref().is_some_and(|paths| paths.looks_into(&path))
                && git::is_checkout(&entry.path())
                && git::has_repository(&entry.path())?
            {
                listing.folders.push(self.checkout(path + "/")?);
            } else {
                listing.folders.push(Folder { path: path + "/", unignored: unignored.clone() });
            }
        }
        listing.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        listing.folders.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(listing)
    }
}
