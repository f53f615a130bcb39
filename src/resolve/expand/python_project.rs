//! What a Python project's own files ask for.

use std::collections::BTreeSet;

use pep440_rs::VersionSpecifiers;

use crate::ecosystem::python::project::{List, PYPROJECT, Project};
use crate::ecosystem::python::{Requirements, project_of};
use crate::manifest::tools::TOOLS;
use crate::resolve::trace::Trace;
use crate::resolve::versions::{Node, Scope};
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::RelativePath;

/// The requirements of the projects that an image builds or names.
#[derive(Default)]
pub struct Declared {
    pub to_build: Requirements,
    pub to_run: Requirements,
    /// Those of the extras and groups that the image names.
    pub to_test: Requirements,
}

/// The folder of a path in `python.files` that is a project's file, and no list of requirements.
pub fn folder_of(path: &RelativePath) -> Option<RelativePath> {
    let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
    folder.parse().ok().filter(|_| name == PYPROJECT)
}

/// `named` are the folders of the projects in `python.files`.
pub fn declared(image: Scope<'_>, named: Vec<(RelativePath, Origin)>, trace: &mut Trace) -> Result<Declared> {
    let (variant, mut declared, mut projects) = (image.target.variant, Declared::default(), Vec::new());
    let read = |path: &str| image.target.catalog.tree.file(path);
    let add = |project: &Project, list: &List, to: &mut Requirements, trace: &mut Trace| {
        if let Some(place) = list.computed() {
            let help = "list what is missing in `requirements` under [python]";
            trace.warnings.insert(format!("{place}: only running this would tell what it requires; {help}"));
        }
        project.require(list, to, &read)
    };

    if let Some(built) = variant.project.as_ref().filter(|project| project.build.makes_wheels()) {
        let origin = variant.origin.key("project").key("build").key("system");
        let folder =
            built.path.as_ref().map(|path| built.build.dir.as_ref().map_or(path.clone(), |dir| path.join(dir)));
        let project = folder.as_ref().map(|folder| Project::read(folder, &read)).transpose()?.unwrap_or_default();
        if let Some(folder) = folder.filter(|_| !project.is_there && built.sources.is_empty()) {
            let error = origin.invalid(format!("the folder {folder} has neither {PYPROJECT} nor setup.py"));
            return Err(error.help("name the folder that has one in `dir`, beside `system`"));
        }
        add(&project, &project.build, &mut declared.to_build, trace)?;
        if project.backend.is_none() {
            declared.to_build.requests.extend(TOOLS.python.default_backend.iter().cloned());
        }
        projects.push((project, origin));
    }
    for (folder, origin) in named {
        let project = Project::read(&folder, &read)?;
        if !project.is_there {
            return Err(origin.invalid(format!("the folder {folder} has no {PYPROJECT}")).help("correct the path"));
        }
        projects.push((project, origin));
    }
    for (project, _) in &projects {
        check_python(image, project)?;
        add(project, &project.dependencies, &mut declared.to_run, trace)?;
    }

    type Find = for<'a> fn(&'a Project, &str) -> Result<&'a List>;
    let python = variant.python.iter();
    let lists = python.flat_map(|python| {
        [("extras", &python.extras, Project::extra as Find), ("groups", &python.groups, Project::group)]
    });
    for (key, names, find) in lists {
        for (name, origin) in image.select(names, &variant.origin.key("python").key(key))? {
            let mut found: Vec<_> = projects.iter().map(|(project, _)| Ok((project, find(project, name)?))).collect();
            if found.iter().any(Result::is_ok) {
                found.retain(Result::is_ok);
            } else if found.is_empty() {
                let error = origin.invalid(format!("there is no Python project to have `{name}`"));
                return Err(error.help(format!("build with `system = \"python\"`, or name a {PYPROJECT} in `files`")));
            }
            for one in found {
                let (project, list) = one.map_err(|error: Error| error.at(origin.place("")))?;
                add(project, list, &mut declared.to_test, trace)?;
            }
        }
    }

    // A recipe that installs modules takes the place of the project of its name.
    let installs = |node: &&Node| node.release.python_to_run().is_some();
    let provided: BTreeSet<String> =
        image.nodes.values().filter(installs).map(|node| project_of(&node.recipe.name)).collect();
    for requirements in [&mut declared.to_build, &mut declared.to_run, &mut declared.to_test] {
        requirements.requests.retain(|request| !provided.contains(&project_of(request)));
        for (request, (_, origin)) in requirements.requests.iter().zip(projects.iter().take(1).cycle()) {
            trace.wheel(image, request, origin.clone());
        }
    }
    Ok(declared)
}

fn check_python(image: Scope<'_>, project: &Project) -> Result<()> {
    let Some((written, place)) = &project.requires_python else { return Ok(()) };
    let (target, series) = (image.target, image.target.python());
    let invalid = |_| Error::invalid("this is no requirement on Python's version").at(place.clone());
    let wanted: VersionSpecifiers = written.parse().map_err(invalid)?;
    // Its patch level is not known yet.
    if (0..100).any(|patch| wanted.contains(&pep440_rs::Version::new([series.number(0), series.number(1), patch]))) {
        return Ok(());
    }
    Err(Error::failed(format!("the project needs Python {written}, and `{}` has {}", target.name, series.series(2)))
        .at(place.clone())
        .help("set `version` under [python]"))
}
