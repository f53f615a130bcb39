//! Built images, kept under their keys: in a registry, or in a folder that CI jobs hand on.
//!
//! A tag is written only after every blob that it refers to, and an image is used only if its configuration, which is
//! checked by digest, names the full key. So a push that is cut off or raced leaves nothing wrong behind.

mod artifact;
mod directory;
mod docker_archive;
mod export;
mod layers;
mod layout;
mod registry;
mod tag;
mod upload;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use log::debug;
use serde_json::json;

pub use self::artifact::artifact;
use self::directory::DirectoryStore;
pub use self::export::{Export, Format};
pub use self::layout::LocalImage;
use self::registry::Registry;
pub use self::tag::{CACHE, CacheTag, Suffix};
use crate::ecosystem::oci::{CONFIG, Descriptor, Manifest, key_of, with_key};
use crate::host::cache::Cache;
use crate::host::parallel::{self, for_each};
use crate::host::progress::{Event, Progress};
use crate::net::Fetcher;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::namespace::Namespace;

const MAX_CONFIG: u64 = 16 << 20;

/// The layer of a record. Some registries refuse an image that has none.
pub const EMPTY_TAR: [u8; 1024] = [0; 1024];

trait Store: Sync {
    fn manifest(&self, tag: &CacheTag) -> Result<Option<Vec<u8>>>;
    /// The digest of that manifest.
    fn digest(&self, tag: &CacheTag) -> Result<Option<Digest>> {
        Ok(self.manifest(tag)?.map(Digest::of))
    }
    fn has_blob(&self, repository: &str, blob: &Descriptor) -> Result<bool>;
    /// Puts it into the cache, checked. `false` if it is not there.
    fn get_blob(&self, repository: &str, blob: &Descriptor) -> Result<bool>;
    fn put_blob(&self, repository: &str, blob: &Descriptor, path: &Path) -> Result<()>;
    fn put_manifest(&self, tag: &CacheTag, bytes: &[u8]) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Registry,
    Directory,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Registry => "registry",
            Self::Directory => "directory",
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scrutiny {
    /// A tag that names its key is taken at its word, unless its manifest is at hand: Docker Hub counts reading one as a pull.
    Glance,
    Thorough,
}

/// An image that carries the key of its tag.
pub struct Found {
    tag: CacheTag,
    pub place: Place,
    bytes: Vec<u8>,
    manifest: Manifest,
}

impl Found {
    pub fn key(&self) -> Digest {
        self.tag.key
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.bytes)
    }

    pub fn is_built_on(&self, other: &Self) -> bool {
        self.manifest.layers.starts_with(&other.manifest.layers)
    }
}

/// An image that is only there to carry a key, and perhaps one tar file. Returns its manifest and its configuration.
fn carrier(key: Digest, layer: Digest, size: u64) -> (Manifest, Vec<u8>) {
    let rootfs = json!({ "type": "layers", "diff_ids": [format!("sha256:{layer}")] });
    let config = json!({ "architecture": "unknown", "os": "unknown", "rootfs": rootfs }).to_string();
    let config = with_key(config.as_bytes(), key).unwrap_or_default();
    let layer = Descriptor { media_type: "application/vnd.oci.image.layer.v1.tar".to_owned(), digest: layer, size };
    (Manifest { config: Descriptor::of(CONFIG, &config), layers: vec![layer] }, config)
}

pub struct Stores<'a> {
    registry: Option<Registry<'a>>,
    directory: Option<DirectoryStore<'a>>,
    /// Whether only the tags that this run has handed over count. The registry's blobs always do: they go by their digests.
    pub are_fresh: bool,
    cache: &'a Cache,
    progress: Progress<'a>,
}

impl<'a> Stores<'a> {
    pub fn new(
        registry: Option<&'a Namespace>,
        directory: Option<PathBuf>,
        fetcher: &'a Fetcher<'a>,
        cache: &'a Cache,
        progress: Progress<'a>,
    ) -> Self {
        let registry = registry.map(|namespace| Registry::new(namespace, fetcher));
        let directory = directory.map(|folder| DirectoryStore { folder, cache });
        Self { registry, directory, are_fresh: false, cache, progress }
    }

    pub fn has_registry(&self) -> bool {
        self.registry.is_some()
    }

    pub fn require_registry(&self) -> Result<()> {
        self.registry().map(drop)
    }

