//! One environment of a freshly derived lock, in which every reference holds.

use std::collections::BTreeSet;

use super::{DebSet, Environment, Lock, Package, Source, Stage, Suite, WheelSet};
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::deb::Deb;
use crate::ecosystem::oci::Descriptor;
use crate::ecosystem::python::Wheel;
use crate::manifest::recipe::Kind;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::location::{Location, Snapshot};
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::reference::Reference;

#[derive(Clone, Copy)]
pub struct LockedVariant<'a> {
    pub lock: &'a Lock,
    pub variant: &'a Name,
    pub platform: Platform,
    pub environment: &'a Environment,
}

/// A pinned file, and where to look for it.
#[derive(Clone, Debug)]
pub struct Download {
    pub sha256: Digest,
    pub locations: Vec<Location>,
    pub snapshot: Option<Snapshot>,
}

impl Download {
    /// `None` for a package that came with a base image.
    pub fn of_deb(deb: &Deb) -> Option<Self> {
        Some(Self { sha256: deb.sha256?, locations: vec![deb.location.clone()?], snapshot: deb.snapshot })
    }

    pub fn of_wheel(wheel: &Wheel) -> Self {
        Self { sha256: wheel.sha256, locations: vec![wheel.location.clone()], snapshot: None }
    }

    pub fn of_image(name: &Reference, image: &BaseImage) -> Vec<Self> {
        image.layers.iter().chain([&image.config]).map(|blob| Self::of_blob(name, blob)).collect()
    }

    pub fn of_blob(image: &Reference, blob: &Descriptor) -> Self {
        Self { sha256: blob.digest, locations: vec![Location::Blob(image.clone().into(), blob.digest)], snapshot: None }
    }
}

impl Lock {
    /// A set's files, in their waves.
    pub fn waves(&self, set: &DebSet) -> Vec<Vec<Download>> {
        let download = |id: &String| Download::of_deb(self.debs.get(id)?);
        set.waves.iter().map(|wave| wave.iter().filter_map(download).collect()).collect()
    }

    pub fn views(&self) -> impl Iterator<Item = LockedVariant<'_>> {
        self.variants.iter().flat_map(move |(variant, platforms)| {
            platforms.iter().map(move |(platform, environment)| LockedVariant {
                lock: self,
                variant,
                platform: *platform,
                environment,
            })
        })
    }
}

