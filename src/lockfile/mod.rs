//! `lockfiles/NAME.lock`: what came from outside the workspace and could move.
//!
//! A lock that was read is only a source of pins, and its references may dangle. What is built comes from the lock that
//! `resolve` makes of it, in which every reference holds.

mod conda;
mod diff;
mod files;
mod grafts;
mod merge;
mod migration;
mod moves;
mod reused_checksums;
mod sets;
mod sources;
mod wire;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::conda::{CondaSet, Role};
pub use self::diff::{changes, differing_tables};
pub use self::files::{Download, Group, PinnedFile};
pub use self::merge::Conflict;
pub use self::moves::{Move, moves};
pub use self::reused_checksums::reused_checksums;
pub use self::sets::{DebQuestion, DebSet, Repository, System, WheelSet, shared_stage};
pub use self::sources::{Checkout, Owner, Source};
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::deb::Deb;
use crate::manifest::recipe::Folder;
use crate::types::condition::Scalar;
use crate::types::digest::Digest;
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::reference::Reference;
use crate::types::version::Version;

pub type Bases = BTreeMap<Reference, BTreeMap<Platform, BaseImage>>;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lock {
    /// The image that a plain `docker build` starts from.
    pub seed: Option<String>,
    pub variants: BTreeMap<Name, BTreeMap<Platform, VariantPins>>,
    pub sources: BTreeMap<Owner, BTreeSet<Source>>,
    /// What each git source has turned out to be, by its URL and revision.
    pub checkouts: BTreeMap<Owner, BTreeMap<String, Vec<Checkout>>>,
    /// By a digest of what was asked, so that the same question is never solved twice.
    pub deb_sets: BTreeMap<String, DebSet>,
    /// Like the deb sets.
    pub wheel_sets: BTreeMap<String, WheelSet>,
    pub conda_sets: BTreeMap<String, CondaSet>,
    pub debs: BTreeMap<Digest, Deb>,
    pub bases: Bases,
    /// The built-in recipes that are used.
    pub recipes: BTreeMap<Name, Folder>,
    /// Set while the sets still have the names of format 1.
    format_1: Option<migration::Keys>,
}

/// One variant on one platform.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VariantPins {
    pub dev: Sets,
    /// The IDs of its conda sets.
    #[serde(skip_serializing_if = "is_default")]
    pub conda: BTreeMap<Role, String>,
    /// The package that each virtual name means.
    #[serde(skip_serializing_if = "is_default")]
    pub providers: BTreeMap<Name, Name>,
    /// Build dependencies included.
    #[serde(skip_serializing_if = "is_default")]
    pub packages: BTreeMap<Name, PackagePins>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackagePins {
    pub version: Version,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: BTreeMap<Name, Scalar>,
    #[serde(flatten)]
    pub sets: Sets,
}

/// What a stage installs. When its question changes, the solver prefers these files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sets {
    pub debs: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wheels: Option<String>,
}

/// Where a stage's sets are in a lock.
#[derive(Clone, Debug)]
pub struct User {
    pub variant: Name,
    pub platform: Platform,
    /// `None` is `dev`.
    pub package: Option<Name>,
}

impl Lock {
    pub fn variant(&self, name: &Name, platform: Platform) -> Option<&VariantPins> {
        self.variants.get(name)?.get(&platform)
    }

    pub fn all_variants(&self) -> impl Iterator<Item = (&Name, Platform, &VariantPins)> {
        let variants = self.variants.iter();
        variants.flat_map(|(name, platforms)| platforms.iter().map(move |(platform, pins)| (name, *platform, pins)))
    }

    /// Those of every variant.
    pub fn packages(&self) -> impl Iterator<Item = (&Name, &PackagePins)> {
        self.all_variants().flat_map(|(.., pins)| &pins.packages)
    }

    pub fn sets(&self, user: &User) -> Option<&Sets> {
        let pins = self.variant(&user.variant, user.platform)?;
        match &user.package {
            Some(name) => Some(&pins.packages.get(name)?.sets),
            None => Some(&pins.dev),
        }
    }

    pub fn sets_mut(&mut self, user: &User) -> Option<&mut Sets> {
        let pins = self.variants.get_mut(&user.variant)?.get_mut(&user.platform)?;
        match &user.package {
            Some(name) => Some(&mut pins.packages.get_mut(name)?.sets),
            None => Some(&mut pins.dev),
        }
    }
}
