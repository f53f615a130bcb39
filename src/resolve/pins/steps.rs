//! Makes `[build]` and patches concrete, for packages and the project alike.

use super::Deriver;
use super::context::Context;
use crate::lockfile::{Flag, Steps};
use crate::manifest::kit::normalise_file;
use crate::manifest::script::Script;
use crate::manifest::spec::{Build, Conditional};
use crate::types::condition::Scalar;
use crate::types::digest::Digest;
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::name::RelativePath;
use crate::types::template::Template;

impl Deriver<'_> {
    pub(super) fn steps(&mut self, context: &Context<'_>, build: &Build, origin: &Origin) -> Result<Steps> {
        let mut script = |script: Option<&Script>, key: &str| {
            self.flag_native(script?, &origin.key(key));
            Some(self.lock.store(script?.as_bytes()))
        };
        let mut steps = Steps {
            system: build.system,
            dir: build.dir.clone().filter(|dir| &**dir != "."),
            prepare: script(build.prepare.as_ref(), "prepare"),
            script: script(build.script.as_ref(), "script"),
            finish: script(build.finish.as_ref(), "finish"),
            driver_stubs: build.driver_stubs,
            ..Steps::default()
        };
        if steps.script.is_none() {
            let script = build.system.and_then(|system| self.kit.default_script(system)).ok_or_else(|| {
                let error = origin.invalid("the build has neither a `system` nor a `script`");
                error.help("set system to \"cmake\", \"autotools\" or \"make\", or write a script")
            })?;
            steps.script = Some(self.lock.store(script));
        }
        steps.args = self.args(context, &build.args, &origin.key("args"))?;

        for (name, define) in &build.defines {
            let origin = origin.key("defines").key(name);
            let flag = match (&define.value, context.scope.holds(define.when.as_ref(), || origin.clone())?) {
                (None, holds) => Flag::Switch(holds),
                (Some(_), false) => continue,
                (Some(Scalar::Bool(value)), true) => Flag::Switch(*value),
                (Some(value), true) => {
                    let template = value.to_string().parse().map_err(|why: String| origin.invalid(why))?;
                    self.flag_native(&value.to_string(), &origin);
                    Flag::Text(context.expand(&template, &origin)?)
                }
            };
            steps.defines.insert(name.clone(), flag);
        }
        Ok(steps)
    }

    pub(super) fn args(
        &mut self,
        context: &Context<'_>,
        args: &[Conditional<Template>],
        origin: &Origin,
    ) -> Result<Vec<Template>> {
        let expand = |(arg, origin): (&Template, Origin)| {
            self.flag_native(&arg.to_string(), &origin);
            context.expand(arg, &origin)
        };
        context.scope.select(args, origin)?.into_iter().map(expand).collect()
    }

    /// Only a warning: a script may well name the flag in order to remove it.
    fn flag_native(&mut self, text: &str, origin: &Origin) {
        if ["arch=native", "cpu=native", "tune=native"].iter().any(|flag| text.contains(flag)) {
            self.warnings
                .insert(format!("{origin}: `native` ties the result to the machine that builds it; name a baseline"));
        }
    }

    pub(super) fn patch(&mut self, bytes: &[u8]) -> Digest {
        // A patch for a file with CRLF still has plain line ends in its own headers. If even those are CRLF, the
        // checkout has converted it.
        let converted =
            bytes.split_inclusive(|byte| *byte == b'\n').all(|line| !line.ends_with(b"\n") || line.ends_with(b"\r\n"));
        if converted { self.lock.store(&normalise_file(bytes)) } else { self.lock.store(bytes) }
    }

    pub(super) fn workspace_patches(
        &mut self,
        context: &Context<'_>,
        paths: &[Conditional<RelativePath>],
        origin: &Origin,
    ) -> Result<Vec<Digest>> {
        let read = |(path, origin): (&RelativePath, Origin)| {
            let bytes = context.scope.target.catalog.tree.read(path).map_err(|error| {
                origin.invalid(error.to_string()).help("a patch's path is relative to the workspace")
            })?;
            Ok(self.patch(&bytes))
        };
        context.scope.select(paths, origin)?.into_iter().map(read).collect()
    }
}
