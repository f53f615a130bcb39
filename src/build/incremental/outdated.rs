//! What a clean build would not have after an edit, and a build system does not notice.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{self, Read as _};
use std::path::Path;
use std::time::SystemTime;

use fs_err as fs;
use globset::GlobSet;

use super::mirror::{self, Copies};
use crate::ecosystem::glob::glob;
use crate::host::tree::{Entry, on_disk};
use crate::manifest::tools::TOOLS;
use crate::types::text::verbatim;

/// By paths in the project.
#[derive(Default)]
pub struct Edits {
    pub added: BTreeSet<String>,
    pub changed: BTreeSet<String>,
    pub removed: BTreeMap<String, Entry>,
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn any_of<'a>(patterns: impl IntoIterator<Item = &'a String>) -> GlobSet {
    GlobSet::new(patterns.into_iter().filter_map(|pattern| glob(pattern))).unwrap_or_default()
}

/// Tells the files that say how the project is built.
pub fn is_configuration() -> impl Fn(&str) -> bool {
    let names = any_of(TOOLS.configuration.iter().flat_map(|kind| &kind.files));
    move |path| names.is_match(name(path))
}

/// A program or a library.
fn is_linked(path: &Path) -> bool {
    let mut head = [0; 17];
    let is_read = !path.is_symlink() && fs::File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok();
    is_read && matches!(head, [b'!', b'<', b'a', b'r', b'c', b'h', ..] | [0x7f, b'E', b'L', b'F', .., 2 | 3])
}

/// Whether a product is an object of a file that has gone, or make's list of headers with such a file.
fn is_of_removed(product: &Path, removed: &BTreeMap<&str, Vec<&Entry>>) -> bool {
    let has_list = |list: &Path| {
        fs::read(list).is_ok_and(|text| verbatim(&text).split_whitespace().any(|path| removed.contains_key(name(path))))
    };
    let is_source = |name: &&str| Path::new(name).file_stem() == product.file_stem();
    match product.extension().and_then(OsStr::to_str) {
        _ if removed.is_empty() => false,
        Some("o" | "lo") => removed.keys().any(is_source) || has_list(&product.with_extension("d")),
        Some("d") => product.with_extension("o").exists() && has_list(product),
        _ => false,
    }
}

/// Deletes what keeps a build system from writing its own files again.
pub fn unconfigure(folder: &Path) -> io::Result<()> {
    let names = any_of(TOOLS.configuration.iter().filter(|kind| kind.configures_once).flat_map(|kind| &kind.outdates));
    let files =
        mirror::snapshot(folder).into_iter().filter(|(path, stamp)| stamp.is_some() && names.is_match(name(path)));
    files.map(|(path, _)| folder.join(on_disk(&path))).try_for_each(fs::remove_file)
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.changed.is_empty() && self.removed.is_empty()
    }

    /// The files that one which has come or gone may be found in place of, or the other way round.
    pub fn shadows(&self) -> impl Fn(&str) -> bool {
        let names: BTreeSet<&str> = self.added.iter().chain(self.removed.keys()).map(|path| name(path)).collect();
        move |path| names.contains(name(path))
    }

    /// Deletes the products in a folder that are outdated, or makes them look so. `sources` are no products.
    pub fn outdate(&self, folder: &Path, sources: &Copies) -> io::Result<()> {
        let edited = || self.added.iter().chain(&self.changed).chain(self.removed.keys()).map(|path| name(path));
        let mut kinds = Vec::from_iter(&TOOLS.configuration);
        kinds.retain(|kind| {
            let names = any_of(&kind.files);
            edited().any(|name| names.is_match(name))
        });
        if kinds.is_empty() && self.added.is_empty() && self.removed.is_empty() {
            return Ok(());
        }
        let outdated = any_of(kinds.iter().flat_map(|kind| &kind.outdates));
        let mut removed: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
        self.removed.iter().for_each(|(path, entry)| removed.entry(name(path)).or_default().push(entry));

        let mut gone = Vec::new();
        for (path, _) in
            mirror::snapshot(folder).iter().filter(|(path, stamp)| stamp.is_some() && !sources.contains_key(*path))
        {
            let place = folder.join(on_disk(path));
            let was_copied = removed
                .get(name(path))
                .is_some_and(|all| mirror::read(&place).is_some_and(|entry| all.contains(&&entry)));
            if was_copied || outdated.is_match(name(path)) || is_of_removed(&place, &removed) {
                gone.push(place);
            } else if is_linked(&place) {
                // It may be made of other objects now, of which none is newer. Not every build would make it anew if it were gone.
                mirror::set_time(&place, SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(1))?;
            }
        }
        gone.iter().try_for_each(fs::remove_file)
    }
}
