//! What a workspace looked like at an earlier commit.
//!
//! It reads that commit's objects, and never asks git what has changed: many of git's settings would hide a change.

use std::borrow::Cow;
use std::cell::{LazyCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::path::{Path, PathBuf};

use super::blobs::Blobs;
use super::objects::{Kind, Object, entries, list};
use super::{command, line, tags};
use crate::ecosystem::dockerignore::Dockerignore;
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
        let (root, mut objects) = (on_disk(root), Vec::new());
        list(&root, "", &commit, &mut objects)?;
        let objects = BTreeMap::from_iter(objects);
        Ok(Self { root, prefix: prefix.to_owned(), commit, objects, blobs: RefCell::default() })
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

    /// Where the files of these rules are in the repository, with a slash, or empty.
    fn folder(&self, rules: &FileRules) -> Result<Option<String>> {
        Ok(self.resolve(&rules.folder)?.map(|folder| if folder.is_empty() { folder } else { folder + "/" }))
    }

    /// A folder's files, as git stores them.
    pub fn files(&self, rules: &FileRules) -> Result<Files> {
        // If it was broken, more files count as changed.
        let dockerignore = normalise(&decode(&self.file(".dockerignore")?.unwrap_or_default()));
        let mut selector = Selector::new(rules, Dockerignore::parse(&dockerignore).unwrap_or_default());
        let Some(folder) = self.folder(rules)? else { return Ok(Files::new()) };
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
                wanted.entry(&object.repository).or_default().push((name, object));
            } else if Index::read(&self.root.join(on_disk(&object.repository)), &[inner])?.id(inner) != Some(&object.id)
            {
                files.push((name.to_owned(), Entry::Link(object.id.clone())));
            }
        }
        for (repository, wanted) in wanted {
            let (names, objects): (Vec<_>, Vec<_>) = wanted.into_iter().unzip();
            for (name, (entry, is_generated)) in
                names.into_iter().zip(entries(&self.root.join(on_disk(repository)), &objects)?)
            {
                files.extend((!is_generated || selector.includes(name)).then(|| (name.to_owned(), entry)));
            }
        }
        Ok(Files::from_iter(files))
    }

    /// Those files as a checkout would have them, which can convert a file, such as its line ends. `now` are those on disk.
    pub fn checked_out<'a>(&self, rules: &FileRules, stored: &'a Files, now: &Files) -> Result<Cow<'a, Files>> {
        let (folder, mut now, mut differing) =
            (self.folder(rules)?.unwrap_or_default(), now.iter().peekable(), BTreeMap::<&str, Vec<_>>::new());
        for (name, entry) in stored {
            while now.next_if(|(other, _)| *other < name).is_some() {}
            if now.peek().is_some_and(|(other, now)| *now != entry && *other == name)
                && let Some((path, object)) = self.objects.get_key_value(&format!("{folder}{name}"))
                && matches!(object.kind, Kind::File | Kind::Executable)
            {
                differing.entry(&object.repository).or_default().push((name, &path[object.repository.len()..], object));
            }
        }
        let mut files = Cow::Borrowed(stored);
        for (repository, differing) in differing {
            let folder = self.root.join(on_disk(repository));
            let index = Index::read(&folder, &Vec::from_iter(differing.iter().map(|(_, path, _)| *path)))?;
            let is_converted_alike = LazyCell::new(|| self.has_attributes_of(repository, &index));
            for (name, path, object) in differing {
                if index.id(path) == Some(&object.id)
                    && *is_converted_alike
                    && let Some(entry) = converted(&folder, path, object).filter(|entry| *entry != stored[name])
                {
                    files.to_mut().insert(name.clone(), entry);
                }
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
        Ok(tree::hash(&self.files(rules)?))
    }

    fn tags(&self) -> Result<Vec<String>> {
        tags(&self.root, &self.commit)
    }
}

/// The object that a repository has now for some paths, and for its `.gitattributes` files.
struct Index(BTreeMap<String, String>);

impl Index {
    fn read(repository: &Path, paths: &[&str]) -> Result<Self> {
        // git matches each of its paths against each pattern, so for many it lists all.
        let mut patterns = Vec::new();
        if paths.len() <= 10 && paths.iter().all(|path| path.is_ascii()) {
            patterns.extend(paths.iter().map(|path| format!(":(literal){path}")).chain(["*.gitattributes".to_owned()]));
        }
        let args =
            Vec::from_iter(["ls-files", "-z", "--stage", "--"].into_iter().chain(patterns.iter().map(String::as_str)));
        let paths = BTreeSet::from_iter(paths.iter().copied());
        let entry = |line: &str| {
            let (head, path) = line.split_once('\t')?;
            let is_wanted = paths.contains(path) || path.ends_with(".gitattributes");
            is_wanted.then(|| Some((path.to_owned(), head.split(' ').nth(1)?.to_owned())))?
        };
        Ok(Self(line(repository, &args)?.split_terminator('\0').filter_map(entry).collect()))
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
