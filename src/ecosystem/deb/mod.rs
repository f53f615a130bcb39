//! An apt archive: its signed indexes, and the closure of a request in them.

mod explain;
mod flavour;
mod graft;
mod index;
mod keyring;
mod order;
mod policy;
mod relation;
mod release;
mod signer;
mod solve;
mod stanza;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::explain::Closure;
pub use self::flavour::Flavour;
pub use self::graft::{Grafted, graft};
pub use self::index::{ESSENTIAL, Index, Part, Root, condense, installed, source_in};
pub use self::keyring::Keyring;
pub use self::relation::{names_in, normalise_request};
pub use self::release::{Priority, Release};
pub use self::solve::{Problem, solve};
use crate::ecosystem::distro::Distro;
use crate::types::digest::Digest;
use crate::types::location::{Location, Snapshot};
use crate::types::name::{Name, RelativePath};
use crate::types::version::Version;

/// The archives that a stage takes its `.deb` files from.
#[derive(Clone, Copy)]
pub struct SourceList<'a> {
    pub distro: Distro,
    pub suite: &'a Name,
    pub components: &'a BTreeSet<Name>,
    /// Files with the keys that sign the distribution's indexes, in place of its own.
    pub keys: &'a [RelativePath],
    pub repositories: &'a BTreeSet<Repository>,
}

/// An archive beside the distribution's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Repository {
    /// Without a final slash.
    pub url: String,
    /// With a final slash, if the repository is flat.
    pub suite: String,
    pub components: BTreeSet<String>,
    /// Each file's path and bytes.
    #[serde(skip)]
    pub keys: Vec<(String, Vec<u8>)>,
}

/// A pinned `.deb` file. It keeps its relations, so that it stays a candidate after the index has dropped it.
///
/// A package that came with a base image has no file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Deb {
    pub name: String,
    pub version: String,
    pub arch: String,
    /// Its `Source` field, or else its own name. `None` is not known: format 1 of the lock did not keep it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The date of the distribution's index that it came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pre_depends: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub depends: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provides: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub conflicts: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub breaks: String,
}

impl Deb {
    /// The virtual names that it provides.
    pub fn provided(&self) -> impl Iterator<Item = &str> {
        self.provides.split(',').filter_map(|text| text.split_whitespace().next())
    }

    /// The name and the version of the source package that it was built from. Advisories go by those.
    pub fn source_package(&self) -> Option<(&str, &str)> {
        let source = self.source.as_deref()?;
        Some(match source.split_once('(') {
            Some((name, version)) => (name.trim(), version.trim_end_matches(')').trim()),
            None => (source, &self.version),
        })
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|deb| deb.version.parse::<debversion::Version>().ok());
        own.zip(other).is_some_and(|(own, other)| own > other)
    }

    /// Whether it is from a repository beside the distribution.
    pub fn is_third_party(&self) -> bool {
        matches!(self.location, Some(Location::Url(_)))
    }

    pub fn has_file(&self) -> bool {
        self.sha256.is_some() && self.location.is_some()
    }

    /// Without epoch, revision or any other suffix.
    pub fn upstream_version(&self) -> Option<Version> {
        self.version.rsplit(':').next()?.split(['-', '+', '~']).next()?.parse().ok()
    }

    pub fn id(&self) -> String {
        format!("{}_{}_{}", self.name, self.version, self.arch)
    }
}
