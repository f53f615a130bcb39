//! Gets a stage's image: from a store if one has its key, else from the engine, on top of what the stores have.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fs_err as fs;
use tempfile::TempDir;

use super::request::Request;
use super::unit::BuildUnit;
use super::{GlobalContext, consent};
use crate::build::engine::{Engine, Output};
use crate::build::store::{CacheTag, EMPTY_TAR, Found, LocalImage, Place};
use crate::derivation::compiler_cache::Scope;
use crate::derivation::{Part, Stage};
use crate::host::progress::{Event, StageState};
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};

#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    pub engine: Option<Engine>,
    pub builder: Option<&'a str>,
    pub jobs: Option<u32>,
    /// Takes nothing from the engine's cache, or from a store that has more than what this run has built.
    pub no_cache: bool,
    /// Where each package and `dev` goes as soon as it is built.
    pub share: Option<Place>,
    /// Builds in another time zone, with another umask, from files with other times and modes.
    pub perturb_host: bool,
    /// Writes a log of its own, so that the last build's can still be read.
    pub keeps_log: bool,
    /// Whatever has the project in it is made of the very image of `compiled` that a store has, if one has any.
    pub exact: bool,
    pub compiler_cache: Scope,
}

pub struct Builder<'a> {
    gctx: &'a GlobalContext<'a>,
    pub unit: &'a BuildUnit<'a>,
    settings: Settings<'a>,
    pub engine: Engine,
    /// Why nothing can be built, on an engine that only runs images.
    cannot_build: Option<Error>,
    pub log: PathBuf,
    /// What has been pulled or exported. Later stages are built on these very bytes.
    images: BTreeMap<Stage, LocalImage>,
    asks_stores: bool,
    /// Whether the engine has been asked for `compiled`.
    has_compiled: bool,
}

impl<'a> Builder<'a> {
    pub fn new(gctx: &'a GlobalContext<'a>, unit: &'a BuildUnit<'a>, settings: Settings<'a>) -> Result<Self> {
        let (engine, cannot_build) = Engine::find(settings.engine.or(settings.builder.map(|_| Engine::Docker)))?;
        if settings.builder.is_some() && engine != Engine::Docker {
            return Err(Error::invalid(format!("{} has no builders", engine.program())).help("--builder is for Docker"));
        }
        let ending = if settings.keeps_log { "-shell" } else { "" };
        let log = gctx.cache.new_log(&format!("{}-{}{ending}", unit.id(), checkout(gctx)))?;
        Ok(Self {
            gctx,
            unit,
            settings,
            engine,
            cannot_build,
            log,
            images: BTreeMap::new(),
            asks_stores: !settings.no_cache || gctx.stores.are_fresh,
            has_compiled: false,
        })
    }

    /// A store that fails only costs time, unless the result is to go there.
    fn find_tag(&mut self, tag: &CacheTag) -> Result<Option<Found>> {
        if !self.asks_stores {
            return Ok(None);
        }
        self.gctx.stores.find(tag).or_else(|error| {
            if self.settings.share == Some(Place::Registry) {
                return Err(error);
            }
            self.asks_stores = false;
            self.gctx.warn(&format!("{error}; building without it"));
            Ok(None)
        })
    }

    pub fn find(&mut self, stage: &Stage) -> Result<Option<Found>> {
        let Some(found) = self.find_tag(&self.unit.cache_tag(stage))? else { return Ok(None) };
        let has_project = self.unit.stages.get(&Stage::Compiled).is_some();
        let is_exact = match stage {
            _ if !self.settings.exact || !has_project => true,
            Stage::Build | Stage::Test => {
                self.find(&Stage::Compiled)?.is_none_or(|compiled| found.is_built_on(&compiled))
            }
            // Its layers do not tell what it was made of. But one job hands it over with that.
            Stage::Runtime => found.place == Place::Directory,
            _ => true,
        };
        Ok(is_exact.then_some(found))
    }

