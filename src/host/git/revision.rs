//! What a workspace looked like at an earlier commit.
//!
//! It reads that commit's objects, and never asks git what has changed: many of git's settings would hide a change.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read as _, Seek as _, Write as _};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::{cannot_run, command, git, is_checkout, line};
use crate::host::tree::{Entry, Files};
use crate::manifest::selector::Selector;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Link,
    /// One whose files cannot be had here.
    Submodule,
}

struct Object {
    kind: Kind,
    id: String,
    /// The path of the submodule that has it, with a slash, or empty.
    repository: String,
}

pub struct Revision {
    /// The repository's.
    root: PathBuf,
    /// From there to the workspace.
    prefix: String,
    objects: BTreeMap<String, Object>,
}

impl Revision {
    pub fn find(workspace: &Path, name: &str) -> Result<Self> {
        let ask =
            |flag: &str| line(workspace, &["rev-parse", flag]).map_err(|e| e.help("--since needs a git checkout"));
        let mut revision =
            Self { root: ask("--show-toplevel")?.into(), prefix: ask("--show-prefix")?, objects: BTreeMap::new() };
        let commit = line(workspace, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]);
        let commit = commit.map_err(|_| {
            Error::invalid(format!("git knows no commit `{name}`"))
                .help("check the name; in a shallow clone, as CI makes them, fetch that commit first")
        })?;
        revision.list("", &commit)?;
        Ok(revision)
    }

    fn list(&mut self, repository: &str, commit: &str) -> Result<()> {
        for entry in line(&self.root.join(repository), &["ls-tree", "-r", "-z", commit])?.split_terminator('\0') {
            let Some((head, path)) = entry.split_once('\t') else { continue };
            let (path, id) = (format!("{repository}{path}"), head.rsplit(' ').next().unwrap_or_default());
            let kind = match head.split(' ').next() {
                Some("120000") => Kind::Link,
                Some("160000") => Kind::Submodule,
                _ => Kind::File,
            };
            if kind != Kind::Submodule
                || !is_checkout(&self.root.join(&path))
                || self.list(&format!("{path}/"), id).is_err()
            {
                self.objects.insert(path, Object { kind, id: id.to_owned(), repository: repository.to_owned() });
            }
        }
        Ok(())
    }

    fn blob(&self, object: &Object) -> Result<Vec<u8>> {
        git(&self.root.join(&object.repository), &["cat-file", "blob", &object.id])
    }

    /// Follows the links that the commit had, from a path in the workspace. `None` if they leave the repository.
    fn resolve(&self, path: &str) -> Result<Option<String>> {
        let parts = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
        let (mut left, mut done, mut links) = (parts(&format!("{}{path}", self.prefix)), Vec::new(), 0);
        while let Some(part) = left.pop() {
            match &*part {
                "" | "." => {}
                ".." if done.is_empty() => return Ok(None),
                ".." => _ = done.pop(),
                _ => done.push(part),
            }
            if let Some(link) = self.objects.get(&done.join("/")).filter(|object| object.kind == Kind::Link) {
                let target = String::from_utf8_lossy(&self.blob(link)?).into_owned();
                links += 1;
                if target.starts_with('/') || links > MAX_LINKS {
                    return Ok(None);
                }
                done.pop();
                left.extend(parts(&target));
            }
        }
        Ok(Some(done.join("/")))
    }

    /// A file of the workspace, if the commit had it.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.resolve(path)?.and_then(|path| self.objects.get(&path)).map(|object| self.blob(object)).transpose()
    }

    /// The project's files, as a checkout of the commit would have them. `now` are those on disk.
    pub fn files(&self, mut selector: Selector, now: &Files) -> Result<Files> {
        let Some(folder) = self.resolve(&selector.folder)? else { return Ok(Files::new()) };
        let folder = if folder.is_empty() { folder } else { folder + "/" };
        if let Some(real) = folder.strip_prefix(&self.prefix) {
            selector = selector.really_at(real.trim_end_matches('/'));
        }
        let (mut files, mut wanted) = (Files::new(), BTreeMap::<&str, Vec<_>>::new());
        for (path, object) in &self.objects {
            let Some(name) = path.strip_prefix(&folder).filter(|name| selector.selects(name)) else { continue };
            let inner = &path[object.repository.len()..];
            if object.kind != Kind::Submodule {
                wanted.entry(&object.repository).or_default().push((name, inner, object));
            } else if Index::read(&self.root.join(&object.repository))?.id(inner) != Some(&object.id) {
                files.insert(name.to_owned(), Entry::Link(object.id.clone()));
            }
        }
        for (repository, objects) in wanted {
            let folder = self.root.join(repository);
            let index = Index::read(&folder)?;
            let is_converted_alike = self.has_attributes_of(repository, &index);
            let entries = entries(&folder, objects.iter().map(|(.., object)| *object))?;
            for ((name, path, object), mut entry) in objects.into_iter().zip(entries) {
                // A checkout can convert a file, such as its line ends.
                if object.kind == Kind::File
                    && now.get(name).is_some_and(|now| *now != entry)
                    && is_converted_alike
                    && index.id(path) == Some(&object.id)
                {
                    entry = converted(&folder, path, object).unwrap_or(entry);
                }
                files.insert(name.to_owned(), entry);
            }
        }
        Ok(files)
    }

    fn has_attributes_of(&self, repository: &str, Index(ids): &Index) -> bool {
        let is_attributes = |(path, _): &(&str, &String)| path.ends_with(".gitattributes");
        let own = self.objects.iter().filter(|(_, object)| object.repository == repository);
        let then = own.map(|(path, object)| (&path[repository.len()..], &object.id));
        then.filter(is_attributes).eq(ids.iter().map(|(path, id)| (path.as_str(), id)).filter(is_attributes))
    }
}

