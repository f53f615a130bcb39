//! Recovers the pins from a lock that two branches have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Lock, wire};
use crate::types::digest::Digest;
use crate::types::document::Document;
use crate::types::error::Result;

/// The writer never starts a line with one of these.
pub(super) const MARKERS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

pub(super) fn first_marker(text: &str) -> Option<Range<usize>> {
    let (start, marker) = text.match_indices(MARKERS[0]).find(|(at, _)| *at == 0 || text[..*at].ends_with('\n'))?;
    Some(start..start + marker.len())
}

/// The text as one side has it: the side that starts at this marker.
fn side(text: &str, own: &str) -> Vec<u8> {
    let mut keep = true;
    let mut kept = Vec::new();
    for line in text.split_inclusive('\n') {
        match MARKERS.iter().find(|marker| line.starts_with(**marker)) {
            Some(marker) => keep = *marker == own || *marker == MARKERS[3],
            None if keep => kept.extend(line.bytes()),
            None => {}
        }
    }
    kept
}

/// The two sides of a merge, which need not have one format.
pub struct Conflict {
    sides: [Result<Lock>; 2],
}

impl Conflict {
    /// From git's markers, where what git has merged cleanly is in both sides. Between two formats that makes a side a
    /// mixture, so then `whole` is asked for the two files as they were.
    pub fn find(document: &Document, whole: impl FnOnce() -> Option<[Vec<u8>; 2]>) -> Option<Self> {
        first_marker(document.text())?;
        let read = |side: Vec<u8>| Ok(wire::read(&Document::new(document.path(), &side)?)?.lock);
        let marked = [MARKERS[0], MARKERS[2]].map(|own| read(side(document.text(), own)));
        let sides = match whole().map(|sides| sides.map(read)) {
            Some([Ok(a), Ok(b)]) if a.is_format_1() != b.is_format_1() || marked.iter().any(Result::is_err) => {
                [Ok(a), Ok(b)]
            }
            _ => marked,
        };
        Some(Self { sides })
    }

    pub fn has_unreadable_side(&self) -> bool {
        self.sides.iter().any(Result::is_err)
    }

    /// The pins of both sides. Where they disagree, a variant keeps the newer package, and anything else loses its pin.
    pub fn recover(self) -> Result<Lock> {
        match self.sides {
            [Ok(ours), Ok(theirs)] => Ok(unite(ours, theirs)),
            [ours, theirs] => theirs.or(ours),
        }
    }
}

fn unite(mut ours: Lock, theirs: Lock) -> Lock {
    let names = |lock: &Lock| lock.debs.values().map(|deb| deb.name.clone()).collect::<BTreeSet<String>>();
    let in_both = &names(&ours) & &names(&theirs);
    let in_dispute = |own: &Lock, other: &Lock| -> BTreeSet<Digest> {
        let debs =
            own.debs.iter().filter(|(digest, deb)| in_both.contains(&deb.name) && !other.debs.contains_key(digest));
        debs.map(|(digest, _)| *digest).collect()
    };
    let disputed = &in_dispute(&ours, &theirs) | &in_dispute(&theirs, &ours);
    let has_same_fixes = ours.grafts().eq(theirs.grafts());
    for (digest, deb) in theirs.debs {
        ours.debs.entry(digest).or_insert(deb);
    }

    for (variant, platforms) in theirs.variants {
        for (platform, pins) in platforms {
            let own = ours.variants.entry(variant.clone()).or_default().entry(platform).or_insert_with(|| pins.clone());
            for (name, package) in pins.packages {
                if own.packages.get(&name).is_none_or(|own| own.version < package.version) {
                    own.packages.insert(name, package);
                }
            }
            for (role, id) in pins.conda {
                own.conda.entry(role).or_insert(id);
            }
            for (asked, package) in pins.providers {
                own.providers.entry(asked).or_insert(package);
            }
        }
    }
    for (owner, sources) in theirs.sources {
        let all = ours.sources.entry(owner).or_default();
        all.extend(sources);
        let mut found: BTreeMap<_, BTreeSet<Digest>> = BTreeMap::new();
        for source in all.iter().filter(|source| source.found) {
            found.entry(source.urls.first().cloned()).or_default().insert(source.sha256);
        }
        all.retain(|source| !source.found || found[&source.urls.first().cloned()].len() == 1);
    }
    keep_agreed(&mut ours.checkouts, theirs.checkouts);
    keep_agreed(&mut ours.bases, theirs.bases);
    keep_agreed(&mut ours.recipes, theirs.recipes);
    if ours.seed != theirs.seed {
        ours.seed = None;
    }

    // A set that loses a file is solved again, preferring the files that are left. A graft loses none, and takes the
    // other side's fixes too.
    keep_both(&mut ours.deb_sets, theirs.deb_sets);
    let lost = Digest::of("");
    for set in ours.deb_sets.values_mut() {
        if !set.question.graft {
            // The gap stays, so that not even the migration takes the set for whole.
            set.waves.iter_mut().flatten().filter(|digest| disputed.contains(digest)).for_each(|digest| *digest = lost);
        } else if !has_same_fixes {
            set.checksum = None;
        }
    }
    let fixes: BTreeSet<Digest> = ours.grafts().flat_map(|set| set.waves.concat()).collect();
    ours.debs.retain(|digest, _| !disputed.contains(digest) || fixes.contains(digest));
    unite_sets(&mut ours.wheel_sets, theirs.wheel_sets, |set| &mut set.wheels, |wheel| &wheel.name);
    unite_sets(&mut ours.conda_sets, theirs.conda_sets, |set| &mut set.packages, |package| &package.name);
    match (&mut ours.format_1, theirs.format_1) {
        (Some(own), Some(other)) => other.0.into_iter().for_each(|(id, key)| _ = own.0.entry(id).or_insert(key)),
        (own, other) => *own = own.take().or(other),
    }
    ours
}

/// Each side's sets lose the files of which the other side has only other ones.
fn unite_sets<Set, File: Clone + PartialEq>(
    ours: &mut BTreeMap<String, Set>,
    mut theirs: BTreeMap<String, Set>,
    files: fn(&mut Set) -> &mut Vec<File>,
    name: fn(&File) -> &String,
) {
    let all = |sets: &mut BTreeMap<String, Set>| sets.values_mut().flat_map(|set| files(set).clone()).collect();
    let (our_files, their_files): (Vec<File>, Vec<File>) = (all(ours), all(&mut theirs));
    for (sets, others) in [(&mut *ours, their_files), (&mut theirs, our_files)] {
        for set in sets.values_mut() {
            files(set).retain(|file| others.contains(file) || others.iter().all(|other| name(other) != name(file)));
        }
    }
    keep_both(ours, theirs);
}

/// Keeps the entries that only one side has, or on which both agree.
fn keep_agreed<K: Ord, V: PartialEq>(ours: &mut BTreeMap<K, V>, theirs: BTreeMap<K, V>) {
    for (key, value) in theirs {
        if ours.remove(&key).is_none_or(|own| own == value) {
            ours.insert(key, value);
        }
    }
}

/// A second set of one ID answers no question, but its files are still preferred.
fn keep_both<V>(ours: &mut BTreeMap<String, V>, theirs: BTreeMap<String, V>) {
    for (id, set) in theirs {
        ours.insert(if ours.contains_key(&id) { format!("{id}.theirs") } else { id }, set);
    }
}