    /// The digest of the stored image of `compiled`, if that is what this builder's images of the project are made of.
    pub fn stored_compiled(&mut self) -> Result<Option<Digest>> {
        if self.has_compiled || self.unit.stages.get(&Stage::Compiled).is_none() {
            return Ok(None);
        } else if let Some(image) = self.images.get(&Stage::Compiled) {
            return Ok(Some(image.digest()));
        }
        Ok(self.find(&Stage::Compiled)?.as_ref().map(Found::digest))
    }

    /// Takes this image for the stage.
    pub fn adopt(&mut self, stage: &Stage, found: Found) -> Result<()> {
        let image = self.gctx.stores.pull(found)?;
        (self.gctx.progress)(Event::Stage { name: &stage.to_string(), state: StageState::Prebuilt });
        self.images.insert(stage.clone(), image);
        Ok(())
    }

    /// Whether the stage's image is at hand now.
    fn take(&mut self, stage: &Stage) -> Result<bool> {
        if !self.images.contains_key(stage)
            && let Some(found) = self.find(stage)?
            && let Err(error) = self.adopt(stage, found)
        {
            self.gctx.warn(&format!("{error}; building {stage} instead"));
        }
        Ok(self.images.contains_key(stage))
    }

    /// The stage whose image is at hand for building on this one, or for running it.
    fn take_any(&mut self, stage: &Stage) -> Result<Option<Stage>> {
        BuildUnit::stand_ins(stage)
            .find_map(|stage| self.take(&stage).map(|taken| taken.then_some(stage)).transpose())
            .transpose()
    }

    /// What has to be built before a part of a stage.
    fn missing(&mut self, stage: &Stage, part: Part) -> Result<Vec<Stage>> {
        let stages = &self.unit.stages;
        let goals = if part.is_on_top() { vec![stage.clone()] } else { stages.inputs(stage) };
        stages.work(&goals, |input| Ok(self.take_any(input)?.is_some()))
    }

    /// The stage's image, with the same digest however it was come by. A package's holds only its prefix.
    pub fn image(&mut self, stage: &Stage) -> Result<&LocalImage> {
        if !self.take(stage)? {
            let part = if let Stage::Package(_) = stage { Part::Prefix } else { Part::Whole };
            let image = self.request(stage, part)?.image()?;
            self.unit.check_folders(self.gctx.workspace)?;
            if !stage.is_reusable() {
                self.unit.check_files(self.gctx.workspace)?;
            }
            if let Some(place) = self.settings.share
                && stage.is_reusable()
            {
                self.put(place, stage, &image)?;
            }
            self.images.insert(stage.clone(), image);
        }
        Ok(&self.images[stage])
    }

    /// Builds these stages, each on the one before, with nothing from a cache or a store. Keeps none of them.
    pub fn afresh(&mut self, stages: &[Stage], settings: Settings<'a>) -> Result<Vec<LocalImage>> {
        (self.settings, self.asks_stores) = (Settings { no_cache: true, ..settings }, false);
        stages.iter().try_for_each(|stage| self.image(stage).map(drop))?;
        Ok(stages.iter().filter_map(|stage| self.images.remove(stage)).collect())
    }

    /// Compiles the project once more on this `sdk`, with what the compiler cache has by now.
    pub fn compile_again(&mut self, sdk: &LocalImage) -> Result<LocalImage> {
        let taken = BTreeMap::from([(self.unit.stages.sdk(), sdk)]);
        Request { taken, ..self.request(&Stage::Compiled, Part::Whole)? }.image()
    }

    /// The engine, with all about it that an image's digest depends on.
    pub fn describe_engine(&self) -> String {
        self.engine.describe(self.settings.builder)
    }

    /// The kernel's release and the host name, as a build sees them. The engine may be on another machine.
    pub fn identify(&mut self) -> Result<(String, String)> {
        let folder = self.gctx.cache.scratch()?;
        self.request(&Stage::Base, Part::Probe)?.run(Output::Files(folder.path()))?;
        let answer = fs::read_to_string(folder.path().join("probe"))?;
        let (host, kernel) = answer.trim().split_once(' ').unwrap_or_default();
        Ok((kernel.to_owned(), host.to_owned()))
    }

    fn check_consent(&self, stage: &Stage) -> Result<()> {
        consent::check_stages(self.gctx.workspace, &self.unit.stages, std::slice::from_ref(stage))
    }

