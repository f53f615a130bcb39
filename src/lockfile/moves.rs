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

/// The base images and the recipes come before what the solvers have chosen.
pub fn moves(old: &Lock, new: &Lock) -> Vec<Move> {
    let mut pins: BTreeMap<_, [BTreeSet<String>; 2]> = BTreeMap::new();
    for (side, lock) in [old, new].into_iter().enumerate() {
        let mut add = |kind: &'static str, name: &str, version: String| {
            let order = (kind != "base", kind != "package", kind == "deb");
            pins.entry((order, kind, name.to_owned())).or_default()[side].insert(version);
        };
        for (name, platforms) in &lock.bases {
            platforms.values().for_each(|image| add("base", &name.to_string(), format!("sha256:{}", image.index)));
        }
        for (name, package) in lock.packages() {
            add("package", name, package.version.to_string());
        }
        for (kind, name, version) in lock.solved() {
            add(kind, name, version.to_owned());
        }
    }
    let moved = pins.into_iter().filter(|(_, [from, to])| from != to).map(|((_, kind, name), [from, to])| Move {
        kind,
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
