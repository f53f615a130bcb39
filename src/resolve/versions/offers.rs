//! The versions that a recipe's ranges have: those of a package on conda-forge.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Preferences, Resolution, Target, resolve};
use crate::ecosystem::conda::Package;
use crate::lockfile::Lock;
use crate::manifest::recipe::{Recipe, Release};
use crate::resolve::PackageSource;
use crate::types::error::Result;
use crate::types::version::{Version, VersionReq};

/// One version of a recipe.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub version: Version,
    pub release: Rc<Release>,
    /// For one of a range, the files on conda-forge that have this version.
    pub builds: Vec<Package>,
}

#[derive(Default)]
pub struct Offers {
    files: BTreeMap<String, Vec<Package>>,
    /// The names that a search has wanted the files of.
    consulted: RefCell<BTreeSet<String>>,
}

impl Candidate {
    pub fn listed(version: &Version, release: &Rc<Release>) -> Self {
        Self { version: version.clone(), release: release.clone(), builds: Vec::new() }
    }

    pub fn is_preferred(&self) -> bool {
        self.release.preferred != Some(false)
    }
}

impl Offers {
    /// From the most wanted to the least. A range is left out if none of it can be `wanted`.
    pub fn candidates(&self, recipe: &Recipe, wanted: &VersionReq) -> Vec<Candidate> {
        let mut offered: BTreeMap<Version, Candidate> = BTreeMap::new();
        for range in recipe.ranges.iter().filter(|range| range.versions.overlaps(wanted)) {
            self.consulted.borrow_mut().insert(range.package.clone());
            for file in self.files.get(&range.package).into_iter().flatten() {
                if let Ok(version) = file.version.parse()
                    && range.versions.matches(&version)
                    && !recipe.releases.contains_key(&version)
                {
                    let candidate = Candidate::listed(&version, &range.release);
                    offered.entry(version).or_insert(candidate).builds.push(file.clone());
                }
            }
        }
        let listed = recipe.releases.iter().map(|(version, release)| Candidate::listed(version, release));
        let mut candidates: Vec<Candidate> = listed.chain(offered.into_values()).collect();
        candidates.sort_by(|a, b| (b.is_preferred(), &b.version).cmp(&(a.is_preferred(), &a.version)));
        candidates
    }
}

/// Searches among the files of the old lock first, and asks the index only if that would move or add a pin.
pub fn choose(
    target: &mut Target<'_>,
    preferences: &Preferences,
    old: &Lock,
    source: &mut dyn PackageSource,
) -> Result<Resolution> {
    let own = old.variant(target.name, target.platform).into_iter().flat_map(|pins| pins.conda.values());
    for file in own.filter_map(|id| old.conda_sets.get(id)).flat_map(|set| &set.packages) {
        target.offers.files.entry(file.name.clone()).or_default().push(file.clone());
    }
    let keeps_pins = |resolution: &Resolution| {
        let mut open = resolution.nodes.iter().filter(|(_, node)| !node.recipe.ranges.is_empty());
        open.all(|(name, node)| preferences.pinned.get(name) == Some(&node.version))
    };
    let mut asked = BTreeSet::new();
    loop {
        let found = resolve(target, preferences);
        let new = &target.offers.consulted.take() - &asked;
        if new.is_empty() || asked.is_empty() && found.as_ref().is_ok_and(keeps_pins) {
            return found;
        }
        for name in new {
            let files = source.conda(target.platform, &name)?.into_iter().map(|record| record.package);
            target.offers.files.entry(name.clone()).or_default().extend(files);
            asked.insert(name);
        }
    }
}
