//! A base image: what the lock keeps of it, and how that is read from its manifests and layers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ecosystem::deb::{self, Deb};
use crate::ecosystem::distro::Distro;
use crate::ecosystem::oci::{Descriptor, Manifest};
use crate::types::digest::Digest;
use crate::types::error::{Error, Result, list};
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::text::decode;

/// It leaves room for one layer of packages, and for the tools and the project.
pub const MAX_LAYERS: usize = 79;

const STATUS: &str = "/var/lib/dpkg/status";
/// The first is usually a link to the second.
const OS_RELEASE: [&str; 2] = ["/etc/os-release", "/usr/lib/os-release"];

/// One platform of an image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseImage {
    /// What the tag named. It is `manifest` itself, if the image is for only one platform.
    pub index: Digest,
    pub manifest: Digest,
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
    pub distro: Distro,
    pub suite: Name,
    pub env: BTreeMap<String, String>,
    pub debs: Vec<Deb>,
}

impl BaseImage {
    /// With OCI's media types in place of Docker's. The bytes that they describe are the same.
    pub fn oci_manifest(&self) -> Manifest {
        let typed = |blob: &Descriptor, kind: &str| Descriptor {
            media_type: format!("application/vnd.oci.image.{kind}"),
            ..blob.clone()
        };
        let layer = |layer: &Descriptor| match &layer.media_type {
            kind if kind.ends_with("gzip") => typed(layer, "layer.v1.tar+gzip"),
            kind if kind.ends_with("zstd") => typed(layer, "layer.v1.tar+zstd"),
            _ => typed(layer, "layer.v1.tar"),
        };
        Manifest { config: typed(&self.config, "config.v1+json"), layers: self.layers.iter().map(layer).collect() }
    }
}

/// What a registry has under a name.
pub enum Listing {
    Image(Manifest),
    /// An index, which has this for the platform.
    Index(Digest),
}

impl Listing {
    pub fn parse(bytes: &[u8], platform: Platform) -> Result<Self> {
        let value: Value = serde_json::from_slice(bytes).unwrap_or_default();
        if value["schemaVersion"] == 1 {
            return Err(Error::failed("its manifest has schema 1, which engines no longer read")
                .help("use a newer image, or push this one again with a current engine"));
        }
        let Some(entries) = value["manifests"].as_array() else {
            let manifest = Manifest::deserialize(&value).map_err(|error| {
                Error::failed(format!("its manifest cannot be read: {error}")).help("check that this is a registry")
            })?;
            if manifest.layers.len() > MAX_LAYERS {
                let message = format!("it has {} layers, and a base can have {MAX_LAYERS}", manifest.layers.len());
                return Err(
                    Error::failed(message).help("squash it: runtimes cannot start an image of many more than 100")
                );
            }
            return Ok(Self::Image(manifest));
        };
        let named = |wanted: &str| entries.iter().find(|entry| platform_of(&entry["platform"]) == wanted);
        // An entry without a platform is an index in its turn, or an image that says so itself.
        let found = named(&platform.to_string()).or_else(|| named("/"));
        found.and_then(|entry| entry["digest"].as_str()?.parse().ok()).map(Self::Index).ok_or_else(|| {
            let platforms = entries.iter().map(|entry| platform_of(&entry["platform"]));
            other_platforms(platform, platforms.filter(|name| name != "unknown/unknown"))
        })
    }
}

fn platform_of(value: &Value) -> String {
    ["os", "architecture"].map(|key| value[key].as_str().unwrap_or_default()).join("/")
}

fn other_platforms(wanted: Platform, found: impl IntoIterator<Item = String>) -> Error {
    Error::failed(format!("it is not for {wanted}, but for {}", list(found))).help("change `platforms`, or the image")
}

/// Checks an image's configuration, and returns its variables.
pub fn environment(config: &[u8], platform: Platform) -> Result<BTreeMap<String, String>> {
    let value: Value = serde_json::from_slice(config).unwrap_or_default();
    if platform_of(&value) != platform.to_string() {
        return Err(other_platforms(platform, [platform_of(&value)]));
    }
    if value["config"]["OnBuild"].as_array().is_some_and(|triggers| !triggers.is_empty()) {
        return Err(Error::failed("it has ONBUILD steps, which would run unpinned").help("use an image without them"));
    }
    let lines = value["config"]["Env"].as_array().into_iter().flatten().filter_map(Value::as_str);
    Ok(lines.filter_map(|line| line.split_once('=')).map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

/// The few files that say what an image is, as its layers so far have left them.
#[derive(Default)]
pub struct Files(BTreeMap<String, Vec<u8>>);

impl Files {
    pub fn wants(path: &str) -> bool {
        path == STATUS || OS_RELEASE.contains(&path)
    }

    /// Whether deleting or replacing this path can matter. A folder that is only emptied ends in a slash.
    pub fn touches(path: &str) -> bool {
        OS_RELEASE.iter().chain([&STATUS]).any(|file| is_within(file, path))
    }

    /// A layer's deletions count only for the layers below it.
    pub fn add_layer(&mut self, deleted: &[String], added: Vec<(String, Vec<u8>)>) {
        self.0.retain(|file, _| !deleted.iter().any(|path| is_within(file, path)));
        self.0.extend(added);
    }

    pub fn distro(&self) -> Result<(Distro, Name)> {
        let text = OS_RELEASE.iter().find_map(|path| self.0.get(*path)).map(|bytes| decode(bytes));
        let text = text.unwrap_or_default();
        let field =
            |key: &str| text.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().trim_matches(['"', '\''])));
        let distro = match field("ID=") {
            Some("debian") => Some(Distro::Debian),
            Some("ubuntu") => Some(Distro::Ubuntu),
            _ => None,
        };
        distro.zip(field("VERSION_CODENAME=").and_then(|suite| suite.parse().ok())).ok_or_else(|| {
            let found = field("PRETTY_NAME=").or(field("ID=")).unwrap_or("no system that has an os-release file");
            Error::failed(format!("it is {found}")).help("use an image of a release of Debian or Ubuntu")
        })
    }

    pub fn debs(&self, platform: Platform) -> Result<Vec<Deb>> {
        let status = self.0.get(STATUS).ok_or_else(|| {
            Error::failed(format!("it has no {STATUS}")).help("use an image in which dpkg still works")
        })?;
        Ok(deb::installed(status, platform)?)
    }
}

fn is_within(file: &str, path: &str) -> bool {
    file.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || path.ends_with('/'))
}
