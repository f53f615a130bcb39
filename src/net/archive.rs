//! Reads the signed indexes of apt archives through the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead as _, BufReader, Read as _};

use super::Fetcher;
use super::distro_release::DistroRelease;
use crate::ecosystem::deb::{Index, Keyring, Part, Repository, Root, SourceList};
use crate::ecosystem::distro::Distro;
use crate::host::parallel;
use crate::host::progress::Event;
use crate::manifest::catalog::Tree;
use crate::types::digest::Digest;
use crate::types::error::Result;
use crate::types::location::Registry;
use crate::types::platform::Platform;

/// Decompressed. Ubuntu's list of all files has about 800 MB.
const MAX_CONTENTS: u64 = 4 << 30;

type Parts = Vec<Part>;

/// Each index is read once in a run, and only if something has to be solved.
pub struct Archives<'a> {
    fetcher: &'a Fetcher<'a>,
    tree: &'a dyn Tree,
    read: BTreeMap<Digest, Parts>,
}

impl<'a> Archives<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>, tree: &'a dyn Tree) -> Self {
        Self { fetcher, tree, read: BTreeMap::new() }
    }

    pub fn index(&mut self, sources: SourceList<'_>, platform: Platform) -> Result<Index> {
        let id = Digest::of_document(&(sources.suite, sources.components, sources.keys, platform));
        let mut parts = self.once(id, |archives| archives.read_distro(sources, platform))?;
        for repository in sources.repositories {
            let keys: Vec<Digest> = repository.keys.iter().map(|(_, bytes)| Digest::of(bytes)).collect();
            let id = Digest::of_document(&(repository, keys, platform));
            parts.extend(self.once(id, |archives| archives.read_repository(repository, platform))?);
        }
        Ok(Index::new(platform, parts))
    }

    fn once(&mut self, id: Digest, read: impl FnOnce(&Self) -> Result<Parts>) -> Result<Parts> {
        if !self.read.contains_key(&id) {
            self.read.insert(id, read(self)?);
        }
        Ok(self.read[&id].clone())
    }

    /// The package that has a path which ends in each of these. The mirror's list of all files tells.
    pub fn suppliers(
        &self,
        sources: SourceList<'_>,
        platform: Platform,
        files: &BTreeSet<String>,
    ) -> Result<BTreeMap<String, String>> {
        let release =
            DistroRelease::of_distro(self.fetcher, sources.distro.archives(platform)[0].0, sources.suite.to_string());
        let (keyring, mut found) = (self.keyring(sources)?, BTreeMap::new());
        let mut lists = Vec::new();
        match sources.distro {
            _ if files.is_empty() => {}
            Distro::Ubuntu => lists.push(format!("Contents-{}.gz", platform.arch())),
            Distro::Debian => {
                // No library is for all processors, and that list is the longest.
                let is_for_all = files.iter().any(|file| !file.contains(".so"));
                for arch in [platform.arch()].into_iter().chain(is_for_all.then_some("all")) {
                    lists.extend(components(sources).iter().map(|component| format!("{component}/Contents-{arch}.gz")));
                }
            }
        }
        for path in lists {
            if path.ends_with("-all.gz") && !found.is_empty() {
                break;
            }
            let contents = release.consistently(|release| {
                let listing = release.listing(&keyring)?;
                release.open(&listing, listing.files.get_key_value(&path))
            });
            for line in BufReader::new(contents?.take(MAX_CONTENTS)).split(b'\n') {
                let line = line?;
                let Some((path, packages)) = str::from_utf8(&line).ok().and_then(|line| line.rsplit_once(' ')) else {
                    continue;
                };
                let Some(package) = packages.split(',').next().and_then(|first| first.rsplit('/').next()) else {
                    continue;
                };
                for (file, folder) in
                    files.iter().filter_map(|file| Some((file, path.trim_end().strip_suffix(&**file)?)))
                {
                    if folder.is_empty() || folder.ends_with('/') {
                        // One in a folder of its own is a private copy, or one of several alternatives.
                        let rank = (!folder.ends_with("-linux-gnu/"), folder.len(), package.to_owned());
                        let best = found.entry(file.clone()).or_insert_with(|| rank.clone());
                        *best = rank.min(std::mem::take(best));
                    }
                }
            }
        }
        Ok(found.into_iter().map(|(file, (.., package))| (file, package)).collect())
    }

    fn keyring(&self, sources: SourceList<'_>) -> Result<Keyring> {
        let mut keyring = if sources.keys.is_empty() { Keyring::of(sources.distro)? } else { Keyring::default() };
        for path in sources.keys {
            keyring.add(path, &self.tree.read(path)?)?;
        }
        Ok(keyring)
    }

    fn read_distro(&self, sources: SourceList<'_>, platform: Platform) -> Result<Parts> {
        let (fetcher, SourceList { distro, suite, .. }) = (self.fetcher, sources);
        (fetcher.progress)(Event::Status(&format!("Reading the indexes of {distro} {suite} for {platform}")));
        let (keyring, components) = (&self.keyring(sources)?, &components(sources));
        // Where two suites have the same file, the first is pinned: the main archive keeps its files longest.
        let read = |&(registry, suffix): &(Registry, &str)| {
            let release = DistroRelease::of_distro(fetcher, registry, format!("{suite}{suffix}"));
            release.consistently(|release| read(release, keyring, components, platform))
        };
        let mut parts = parallel::map(&distro.archives(platform), read)?.concat();
        // Ubuntu's index of a release keeps the date of that release, which can be before its snapshots begin.
        if let (Distro::Ubuntu, Some(&Part { root: Root::Distro(registry, security_date), .. })) =
            (distro, parts.last())
        {
            parts.iter_mut().for_each(|part| part.root = Root::Distro(registry, security_date));
        }
        Ok(parts)
    }

    fn read_repository(&self, repository: &Repository, platform: Platform) -> Result<Parts> {
        (self.fetcher.progress)(Event::Status(&format!("Reading the index of {}", repository.url)));
        let mut keyring = Keyring::default();
        repository.keys.iter().try_for_each(|(path, bytes)| keyring.add(path, bytes))?;
        let components = Vec::from_iter(repository.components.iter().map(String::as_str));
        let release = DistroRelease::of_repository(self.fetcher, repository);
        release.consistently(|release| read(release, &keyring, &components, platform))
    }
}

fn read(release: &DistroRelease<'_>, keyring: &Keyring, components: &[&str], platform: Platform) -> Result<Parts> {
    let listing = release.listing(keyring)?;
    let part = |folder: &String| {
        let condensed = release.packages(&listing, folder)?.into();
        Ok(Part {
            root: release.root(&listing),
            priority: listing.priority,
            is_security: release.is_security(),
            condensed,
        })
    };
    release.folders(&listing, components, platform)?.iter().map(part).collect()
}

fn components(sources: SourceList<'_>) -> Vec<&str> {
    let always = sources.distro.components();
    always
        .iter()
        .copied()
        .chain(sources.components.iter().map(|name| &**name).filter(|name| !always.contains(name)))
        .collect()
}
