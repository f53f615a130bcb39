//! What a lock holds beyond `dev`: the project, its suites, and what is made of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Source, Steps, is_default};
use crate::manifest::spec::{Schedule, Size};
use crate::types::digest::Digest;
use crate::types::name::{Name, RelativePath, Variable};
use crate::types::template::Template;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<RelativePath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: BTreeSet<RelativePath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub include: BTreeSet<RelativePath>,
    pub build: Steps,
    #[serde(default, skip_serializing_if = "is_default")]
    pub install: Option<Digest>,
    /// The deb set of `runtime`.
    pub debs: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime: Runtime,
    pub artifacts: Artifacts,
}

impl Project {
    /// The globs of the files that are left out. `own_files` are envgen's, for a project that is the whole workspace.
    pub fn excluded<'a>(&'a self, own_files: &'a [String]) -> impl Iterator<Item = &'a str> {
        let own = if self.path.as_deref() == Some(".") { own_files } else { &[] };
        own.iter().map(String::as_str).chain(self.exclude.iter().map(|glob| &**glob))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    #[serde(skip_serializing_if = "is_default")]
    pub keep: Vec<Template>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<Variable, Template>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifacts {
    /// The deb set with the tools that rewrite run paths and wheels.
    pub tools: String,
    pub bundle: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub smoke: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    pub run: Digest,
    /// The package that ships it, and in whose prefix it runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub package: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: u32,
    /// In seconds; zero is none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<Variable, Template>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shm: Option<Size>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sources: Vec<Source>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: BTreeSet<RelativePath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub paths: BTreeSet<RelativePath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule: Option<Schedule>,
}

impl Suite {
    /// Whether the stage `test` runs it.
    pub fn is_gate(&self) -> bool {
        self.gpus == 0 && self.schedule.is_none()
    }
}
