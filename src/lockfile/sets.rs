//! The answers of the solvers: sets of `.deb` files, and sets of wheels.

use std::collections::{BTreeMap, BTreeSet};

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

/// The `.deb` files that meet some requests on top of another set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DebSet {
    /// Covers everything that is installed once this set is, and nothing else.
    pub key: Digest,
    /// Only the sets that many stages share have a name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<String>,
    /// The entry of `bases` that this set is, in place of any files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<Reference>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub distro: Distro,
    pub suite: Name,
    pub platform: Platform,
    pub requests: BTreeSet<String>,
    /// Entries of `debs`, grouped by the call of dpkg that installs them.
    pub waves: Vec<Vec<String>>,
}

impl DebSet {
    pub fn system(&self) -> String {
        format!("{} {}", self.distro, self.suite)
    }

    /// One that adds nothing to its parent needs no stage.
    pub fn has_stage(&self) -> bool {
        !self.waves.is_empty() || self.image.is_some()
    }
}

/// A virtual environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WheelSet {
    /// Covers the wheels, and how they are installed.
    pub key: Digest,
    pub interpreter: Interpreter,
    pub requirements: Requirements,
    pub wheels: Vec<Wheel>,
}

impl Lock {
    /// A set and the sets under it, the base last.
    pub fn chain<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a DebSet> + use<'a> {
        let chain = std::iter::successors(self.deb_sets.get(id), |set| self.deb_sets.get(set.parent.as_ref()?));
        chain.take(self.deb_sets.len())
    }

    /// Its own files.
    pub fn debs_of<'a>(&'a self, set: &'a DebSet) -> impl Iterator<Item = &'a Deb> {
        set.waves.iter().flatten().filter_map(|id| self.debs.get(id)).filter(|deb| deb.has_file())
    }

    /// The image that is under a set, if one is.
    pub fn base_image(&self, id: &str) -> Option<(&Reference, &BaseImage)> {
        let base = self.chain(id).last()?;
        let reference = base.image.as_ref()?;
        Some((reference, self.bases.get(reference)?.get(&base.platform)?))
    }

    /// What is installed once a set is, by name.
    pub fn installed(&self, id: &str) -> BTreeMap<&str, &Deb> {
        let preinstalled = self.base_image(id).into_iter().flat_map(|(_, image)| &image.debs);
        let mut installed = BTreeMap::new();
        for deb in self.chain(id).flat_map(|set| self.debs_of(set)).chain(preinstalled) {
            installed.entry(deb.name.as_str()).or_insert(deb);
        }
        installed
    }

    pub fn wheel_set(&self, id: Option<&String>) -> Option<&WheelSet> {
        self.wheel_sets.get(id?)
    }

    pub fn wheels(&self) -> impl Iterator<Item = &Wheel> {
        self.wheel_sets.values().flat_map(|set| &set.wheels)
    }
}
