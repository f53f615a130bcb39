//! Tells where a name can be asked for, when it was looked for in the wrong place.

use std::collections::BTreeSet;

use super::PackageSource;
use super::versions::Target;
use crate::ecosystem::deb::SourceList;
use crate::lockfile::System;
use crate::manifest::catalog::Catalog;
use crate::types::error::{Error, Result};
use crate::types::name::RelativePath;

/// The tables of an image that name packages.
#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    Packages,
    Apt,
    Conda,
}

/// What it takes to look a name up.
#[derive(Clone)]
pub struct Indexes {
    pub system: System,
    pub keys: Vec<RelativePath>,
}

impl Indexes {
    /// The tables that have the name.
    pub fn tables(&self, name: &str, catalog: &Catalog<'_>, source: &mut dyn PackageSource) -> Vec<Table> {
        let System { distro, suite, components, platform, .. } = &self.system;
        let sources =
            SourceList { distro: *distro, suite, components, keys: &self.keys, repositories: &BTreeSet::new() };
        let is_recipe = name.parse().is_ok_and(|name| catalog.meanings(&name).is_ok_and(|all| !all.is_empty()));
        is_recipe.then_some(Table::Packages).into_iter().chain(source.namesakes(sources, *platform, name)).collect()
    }
}

/// Adds a note for each of these tables, unless the name is in the one where it was looked for.
pub fn advise(error: Error, name: &str, tried: Table, found: &[Table]) -> Error {
    let note = |table: &Table| match table {
        Table::Packages => format!("there is a recipe of that name: write {name} = \"*\" under [packages]"),
        Table::Apt => format!("there is a .deb package of that name: write build = [\"{name}\"] under [apt]"),
        Table::Conda => format!("conda-forge has a package of that name: write build = [\"{name}\"] under [conda]"),
    };
    if found.contains(&tried) { error } else { error.notes(found.iter().map(note)) }
}

/// Refuses a name under `[packages]` that no recipe has.
pub fn check_packages(target: &Target<'_>, source: &mut dyn PackageSource) -> Result<()> {
    for name in target.variant.packages.keys() {
        if target.catalog.meanings(name)?.is_empty() {
            // A slip of the finger is not worth the wait for the indexes.
            let is_slip = target.catalog.names()?.iter().any(|known| strsim::damerau_levenshtein(known, name) == 1);
            let found = if is_slip { Vec::new() } else { target.indexes().tables(name, target.catalog, source) };
            let error = target.catalog.unknown(name, &target.variant.origin.key("packages").key(name));
            return Err(advise(error, name, Table::Packages, &found));
        }
    }
    Ok(())
}
