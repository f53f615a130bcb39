//! One release in an apt archive, which apt calls a suite: its signed list of files, and those files.

use std::cell::{Cell, RefCell};
use std::io::{self, BufReader, Read};
use std::thread;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use fs_err as fs;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

use super::http::{Address, Failure, Service};
use super::{Attempts, Fetcher, Site, decompress};
use crate::ecosystem::deb::{Keyring, Release, Repository, Root, condense};
use crate::ecosystem::distro::Distro;
use crate::host::mirrors::{accepts_expired_indexes, without_credentials};
use crate::host::progress::Event;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::location::{Registry, Snapshot};
use crate::types::platform::Platform;
use crate::types::text::verbatim;

/// Decompressed. Debian's list of packages has 50 MB.
const MAX_PACKAGES: u64 = 256 << 20;

/// For a mirror that is being updated to get further.
const SYNC_PAUSE: Duration = Duration::from_secs(1);

pub struct DistroRelease<'a> {
    fetcher: &'a Fetcher<'a>,
    /// `None` for a repository beside the distribution.
    registry: Option<Registry>,
    name: String,
    /// Where it is while it is current, in the order in which they are asked.
    roots: Vec<Site>,
    /// The first of them, or the one that has given the release file.
    root: RefCell<Site>,
    /// That of the release file, under the root.
    folder: String,
    /// Whether files of it have been seen not to belong together.
    is_torn: Cell<bool>,
    is_second_try: Cell<bool>,
}

/// A release file as it is served.
struct Signed {
    text: String,
    detached: Option<Vec<u8>>,
}

impl<'a> DistroRelease<'a> {
    fn new(
        fetcher: &'a Fetcher<'a>,
        registry: Option<Registry>,
        name: String,
        roots: Vec<Site>,
        folder: String,
    ) -> Self {
        let root = RefCell::new(roots.first().cloned().unwrap_or_default());
        Self { fetcher, registry, name, roots, root, folder, is_torn: Cell::default(), is_second_try: Cell::default() }
    }

    /// A machine of another distribution has no mirror. It reads the distribution's own archive, or else its snapshot of
    /// last midnight.
    pub fn of_distro(fetcher: &'a Fetcher<'a>, registry: Registry, name: String) -> Self {
        let roots = match fetcher.mirrors.get(registry) {
            Some(url) => vec![Site { url: url.to_string(), is_mirror: true }],
            None => {
                let day = TimestampRound::new().smallest(Unit::Hour).increment(24).mode(RoundMode::Floor);
                let midnight = Timestamp::now().round(day).ok().and_then(|time| registry.roots().snapshot(time.into()));
                fetcher.roots(registry.roots().live.clone().into_iter().chain(midnight))
            }
        };
        let folder = format!("dists/{name}/");
        Self::new(fetcher, Some(registry), name, roots, folder)
    }

    pub fn of_repository(fetcher: &'a Fetcher<'a>, Repository { url, suite, .. }: &Repository) -> Self {
        let folder =
            if suite.ends_with('/') { suite.trim_start_matches("./").to_owned() } else { format!("dists/{suite}/") };
        let root = Site { url: url.clone(), is_mirror: false };
        Self::new(fetcher, None, format!("{url}/{folder}"), vec![root], folder)
    }

