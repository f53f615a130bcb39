//! `ci github` and the like: the file that a service reads.

use std::path::{Path, PathBuf};

use fs_err as fs;

use super::ci;
use crate::build::{GlobalContext, consent};
use crate::derivation::{Stage, Stages};
use crate::host::cache::write_atomically;
use crate::host::git;
use crate::host::workspace::{Workspace, unless_missing};
use crate::manifest::ci::{Runner, Service};
use crate::manifest::image::{Image, On};
use crate::plan::{Job, Jobs, Todo, Work};
use crate::render::ci::ownership::{self, Author};
use crate::render::ci::{Definition, GITLAB_DEFAULTS};
use crate::resolve::Locked;
use crate::types::error::{Error, Result, list};
use crate::types::text::{decode, normalise};

pub struct File {
    path: PathBuf,
    pub text: String,
    service: Service,
    found: Option<String>,
}

/// Services look for their files at the repository's root.
struct Repository<'a> {
    workspace: &'a Workspace,
    root: &'a Path,
    /// Leads from the root to the workspace.
    folder: String,
}

impl<'a> Repository<'a> {
    fn new(workspace: &'a Workspace) -> Self {
        let folder = git::prefix(&workspace.root).unwrap_or_default();
        let root = workspace.root.ancestors().nth(folder.matches('/').count()).unwrap_or(&workspace.root);
        Self { workspace, root, folder }
    }

    fn read(&self, service: Service) -> Result<Option<String>> {
        Ok(unless_missing(fs::read(self.root.join(service.path())))?.map(|bytes| normalise(&decode(&bytes))))
    }

    fn definition(&'a self, service: Service, images: &'a [(Image, Locked)], jobs: &'a Jobs) -> Definition<'a> {
        let variants =
            images.iter().flat_map(|(image, _)| image.publish_variants.iter().map(|name| &image.variants[name]));
        let published = Vec::from_iter(variants.filter_map(|variant| variant.project.as_ref()?.publish.as_ref()));
        Definition {
            service,
            settings: &self.workspace.settings,
            folder: &self.folder,
            jobs,
            secrets: published.iter().flat_map(|publish| &publish.secrets).collect(),
            publishes_nightly: published.iter().any(|publish| publish.on.contains(&On::Nightly)),
            has_gitlab_defaults: self.root.join(GITLAB_DEFAULTS).is_file(),
        }
    }
}

/// Those of a run that finds nothing done.
fn every_job(images: &[(Image, Locked)]) -> Result<Jobs> {
    let mut derived = Vec::new();
    for (image, locked) in images {
        for variant in locked.variants() {
            derived.push((image, Stages::derive(variant, Default::default())?));
        }
    }
    let mut all = Vec::new();
    for (image, stages) in &derived {
        let todo = Todo {
            stages: stages.work(&[Stage::Dev, Stage::Build], |_| Ok(false))?,
            suites: stages.variant.environment.suites.keys().cloned().collect(),
            publish: image.publish_variants.contains(stages.variant.name),
            ..Todo::default()
        };
        all.push(Work { image: &image.name, stages, todo });
    }
    let jobs = Jobs::new(&all)?;
    jobs.check_names().map(|()| jobs)
}

pub fn render(gctx: &GlobalContext<'_>, images: &[(Image, Locked)], service: Service) -> Result<File> {
    let (repository, jobs) = (Repository::new(gctx.workspace), every_job(images)?);
    let (text, found) = (repository.definition(service, images, &jobs).file()?, repository.read(service)?);
    warn_of_settings(gctx, images, service, &jobs);
    let text = ownership::keep_pins(&text, found.as_deref().unwrap_or_default());
    Ok(File { path: repository.root.join(service.path()), text, service, found })
}

fn warn_of_settings(gctx: &GlobalContext<'_>, images: &[(Image, Locked)], service: Service, jobs: &Jobs) {
    let ci = &gctx.workspace.settings.ci;
    for name in ci.runners.get(&service).into_iter().flat_map(|runners| runners.keys()) {
        if !Runner::BUILT_IN.contains(&&**name) && jobs.iter().all(|job| job.assignment.runner.name() != &**name) {
            gctx.warn(&format!("no suite has the runner `{name}` of [ci.runners.{service}] in envgen.toml"));
        }
    }
    let variants = images.iter().flat_map(|(_, locked)| locked.variants());
    if let Err(error) =
        consent::check(gctx.workspace, variants.flat_map(|variant| variant.environment.packages.values()))
    {
        gctx.warn(&format!("the first job may fail, since {error}. `envgen ci plan` says what to do"));
    }
    if !ci.secrets.is_empty() && ci.before.is_none() {
        gctx.warn("`secrets` under [ci] in envgen.toml are for `before`, and there is none. `publish` has its own");
    }
}

fn how_to_renew(service: Service) -> String {
    format!("run `envgen ci {service}`, and commit the result")
}

/// A workflow that was written for GHCR logs in with the run's own token, which no other registry may be sent.
pub fn check_login(workspace: &Workspace, service: Service) -> Result<()> {
    let file = Repository::new(workspace).read(service)?.unwrap_or_default();
    let has_token = file.lines().any(|line| line.contains("ENVGEN_REGISTRY_PASSWORD") && line.contains("github.token"));
    match &workspace.settings.registry {
        Some(registry) if has_token && !registry.is_ghcr() => {
            Err(Error::failed(format!("{} logs in to GHCR, but the registry is {registry}", service.path()))
                .help(how_to_renew(service)))
        }
        _ => Ok(()),
    }
}

/// Gives a service one run's jobs.
pub fn hand_to(run: &ci::Pipeline<'_>, images: &[(Image, Locked)], service: Service, jobs: &Jobs) -> Result<()> {
    let (repository, all) = (Repository::new(run.gctx.workspace), every_job(images)?);
    let file = repository.read(service)?.unwrap_or_default();
    let lacks = |jobs: &mut dyn Iterator<Item = &Job>| {
        let missing = jobs.filter(|job| match service {
            Service::Github => !file.contains(&format!("\n  {}:", job.name)),
            Service::Jenkins => !file.contains(&format!("'{}':", job.assignment.runner.name())),
            Service::Gitlab | Service::Circleci => false,
        });
        let names = Vec::from_iter(missing.map(|job| &job.name));
        (!names.is_empty()).then(|| format!("{} cannot run {}", service.path(), list(names)))
    };
    // What would stop a later run of these files stops this one, which may be their pull request.
    repository.definition(service, images, &all).file()?;
    let help = how_to_renew(service);
    if let Some(message) = lacks(&mut all.iter().skip(all.shared.len())) {
        return Err(Error::failed(message).help(help));
    } else if let Some(message) = lacks(&mut jobs.shared.iter()) {
        run.gctx.warn(&format!("{message}, so each variant does that work for itself: {help}"));
    }
    if let Some((name, text)) =
        repository.definition(service, images, jobs).run_file(run.event, run.release.is_some())?
    {
        write_atomically(&Path::new(ci::OUT).join(name), text.as_bytes())?;
    }
    Ok(())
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
            .help(how_to_renew(self.service)))
    }

    /// Returns whether the file has changed.
    pub fn write(&self, gctx: &GlobalContext<'_>) -> Result<bool> {
        let path = self.service.path();
        match self.found.as_deref().map(ownership::author) {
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
