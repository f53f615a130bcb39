//! What a stage asks of Python.

use std::collections::BTreeSet;

use super::context::Context;
use super::python_project::{self, Declared};
use crate::ecosystem::python::Requirements;
use crate::manifest::spec::Conditional;
use crate::manifest::tools::TOOLS;
use crate::resolve::trace::Trace;
use crate::resolve::versions::Scope;
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::RelativePath;
use crate::types::template::Template;

/// Adds a list in a recipe or an image.
pub fn require(
    context: &Context<'_>,
    list: &[Conditional<Template>],
    origin: &Origin,
    requirements: &mut Requirements,
    trace: &mut Trace,
) -> Result<()> {
    for (template, origin) in context.scope.select(list, origin)? {
        let request = requirements.add(&context.text(template, &origin)?, false).map_err(|why| origin.invalid(why))?;
        trace.wheel(context.scope, &request, origin);
    }
    Ok(())
}

/// What `dev` asks of Python.
pub struct Dev {
    pub requirements: Requirements,
    /// The projects that the image's own wheel is compiled against.
    pub builds_with: BTreeSet<String>,
    /// The requirements of that wheel, and of the packages' modules.
    pub to_run: BTreeSet<String>,
}

/// The image's requirements, with those of its project and those that its packages pass on. `None` if `dev` has no Python.
pub fn of_dev(context: &Context<'_>, passed: Option<&Requirements>, trace: &mut Trace) -> Result<Option<Dev>> {
    let (scope, variant) = (context.scope, context.scope.target.variant);
    let makes_wheels = variant.project.as_ref().is_some_and(|project| project.build.makes_wheels());
    if variant.python.is_none() && !makes_wheels && passed.is_none() {
        return Ok(None);
    }
    let (mut requirements, mut projects) = (Requirements::default(), Vec::new());
    if let Some(python) = &variant.python {
        let origin = scope.origin().key("python").key("requirements");
        require(context, &python.requirements, &origin, &mut requirements, trace)?;
    }
    for (path, origin) in files(scope)? {
        if let Some(folder) = python_project::folder_of(path) {
            projects.push((folder, origin));
            continue;
        }
        let before = requirements.requests.clone();
        add_file(scope, path, &origin, &mut requirements)?;
        requirements.requests.difference(&before).for_each(|request| trace.wheel(scope, request, origin.clone()));
    }
    own_indexes(scope, &mut requirements)?;

    let Declared { to_build, mut to_run, to_test } = python_project::declared(scope, projects, trace)?;
    passed.iter().for_each(|passed| to_run.include(passed));
    requirements.include(&to_build);
    let builds_with = if makes_wheels { requirements.projects() } else { BTreeSet::new() };
    for declared in [&to_run, &to_test] {
        requirements.include(declared);
    }
    Ok(Some(Dev { requirements, builds_with, to_run: to_run.requests }))
}

pub fn debs(scope: Scope<'_>, trace: &mut Trace) -> BTreeSet<String> {
    if scope.target.variant.python_version().is_some() {
        return BTreeSet::new();
    }
    TOOLS
        .python
        .debs
        .iter()
        .for_each(|request| trace.request(scope, request, "for Python", scope.origin().key("python")));
    TOOLS.python.debs.clone()
}

/// The image's files of requirements.
fn files<'a>(image: Scope<'a>) -> Result<Vec<(&'a RelativePath, Origin)>> {
    let variant = image.target.variant;
    let files = variant.python.as_ref().and_then(|python| python.files.as_ref());
    image.select(files.map_or(&[], |files| files.items()), &variant.origin.key("python").key("files"))
}

fn add_file(image: Scope<'_>, path: &RelativePath, origin: &Origin, requirements: &mut Requirements) -> Result<()> {
    let blame = |error: Error| if error.report().places.is_empty() { error.at(origin.place("")) } else { error };
    requirements.add_file(path, &|path| image.target.catalog.tree.read(path)).map_err(blame)
}

/// The image's indexes, those in its files too, serve its packages.
pub fn inherit_indexes(scope: Scope<'_>, requirements: &mut Requirements) -> Result<()> {
    let (image, mut found) = (Scope { own: None, ..scope }, Requirements::default());
    for (path, origin) in files(image)?.into_iter().filter(|(path, _)| python_project::folder_of(path).is_none()) {
        add_file(image, path, &origin, &mut found)?;
    }
    requirements.use_indexes_of(found);
    own_indexes(image, requirements)
}

fn own_indexes(scope: Scope<'_>, requirements: &mut Requirements) -> Result<()> {
    let (Some(python), origin) = (&scope.target.variant.python, scope.target.variant.origin.key("python")) else {
        return Ok(());
    };
    let context = Context::without_packages(scope);
    let url = |template: &Template, origin: &Origin| {
        Requirements::index_url(&context.text(template, origin)?).map_err(|why| origin.invalid(why))
    };
    if let Some(index) = &python.index {
        requirements.index = Some(url(index, &origin.key("index"))?);
    }
    // As on uv's command line, they go before those of the files.
    let of_files = std::mem::take(&mut requirements.extra_indexes);
    for (index, origin) in scope.select(&python.extra_indexes, &origin.key("extra-indexes"))? {
        requirements.add_extra_index(url(index, &origin)?);
    }
    of_files.into_iter().for_each(|url| requirements.add_extra_index(url));
    Ok(())
}
