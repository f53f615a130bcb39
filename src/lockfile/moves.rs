//! The versions that differ between two locks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::Lock;
use crate::types::error::list;

#[derive(Serialize)]
pub struct Move {
    pub kind: &'static str,
    pub name: String,
    pub from: Vec<String>,
    pub to: Vec<String>,
}

const KINDS: [&str; 4] = ["base", "package", "wheel", "deb"];

pub fn moves(old: &Lock, new: &Lock) -> Vec<Move> {
    let mut pins: BTreeMap<(usize, String), [BTreeSet<String>; 2]> = BTreeMap::new();
    for (side, lock) in [old, new].into_iter().enumerate() {
        let bases = lock.bases.iter().flat_map(|(name, platforms)| {
            platforms.values().map(move |image| (0, name.to_string(), format!("sha256:{}", image.index)))
        });
        let packages = lock.packages.values().map(|package| &package.inputs);
        let packages = packages.map(|inputs| (1, inputs.name.to_string(), inputs.version.to_string()));
        let wheels = lock.wheels().map(|wheel| (2, wheel.name.clone(), wheel.version.clone()));
        let debs = lock.debs.values().map(|deb| (3, deb.name.clone(), deb.version.clone()));
        for (kind, name, version) in bases.chain(packages).chain(wheels).chain(debs) {
            pins.entry((kind, name)).or_default()[side].insert(version);
        }
    }
    let moved = pins.into_iter().filter(|(_, [from, to])| from != to).map(|((kind, name), [from, to])| Move {
        kind: KINDS[kind],
        name,
        from: from.difference(&to).cloned().collect(),
        to: to.difference(&from).cloned().collect(),
    });
    moved.collect()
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
