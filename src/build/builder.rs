//! Gets a stage's image: from a store if one has its key, else from the engine, on top of what the stores have.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use fs_err as fs;
use tempfile::TempDir;

use super::unit::BuildUnit;
use super::{GlobalContext, advice, consent};
use crate::build::engine::{Build, Engine, Output, prebuilt_name};
use crate::build::store::{Found, LocalImage, Place};
use crate::derivation::Stage;
use crate::derivation::model::{Parent, StageId};
use crate::derivation::{Options, Part, Stages};
use crate::ecosystem::base_image::BaseImage;
use crate::host::progress::{Event, StageState};
use crate::lockfile::{Group, PinnedFile};
use crate::render::dockerfile::{self, ProjectFiles, Sources, dockerfile};
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};

/// The folder of a build context that has the project's files.
const PROJECT: &str = "project";

#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    pub engine: Option<Engine>,
    pub builder: Option<&'a str>,
    pub jobs: Option<u32>,
    /// Takes nothing from the engine's cache, or from a store.
    pub no_cache: bool,
    /// Where each package and `dev` goes as soon as it is built.
    pub share: Option<Place>,
    /// Builds in another time zone, with another umask, from files with other times and modes.
    pub perturb_host: bool,
    /// Writes a log of its own, so that the last build's can still be read.
    pub keeps_log: bool,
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
            asks_stores: !settings.no_cache,
        })
    }

    /// A store that fails only costs time, unless the result is to go there.
    pub fn find(&mut self, stage: &Stage) -> Result<Option<Found>> {
        if !self.asks_stores {
            return Ok(None);
        }
        self.gctx.stores.find(&self.unit.cache_tag(stage)).or_else(|error| {
            if self.settings.share == Some(Place::Registry) {
                return Err(error);
            }
            self.asks_stores = false;
            self.gctx.warn(&format!("{error}; building without it"));
            Ok(None)
        })
    }

    /// Whether the stage's image is at hand now.
    fn take(&mut self, stage: &Stage) -> Result<bool> {
        if !self.images.contains_key(stage)
            && let Some(found) = self.find(stage)?
        {
            match self.gctx.stores.pull(found) {
                Ok(image) => {
                    (self.gctx.progress)(Event::Stage { name: &stage.to_string(), state: StageState::Prebuilt });
                    self.images.insert(stage.clone(), image);
                }
                Err(error) => self.gctx.warn(&format!("{error}; building {stage} instead")),
            }
        }
        Ok(self.images.contains_key(stage))
    }

    /// The stage whose image is at hand for building on this one, or for running it.
    fn take_any(&mut self, stage: &Stage) -> Result<Option<Stage>> {
        BuildUnit::stand_ins(stage)
            .find_map(|stage| self.take(&stage).map(|taken| taken.then_some(stage)).transpose())
            .transpose()
    }

    /// What has to be built before a stage.
    fn missing(&mut self, stage: &Stage) -> Result<Vec<Stage>> {
        let stages = &self.unit.stages;
        stages.work(&stages.inputs(stage), |input| Ok(self.take_any(input)?.is_some()))
    }

    /// The stage's image, with the same digest however it was come by. A package's holds only its prefix.
    pub fn image(&mut self, stage: &Stage) -> Result<&LocalImage> {
        if !self.take(stage)? {
            let folder = self.gctx.cache.scratch()?;
            let part = if let Stage::Package(_) = stage { Part::Prefix } else { Part::Whole };
            self.run(stage, part, Output::Layout(folder.path()))?;
            self.unit.check_folders(self.gctx.workspace)?;
            if !stage.is_reusable() {
                self.unit.check_files(self.gctx.workspace)?;
            }
            let image = LocalImage::exported(folder, self.unit.key(stage))?;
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

    /// The engine, with all about it that an image's digest depends on.
    pub fn describe_engine(&self) -> String {
        self.engine.describe(self.settings.builder)
    }

    /// The kernel's release and the host name, as a build sees them. The engine may be on another machine.
    pub fn identify(&mut self) -> Result<(String, String)> {
        let folder = self.gctx.cache.scratch()?;
        self.run(&Stage::Base, Part::Probe, Output::Files(folder.path()))?;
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
        self.run(&Stage::Artifacts, Part::Whole, Output::Files(folder.path()))?;
        Ok(folder)
    }

    fn put(&self, place: Place, stage: &Stage, image: &LocalImage) -> Result<()> {
        self.check_consent(stage)?;
        let cache_tag = self.unit.cache_tag(stage);
        self.gctx.stores.put(place, &cache_tag, image)?;
        self.gctx.say(&format!("{:>10} {cache_tag}", if place == Place::Registry { "Pushed" } else { "Saved" }));
        Ok(())
    }

    /// Sees to it that a stage's image is in a place, and returns its digest. What the registry has is not handed over.
    pub fn store(&mut self, place: Place, stage: &Stage) -> Result<Digest> {
        self.check_consent(stage)?;
        let found = self.find(stage)?;
        if let Some(found) = found.as_ref().filter(|found| found.place == place || place == Place::Directory) {
            return Ok(found.digest());
        }
        let digest = self.image(stage)?.digest();
        if found.is_some() || !stage.is_reusable() || self.settings.share != Some(place) {
            self.put(place, stage, &self.images[stage])?;
        }
        Ok(digest)
    }

    /// Makes a build context in `scratch`. It has the workspace's files, if one of these stages reads them.
    fn context(&self, stages: &Stages<'_>, needed: &[StageId], scratch: &Path) -> Result<PathBuf> {
        if !needed.iter().any(|id| stages.graph[*id].reads_workspace()) {
            return Ok(scratch.to_owned());
        }
        self.unit.check_files(self.gctx.workspace)?;
        // BuildKit keeps a context by its folder's name, and takes a file of the same size and time for unchanged.
        let folder = scratch.join(Digest::of_document(&(self.unit.files, self.settings.perturb_host)).short());
        self.unit.copy_files(self.gctx.workspace, &folder, PROJECT, self.settings.perturb_host)?;
        Ok(folder)
    }

    fn tag(&self, stage: &Stage) -> String {
        format!("localhost/envgen/{}:{}", self.unit.image.name, self.unit.cache_tag(stage).tag)
    }

    /// The digest of the image that an earlier run has put under the stage's tag, if that is still there.
    fn already_loaded(&self, stage: &Stage) -> Option<(String, Digest)> {
        if self.settings.no_cache {
            return None;
        }
        let tag = self.tag(stage);
        let id = self.engine.image_id(&tag)?;
        let digest = self.gctx.cache.recall("images", &format!("{} {id}", self.unit.key(stage)))?;
        Some((tag, digest.parse().ok()?))
    }

    /// Puts the stage's image into the engine's store, and returns its tag and digest.
    pub fn load(&mut self, stage: &Stage) -> Result<(String, Digest)> {
        if let Some(loaded) = self.already_loaded(stage) {
            return Ok(loaded);
        }
        let (tag, engine) = (self.tag(stage), self.engine);
        let image = self.image(stage)?;
        engine.load(image, &tag)?;
        let (digest, id) = (image.digest(), engine.image_id(&tag).unwrap_or_default());
        self.gctx.cache.keep("images", &format!("{} {id}", self.unit.key(stage)), &digest.to_string())?;
        Ok((tag, digest))
    }

    /// The quickest way to something that can be run as this stage, or as a `part` of it. Returns its tag.
    pub fn runnable(&mut self, stage: &Stage, part: Part) -> Result<String> {
        if *stage == Stage::Build && part == Part::Whole {
            if let Some((tag, _)) = BuildUnit::stand_ins(stage).find_map(|stage| self.already_loaded(&stage)) {
                return Ok(tag);
            }
            if let Some(taken) = self.take_any(stage)? {
                return Ok(self.load(&taken)?.0);
            }
        }
        let name = match part {
            Part::Bundle => "bundle".to_owned(),
            Part::Steps => format!("shell-{stage}"),
            _ => stage.to_string(),
        };
        let tag =
            format!("{}-{}-{name}-{}", self.unit.variant.name, self.unit.variant.platform.arch(), checkout(self.gctx));
        let tag = format!("localhost/envgen/{}:{tag}", self.unit.image.name);
        self.run(stage, part, Output::Tag(&tag))?;
        Ok(tag)
    }

    /// The name of the folders that are kept for this checkout and variant, until more than the project's files changes.
    fn kept_folders(&self) -> Result<Digest> {
        let stages = Stages::derive(self.unit.variant, Options { from_cache: true, ..Options::default() })?;
        Ok(Digest::of_document(&(checkout(self.gctx), self.unit.id(), stages.compile_key)))
    }

    /// Puts into the cache what it takes to build these stages. Returns the base images among that, by their manifests.
    fn fetch(&self, stages: &Stages<'_>, needed: &[StageId]) -> Result<BTreeMap<Digest, LocalImage>> {
        let (variant, lock, mut downloads, mut bases) = (stages.variant, stages.variant.lock, Vec::new(), Vec::new());
        for derivation in needed.iter().rev().map(|id| &stages.graph[*id]) {
            downloads.extend(derivation.fetched().iter().flatten().map(|fetched| fetched.download.clone()));
            let Parent::Image { name, platform, .. } = &derivation.parent else { continue };
            bases.push(&lock.bases[name][platform]);
            let sets = variant.deb_sets().into_iter().filter(|id| lock.deb_sets[*id].question.image() == Some(name));
            downloads.extend(lock.files(sets.map(Group::Debs)).into_iter().filter_map(PinnedFile::download));
        }
        downloads.extend(variant.seed());
        let mut seen = BTreeSet::new();
        downloads.retain(|download| seen.insert(download.sha256));

        let GlobalContext { fetcher, cache, .. } = self.gctx;
        fetcher.fetch_all(&downloads, false)?;
        variant.seed().map(|deb| fetcher.extract_seed(&deb, false)).transpose()?;
        let link = |base: &BaseImage| {
            let manifest = base.oci_manifest();
            Ok((base.manifest, LocalImage::linked(cache.scratch()?, manifest.to_bytes(), manifest, &cache.files())?))
        };
        bases.into_iter().map(link).collect()
    }

    fn run(&mut self, stage: &Stage, part: Part, output: Output<'_>) -> Result<()> {
        if let Some(error) = &self.cannot_build {
            return Err(error.clone().reword(|why| format!("`{stage}` has to be built, and {why}")));
        }
        if self.settings.share.is_some() {
            // One at a time, so that a later failure loses none of them.
            for input in self.missing(stage)?.iter().filter(|input| input.is_reusable()) {
                self.image(input)?;
            }
        }
        let (gctx, &BuildUnit { image, variant, files, .. }) = (self.gctx, self.unit);
        let work = [self.missing(stage)?, vec![stage.clone()]].concat();
        let mut stages = if part == Part::Incremental {
            Stages::derive(variant, Options { files, from_cache: true, incremental: Some(self.kept_folders()?) })?
        } else {
            self.unit.stages.clone()
        };
        let target = stages.part(stage, part);

        let at_hand = |input: Stage| {
            BuildUnit::stand_ins(&input).find_map(|stage| self.images.get(&stage)).map(|image| (input, image))
        };
        let taken: BTreeMap<Stage, &LocalImage> =
            work.iter().flat_map(|stage| stages.inputs(stage)).filter_map(at_hand).collect();
        let needed = dockerfile::needed(&stages, Some(target), |stage| taken.contains_key(stage));
        let bases = self.fetch(&stages, &needed)?;
        let options = dockerfile::Options {
            image: &image.name,
            target: Some(target),
            sources: Sources::Cache {
                bases: bases.iter().map(|(manifest, image)| (*manifest, prebuilt_name(image))).collect(),
            },
            prebuilt: taken.iter().map(|(stage, image)| (stage.clone(), prebuilt_name(image))).collect(),
            project: ProjectFiles::Exactly(PROJECT),
            beside: None,
        };
        let text = dockerfile(&stages, &options).text;

        let Settings { builder, jobs, no_cache, perturb_host, .. } = self.settings;
        let scratch = gctx.cache.scratch()?;
        let program = self.engine.program();
        gctx.say(&match part {
            Part::Probe => "Asking the builder for its kernel and its name".to_owned(),
            _ => format!("Building {} ({}) up to `{stage}` with {program}", image.name, variant.name),
        });
        let build = Build {
            dockerfile: &text,
            context: &self.context(&stages, &needed, scratch.path())?,
            downloads: &gctx.cache.files(),
            prebuilt: taken.into_values().chain(bases.values()).collect(),
            platform: variant.platform,
            target: &stages.graph[target].name,
            output,
            builder,
            jobs,
            no_cache,
            perturb_host,
            log: &self.log,
            advise: &|failure| advice::advise(gctx, self.unit, failure),
        };
        self.engine.build(&build, gctx.progress)
    }
}

/// Two checkouts on one machine must not test each other's images.
fn checkout(gctx: &GlobalContext<'_>) -> String {
    Digest::of_path(&gctx.workspace.root).short()[..8].to_owned()
}
