//! The environment in which a set of packages is found.

use std::collections::{BTreeMap, BTreeSet};

use crate::lockfile::Package;
use crate::manifest::kit::Kit;
use crate::types::name::Variable;
use crate::types::version::Version;

pub struct Env<'a> {
    kit: &'a Kit,
    /// The values of each variable, the winning one last.
    values: BTreeMap<&'a Variable, Vec<String>>,
}

impl<'a> Env<'a> {
    /// Starts from the lists of a base image, which an assignment would otherwise replace.
    pub fn on(kit: &'a Kit, base: Option<&BTreeMap<String, String>>) -> Self {
        let mut env = Self { kit, values: BTreeMap::new() };
        for (variable, search) in &kit.search_paths {
            search.after.iter().for_each(|after| env.add(variable, after.clone()));
        }
        let lists = base.into_iter().flatten().filter(|(_, value)| !value.contains(char::is_control));
        lists.for_each(|(variable, value)| env.add_to_list(variable, value.clone()));
        env
    }

    /// `packages` come after their dependencies. `own` is a prefix that is searched first, and exports nothing yet.
    pub fn with(self, packages: &[&'a Package], own: Option<&str>, architectures: &[Version]) -> Self {
        let (kit, mut env) = (self.kit, self);
        let prefixes: Vec<String> = packages.iter().map(|package| package.prefix()).collect();
        for (variable, search) in &kit.search_paths {
            let roots = own.into_iter().chain(prefixes.iter().rev().map(String::as_str));
            let folders = roots.flat_map(|root| search.folders.iter().map(move |folder| format!("{root}/{folder}")));
            let folders: Vec<String> = folders.map(|folder| folder.trim_end_matches('/').to_owned()).collect();
            if !folders.is_empty() {
                env.add(variable, format!("{}{}", search.before, folders.join(":")));
            }
        }
        for (variable, separator) in kit.gpu_variables.iter().filter(|_| !architectures.is_empty()) {
            env.add(variable, architectures.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator));
        }
        for (package, prefix) in packages.iter().zip(&prefixes) {
            package.exports.iter().for_each(|(variable, value)| env.add(variable, value.fill(prefix)));
        }
        env
    }

    pub fn add(&mut self, variable: &'a Variable, value: String) {
        self.values.entry(variable).or_default().push(value);
    }

    /// Does nothing for a variable that the kit does not know as a list.
    pub fn add_to_list(&mut self, variable: &str, value: String) {
        if let Some(variable) = self.kit.lists.values().find_map(|variables| variables.get(variable)) {
            self.add(variable, value);
        }
    }

    pub fn finish(self) -> impl Iterator<Item = (&'a Variable, String)> {
        self.values.into_iter().map(move |(variable, mut values)| {
            let value = match self.kit.separator(variable) {
                // An empty element of a search path would mean the current folder.
                Some(":") => {
                    let mut seen = BTreeSet::new();
                    let folders = values.iter().rev().flat_map(|value| value.split(':'));
                    folders.filter(|folder| !folder.is_empty() && seen.insert(*folder)).collect::<Vec<_>>().join(":")
                }
                Some(separator) => values.join(separator),
                None => values.pop().unwrap_or_default(),
            };
            (variable, value)
        })
    }
}
