//! Keeps the images that a pipeline's suites run in from piling up on a runner.

use std::io::{self, Write as _};
use std::path::Path;

use fs_err as fs;
use log::debug;

use super::GlobalContext;
use super::engine::Engine;
use super::unit::BuildUnit;
use crate::derivation::Stage;
use crate::host::file_lock::{Access, claim};
use crate::types::error::Result;

/// While it lives, no other job on this machine removes the image.
///
/// It is a locked file with the name of that image's tag. Variants can have one image, so it says which took it last.
pub struct Lease<'a> {
    unit: &'a BuildUnit<'a>,
    file: fs::File,
}

impl<'a> Lease<'a> {
    pub fn take(gctx: &GlobalContext<'_>, unit: &'a BuildUnit<'a>) -> Result<Self> {
        let folder = gctx.cache.folder("leases")?.join(&*unit.image.name);
        fs::create_dir_all(&folder)?;
        let (path, create) = (folder.join(unit.cache_tag(&Stage::Build).tag), |path: &Path| fs::File::create(path));
        let mut file = claim(&path, Access::Shared, create, "another job to remove an image", gctx.progress)?;
        file.write_all(unit.id().as_bytes())?;
        Ok(Self { unit, file })
    }

    /// Removes the variant's other images that no job is using. This one stays, since the next will have most of its layers.
    pub fn remove_others(self, engine: Engine) -> Result<()> {
        for entry in fs::read_dir(self.file.path().with_file_name(""))? {
            let entry = entry?;
            if let Ok(file) = fs::File::open(entry.path())
                && file.try_lock().is_ok()
                && io::read_to_string(&file)? == self.unit.id()
            {
                // It may be gone already.
                if let Err(error) = engine.untag(&self.unit.local_tag(&entry.file_name().to_string_lossy())) {
                    debug!("{error}");
                }
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}
