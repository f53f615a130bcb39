//! `build`.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::test;
use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::consent;
use crate::build::store::{CACHE, Place};
use crate::build::unit::BuildUnit;
use crate::derivation::Part;
use crate::derivation::Stage;
use crate::host::export::{Leftovers, export};
use crate::render::devcontainer::DEVCONTAINER;
use crate::types::error::{Error, Result};

pub struct Options<'a> {
    pub target: Option<&'a str>,
    pub tags: &'a [String],
    pub push: bool,
    pub output: Option<&'a Path>,
}

#[derive(Default, Serialize)]
pub struct Built {
    pub tag: Option<String>,
    pub key: String,
    /// Of the image's manifest. A stage that is only there to be looked into has none.
    pub digest: Option<String>,
    pub pushed: Option<String>,
    pub output: Option<PathBuf>,
    pub log: PathBuf,
}

pub fn build(
    gctx: &GlobalContext<'_>,
    unit: &BuildUnit<'_>,
    settings: Settings<'_>,
    options: &Options<'_>,
) -> Result<Built> {
    let is_for_editors = options.target == Some(DEVCONTAINER) && !options.push;
    let target = if is_for_editors { Some("dev") } else { options.target };
    let stage = unit.stages.named(target.or(options.output.map(|_| "artifacts")))?;
    if (stage == Stage::Artifacts) != options.output.is_some() {
        return Err(Error::invalid("the stage `artifacts` and --output go together")
            .help("write `envgen build --target artifacts --output DIR`"));
    }
    if options.push {
        prepare_push(gctx, unit, &stage)?;
        gctx.stores.check_push(&unit.cache_tag(&stage).repository)?;
    }
    let mut builder = Builder::new(
        gctx,
        unit,
        Settings {
            share: options.push.then_some(Place::Registry),
            exact: options.push && stage != Stage::Runtime,
            ..settings
        },
    )?;
    let mut built = Built { key: unit.key(&stage).to_string(), log: builder.log.clone(), ..Built::default() };
    if let Some(folder) = options.output {
        export(builder.artifacts()?.path(), folder, Leftovers::Keep, gctx.progress)?;
        return Ok(Built { output: Some(folder.to_owned()), ..built });
    }

    let mut digest = None;
    if options.push {
        // These have all of it anyway.
        let has_compiled =
            matches!(stage, Stage::Compiled | Stage::Build | Stage::Test) && unit.variant.environment.project.is_some();
        let compiled = has_compiled.then(|| builder.push_compiled()).transpose()?;
        let pushed = *digest.insert(builder.store(Place::Registry, &stage)?);
        built.pushed = Some(gctx.stores.reference(&unit.cache_tag(&stage), pushed)?);
        if stage == Stage::Test {
            for (name, _) in unit.variant.environment.suites.iter().filter(|(_, suite)| suite.is_gate()) {
                test::record(gctx, unit, name, compiled)?;
            }
        }
    }
    if !options.push || !options.tags.is_empty() {
        let tag = match stage {
            _ if is_for_editors => builder.runnable(&stage, Part::Devcontainer)?,
            Stage::Base | Stage::Package(_) | Stage::Install => builder.runnable(&stage, Part::Whole)?,
            _ => {
                let (tag, loaded) = builder.load(&stage)?;
                digest.get_or_insert(loaded);
                tag
            }
        };
        options.tags.iter().try_for_each(|extra| builder.engine.tag(&tag, extra))?;
        built.tag = Some(options.tags.first().cloned().unwrap_or(tag));
    }
    Ok(Built { digest: digest.map(|digest| format!("sha256:{digest}")), ..built })
}

/// What would stop the push of a stage and of all under it shows now, and not after the build.
pub fn prepare_push(gctx: &GlobalContext<'_>, unit: &BuildUnit<'_>, stage: &Stage) -> Result<()> {
    consent::check_stages(gctx.workspace, &unit.stages, std::slice::from_ref(stage))?;
    gctx.stores.check_push(CACHE)
}
