//! The stages that download. Only they have a network.

use std::collections::BTreeMap;

use super::model::{DOWNLOADS, Derivation, Fetched, Graph, Mount, Operation, Parent, StageId};
use super::{files, scripts};
use crate::lockfile::PinnedFile;
use crate::resolve::{Content, PinnedSource};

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
        let name = format!("fetch-{user}");
        graph.shared(&name, |_| Derivation::new(&name, Parent::Tool(self.0), [Operation::Fetch(groups)]))
    }

    pub fn mount(self, graph: &mut Graph, user: &str, groups: Vec<Vec<Fetched>>) -> Mount {
        Mount::bind(self.fetch(graph, user, groups), DOWNLOADS, scripts::DOWNLOADS)
    }

    pub fn mount_sources(self, graph: &mut Graph, user: &str, sources: &[PinnedSource]) -> Vec<Mount> {
        let (mut fetched, mut folders) = (Vec::new(), BTreeMap::new());
        for source in sources {
            match &source.content {
                Content::Download(download, _) => fetched.push(Fetched { name: None, download: download.clone() }),
                Content::Folder(folder) => _ = folders.insert(folder.tree, files::mount_folder(graph, folder)),
            }
        }
        let downloads = (!fetched.is_empty()).then(|| self.mount(graph, user, vec![fetched]));
        downloads.into_iter().chain(folders.into_values()).collect()
    }
}

impl Fetched {
    pub fn of(file: PinnedFile<'_>) -> Option<Self> {
        Some(Self { name: file.package().map(|(_, name, _)| name.to_owned()), download: file.download()? })
    }
}
