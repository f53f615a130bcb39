//! The questions that were put to the solvers, each with its answer: sets of `.deb` files, and sets of wheels.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Lock, is_default};
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::deb::Deb;
use crate::ecosystem::distro::Distro;
use crate::ecosystem::python::{Interpreter, Requirements, Wheel};
use crate::types::digest::Digest;
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::reference::Reference;

/// What the ID of a deb set starts with, unless many stages share it.
const UNSHARED: &str = "debs";

/// Requests on top of another set. Its digest is in users' locks, so a new field must be left out when it has its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DebQuestion {
    pub system: System,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repositories: BTreeSet<Repository>,
    /// The flavour that is wanted of those repositories' files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flavour: Option<String>,
    pub requests: BTreeSet<String>,
    /// Whether it is the security fixes for its parent: of the packages in `requests`, or else of all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub graft: bool,
}

/// A variant's `[base]`, on one platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct System {
    pub distro: Distro,
    pub suite: Name,
    pub platform: Platform,
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: BTreeSet<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<Reference>,
}

impl System {
    /// Whether a `.deb` that is for the one is for the other.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.suite, self.platform) == (&other.suite, other.platform)
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.distro, self.suite)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Repository {
    pub url: String,
    pub suite: String,
    pub components: BTreeSet<String>,
}

impl DebQuestion {
    /// `stage` names a set that many stages share. No answer is in the ID, so an update renames nothing.
    pub fn id(&self, stage: Option<&str>) -> String {
        format!("{}-{}", stage.unwrap_or(UNSHARED), Digest::of_document(self).short())
    }

    /// The base image that this set is, in place of any files.
    pub fn image(&self) -> Option<&Reference> {
        if self.parent.is_none() && self.requests.is_empty() { self.system.image.as_ref() } else { None }
    }
}

/// The stage that a deb set's ID names, if many stages share the set.
pub fn shared_stage(id: &str) -> Option<&str> {
    id.rsplit_once('-').map(|(stage, _)| stage).filter(|stage| *stage != UNSHARED)
}

#[derive(Clone, Debug, PartialEq)]
pub struct DebSet {
    pub question: DebQuestion,
    /// Entries of `debs`, grouped by the call of dpkg that installs them.
    pub waves: Vec<Vec<Digest>>,
    /// [`Lock::checksum`] when it was solved. `None` while it has no answer.
    pub checksum: Option<String>,
}

/// A virtual environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WheelSet {
    pub interpreter: Interpreter,
    pub requirements: Requirements,
    pub wheels: Vec<Wheel>,
    /// `None` while it has no answer.
    pub checksum: Option<String>,
}

impl WheelSet {
    pub fn id(&self) -> String {
        format!("wheels-{}", Digest::of_document(&(&self.interpreter, &self.requirements)).short())
    }

    fn own_checksum(&self) -> String {
        Digest::of_document(&(self.id(), &self.wheels)).short()
    }

    pub fn answer(&mut self, wheels: Vec<Wheel>) {
        self.wheels = wheels;
        self.checksum = Some(self.own_checksum());
    }

    /// A merge may have mixed two answers.
    pub fn is_intact(&self) -> bool {
        self.checksum == Some(self.own_checksum())
    }
}

impl Lock {
    /// Ties an answer to its question, and to all that is under it in this lock. So it tells when a set must be solved
    /// again: because its parent has moved, or because a merge has mixed two answers.
    pub fn checksum(&self, question: &DebQuestion, waves: &[Vec<Digest>]) -> String {
        let parent = question.parent.as_ref().and_then(|id| self.deb_sets.get(id)?.checksum.as_ref());
        let image = self.image_of(question).map(|(_, image)| image.manifest);
        Digest::of_document(&(question, parent, image, waves)).short()
    }

    /// A set and the sets under it, each with its ID, the base last.
    pub fn chain<'a>(&'a self, id: &str) -> impl Iterator<Item = (&'a String, &'a DebSet)> + use<'a> {
        let parent = |(_, set): &(&String, &DebSet)| self.deb_sets.get_key_value(set.question.parent.as_ref()?);
        std::iter::successors(self.deb_sets.get_key_value(id), parent).take(self.deb_sets.len())
    }

    /// Its own files.
    pub fn debs_of<'a>(&'a self, set: &'a DebSet) -> impl Iterator<Item = &'a Deb> {
        set.waves.iter().flatten().filter_map(|digest| self.debs.get(digest))
    }

    pub(super) fn image_of(&self, question: &DebQuestion) -> Option<(&Reference, &BaseImage)> {
        let (name, platforms) = self.bases.get_key_value(question.image()?)?;
        Some((name, platforms.get(&question.system.platform)?))
    }

    /// The image that is under a set, if one is.
    pub fn base_image(&self, id: &str) -> Option<(&Reference, &BaseImage)> {
        self.image_of(&self.chain(id).last()?.1.question)
    }

    /// What is installed once a set is, by name.
    pub fn installed(&self, id: &str) -> BTreeMap<&str, &Deb> {
        let preinstalled = self.base_image(id).into_iter().flat_map(|(_, image)| &image.debs);
        let mut installed = BTreeMap::new();
        for deb in self.chain(id).flat_map(|(_, set)| self.debs_of(set)).chain(preinstalled) {
            installed.entry(deb.name.as_str()).or_insert(deb);
        }
        installed
    }

    pub fn wheel_set(&self, id: Option<&String>) -> Option<&WheelSet> {
        self.wheel_sets.get(id?)
    }
}
