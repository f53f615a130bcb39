//! Gets files into the cache: from the first location that has the right bytes, several at a time.

mod archive;
mod compression;
mod conda;
mod contents;
mod deb_file;
mod distro_release;
mod git;
pub mod http;
mod images;
mod login;
mod pin;
pub mod pypi;
mod resolver;
mod search;
mod session;
mod transfer;
mod uv;
mod wheels;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use fs_err as fs;
use log::debug;
use tempfile::TempDir;
use url::Url;

pub use self::archive::Archives;
pub use self::compression::decompress;
pub use self::conda::Channel;
pub use self::http::only_hosts;
use self::http::{Address, Failure, Http, Service};
use self::search::Attempts;
pub use self::session::Session;
use crate::host::cache::Cache;
use crate::host::mirrors::Mirrors;
use crate::host::parallel::for_each;
use crate::host::progress::{Event, Progress};
use crate::host::workspace::unless_missing;
use crate::lockfile::Download;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::index_url::IndexUrl;
use crate::types::location::{Location, Registry, Snapshot};
use crate::types::namespace::Namespace;
use crate::types::reference::Reference;
use crate::types::remote::{Commit, Remote};

pub struct Fetcher<'a> {
    pub cache: &'a Cache,
    mirrors: &'a Mirrors<'a>,
    /// What `envgen mirror` has written. It is asked first.
    pub folder: Option<PathBuf>,
    pub own_registry: Option<Namespace>,
    pub http: Http<'a>,
    sessions: Mutex<BTreeMap<Namespace, Arc<Session>>>,
    /// Where uv has been unpacked.
    uv: OnceLock<TempDir>,
    pub progress: Progress<'a>,
    /// When the user was last told of a wait.
    last_notice: Mutex<Option<Instant>>,
}

enum Place<'a> {
    Web(&'a Address),
    Git(&'a Remote, &'a Commit),
}

