//! Takes single files out of pinned `.deb` files.

use std::io::{self, Read};

use fs_err as fs;

use super::Fetcher;
use super::decompress;
use crate::ecosystem::deb::source_in;
use crate::lockfile::Download;
use crate::render::dockerfile::busybox_file;
use crate::types::error::{Error, Result, list};
use crate::types::text::verbatim;

/// busybox has 2 MB.
const MAX_FILE: u64 = 64 << 20;

impl Fetcher<'_> {
    /// What a `.deb` says of its source package.
    pub fn source_package(&self, deb: Download) -> Result<Option<String>> {
        let file = self.cache.file(&deb.sha256);
        self.fetch_all(&[deb], false)?;
        Ok(source_in(&member(fs::File::open(file)?, "control", "control")?)?)
    }

    /// Takes busybox out of `busybox-static`, so that `envgen build` needs no container registry.
    ///
    /// The `.deb` file must be in the cache. With `thorough`, an earlier copy is not trusted.
    pub fn extract_seed(&self, deb: &Download, thorough: bool) -> Result<()> {
        let name = busybox_file(&deb.sha256);
        if self.cache.has_derived(&name) && !thorough {
            return Ok(());
        }
        let program = member(fs::File::open(self.cache.file(&deb.sha256))?, "data", "bin/busybox");
        let program =
            program.map_err(|error| Error::failed(format!("{} cannot be unpacked: {error}", list(&deb.locations))))?;
        if fs::read(self.cache.files().join(&name)).ok().as_ref() != Some(&program) {
            self.cache.put_derived(&name, &program)?;
        }
        Ok(())
    }
}

/// The first file whose path ends like this, in the `data` or the `control` of a `.deb`.
fn member(deb: impl Read, archive: &str, path: &str) -> io::Result<Vec<u8>> {
    let mut members = ar::Archive::new(deb);
    while let Some(member) = members.next_entry() {
        let member = member?;
        let name = verbatim(member.header().identifier()).into_owned();
        if !name.starts_with(&format!("{archive}.tar")) {
            continue;
        }
        for entry in tar::Archive::new(decompress(&name, member)?).entries()? {
            let entry = entry?;
            if entry.path()?.ends_with(path) {
                let mut bytes = Vec::new();
                entry.take(MAX_FILE).read_to_end(&mut bytes)?;
                return Ok(bytes);
            }
        }
    }
    Err(io::Error::other(format!("it has no {path}")))
}
