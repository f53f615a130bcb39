//! Stages that only envgen's own commands ask for. `render` never prints them, so no lock has to hold their scripts.

use serde_json::json;

use super::{Renderer, mount};
use crate::lockfile::{Package, Stage};
use crate::types::digest::Digest;
use crate::types::error::Result;

/// What is wanted of a stage.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Whole,
    /// Of `artifacts`: the built image that has them.
    Bundle,
    /// Of a package: its prefix and nothing else.
    Prefix(&'a Package),
    /// Of a package: its stage just before the steps.
    Steps(&'a Package),
    /// Of the seed: the file `/probe`, with the builder's host name and kernel.
    Probe,
    /// Of `build`: compiled in the folders that the engine keeps under `id`. `files` is the project's tree hash.
    Incremental {
        id: Digest,
        files: Option<Digest>,
    },
}

impl Part<'_> {
    pub fn target(self, stage: &Stage) -> String {
        match self {
            Self::Whole | Self::Incremental { .. } => stage.to_string(),
            Self::Bundle => "bundle".to_owned(),
            Self::Prefix(package) => format!("image-{}", package.inputs.name),
            Self::Steps(package) => format!("shell-{}", package.inputs.name),
            Self::Probe => "probe".to_owned(),
        }
    }
}

impl<'a> Renderer<'a> {
    pub(super) fn part(&mut self) -> Result<()> {
        let describe = |package: &Package| json!({ "name": package.inputs.name, "prefix": package.prefix() });
        let data = match self.part {
            Part::Whole | Part::Bundle | Part::Incremental { .. } => return Ok(()),
            Part::Probe => json!({ "image": null, "shell": null }),
            Part::Prefix(package) => json!({ "image": describe(package), "shell": null }),
            Part::Steps(package) => {
                let files = [("enter.sh".to_owned(), include_bytes!("scripts/enter.sh").to_vec())];
                self.files("scripts-enter", "What `envgen shell --package` starts with.", &files)?;
                let name = &package.inputs.name;
                let top = self.view.lock.chain(&package.deb_set).find(|set| set.has_stage());
                let from = match (&package.wheel_set, top.and_then(|set| set.stage.as_ref())) {
                    (Some(_), _) => format!("python-pkg-{name}"),
                    (None, Some(shared)) => shared.to_string(),
                    (None, None) => format!("apt-pkg-{name}"),
                };
                let shell = json!({
                    "name": name,
                    "prefix": package.prefix(),
                    "from": from,
                    "downloads": !package.inputs.build.sources.is_empty(),
                    "dependencies": self.view.mounted(package).into_iter().map(describe).collect::<Vec<_>>(),
                });
                json!({ "image": null, "shell": shell })
            }
        };
        self.push("part", &data)
    }

    /// In place of the `RUN` that has these mounts and this command.
    pub(super) fn incremental(
        &mut self,
        id: Digest,
        files: Option<Digest>,
        mut mounts: Vec<String>,
        command: &[&str],
    ) -> Result<String> {
        let script = [("incremental.sh".to_owned(), include_bytes!("scripts/incremental.sh").to_vec())];
        self.files("scripts-incremental", "What `envgen test --incremental` compiles with.", &script)?;
        mounts.push(mount("scripts-incremental", "/steps", "/run/envgen/incremental"));
        mounts.extend(files.map(|_| mount("project-files", "/sorted/compile", "/run/envgen/files")));
        mounts.extend(
            ["src", "build"]
                .map(|folder| format!("type=cache,id=envgen-{}-{folder},sharing=locked,target=/{folder}", id.short())),
        );
        let files = files.map(|digest| digest.short()).unwrap_or_default();
        let compile =
            self.run(&mounts, &[&["bash", "/run/envgen/incremental/incremental.sh"], command, &[&files]].concat())?;
        Ok(compile + "\nRUN --network=none rm -rf /src /build && mv /kept/* / && rmdir /kept")
    }
}
