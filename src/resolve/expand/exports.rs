//! Environment variables that end up in an image's `ENV`.

use std::collections::BTreeMap;

use super::context::Context;
use super::lint;
use crate::ecosystem::gpu::NVIDIA;
use crate::manifest::spec::Conditional;
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::{Package, Runtime, Variables};
use crate::resolve::trace::Trace;
use crate::resolve::versions::{Node, Nodes};
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::{Name, Variable};
use crate::types::template::{Prefixed, Template};

pub fn runtime(
    context: &Context<'_>,
    keep: &[Conditional<Template>],
    env: &BTreeMap<Variable, Template>,
    origin: &Origin,
    trace: &mut Trace,
) -> Result<Runtime> {
    let keep = context.scope.select(keep, &origin.key("keep"))?;
    Ok(Runtime {
        keep: keep.into_iter().map(|(path, origin)| context.expand(path, &origin)).collect::<Result<_>>()?,
        env: expand(context, env, &origin.key("env"), trace)?,
    })
}

pub fn expand(
    context: &Context<'_>,
    env: &BTreeMap<Variable, Template>,
    origin: &Origin,
    trace: &mut Trace,
) -> Result<Variables> {
    let expand = |(name, template): (&Variable, &Template)| {
        let origin = origin.key(name);
        let value = context.expand(template, &origin)?;
        let text = value.without_prefixes();
        if text.contains(['\n', '\r']) {
            let error = origin.invalid(format!("`{name}` has a line break, which a Dockerfile's ENV cannot hold"));
            return Err(error.help("put it on one line"));
        }
        if TOOLS.separator(name).is_some() && lint::variables(&text).any(|variable| variable == &**name) {
            return Err(origin
                .invalid(format!("`${name}` would stay text"))
                .help("leave it out: the value is joined to the others"));
        }
        let hides_driver = |folder: &str| {
            folder.trim_end_matches('/').rsplit('/').next().is_some_and(|name| NVIDIA.driver.is_hidden_by(name))
        };
        if matches!(&**name, "LD_LIBRARY_PATH" | "LD_RUN_PATH" | "LPATH") && text.split(':').any(hides_driver) {
            return Err(origin
                .invalid(format!("a `stubs` or `compat` folder in {name} would hide the machine's GPU driver"))
                .help(
                    "set `driver-stubs = true` for a build or check that needs one; set compat when running the image",
                ));
        }
        lint::native(&format!("{name}={text}"), &origin, trace);
        lint::unexpanded(&text, "write the value out", &origin, trace);
        Ok((name.clone(), value))
    };
    env.iter().map(expand).collect()
}

/// Two packages may set one variable only if it is a list, or if they give it the same value.
pub fn check_agreement(nodes: &Nodes, packages: &BTreeMap<Name, Package>) -> Result<()> {
    let mut seen: BTreeMap<&Variable, (&Node, &Prefixed)> = BTreeMap::new();
    for (name, node) in nodes {
        for (variable, value) in
            packages[name].exports.iter().filter(|(variable, _)| TOOLS.separator(variable).is_none())
        {
            if let Some((other, _)) = seen.insert(variable, (node, value)).filter(|(_, other)| *other != value) {
                let place =
                    |node: &Node| node.release.origin.key("exports").key("env").key(variable).place(node.to_string());
                return Err(Error::failed(format!("{other} and {node} export different values of {variable}"))
                    .at(place(other))
                    .at(place(node))
                    .help("rename one; only well-known lists, such as PATH and CFLAGS, are joined"));
            }
        }
    }
    Ok(())
}

/// `a-b` and `a_b` would both be `$OPT_A_B`.
pub fn distinct_variables<'a>(names: impl Iterator<Item = &'a Name>, prefix: &str, origin: &Origin) -> Result<()> {
    let mut seen = BTreeMap::new();
    for name in names {
        if let Some(other) = seen.insert(name.shouted(), name).filter(|other| *other != name) {
            let error =
                origin.key(name).invalid(format!("`{other}` and `{name}` would both be ${prefix}_{}", name.shouted()));
            return Err(error.help("rename one"));
        }
    }
    Ok(())
}
