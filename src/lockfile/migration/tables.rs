//! The first step: what a lock of format 1 says by itself.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::Keys;
use crate::ecosystem::deb::Deb;
use crate::ecosystem::distro::Distro;
use crate::ecosystem::python::{Interpreter, Requirements, Wheel};
use crate::lockfile::wire::{Salvage, label};
use crate::lockfile::{
    Bases, Checkout, DebQuestion, DebSet, Lock, Owner, PackagePins, Sets, Source, System, VariantPins, WheelSet,
};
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
pub struct Tables {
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
        let mut pins = VariantPins { dev, providers: environment.requested.clone(), ..VariantPins::default() };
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
                graft: false,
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
