//! Reads format 1, with every pin. Nothing else in envgen knows that format.
//!
//! It takes two steps. The first needs only the file. But a deb set of format 1 does not store its whole question: only
//! its ID, a digest, has the components and the repositories. So the second step takes the questions that the manifests
//! ask, works out the ID that each had, and carries that set's answer over.

mod tables;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

pub(super) use self::tables::Tables;
use super::{DebQuestion, DebSet, Lock, System, User, WheelSet, shared_stage};
use crate::ecosystem::deb::Repository;
use crate::ecosystem::python::Requirements;
use crate::types::digest::Digest;

/// The key of each deb set that is intact. The IDs of the sets on top of it are made of that.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Keys(pub BTreeMap<String, Digest>);

/// The ID that format 1 gave to this question.
fn old_id(id: &str, question: &DebQuestion, repositories: &BTreeSet<Repository>, parent_key: Option<Digest>) -> String {
    let System { suite, components, platform, image, .. } = &question.system;
    if let Some(image) = question.image() {
        return format!("base-{}", Digest::of_document(&(image, platform)).short());
    }
    let mut parts = vec![json!(suite), json!(components), json!(platform), json!(parent_key), json!(question.requests)];
    parts.extend(repositories.iter().map(|repository| json!(repository)));
    parts.extend(image.iter().map(|name| json!(name)));
    format!("{}-{}", shared_stage(id).unwrap_or("debs"), Digest::of_document(&parts).short())
}

impl Lock {
    /// Whether the file that this was read from is of format 1, until [`Self::migrate`] has run.
    pub fn is_format_1(&self) -> bool {
        self.format_1.is_some()
    }

    /// The second step. `asked` has today's deb sets without answers, and `python` each stage's requirements. Each
    /// set's `repositories` come with their keys, since format 1 counted one with two lists of keys twice. A set that
    /// has no entry there is not carried over.
    ///
    /// A set that answers none of today's questions keeps its old name, so that its files are still preferred.
    pub fn migrate(
        &mut self,
        asked: &Self,
        repositories: &BTreeMap<&String, &BTreeSet<Repository>>,
        python: &[(User, Requirements)],
    ) {
        let Some(Keys(keys)) = self.format_1.take() else { return };
        let mut ids: Vec<&String> = asked.deb_sets.keys().collect();
        ids.sort_by_cached_key(|id| asked.chain(id).count());

        let mut confirmed: BTreeMap<&String, String> = BTreeMap::new();
        for id in ids {
            let question = &asked.deb_sets[id].question;
            let parent_key = match question.parent.as_ref().map(|parent| confirmed.get(parent)) {
                Some(None) => continue,
                parent => parent.flatten().map(|old| keys[old]),
            };
            let Some(repositories) = repositories.get(id) else { continue };
            let old = old_id(id, question, repositories, parent_key);
            let Some(set) = keys.get(&old).and(self.deb_sets.get(&old)) else { continue };
            let (waves, checksum) = (set.waves.clone(), Some(self.checksum(question, &set.waves)));
            self.deb_sets.entry(id.clone()).or_insert(DebSet { question: question.clone(), waves, checksum });
            confirmed.insert(id, old);
        }
        self.migrate_dev_tools(asked, repositories, &keys, &mut confirmed);

        // Variants that shared a package's entry had only one of their sets named in it, so a stage takes the set that it
        // asks for. If that is new, the stage still points to the files that it had.
        let renamed: BTreeMap<&String, &String> = confirmed.iter().map(|(new, old)| (old, *new)).collect();
        let rename = |id: &mut String, wanted: Option<&String>| {
            if let Some(new) = wanted.filter(|new| confirmed.contains_key(new)).or(renamed.get(id).copied()) {
                id.clone_from(new);
            }
        };
        for (name, platforms) in &mut self.variants {
            for (platform, pins) in platforms {
                let wanted = asked.variant(name, *platform);
                rename(&mut pins.dev.debs, wanted.map(|wanted| &wanted.dev.debs));
                for (name, package) in &mut pins.packages {
                    rename(
                        &mut package.sets.debs,
                        wanted.and_then(|wanted| Some(&wanted.packages.get(name)?.sets.debs)),
                    );
                }
            }
        }
        self.deb_sets.retain(|id, _| !renamed.contains_key(id));
        for parent in self.deb_sets.values_mut().filter_map(|set| set.question.parent.as_mut()) {
            rename(parent, None);
        }
        self.migrate_wheels(python);
        self.migrate_mirrors(asked);
    }

