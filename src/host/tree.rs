//! The project's files on disk. This one list feeds their tree hash, the plan and the build.

use std::collections::BTreeMap;
use std::fs::{FileType, Permissions};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use fs_err as fs;
use serde::Serialize;
use walkdir::WalkDir;

use crate::ecosystem::gitignore::{Gitignore, Place};
use crate::host::git::{self, Unignored};
use crate::host::workspace::unless_missing;
use crate::manifest::selector::Selector;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::text::decode;
use crate::types::text::normalise;

/// Times and the rest of the mode are left out, since the image does not get them.
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Entry {
    File(Digest),
    Executable(Digest),
    Link(String),
}

impl Entry {
    pub fn file(digest: Digest, is_executable: bool) -> Self {
        if is_executable { Self::Executable(digest) } else { Self::File(digest) }
    }
}

/// By their paths in the project's folder.
pub type Files = BTreeMap<String, Entry>;

#[derive(Default)]
struct Listing {
    files: Vec<(String, FileType)>,
    /// The folders with a `.gitignore` that git follows, each with a slash, or empty.
    gitignores: Vec<String>,
    /// The files and folders that are left out only because git ignores them.
    ignored: Vec<(String, FileType)>,
}

fn list(root: &Path, selector: &Selector) -> Result<Listing> {
    let unignored_in = |folder: &str| Unignored::read(root, folder).map(|paths| Some(Rc::new(paths)));
    let is_in_checkout = fs::canonicalize(root)?.ancestors().any(git::is_checkout);
    let mut folders = vec![(String::new(), if is_in_checkout { unignored_in("")? } else { None })];
    let mut listing = Listing::default();
    while let Some((folder, unignored)) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let (path, kind) = (format!("{folder}{}", entry.file_name().display()), entry.file_type()?);
            let is_ignored = unignored.as_ref().is_some_and(|paths| !paths.has(&path));
            if entry.file_name() == ".gitignore" && kind.is_file() && unignored.is_some() {
                listing.gitignores.push(folder.clone());
            }
            let (is_selected, is_included) = match kind.is_dir() {
                true => (!selector.skips(&path), selector.may_include_in(&path)),
                false => ((kind.is_file() || kind.is_symlink()) && selector.selects(&path), selector.includes(&path)),
            };
            if !is_selected {
                continue;
            } else if is_ignored && !is_included {
                listing.ignored.push((path, kind));
            } else if entry.file_name().to_str().is_none() {
                return Err(Error::invalid(format!("the name of the project's file {path} is not UTF-8"))
                    .help("rename it, or leave it out with `exclude` under [project]"));
            } else if !kind.is_dir() {
                listing.files.push((path, kind));
            } else if !is_ignored
                && !unignored.as_ref().is_some_and(|paths| paths.looks_into(&path))
                && git::is_checkout(&entry.path())
            {
                folders.push((format!("{path}/"), unignored_in(&format!("{path}/"))?));
            } else {
                folders.push((format!("{path}/"), unignored.clone()));
            }
        }
    }
    Ok(listing)
}

/// `root` is the project's folder.
pub fn read(root: &Path, selector: &Selector) -> Result<Files> {
    let listing = list(root, selector)?;
    if listing.files.is_empty() && !listing.ignored.is_empty() {
        return Err(Error::invalid(format!("git ignores every file of the project in {}", root.display()))
            .help("name those that it needs under [project], as in include = [\"**\"]"));
    }
    let read = |(path, kind): (String, FileType)| {
        let entry = if kind.is_symlink() {
            Entry::Link(fs::read_link(root.join(&path))?.to_string_lossy().into_owned())
        } else {
            let file = fs::File::open(root.join(&path))?;
            Entry::file(Digest::of_reader(&file)?, file.metadata()?.permissions().mode() & 0o100 != 0)
        };
        Ok((path, entry))
    };
    listing.files.into_iter().map(read).collect()
}

/// The paths at which two lists differ.
pub fn changes<'a>(old: &'a Files, new: &'a Files) -> Vec<&'a str> {
    let paths = old.keys().filter(|path| !new.contains_key(*path)).chain(new.keys());
    let mut changed: Vec<&str> = paths.filter(|path| old.get(*path) != new.get(*path)).map(String::as_str).collect();
    changed.sort_unstable();
    changed
}

/// A file of patterns, which need not be there.
pub fn patterns(path: &Path) -> Result<String> {
    Ok(normalise(&decode(&unless_missing(fs::read(path))?.unwrap_or_default())))
}

/// The rules by which a build without git arrives at the same list.
pub fn gitignore(root: &Path, selector: &Selector) -> Result<Gitignore> {
    let (root, mut gitignore) = (fs::canonicalize(root)?, Gitignore::default());
    let depth = root.ancestors().position(git::is_checkout).unwrap_or_default();
    for folder in root.ancestors().skip(1).take(depth).collect::<Vec<_>>().into_iter().rev() {
        let path = format!("{}/", root.strip_prefix(folder).unwrap_or(&root).display());
        gitignore.add(Place::Above(&path), &patterns(&folder.join(".gitignore"))?);
    }
    let mut listing = list(&root, selector)?;
    listing.gitignores.sort();
    for folder in &listing.gitignores {
        gitignore.add(Place::Inside(folder), &patterns(&root.join(folder).join(".gitignore"))?);
    }
    let files = listing.files.iter().map(|(path, _)| path.as_str()).filter(|path| !selector.includes(path));
    listing.ignored.sort_by(|a, b| a.0.cmp(&b.0));
    let files_in = |path: &str| {
        let entries = WalkDir::new(root.join(path)).follow_root_links(false).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.filter_map(|file| Some(file.path().strip_prefix(&root).ok()?.display().to_string()))
    };
    gitignore.correct(files, listing.ignored.iter().map(|(path, kind)| (path.as_str(), kind.is_dir(), files_in(path))));
    Ok(gitignore)
}

/// Makes a build context of exactly these files. `as_other_checkout` gives them other times and modes.
pub fn copy(files: &Files, from: &Path, to: &Path, as_other_checkout: bool) -> Result<()> {
    let to: &PathBuf = &to.components().collect();
    fs::create_dir_all(to)?;
    for (path, entry) in files {
        let (original, copy) = (from.join(path), to.join(path));
        fs::create_dir_all(copy.parent().unwrap_or(to))?;
        if let Entry::Link(target) = entry {
            fs::os::unix::fs::symlink(target, &copy)?;
        } else if as_other_checkout {
            fs::copy(original, &copy)?;
            let mode = if matches!(entry, Entry::Executable(_)) { 0o700 } else { 0o600 };
            fs::set_permissions(&copy, Permissions::from_mode(mode))?;
            fs::File::open(&copy)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))?;
        } else {
            fs::hard_link(&original, &copy).or_else(|_| fs::copy(&original, &copy).map(drop))?;
        }
    }
    Ok(())
}
