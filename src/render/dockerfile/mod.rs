//! Prints derivations as a Dockerfile. It adds only what is in no key: names, comments, and where inputs come from.

mod header;
mod printer;

use std::collections::BTreeMap;

use self::printer::Printer;
use super::Network;
use crate::derivation::model::StageId;
use crate::derivation::{Stage, Stages};
use crate::ecosystem::gitignore::Gitignore;
use crate::manifest::selector::FileRules;
use crate::types::digest::Digest;
use crate::types::name::Name;

/// The name of the build context that holds the cache's files.
pub const CACHE_CONTEXT: &str = "envgen-cache";

/// Beside a short Dockerfile, this folder has its files.
pub const BESIDE: &str = "envgen-files";

pub struct Options<'a> {
    pub image: &'a Name,
    /// The stage that is wanted. Without one, all that can be asked for are printed.
    pub target: Option<StageId>,
    pub sources: Sources,
    /// The images that stand in for stages.
    pub prebuilt: BTreeMap<Stage, String>,
    pub project: ProjectFiles<'a>,
    /// Makes it short, with its scripts and lists as files.
    pub beside: Option<Beside>,
    /// Whether a command that has a compiler cache may be given a job count.
    pub jobs_with_cache: bool,
}

/// Where the fetch stages get their files.
pub enum Sources {
    Network(Network),
    /// `bases` are the names under which the engine has been handed the base images, by their manifests.
    Cache {
        bases: BTreeMap<Digest, String>,
    },
}

/// Where the build context has the project's files.
#[derive(Clone, Copy)]
pub enum ProjectFiles<'a> {
    /// In this folder, with no others. A source's are in [`folder_beside`] it.
    Exactly(&'a str),
    /// In the workspace, as a plain `docker build` sends it. The Dockerfile leaves the rest out itself.
    InWorkspace(&'a Gitignores),
}

pub type Gitignores = BTreeMap<FileRules, Gitignore>;

pub struct Beside {
    /// The path of [`BESIDE`] in the build context.
    pub path: String,
    /// How the Dockerfile is built.
    pub how: String,
}

pub struct Dockerfile {
    pub text: String,
    /// By their paths in [`BESIDE`].
    pub files: BTreeMap<String, Vec<u8>>,
}

pub fn folder_beside(project: &str, tree: Digest) -> String {
    format!("{project}-{}", tree.short())
}

/// The `ARG` that has the repository of a stage's image.
fn base_argument(stage: &str) -> String {
    stage.to_uppercase().replace('-', "_")
}

/// The name under which the cache keeps the program from this `busybox-static`.
pub fn busybox_file(deb: &Digest) -> String {
    format!("{deb}.busybox")
}

/// The stages that are printed, in order. The seed always is, since it may have to decode a file.
pub fn needed(stages: &Stages<'_>, target: Option<StageId>, is_prebuilt: impl Fn(&Stage) -> bool) -> Vec<StageId> {
    let goals: Vec<StageId> = match target {
        Some(target) => vec![target],
        None => stages.all().map(|stage| stages.id(stage)).collect(),
    };
    let goals = goals.into_iter().chain(stages.graph.find("seed"));
    stages.graph.needed(goals, |id| stages.stored(id).is_some_and(&is_prebuilt)).into_iter().collect()
}

pub fn dockerfile(stages: &Stages<'_>, options: &Options<'_>) -> Dockerfile {
    let needed = needed(stages, options.target, |stage| options.prebuilt.contains_key(stage));
    let dockerfile = Dockerfile { text: header::header(stages, options, &needed), files: BTreeMap::new() };
    let mut printer = Printer { stages, options, dockerfile };
    needed.into_iter().for_each(|id| printer.stage(id));
    printer.dockerfile
}

/// The value of an `ENV` or `ARG`.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$"))
}

#[cfg(test)]
mod tests;