    /// Format 1 had one set for what builds need and for `apt.dev`. It does not say which file came for which, so all
    /// that the variants have in common stay with the builds, until that set is next solved.
    fn migrate_dev_tools<'a>(
        &mut self,
        asked: &'a Self,
        repositories: &BTreeMap<&String, &BTreeSet<Repository>>,
        keys: &BTreeMap<String, Digest>,
        confirmed: &mut BTreeMap<&'a String, String>,
    ) {
        let joint = |id: &'a String| {
            let mut chain = asked.chain(id).take_while(|(id, _)| shared_stage(id).is_none());
            let ((_, tools), (sdk, set)) = (chain.next()?, chain.next()?);
            let requests = &set.question.requests | &tools.question.requests;
            let parent_key = keys[confirmed.get(set.question.parent.as_ref()?)?];
            let question = DebQuestion { requests, ..set.question.clone() };
            let old = old_id(id, &question, repositories.get(id)?, Some(parent_key));
            let waves = keys.get(&old).and(self.deb_sets.get(&old))?.waves.clone();
            Some((id, sdk, old, waves))
        };
        let found: Vec<_> = asked.deb_sets.keys().filter_map(joint).collect();
        let only = |waves: &[Vec<Digest>], keeps: &dyn Fn(&Digest) -> bool| -> Vec<Vec<Digest>> {
            let waves = waves.iter().map(|wave| Vec::from_iter(wave.iter().copied().filter(keeps)));
            waves.filter(|wave| !wave.is_empty()).collect()
        };
        let answer = |lock: &mut Self, id: &String, waves: Vec<Vec<Digest>>| {
            let question = asked.deb_sets[id].question.clone();
            let checksum = Some(lock.checksum(&question, &waves));
            lock.deb_sets.entry(id.clone()).or_insert(DebSet { question, waves, checksum }).waves.concat()
        };
        for (id, sdk, old, waves) in &found {
            let siblings = found.iter().filter(|(_, other, ..)| other == sdk).map(|(.., waves)| waves);
            let is_common = |deb: &Digest| siblings.clone().all(|waves| waves.iter().any(|wave| wave.contains(deb)));
            let under = answer(self, sdk, only(waves, &is_common));
            answer(self, id, only(waves, &|deb| !under.contains(deb)));
            confirmed.insert(id, old.clone());
        }
    }

    /// Variants that shared a package's entry also had only one list of locations for each source.
    fn migrate_mirrors(&mut self, asked: &Self) {
        for (owner, own) in self.sources.iter_mut().filter(|(owner, _)| owner.package().is_some()) {
            let Some(wanted) = asked.sources.get(owner) else { continue };
            let standing: BTreeSet<Digest> = own.intersection(wanted).map(|source| source.sha256).collect();
            own.extend(wanted.iter().filter(|source| standing.contains(&source.sha256)).cloned());
        }
    }

    /// Format 1 stored these questions whole, but with the extra indexes sorted.
    fn migrate_wheels(&mut self, python: &[(User, Requirements)]) {
        let (mut renamed, mut carried) = (BTreeMap::new(), Vec::new());
        for (user, requirements) in python {
            let Some(own) = self.wheel_set(self.sets(user).and_then(|sets| sets.wheels.as_ref())) else { continue };
            let mut sorted = requirements.clone();
            sorted.extra_indexes.sort();
            let answers = |set: &WheelSet| set.interpreter == own.interpreter && set.requirements == sorted;
            if let Some((old, set)) = self.wheel_sets.iter().find(|(_, set)| answers(set) && set.is_intact()) {
                let mut new = WheelSet { requirements: requirements.clone(), ..set.clone() };
                new.answer(set.wheels.clone());
                renamed.insert(old.clone(), new.id());
                carried.push((user, new));
            }
        }
        self.wheel_sets.retain(|id, _| !renamed.contains_key(id));
        for pins in self.variants.values_mut().flat_map(BTreeMap::values_mut) {
            let sets = pins.packages.values_mut().map(|package| &mut package.sets).chain([&mut pins.dev]);
            for id in sets.filter_map(|sets| sets.wheels.as_mut()) {
                if let Some(new) = renamed.get(id) {
                    id.clone_from(new);
                }
            }
        }
        for (user, set) in carried {
            if let Some(sets) = self.sets_mut(user) {
                sets.wheels = Some(set.id());
            }
            self.wheel_sets.insert(set.id(), set);
        }
    }
}
