//! Which files of the project's folder are the project's. Paths are relative to that folder.

use std::collections::{BTreeMap, BTreeSet};

use globset::{Candidate, GlobSet};

use crate::ecosystem::dockerignore::Dockerignore;
use crate::ecosystem::glob::{ancestors, glob};
use crate::manifest::image::Project;
use crate::manifest::tools::TOOLS;
use crate::types::name::{Name, RelativePath};
use crate::types::path_text::original;

/// Which files of a folder count: of the project's, or of one that is a source.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileRules {
    pub folder: RelativePath,
    /// With envgen's own files.
    pub exclude: BTreeSet<String>,
    pub include: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Selector {
    /// The project's folder in the workspace.
    pub folder: RelativePath,
    /// What `.dockerignore` can call that folder: each name with a slash, or empty.
    prefixes: Vec<String>,
    dockerignore: Dockerignore,
    excluded: GlobSet,
    included: GlobSet,
    /// The start of each included pattern, up to its first wildcard.
    included_starts: Vec<String>,
}

fn matchers(patterns: impl Iterator<Item: AsRef<str>>) -> GlobSet {
    GlobSet::new(patterns.filter_map(|pattern| glob(pattern.as_ref()))).unwrap_or_default()
}

/// A pattern that matches a folder takes all that is in it.
fn covers(globs: &GlobSet, path: &str) -> bool {
    !globs.is_empty() && ancestors(path).any(|path| matches(globs, path))
}

fn matches(globs: &GlobSet, path: &str) -> bool {
    globs.is_match_candidate(&Candidate::from_bytes(&original(path)))
}

pub type SuitePaths = BTreeMap<Name, BTreeSet<RelativePath>>;

type Part<'a, T> = Vec<(&'a String, &'a T)>;

/// The files that are compiled, and those that each suite gets in their place.
pub fn sort_out<'a, T>(
    files: &'a BTreeMap<String, T>,
    paths: &'a SuitePaths,
) -> (Part<'a, T>, BTreeMap<&'a Name, Part<'a, T>>) {
    let mut suites = Vec::from_iter(paths.iter().map(|(name, paths)| (name, matchers(paths.iter()), Part::new())));
    // Neighbours are mostly in one folder, of which it is enough to ask once.
    let (mut compiled, mut last, mut is_covered) = (Part::new(), None, Vec::new());
    for (path, file) in files {
        let folder = path.rsplit_once('/').map(|(folder, _)| folder);
        if last.replace(folder) != Some(folder) {
            is_covered =
                suites.iter().map(|(_, globs, _)| folder.is_some_and(|folder| covers(globs, folder))).collect();
        }
        let owners = suites
            .iter_mut()
            .zip(&is_covered)
            .filter(|((_, globs, _), is_covered)| **is_covered || matches(globs, path));
        if owners.map(|((.., own), _)| own.push((path, file))).count() == 0 {
            compiled.push((path, file));
        }
    }
    (compiled, suites.into_iter().map(|(name, _, own)| (name, own)).collect())
}

fn prefix(folder: &str) -> String {
    if matches!(folder, "" | ".") { String::new() } else { format!("{folder}/") }
}

impl FileRules {
    /// `None` for a project that has only pinned sources.
    pub fn of(project: &Project) -> Option<Self> {
        let mut rules = Self::of_folder(project.path.clone()?);
        rules.exclude.extend(project.exclude.iter().map(ToString::to_string));
        rules.include.extend(project.include.iter().map(ToString::to_string));
        Some(rules)
    }

    pub fn of_folder(folder: RelativePath) -> Self {
        let own = TOOLS.own_files.iter().filter(|own| &*folder == "." || own.starts_with("**/"));
        Self { exclude: own.cloned().collect(), folder, include: BTreeSet::new() }
    }
}

impl Selector {
    pub fn new(FileRules { folder, exclude, include }: &FileRules, dockerignore: Dockerignore) -> Self {
        let start = |pattern: &String| pattern.split(['*', '?', '[', '\\']).next().unwrap_or_default().to_owned();
        Self {
            folder: folder.clone(),
            prefixes: vec![prefix(folder)],
            dockerignore,
            excluded: matchers(exclude.iter().map(String::as_str).chain(["**/.git"])),
            included: matchers(include.iter()),
            included_starts: include.iter().map(start).collect(),
        }
    }

    /// Where in the workspace the folder really is. Docker knows a folder behind a link only by that name.
    pub fn really_at(mut self, folder: &str) -> Self {
        self.prefixes.push(prefix(folder));
        self.prefixes.dedup();
        self
    }

    /// Whether a file is the project's, unless git ignores it. Its folder is one that is not skipped.
    pub fn selects(&self, file: &str) -> bool {
        let is_ignored = |prefix: &String| self.dockerignore.ignores(&[prefix, file].concat());
        !matches(&self.excluded, file) && (self.dockerignore.is_empty() || !self.prefixes.iter().any(is_ignored))
    }

    /// Whether nothing in a folder is selected.
    pub fn skips(&self, folder: &str) -> bool {
        covers(&self.excluded, folder)
            || self.prefixes.iter().any(|prefix| self.dockerignore.ignores_all_in(&format!("{prefix}{folder}")))
    }

    /// Whether a file is taken although git ignores it.
    pub fn includes(&self, file: &str) -> bool {
        covers(&self.included, file)
    }

    /// Whether that can be so for a file in this folder.
    pub fn may_include_in(&self, folder: &str) -> bool {
        self.included_starts.iter().any(|start| start.starts_with(folder) || folder.starts_with(start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_mean_what_bash_takes_them_for() {
        let globs = matchers(["docs/**", "*.md", "{a,b}", "[x"].into_iter());
        for path in ["a", "s/a.md", "docs"] {
            assert!(!covers(&globs, path), "{path}");
        }
        for path in ["docs/a/b", ".a.md", "a.md/x", "{a,b}", "[x"] {
            assert!(covers(&globs, path), "{path}");
        }
    }
}