/// The object that a repository has now for each path.
struct Index(BTreeMap<String, String>);

impl Index {
    fn read(repository: &Path) -> Result<Self> {
        let entry = |line: &str| {
            let (head, path) = line.split_once('\t')?;
            Some((path.to_owned(), head.split(' ').nth(1)?.to_owned()))
        };
        Ok(Self(line(repository, &["ls-files", "-z", "--stage"])?.split_terminator('\0').filter_map(entry).collect()))
    }

    fn id(&self, path: &str) -> Option<&String> {
        self.0.get(path)
    }
}

/// Git LFS is kept from downloading. Its pointers name their files' digests.
fn converted(repository: &Path, path: &str, object: &Object) -> Option<Entry> {
    let mut command = command(repository, &["cat-file", "--filters", &format!("--path={path}"), &object.id]);
    let output = command.env("GIT_LFS_SKIP_SMUDGE", "1").output().ok().filter(|output| output.status.success())?;
    let pointee = || {
        let text = str::from_utf8(output.stdout.strip_prefix(LFS_POINTER)?).ok()?;
        text.lines().find_map(|line| line.strip_prefix("oid ")?.parse().ok())
    };
    Some(Entry::File(pointee().unwrap_or_else(|| Digest::of(&output.stdout))))
}

/// One for each object. One that a partial clone lacks is equal to no file.
fn entries<'a>(repository: &Path, objects: impl Iterator<Item = &'a Object> + Clone) -> Result<Vec<Entry>> {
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
fn next_entry(reader: &mut impl BufRead, object: &Object) -> io::Result<Entry> {
    let mut head = String::new();
    reader.read_line(&mut head)?;
    let Some(size) = head.split_whitespace().nth(2).and_then(|size| size.parse().ok()) else {
        return Ok(Entry::Link(object.id.clone()));
    };
    let entry = if object.kind == Kind::Link {
        let mut target = Vec::new();
        reader.take(size).read_to_end(&mut target)?;
        Entry::Link(String::from_utf8_lossy(&target).into_owned())
    } else {
        Entry::File(Digest::of_reader(reader.take(size))?)
    };
    reader.skip_until(b'\n')?;
    Ok(entry)
}
