//! `lock`, and the check that every other command starts with.

use serde::Serialize;

use crate::build::GlobalContext;
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::deb::{self, Deb, SourceList};
use crate::ecosystem::python::{self, Wheel};
use crate::host::progress::Event;
use crate::host::workspace::{Workspace, lock_path};
use crate::lockfile::{Checkout, Lock, changes, moves, suspects};
use crate::manifest::image::Image;
use crate::net::{Archives, Fetcher};
use crate::resolve::pins::{Derived, Offline, PackageSource, Upgrade, derive, unpinned_base};
use crate::types::digest::Digest;
use crate::types::error::{Error, Result, list};
use crate::types::location::Location;
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::reference::Reference;
use crate::types::remote::{Extent, Remote};

#[derive(Serialize)]
pub struct Report {
    pub image: Name,
    pub path: String,
    /// Whether the lock was up to date before the command.
    pub fresh: bool,
    #[serde(skip)]
    pub existed: bool,
    pub changes: Vec<String>,
}

impl Report {
    /// `changes` compares with the old lock, if there is one.
    fn new(image: &Image, old: Option<&Lock>, changes: impl FnOnce(&Lock) -> Vec<String>) -> Self {
        let changes = old.map_or_else(|| vec!["there is no lock yet".to_owned()], changes);
        Self {
            image: image.name.clone(),
            path: lock_path(&image.name),
            fresh: changes.is_empty(),
            existed: old.is_some(),
            changes,
        }
    }

    pub fn staleness(&self) -> Error {
        Error::failed(format!("{} is {}", self.path, if self.existed { "stale" } else { "missing" }))
            .notes(self.changes.iter().filter(|_| self.existed).cloned())
            .help(format!("run `envgen lock {}`, and commit the result", self.image))
    }
}

pub fn read(workspace: &Workspace, image: &Name) -> Result<Option<Lock>> {
    workspace.lock_document(image)?.as_ref().map(Lock::parse).transpose()
}

/// Uses no network. Nothing can be derived while a base image has no pin.
pub fn check(workspace: &Workspace, image: &Image) -> Result<(Report, Option<Derived>)> {
    let (old, none) = (read(workspace, &image.name)?, Lock::default());
    let pins = old.as_ref().unwrap_or(&none);
    if let Some((name, platform)) = unpinned_base(image, pins) {
        return Ok((
            Report::new(image, old.as_ref(), |_| vec![format!("the base image {name} ({platform}) is new")]),
            None,
        ));
    }
    let derived = derive(image, workspace, pins, &Upgrade::default(), &mut Offline)?;
    Ok((Report::new(image, old.as_ref(), |old| changes(old, &derived.lock)), Some(derived)))
}

/// The lock, if it is up to date.
pub fn fresh(workspace: &Workspace, image: &Image) -> Result<Derived> {
    let (report, derived) = check(workspace, image)?;
    derived.filter(|_| report.fresh).ok_or_else(|| report.staleness())
}

pub fn lock(gctx: &GlobalContext<'_>, image: &Image) -> Result<Report> {
    let _claim = gctx.workspace.claim();
    let document = gctx.workspace.lock_document(&image.name)?;
    let recovered = document.as_ref().map(Lock::recover).transpose()?.flatten();
    let was_conflicted = recovered.is_some();
    let old = if was_conflicted { recovered } else { document.as_ref().map(Lock::parse).transpose()? };

    let none = Lock::default();
    let pins = old.as_ref().unwrap_or(&none);
    let new = pin(gctx, image, pins, pins, &Upgrade::default())?;
    let mut report = Report::new(image, old.as_ref(), |old| changes(old, &new));
    if was_conflicted {
        (report.fresh, report.changes) = (false, vec!["the merge conflicts are resolved".to_owned()]);
        let unshared = moves(pins, &new).into_iter().filter(|moved| !moved.to.is_empty());
        report.changes.extend(unshared.map(|moved| format!("{} is pinned anew, at {}", moved.name, list(&moved.to))));
    }
    if !report.fresh {
        gctx.workspace.write_lock(&image.name, &new)?;
    }
    Ok(report)
}

/// Derives a successor of `old` that keeps `pins`, and asks the network for the rest.
pub fn pin(gctx: &GlobalContext<'_>, image: &Image, old: &Lock, pins: &Lock, upgrade: &Upgrade) -> Result<Lock> {
    let mut network = Network { fetcher: gctx.fetcher, archives: Archives::new(gctx.fetcher, gctx.workspace) };
    let Derived { lock, warnings, .. } = derive(image, gctx.workspace, pins, upgrade, &mut network)?;
    warnings.iter().for_each(|warning| (gctx.progress)(Event::Warning(warning)));
    for download in suspects(old, &lock) {
        gctx.fetcher
            .download(&download)
            .map_err(|error| error.note("it has a new version or URL, but the sha256 of another"))?;
    }
    Ok(lock)
}

struct Network<'a> {
    fetcher: &'a Fetcher<'a>,
    archives: Archives<'a>,
}

impl PackageSource for Network<'_> {
    fn debs(&mut self, sources: SourceList<'_>, problem: &deb::Problem<'_>) -> Result<Vec<Vec<Deb>>> {
        deb::solve(&self.archives.index(sources, problem.platform)?, problem)
    }

    fn wheels(&mut self, problem: &python::Problem<'_>) -> Result<Vec<Wheel>> {
        self.fetcher.wheels(problem)
    }

    fn checkouts(&mut self, remote: &Remote, revision: &str, extent: Extent) -> Result<Vec<Checkout>> {
        self.fetcher.checkouts(remote, revision, extent)
    }

    fn base_image(&mut self, name: &Reference, platform: Platform) -> Result<BaseImage> {
        self.fetcher.base_image(name, platform)
    }

    fn digest(&mut self, locations: &[Location]) -> Result<Digest> {
        self.fetcher.pin(locations)
    }
}
