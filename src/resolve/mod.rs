//! From the manifests and the old lock to the new lock: versions first, then pins.

pub mod pins;
pub mod versions;
