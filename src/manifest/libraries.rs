//! What to add to an image for a name that a build looks for. The facts are in `libraries.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::ecosystem::glob::is_among;
use crate::types::document::built_in;

static ALL: LazyLock<BTreeMap<String, Library>> = LazyLock::new(|| built_in(include_str!("libraries.toml")));

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Library {
    names: Vec<String>,
    headers: Vec<String>,
    programs: Vec<String>,
    /// Recipes, each with a version.
    pub packages: BTreeMap<String, String>,
    pub build: BTreeSet<String>,
    pub run: BTreeSet<String>,
    /// Requirements.
    pub python: BTreeSet<String>,
    pub components: Components,
    pub driver_stubs: bool,
    pub always: bool,
    pub in_toolkit: bool,
    /// The build of a wheel has it already.
    pub in_wheel_builds: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Components {
    names: BTreeSet<String>,
    build: Option<String>,
    run: Option<String>,
}

/// With its key.
pub type Known = (&'static str, &'static Library);

impl Library {
    fn find(is_it: impl Fn(&str, &Self) -> bool) -> Option<Known> {
        ALL.iter().map(|(key, library)| (key.as_str(), library)).find(|(key, library)| is_it(key, library))
    }

    /// A package, a library, a program, or a target such as `CUDA::cublas`.
    pub fn named(name: &str) -> Option<Known> {
        let name = name.to_lowercase();
        let find = |name: &str| {
            Self::find(|key, library| key == name || is_among(name, library.names.iter().chain(&library.programs)))
        };
        match name.split_once("::") {
            Some(("cuda", library)) => find(library).or_else(|| find("cuda")),
            Some((package, _)) => find(package),
            None => find(&name),
        }
    }

    /// The name of what `-lNAME` links. To the linker, `cuda` is the driver.
    pub fn linked(name: &str) -> &str {
        if name == "cuda" { "cuda_driver" } else { name }
    }

    pub fn with_header(header: &str) -> Option<Known> {
        Self::find(|_, library| is_among(header, &library.headers))
    }
}

impl Components {
    /// The `.deb` packages of one: to build, and to run. It may have its library's name in front, as in `opencv_dnn`.
    pub fn debs(&self, component: &str) -> [Option<String>; 2] {
        let component = component.to_lowercase().replace('_', "-");
        let mut spellings = [Some(&*component), component.split_once('-').map(|(_, rest)| rest)].into_iter().flatten();
        let name = spellings.find(|name| self.names.contains(*name));
        [&self.build, &self.run].map(|pattern| Some(pattern.as_ref()?.replace("NAME", name?)))
    }
}
