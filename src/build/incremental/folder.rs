//! The folder in which one checkout's build of one variant is kept. Only a container whose turn it is has it changed.
//!
//! The project is built from a copy of its files. So patches and builds leave the user's own alone, the build sees no file
//! that a clean one would not, and a file that is renamed or restored counts as new.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fs_err as fs;
use serde::{Deserialize, Serialize};

use super::mirror::{self, Copies, Copy, Snapshot, Stamp};
use super::outdated::{self, Edits};
use crate::derivation::model::SOURCE_DATE_EPOCH;
use crate::host::tree::{Entry, Files, on_disk};
use crate::manifest::selector::{SuitePaths, sort_out};
use crate::resolve::environment::PROJECT_PREFIX;
use crate::types::digest::Digest;
use crate::types::error::Result;
use crate::types::path_text::readable;

/// Where a build writes, each with its place in a container.
pub const WRITTEN: [(&str, &str); 3] = [("src", "/src"), ("build", "/build"), ("prefix", PROJECT_PREFIX)];
/// This file is there during a step after which the folder is of no use, should it not end.
const UNFINISHED: &str = "unfinished";
/// What belongs to one profile. The other's is in `parked`.
const OF_PROFILE: [&str; 4] = ["src", "build", "prefix", "state"];

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// Covers all of the build but the project's files.
    key: Option<Digest>,
    copies: Copies,
    /// What pinned sources, patches and `prepare` have made of those, or beside them.
    prepared: Copies,
    prepared_folders: BTreeSet<String>,
    /// All that was in the [`WRITTEN`] folders when the last build ended, by its path in the kept folder.
    left: BTreeSet<String>,
    has_succeeded: bool,
    /// Whether a shell or a suite may have changed what was built.
    is_touched: bool,
}

/// What is asked for.
pub struct Wanted<'a> {
    pub key: Digest,
    /// The project's folder, and its files.
    pub root: &'a Path,
    pub files: &'a Files,
    pub suite_paths: &'a SuitePaths,
    /// Whether the project has pinned sources, patches or `prepare`.
    pub is_prepared: bool,
}

pub struct Folder {
    pub path: PathBuf,
    state: State,
    /// From before the step that is running.
    before: Option<Snapshot>,
}

