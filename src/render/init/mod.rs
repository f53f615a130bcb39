//! The first image of a CMake project, and the first recipe of an archive.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use crate::manifest::build_system::BuildSystem;
use crate::manifest::recipe::Recipe;
use crate::render::handlebars;
use crate::types::digest::Digest;
use crate::types::document::Document;
use crate::types::error::list;
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::version::Version;

#[derive(Deserialize)]
struct Known {
    names: BTreeMap<String, Needs>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Needs {
    packages: BTreeMap<String, String>,
    build: BTreeSet<String>,
    run: BTreeSet<String>,
}

/// Each call in CMake files: its name in lower case, and its words.
fn calls(text: &str) -> Vec<(String, Vec<String>)> {
    let code: Vec<&str> = text.lines().map(|line| line.split('#').next().unwrap_or_default()).collect();
    let call = |piece: &str| {
        let (before, arguments) = piece.split_once('(')?;
        let words = arguments.split_whitespace().map(|word| word.trim_matches('"').to_owned());
        Some((before.split_whitespace().next_back()?.to_lowercase(), words.collect()))
    };
    code.join("\n").split(')').filter_map(call).collect()
}

/// The packages and libraries that a call looks for.
fn sought<'a>(name: &str, words: &'a [String]) -> Option<&'a String> {
    match name {
        "find_package" => words.first(),
        "find_library" => words.iter().skip(1).find(|word| *word != "NAMES"),
        "project" | "enable_language" => words.iter().find(|word| *word == "CUDA"),
        _ => None,
    }
}

fn quoted<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    items.into_iter().map(|item| toml::Value::from(&**item).to_string()).collect::<Vec<_>>().join(", ")
}

/// `cmake` is the text of all of the project's CMake files, and `exclude` its build folders.
pub fn image(cmake: Option<&str>, exclude: &BTreeSet<String>, recipes: &[Rc<Recipe>]) -> Result<String> {
    let mut known: Known = Document::new("<built-in>/cmake.toml", include_bytes!("cmake.toml"))?.parse()?;
    let calls = calls(cmake.unwrap_or_default());
    let sought = calls.iter().filter_map(|(name, words)| sought(name, words));
    let sought = sought.filter(|word| word.chars().all(|c| c.is_ascii_alphanumeric() || "_-+.".contains(c)));

    let (mut needs, mut unknown) = (Needs::default(), BTreeSet::new());
    for (name, written) in sought.map(|word| (word.to_lowercase(), word)).collect::<BTreeMap<_, _>>() {
        if let Some(Needs { packages, build, run }) = known.names.remove(&name) {
            needs.packages.extend(packages);
            needs.build.extend(build);
            needs.run.extend(run);
        } else if let Some(recipe) =
            recipes.iter().find(|recipe| recipe.provides(&name) || recipe.has_library(&format!("lib{name}.so")))
        {
            needs.packages.entry(recipe.name.to_string()).or_insert_with(|| "*".to_owned());
        } else {
            unknown.insert(written);
        }
    }
    let enables_tests = |(name, words): &(String, Vec<String>)| {
        name == "enable_testing" || name == "include" && words.iter().any(|word| word == "CTest")
    };
    let data = json!({
        "packages": needs.packages,
        "unknown": unknown,
        "build": quoted(&needs.build),
        "run": quoted(&needs.run),
        "gpu": needs.packages.contains_key("cuda"),
        "cmake": cmake.is_some(),
        "exclude": quoted(exclude),
        "tested": calls.iter().any(enables_tests),
    });
    handlebars().render_template(include_str!("image.hbs"), &data).map_err(|error| Error::failed(error.to_string()))
}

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
    let url = quoted([&location.to_string().replace("{{", "{{{{")]);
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
