//! A folder as one file, since CI services and registries keep neither modes nor links.

use std::io;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use fs_err as fs;
use walkdir::WalkDir;

/// Writes a `.tar.gz` whose one folder is called `name`. The same files give the same bytes.
pub fn pack(folder: &Path, name: &str, to: &Path) -> io::Result<()> {
    to.parent().map(fs::create_dir_all).transpose()?;
    let mut archive = tar::Builder::new(GzEncoder::new(fs::File::create(to)?, Compression::fast()));
    archive.follow_symlinks(false);
    archive.mode(tar::HeaderMode::Deterministic);
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let path = entry?.into_path();
        archive.append_path_with_name(&path, Path::new(name).join(path.strip_prefix(folder).unwrap_or(&path)))?;
    }
    archive.into_inner()?.finish().map(drop)
}
