//! Pins sources: files by their digests, and git repositories by their commits.

use std::path::Path;

use super::Pinner;
use crate::lockfile::{self, Checkout, Lock, Owner};
use crate::resolve::Upgrade;
use crate::resolve::environment::{Revision, Source, SourceKind};
use crate::types::digest::Digest;
use crate::types::error::Result;
use crate::types::location::Location;
use crate::types::remote::Commit;

fn add_file(lock: &mut Lock, owner: &Owner, urls: &[Location], sha256: Digest, found: bool) {
    lock.sources.entry(owner.clone()).or_default().insert(lockfile::Source { urls: urls.to_vec(), sha256, found });
}

/// Enters a source if its manifest or the old lock pins it.
pub(super) fn keep(lock: &mut Lock, owner: &Owner, source: &Source, old: &Lock, upgrade: &Upgrade) {
    match &source.what {
        SourceKind::File { urls, sha256: Some(declared), .. } => add_file(lock, owner, urls, *declared, false),
        SourceKind::Conda(_) | SourceKind::Folder(_) => {}
        _ if upgrade.has_sources_of(owner) => {}
        SourceKind::File { urls, .. } => {
            if let Some(sha256) = old.found(owner, urls) {
                add_file(lock, owner, urls, sha256, true);
            }
        }
        SourceKind::Git(revision) => {
            let known = old.checkouts.get(owner).and_then(|all| all.get_key_value(&revision.id()));
            if let Some((id, checkouts)) = known.filter(|(_, checkouts)| !checkouts.is_empty()) {
                lock.checkouts.entry(owner.clone()).or_default().insert(id.clone(), checkouts.clone());
            }
        }
    }
}

/// Enters a source that [`keep`] could not. `all` are those of its owner. Returns a warning, if there is one.
pub(super) fn pin(
    lock: &mut Lock,
    owner: &Owner,
    source: &Source,
    all: &[Source],
    pinner: &mut Pinner<'_>,
) -> Result<Option<String>> {
    match &source.what {
        SourceKind::File { sha256: Some(_), .. } | SourceKind::Conda(_) | SourceKind::Folder(_) => {}
        SourceKind::File { urls, .. } if let Some(sha256) = lock.found(owner, urls) => {
            add_file(lock, owner, urls, sha256, true);
        }
        SourceKind::File { urls, .. } => {
            let pin = pinner.source.pin(urls);
            let mut pin = pin.map_err(|error| error.at(source.origin.place("it has no sha256 yet")))?;
            add_file(lock, owner, urls, pin.sha256, true);
            let is_filled = |path: &str| {
                let folder = path.parse().map(|path| source.dest.join(&path));
                folder.is_ok_and(|folder| all.iter().any(|other| Path::new(&*other.dest).starts_with(&*folder)))
            };
            pin.empty_submodules.retain(|path| !is_filled(path));
            return Ok(pin.warning().map(|warning| format!("{}: {warning}", source.origin)));
        }
        SourceKind::Git(revision) if lock.checkouts.get(owner).is_some_and(|all| all.contains_key(&revision.id())) => {}
        SourceKind::Git(revision) => {
            let before = if pinner.upgrade.has_sources_of(owner) { None } else { commit(pinner.old, owner, revision) };
            let wanted = before.or_else(|| commit(lock, owner, revision)).map_or(&*revision.name, |commit| commit);
            let checkouts = pinner.source.checkouts(&revision.remote, wanted, revision.extent);
            let checkouts = checkouts.map_err(|error| error.at(source.origin.place("")))?;
            lock.checkouts.entry(owner.clone()).or_default().insert(revision.id(), checkouts);
        }
    }
    Ok(None)
}

/// A git source keeps its commit for as long as it keeps its owner's version, its URL and its `rev`.
fn commit<'a>(lock: &'a Lock, owner: &Owner, revision: &Revision) -> Option<&'a Commit> {
    let mut all = lock.checkouts.get(owner)?.iter();
    let (_, checkouts) = all.find(|(id, _)| id.split(' ').take(2).eq([&*revision.remote, &revision.name]))?;
    match checkouts.first() {
        Some(Checkout { location: Location::Git(_, commit), .. }) => Some(commit),
        _ => None,
    }
}
