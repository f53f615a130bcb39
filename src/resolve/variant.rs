//! One variant on one platform together with its pins. Every reference in it holds.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::environment::{Environment, Folder, Package, Source, SourceKind, TestSuite};
use crate::ecosystem::base_image::BaseImage;
use crate::lockfile::{Download, Group, Lock, Owner, PinnedFile, Role, System, WheelSet};
use crate::manifest::spec::Format;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::location::Snapshot;
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::reference::Reference;

#[derive(Clone, Copy)]
pub struct LockedVariant<'a> {
    pub lock: &'a Lock,
    pub name: &'a Name,
    pub platform: Platform,
    pub environment: &'a Environment,
}

/// A file or a folder of a build, and where it goes.
pub struct PinnedSource {
    pub content: Content,
    pub dest: String,
}

pub enum Content {
    Download(Download, Format),
    Folder(Folder),
}

impl PinnedSource {
    fn of(download: Download, format: Format, dest: impl ToString) -> Self {
        Self { content: Content::Download(download, format), dest: dest.to_string() }
    }

    pub fn download(&self) -> Option<&Download> {
        if let Content::Download(download, _) = &self.content { Some(download) } else { None }
    }

    pub fn digest(&self) -> Digest {
        match &self.content {
            Content::Download(download, _) => download.sha256,
            Content::Folder(folder) => folder.tree,
        }
    }
}

