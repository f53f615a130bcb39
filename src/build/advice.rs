//! What to do about a stage that has failed.

use std::collections::BTreeSet;

use super::GlobalContext;
use super::engine::Failure;
use super::unit::BuildUnit;
use crate::inspect::advice::{Manifest, Missing, missing};

/// More would be consequences of these.
const MAX_ADVICE: usize = 5;

/// Each a line.
pub fn advise(gctx: &GlobalContext<'_>, unit: &BuildUnit<'_>, Failure { stage, log }: &Failure<'_>) -> Vec<String> {
    let (image, package) = (format!("images/{}.toml", unit.image.name), stage.strip_prefix("pkg-"));
    let path = package.map_or(image.clone(), |name| format!("recipes/{name}/recipe.toml"));
    let packages = unit.variant.environment.packages.keys().map(|name| &**name).collect();
    let manifest = Manifest { path: &path, image: &image, is_recipe: package.is_some(), packages };

    let is_a_build = package.is_some() || ["compiled", "install"].contains(stage);
    let missing = Vec::from_iter(missing(log).into_iter().take(if is_a_build { MAX_ADVICE } else { 0 }));
    let files: BTreeSet<String> = missing.iter().flat_map(Missing::files).collect();
    // The advice is only less exact without the index.
    let debs = unit.suppliers(gctx, &files).unwrap_or_default();
    let mut lines: Vec<String> = missing.iter().map(|missing| missing.advice(&manifest, &debs)).collect();
    lines.extend(
        package.map(|name| {
            format!("`envgen shell {} --package {name}` opens its source, ready to build", unit.selection())
        }),
    );
    lines
}
