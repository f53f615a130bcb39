//! `[[apt.repositories]]`, made concrete.

use std::collections::BTreeSet;

use super::context::Context;
use crate::ecosystem::deb::Repository;
use crate::manifest::spec;
use crate::resolve::versions::Scope;
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::location::Location;
use crate::types::name::RelativePath;

/// Every stage gets these, so they cannot use the variables of packages.
pub fn of_image(scope: Scope<'_>) -> Result<BTreeSet<Repository>> {
    let (target, scope) = (scope.target, Scope { own: None, ..scope });
    let read = |path: &RelativePath, origin: &Origin| {
        let bytes = target.catalog.tree.read(path);
        bytes.map_err(|error| origin.invalid(error.to_string()).help("a key's path is relative to the workspace"))
    };
    let context = Context::without_packages(scope);
    concrete(&context, &target.variant.apt.repositories, &target.variant.origin, read)
}

/// `origin` is the table that has `apt`.
pub fn concrete(
    context: &Context<'_>,
    written: &[spec::Repository],
    origin: &Origin,
    read: impl Fn(&RelativePath, &Origin) -> Result<Vec<u8>>,
) -> Result<BTreeSet<Repository>> {
    let mut repositories = BTreeSet::new();
    for (index, spec::Repository { url, suite, components, key, when }) in written.iter().enumerate() {
        let origin = origin.key("apt").key("repositories").key(index);
        if !context.scope.holds(when.as_ref(), || origin.clone())? {
            continue;
        }
        let url = match context.text(url, &origin.key("url"))?.parse() {
            Ok(Location::Url(url)) => url.trim_end_matches('/').to_owned(),
            Ok(_) => return Err(origin.key("url").invalid("a repository's URL starts with https:// or http://")),
            Err(why) => return Err(origin.key("url").invalid(why)),
        };
        let suite = context.text(suite, &origin.key("suite"))?;
        let folder: RelativePath =
            suite.trim_start_matches('/').parse().map_err(|why: String| origin.key("suite").invalid(why))?;
        let suite = match (suite.ends_with('/'), components.is_empty()) {
            (true, true) => format!("{folder}/"),
            (true, false) => {
                return Err(origin
                    .key("components")
                    .invalid("a flat repository has no components")
                    .help("remove them"));
            }
            (false, false) => folder.to_string(),
            (false, true) => {
                let error = origin.invalid("this repository has no components");
                return Err(error.help("add components = [\"main\"], or for a flat repository write suite = \"/\""));
            }
        };
        if key.items().is_empty() {
            return Err(origin.key("key").invalid("this repository has no key").help("name the file that has it"));
        }
        let keys = key.items().iter().map(|path| Ok((path.to_string(), read(path, &origin.key("key"))?)));
        let components = components.iter().map(ToString::to_string).collect();
        repositories.insert(Repository { url, suite, components, keys: keys.collect::<Result<_>>()? });
    }
    Ok(repositories)
}
