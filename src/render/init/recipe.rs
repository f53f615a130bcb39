//! The first recipe of an archive.

use std::collections::BTreeSet;

use super::{quoted, template};
use crate::manifest::build_system::BuildSystem;
use crate::types::digest::Digest;
use crate::types::error::list;
use crate::types::location::Location;
use crate::types::version::Version;

/// The first thing in a file's name that reads as a version, as in `codec-2.1.5.tar.gz` and `v2.1.zip`.
fn version_in(file_name: &str) -> Option<Version> {
    let words = file_name.split(['-', '_']).map(|word| word.trim_start_matches('v'));
    let numbers = words.map(|word| {
        word.split('.').take_while(|part| part.starts_with(|c: char| c.is_ascii_digit())).collect::<Vec<_>>()
    });
    numbers.min_by_key(|parts| (parts.is_empty(), parts.len() == 1))?.join(".").parse().ok()
}

/// `top` has the names of the files at the top of the archive, if it could be read.
pub fn recipe(location: &Location, sha256: Digest, top: &BTreeSet<String>) -> String {
    let build = match BuildSystem::detect(top) {
        Some(system) => format!("system = \"{}\"", system.name),
        None => format!(
            "# No build system was found. Name one as `system` in place of this: {}.\nscript = 'cp --archive . \"$PREFIX\"'",
            list(BuildSystem::names())
        ),
    };
    let version = version_in(&location.file_name()).map_or("0".to_owned(), |version| version.to_string());
    let url = quoted([template(&location.to_string())]);
    format!(
        "description = \"\"\nlicense = \"\"\n\n[versions.\"{version}\"]\nsources = [\n  {{ urls = [{url}], sha256 = \"{sha256}\" }},\n]\n\n\
         [build]\n{build}\n\n# Better: compile a program against it, and run that.\n[check]\nscript = 'test -n \"$(ls -A \"$PREFIX\")\"'\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_a_files_name() {
        let read = |name: &str| version_in(name).map(|version| version.to_string());
        for (name, version) in [
            ("codec-2.1.5.tar.gz", "2.1.5"),
            ("v2.1.zip", "2.1"),
            ("7zip_1.3.orig.tar.bz2", "1.3"),
            ("x-20240101.tgz", "20240101"),
        ] {
            assert_eq!(read(name).as_deref(), Some(version));
        }
        assert_eq!(read("main.tar.gz"), None);
    }
}
