//! `update`.

use std::collections::BTreeSet;

use serde::Serialize;

use super::lock;
use crate::build::GlobalContext;
use crate::host::workspace::lock_path;
use crate::lockfile::{Lock, Move, Owner, changes, moves};
use crate::manifest::image::Image;
use crate::resolve::pins::Upgrade;
use crate::types::error::{Error, Result};
use crate::types::location::pypi_project;
use crate::types::name::Name;

/// With neither names nor flags, everything moves.
pub struct Options<'a> {
    pub names: &'a [String],
    pub debs: bool,
    pub recipes: bool,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub image: Name,
    pub path: String,
    pub written: bool,
    pub moved: Vec<Move>,
    /// Why each package is rebuilt, and what else changes.
    pub changes: Vec<String>,
    /// The entries of `packages` that the old lock did not have.
    pub rebuilt: Vec<String>,
    pub packages: usize,
}

pub fn update(gctx: &GlobalContext<'_>, images: &[Image], options: &Options<'_>) -> Result<Vec<Report>> {
    let _claim = gctx.workspace.claim();
    let locks = images.iter().map(|image| Ok(lock::read(gctx.workspace, &image.name)?.unwrap_or_default()));
    let locks: Vec<Lock> = locks.collect::<Result<_>>()?;
    let packages: BTreeSet<&str> =
        locks.iter().flat_map(|lock| lock.packages.values()).map(|package| &*package.inputs.name).collect();
    let debs: BTreeSet<&str> = locks.iter().flat_map(|lock| lock.debs.values()).map(|deb| deb.name.as_str()).collect();
    let wheels: BTreeSet<&str> = locks.iter().flat_map(Lock::wheels).map(|wheel| wheel.name.as_str()).collect();
    let (kind, known) = match (options.debs, options.recipes) {
        (true, false) => (".deb", debs),
        (false, true) => ("package", packages),
        _ => ("package, wheel or .deb", &(&packages | &debs) | &wheels),
    };
    if let Some(name) =
        options.names.iter().find(|name| !known.contains(name.as_str()) && !known.contains(&*pypi_project(name)))
    {
        let error = Error::invalid(format!("no {kind} named `{name}` is pinned"));
        let mut providers = locks.iter().flat_map(|lock| lock.views().map(|view| lock.providers(view.environment)));
        return Err(match providers.find_map(|mut providers| providers.remove(name.as_str())) {
            Some(provider) => error.help(format!("name its provider: {provider}")),
            None => error.suggest(name, known),
        });
    }

    // Nothing is written until every image has worked.
    let update = |(image, old): (&Image, &Lock)| {
        let (pins, upgrade) = loosen(old, options);
        lock::pin(gctx, image, old, &pins, &upgrade)
    };
    let updated: Vec<Lock> = images.iter().zip(&locks).map(update).collect::<Result<_>>()?;
    let mut reports = Vec::new();
    for ((image, old), new) in images.iter().zip(&locks).zip(&updated) {
        let written = old != new && !options.dry_run;
        if written {
            gctx.workspace.write_lock(&image.name, new)?;
        }
        reports.push(Report {
            image: image.name.clone(),
            path: lock_path(&image.name),
            written,
            moved: moves(old, new),
            changes: changes(old, new),
            rebuilt: new.packages.keys().filter(|id| !old.packages.contains_key(*id)).cloned().collect(),
            packages: new.packages.len(),
        });
    }
    Ok(reports)
}

fn loosen(old: &Lock, options: &Options<'_>) -> (Lock, Upgrade) {
    let (mut pins, mut upgrade) = (old.clone(), Upgrade::default());
    let no_flag = !options.debs && !options.recipes;
    if options.names.is_empty() {
        upgrade.all_debs = options.debs || no_flag;
        if upgrade.all_debs {
            pins.bases.clear();
        }
        if options.recipes || no_flag {
            (pins.kit, pins.recipes) = Default::default();
        }
        if no_flag {
            (pins.packages, pins.found, pins.checkouts, pins.wheel_sets) = Default::default();
        }
    }
    for name in options.names {
        let packages: Vec<_> =
            old.packages.values().map(|package| &package.inputs).filter(|inputs| *inputs.name == **name).collect();
        // A name that several have, such as libjpeg-turbo, means the package, and else the wheel.
        let is_wheel = old.wheels().any(|wheel| wheel.name == pypi_project(name));
        if no_flag && packages.is_empty() && is_wheel {
            upgrade.wheels.insert(pypi_project(name));
        } else if options.debs || no_flag && packages.is_empty() {
            upgrade.debs.insert(name.clone());
        }
        if options.recipes || no_flag {
            pins.recipes.remove(name.as_str());
        }
        for inputs in packages.into_iter().filter(|_| no_flag) {
            upgrade.packages.insert(inputs.name.clone());
            let owner = Owner::Package(&inputs.name, &inputs.version).to_string();
            pins.found.remove(&owner);
            pins.checkouts.remove(&owner);
        }
    }
    (pins, upgrade)
}
