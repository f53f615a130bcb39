//! ccache for the project. It is mounted while the project compiles, and is in no image and no key.

use super::model::{Accelerators, DOWNLOADS, Derivation, FILES, File, Graph, Mount, Operation, Parent, StageId, Topic};
use super::{Inputs, debs, scripts};
use crate::resolve::environment::Project;
use crate::types::digest::Digest;

const KEPT: &str = "/run/envgen/ccache/kept";
const SCRIPTS: &str = "/run/envgen/ccache/scripts";

/// The folder of a build context that [`import`] reads.
pub const IMPORTED: &str = "ccache";

/// Which of the engine's caches a build has.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Scope {
    #[default]
    Trusted,
    /// One that no other build reads.
    PullRequest,
    Off,
}

fn in_scope(graph: &mut Graph, scope: Scope) -> Accelerators {
    let id = if scope == Scope::PullRequest { "envgen-ccache-pull-request" } else { "envgen-ccache" };
    Accelerators { mounts: vec![scripts::mount(graph, "ccache", SCRIPTS)], caches: vec![(id.to_owned(), KEPT)] }
}

pub(super) fn accelerators(
    graph: &mut Graph,
    inputs: Inputs<'_>,
    project: &Project,
    sdk: StageId,
    scope: Scope,
) -> Accelerators {
    let Some(set) = project.compiler_cache.as_ref().filter(|_| scope != Scope::Off) else {
        return Accelerators::default();
    };
    // The key of `sdk` stands for the compilers, and for all headers but the project's.
    let key =
        graph.add(Derivation::of_files("steps-ccache", [File::new("sdk", Topic::Derived, format!("{}\n", sdk.key))]));
    let mut accelerators = in_scope(graph, scope);
    accelerators.mounts.push(Mount::bind(key, FILES, "/run/envgen/ccache/steps"));
    let waves = debs::waves(inputs.variant.lock, &inputs.variant.lock.deb_sets[set]);
    if !waves.is_empty() {
        let debs = inputs.downloader.fetch(graph, "ccache", waves);
        accelerators.mounts.push(Mount::bind(debs, DOWNLOADS, "/run/envgen/ccache/debs"));
    }
    accelerators
}

/// A stage that puts the build context's entries into the engine's cache. `nonce` keeps the engine from skipping that.
pub(super) fn import(graph: &mut Graph, sdk: StageId, compiled: StageId, scope: Scope, nonce: Digest) -> StageId {
    let entries = graph.add(Derivation::new("ccache-entries", Parent::Scratch(None), [Operation::Context(IMPORTED)]));
    let mut mounts = vec![Mount::bind(entries, "/", "/run/envgen/ccache/entries")];
    // A new engine makes the scripts' stages meanwhile, while it waits for `sdk` to be unpacked.
    for operation in &graph[compiled].operations {
        let Operation::Run { mounts: own, accelerators, .. } = operation else { continue };
        for mount in own.iter().chain(&accelerators.mounts) {
            let Mount::Bind { from, source, .. } = mount else { continue };
            mounts.push(Mount::bind(*from, source, &format!("/run/envgen/ccache/unused/{}", mounts.len())));
        }
    }
    carry(graph, sdk, scope, ["import", &nonce.short()], mounts)
}

/// A stage that has only `entries.tar`, with the entries that the last build on this `sdk` has used.
pub(super) fn export(graph: &mut Graph, sdk: StageId, scope: Scope, nonce: Digest) -> StageId {
    let packed = carry(graph, sdk, scope, ["export", &nonce.short()], Vec::new());
    graph.add(Derivation::new("ccache-entries", Parent::Scratch(None), [Operation::copy(packed, "/entries.tar", "/")]))
}

fn carry(graph: &mut Graph, sdk: StageId, scope: Scope, [action, nonce]: [&str; 2], mounts: Vec<Mount>) -> StageId {
    let command = ["bash", &format!("{SCRIPTS}/carry.sh"), action, &sdk.key.to_string(), nonce];
    let run = Operation::run_with(&command, mounts, in_scope(graph, scope));
    graph.add(Derivation::new(format!("ccache-{action}"), Parent::Stage(sdk), [run]))
}
