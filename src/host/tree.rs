//! The project's files on disk. This one list feeds their tree hash, the plan and the build.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{FileType, Permissions};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use fs_err as fs;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::ecosystem::gitignore::{Gitignore, Place};
use crate::host::digests::{Content, Digests, identity};
use crate::host::export;
use crate::host::generated::{self, Destinations};
use crate::host::git::{self, Unignored};
use crate::host::parallel::{in_parts, join};
use crate::host::workspace::unless_missing;
use crate::manifest::selector::Selector;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::path_text::{lossless, original, readable};
use crate::types::text::{decode, normalise};

/// Times and the rest of the mode are left out, since the image does not get them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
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

/// By their paths in the project's folder. Those, and links' targets, are [`lossless`] text.
pub type Files = BTreeMap<String, Entry>;

/// The path that some [`lossless`] text stands for.
pub fn on_disk(path: &str) -> PathBuf {
    OsStr::from_bytes(&original(path)).into()
}

pub fn as_text(path: impl AsRef<OsStr>) -> String {
    lossless(path.as_ref().as_bytes())
}

#[derive(Default)]
struct Listing {
    files: Vec<(String, FileType)>,
    /// The folders with a `.gitignore` that git follows, each with a slash, or empty.
    gitignores: Vec<String>,
    /// The files and folders that are left out only because git ignores them.
    ignored: Vec<(String, FileType)>,
    /// The files that git does not track.
    untracked: BTreeSet<String>,
    /// The folders that envgen has exported into, each with a slash, or empty.
    exports: Vec<String>,
}

fn list(root: &Path, selector: &Selector) -> Result<Listing> {
    let unignored_in = |folder: &str| Unignored::read(root, folder).map(|paths| Some(Rc::new(paths)));
    let is_in_checkout = fs::canonicalize(root)?.ancestors().any(git::is_checkout);
    let mut folders = vec![(String::new(), if is_in_checkout { unignored_in("")? } else { None })];
    let (mut listing, destinations) = (Listing::default(), Destinations::find());
    while let Some((folder, unignored)) = folders.pop() {
        for entry in fs::read_dir(root.join(on_disk(&folder)))? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let path = folder.clone() + &as_text(&name);
            let is_tracked = unignored.as_ref().map_or(Some(false), |paths| paths.tracks(&path));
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
            } else if (kind.is_dir() || !is_tracked) && destinations.has(&entry.metadata()?) {
                if is_tracked {
                    let cache = entry.path();
                    return Err(Error::invalid(format!("git tracks files in {}, which is the cache", cache.display()))
                        .help("give the cache a folder of its own in ENVGEN_CACHE_DIR"));
                }
            } else if !kind.is_dir() {
                if !is_tracked {
                    listing.untracked.insert(path.clone());
                }
                listing.files.push((path, kind));
            } else if !is_ignored
                && !unignored.as_ref().is_some_and(|paths| paths.looks_into(&path))
                && git::is_checkout(&entry.path())
                && git::has_repository(&entry.path())?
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
    let (known, listing) = join(|| Digests::load("files", root), || list(root, selector));
    let mut listing = listing?;
    if listing.files.is_empty() && !listing.ignored.is_empty() {
        return Err(Error::invalid(format!("git ignores every file in {}", root.display()))
            .help("add them to git, or name those of the project under [project], as in include = [\"**\"]"));
    }
    let mut exported = BTreeSet::new();
    for folder in &listing.exports {
        exported.extend(export::written(&root.join(on_disk(folder)))?.map(|name| folder.clone() + &as_text(name)));
    }
    // Once an export has been added to git, it is the project's own, as a suite's expected output can be.
    listing
        .files
        .retain(|(path, _)| !exported.contains(path) || !listing.untracked.contains(path) || selector.includes(path));

    let now = SystemTime::now();
    let found = in_parts(&listing.files, |(path, kind)| look_at(root, path, *kind, &known, now))?;
    known.save(&Vec::from_iter(found.iter().filter_map(|found| found.memo)));
    let files = listing
        .files
        .into_iter()
        .zip(found)
        .filter(|((path, _), found)| !found.is_generated || selector.includes(path));
    Ok(files.map(|((path, _), found)| (path, found.entry)).collect())
}

