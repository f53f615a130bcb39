//! What a variant asks of conda-forge: a set for each role.

use std::collections::{BTreeMap, BTreeSet};

use super::context::Context;
use super::questions::{AskedConda, Questions};
use crate::ecosystem::conda::{CONDA, GLIBC, Question, Spec};
use crate::ecosystem::gpu::NVIDIA;
use crate::lockfile::Role;
use crate::manifest::spec::Conditional;
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::{Environment, Project};
use crate::resolve::trace::Trace;
use crate::resolve::versions::{Scope, Target};
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::template::Template;
use crate::types::version::{Operator, Version, VersionReq};

/// A list of match specs in a recipe or an image.
pub fn requests(
    context: &Context<'_>,
    list: &[Conditional<Template>],
    origin: &Origin,
    purpose: &str,
    trace: &mut Trace,
) -> Result<BTreeSet<Spec>> {
    let mut specs = BTreeSet::new();
    for (template, origin) in context.scope.select(list, origin)? {
        let spec: Spec = context.text(template, &origin)?.parse().map_err(|why: String| origin.invalid(why))?;
        trace.conda(context.scope, &spec, purpose, origin);
        specs.insert(spec);
    }
    Ok(specs)
}

/// Fills in the sets of an environment that is otherwise complete.
pub fn ask(image: Scope<'_>, base: &str, environment: &mut Environment, questions: &mut Questions) -> Result<()> {
    let (target, origin) = (image.target, image.origin());
    let mut asker = Asker { image, environment, questions, tools: Vec::new(), installs: false };
    asker.compiler();
    if let Some(versions) = &target.variant.toolchain.cmake {
        asker.tool(Role::Cmake, Spec::new("cmake", versions), origin.key("toolchain").key("cmake"));
    }
    if let Some(versions) = target.variant.python_version() {
        let origin = origin.key("python").key("version");
        // Wheels and conda's own modules are each for one minor release.
        if versions.named().is_none_or(|version| version.series(2) == version.series(1)) {
            return Err(origin
                .invalid("this is not one release of Python")
                .help(r#"write it like "3.12" or "3.12.5""#));
        }
        let oldest = &TOOLS.python.oldest;
        if versions.named().is_some_and(|version| version < oldest) {
            let error = origin.invalid("envgen's pip does not run on this Python");
            return Err(error.help(format!("ask for {oldest} or later")));
        }
        asker.tool(Role::Python, Spec::new("python", versions), origin);
    }
    asker.libraries();
    let (context, trace) = (Context::of_image(image, &asker.environment.requested), &mut asker.environment.trace);
    let mut tools =
        requests(&context, &target.variant.conda.dev, &origin.key("conda").key("dev"), "for people", trace)?;
    if target.variant.project.as_ref().is_some_and(|project| project.build.makes_wheels()) {
        for spec in &TOOLS.python.repair {
            trace.conda(image, spec, "to repair its wheel", origin.key("project").key("build").key("system"));
            tools.insert(spec.clone());
        }
    }
    let mut question = Question { requests: tools, ..question(target, &target.suite.glibc) };
    asker.hold_to_cuda(&mut question);
    asker.add(Role::Tools, question);

    if asker.installs {
        for request in &TOOLS.conda.debs {
            environment.trace.request(image, request, "to install conda packages", target.variant.base_origin());
        }
        environment.conda.debs = Some(questions.shared(target, "tools-conda", Some(base), &TOOLS.conda.debs));
    }
    Ok(())
}

fn question(target: &Target<'_>, glibc: &Version) -> Question {
    let (requests, sources, constraints) = Default::default();
    let system = BTreeMap::from([(GLIBC.to_owned(), glibc.to_string())]);
    Question { platform: target.platform, system, requests, sources, constraints }
}

fn series(name: &str, version: &Version) -> Spec {
    Spec::new(name, &VersionReq::of(Operator::Series, version.clone()))
}

struct Asker<'a> {
    image: Scope<'a>,
    environment: &'a mut Environment,
    questions: &'a mut Questions,
    /// What the image's keys for single tools have asked for so far.
    tools: Vec<(Spec, Origin)>,
    /// Whether any set is more than sources.
    installs: bool,
}

impl Asker<'_> {
    fn add(&mut self, role: Role, mut question: Question) {
        if question.specs().next().is_none() {
            return;
        }
        // Named again under [conda], a tool comes first on the path.
        for (spec, origin) in self.tools.clone() {
            if question.requests.iter().any(|request| request.name() == spec.name()) {
                self.constrain(&mut question, spec, "has it as a tool", origin);
            }
        }
        self.installs |= !question.requests.is_empty();
        let (target, environment) = (self.image.target, &mut *self.environment);
        let sources = environment.packages.values().flat_map(|package| {
            package.build.sources.iter().filter_map(|source| Some((package.name.clone(), source.what.conda()?.clone())))
        });
        let asked = AskedConda {
            question,
            role,
            variant: target.name.clone(),
            newest: (role == Role::Compiler).then(|| CONDA.platforms[&target.platform].sysroot.clone()),
            sources: sources.collect(),
            indexes: target.indexes(),
            glibc: if role == Role::Libraries { target.glibc_origin() } else { target.variant.base_origin() },
        };
        environment.conda.sets.insert(role, self.questions.conda(asked));
    }

    fn tool(&mut self, role: Role, spec: Spec, origin: Origin) {
        self.environment.trace.conda(self.image, &spec, "as a tool", origin.clone());
        let target = self.image.target;
        let mut question = Question { requests: [spec.clone()].into(), ..question(target, &target.suite.glibc) };
        self.hold_to_system(&mut question);
        self.add(role, question);
        self.tools.push((spec, origin));
    }

    fn compiler(&mut self) {
        let target = self.image.target;
        let Some(toolchain) = &target.toolchain else { return };
        let facts = &TOOLS.compilers[&toolchain.compiler.family];
        let name = |pattern: &str| pattern.replace("SUBDIR", &CONDA.platforms[&target.platform].subdir);
        let mut question = question(target, &target.suite.glibc);
        let runtime = facts.runtime.iter().map(|package| series(&name(package), &toolchain.gcc));
        for spec in runtime.chain([series(&name(&facts.package), &toolchain.compiler.version)]) {
            self.environment.trace.conda(self.image, &spec, "as its compiler", toolchain.origin.clone());
            question.requests.insert(spec);
        }
        let sysroot = Spec::new(
            &CONDA.platforms[&target.platform].sysroot,
            &VersionReq::of(Operator::AtMost, target.glibc().clone()),
        );
        self.environment.trace.conda(self.image, &sysroot, "for its glibc", target.glibc_origin());
        question.requests.insert(sysroot);
        self.hold_to_system(&mut question);
        self.add(Role::Compiler, question);
    }

    fn libraries(&mut self) {
        let (target, environment) = (self.image.target, &mut *self.environment);
        let mut question = question(target, target.glibc());
        let stages = environment.packages.values().map(|package| &package.conda).chain([&environment.conda.dev]);
        question.requests = stages.flat_map(|requests| &requests.installed).cloned().collect();

        let mut lines = Vec::new();
        for (owner, sources) in environment.sources() {
            let own = owner.package().map(|name| &self.image.nodes[name]);
            for (source, origin) in sources.iter().filter_map(|source| Some((source.what.conda()?, &source.origin))) {
                lines.push((own, source.spec.clone(), origin.clone()));
                question.sources.insert(source.clone());
            }
        }
        for (own, spec, origin) in lines {
            environment.trace.conda(Scope { own, ..self.image }, &spec, "as a source", origin);
        }
        for node in self.image.nodes.values() {
            if let Some(file) = node.builds.first() {
                let spec = Spec::new(&file.name, &VersionReq::of(Operator::Exactly, node.version.clone()));
                let origin = node.requirements[0].origin(target);
                self.constrain(&mut question, spec, &format!("has {node}"), origin);
            }
        }

        self.hold_to_cuda(&mut question);
        if !question.requests.is_empty() {
            self.hold_to_system(&mut question);
            let origin = self.image.origin().key("python");
            if target.variant.python.is_some() || self.environment.project.as_ref().is_some_and(Project::makes_wheels) {
                let version = target.python();
                let (spec, origin) = (series("python", &version.truncated(2)), origin.key("version"));
                self.constrain(&mut question, spec, &format!("has Python {version}"), origin);
            }
        }
        self.add(Role::Libraries, question);
    }

    fn constrain(&mut self, question: &mut Question, spec: Spec, predicate: &str, origin: Origin) {
        self.environment.trace.constraint(self.image, &spec, predicate, origin);
        question.constraints.insert(spec);
    }

    /// Whatever has CUDA in it gets the image's.
    fn hold_to_cuda(&mut self, question: &mut Question) {
        let Some((version, node)) = self.image.cuda() else { return };
        let target = self.image.target;
        let origin = node.map_or_else(|| target.variant.base_origin(), |node| node.requirements[0].origin(target));
        question.system.insert(NVIDIA.conda.virtual_package.clone(), version.series(2));
        for spec in NVIDIA.conda_constraints(&version) {
            self.constrain(question, spec, &format!("has CUDA {version}"), origin.clone());
        }
    }

    /// conda's libstdc++ takes the place of the system's, so it must serve all that was compiled for that.
    fn hold_to_system(&mut self, question: &mut Question) {
        let target = self.image.target;
        let compilers = target.suite.gcc.iter().chain(target.toolchain.as_ref().map(|toolchain| &toolchain.gcc));
        let Some(gcc) = compilers.max() else { return };
        for name in &CONDA.compiler_runtime {
            let spec = Spec::new(name, &VersionReq::of(Operator::AtLeast, gcc.clone()));
            self.constrain(question, spec, &format!("has code from GCC {gcc}"), target.variant.base_origin());
        }
    }
}
