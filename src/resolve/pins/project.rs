//! The project, and what is made of it.

use std::collections::BTreeSet;

use super::context::Context;
use super::exports::distinct_variables;
use super::{Deriver, exports};
use crate::ecosystem::deb::Repository;
use crate::lockfile::{Artifacts, Owner, Project, Runtime};
use crate::manifest::image;
use crate::manifest::spec;
use crate::types::document::Origin;
use crate::types::error::Result;

impl Deriver<'_> {
    /// `to_run` is what the image and its packages ask apt for, to run.
    pub(super) fn project(
        &mut self,
        context: &Context<'_>,
        project: &image::Project,
        base: &str,
        to_run: &BTreeSet<String>,
        repositories: &BTreeSet<Repository>,
    ) -> Result<Project> {
        let (target, kit) = (context.scope.target, self.kit);
        let origin = target.variant.origin.key("project");
        match &project.path {
            None if project.sources.is_empty() => {
                return Err(origin.invalid("the project has no files").help("give it a `path`, or pinned `sources`"));
            }
            // Docker and buildah do not agree on how these are escaped in a COPY.
            Some(path) if path.contains(['$', '"', '\'', '\\', '*', '?', '[', '<']) => {
                let error =
                    origin.key("path").invalid("a Dockerfile cannot name a folder with any of $ \" ' \\ * ? [ <");
                return Err(error.help("write / between folders, or else rename the folder"));
            }
            _ => {}
        }
        distinct_variables(context.scope.nodes.keys(), "DEP", &target.variant.origin.key("packages"))?;
        let mut build = self.steps(context, &project.build, &origin.key("build"))?;
        build.sources = self.sources(context, Owner::Project, &project.sources, &origin.key("sources"))?;
        build.patches = self.workspace_patches(context, &project.patches, &origin.key("patches"))?;

        // A script of the project's own may have installed already, and its build folder may be anywhere.
        let usual = project.build.system.filter(|_| project.build.script.is_none());
        let install = project.install.as_ref().map(|script| script.as_bytes()).or_else(|| kit.install_script(usual?));
        let image::Artifacts { bundle, system, smoke } = &project.artifacts;
        Ok(Project {
            path: project.path.clone(),
            exclude: project.exclude.iter().cloned().collect(),
            include: project.include.iter().cloned().collect(),
            build,
            install: install.map(|script| self.lock.store(script)),
            debs: self.own_set(context.scope, base, &(to_run | &kit.debs.runtime), repositories)?,
            runtime: self.runtime(context, &target.variant.runtime, &target.variant.origin.key("runtime"))?,
            artifacts: Artifacts {
                tools: self.named_set(target, "packager", Some(base), &kit.debs.packager)?,
                bundle: bundle.clone(),
                system: system.clone(),
                smoke: smoke.as_ref().map(|script| self.lock.store(script.as_bytes())),
            },
        })
    }

    pub(super) fn runtime(&self, context: &Context<'_>, runtime: &spec::Runtime, origin: &Origin) -> Result<Runtime> {
        let keep = context.scope.select(&runtime.keep, &origin.key("keep"))?;
        Ok(Runtime {
            keep: keep.into_iter().map(|(path, origin)| context.expand(path, &origin)).collect::<Result<_>>()?,
            env: exports::expand(self.kit, context, &runtime.env, &origin.key("env"))?,
        })
    }
}