struct Found {
    entry: Entry,
    is_generated: bool,
    /// What spares reading it next time.
    memo: Option<(Digest, Content)>,
}

fn look_at(root: &Path, path: &str, kind: FileType, known: &Digests, now: SystemTime) -> Result<Found> {
    let place = root.join(on_disk(path));
    if kind.is_symlink() {
        return Ok(Found { entry: Entry::Link(as_text(fs::read_link(place)?)), is_generated: false, memo: None });
    }
    let metadata = fs::metadata(&place)?;
    let identity = identity(path, &metadata, now);
    let content @ (digest, is_generated) = match identity.and_then(|identity| known.get(identity)) {
        Some(content) => content,
        None => generated::read(fs::File::open(place)?)?,
    };
    let entry = Entry::file(digest, metadata.permissions().mode() & 0o100 != 0);
    Ok(Found { entry, is_generated, memo: identity.map(|identity| (identity, content)) })
}

/// `None` if there are none.
pub fn hash(files: &Files) -> Option<Digest> {
    (!files.is_empty()).then(|| hash_of(files))
}

/// The tree hash of these files, which are in the order of their paths.
pub fn hash_of<'a>(files: impl IntoIterator<Item = (&'a String, &'a Entry)>) -> Digest {
    let mut bytes = Vec::new();
    for (path, entry) in files {
        let (kind, content) = match entry {
            Entry::File(digest) => (b'f', *digest),
            Entry::Executable(digest) => (b'x', *digest),
            Entry::Link(target) => (b'l', Digest::of(target)),
        };
        // No path has a NUL, and the rest has one length.
        bytes.extend_from_slice(path.as_bytes());
        bytes.extend([0, kind]);
        bytes.extend_from_slice(content.as_bytes());
    }
    Digest::of(bytes)
}

/// The paths at which two lists differ, for people to read.
pub fn changes(old: &Files, new: &Files) -> Vec<String> {
    let (mut old, mut changed) = (old.iter().peekable(), Vec::new());
    for (path, entry) in new {
        changed.extend(std::iter::from_fn(|| old.next_if(|(gone, _)| *gone < path)).map(|(gone, _)| readable(gone)));
        if old.next_if(|(same, _)| *same == path).is_none_or(|(_, before)| before != entry) {
            changed.push(readable(path));
        }
    }
    changed.extend(old.map(|(gone, _)| readable(gone)));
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
        let path = format!("{}/", as_text(root.strip_prefix(folder).unwrap_or(&root)));
        gitignore.add(Place::Above(&path), &patterns(&folder.join(".gitignore"))?);
    }
    let mut listing = list(&root, selector)?;
    listing.gitignores.sort();
    for folder in &listing.gitignores {
        gitignore.add(Place::Inside(folder), &patterns(&root.join(on_disk(folder)).join(".gitignore"))?);
    }
    let files = listing.files.iter().map(|(path, _)| path.as_str()).filter(|path| !selector.includes(path));
    listing.ignored.sort_by(|a, b| a.0.cmp(&b.0));
    let files_in = |path: &str| {
        let entries = WalkDir::new(root.join(on_disk(path))).follow_root_links(false).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.filter_map(|file| file.path().strip_prefix(&root).ok().map(as_text))
    };
    gitignore.correct(files, listing.ignored.iter().map(|(path, kind)| (path.as_str(), kind.is_dir(), files_in(path))));
    Ok(gitignore)
}

/// Makes a build context of exactly these files. `as_other_checkout` gives them other times and modes.
pub fn copy(files: &Files, from: &Path, to: &Path, as_other_checkout: bool) -> Result<()> {
    let to: &PathBuf = &to.components().collect();
    fs::create_dir_all(to)?;
    for (path, entry) in files {
        let (original, copy) = (from.join(on_disk(path)), to.join(on_disk(path)));
        fs::create_dir_all(copy.parent().unwrap_or(to))?;
        if let Entry::Link(target) = entry {
            fs::os::unix::fs::symlink(on_disk(target), &copy)?;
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
