//! What a workspace looked like at an earlier commit.
//!
//! It reads that commit's objects, and never asks git what has changed: many of git's settings would hide a change.

use std::cell::{LazyCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::io::{self, BufRead, BufReader, Read as _, Seek as _, Write as _};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::blobs::Blobs;
use super::{cannot_run, command, is_checkout, line, tags};
use crate::ecosystem::dockerignore::Dockerignore;
use crate::host::digests::Digests;
use crate::host::generated;
use crate::host::tree::{self, Entry, Files, on_disk};
use crate::manifest::catalog::Tree;
use crate::manifest::recipe::{self, Folder};
use crate::manifest::selector::{FileRules, Selector};
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::path_text::lossless;
use crate::types::text::{decode, normalise};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Executable,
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
    commit: String,
    objects: BTreeMap<String, Object>,
    /// By the path of their repository.
    blobs: RefCell<BTreeMap<String, Blobs>>,
}

impl Revision {
    pub fn find(workspace: &Path, name: &str) -> Result<Self> {
        let place = line(workspace, &["rev-parse", "--show-toplevel", "--show-prefix"]);
        let place = place.map_err(|error| error.help("--since needs a git checkout"))?;
        let (root, prefix) = place.split_once('\n').unwrap_or((&place, ""));
        let commit = line(workspace, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]);
        let commit = commit.map_err(|_| {
            Error::invalid(format!("git knows no commit `{name}`"))
                .help("check the name; in a shallow clone, as CI makes them, fetch that commit first")
        })?;
        let mut revision = Self {
            root: on_disk(root),
            prefix: prefix.to_owned(),
            commit: commit.clone(),
            objects: BTreeMap::new(),
            blobs: RefCell::default(),
        };
        revision.list("", &commit)?;
        Ok(revision)
    }

    fn list(&mut self, repository: &str, commit: &str) -> Result<()> {
        for entry in
            line(&self.root.join(on_disk(repository)), &["ls-tree", "-r", "-z", commit])?.split_terminator('\0')
        {
            let Some((head, path)) = entry.split_once('\t') else { continue };
            let (path, id) = (format!("{repository}{path}"), head.rsplit(' ').next().unwrap_or_default());
            let kind = match head.split(' ').next() {
                Some("100755") => Kind::Executable,
                Some("120000") => Kind::Link,
                Some("160000") => Kind::Submodule,
                _ => Kind::File,
            };
            if kind != Kind::Submodule
                || !is_checkout(&self.root.join(on_disk(&path)))
                || self.list(&format!("{path}/"), id).is_err()
            {
                self.objects.insert(path, Object { kind, id: id.to_owned(), repository: repository.to_owned() });
            }
        }
        Ok(())
    }

    fn blob(&self, object: &Object) -> Result<Vec<u8>> {
        match self.blobs.borrow_mut().entry(object.repository.clone()) {
            btree_map::Entry::Occupied(blobs) => blobs.into_mut(),
            btree_map::Entry::Vacant(place) => place.insert(Blobs::open(&self.root.join(on_disk(&object.repository)))?),
        }
        .read(&object.id)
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
                let target = lossless(&self.blob(link)?);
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

    /// The paths in a folder of the workspace, but for the hidden ones.
    fn paths_in(&self, folder: &str) -> Result<Vec<&str>> {
        let Some(folder) = self.resolve(folder)?.map(|folder| folder + "/") else { return Ok(Vec::new()) };
        let paths = self.objects.range(folder.clone()..).map_while(|(path, _)| path.strip_prefix(&folder));
        Ok(paths.filter(|path| !path.split('/').any(|name| name.starts_with('.'))).collect())
    }

    /// A folder's files, as a checkout of the commit would have them. `now` are those on disk.
    pub fn files(&self, rules: &FileRules, now: &Files) -> Result<Files> {
        // If it was broken, more files count as changed.
        let dockerignore = normalise(&decode(&self.file(".dockerignore")?.unwrap_or_default()));
        let mut selector = Selector::new(rules, Dockerignore::parse(&dockerignore).unwrap_or_default());
        let Some(folder) = self.resolve(&selector.folder)? else { return Ok(Files::new()) };
        let folder = if folder.is_empty() { folder } else { folder + "/" };
        if let Some(real) = folder.strip_prefix(&self.prefix) {
            selector = selector.really_at(real.trim_end_matches('/'));
        }
        let (mut files, mut wanted) = (Vec::new(), BTreeMap::<&str, Vec<_>>::new());
        // Neighbours are mostly in one folder.
        let mut last = ("", false);
        for (path, object) in &self.objects {
            let Some(name) = path.strip_prefix(&folder) else { continue };
            let parent = name.rsplit_once('/').map_or("", |(parent, _)| parent);
            if parent != last.0 {
                last = (parent, !parent.is_empty() && selector.skips(parent));
            }
            if last.1 || !selector.selects(name) {
                continue;
            }
            let inner = &path[object.repository.len()..];
            if object.kind != Kind::Submodule {
                wanted.entry(&object.repository).or_default().push((name, inner, object));
            } else if Index::read(&self.root.join(on_disk(&object.repository)), &[inner])?.id(inner) != Some(&object.id)
            {
                files.push((name.to_owned(), Entry::Link(object.id.clone())));
            }
        }
        for (repository, objects) in wanted {
            let folder = self.root.join(on_disk(repository));
            let entries = entries(&folder, &Vec::from_iter(objects.iter().map(|(.., object)| *object)))?;
            let (mut differing, mut now) = (Vec::new(), now.iter().peekable());
            for ((name, path, object), (entry, is_generated)) in objects.into_iter().zip(entries) {
                if is_generated && !selector.includes(name) {
                    continue;
                }
                while now.next_if(|(other, _)| other.as_str() < name).is_some() {}
                if object.kind != Kind::Link && now.peek().is_some_and(|(other, now)| *other == name && **now != entry)
                {
                    differing.push((files.len(), path, object));
                }
                files.push((name.to_owned(), entry));
            }
            if differing.is_empty() {
                continue;
            }
            // A checkout can convert a file, such as its line ends.
            let index = Index::read(&folder, &Vec::from_iter(differing.iter().map(|(_, path, _)| *path)))?;
            let is_converted_alike = LazyCell::new(|| self.has_attributes_of(repository, &index));
            for (place, path, object) in differing {
                if index.id(path) == Some(&object.id)
                    && *is_converted_alike
                    && let Some(entry) = converted(&folder, path, object)
                {
                    files[place].1 = entry;
                }
            }
        }
        Ok(Files::from_iter(files))
    }

    fn has_attributes_of(&self, repository: &str, Index(ids): &Index) -> bool {
        let is_attributes = |(path, _): &(&str, &String)| path.ends_with(".gitattributes");
        let own = self.objects.iter().filter(|(_, object)| object.repository == repository);
        let then = own.map(|(path, object)| (&path[repository.len()..], &object.id));
        then.filter(is_attributes).eq(ids.iter().map(|(path, id)| (path.as_str(), id)).filter(is_attributes))
    }
}

