//! The files in an image's layers.

use std::io::{self, Read, Seek, Write};

use crate::types::text::verbatim;

pub struct Entry<'a> {
    /// Absolute.
    pub path: String,
    pub header: &'a tar::Header,
    /// Where a link, hard or symbolic, leads.
    pub target: Option<String>,
    pub content: &'a mut dyn Read,
}

impl Entry<'_> {
    pub fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.content.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// If this is a whiteout: the file that it deletes, or with a final slash the folder that it empties.
    pub fn deletes(&self) -> Option<String> {
        let (folder, name) = self.path.rsplit_once('/')?;
        Some(format!("{folder}/{}", name.strip_prefix(".wh.")?.trim_start_matches(".wh..opq")))
    }
}

pub fn absolute(path: &str) -> String {
    format!("/{}", path.trim_start_matches("./").trim_matches('/'))
}

pub fn decompressed<'a>(file: impl Read + 'a, media_type: &str) -> io::Result<Box<dyn Read + 'a>> {
    let file = io::BufReader::new(file);
    Ok(match media_type {
        kind if kind.ends_with("zstd") => Box::new(zstd::Decoder::with_buffer(file)?),
        kind if kind.ends_with("gzip") => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        _ => Box::new(file),
    })
}

/// Calls `each` for every entry of a layer.
pub fn walk_layer(
    file: impl Read,
    media_type: &str,
    mut each: impl FnMut(Entry<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut archive = tar::Archive::new(decompressed(file, media_type)?);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = absolute(&verbatim(&entry.path_bytes()));
        let target = entry.link_name_bytes().map(|bytes| verbatim(&bytes).into_owned());
        each(Entry { path, header: &entry.header().clone(), target, content: &mut entry })?;
    }
    Ok(())
}

/// Copies an uncompressed layer. Whatever is newer than `epoch` gets that time, and nothing else changes.
pub fn clamp_times(mut layer: impl Read + Seek, epoch: u64, mut out: impl Write) -> io::Result<()> {
    let mut newer = Vec::new();
    for entry in tar::Archive::new(&mut layer).entries_with_seek()? {
        let entry = entry?;
        if entry.header().mtime()? > epoch {
            newer.push(entry.raw_header_position());
        }
    }
    layer.rewind()?;
    let (mut header, mut copied) = (tar::Header::new_old(), 0);
    for position in newer {
        io::copy(&mut layer.by_ref().take(position - copied), &mut out)?;
        layer.read_exact(header.as_mut_bytes())?;
        header.set_mtime(epoch);
        header.set_cksum();
        // As the engines spell it. Else a folder that had this time already, from a pulled layer, would give other bytes.
        let checksum = format!("{:06o}\0 ", header.cksum()?);
        header.as_old_mut().cksum.copy_from_slice(checksum.as_bytes());
        out.write_all(header.as_bytes())?;
        copied = position + header.as_bytes().len() as u64;
    }
    io::copy(&mut layer, &mut out).map(drop)
}
