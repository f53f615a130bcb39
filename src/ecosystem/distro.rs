//! The distributions that a base can be.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::location::Registry;
use crate::types::platform::Platform;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Distro {
    #[default]
    Debian,
    Ubuntu,
}

impl Distro {
    /// What the security archive adds to a suite's name.
    pub const SECURITY: &str = "-security";

    /// Where a suite, its updates and its security updates are, each with what it adds to the suite's name.
    pub fn archives(self, platform: Platform) -> [(Registry, &'static str); 3] {
        let (main, security) = match (self, platform) {
            (Self::Debian, _) => (Registry::Debian, Registry::DebianSecurity),
            (Self::Ubuntu, Platform::Amd64) => (Registry::Ubuntu, Registry::Ubuntu),
            (Self::Ubuntu, Platform::Arm64) => (Registry::UbuntuPorts, Registry::UbuntuPorts),
        };
        [(main, ""), (main, "-updates"), (security, Self::SECURITY)]
    }

    /// The components that are always read.
    pub fn components(self) -> &'static [&'static str] {
        match self {
            Self::Debian => &["main"],
            Self::Ubuntu => &["main", "universe"],
        }
    }
}

impl fmt::Display for Distro {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
