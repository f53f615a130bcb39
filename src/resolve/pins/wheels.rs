//! Pins the virtual environments of `dev` and of the packages that ask for one.

use super::{Pinner, copies};
use crate::ecosystem::python::{Interpreter, Problem, Wheel};
use crate::lockfile::{Lock, Role, WheelSet};
use crate::manifest::tools::TOOLS;
use crate::resolve::LockedVariant;
use crate::resolve::expand::AskedWheels;
use crate::types::error::{Error, Result};

/// Its deb set has been answered. Returns warnings.
pub(super) fn pin(lock: &mut Lock, asked: &AskedWheels, pinner: &mut Pinner<'_>) -> Result<Vec<String>> {
    let (interpreter, requirements) = (interpreter(lock, asked)?, asked.requirements.clone());
    let mut set = WheelSet { interpreter, requirements, wheels: Vec::new(), checksum: None };
    let id = set.id();
    if let Some(sets) = lock.sets_mut(&asked.user) {
        sets.wheels = Some(id.clone());
    }
    if !lock.wheel_sets.contains_key(&id) {
        lock.wheel_sets.insert(id.clone(), set.clone());
        let is_upgraded = |wheel: &Wheel| pinner.upgrade.wheels.has(&wheel.name);
        let kept = pinner.old.wheel_sets.get(&id).filter(|old| old.is_intact() && !old.wheels.iter().any(is_upgraded));
        set.answer(match kept {
            Some(old) => old.wheels.clone(),
            None => solve(lock, asked, &set.interpreter, pinner)?,
        });
        lock.wheel_sets.insert(id.clone(), set);
    }
    let wheels = &lock.wheel_sets[&id].wheels;
    copies::check_frameworks(asked, wheels)?;
    Ok(copies::in_wheels(asked, wheels))
}

fn interpreter(lock: &Lock, asked: &AskedWheels) -> Result<Interpreter> {
    let interpreter = |python| Interpreter { python, glibc: asked.glibc.clone(), platform: asked.user.platform };
    let pins = lock.variant(&asked.user.variant, asked.user.platform);
    let own = pins.and_then(|pins| lock.conda_sets[pins.conda.get(&Role::Python)?].get("python")?.version.parse().ok());
    if let Some(python) = own {
        return Ok(interpreter(python));
    }
    let installed = lock.installed(&asked.debs);
    let version = |name: &str| installed.get(name)?.upstream_version();
    let rough = version(&TOOLS.python.interpreter).ok_or_else(|| {
        Error::failed(format!("the stage has no .deb package `{}` with a version of Python", TOOLS.python.interpreter))
            .at(asked.origin.place(""))
            .help("set `version` under [python], or use a base that has the distribution's own Python")
    })?;
    // The package of the series, such as python3.10, has the true patch level.
    Ok(interpreter(version(&format!("python{}", rough.series(2))).unwrap_or(rough)))
}

fn solve(lock: &Lock, asked: &AskedWheels, interpreter: &Interpreter, pinner: &mut Pinner<'_>) -> Result<Vec<Wheel>> {
    let (requirements, upgrade, pip) = (&asked.requirements, &pinner.upgrade.wheels, &TOOLS.python.pip);
    // First what this very stage had. `dev` then takes what its packages were built with; a package heeds no sibling.
    let mut sets = Vec::new();
    if asked.user.package.is_none() {
        sets.extend(lock.wheel_sets.values());
    }
    let mut own = None;
    if !upgrade.is_all() {
        sets.extend(pinner.old.wheel_sets.values());
        own = pinner.old.wheel_set(pinner.old.sets(&asked.user).and_then(|sets| sets.wheels.as_ref()));
    }
    sets.retain(|set| set.requirements.index == requirements.index);
    let pinned = own.into_iter().chain(sets).flat_map(|set| &set.wheels).collect();

    let mut wheels = Vec::new();
    if !requirements.requests.is_empty() {
        let blame = |error: Error| error.at(asked.origin.place(format!("in the variant `{}`", asked.user.variant)));
        let problem = Problem { interpreter, requirements, pinned, newest: upgrade.listed() };
        wheels = pinner.source.wheels(&problem).map_err(blame)?;
    }
    if wheels.iter().all(|wheel| wheel.name != pip.name) {
        wheels.push(pip.clone());
    }
    wheels.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(wheels)
}

/// A package that was compiled against one version of a wheel may fail with another.
pub(super) fn other_versions(variant: LockedVariant<'_>) -> Vec<String> {
    let Some((_, dev)) = variant.wheels(None) else { return Vec::new() };
    let mut warnings = Vec::new();
    for package in variant.environment.packages.values() {
        let Some((_, own)) = variant.wheels(Some(&package.name)) else { continue };
        for Wheel { name, version, .. } in own.wheels.iter().filter(|wheel| package.imports.contains(&wheel.name)) {
            for other in dev.wheels.iter().filter(|other| other.name == *name && other.version != *version) {
                warnings.push(format!(
                    "{} is built with {name} {version}, and `dev` has {}: narrow its recipe's `run`",
                    package.name, other.version
                ));
            }
        }
    }
    warnings
}
