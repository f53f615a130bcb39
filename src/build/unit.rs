//! One environment of an image, with the project's files as they are now.

use std::rc::Rc;

use crate::build::store::CacheTag;
use crate::host::tree;
use crate::host::workspace::Workspace;
use crate::lockfile::{LockedVariant, Stage};
use crate::manifest::image::{Image, Publish};
use crate::manifest::kit::Kit;
use crate::manifest::selector::Selector;
use crate::plan::Job;
use crate::resolve::pins::Derived;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result, list};
use crate::types::name::Name;

pub struct BuildUnit<'a> {
    pub image: &'a Image,
    pub view: LockedVariant<'a>,
    pub kit: &'a Kit,
    pub selector: Option<Selector>,
    pub tree: Rc<tree::Files>,
    /// The tree hash of the project's files.
    pub files: Option<Digest>,
}

impl<'a> BuildUnit<'a> {
    pub fn new(workspace: &Workspace, image: &'a Image, derived: &'a Derived, view: LockedVariant<'a>) -> Result<Self> {
        let selector = workspace.selector(view.environment.project.as_ref(), &derived.kit)?;
        let mut unit = Self { image, view, kit: &derived.kit, selector, tree: Rc::default(), files: None };
        if let Some(tree) = unit.read_files(workspace)? {
            (unit.files, unit.tree) = (Some(Digest::of_document(&tree)), Rc::new(tree));
        }
        Ok(unit)
    }

    /// Every environment of an image. Those that take the same files read them once.
    pub fn all(workspace: &Workspace, image: &'a Image, derived: &'a Derived) -> Result<Vec<Self>> {
        let mut units: Vec<Self> = Vec::new();
        for view in derived.lock.views() {
            units.push(match units.iter().find(|other| other.view.takes_same_files(view)) {
                Some(other) => Self { view, selector: other.selector.clone(), tree: other.tree.clone(), ..*other },
                None => Self::new(workspace, image, derived, view)?,
            });
        }
        Ok(units)
    }

    fn read_files(&self, workspace: &Workspace) -> Result<Option<tree::Files>> {
        let Some(selector) = &self.selector else { return Ok(None) };
        let (path, root) = (&selector.folder, &workspace.root);
        if !root.join(&**path).is_dir() {
            return Err(Error::invalid(format!("the project's folder {path} is not in {}", root.display()))
                .help(format!("correct `path` under [project] in images/{}.toml", self.image.name)));
        }
        tree::read(&root.join(&**path), selector).map(Some)
    }

    /// What was built from files that changed meanwhile must not be kept under their old key.
    pub fn check_files(&self, workspace: &Workspace) -> Result<()> {
        let now = self.read_files(workspace)?.unwrap_or_default();
        match &tree::changes(&self.tree, &now)[..] {
            [] => Ok(()),
            changed => Err(Error::failed(format!("the project's files changed during the build: {}", list(changed)))
                .help("run the command again")),
        }
    }

    /// For the names of files and jobs.
    pub fn id(&self) -> String {
        Job::new(&self.image.name, self.view).id
    }

    pub fn key(&self, stage: &Stage) -> Digest {
        self.view.key(stage, self.files)
    }

    pub fn cache_tag(&self, stage: &Stage) -> CacheTag {
        CacheTag::of(&self.image.name, stage, self.key(stage))
    }

    pub fn passed(&self, suite: &Name) -> CacheTag {
        CacheTag::passed(suite, self.view.suite_key(suite, self.files))
    }

    pub fn compiled(&self) -> CacheTag {
        CacheTag::done("compiled", self.key(&Stage::Build))
    }

    pub fn shipped(&self) -> CacheTag {
        CacheTag::done("shipped", self.view.shipped_key(self.files))
    }

    pub fn publish_command(&self) -> Option<&'a Publish> {
        self.image.variants[self.view.variant].project.as_ref()?.publish.as_ref()
    }

    /// Where it is recorded that the project's `publish` has run, if it has one.
    pub fn uploaded(&self, release: Option<&str>) -> Option<CacheTag> {
        let (command, key) = (&self.publish_command()?.run, self.key(&Stage::Artifacts));
        Some(CacheTag::uploaded(&self.id(), release, Digest::of_document(&(command, key))))
    }

    /// The parts of a published tag are joined by dashes, which names can have too.
    pub fn check_tags(&self, release: Option<&str>) -> Result<()> {
        let is_suffix = |part: &str| ["dev", "arm64"].contains(&part);
        let own = [Some(&**self.view.variant), release].into_iter().flatten().collect::<Vec<_>>().join("-");
        let mut others = self.image.publish_variants.iter().filter(|other| *other != self.view.variant);
        let is_taken =
            own.rsplit_once('-').is_some_and(|(_, last)| is_suffix(last)) || others.any(|other| **other == own);
        if is_taken {
            return Err(Error::failed(format!("the tag {}:{own} could be that of another image", self.image.name))
                .help("rename the variant or the release: it cannot end in -dev or -arm64, or spell another variant"));
        }
        Ok(())
    }

    /// The stages whose images can serve for this one: `test` has the files of `build`.
    pub fn stand_ins(stage: &Stage) -> impl Iterator<Item = Stage> + use<> {
        [stage.clone()].into_iter().chain((*stage == Stage::Build).then_some(Stage::Test))
    }

    pub fn may_be_published(&self) -> bool {
        self.image.publish_variants.contains(self.view.variant)
    }

    /// What publishing writes, in order.
    pub fn published(&self, release: Option<&str>) -> Vec<(Stage, CacheTag)> {
        let stages = [Stage::Dev].into_iter().chain(self.view.environment.project.as_ref().map(|_| Stage::Runtime));
        let cache_tag =
            |stage: &Stage| CacheTag::published(&self.image.name, self.view, release, stage, self.key(stage));
        stages.map(|stage| (stage.clone(), cache_tag(&stage))).collect()
    }
}
