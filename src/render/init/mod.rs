//! What `init` writes: the first image of a project, and the first recipe of an archive.
//!
//! Each build system has a module that reads its files into a [`Survey`]. What they know is in `init.toml`.

mod cmake;
mod downloads;
mod make;
mod meson;
mod placing;
mod python;
mod recipe;
mod survey;
mod switch;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::json;

use self::placing::Placed;
use self::python::Package;
pub use self::recipe::recipe;
pub use self::survey::Source;
use self::survey::{INIT, Survey};
use crate::ecosystem::glob::is_among;
use crate::manifest::build_system::BuildSystem;
use crate::manifest::recipe::Recipe;
use crate::render::handlebars;
use crate::types::error::{Error, Result, list};
use crate::types::name::RelativePath;

/// An image file, and what its user should know.
pub struct Draft {
    pub text: String,
    pub chosen: Vec<String>,
    pub unplaced: Vec<String>,
}

/// What only the disk can tell.
pub struct Checkout<'a> {
    pub source: Source<'a>,
    /// Globs of what earlier builds have left.
    pub leftovers: BTreeSet<String>,
    pub has_git: bool,
}

fn quoted(items: impl IntoIterator<Item: AsRef<str>>) -> String {
    Vec::from_iter(items.into_iter().map(|item| toml::Value::from(item.as_ref()).to_string())).join(", ")
}

/// Text for a key in which `{{...}}` would expand.
fn template(text: &str) -> String {
    text.replace("{{", "{{{{")
}

/// Text for a comment.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The lines of a table.
fn lines<V: Into<toml::Value>>(entries: impl IntoIterator<Item = (impl ToString, V)>) -> String {
    let line = |(key, value): (String, V)| {
        let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        format!("{} = {}\n", if is_bare { key } else { quoted([key]) }, value.into())
    };
    entries.into_iter().map(|(key, value)| line((key.to_string(), value))).collect()
}

/// The folder with the build files, and the system that they are for: at the top, or else one folder down.
fn find_project(source: Source<'_>) -> Option<(&str, &'static BuildSystem)> {
    let mut folders: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (folder, name) in source.own().map(|path| path.split_once('/').unwrap_or((".", path))) {
        folders.entry(folder).or_default().insert(name.to_owned());
    }
    folders.retain(|folder, _| *folder == "." || !folder.starts_with('.') && folder.parse::<RelativePath>().is_ok());
    let found = folders.iter().filter_map(|(folder, files)| Some((*folder, BuildSystem::detect(files)?, files.len())));
    let builds = |folder: &str, system: &BuildSystem| match system.name {
        "make" => make::compiles(source, folder, system),
        "python" => python::is_package(source, folder),
        _ => true,
    };
    let size = |folder: &str| source.native().filter(|path| path.split('/').next() == Some(folder)).count();
    found
        .max_by_key(|(folder, system, files)| (builds(folder, system), *folder == ".", size(folder), *files))
        .map(|(folder, system, _)| (folder, system))
}

fn survey(source: Source<'_>, folder: &str, system: &BuildSystem) -> Result<(&'static str, Survey)> {
    let is_the_project = |package: &Package<'_>| {
        system.name == "python"
            || package.compiles()
            || python::is_package(source, folder) && source.native().next().is_none()
    };
    Ok(match (Package::read(source, folder)?.filter(is_the_project), system.name) {
        (Some(package), _) => ("python", package.survey()),
        (_, "cmake") => (system.name, cmake::survey(source, folder, &BTreeMap::new())),
        (_, "meson") => (system.name, meson::survey(source, folder)),
        (_, "make") => (system.name, make::survey(source, folder, system)),
        _ => {
            let mut survey = Survey { tests: Some("make check".to_owned()), ..Survey::default() };
            survey.needs.extend(source.has_kernels().then(|| survey::Need::of("cuda")));
            survey.read_includes(source, survey.has_cuda());
            let is_build_file =
                |path: &&String| path.ends_with(".am") || path.ends_with(".in") || path.ends_with(".ac");
            source.files.iter().filter(is_build_file).for_each(|path| survey.mention(&(source.read)(path)));
            (system.name, survey)
        }
    })
}

