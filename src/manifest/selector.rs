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
    excluded: Globs,
    included: Globs,
}

#[derive(Clone)]
struct Globs {
    set: GlobSet,
    /// The start of each pattern, up to its first wildcard.
    starts: Vec<String>,
}

impl Globs {
    fn new<'a>(patterns: impl Iterator<Item = &'a str> + Clone) -> Self {
        let start = |pattern: &str| pattern.split(['*', '?', '[', '\\']).next().unwrap_or_default().to_owned();
        let starts = patterns.clone().map(start).collect();
        Self { set: GlobSet::new(patterns.filter_map(glob)).unwrap_or_default(), starts }
    }

    fn matches(&self, path: &str) -> bool {
        self.set.is_match_candidate(&Candidate::from_bytes(&original(path)))
    }

    /// A pattern that matches a folder takes all that is in it.
    fn covers(&self, path: &str) -> bool {
        !self.set.is_empty() && ancestors(path).any(|path| self.matches(path))
    }

    fn may_cover_in(&self, folder: &str) -> bool {
        self.starts.iter().any(|start| start.starts_with(folder) || folder.starts_with(start))
    }

    /// Whether it covers the files in a folder, if that is so for all or for none.
    fn covers_all_in(&self, folder: &str) -> Option<bool> {
        match self.may_cover_in(folder) {
            true => (!folder.is_empty() && self.covers(folder)).then_some(true),
            false => Some(false),
        }
    }
}

pub type SuitePaths = BTreeMap<Name, BTreeSet<RelativePath>>;

type Part<'a, T> = Vec<(&'a String, &'a T)>;

/// The files that are compiled, and those that each suite gets in their place.
pub fn sort_out<'a, T>(
    files: &'a BTreeMap<String, T>,
    paths: &'a SuitePaths,
) -> (Part<'a, T>, BTreeMap<&'a Name, Part<'a, T>>) {
    let suite =
        |(name, paths): (_, &BTreeSet<RelativePath>)| (name, Globs::new(paths.iter().map(|path| &**path)), Part::new());
    let mut suites = Vec::from_iter(paths.iter().map(suite));
    // Neighbours are mostly in one folder, of which it is enough to ask once.
    let (mut compiled, mut last, mut is_covered) = (Part::new(), None, Vec::new());
    for (path, file) in files {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        if last.replace(folder) != Some(folder) {
            is_covered = suites.iter().map(|(_, globs, _)| globs.covers_all_in(folder)).collect();
        }
        let owners = suites
            .iter_mut()
            .zip(&is_covered)
            .filter(|((_, globs, _), is_covered)| is_covered.unwrap_or_else(|| globs.matches(path)));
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
        Self {
            folder: folder.clone(),
            prefixes: vec![prefix(folder)],
            dockerignore,
            excluded: Globs::new(exclude.iter().map(String::as_str).chain(["**/.git"])),
            included: Globs::new(include.iter().map(String::as_str)),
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
        !self.excluded.matches(file) && (self.dockerignore.is_empty() || !self.prefixes.iter().any(is_ignored))
    }

    /// Whether nothing in a folder is selected.
    pub fn skips(&self, folder: &str) -> bool {
        self.excluded.covers(folder)
            || self.prefixes.iter().any(|prefix| self.dockerignore.ignores_all_in(&format!("{prefix}{folder}")))
    }

    /// Whether a file is taken although git ignores it.
    pub fn includes(&self, file: &str) -> bool {
        self.included.covers(file)
    }

    /// Whether that can be so for a file in this folder.
    pub fn may_include_in(&self, folder: &str) -> bool {
        self.included.may_cover_in(folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_mean_what_bash_takes_them_for() {
        let globs = Globs::new(["docs/**", "*.md", "{a,b}", "[x"].into_iter());
        for path in ["a", "s/a.md", "docs"] {
            assert!(!globs.covers(path), "{path}");
        }
        for path in ["docs/a/b", ".a.md", "a.md/x", "{a,b}", "[x"] {
            assert!(globs.covers(path), "{path}");
        }
    }

    #[test]
    fn asking_once_for_a_folder_gives_what_asking_for_each_file_gives() {
        let files = ["a", "ab/c", "t/a", "t/d/a", "t/d/e/a", "t/de/a", "td/a", "u/t/a"];
        let files = BTreeMap::from(files.map(|path| (path.to_owned(), ())));
        for pattern in ["a", "t", "t/a", "t/d", "t/d*", "t/d/e/a", "*/a", "**/a", "t/**", "t?/a", "[t]/d", "u/t/b"] {
            let paths = SuitePaths::from([("suite".parse().unwrap(), [pattern.parse().unwrap()].into())]);
            let globs = Globs::new([pattern].into_iter());
            let (own, others): (Part<'_, ()>, _) = files.iter().partition(|(path, _)| globs.covers(path));
            let (compiled, suites) = sort_out(&files, &paths);
            assert_eq!((compiled, Vec::from_iter(suites.into_values())), (others, vec![own]), "{pattern}");
        }
    }
}
