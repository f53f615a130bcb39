//! The tables of format 2, and how they are read.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::merge::first_marker;
use super::{
    Checkout, CondaSet, DebQuestion, DebSet, Lock, Owner, Source, VariantPins, WheelSet, is_default, migration,
};
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::deb::Deb;
use crate::ecosystem::distro::Distro;
use crate::ecosystem::oci::Descriptor;
use crate::types::digest::Digest;
use crate::types::document::Document;
use crate::types::error::{Error, Result};
use crate::types::location::{Location, Snapshot};
use crate::types::name::{Name, checked_string};
use crate::types::platform::Platform;
use crate::types::reference::Reference;

pub(super) const FORMAT: u64 = 2;

/// What every format has.
#[derive(Deserialize)]
struct Header {
    format: u64,
    envgen: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Tables {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    #[serde(rename = "envgen")]
    _envgen: IgnoredAny,
    seed: Option<String>,
    variants: BTreeMap<Name, BTreeMap<Platform, VariantPins>>,
    sources: BTreeMap<Owner, BTreeSet<Source>>,
    checkouts: BTreeMap<Owner, BTreeMap<String, Vec<Checkout>>>,
    wheel_sets: BTreeMap<String, WheelSet>,
    conda_sets: BTreeMap<String, CondaSet>,
    deb_sets: BTreeMap<String, Set>,
    debs: BTreeMap<Label, File>,
    relations: BTreeMap<Label, Relations>,
    bases: BTreeMap<Reference, BTreeMap<Platform, Base>>,
    recipes: BTreeMap<Name, Recipe>,
}

checked_string!(
    /// `NAME VERSION ARCH`, and the start of the digest if two files have those.
    Label,
    |text| match text.split(' ').count() {
        3 | 4 => Ok(text.to_owned()),
        _ => Err(format!("{text:?} is not the name, version and architecture of a .deb")),
    }
);

#[derive(Serialize, Deserialize)]
pub(super) struct Set {
    #[serde(flatten)]
    pub question: DebQuestion,
    pub checksum: Option<String>,
    /// Each file by its name alone, or by its label if the lock has several of that name.
    pub waves: Vec<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct File {
    pub sha256: Digest,
    pub location: Location,
    pub snapshot: Option<Snapshot>,
}

/// The source package, and the relations, which keep a file a candidate after the index has dropped it.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Relations {
    #[serde(skip_serializing_if = "is_default")]
    source: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pre_depends: String,
    #[serde(skip_serializing_if = "is_default")]
    depends: String,
    #[serde(skip_serializing_if = "is_default")]
    provides: String,
    #[serde(skip_serializing_if = "is_default")]
    conflicts: String,
    #[serde(skip_serializing_if = "is_default")]
    breaks: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Base {
    index: Digest,
    manifest: Digest,
    config: Descriptor,
    layers: Vec<Descriptor>,
    distro: Distro,
    suite: Name,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    debs: BTreeMap<String, Relations>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Recipe {
    checksum: String,
    files: BTreeMap<String, String>,
}

pub(super) fn label(deb: &Deb) -> String {
    format!("{} {} {}", deb.name, deb.version, deb.arch)
}

fn deb(label: &str, file: Option<File>, relations: Relations) -> Deb {
    let mut words = label.split(' ').map(str::to_owned);
    let [name, version, arch] = [(); 3].map(|()| words.next().unwrap_or_default());
    let Relations { source, pre_depends, depends, provides, conflicts, breaks } = relations;
    let (sha256, location, snapshot) =
        file.map(|file| (Some(file.sha256), Some(file.location), file.snapshot)).unwrap_or_default();
    Deb { name, version, arch, source, sha256, location, snapshot, pre_depends, depends, provides, conflicts, breaks }
}

impl From<&Deb> for Relations {
    fn from(deb: &Deb) -> Self {
        let Deb { source, pre_depends, depends, provides, conflicts, breaks, .. } = deb.clone();
        Self { source, pre_depends, depends, provides, conflicts, breaks }
    }
}

impl From<&BaseImage> for Base {
    fn from(image: &BaseImage) -> Self {
        let BaseImage { index, manifest, config, layers, distro, suite, env, debs } = image.clone();
        let debs = debs.iter().map(|deb| (label(deb), deb.into())).collect();
        Self { index, manifest, config, layers, distro, suite, env, debs }
    }
}

impl From<Base> for BaseImage {
    fn from(Base { index, manifest, config, layers, distro, suite, env, debs }: Base) -> Self {
        let debs = debs.into_iter().map(|(label, relations)| deb(&label, None, relations)).collect();
        Self { index, manifest, config, layers, distro, suite, env, debs }
    }
}

impl Recipe {
    pub fn new(files: BTreeMap<String, String>) -> Self {
        Self { checksum: Digest::of_document(&files).short(), files }
    }
}

/// A lock, less the recipes that do not match their checksums.
pub(super) struct Salvage {
    pub lock: Lock,
    /// The keys of the first such recipe.
    pub damage: Option<[String; 2]>,
}

impl From<Tables> for Salvage {
    fn from(mut tables: Tables) -> Self {
        let Tables { seed, variants, sources, checkouts, wheel_sets, conda_sets, .. } = tables;
        let mut lock = Lock { seed, variants, sources, checkouts, wheel_sets, conda_sets, ..Lock::default() };

        let mut digests: BTreeMap<String, Vec<Digest>> = BTreeMap::new();
        for (label, file) in tables.debs {
            let digest = file.sha256;
            let deb = deb(&label, Some(file), tables.relations.remove(&label).unwrap_or_default());
            for name in [label.to_string(), deb.name.clone()] {
                digests.entry(name).or_default().push(digest);
            }
            lock.debs.insert(digest, deb);
        }
        // A name that no longer means one file leaves the set without its checksum, and each such file a candidate.
        let wave = |names: Vec<String>| names.iter().filter_map(|name| digests.get(name)).flatten().copied().collect();
        for (id, Set { question, checksum, waves }) in tables.deb_sets {
            lock.deb_sets.insert(id, DebSet { question, checksum, waves: waves.into_iter().map(wave).collect() });
        }
        for (name, platforms) in tables.bases {
            lock.bases.insert(name, platforms.into_iter().map(|(platform, base)| (platform, base.into())).collect());
        }

        let mut damage = None;
        for (name, Recipe { checksum, files }) in tables.recipes {
            let recipe = Recipe::new(files);
            if recipe.checksum == checksum {
                lock.recipes.insert(name, recipe.files.into_iter().map(|(path, text)| (path, text.into())).collect());
            } else {
                damage.get_or_insert(["recipes".to_owned(), name.to_string()]);
            }
        }
        Self { lock, damage }
    }
}

fn damaged(document: &Document, error: Error) -> Error {
    error.help(format!("restore {} from version control, or delete it and run `envgen lock`", document.path()))
}

impl Lock {
    /// Reads every format up to this envgen's own.
    pub fn parse(document: &Document) -> Result<Self> {
        if let Some(marker) = first_marker(document.text()) {
            let error = document.error(marker, "the lock has merge conflicts");
            return Err(error.help("run `envgen lock`: it keeps every pin that the two sides do not disagree on"));
        }
        let Salvage { lock, damage } = read(document)?;
        let Some([table, key]) = damage else { return Ok(lock) };
        let origin = document.origin(vec![Vec::new()]).key(table).key(key);
        Err(damaged(document, origin.invalid("this text does not match its checksum")))
    }
}

pub(super) fn read(document: &Document) -> Result<Salvage> {
    let damaged = |error: Error| damaged(document, error);
    let table = document.table().map_err(damaged)?;
    let mut header = toml::Spanned::new(0..0, toml::de::DeTable::new());
    let entries = ["format", "envgen"].into_iter().filter_map(|key| table.get_ref().get_key_value(key));
    header.get_mut().extend(entries.map(|(key, value)| (key.clone(), value.clone())));
    let Header { format, envgen } = document.read(header).map_err(damaged)?;

    let origin = document.origin(vec![Vec::new()]).key("format");
    match format {
        FORMAT => Ok(document.read::<Tables>(table).map_err(damaged)?.into()),
        1 => Ok(document.read::<migration::Tables>(table).map_err(damaged)?.into()),
        0 => Err(damaged(origin.invalid("there is no lock format 0"))),
        _ => {
            let writer = envgen.map_or_else(|| "a newer envgen".to_owned(), |version| format!("envgen {version}"));
            let message = format!("this lock has format {format}, and this envgen reads up to format {FORMAT}");
            Err(origin.invalid(message).help(format!("{writer} wrote it: upgrade envgen")))
        }
    }
}
