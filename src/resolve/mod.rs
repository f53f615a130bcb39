//! From the manifests and the old lock to the new lock.
//!
//! 1. [`versions`] chooses each variant's packages.
//! 2. [`expand`] makes their recipes concrete, and so learns which questions the stages have.
//! 3. [`pins`] answers those: from the old lock where it can, and else from a [`PackageSource`].
//!
//! A lock is fresh exactly when these steps give it back without asking anybody.

mod advice;
mod conda_environment;
pub mod environment;
mod expand;
mod pins;
mod source;
pub mod trace;
mod upgrade;
mod variant;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

pub use self::advice::Table;
pub use self::conda_environment::CondaEnvironment;
use self::environment::Environment;
use self::expand::Questions;
use self::pins::Pinner;
#[cfg(any(test, fuzzing))]
pub use self::source::Invented;
use self::source::Offline;
pub use self::source::{PackageSource, Pin};
pub use self::upgrade::{Names, Upgrade};
pub use self::variant::{Content, LockedVariant, PinnedSource};
use self::versions::{Resolution, Target};
use crate::lockfile::{Lock, User, changes, differing_tables};
use crate::manifest::catalog::{Catalog, Tree};
use crate::manifest::image::Image;
use crate::manifest::tools::TOOLS;
use crate::types::error::Result;
use crate::types::name::Name;
use crate::types::platform::Platform;

/// An image with all of its pins.
pub struct Locked {
    pub lock: Lock,
    environments: BTreeMap<(Name, Platform), Environment>,
    pub warnings: BTreeSet<String>,
    /// The built-in recipes that the lock keeps, and that this envgen has otherwise.
    pub mended: BTreeSet<Name>,
    /// The security fixes that were wanted and cannot be installed, by name and version, with the reasons.
    pub held: BTreeMap<(String, String), Vec<String>>,
}

impl Locked {
    pub fn variants(&self) -> impl Iterator<Item = LockedVariant<'_>> {
        self.environments.iter().map(|((name, platform), environment)| LockedVariant {
            lock: &self.lock,
            name,
            platform: *platform,
            environment,
        })
    }
}

/// Keeps every pin of `old` that still fits, unless `upgrade` names it. An `old` of format 1 is migrated on the way.
pub fn lock(
    image: &Image,
    tree: &dyn Tree,
    old: &mut Lock,
    upgrade: &Upgrade,
    source: &mut dyn PackageSource,
) -> Result<Locked> {
    let mut pass = |old: &mut Lock, upgrade: &Upgrade, has_grafts: bool| -> Result<Locked> {
        let catalog = upgrade.catalog(tree, old);
        let (mut locked, questions) = ask(image, &catalog, old, upgrade, source, Questions::with_grafts(has_grafts))?;
        pins::answer(&mut locked, &questions, Pinner { old, upgrade, catalog: &catalog, source })?;
        Ok(locked)
    };
    let has_grafts = upgrade.has_grafts(old);
    let mut locked = pass(old, upgrade, has_grafts)?;
    // A lock without a fix has no trace of grafts. The sets on top of them have other IDs then, and the same files.
    if has_grafts && locked.lock.grafts().next().is_none() {
        let Locked { lock, environments, .. } = pass(&mut locked.lock, &Upgrade::default(), false)?;
        (locked.lock, locked.environments) = (lock, environments);
    }
    Ok(locked)
}

pub struct Verdict {
    /// Why the lock is stale. A fresh one has no reason.
    pub reasons: Vec<String>,
    /// `None` if a pin is missing.
    pub locked: Option<Locked>,
}

/// What [`lock`] would change, as far as that shows without a network.
pub fn check(image: &Image, tree: &dyn Tree, old: &mut Lock) -> Result<Verdict> {
    let (upgrade, mut offline) = (Upgrade::default(), Offline::default());
    let (catalog, questions) = (upgrade.catalog(tree, old), Questions::with_grafts(upgrade.has_grafts(old)));
    let (mut locked, questions) = match ask(image, &catalog, old, &upgrade, &mut offline, questions) {
        Ok(asked) => asked,
        Err(error) => return offline.missing.map(|pin| Verdict { reasons: vec![pin], locked: None }).ok_or(error),
    };
    let pinner = Pinner { old, upgrade: &upgrade, catalog: &catalog, source: &mut offline };
    let missing = match pins::answer(&mut locked, &questions, pinner) {
        Ok(()) if locked.lock == *old => return Ok(Verdict { reasons: Vec::new(), locked: Some(locked) }),
        Ok(()) => None,
        Err(error) => Some(offline.missing.ok_or(error)?),
    };
    let mut reasons = changes(old, &locked.lock, |_| None);
    if reasons.is_empty() {
        reasons.extend(missing.clone().or_else(|| differing_tables(old, &locked.lock)));
    }
    Ok(Verdict { reasons, locked: missing.is_none().then_some(locked) })
}