impl<'a> LockedVariant<'a> {
    pub fn package(&self, name: &Name) -> &'a Package {
        &self.lock.packages[&self.environment.packages[name]]
    }

    /// For a name that a user has typed.
    pub fn package_named(&self, name: &str) -> Result<&'a Package> {
        let (packages, providers) = (&self.environment.packages, self.lock.providers(self.environment));
        let found = packages.get_key_value(name).map(|(name, _)| name).or_else(|| providers.get(name));
        found.map(|name| self.package(name)).ok_or_else(|| {
            Error::invalid(format!("the variant `{}` has no package `{name}`", self.variant))
                .suggest(name, packages.keys())
        })
    }

    /// For a name that a user has typed.
    pub fn suite_named(&self, name: &str) -> Result<&'a Suite> {
        let suites = &self.environment.suites;
        suites.get(name).ok_or_else(|| {
            Error::invalid(format!("the variant `{}` has no suite `{name}`", self.variant)).suggest(name, suites.keys())
        })
    }

    /// Every package, each after its dependencies.
    pub fn packages(&self) -> Vec<&'a Package> {
        self.closure(self.environment.packages.keys(), |_| true)
    }

    /// These packages and what they need at run time, each after its dependencies.
    pub fn with_run_dependencies(&self, roots: impl IntoIterator<Item = &'a Name>) -> Vec<&'a Package> {
        self.closure(roots, |kind| kind == Kind::Run)
    }

    pub fn dev_packages(&self) -> Vec<&'a Package> {
        self.with_run_dependencies(self.environment.requested.values())
    }

    /// What is mounted while a package is built.
    pub fn mounted(&self, package: &'a Package) -> Vec<&'a Package> {
        self.with_run_dependencies(package.inputs.dependencies.values().map(|dependency| &dependency.package))
    }

    /// Whether every reference holds that a key follows. Only a lock that was read, not derived, can fail this.
    pub fn is_whole(&self) -> bool {
        let Environment { packages, requested, dev, project, suites, .. } = self.environment;
        let has_set = |id: &String| self.lock.deb_sets.contains_key(id);
        let whole = |(name, id): (&Name, &String)| {
            self.lock.packages.get(id).is_some_and(|Package { inputs, .. }| {
                let mut dependencies = inputs.dependencies.values();
                inputs.name == *name && dependencies.all(|dependency| packages.contains_key(&dependency.package))
            })
        };
        let mut named = requested.values().chain(suites.values().flat_map(|suite| &suite.package));
        packages.iter().all(whole)
            && named.all(|name| packages.contains_key(name))
            && has_set(dev)
            && project.iter().all(|project| has_set(&project.debs) && has_set(&project.artifacts.tools))
    }

    /// The order depends only on the roots and what they reach, so that a sibling changes no stage's text.
    fn closure(&self, roots: impl IntoIterator<Item = &'a Name>, follow: fn(Kind) -> bool) -> Vec<&'a Package> {
        let mut stack: Vec<(&Name, bool)> = roots.into_iter().map(|name| (name, false)).collect();
        stack.reverse();
        let (mut seen, mut order) = (BTreeSet::new(), Vec::new());
        while let Some((name, expanded)) = stack.pop() {
            let package = self.package(name);
            if expanded {
                order.push(package);
            } else if seen.insert(name) {
                stack.push((name, true));
                let dependencies =
                    package.inputs.dependencies.values().rev().filter(|dependency| follow(dependency.kind));
                stack.extend(dependencies.map(|dependency| (&dependency.package, false)));
            }
        }
        order
    }

    /// Whether both choose the project's files alike.
    pub fn takes_same_files(&self, other: LockedVariant<'a>) -> bool {
        let takes = |view: Self| {
            view.environment.project.as_ref().map(|project| (&project.path, &project.exclude, &project.include))
        };
        takes(*self) == takes(other)
    }

    /// Whether there is anything beyond `dev`.
    pub fn has_build_stage(&self) -> bool {
        self.environment.project.is_some() || !self.environment.suites.is_empty()
    }

    /// The distribution's `busybox-static`.
    pub fn seed(&self) -> Option<Download> {
        let set = &self.lock.deb_sets[&self.environment.seed];
        self.lock.debs_of(set).find(|deb| set.requests.contains(&deb.name)).and_then(Download::of_deb)
    }

    pub fn base_image(&self) -> Option<(&'a Reference, &'a BaseImage)> {
        self.lock.base_image(&self.environment.dev)
    }

    /// The base image, if one of these stages starts from it and not from another's result.
    pub fn base_image_of(&self, stages: &[Stage]) -> Option<(&'a Reference, &'a BaseImage)> {
        self.base_image()
            .filter(|_| stages.iter().any(|stage| !matches!(stage, Stage::Build | Stage::Install | Stage::Test)))
    }

    pub fn dev_wheels(&self) -> Option<&'a WheelSet> {
        self.lock.wheel_set(self.environment.wheel_set.as_ref())
    }

    pub fn wheel_sets(&self, stages: &[Stage]) -> Vec<&'a WheelSet> {
        let of = |stage: &Stage| match stage {
            Stage::Package(name) => self.lock.wheel_set(self.package(name).wheel_set.as_ref()),
            Stage::Dev => self.dev_wheels(),
            _ => None,
        };
        stages.iter().filter_map(of).collect()
    }

    pub fn download(&self, source: &Source) -> Download {
        // No index lists a source archive. The base's date is the best guess at when Debian had it.
        let dates = self
            .lock
            .chain(&self.environment.dev)
            .chain(self.lock.deb_sets.get(&self.environment.seed).filter(|_| self.base_image().is_some()));
        let snapshot = dates.last().and_then(|base| self.lock.debs_of(base).filter_map(|deb| deb.snapshot).max());
        Download { sha256: source.sha256, locations: source.urls.clone(), snapshot }
    }

    /// The deb sets that these stages install, and the seed's.
    fn deb_sets_of(&self, stages: &[Stage]) -> BTreeSet<&'a str> {
        let Environment { seed, dev, unpacker, project, .. } = self.environment;
        let top = |stage: &Stage| match stage {
            Stage::Package(name) => Some(&self.package(name).deb_set),
            Stage::Dev => Some(dev),
            Stage::Runtime => project.as_ref().map(|project| &project.debs),
            Stage::Artifacts => project.as_ref().map(|project| &project.artifacts.tools),
            Stage::Base | Stage::Build | Stage::Test | Stage::Install => None,
        };
        let chain =
            |top: &'a String| self.lock.chain(top).filter_map(|set| set.parent.as_deref()).chain([top.as_str()]);
        let base = self.lock.chain(dev).filter_map(|set| set.parent.as_ref()).last();
        stages.iter().filter_map(top).chain([seed]).chain(base).chain(unpacker).flat_map(chain).collect()
    }

    /// The deb sets that some stage installs, and the seed's.
    pub fn deb_sets(&self) -> BTreeSet<&'a str> {
        let mut sets = self.deb_sets_of(&self.stages());
        sets.insert(&self.environment.downloader);
        sets
    }

    /// Everything that any stage fetches, each once.
    pub fn downloads(&self) -> Vec<Download> {
        self.downloads_in(self.deb_sets(), &self.stages())
    }

    /// What it takes to build these stages from the cache.
    pub fn downloads_of(&self, stages: &[Stage]) -> Vec<Download> {
        self.downloads_in(self.deb_sets_of(stages), stages)
    }

    fn downloads_in(&self, deb_sets: BTreeSet<&str>, stages: &[Stage]) -> Vec<Download> {
        let Environment { project, suites, .. } = self.environment;
        let debs = deb_sets.into_iter().flat_map(|id| self.lock.debs_of(&self.lock.deb_sets[id]));
        let wheels = self.wheel_sets(stages).into_iter().flat_map(|set| &set.wheels).map(Download::of_wheel);
        let blobs = self.base_image_of(stages).into_iter().flat_map(|(name, image)| Download::of_image(name, image));

        let sources = |stage: &Stage| match stage {
            Stage::Package(name) => self.package(name).inputs.build.sources.iter().collect(),
            Stage::Build => {
                let own = project.iter().flat_map(|project| &project.build.sources);
                own.chain(suites.values().flat_map(|suite| &suite.sources)).collect()
            }
            _ => Vec::new(),
        };
        let sources = stages.iter().flat_map(sources).map(|source| self.download(source));
        // The large files start first.
        let (all, mut seen) =
            (blobs.chain(sources).chain(wheels).chain(debs.filter_map(Download::of_deb)), BTreeSet::new());
        all.filter(|download| seen.insert(download.sha256)).collect()
    }
}
