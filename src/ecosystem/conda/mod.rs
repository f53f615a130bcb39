//! conda-forge's packages. The facts are in `conda.toml`.

mod closure;
mod repodata;
mod solve;
mod spec;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub use self::closure::{closure, path};
pub use self::repodata::read_repodata;
pub use self::solve::{Preferences, Question, Unsolvable, solve};
pub use self::spec::{Spec, name_of};
use super::glob::is_among;
use crate::types::digest::Digest;
use crate::types::document::built_in;
use crate::types::location::Location;
use crate::types::platform::Platform;

/// The virtual package that stands for the C library.
pub const GLIBC: &str = "__glibc";

pub static CONDA: LazyLock<Facts> = LazyLock::new(|| built_in(include_str!("conda.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    pub compiler_runtime: Vec<String>,
    #[serde(rename = "virtual")]
    virtual_packages: BTreeMap<String, String>,
    pub platforms: BTreeMap<Platform, Subdir>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subdir {
    pub subdir: String,
    pub sysroot: String,
    archspec: String,
    pub installer: Package,
}

/// A package that a recipe unpacks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    pub spec: Spec,
    /// Patterns of the dependencies that come along.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub with: BTreeSet<String>,
    /// Whether it is left out if no file of it fits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

impl Source {
    pub fn files<'a>(&self, set: &'a [Package]) -> Vec<&'a Package> {
        closure(set, [self.spec.name()], |name| !is_among(name, &self.with))
    }
}

/// One file of the channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub location: Location,
    pub sha256: Digest,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub license: String,
    /// They keep a file a candidate after the index has dropped it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constrains: Vec<String>,
}

/// A file as the index lists it, with what ranks it among those of its version.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub package: Package,
    build_number: u64,
    timestamp: i64,
    /// A build with features is taken only if no other fits.
    has_features: bool,
}

impl Package {
    /// The file's name is `NAME-VERSION-BUILD`, and an ending.
    pub fn build(&self) -> String {
        let file = self.location.file_name();
        let stem = file.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        stem.rsplit('-').next().unwrap_or_default().to_owned()
    }

    /// `linux-64`, or `noarch`.
    pub fn subdir(&self) -> &str {
        if let Location::Registry(_, path) = &self.location { path.split('/').next().unwrap_or_default() } else { "" }
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.depends.iter().map(|spec| name_of(spec))
    }

    /// What it demands of a package, if that version does not meet it.
    pub fn unmet(&self, name: &str, version: &str) -> Option<&String> {
        self.depends.iter().chain(&self.constrains).find(|spec| name_of(spec) == name && !spec::allows(spec, version))
    }
}

impl From<Package> for Record {
    fn from(package: Package) -> Self {
        Self { package, build_number: 0, timestamp: 0, has_features: false }
    }
}
