//! `render`.

use std::collections::BTreeSet;

use super::{Selection, lock};
use crate::build::GlobalContext;
use crate::build::store::CacheTag;
use crate::ecosystem::gitignore::Gitignore;
use crate::host::tree;
use crate::lockfile::Stage;
use crate::manifest::image::Image;
use crate::net::only_hosts;
use crate::render::{Context, Part, Prebuilt, Sources, dockerfile, shell_script};
use crate::types::error::Result;
use crate::types::location::{Location, Registry};

pub struct Options {
    pub shell: bool,
    pub from_context: bool,
    /// Takes the packages that the registry has from there.
    pub prebuilt: bool,
}

pub fn render(gctx: &GlobalContext<'_>, image: &Image, selection: Selection<'_>, options: &Options) -> Result<String> {
    let derived = lock::fresh(gctx.workspace, image)?;
    let view = selection.view(image, &derived.lock)?;
    let sources = if options.from_context {
        Sources::Context { base: None }
    } else {
        let downloads = view.downloads();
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
        Sources::Network {
            mirrors: used.into_iter().map(mirror).collect(),
            only_hosts: only_hosts().unwrap_or_default().join(","),
        }
    };
    if options.shell {
        return shell_script(&image.name, view, &derived.kit, &sources);
    }
    let mut prebuilt = Prebuilt::new();
    if options.prebuilt {
        gctx.stores.require_registry()?;
        for name in view.environment.packages.keys() {
            let stage = Stage::Package(name.clone());
            let cache_tag = CacheTag::of(&image.name, &stage, view.key(&stage, None));
            if let Some(found) = gctx.stores.find(&cache_tag)? {
                prebuilt.insert(stage, gctx.stores.reference(&cache_tag, found.digest())?);
            }
        }
    }
    let mut gitignore = Gitignore::default();
    if let Some(selector) = gctx.workspace.selector(view.environment.project.as_ref(), &derived.kit)?
        && let folder = gctx.workspace.root.join(&*selector.folder)
        && folder.is_dir()
    {
        gitignore = tree::gitignore(&folder, &selector)?;
    }
    dockerfile(&image.name, view, &derived.kit, &sources, &prebuilt, Part::Whole, Context::Workspace(&gitignore))
}