impl Tree for Revision {
    fn recipe_names(&self) -> Result<Vec<Name>> {
        let mut names: Vec<Name> =
            self.paths_in("recipes")?.into_iter().filter_map(|path| path.split('/').next()?.parse().ok()).collect();
        names.dedup();
        Ok(names)
    }

    fn recipe(&self, name: &Name) -> Result<Option<Folder>> {
        let (root, mut folder) = (format!("recipes/{name}"), Folder::new());
        for path in self.paths_in(&root)? {
            folder.extend(self.file(&format!("{root}/{path}"))?.map(|bytes| (path.to_owned(), bytes)));
        }
        Ok(folder.contains_key(recipe::FILE_NAME).then_some(folder))
    }

    fn file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.resolve(path)?.and_then(|path| self.objects.get(&path)).map(|object| self.blob(object)).transpose()
    }

    fn hash(&self, rules: &FileRules) -> Result<Option<Digest>> {
        Ok(tree::hash(&self.files(rules, &Files::new())?))
    }

    fn tags(&self) -> Result<Vec<String>> {
        tags(&self.root, &self.commit)
    }
}

/// The object that a repository has now for some paths, and for its `.gitattributes` files.
struct Index(BTreeMap<String, String>);

impl Index {
    fn read(repository: &Path, paths: &[&str]) -> Result<Self> {
        let paths = BTreeSet::from_iter(paths.iter().copied());
        let entry = |line: &str| {
            let (head, path) = line.split_once('\t')?;
            let is_wanted = paths.contains(path) || path.ends_with(".gitattributes");
            is_wanted.then(|| Some((path.to_owned(), head.split(' ').nth(1)?.to_owned())))?
        };
        Ok(Self(line(repository, &["ls-files", "-z", "--stage"])?.split_terminator('\0').filter_map(entry).collect()))
    }

    fn id(&self, path: &str) -> Option<&String> {
        self.0.get(path)
    }
}

/// Git LFS is kept from downloading. Its pointers name their files' digests.
fn converted(repository: &Path, path: &str, object: &Object) -> Option<Entry> {
    let mut command = command(repository, &["cat-file", "--filters", "--path"]);
    command.arg(on_disk(path)).arg(&object.id);
    let output = command.env("GIT_LFS_SKIP_SMUDGE", "1").output().ok().filter(|output| output.status.success())?;
    let pointee = || {
        let text = str::from_utf8(output.stdout.strip_prefix(LFS_POINTER)?).ok()?;
        text.lines().find_map(|line| line.strip_prefix("oid ")?.parse().ok())
    };
    Some(Entry::file(pointee().unwrap_or_else(|| Digest::of(&output.stdout)), object.kind == Kind::Executable))
}

/// One for each object, with whether envgen wrote it. One that a partial clone lacks is equal to no file.
fn entries(repository: &Path, objects: &[&Object]) -> Result<Vec<(Entry, bool)>> {
    let known = Digests::load("objects", repository);
    let identities = Vec::from_iter(objects.iter().map(|object| Digest::of(&object.id)));
    let recall = |(object, identity): (&&Object, &Digest)| {
        let (digest, is_generated) = known.get(*identity).filter(|_| object.kind != Kind::Link)?;
        Some((Entry::file(digest, object.kind == Kind::Executable), is_generated))
    };
    let recalled = Vec::from_iter(objects.iter().zip(&identities).map(recall));
    let unknown =
        Vec::from_iter(objects.iter().zip(&recalled).filter(|(_, entry)| entry.is_none()).map(|(object, _)| *object));
    let mut read =
        if unknown.is_empty() { Vec::new() } else { read_entries(repository, unknown.into_iter())? }.into_iter();
    let entries = Vec::from_iter(recalled.into_iter().filter_map(|entry| entry.or_else(|| read.next())));

    let memo = |(identity, (entry, is_generated)): (Digest, &(Entry, bool))| match entry {
        Entry::File(digest) | Entry::Executable(digest) => Some((identity, (*digest, *is_generated))),
        Entry::Link(_) => None,
    };
    known.save(&Vec::from_iter(identities.into_iter().zip(&entries).filter_map(memo)));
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
