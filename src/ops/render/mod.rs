//! `render`.

mod out_dir;

use std::collections::{BTreeMap, BTreeSet};

pub use self::out_dir::into_folder;
use crate::build::GlobalContext;
use crate::build::store::CacheTag;
use crate::derivation::{self, Stage, Stages};
use crate::host::parallel::join;
use crate::host::tree;
use crate::host::workspace::Workspace;
use crate::lockfile::Download;
use crate::manifest::image::Image;
use crate::net::only_hosts;
use crate::render::Network;
use crate::render::dockerfile::{self, Gitignores, ProjectFiles, Sources, dockerfile};
use crate::resolve::LockedVariant;
use crate::types::error::Result;
use crate::types::location::{Location, Registry};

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

/// git is asked while the stages are derived.
fn derive<'a>(
    workspace: &Workspace,
    variant: LockedVariant<'a>,
    options: &Options<'_>,
) -> Result<(Stages<'a>, Gitignores)> {
    let options = derivation::Options { from_cache: options.from_cache, ..Default::default() };
    let (gitignore, stages) = join(|| gitignores(workspace, variant), || Stages::derive(variant, options));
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
        Sources::Cache { bases: BTreeMap::new() }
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
        jobs_with_cache: true,
    })
}

fn network(gctx: &GlobalContext<'_>, downloads: &[Download]) -> Network {
    let used: BTreeSet<Registry> =
        downloads.iter().flat_map(|download| &download.locations).filter_map(Location::registry).collect();
    for location in downloads.iter().flat_map(|download| &download.locations) {
        if let Location::Linked(_, file) = location {
            gctx.warn(&format!("only envgen can download {file} from its private index: use `envgen build`"));
        }
    }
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

fn gitignores(workspace: &Workspace, variant: LockedVariant<'_>) -> Result<Gitignores> {
    let (environment, mut all) = (variant.environment, Gitignores::new());
    for rules in environment.folders().into_iter().map(|folder| &folder.rules).chain(environment.file_rules()) {
        let folder = workspace.root.join(&*rules.folder);
        if folder.is_dir() {
            all.insert(rules.clone(), tree::gitignore(&folder, &workspace.selector(rules)?)?);
        }
    }
    Ok(all)
}
