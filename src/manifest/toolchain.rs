//! `[toolchain]`.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::ecosystem::abi_policy::AbiPolicy;
use crate::types::name::serde_as_string;
use crate::types::version::{Version, VersionReq};

/// What takes the place of the distribution's, for the packages and the project alike.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Toolchain {
    pub compiler: Option<Compiler>,
    pub cmake: Option<VersionReq>,
    /// The oldest that the binaries must run on.
    pub glibc: Option<AbiPolicy>,
}

#[derive(Clone, Debug)]
pub struct Compiler {
    pub family: Family,
    /// A series: 13 is the newest 13.x.
    pub version: Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Gcc,
    Clang,
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Gcc { "gcc" } else { "clang" })
    }
}

impl FromStr for Compiler {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!(r#"{text:?} is not a compiler with a version: write it like "gcc 13" or "clang 19""#);
        let (name, version) = text.split_at(text.find(|c: char| c.is_ascii_digit()).ok_or_else(invalid)?);
        let family = match &*name.trim_matches([' ', '-', '@', '=']).to_lowercase() {
            "gcc" | "g++" => Family::Gcc,
            "clang" | "clang++" => Family::Clang,
            _ => return Err(invalid()),
        };
        Ok(Self { family, version: version.trim_end().parse().map_err(|_| invalid())? })
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.family, self.version)
    }
}

serde_as_string!(Compiler);
