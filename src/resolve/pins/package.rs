//! From a node of the graph to its entry in the lock, and its key.

use std::collections::{BTreeMap, BTreeSet};

use super::context::Context;
use super::exports::distinct_variables;
use super::{Deriver, exports, repositories, wheels};
use crate::ecosystem::deb::Repository;
use crate::ecosystem::python::Requirements;
use crate::lockfile::{Check, Dependency, Inputs, Owner, Package, Steps};
use crate::manifest::kit::normalise_file;
use crate::manifest::recipe::{self, Kind};
use crate::resolve::versions::{Node, Scope};
use crate::types::digest::Digest;
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::{Name, RelativePath};

/// What a package passes on to those that depend on it.
#[derive(Default)]
pub(super) struct Inherited {
    pub id: String,
    pub prefix: String,
    /// The `.deb` packages that it and its run dependencies load.
    pub to_run: BTreeSet<String>,
    /// Those, and the ones that it takes to build something on it.
    pub to_use: BTreeSet<String>,
    /// Where recipes say that they come from.
    pub repositories: BTreeSet<Repository>,
    /// What its Python modules, and those of its run dependencies, import.
    pub python: Option<Requirements>,
}

/// What a package's stage has, beyond its build system and its dependencies.
#[derive(Default)]
struct Needs {
    debs: BTreeSet<String>,
    repositories: BTreeSet<Repository>,
    python: Option<Requirements>,
}

fn beside<'a>(Node { recipe, .. }: &'a Node, path: &RelativePath, origin: &Origin) -> Result<&'a Vec<u8>> {
    recipe.folder.get(&**path).ok_or_else(|| {
        origin.invalid(format!("there is no file {path} beside the recipe")).suggest(path, recipe.folder.keys())
    })
}

