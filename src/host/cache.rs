//! Downloads by digest, and other things that are slow to get.
//!
//! Several users can have one cache. They share the downloads, which a digest vouches for. All else is each user's own.

use std::io::{self, Read as _, Write as _};
use std::os::unix::fs::{DirBuilderExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};
use std::{env, fs::Permissions};

use fs_err as fs;
use log::debug;
use tempfile::TempDir;

use crate::derivation::model::SOURCE_DATE_EPOCH;
use crate::host::file_lock::{self, Access};
use crate::host::progress::Progress;
use crate::host::sharing;
use crate::host::workspace::unless_missing;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};

/// What the names of envgen's own folders start with, inside the cache's.
pub const OWN: &str = "envgen_";
const LOG_HEAD: &str = "# A log of envgen's.\n";
/// The hex digits of the kernel's boot ID that are used.
const BOOT_DIGITS: u32 = 7;

/// The notes on files that a user has supplied, and that envgen could not get again.
pub const SUPPLIED: &str = "supplied";
/// The layers that have been compressed.
pub const LAYERS: &str = "layers";
/// The digests of large projects' files.
pub const DIGESTS: &str = "digests";
/// The folders of `--incremental`.
pub const BUILDS: &str = "builds";
/// The folders that all users of the cache have in common.
const COMMON: [&str; 3] = ["files", "locks", SUPPLIED];

pub struct Cache {
    pub root: PathBuf,
    /// Where this user's other folders are: in `root` for its owner, and in a folder there for anybody else.
    own: PathBuf,
}

/// Keeps other envgens from downloading one file, for as long as it lives.
pub struct Claim(Option<fs::File>);

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(file) = &self.0 {
            let _ = fs::remove_file(file.path());
        }
    }
}

/// A variable that is set but empty counts as unset, as CI systems often leave them.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// `to` gets the whole file or none of it.
pub fn copy_atomically(from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    fs::copy(from, file.path())?;
    Ok(file.persist(to).map(drop)?)
}

/// Readers see the old file or the new one, never a part. A link stays a link, and a file keeps its mode.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = unless_missing(fs::metadata(path))?;
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(path, bytes);
    }
    let real = if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = real.parent().unwrap_or(&real);
    fs::create_dir_all(folder)?;
    let write = || -> io::Result<()> {
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        if let Some(old) = old {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(&real)?;
        Ok(())
    };
    write().map_err(|error| failed_to_write(path, &error))
}

fn failed_to_write(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("failed to write `{}`: {error}", path.display()))
}

fn unwritable(error: io::Error) -> Error {
    Error::from(error)
        .help("set ENVGEN_CACHE_DIR to a writable folder; to share one, let a group write to it while it is empty")
}

/// What tells this start of the machine from others, where the system says so.
fn boot() -> Option<u64> {
    static BOOT: OnceLock<Option<u64>> = OnceLock::new();
    let read = || {
        let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        u64::from_str_radix(id.get(..BOOT_DIGITS as usize)?, 16).ok()
    };
    *BOOT.get_or_init(read)
}

/// The time given to a file whose digest has been checked. Any write to it changes that, so it is checked again.
///
/// So does a new start of the machine, which may have lost the file's bytes. That spares a download the wait for the disk.
fn checked_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(SOURCE_DATE_EPOCH + boot().unwrap_or_default())
}

/// Whether it is [`checked_time`] of any start of any machine.
fn is_checked_time(time: SystemTime) -> bool {
    let first = SystemTime::UNIX_EPOCH + Duration::from_secs(SOURCE_DATE_EPOCH);
    time.duration_since(first).is_ok_and(|since| since.as_secs() < 16_u64.pow(BOOT_DIGITS))
}

/// A note ends in a line with the digest of the rest.
fn read_note(path: &Path) -> Option<String> {
    let mut text = fs::read_to_string(path).ok()?;
    let digest: Digest = text.split_off(text.rfind('\n')?).trim().parse().ok()?;
    (Digest::of(&text) == digest).then_some(text)
}

impl Cache {
    pub fn new() -> Result<Self> {
        let shared = variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
        let root = variable("ENVGEN_CACHE_DIR").map(PathBuf::from).or_else(|| Some(shared?.join("envgen")));
        let root =
            root.ok_or_else(|| Error::invalid("there is no home folder for the cache").help("set ENVGEN_CACHE_DIR"))?;
        Ok(Self::at(std::path::absolute(root)?))
    }

    pub fn at(root: PathBuf) -> Self {
        let own = sharing::guest_in(&root).map_or_else(|| root.clone(), |user| root.join(format!("user-{user}")));
        Self { root, own }
    }

