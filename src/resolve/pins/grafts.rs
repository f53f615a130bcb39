//! Chooses the security fixes that go on top of a set.

use std::collections::{BTreeMap, BTreeSet};

use super::Pinner;
use super::debs::preferred;
use crate::ecosystem::deb::{self, Deb, Grafted, Problem};
use crate::lockfile::{DebQuestion, Lock};
use crate::resolve::expand::AskedDebs;
use crate::types::error::Result;

/// Every fix that the old lock has taken for any stage stays taken. Only `update` looks for newer ones.
pub(super) fn solve(lock: &Lock, asked: &AskedDebs, pinner: &mut Pinner<'_>) -> Result<Grafted> {
    let (Pinner { old, upgrade, .. }, DebQuestion { system, parent, requests: only, .. }) = (&*pinner, &asked.question);
    let (old, upgrade, parent) = (*old, *upgrade, parent.as_deref().unwrap_or_default());
    let installed = lock.installed(parent);
    let mut fixable = installed.clone();
    fixable.retain(|_, deb| !deb.is_third_party() && (only.is_empty() || deb.is_among(only)));

    let taken = old.grafts().filter(|set| set.question.system.is_like(system)).flat_map(|set| old.debs_of(set));
    let mut fixes = BTreeMap::new();
    taken.for_each(|fix| offer(&mut fixes, &fixable, fix.clone()));
    if fixes.is_empty() && upgrade.security.is_empty() {
        return Ok(Grafted::default());
    }
    let index = pinner.source.index(asked.sources(), system.platform)?;
    for name in fixable.keys() {
        if upgrade.security.has(name) || upgrade.debs.has(name) && fixes.contains_key(*name) {
            index.fixes(name).into_iter().for_each(|fix| offer(&mut fixes, &fixable, fix));
        }
    }

    // What is installed stays so. But a request for a version has to be made again.
    let under = lock.chain(parent).flat_map(|(_, set)| &set.question.requests);
    let problem = Problem {
        platform: system.platform,
        requests: &under.filter(|request| request.contains('(')).cloned().collect(),
        installed: installed.into_values().collect(),
        pinned: preferred(old, asked),
        newest: &BTreeSet::new(),
        cuda: None,
    };
    Ok(deb::graft(&index, &problem, &Vec::from_iter(fixes.into_values())))
}

/// Keeps the newest fix of each package, if that is newer than what is installed.
fn offer(fixes: &mut BTreeMap<String, Deb>, installed: &BTreeMap<&str, &Deb>, fix: Deb) {
    if fixes.get(&fix.name).or(installed.get(&*fix.name).copied()).is_some_and(|other| fix.is_newer_than(other)) {
        fixes.insert(fix.name.clone(), fix);
    }
}
