//! The project, and what is made of it.

use super::context::Context;
use super::exports::{self, distinct_variables};
use super::package::Needs;
use super::{Questions, lint, sources, steps};
use crate::manifest::image;
use crate::manifest::selector::FileRules;
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::{Artifacts, Project};
use crate::resolve::trace::Trace;
use crate::types::error::Result;
use crate::types::name::UNCOPYABLE;

/// `needs` are those of the image and its packages.
pub fn project(
    context: &Context<'_>,
    project: &image::Project,
    base: &str,
    needs: &Needs,
    questions: &mut Questions,
    trace: &mut Trace,
) -> Result<Project> {
    let target = context.scope.target;
    let origin = target.variant.origin.key("project");
    match &project.path {
        None if project.sources.is_empty() => {
            return Err(origin.invalid("the project has no files").help("give it a `path`, or pinned `sources`"));
        }
        Some(path) if path.contains(UNCOPYABLE) => {
            let error = origin.key("path").invalid("a Dockerfile cannot name a folder with any of $ \" ' \\ * ? [ <");
            return Err(error.help("write / between folders, or else rename the folder"));
        }
        _ => {}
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
    Ok(Project {
        files: FileRules::of(project),
        build,
        install: project.install.clone(),
        debs: questions.own_debs(context.scope, base, &needs.to_run | &TOOLS.debs.runtime, &needs.repositories),
        runtime: exports::runtime(context, &target.variant.runtime, &target.variant.origin.key("runtime"), trace)?,
        artifacts: Artifacts {
            tools: questions.shared(target, "packager", Some(base), &TOOLS.debs.packager),
            bundle: bundle.clone(),
            system,
            smoke: smoke.clone(),
        },
    })
}
