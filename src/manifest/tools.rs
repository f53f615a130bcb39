//! What envgen itself brings to an image. The facts are in `tools.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;

use super::build_system::BuildSystem;
use super::spec::Format;
use super::toolchain::Family;
use crate::ecosystem::conda::Spec;
use crate::ecosystem::distro::Distro;
use crate::ecosystem::python::Wheel;
use crate::types::document::built_in;
use crate::types::name::{Name, Variable};
use crate::types::version::Version;

pub static TOOLS: LazyLock<Tools> = LazyLock::new(|| built_in(include_str!("tools.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Tools {
    pub seed: String,
    pub own_files: Vec<String>,
    pub dev_system: &'static BuildSystem,
    pub left_to_older_systems: Vec<String>,
    pub releases: BTreeMap<Distro, BTreeMap<Name, DistroRelease>>,
    pub debs: Debs,
    pub unpacker: Unpacker,
    pub unpackers: BTreeMap<Format, BTreeSet<String>>,
    pub python: Python,
    pub conda: Conda,
    pub compilers: BTreeMap<Family, Compiler>,
    pub env: BTreeMap<Variable, String>,
    pub search_paths: BTreeMap<Variable, SearchPath>,
    pub on_demand: BTreeMap<Variable, Variable>,
    lists: BTreeMap<String, BTreeSet<Variable>>,
    pub gpu_variables: BTreeMap<Variable, GpuVariable>,
    pub version: ProjectVersion,
    pub configuration: Vec<Configuration>,
}

#[derive(Deserialize)]
pub struct Configuration {
    pub files: Vec<String>,
    pub outdates: Vec<String>,
    #[serde(default, rename = "configures-once")]
    pub configures_once: bool,
}

#[derive(Deserialize)]
pub struct ProjectVersion {
    pub untagged: String,
    pub variables: Vec<Variable>,
}

#[derive(Deserialize)]
pub struct DistroRelease {
    /// As `VERSION_ID` in its `os-release`.
    pub version: String,
    pub glibc: Version,
    pub gcc: Vec<Version>,
    pub python: Version,
    pub base: BTreeSet<String>,
}

#[derive(Deserialize)]
pub struct Debs {
    pub seed: BTreeSet<String>,
    pub downloader: BTreeSet<String>,
    pub git: BTreeSet<String>,
    pub compilers: BTreeSet<String>,
    pub patch: BTreeSet<String>,
    pub runtime: BTreeSet<String>,
    pub packager: BTreeSet<String>,
    #[serde(rename = "compiler-cache")]
    pub compiler_cache: BTreeSet<String>,
}

#[derive(Deserialize)]
pub struct Unpacker {
    pub suite: Name,
    pub debs: BTreeSet<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Python {
    pub debs: BTreeSet<String>,
    /// The `.deb` package whose version is that of Python.
    pub interpreter: String,
    pub home: String,
    pub oldest: Version,
    pub pip: Wheel,
    pub build_env: BTreeMap<Variable, String>,
    pub default_backend: BTreeSet<String>,
    pub repair: BTreeSet<Spec>,
}

#[derive(Deserialize)]
pub struct Conda {
    pub debs: BTreeSet<String>,
    /// By the role that a set has.
    pub environments: BTreeMap<String, CondaEnvironment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct CondaEnvironment {
    pub folder: String,
    /// It is in the stages that have this `.deb` package.
    pub beside: Option<String>,
    /// Whether the programs of its dependencies can be run by name too.
    #[serde(default)]
    pub has_other_programs: bool,
    #[serde(default)]
    pub search_paths: BTreeMap<Variable, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compiler {
    pub package: String,
    /// These have the version of GCC.
    #[serde(default)]
    pub runtime: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<Variable, String>,
}

#[derive(Deserialize)]
pub struct GpuVariable {
    pub spelling: Spelling,
    pub separator: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Spelling {
    Cmake,
    Number,
    Pytorch,
}

#[derive(Deserialize)]
pub struct SearchPath {
    pub before: Option<String>,
    #[serde(default)]
    pub folders: Vec<String>,
    pub after: Option<String>,
}

impl Tools {
    /// What joins the values that several packages give a variable, if it is a list.
    pub fn separator(&self, variable: &str) -> Option<&str> {
        self.lists.iter().find(|(_, variables)| variables.contains(variable)).map(|(separator, _)| separator.as_str())
    }
}
