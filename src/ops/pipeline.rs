//! `ci github`, `ci circleci` and `ci jenkins`.

use std::path::PathBuf;

use fs_err as fs;

use crate::build::GlobalContext;
use crate::host::cache::write_atomically;
use crate::host::git;
use crate::host::workspace::unless_missing;
use crate::manifest::image::{Image, On};
use crate::manifest::settings::Service;
use crate::plan::Job;
use crate::render::ci::{self, Author, Variant};
use crate::resolve::Locked;
use crate::types::error::{Error, Result};
use crate::types::text::decode;
use crate::types::text::normalise;

pub struct File {
    path: PathBuf,
    pub text: String,
    service: Service,
    found: Option<String>,
}

pub fn render(gctx: &GlobalContext<'_>, images: &[(Image, Locked)], service: Service) -> Result<File> {
    let (mut variants, workspace) = (Vec::new(), gctx.workspace);
    for (image, locked) in images {
        for variant in locked.variants() {
            let (job, suites) = (Job::new(&image.name, variant), &variant.environment.suites);
            let daily: Vec<_> =
                suites.iter().filter(|(_, suite)| suite.schedule.is_none()).map(|(name, _)| name).collect();
            let publish = image.variants[variant.name].project.as_ref().and_then(|project| project.publish.as_ref());
            let is_published = image.publish_variants.contains(variant.name) && workspace.settings.registry.is_some();
            variants.push(Variant {
                test: (!daily.is_empty()).then(|| job.testing(variant, daily).runner),
                nightly: (!suites.is_empty()).then(|| job.testing(variant, suites.keys()).runner),
                publish: is_published,
                publish_nightly: is_published && publish.is_some_and(|publish| publish.on.contains(&On::Nightly)),
                secrets: publish.map(|publish| publish.secrets.clone()).unwrap_or_default(),
                job,
            });
        }
    }
    // Services look for the file at the repository's root.
    let folder = git::prefix(&workspace.root).unwrap_or_default();
    let root = workspace.root.ancestors().nth(folder.matches('/').count()).unwrap_or(&workspace.root);
    let text = ci::render(service, &workspace.settings.ci, &folder, &variants)?;
    let path = root.join(service.path());
    let found = unless_missing(fs::read(&path))?.map(|bytes| normalise(&decode(&bytes)));
    Ok(File { path, text, service, found })
}

impl File {
    pub fn check(&self) -> Result<()> {
        let state = match &self.found {
            Some(found) if *found == self.text => return Ok(()),
            Some(_) => "outdated",
            None => "missing",
        };
        let differing =
            self.found.iter().flat_map(|found| found.lines().chain([""]).zip(self.text.lines()).enumerate());
        // The first line has the checksum, and so differs with any other.
        let first = differing.skip(1).filter(|(_, (old, new))| old != new).take(1);
        Err(Error::failed(format!("{} is {state}", self.service.path()))
            .notes(first.map(|(index, (_, new))| format!("line {} should read: {}", index + 1, new.trim())))
            .help(format!("run `envgen ci {}`, and commit the result", self.service.name())))
    }

    /// Returns whether the file has changed.
    pub fn write(&self, gctx: &GlobalContext<'_>) -> Result<bool> {
        let path = self.service.path();
        match self.found.as_deref().map(ci::author) {
            None | Some(Author::Envgen) => {}
            Some(Author::EnvgenAndOthers) => {
                return Err(Error::failed(format!("{path} does not match its checksum, so it may have been edited"))
                    .help("carry the edits over to the output of --stdout, or delete the file to discard them"));
            }
            Some(Author::Others) => {
                return Err(Error::failed(format!("{path} is there, and envgen did not write it"))
                    .help("move it away, or take what you need from the output of --stdout"));
            }
        }
        if gctx.workspace.settings.registry.is_none() {
            gctx.warn("envgen.toml names no `registry`, so every run will build everything, and none will publish");
        }
        if gctx.workspace.settings.ci.install.is_none() {
            gctx.warn("envgen.toml has no `install` under [ci], so the runners must have envgen already");
        }
        let is_outdated = self.check().is_err();
        if is_outdated {
            write_atomically(&self.path, self.text.as_bytes())?;
        }
        Ok(is_outdated)
    }
}
