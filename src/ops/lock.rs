//! `lock`, and the check that every other command starts with.

use serde::Serialize;

use crate::build::GlobalContext;
use crate::ecosystem::base_image::BaseImage;
use crate::ecosystem::conda::Record;
use crate::ecosystem::deb::{self, Deb, Index, SourceList};
use crate::ecosystem::python::{self, Wheel};
use crate::host::git;
use crate::host::workspace::{Workspace, lock_path};
use crate::lockfile::{Checkout, Conflict, Lock, PinnedFile, User, changes, differing_tables, moves, reused_checksums};
use crate::manifest::image::Image;
use crate::net::{Archives, Channel, Fetcher};
use crate::resolve::{self, Locked, PackageSource, Pin, Table, Upgrade, Verdict};
use crate::types::document::Document;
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
    fn new(image: &Image, existed: bool, changes: Vec<String>) -> Self {
        let changes = if existed { changes } else { vec!["there is no lock yet".to_owned()] };
        Self { image: image.name.clone(), path: lock_path(&image.name), fresh: changes.is_empty(), existed, changes }
    }

    pub fn staleness(&self) -> Error {
        Error::failed(format!("{} is {}", self.path, if self.existed { "stale" } else { "missing" }))
            .notes(if self.existed { self.changes.clone() } else { Vec::new() })
            .help(format!("run `envgen lock {}`, and commit the result", self.image))
    }
}

pub fn read(workspace: &Workspace, image: &Name) -> Result<Option<Lock>> {
    workspace.lock_document(image)?.as_ref().map(Lock::parse).transpose()
}

/// Uses no network.
pub fn check(workspace: &Workspace, image: &Image) -> Result<(Report, Option<Locked>)> {
    let old = read(workspace, &image.name)?;
    let existed = old.is_some();
    let Verdict { reasons, locked } = resolve::check(image, workspace, &mut old.unwrap_or_default())?;
    Ok((Report::new(image, existed, reasons), locked))
}

/// The image with its pins, if its lock is up to date.
pub fn fresh(workspace: &Workspace, image: &Image) -> Result<Locked> {
    match check(workspace, image)? {
        (report, Some(locked)) if report.fresh => Ok(locked),
        (report, _) => Err(report.staleness()),
    }
}

pub fn lock(gctx: &GlobalContext<'_>, image: &Image) -> Result<Report> {
    let _claim = gctx.workspace.claim(gctx.progress);
    let document = gctx.workspace.lock_document(&image.name)?;
    let unmerged = |document: &Document| git::unmerged(&gctx.workspace.root, document.path());
    let conflict = document.as_ref().and_then(|document| Conflict::find(document, || unmerged(document)));

    let mut lines = Vec::new();
    let mut old = match conflict {
        Some(conflict) => {
            lines.push("the merge conflicts are resolved".to_owned());
            if conflict.has_unreadable_side() {
                lines.push("one side could not be read, so only the pins of the other are kept".to_owned());
            }
            conflict.recover()?
        }
        None => document.as_ref().map(Lock::parse).transpose()?.unwrap_or_default(),
    };
    let was_format_1 = old.is_format_1();
    let new = pin(gctx, image, &mut old, &Upgrade::default())?;
    if lines.is_empty() {
        lines.extend(was_format_1.then(|| MIGRATED.to_owned()));
        lines.extend(differences(&old, &new.lock, |_| None));
    } else {
        let unshared = moves(&old, &new.lock).into_iter().filter(|moved| !moved.to.is_empty());
        lines.extend(unshared.map(|moved| format!("{} is pinned anew, at {}", moved.name, list(&moved.to))));
    }

    let report = Report::new(image, document.is_some(), lines);
    if !report.fresh {
        gctx.workspace.write_lock(&image.name, &new.lock)?;
    }
    gctx.warn_of_unmatched_globs(image);
    mended(&new).inspect(|found| gctx.warn(&format!("{found}: {TAKE_RECIPES}")));
    Ok(report)
}

