//! The stages that download.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use serde_json::json;

use super::{ONLY_HOSTS, Renderer, downloads_mount};
use crate::lockfile::{Download, Source};
use crate::types::error::Result;
use crate::types::location::{Location, Registry};

impl Renderer<'_> {
    /// What the kit's `fetch.sh` reads. A blank line separates the groups.
    pub(super) fn fetch_list(&self, groups: &[Vec<Download>]) -> String {
        let context = self.is_context();
        let (mut list, mut roots) = (String::new(), BTreeMap::new());
        for (index, group) in groups.iter().enumerate() {
            list.extend((index > 0).then_some('\n'));
            for Download { sha256, locations, snapshot } in group {
                let _ = write!(list, "{sha256}");
                for location in locations.iter().take(if context { 1 } else { usize::MAX }) {
                    let _ = write!(list, " {location}");
                    let Some(registry) = location.registry().filter(|_| !context) else { continue };
                    let roots = roots.entry((registry, *snapshot)).or_insert_with(|| registry.durable_roots(*snapshot));
                    list.extend(roots.iter().flat_map(|root| [" @", root]));
                }
                list.push('\n');
            }
        }
        list
    }

    /// The stage `fetch-STAGE`.
    pub(super) fn fetch(&mut self, stage: &str, groups: &[Vec<Download>]) -> Result<()> {
        let context = self.is_context();
        let downloads = || groups.iter().flatten();
        let registries = downloads().flat_map(|download| &download.locations).filter_map(Location::registry);
        let arguments: BTreeSet<String> = registries.map(Registry::variable).chain([ONLY_HOSTS.to_owned()]).collect();
        let data = json!({
            "stage": stage,
            "from": if context || matches!(stage, "base" | "unpacker" | "downloader") { "seed" } else { &self.downloader },
            "context": context,
            "list": self.fetch_list(groups),
            "digests": downloads().filter(|_| context).map(|download| download.sha256).collect::<BTreeSet<_>>(),
            "arguments": arguments,
        });
        self.push("fetch", &data)
    }

    /// The mount of a stage's sources, if it has any.
    pub(super) fn fetch_sources(&mut self, stage: &str, sources: &[Source]) -> Result<Option<String>> {
        if sources.is_empty() {
            return Ok(None);
        }
        self.fetch(stage, &[sources.iter().map(|source| self.view.download(source)).collect()])?;
        Ok(Some(downloads_mount(stage)))
    }
}
