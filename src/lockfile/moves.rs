//! The pins that differ between two locks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::grafts::Fix;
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
    /// In the graft of this ID.
    Graft(&'a str),
}

type Pin<'a> = (String, Place<'a>);

/// The base images and the recipes come before what the solvers have chosen.
pub fn moves<'a>(old: &'a Lock, new: &'a Lock) -> Vec<Move> {
    let fixes = [old.fixes(), new.fixes()];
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
        let own: BTreeSet<_> = fixes[side].iter().map(|fix| fix.new.sha256).collect();
        for set in lock.deb_sets.values() {
            for deb in lock.debs_of(set).filter(|deb| !set.question.graft || !own.contains(&deb.sha256)) {
                add("deb", &deb.name, deb.version.clone(), Place::Anywhere);
            }
        }
        // A fix that has been folded in shows as the move of the package under it.
        let [here, later] = [lock, new].map(|lock| BTreeSet::from_iter(lock.all_debs().map(Deb::id)));
        for fix in fixes.iter().flatten().filter(|fix| here.contains(&fix.old.id()) && later.contains(&fix.old.id())) {
            add("deb", &fix.old.name, in_its_place(lock, &fixes[side], fix).version.clone(), Place::Graft(fix.graft));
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

/// What a lock with these `fixes` has where the other lock, or itself, has this one. A graft is renamed with the set under it.
fn in_its_place<'a>(lock: &Lock, fixes: &[Fix<'a>], fix: &Fix<'a>) -> &'a Deb {
    let is_renamed = !lock.deb_sets.contains_key(fix.graft);
    let mut alike = fixes.iter().filter(|own| (&own.old.name, &own.old.version) == (&fix.old.name, &fix.old.version));
    alike.find(|own| own.graft == fix.graft || is_renamed).map_or(fix.old, |own| own.new)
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
