//! Chooses the security fixes that go on top of a set.

use std::collections::BTreeMap;

use super::Pinner;
use super::debs::problem;
use crate::ecosystem::deb::{self, Deb, Grafted, Problem};
use crate::lockfile::{DebQuestion, Lock};
use crate::resolve::expand::AskedDebs;
use crate::types::error::Result;

/// Every fix that the old lock has taken for any stage stays taken, until the set under it has caught up.
pub(super) fn solve(lock: &Lock, asked: &AskedDebs, all: &[AskedDebs], pinner: &mut Pinner<'_>) -> Result<Grafted> {
    let (old, upgrade, DebQuestion { system, parent, requests, .. }) = (pinner.old, pinner.upgrade, &asked.question);
    let Some(parent) = parent else { return Ok(Grafted::default()) };
    let installed = lock.installed(parent);
    let mut fixable = if requests.is_empty() { installed.clone() } else { lock.embedded(parent, requests) };
    fixable.retain(|_, deb| !deb.is_third_party());

    let taken = old.grafts().filter(|set| set.question.system.is_like(system)).flat_map(|set| old.debs_of(set));
    let mut fixes = BTreeMap::new();
    taken.for_each(|fix| offer(&mut fixes, &fixable, fix.clone()));
    if fixes.is_empty() && !upgrade.security {
        return Ok(Grafted::default());
    }
    let index = pinner.source.index(asked.sources(), system.platform)?;
    let (mut newer, mut so_far) = (BTreeMap::new(), fixable.clone());
    so_far.extend(fixes.values().map(|fix| (&*fix.name, fix)));
    for name in fixable.keys() {
        if upgrade.security || upgrade.debs.has(name) && fixes.contains_key(*name) {
            index.fixes(name).into_iter().for_each(|fix| offer(&mut newer, &so_far, fix));
        }
    }
    // One that was taken stays, should its successor be held back.
    let fixes = Vec::from_iter(fixes.into_values().chain(newer.into_values()));

    let mut above = Vec::new();
    for other in all.iter().filter(|other| other.question.parent.as_ref() == Some(&asked.id)) {
        above.push((other, pinner.source.index(other.sources(), system.platform)?));
    }
    // A set that cannot be solved in any case will say so itself.
    let solve_on = |(other, index): &(&AskedDebs, _), waves: &[Vec<Deb>]| {
        let mut under = installed.clone();
        under.extend(waves.iter().flatten().map(|deb| (&*deb.name, deb)));
        deb::solve(index, &problem(other, under.into_values().collect(), old, upgrade)).map(drop)
    };
    above.retain(|set| solve_on(set, &[]).is_ok());

    // What is installed stays so. But a request for a version has to be made again.
    let under = lock.chain(parent).flat_map(|(_, set)| &set.question.requests);
    let requests = &under.filter(|request| request.contains('(')).cloned().collect();
    let problem = Problem { requests, ..problem(asked, installed.values().copied().collect(), old, upgrade) };
    let leaves_room = |waves: &[Vec<Deb>]| above.iter().try_for_each(|set| solve_on(set, waves));
    Ok(deb::graft(&index, &problem, &fixes, leaves_room))
}

/// Keeps the newest fix of each package, if that is newer than what is installed.
fn offer(fixes: &mut BTreeMap<String, Deb>, installed: &BTreeMap<&str, &Deb>, fix: Deb) {
    if fixes.get(&fix.name).or(installed.get(&*fix.name).copied()).is_some_and(|other| fix.is_newer_than(other)) {
        fixes.insert(fix.name.clone(), fix);
    }
}
