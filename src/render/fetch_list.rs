//! What `fetch.sh` reads: a line for each file, and a blank line between groups.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use crate::derivation::model::Fetched;

/// Files that come from the cache need a location only for their name.
pub fn fetch_list(groups: &[Vec<Fetched>], from_cache: bool) -> String {
    let (mut list, mut roots) = (String::new(), BTreeMap::new());
    for (index, group) in groups.iter().enumerate() {
        if index > 0 {
            list.push('\n');
        }
        for Fetched { download, .. } in group {
            let _ = write!(list, "{}", download.sha256);
            for location in &download.locations {
                let _ = write!(list, " {location}");
                if from_cache {
                    break;
                }
                if let Some(registry) = location.registry() {
                    let roots = roots.entry((registry, download.snapshot));
                    let roots = roots.or_insert_with(|| registry.durable_roots(download.snapshot));
                    list.extend(roots.iter().flat_map(|root| [" @", root]));
                }
            }
            list.push('\n');
        }
    }
    list
}
