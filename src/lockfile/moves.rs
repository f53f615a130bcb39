//! The pins that differ between two locks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::{Group, Lock, Role};
use crate::ecosystem::deb::Deb;
use crate::types::error::list;

#[derive(Serialize)]
pub struct Move {
    pub kind: &'static str,
    pub name: String,
    pub from: Vec<String>,
    pub to: Vec<String>,
}

/// Where a version counts. It can move in one place, and stay in another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place<'a> {
    Anywhere,
    Prefix(Role),
    /// Wherever this version of a `.deb` is shipped, or else its security fix.
    Shipped(&'a str),
}

type Pin<'a> = (String, Place<'a>);

/// The base images and the recipes come before what the solvers have chosen.
pub fn moves<'a>(old: &'a Lock, new: &'a Lock) -> Vec<Move> {
    // A fix that has been folded in shows as the move of the package under it.
    let mut fixable = BTreeSet::from_iter(old.fixes().into_keys().chain(new.fixes().into_keys()));
    fixable.retain(|&(name, version)| has(new, name, version));
    let mut pins: BTreeMap<_, [BTreeSet<Pin<'a>>; 2]> = BTreeMap::new();
    for (side, (lock, other)) in [(old, new), (new, old)].into_iter().enumerate() {
        let mut add = |kind: &'static str, name: &str, version: String, place: Place<'a>| {
            let order = (kind != "base", kind != "package", kind != "source", kind == "deb");
            pins.entry((order, kind, name.to_owned())).or_default()[side].insert((version, place));
        };
        for (name, platforms) in &lock.bases {
            for image in platforms.values() {
                add("base", &name.to_string(), format!("sha256:{}", image.index), Place::Anywhere);
            }
        }
        for (name, package) in lock.packages() {
            add("package", name, package.version.to_string(), Place::Anywhere);
        }
        // Those of a package that has moved go without saying.
        for owner in lock.owners().intersection(&other.owners()) {
            for download in lock.files([Group::Sources(owner)]).into_iter().filter_map(|file| file.download()) {
                add("source", &owner.to_string(), format!("sha256:{}", download.sha256), Place::Anywhere);
            }
        }
        for wheel in lock.wheel_sets.values().flat_map(|set| &set.wheels) {
            add("wheel", &wheel.name, wheel.version.clone(), Place::Anywhere);
        }
        for (role, set) in lock.conda_roles() {
            for package in set.packages.iter().chain(&set.installer) {
                add("conda", &package.name, package.version.clone(), Place::Prefix(role));
            }
        }
        let fixes = lock.fixes();
        for set in lock.deb_sets.values() {
            let is_fix = |deb: &Deb| set.question.graft && fixes.values().any(|fix| fix.sha256 == deb.sha256);
            for deb in lock.debs_of(set).filter(|deb| !is_fix(deb)) {
                add("deb", &deb.name, deb.version.clone(), Place::Anywhere);
            }
        }
        for &(name, version) in fixable.iter().filter(|(name, version)| has(lock, name, version)) {
            let shipped = fixes.get(&(name, version)).map_or(version, |fix| &fix.version);
            add("deb", name, shipped.to_owned(), Place::Shipped(version));
        }
    }
    let only_in = |a: &BTreeSet<Pin<'a>>, b: &BTreeSet<Pin<'a>>| {
        a.difference(b).map(|(version, _)| version.clone()).collect::<BTreeSet<_>>()
    };
    let moved = pins.into_iter().filter_map(|((_, kind, name), [old, new])| {
        let (from, to) = (only_in(&old, &new), only_in(&new, &old));
        (from != to).then(|| Move { kind, name, from: Vec::from_iter(from), to: Vec::from_iter(to) })
    });
    moved.collect()
}

fn has(lock: &Lock, name: &str, version: &str) -> bool {
    lock.all_debs().any(|deb| deb.name == name && deb.version == version)
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (list(&self.from), list(&self.to)) {
            (from, to) if from.is_empty() => write!(f, "{} {to} is added", self.name),
            (from, to) if to.is_empty() => write!(f, "{} {from} is removed", self.name),
            (from, to) => write!(f, "{} {from} -> {to}", self.name),
        }
    }
}
