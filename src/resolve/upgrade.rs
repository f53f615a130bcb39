//! Which pins `update` wants at their newest. Other pins give way to them.

use std::collections::{BTreeMap, BTreeSet};

use super::versions::{Preferences, Target};
use crate::lockfile::{Lock, Owner};
use crate::manifest::catalog::{Catalog, Tree};
use crate::types::name::Name;
use crate::types::version::Version;

#[derive(Default)]
pub struct Upgrade {
    /// Their versions, and their sources.
    pub packages: Names,
    /// The lock's copies of built-in recipes. All of them take the seed along.
    pub recipes: Names,
    /// All of them take the base images along.
    pub debs: Names,
    pub wheels: Names,
    pub conda: Names,
    /// Whether to graft on the security fixes that are pending.
    pub security: bool,
    /// Whether to look up the source packages that the lock lacks.
    pub source_packages: bool,
}

pub enum Names {
    All,
    Only(BTreeSet<String>),
}

impl Default for Names {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

impl Names {
    pub fn insert(&mut self, name: impl Into<String>) {
        if let Self::Only(names) = self {
            names.insert(name.into());
        }
    }

    pub fn is_all(&self) -> bool {
        matches!(self, Self::All)
    }

    pub fn has(&self, name: &str) -> bool {
        self.is_all() || self.listed().contains(name)
    }

    /// With `All` there is no pin left that could hold any of them back.
    pub fn listed(&self) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        if let Self::Only(names) = self { names } else { &NONE }
    }
}

impl Upgrade {
    /// Whether the new lock may have security fixes on top.
    pub(super) fn has_grafts(&self, old: &Lock) -> bool {
        self.security || old.grafts().next().is_some()
    }

    pub(super) fn has_sources_of(&self, owner: &Owner) -> bool {
        self.packages.is_all() || owner.package().is_some_and(|name| self.packages.has(name))
    }

    pub(super) fn catalog<'a>(&self, tree: &'a dyn Tree, old: &Lock) -> Catalog<'a> {
        let mut embedded = old.recipes.clone();
        embedded.retain(|name, _| !self.recipes.has(name));
        if self.recipes.is_all() {
            return Catalog::new(tree, embedded);
        }
        let virtual_names = old.all_variants().flat_map(|(.., pins)| pins.providers.keys().cloned());
        Catalog::new(tree, embedded).keeping_virtual(virtual_names.collect())
    }

    /// The newest that any variant has of each package.
    pub(super) fn versions_in_use(&self, old: &Lock) -> BTreeMap<Name, Version> {
        let mut packages: Vec<_> = old.packages().filter(|(name, _)| !self.packages.has(name)).collect();
        packages.sort_by_key(|(_, package)| &package.version);
        packages.into_iter().map(|(name, package)| (name.clone(), package.version.clone())).collect()
    }

    pub(super) fn preferences(
        &self,
        old: &Lock,
        target: &Target<'_>,
        elsewhere: BTreeMap<Name, Version>,
    ) -> Preferences {
        let own = old.variant(target.name, target.platform);
        let pinned = own.iter().flat_map(|pins| &pins.packages).filter(|(name, _)| !self.packages.has(name));
        let mut providers = own.map(|pins| pins.providers.clone()).unwrap_or_default();
        if self.packages.is_all() {
            providers.retain(|name, _| target.variant.packages.contains_key(name));
        }
        Preferences {
            newest: self.packages.listed().iter().filter_map(|name| name.parse().ok()).collect(),
            pinned: pinned.map(|(name, package)| (name.clone(), package.version.clone())).collect(),
            providers,
            elsewhere,
        }
    }
}
