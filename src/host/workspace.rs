//! A folder with `images/`, and perhaps `recipes/`, `lockfiles/` and `envgen.toml`.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fs_err as fs;
use walkdir::{DirEntry, WalkDir};

use crate::ecosystem::dockerignore::Dockerignore;
use crate::host::cache::write_atomically;
use crate::host::file_lock::{self, Access};
use crate::host::progress::Progress;
use crate::host::{git, tree};
use crate::lockfile::Lock;
use crate::manifest::catalog::Tree;
use crate::manifest::image::Image;
use crate::manifest::recipe::{self, Folder};
use crate::manifest::selector::{FileRules, Selector};
use crate::manifest::settings::{self, Settings};
use crate::types::digest::Digest;
use crate::types::document::Document;
use crate::types::error::{Error, Result, list};
use crate::types::name::Name;

pub struct Workspace {
    pub root: PathBuf,
    pub settings: Settings,
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// For a file that people write, and for all the files of one recipe together.
const MAX_FILE: u64 = 16 << 20;
const MAX_LOCK: u64 = 128 << 20;

/// `None` if it is not there. A device or a pipe would never end.
fn read_bounded(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let Some(metadata) = unless_missing(fs::metadata(path))? else { return Ok(None) };
    if !metadata.is_file() {
        return Err(Error::invalid(format!("{} is not a file", path.display())).help("put a file in its place"));
    }
    if metadata.len() > limit {
        let limits = format!(
            "a file, or a recipe's files together, can have {} MiB, and a lock {}",
            MAX_FILE >> 20,
            MAX_LOCK >> 20
        );
        return Err(Error::invalid(format!("{} is too large", path.display()))
            .note(limits)
            .help("make large data a source"));
    }
    Ok(Some(fs::read(path)?))
}

pub fn lock_path(image: &Name) -> String {
    format!("lockfiles/{image}.lock")
}

impl Workspace {
    /// Looks upward from `start`. Many projects keep pictures in `images/`, so one with a TOML file in it wins.
    pub fn find(start: &Path) -> Result<Option<Self>> {
        let start = fs::canonicalize(start)
            .map_err(|error| Error::invalid(error.to_string()).help("check the path after -C"))?;
        let candidates = || start.ancestors().filter(|folder| folder.join("images").is_dir());
        let has_image = |root: &&Path| stems(&root.join("images"), Some("toml")).is_ok_and(|stems| !stems.is_empty());
        let Some(root) = candidates().find(has_image).or_else(|| candidates().next()) else { return Ok(None) };
        let mut workspace = Self::at(root);
        if let Some(document) = workspace.document(settings::FILE_NAME, MAX_FILE)? {
            workspace.settings = Settings::parse(&document)?;
        } else if let Some(found) = stems(root, None)?.iter().find(|name| is_meant_as(name, settings::FILE_NAME)) {
            return Err(misnamed(found, settings::FILE_NAME));
        }
        Ok(Some(workspace))
    }

    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned(), settings: Settings::default() }
    }

    /// Keeps other envgens from changing this workspace's locks, for as long as the result lives.
    pub fn claim(&self, progress: Progress<'_>) -> Option<std::fs::File> {
        let folder = std::fs::File::open(self.root.join("images")).ok()?;
        let awaited = "another envgen that is changing this workspace's locks";
        // Some network file systems cannot lock. A write is atomic even there.
        file_lock::lock(&folder, Access::Exclusive, awaited, progress).ok().map(|()| folder)
    }

    fn document(&self, path: &str, limit: u64) -> Result<Option<Document>> {
        read_bounded(&self.root.join(path), limit)?.map(|bytes| Document::new(path, &bytes)).transpose()
    }

    pub fn image_names(&self) -> Result<Vec<Name>> {
        let name = |stem: String| {
            stem.parse().map_err(|why| Error::invalid(format!("images/{stem}.toml: {why}")).help("rename the file"))
        };
        for file in stems(&self.root.join("images"), None)?.iter().filter(|file| !file.ends_with(".toml")) {
            let meant = file.to_lowercase().trim_end_matches(".txt").to_owned();
            if meant.ends_with(".toml") {
                return Err(misnamed(&format!("images/{file}"), &format!("images/{meant}")));
            }
        }
        stems(&self.root.join("images"), Some("toml"))?.into_iter().map(name).collect()
    }

    /// The image that was asked for, else the default one, else the only one.
    pub fn image(&self, asked: Option<&str>) -> Result<Image> {
        let names = self.image_names()?;
        let wanted = match (asked.or(self.settings.default_image.as_deref()), &names[..]) {
            (Some(name), _) => name.trim_start_matches("images/").trim_end_matches(".toml"),
            (None, [only]) => only,
            (None, []) => {
                return Err(Error::invalid("the workspace has no image").help("write one, as images/NAME.toml"));
            }
            (None, _) => {
                return Err(Error::invalid(format!("the workspace has several images: {}", list(&names)))
                    .help("name one, or set `default-image` in envgen.toml"));
            }
        };
        let missing = || Error::invalid(format!("there is no images/{wanted}.toml")).suggest(wanted, &names);
        let name = names.iter().find(|name| ***name == *wanted).ok_or_else(missing)?;
        Image::parse(name.clone(), &self.document(&format!("images/{name}.toml"), MAX_FILE)?.ok_or_else(missing)?)
    }

    pub fn selector(&self, rules: &FileRules) -> Result<Selector> {
        let dockerignore = Dockerignore::parse(&tree::patterns(&self.root.join(".dockerignore"))?)?;
        let selector = Selector::new(rules, dockerignore);
        let real = unless_missing(fs::canonicalize(self.root.join(&*selector.folder)))?.unwrap_or_default();
        Ok(match real.strip_prefix(&self.root) {
            Ok(real) => selector.really_at(&real.to_string_lossy()),
            Err(_) => selector,
        })
    }

    /// None, if the folder is not there.
    pub fn files(&self, rules: &FileRules) -> Result<tree::Files> {
        let folder = self.root.join(&*rules.folder);
        if folder.is_dir() { tree::read(&folder, &self.selector(rules)?) } else { Ok(tree::Files::new()) }
    }

    pub fn lock_document(&self, image: &Name) -> Result<Option<Document>> {
        self.document(&lock_path(image), MAX_LOCK)
    }

    pub fn write_lock(&self, image: &Name, lock: &Lock) -> Result<()> {
        let (path, text) = (lock_path(image), lock.to_string());
        if text.len() as u64 > MAX_LOCK {
            return Err(
                Error::invalid(format!("{path} would have more than {} MiB", MAX_LOCK >> 20)).help("split the image")
            );
        }
        Ok(write_atomically(&self.root.join(path), text.as_bytes())?)
    }
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// The sorted names in a folder: of the files with this extension, without it, or else of everything.
fn stems(folder: &Path, extension: Option<&str>) -> io::Result<Vec<String>> {
    let mut stems = Vec::new();
    for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let name = entry?.file_name();
        let text = name.to_string_lossy();
        let stem = extension.map_or(Some(&*text), |extension| text.strip_suffix(extension)?.strip_suffix('.'));
        if !is_hidden(&name) {
            stems.extend(stem.map(str::to_owned));
        }
    }
    stems.sort();
    Ok(stems)
}

