//! The sets of security fixes, each on top of another set.

use std::collections::{BTreeMap, BTreeSet};

use super::{DebSet, Lock};
use crate::ecosystem::deb::{Closure, Deb};

/// A file of a graft, and the package under it that it takes the place of.
pub struct Fix<'a> {
    pub graft: &'a str,
    pub old: &'a Deb,
    pub new: &'a Deb,
}

impl Lock {
    /// Those that have any file.
    pub fn grafts(&self) -> impl Iterator<Item = &DebSet> {
        self.deb_sets.values().filter(|set| set.question.graft && !set.waves.is_empty())
    }

    pub(super) fn fixes(&self) -> Vec<Fix<'_>> {
        let mut fixes = Vec::new();
        for (graft, set) in self.deb_sets.iter().filter(|(_, set)| set.question.graft) {
            let under = set.question.parent.as_ref().map(|id| self.installed(id)).unwrap_or_default();
            fixes.extend(self.debs_of(set).filter_map(|new| Some(Fix { graft, old: under.get(&*new.name)?, new })));
        }
        fixes
    }

    /// The set that a graft is on, or else the set itself.
    pub fn ungrafted<'a>(&'a self, id: &'a String) -> &'a String {
        self.chain(id).find(|(_, set)| !set.question.graft).map_or(id, |(id, _)| id)
    }

    /// What a package's stage has for the names in its `apt.embed`. Such a name often only depends on the `-dev` packages
    /// that have the code, so those count too, unless they are the toolchain's.
    pub fn embedded(&self, id: &String, names: &BTreeSet<String>) -> BTreeMap<&str, &Deb> {
        let (installed, mut embedded) = (self.installed(id), BTreeMap::new());
        let Some(set) = self.deb_sets.get(self.ungrafted(id)).filter(|_| !names.is_empty()) else { return embedded };
        let own: BTreeSet<&str> =
            self.debs_of(set).map(|deb| &*deb.name).filter(|name| name.ends_with("-dev")).collect();
        let closure = Closure::new(&Vec::from_iter(installed.values().copied()), set.question.system.platform);
        let edges = Vec::from_iter(closure.dependencies().filter(|(_, to)| own.contains(&*to.name)));

        let is_named = |deb: &&Deb| deb.provided().chain([&*deb.name]).any(|name| names.contains(name));
        let mut next = Vec::from_iter(installed.values().copied().filter(is_named));
        while let Some(deb) = next.pop() {
            if embedded.insert(&*deb.name, deb).is_none() {
                next.extend(edges.iter().filter(|(from, _)| from.name == deb.name).map(|(_, to)| installed[&*to.name]));
            }
        }
        embedded
    }
}
