//! The newest symbol versions that binaries may need: a glibc version, or a manylinux policy.

use std::fmt;
use std::str::FromStr;

use crate::types::name::serde_as_string;
use crate::types::version::Version;

/// The glibc of each manylinux policy, with its GLIBCXX and CXXABI, as auditwheel 6.8 has them for x86_64.
const POLICIES: [(&str, &str, &str); 15] = [
    ("2.5", "3.4.8", "1.3.1"),
    ("2.12", "3.4.13", "1.3.3"),
    ("2.17", "3.4.19", "1.3.7"),
    ("2.24", "3.4.22", "1.3.10"),
    ("2.26", "3.4.22", "1.3.10"),
    ("2.27", "3.4.24", "1.3.11"),
    ("2.28", "3.4.24", "1.3.11"),
    ("2.31", "3.4.28", "1.3.12"),
    ("2.34", "3.4.29", "1.3.13"),
    ("2.35", "3.4.30", "1.3.13"),
    ("2.36", "3.4.30", "1.3.13"),
    ("2.38", "3.4.30", "1.3.13"),
    ("2.39", "3.4.33", "1.3.15"),
    ("2.40", "3.4.33", "1.3.15"),
    ("2.41", "3.4.33", "1.3.15"),
];

#[derive(Clone, Debug)]
pub struct AbiPolicy {
    written: String,
    /// That of glibc comes first.
    limits: Vec<(&'static str, Version)>,
}

impl AbiPolicy {
    pub fn glibc(&self) -> &Version {
        &self.limits[0].1
    }

    /// The manylinux policy of its glibc, if there is one.
    pub fn as_manylinux(&self) -> Self {
        format!("manylinux_{}", self.glibc()).replace('.', "_").parse().unwrap_or_else(|_| self.clone())
    }

    /// Whether a symbol version, such as `GLIBC_2.34`, is too new.
    pub fn is_exceeded_by(&self, symbol_version: &str) -> bool {
        let Some((family, version)) = symbol_version.split_once('_') else { return false };
        if !version.starts_with(|c: char| c.is_ascii_digit()) {
            return false;
        }
        let Ok(version) = version.parse::<Version>() else { return false };
        self.limits.iter().any(|(name, limit)| *name == family && version > *limit)
    }
}

impl FromStr for AbiPolicy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid =
            || format!(r#"{text:?} is not a glibc version or a manylinux policy: write "2.31" or "manylinux_2_28""#);
        let limits = match text.strip_prefix("manylinux") {
            None if text.starts_with("2.") => vec![("GLIBC", text.parse()?)],
            None => return Err(invalid()),
            Some(policy) => {
                let glibc = match policy {
                    "1" => "2.5".to_owned(),
                    "2010" => "2.12".to_owned(),
                    "2014" => "2.17".to_owned(),
                    _ => policy.trim_start_matches('_').replace('_', "."),
                };
                let (glibc, cxx, abi) = POLICIES.iter().find(|(known, ..)| *known == glibc).ok_or_else(invalid)?;
                vec![("GLIBC", glibc.parse()?), ("GLIBCXX", cxx.parse()?), ("CXXABI", abi.parse()?)]
            }
        };
        Ok(Self { written: text.to_owned(), limits })
    }
}

impl fmt::Display for AbiPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

serde_as_string!(AbiPolicy);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_policy_limits_the_cxx_library() {
        let versions = ["GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.28", "GLIBC_PRIVATE", "GLIBCXX_3.4.20", "CXXABI_TM_1"];
        let above = |policy: &str| {
            let policy: AbiPolicy = policy.parse().unwrap();
            versions.into_iter().filter(|version| policy.is_exceeded_by(version)).collect::<Vec<_>>()
        };
        assert_eq!(above("2.17"), ["GLIBC_2.28"]);
        assert_eq!(above("manylinux2014"), ["GLIBC_2.28", "GLIBCXX_3.4.20"]);
        assert!(above("manylinux_2_28").is_empty());
        assert!("manylinux_2_99".parse::<AbiPolicy>().is_err() && "new".parse::<AbiPolicy>().is_err());
    }
}
