//! `init`. It never writes over a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fs_err as fs;
use walkdir::WalkDir;

use crate::build::GlobalContext;
use crate::host::cache::write_atomically;
use crate::host::git;
use crate::manifest::catalog::{Catalog, Tree as _};
use crate::manifest::recipe::FILE_NAME;
use crate::manifest::spec::Format;
use crate::net::decompress;
use crate::render::init;
use crate::types::digest::to_label;
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::name::Name;
use crate::types::text::{decode, normalise};

/// What marks a build folder of CMake or Meson, and a virtual environment.
const MADE_BY_TOOLS: [&str; 3] = ["CMakeCache.txt", "meson-private", "pyvenv.cfg"];

fn create(gctx: &GlobalContext<'_>, path: String, text: impl FnOnce() -> Result<String>) -> Result<String> {
    let file = gctx.workspace.root.join(&path);
    if file.exists() || file.is_symlink() {
        return Err(Error::failed(format!("{path} is there already")).help("edit it, or choose another name"));
    }
    write_atomically(&file, text()?.as_bytes())?;
    Ok(path)
}

/// Returns the path of the new file.
pub fn image(gctx: &GlobalContext<'_>, name: &Name) -> Result<String> {
    create(gctx, format!("images/{name}.toml"), || {
        let root = &gctx.workspace.root;
        let (files, leftovers) = list(root)?;
        let read = |path: &str| normalise(&decode(&gctx.workspace.file(path).ok().flatten().unwrap_or_default()));
        let source = init::Source { files: &files, read: &read };
        let checkout = init::Checkout { source, leftovers, has_git: root.ancestors().any(git::is_checkout) };
        let draft = init::image(checkout, Catalog::new(gctx.workspace, BTreeMap::new()).all()?)?;
        draft.chosen.iter().for_each(|choice| gctx.say(&format!("- {choice}")));
        draft.unplaced.iter().for_each(|problem| gctx.warn(problem));
        Ok(draft.text)
    })
}

/// The project's files, and globs of what builds have left among them.
fn list(root: &Path) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
    let (mut files, mut leftovers) = (BTreeSet::new(), BTreeSet::new());
    let mut walk = WalkDir::new(root).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(|error| Error::failed(error.to_string()))?;
        let path = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_string_lossy().into_owned();
        if !entry.file_type().is_dir() {
            files.insert(path);
        } else if MADE_BY_TOOLS.iter().any(|marker| entry.path().join(marker).exists()) {
            leftovers.insert(globset::escape(&path));
            walk.skip_current_dir();
        } else if entry.file_name() == ".git" {
            walk.skip_current_dir();
        }
    }
    // The usual name, for a build folder that is yet to be made.
    leftovers.extend((!root.join("build").exists()).then(|| "build".to_owned()));
    // CMake refuses a cache that was made in another folder.
    if files.contains("CMakeCache.txt") {
        leftovers.extend(["CMakeCache.txt", "**/CMakeFiles"].map(str::to_owned));
    }
    Ok((files, leftovers))
}

pub fn recipe(gctx: &GlobalContext<'_>, name: &Name, location: &Location) -> Result<String> {
    create(gctx, format!("recipes/{name}/{FILE_NAME}"), || {
        let pin = gctx.fetcher.pin(std::slice::from_ref(location))?;
        pin.warning().inspect(|warning| gctx.warn(warning));
        let files = top_files(&gctx.cache.file(&pin.sha256), &location.file_name()).unwrap_or_default();
        Ok(init::recipe(location, pin.sha256, &files))
    })
}

/// Less a single top folder. `None` for what is not a tar archive that envgen itself can read.
fn top_files(file: &Path, file_name: &str) -> Option<BTreeSet<String>> {
    let mut archive =
        tar::Archive::new(decompress(&to_label(Format::of_archive(file_name)?), fs::File::open(file).ok()?).ok()?);
    let mut paths = Vec::new();
    for entry in archive.entries().ok()? {
        paths.push(entry.ok()?.path().ok()?.to_string_lossy().trim_start_matches("./").to_owned());
    }
    // A hidden file tells no build system, and macOS puts one beside the top folder.
    paths.retain(|path| !path.is_empty() && !path.starts_with('.') && path != "pax_global_header");
    let folders: BTreeSet<&str> = paths.iter().filter_map(|path| path.split('/').next()).collect();
    Some(
        paths
            .iter()
            .filter_map(|path| path.split('/').nth(usize::from(folders.len() == 1)))
            .map(str::to_owned)
            .collect(),
    )
}
