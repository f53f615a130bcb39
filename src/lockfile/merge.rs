//! Recovers the pins from a lock with git's merge markers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Lock, WheelSet};
use crate::ecosystem::python::Wheel;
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
fn side(text: &str, own: &str) -> String {
    let mut keep = true;
    let line = |line| match MARKERS.iter().find(|marker| str::starts_with(line, **marker)) {
        Some(marker) => {
            keep = *marker == own || *marker == MARKERS[3];
            None
        }
        None => keep.then_some(line),
    };
    text.split_inclusive('\n').filter_map(line).collect()
}

impl Lock {
    /// The pins of both sides. Where they disagree, a variant keeps the newer package, and anything else loses its pin.
    /// `None` if there is no conflict.
    pub fn recover(document: &Document) -> Result<Option<Self>> {
        if first_marker(document.text()).is_none() {
            return Ok(None);
        }
        let read = |own: &str| Self::read(&Document::new(document.path(), side(document.text(), own).as_bytes())?);
        let (mut ours, mut theirs) = (read(MARKERS[0])?, read(MARKERS[2])?);

        let names = |lock: &Self| lock.debs.values().map(|deb| deb.name.clone()).collect::<BTreeSet<String>>();
        let in_both = &names(&ours) & &names(&theirs);
        ours.debs.retain(|id, deb| theirs.debs.contains_key(id) || !in_both.contains(&deb.name));
        theirs.debs.retain(|_, deb| !in_both.contains(&deb.name));

        ours.packages.extend(theirs.packages);
        let version = |id: &String| ours.packages.get(id).map(|package| &package.inputs.version);
        for (variant, platforms) in theirs.variants {
            for (platform, environment) in platforms {
                let own = ours
                    .variants
                    .entry(variant.clone())
                    .or_default()
                    .entry(platform)
                    .or_insert_with(|| environment.clone());
                for (name, id) in environment.packages {
                    if own.packages.get(&name).and_then(version) < version(&id) {
                        own.packages.insert(name, id);
                    }
                }
            }
        }
        ours.debs.extend(theirs.debs);
        // git may have mixed two versions of a script.
        let files = std::mem::take(&mut ours.files).into_iter().chain(theirs.files);
        ours.files = files.filter(|(digest, file)| Digest::of(file.bytes()) == *digest).collect();
        unite(&mut ours.found, theirs.found);
        unite(&mut ours.checkouts, theirs.checkouts);
        unite(&mut ours.bases, theirs.bases);
        unite(&mut ours.recipes, theirs.recipes);
        if ours.kit != theirs.kit {
            ours.kit.clear();
        }
        // git may have mixed two sets as well, so each is solved again, preferring the files that are left.
        let sets = std::mem::take(&mut ours.deb_sets).into_values().chain(theirs.deb_sets.into_values());
        ours.deb_sets = sets.enumerate().map(|(index, set)| (index.to_string(), set)).collect();
        let sets: Vec<WheelSet> = std::mem::take(&mut ours.wheel_sets).into_values().collect();
        ours.wheel_sets = shared_wheels(sets, theirs.wheel_sets.into_values().collect());
        Ok(Some(ours))
    }
}

/// Both sides' sets under new names, without the versions that they disagree on.
fn shared_wheels(ours: Vec<WheelSet>, theirs: Vec<WheelSet>) -> BTreeMap<String, WheelSet> {
    let agreed = |own: &[WheelSet], other: &[WheelSet]| {
        let mut own = own.to_vec();
        let namesakes =
            |name: &str| other.iter().flat_map(|set| &set.wheels).filter(|wheel| wheel.name == name).collect();
        for set in &mut own {
            set.wheels.retain(|wheel| {
                let namesakes: Vec<&Wheel> = namesakes(&wheel.name);
                namesakes.is_empty() || namesakes.contains(&wheel)
            });
        }
        own
    };
    let sets = agreed(&ours, &theirs).into_iter().chain(agreed(&theirs, &ours));
    sets.enumerate().map(|(index, set)| (index.to_string(), set)).collect()
}

/// Keeps the entries that only one side has, or on which both agree.
fn unite<K: Ord, V: PartialEq>(ours: &mut BTreeMap<K, V>, theirs: BTreeMap<K, V>) {
    for (key, value) in theirs {
        if ours.remove(&key).is_none_or(|own| own == value) {
            ours.insert(key, value);
        }
    }
}
