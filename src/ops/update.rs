//! `update`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::lock;
use super::security::{self, Pin};
use crate::build::GlobalContext;
use crate::derivation::{self, Stage, Stages};
use crate::host::workspace::lock_path;
use crate::lockfile::{Lock, Move, User, moves};
use crate::manifest::image::Image;
use crate::plan::explain;
use crate::resolve::{Locked, Names, Upgrade};
use crate::types::error::{Error, Result};
use crate::types::location::pypi_project;
use crate::types::name::Name;
use crate::types::platform::Platform;

/// With neither names nor flags, everything moves.
pub struct Options<'a> {
    pub names: &'a [String],
    pub debs: bool,
    pub recipes: bool,
    pub security: bool,
    pub dry_run: bool,
}

impl Options<'_> {
    fn has_no_flag(&self) -> bool {
        !self.debs && !self.recipes && !self.security
    }
}

#[derive(Serialize)]
pub struct Report {
    pub image: Name,
    pub path: String,
    pub written: bool,
    pub moved: Vec<Move>,
    /// Why each package is rebuilt, and what else changes.
    pub changes: Vec<String>,
    /// The packages that must be built again, each as `NAME-KEY`.
    pub rebuilt: Vec<String>,
    pub packages: usize,
    /// The security fixes that cannot be installed.
    pub held: Vec<Pin>,
    /// The pins for which this update can know of no fix.
    pub unwatched: Vec<Pin>,
}

pub fn update(gctx: &GlobalContext<'_>, images: &[Image], options: &Options<'_>) -> Result<Vec<Report>> {
    let _claim = gctx.workspace.claim(gctx.progress);
    let locks = images.iter().map(|image| Ok(lock::read(gctx.workspace, &image.name)?.unwrap_or_default()));
    let locks: Vec<Lock> = locks.collect::<Result<_>>()?;
    check_names(&locks, options)?;

    // Nothing is written until every image has worked.
    let mut updated = Vec::new();
    for (image, old) in images.iter().zip(locks) {
        updated.push(update_one(gctx, image, old, options)?);
    }
    for (report, lock) in updated.iter().filter(|(report, _)| report.written) {
        gctx.workspace.write_lock(&report.image, lock)?;
    }
    Ok(updated.into_iter().map(|(report, _)| report).collect())
}

fn update_one(gctx: &GlobalContext<'_>, image: &Image, mut old: Lock, options: &Options<'_>) -> Result<(Report, Lock)> {
    let (was_format_1, upgrade) = (old.is_format_1(), upgrade(&old, options));
    // What is rebuilt is measured against what `lock` alone would give.
    let before =
        if old.variants.is_empty() { None } else { lock::resolve(gctx, image, &mut old, &Upgrade::default()).ok() };
    let new = lock::pin(gctx, image, &mut old, &upgrade)?;
    let (before, after) = (before.as_ref().map(stages).transpose()?.unwrap_or_default(), stages(&new)?);

    let why = |User { variant, platform, package }: &User| {
        let (place, stage) = ((variant, *platform), Stage::Package(package.clone()?));
        let (a, b) = (before.get(&place)?, after.get(&place)?);
        explain((a, a.get(&stage)?), (b, b.get(&stage)?), &[])
    };
    let mut changes = Vec::from_iter(was_format_1.then(|| lock::MIGRATED.to_owned()));
    changes.extend(lock::differences(&old, &new.lock, why));
    let builds = builds(&after);
    let report = Report {
        image: image.name.clone(),
        path: lock_path(&image.name),
        written: !changes.is_empty() && !options.dry_run,
        moved: moves(&old, &new.lock),
        changes,
        rebuilt: builds.difference(&self::builds(&before)).cloned().collect(),
        packages: builds.len(),
        held: security::held(&new),
        unwatched: match options.names {
            [] if options.security => security::beyond_the_archive(&new),
            [] if options.has_no_flag() => security::sources(&new),
            _ => Vec::new(),
        },
    };
    drop(after);
    Ok((report, new.lock))
}

