//! `lockfiles/NAME.lock`: every input of an image, by digest.
//!
//! These types are the file format and, through [`Inputs`], the definition of a key. A new field must be left out when it
//! has its default, so that old locks keep their bytes and their keys.

mod diff;
mod keys;
mod merge;
mod moves;
mod project;
mod sets;
mod stage;
mod steps;
mod suspects;
mod view;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

pub use self::diff::{Sides, changes};
pub use self::keys::Memo;
pub use self::moves::{Move, moves};
pub use self::project::{Artifacts, Project, Runtime, Suite};
pub use self::sets::{DebSet, WheelSet};
pub use self::stage::Stage;
pub use self::steps::{Checkout, Flag, Owner, Source, Steps};
pub use self::suspects::suspects;
pub use self::view::{Download, LockedVariant};
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::deb::Deb;
use crate::manifest::recipe::{Folder, Kind};
use crate::types::condition::Scalar;
use crate::types::digest::{Digest, to_value};
use crate::types::document::Document;
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::name::{Name, Variable};
use crate::types::platform::Platform;
use crate::types::reference::Reference;
use crate::types::template::Template;
use crate::types::version::Version;

const FORMAT: u64 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Lock {
    pub variants: BTreeMap<Name, BTreeMap<Platform, Environment>>,
    /// By [`Package::id`], so that variants share an entry where their inputs are equal.
    pub packages: BTreeMap<String, Package>,
    /// By a digest of what was asked, so that the same question is never solved twice.
    pub deb_sets: BTreeMap<String, DebSet>,
    pub debs: BTreeMap<String, Deb>,
    /// Like the deb sets.
    pub wheel_sets: BTreeMap<String, WheelSet>,
    pub bases: BTreeMap<Reference, BTreeMap<Platform, BaseImage>>,
    /// What each git source has turned out to be: by [`Owner`], then by URL and revision.
    pub checkouts: BTreeMap<String, BTreeMap<String, Vec<Checkout>>>,
    /// The digests that `lock` found for sources without one: by [`Owner`], then by first URL.
    pub found: BTreeMap<String, BTreeMap<Location, Digest>>,
    pub kit: BTreeMap<String, Digest>,
    /// The built-in recipes that are used.
    pub recipes: BTreeMap<Name, BTreeMap<String, Digest>>,
    pub files: BTreeMap<Digest, File>,
}

/// One variant on one platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Environment {
    /// The deb sets that provide busybox, curl and `dev`.
    pub seed: String,
    pub downloader: String,
    pub dev: String,
    /// The deb set whose tools unpack a base that busybox cannot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unpacker: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wheel_set: Option<String>,
    /// Every package, build dependencies included.
    #[serde(default, skip_serializing_if = "is_default")]
    pub packages: BTreeMap<Name, String>,
    /// The package behind each name under `[packages]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requested: BTreeMap<Name, Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_architectures: Vec<Version>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<Variable, Template>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: Option<Project>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suites: BTreeMap<Name, Suite>,
    #[serde(skip)]
    pub dev_key: Memo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Package {
    /// The digest of [`Inputs::document`].
    pub key: Digest,
    pub deb_set: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wheel_set: Option<String>,
    /// In the keys of its dependents, not in its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exports: BTreeMap<Variable, Template>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub license: String,
    /// Whether pushing it needs the workspace's consent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restricted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime: Runtime,
    #[serde(flatten)]
    pub inputs: Inputs,
}

impl Package {
    pub fn id(name: &Name, key: &Digest) -> String {
        format!("{name}-{}", key.short())
    }

    pub fn prefix(&self) -> String {
        format!("/opt/envgen/{}-{}-{}", self.key.short(), self.inputs.name, self.inputs.version)
    }
}

/// What a package's stage consumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Inputs {
    pub name: Name,
    pub version: Version,
    pub platform: Platform,
    /// The key of its deb set, which covers the base.
    pub debs: Digest,
    /// The key of its wheel set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wheels: Option<Digest>,
    /// The part of the kit that builds packages.
    pub kit: Digest,
    /// The `.deb` packages, beyond the base, whose libraries it may load.
    pub run_debs: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: BTreeMap<Name, Scalar>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependencies: BTreeMap<Name, Dependency>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_architectures: Vec<Version>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gcc: Option<Version>,
    pub build: Steps,
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Option<Check>,
}

