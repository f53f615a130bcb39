//! The project, and what is made of it.

use std::collections::BTreeSet;

use super::context::Context;
use super::exports::{self, distinct_variables};
use super::package::Needs;
use super::{Questions, lint, python, sources, steps};
use crate::manifest::image;
use crate::manifest::selector::FileRules;
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::{Artifacts, Interpreter, Project, RuntimeImage};
use crate::resolve::trace::Trace;
use crate::resolve::versions::Target;
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::template::{Prefixed, Template};

/// What the project stands on.
pub struct Stage<'a> {
    pub base: &'a str,
    /// Those of the image and its packages.
    pub needs: &'a Needs,
    pub python: Option<&'a python::Dev>,
}

pub fn project(
    context: &Context<'_>,
    project: &image::Project,
    stage: &Stage<'_>,
    questions: &mut Questions,
    trace: &mut Trace,
) -> Result<Project> {
    let (target, Stage { base, needs, .. }) = (context.scope.target, stage);
    let origin = target.variant.origin.key("project");
    match &project.path {
        Some(path) => sources::check_copyable(path, &origin.key("path"))?,
        None if project.sources.is_empty() => {
            return Err(origin.invalid("the project has no files").help("give it a `path`, or pinned `sources`"));
        }
        None => {}
    }
    distinct_variables(context.scope.nodes.keys(), "DEP", &target.variant.origin.key("packages"))?;
    let mut build = steps::steps(context, &project.build, &origin.key("build"), trace)?;
    build.sources = sources::sources(context, &project.sources, &origin.key("sources"))?;
    build.patches = steps::workspace_patches(context, &project.patches, &origin.key("patches"))?;

    project.install.iter().for_each(|script| lint::native(script, &origin.key("install"), trace));

    let image::Artifacts { bundle, system, smoke } = &project.artifacts;
    let mut system = system.clone();
    // The base's copy would need the base's glibc. conda-forge's does not, and its libraries need that one.
    if target.variant.toolchain.glibc.is_some() && needs.conda.is_empty() && target.variant.conda.build.is_empty() {
        system.extend(TOOLS.left_to_older_systems.iter().cloned());
    }

    let (runtime, origin) = (&target.variant.runtime, target.variant.origin.key("runtime"));
    let runtime_base = questions.runtime_base(target);
    let requests = &needs.to_run | &TOOLS.debs.runtime;
    let mut debs =
        questions.own_debs(context.scope, runtime_base.as_deref().unwrap_or(base), requests, &needs.repositories);
    let mut python = match stage.python {
        Some(dev) if runtime.python || project.build.makes_wheels() && smoke.is_some() => {
            Some(Interpreter { debs: with_interpreter(target, &debs, questions), requirements: dev.to_run.clone() })
        }
        None if runtime.python => {
            let error = origin.key("python").invalid("the image has no Python");
            return Err(error.help("add a [python] table, or build with `system = \"python\"`"));
        }
        _ => None,
    };
    let top = python.as_mut().filter(|_| runtime.python).map_or(&mut debs, |python| &mut python.debs);
    *top = questions.graft(context.scope, "runtime", top.clone(), BTreeSet::new());
    let debs = top.clone();
    Ok(Project {
        files: FileRules::of(project),
        build,
        install: project.install.clone(),
        version: project.version_from_git.then(|| version(target)).transpose()?,
        compiler_cache: None,
        debs,
        runtime: exports::runtime(context, &runtime.keep, &runtime.env, &origin, trace)?,
        image: RuntimeImage {
            has_python: runtime.python,
            script: runtime.script.clone(),
            entrypoint: words(context, runtime.entrypoint.as_deref(), &origin.key("entrypoint"))?,
            command: words(context, runtime.command.as_deref(), &origin.key("command"))?,
        },
        python,
        artifacts: Artifacts {
            tools: questions.shared(target, "packager", Some(base), &TOOLS.debs.packager),
            bundle: bundle.clone(),
            system,
            smoke: smoke.clone(),
            ceiling: target.variant.ceiling().map(|policy| policy.glibc().clone()),
        },
    })
}

/// The deb set that adds the distribution's Python to another, unless the image has conda-forge's.
fn with_interpreter(target: &Target<'_>, debs: &str, questions: &mut Questions) -> String {
    match target.variant.python_version() {
        Some(_) => debs.to_owned(),
        None => questions.shared(target, "apt-python", Some(debs), &[TOOLS.python.interpreter.clone()].into()),
    }
}

fn words(context: &Context<'_>, list: Option<&[Template]>, origin: &Origin) -> Result<Option<Vec<Prefixed>>> {
    let expand = |(index, word)| context.expand(word, &origin.key(index));
    list.map(|list| list.iter().enumerate().map(expand).collect()).transpose()
}

/// The highest in the commit's tags, such as `v1.2` or `codec-1.2rc1`.
fn version(target: &Target<'_>) -> Result<String> {
    let tagged = target.catalog.tree.tags()?.iter().filter_map(|tag| version_in(tag)).max();
    Ok(tagged.map_or(TOOLS.version.untagged.clone(), |version| version.to_string()))
}

/// It goes from the first dotted number to the end. A bare number, as in `issue-15`, counts only alone or after a `v`.
fn version_in(tag: &str) -> Option<pep440_rs::Version> {
    let starts = [0].into_iter().chain(tag.match_indices(['-', '/', '_']).map(|(at, _)| at + 1));
    let is_version = |rest: &&str| {
        let number = rest.strip_prefix(['v', 'V']).unwrap_or(rest);
        let after = number.trim_start_matches(|c: char| c.is_ascii_digit());
        after.len() < number.len() && (after.starts_with('.') || after.is_empty() && (number != *rest || *rest == tag))
    };
    starts.map(|start| &tag[start..]).find(is_version)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::version_in;

    #[test]
    fn only_a_tag_that_ends_in_its_version_has_one() {
        for (tag, version) in [("v1.2", "1.2"), ("7", "7"), ("3d/v7", "7"), ("py3-codec_1.2-rc1", "1.2rc1")] {
            assert_eq!(version_in(tag).unwrap().to_string(), version);
        }
        for tag in ["v1.2.3-cuda-12.4", "v1.2.3-hotfix_2", "v1_2_3", "nightly-2024-01-15", "issue-15", "v", "é-"] {
            assert_eq!(version_in(tag), None, "{tag}");
        }
    }
}
