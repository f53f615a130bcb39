//! The digests of files that have been read before, so that a large project is read only where it has changed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashMapExt as _};

use crate::host::cache::{Cache, DIGESTS};
use crate::types::digest::Digest;

/// Fewer files are read as quickly as this.
const WORTHWHILE: usize = 200;

/// A file that has changed more recently may change again without getting another time.
const SETTLED: Duration = Duration::from_secs(2);

/// A file's digest, and whether envgen wrote it.
pub type Content = (Digest, bool);

/// By a digest of something that stands for the file's bytes.
pub struct Digests {
    name: Digest,
    known: HashMap<Digest, Content>,
    has_missed: AtomicBool,
}

/// What stands for a file's bytes: no program can write to it and keep its `ctime`. `None` if nothing does yet.
pub fn identity(path: &str, found: &Metadata, now: SystemTime) -> Option<Digest> {
    let changed = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(found.ctime().try_into().ok()?))?;
    let numbers = [found.ctime(), found.ctime_nsec(), found.mtime(), found.mtime_nsec()].map(i64::to_le_bytes);
    let more = [found.ino(), found.len()].map(u64::to_le_bytes);
    let pieces = [numbers.as_flattened(), more.as_flattened(), path.as_bytes()];
    (now.duration_since(changed).ok()? > SETTLED).then(|| Digest::of_pieces(pieces.into_iter()))
}

impl Digests {
    /// Those of one `kind` in a folder.
    pub fn load(kind: &str, folder: &Path) -> Self {
        let name = Digest::of_document(&(kind, Digest::of_path(folder)));
        let bytes = Cache::new().ok().and_then(|cache| cache.recall_bytes(DIGESTS, name)).unwrap_or_default();
        let record = |record: &[u8; 65]| {
            let ([identity, digest], [is_generated]) = record.as_chunks() else { return None };
            Some(((*identity).into(), ((*digest).into(), *is_generated == 1)))
        };
        let mut known = HashMap::with_capacity(bytes.len() / 65);
        known.extend(bytes.as_chunks().0.iter().filter_map(record));
        Self { name, known, has_missed: AtomicBool::new(false) }
    }

    pub fn get(&self, identity: Digest) -> Option<Content> {
        let content = self.known.get(&identity).copied();
        if content.is_none() {
            self.has_missed.store(true, Ordering::Relaxed);
        }
        content
    }

    /// `all` are those of the files that have just been looked at. A cache that cannot be written only costs time.
    pub fn save(mut self, all: impl Iterator<Item = (Digest, Content)>) {
        let all = if *self.has_missed.get_mut() { all.collect() } else { Vec::new() };
        if all.len() < WORTHWHILE {
            return;
        }
        // Another branch or image may need the others, but they must not pile up.
        if self.known.len() > 2 * all.len() {
            self.known.clear();
        }
        self.known.extend(all);
        let mut bytes = Vec::new();
        for (identity, (digest, is_generated)) in self.known {
            bytes.extend(
                [identity.as_bytes(), digest.as_bytes()].into_iter().flatten().chain(&[u8::from(is_generated)]),
            );
        }
        let _ = Cache::new().and_then(|cache| cache.keep_bytes(DIGESTS, self.name, bytes));
    }
}
