//! Finds declared digests that may have been forgotten in a bump.
//!
//! The cache knows files only by digest, so it would supply the old source under the new version's name.

use std::collections::{BTreeMap, BTreeSet};

use super::{Download, Lock, Owner};
use crate::types::digest::Digest;
use crate::types::location::Location;
use crate::types::name::Name;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Use<'a> {
    owner: Owner<'a>,
    urls: &'a [Location],
}

/// A digest can have been copied only between the versions of one package, or within the image (`None`).
fn uses(lock: &Lock) -> BTreeMap<(Option<&Name>, Digest), BTreeSet<Use<'_>>> {
    let mut uses: BTreeMap<_, BTreeSet<Use<'_>>> = BTreeMap::new();
    for (owner, source) in lock.sources() {
        let package = if let Owner::Package(name, _) = owner { Some(name) } else { None };
        uses.entry((package, source.sha256)).or_default().insert(Use { owner, urls: &source.urls });
    }
    uses
}

/// The sources to download and check, though their digests are declared.
pub fn suspects(old: &Lock, new: &Lock) -> Vec<Download> {
    let (earlier, none) = (uses(old), BTreeSet::new());
    let mut downloads = Vec::new();
    for (key, after) in uses(new) {
        let before = earlier.get(&key).unwrap_or(&none);
        for &Use { owner, urls } in after.difference(before) {
            let found = new.found.get(&owner.to_string());
            let just_found = found.is_some_and(|found| urls.iter().any(|url| found.contains_key(url)));
            let shared = !before.is_empty() || after.iter().any(|other| other.owner < owner && other.urls != urls);
            let only_other_mirrors = before.iter().filter(|then| then.owner == owner).any(|then| {
                then.urls.first().is_some_and(|first| urls.contains(first))
                    || urls.iter().all(|url| then.urls.contains(url))
            });
            if shared && !just_found && !only_other_mirrors {
                // An old address would only confirm the old bytes.
                let is_new = |url: &&Location| before.iter().all(|then| !then.urls.contains(url));
                let added: Vec<Location> = urls.iter().filter(is_new).cloned().collect();
                let locations = if added.is_empty() { urls.to_vec() } else { added };
                downloads.push(Download { sha256: key.1, locations, snapshot: None });
            }
        }
    }
    downloads
}