    fn registry(&self) -> Result<&Registry<'a>> {
        let missing =
            || Error::invalid("there is no registry").help("set `registry` in envgen.toml, or pass --registry");
        self.registry.as_ref().ok_or_else(missing)
    }

    /// The nearest first.
    fn all(&self) -> impl Iterator<Item = (Place, &dyn Store)> {
        let directory = self.directory.iter().map(|store| (Place::Directory, store as &dyn Store));
        directory.chain(self.registry.iter().map(|store| (Place::Registry, store as &dyn Store)))
    }

    /// Those in which tags are looked up.
    fn in_use(&self) -> impl Iterator<Item = (Place, &dyn Store)> {
        self.all().filter(|(place, _)| !self.are_fresh || *place != Place::Registry)
    }

    /// What an engine can pull.
    pub fn reference(&self, tag: &CacheTag, digest: Digest) -> Result<String> {
        Ok(format!("{}/{tag}@sha256:{digest}", self.registry()?.namespace))
    }

    pub fn check_push(&self, repository: &str) -> Result<()> {
        self.registry()?.check_access(repository)
    }

    /// Whether the registry has refused to show its cache, which has then counted as empty.
    pub fn is_hidden(&self) -> bool {
        self.registry.as_ref().is_some_and(Registry::is_hidden)
    }

    /// Whether anybody can read a repository that only some can write to.
    pub fn is_public(&self, repository: &str) -> Result<bool> {
        if !self.registry()?.has_credential() {
            return Ok(false);
        }
        // Some registries make a repository at its first push, and make it public.
        let probe = CacheTag::probe(repository);
        self.record(Place::Registry, &probe)?;
        self.registry()?.shows_to_anybody(&probe)
    }

    /// The digest of what has the tag's key.
    pub fn has(&self, tag: &CacheTag, scrutiny: Scrutiny) -> Result<Option<Digest>> {
        let record = Digest::of(carrier(tag.key, Digest::of(EMPTY_TAR), EMPTY_TAR.len() as u64).0.to_bytes());
        for (place, store) in self.in_use() {
            let Some(digest) = store.digest(tag)? else {
                debug!("{place} {tag}: miss");
                continue;
            };
            let is_trusted = scrutiny == Scrutiny::Glance && place == Place::Registry && tag.is_by_key();
            if digest == record || is_trusted && !self.cache.has(&digest, false)? {
                debug!("{place} {tag}: hit, sha256:{digest}");
                return Ok(Some(digest));
            }
            return Ok(self.find(tag)?.as_ref().map(Found::digest));
        }
        Ok(None)
    }

    /// An image that carries the tag's key, and lacks no blob.
    pub fn find(&self, tag: &CacheTag) -> Result<Option<Found>> {
        for (place, store) in self.in_use() {
            let Some(bytes) = store.manifest(tag)? else {
                debug!("{place} {tag}: miss");
                continue;
            };
            let defect = match serde_json::from_slice::<Manifest>(&bytes) {
                Ok(manifest) if !self.missing_blobs(place, tag, &manifest)?.is_empty() => "has lost a layer".to_owned(),
                Ok(manifest) if self.key_of(tag, &manifest)? == Some(tag.key) => {
                    debug!("{place} {tag}: hit, sha256:{}", Digest::of(&bytes));
                    return Ok(Some(Found { tag: tag.clone(), place, bytes, manifest }));
                }
                _ if tag.is_by_key() => format!("does not carry the key {}", tag.key),
                _ => {
                    debug!("{place} {tag}: miss, it is of another key than {}", tag.key);
                    continue;
                }
            };
            debug!("{place} {tag}: damaged");
            (self.progress)(Event::Warning(&format!("{tag} {defect}, so it is not used")));
        }
        Ok(None)
    }

    /// The digest of whatever the registry has under the tag.
    pub fn digest(&self, tag: &CacheTag) -> Result<Option<Digest>> {
        self.registry()?.digest(tag)
    }

    /// The key that is carried by whatever the registry has under the tag.
    pub fn key(&self, tag: &CacheTag) -> Result<Option<Digest>> {
        let manifest = self.registry()?.manifest(tag)?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        manifest.map_or(Ok(None), |manifest| self.key_of(tag, &manifest))
    }

    /// Whatever the registry has under the tag, if that is whole and carries a key.
    pub fn find_any(&self, tag: &CacheTag) -> Result<Option<Found>> {
        self.key(tag)?.map_or(Ok(None), |key| self.find(&CacheTag { key, ..tag.clone() }))
    }

    /// Each tag of one of the registry's repositories, with the digest of what it has.
    pub fn list(&self, repository: &str) -> Result<BTreeMap<String, Digest>> {
        let registry = self.registry()?;
        let found = parallel::map(&Vec::from_iter(registry.tags(repository)?), |tag| {
            Ok(registry.digest(&CacheTag::any(repository, tag))?.map(|digest| (tag.clone(), digest)))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Takes a manifest out of the registry, with all its tags.
    pub fn delete(&self, repository: &str, manifest: Digest) -> Result<()> {
        self.registry()?.delete(repository, manifest)
    }

    /// That of a blob which the registry has in a repository.
    pub fn size(&self, repository: &str, blob: Digest) -> Result<Option<u64>> {
        self.registry()?.size(repository, blob)
    }

    fn key_of(&self, tag: &CacheTag, Manifest { config, .. }: &Manifest) -> Result<Option<Digest>> {
        if config.size > MAX_CONFIG || !self.get_blob(tag, config)? {
            return Ok(None);
        }
        Ok(key_of(&fs::read(self.cache.file(&config.digest))?))
    }

    fn store(&self, place: Place) -> Result<&dyn Store> {
        Ok(match (place, &self.directory) {
            (Place::Directory, Some(directory)) => directory,
            _ => self.registry()?,
        })
    }

    /// What a place lacks of an image. The directory need not have what the registry has.
    fn missing_blobs<'m>(&self, place: Place, tag: &CacheTag, manifest: &'m Manifest) -> Result<Vec<&'m Descriptor>> {
        let (store, repositories) = (self.store(place)?, BTreeSet::from([CACHE, &tag.repository]));
        let is_beside = |blob| {
            let registry = self.registry.as_ref().filter(|_| place == Place::Directory);
            registry.is_some_and(|own| repositories.iter().any(|name| own.has_blob(name, blob).unwrap_or(false)))
        };
        let missing = parallel::map(&Vec::from_iter(manifest.blobs()), |&blob| {
            Ok((!store.has_blob(&tag.repository, blob)? && !is_beside(blob)).then_some(blob))
        })?;
        Ok(missing.into_iter().flatten().collect())
    }

    /// The directory leaves out what the registry has, so every store is asked.
    fn get_blob(&self, tag: &CacheTag, blob: &Descriptor) -> Result<bool> {
        if self.cache.has(&blob.digest, false)? {
            return Ok(true);
        }
        let Some(_claim) = self.cache.claim(&blob.digest, &tag.to_string(), self.progress)? else { return Ok(true) };
        for (_, store) in self.all() {
            if store.get_blob(&tag.repository, blob)? || tag.repository != CACHE && store.get_blob(CACHE, blob)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn pull(&self, Found { tag, bytes, manifest, .. }: Found) -> Result<LocalImage> {
        for_each(&manifest.layers, |layer| match self.get_blob(&tag, layer)? {
            true => Ok(()),
            false => Err(Error::failed(format!("a layer of {tag} is missing or damaged"))),
        })?;
        LocalImage::linked(self.cache.scratch()?, bytes, manifest, &self.cache.files())
    }

    pub fn put(&self, place: Place, tag: &CacheTag, image: &LocalImage) -> Result<()> {
        let (store, missing) = (self.store(place)?, self.missing_blobs(place, tag, &image.manifest)?);
        debug!("{place} {tag}: put, with {} new blobs", missing.len());
        for_each(&missing, |blob| store.put_blob(&tag.repository, blob, &image.blob(&blob.digest)))?;
        store.put_manifest(tag, &image.bytes)
    }

    /// Puts an image with no files there.
    pub fn record(&self, place: Place, tag: &CacheTag) -> Result<()> {
        let scratch = self.cache.scratch()?;
        fs::write(scratch.path().join("layer"), EMPTY_TAR)?;
        self.put_tar(place, tag, &scratch.path().join("layer"))
    }

    /// Puts an image there whose one layer is this file of the cache's file system.
    pub fn put_tar(&self, place: Place, tag: &CacheTag, tar: &Path) -> Result<()> {
        let (folder, digest) = (self.cache.scratch()?, Digest::of_reader(fs::File::open(tar)?)?);
        let (manifest, config) = carrier(tag.key, digest, fs::metadata(tar)?.len());
        fs::create_dir_all(folder.path().join("blobs/sha256"))?;
        fs::write(layout::blob(folder.path(), &manifest.config.digest), config)?;
        layout::link(tar, folder.path(), &digest)?;
        self.put(place, tag, &LocalImage::new(folder, manifest.to_bytes(), manifest)?)
    }

    /// Leaves only these tags in the directory, and what they refer to.
    pub fn hand_over_only(&self, tags: &[CacheTag]) -> Result<()> {
        self.directory.iter().try_for_each(|directory| directory.retain(tags))
    }
}
