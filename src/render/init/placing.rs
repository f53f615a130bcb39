//! Finds the line of an image that meets each need.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::Serialize;

use super::survey::{Need, Survey};
use crate::manifest::libraries::Library;
use crate::manifest::recipe::Recipe;
use crate::types::error::list;
use crate::types::version::Version;

#[derive(Default, Serialize)]
pub struct Placed {
    pub packages: BTreeMap<String, String>,
    pub build: BTreeSet<String>,
    pub run: BTreeSet<String>,
    pub driver_stubs: bool,
    /// What could be added, each with its reason.
    pub optional_packages: BTreeMap<String, String>,
    pub optional_debs: BTreeMap<String, String>,
    pub unknown: BTreeSet<String>,
}

impl Placed {
    /// The workspace's own recipes come first. Of the built-in ones, only what no distribution has is taken.
    pub fn of(survey: &Survey, recipes: &[Rc<Recipe>]) -> Self {
        let mut placed = Self::default();
        let (required, optional): (Vec<&Need>, Vec<&Need>) = survey.needs.iter().partition(|need| need.only.is_none());
        for need in required.into_iter().chain(optional) {
            let name = need.name.to_lowercase();
            let is_it = |recipe: &&Rc<Recipe>| {
                !recipe.built_in
                    && (*recipe.name == name || recipe.provides(&name) || recipe.has_library(&format!("lib{name}.so")))
            };
            match (recipes.iter().find(is_it), Library::named(&name)) {
                (Some(recipe), _) => placed.package(&recipe.name, "*", need),
                (_, Some((_, library))) if library.in_wheel_builds && survey.python.is_some() => {}
                (_, Some((_, library))) => placed.library(library, need),
                _ if need.only.is_none() => _ = placed.unknown.insert(need.name.clone()),
                _ => {}
            }
        }
        placed
    }

    fn library(&mut self, library: &Library, need: &Need) {
        library.packages.iter().for_each(|(name, version)| self.package(name, version, need));
        let (mut build, mut run) = (library.build.clone(), library.run.clone());
        for [to_build, to_run] in need.components.iter().chain([&need.name]).map(|name| library.components.debs(name)) {
            build.extend(to_build);
            run.extend(to_run);
        }
        match &need.only {
            None => {
                self.build.extend(build);
                self.run.extend(run);
                self.driver_stubs |= library.driver_stubs;
            }
            Some(_) if build.is_subset(&self.build) || library.in_wheel_builds => {}
            Some(reason) => {
                let to_run = if run.is_empty() { String::new() } else { format!(", and {} to run", list(run)) };
                self.optional_debs.entry(format!("{} to build{to_run}", list(build))).or_insert_with(|| reason.clone());
            }
        }
    }

    /// Of two versions the newer counts, and so does the oldest that the project takes.
    fn package(&mut self, name: &str, version: &str, need: &Need) {
        if let Some(reason) = &need.only {
            if !self.packages.contains_key(name) {
                self.optional_packages.entry(format!("{name} = \"{version}\"")).or_insert_with(|| reason.clone());
            }
            return;
        }
        let oldest = need
            .oldest
            .as_ref()
            .filter(|_| need.is_cuda())
            .map(|oldest| format!("{}.{}", oldest.number(0), oldest.number(1)));
        let all = [Some(version.to_owned()), oldest, self.packages.remove(name)].into_iter().flatten();
        self.packages
            .extend(all.max_by_key(|version| version.parse::<Version>().ok()).map(|newest| (name.to_owned(), newest)));
    }
}