    /// Keeps `cache prune` waiting, for as long as the result lives. With `Exclusive`, it keeps everybody waiting.
    ///
    /// `None` where the cache cannot be made, or the file system cannot lock.
    pub fn enter(&self, access: Access, progress: Progress<'_>) -> Option<std::fs::File> {
        let awaited = match access {
            Access::Shared => format!("`envgen cache prune` in {}", self.root.display()),
            Access::Exclusive => format!("the other envgens that use {}", self.root.display()),
        };
        let folder = std::fs::File::open(self.folder("locks").ok()?).ok()?;
        file_lock::lock(&folder, access, &awaited, progress).ok().map(|()| folder)
    }

    /// One of the cache's folders, which need not be there.
    pub fn path(&self, name: &str) -> PathBuf {
        if COMMON.contains(&name) { &self.root } else { &self.own }.join(name)
    }

    /// The same, made if need be.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.path(name);
        if COMMON.contains(&name) {
            fs::create_dir_all(&folder).map_err(unwritable)?;
            sharing::share_folder(&self.root, &folder);
            return Ok(folder);
        }
        let top = if self.own == self.root { &folder } else { &self.own };
        if top != &folder {
            let _ = std::fs::DirBuilder::new().mode(0o700).create(top);
        }
        if fs::symlink_metadata(top).is_ok_and(|found| !sharing::is_trusted(&self.root, &found)) {
            return Err(Error::failed(format!("{} belongs to another user", top.display()))
                .help("have it deleted, or set ENVGEN_CACHE_DIR to another folder"));
        }
        fs::create_dir_all(&folder).map_err(unwritable)?;
        Ok(folder)
    }

    /// Complete downloads, each under its digest.
    pub fn files(&self) -> PathBuf {
        self.path("files")
    }

    pub fn file(&self, digest: &Digest) -> PathBuf {
        self.files().join(digest.to_string())
    }

    pub fn partial(&self) -> Result<PathBuf> {
        self.folder("partial")
    }

    /// Where uv keeps its cache.
    pub fn python(&self) -> PathBuf {
        self.path("python").join(OWN)
    }

    /// Starts a log afresh.
    pub fn new_log(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder("logs")?.join(format!("{name}.log"));
        fs::write(&path, LOG_HEAD)?;
        Ok(path)
    }

    /// Whether envgen wrote what is at this path in one of the cache's folders, which may hold other things too.
    pub fn owns(folder: &str, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_digest = name.parse::<Digest>().is_ok();
        let head = || {
            let mut head = [0; LOG_HEAD.len()];
            fs::File::open(path)?.read_exact(&mut head).map(|()| head)
        };
        match folder {
            "python" | "scratch" | BUILDS => name.starts_with(OWN),
            _ if !path.is_file() => false,
            "logs" => head().is_ok_and(|head| head == LOG_HEAD.as_bytes()),
            "files" if is_digest => fs::metadata(path).and_then(|file| file.modified()).is_ok_and(is_checked_time),
            "files" => name.strip_suffix(".busybox").is_some_and(|deb| deb.parse::<Digest>().is_ok()),
            "locks" | "partial" | DIGESTS | LAYERS => is_digest,
            _ => is_digest && read_note(path).is_some(),
        }
    }

    /// A folder for what is too large for `/tmp`. It goes away with the value.
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in(OWN, self.folder("scratch")?)?)
    }

    /// Whether a file is there and intact. Unless `thorough`, one that is untouched since its last check is not read.
    pub fn has(&self, digest: &Digest, thorough: bool) -> Result<bool> {
        let Some(file) = unless_missing(fs::File::open(self.file(digest)))? else {
            debug!("cache files/{digest}: miss");
            return Ok(false);
        };
        let found = file.metadata()?;
        if thorough || found.modified()? != checked_time() || !sharing::is_trusted(&self.root, &found) {
            if Digest::of_reader(&file)? != *digest {
                debug!("cache files/{digest}: damaged");
                return Ok(false);
            }
            // In a read-only cache the file is simply checked again next time.
            let _ = file.set_modified(checked_time());
        }
        debug!("cache files/{digest}: hit");
        Ok(true)
    }

    /// `None` if the file is there, if need be after a wait for another envgen that is downloading it.
    pub fn claim(&self, digest: &Digest, name: &str, progress: Progress<'_>) -> Result<Option<Claim>> {
        let open = |path: &Path| loop {
            match fs::File::create_new(path) {
                Ok(file) => {
                    sharing::share(&self.root, file.file());
                    return Ok(file);
                }
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists || path.is_symlink() => return Err(error),
                Err(_) => {}
            }
            if let Some(file) = unless_missing(fs::File::open(path))? {
                return Ok(file);
            }
        };
        let path = self.folder("locks")?.join(digest.to_string());
        // Without the lock, the file is at worst downloaded twice.
        let claim = Claim(
            file_lock::claim(&path, Access::Exclusive, open, &format!("another download of {name}"), progress).ok(),
        );
        Ok(if self.file(digest).exists() && self.has(digest, true)? { None } else { Some(claim) })
    }

    /// Moves a checked download into place.
    pub fn adopt(&self, file: &fs::File, digest: &Digest) -> Result<()> {
        self.folder("files")?;
        if boot().is_none() {
            file.sync_data()?;
        }
        file.set_modified(checked_time())?;
        sharing::share(&self.root, file.file());
        match fs::rename(file.path(), self.file(digest)) {
            // In a sticky folder, another user's copy cannot be replaced.
            Err(_) if self.has(digest, true)? => Ok(fs::remove_file(file.path())?),
            moved => moved.map_err(unwritable),
        }
    }

    /// Writes a file whole, in place of whatever has its name, be that a link.
    fn put(&self, folder: &str, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.folder(folder)?.join(name);
        let write = || -> io::Result<()> {
            let mut file =
                tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(self.path(folder))?;
            file.write_all(bytes)?;
            file.as_file().sync_data()?;
            if COMMON.contains(&folder) {
                sharing::share(&self.root, file.as_file());
            }
            Ok(file.persist(&path).map(drop)?)
        };
        Ok(write().map_err(|error| failed_to_write(&path, &error))?)
    }

    /// Puts a file that is made from a download beside it.
    pub fn put_derived(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.put("files", name, bytes)
    }

    /// Whether [`Self::put_derived`] has been called for this name, by somebody who is trusted.
    pub fn has_derived(&self, name: &str) -> bool {
        fs::metadata(self.files().join(name)).is_ok_and(|found| sharing::is_trusted(&self.root, &found))
    }

    /// Copies a file in, under whatever digest it turns out to have.
    pub fn import(&self, mut from: impl io::Read) -> Result<Digest> {
        let scratch = self.scratch()?;
        let mut copy = fs::File::create(scratch.path().join("file"))?;
        io::copy(&mut from, &mut copy)?;
        let digest = Digest::of_reader(fs::File::open(copy.path())?)?;
        self.adopt(&copy, &digest)?;
        Ok(digest)
    }

    fn note_path(&self, kind: &str, key: &str) -> PathBuf {
        self.path(kind).join(Digest::of(key).to_string())
    }

    /// This user's, or else the cache owner's.
    fn note(&self, kind: &str, key: &str) -> Option<String> {
        let is_trusted = |path: &PathBuf| {
            COMMON.contains(&kind) || fs::metadata(path).is_ok_and(|found| sharing::is_trusted(&self.root, &found))
        };
        let paths = [self.note_path(kind, key), self.root.join(kind).join(Digest::of(key).to_string())];
        paths.into_iter().filter(is_trusted).find_map(|path| read_note(&path))
    }

    /// A text that was kept under a key, unless it has been damaged since.
    pub fn recall(&self, kind: &str, key: &str) -> Option<String> {
        let path = self.note_path(kind, key);
        let text = self.note(kind, key);
        let outcome = || match text {
            Some(_) => "hit",
            None if path.exists() => "damaged",
            None => "miss",
        };
        // A key can hold the machine's settings, passwords included.
        debug!("cache {kind}/{}: {}", Digest::of(key), outcome());
        text
    }

    /// Like [`Self::recall`], for what is large and no text. Only this user's own counts.
    pub fn recall_bytes(&self, kind: &str, name: Digest) -> Option<Vec<u8>> {
        let path = self.path(kind).join(name.to_string());
        fs::metadata(&path).ok().filter(|found| sharing::is_trusted(&self.root, found))?;
        let mut bytes = fs::read(path).ok()?;
        let digest = bytes.split_off(bytes.len().checked_sub(32)?);
        (digest == Digest::of(&bytes).as_bytes()).then_some(bytes)
    }

    pub fn keep_bytes(&self, kind: &str, name: Digest, mut bytes: Vec<u8>) -> Result<()> {
        bytes.extend(Digest::of(&bytes).as_bytes());
        self.put(kind, &name.to_string(), &bytes)
    }

    pub fn keep(&self, kind: &str, key: &str, text: &str) -> Result<()> {
        if self.note(kind, key).is_some_and(|kept| kept == text) {
            return Ok(());
        }
        self.put(kind, &Digest::of(key).to_string(), format!("{text}\n{}", Digest::of(text)).as_bytes())
    }
}
