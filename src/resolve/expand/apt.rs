//! What a stage asks apt for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::context::Context;
use crate::ecosystem::deb::normalise_request;
use crate::ecosystem::patch;
use crate::manifest::spec::{Conditional, Format};
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::{Source, SourceKind};
use crate::resolve::trace::Trace;
use crate::resolve::versions::Scope;
use crate::types::document::Origin;
use crate::types::error::Result;
use crate::types::template::Template;

/// A list of `.deb` packages in a recipe or an image.
pub fn requests(
    context: &Context<'_>,
    list: &[Conditional<Template>],
    origin: &Origin,
    purpose: &str,
    trace: &mut Trace,
) -> Result<BTreeSet<String>> {
    let mut requests = BTreeSet::new();
    for (template, origin) in context.scope.select(list, origin)? {
        let request = normalise_request(&context.text(template, &origin)?, context.scope.target.platform);
        let request = in_toolchain(context.scope, request.map_err(|why| origin.invalid(why))?);
        trace.request(context.scope, &request, purpose, origin);
        requests.insert(request);
    }
    Ok(requests)
}

/// The toolchain's GCC stands for the distribution's of its version. The default one still brings the C library's files.
fn in_toolchain(scope: Scope<'_>, request: String) -> String {
    let toolchain = scope.target.toolchain.as_ref().filter(|toolchain| toolchain.clang().is_none());
    match toolchain.and_then(|toolchain| request.strip_suffix(&format!("-{}", toolchain.gcc))) {
        Some("gcc" | "g++") => "g++".to_owned(),
        _ => request,
    }
}

/// What it takes to unpack and patch. `origin` is the table that has the sources.
pub fn unpackers(
    scope: Scope<'_>,
    sources: &[Source],
    patches: &[Arc<[u8]>],
    origin: &Origin,
    trace: &mut Trace,
) -> BTreeSet<String> {
    let mut requests = BTreeSet::new();
    let mut add = |debs: &BTreeSet<String>, key: &str| {
        for request in debs.iter().filter(|request| requests.insert((*request).clone())) {
            trace.request(scope, request, &format!("for its {key}"), origin.key(key));
        }
    };
    for source in sources {
        let formats = match &source.what {
            SourceKind::File { format, .. } => &[*format][..],
            SourceKind::Conda(_) => &[Format::Conda, Format::TarBz2],
            SourceKind::Git(_) | SourceKind::Folder(_) => &[],
        };
        formats.iter().filter_map(|format| TOOLS.unpackers.get(format)).for_each(|debs| add(debs, "sources"));
    }
    for patch in patches {
        add(if patch::is_binary(patch) { &TOOLS.debs.git } else { &TOOLS.debs.patch }, "patches");
    }
    requests
}
