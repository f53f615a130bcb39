//! Which files of the project's folder are the project's. Paths are relative to that folder.

use std::collections::BTreeSet;

use globset::{Candidate, GlobMatcher};

use crate::ecosystem::dockerignore::Dockerignore;
use crate::ecosystem::glob::{ancestors, glob};
use crate::manifest::image::Project;
use crate::manifest::tools::TOOLS;
use crate::types::name::RelativePath;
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
    excluded: Vec<GlobMatcher>,
    included: Vec<GlobMatcher>,
    /// The start of each included pattern, up to its first wildcard.
    included_starts: Vec<String>,
}

fn matchers(patterns: impl Iterator<Item: AsRef<str>>) -> Vec<GlobMatcher> {
    patterns.filter_map(|pattern| Some(glob(pattern.as_ref())?.compile_matcher())).collect()
}

/// A pattern that matches a folder takes all that is in it.
fn covers(globs: &[GlobMatcher], path: &str) -> bool {
    ancestors(path).map(original).any(|path| {
        let path = Candidate::from_bytes(&path);
        globs.iter().any(|glob| glob.is_match_candidate(&path))
    })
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

    /// Whether a file is the project's, unless git ignores it.
    pub fn selects(&self, file: &str) -> bool {
        !covers(&self.excluded, file)
            && !self.prefixes.iter().any(|prefix| self.dockerignore.ignores(&format!("{prefix}{file}")))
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
