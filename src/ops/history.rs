//! The workspace at an earlier commit, and what had been built and tested then.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::build::GlobalContext;
use crate::build::unit::BuildUnit;
use crate::ecosystem::dockerignore::Dockerignore;
use crate::host::git::Revision;
use crate::host::tree::{self, Files};
use crate::host::workspace::lock_path;
use crate::lockfile::{Lock, LockedVariant, Stage};
use crate::manifest::image::Image;
use crate::manifest::kit::Kit;
use crate::manifest::selector::Selector;
use crate::plan::Past;
use crate::resolve::pins::Derived;
use crate::types::digest::Digest;
use crate::types::document::Document;
use crate::types::error::Result;
use crate::types::name::Name;
use crate::types::text::normalise;

pub struct History<'a> {
    revision: &'a Revision,
    locks: BTreeMap<Name, Lock>,
    dockerignore: Dockerignore,
    /// The keys of the packages and environments.
    reusable: BTreeSet<Digest>,
    /// By [`Self::files`]'s question, which most variants share.
    trees: RefCell<BTreeMap<Digest, Rc<Files>>>,
}

/// One environment at that commit.
pub struct Then<'a> {
    pub past: Past<'a>,
    reusable: &'a BTreeSet<Digest>,
    /// The keys of its project and suites.
    own: BTreeSet<Digest>,
}

impl Then<'_> {
    pub fn has_done(&self, key: Digest) -> bool {
        self.reusable.contains(&key) || self.own.contains(&key)
    }
}

impl<'a> History<'a> {
    pub fn read(gctx: &GlobalContext<'_>, revision: &'a Revision, images: &[(Image, Derived)]) -> Result<Self> {
        let (mut locks, mut reusable) = (BTreeMap::new(), BTreeSet::new());
        for (image, derived) in images {
            let path = lock_path(&image.name);
            let Some(bytes) = revision.read(&path)? else { continue };
            let lock = match gctx.workspace.lock_document(&image.name)? {
                Some(now) if now.text().as_bytes() == bytes => Ok(derived.lock.clone()),
                _ => Document::new(&path, &bytes).and_then(|document| Lock::parse(&document)),
            };
            let Some(lock) = lock.ok().filter(|lock| lock.views().all(|view| view.is_whole())) else {
                gctx.warn(&format!("{path} was damaged at that commit, so all of its image counts as new"));
                continue;
            };
            for view in lock.views() {
                reusable.extend(view.stages().iter().filter(|s| s.is_reusable()).map(|stage| view.key(stage, None)));
            }
            locks.insert(image.name.clone(), lock);
        }
        let text = normalise(&String::from_utf8_lossy(&revision.read(".dockerignore")?.unwrap_or_default()));
        // If it was broken, more files count as changed.
        let dockerignore = Dockerignore::parse(&text).unwrap_or_default();
        Ok(Self { revision, locks, dockerignore, reusable, trees: RefCell::default() })
    }

    pub fn then(&self, unit: &BuildUnit<'_>) -> Result<Then<'_>> {
        let is_same = |old: &LockedVariant<'_>| (old.variant, old.platform) == (unit.view.variant, unit.view.platform);
        let view = self.locks.get(&unit.image.name).and_then(|lock| lock.views().find(is_same));
        let mut then =
            Then { past: Past { view, changed: Vec::new() }, reusable: &self.reusable, own: BTreeSet::new() };
        let Some(view) = view else { return Ok(then) };

        let old = self.files(view, unit)?;
        let files = old.as_deref().map(Digest::of_document);
        then.own.extend([view.key(&Stage::Build, files), view.shipped_key(files)]);
        then.own.extend(view.environment.suites.keys().map(|name| view.suite_key(name, files)));
        if let Some(selector) = &unit.selector {
            let in_workspace = |path: &str| format!("{}/{path}", selector.folder).trim_start_matches("./").to_owned();
            let old = old.unwrap_or_default();
            then.past.changed = tree::changes(&old, &unit.tree).into_iter().map(in_workspace).collect();
        }
        Ok(then)
    }

    fn files(&self, view: LockedVariant<'_>, now: &BuildUnit<'_>) -> Result<Option<Rc<Files>>> {
        let Some(project) = &view.environment.project else { return Ok(None) };
        let question = Digest::of_document(&(&project.path, &project.exclude, &view.lock.kit, now.files));
        if let Some(files) = self.trees.borrow().get(&question) {
            return Ok(Some(files.clone()));
        }
        let own_files = Kit::new(view.lock.folder(&view.lock.kit)).map(|kit| kit.own_files).unwrap_or_default();
        let Some(selector) = Selector::new(project, &own_files, self.dockerignore.clone()) else { return Ok(None) };
        let files = Rc::new(self.revision.files(selector, &now.tree)?);
        self.trees.borrow_mut().insert(question, files.clone());
        Ok(Some(files))
    }
}
