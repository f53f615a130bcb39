//! From a node of the graph to a package.

use std::collections::{BTreeMap, BTreeSet};

use super::context::{self, Context};
use super::exports::{self, distinct_variables};
use super::{Questions, apt, conda, python, repositories, sources, steps};
use crate::ecosystem::conda::Spec;
use crate::ecosystem::deb::{Repository, names_in};
use crate::ecosystem::python::Requirements;
use crate::manifest::recipe::Kind;
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::{Check, CondaRequests, Package, Steps};
use crate::resolve::trace::Trace;
use crate::resolve::versions::Node;
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::{Name, RelativePath};

/// What a stage needs of apt, of conda-forge and of Python.
#[derive(Default)]
pub struct Needs {
    /// The `.deb` packages whose libraries are loaded.
    pub to_run: BTreeSet<String>,
    pub to_build: BTreeSet<String>,
    pub repositories: BTreeSet<Repository>,
    pub conda: BTreeSet<Spec>,
    pub python: Option<Requirements>,
}

impl Needs {
    pub fn include(&mut self, other: &Self) {
        self.to_run.extend(other.to_run.iter().cloned());
        self.to_build.extend(other.to_build.iter().cloned());
        self.repositories.extend(other.repositories.iter().cloned());
        self.conda.extend(other.conda.iter().cloned());
        if let Some(python) = &other.python {
            self.python.get_or_insert_default().include(python);
        }
    }
}

fn beside<'a>(Node { recipe, .. }: &'a Node, path: &RelativePath, origin: &Origin) -> Result<&'a Vec<u8>> {
    recipe.folder.get(&**path).ok_or_else(|| {
        origin.invalid(format!("there is no file {path} beside the recipe")).suggest(path, recipe.folder.keys())
    })
}

/// What its own stage needs, and what it passes on to those that depend on it. `passed` has that of its dependencies.
pub fn needs(
    context: &Context<'_>,
    node: &Node,
    passed: &BTreeMap<Name, Needs>,
    trace: &mut Trace,
) -> Result<(Needs, Needs)> {
    let (release, origin) = (&node.release, &node.release.origin);
    let key = |path: &RelativePath, origin: &Origin| beside(node, path, origin).cloned();
    let mut passes = Needs {
        to_run: apt::requests(context, &release.apt.run, &origin.key("apt").key("run"), "to run", trace)?,
        to_build: apt::requests(
            context,
            &release.exports.apt,
            &origin.key("exports").key("apt"),
            "to be built on",
            trace,
        )?,
        repositories: repositories::concrete(context, &release.apt.repositories, origin, key)?,
        conda: conda::requests(context, &release.conda.run, &origin.key("conda").key("run"), "to run", trace)?,
        python: None,
    };
    let mut own = Needs {
        to_run: passes.to_run.clone(),
        to_build: apt::requests(context, &release.apt.build, &origin.key("apt").key("build"), "to build", trace)?,
        repositories: passes.repositories.clone(),
        conda: &passes.conda
            | &conda::requests(context, &release.conda.build, &origin.key("conda").key("build"), "to build", trace)?,
        python: None,
    };
    if release.python.is_some() || release.build.makes_wheels() {
        let (origin, to_build) = (origin.key("python"), own.python.get_or_insert_default());
        match release.python.as_ref().map_or(&[][..], |python| &python.build) {
            [] if release.build.makes_wheels() => to_build.requests.clone_from(&TOOLS.python.default_backend),
            listed => python::require(context, listed, &origin.key("build"), to_build, trace)?,
        }
        if let Some(run) = release.python_to_run() {
            python::require(context, run, &origin.key("run"), passes.python.get_or_insert_default(), trace)?;
        }
    }
    for (package, kind) in node.dependencies.values() {
        own.include(&passed[package]);
        if *kind == Kind::Run {
            passes.include(&passed[package]);
        }
    }
    if let Some(python) = &mut own.python {
        passes.python.iter().for_each(|run| python.include(run));
        python::inherit_indexes(context.scope, python)?;
        own.to_build.extend(python::debs(context.scope, trace));
    }
    Ok((own, passes))
}

/// What a package's stage stands on.
pub struct Stage<'a> {
    pub base: &'a str,
    pub own: Needs,
    pub passed: &'a Needs,
    /// The image's.
    pub repositories: &'a BTreeSet<Repository>,
}