type Variants<'a> = BTreeMap<(&'a Name, Platform), Stages<'a>>;

fn stages(locked: &Locked) -> Result<Variants<'_>> {
    let options = derivation::Options { from_cache: true, ..Default::default() };
    locked.variants().map(|variant| Ok(((variant.name, variant.platform), Stages::derive(variant, options)?))).collect()
}

/// Variants share a package's build where its key is the same.
fn builds(variants: &Variants<'_>) -> BTreeSet<String> {
    let mut builds = BTreeSet::new();
    for stages in variants.values() {
        for name in stages.variant.environment.packages.keys() {
            builds.insert(format!("{name}-{}", stages.key(&Stage::Package(name.clone())).short()));
        }
    }
    builds
}

fn check_names(locks: &[Lock], options: &Options<'_>) -> Result<()> {
    if let (true, [name, ..]) = (options.security, options.names) {
        return Err(Error::invalid(format!("there is no image `{name}`, and --security takes all fixes or none"))
            .help("leave the name out"));
    }
    let packages = locks.iter().flat_map(Lock::packages).map(|(name, _)| ("package", &**name));
    let pinned = packages.chain(locks.iter().flat_map(Lock::solved).map(|(kind, name, _)| (kind, name)));
    let (words, wanted) = match (options.debs, options.recipes) {
        (true, false) => (".deb", Some("deb")),
        (false, true) => ("package", Some("package")),
        _ => ("package, wheel, conda package or .deb", None),
    };
    let known: BTreeSet<&str> =
        pinned.filter(|(kind, _)| wanted.is_none_or(|wanted| wanted == *kind)).map(|(_, name)| name).collect();
    let is_compiler = |name: &str| wanted.is_none() && locks.iter().any(|lock| lock.compilers_called(name).count() > 0);
    let is_known =
        |name: &&String| known.contains(name.as_str()) || known.contains(&*pypi_project(name)) || is_compiler(name);
    let Some(name) = options.names.iter().find(|name| !is_known(name)) else { return Ok(()) };

    let error = Error::invalid(format!("no {words} named `{name}` is pinned"));
    Err(match locks.iter().flat_map(Lock::all_variants).find_map(|(.., pins)| pins.providers.get(name.as_str())) {
        Some(provider) => error.help(format!("name its provider: {provider}")),
        None => error.suggest(name, known),
    })
}

fn upgrade(old: &Lock, options: &Options<'_>) -> Upgrade {
    let no_flag = options.has_no_flag();
    let all_if = |wanted: bool| if wanted && options.names.is_empty() { Names::All } else { Names::default() };
    let mut upgrade = Upgrade {
        packages: all_if(no_flag),
        recipes: all_if(options.recipes || no_flag),
        debs: all_if(options.debs || no_flag),
        wheels: all_if(no_flag),
        conda: all_if(no_flag),
        // No solver moves what a base image has installed.
        security: options.security || all_if(options.debs || no_flag).is_all() && !old.bases.is_empty(),
        source_packages: true,
    };
    let solved = old.solved();
    for name in options.names {
        // A name that several have, such as libjpeg-turbo, means the package, else the wheel, else the conda package.
        let is_package = old.packages().any(|(package, _)| **package == **name);
        let is_wheel = solved.iter().any(|&(kind, wheel, _)| kind == "wheel" && wheel == pypi_project(name));
        let compilers: Vec<&str> = old.compilers_called(name).collect();
        if no_flag && is_package {
            upgrade.packages.insert(name);
        } else if no_flag && is_wheel {
            upgrade.wheels.insert(pypi_project(name));
        } else if no_flag && !compilers.is_empty() {
            compilers.into_iter().for_each(|package| upgrade.conda.insert(package));
        } else if no_flag && solved.iter().any(|&(kind, other, _)| kind == "conda" && other == name) {
            upgrade.conda.insert(name);
        } else if no_flag || options.debs {
            upgrade.debs.insert(name);
        }
        if options.recipes || no_flag {
            upgrade.recipes.insert(name);
        }
    }
    upgrade
}
