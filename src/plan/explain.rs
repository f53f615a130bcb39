//! Why a stage has a new key, found by comparing its derivation with the one before.

use std::collections::{BTreeMap, BTreeSet};

use crate::derivation::model::{Operation, Parent, StageId, Topic};
use crate::derivation::{Stage, Stages, scripts};
use crate::resolve::environment::STORE;
use crate::types::diff::{few, pairs, updated};
use crate::types::digest::Digest;
use crate::types::error::list;
use crate::types::name::Name;

/// All that a stage consumes, through every stage under it but for other packages.
#[derive(Default)]
struct Consumed<'a> {
    image: Option<(String, Digest)>,
    packages: BTreeMap<&'a Name, Digest>,
    /// The `.deb` files and wheels.
    files: BTreeMap<&'a str, BTreeSet<Digest>>,
    settings: BTreeMap<&'a str, &'a str>,
    parts: BTreeMap<&'a str, Vec<Vec<u8>>>,
    variables: BTreeMap<&'a str, Vec<Vec<u8>>>,
    trees: BTreeSet<Digest>,
}

/// A new key moves a prefix. That follows from a change, and is none itself.
fn without_keys(mut bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let Some(at) = memchr::memmem::find(bytes, STORE.as_bytes()) {
        let (before, rest) = bytes.split_at(at + STORE.len());
        plain.extend(before);
        bytes = &rest[rest.iter().skip(1).take_while(|byte| byte.is_ascii_hexdigit()).count().min(16)..];
        bytes = bytes.get(1..).unwrap_or_default();
    }
    [&plain, bytes].concat()
}

impl<'a> Consumed<'a> {
    fn by(stages: &'a Stages<'_>, stage: StageId) -> Self {
        let mut consumed = Self::default();
        let (mut next, mut seen) = (vec![stage], BTreeSet::new());
        while let Some(id) = next.pop() {
            match stages.stored(id) {
                _ if !seen.insert(id) => {}
                Some(Stage::Package(name)) if id != stage => _ = consumed.packages.insert(name, id.key),
                _ => {
                    let derivation = &stages.graph[id];
                    if let Parent::Image { name, manifest, .. } = &derivation.parent {
                        consumed.image = Some((name.to_string(), *manifest));
                    }
                    derivation.operations.iter().for_each(|operation| consumed.add(operation));
                    next.extend(derivation.inputs());
                }
            }
        }
        consumed.parts.values_mut().chain(consumed.variables.values_mut()).for_each(|pieces| pieces.sort());
        consumed
    }

    fn add(&mut self, operation: &'a Operation) {
        match operation {
            Operation::Write { file, .. } => {
                for piece in &*file.pieces {
                    match &piece.topic {
                        Topic::Setting { name, value } => _ = self.settings.insert(name, value),
                        Topic::Part(name) => self.parts.entry(name).or_default().push(without_keys(&piece.bytes)),
                        Topic::Variable(name) => {
                            self.variables.entry(name).or_default().push(without_keys(&piece.bytes))
                        }
                        Topic::Derived => {}
                    }
                }
            }
            Operation::Fetch(groups) => {
                for fetched in groups.iter().flatten() {
                    if let Some(name) = &fetched.name {
                        self.files.entry(name).or_default().insert(fetched.download.sha256);
                    }
                }
            }
            Operation::Env(name, value) => self.variables.entry(name).or_default().push(without_keys(value.as_bytes())),
            Operation::Files { tree, .. } => self.trees.extend(*tree),
            _ => {}
        }
    }
}

/// The keys at which two maps differ, by whether the old and the new one have them.
fn differing<'a, K: Ord, V: PartialEq>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
    is_wanted: impl Fn(bool, bool) -> bool,
) -> Vec<&'a K> {
    let differing = pairs(old, new).filter(|(_, a, b)| a != b && is_wanted(a.is_some(), b.is_some()));
    differing.map(|(key, ..)| key).collect()
}

/// `None` if the keys are equal. `changed` are the project's files that differ.
pub fn explain(old: (&Stages<'_>, StageId), new: (&Stages<'_>, StageId), changed: &[String]) -> Option<String> {
    if old.1.key == new.1.key {
        return None;
    }
    let (a, b) = (Consumed::by(old.0, old.1), Consumed::by(new.0, new.1));
    let mut reasons = Vec::new();
    for (name, before, after) in pairs(&a.settings, &b.settings).filter(|(_, a, b)| a != b) {
        let reason = format!("{name} {} -> {}", before.unwrap_or(&"unset"), after.unwrap_or(&"unset"));
        // All else may follow from a new version.
        if matches!(new.0.stored(new.1), Some(Stage::Package(own)) if **own == **name) {
            return Some(reason);
        }
        reasons.push(reason);
    }
    if a.trees != b.trees {
        reasons.push(match changed {
            [] => "the project's files changed".to_owned(),
            [_] | [_, _] => format!("{} changed", list(changed)),
            [first, others @ ..] => format!("{first} and {} more files changed", others.len()),
        });
    }
    reasons.extend(files(&a, &b));

    let (used, dropped) =
        (differing(&a.packages, &b.packages, |_, new| new), differing(&a.packages, &b.packages, |_, new| !new));
    if !used.is_empty() {
        reasons.push(format!("depends on {}", list(&used)));
    }
    if !dropped.is_empty() {
        reasons.push(format!("no longer has {}", list(&dropped)));
    }
    let mut parts = differing(&a.parts, &b.parts, |_, _| true);
    // Scripts come and go with the stages that run them, such as Python's.
    if !reasons.is_empty() || parts.len() > 1 {
        parts.retain(|part| Topic::part(**part) != scripts::topic());
    }
    reasons.extend(parts.into_iter().map(|part| format!("{part} changed")));
    if used.is_empty() && dropped.is_empty() {
        let variables = differing(&a.variables, &b.variables, |_, _| true).into_iter().map(|name| format!("${name}"));
        reasons.extend(few(variables).map(|variables| format!("{variables} changed")));
    }
    Some(if reasons.is_empty() { "its steps changed".to_owned() } else { reasons.join("; ") })
}

fn files(a: &Consumed<'_>, b: &Consumed<'_>) -> Vec<String> {
    let mut reasons = Vec::new();
    match (&a.image, &b.image) {
        (Some(before), Some(after)) if before.1 == after.1 => {}
        (Some(before), Some(after)) if before.0 == after.0 => reasons.push(format!("{} updated", after.0)),
        (_, Some((name, _))) => reasons.push(format!("its base is now {name}")),
        (Some((name, _)), None) => reasons.push(format!("its base is no longer {name}")),
        (None, None) => {}
    }
    reasons.extend(updated(differing(&a.files, &b.files, |old, new| old && new)));
    reasons.extend(few(differing(&a.files, &b.files, |old, _| !old)).map(|names| format!("{names} added")));
    reasons.extend(few(differing(&a.files, &b.files, |_, new| !new)).map(|names| format!("{names} removed")));
    reasons
}