    /// A folder with the artifacts, which goes away with the value.
    pub fn artifacts(&mut self) -> Result<TempDir> {
        self.check_consent(&Stage::Artifacts)?;
        let folder = self.gctx.cache.scratch()?;
        self.request(&Stage::Artifacts, Part::Whole)?.run(Output::Files(folder.path()))?;
        Ok(folder)
    }

    fn put(&self, place: Place, stage: &Stage, image: &LocalImage) -> Result<()> {
        self.check_consent(stage)?;
        let cache_tag = self.unit.cache_tag(stage);
        self.gctx.stores.put(place, &cache_tag, image)?;
        self.gctx.say(&format!("{:>10} {cache_tag}", if place == Place::Registry { "Pushed" } else { "Saved" }));
        Ok(())
    }

    /// Sees to it that a stage's image is in a place, and returns its digest.
    ///
    /// What the registry has is not handed over, but for the project's manifests: another run may move their tags.
    pub fn store(&mut self, place: Place, stage: &Stage) -> Result<Digest> {
        self.check_consent(stage)?;
        let found = self.find(stage)?;
        let will_do = |found: &&Found| found.place == place || place == Place::Directory && stage.is_reusable();
        if let Some(found) = found.as_ref().filter(will_do) {
            return Ok(found.digest());
        }
        let digest = self.image(stage)?.digest();
        if found.is_some() || !stage.is_reusable() || self.settings.share != Some(place) {
            self.put(place, stage, &self.images[stage])?;
        }
        Ok(digest)
    }

    /// Pushes `compiled`, and with it the compiler cache that has just made it.
    pub fn push_compiled(&mut self) -> Result<Digest> {
        let digest = self.store(Place::Registry, &Stage::Compiled)?;
        let Some(tag) = self.unit.compiler_cache().filter(|_| self.has_compiled && !self.settings.no_cache) else {
            return Ok(digest);
        };
        let folder = self.gctx.cache.scratch()?;
        let part = Part::ExportCache(self.settings.compiler_cache, Digest::of_path(folder.path()));
        self.request(&self.unit.stages.sdk(), part)?.run(Output::Files(folder.path()))?;
        let entries = folder.path().join("entries.tar");
        if fs::metadata(&entries)?.len() > EMPTY_TAR.len() as u64 {
            self.gctx.stores.put_tar(Place::Registry, &tag, &entries)?;
            self.gctx.say(&format!("{:>10} {tag}", "Pushed"));
        }
        Ok(digest)
    }

    /// Gives the engine the compiler cache that a store has. Without it, the build only takes longer.
    fn import_compiler_cache(&mut self) -> Result<()> {
        let Some(found) = self.unit.compiler_cache().map(|tag| self.find_tag(&tag)).transpose()?.flatten() else {
            return Ok(());
        };
        let image = self.gctx.stores.pull(found)?;
        for layer in &image.manifest.layers {
            let part = Part::ImportCache(self.settings.compiler_cache, layer.digest);
            self.request(&self.unit.stages.sdk(), part)?.run(Output::Nothing)?;
        }
        Ok(())
    }

    /// What was noted when this key's image was put under the tag, if that is still there.
    fn noted(&self, key: Digest, tag: &str) -> Option<String> {
        self.gctx
            .cache
            .recall("images", &format!("{key} {}", self.engine.image_id(tag)?))
            .filter(|_| !self.settings.no_cache)
    }

    fn note(&self, key: Digest, tag: &str, text: &str) -> Result<()> {
        self.gctx.cache.keep("images", &format!("{key} {}", self.engine.image_id(tag).unwrap_or_default()), text)
    }

    fn local_tag(&self, stage: &Stage) -> String {
        self.unit.local_tag(&self.unit.cache_tag(stage).tag)
    }

