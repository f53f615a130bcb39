//! A folder as a store, for a CI job to leave to the next as an artifact.
//!
//! It has a file for each tag and no index, so that the folders of two jobs merge by being copied over each other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fs_err as fs;
use walkdir::WalkDir;

use super::{CacheTag, Store};
use crate::ecosystem::oci::{Descriptor, Manifest};
use crate::host::cache::{Cache, copy_atomically, write_atomically};
use crate::host::workspace::unless_missing;
use crate::types::error::Result;

pub struct DirectoryStore<'a> {
    pub folder: PathBuf,
    pub cache: &'a Cache,
}

impl DirectoryStore<'_> {
    fn tag(&self, tag: &CacheTag) -> PathBuf {
        self.folder.join("tags").join(&tag.repository).join(&tag.tag)
    }

    fn blob(&self, blob: &Descriptor) -> PathBuf {
        self.folder.join("blobs").join(blob.digest.to_string())
    }

    pub fn retain(&self, tags: &[CacheTag]) -> Result<()> {
        let mut kept = BTreeSet::new();
        for tag in tags {
            let manifest: Option<Manifest> = self.manifest(tag)?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
            kept.extend(manifest.iter().flat_map(Manifest::blobs).map(|blob| self.blob(blob)).chain([self.tag(tag)]));
        }
        for entry in ["tags", "blobs"].into_iter().flat_map(|name| WalkDir::new(self.folder.join(name))).flatten() {
            if entry.file_type().is_file() && !kept.contains(entry.path()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

impl Store for DirectoryStore<'_> {
    fn manifest(&self, tag: &CacheTag) -> Result<Option<Vec<u8>>> {
        Ok(unless_missing(fs::read(self.tag(tag)))?)
    }

    fn has_blob(&self, _: &str, blob: &Descriptor) -> Result<bool> {
        Ok(unless_missing(fs::metadata(self.blob(blob)))?.is_some_and(|file| file.len() == blob.size))
    }

    fn get_blob(&self, _: &str, blob: &Descriptor) -> Result<bool> {
        let Some(file) = unless_missing(fs::File::open(self.blob(blob)))? else { return Ok(false) };
        Ok(self.cache.import(file)? == blob.digest)
    }

    fn put_blob(&self, _: &str, blob: &Descriptor, path: &Path) -> Result<()> {
        Ok(copy_atomically(path, &self.blob(blob))?)
    }

    fn put_manifest(&self, tag: &CacheTag, bytes: &[u8]) -> Result<()> {
        Ok(write_atomically(&self.tag(tag), bytes)?)
    }
}