impl Inputs {
    /// What is hashed into the key, and compared to explain a new one: the inputs, without where they come from.
    pub fn document(&self) -> serde_json::Value {
        let mut inputs = self.clone();
        inputs.build.sources.iter_mut().for_each(|source| source.urls.clear());
        to_value(&inputs)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub package: Name,
    pub key: Digest,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exports: BTreeMap<Variable, Template>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Check {
    pub script: Digest,
    #[serde(default, skip_serializing_if = "is_default")]
    pub driver_stubs: bool,
}

/// A script, a patch or another small file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum File {
    Text(String),
    /// For what a checkout with other line ends, or an editor, could damage.
    Base64(String),
}

impl File {
    fn new(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) if !text.contains(['\r', '\0']) => Self::Text(text.to_owned()),
            _ => Self::Base64(BASE64_STANDARD.encode(bytes)),
        }
    }

    /// Damage shows when the lock is read, as a wrong digest.
    pub fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Base64(text) => BASE64_STANDARD.decode(text).unwrap_or_default(),
        }
    }
}

fn damaged(document: &Document, error: Error) -> Error {
    error.help(format!("restore {} from version control, or delete it and run `envgen lock`", document.path()))
}

impl Lock {
    /// References inside the result may dangle. It serves as pins for a derivation, and only that is ever rendered.
    pub fn parse(document: &Document) -> Result<Self> {
        if let Some(marker) = merge::first_marker(document.text()) {
            let error = document.error(marker, "the lock has merge conflicts");
            return Err(error.help("run `envgen lock`: it keeps every pin that the two sides do not disagree on"));
        }
        let lock = Self::read(document)?;
        let wrong =
            lock.files.iter().find(|(digest, file)| Digest::of(file.bytes()) != **digest).map(|(digest, _)| *digest);
        wrong.map_or(Ok(lock), |digest| {
            let origin = document.origin(vec![Vec::new()]).key("files").key(digest);
            Err(damaged(document, origin.invalid("this file does not have its digest")))
        })
    }

    fn read(document: &Document) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }

        let damaged = |error: Error| damaged(document, error);
        let origin = document.origin(vec![Vec::new()]);
        let table = document.table().map_err(damaged)?;
        let mut header = toml::Spanned::new(0..0, toml::de::DeTable::new());
        header
            .get_mut()
            .extend(table.get_ref().get_key_value("format").map(|(key, value)| (key.clone(), value.clone())));
        match document.read::<Header>(header).map_err(damaged)?.format {
            FORMAT => {}
            format if format > FORMAT => {
                let message = format!("this lock has format {format}, and this envgen reads up to format {FORMAT}");
                return Err(origin.key("format").invalid(message).help("a newer envgen wrote it: upgrade envgen"));
            }
            format => return Err(damaged(origin.key("format").invalid(format!("there is no lock format {format}")))),
        }
        document.read(table).map_err(damaged)
    }

    pub fn store(&mut self, bytes: &[u8]) -> Digest {
        let digest = Digest::of(bytes);
        self.files.entry(digest).or_insert_with(|| File::new(bytes));
        digest
    }

    pub fn store_folder(&mut self, folder: &Folder) -> BTreeMap<String, Digest> {
        folder.iter().map(|(path, bytes)| (path.clone(), self.store(bytes))).collect()
    }

    /// `None` if the lock does not hold all of it.
    pub fn folder(&self, listing: &BTreeMap<String, Digest>) -> Option<Folder> {
        let files = listing.iter().map(|(path, digest)| Some((path.clone(), self.files.get(digest)?.bytes())));
        files.collect::<Option<Folder>>().filter(|folder| !folder.is_empty())
    }

    /// The package that each virtual name means in an environment.
    pub fn providers(&self, environment: &Environment) -> BTreeMap<Name, Name> {
        let packages = environment.packages.values().filter_map(|id| self.packages.get(id));
        let asks = packages
            .flat_map(|package| &package.inputs.dependencies)
            .map(|(asked, dependency)| (asked, &dependency.package));
        let asks = asks.chain(&environment.requested).filter(|(asked, package)| asked != package);
        asks.map(|(asked, package)| (asked.clone(), package.clone())).collect()
    }

    /// Every source of every variant.
    pub fn sources(&self) -> impl Iterator<Item = (Owner<'_>, &Source)> {
        let packages = self.packages.values().map(|package| &package.inputs);
        let packages = packages.map(|inputs| (Owner::Package(&inputs.name, &inputs.version), &inputs.build.sources));
        let environments = || self.variants.values().flat_map(BTreeMap::values);
        let projects = environments()
            .flat_map(|environment| &environment.project)
            .map(|project| (Owner::Project, &project.build.sources));
        let suites = environments()
            .flat_map(|environment| &environment.suites)
            .map(|(name, suite)| (Owner::Suite(name), &suite.sources));
        packages
            .chain(projects)
            .chain(suites)
            .flat_map(|(owner, sources)| sources.iter().map(move |source| (owner, source)))
    }
}