/// In another case, with the ending that Notepad adds, or with a slip of one key.
fn is_meant_as(name: &str, wanted: &str) -> bool {
    let name = name.to_lowercase();
    let name = name.strip_suffix(".txt").unwrap_or(&name);
    name.ends_with(".toml") && strsim::damerau_levenshtein(name, wanted) <= 1
}

fn misnamed(found: &str, wanted: &str) -> Error {
    Error::invalid(format!("{found} would not be read")).help(format!("rename it to {wanted}"))
}

/// The name of the recipe that an entry of `recipes/` would be meant as.
fn recipe_meant(entry: &str) -> String {
    entry.to_lowercase().trim_end_matches(".toml").to_owned()
}

/// Refuses an entry of `recipes/` that is meant as a recipe and is none, since a built-in one would take its place.
fn refuse_misnamed(recipes: &Path, entry: &str) -> Result<()> {
    let name = recipe_meant(entry);
    let wanted = format!("recipes/{name}/{}", recipe::FILE_NAME);
    if !recipes.join(entry).is_dir() {
        return if name.len() < entry.len() { Err(misnamed(&format!("recipes/{entry}"), &wanted)) } else { Ok(()) };
    }
    let is_recipe = |file: &&String| is_meant_as(file, recipe::FILE_NAME) || is_meant_as(file, &format!("{name}.toml"));
    match stems(&recipes.join(entry), None)?.iter().find(is_recipe) {
        Some(file) => Err(misnamed(&format!("recipes/{entry}/{file}"), &wanted)),
        None => Ok(()),
    }
}

impl Tree for Workspace {
    fn recipe_names(&self) -> Result<Vec<Name>> {
        let recipes = self.root.join("recipes");
        let mut names = Vec::new();
        for entry in stems(&recipes, None)? {
            if recipes.join(&entry).join(recipe::FILE_NAME).is_file() {
                let invalid = |why| Error::invalid(format!("recipes/{entry}: {why}")).help("rename the folder");
                names.push(entry.parse().map_err(invalid)?);
            } else {
                refuse_misnamed(&recipes, &entry)?;
            }
        }
        Ok(names)
    }

    fn recipe(&self, name: &Name) -> Result<Option<Folder>> {
        let recipes = self.root.join("recipes");
        let root = recipes.join(&**name);
        let Some(text) = read_bounded(&root.join(recipe::FILE_NAME), MAX_FILE)? else {
            for entry in stems(&recipes, None)?.iter().filter(|entry| recipe_meant(entry) == **name) {
                refuse_misnamed(&recipes, entry)?;
            }
            return Ok(None);
        };
        let mut room = MAX_FILE.saturating_sub(text.len() as u64);
        let mut folder = Folder::from([(recipe::FILE_NAME.to_owned(), text)]);
        // Most recipes are one file, and a walk costs more than reading that.
        if fs::read_dir(&root)?.nth(1).is_none() {
            return Ok(Some(folder));
        }
        let is_other = |entry: &DirEntry| {
            !is_hidden(entry.file_name()) && (entry.depth(), entry.file_name()) != (1, recipe::FILE_NAME.as_ref())
        };
        for entry in WalkDir::new(&root).follow_links(true).into_iter().filter_entry(is_other) {
            let entry = entry.map_err(|error| Error::failed(error.to_string()))?;
            if let (true, Ok(path)) = (entry.file_type().is_file(), entry.path().strip_prefix(&root)) {
                let bytes = read_bounded(entry.path(), room)?.unwrap_or_default();
                room = room.saturating_sub(bytes.len() as u64);
                folder.insert(path.to_string_lossy().into_owned(), bytes);
            }
        }
        Ok(Some(folder))
    }

    fn file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        read_bounded(&self.root.join(path), MAX_FILE)
    }

    fn hash(&self, rules: &FileRules) -> Result<Option<Digest>> {
        Ok(tree::hash(&self.files(rules)?))
    }

    fn tags(&self) -> Result<Vec<String>> {
        git::tags_of_checkout(&self.root)
    }
}
