//! `recipes`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::host::workspace::Workspace;
use crate::manifest::catalog::Catalog;
use crate::manifest::recipe::{OptionSpec, Recipe};
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::version::Version;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Listing {
    pub name: Name,
    pub description: String,
    pub license: String,
    pub built_in: bool,
    pub provides: Vec<Name>,
    /// From new to old.
    pub versions: Vec<Version>,
    /// Each range of versions, with the package on conda-forge that has them.
    pub ranges: BTreeMap<String, String>,
    /// The versions that have a description of their own.
    pub notes: BTreeMap<Version, String>,
    pub options: BTreeMap<Name, OptionSpec>,
}

/// All recipes, or those that a name can mean.
pub fn recipes(workspace: &Workspace, name: Option<&Name>) -> Result<Vec<Listing>> {
    let catalog = Catalog::new(workspace, BTreeMap::new());
    let recipes = name.map_or_else(|| catalog.all().map(<[_]>::to_vec), |name| catalog.meanings(name))?;
    if let Some(name) = name
        && recipes.is_empty()
    {
        return Err(Error::invalid(format!("there is no recipe `{name}`")).suggest(name, catalog.names()?));
    }
    Ok(recipes.iter().map(|recipe| listing(recipe)).collect())
}

fn listing(recipe: &Recipe) -> Listing {
    let common = &recipe.common;
    let described = recipe.releases.iter().filter(|(_, release)| release.description != common.description);
    Listing {
        name: recipe.name.clone(),
        description: common.description.clone(),
        license: common.license.clone(),
        built_in: recipe.built_in,
        provides: common.provides.clone(),
        versions: recipe.releases.keys().rev().cloned().collect(),
        ranges: recipe.ranges.iter().map(|range| (range.versions.to_string(), range.package.clone())).collect(),
        notes: described.map(|(version, release)| (version.clone(), release.description.clone())).collect(),
        options: recipe.all_releases().flat_map(|release| release.options.clone()).collect(),
    }
}
