//! What the words in a `when` mean.

use super::{Node, Nodes, Target};
use crate::manifest::spec::Conditional;
use crate::types::condition::{Condition, Fact, Scalar};
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::version::Version;

/// The view from a recipe, or from the image if `own` is `None`.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub target: &'a Target<'a>,
    pub nodes: &'a Nodes,
    pub own: Option<&'a Node>,
}

impl<'a> Scope<'a> {
    /// The image's CUDA: its package's, or else its base image's.
    pub fn cuda(&self) -> Option<(Version, Option<&'a Node>)> {
        let is_cuda =
            |node: &&Node| node.release.provides.iter().chain([&node.recipe.name]).any(|name| &**name == "cuda");
        match self.nodes.values().find(is_cuda) {
            Some(node) => Some((node.version.clone(), Some(node))),
            None => Some((self.target.base_image?.env.get("CUDA_VERSION")?.parse().ok()?, None)),
        }
    }

    /// The table of the recipe, or else of the image.
    pub fn origin(&self) -> &Origin {
        self.own.map_or(&self.target.variant.origin, |node| &node.release.origin)
    }

    /// `origin` is the table that has the `when`.
    pub fn holds(&self, when: Option<&Condition>, origin: impl FnOnce() -> Origin) -> Result<bool> {
        let Some(when) = when else { return Ok(true) };
        when.holds(&|word| self.fact(word)).map_err(|error| error.at(origin().key("when").place("")))
    }

    /// The items whose conditions hold, each with its origin.
    pub fn select<'b, T>(&self, items: &'b [Conditional<T>], origin: &Origin) -> Result<Vec<(&'b T, Origin)>> {
        let mut selected = Vec::new();
        for (index, item) in items.iter().enumerate() {
            if self.holds(item.when.as_ref(), || origin.key(index))? {
                selected.push((&item.value, origin.key(index)));
            }
        }
        Ok(selected)
    }

    fn fact(&self, word: &str) -> Result<Fact> {
        let Target { variant, platform, catalog, .. } = self.target;
        let options = self.own.map_or(&variant.options, |own| &own.options);
        if let Some(value) = options.get(word) {
            return Ok(Fact::Scalar(value.clone()));
        }
        match (word, self.own, Platform::from_arch(word)) {
            ("version", Some(own), _) => return Ok(Fact::Version(own.version.clone())),
            ("arch", ..) => return Ok(Fact::Scalar(Scalar::Text(platform.arch().to_owned()))),
            ("glibc", ..) => return Ok(Fact::Version(self.target.glibc().clone())),
            (.., Some(named)) => return Ok(Fact::Scalar(Scalar::Bool(named == *platform))),
            _ => {}
        }
        if let Some(node) = self.package(word)? {
            return Ok(node.map_or(Fact::Absent, |node| Fact::Version(node.version.clone())));
        }
        if let Some((package, option)) = word.rsplit_once('.')
            && let Some(node) = self.package(package)?
        {
            // Providers of one name need not have the same options.
            let has = |node: &&Node| *node.recipe.name == *package || node.options.contains_key(option);
            let Some(node) = node.filter(has) else { return Ok(Fact::Absent) };
            return node.options.get(option).cloned().map(Fact::Scalar).ok_or_else(|| {
                Error::invalid(format!("{node} has no option `{option}`")).suggest(option, node.options.keys())
            });
        }
        let names = options.keys().chain(catalog.names()?).map(|name| &**name);
        Err(Error::invalid(format!("`{word}` is neither an option nor a package"))
            .suggest(word, ["version", "arch", "amd64", "arm64", "glibc"].into_iter().chain(names)))
    }

    /// `None` if no recipe has or provides the name; `Some(None)` if one does, but is not in the image.
    fn package(&self, word: &str) -> Result<Option<Option<&Node>>> {
        let Ok(name) = word.parse::<Name>() else { return Ok(None) };
        let recipes = self.target.catalog.meanings(&name)?;
        Ok((!recipes.is_empty()).then(|| recipes.iter().find_map(|recipe| self.nodes.get(&recipe.name))))
    }
}
