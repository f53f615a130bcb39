//! What a stage asks of Python.

use std::collections::BTreeSet;

use super::context::Context;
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

/// The image's requirements, with those that its packages pass on. `None` if `dev` has no Python.
pub fn of_dev(context: &Context<'_>, passed: Option<Requirements>, trace: &mut Trace) -> Result<Option<Requirements>> {
    let scope = context.scope;
    let Some(python) = &scope.target.variant.python else { return Ok(passed) };
    let mut requirements = passed.unwrap_or_default();
    require(
        context,
        &python.requirements,
        &scope.origin().key("python").key("requirements"),
        &mut requirements,
        trace,
    )?;
    for (path, origin) in files(scope)? {
        let before = requirements.requests.clone();
        add_file(scope, path, &origin, &mut requirements)?;
        requirements.requests.difference(&before).for_each(|request| trace.wheel(scope, request, origin.clone()));
    }
    own_indexes(scope, &mut requirements)?;
    Ok(Some(requirements))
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
    files(image)?.into_iter().try_for_each(|(path, origin)| add_file(image, path, &origin, &mut found))?;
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
