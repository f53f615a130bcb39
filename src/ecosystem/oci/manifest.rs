//! Manifests, and the label that says which inputs an image was built from.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::types::digest::Digest;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const GZIP_LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

/// A registry matches these literally, and hides or replaces what is of another type.
pub const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";

const KEY_LABEL: &str = "envgen.key";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    #[serde(serialize_with = "with_algorithm")]
    pub digest: Digest,
    pub size: u64,
}

fn with_algorithm<S: Serializer>(digest: &Digest, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("sha256:{digest}"))
}

impl Descriptor {
    pub fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self { media_type: media_type.to_owned(), digest: Digest::of(bytes), size: bytes.len() as u64 }
    }
}

#[derive(Deserialize)]
pub struct Index {
    pub manifests: Vec<Descriptor>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Manifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

impl Manifest {
    /// Without annotations, which tell how an engine came by a layer and not what is in it.
    pub fn to_bytes(&self) -> Vec<u8> {
        canonical(json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": self.config, "layers": self.layers }))
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.layers.iter().chain([&self.config])
    }
}

fn canonical(mut value: Value) -> Vec<u8> {
    value.sort_all_objects();
    value.to_string().into_bytes()
}

/// The key that an image's configuration is labelled with.
pub fn key_of(config: &[u8]) -> Option<Digest> {
    serde_json::from_slice::<Value>(config).ok()?["config"]["Labels"][KEY_LABEL].as_str()?.parse().ok()
}

/// An engine's `--label` would do, if buildah did not add a step to the image's history for it.
pub fn with_key(config: &[u8], key: Digest) -> Option<Vec<u8>> {
    let mut value: Value = serde_json::from_slice(config).ok()?;
    let mut labels = &mut value;
    for name in ["config", "Labels"] {
        labels = labels.as_object_mut()?.entry(name).or_insert(Value::Null);
        if labels.is_null() {
            *labels = json!({});
        }
    }
    labels.as_object_mut()?.insert(KEY_LABEL.to_owned(), json!(key));
    Some(canonical(value))
}

/// The digests of an image's layers, uncompressed, from its configuration.
pub fn diff_ids(config: &[u8]) -> Option<Vec<Digest>> {
    serde_json::from_value(serde_json::from_slice::<Value>(config).ok()?.pointer_mut("/rootfs/diff_ids")?.take()).ok()
}

/// A configuration for these layers, with `epoch` for its times and no record of the build.
pub fn with_clamped_layers(config: &[u8], diff_ids: &[Digest], epoch: u64) -> Option<Vec<u8>> {
    let mut value: Value = serde_json::from_slice(config).ok()?;
    let created = json!(Timestamp::from_second(epoch.try_into().ok()?).ok()?.to_string());
    *value.pointer_mut("/rootfs/diff_ids")? = diff_ids.iter().map(|id| format!("sha256:{id}")).collect();
    let config = value.as_object_mut()?;
    config.retain(|name, _| !name.starts_with("moby.buildkit."));
    config.insert("created".to_owned(), created.clone());
    for step in config.get_mut("history").and_then(Value::as_array_mut).into_iter().flatten() {
        step.as_object_mut()?.insert("created".to_owned(), created.clone());
        // buildah notes a command's mounts, of which some are in no key.
        if let Some(Value::String(command)) = step.get_mut("created_by")
            && let Some(start) = command.find("/run/envgen/project/build.sh compile")
        {
            *command = format!("RUN bash {}", command[start..].split(' ').take(2).collect::<Vec<_>>().join(" "));
        }
    }
    Some(canonical(value))
}
