//! `shell`.

use std::os::unix::fs::MetadataExt as _;

use super::test::{no_toolkit, resources};
use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::engine::{Enter, Gpus, Resources};
use crate::build::incremental::{Incremental, PROJECT};
use crate::build::unit::BuildUnit;
use crate::derivation::{Part, Stage, capabilities};
use crate::types::error::Result;

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Dev,
    Package(&'a str),
    Suite(&'a str),
}

/// Returns the exit status of the command, which is bash if there is none.
pub fn shell(
    gctx: &GlobalContext<'_>,
    unit: &BuildUnit<'_>,
    settings: Settings<'_>,
    place: Place<'_>,
    incremental: bool,
    command: &[String],
) -> Result<Option<i32>> {
    let (variant, settings) = (unit.variant, Settings { keeps_log: true, ..settings });
    let mut builder = Builder::new(gctx, unit, settings)?;
    let mut kept = Incremental::open(gctx, unit, settings)?;
    if !incremental {
        // What has just failed there is what the user wants to look into.
        kept = kept.take_if(|kept| matches!(place, Place::Suite(_)) && !settings.no_cache && kept.is_built());
    }
    let after = |words: &[&str]| {
        let own = command.iter().map(String::as_str).chain(command.is_empty().then_some("bash"));
        words.iter().copied().chain(own).map(str::to_owned).collect()
    };
    // A shell is of use without GPUs too.
    let engine = builder.engine;
    let passable = |gpus: Gpus| {
        if gpus.devices.is_empty() || engine.can_pass_gpus() {
            return Some(gpus);
        }
        gctx.warn(&no_toolkit(engine));
        None
    };
    let gpus;
    let enter = match place {
        Place::Dev => {
            gpus = Gpus::find().inspect_err(|error| gctx.warn(&error.to_string())).ok().and_then(passable);
            let gpus = gpus.as_ref().map_or(&[][..], |gpus| &gpus.devices);
            let resources = Resources { gpus, capabilities: capabilities(variant, None), ..Resources::default() };
            Enter { command: after(&[]), resources, debug: kept.is_some(), ..Enter::default() }
        }
        Place::Package(_) => Enter { command: after(&["bash", "/var/lib/envgen/run/enter.sh"]), ..Enter::default() },
        Place::Suite(name) => {
            let suite = variant.suite_named(name)?;
            gpus = if suite.gpus > 0 { passable(Gpus::find()?) } else { None };
            let (command, resources) =
                (after(&["envgen-suite", "--enter", name]), resources(unit, suite, gpus.as_ref()));
            Enter { command, resources, debug: true, ..Enter::default() }
        }
    };
    match kept {
        Some(kept) => in_kept_folder(gctx, kept, place, enter),
        None => in_image(gctx, &mut builder, place, enter),
    }
}

fn in_kept_folder(
    gctx: &GlobalContext<'_>,
    mut kept: Incremental<'_>,
    place: Place<'_>,
    enter: Enter<'_>,
) -> Result<Option<i32>> {
    let (engine, image) = kept.image(&Stage::Dev)?;
    gctx.say(&format!("This is the build folder of --incremental. Your files are in {PROJECT}."));
    gctx.say("`compile` copies what has changed to /src, and builds. `compile --debug` makes a debug build.");
    if let Place::Suite(name) = place {
        gctx.say(&format!("`envgen-suite {name}` runs the suite."));
    }
    kept.enter(engine, Enter { image: &image, ..enter }, matches!(place, Place::Suite(_)))
}

fn in_image(
    gctx: &GlobalContext<'_>,
    builder: &mut Builder<'_>,
    place: Place<'_>,
    mut enter: Enter<'_>,
) -> Result<Option<i32>> {
    let unit = builder.unit;
    let image;
    match place {
        Place::Dev => {
            // A new file shows who this process is.
            let own = tempfile::tempfile()?.metadata()?;
            enter.user = Some((own.uid(), own.gid()));
            if let Some(selector) = &unit.selector {
                enter.resources.folders.push((gctx.workspace.root.join(&*selector.folder), "/src"));
                enter.start = Some("/src");
            }
            image = builder.runnable(&Stage::Dev, Part::Whole)?;
        }
        Place::Package(name) => {
            image = builder.runnable(&Stage::Package(unit.variant.package_named(name)?.name.clone()), Part::Steps)?;
            gctx.say("The source is unpacked and patched. `compile` runs the recipe's steps.");
        }
        Place::Suite(name) => {
            let part = if unit.stages.sdk() == Stage::Dev { Part::Whole } else { Part::WithTools };
            image = builder.runnable(&Stage::Build, part)?;
            gctx.say(&format!("The project is built. `envgen-suite {name}` runs the suite."));
        }
    }
    builder.engine.enter(&Enter { image: &image, ..enter })
}
