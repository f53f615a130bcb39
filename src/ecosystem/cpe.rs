//! Common Platform Enumeration: how the databases of vulnerabilities name software that no package manager does.

use crate::types::name::checked_string;
use crate::types::version::Version;

checked_string!(
    /// `cpe:2.3:a:VENDOR:PRODUCT`. The databases' own spelling, with a wildcard for each further field, is taken too.
    Cpe,
    |text| {
        let name = text.trim_end_matches(":*");
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_graphic() && c != '*');
        match name.split(':').collect::<Vec<_>>()[..] {
            ["cpe", "2.3", "a" | "o" | "h", vendor, product] if is_word(vendor) && is_word(product) => {
                Ok(name.to_owned())
            }
            _ => Err(format!("{text:?} is not the CPE of a product: write \"cpe:2.3:a:VENDOR:PRODUCT\", without a version")),
        }
    }
);

impl Cpe {
    /// What follows a `+` tells a repack from its original, which is the one that advisories know.
    pub fn of(&self, version: &Version) -> String {
        let version = version.to_string();
        let escape = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c.into() } else { format!("\\{c}") };
        let version: String = version.chars().take_while(|c| *c != '+').map(escape).collect();
        format!("{self}:{version}:*:*:*:*:*:*:*")
    }
}
