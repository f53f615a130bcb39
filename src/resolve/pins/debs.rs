//! Pins the sets of `.deb` files.

use super::{Pinner, grafts};
use crate::ecosystem::deb::{Deb, Problem};
use crate::lockfile::{DebQuestion, DebSet, Lock, shared_stage};
use crate::resolve::advice::{Indexes, Table, advise};
use crate::resolve::expand::AskedDebs;
use crate::resolve::{Locked, Upgrade};
use crate::types::digest::Digest;
use crate::types::error::{Result, Status};

/// Its parent has been answered.
pub(super) fn pin(
    Locked { lock, held, .. }: &mut Locked,
    asked: &AskedDebs,
    all: &[AskedDebs],
    pinner: &mut Pinner<'_>,
) -> Result<()> {
    let debs = match kept(lock, asked, pinner) {
        _ if asked.question.image().is_some() => Vec::new(),
        Some(debs) => debs,
        None if asked.question.graft => {
            let grafted = grafts::solve(lock, asked, all, pinner)?;
            held.extend(grafted.held.into_iter().map(|(fix, reasons)| ((fix.name, fix.version), reasons)));
            grafted.waves
        }
        None => solve(lock, asked, pinner)?,
    };
    let mut waves = Vec::new();
    for wave in debs {
        waves.push(wave.into_iter().filter_map(|deb| record(lock, deb, pinner.old)).collect());
    }
    let checksum = Some(lock.checksum(&asked.question, &waves));
    lock.deb_sets.insert(asked.id.clone(), DebSet { question: asked.question.clone(), waves, checksum });
    Ok(())
}

/// The old lock's answer to the same question, if it still pins all of it.
fn kept(lock: &Lock, asked: &AskedDebs, Pinner { old, upgrade, .. }: &Pinner<'_>) -> Option<Vec<Vec<Deb>>> {
    let set = old.deb_sets.get(&asked.id)?;
    let wants_fixes = asked.question.graft && upgrade.security;
    if wants_fixes || set.checksum != Some(lock.checksum(&asked.question, &set.waves)) {
        return None;
    }
    let deb = |digest: &Digest| old.debs.get(digest).filter(|deb| !upgrade.debs.has(&deb.name)).cloned();
    set.waves.iter().map(|wave| wave.iter().map(deb).collect()).collect()
}

fn solve(lock: &Lock, asked: &AskedDebs, pinner: &mut Pinner<'_>) -> Result<Vec<Vec<Deb>>> {
    let DebQuestion { system, parent, requests, .. } = &asked.question;
    let installed = parent.iter().flat_map(|id| lock.installed(id).into_values()).collect();
    let problem = problem(asked, installed, pinner.old, pinner.upgrade);
    pinner.source.debs(asked.sources(), &problem).map_err(|mut error| {
        let Some((origin, stage)) = &asked.blame else { return error };
        let indexes = Indexes { system: system.clone(), keys: asked.keys.clone() };
        // Only an unknown name is invalid. A vendor's repository may have one that the distribution lacks.
        if error.report().status == Status::Invalid && asked.repositories.is_empty() {
            for name in requests.iter().filter_map(|request| request.split(' ').next()) {
                error = advise(error, name, Table::Apt, &indexes.tables(name, pinner.catalog, pinner.source));
            }
        }
        error.at(origin.place(format!("while solving {stage}")))
    })
}

pub(super) fn problem<'a>(
    asked: &'a AskedDebs,
    installed: Vec<&'a Deb>,
    old: &'a Lock,
    upgrade: &'a Upgrade,
) -> Problem<'a> {
    Problem {
        platform: asked.question.system.platform,
        requests: &asked.question.requests,
        installed,
        pinned: if upgrade.debs.is_all() { Vec::new() } else { preferred(old, asked) },
        newest: upgrade.debs.listed(),
        cuda: asked.flavour,
    }
}

/// The old lock's files for this suite and platform: first those that this very stage had.
fn preferred<'a>(old: &'a Lock, asked: &AskedDebs) -> Vec<&'a Deb> {
    let system = &asked.question.system;
    let own =
        Vec::from_iter(old.sets(&asked.user).into_iter().flat_map(|sets| old.chain(&sets.debs)).map(|(id, _)| id));
    let mut sets: Vec<(&String, &DebSet)> = old.deb_sets.iter().collect();
    sets.retain(|(_, set)| set.question.system.is_like(system) && (asked.question.graft || !set.question.graft));
    sets.sort_by_key(|(id, _)| match shared_stage(&asked.id) {
        Some(stage) => shared_stage(id) != Some(stage),
        None => shared_stage(id).is_some() || !own.contains(id),
    });
    sets.into_iter().flat_map(|(_, set)| old.debs_of(set)).collect()
}

/// One file can be in two of a distribution's indexes. The older record stays, since other sets may rest on it.
fn record(lock: &mut Lock, deb: Deb, old: &Lock) -> Option<Digest> {
    let digest = deb.sha256?;
    let before = old.debs.get(&digest).filter(|before| before.snapshot.and(deb.snapshot).is_some());
    lock.debs.entry(digest).or_insert_with(|| before.cloned().unwrap_or(deb));
    Some(digest)
}
