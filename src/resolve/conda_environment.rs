//! The conda packages that one stage has.

use std::collections::BTreeSet;

use super::LockedVariant;
use super::environment::{Package, STORE};
use crate::ecosystem::conda::{self, Spec, closure};
use crate::lockfile::{CondaSet, Role};
use crate::manifest::tools::{self, TOOLS};

/// A set, or a stage's part of one, installed in a prefix.
pub struct CondaEnvironment<'a> {
    pub role: Role,
    pub set: &'a CondaSet,
    /// The names that were asked for.
    pub asked: BTreeSet<&'a str>,
    /// Each after its dependencies.
    pub packages: Vec<&'a conda::Package>,
    /// Those of them that are needed at run time.
    pub to_run: Vec<&'a conda::Package>,
}

impl CondaEnvironment<'_> {
    pub fn layout(&self) -> &'static tools::CondaEnvironment {
        &TOOLS.conda.environments[&self.role.to_string()]
    }

    pub fn prefix(&self) -> String {
        format!("{STORE}/{}", self.layout().folder)
    }

    /// Whether what is built may load its libraries.
    pub fn is_linked(&self) -> bool {
        matches!(self.role, Role::Compiler | Role::Libraries)
    }

    pub fn get(&self, name: &str) -> Option<&conda::Package> {
        self.packages.iter().copied().find(|package| package.name == name)
    }
}

impl<'a> LockedVariant<'a> {
    pub fn conda_set(&self, role: Role) -> Option<&'a CondaSet> {
        Some(&self.lock.conda_sets[self.environment.conda.sets.get(&role)?])
    }

    /// The files that a package unpacks, each once.
    pub fn conda_sources(&self, package: &Package) -> Vec<&'a conda::Package> {
        let set = self.conda_set(Role::Libraries).map_or(&[][..], |set| &set.packages);
        let sources = package.build.sources.iter().filter_map(|source| source.what.conda());
        let names: BTreeSet<&String> = sources.flat_map(|source| source.files(set)).map(|file| &file.name).collect();
        set.iter().filter(|file| names.contains(&file.name)).collect()
    }

    /// What a package, or else the image and its packages, have asked for by name. The roles are in order.
    pub fn conda_asked(&self, package: Option<&'a Package>) -> Vec<(Role, &'a conda::Package)> {
        let mut asked = Vec::new();
        for environment in
            self.conda(package).into_iter().filter(|one| package.is_none() || one.role == Role::Libraries)
        {
            let files = environment.asked.iter().filter_map(|name| environment.set.get(name));
            asked.extend(files.map(|file| (environment.role, file)));
        }
        asked
    }

    /// Those of a package's stage, or else of `dev`. Each is searched before those that precede it.
    pub fn conda(&self, package: Option<&'a Package>) -> Vec<CondaEnvironment<'a>> {
        let environment = self.environment;
        let own = package.map_or(&environment.conda.dev, |package| &package.conda);
        let mut environments = Vec::new();
        for (&role, id) in &environment.conda.sets {
            let set = &self.lock.conda_sets[id];
            let (specs, to_run) = match role {
                Role::Libraries => (&own.installed, &own.to_run),
                Role::Tools if package.is_some() => continue,
                Role::Python if self.wheels(package.map(|package| &package.name)).is_none() => continue,
                _ => (&set.question.requests, &BTreeSet::new()),
            };
            let asked: BTreeSet<&str> = specs.iter().map(Spec::name).collect();
            let packages = closure(&set.packages, asked.iter().copied(), |_| false);
            let to_run = closure(&set.packages, to_run.iter().map(Spec::name), |_| false);
            let found = CondaEnvironment { role, set, asked, packages, to_run };
            let has = |deb: &String| {
                self.lock.installed(package.map_or(&environment.sdk, |package| &package.debs)).contains_key(&**deb)
            };
            if !found.packages.is_empty() && found.layout().beside.iter().all(has) {
                environments.push(found);
            }
        }
        environments
    }
}