/// One way to a location's file. Finding its address can take a request.
enum Way<'a> {
    Git(&'a Remote, &'a Commit),
    Url(&'a str),
    Linked(&'a IndexUrl, &'a str),
    Mirror(Registry, &'a str),
    Public(Site, &'a str),
    Blob(Arc<Session>, &'a Reference, Digest),
}

/// A root under which a registry's files are served.
#[derive(Clone, Default)]
struct Site {
    url: String,
    is_mirror: bool,
}

impl<'a> Fetcher<'a> {
    pub fn new(cache: &'a Cache, mirrors: &'a Mirrors<'a>, offline: bool, progress: Progress<'a>) -> Self {
        Self {
            cache,
            mirrors,
            folder: None,
            own_registry: None,
            http: Http::new(offline, mirrors),
            sessions: Mutex::default(),
            uv: OnceLock::new(),
            progress,
            last_notice: Mutex::default(),
        }
    }

    /// Returns how many files were missing. With `thorough`, even untouched files in the cache are hashed again.
    pub fn fetch_all(&self, downloads: &[Download], thorough: bool) -> Result<usize> {
        let mut missing = Vec::new();
        for download in downloads {
            if !self.cache.has(&download.sha256, thorough)? {
                missing.push(download);
            }
        }
        if !missing.is_empty() {
            (self.progress)(Event::Status(&format!("Downloading {} of {} files", missing.len(), downloads.len())));
        }
        for_each(&missing, |download| self.fetch(download))?;
        Ok(missing.len())
    }

    fn fetch(&self, download: &Download) -> Result<()> {
        let name = download.locations.first().map(Location::file_name).unwrap_or_default();
        let Some(_claim) = self.cache.claim(&download.sha256, &name, self.progress)? else { return Ok(()) };
        if let Some(folder) = &self.folder {
            let file = folder.join(download.sha256.to_string());
            match unless_missing(fs::File::open(&file))?.map(|file| self.cache.import(file)).transpose()? {
                Some(found) if found == download.sha256 => {
                    debug!("mirror {}: hit", file.display());
                    return Ok(());
                }
                Some(_) => (self.progress)(Event::Warning(&format!("{} is damaged", file.display()))),
                None => debug!("mirror {}: miss", file.display()),
            }
        }
        self.download(download)
    }

    /// From its own locations, whether the cache or the mirror folder has it or not.
    pub fn download(&self, download: &Download) -> Result<()> {
        let Download { sha256, locations, snapshot } = download;
        let name = &locations.first().map(Location::file_name).unwrap_or_default();
        let mut attempts = Attempts::default();
        self.try_each(locations, *snapshot, &mut attempts, |place| self.copy(name, place, Some(*sha256)))?
            .map(drop)
            .ok_or_else(|| self.explain(name, locations, *sha256, attempts))
    }

    /// From one place into the cache.
    fn copy(&self, name: &str, place: Place<'_>, expected: Option<Digest>) -> Result<Digest, Failure> {
        match place {
            Place::Web(address) => self.transfer(name, address, expected),
            Place::Git(remote, commit) => match self.archive(remote, commit, |_| Ok(()))? {
                (found, ()) if expected.is_none_or(|expected| expected == found) => Ok(found),
                (found, ()) => Err(Failure::Mismatch(found)),
            },
        }
    }

    /// The first success. Locations are tried in their order; a registry's first on its mirror, then in its durable copies.
    fn try_each<T>(
        &self,
        locations: &[Location],
        snapshot: Option<Snapshot>,
        attempts: &mut Attempts,
        ask: impl Fn(Place<'_>) -> Result<T, Failure>,
    ) -> Result<Option<T>> {
        let ways = locations
            .iter()
            .flat_map(|location| self.ways(location, snapshot).into_iter().map(move |way| (location, way)));
        self.first_of(ways, attempts, |(location, way)| {
            let address = match way {
                Way::Git(remote, commit) => return (remote.to_string(), ask(Place::Git(remote, commit))),
                Way::Url(url) => Url::parse(url).map(Address::new).map_err(|error| Failure::Final(error.to_string())),
                Way::Linked(page, file) => {
                    let page = self.mirrors.expand(page).map_err(Failure::Local);
                    page.and_then(|page| self.linked_from(&Address::new(page), file))
                }
                Way::Mirror(registry, path) => self.on_mirror(*registry, path),
                Way::Public(root, path) => Address::under(&root.url, path, root.is_mirror),
                Way::Blob(session, image, digest) => self.blob_address(session, image, *digest),
            };
            match address {
                Ok(address) => {
                    let address = Address { service: service(location), ..address };
                    (self.mirrors.show(&address.url), ask(Place::Web(&address)))
                }
                Err(failure) => (location.to_string(), Err(failure)),
            }
        })
    }

    fn ways<'b>(&self, location: &'b Location, snapshot: Option<Snapshot>) -> Vec<Way<'b>> {
        match location {
            Location::Git(remote, commit) => vec![Way::Git(remote, commit)],
            Location::Url(url) => vec![Way::Url(url)],
            Location::Registry(registry, path) => {
                let public = self.roots(registry.durable_roots(snapshot)).into_iter();
                [Way::Mirror(*registry, path)].into_iter().chain(public.map(|root| Way::Public(root, path))).collect()
            }
            Location::Blob(image, digest) => {
                self.sessions(image).into_iter().map(|session| Way::Blob(session, image, *digest)).collect()
            }
            Location::Linked(page, file) => vec![Way::Linked(page, file)],
        }
    }

    /// Public roots, each on the mirror of its site if that has one. Those come first: the others may be out of reach.
    fn roots(&self, public: impl IntoIterator<Item = String>) -> Vec<Site> {
        let on_mirror = |url: &str, registry: Registry| {
            let path = url.strip_prefix(registry.roots().site.as_ref()?)?;
            let url = format!("{}{path}", self.mirrors.get(registry)?.as_str().trim_end_matches('/'));
            Some(Site { url, is_mirror: true })
        };
        let root = |url: String| {
            let mirrored = Registry::ALL.into_iter().find_map(|registry| on_mirror(&url, registry));
            mirrored.unwrap_or(Site { url, is_mirror: false })
        };
        let mut roots: Vec<Site> = public.into_iter().map(root).collect();
        roots.sort_by_key(|root| !root.is_mirror);
        roots
    }

    /// What each place has answered, if none of them has the file. Nothing is downloaded.
    pub fn why_gone(&self, download: &Download) -> Result<Option<Vec<String>>> {
        let mut attempts = Attempts::default();
        let probe = |place: Place<'_>| match place {
            Place::Web(address) => self.http.probe(address).map(drop),
            Place::Git(remote, _) => self.ask_remote(remote, &["HEAD"]).map(drop),
        };
        let found = self.try_each(&download.locations, download.snapshot, &mut attempts, probe)?;
        Ok(found.is_none().then_some(attempts.notes))
    }

    /// Why a registry's mirror does not give this path, if it does not.
    pub fn why_unreachable(&self, registry: Registry, path: &str) -> Option<Failure> {
        let service = service(&Location::Registry(registry, path.to_owned()));
        self.on_mirror(registry, path).and_then(|address| self.http.probe(&Address { service, ..address })).err()
    }

    fn explain(&self, name: &str, locations: &[Location], expected: Digest, attempts: Attempts) -> Error {
        if attempts.mismatch.is_some() {
            return Error::failed(format!("{name} does not have its pinned SHA-256"))
                .note(format!("expected {expected}"))
                .notes(attempts.notes)
                .help(
                    "if the version changed, change `sha256` with it. If not, the file was replaced or repacked, as \
                     archives made from a tag can be: check it, and prefer a release asset or a git commit",
                );
        }
        let help = match locations.iter().find_map(Location::registry) {
            _ if self.http.offline => "run this once without --offline".to_owned(),
            _ if let Some(help) = attempts.help => help.to_owned(),
            Some(registry) => format!("check the network, or name another mirror in {}", registry.variable()),
            None if matches!(locations, [Location::Blob(..)]) => {
                "vendors delete old images: move to a newer one, or use a mirror or a folder from `envgen mirror`"
                    .to_owned()
            }
            None => "check the network, or add another URL of the same file".to_owned(),
        };
        let help = format!("{help}; if you have the file, run `envgen fetch --file PATH`");
        Error::failed(format!("{name} cannot be downloaded")).notes(attempts.notes).help(help)
    }

    fn on_mirror(&self, registry: Registry, path: &str) -> Result<Address, Failure> {
        let mirror = self.mirrors.get(registry).ok_or_else(|| Failure::Final(self.mirrors.why_none(registry)))?;
        let (Registry::Pypi, Some((project, file))) = (registry, path.split_once('/')) else {
            return Address::under(mirror.as_str(), path, true);
        };
        self.linked_from(&Address::under(mirror.as_str(), &format!("{project}/"), true)?, file)
    }
}

fn service(location: &Location) -> Service {
    match location {
        Location::Blob(..) => Service::Registry,
        Location::Registry(registry, _) if registry.is_apt() => Service::Apt,
        // That is how the files of a repository beside the distribution are pinned.
        Location::Url(url) if url.ends_with(".deb") => Service::Apt,
        _ => Service::Web,
    }
}
