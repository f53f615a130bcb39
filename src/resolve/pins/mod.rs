//! Answers the stages' questions: from the old lock where it can, and else from a [`PackageSource`].

mod bases;
mod ceiling;
mod conda;
mod copies;
mod debs;
mod grafts;
mod source_packages;
mod sources;
mod wheels;

pub(super) use self::bases::bases;
use super::expand::Questions;
use super::{Locked, PackageSource, Upgrade};
use crate::lockfile::{CondaSet, DebSet, Lock};
use crate::manifest::catalog::Catalog;
use crate::types::error::Result;

/// What every answer is made from.
pub(super) struct Pinner<'a> {
    pub old: &'a Lock,
    pub upgrade: &'a Upgrade,
    pub catalog: &'a Catalog<'a>,
    pub source: &'a mut dyn PackageSource,
}

/// Enters what takes no answer, and the open questions. Should an answer be missing, this much tells why.
pub(super) fn leave_open(locked: &mut Locked, questions: &Questions, old: &Lock, upgrade: &Upgrade) {
    for (owner, list) in locked.environments.values().flat_map(|environment| environment.sources()) {
        list.iter().for_each(|source| sources::keep(&mut locked.lock, &owner, source, old, upgrade));
    }
    for asked in &questions.debs {
        let set = DebSet { question: asked.question.clone(), waves: Vec::new(), checksum: None };
        locked.lock.deb_sets.insert(asked.id.clone(), set);
    }
    for asked in &questions.conda {
        locked.lock.conda_sets.insert(CondaSet::id(&asked.question), CondaSet::open(asked.question.clone()));
    }
    for asked in &questions.wheels {
        if let Some(sets) = locked.lock.sets_mut(&asked.user) {
            sets.wheels = Some(String::new());
        }
    }
}

pub(super) fn answer(locked: &mut Locked, questions: &Questions, mut pinner: Pinner<'_>) -> Result<()> {
    for (owner, list) in locked.environments.values().flat_map(|environment| environment.sources()) {
        for source in list {
            locked.warnings.extend(sources::pin(&mut locked.lock, &owner, source, list, &mut pinner)?);
        }
    }
    for asked in &questions.conda {
        let trace = &locked.environments[&(asked.variant.clone(), asked.question.platform)].trace;
        locked.warnings.extend(conda::pin(&mut locked.lock, asked, trace, &mut pinner)?);
    }
    for asked in &questions.debs {
        debs::pin(locked, asked, &questions.debs, &mut pinner)?;
    }
    if pinner.upgrade.source_packages {
        source_packages::complete(&mut locked.lock, &questions.debs, pinner.source);
    }
    for asked in &questions.wheels {
        locked.warnings.extend(wheels::pin(&mut locked.lock, asked, &mut pinner)?);
    }
    let warnings: Vec<String> = locked
        .variants()
        .flat_map(|variant| {
            [wheels::other_versions(variant), copies::in_conda(variant)]
                .concat()
                .into_iter()
                .chain(ceiling::warning(variant))
        })
        .collect();
    locked.warnings.extend(warnings);
    Ok(())
}
