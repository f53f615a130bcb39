//! The files that a lock pins. Whatever needs a list of them gets it from [`Lock::files`].

use std::collections::BTreeSet;

use super::{Checkout, Lock, Owner, Source};
use crate::ecosystem::conda;
use crate::ecosystem::deb::Deb;
use crate::ecosystem::oci::Descriptor;
use crate::ecosystem::python::Wheel;
use crate::types::digest::Digest;
use crate::types::location::{Location, Snapshot};
use crate::types::reference::Reference;

/// A pinned file, and where to look for it.
#[derive(Clone, Debug)]
pub struct Download {
    pub sha256: Digest,
    pub locations: Vec<Location>,
    pub snapshot: Option<Snapshot>,
}

impl Download {
    /// Whether it is of a package registry or a base image. Any other file may be private, and so may its URL.
    pub fn is_from_registry(&self) -> bool {
        self.locations.iter().any(|location| matches!(location, Location::Registry(..) | Location::Blob(..)))
    }

    pub fn of_blob(image: &Reference, blob: &Descriptor) -> Self {
        Self { sha256: blob.digest, locations: vec![Location::Blob(image.clone().into(), blob.digest)], snapshot: None }
    }
}

/// Files that are used together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group<'a> {
    Sources(&'a Owner),
    Wheels(&'a str),
    /// With its installer.
    Conda(&'a str),
    /// A set's own files, or the base image that it is.
    Debs(&'a str),
}

#[derive(Clone, Copy)]
pub enum PinnedFile<'a> {
    Deb(&'a Deb),
    Wheel(&'a Wheel),
    Conda(&'a conda::Package),
    Source(&'a Source),
    Checkout(&'a Checkout),
    /// A layer of a base image, or its configuration.
    Blob(&'a Reference, &'a Descriptor),
}

impl<'a> PinnedFile<'a> {
    /// The kind, name and version of a file that a solver has chosen.
    pub fn package(self) -> Option<(&'static str, &'a str, &'a str)> {
        match self {
            Self::Deb(deb) => Some(("deb", &deb.name, &deb.version)),
            Self::Wheel(wheel) => Some(("wheel", &wheel.name, &wheel.version)),
            Self::Conda(package) => Some(("conda", &package.name, &package.version)),
            Self::Source(_) | Self::Checkout(_) | Self::Blob(..) => None,
        }
    }

    /// `None` for a package that came with a base image.
    pub fn download(self) -> Option<Download> {
        let (sha256, locations, snapshot) = match self {
            Self::Deb(deb) => (deb.sha256?, vec![deb.location.clone()?], deb.snapshot),
            Self::Wheel(wheel) => (wheel.sha256, vec![wheel.location.clone()], None),
            Self::Conda(package) => (package.sha256, vec![package.location.clone()], None),
            Self::Source(source) => (source.sha256, source.urls.clone(), None),
            Self::Checkout(checkout) => (checkout.sha256, vec![checkout.location.clone()], None),
            Self::Blob(image, blob) => return Some(Download::of_blob(image, blob)),
        };
        Some(Download { sha256, locations, snapshot })
    }
}

impl Lock {
    pub fn files<'a, 'b>(&'a self, groups: impl IntoIterator<Item = Group<'b>>) -> Vec<PinnedFile<'a>> {
        let mut files = Vec::new();
        for group in groups {
            match group {
                Group::Sources(owner) => {
                    files.extend(self.sources.get(owner).into_iter().flatten().map(PinnedFile::Source));
                    let repositories = self.checkouts.get(owner).into_iter().flatten();
                    files.extend(repositories.flat_map(|(_, checkouts)| checkouts).map(PinnedFile::Checkout));
                }
                Group::Wheels(id) => {
                    files
                        .extend(self.wheel_sets.get(id).into_iter().flat_map(|set| &set.wheels).map(PinnedFile::Wheel));
                }
                Group::Conda(id) => {
                    let Some(set) = self.conda_sets.get(id) else { continue };
                    files.extend(set.packages.iter().chain(&set.installer).map(PinnedFile::Conda));
                }
                Group::Debs(id) => {
                    let Some(set) = self.deb_sets.get(id) else { continue };
                    files.extend(self.debs_of(set).map(PinnedFile::Deb));
                    if let Some((name, image)) = self.image_of(&set.question) {
                        let blobs = image.layers.iter().chain([&image.config]);
                        files.extend(blobs.map(|blob| PinnedFile::Blob(name, blob)));
                        files.extend(image.debs.iter().map(PinnedFile::Deb));
                    }
                }
            }
        }
        files
    }

    /// The kind, name and version of each file that a solver has chosen.
    pub fn solved(&self) -> BTreeSet<(&'static str, &str, &str)> {
        self.all_files().into_iter().filter(|file| file.download().is_some()).filter_map(PinnedFile::package).collect()
    }

    /// Those of the base images included.
    pub fn all_debs(&self) -> impl Iterator<Item = &Deb> {
        let preinstalled = self.bases.values().flat_map(|platforms| platforms.values()).flat_map(|image| &image.debs);
        self.debs.values().chain(preinstalled)
    }

    /// Those of every variant. A file may be listed more than once.
    pub fn all_files(&self) -> Vec<PinnedFile<'_>> {
        let sources = self.owners().into_iter().map(Group::Sources);
        let wheels = self.wheel_sets.keys().map(|id| Group::Wheels(id));
        let conda = self.conda_sets.keys().map(|id| Group::Conda(id));
        self.files(sources.chain(wheels).chain(conda).chain(self.deb_sets.keys().map(|id| Group::Debs(id))))
    }
}