impl Deriver<'_> {
    pub(super) fn package(
        &mut self,
        scope: Scope<'_>,
        node: &Node,
        base: &str,
        done: &BTreeMap<Name, Inherited>,
    ) -> Result<Inherited> {
        let (target, Node { recipe, release, .. }) = (scope.target, node);
        let origin = &release.origin;
        let context = Context::of_package(scope, node, done);
        if recipe.built_in && !self.lock.recipes.contains_key(&recipe.name) {
            let listing = self.lock.store_folder(&recipe.folder);
            self.lock.recipes.insert(recipe.name.clone(), listing);
        }
        if release.uses_gpu && target.architectures.is_empty() {
            return Err(Error::invalid(format!(
                "{node} compiles GPU code, but the variant `{}` names no architecture",
                target.name
            ))
            .at(origin.key("uses-gpu").place(""))
            .help("add them to the image: gpu = { architectures = [\"75\", \"90\"] }"));
        }
        distinct_variables(node.options.keys(), "OPT", &origin.key("options"))?;
        distinct_variables(
            node.dependencies.iter().flat_map(|(asked, (package, _))| [asked, package]),
            "DEP",
            &origin.key("dependencies"),
        )?;
        let build = self.package_steps(&context, node)?;

        let mut dependencies = BTreeMap::new();
        for (asked, (package, kind)) in &node.dependencies {
            let Package { key, exports, .. } = &self.lock.packages[&done[package].id];
            let dependency = Dependency { package: package.clone(), key: *key, kind: *kind, exports: exports.clone() };
            dependencies.insert(asked.clone(), dependency);
        }
        let (mut inherited, Needs { mut debs, mut repositories, python }) = self.needs(&context, node, done)?;
        debs.extend(self.unpackers(scope, &build, origin));
        repositories.extend(repositories::of_image(scope)?);

        let blame = |error: Error| error.at(origin.key("apt").place(format!("while solving {node}")));
        let tools = self.toolchain(target, base, build.system)?;
        let deb_set = self.own_set(scope, &tools, &debs, &repositories).map_err(blame)?;
        let to_run = &inherited.to_run | &self.kit.debs.runtime;
        let run_set = self.own_set(scope, base, &to_run, &repositories).map_err(blame)?;
        let wheel_set = python.map(|requirements| self.wheel_set(scope, requirements, &deb_set)).transpose()?;
        let wheels = self.lock.wheel_set(wheel_set.as_ref());
        let has_modules = release.python.as_ref().is_some_and(|python| python.run.is_some());
        let modules = wheels
            .filter(|_| has_modules)
            .map(|set| self.kit.python()?.modules(&set.interpreter.python))
            .transpose()?;

        let inputs = Inputs {
            name: recipe.name.clone(),
            version: node.version.clone(),
            platform: target.platform,
            debs: self.lock.deb_sets[&deb_set].key,
            wheels: wheels.map(|set| set.key),
            kit: self.build_kit,
            run_debs: self.lock.debs_of(&self.lock.deb_sets[&run_set]).map(|deb| deb.name.clone()).collect(),
            options: node.options.clone(),
            dependencies,
            gpu_architectures: if release.uses_gpu { target.sorted_architectures() } else { Vec::new() },
            gcc: release.supports.gcc.as_ref().and_then(|supported| target.gcc(supported)).cloned(),
            build,
            check: release.check.as_ref().map(|check| Check {
                script: self.lock.store(check.script.as_bytes()),
                driver_stubs: check.driver_stubs,
            }),
        };
        let mut exports = exports::expand(self.kit, &context, &release.exports.env, &origin.key("exports").key("env"))?;
        if let Some(modules) = modules {
            let path = exports.entry("PYTHONPATH".parse().map_err(Error::invalid)?).or_default();
            *path = format!("{path}:{modules}").trim_start_matches(':').parse().map_err(Error::invalid)?;
        }
        let package = Package {
            key: Digest::of_document(&inputs.document()),
            deb_set,
            wheel_set,
            exports,
            license: release.license.clone(),
            restricted: release.redistributable == Some(false),
            runtime: self.runtime(&context, &release.runtime, &origin.key("runtime"))?,
            inputs,
        };
        (inherited.id, inherited.prefix) = (Package::id(&recipe.name, &package.key), package.prefix());
        self.lock.packages.entry(inherited.id.clone()).or_insert(package);
        Ok(inherited)
    }

    /// What it passes on, and what its own stage needs.
    fn needs(
        &mut self,
        context: &Context<'_>,
        node: &Node,
        done: &BTreeMap<Name, Inherited>,
    ) -> Result<(Inherited, Needs)> {
        let (release, origin) = (&node.release, &node.release.origin);
        let key = |path: &RelativePath, origin: &Origin| beside(node, path, origin).cloned();
        let mut passed = Inherited {
            to_run: self.requests(context, &release.apt.run, &origin.key("apt").key("run"), "to run")?,
            to_use: self.requests(
                context,
                &release.exports.apt,
                &origin.key("exports").key("apt"),
                "to be built on",
            )?,
            repositories: repositories::concrete(context, &release.apt.repositories, origin, key)?,
            ..Inherited::default()
        };
        let debs = self.requests(context, &release.apt.build, &origin.key("apt").key("build"), "to build")?;
        let mut own = Needs { debs, ..Needs::default() };
        if let Some(recipe::Python { build, run }) = &release.python {
            self.require(context, build, &origin.key("python").key("build"), own.python.get_or_insert_default())?;
            if let Some(run) = run {
                self.require(context, run, &origin.key("python").key("run"), passed.python.get_or_insert_default())?;
            }
        }

        for (package, kind) in node.dependencies.values() {
            let Inherited { to_run, to_use, repositories, python, .. } = &done[package];
            own.debs.extend(to_use.iter().cloned());
            own.repositories.extend(repositories.iter().cloned());
            python.iter().for_each(|python| own.python.get_or_insert_default().include(python));
            if *kind == Kind::Run {
                passed.to_run.extend(to_run.iter().cloned());
                passed.to_use.extend(to_use.iter().cloned());
                passed.repositories.extend(repositories.iter().cloned());
                python.iter().for_each(|python| passed.python.get_or_insert_default().include(python));
            }
        }
        passed.to_use.extend(passed.to_run.iter().cloned());
        own.debs.extend(passed.to_run.iter().cloned());
        own.repositories.extend(passed.repositories.iter().cloned());
        if let Some(python) = &mut own.python {
            passed.python.iter().for_each(|run| python.include(run));
            wheels::inherit_indexes(context.scope, python)?;
            own.debs.extend(self.python_debs(context.scope, origin.key("python"))?);
        }
        Ok((passed, own))
    }

    /// The recipe's steps, with what the image adds to them.
    fn package_steps(&mut self, context: &Context<'_>, node: &Node) -> Result<Steps> {
        let (target, Node { recipe, release, .. }) = (context.scope.target, node);
        let origin = &release.origin;
        let mut steps = self.steps(context, &release.build, &origin.key("build"))?;
        for (path, origin) in context.scope.select(&release.patches, &origin.key("patches"))? {
            steps.patches.push(self.patch(beside(node, path, &origin)?));
        }
        for (path, origin) in context.scope.select(&release.files, &origin.key("files"))? {
            steps.files.insert(path.clone(), self.lock.store(&normalise_file(beside(node, path, &origin)?)));
        }

        let mut sources = (&release.sources, origin.key("sources"));
        for ask in node.requirements.iter().filter(|ask| ask.by.is_none()) {
            let (request, origin) = (&target.variant.packages[&ask.name], ask.origin(target));
            steps.args.extend(self.args(context, &request.args, &origin.key("args"))?);
            steps.patches.extend(self.workspace_patches(context, &request.patches, &origin.key("patches"))?);
            match &request.sources {
                Some(_) if ask.name != recipe.name => {
                    let error =
                        origin.key("sources").invalid(format!("`{}` is not a recipe, so it has no sources", ask.name));
                    return Err(error.help(format!("name the package itself: {}", recipe.name)));
                }
                Some(own) => sources = (own, origin.key("sources")),
                None => {}
            }
        }
        steps.sources = self.sources(context, Owner::Package(&recipe.name, &node.version), sources.0, &sources.1)?;
        Ok(steps)
    }
}