fn load<T: Default + for<'de> Deserialize<'de>>(path: &Path) -> T {
    fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// A file that was cut short is read as none, and the build then starts afresh.
fn store(path: &Path, value: &impl Serialize) -> io::Result<()> {
    fs::write(path, serde_json::to_vec(value)?)
}

impl Folder {
    pub fn at(path: PathBuf) -> Self {
        Self { path, state: State::default(), before: None }
    }

    pub fn create(&self) -> io::Result<()> {
        OF_PROFILE.iter().try_for_each(|name| fs::create_dir_all(self.path.join(name)))
    }

    fn src(&self) -> PathBuf {
        self.path.join("src")
    }

    fn load(&mut self) {
        self.state = load(&self.path.join("state/files.json"));
    }

    fn store(&self) -> Result<()> {
        Ok(store(&self.path.join("state/files.json"), &self.state)?)
    }

    /// Whether the last build has succeeded, on exactly these inputs.
    pub fn has_built(&mut self, wanted: &Wanted<'_>) -> bool {
        self.load();
        let State { key, copies, has_succeeded, .. } = &self.state;
        let entries = copies.iter().map(|(path, copy)| (path, &copy.entry));
        *has_succeeded && *key == Some(wanted.key) && entries.eq(sort_out(wanted.files, wanted.suite_paths).0)
    }

    fn guarded(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        fs::write(self.path.join(UNFINISHED), "")?;
        change(self)?;
        Ok(fs::remove_file(self.path.join(UNFINISHED))?)
    }

    /// Empties it, for both profiles.
    pub fn clear(&mut self) -> Result<()> {
        self.guarded(|folder| {
            let parked = folder.path.join("parked");
            mirror::remove(&parked)?;
            OF_PROFILE
                .iter()
                .try_for_each(|name| mirror::move_contents(&folder.path.join(name), &parked.join(name)))?;
            folder.state = State::default();
            Ok(mirror::remove(&parked)?)
        })
    }

    fn switch_profile(&mut self, is_debug: bool) -> Result<()> {
        let (mark, parked, parking) =
            (self.path.join("state/debug"), self.path.join("parked"), self.path.join("parking"));
        if mark.exists() == is_debug {
            return Ok(());
        }
        self.guarded(|folder| {
            mirror::remove(&parking)?;
            for name in OF_PROFILE {
                mirror::move_contents(&folder.path.join(name), &parking.join(name))?;
                mirror::move_contents(&parked.join(name), &folder.path.join(name))?;
            }
            mirror::remove(&parked)?;
            fs::rename(&parking, &parked)?;
            if is_debug {
                fs::write(&mark, "")?;
            }
            Ok(())
        })
    }

    /// By the paths in the kept folder.
    fn written(&self) -> Snapshot {
        let of = |name| {
            mirror::snapshot(&self.path.join(name))
                .into_iter()
                .map(move |(path, stamp)| (format!("{name}/{path}"), stamp))
        };
        WRITTEN.into_iter().flat_map(|(name, _)| of(name)).collect()
    }

    /// Takes away what somebody has added since the last build. Saves that, and the copies that they have edited, which are
    /// about to be replaced. Returns their paths in a container.
    fn rescue(&self, originals: &Files) -> Result<Vec<String>> {
        let State { copies, prepared, left, .. } = &self.state;
        let added = Vec::from_iter(self.written().into_keys().filter(|path| !left.contains(path)));
        let copies = copies.iter().filter(|(path, _)| !prepared.contains_key(*path)).chain(prepared);
        let edited = copies
            .filter(|(path, copy)| Stamp::of(&self.src().join(on_disk(path))) != copy.left)
            .map(|(path, copy)| (format!("src/{path}"), Some(&copy.entry)));
        let mut rescued = Vec::new();
        for (path, own) in added.iter().map(|path| (path.clone(), None)).chain(edited) {
            let original = path.strip_prefix("src/").and_then(|path| originals.get(path));
            let entry = mirror::read(&self.path.join(on_disk(&path)));
            if let Some(entry) = entry.filter(|entry| ![own, original].contains(&Some(entry))) {
                Copy::write(&path, &entry, &self.path, &self.path.join("edited"), SystemTime::now())?;
                let place = |(name, place): (&str, &str)| Some(format!("{place}{}", path.strip_prefix(name)?));
                rescued.extend(WRITTEN.into_iter().find_map(place).as_deref().map(readable));
            }
        }
        added.iter().rev().try_for_each(|path| mirror::remove(&self.path.join(on_disk(path))))?;
        Ok(rescued)
    }

    /// Brings the copies up to date. Returns whether there is anything to build, and what [`Self::rescue`] has saved.
    pub fn sync(
        &mut self,
        wanted: &Wanted<'_>,
        is_debug: bool,
        always: bool,
        afresh: bool,
    ) -> Result<(bool, Vec<String>)> {
        self.load();
        let was_cut_off = self.path.join(UNFINISHED).exists();
        let rescued = if was_cut_off { Vec::new() } else { self.rescue(wanted.files)? };
        if afresh || was_cut_off || self.state.key != Some(wanted.key) {
            self.clear()?;
        }
        if self.path.join("state/debug").exists() != is_debug {
            self.switch_profile(is_debug)?;
            self.load();
        }
        let (compiled, suites) = sort_out(wanted.files, wanted.suite_paths);
        let (src, compiled) = (self.src(), BTreeMap::from_iter(compiled));
        for folder in fs::read_dir(self.path.join("suites")).into_iter().flatten().flatten() {
            if !suites.keys().any(|name| folder.file_name() == ***name) {
                mirror::remove(&folder.path())?;
            }
        }
        suites.iter().try_for_each(|(name, files)| self.sync_suite(name, wanted.root, files))?;

        let State { copies, prepared, has_succeeded, is_touched, .. } = &self.state;
        let edits = edits(copies, &compiled);
        let is_as_left = |(path, copy): (&String, &Copy)| Stamp::of(&src.join(on_disk(path))) == copy.left;
        if !always && *has_succeeded && !is_touched && edits.is_empty() && copies.iter().chain(prepared).all(is_as_left)
        {
            return Ok((false, rescued));
        }
        self.guarded(|folder| folder.apply(wanted, &compiled, &edits))?;
        Ok((true, rescued))
    }

    fn sync_suite(&self, name: &str, root: &Path, files: &[(&String, &Entry)]) -> Result<()> {
        let (folder, list) = (self.path.join("suites").join(name), self.path.join(format!("suite-{name}.json")));
        let (old, files): (Files, BTreeMap<_, _>) =
            (if folder.exists() { load(&list) } else { Files::new() }, files.iter().copied().collect());
        if !folder.exists() || old.iter().ne(files.clone()) {
            mirror::remove(&list)?;
            if old.is_empty() {
                mirror::remove(&folder)?;
            }
            fs::create_dir_all(&folder)?;
            old.keys()
                .filter(|path| !files.contains_key(path))
                .try_for_each(|path| mirror::remove_from(&folder, path))?;
            for (path, entry) in files.iter().filter(|(path, entry)| old.get(**path) != Some(entry)) {
                Copy::write(path, entry, root, &folder, epoch())?;
            }
            store(&list, &files)?;
        }
        Ok(())
    }

    /// Leaves in `src` the project's files as they are, and what earlier builds have made that is still good.
    fn apply(&mut self, wanted: &Wanted<'_>, compiled: &BTreeMap<&String, &Entry>, edits: &Edits) -> Result<()> {
        let (src, state) = (self.src(), &mut self.state);
        let is_first = state.key.replace(wanted.key).is_none();
        for path in edits.removed.keys().chain(state.prepared.keys()) {
            mirror::remove_from(&src, path)?;
            state.copies.remove(path);
        }
        for path in state.prepared_folders.iter().rev() {
            let _ = fs::remove_dir(src.join(on_disk(path)));
        }
        // As in a clean build, all files start with one time.
        let (time, is_shadowed) = (if is_first { epoch() } else { SystemTime::now() }, edits.shadows());
        for (&path, &entry) in compiled {
            let is_good = |copy: &Copy| copy.entry == *entry && Stamp::of(&src.join(on_disk(path))) == copy.written;
            if !state.copies.get(path).is_some_and(is_good) || is_shadowed(path) {
                state.copies.insert(path.clone(), Copy::write(path, entry, wanted.root, &src, time)?);
            }
        }
        if !is_first {
            touch_targets(&src, edits, &mut state.copies, time)?;
            edits.outdate(&src, &state.copies)?;
            edits.outdate(&self.path.join("build"), &Copies::new())?;
        }
        (state.has_succeeded, state.is_touched) = (false, false);
        self.before = wanted.is_prepared.then(|| mirror::snapshot(&src));
        self.store()
    }

    /// After the sources have been patched and prepared anew. What has come out as before gets its old time back.
    pub fn prepared(&mut self) -> Result<()> {
        let (src, before, now) = (self.src(), self.before.take(), SystemTime::now());
        let Some(before) = before else { return Ok(()) };
        let old = std::mem::take(&mut self.state.prepared);
        self.state.prepared_folders.clear();
        for (path, stamp) in mirror::snapshot(&src).into_iter().filter(|(path, stamp)| before.get(path) != Some(stamp))
        {
            let place = src.join(on_disk(&path));
            let (Some(stamp), Some(entry)) = (stamp, mirror::read(&place)) else {
                self.state.prepared_folders.insert(path);
                continue;
            };
            let time = match old.get(&path) {
                Some(Copy { entry: then, written: Some(written), .. }) if *then == entry => written.modified,
                _ if old.is_empty() => stamp.modified,
                _ => now,
            };
            self.state.prepared.insert(path, Copy::dated(entry, &place, time)?);
        }
        self.store()
    }

    pub fn ended(&mut self, has_succeeded: bool) -> Result<()> {
        // A patch that has failed has not got to `prepared`, and must not find its own work next time.
        self.prepared()?;
        self.state.left = self.written().into_keys().collect();
        let (src, State { copies, prepared, .. }) = (self.src(), &mut self.state);
        copies.iter_mut().chain(prepared).for_each(|(path, copy)| copy.left = Stamp::of(&src.join(on_disk(path))));
        self.state.has_succeeded = has_succeeded;
        self.store()
    }

    /// A shell may change anything.
    pub fn enter(&mut self) -> Result<()> {
        self.load();
        self.state.is_touched = true;
        self.store()
    }

    pub fn begin_suite(&mut self) -> Result<()> {
        self.before = Some(self.written());
        Ok(fs::write(self.path.join(UNFINISHED), "")?)
    }

    /// Removes what a suite has written. Returns whether any of that was there before, and must be built again.
    pub fn tidy(&mut self) -> Result<bool> {
        let (Some(before), after) = (self.before.take(), self.written()) else { return Ok(true) };
        for (path, _) in after.iter().rev().filter(|(path, stamp)| before.get(*path) != Some(stamp)) {
            mirror::remove(&self.path.join(on_disk(path)))?;
        }
        if before.iter().any(|(path, stamp)| after.get(path) != Some(stamp)) {
            outdated::unconfigure(&self.path.join("build"))?;
            self.state.is_touched = true;
            self.store()?;
        }
        fs::remove_file(self.path.join(UNFINISHED))?;
        Ok(self.state.is_touched)
    }
}

fn epoch() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(SOURCE_DATE_EPOCH)
}

