//! Which decisions a conflict rests on. Naming too many only slows the search; naming too few would lose solutions.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::walk::Proposal;
use super::{Decisions, Requirement, Target};
use crate::manifest::recipe::Release;
use crate::types::condition::Condition;
use crate::types::error::Result;
use crate::types::name::Name;

pub(super) struct Blame<'a> {
    pub target: &'a Target<'a>,
    /// For each name, those whose decisions can bring it in or set its options, in any of their versions.
    influences: OnceCell<Result<BTreeMap<Name, BTreeSet<Name>>>>,
}

impl<'a> Blame<'a> {
    pub fn new(target: &'a Target<'a>) -> Self {
        Self { target, influences: OnceCell::new() }
    }

    /// The decisions under which this requirement is made.
    pub fn requirement(&self, proposal: &Proposal, requirement: &Requirement) -> Result<Decisions> {
        let Some((by, release)) = &requirement.by else { return Ok(Decisions::new()) };
        self.condition(proposal, by, release, release.dependencies[&requirement.name].when.as_ref())
    }

    /// The decisions under which a package's condition has its present value.
    pub fn condition(
        &self,
        proposal: &Proposal,
        own: &Name,
        release: &Release,
        when: Option<&Condition>,
    ) -> Result<Decisions> {
        let mut pending = self.mentions(own, release, when)?;
        let mut names = BTreeSet::new();
        while let Some(name) = pending.pop() {
            let influences = self.influences.get_or_init(|| self.influences()).as_ref().map_err(Clone::clone)?;
            if names.insert(name.clone()) {
                pending.extend(influences.get(&name).into_iter().flatten().cloned());
            }
        }
        Ok(proposal.decided(names.iter().chain([own])))
    }

    /// The packages whose presence, version or options a condition reads.
    fn mentions(&self, own: &Name, release: &Release, when: Option<&Condition>) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        for word in when.into_iter().flat_map(Condition::words) {
            if release.options.contains_key(word) {
                names.push(own.clone());
                continue;
            }
            let package = word.rsplit_once('.').map(|(package, _)| package);
            for name in [word].into_iter().chain(package).filter_map(|name| name.parse().ok()) {
                names.extend(self.target.catalog.meanings(&name)?.iter().map(|recipe| recipe.name.clone()));
            }
        }
        Ok(names)
    }

    fn influences(&self) -> Result<BTreeMap<Name, BTreeSet<Name>>> {
        let mut influences: BTreeMap<Name, BTreeSet<Name>> = BTreeMap::new();
        let mut pending: Vec<Name> = self.target.variant.packages.keys().cloned().collect();
        let mut seen = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            for recipe in self.target.catalog.meanings(&name)? {
                influences.entry(recipe.name.clone()).or_default().insert(name.clone());
                for release in recipe.all_releases() {
                    for (asked, dependency) in &release.dependencies {
                        let entry = influences.entry(asked.clone()).or_default();
                        entry.insert(recipe.name.clone());
                        entry.extend(self.mentions(&recipe.name, release, dependency.when.as_ref())?);
                        pending.push(asked.clone());
                    }
                }
            }
        }
        Ok(influences)
    }
}

impl Proposal {
    pub(super) fn decided<'a>(&self, names: impl IntoIterator<Item = &'a Name>) -> Decisions {
        names.into_iter().filter_map(|name| Some((name.clone(), self.decisions.get(name)?.clone()))).collect()
    }
}
