//! What one run of an engine is given: a Dockerfile, its downloads, the images that it starts from, and a context.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::builder::Settings;
use super::engine::{Build, Engine, Output, prebuilt_name};
use super::store::{Export, Format, LocalImage};
use super::unit::BuildUnit;
use super::{GlobalContext, advice};
use crate::derivation::compiler_cache::{IMPORTED, Scope};
use crate::derivation::model::{Parent, StageId};
use crate::derivation::{Options, Part, Stage, Stages};
use crate::ecosystem::base_image::BaseImage;
use crate::host::tree;
use crate::lockfile::{Group, PinnedFile};
use crate::render::dockerfile::{self, ProjectFiles, Sources, dockerfile};
use crate::types::digest::Digest;
use crate::types::error::Result;

/// The folder of a build context that has the project's files.
const PROJECT: &str = "project";

pub(super) struct Request<'a> {
    pub gctx: &'a GlobalContext<'a>,
    pub unit: &'a BuildUnit<'a>,
    pub settings: Settings<'a>,
    pub engine: Engine,
    pub log: &'a Path,
    pub stage: Stage,
    pub part: Part,
    /// The images that may stand in for stages.
    pub taken: BTreeMap<Stage, &'a LocalImage>,
}

impl Request<'_> {
    pub fn run(&self, output: Output<'_>) -> Result<()> {
        self.prepare(|build| self.build(build, output).map(drop))
    }

    pub fn image(&self) -> Result<LocalImage> {
        self.prepare(|build| {
            let export = Export::begin(self.gctx.cache, &build.prebuilt)?;
            let format = self.build(build, Output::Export(&export))?;
            export.finish(format, self.unit.key(&self.stage))
        })
    }

    fn build(&self, build: &Build<'_>, output: Output<'_>) -> Result<Format> {
        let (image, variant, program) = (&self.unit.image.name, self.unit.variant.name, self.engine.program());
        self.gctx.say(&match self.part {
            Part::Probe => "Asking the builder for its kernel and its name".to_owned(),
            Part::ImportCache(..) => format!("Giving {program} the compiler cache"),
            Part::ExportCache(..) => format!("Taking the compiler cache from {program}"),
            _ => format!("Building {image} ({variant}) up to `{}` with {program}", self.stage),
        });
        self.engine.build(build, output, self.gctx.progress)
    }

    fn stages(&self) -> Result<Stages<'_>> {
        let Settings { no_cache, perturb_host, compiler_cache, .. } = self.settings;
        // The perturbed build is compared with one that had no compiler cache, and so shows that it changes nothing.
        let compiler_cache = if no_cache && !perturb_host { Scope::Off } else { compiler_cache };
        if compiler_cache == Scope::default() || self.unit.compiler_cache().is_none() {
            return Ok(self.unit.stages.clone());
        }
        Stages::derive(self.unit.variant, Options { trees: self.unit.trees.as_ref(), from_cache: true, compiler_cache })
    }

    fn prepare<T>(&self, then: impl FnOnce(&Build<'_>) -> Result<T>) -> Result<T> {
        let (gctx, mut stages, mut taken) = (self.gctx, self.stages()?, self.taken.clone());
        let target = stages.part(&self.stage, self.part);
        let needed = dockerfile::needed(&stages, Some(target), |stage| taken.contains_key(stage));
        taken.retain(|stage, _| needed.iter().any(|id| stages.stored(*id) == Some(stage)));
        let bases = self.fetch(&stages, &needed)?;
        let options = dockerfile::Options {
            image: &self.unit.image.name,
            target: Some(target),
            sources: Sources::Cache {
                bases: bases.iter().map(|(manifest, image)| (*manifest, prebuilt_name(image))).collect(),
            },
            prebuilt: taken.iter().map(|(stage, image)| (stage.clone(), prebuilt_name(image))).collect(),
            project: ProjectFiles::Exactly(PROJECT),
            beside: None,
            // Before a command with a secret, Docker 26 hashes all of `sdk`, which can take longer than compiling an edit.
            jobs_with_cache: self.settings.jobs.is_some() || self.engine != Engine::Docker,
        };

        let Settings { builder, jobs, no_cache, perturb_host, .. } = self.settings;
        let scratch = gctx.cache.scratch()?;
        then(&Build {
            dockerfile: &dockerfile(&stages, &options).text,
            context: &self.context(&stages, &needed, scratch.path())?,
            downloads: &gctx.cache.files(),
            prebuilt: taken.into_values().chain(bases.values()).collect(),
            platform: self.unit.variant.platform,
            target: &stages.graph[target].name,
            builder,
            jobs,
            no_cache,
            perturb_host,
            log: self.log,
            advise: &|failure| advice::advise(gctx, self.unit, failure),
        })
    }

    /// Makes a build context in `scratch`. It has the workspace's files, if one of these stages reads them.
    fn context(&self, stages: &Stages<'_>, needed: &[StageId], scratch: &Path) -> Result<PathBuf> {
        if let Part::ImportCache(_, entries) = self.part {
            let folder = scratch.join(entries.short());
            fs::create_dir_all(folder.join(IMPORTED))?;
            let (from, to) = (self.gctx.cache.file(&entries), folder.join(IMPORTED).join("entries.tar"));
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
            self.unit.copy_folders(self.gctx.workspace, &folder, PROJECT, false)?;
            return Ok(folder);
        } else if !needed.iter().any(|id| stages.graph[*id].reads_workspace()) {
            return Ok(scratch.to_owned());
        }
        self.unit.check_files(self.gctx.workspace)?;
        // BuildKit keeps a context by its folder's name, and takes a file of the same size and time for unchanged.
        let folder =
            scratch.join(Digest::of_document(&(tree::hash(&self.unit.tree), self.settings.perturb_host)).short());
        self.unit.copy_files(self.gctx.workspace, &folder, PROJECT, self.settings.perturb_host)?;
        Ok(folder)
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
}
