//! `envgen.toml`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::script::Script;
use crate::ecosystem::gpu::architecture::Architecture;
use crate::types::document::Document;
use crate::types::error::{Error, Result};
use crate::types::location::Registry;
use crate::types::name::{Name, checked_string};
use crate::types::namespace::Namespace;
use crate::types::platform::Platform;
use crate::types::version::{Version, VersionReq};

pub const FILE_NAME: &str = "envgen.toml";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The versions of envgen that may work here.
    #[serde(rename = "required-version")]
    _required_version: VersionReq,
    pub default_image: Option<Name>,
    pub mirrors: BTreeMap<Registry, String>,
    pub registry: Option<Namespace>,
    /// The packages that may be pushed although their recipes say that they are not redistributable.
    pub redistribute: BTreeSet<Name>,
    /// The architecture of each card that envgen does not know.
    pub cards: BTreeMap<String, Architecture>,
    pub ci: Ci,
}

impl Settings {
    /// The version is checked first: a file for a newer envgen may have keys that this one does not know.
    pub fn parse(document: &Document) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Header {
            required_version: Option<VersionReq>,
        }

        let own: Version = env!("CARGO_PKG_VERSION").parse().map_err(Error::invalid)?;
        if let Some(required) = document.parse::<Header>()?.required_version
            && !required.matches(&own)
        {
            let origin = document.origin(vec![Vec::new()]).key("required-version");
            return Err(origin
                .invalid(format!("this workspace needs envgen {required}, and this is envgen {own}"))
                .help("install that version; to move the whole team to this one, change `required-version`"));
        }
        document.parse()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    Github,
    Circleci,
    Jenkins,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Runner {
    Cpu,
    Gpu,
    CpuArm64,
    GpuArm64,
}

impl Runner {
    pub const ALL: [Self; 4] = [Self::Cpu, Self::Gpu, Self::CpuArm64, Self::GpuArm64];

    pub fn new(platform: Platform, needs_gpu: bool) -> Self {
        Self::ALL[usize::from(platform == Platform::Arm64) * 2 + usize::from(needs_gpu)]
    }
}

checked_string!(
    /// Each service reads patterns into some characters of a branch's name.
    Branch,
    |text| match text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c)) {
        true => Ok(text.to_owned()),
        false => Err(format!("{text:?} cannot be the main branch: use letters, digits and . _ - /")),
    }
);

checked_string!(
    /// The names of branches. A `*` stands for anything but a slash, and `**` for anything.
    Branches,
    |text| match text.replace('*', "x").parse::<Branch>() {
        Ok(_) if !text.starts_with('*') && !text.contains("***") => Ok(text.to_owned()),
        _ => Err(format!("{text:?} is no pattern of branches: start with a letter or digit, and use those, * and . _ - /")),
    }
);

impl Branches {
    /// Without a backslash, which each service would need quoted in its own way.
    pub fn regex(&self) -> String {
        let parts = self.split("**").map(|part| part.replace('.', "[.]").replace('*', "[^/]*"));
        Vec::from_iter(parts).join(".*")
    }
}

/// `[ci]` in `envgen.toml`.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Ci {
    pub install: Option<Script>,
    pub main_branch: Branch,
    /// Like the main branch, they fill the cache. Only their tags are published.
    pub release_branches: Vec<Branches>,
    pub artifacts: bool,
    /// Whether a finding of `audit` keeps a variant from being published.
    pub audit: bool,
    /// Whether the registry keeps the compiled project, sources included. Unless this is set, no public repository does.
    pub push_project: Option<bool>,
    pub runners: BTreeMap<Service, BTreeMap<Runner, String>>,
}

impl Default for Ci {
    fn default() -> Self {
        Self {
            install: None,
            main_branch: Branch("main".into()),
            release_branches: Vec::new(),
            artifacts: true,
            audit: true,
            push_project: None,
            runners: BTreeMap::new(),
        }
    }
}
