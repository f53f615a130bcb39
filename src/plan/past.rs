//! One environment at an earlier commit: what it had, and why that no longer serves.

use std::collections::BTreeMap;

use crate::lockfile::{LockedVariant, Package, Sides, Stage};
use crate::types::error::list;
use crate::types::name::Name;

pub struct Past<'a> {
    /// `None` if the variant is new.
    pub view: Option<LockedVariant<'a>>,
    /// The project's files that are not what they were.
    pub changed: Vec<String>,
}

fn joined(reasons: impl IntoIterator<Item = String>) -> Option<String> {
    Some(reasons.into_iter().collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
}

fn by_name(packages: Vec<&Package>) -> BTreeMap<&Name, &Package> {
    packages.into_iter().map(|package| (&package.inputs.name, package)).collect()
}

impl Past<'_> {
    /// `None` if its inputs are what they were.
    pub fn why(&self, new: LockedVariant<'_>, stage: &Stage) -> Option<String> {
        let Some(old) = self.view else { return Some("the variant is new".to_owned()) };
        let sides = Sides { old: old.lock, new: new.lock };
        match stage {
            Stage::Package(name) if !old.environment.packages.contains_key(name) => Some("it is new".to_owned()),
            Stage::Package(name) => match (old.package(name), new.package(name)) {
                (a, b) if a.inputs.version == b.inputs.version => joined(sides.package(a, b)),
                (a, b) => Some(format!("{name} {} -> {}", a.inputs.version, b.inputs.version)),
            },
            Stage::Dev => Self::why_dev(old, new),
            _ => self.why_project(old, new).or_else(|| {
                let shipped = (old.shipped_key(None) != new.shipped_key(None)).then_some("how it is shipped changed");
                let suites = (old.key(stage, None) != new.key(stage, None)).then_some("its suites changed");
                shipped.or(suites).map(str::to_owned)
            }),
        }
    }

    pub fn why_suite(&self, new: LockedVariant<'_>, name: &Name) -> Option<String> {
        let Some(old) = self.view else { return Some("the variant is new".to_owned()) };
        let suite = &new.environment.suites[name];
        match old.environment.suites.get(name) {
            None => Some("it is new".to_owned()),
            Some(before) if before != suite => Some("the suite changed".to_owned()),
            Some(_) if suite.package.is_some() => Self::why_dev(old, new),
            Some(_) => self.why_project(old, new),
        }
    }

    fn why_dev(old: LockedVariant<'_>, new: LockedVariant<'_>) -> Option<String> {
        if old.key(&Stage::Dev, None) == new.key(&Stage::Dev, None) {
            return None;
        }
        let (before, after) = (by_name(old.dev_packages()), by_name(new.dev_packages()));
        let is_same = |a: &Package, b: &Package| (a.key, &a.exports, &a.license) == (b.key, &b.exports, &b.license);
        let changed: Vec<_> =
            after.iter().filter(|(name, b)| !before.get(*name).is_some_and(|a| is_same(a, b))).collect();
        let removed: Vec<_> = before.keys().filter(|name| !after.contains_key(*name)).collect();
        let (a, b) = (old.environment, new.environment);
        let reasons = [
            Sides { old: old.lock, new: new.lock }.debs(&a.dev, &b.dev),
            Sides { old: old.lock, new: new.lock }.wheels(a.wheel_set.as_ref(), b.wheel_set.as_ref()),
            (!changed.is_empty()).then(|| format!("depends on {}", list(changed.iter().map(|(name, _)| name)))),
            (!removed.is_empty()).then(|| format!("no longer has {}", list(&removed))),
            (changed.is_empty() && removed.is_empty() && old.dev_packages() != new.dev_packages())
                .then(|| "its packages come in another order".to_owned()),
            (a.env != b.env).then(|| "[env] changed".to_owned()),
            (a.gpu_architectures != b.gpu_architectures).then(|| "the GPU architectures changed".to_owned()),
        ];
        joined(reasons.into_iter().flatten()).or_else(|| Some("envgen's scripts changed".to_owned()))
    }

    fn why_project(&self, old: LockedVariant<'_>, new: LockedVariant<'_>) -> Option<String> {
        let files = match &self.changed[..] {
            [] => None,
            few @ ([_] | [_, _]) => Some(format!("{} changed", list(few))),
            [first, others @ ..] => Some(format!("{first} and {} more files changed", others.len())),
        };
        let steps = |view: LockedVariant<'_>| view.environment.project.as_ref().map(|project| project.build.clone());
        let reasons =
            [files, (steps(old) != steps(new)).then(|| "[project] changed".to_owned()), Self::why_dev(old, new)];
        joined(reasons.into_iter().flatten())
            .or_else(|| {
                (old.environment.requested != new.environment.requested).then(|| "[packages] changed".to_owned())
            })
            .or_else(|| (old.lock.kit != new.lock.kit).then(|| "envgen's scripts changed".to_owned()))
    }
}