/// The first two steps. Only the base images are pinned yet, since they decide which recipes can be chosen.
fn ask(
    image: &Image,
    catalog: &Catalog<'_>,
    old: &mut Lock,
    upgrade: &Upgrade,
    source: &mut dyn PackageSource,
    mut questions: Questions,
) -> Result<(Locked, Questions)> {
    let bases = pins::bases(image, old, upgrade, source)?;
    let elsewhere = upgrade.versions_in_use(old);
    let mut resolved = Vec::new();
    for (name, variant) in &image.variants {
        for &platform in &variant.platforms {
            let mut target = Target::new(name, variant, platform, catalog, &bases)?;
            advice::check_packages(&target, source)?;
            let preferences = upgrade.preferences(old, &target, elsewhere.clone());
            let resolution = versions::choose(&mut target, &preferences, old, source)?;
            resolved.push((target, resolution));
        }
    }

    let mut lock = Lock::default();
    lock.seed = if upgrade.recipes.is_all() { None } else { old.seed.clone() }.or_else(|| Some(TOOLS.seed.clone()));
    lock.bases = bases.clone();
    let (environments, mended, held) = Default::default();
    let mut locked = Locked { lock, environments, warnings: unused_options(&resolved), mended, held };
    for (target, resolution) in &resolved {
        for recipe in resolution.nodes.values().map(|node| &node.recipe).filter(|recipe| recipe.built_in) {
            locked.lock.recipes.entry(recipe.name.clone()).or_insert_with(|| recipe.folder.clone());
            if catalog.has_newer(recipe) {
                locked.mended.insert(recipe.name.clone());
            }
        }
        let environment = expand::environment(target, resolution, &mut questions)?;
        locked.warnings.extend(environment.trace.warnings.iter().cloned());
        locked.lock.variants.entry(target.name.clone()).or_default().insert(target.platform, environment.pins());
        locked.environments.insert((target.name.clone(), target.platform), environment);
    }
    pins::leave_open(&mut locked, &questions, old, upgrade);
    if old.is_format_1() {
        migrate(old, &locked.lock, &questions);
    }
    Ok((locked, questions))
}

fn migrate(old: &mut Lock, asked: &Lock, questions: &Questions) {
    // Format 1 did not note which CUDA a set was for. So such a set holds only while its variant keeps its versions.
    let keeps_versions = |User { variant, platform, .. }: &User| {
        let [before, after] = [&*old, asked].map(|lock| {
            let packages = lock.variant(variant, *platform).into_iter().flat_map(|pins| &pins.packages);
            packages.map(|(name, package)| (name, &package.version))
        });
        before.eq(after)
    };
    let holding = questions.debs.iter().filter(|asked| asked.flavour.is_none() || keeps_versions(&asked.user));
    let repositories = holding.map(|asked| (&asked.id, &asked.repositories)).collect();
    let python: Vec<_> =
        questions.wheels.iter().map(|asked| (asked.user.clone(), asked.requirements.clone())).collect();
    old.migrate(asked, &repositories, &python);
}

fn unused_options(resolved: &[(Target<'_>, Resolution)]) -> BTreeSet<String> {
    let nodes = || resolved.iter().flat_map(|(_, resolution)| resolution.nodes.values());
    let mut warnings = BTreeSet::new();
    for (target, _) in resolved {
        for name in target.variant.options.keys() {
            if !nodes().any(|node| node.options.contains_key(name)) {
                let origin = target.variant.origin.key("options").key(name);
                warnings.insert(format!("{origin}: no package has the option `{name}`"));
            }
        }
    }
    warnings
}
