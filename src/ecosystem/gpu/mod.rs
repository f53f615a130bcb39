//! Cards and their driver. The facts are in `nvidia.toml`.

pub mod devices;
pub mod runtime;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::types::document::built_in;
use crate::types::version::Version;

pub static NVIDIA: LazyLock<Vendor> = LazyLock::new(|| built_in(include_str!("nvidia.toml")));

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Vendor {
    pub cdi_kind: String,
    pub default_capabilities: String,
    pub variables: Variables,
    /// Each with patterns of its libraries.
    pub capabilities: BTreeMap<String, Vec<String>>,
    /// Each card's architecture.
    pub cards: BTreeMap<String, Version>,
    pub driver: Driver,
}

#[derive(Deserialize)]
pub struct Variables {
    pub selection: String,
    pub devices: String,
    pub capabilities: String,
}

#[derive(Deserialize)]
pub struct Driver {
    pub libraries: Vec<String>,
    debs: Vec<String>,
    pub stubs: String,
    folders: Vec<String>,
    /// Each with its CUDA, from old to new.
    branches: Vec<(u64, Version)>,
}

fn is_among(name: &str, patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start)))
}

impl Driver {
    pub fn has_library(&self, file_name: &str) -> bool {
        is_among(file_name, &self.libraries)
    }

    pub fn has_deb(&self, name: &str) -> bool {
        is_among(name, &self.debs)
    }

    /// Whether a folder of this name holds stand-ins for the driver's libraries.
    pub fn is_hidden_by(&self, folder: &str) -> bool {
        is_among(folder, &self.folders)
    }
}
