//! The project's files on disk. This one list feeds their tree hash, the plan and the build.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::Permissions;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fs_err as fs;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::ecosystem::gitignore::{Gitignore, Place};
use crate::host::digests::Digests;
use crate::host::export;
use crate::host::generated;
use crate::host::git;
use crate::host::listing::{Listed, list};
use crate::host::parallel::{in_parts, join};
use crate::host::workspace::unless_missing;
use crate::manifest::selector::Selector;
use crate::types::digest::{Digest, Hasher};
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

    /// `None` for a link.
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::File(digest) | Self::Executable(digest) => Some(*digest),
            Self::Link(_) => None,
        }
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
    listing.files.retain(|file| file.is_tracked || !exported.contains(&file.path) || selector.includes(&file.path));

    let found = in_parts(&listing.files, |file| look_at(root, file, &known))?;
    known.save(
        found
            .iter()
            .zip(&listing.files)
            .filter_map(|((entry, is_generated), file)| Some((file.identity?, (entry.digest()?, *is_generated)))),
    );
    let own = |(Listed { path, .. }, (entry, is_generated)): (Listed, (Entry, bool))| {
        (!is_generated || selector.includes(&path)).then_some((path, entry))
    };
    Ok(listing.files.into_iter().zip(found).filter_map(own).collect())
}

/// With whether envgen wrote it.
fn look_at(root: &Path, file: &Listed, known: &Digests) -> Result<(Entry, bool)> {
    let place = || root.join(on_disk(&file.path));
    if file.is_link {
        return Ok((Entry::Link(as_text(fs::read_link(place())?)), false));
    }
    let (digest, is_generated) = match file.identity.and_then(|identity| known.get(identity)) {
        Some(content) => content,
        None => generated::read(fs::File::open(place())?)?,
    };
    Ok((Entry::file(digest, file.is_executable), is_generated))
}

/// `None` if there are none.
pub fn hash(files: &Files) -> Option<Digest> {
    (!files.is_empty()).then(|| hash_of(files))
}

/// The tree hash of these files, which are in the order of their paths.
pub fn hash_of<'a>(files: impl IntoIterator<Item = (&'a String, &'a Entry)>) -> Digest {
    let mut hasher = Hasher::default();
    for (path, entry) in files {
        let (kind, content) = match entry {
            Entry::File(digest) => (b'f', *digest),
            Entry::Executable(digest) => (b'x', *digest),
            Entry::Link(target) => (b'l', Digest::of(target)),
        };
        // No path has a NUL, and the rest has one length.
        [path.as_bytes(), &[0, kind], content.as_bytes()].into_iter().for_each(|bytes| hasher.update(bytes));
    }
    hasher.finish()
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
    let files = listing.files.iter().map(|file| file.path.as_str()).filter(|path| !selector.includes(path));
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
