//! `render`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fs_err as fs;

use crate::build::GlobalContext;
use crate::build::store::CacheTag;
use crate::build::unit::BuildUnit;
use crate::derivation::shell::word;
use crate::derivation::{self, Stage, Stages};
use crate::ecosystem::gitignore::Gitignore;
use crate::host::cache::write_atomically;
use crate::host::export::{Leftovers, export};
use crate::host::parallel::join;
use crate::host::tree;
use crate::host::workspace::Workspace;
use crate::lockfile::Download;
use crate::manifest::image::Image;
use crate::net::only_hosts;
use crate::render::Network;
use crate::render::dockerfile::{self, BESIDE, Beside, ProjectFiles, Sources, dockerfile};
use crate::resolve::LockedVariant;
use crate::types::error::{Error, Result};
use crate::types::location::{Location, Registry};
use crate::types::name::UNCOPYABLE;

pub struct Options<'a> {
    pub target: Option<&'a str>,
    pub from_cache: bool,
    /// Takes the packages that the registry has from there.
    pub prebuilt: bool,
}

pub fn install_script(gctx: &GlobalContext<'_>, image: &Image, variant: LockedVariant<'_>) -> Result<String> {
    let stages = Stages::derive(variant, derivation::Options::default())?;
    crate::render::install_script::install_script(&image.name, &stages, &network(gctx, &variant.downloads()))
}

/// One file that has everything.
pub fn whole(
    gctx: &GlobalContext<'_>,
    image: &Image,
    variant: LockedVariant<'_>,
    options: &Options<'_>,
) -> Result<String> {
    let (stages, gitignore) = derive(gctx.workspace, variant, options)?;
    let printing = printing(gctx, image, &stages, options)?;
    Ok(dockerfile(&stages, &dockerfile::Options { project: ProjectFiles::InWorkspace(&gitignore), ..printing }).text)
}

/// A short Dockerfile in `folder`, with its files beside it. Returns the command that builds it.
///
/// The build context is that folder. If the project's files are needed, it is the workspace, which must then hold the
/// folder; a folder elsewhere gets a copy of those files.
pub fn into_folder(
    gctx: &GlobalContext<'_>,
    image: &Image,
    variant: LockedVariant<'_>,
    options: &Options<'_>,
    folder: &Path,
) -> Result<String> {
    let (stages, gitignore) = derive(gctx.workspace, variant, options)?;
    let mut printing = printing(gctx, image, &stages, options)?;
    let needed = dockerfile::needed(&stages, printing.target, |_| false);
    let needs_project = stages.graph.find("project-files").is_some_and(|id| needed.contains(&id));

    fs::create_dir_all(folder)?;
    let (real, scratch, copy) = (fs::canonicalize(folder)?, tempfile::tempdir()?, format!("{BESIDE}/project"));
    let command = match real.strip_prefix(&gctx.workspace.root) {
        Ok(inside) if needs_project => {
            let path = path_in_context(gctx, &inside.join(BESIDE))?;
            let command = format!("docker build --file {} .", word(&inside.join("Dockerfile").display().to_string()));
            printing.project = ProjectFiles::InWorkspace(&gitignore);
            printing.beside = Some(Beside { path, how: format!("In the workspace, run: {command}") });
            format!("cd {} && {command}", word(&gctx.workspace.root.display().to_string()))
        }
        _ => {
            if needs_project {
                BuildUnit::new(gctx.workspace, image, variant)?.copy_files(
                    gctx.workspace,
                    &scratch.path().join(&copy),
                    false,
                )?;
            }
            printing.project = ProjectFiles::Exactly(&copy);
            printing.beside =
                Some(Beside { path: BESIDE.to_owned(), how: "In this folder, run: docker build .".to_owned() });
            format!("docker build {}", word(&folder.display().to_string()))
        }
    };

    let mut written = dockerfile(&stages, &printing);
    // A checkout must not convert line ends: these bytes are in the keys.
    written.files.insert(".gitattributes".to_owned(), b"* -text\n".to_vec());
    write_atomically(&scratch.path().join("Dockerfile"), written.text.as_bytes())?;
    for (path, bytes) in written.files {
        let path = scratch.path().join(BESIDE).join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(path, bytes)?;
    }
    export(scratch.path(), folder, Leftovers::Remove)?;
    Ok(command)
}

/// A path in the workspace, as a `COPY` must name it.
fn path_in_context(gctx: &GlobalContext<'_>, path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(UNCOPYABLE) && !text.contains(char::is_control));
    let text = text.ok_or_else(|| {
        Error::invalid(format!("a Dockerfile cannot name {}", path.display()))
            .help("choose a folder without any of $ \" ' \\ * ? [ <")
    })?;
    if gctx.workspace.dockerignore()?.ignores(&format!("{text}/scripts-build/common.sh")) {
        return Err(Error::invalid(format!(".dockerignore keeps {text} out of the build context"))
            .help(format!("add the line !{text} to it, or choose another folder")));
    }
    Ok(text.to_owned())
}

/// git is asked while the stages are derived.
fn derive<'a>(
    workspace: &Workspace,
    variant: LockedVariant<'a>,
    options: &Options<'_>,
) -> Result<(Stages<'a>, Gitignore)> {
    let options = derivation::Options { from_cache: options.from_cache, ..Default::default() };
    let (gitignore, stages) = join(|| gitignore(workspace, variant), || Stages::derive(variant, options));
    Ok((stages?, gitignore?))
}

fn printing<'a>(
    gctx: &GlobalContext<'_>,
    image: &'a Image,
    stages: &Stages<'_>,
    options: &Options<'_>,
) -> Result<dockerfile::Options<'a>> {
    let target = options.target.map(|name| stages.named(Some(name))).transpose()?.map(|stage| stages.id(&stage));
    let mut prebuilt = BTreeMap::new();
    if options.prebuilt {
        gctx.stores.require_registry()?;
        for stage in stages.all().filter(|stage| matches!(stage, Stage::Package(_))) {
            let tag = CacheTag::of(&image.name, stage, stages.key(stage));
            if let Some(found) = gctx.stores.find(&tag)? {
                prebuilt.insert(stage.clone(), gctx.stores.reference(&tag, found.digest())?);
            }
        }
    }
    let sources = if options.from_cache {
        Sources::Cache { base: None }
    } else {
        Sources::Network(network(gctx, &stages.variant.downloads()))
    };
    Ok(dockerfile::Options {
        image: &image.name,
        target,
        sources,
        prebuilt,
        project: ProjectFiles::Exactly("."),
        beside: None,
    })
}

fn network(gctx: &GlobalContext<'_>, downloads: &[Download]) -> Network {
    let used: BTreeSet<Registry> =
        downloads.iter().flat_map(|download| &download.locations).filter_map(Location::registry).collect();
    let mirror = |registry: Registry| {
        let address = gctx.mirrors.public(registry).unwrap_or_else(|why| {
            let variable = registry.variable();
            gctx.warn(&format!("{why}, so {variable} is left empty: set it for the build, or under [mirrors]"));
            String::new()
        });
        (registry, address)
    };
    Network { mirrors: used.into_iter().map(mirror).collect(), only_hosts: only_hosts().unwrap_or_default().join(",") }
}

fn gitignore(workspace: &Workspace, variant: LockedVariant<'_>) -> Result<Gitignore> {
    let Some(rules) = variant.environment.file_rules() else { return Ok(Gitignore::default()) };
    let folder = workspace.root.join(&*rules.folder);
    if folder.is_dir() { tree::gitignore(&folder, &workspace.selector(rules)?) } else { Ok(Gitignore::default()) }
}
