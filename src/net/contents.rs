//! Tells a download from what servers send in its place: a part of it, a web page, or a Git LFS pointer.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Seek};

use zip::ZipArchive;

use super::compression::{compression_of, decoder};
use crate::manifest::spec::Format;
use crate::types::text::{decode, verbatim};

/// xz makes no dictionary over 1.5 GiB.
const MAX_XZ_MEMORY: u64 = 2 << 30;
const TAR_BLOCK: u64 = 512;
/// git-lfs takes no longer file for a pointer.
const MAX_POINTER: u64 = 1024;
const MAX_GITMODULES: u64 = 1 << 20;

pub fn is_html(file: &mut (impl Read + Seek)) -> io::Result<bool> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(4096).read_to_end(&mut start)?;
    let start = decode(&start).to_lowercase();
    // An XML declaration or comments can come first.
    let mut rest = start.trim_start();
    while let Some((_, after)) =
        [("<?", "?>"), ("<!--", "-->")].iter().find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close))
    {
        rest = after.trim_start();
    }
    Ok(rest.starts_with("<!doctype html") || rest.starts_with("<html"))
}

pub fn is_lfs_pointer(file: impl Read) -> io::Result<bool> {
    let mut text = Vec::new();
    let is_short = (file.take(MAX_POINTER).read_to_end(&mut text)? as u64) < MAX_POINTER;
    Ok(is_short
        && text.starts_with(b"version https://git-lfs.github.com/spec/")
        && memchr::memmem::find(&text, b"\noid sha256:").is_some())
}

/// An archive is read to its end, so this fails unless it is whole and has a file.
pub fn read_archive(mut archive: impl Read + Seek, format: Format) -> io::Result<Contents> {
    archive.rewind()?;
    let (archive, mut contents) = (BufReader::new(archive), Contents::default());
    match format {
        Format::Zip | Format::Conda => contents.read_zip(archive, format)?,
        Format::Deb => contents.read_deb(archive)?,
        _ => contents.read_tar(archive, format)?,
    }
    if contents.entries == 0 {
        return Err(io::Error::other("it has nothing to unpack"));
    }
    Ok(contents)
}

/// Fails if a plain file is named as a compressed one, and cannot be read to its end.
pub fn check_compressed(mut file: impl Read + Seek, name: &str) -> io::Result<()> {
    let Some(format) = compression_of(name) else { return Ok(()) };
    file.rewind()?;
    drain(decoder(BufReader::new(file), format, MAX_XZ_MEMORY)?).map(drop)
}

/// What a build would unpack.
#[derive(Default)]
pub struct Contents {
    entries: usize,
    /// The paths of its Git LFS pointers.
    pub pointers: Vec<String>,
    /// The folders that have something in them.
    folders: BTreeSet<String>,
    /// What the `.gitmodules` at its top names: the folder of that file, and a path in it.
    submodules: Vec<(String, String)>,
}

impl Contents {
    /// `git archive` leaves them out, and so do the archives that GitHub makes.
    pub fn empty_submodules(&self) -> Vec<String> {
        let is_empty = |(top, path): &(String, String)| !self.folders.contains(&format!("{top}{path}"));
        self.submodules.iter().filter(|submodule| is_empty(submodule)).map(|(_, path)| path.clone()).collect()
    }

    fn add(&mut self, path: &[u8], mut file: impl Read) -> io::Result<()> {
        self.entries += 1;
        let path = verbatim(path);
        let path = path.trim_start_matches("./").trim_end_matches('/');
        for (end, _) in path.rmatch_indices('/') {
            if !self.folders.insert(path[..end].to_owned()) {
                break;
            }
        }
        if let Some(top) = path.strip_suffix(".gitmodules").filter(|top| top.matches('/').count() <= 1) {
            let mut text = Vec::new();
            file.by_ref().take(MAX_GITMODULES).read_to_end(&mut text)?;
            for (key, value) in decode(&text).lines().filter_map(|line| line.split_once('=')) {
                if key.trim() == "path" {
                    self.submodules.push((top.to_owned(), value.trim().trim_matches(['"', '/']).to_owned()));
                }
            }
        } else if is_lfs_pointer(&mut file)? {
            self.pointers.push(path.to_owned());
        }
        drain(file).map(drop)
    }

    fn read_tar(&mut self, archive: impl BufRead, format: Format) -> io::Result<()> {
        let mut archive = tar::Archive::new(decoder(archive, format, MAX_XZ_MEMORY)?);
        for entry in archive.entries()? {
            let entry = entry.map_err(unreadable)?;
            let path = entry.path_bytes().into_owned();
            self.add(&path, entry)?;
        }
        // A compressed stream ends in its checksum. A plain one has only two empty blocks, of which one is read by now.
        if drain(archive.into_inner())? < TAR_BLOCK && format == Format::Tar {
            return Err(io::Error::other("its end is missing"));
        }
        Ok(())
    }

    /// A `.conda` file is a zip archive that has its files in `pkg-*.tar.zst`.
    fn read_zip(&mut self, archive: impl Read + Seek, format: Format) -> io::Result<()> {
        let mut archive = ZipArchive::new(archive)?;
        // What was found is then another archive, inside one that is cut short.
        if archive.offset() > 0 {
            return Err(io::Error::other("its end is missing"));
        }
        for index in 0..archive.len() {
            let mut file = archive.by_index(index)?;
            let path = file.name_raw().to_owned();
            if format == Format::Zip {
                self.add(&path, &mut file)?;
            } else if path.starts_with(b"pkg-") && path.ends_with(b".tar.zst") {
                self.read_tar(BufReader::new(&mut file), Format::TarZst)?;
            }
            drain(file)?;
        }
        Ok(())
    }

    /// `data.tar` is the last member that dpkg needs.
    fn read_deb(&mut self, archive: impl Read) -> io::Result<()> {
        let mut archive = ar::Archive::new(archive);
        while let Some(member) = archive.next_entry() {
            let member = member?;
            let name = verbatim(member.header().identifier());
            if name.starts_with("data.tar")
                && let Some(format) = Format::of_archive(&name)
            {
                return self.read_tar(BufReader::new(member), format);
            }
        }
        Ok(())
    }
}

/// The tar crate quotes the bytes that it could not read, which are no text.
fn unreadable(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::Other { io::Error::other("it is cut short, or is no tar file") } else { error }
}

fn drain(mut reader: impl Read) -> io::Result<u64> {
    io::copy(&mut reader, &mut io::sink())
}
