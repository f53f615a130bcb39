//! Finds the digest of a file that has none yet.

use std::io::Seek as _;

use fs_err as fs;

use super::contents::{Contents, check_compressed, is_html, is_lfs_pointer, read_archive};
use super::http::Failure;
use super::{Attempts, Fetcher, Place};
use crate::manifest::spec::Format;
use crate::resolve::Pin;
use crate::types::digest::to_label;
use crate::types::error::{Error, Result, list};
use crate::types::location::Location;

impl Fetcher<'_> {
    /// Only the first location is asked: were another to stand in for it, the pin would depend on the network.
    /// The others can still tell what kind of file it is.
    pub fn pin(&self, locations: &[Location]) -> Result<Pin> {
        let names: Vec<String> = locations.iter().map(Location::file_name).collect();
        let name = names.iter().find(|name| Format::of_archive(name).is_some()).or(names.first());
        let (name, first) = (name.map_or("", String::as_str), locations.get(..1).unwrap_or_default());
        let download = |place: Place<'_>| {
            let sha256 = self.copy(name, place, None)?;
            let contents = check(name, fs::File::open(self.cache.file(&sha256))?)?;
            Ok(Pin { sha256, empty_submodules: contents.empty_submodules() })
        };
        let mut attempts = Attempts::default();
        if let Some(pin) = self.try_each(first, None, &mut attempts, download)? {
            return Ok(pin);
        }
        let help = match first.iter().find_map(Location::registry) {
            _ if self.http.offline => "run this once without --offline".to_owned(),
            _ if let Some(help) = attempts.help => help.to_owned(),
            Some(registry) => format!("check the network, or name another mirror in {}", registry.variable()),
            None if locations.len() > 1 => "put a URL that works first".to_owned(),
            None => "check the URL and the network".to_owned(),
        };
        if locations.len() > 1 {
            attempts.notes.push("a pin comes from the first URL alone".to_owned());
        }
        Err(Error::failed(format!("{name} cannot be downloaded and pinned"))
            .notes(attempts.notes)
            .help(format!("{help}; if you know the file to be right, declare its `sha256`")))
    }
}

/// No digest vouches for the file, so it must at least be what its name says.
fn check(name: &str, mut file: fs::File) -> Result<Contents, Failure> {
    if file.metadata()?.len() == 0 {
        return Err(Failure::Final("it is empty".into()));
    }
    let is_named_html = [".html", ".htm"].iter().any(|ending| name.to_lowercase().ends_with(ending));
    if !is_named_html && is_html(&mut file)? {
        return Err(Failure::Final("it is a web page, perhaps for logging in, and not the file".into()));
    }
    file.rewind()?;
    if is_lfs_pointer(&mut file)? {
        return Err(Failure::Final("it is a Git LFS pointer, and not the file".into()));
    }
    let Some(format) = Format::of_archive(name) else {
        return check_compressed(file, name)
            .map(|()| Contents::default())
            .map_err(|error| Failure::Final(format!("it is not a whole compressed file: {error}")));
    };
    match read_archive(file, format) {
        Ok(contents) if contents.pointers.is_empty() => Ok(contents),
        Ok(contents) => Err(Failure::Final(format!("it has only Git LFS pointers for {}", list(contents.pointers)))),
        Err(error) => Err(Failure::Final(format!("it is not a whole {} archive: {error}", to_label(format)))),
    }
}
