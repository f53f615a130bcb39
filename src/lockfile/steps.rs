//! How something is built, and from which sources.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::manifest::spec::{Format, System};
use crate::types::digest::Digest;
use crate::types::location::Location;
use crate::types::name::{Name, RelativePath};
use crate::types::template::Template;
use crate::types::version::Version;

/// How a package or the project is built. A script or patch is the digest of an entry of `files`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Steps {
    #[serde(skip_serializing_if = "is_default")]
    pub sources: Vec<Source>,
    #[serde(skip_serializing_if = "is_default")]
    pub patches: Vec<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub files: BTreeMap<RelativePath, Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub system: Option<System>,
    #[serde(skip_serializing_if = "is_default")]
    pub dir: Option<RelativePath>,
    #[serde(skip_serializing_if = "is_default")]
    pub defines: BTreeMap<String, Flag>,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<Template>,
    #[serde(skip_serializing_if = "is_default")]
    pub prepare: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub script: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub finish: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub driver_stubs: bool,
}

impl Steps {
    /// The `defines`, with switches spelled as the build system expects.
    pub fn define_values(&self, prefix: &str) -> impl Iterator<Item = (&str, String)> {
        let (on, off) = if self.system == Some(System::Cmake) { ("ON", "OFF") } else { ("1", "0") };
        self.defines.iter().map(move |(name, flag)| match flag {
            Flag::Switch(switch) => (name.as_str(), if *switch { on } else { off }.to_owned()),
            Flag::Text(value) => (name.as_str(), value.fill(prefix)),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Flag {
    Switch(bool),
    Text(Template),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub sha256: Digest,
    pub format: Format,
    /// The folder that an archive is unpacked into, or the path of a plain file.
    pub dest: RelativePath,
    /// In no key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub urls: Vec<Location>,
}

/// One commit of a repository, or of one of its submodules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub path: RelativePath,
    pub location: Location,
    /// Of its archive.
    pub sha256: Digest,
}

/// What a source belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner<'a> {
    Package(&'a Name, &'a Version),
    Project,
    Suite(&'a Name),
}

impl fmt::Display for Owner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package(name, version) => write!(f, "{name} {version}"),
            Self::Project => f.write_str("[project]"),
            Self::Suite(name) => write!(f, "[tests.{name}]"),
        }
    }
}