pub(super) const MIGRATED: &str = "format 1 -> format 2";
pub(super) const TAKE_RECIPES: &str = "run `envgen update --recipes` to take this envgen's";

pub(super) fn mended(locked: &Locked) -> Option<String> {
    (!locked.mended.is_empty()).then(|| format!("the lock keeps other built-in recipes of {}", list(&locked.mended)))
}

/// Empty only if the locks are equal.
pub(super) fn differences(old: &Lock, new: &Lock, rebuilt: impl Fn(&User) -> Option<String>) -> Vec<String> {
    match differing_tables(old, new) {
        None => Vec::new(),
        Some(tables) => Some(changes(old, new, rebuilt)).filter(|lines| !lines.is_empty()).unwrap_or(vec![tables]),
    }
}

/// Asks the network for what `old` does not pin.
pub(super) fn resolve(gctx: &GlobalContext<'_>, image: &Image, old: &mut Lock, upgrade: &Upgrade) -> Result<Locked> {
    let mut network = Network {
        fetcher: gctx.fetcher,
        archives: Archives::new(gctx.fetcher, gctx.workspace),
        channel: Channel::new(gctx.fetcher),
    };
    resolve::lock(image, gctx.workspace, old, upgrade, &mut network)
}

/// The successor of `old`, checked and ready to be written.
pub(super) fn pin(gctx: &GlobalContext<'_>, image: &Image, old: &mut Lock, upgrade: &Upgrade) -> Result<Locked> {
    let locked = resolve(gctx, image, old, upgrade)?;
    locked.warnings.iter().for_each(|warning| gctx.warn(warning));
    for ((name, version), reasons) in &locked.held {
        gctx.warn(&format!("the security fix {name} {version} cannot be installed:\n{}", reasons.join("\n")));
    }
    for download in reused_checksums(old, &locked.lock) {
        let checked = gctx.fetcher.download(&download);
        checked.map_err(|error| error.note("it has a new version or URL, but the sha256 of another"))?;
    }
    Ok(locked)
}

struct Network<'a> {
    fetcher: &'a Fetcher<'a>,
    archives: Archives<'a>,
    channel: Channel<'a>,
}

impl PackageSource for Network<'_> {
    fn debs(&mut self, sources: SourceList<'_>, problem: &deb::Problem<'_>) -> Result<Vec<Vec<Deb>>> {
        deb::solve(&self.archives.index(sources, problem.platform)?, problem)
    }

    fn index(&mut self, sources: SourceList<'_>, platform: Platform) -> Result<Index> {
        self.archives.index(sources, platform)
    }

    fn source_package(&mut self, deb: &Deb) -> Option<String> {
        self.fetcher.source_package(PinnedFile::Deb(deb).download()?).ok()?
    }

    fn wheels(&mut self, problem: &python::Problem<'_>) -> Result<Vec<Wheel>> {
        self.fetcher.wheels(problem)
    }

    fn conda(&mut self, platform: Platform, name: &str) -> Result<Vec<Record>> {
        self.channel.records(platform, name)
    }

    fn namesakes(&mut self, sources: SourceList<'_>, platform: Platform, name: &str) -> Vec<Table> {
        let index = self.archives.index(sources, platform);
        let in_apt = index.is_ok_and(|index| index.lists(name) || !index.providers(name).is_empty());
        let in_conda = self.conda(platform, name).is_ok_and(|records| !records.is_empty());
        in_apt.then_some(Table::Apt).into_iter().chain(in_conda.then_some(Table::Conda)).collect()
    }

    fn checkouts(&mut self, remote: &Remote, revision: &str, extent: Extent) -> Result<Vec<Checkout>> {
        self.fetcher.checkouts(remote, revision, extent)
    }

    fn base_image(&mut self, name: &Reference, platform: Platform) -> Result<BaseImage> {
        self.fetcher.base_image(name, platform)
    }

    fn pin(&mut self, locations: &[Location]) -> Result<Pin> {
        self.fetcher.pin(locations)
    }
}
