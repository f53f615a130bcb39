//! Which security fixes a lock lacks, and for which of its pins nobody can tell.

use std::collections::BTreeSet;

use serde::Serialize;

use super::lock;
use crate::build::GlobalContext;
use crate::lockfile::{Owner, PinnedFile, moves};
use crate::manifest::image::Image;
use crate::resolve::environment::SourceKind;
use crate::resolve::{Locked, Upgrade};
use crate::types::error::Result;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Pin {
    pub kind: &'static str,
    pub name: String,
    pub version: Option<String>,
}

impl Pin {
    fn new(kind: &'static str, name: impl ToString, version: impl ToString) -> Self {
        Self { kind, name: name.to_string(), version: Some(version.to_string()) }
    }
}

/// The names of the `.deb` packages that have a fix which the lock lacks.
pub fn pending(gctx: &GlobalContext<'_>, image: &Image, locked: &Locked) -> Result<BTreeSet<String>> {
    let upgrade = Upgrade { security: true, ..Upgrade::default() };
    let fixed = lock::resolve(gctx, image, &mut locked.lock.clone(), &upgrade)?;
    let moved = moves(&locked.lock, &fixed.lock).into_iter().map(|moved| moved.name);
    Ok(moved.chain(fixed.held.into_keys().map(|(name, _)| name)).collect())
}

pub(super) fn held(locked: &Locked) -> Vec<Pin> {
    locked.held.keys().map(|(name, version)| Pin::new("deb", name, version)).collect()
}

/// What is built from files that no index lists. Only its recipe, or the image, knows of newer ones.
pub(super) fn sources(locked: &Locked) -> Vec<Pin> {
    let mut pins = BTreeSet::new();
    for (owner, sources) in locked.variants().flat_map(|variant| variant.environment.sources()) {
        if sources.iter().any(|source| matches!(source.what, SourceKind::File { .. } | SourceKind::Git(_))) {
            pins.extend(match &owner {
                Owner::Package(name, version) => Some(Pin::new("package", name, version)),
                Owner::Project => Some(Pin { kind: "source", name: owner.to_string(), version: None }),
                Owner::Suite(_) => None,
            });
        }
    }
    Vec::from_iter(pins)
}

/// Those, and all else that is not from the distribution.
pub(super) fn beyond_the_archive(locked: &Locked) -> Vec<Pin> {
    let mut pins = BTreeSet::from_iter(sources(locked));
    pins.extend(locked.lock.packages().map(|(name, package)| Pin::new("package", name, &package.version)));
    for file in locked.lock.all_files() {
        if !matches!(file, PinnedFile::Deb(deb) if !deb.is_third_party()) {
            pins.extend(file.package().map(|(kind, name, version)| Pin::new(kind, name, version)));
        }
    }
    pins.extend(locked.lock.bases.keys().map(|name| Pin { kind: "base", name: name.to_string(), version: None }));
    Vec::from_iter(pins)
}