/// What is at the top of the project, and feeds no build.
fn idle(source: Source<'_>, mentioned: &BTreeSet<String>) -> Vec<String> {
    let top: BTreeSet<&str> = source.files.iter().filter_map(|path| path.split('/').next()).collect();
    let mut idle = Vec::new();
    for pattern in INIT.idle.iter().filter(|pattern| !mentioned.contains(*pattern)) {
        let matches =
            |name: &&&str| pattern.strip_prefix('*').map_or(**name == pattern, |ending| name.ends_with(ending));
        let (used, unused): (Vec<&&str>, Vec<&&str>) =
            top.iter().filter(matches).partition(|name| mentioned.contains(**name) || is_among(name, &INIT.notices));
        if used.is_empty() && !unused.is_empty() {
            idle.push(pattern.clone());
        } else {
            idle.extend(
                unused
                    .into_iter()
                    .filter(|name| name.parse::<RelativePath>().is_ok())
                    .map(|name| globset::escape(name)),
            );
        }
    }
    idle
}

pub fn image(Checkout { source, leftovers, has_git }: Checkout<'_>, recipes: &[Rc<Recipe>]) -> Result<Draft> {
    let (mut chosen, project) = (Vec::new(), find_project(source));
    let (system, mut survey) = match project {
        Some((folder, system)) => survey(source, folder, system).map(|(system, survey)| (Some(system), survey))?,
        None => (None, Survey::default()),
    };
    let folder = project.map(|(folder, _)| folder).filter(|folder| *folder != ".");
    match system {
        Some(system) => chosen.push(format!(
            "it is built with {system}{}",
            folder.map(|folder| format!(", in {folder}")).unwrap_or_default()
        )),
        None => survey.unplaced.push("there is no file of a build system here, so the image has no project".to_owned()),
    }
    chosen.append(&mut survey.chosen);
    // With CUDA in the image, `test` says so too for as long as no kernel is compiled.
    if system.is_some() && source.has_kernels() && !survey.has_cuda() {
        survey.unplaced.push("it has .cu files, and no setting was found that makes it use CUDA".to_owned());
        survey.needs.push(survey::Need::of("cuda"));
    }

    let placed = Placed::of(&survey, recipes);
    let names = Vec::from_iter(placed.packages.keys().chain(&placed.build));
    chosen.extend((!names.is_empty()).then(|| format!("it needs {}", list(names))));
    let optional = placed.optional_packages.len() + placed.optional_debs.len();
    chosen.extend((optional > 0).then(|| "what it can do without is left out, as comments".to_owned()));
    let unknown = |name| format!("it looks for {name}: add a recipe to [packages], or a .deb package to [apt]");
    survey.unplaced.extend(placed.unknown.iter().map(unknown));

    let idle = if system.is_some() { idle(source, &survey.mentioned) } else { Vec::new() };
    chosen.extend((!idle.is_empty()).then(|| format!("editing these compiles nothing: {}", list(&idle))));
    let asks_git = INIT.pip.version_tools.iter().any(|tool| survey.mentioned.contains(tool));
    let comments = |all: &BTreeMap<String, String>| {
        Vec::from_iter(all.iter().map(|(what, why)| one_line(&format!("{what}    # {why}"))))
    };
    let data = json!({
        "unplaced": Vec::from_iter(survey.unplaced.iter().map(|text| one_line(text))),
        "cmake": survey.cmake,
        "packages": lines(placed.packages.clone()),
        "optional_packages": comments(&placed.optional_packages),
        "build": quoted(&placed.build),
        "run": quoted(&placed.run),
        "optional_debs": comments(&placed.optional_debs),
        "conda": quoted(&survey.conda),
        "gpu": placed.packages.contains_key("cuda"),
        "python": survey.python.map(lines),
        "env": lines(survey.env),
        "system": system,
        "exclude": quoted(leftovers.iter().chain(&idle)),
        "version_from_git": has_git && asks_git,
        "sources": Vec::from_iter(survey.sources.into_iter().map(|source| toml::Value::from(source).to_string())),
        "dir": quoted(folder),
        "args": quoted(&survey.args),
        "driver_stubs": placed.driver_stubs,
        "defines": lines(survey.defines),
        "tests": quoted(&survey.tests),
        "test_paths": quoted(&survey.test_paths),
        "check": quoted([&survey.check]),
    });
    let text = handlebars().render_template(include_str!("image.hbs"), &data);
    Ok(Draft { text: text.map_err(|error| Error::failed(error.to_string()))?, chosen, unplaced: survey.unplaced })
}
