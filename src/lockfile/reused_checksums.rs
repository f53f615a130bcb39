//! Finds declared digests that may have been forgotten in a bump.
//!
//! The cache knows files only by digest, so it would supply the old source under the new version's name.

use std::collections::{BTreeMap, BTreeSet};

use super::{Download, Lock, Owner, Source};
use crate::types::digest::Digest;
use crate::types::location::Location;
use crate::types::name::Name;

type Uses<'a> = BTreeSet<(&'a Owner, &'a Source)>;

/// A digest can have been copied only between the versions of one package, or within the image (`None`).
fn uses(lock: &Lock) -> BTreeMap<(Option<&Name>, Digest), Uses<'_>> {
    let mut uses: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (owner, sources) in &lock.sources {
        for source in sources {
            uses.entry((owner.package(), source.sha256)).or_default().insert((owner, source));
        }
    }
    uses
}

/// The sources to download and check, though their digests are declared.
pub fn reused_checksums(old: &Lock, new: &Lock) -> Vec<Download> {
    let (earlier, none) = (uses(old), BTreeSet::new());
    let mut downloads = Vec::new();
    for (key, after) in uses(new) {
        let before = earlier.get(&key).unwrap_or(&none);
        for &(owner, Source { urls, found, .. }) in after.difference(before) {
            let shared =
                !before.is_empty() || after.iter().any(|(other, source)| *other < owner && source.urls != *urls);
            let only_other_mirrors = before.iter().filter(|(then, _)| *then == owner).any(|(_, then)| {
                then.urls.first().is_some_and(|first| urls.contains(first))
                    || urls.iter().all(|url| then.urls.contains(url))
            });
            if shared && !found && !only_other_mirrors {
                // An old address would only confirm the old bytes.
                let is_new = |url: &&Location| before.iter().all(|(_, then)| !then.urls.contains(url));
                let added: Vec<Location> = urls.iter().filter(is_new).cloned().collect();
                let locations = if added.is_empty() { urls.to_vec() } else { added };
                downloads.push(Download { sha256: key.1, locations, snapshot: None });
            }
        }
    }
    downloads
}
