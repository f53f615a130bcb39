//! What container registries speak: manifests, layers and challenges.

mod challenge;
mod layer;
mod manifest;

pub use self::challenge::Challenge;
pub use self::layer::{Entry, absolute, walk_layer};
pub use self::manifest::{ACCEPTED, Descriptor, Index, MANIFEST, Manifest, key_of, with_key};
