//! `shell`.

use std::os::unix::fs::MetadataExt as _;

use super::test::{no_toolkit, resources};
use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::engine::{Enter, Gpus, Resources};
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
    command: &[String],
) -> Result<Option<i32>> {
    let (variant, mut builder) = (unit.variant, Builder::new(gctx, unit, Settings { keeps_log: true, ..settings })?);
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
    let folder = unit.selector.as_ref().map(|selector| gctx.workspace.root.join(&*selector.folder));
    let (image, enter) = match place {
        Place::Dev => {
            // A new file shows who this process is.
            let own = tempfile::tempfile()?.metadata()?;
            gpus = Gpus::find().inspect_err(|error| gctx.warn(&error.to_string())).ok().and_then(passable);
            let enter = Enter {
                command: after(&[]),
                folder: folder.as_deref(),
                user: Some((own.uid(), own.gid())),
                resources: Resources {
                    gpus: gpus.as_ref().map_or(&[], |gpus| &gpus.devices),
                    capabilities: capabilities(variant, None),
                    shm: None,
                },
                ..Enter::default()
            };
            (builder.runnable(&Stage::Dev, Part::Whole)?, enter)
        }
        Place::Package(name) => {
            let package = variant.package_named(name)?;
            let image = builder.runnable(&Stage::Package(package.name.clone()), Part::Steps)?;
            gctx.say("The source is unpacked and patched. `compile` runs the recipe's steps.");
            (image, Enter { command: after(&["bash", "/var/lib/envgen/run/enter.sh"]), ..Enter::default() })
        }
        Place::Suite(name) => {
            let suite = variant.suite_named(name)?;
            gpus = if suite.gpus > 0 { passable(Gpus::find()?) } else { None };
            let (command, resources) =
                (after(&["envgen-suite", "--enter", name]), resources(unit, suite, gpus.as_ref()));
            let image = builder.runnable(&Stage::Build, Part::Whole)?;
            gctx.say(&format!("The project is built. `envgen-suite {name}` runs the suite."));
            (image, Enter { command, resources, debug: true, ..Enter::default() })
        }
    };
    engine.enter(&Enter { image: &image, ..enter })
}
