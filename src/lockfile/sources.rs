//! The pins of sources: files by their digests, and git repositories by their commits.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Lock, is_default};
use crate::types::digest::Digest;
use crate::types::location::Location;
use crate::types::name::{Name, RelativePath, serde_as_string};
use crate::types::version::Version;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    pub urls: Vec<Location>,
    pub sha256: Digest,
    /// Whether `lock` has found the digest, because the manifest declares none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub found: bool,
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
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Package(Name, Version),
    Project,
    Suite(Name),
}

impl Owner {
    pub fn package(&self) -> Option<&Name> {
        if let Self::Package(name, _) = self { Some(name) } else { None }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package(name, version) => write!(f, "{name} {version}"),
            Self::Project => f.write_str("[project]"),
            Self::Suite(name) => write!(f, "[tests.{name}]"),
        }
    }
}

impl FromStr for Owner {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(name) = text.strip_prefix("[tests.").and_then(|rest| rest.strip_suffix(']')) {
            return name.parse().map(Self::Suite);
        }
        match text.split_once(' ') {
            Some((name, version)) => Ok(Self::Package(name.parse()?, version.parse()?)),
            None if text == "[project]" => Ok(Self::Project),
            None => Err(format!("{text:?} is no package with its version, no project and no suite")),
        }
    }
}

serde_as_string!(Owner);

impl Lock {
    /// All that have a source.
    pub fn owners(&self) -> BTreeSet<&Owner> {
        self.sources.keys().chain(self.checkouts.keys()).collect()
    }

    /// A source without `sha256` keeps its pin for as long as it keeps its owner's version and its first URL.
    pub fn found(&self, owner: &Owner, urls: &[Location]) -> Option<Digest> {
        let mut sources = self.sources.get(owner)?.iter();
        sources.find(|source| source.found && source.urls.first() == urls.first()).map(|source| source.sha256)
    }
}