fn edits(old: &Copies, new: &BTreeMap<&String, &Entry>) -> Edits {
    let mut edits = Edits::default();
    for (&path, &entry) in new {
        match old.get(path) {
            None => _ = edits.added.insert(path.clone()),
            Some(copy) if copy.entry != *entry => _ = edits.changed.insert(path.clone()),
            Some(_) => {}
        }
    }
    let removed = old.iter().filter(|(path, _)| !new.contains_key(path));
    edits.removed = removed.map(|(path, copy)| (path.clone(), copy.entry.clone())).collect();
    edits
}

/// A build system sees only the time of what a link leads to. So all that a new link leads to must look new.
fn touch_targets(src: &Path, edits: &Edits, copies: &mut Copies, time: SystemTime) -> io::Result<()> {
    let real = fs::canonicalize(src)?;
    let links = edits.added.iter().chain(&edits.changed).filter(|path| matches!(copies[*path].entry, Entry::Link(_)));
    let target =
        |path: &String| Some(src.join(on_disk(path)).canonicalize().ok()?.strip_prefix(&real).ok()?.to_owned());
    for target in Vec::from_iter(links.filter_map(target)) {
        for (path, copy) in copies.iter_mut().filter(|(path, _)| on_disk(path).starts_with(&target)) {
            *copy = Copy::dated(copy.entry.clone(), &src.join(on_disk(path)), time)?;
        }
    }
    Ok(())
}
