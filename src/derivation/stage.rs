//! The stages that can be asked for.

use std::fmt;

use crate::types::name::Name;

/// In the order in which they build on each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Base,
    Package(Name),
    /// `dev` without its tools for people. An image that has none has only `dev`.
    Sdk,
    Dev,
    Compiled,
    Build,
    Install,
    Runtime,
    Artifacts,
    Test,
}

impl Stage {
    /// Whether it holds nothing of the project, so that other variants and later commits can use it.
    pub fn is_reusable(&self) -> bool {
        matches!(self, Self::Package(_) | Self::Sdk | Self::Dev)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Package(name) => return write!(f, "pkg-{name}"),
            Self::Base => "base",
            Self::Sdk => "sdk",
            Self::Dev => "dev",
            Self::Compiled => "compiled",
            Self::Build => "build",
            Self::Install => "install",
            Self::Runtime => "runtime",
            Self::Artifacts => "artifacts",
            Self::Test => "test",
        })
    }
}
