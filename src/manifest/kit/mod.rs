//! The kit: the scripts and tool lists that envgen itself brings to a build.
//!
//! A lock keeps a copy of the whole kit and is derived from that copy until `update`. So anything that a stage consumes
//! belongs here, as data, and not in Rust, where a change would make every lock stale.
//!
//! A [`Part`] is the exception: only a lock that uses it holds it, so that it changes nothing for the others.

use std::collections::{BTreeMap, BTreeSet};

use include_dir::{Dir, DirEntry, include_dir};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ecosystem::distro::Distro;
use crate::ecosystem::python::Wheel;
use crate::manifest::recipe::Folder;
use crate::manifest::spec::{Format, System};
use crate::types::digest::to_label;
use crate::types::document::Document;
use crate::types::error::{Error, Result};
use crate::types::name::{Name, Variable};
use crate::types::template::Template;
use crate::types::text::normalise;
use crate::types::version::Version;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/manifest/kit/files");

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Kit {
    pub seed: String,
    pub own_files: Vec<String>,
    suites: BTreeMap<Name, Suite>,
    pub debs: Debs,
    toolchains: BTreeMap<Name, BTreeSet<String>>,
    systems: BTreeMap<System, Vec<Name>>,
    pub unpackers: BTreeMap<Format, BTreeSet<String>>,
    pub search_paths: BTreeMap<Variable, SearchPath>,
    pub lists: BTreeMap<String, BTreeSet<Variable>>,
    pub gpu_variables: BTreeMap<Variable, String>,
    #[serde(skip)]
    pub folder: Folder,
}

/// The file `NAME.toml` and the folder `NAME`.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Git,
    Image,
    Python,
    Ubuntu,
}

impl Part {
    const ALL: [Self; 4] = [Self::Git, Self::Image, Self::Python, Self::Ubuntu];

    pub fn has(self, path: &str) -> bool {
        path.strip_prefix(&to_label(self)).is_some_and(|rest| rest == ".toml" || rest.starts_with('/'))
    }

    pub fn any_has(path: &str) -> bool {
        Self::ALL.iter().any(|part| part.has(path))
    }
}

#[derive(Deserialize)]
pub struct Git {
    pub downloader: BTreeSet<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Python {
    pub debs: BTreeSet<String>,
    /// The `.deb` package whose version is that of Python.
    pub interpreter: String,
    pub pip: Wheel,
    pub home: String,
    /// Where a prefix has its modules.
    pub modules: Template,
    pub build_env: BTreeMap<Variable, Template>,
}

#[derive(Deserialize)]
pub struct Ubuntu {
    pub suites: BTreeMap<Name, Suite>,
    pub unpacker: Unpacker,
}

#[derive(Deserialize)]
pub struct Unpacker {
    pub suite: Name,
    pub debs: BTreeSet<String>,
}

impl Python {
    pub fn modules(&self, python: &Version) -> Result<Template> {
        self.modules.expand(|name| Ok((name == "python").then(|| python.series(2))))
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Suite {
    pub glibc: Version,
    pub gcc: Vec<Version>,
    pub base: BTreeSet<String>,
}

#[derive(Debug, Deserialize)]
pub struct Debs {
    pub seed: BTreeSet<String>,
    pub downloader: BTreeSet<String>,
    pub patch: BTreeSet<String>,
    pub runtime: BTreeSet<String>,
    pub packager: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SearchPath {
    pub folders: Vec<String>,
    #[serde(default)]
    pub before: String,
    pub after: Option<String>,
}

impl Kit {
    /// The lock's copy if it has one, with the built-in parts that it lacks.
    pub fn new(kept: Option<Folder>) -> Result<Self> {
        let is_kept = |part: &Part| kept.iter().flat_map(Folder::keys).any(|path| part.has(path));
        let lacking: Vec<Part> = Part::ALL.into_iter().filter(|part| !is_kept(part)).collect();
        let mut folder = folder(&FILES);
        folder.retain(|path, _| kept.is_none() || lacking.iter().any(|part| part.has(path)));
        folder.values_mut().for_each(|bytes| *bytes = normalise_file(bytes));
        folder.extend(kept.into_iter().flatten());
        let kit = settings(&folder, "kit.toml")?;
        Ok(Self { folder, ..kit })
    }

    pub fn git(&self) -> Result<Git> {
        settings(&self.folder, "git.toml")
    }

    pub fn python(&self) -> Result<Python> {
        settings(&self.folder, "python.toml")
    }

    pub fn ubuntu(&self) -> Result<Ubuntu> {
        settings(&self.folder, "ubuntu.toml")
    }

    pub fn suites_of(&self, distro: Distro) -> Result<BTreeMap<Name, Suite>> {
        Ok(if distro == Distro::Ubuntu { self.ubuntu()?.suites } else { self.suites.clone() })
    }

    /// The toolchains that a build system brings, each on top of the one before.
    pub fn toolchains(&self, system: Option<System>) -> impl Iterator<Item = (&Name, &BTreeSet<String>)> {
        let names = system.and_then(|system| self.systems.get(&system)).into_iter().flatten();
        names.filter_map(|name| self.toolchains.get_key_value(name))
    }

    /// What joins the values that several packages give a variable, if it is a list.
    pub fn separator(&self, variable: &Variable) -> Option<&str> {
        self.lists.iter().find(|(_, variables)| variables.contains(variable)).map(|(separator, _)| separator.as_str())
    }

    /// The steps of a build that has no script of its own.
    pub fn default_script(&self, system: System) -> Option<&[u8]> {
        self.folder.get(&format!("systems/{}.sh", to_label(system))).map(Vec::as_slice)
    }

    /// How a project that was built by those steps is installed.
    pub fn install_script(&self, system: System) -> Option<&[u8]> {
        self.folder.get(&format!("systems/{}-install.sh", to_label(system))).map(Vec::as_slice)
    }

    /// The scripts that stages mount together, by file name.
    pub fn scripts(&self, group: &str) -> BTreeMap<&str, &[u8]> {
        let files = self.folder.iter();
        files.filter_map(|(path, bytes)| Some((path.strip_prefix(group)?.strip_prefix('/')?, &bytes[..]))).collect()
    }
}

fn settings<T: DeserializeOwned>(folder: &Folder, path: &str) -> Result<T> {
    let missing = || Error::invalid(format!("the lock has no {path}")).help("run `envgen update --recipes`");
    Document::new(&format!("<built-in>/{path}"), folder.get(path).ok_or_else(missing)?)?.parse()
}

/// Gives a text Unix line ends, and leaves any other file as it is.
pub fn normalise_file(bytes: &[u8]) -> Vec<u8> {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => normalise(text).into_bytes(),
        _ => bytes.to_vec(),
    }
}

/// The files under a folder that is compiled into the binary.
pub fn folder(root: &Dir<'_>) -> Folder {
    let mut files = Folder::new();
    let mut entries: Vec<&DirEntry<'_>> = root.entries().iter().collect();
    while let Some(entry) = entries.pop() {
        entries.extend(entry.children());
        if let (Some(file), Ok(path)) = (entry.as_file(), entry.path().strip_prefix(root.path())) {
            files.insert(path.to_string_lossy().into_owned(), file.contents().to_vec());
        }
    }
    files
}