pub fn package(
    context: &Context<'_>,
    node: &Node,
    stage: Stage<'_>,
    questions: &mut Questions,
    trace: &mut Trace,
) -> Result<Package> {
    let (scope, target, release, origin) = (context.scope, context.scope.target, &node.release, &node.release.origin);
    if release.uses_gpu && target.architectures.is_empty() {
        let message = format!("{node} compiles GPU code, but the variant `{}` names no architecture", target.name);
        return Err(Error::invalid(message)
            .at(origin.key("uses-gpu").place(""))
            .help("add them to the image: gpu = { architectures = [\"75\", \"90\"] }"));
    }
    distinct_variables(node.options.keys(), "OPT", &origin.key("options"))?;
    let names = node.dependencies.iter().flat_map(|(asked, (package, _))| [asked, package]);
    distinct_variables(names, "DEP", &origin.key("dependencies"))?;
    let build = own_steps(context, node, trace)?;
    if let Some(warning) = &release.warning {
        let warning = context.text(warning, &origin.key("warning"))?;
        trace.warnings.insert(format!("{}: {warning}", node.requirements[0].origin(target)));
    }

    let Stage { base, own, passed, repositories } = stage;
    let (mut requests, repositories) = (&own.to_run | &own.to_build, repositories | &own.repositories);
    requests.extend(apt::unpackers(scope, &build.sources, &build.patches, origin, trace));
    let embedded = apt::requests(context, &release.apt.embed, &origin.key("apt").key("embed"), "to embed", trace)?;
    let embeds: BTreeSet<String> = embedded.iter().flat_map(|request| names_in(request)).map(str::to_owned).collect();
    requests.extend(embedded);
    let tools = questions.toolchain(target, base, build.system);
    let mut debs = questions.own_debs(scope, &tools, requests, &repositories);
    if !embeds.is_empty() {
        debs = questions.graft(scope, &format!("pkg-{}", node.recipe.name), debs, embeds.clone());
    }
    let run_debs = questions.own_debs(scope, base, &passed.to_run | &TOOLS.debs.runtime, &repositories);
    if let Some(requirements) = own.python {
        let builds_with = if release.build.makes_wheels() { requirements.projects() } else { BTreeSet::new() };
        questions.wheels(scope, &debs, requirements, builds_with);
    }

    Ok(Package {
        name: node.recipe.name.clone(),
        version: node.version.clone(),
        options: node.options.clone(),
        dependencies: node.dependencies.clone(),
        debs,
        run_debs,
        embeds,
        conda: CondaRequests { installed: own.conda, to_run: passed.conda.clone() },
        view: context::view(node),
        has_modules: release.python_to_run().is_some(),
        imports: passed.python.iter().flat_map(Requirements::projects).collect(),
        gpu_architectures: if release.uses_gpu { target.sorted_architectures() } else { Vec::new() },
        gcc: release.supports.gcc.as_ref().and_then(|supported| target.gcc(supported)).cloned(),
        build,
        check: release
            .check
            .as_ref()
            .map(|check| Check { script: check.script.clone(), driver_stubs: check.driver_stubs }),
        exports: exports::expand(context, &release.exports.env, &origin.key("exports").key("env"), trace)?,
        runtime: exports::runtime(context, &release.runtime.keep, &release.runtime.env, &origin.key("runtime"), trace)?,
        license: release.license.clone(),
        cpe: release.cpe.clone(),
        restricted: release.redistributable == Some(false),
    })
}

/// The recipe's steps, with what the image adds to them.
fn own_steps(context: &Context<'_>, node: &Node, trace: &mut Trace) -> Result<Steps> {
    let (target, Node { recipe, release, .. }) = (context.scope.target, node);
    let origin = &release.origin;
    let mut steps = steps::steps(context, &release.build, &origin.key("build"), trace)?;
    for (path, origin) in context.scope.select(&release.patches, &origin.key("patches"))? {
        steps.patches.push(steps::patch(beside(node, path, &origin)?, path, &origin)?);
    }
    for (path, origin) in context.scope.select(&release.files, &origin.key("files"))? {
        steps.files.insert(path.clone(), steps::with_unix_line_ends(beside(node, path, &origin)?));
    }

    let mut written = (&release.sources, origin.key("sources"));
    for requirement in node.requirements.iter().filter(|requirement| requirement.by.is_none()) {
        let (request, origin) = (&target.variant.packages[&requirement.name], requirement.origin(target));
        steps.args.extend(steps::args(context, &request.args, &origin.key("args"), trace)?);
        steps.patches.extend(steps::workspace_patches(context, &request.patches, &origin.key("patches"))?);
        match &request.sources {
            Some(_) if requirement.name != recipe.name => {
                let message = format!("`{}` is not a recipe, so it has no sources", requirement.name);
                return Err(origin
                    .key("sources")
                    .invalid(message)
                    .help(format!("name the package itself: {}", recipe.name)));
            }
            Some(own) => written = (own, origin.key("sources")),
            None => {}
        }
    }
    steps.sources = sources::sources(context, written.0, &written.1)?;
    Ok(steps)
}
