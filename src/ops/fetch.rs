//! `fetch` and `mirror`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fs_err as fs;
use serde::Serialize;

use crate::build::GlobalContext;
use crate::build::consent;
use crate::host::cache::{SUPPLIED, copy_atomically};
use crate::host::export;
use crate::host::parallel;
use crate::host::workspace::unless_missing;
use crate::lockfile::Download;
use crate::resolve::Locked;
use crate::resolve::LockedVariant;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::location::Location;

#[derive(Serialize)]
pub struct Fetched {
    pub files: usize,
    pub downloaded: usize,
    pub folder: PathBuf,
}

#[derive(Serialize)]
pub struct Checked {
    pub files: usize,
    pub gone: Vec<Gone>,
}

#[derive(Serialize)]
pub struct Gone {
    pub sha256: Digest,
    pub locations: Vec<Location>,
    pub answers: Vec<String>,
}

/// What any of these variants downloads, each file once.
pub fn downloads<'a>(variants: impl IntoIterator<Item = LockedVariant<'a>>) -> Vec<Download> {
    let all = variants.into_iter().flat_map(|variant| variant.downloads());
    all.map(|download| (download.sha256, download)).collect::<BTreeMap<_, _>>().into_values().collect()
}

pub fn fetch(gctx: &GlobalContext<'_>, variant: LockedVariant<'_>) -> Result<Fetched> {
    let downloads = variant.downloads();
    let downloaded = gctx.fetcher.fetch_all(&downloads, true)?;
    variant.seed().map(|deb| gctx.fetcher.extract_seed(&deb, true)).transpose()?;
    Ok(Fetched { files: downloads.len(), downloaded, folder: gctx.cache.files() })
}

/// Takes a file that the user has downloaded, perhaps from behind a login.
pub fn supply(gctx: &GlobalContext<'_>, locked: &Locked, path: &Path) -> Result<()> {
    let (pinned, digest) = (downloads(locked.variants()), Digest::of_reader(fs::File::open(path)?)?);
    if !pinned.iter().any(|download| download.sha256 == digest) {
        let is_namesake = |location: &Location| path.file_name().is_some_and(|name| *name == *location.file_name());
        let namesakes = pinned.iter().filter(|download| download.locations.iter().any(is_namesake));
        return Err(Error::failed(format!("{} is not a file that the lock pins", path.display()))
            .note(format!("its SHA-256 is {digest}"))
            .notes(namesakes.map(|download| format!("the file of that name is pinned as {}", download.sha256)))
            .help("check that the download is whole, and of the version that the image asks for"));
    }
    gctx.cache.import(fs::File::open(path)?)?;
    gctx.cache.keep(SUPPLIED, &digest.to_string(), "")
}

pub fn check(gctx: &GlobalContext<'_>, downloads: &[Download]) -> Result<Checked> {
    let gone = parallel::map(downloads, |download| {
        let answers = gctx.fetcher.why_gone(download)?;
        Ok(answers.map(|answers| Gone { sha256: download.sha256, locations: download.locations.clone(), answers }))
    })?;
    let mut gone = Vec::from_iter(gone.into_iter().flatten());
    gone.sort_by(|a, b| a.locations.cmp(&b.locations));
    Ok(Checked { files: downloads.len(), gone })
}

/// Each file goes under its digest. What the folder has already is checked, and stays.
pub fn mirror(gctx: &GlobalContext<'_>, variants: &[LockedVariant<'_>], folder: &Path) -> Result<Fetched> {
    consent::check(gctx.workspace, variants.iter().flat_map(|variant| variant.environment.packages.values()))?;
    let downloads = &downloads(variants.iter().copied());
    let path = |download: &Download| folder.join(download.sha256.to_string());
    let mut missing = Vec::new();
    for download in downloads {
        if unless_missing(fs::File::open(path(download)))?.map(Digest::of_reader).transpose()? != Some(download.sha256)
        {
            missing.push(download.clone());
        }
    }
    let downloaded = gctx.fetcher.fetch_all(&missing, true)?;
    if !missing.is_empty() {
        export::declare(folder, missing.iter().map(|download| (download.sha256.to_string().into(), download.sha256)))?;
    }
    missing.iter().try_for_each(|download| copy_atomically(&gctx.cache.file(&download.sha256), &path(download)))?;
    Ok(Fetched { files: downloads.len(), downloaded, folder: folder.to_owned() })
}
