//! The stages that download. Only they have a network.

use super::model::{DOWNLOADS, Derivation, Fetched, Graph, Mount, Operation, Parent, StageId};
use super::scripts;
use crate::lockfile::PinnedFile;
use crate::resolve::PinnedSource;

/// A stage that has `/fetch.sh`, and the programs that it calls.
#[derive(Clone, Copy)]
pub struct Downloader(StageId);

impl Downloader {
    pub fn on(graph: &mut Graph, name: &str, tools: StageId) -> Self {
        let script = scripts::files("fetch").into_iter().map(|file| Operation::write("/", file));
        Self(graph.add(Derivation::new(name, Parent::Stage(tools), script)))
    }

    /// The stage `fetch-USER`.
    pub fn fetch(self, graph: &mut Graph, user: &str, groups: Vec<Vec<Fetched>>) -> StageId {
        graph.add(Derivation::new(format!("fetch-{user}"), Parent::Tool(self.0), [Operation::Fetch(groups)]))
    }

    pub fn mount(self, graph: &mut Graph, user: &str, groups: Vec<Vec<Fetched>>) -> Mount {
        Mount::bind(self.fetch(graph, user, groups), DOWNLOADS, scripts::DOWNLOADS)
    }

    /// `None` if there are no sources.
    pub fn mount_sources(self, graph: &mut Graph, user: &str, sources: &[PinnedSource]) -> Option<Mount> {
        let fetched = sources.iter().map(|source| Fetched { name: None, download: source.download.clone() });
        (!sources.is_empty()).then(|| self.mount(graph, user, vec![fetched.collect()]))
    }
}

impl Fetched {
    pub fn of(file: PinnedFile<'_>) -> Option<Self> {
        Some(Self { name: file.package().map(|(_, name, _)| name.to_owned()), download: file.download()? })
    }
}
