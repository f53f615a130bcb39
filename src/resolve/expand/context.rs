//! What the variables in a `{{...}}` mean.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use crate::ecosystem::gpu::architecture::Architecture;
use crate::resolve::environment::{PROJECT_PREFIX, STORE};
use crate::resolve::versions::{Node, Scope};
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::name::Name;
use crate::types::template::{Piece, Prefixed, Template};

/// The folder of the view that a package is in.
pub fn view(node: &Node) -> Option<String> {
    node.release.exports.view.as_ref().map(|name| format!("{STORE}/view-{name}"))
}

pub struct Context<'a> {
    pub scope: Scope<'a>,
    /// Each name that `deps.NAME` may use, with its package.
    visible: Vec<(&'a Name, &'a Name)>,
    /// Most texts use none.
    variables: OnceCell<BTreeMap<String, Piece>>,
}

impl<'a> Context<'a> {
    /// For what every stage gets, and which so cannot depend on any package.
    pub fn without_packages(scope: Scope<'a>) -> Self {
        Self { scope, visible: Vec::new(), variables: OnceCell::new() }
    }

    pub fn of_image(scope: Scope<'a>, requested: &'a BTreeMap<Name, Name>) -> Self {
        let visible = scope.nodes.keys().map(|name| (name, name)).chain(requested).collect();
        Self { visible, ..Self::without_packages(scope) }
    }

    pub fn of_package(image: Scope<'a>, node: &'a Node) -> Self {
        let visible = node.dependencies.iter().flat_map(|(asked, (package, _))| [(asked, package), (package, package)]);
        Self { visible: visible.collect(), ..Self::without_packages(Scope { own: Some(node), ..image }) }
    }

    fn variables(&self) -> BTreeMap<String, Piece> {
        let (scope, target) = (self.scope, self.scope.target);
        let mut texts = vec![("arch".to_owned(), target.platform.arch().to_owned())];
        let mut prefixes = Vec::new();
        for &(name, package) in &self.visible {
            let version = &scope.nodes[package].version;
            prefixes.push((format!("deps.{name}.prefix"), Piece::Prefix(package.clone())));
            texts.push((format!("deps.{name}.version"), version.to_string()));
            texts.push((format!("deps.{name}.major"), version.number(0).to_string()));
            texts.push((format!("deps.{name}.minor"), version.number(1).to_string()));
        }
        for (name, value) in scope.own.map_or(&target.variant.options, |own| &own.options) {
            texts.push((format!("options.{name}"), value.to_string()));
        }
        if let Some(own) = scope.own {
            prefixes.push(("prefix".to_owned(), Piece::Prefix(own.recipe.name.clone())));
            texts.push(("name".to_owned(), own.recipe.name.to_string()));
            texts.push(("version".to_owned(), own.version.to_string()));
            texts.push(("major".to_owned(), own.version.number(0).to_string()));
            let gcc = own.release.supports.gcc.as_ref().and_then(|supported| target.gcc(supported));
            texts.extend(gcc.map(|gcc| ("gcc".to_owned(), gcc.to_string())));
            let has_clang = target.toolchain.as_ref().is_some_and(|toolchain| toolchain.clang().is_some());
            texts.extend(
                gcc.map(|gcc| ("cxx".to_owned(), if has_clang { "clang++".into() } else { format!("g++-{gcc}") })),
            );
            texts.extend(view(own).map(|folder| ("view".to_owned(), folder)));
        } else {
            texts.push(("prefix".to_owned(), PROJECT_PREFIX.to_owned()));
        }
        if scope.own.is_none_or(|own| own.release.uses_gpu) {
            let all = target.sorted_architectures();
            let codes = || all.iter().flat_map(Architecture::for_nvcc);
            let spellings = [
                ("gpu.architectures", Vec::from_iter(all.iter().map(ToString::to_string)).join(";")),
                ("gpu.gencode", Vec::from_iter(codes()).join(";")),
                ("gpu.flags", Vec::from_iter(codes().map(|code| format!("-gencode={code}"))).join(" ")),
            ];
            texts.extend(spellings.map(|(name, text)| (name.to_owned(), text)));
        }
        texts.into_iter().map(|(name, text)| (name, Piece::Text(text))).chain(prefixes).collect()
    }

    pub fn expand(&self, template: &Template, origin: &Origin) -> Result<Prefixed> {
        template.expand(|name| self.lookup(name, origin))
    }

    /// For what goes into the lock, where no prefix exists yet.
    pub fn text(&self, template: &Template, origin: &Origin) -> Result<String> {
        let lookup = |name: &str| match self.lookup(name, origin)? {
            text @ Piece::Text(_) if name != "prefix" => Ok(text),
            _ => Err(origin
                .invalid(format!("there is no variable `{name}` here"))
                .help("a prefix can be used in args, defines and environment variables")),
        };
        Ok(template.expand(lookup)?.without_prefixes())
    }

    fn lookup(&self, name: &str, origin: &Origin) -> Result<Piece> {
        let variables = self.variables.get_or_init(|| self.variables());
        variables.get(name).cloned().ok_or_else(|| {
            let error =
                origin.invalid(format!("there is no variable `{name}` here")).note("for the text `{{`, write `{{{{`");
            match name {
                "gpu.architectures" | "gpu.gencode" | "gpu.flags" => error.help("set `uses-gpu = true` in the recipe"),
                _ => error.suggest(name, variables.keys()),
            }
        })
    }
}
