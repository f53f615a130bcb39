//! Comparing two maps, and saying how they differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::error::list;

/// Each key of either map, with its value in each.
pub fn pairs<'a, K: Ord, V>(
    a: &'a BTreeMap<K, V>,
    b: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys: BTreeSet<&K> = a.keys().chain(b.keys()).collect();
    keys.into_iter().map(|key| (key, a.get(key), b.get(key)))
}

/// What is added and what is dropped, as in `+a, -b`.
pub fn signed<T: Ord + Display>(old: &BTreeSet<T>, new: &BTreeSet<T>) -> Option<String> {
    let signed = |item: &T| format!("{}{item}", if new.contains(item) { '+' } else { '-' });
    (old != new).then(|| list(old.symmetric_difference(new).map(signed)))
}

/// A few names, and a count of the others. `None` if there are none.
pub fn few<T: Display>(names: impl IntoIterator<Item = T>) -> Option<String> {
    let names: Vec<T> = names.into_iter().collect();
    match names.len() {
        0 => None,
        1..=4 => Some(list(names)),
        count => Some(format!("{} and {} more", list(&names[..3]), count - 3)),
    }
}

pub fn updated<T: Display>(names: impl IntoIterator<Item = T>) -> Option<String> {
    few(names).map(|names| format!("{names} updated"))
}
