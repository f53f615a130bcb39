//! Reads format 1, with every pin. Nothing else in envgen knows that format.
//!
//! It takes two steps. The first needs only the file. But a deb set of format 1 does not store its whole question: only
//! its ID, a digest, has the components and the repositories. So the second step takes the questions that the manifests
//! ask, works out the ID that each had, and carries that set's answer over.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::wire::{Salvage, label};
use super::{Bases, Checkout, DebQuestion, DebSet, Lock, Owner, PackagePins, Sets, Source, System, User, VariantPins};
use super::{WheelSet, shared_stage};
use crate::ecosystem::deb::{Deb, Repository};
use crate::ecosystem::distro::Distro;
use crate::ecosystem::python::{Interpreter, Requirements, Wheel};
use crate::manifest::recipe::Folder;
use crate::types::condition::Scalar;
use crate::types::digest::Digest;
use crate::types::location::Location;
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::reference::Reference;
use crate::types::version::Version;

type Listing = BTreeMap<String, Digest>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Tables {
    variants: BTreeMap<Name, BTreeMap<Platform, Environment>>,
    packages: BTreeMap<String, Package>,
    deb_sets: BTreeMap<String, OldDebSet>,
    debs: BTreeMap<String, Deb>,
    wheel_sets: BTreeMap<String, OldWheelSet>,
    bases: Bases,
    checkouts: BTreeMap<Owner, BTreeMap<String, Vec<Checkout>>>,
    found: BTreeMap<Owner, BTreeMap<Location, Digest>>,
    /// envgen's own scripts and settings.
    kit: Listing,
    recipes: BTreeMap<Name, Listing>,
    files: BTreeMap<Digest, File>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Environment {
    dev: String,
    wheel_set: Option<String>,
    packages: BTreeMap<Name, String>,
    requested: BTreeMap<Name, Name>,
    project: Project,
    suites: BTreeMap<Name, Steps>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Project {
    build: Steps,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Steps {
    sources: Vec<Source>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Package {
    version: Version,
    #[serde(default)]
    options: BTreeMap<Name, Scalar>,
    #[serde(default)]
    dependencies: BTreeMap<Name, Dependency>,
    deb_set: String,
    wheel_set: Option<String>,
    build: Steps,
}

#[derive(Deserialize)]
struct Dependency {
    package: Name,
}

#[derive(Deserialize)]
struct OldDebSet {
    key: Digest,
    parent: Option<String>,
    image: Option<Reference>,
    #[serde(default)]
    distro: Distro,
    suite: Name,
    platform: Platform,
    requests: BTreeSet<String>,
    waves: Vec<Vec<String>>,
}

#[derive(Deserialize)]
struct OldWheelSet {
    key: Digest,
    interpreter: Interpreter,
    requirements: Requirements,
    wheels: Vec<Wheel>,
}

/// Only scripts and users' files can have come as anything but text.
#[derive(Deserialize)]
struct File {
    text: Option<String>,
}

/// The key of each deb set that is intact. The IDs of the sets on top of it are made of that.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Keys(pub BTreeMap<String, Digest>);

impl Tables {
    fn text(&self, digest: &Digest) -> Option<&String> {
        self.files.get(digest)?.text.as_ref().filter(|text| Digest::of(text) == *digest)
    }

    fn seed(&self) -> Option<String> {
        let settings: toml::Table = self.text(self.kit.get("kit.toml")?)?.parse().ok()?;
        Some(settings.get("seed")?.as_str()?.to_owned())
    }

    fn scripts(&self, folder: &str) -> BTreeMap<&str, &Digest> {
        self.kit.iter().filter_map(|(path, digest)| Some((path.strip_prefix(folder)?, digest))).collect()
    }

    fn has_its_key(&self, set: &OldDebSet, waves: &[Vec<Digest>]) -> bool {
        let key = match set.parent.as_ref().map(|id| self.deb_sets.get(id)) {
            Some(None) => return false,
            Some(Some(parent)) if waves.is_empty() => parent.key,
            Some(Some(parent)) => Digest::of_document(&(parent.key, waves)),
            None if set.image.is_some() => return true,
            None if set.distro == Distro::Debian => Digest::of_document(&(self.scripts("debs/"), waves)),
            None => Digest::of_document(&(self.scripts("debs/"), self.scripts("ubuntu/"), waves)),
        };
        key == set.key
    }

    fn wheel_set(&self, OldWheelSet { key, interpreter, requirements, wheels }: &OldWheelSet) -> WheelSet {
        let is_python = |(path, _): &(&String, &Digest)| *path == "python.toml" || path.starts_with("python/");
        let scripts = Digest::of_document(&self.kit.iter().filter(is_python).collect::<BTreeMap<_, _>>());
        let files: Vec<_> =
            wheels.iter().map(|wheel| (&wheel.name, wheel.location.file_name(), wheel.sha256)).collect();

        let (interpreter, requirements) = (interpreter.clone(), requirements.clone());
        let mut set = WheelSet { interpreter, requirements, wheels: wheels.clone(), checksum: None };
        if Digest::of_document(&(scripts, &set.interpreter.python, files)) == *key {
            set.answer(wheels.clone());
        }
        set
    }

    fn variant(&self, environment: &Environment, lock: &mut Lock) -> VariantPins {
        let dev = Sets { debs: environment.dev.clone(), wheels: environment.wheel_set.clone() };
        let mut pins = VariantPins { dev, providers: environment.requested.clone(), packages: BTreeMap::new() };
        for (name, id) in &environment.packages {
            let Some(package) = self.packages.get(id) else { continue };
            let (version, options) = (package.version.clone(), package.options.clone());
            self.add_sources(Owner::Package(name.clone(), version.clone()), &package.build, lock);
            let sets = Sets { debs: package.deb_set.clone(), wheels: package.wheel_set.clone() };
            pins.packages.insert(name.clone(), PackagePins { version, options, sets });
            let dependencies = package.dependencies.iter();
            pins.providers.extend(dependencies.map(|(asked, dependency)| (asked.clone(), dependency.package.clone())));
        }
        pins.providers.retain(|asked, package| asked != package);
        self.add_sources(Owner::Project, &environment.project.build, lock);
        for (name, suite) in &environment.suites {
            self.add_sources(Owner::Suite(name.clone()), suite, lock);
        }
        pins
    }

    fn add_sources(&self, owner: Owner, steps: &Steps, lock: &mut Lock) {
        let checkouts = || self.checkouts.get(&owner).into_iter().flatten().flat_map(|(_, checkouts)| checkouts);
        for source in &steps.sources {
            if !checkouts().any(|checkout| source.urls.contains(&checkout.location)) {
                let found = self.found.get(&owner).zip(source.urls.first()).and_then(|(found, url)| found.get(url));
                let source = Source { found: found == Some(&source.sha256), ..source.clone() };
                lock.sources.entry(owner.clone()).or_default().insert(source);
            }
        }
    }
}

impl From<Tables> for Salvage {
    fn from(tables: Tables) -> Self {
        let mut lock = Lock { seed: tables.seed(), ..Lock::default() };
        for (name, platforms) in &tables.variants {
            for (platform, environment) in platforms {
                let pins = tables.variant(environment, &mut lock);
                lock.variants.entry(name.clone()).or_default().insert(*platform, pins);
            }
        }

        let mut keys = BTreeMap::new();
        for (id, set) in &tables.deb_sets {
            let digest = |id: &String| tables.debs.get(id).filter(|deb| deb.has_file())?.sha256;
            let waves: Vec<Vec<_>> = set.waves.iter().map(|wave| wave.iter().filter_map(digest).collect()).collect();
            if tables.has_its_key(set, &waves) {
                keys.insert(id.clone(), set.key);
            }
            let (suite, image, components) = (set.suite.clone(), set.image.clone(), BTreeSet::new());
            let question = DebQuestion {
                system: System { distro: set.distro, suite, platform: set.platform, components, image },
                parent: set.parent.clone(),
                repositories: BTreeSet::new(),
                flavour: None,
                requests: set.requests.clone(),
            };
            lock.deb_sets.insert(id.clone(), DebSet { question, waves, checksum: None });
        }
        lock.format_1 = Some(Keys(keys));
        lock.wheel_sets = tables.wheel_sets.iter().map(|(id, set)| (id.clone(), tables.wheel_set(set))).collect();

        let mut damage = None;
        for (name, listing) in &tables.recipes {
            let file = |(path, digest): (&String, &Digest)| match tables.text(digest) {
                Some(text) => Ok((path.clone(), text.clone().into_bytes())),
                None => Err(["files".to_owned(), digest.to_string()]),
            };
            match listing.iter().map(file).collect::<Result<Folder, _>>() {
                Ok(folder) => drop(lock.recipes.insert(name.clone(), folder)),
                Err(keys) => drop(damage.get_or_insert(keys)),
            }
        }

        let files = tables.debs.into_values().filter(Deb::has_file);
        lock.debs = files.filter_map(|deb| Some((deb.sha256?, deb))).collect();
        (lock.bases, lock.checkouts) = (tables.bases, tables.checkouts);
        for image in lock.bases.values_mut().flat_map(BTreeMap::values_mut) {
            image.debs.sort_by_cached_key(label);
        }
        Self { lock, damage }
    }
}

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
    /// set's `repositories` come with their keys, since format 1 counted one with two lists of keys twice.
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
            let old = old_id(id, question, repositories[id], parent_key);
            let Some(set) = self.deb_sets.get(&old).filter(|_| keys.contains_key(&old)) else { continue };
            let (waves, checksum) = (set.waves.clone(), Some(self.checksum(question, &set.waves)));
            self.deb_sets.entry(id.clone()).or_insert(DebSet { question: question.clone(), waves, checksum });
            confirmed.insert(id, old);
        }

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
