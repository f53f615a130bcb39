//! Tells whether a built project has the device code that its image asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fs_err as fs;
use walkdir::WalkDir;

use super::built::Built;
use crate::build::GlobalContext;
use crate::build::engine::{Run, Step};
use crate::build::incremental::Incremental;
use crate::build::unit::BuildUnit;
use crate::derivation::Stage;
use crate::ecosystem::elf::{self, DeviceCode};
use crate::inspect::device_code;
use crate::types::error::Result;

/// A build is looked into once, and a kept one whenever it is configured anew.
pub fn check(gctx: &GlobalContext<'_>, unit: &BuildUnit<'_>, built: &mut Built<'_>) -> Result<()> {
    let environment = unit.variant.environment;
    if environment.project.is_none() || environment.gpu_architectures.is_empty() {
        return Ok(());
    }
    let key = format!(
        "device code of {}",
        built.kept.as_ref().map_or(unit.key(&Stage::Compiled), Incremental::configuration)
    );
    let warning = match gctx.cache.recall("images", &key) {
        Some(warning) => warning,
        None => {
            let (scratch, command) =
                (gctx.cache.scratch()?, ["bash", "-c", include_str!("device_code.sh")].map(str::to_owned));
            let run = Run { command: &command, outputs: Some(scratch.path()), ..Run::default() };
            let mut is_read = false;
            built.run(vec![run], |_, step| {
                is_read = matches!(step, Step::Ended(Some(0)));
                Ok(())
            })?;
            if !is_read {
                gctx.warn("the project's device code could not be read");
                return Ok(());
            }
            let warning =
                device_code::warning(&read(scratch.path())?, &environment.gpu_architectures).unwrap_or_default();
            gctx.cache.keep("images", &key, &warning)?;
            warning
        }
    };
    if !warning.is_empty() {
        gctx.warn(&warning);
    }
    Ok(())
}

fn read(folder: &Path) -> Result<BTreeMap<String, BTreeSet<DeviceCode>>> {
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let (bytes, path) = (fs::read(entry.path())?, entry.path().strip_prefix(folder).unwrap_or(entry.path()));
        if !bytes.is_empty() {
            files.insert(format!("/{}", path.display()), elf::device_code(&bytes));
        }
    }
    Ok(files)
}
