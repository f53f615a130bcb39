//! What container registries speak: manifests, layers and challenges.

mod challenge;
mod layer;
mod manifest;

pub use self::challenge::Challenge;
pub use self::layer::{Entry, absolute, clamp_times, decompressed, walk_layer};
pub use self::manifest::{
    ACCEPTED, CONFIG, Descriptor, GZIP_LAYER, Index, MANIFEST, Manifest, diff_ids, key_of, with_clamped_layers,
    with_key,
};
