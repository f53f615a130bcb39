//! `render --out-dir`: a short Dockerfile, with its files beside it.
//!
//! The build context is that folder. If the project's files are needed, it is the workspace, which must then hold the
//! folder. A folder elsewhere gets a copy of those files.

use std::path::{Path, PathBuf};

use fs_err as fs;

use super::{Options, derive, printing};
use crate::build::GlobalContext;
use crate::build::unit::BuildUnit;
use crate::derivation::shell::word;
use crate::ecosystem::dockerignore::Dockerignore;
use crate::host::export::{Leftovers, export};
use crate::host::tree;
use crate::manifest::image::Image;
use crate::render::dockerfile::{self, BESIDE, Beside, CACHE_CONTEXT, Dockerfile, ProjectFiles, dockerfile};
use crate::resolve::LockedVariant;
use crate::types::error::{Error, Result};
use crate::types::name::UNCOPYABLE;

/// The files' bytes are in the keys, so git may neither convert nor overlook any.
const FOR_GIT: [(&str, &str); 2] = [(".gitattributes", "* -text\n"), (".gitignore", "!*\n")];

/// Returns the command that builds it.
pub fn into_folder(
    gctx: &GlobalContext<'_>,
    image: &Image,
    variant: LockedVariant<'_>,
    options: &Options<'_>,
    folder: &Path,
) -> Result<String> {
    let (workspace, scratch, copy) = (gctx.workspace, tempfile::tempdir()?, format!("{BESIDE}/project"));
    let (stages, gitignore) = derive(workspace, variant, options)?;
    let mut printing = printing(gctx, image, &stages, options)?;
    let needed = dockerfile::needed(&stages, printing.target, |_| false);
    let needs_project = needed.iter().any(|id| stages.graph[*id].reads_workspace());
    let cache = if options.from_cache {
        format!(" --build-context {CACHE_CONTEXT}=\"$(envgen fetch)\"")
    } else {
        String::new()
    };

    let real = real_path(folder)?;
    let (context, path, command) = match real.strip_prefix(&workspace.root) {
        Ok(inside) if needs_project => {
            let path = copyable(&inside.join(BESIDE))?;
            let command = format!("docker build{cache} --file {} .", shown(&inside.join("Dockerfile")));
            printing.project = ProjectFiles::InWorkspace(&gitignore);
            printing.beside = Some(Beside { path: path.clone(), how: format!("In the workspace, run: {command}") });
            (&workspace.root, path, format!("cd {} && {command}", shown(&workspace.root)))
        }
        _ => {
            printing.project = ProjectFiles::Exactly(&copy);
            printing.beside =
                Some(Beside { path: BESIDE.to_owned(), how: format!("In this folder, run: docker build{cache} .") });
            (&real, BESIDE.to_owned(), format!("docker build{cache} {}", shown(folder)))
        }
    };
    let written = dockerfile(&stages, &printing);
    check_context(context, &path, &written)?;

    let has_copy = needs_project && *context == real && !real.starts_with(&workspace.root);
    if has_copy {
        BuildUnit::new(workspace, image, variant)?.copy_files(workspace, scratch.path(), &copy, false)?;
    }
    fs::write(scratch.path().join("Dockerfile"), written.text)?;
    for (path, bytes) in written.files.into_iter().chain(FOR_GIT.map(|(name, text)| (name.into(), text.into()))) {
        let path = scratch.path().join(BESIDE).join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(path, bytes)?;
    }
    export(scratch.path(), folder, Leftovers::Adopt, gctx.progress)?;

    if has_copy {
        gctx.say(&format!(
            "The folder is outside the workspace, so {} is a copy of the project's files",
            folder.join(&copy).display()
        ));
    }
    Ok(command)
}

fn shown(path: &Path) -> String {
    word(&path.display().to_string())
}

/// Without links, though its last parts need not be there yet.
fn real_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let there = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
    let mut real = fs::canonicalize(there)?;
    for name in path.iter().skip(there.iter().count()) {
        if name == ".." {
            real.pop();
        } else {
            real.push(name);
        }
    }
    Ok(real)
}

fn copyable(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(UNCOPYABLE) && !text.contains(char::is_control));
    text.map(str::to_owned).ok_or_else(|| {
        Error::invalid(format!("a Dockerfile cannot name {}", path.display()))
            .help("choose a folder without any of $ \" ' \\ * ? [ <")
    })
}

/// `path` leads from the build context to the Dockerfile's files.
fn check_context(context: &Path, path: &str, written: &Dockerfile) -> Result<()> {
    let rules = Dockerignore::parse(&tree::patterns(&context.join(".dockerignore"))?)?;
    match written.files.keys().map(|file| format!("{path}/{file}")).find(|file| rules.ignores(file)) {
        Some(file) => Err(Error::invalid(format!(".dockerignore keeps {file} out of the build context"))
            .help(format!("add the line !{path} at its end, or choose another folder"))),
        None => Ok(()),
    }
}
