//! `init`. It never writes over a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fs_err as fs;
use walkdir::WalkDir;

use crate::build::GlobalContext;
use crate::host::cache::write_atomically;
use crate::manifest::catalog::Catalog;
use crate::manifest::recipe::FILE_NAME;
use crate::manifest::spec::Format;
use crate::net::decompress;
use crate::render::init;
use crate::types::digest::to_label;
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::name::Name;
use crate::types::text::decode;
use crate::types::text::normalise;

/// Other people's code, whose CMake files look for things that the project may not need.
const VENDORED: [&str; 7] = ["3rdparty", "deps", "extern", "external", "third-party", "third_party", "vendor"];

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
    let root = &gctx.workspace.root;
    let (mut exclude, mut text) = (BTreeSet::new(), String::new());
    // The usual name, for a build folder that is yet to be made.
    exclude.extend((!root.join("build").exists()).then(|| "build".to_owned()));
    let mut walk = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(|error| Error::failed(error.to_string()))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
        if entry.file_type().is_dir() {
            let is_build = path.join("CMakeCache.txt").exists();
            if is_build && let Ok(path) = path.strip_prefix(root) {
                exclude.insert(path.display().to_string());
            }
            if is_build || name.starts_with('.') || VENDORED.contains(&&*name) {
                walk.skip_current_dir();
            }
        } else if entry.file_type().is_file()
            && (name == "CMakeLists.txt" || name.ends_with(".cmake") && !name.starts_with("Find"))
        {
            text.extend([&*normalise(&decode(&fs::read(path)?)), "\n"]);
        }
    }
    // CMake refuses a cache that was made in another folder.
    if root.join("CMakeCache.txt").exists() {
        exclude.extend(["CMakeCache.txt", "**/CMakeFiles"].map(str::to_owned));
    }
    let cmake = root.join("CMakeLists.txt").exists().then_some(&*text);
    if cmake.is_none() {
        gctx.warn("there is no CMakeLists.txt here, so the image has no project");
    }
    let catalog = Catalog::new(gctx.workspace, BTreeMap::new());
    create(gctx, format!("images/{name}.toml"), || init::image(cmake, &exclude, catalog.all()?))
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
