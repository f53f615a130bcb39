//! Says how two locks differ, by comparing the very documents that keys are made of.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{DebSet, Environment, Lock, Package};
use crate::manifest::kit::Part;
use crate::types::digest::to_value;
use crate::types::error::list;
use crate::types::name::Name;

/// One line for each difference, with the variants that it is in.
pub fn changes(old: &Lock, new: &Lock) -> Vec<String> {
    if old == new {
        return Vec::new();
    }
    let environments = |lock| -> BTreeMap<_, _> {
        Lock::views(lock).map(|view| ((view.variant, view.platform), view.environment)).collect()
    };
    let (before, after) = (environments(old), environments(new));
    let mut lines = Vec::new();
    let mut found: BTreeMap<String, BTreeSet<&Name>> = BTreeMap::new();
    for (&(variant, platform), a, b) in pairs(&before, &after) {
        match (a, b) {
            (Some(a), Some(b)) => {
                for change in (Sides { old, new }).environment(a, b) {
                    found.entry(change).or_default().insert(variant);
                }
            }
            (None, _) => lines.push(format!("the variant {variant} ({platform}) is new")),
            (_, None) => lines.push(format!("the variant {variant} ({platform}) is gone")),
        }
    }
    lines.extend(found.into_iter().map(|(change, variants)| match variants.len() == new.variants.len() {
        true => change,
        false => format!("{change} (in {})", list(variants)),
    }));

    let owners = pairs(&old.found, &new.found).filter(|(_, a, b)| a != b && lines.is_empty()).map(|(owner, ..)| owner);
    let owners: Vec<String> = owners.map(|owner| format!("{owner}: a source has gained or lost its sha256")).collect();
    lines.extend(owners);
    for (name, a, b) in pairs(&old.recipes, &new.recipes) {
        let used = |lock: &Lock| lock.packages.values().any(|package| package.inputs.name == *name);
        if a != b && used(old) && used(new) {
            let now = if b.is_none() {
                "the workspace's"
            } else if a.is_none() {
                "the built-in one"
            } else {
                "a newer one"
            };
            lines.push(format!("{name}: its recipe is now {now}"));
        }
    }
    // A part of the kit comes and goes with its use.
    let scripts =
        pairs(&old.kit, &new.kit).filter(|(path, a, b)| a != b && (a.and(*b).is_some() || !Part::any_has(path)));
    let scripts: Vec<&String> = scripts.map(|(path, ..)| path).collect();
    if !scripts.is_empty() && !old.kit.is_empty() {
        lines.push(format!("envgen's own files changed: {}", list(scripts)));
    }
    if lines.is_empty() {
        let sections = differing(&to_value(old), &to_value(new));
        lines.push(format!("these tables are not what `envgen lock` writes: {}", list(sections)));
    }
    lines
}

fn pairs<'a, K: Ord, V>(
    a: &'a BTreeMap<K, V>,
    b: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys: BTreeSet<&K> = a.keys().chain(b.keys()).collect();
    keys.into_iter().map(|key| (key, a.get(key), b.get(key)))
}

/// The keys under which two tables differ.
fn differing(a: &Value, b: &Value) -> BTreeSet<String> {
    let keys = [a, b].into_iter().filter_map(Value::as_object).flat_map(|table| table.keys());
    keys.filter(|key| a[key] != b[key]).cloned().collect()
}

/// What is added and what is dropped, as in `+a, -b`.
fn signed(old: &BTreeSet<&String>, new: &BTreeSet<&String>) -> Option<String> {
    let signed = |request: &&String| format!("{}{request}", if new.contains(*request) { '+' } else { '-' });
    (old != new).then(|| list(old.symmetric_difference(new).map(signed)))
}

fn beside_the_key(old: &Package, new: &Package) -> Vec<String> {
    let differences = [
        (old.key == new.key && old.inputs != new.inputs, "a source has other locations"),
        (old.exports != new.exports, "its exports changed"),
        ((&old.license, old.restricted) != (&new.license, new.restricted), "its licence changed"),
        (old.runtime != new.runtime, "its [runtime] changed"),
    ];
    differences.into_iter().filter(|(differs, _)| *differs).map(|(_, reason)| reason.to_owned()).collect()
}

pub struct Sides<'a> {
    pub old: &'a Lock,
    pub new: &'a Lock,
}

