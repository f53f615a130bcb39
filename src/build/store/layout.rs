//! An image whose blobs are on this machine, and the OCI layouts through which engines give and take one.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use serde_json::json;
use tempfile::TempDir;

use crate::ecosystem::oci::{Descriptor, Entry, MANIFEST, Manifest, walk_layer};
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};

pub(super) const VERSION: (&str, &[u8]) = ("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#);

pub struct LocalImage {
    pub manifest: Manifest,
    /// The manifest as it was served, since that is what its digest is of.
    pub bytes: Vec<u8>,
    /// Those of its layers that the builder which has just made it holds as these very blobs.
    pub in_builder: Vec<Digest>,
    /// A layout of this image alone.
    folder: TempDir,
}

pub(super) fn blob(folder: &Path, digest: &Digest) -> PathBuf {
    folder.join("blobs/sha256").join(digest.to_string())
}

/// Puts a blob that is elsewhere on this file system into a layout. An image can have one layer twice.
pub(super) fn link(file: &Path, folder: &Path, digest: &Digest) -> io::Result<()> {
    match fs::hard_link(file, blob(folder, digest)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}

/// The index of a layout with this one manifest.
pub(super) fn index(manifest: &[u8], tag: Option<&str>) -> String {
    let mut entry = json!(Descriptor::of(MANIFEST, manifest));
    tag.inspect(|tag| entry["annotations"] = json!({ "io.containerd.image.name": tag }));
    json!({ "schemaVersion": 2, "manifests": [entry] }).to_string()
}

impl LocalImage {
    /// Links to blobs that are in `files`, each under its digest.
    pub fn linked(folder: TempDir, bytes: Vec<u8>, manifest: Manifest, files: &Path) -> Result<Self> {
        fs::create_dir_all(folder.path().join("blobs/sha256"))?;
        for Descriptor { digest, .. } in manifest.blobs() {
            // An image can have one layer twice.
            if !blob(folder.path(), digest).exists() {
                fs::os::unix::fs::symlink(files.join(digest.to_string()), blob(folder.path(), digest))?;
            }
        }
        Self::new(folder, bytes, manifest)
    }

    /// Makes a layout of a folder that has the manifest's blobs.
    pub(super) fn new(folder: TempDir, bytes: Vec<u8>, manifest: Manifest) -> Result<Self> {
        fs::write(blob(folder.path(), &Digest::of(&bytes)), &bytes)?;
        fs::write(folder.path().join(VERSION.0), VERSION.1)?;
        fs::write(folder.path().join("index.json"), index(&bytes, None))?;
        Ok(Self { manifest, bytes, in_builder: Vec::new(), folder })
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.bytes)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn blob(&self, digest: &Digest) -> PathBuf {
        blob(self.folder(), digest)
    }

    pub fn walk(&self, layer: &Descriptor, each: impl FnMut(Entry<'_>) -> io::Result<()>) -> Result<()> {
        walk_layer(fs::File::open(self.blob(&layer.digest))?, &layer.media_type, each)
            .map_err(|error| Error::failed(format!("the layer {} cannot be read: {error}", layer.digest.short())))
    }

    pub fn config(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_slice(&fs::read(self.blob(&self.manifest.config.digest))?).unwrap_or_default())
    }
}
