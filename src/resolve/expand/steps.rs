//! Makes `[build]` and patches concrete, for packages and the project alike.

use std::sync::Arc;

use super::context::Context;
use super::lint;
use crate::ecosystem::patch::{self, Omission};
use crate::manifest::build_system::BuildSystem;
use crate::manifest::spec::{Build, Conditional};
use crate::resolve::environment::{Flag, Steps};
use crate::resolve::trace::Trace;
use crate::types::condition::Scalar;
use crate::types::document::Origin;
use crate::types::error::{Result, list};
use crate::types::name::RelativePath;
use crate::types::template::{Prefixed, Template};
use crate::types::text::normalise;

pub fn steps(context: &Context<'_>, build: &Build, origin: &Origin, trace: &mut Trace) -> Result<Steps> {
    if build.system.is_none() && build.script.is_none() {
        let error = origin.invalid("the build has neither a `system` nor a `script`");
        return Err(error.help(format!("set `system` to one of {}, or write a script", list(BuildSystem::names()))));
    }
    for (key, script) in [("prepare", &build.prepare), ("script", &build.script), ("finish", &build.finish)] {
        script.iter().for_each(|script| lint::native(script, &origin.key(key), trace));
    }
    let mut steps = Steps {
        system: build.system,
        dir: build.dir.clone().filter(|dir| &**dir != "."),
        args: args(context, &build.args, &origin.key("args"), trace)?,
        prepare: build.prepare.clone(),
        script: build.script.clone(),
        finish: build.finish.clone(),
        driver_stubs: build.driver_stubs,
        ..Steps::default()
    };
    for (name, define) in &build.defines {
        let origin = origin.key("defines").key(name);
        let flag = match (&define.value, context.scope.holds(define.when.as_ref(), || origin.clone())?) {
            (None, holds) => Flag::Switch(holds),
            (Some(_), false) => continue,
            (Some(Scalar::Bool(value)), true) => Flag::Switch(*value),
            (Some(value), true) => {
                let template = value.to_string().parse().map_err(|why: String| origin.invalid(why))?;
                lint::native(&format!("{name}={value}"), &origin, trace);
                Flag::Text(context.expand(&template, &origin)?)
            }
        };
        steps.defines.insert(name.clone(), flag);
    }
    Ok(steps)
}

pub fn args(
    context: &Context<'_>,
    args: &[Conditional<Template>],
    origin: &Origin,
    trace: &mut Trace,
) -> Result<Vec<Prefixed>> {
    let mut expanded = Vec::new();
    for (arg, origin) in context.scope.select(args, origin)? {
        lint::native(&arg.to_string(), &origin, trace);
        expanded.push(context.expand(arg, &origin)?);
    }
    Ok(expanded)
}

/// A file that is no text stays as it is.
pub fn with_unix_line_ends(bytes: &[u8]) -> Arc<[u8]> {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => normalise(text).as_bytes().into(),
        _ => bytes.into(),
    }
}

/// A patch for a file with CRLF still has plain line ends in its own headers. If even those are CRLF, the checkout has
/// converted it.
pub fn patch(bytes: &[u8], path: &RelativePath, origin: &Origin) -> Result<Arc<[u8]>> {
    let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let is_converted = lines.all(|line| !line.ends_with(b"\n") || line.ends_with(b"\r\n"));
    let bytes = if is_converted { with_unix_line_ends(bytes) } else { bytes.into() };
    patch::check(&bytes).map_err(|Omission { line, problem, help }| {
        origin.invalid(format!("{path} would not apply whole")).note(format!("line {line}: {problem}")).help(help)
    })?;
    Ok(bytes)
}

pub fn workspace_patches(
    context: &Context<'_>,
    paths: &[Conditional<RelativePath>],
    origin: &Origin,
) -> Result<Vec<Arc<[u8]>>> {
    let mut patches = Vec::new();
    for (path, origin) in context.scope.select(paths, origin)? {
        let bytes = context.scope.target.catalog.tree.read(path);
        let help = "a patch's path is relative to the workspace";
        let bytes = bytes.map_err(|error| origin.invalid(error.to_string()).help(help))?;
        patches.push(patch(&bytes, path, &origin)?);
    }
    Ok(patches)
}
