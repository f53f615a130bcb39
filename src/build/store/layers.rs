//! Makes a layer the same whenever it was built, and compresses it. That is done once for each content.

use std::cmp::Reverse;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use fs_err as fs;
use log::debug;
use serde::{Deserialize, Serialize};

use crate::derivation::model::SOURCE_DATE_EPOCH;
use crate::ecosystem::oci::{Descriptor, GZIP_LAYER, clamp_times};
use crate::host::cache::{Cache, LAYERS};
use crate::types::digest::{Digest, Hasher, to_value};
use crate::types::error::Result;

/// Docker reads zstd only from 23 on. At gzip's usual level, compressing takes longer than installing prebuilt packages.
const LEVEL: Compression = Compression::new(2);

/// Beyond this, what was used longest ago is deleted.
const MAX_BYTES: u64 = 10 << 30;
const MAX_FILES: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Layer {
    /// The digest of its bytes, uncompressed.
    pub diff_id: Digest,
    pub blob: Descriptor,
}

/// Each finished layer is a file of the cache, under its own diff ID and under that of each layer that it was made from.
#[derive(Clone, Copy)]
pub struct Layers<'a>(pub &'a Cache);

impl Layers<'_> {
    fn note(id: Digest) -> String {
        format!("layer {id} at level {}", LEVEL.level())
    }

    fn known(self, id: Digest) -> Option<Layer> {
        serde_json::from_str(&self.0.recall("images", &Self::note(id))?).ok()
    }

    /// The files, the most recently used first.
    fn files(self) -> Vec<(PathBuf, Digest, u64)> {
        let file = |entry: fs::DirEntry| {
            let (id, found) = (entry.file_name().to_str()?.parse().ok()?, entry.metadata().ok()?);
            Some((Reverse(found.modified().ok()?), (entry.path(), id, found.len())))
        };
        let mut files =
            Vec::from_iter(fs::read_dir(self.0.path(LAYERS)).into_iter().flatten().flatten().filter_map(file));
        files.sort();
        files.into_iter().map(|(_, file)| file).collect()
    }

    /// Links every intact file into a folder, where no other envgen deletes it.
    pub fn lend(self, folder: &Path) {
        for (path, id, size) in self.files() {
            if self.known(id).is_some_and(|layer| layer.blob.size == size) {
                let _ = fs::hard_link(path, folder.join(id.to_string()));
            }
        }
    }

    /// The finished layer for this diff ID, and its file among those that were lent.
    pub fn find(self, id: Digest, lent: &Path) -> Option<(Layer, PathBuf)> {
        let (layer, path) = (self.known(id)?, lent.join(id.to_string()));
        fs::File::open(&path).ok()?.set_modified(SystemTime::now()).ok()?;
        debug!("layer {id}: found");
        Some((layer, path))
    }

    /// Finishes the uncompressed layer in `raw`, whose digest is `id`.
    pub fn finish(self, id: Digest, raw: &Path, lent: &Path) -> Result<(Layer, PathBuf)> {
        let mut hasher = Hasher::default();
        clamp(raw, &mut hasher)?;
        let diff_id = hasher.finish();
        let (layer, path) = match self.find(diff_id, lent) {
            Some(found) => found,
            None => compress(diff_id, raw, lent)?,
        };
        for id in [id, diff_id] {
            let kept = self.0.folder(LAYERS)?.join(id.to_string());
            let _ = fs::remove_file(&kept);
            // Another envgen may have been quicker, with the same bytes.
            let _ = fs::hard_link(&path, kept);
            self.0.keep("images", &Self::note(id), &to_value(&layer).to_string())?;
        }
        Ok((layer, path))
    }

    pub fn trim(self) {
        let mut bytes = 0;
        for (index, (path, _, size)) in self.files().into_iter().enumerate() {
            bytes += size;
            if bytes > MAX_BYTES || index >= MAX_FILES {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn clamp(raw: &Path, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 20, out);
    clamp_times(BufReader::new(fs::File::open(raw)?), SOURCE_DATE_EPOCH, &mut out)?;
    out.flush()
}

fn compress(diff_id: Digest, raw: &Path, folder: &Path) -> Result<(Layer, PathBuf)> {
    let (file, path) = tempfile::NamedTempFile::new_in(folder)?.keep().map_err(io::Error::from)?;
    let mut encoder = GzEncoder::new(BufWriter::with_capacity(1 << 20, &file), LEVEL);
    clamp(raw, &mut encoder)?;
    encoder.finish()?.flush()?;
    file.sync_data()?;
    let (digest, size) = (Digest::of_reader(fs::File::open(&path)?)?, file.metadata()?.len());
    debug!("layer {diff_id}: compressed to {size} bytes");
    Ok((Layer { diff_id, blob: Descriptor { media_type: GZIP_LAYER.to_owned(), digest, size } }, path))
}
