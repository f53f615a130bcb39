//! What `system` under `[build]` can name. Each is a folder of `build_systems/`, and no Rust knows of any.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use super::tools::TOOLS;
use crate::types::document::built_in;

static FOLDERS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/manifest/build_systems");

static ALL: LazyLock<Vec<BuildSystem>> = LazyLock::new(|| FOLDERS.dirs().map(BuildSystem::read).collect());
static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| ALL.iter().map(|system| system.name).collect());

/// `system.toml`, and the two scripts beside it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BuildSystem {
    #[serde(skip)]
    pub name: &'static str,
    /// What it needs beside the compilers.
    debs: BTreeSet<String>,
    /// A source that has one of these files at its top is built this way. Of several systems, the lowest rank wins.
    pub markers: Vec<String>,
    rank: u32,
    pub define: DefineSyntax,
    /// The arguments of a debug build. Without any, the compilers' variables get their flags.
    pub debug: Vec<String>,
    /// Whether it builds in `$BUILD_DIR`, and not among the sources.
    pub out_of_source: bool,
    /// Whether it builds a Python project, whose own files say what it requires.
    pub makes_wheels: bool,
    /// `build.sh`: the steps of a build that has no script of its own.
    #[serde(skip)]
    pub build: &'static str,
    /// `install.sh`: how a project that was built by those steps is installed.
    #[serde(skip)]
    pub install: &'static str,
}

/// How `defines` become arguments.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DefineSyntax {
    pub prefix: String,
    pub on: String,
    pub off: String,
}

impl Default for DefineSyntax {
    fn default() -> Self {
        Self { prefix: String::new(), on: "1".to_owned(), off: "0".to_owned() }
    }
}

impl BuildSystem {
    fn read(folder: &'static Dir<'static>) -> Self {
        let text = |name: &str| {
            let file = folder.get_file(folder.path().join(name));
            file.and_then(|file| file.contents_utf8()).expect("a build system's folder has all three files")
        };
        let name = folder.path().to_str().unwrap_or_default();
        Self { name, build: text("build.sh"), install: text("install.sh"), ..built_in(text("system.toml")) }
    }

    pub fn names() -> &'static [&'static str] {
        &NAMES
    }

    /// The one for a source with these files at its top.
    pub fn detect(files: &BTreeSet<String>) -> Option<&'static Self> {
        let is_marked = |system: &&Self| system.markers.iter().any(|marker| files.contains(marker));
        ALL.iter().filter(is_marked).min_by_key(|system| system.rank)
    }

    /// The `.deb` packages that it brings, each list by the name of the stage that adds it to the one before.
    pub fn toolchains(&self) -> impl Iterator<Item = (&str, &BTreeSet<String>)> {
        [("c", &TOOLS.debs.compilers), (self.name, &self.debs)].into_iter().filter(|(_, debs)| !debs.is_empty())
    }
}

impl<'de> Deserialize<'de> for &'static BuildSystem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        ALL.iter().find(|system| system.name == name).ok_or_else(|| de::Error::unknown_variant(&name, &NAMES))
    }
}

impl JsonSchema for BuildSystem {
    fn schema_name() -> Cow<'static, str> {
        "BuildSystem".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": *NAMES })
    }
}
