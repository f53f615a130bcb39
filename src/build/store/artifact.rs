//! An OCI artifact: files that a registry keeps as it does an image. `oras pull` writes each under its name.

use serde_json::json;

use super::LocalImage;
use crate::ecosystem::oci::{Descriptor, MANIFEST, Manifest, with_key};
use crate::host::cache::Cache;
use crate::types::digest::Digest;
use crate::types::error::Result;

/// Of its configuration, by which engines know that it is nothing to run.
const KIND: &str = "application/vnd.envgen.release.config.v1+json";

/// Each of the files is in the cache, or else in the registry that this is for.
pub fn artifact(cache: &Cache, key: Digest, files: Vec<(String, Descriptor)>) -> Result<LocalImage> {
    let config = with_key(b"{}", key).unwrap_or_default();
    cache.import(&config[..])?;
    let (config, mut layers) = (Descriptor::of(KIND, &config), Vec::new());
    for (name, file) in &files {
        let mut layer = json!(file);
        layer["annotations"] = json!({ "org.opencontainers.image.title": name });
        layers.push(layer);
    }
    let bytes = json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers }).to_string();
    let manifest = Manifest { config, layers: files.into_iter().map(|(_, file)| file).collect() };
    LocalImage::linked(cache.scratch()?, bytes.into(), manifest, &cache.files())
}
