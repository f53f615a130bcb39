//! The questions that were put to conda's solver, each with its answer.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Lock;
use crate::ecosystem::conda::{Package, Question, Spec};
use crate::manifest::tools::TOOLS;
use crate::types::digest::{Digest, to_label};

/// What a set is for. Each is solved and installed apart, so that a tool's own libraries reach no build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Compiler,
    Cmake,
    Python,
    /// `build` and `run` of the image and its recipes, and their sources. A stage installs only its own part.
    Libraries,
    /// `dev` under `[conda]`.
    Tools,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&to_label(self))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CondaSet {
    #[serde(flatten)]
    pub question: Question,
    /// `None` if there are only sources.
    pub installer: Option<Package>,
    pub packages: Vec<Package>,
    /// `None` while it has no answer.
    pub checksum: Option<String>,
}

impl CondaSet {
    pub fn open(question: Question) -> Self {
        Self { question, installer: None, packages: Vec::new(), checksum: None }
    }

    pub fn id(question: &Question) -> String {
        format!("conda-{}", Digest::of_document(question).short())
    }

    fn own_checksum(&self) -> String {
        Digest::of_document(&(&self.question, &self.packages)).short()
    }

    pub fn answer(&mut self, packages: Vec<Package>) {
        self.packages = packages;
        self.checksum = Some(self.own_checksum());
    }

    /// A merge may have mixed two answers.
    pub fn is_intact(&self) -> bool {
        self.checksum == Some(self.own_checksum())
    }

    pub fn get(&self, name: &str) -> Option<&Package> {
        self.packages.iter().find(|package| package.name == name)
    }
}

impl Lock {
    /// The sets of every variant. One may be listed more than once.
    pub fn conda_roles(&self) -> impl Iterator<Item = (Role, &CondaSet)> {
        let ids = self.all_variants().flat_map(|(.., pins)| &pins.conda);
        ids.filter_map(|(role, id)| Some((*role, self.conda_sets.get(id)?)))
    }

    /// The conda packages that a word such as `gcc` or `compiler` stands for.
    pub fn compilers_called(&self, word: &str) -> impl Iterator<Item = &str> {
        let is_called = move |name: &&str| {
            let mut families =
                TOOLS.compilers.iter().filter(|(family, _)| word == "compiler" || word == family.to_string());
            families.any(|(_, facts)| name.starts_with(facts.package.trim_end_matches("SUBDIR")))
        };
        let sets = self.conda_roles().filter(|(role, _)| *role == Role::Compiler);
        sets.flat_map(|(_, set)| set.question.requests.iter().map(Spec::name)).filter(is_called)
    }
}