    /// Runs `read`, and once more if the release's files did not belong together. A mirror that is being updated serves
    /// such files, and so does a CDN that keeps each for its own time.
    pub fn consistently<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        match read(self) {
            Err(_) if self.is_torn.get() && !self.fetcher.http.offline => {
                let notice = format!("The index of {} disagrees with its release file: reading both again", self.name);
                (self.fetcher.progress)(Event::Status(&notice));
                thread::sleep(SYNC_PAUSE);
                self.is_second_try.set(true);
                read(self)
            }
            done => done,
        }
    }

    fn address(&self, path: &str) -> Result<Address> {
        let root = self.root.borrow();
        let address = Address::under(&root.url, &format!("{}{path}", self.folder), root.is_mirror)
            .map_err(|_| Error::invalid(format!("the index of {} has no address", self.name)).help(self.hint()))?;
        Ok(Address { service: Service::Apt, revalidate: self.is_second_try.get(), ..address })
    }

    /// What `ask` gets from one file of the release, with the file's address as a message may show it.
    fn ask<T>(&self, path: &str, ask: impl FnOnce(&Address) -> Result<T, Failure>) -> (String, Result<T, Failure>) {
        match self.address(path) {
            Ok(address) => (self.fetcher.mirrors.show(&address.url), ask(&address)),
            Err(error) => (path.to_owned(), Err(Failure::Local(error))),
        }
    }

    fn hint(&self) -> String {
        match self.registry.map(Registry::variable) {
            Some(variable) => {
                format!("check the network, or name another mirror in {variable} or under [mirrors] in envgen.toml")
            }
            None => "check the network, and the repository's `url` and `suite`".to_owned(),
        }
    }

    pub fn is_security(&self) -> bool {
        self.registry.is_some() && self.name.ends_with(Distro::SECURITY)
    }

    /// What the paths of its `.deb` files are relative to.
    pub fn root(&self, release: &Release) -> Root {
        match self.registry.zip(release.date) {
            Some((registry, date)) => Root::Distro(registry, date.into()),
            None => Root::Url(self.root.borrow().url.clone()),
        }
    }

    /// Asked for anew on every run, since it is small, and it alone says whether the cached indexes are current.
    pub fn listing(&self, keyring: &Keyring) -> Result<Release> {
        let Fetcher { cache, http, mirrors, .. } = self.fetcher;
        self.root.replace(self.roots.first().cloned().unwrap_or_default());
        let key = match self.registry {
            // The address of a snapshot changes every day.
            Some(registry) if mirrors.get(registry).is_none() => self.name.clone(),
            _ => without_credentials(&self.address("InRelease")?.url),
        };
        if http.offline {
            let text = cache.recall("releases", &key).ok_or_else(|| {
                Error::failed(format!("the index of {} is not in the cache", self.name))
                    .help("run this once without --offline")
            })?;
            let detached = cache.recall("releases", &format!("{key}.gpg"));
            return self.verify(
                &Signed { text, detached: detached.and_then(|text| BASE64_STANDARD.decode(text).ok()) },
                keyring,
            );
        }
        let (signed, release) = self.download(keyring)?;
        if let Some(signature) = signed.detached {
            cache.keep("releases", &format!("{key}.gpg"), &BASE64_STANDARD.encode(signature))?;
        }
        cache.keep("releases", &key, &signed.text)?;
        Ok(release)
    }

    /// From the first root that has it unexpired, or else from where retired releases go.
    fn download(&self, keyring: &Keyring) -> Result<(Signed, Release)> {
        let (mut attempts, mut expired) = (Attempts::default(), None);
        let found = self.fetcher.first_of(&self.roots, &mut attempts, |root| {
            self.ask_root(root, keyring, |address, release| {
                // A snapshot is old on purpose. Any other old index, replayed, would hide security updates.
                let is_snapshot = address.url.path().split('/').any(|part| part.parse::<Snapshot>().is_ok());
                match release.valid_until {
                    Some(end) if end < Timestamp::now() && !is_snapshot && !accepts_expired_indexes() => {
                        expired = Some((end, release.date));
                        Err(Failure::Final(format!("it expired at {end}")))
                    }
                    _ => Ok(()),
                }
            })
        })?;
        if let Some(found) = found {
            return Ok(found);
        }
        if (attempts.is_missing || expired.is_some()) && self.is_retired(keyring) {
            let retired = self.fetcher.roots(self.registry.and_then(|registry| registry.roots().retired.clone()));
            let found = self.fetcher.first_of(retired, &mut attempts, |root| {
                self.ask_root(root, keyring, |_, release| match expired {
                    Some((_, date)) if release.date < date => Err(Failure::Final("it is older still".into())),
                    _ => Ok(()),
                })
            })?;
            if let Some(found) = found {
                return Ok(found);
            }
        }
        let Some((end, _)) = expired else { return Err(self.unreachable(attempts)) };
        Err(Error::failed(format!("the index of {} is refused: it expired at {end}", self.name))
            .notes(attempts.notes)
            .help("check the clock and the mirror; if the mirror is frozen on purpose, set ENVGEN_ALLOW_EXPIRED=1"))
    }

    /// Only the distribution's own archive can tell. A mirror may just lack the release, and among the retired ones can
    /// be an old copy of one that is still updated.
    fn is_retired(&self, keyring: &Keyring) -> bool {
        let live = self.fetcher.roots(self.registry.and_then(|registry| registry.roots().live.clone()));
        live.iter().any(|root| match self.ask_root(root, keyring, |_, _| Ok(())).1 {
            Ok((_, release)) => release.valid_until.is_some_and(|end| end < Timestamp::now()),
            Err(failure) => failure.is_missing(),
        })
    }

    /// One root's release file, if it is signed and passes `check`.
    fn ask_root(
        &self,
        root: &Site,
        keyring: &Keyring,
        check: impl FnOnce(&Address, &Release) -> Result<(), Failure>,
    ) -> (String, Result<(Signed, Release), Failure>) {
        self.root.replace(root.clone());
        self.ask("InRelease", |address| {
            let signed = self.download_signed(address)?;
            let release = self.verify(&signed, keyring).map_err(Failure::Local)?;
            check(address, &release).map(|()| (signed, release))
        })
    }

    /// `InRelease`, or else `Release` and `Release.gpg`.
    fn download_signed(&self, inline: &Address) -> Result<Signed, Failure> {
        let get = |address: &Address| self.fetcher.http.bytes(address).map(|(_, bytes)| bytes);
        let (text, detached) = match get(inline) {
            // A bucket answers 403 for a file that it lacks.
            Err(failure) if self.registry.is_none() && !failure.is_transient() && failure.status().is_some() => {
                let beside = |name: &str| self.ask(name, get).1;
                let text = beside("Release").map_err(|second| if second.is_missing() { failure } else { second })?;
                let unsigned = || Failure::Final("it is not there, and Release has no Release.gpg".into());
                (
                    text,
                    Some(
                        beside("Release.gpg")
                            .map_err(|failure| if failure.is_missing() { unsigned() } else { failure })?,
                    ),
                )
            }
            inline => (inline?, None),
        };
        Ok(Signed { text: verbatim(&text).into_owned(), detached })
    }

    fn verify(&self, Signed { text, detached }: &Signed, keyring: &Keyring) -> Result<Release> {
        let detached = if text.starts_with("-----BEGIN") { None } else { detached.as_deref() };
        let name = if detached.is_some() { "Release" } else { "InRelease" };
        let shown = self.fetcher.mirrors.show(&self.address(name)?.url);
        let refused = |error: Error| {
            error.reword(|why| format!("the index of {} is refused: {why}", self.name)).note(format!("it is {shown}"))
        };
        let release = Release::verify(text, detached, keyring, Timestamp::now());
        self.is_torn.set(release.is_err() && detached.is_some());
        let release = release.map_err(refused)?;
        // Else a mirror could pass off one validly signed suite as another.
        if self.registry.is_some() && !(release.names.contains(&self.name) && release.date.is_some()) {
            return Err(refused(
                Error::failed(format!("it is signed, but not for {}", self.name)).help("use another mirror"),
            ));
        }
        Ok(release)
    }

    fn unreachable(&self, attempts: Attempts) -> Error {
        let why = if attempts.mismatch.is_some() {
            "does not have the SHA-256 that is signed"
        } else {
            "cannot be downloaded"
        };
        let help = attempts.help.map_or_else(|| self.hint(), str::to_owned);
        Error::failed(format!("the index of {} {why}", self.name)).notes(attempts.notes).help(help)
    }

    /// Those with a list of packages for this platform.
    pub fn folders(&self, release: &Release, components: &[&str], platform: Platform) -> Result<Vec<String>> {
        let unusable = |why: &str| format!("the index of {} cannot be used: {why}", self.name);
        release.folders(components, platform).map_err(|error| error.reword(unusable))
    }

    /// The packages of a folder, condensed. It is empty, or ends in a slash.
    pub fn packages(&self, release: &Release, folder: &str) -> Result<String> {
        let cache = self.fetcher.cache;
        let listed = release.packages(folder);
        let Some((_, first)) = listed.first() else { return Ok(String::new()) };
        let key = format!("condensed 3 {first}");
        if let Some(text) = cache.recall("indexes", &key) {
            return Ok(text);
        }
        let _claim = cache.claim(first, &format!("{} {folder}Packages", self.name), self.fetcher.progress)?;
        let mut input = self.open(release, listed)?.take(MAX_PACKAGES);
        let text = condense(BufReader::new(&mut input)).and_then(|text| match input.limit() {
            0 => Err(io::Error::other(format!("it is larger than {} MiB", MAX_PACKAGES >> 20))),
            _ => Ok(text),
        });
        let text = text.map_err(|error| {
            Error::failed(format!("{folder}Packages of {} cannot be read: {error}", self.name)).help(self.hint())
        })?;
        cache.keep("indexes", &key, &text)?;
        Ok(text)
    }

    /// The first of these files of the release that can be had, decompressed.
    pub fn open<'b>(
        &self,
        release: &Release,
        listed: impl IntoIterator<Item = (&'b String, &'b Digest)>,
    ) -> Result<Box<dyn Read>> {
        let (cache, mut attempts, mut files) = (self.fetcher.cache, Attempts::default(), Vec::new());
        let open = |path: &str, digest: &Digest| Ok(decompress(path, fs::File::open(cache.file(digest))?)?);
        for (path, digest) in listed {
            if cache.has(digest, true)? {
                return open(path, digest);
            }
            // A file that is named by its hash cannot change while the mirror syncs.
            let by_hash =
                release.by_hash.then(|| format!("{}by-hash/SHA256/{digest}", path.trim_end_matches(|c| c != '/')));
            files.extend(by_hash.into_iter().chain([path.clone()]).map(|remote| (remote, path, digest)));
        }
        let found = self.fetcher.first_of(files, &mut attempts, |&(ref remote, path, digest)| {
            let name = format!("{} {path}", self.name);
            self.ask(remote, |address| self.fetcher.transfer(&name, address, Some(*digest)).map(|_| (path, digest)))
        })?;
        let Some((path, digest)) = found else {
            self.is_torn.set(attempts.mismatch.is_some() || attempts.is_missing && attempts.help.is_none());
            return Err(self.unreachable(attempts));
        };
        open(path, digest)
    }
}
