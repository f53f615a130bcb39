//! What a project's build files have shown, whichever build system they are for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::ecosystem::glob::is_among;
use crate::manifest::libraries::Library;
use crate::types::document::built_in;
use crate::types::version::Version;

pub static INIT: LazyLock<Knowledge> = LazyLock::new(|| built_in(include_str!("init.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Knowledge {
    pub cmake: Version,
    pub meson: Version,
    pub python: Version,
    aside: Vec<String>,
    pub idle: Vec<String>,
    pub notices: Vec<String>,
    sources: Vec<String>,
    pub compiling: String,
    pub downloads: String,
    pub switches: Switches,
    pub pip: Pip,
    pub cmake_variables: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Switches {
    pub gpu: String,
    pub cpu: String,
    pub off_and_on: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pip {
    pub backends: BTreeMap<String, String>,
    pub tests: Vec<String>,
    pub compile_switch: String,
    pub unanswered: String,
    pub version_tools: Vec<String>,
    pub imports: BTreeMap<String, String>,
    pub architectures: BTreeMap<String, String>,
}

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the tests use all of envgen's own patterns")
}

/// A project's files.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub files: &'a BTreeSet<String>,
    /// A file that cannot be read is empty.
    pub read: &'a dyn Fn(&str) -> String,
}

/// `folder` is `.` at the top.
pub fn join(folder: &str, name: &str) -> String {
    if folder == "." { name.to_owned() } else { format!("{folder}/{name}") }
}

impl<'a> Source<'a> {
    pub fn text(&self, path: &str) -> Option<String> {
        self.files.contains(path).then(|| (self.read)(path))
    }

    /// The files of the project proper.
    pub fn own(&self) -> impl Iterator<Item = &'a String> + use<'a> {
        self.files.iter().filter(|path| !path.split('/').rev().skip(1).any(|folder| is_among(folder, &INIT.aside)))
    }

    /// Those of C, C++, CUDA and Cython.
    pub fn native(&self) -> impl Iterator<Item = &'a String> + use<'a> {
        self.own().filter(|path| path.rsplit_once('.').is_some_and(|(_, ending)| is_among(ending, &INIT.sources)))
    }

    pub fn has_kernels(&self) -> bool {
        self.own().any(|path| path.ends_with(".cu"))
    }
}

/// Something that the build looks for.
#[derive(Clone, Default)]
pub struct Need {
    pub name: String,
    pub components: Vec<String>,
    pub oldest: Option<Version>,
    /// When it would be used, if the build can do without it.
    pub only: Option<String>,
}

impl Need {
    pub fn of(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn linked(name: &str) -> Self {
        Self::of(Library::linked(name))
    }

    pub fn is_cuda(&self) -> bool {
        Library::named(&self.name).is_some_and(|(key, _)| key == "cuda")
    }
}

#[derive(Default)]
pub struct Survey {
    pub needs: Vec<Need>,
    pub defines: BTreeMap<String, toml::Value>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Version requirements, where the base's tool is too old.
    pub cmake: Option<String>,
    pub conda: BTreeSet<String>,
    /// The lines of `[python]`, if it needs that table.
    pub python: Option<BTreeMap<&'static str, toml::Value>>,
    pub sources: Vec<toml::Table>,
    /// The command that runs the project's tests, and the files that only they need.
    pub tests: Option<String>,
    pub test_paths: Vec<String>,
    /// What shows that the build has worked, for a project without tests.
    pub check: String,
    /// The parts of all paths in the build files.
    pub mentioned: BTreeSet<String>,
    /// For the user to read.
    pub chosen: Vec<String>,
    pub unplaced: Vec<String>,
}

impl Survey {
    pub fn has_cuda(&self) -> bool {
        self.needs.iter().any(|need| need.only.is_none() && need.is_cuda())
    }

    pub fn note_switch(&mut self, name: &str, value: &str) {
        self.chosen.push(format!("{name}={value} turns its GPU code on"));
    }

    pub fn mention(&mut self, text: &str) {
        let words = text.split(|c: char| !c.is_alphanumeric() && !"._-*".contains(c));
        self.mentioned.extend(words.map(str::to_owned));
    }

    /// For build files that do not name the libraries: those whose headers the sources include.
    pub fn read_includes(&mut self, source: Source<'_>, has_cuda: bool) {
        let include = pattern(r#"(?m)^\s*#\s*include\s*[<"]([^>"\n]+)"#);
        let mut headers = BTreeSet::new();
        for path in source.native() {
            headers.extend(include.captures_iter(&(source.read)(path)).map(|found| found[1].to_owned()));
        }
        let own: BTreeSet<&str> = source.files.iter().filter_map(|path| path.rsplit('/').next()).collect();
        headers.retain(|header| header.rsplit('/').next().is_some_and(|name| !own.contains(name)));
        for (header, (key, library)) in
            headers.iter().filter_map(|header| Some((header, Library::with_header(header)?)))
        {
            let only = (!has_cuda || !library.in_toolkit).then(|| format!("a source includes {header}"));
            self.needs.push(Need { only, ..Need::of(key) });
        }
    }
}