impl<'a> LockedVariant<'a> {
    pub fn package(&self, name: &Name) -> &'a Package {
        &self.environment.packages[name]
    }

    /// By its own name, or by one that it provides.
    pub fn find_package(&self, name: &str) -> Option<&'a Package> {
        let provider = || self.environment.providers().find(|(asked, _)| ***asked == *name);
        self.environment.packages.get(name).or_else(|| Some(self.package(provider()?.1)))
    }

    /// For a name that a user has typed.
    pub fn package_named(&self, name: &str) -> Result<&'a Package> {
        self.find_package(name).ok_or_else(|| {
            Error::invalid(format!("the variant `{}` has no package `{name}`", self.name))
                .suggest(name, self.environment.packages.keys())
        })
    }

    /// For a name that a user has typed.
    pub fn suite_named(&self, name: &str) -> Result<&'a TestSuite> {
        let suites = &self.environment.suites;
        suites.get(name).ok_or_else(|| {
            Error::invalid(format!("the variant `{}` has no suite `{name}`", self.name)).suggest(name, suites.keys())
        })
    }

    pub fn system(&self) -> &'a System {
        &self.lock.deb_sets[&self.environment.dev].question.system
    }

    /// The ID of the deb set that all the others are on.
    pub fn base(&self) -> &'a str {
        self.lock.chain(&self.environment.dev).last().map_or(&self.environment.dev, |(id, _)| id)
    }

    pub fn base_image(&self) -> Option<(&'a Reference, &'a BaseImage)> {
        self.lock.base_image(&self.environment.dev)
    }

    /// The distribution's `busybox-static`.
    pub fn seed(&self) -> Option<Download> {
        let set = &self.lock.deb_sets[&self.environment.seed];
        PinnedFile::Deb(self.lock.debs_of(set).find(|deb| set.question.requests.contains(&deb.name))?).download()
    }

    /// The virtual environment of a package's stage, or else of `dev`, with its ID.
    pub fn wheels(&self, package: Option<&Name>) -> Option<(&'a str, &'a WheelSet)> {
        let pins = self.lock.variant(self.name, self.platform)?;
        let id = package.map_or(&pins.dev, |name| &pins.packages[name].sets).wheels.as_ref()?;
        Some((id, &self.lock.wheel_sets[id]))
    }

    /// A git source gives one for the repository, and one for each submodule.
    pub fn pinned(&self, owner: &Owner, sources: &[Source]) -> Vec<PinnedSource> {
        let (mut pinned, mut unpacked, date) = (Vec::new(), BTreeSet::new(), LazyCell::new(|| self.date()));
        for Source { what, dest, .. } in sources {
            match what {
                SourceKind::File { urls, sha256, format } => {
                    let sha256 = sha256.or_else(|| self.lock.found(owner, urls)).expect("every source has its pin");
                    let download = Download { sha256, locations: urls.clone(), snapshot: *date };
                    pinned.push(PinnedSource::of(download, *format, dest));
                }
                SourceKind::Conda(source) => {
                    let set = self.conda_set(Role::Libraries).map_or(&[][..], |set| &set.packages);
                    // Two sources may bring one dependency.
                    for file in source.files(set).into_iter().filter(|file| unpacked.insert((file.sha256, dest))) {
                        let format = Format::of_archive(&file.location.file_name()).unwrap_or(Format::Conda);
                        let download = PinnedFile::Conda(file).download();
                        pinned.extend(download.map(|download| PinnedSource::of(download, format, dest)));
                    }
                }
                SourceKind::Git(revision) => {
                    for checkout in &self.lock.checkouts[owner][&revision.id()] {
                        let (download, dest) = (PinnedFile::Checkout(checkout).download(), dest.join(&checkout.path));
                        pinned.extend(download.map(|download| PinnedSource::of(download, Format::Tar, dest)));
                    }
                }
                SourceKind::Folder(folder) => {
                    pinned.push(PinnedSource { content: Content::Folder(folder.clone()), dest: dest.to_string() });
                }
            }
        }
        pinned
    }

    /// No index lists a source archive. The base's date is the best guess at when Debian had it.
    fn date(&self) -> Option<Snapshot> {
        let set = if self.base_image().is_some() { &self.environment.seed } else { self.base() };
        self.lock.debs_of(&self.lock.deb_sets[set]).filter_map(|deb| deb.snapshot).max()
    }

    /// The IDs of the deb sets that some stage installs, and the seed's.
    pub fn deb_sets(&self) -> BTreeSet<&'a str> {
        let Environment { seed, downloader, dev, unpacker, conda, packages, project, .. } = self.environment;
        let own = project.iter().flat_map(|project| {
            [&project.debs, &project.artifacts.tools]
                .into_iter()
                .chain(&project.compiler_cache)
                .chain(project.python.iter().map(|python| &python.debs))
        });
        let tops = packages
            .values()
            .map(|package| &package.debs)
            .chain([seed, downloader, dev])
            .chain(unpacker)
            .chain(&conda.debs);
        tops.chain(own).flat_map(|top| self.lock.chain(top)).map(|(id, _)| id.as_str()).collect()
    }

    /// That of `dev` comes first.
    pub fn wheel_sets(self) -> impl Iterator<Item = (&'a str, &'a WheelSet)> {
        let users = [None].into_iter().chain(self.environment.packages.keys().map(Some));
        users.filter_map(move |package| self.wheels(package))
    }

    /// What the solvers have chosen for its stages, and its base image.
    pub fn solved_files(&self) -> Vec<PinnedFile<'a>> {
        let wheels = self.wheel_sets().map(|(id, _)| Group::Wheels(id));
        let conda = self.environment.conda.sets.values().map(|id| Group::Conda(id));
        self.lock.files(wheels.chain(conda).chain(self.deb_sets().into_iter().map(Group::Debs)))
    }

    /// Everything that any stage fetches, each once. The sources start first, since they are the largest.
    pub fn downloads(&self) -> Vec<Download> {
        let sources = self.environment.sources().flat_map(|(owner, sources)| self.pinned(&owner, sources));
        let solved = self.solved_files().into_iter().filter_map(PinnedFile::download);
        let mut seen = BTreeSet::new();
        sources
            .filter_map(|source| source.download().cloned())
            .chain(solved)
            .filter(|download| seen.insert(download.sha256))
            .collect()
    }
}
