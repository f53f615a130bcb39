//! Cards and their driver. The facts are in `nvidia.toml`.

pub mod architecture;
pub mod devices;
pub mod runtime;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::conda::Spec;
use super::glob::is_among;
use crate::types::document::built_in;
use crate::types::version::{Operator, Version, VersionReq};

pub static NVIDIA: LazyLock<Vendor> = LazyLock::new(|| built_in(include_str!("nvidia.toml")));

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Vendor {
    pub cdi_kind: String,
    pub default_capabilities: String,
    pub variables: Variables,
    /// Each with patterns of its libraries.
    pub capabilities: BTreeMap<String, Vec<String>>,
    filler_words: Vec<String>,
    wheel_endings: Vec<String>,
    pub frameworks: BTreeMap<String, String>,
    /// The cards of each architecture.
    pub cards: BTreeMap<Version, Vec<String>>,
    pub conda: Conda,
    pub driver: Driver,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Conda {
    #[serde(rename = "virtual")]
    pub virtual_package: String,
    pub release: String,
    same_release: Vec<String>,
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

impl Vendor {
    /// What holds conda's packages to one release of the toolkit.
    pub fn conda_constraints(&self, cuda: &Version) -> Vec<Spec> {
        let series = VersionReq::of(Operator::Series, cuda.truncated(2));
        [&self.conda.release].into_iter().chain(&self.conda.same_release).map(|name| Spec::new(name, &series)).collect()
    }

    /// What two spellings of a card's name have in common.
    pub fn card_key(&self, name: &str) -> String {
        let name = name.to_lowercase();
        let is_memory = |word: &str| word.strip_suffix("gb").is_some_and(|size| size.parse::<u32>().is_ok());
        name.split([' ', '-', '_']).filter(|word| !is_among(word, &self.filler_words) && !is_memory(word)).collect()
    }

    /// The major version, where the wheel's name tells it.
    pub fn cuda_of_wheel(&self, name: &str) -> Option<u64> {
        self.wheel_endings.iter().find_map(|ending| {
            let (before, after) = ending.split_once("NN")?;
            name.strip_suffix(after)?.rsplit_once(before)?.1.parse().ok().filter(|major| (10..100).contains(major))
        })
    }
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
