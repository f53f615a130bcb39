//! The platforms that images are made for.

use std::fmt;
use std::str::FromStr;

use crate::types::name::serde_as_string;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Platform {
    Amd64,
    Arm64,
}

impl Platform {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];

    /// The architecture's name, on which Debian and OCI agree.
    pub fn arch(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    pub fn from_arch(arch: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|platform| platform.arch() == arch)
    }
}

impl FromStr for Platform {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let platform = text.strip_prefix("linux/").and_then(Self::from_arch);
        platform.ok_or_else(|| format!("{text:?} is not a platform: use linux/amd64 or linux/arm64"))
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "linux/{}", self.arch())
    }
}

serde_as_string!(Platform);