impl Sides<'_> {
    fn environment(&self, a: &Environment, b: &Environment) -> Vec<String> {
        let mut changes = Vec::new();
        for (name, before, after) in pairs(&a.packages, &b.packages) {
            let before = before.and_then(|id| self.old.packages.get(id));
            match (before, after.and_then(|id| self.new.packages.get(id))) {
                (Some(a), Some(b)) if a.inputs.version != b.inputs.version => {
                    changes.push(format!("{name} {} -> {}", a.inputs.version, b.inputs.version));
                }
                (Some(a), Some(b)) => {
                    let reasons = [self.package(a, b), beside_the_key(a, b)].concat();
                    changes.extend((!reasons.is_empty()).then(|| format!("{name}: {}", reasons.join("; "))));
                }
                (None, Some(b)) => changes.push(format!("{name} {} is added", b.inputs.version)),
                (_, None) => changes.push(format!("{name} is removed")),
            }
        }
        changes.extend(self.debs(&a.dev, &b.dev).map(|reason| format!("dev: {reason}")));
        changes.extend(self.wheels(a.wheel_set.as_ref(), b.wheel_set.as_ref()).map(|reason| format!("dev: {reason}")));

        let (a, b) = (to_value(a), to_value(b));
        for key in differing(&a, &b) {
            match key.as_str() {
                "dev" if changes.is_empty() => {
                    changes.push("the apt repositories, the components or the base's name changed".to_owned())
                }
                "packages" | "dev" | "seed" | "downloader" | "unpacker" | "wheel-set" => {}
                "requested" if !changes.is_empty() => {}
                "requested" => changes.push("[packages] changed".to_owned()),
                "suites" => {
                    changes.extend(differing(&a[&key], &b[&key]).iter().map(|name| format!("the suite {name} changed")))
                }
                "gpu-architectures" => changes.push("the GPU architectures changed".to_owned()),
                _ => changes.push(format!("[{key}] changed")),
            }
        }
        changes
    }

    /// Why two builds of one version have different keys.
    pub fn package(&self, old: &Package, new: &Package) -> Vec<String> {
        let (a, b) = (old.inputs.document(), new.inputs.document());
        let mut reasons = Vec::from_iter(self.debs(&old.deb_set, &new.deb_set));
        reasons.extend(self.wheels(old.wheel_set.as_ref(), new.wheel_set.as_ref()));
        for key in differing(&a, &b) {
            let (a, b) = (&a[&key], &b[&key]);
            let inner = differing(a, b);
            match key.as_str() {
                "debs" | "run-debs" | "wheels" if !reasons.is_empty() => {}
                "dependencies" => {
                    let package = |asked: &String| b[asked]["package"].as_str().or(a[asked]["package"].as_str());
                    reasons.push(format!("depends on {}", list(inner.iter().filter_map(package))));
                }
                "options" => {
                    let show = |value: &Value| if value.is_null() { "unset".to_owned() } else { value.to_string() };
                    reasons.extend(
                        inner.iter().map(|name| format!("option {name} {} -> {}", show(&a[name]), show(&b[name]))),
                    );
                }
                "build" => reasons.push(format!("its {} changed", list(inner))),
                "kit" => reasons.push("envgen's scripts changed".to_owned()),
                _ => reasons.push(format!("its {key} changed")),
            }
        }
        reasons
    }

    pub fn wheels(&self, old: Option<&String>, new: Option<&String>) -> Option<String> {
        let (a, b) = (self.old.wheel_set(old), self.new.wheel_set(new));
        let [before, after] = [a, b].map(|set| set.iter().flat_map(|set| &set.requirements.requests).collect());
        if let Some(difference) = signed(&before, &after) {
            return Some(format!("asks PyPI for {difference}"));
        }
        let (a, b) = match (a, b) {
            (Some(a), Some(b)) if a.requirements == b.requirements && a.interpreter == b.interpreter => (a, b),
            (None, None) => return None,
            _ => return Some("its Python, index or constraints changed".to_owned()),
        };
        let [a, b] = [a, b].map(|set| set.wheels.iter().map(|wheel| (&wheel.name, wheel.sha256)).collect());
        let moved: Vec<&&String> = pairs(&a, &b).filter(|(_, a, b)| a != b).map(|(name, ..)| name).collect();
        (!moved.is_empty()).then(|| format!("{} updated", list(moved)))
    }

    pub fn debs(&self, old: &str, new: &str) -> Option<String> {
        let chain = |lock, id| Lock::chain(lock, id);
        let image = |lock: &Lock, id| lock.base_image(id).map(|(name, image)| (name.to_string(), image.manifest));
        let system = |lock, id| chain(lock, id).next().map(DebSet::system).unwrap_or_default();
        match (image(self.old, old), image(self.new, new)) {
            (Some(a), Some(b)) if a.1 == b.1 => {}
            (Some(a), Some(b)) if a.0 == b.0 => return Some(format!("{} updated", a.0)),
            (None, None) if system(self.old, old) == system(self.new, new) => {}
            (a, b) => {
                let (a, b) = (a.map_or(system(self.old, old), |a| a.0), b.map_or(system(self.new, new), |b| b.0));
                return Some(format!("{a} -> {b}"));
            }
        }
        let requests = |lock, id| -> BTreeSet<&String> { chain(lock, id).flat_map(|set| &set.requests).collect() };
        if let Some(difference) = signed(&requests(self.old, old), &requests(self.new, new)) {
            return Some(format!("asks apt for {difference}"));
        }
        let (a, b) = (self.old.installed(old), self.new.installed(new));
        let moved: Vec<&&str> = pairs(&a, &b).filter(|(_, a, b)| a != b).map(|(name, ..)| name).collect();
        match moved.len() {
            0 => None,
            1..=4 => Some(format!("{} updated", list(moved))),
            count => Some(format!("{} and {} more .deb files updated", list(&moved[..3]), count - 3)),
        }
    }
}
