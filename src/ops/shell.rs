//! `shell`.

use std::os::unix::fs::MetadataExt as _;

use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::engine::{Enter, gpu_count};
use crate::build::unit::BuildUnit;
use crate::derivation::Part;
use crate::derivation::Stage;
use crate::types::error::Result;

/// Sets a suite's variables, folder and data up as `envgen-suite` does, and runs the other arguments.
const AS_SUITE: &str = r#"suite=/usr/local/lib/envgen/$0; . "$suite/inputs.sh"; cd -- "$_folder"
[[ ! -d $suite/data ]] || cp --archive "$suite/data/." .; exec "$@""#;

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
    let (variant, mut builder) = (unit.variant, Builder::new(gctx, unit, settings)?);
    let after = |words: &[&str]| {
        let own = command.iter().map(String::as_str).chain(command.is_empty().then_some("bash"));
        words.iter().copied().chain(own).map(str::to_owned).collect()
    };
    let has_gpus = || gpu_count().inspect_err(|error| gctx.warn(&error.to_string())).is_ok_and(|count| count > 0);
    let folder = unit.selector.as_ref().map(|selector| gctx.workspace.root.join(&*selector.folder));
    let (image, enter) = match place {
        Place::Dev => {
            // A new file shows who this process is.
            let own = tempfile::tempfile()?.metadata()?;
            let (user, gpus) = (Some((own.uid(), own.gid())), has_gpus());
            let enter = Enter { command: after(&[]), folder: folder.as_deref(), user, gpus, ..Enter::default() };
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
            let (shm, gpus) = (suite.shm.as_deref(), if suite.gpus > 0 { gpu_count()? > 0 } else { has_gpus() });
            let image = builder.runnable(&Stage::Build, Part::Whole)?;
            gctx.say(&format!("The project is built. `envgen-suite {name}` runs the suite."));
            (
                image,
                Enter { command: after(&["bash", "-ec", AS_SUITE, name]), gpus, shm, debug: true, ..Enter::default() },
            )
        }
    };
    builder.engine.enter(&Enter { image: &image, ..enter })
}
