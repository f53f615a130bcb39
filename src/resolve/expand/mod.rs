//! Makes a variant's manifests concrete for the packages that were chosen, and collects the questions of its stages.

mod apt;
mod conda;
mod context;
mod driver;
mod exports;
mod lint;
mod package;
mod project;
mod python;
mod python_project;
mod questions;
mod repositories;
mod sources;
mod steps;
mod suites;

use std::collections::{BTreeMap, BTreeSet};

use self::context::Context;
use self::package::Needs;
pub(super) use self::questions::{AskedConda, AskedDebs, AskedWheels, Questions};
use super::environment::{Conda, CondaRequests, Environment};
use super::trace::Trace;
use super::versions::{Resolution, Scope, Target};
use crate::manifest::tools::TOOLS;
use crate::types::error::Result;
use crate::types::name::Name;

pub(super) fn environment(
    target: &Target<'_>,
    resolution: &Resolution,
    questions: &mut Questions,
) -> Result<Environment> {
    let (variant, nodes) = (target.variant, &resolution.nodes);
    let image = Scope { target, nodes, own: None };
    let mut trace = Trace::of_graph(image);
    let base = questions.base(target);
    let repositories = repositories::of_image(image)?;

    let (mut packages, mut passed) = (BTreeMap::new(), BTreeMap::new());
    for name in &resolution.order {
        let context = Context::of_package(image, &nodes[name]);
        let (own, to_dependents) = package::needs(&context, &nodes[name], &passed, &mut trace)?;
        let stage = package::Stage { base: &base, own, passed: &to_dependents, repositories: &repositories };
        packages.insert(name.clone(), package::package(&context, &nodes[name], stage, questions, &mut trace)?);
        passed.insert(name.clone(), to_dependents);
    }
    exports::check_agreement(nodes, &packages)?;

    let mut requested: BTreeMap<Name, Name> = BTreeMap::new();
    for (name, node) in nodes {
        let of_image = node.requirements.iter().filter(|requirement| requirement.by.is_none());
        requested.extend(of_image.map(|requirement| (requirement.name.clone(), name.clone())));
    }
    let context = Context::of_image(image, &requested);

    let origin = variant.origin.key("apt");
    let to_run = apt::requests(&context, &variant.apt.run, &origin.key("run"), "to run", &mut trace)?;
    let of_conda = variant.origin.key("conda");
    let conda = conda::requests(&context, &variant.conda.run, &of_conda.key("run"), "to run", &mut trace)?;
    let mut needs = Needs { to_run, repositories, conda, ..Needs::default() };
    requested.values().for_each(|name| needs.include(&passed[name]));
    let python = python::of_dev(&context, needs.python.as_ref(), &mut trace)?;
    let mut project = match &variant.project {
        Some(project) => {
            let stage = project::Stage { base: &base, needs: &needs, python: python.as_ref() };
            Some(project::project(&context, project, &stage, questions, &mut trace)?)
        }
        None => None,
    };
    let suites = suites::all(&context, &requested, &mut trace)?;

    let mut requests: BTreeSet<String> = &needs.to_run | &needs.to_build;
    requests.extend(apt::requests(&context, &variant.apt.build, &origin.key("build"), "to build", &mut trace)?);
    let mut for_people = apt::requests(&context, &variant.apt.dev, &origin.key("dev"), "for people", &mut trace)?;
    if let Some(steps) = project.as_ref().map(|project| &project.build) {
        let origin = variant.origin.key("project");
        requests.extend(apt::unpackers(image, &steps.sources, &steps.patches, &origin, &mut trace));
        requests.extend(steps.system.iter().flat_map(|system| system.toolchains()).flat_map(|(_, debs)| debs.clone()));
    }
    for (name, suite) in &suites {
        requests.extend(apt::unpackers(image, &suite.sources, &[], &variant.origin.key("tests").key(name), &mut trace));
    }
    for (_, there) in TOOLS.dev_system.toolchains() {
        (requests, for_people) = (&requests - there, &for_people - there);
    }
    if python.is_some() {
        requests.extend(python::debs(image, &mut trace));
    }
    let tools = questions.toolchain(target, &base, Some(TOOLS.dev_system));
    let for_people = &for_people - &requests;
    let sdk = questions.own_debs(image, &tools, requests, &needs.repositories);
    let sdk = questions.graft(image, "sdk", sdk, BTreeSet::new());
    let mut dev = questions.own_debs(image, &sdk, for_people, &needs.repositories);
    if dev != sdk {
        dev = questions.graft(image, "dev", dev, BTreeSet::new());
    }
    if let Some((project, _)) = project.as_mut().zip(variant.project.as_ref().filter(|project| project.compiler_cache))
    {
        for request in &TOOLS.debs.compiler_cache {
            trace.request(image, request, "as its compiler cache", variant.origin.key("project").key("compiler-cache"));
        }
        project.compiler_cache = Some(questions.shared(target, "tools-ccache", Some(&sdk), &TOOLS.debs.compiler_cache));
    }
    if let Some(python::Dev { requirements, builds_with, .. }) = python {
        questions.wheels(image, &sdk, requirements, builds_with);
    }

    let to_build = conda::requests(&context, &variant.conda.build, &of_conda.key("build"), "to build", &mut trace)?;
    let conda =
        Conda { dev: CondaRequests { installed: &needs.conda | &to_build, to_run: needs.conda }, ..Conda::default() };

    let (seed, unpacker) = questions.seed(target, &base);
    let mut environment = Environment {
        seed,
        unpacker,
        downloader: String::new(),
        sdk,
        dev,
        packages,
        gpu_architectures: target.sorted_architectures(),
        conda,
        compiler: target.toolchain.as_ref().map(|toolchain| toolchain.compiler.clone()),
        glibc: variant.toolchain.glibc.as_ref().map(|policy| policy.glibc().clone()),
        env: exports::expand(&context, &variant.env, &variant.origin.key("env"), &mut trace)?,
        script: variant.system.script.clone(),
        requested,
        project,
        suites,
        trace,
    };
    environment.downloader = downloader(image, &base, &mut environment, questions);
    conda::ask(image, &base, &mut environment, questions)?;
    driver::check(image, &environment)?;
    Ok(environment)
}

fn downloader(image: Scope<'_>, base: &str, environment: &mut Environment, questions: &mut Questions) -> String {
    let mut requests = TOOLS.debs.downloader.clone();
    if environment.sources().flat_map(|(_, sources)| sources).any(|source| sources::needs_git(&source.what)) {
        for request in &TOOLS.debs.git {
            environment.trace.request(image, request, "to fetch", image.target.variant.base_origin());
            requests.insert(request.clone());
        }
    }
    questions.shared(image.target, "downloader", Some(base), &requests)
}
