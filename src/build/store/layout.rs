//! An image whose blobs are on this machine, and the OCI layouts through which engines give and take one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fs_err as fs;
use serde::de::DeserializeOwned;
use serde_json::json;
use tempfile::TempDir;

use crate::ecosystem::oci::{Descriptor, Entry, Index, MANIFEST, Manifest, walk_layer, with_key};
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};

const VERSION: (&str, &[u8]) = ("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#);

pub struct LocalImage {
    pub manifest: Manifest,
    /// The manifest as it was served, since that is what its digest is of.
    pub bytes: Vec<u8>,
    /// A layout of this image alone.
    folder: TempDir,
}

fn blob(folder: &Path, digest: &Digest) -> PathBuf {
    folder.join("blobs/sha256").join(digest.to_string())
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path)?).map_err(|error| unreadable(&error.to_string()))
}

fn unreadable(why: &str) -> Error {
    Error::failed(format!("the image that the engine exported cannot be read: {why}")).help("try another --engine")
}

impl LocalImage {
    /// Takes over the layout that an engine has exported, and labels its image with a key.
    pub fn exported(folder: TempDir, key: Digest) -> Result<Self> {
        let mut path = folder.path().join("index.json");
        while let Ok(Index { manifests }) = parse(&path) {
            path = blob(folder.path(), &manifests.first().ok_or_else(|| unreadable("its index is empty"))?.digest);
        }
        let mut manifest: Manifest = parse(&path)?;
        let config = with_key(&fs::read(blob(folder.path(), &manifest.config.digest))?, key);
        let config = config.ok_or_else(|| unreadable("its configuration is not a JSON object"))?;
        manifest.config = Descriptor::of(&manifest.config.media_type, &config);
        fs::write(blob(folder.path(), &manifest.config.digest), config)?;
        Self::index(folder, manifest.to_bytes(), manifest)
    }

    /// Links to blobs that are in `files`, each under its digest.
    pub fn linked(folder: TempDir, bytes: Vec<u8>, manifest: Manifest, files: &Path) -> Result<Self> {
        fs::create_dir_all(folder.path().join("blobs/sha256"))?;
        for Descriptor { digest, .. } in manifest.blobs() {
            // An image can have one layer twice.
            if !blob(folder.path(), digest).exists() {
                fs::os::unix::fs::symlink(files.join(digest.to_string()), blob(folder.path(), digest))?;
            }
        }
        Self::index(folder, bytes, manifest)
    }

    fn index(folder: TempDir, bytes: Vec<u8>, manifest: Manifest) -> Result<Self> {
        let image = Self { manifest, bytes, folder };
        fs::write(image.blob(&image.digest()), &image.bytes)?;
        fs::write(image.folder().join(VERSION.0), VERSION.1)?;
        fs::write(image.folder().join("index.json"), image.listing(None))?;
        Ok(image)
    }

    fn listing(&self, tag: Option<&str>) -> String {
        let mut entry = json!(Descriptor::of(MANIFEST, &self.bytes));
        tag.inspect(|tag| entry["annotations"] = json!({ "io.containerd.image.name": tag }));
        json!({ "schemaVersion": 2, "manifests": [entry] }).to_string()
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

    /// What `docker load` reads. Its older image store looks only at `manifest.json`.
    pub fn write_archive(&self, tag: &str, out: impl Write) -> io::Result<()> {
        let name = |digest: &Digest| format!("blobs/sha256/{digest}");
        let layers: Vec<String> = self.manifest.layers.iter().map(|layer| name(&layer.digest)).collect();
        let older = json!([{ "Config": name(&self.manifest.config.digest), "RepoTags": [tag], "Layers": layers }]);
        let (listing, older) = (self.listing(Some(tag)), older.to_string());

        let mut archive = tar::Builder::new(out);
        for (path, bytes) in [VERSION, ("index.json", listing.as_bytes()), ("manifest.json", older.as_bytes())] {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, path, bytes)?;
        }
        for digest in self.manifest.blobs().map(|blob| blob.digest).chain([self.digest()]) {
            archive.append_path_with_name(self.blob(&digest), name(&digest))?;
        }
        archive.into_inner()?.flush()
    }

    pub fn walk(&self, layer: &Descriptor, each: impl FnMut(Entry<'_>) -> io::Result<()>) -> Result<()> {
        walk_layer(fs::File::open(self.blob(&layer.digest))?, &layer.media_type, each)
            .map_err(|error| Error::failed(format!("the layer {} cannot be read: {error}", layer.digest.short())))
    }

    pub fn config(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_slice(&fs::read(self.blob(&self.manifest.config.digest))?).unwrap_or_default())
    }
}
