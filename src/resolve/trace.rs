//! Who asked for what, and on which line. It is no part of the lock, since moving a line must change nothing there.

use std::collections::BTreeSet;

use super::versions::Scope;
use crate::ecosystem::conda::Spec;
use crate::ecosystem::deb::ESSENTIAL;
use crate::ecosystem::python::project_of;
use crate::manifest::build_system::BuildSystem;
use crate::manifest::tools::TOOLS;
use crate::types::document::Origin;
use crate::types::name::Name;

/// Each list pairs what is asked for with a line that asks.
#[derive(Default)]
pub struct Trace {
    /// For each package, the line that brought it in comes first.
    pub packages: Vec<(Name, Line)>,
    pub requests: Vec<(String, Line)>,
    pub wheels: Vec<(String, Line)>,
    pub conda: Vec<(Spec, Line)>,
    /// What conda packages are held to.
    pub constraints: Vec<(Spec, Line)>,
    pub variables: Vec<(String, Line)>,
    /// About lines that are allowed, but likely wrong.
    pub(super) warnings: BTreeSet<String>,
}

pub struct Line {
    /// The package in whose recipe the line is, or `None` for the image.
    pub by: Option<Name>,
    pub says: String,
    pub origin: Origin,
}

impl Line {
    fn new(scope: Scope<'_>, predicate: &str, origin: Origin) -> Self {
        let subject = scope.own.map_or_else(|| "the image".to_owned(), ToString::to_string);
        Self { by: scope.own.map(|own| own.recipe.name.clone()), says: format!("{subject} {predicate}"), origin }
    }
}

impl Trace {
    pub(super) fn request(&mut self, scope: Scope<'_>, request: &str, purpose: &str, origin: Origin) {
        self.requests.push((request.to_owned(), Line::new(scope, &format!("needs {request} {purpose}"), origin)));
    }

    pub(super) fn wheel(&mut self, scope: Scope<'_>, request: &str, origin: Origin) {
        self.wheels.push((project_of(request), Line::new(scope, &format!("needs {request} as a wheel"), origin)));
    }

    pub(super) fn conda(&mut self, scope: Scope<'_>, spec: &Spec, purpose: &str, origin: Origin) {
        self.conda.push((spec.clone(), Line::new(scope, &format!("needs {spec} from conda-forge {purpose}"), origin)));
    }

    pub(super) fn constraint(&mut self, scope: Scope<'_>, spec: &Spec, predicate: &str, origin: Origin) {
        self.constraints.push((spec.clone(), Line::new(scope, predicate, origin)));
    }

    /// A line, then the line that brought in its recipe, and so on.
    pub fn chain<'a>(&'a self, line: &'a Line) -> impl Iterator<Item = &'a Line> {
        let cause =
            |line: &&Line| self.packages.iter().find(|(name, _)| Some(name) == line.by.as_ref()).map(|(_, line)| line);
        std::iter::successors(Some(line), cause)
    }

    pub(super) fn variable(&mut self, scope: Scope<'_>, variable: &str, predicate: &str, origin: Origin) {
        self.variables.push((variable.to_owned(), Line::new(scope, predicate, origin)));
    }

    /// All that can be read off the graph, the image and envgen's own tools.
    pub(super) fn of_graph(image: Scope<'_>) -> Self {
        let (mut trace, variant) = (Self::default(), image.target.variant);
        let tools = |system: Option<&'static BuildSystem>| {
            system.into_iter().flat_map(BuildSystem::toolchains).flat_map(|(_, debs)| debs)
        };

        for (name, node) in image.nodes {
            let (scope, origin) = (Scope { own: Some(node), ..image }, &node.release.origin);
            for requirement in &node.requirements {
                let (by, says) = (
                    requirement.by.as_ref().map(|(by, _)| by.clone()),
                    requirement.describe(image.target, image.nodes),
                );
                trace.packages.push((name.clone(), Line { by, says, origin: requirement.origin(image.target) }));
            }
            for request in tools(node.release.build.system) {
                trace.request(scope, request, "for its build system", origin.key("build").key("system"));
            }
            for (variable, value) in &node.release.exports.env {
                trace.variable(
                    scope,
                    variable,
                    &format!("exports {variable} = {value}"),
                    origin.key("exports").key("env").key(variable),
                );
            }
        }

        let (origin, base) = (&variant.origin, variant.base_origin());
        for request in &image.target.suite.base {
            let what = if request == ESSENTIAL { "the Essential packages" } else { request };
            trace.requests.push((request.clone(), Line::new(image, &format!("has {what} in its base"), base.clone())));
        }
        let mut always = vec![(&TOOLS.debs.seed, "to bootstrap its base"), (&TOOLS.debs.downloader, "to fetch")];
        if variant.project.is_some() {
            always.extend([(&TOOLS.debs.runtime, "in `runtime`"), (&TOOLS.debs.packager, "to make `artifacts`")]);
        }
        for (request, purpose) in
            always.into_iter().flat_map(|(requests, purpose)| requests.iter().map(move |request| (request, purpose)))
        {
            trace.request(image, request, purpose, base.clone());
        }
        tools(Some(TOOLS.dev_system))
            .for_each(|request| trace.request(image, request, "in `dev`, as every image does", base.clone()));
        for request in tools(variant.project.as_ref().and_then(|project| project.build.system)) {
            trace.request(
                image,
                request,
                "for the project's build system",
                origin.key("project").key("build").key("system"),
            );
        }

        for variable in TOOLS.search_paths.keys() {
            trace.variable(
                image,
                variable,
                &format!("has packages, and tools find them by {variable}"),
                origin.key("packages"),
            );
        }
        if !variant.gpu.architectures.is_empty() {
            for variable in TOOLS.gpu_variables.keys() {
                trace.variable(
                    image,
                    variable,
                    &format!("names the GPU architectures in {variable}"),
                    origin.key("gpu").key("architectures"),
                );
            }
        }
        for (variable, value) in &variant.env {
            trace.variable(image, variable, &format!("sets {variable} = {value}"), origin.key("env").key(variable));
        }
        trace
    }
}