    /// The tag and the digest of the stage's image, if an earlier run has put it into the engine's store.
    fn already_loaded(&mut self, stage: &Stage) -> Result<Option<(String, Digest)>> {
        let tag = self.local_tag(stage);
        let Some(digest) = self.noted(self.unit.key(stage), &tag).and_then(|digest| digest.parse().ok()) else {
            return Ok(None);
        };
        let will_do = !self.settings.exact || self.find(stage)?.is_some_and(|found| found.digest() == digest);
        Ok(will_do.then_some((tag, digest)))
    }

    /// Puts the stage's image into the engine's store, and returns its tag and digest.
    pub fn load(&mut self, stage: &Stage) -> Result<(String, Digest)> {
        if let Some(loaded) = self.already_loaded(stage)? {
            return Ok(loaded);
        }
        let tag = self.local_tag(stage);
        let (engine, builder) = (self.engine, self.settings.builder);
        let image = self.image(stage)?;
        engine.load_built(image, &tag, builder)?;
        let digest = image.digest();
        self.note(self.unit.key(stage), &tag, &digest.to_string())?;
        Ok((tag, digest))
    }

    /// The quickest way to something that can be run as this stage, or as a `part` of it. Returns its tag.
    pub fn runnable(&mut self, stage: &Stage, part: Part) -> Result<String> {
        if *stage == Stage::Build && part == Part::Whole {
            for stage in BuildUnit::stand_ins(stage) {
                if let Some((tag, _)) = self.already_loaded(&stage)? {
                    return Ok(tag);
                }
            }
            if let Some(taken) = self.take_any(stage)? {
                return Ok(self.load(&taken)?.0);
            }
        }
        let name = match part {
            Part::Bundle => "bundle".to_owned(),
            Part::Steps | Part::WithTools => format!("shell-{stage}"),
            Part::Incremental => format!("incremental-{stage}"),
            Part::Devcontainer => "devcontainer".to_owned(),
            _ => stage.to_string(),
        };
        let tag =
            format!("{}-{}-{name}-{}", self.unit.variant.name, self.unit.variant.platform.arch(), checkout(self.gctx));
        let tag = self.unit.local_tag(&tag);
        // These have none of the project's files, so the engine need not even be asked again after an edit.
        let lasts = matches!(part, Part::Incremental | Part::Devcontainer);
        let key = lasts.then(|| self.unit.stages.clone().part(stage, part).key);
        if key.is_none_or(|key| self.noted(key, &tag).is_none()) {
            self.request(stage, part)?.run(Output::Tag(&tag))?;
            self.unit.check_folders(self.gctx.workspace)?;
            key.iter().try_for_each(|key| self.note(*key, &tag, ""))?;
        }
        Ok(tag)
    }

    /// Gets what a stage is built on.
    fn request(&mut self, stage: &Stage, part: Part) -> Result<Request<'_>> {
        if let Some(error) = &self.cannot_build {
            return Err(error.clone().reword(|why| format!("`{stage}` has to be built, and {why}")));
        }
        if self.settings.share.is_some() {
            // One at a time, so that a later failure loses none of them.
            for input in self.missing(stage, part)?.iter().filter(|input| input.is_reusable()) {
                self.image(input)?;
            }
        }
        // Asking what is missing also takes what the stores have.
        let missing = self.missing(stage, part)?;
        let compiles = *stage == Stage::Compiled || missing.contains(&Stage::Compiled);
        if compiles && !std::mem::replace(&mut self.has_compiled, true) {
            self.import_compiler_cache().unwrap_or_else(|error| {
                self.gctx.warn(&format!("{error}; compiling without the registry's compiler cache"))
            });
        }
        let at_hand = |stage: &Stage| {
            let image = BuildUnit::stand_ins(stage).find_map(|stage| self.images.get(&stage));
            Some((stage.clone(), image?))
        };
        let taken =
            self.unit.stages.all().filter(|other| *other != stage || part.is_on_top()).filter_map(at_hand).collect();
        let Self { gctx, unit, settings, engine, .. } = *self;
        Ok(Request { gctx, unit, settings, engine, log: &self.log, stage: stage.clone(), part, taken })
    }
}

/// Two checkouts on one machine must not test each other's images.
pub(super) fn checkout(gctx: &GlobalContext<'_>) -> String {
    Digest::of_path(&gctx.workspace.root).short()[..8].to_owned()
}
