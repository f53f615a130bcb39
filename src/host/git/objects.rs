//! The files of a commit, and their digests.

use std::io::{self, BufRead, BufReader, Read as _, Seek as _, Write as _};
use std::path::Path;
use std::process::Stdio;

use super::{cannot_run, command, is_checkout, line};
use crate::host::cache::{Cache, DIGESTS};
use crate::host::digests::Digests;
use crate::host::generated;
use crate::host::tree::{Entry, on_disk};
use crate::types::digest::Digest;
use crate::types::error::Result;
use crate::types::path_text::lossless;

/// In bytes: that of about 200 files.
const LARGE_LISTING: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Executable,
    Link,
    /// One whose files cannot be had here.
    Submodule,
}

pub struct Object {
    pub kind: Kind,
    pub id: String,
    /// The path of the submodule that has it, with a slash, or empty.
    pub repository: String,
}

/// What `git ls-tree` prints. That of a large commit is remembered, since the next plan is likely against the same one.
fn ls_tree(repository: &Path, commit: &str) -> Result<String> {
    let (cache, name) = (Cache::new().ok(), Digest::of_document(&("tree", Digest::of_path(repository))));
    let known = cache.as_ref().and_then(|cache| String::from_utf8(cache.recall_bytes(DIGESTS, name)?).ok());
    if let Some(mut known) = known.filter(|known| known.ends_with(commit)) {
        known.truncate(known.len() - commit.len());
        return Ok(known);
    }
    let text = line(repository, &["ls-tree", "-r", "-z", commit])?;
    if let Some(cache) = cache.filter(|_| text.len() > LARGE_LISTING) {
        let _ = cache.keep_bytes(DIGESTS, name, [&text, commit].concat().into());
    }
    Ok(text)
}

/// Adds the objects of a commit and of its submodules, by their paths.
pub fn list(root: &Path, repository: &str, commit: &str, objects: &mut Vec<(String, Object)>) -> Result<()> {
    for entry in ls_tree(&root.join(on_disk(repository)), commit)?.split_terminator('\0') {
        let Some((head, path)) = entry.split_once('\t') else { continue };
        let (path, id) = ([repository, path].concat(), head.rsplit(' ').next().unwrap_or_default());
        let kind = match head.get(..6) {
            Some("100755") => Kind::Executable,
            Some("120000") => Kind::Link,
            Some("160000") => Kind::Submodule,
            _ => Kind::File,
        };
        if kind != Kind::Submodule
            || !is_checkout(&root.join(on_disk(&path)))
            || list(root, &format!("{path}/"), id, objects).is_err()
        {
            objects.push((path, Object { kind, id: id.to_owned(), repository: repository.to_owned() }));
        }
    }
    Ok(())
}

/// One for each object, with whether envgen wrote it. One that a partial clone lacks is equal to no file.
pub fn entries(repository: &Path, objects: &[&Object]) -> Result<Vec<(Entry, bool)>> {
    let known = Digests::load("objects", repository);
    let identities = Vec::from_iter(objects.iter().map(|object| Digest::of(&object.id)));
    let recall = |(object, identity): (&&Object, &Digest)| {
        let (digest, is_generated) = (object.kind != Kind::Link).then(|| known.get(*identity))??;
        Some((Entry::file(digest, object.kind == Kind::Executable), is_generated))
    };
    let recalled = Vec::from_iter(objects.iter().zip(&identities).map(recall));
    let unknown =
        Vec::from_iter(objects.iter().zip(&recalled).filter(|(_, entry)| entry.is_none()).map(|(object, _)| *object));
    let mut read =
        if unknown.is_empty() { Vec::new() } else { read_entries(repository, unknown.into_iter())? }.into_iter();
    let entries = Vec::from_iter(recalled.into_iter().filter_map(|entry| entry.or_else(|| read.next())));

    let memo = |(identity, (entry, is_generated)): (Digest, &(Entry, bool))| {
        Some((identity, (entry.digest()?, *is_generated)))
    };
    known.save(identities.into_iter().zip(&entries).filter_map(memo));
    Ok(entries)
}

fn read_entries<'a>(
    repository: &Path,
    objects: impl Iterator<Item = &'a Object> + Clone,
) -> Result<Vec<(Entry, bool)>> {
    let mut ids = tempfile::tempfile()?;
    ids.write_all(objects.clone().map(|object| format!("{}\n", object.id)).collect::<String>().as_bytes())?;
    ids.rewind()?;
    let (reader, writer) = io::pipe()?;
    let mut child = command(repository, &["cat-file", "--batch"])
        .env("GIT_NO_LAZY_FETCH", "1")
        .stdin(ids)
        .stdout(writer)
        .stderr(Stdio::null())
        .spawn()
        .map_err(cannot_run)?;
    let mut reader = BufReader::new(reader);
    let entries = objects.map(|object| next_entry(&mut reader, object)).collect::<io::Result<_>>();
    drop(reader);
    child.wait()?;
    Ok(entries?)
}

/// git prints `ID blob SIZE`, the bytes and a line end, or else `ID missing`.
fn next_entry(reader: &mut impl BufRead, object: &Object) -> io::Result<(Entry, bool)> {
    let mut head = String::new();
    reader.read_line(&mut head)?;
    let Some(size) = head.split_whitespace().nth(2).and_then(|size| size.parse().ok()) else {
        return Ok((Entry::Link(object.id.clone()), false));
    };
    let entry = if object.kind == Kind::Link {
        let mut target = Vec::new();
        reader.take(size).read_to_end(&mut target)?;
        (Entry::Link(lossless(&target)), false)
    } else {
        let (digest, is_marked) = generated::read(reader.take(size))?;
        (Entry::file(digest, object.kind == Kind::Executable), is_marked)
    };
    reader.skip_until(b'\n')?;
    Ok(entry)
}
