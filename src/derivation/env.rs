//! The variables by which a stage finds its packages.

use std::collections::{BTreeMap, BTreeSet};

use super::model::Operation;
use super::shell::Assignments;
use super::{Prefixes, conda};
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::gpu::architecture::Architecture;
use crate::lockfile::{Role, WheelSet};
use crate::manifest::tools::{GpuVariable, Spelling, TOOLS};
use crate::resolve::environment::{Package, Variables};
use crate::resolve::{CondaEnvironment, LockedVariant};
use crate::types::reference::Reference;

/// The values of each variable, the winning one last.
pub struct Env<'a>(BTreeMap<&'a str, Vec<String>>);

/// Where a prefix has its Python modules.
pub fn modules(prefix: &str, set: &WheelSet) -> String {
    format!("{prefix}/lib/python{}/site-packages", set.interpreter.python.series(2))
}

/// Sets those variables of `[on-demand]` that one of these scripts names.
pub fn set_on_demand(inputs: &mut Assignments, scripts: &[&[u8]]) {
    let words = scripts.iter().flat_map(|script| script.split(|byte| !byte.is_ascii_uppercase() && *byte != b'_'));
    let words: BTreeSet<&[u8]> = words.collect();
    for (variable, other) in &TOOLS.on_demand {
        if words.contains(variable.as_bytes()) {
            inputs.export_default(variable, other);
        }
    }
}

impl<'a> Env<'a> {
    /// Starts from the lists of a base image, which an assignment would otherwise replace.
    pub fn on(image: Option<(&Reference, &'a BaseImage)>) -> Self {
        let mut env = Self(BTreeMap::new());
        TOOLS.env.iter().for_each(|(variable, value)| env.add(variable, value.clone()));
        for (variable, search) in &TOOLS.search_paths {
            search.after.iter().for_each(|after| env.add(variable, after.clone()));
        }
        for (variable, value) in image.into_iter().flat_map(|(_, image)| &image.env) {
            if TOOLS.separator(variable).is_some() && !value.contains(char::is_control) {
                env.add(variable, value.clone());
            }
        }
        env
    }

    /// Those of a package's stage, or else of `dev`.
    pub fn add_conda(
        &mut self,
        environments: &[CondaEnvironment<'_>],
        variant: LockedVariant<'_>,
        package: Option<&Package>,
    ) {
        for environment in environments {
            let (prefix, layout) = (environment.prefix(), environment.layout());
            self.add_programs(environment);
            for (variable, folders) in &layout.search_paths {
                folders.iter().rev().for_each(|folder| self.add(variable, format!("{prefix}/{folder}")));
            }
            if environment.is_linked() {
                for (variable, search) in &TOOLS.search_paths {
                    search.before.iter().for_each(|before| self.add(variable, before.clone()));
                }
            }
            let wheels = variant.wheels(package.map(|package| &package.name));
            match (environment.role, &variant.environment.compiler, wheels) {
                (Role::Compiler, Some(compiler), _) => {
                    TOOLS.compilers[&compiler.family]
                        .env
                        .iter()
                        .for_each(|(name, value)| self.add(name, value.clone()));
                }
                (Role::Libraries, _, Some((_, set))) if environment.get("python").is_some() => {
                    self.add_conda_modules(environment, set);
                }
                _ => {}
            }
        }
        conda::activation(environments).into_iter().for_each(|script| self.add("BASH_ENV", script));
    }

    /// Those that were asked for come before the system's, and the others after.
    pub fn add_programs(&mut self, environment: &CondaEnvironment<'_>) {
        let prefix = environment.prefix();
        self.add("PATH", format!("{prefix}/exposed/bin"));
        if environment.layout().has_other_programs {
            self.0.entry("PATH").or_default().insert(0, format!("{prefix}/bin"));
        }
    }

    /// The wheels that were asked for come before the modules that a library brings along.
    pub fn add_conda_modules(&mut self, environment: &CondaEnvironment<'_>, set: &WheelSet) {
        self.add_modules(&environment.prefix(), set);
        self.add_modules(&TOOLS.python.home, set);
    }

    pub fn add_modules(&mut self, prefix: &str, set: &WheelSet) {
        self.add("PYTHONPATH", modules(prefix, set));
    }

    /// A virtual environment. `prefix` is where the stage's own modules go.
    pub fn add_python(&mut self, set: &WheelSet, prefix: &str) {
        self.add("PATH", format!("{}/bin", TOOLS.python.home));
        self.add_modules(prefix, set);
    }

    /// Each is searched before those that precede it.
    pub fn add_search_paths<'p>(&mut self, prefixes: impl Iterator<Item = &'p str>) {
        for prefix in prefixes {
            for (variable, search) in &TOOLS.search_paths {
                let folders = search.folders.iter().rev().map(|folder| format!("{prefix}/{folder}"));
                for folder in folders.chain(search.before.clone()) {
                    self.add(variable, folder.trim_end_matches('/').to_owned());
                }
            }
        }
    }

    pub fn add_architectures(&mut self, architectures: &[Architecture]) {
        if architectures.is_empty() {
            return;
        }
        for (variable, GpuVariable { spelling, separator }) in &TOOLS.gpu_variables {
            let names = architectures.iter().map(|architecture| match spelling {
                Spelling::Cmake => architecture.to_string(),
                Spelling::Number => architecture.number.to_string(),
                Spelling::Pytorch => architecture.for_pytorch(),
            });
            self.add(variable, names.collect::<Vec<_>>().join(separator));
        }
    }

    pub fn add_exports(&mut self, package: &'a Package, variant: LockedVariant<'_>, prefixes: &Prefixes) {
        if package.has_modules
            && let Some((_, set)) = variant.wheels(Some(&package.name))
        {
            self.add_modules(prefixes.of(&package.name), set);
        }
        self.add_all(&package.exports, prefixes);
    }

    pub fn add_all(&mut self, variables: &'a Variables, prefixes: &Prefixes) {
        variables.iter().for_each(|(variable, value)| self.add(variable, prefixes.fill(value)));
    }

    pub fn add(&mut self, variable: &'a str, value: String) {
        self.0.entry(variable).or_default().push(value);
    }

    /// As an image's own.
    pub fn operations(self) -> impl Iterator<Item = Operation> {
        self.finish().map(|(variable, value)| Operation::Env(variable.to_owned(), value))
    }

    pub fn finish(self) -> impl Iterator<Item = (&'a str, String)> {
        self.0.into_iter().map(|(variable, mut values)| {
            let value = match TOOLS.separator(variable) {
                // An empty element of a search path would mean the current folder.
                Some(":") => {
                    let mut seen = BTreeSet::new();
                    let folders = values.iter().rev().flat_map(|value| value.split(':'));
                    folders.filter(|folder| !folder.is_empty() && seen.insert(*folder)).collect::<Vec<_>>().join(":")
                }
                Some(separator) => values.join(separator),
                None => values.pop().unwrap_or_default(),
            };
            (variable, value)
        })
    }
}
