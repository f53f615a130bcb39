//! The stages that install `.deb` files.

use serde_json::json;

use super::{Renderer, Sources, downloads_mount, mount, scripts_mount};
use crate::lockfile::DebSet;
use crate::types::error::Result;

impl Renderer<'_> {
    /// Renders what a deb set still lacks, and returns the stage in which all of it is installed. `own` names the
    /// stage of a set that is not shared.
    pub(super) fn debs(&mut self, id: &str, own: &str) -> Result<String> {
        let chain: Vec<&DebSet> = self.view.lock.chain(id).filter(|set| set.has_stage()).collect();
        let mut from = String::new();
        for set in chain.into_iter().rev() {
            let stage = set.stage.as_deref().unwrap_or(own);
            if set.stage.as_ref().is_none_or(|shared| self.shared_stages.insert(shared)) {
                if set.image.is_some() { self.adopt(set) } else { self.install(set, stage, &from) }?;
            }
            from = stage.to_owned();
        }
        Ok(from)
    }

    fn adopt(&mut self, set: &DebSet) -> Result<()> {
        let from = match self.sources {
            Sources::Context { base: Some(name) } => Some(name.clone()),
            _ => self.view.base_image().map(|(_, image)| format!("${{BASE}}@sha256:{}", image.manifest)),
        };
        self.scripts("image", "envgen's script for taking over a base image.")?;
        let adopt =
            self.run(&[scripts_mount("image")], &["/bin/bash", "/run/envgen/scripts/adopt.sh", &set.key.short()])?;
        self.push("adopt", &json!({ "name": set.image, "system": set.system(), "platform": set.platform, "from": from, "adopt": adopt }))
    }

    fn install(&mut self, set: &DebSet, stage: &str, from: &str) -> Result<()> {
        self.fetch(stage, &self.view.lock.waves(set))?;
        let (mounts, key) = ([scripts_mount("debs"), downloads_mount(stage)], set.key.short());
        let install = self.run(&mounts, &["/bin/bash", "/run/envgen/scripts/install.sh", &key])?;
        if set.parent.is_none() {
            let unpack = self.unpack(&mounts, &key)?;
            return self.push(
                "base",
                &json!({ "system": set.system(), "platform": set.platform, "unpack": unpack, "install": install }),
            );
        }
        let requests: Vec<&str> = set.requests.iter().map(String::as_str).collect();
        let comment = format!("Adds {}.", requests.join(", "));
        self.push("step", &json!({ "comment": comment, "from": from, "stage": stage, "run": install }))
    }

    /// The `RUN` that unpacks the base.
    fn unpack(&mut self, mounts: &[String], key: &str) -> Result<String> {
        let lock = self.view.lock;
        let Some(unpacker) = self.view.environment.unpacker.as_ref().map(|id| &lock.deb_sets[id]) else {
            return self.run(mounts, &["sh", "/run/envgen/scripts/unpack.sh", key]);
        };
        self.scripts("ubuntu", "envgen's script for .deb files that are compressed with zstd.")?;
        self.fetch("unpacker", &lock.waves(unpacker))?;
        let own = [
            mount("scripts-ubuntu", "/steps", "/run/envgen/ubuntu"),
            mount("fetch-unpacker", "/downloads", "/run/envgen/unpacker"),
        ];
        self.run(&[mounts, &own].concat(), &["sh", "/run/envgen/ubuntu/unpack.sh", key])
    }
}
