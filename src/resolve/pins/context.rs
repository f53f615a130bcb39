//! What the variables in a `{{...}}` mean.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::package::Inherited;
use crate::resolve::versions::{Node, Scope};
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::name::Name;
use crate::types::template::Template;
use crate::types::version::Version;

pub(super) struct Context<'a> {
    pub scope: Scope<'a>,
    /// Each name that `deps.NAME` may use, with its package's prefix and version.
    packages: Vec<(&'a Name, String, &'a Version)>,
    /// Most texts use none.
    variables: OnceCell<BTreeMap<String, String>>,
}

impl<'a> Context<'a> {
    /// `visible` pairs each name that `deps.NAME` may use with its package.
    pub fn new(
        scope: Scope<'a>,
        visible: impl Iterator<Item = (&'a Name, &'a Name)>,
        done: &BTreeMap<Name, Inherited>,
    ) -> Self {
        let packages =
            visible.map(|(name, package)| (name, done[package].prefix.clone(), &scope.nodes[package].version));
        Self { scope, packages: packages.collect(), variables: OnceCell::new() }
    }

    fn variables(&self) -> BTreeMap<String, String> {
        let (scope, target) = (self.scope, self.scope.target);
        let mut variables = BTreeMap::from([("arch".to_owned(), target.platform.arch().to_owned())]);
        for (name, prefix, version) in &self.packages {
            variables.insert(format!("deps.{name}.prefix"), prefix.clone());
            variables.insert(format!("deps.{name}.version"), version.to_string());
            variables.insert(format!("deps.{name}.major"), version.number(0).to_string());
            variables.insert(format!("deps.{name}.minor"), version.number(1).to_string());
        }
        for (name, value) in scope.own.map_or(&target.variant.options, |own| &own.options) {
            variables.insert(format!("options.{name}"), value.to_string());
        }
        if let Some(own) = scope.own {
            variables.insert("name".to_owned(), own.recipe.name.to_string());
            variables.insert("version".to_owned(), own.version.to_string());
            let gcc = own.release.supports.gcc.as_ref().and_then(|supported| target.gcc(supported));
            variables.extend(gcc.map(|gcc| ("gcc".to_owned(), gcc.to_string())));
        }
        if scope.own.is_none_or(|own| own.release.uses_gpu) {
            let architectures: Vec<String> = target.sorted_architectures().iter().map(ToString::to_string).collect();
            variables.insert("gpu.architectures".to_owned(), architectures.join(";"));
        }
        variables
    }

    pub fn of_package(scope: Scope<'a>, node: &'a Node, done: &BTreeMap<Name, Inherited>) -> Self {
        let visible = node.dependencies.iter().flat_map(|(asked, (package, _))| [(asked, package), (package, package)]);
        Self::new(Scope { own: Some(node), ..scope }, visible, done)
    }

    /// Expands all but `{{prefix}}`.
    pub fn expand(&self, template: &Template, origin: &Origin) -> Result<Template> {
        template.expand(|name| if name == "prefix" { Ok(None) } else { self.lookup(name, origin).map(Some) })
    }

    /// For places where no prefix exists yet.
    pub fn text(&self, template: &Template, origin: &Origin) -> Result<String> {
        Ok(template.expand(|name| self.lookup(name, origin).map(Some))?.fill(""))
    }

    fn lookup(&self, name: &str, origin: &Origin) -> Result<String> {
        let variables = self.variables.get_or_init(|| self.variables());
        variables.get(name).cloned().ok_or_else(|| {
            let error =
                origin.invalid(format!("there is no variable `{name}` here")).note("for the text `{{`, write `{{{{`");
            match name {
                "gpu.architectures" => error.help("set `uses-gpu = true` in the recipe"),
                "prefix" => error.help("a prefix can be used in args, defines and environment variables"),
                _ => error.suggest(name, variables.keys().map(String::as_str).chain(["prefix"])),
            }
        })
    }
}
