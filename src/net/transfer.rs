//! Streams one address into the cache, hashing as it goes, and resuming where an earlier try ended.

use std::io::{self, Read as _, Seek as _, Write as _};
use std::path::Path;

use fs_err as fs;
use reqwest::StatusCode;
use reqwest::header::TRANSFER_ENCODING;

use super::Fetcher;
use super::contents::is_html;
use super::http::{Address, Failure, header, retrying};
use crate::host::file_lock::{self, Access};
use crate::host::progress::Event;
use crate::manifest::spec::Format;
use crate::types::digest::{Digest, Hasher};

/// How often a download may run out of retries and go on, as long as it keeps growing.
const MAX_RESUMES: usize = 32;

/// A server that never stops would otherwise fill the disk.
const MAX_DOWNLOAD: u64 = 64 << 30;

impl Fetcher<'_> {
    pub fn transfer(&self, name: &str, address: &Address, expected: Option<Digest>) -> Result<Digest, Failure> {
        let id = expected.unwrap_or_else(|| Digest::of(address.url.as_str()));
        let path = self.cache.partial().map_err(Failure::Local)?.join(id.to_string());
        let open = |path: &Path| fs::OpenOptions::new().read(true).append(true).create(true).open(path);
        let mut file =
            file_lock::claim(&path, Access::Exclusive, open, &format!("another download of {name}"), self.progress)?;
        let result = self.complete(name, address, expected, &mut file);
        (self.progress)(Event::DownloadEnded { name });
        match &result {
            Ok(digest) => self.cache.adopt(&file, digest).map_err(Failure::Local)?,
            Err(_) if expected.is_none() || file.metadata()?.len() == 0 => fs::remove_file(file.path())?,
            Err(_) => {}
        }
        result
    }

    fn complete(
        &self,
        name: &str,
        address: &Address,
        expected: Option<Digest>,
        file: &mut fs::File,
    ) -> Result<Digest, Failure> {
        let path = file.path().to_owned();
        let is_archive = Format::of_archive(name).is_some();
        let is_checked = expected.is_some() || is_archive;
        let mut attempt = || {
            // Without a digest, nothing would show that two halves belong together.
            if expected.is_none() {
                file.set_len(0)?;
            }
            let resumed = file.metadata()?.len() > 0;
            let found = self.append(name, address, is_checked, file)?;
            match expected {
                _ if expected != Some(found) && is_archive && is_html(file)? => {
                    file.set_len(0)?;
                    Err(Failure::Final("it is a web page, perhaps for logging in, and not an archive".into()))
                }
                Some(expected) if found != expected => {
                    file.set_len(0)?;
                    Err(if resumed {
                        Failure::Transient("the resumed file is damaged".into())
                    } else {
                        Failure::Mismatch(found)
                    })
                }
                _ => Ok(found),
            }
        };
        let length = || expected.and_then(|_| fs::metadata(&path).ok()).map_or(0, |metadata| metadata.len());
        for _ in 0..MAX_RESUMES {
            let before = length();
            match retrying(&mut attempt) {
                Err(failure) if failure.is_transient() && length() > before => {}
                done => return done,
            }
        }
        retrying(attempt)
    }

    /// Returns the digest of the whole file. `is_checked` says that a digest or a format will show if it was cut short.
    fn append(&self, name: &str, address: &Address, is_checked: bool, file: &mut fs::File) -> Result<Digest, Failure> {
        let mut response = self.http.get(address, file.metadata()?.len())?;
        let is_chunked =
            header(&response, TRANSFER_ENCODING).is_some_and(|coding| coding.to_lowercase().ends_with("chunked"));
        if !is_checked && !is_chunked && response.content_length().is_none() {
            return Err(Failure::Final(
                "the server does not say how long it is, so a part would pass for the whole".into(),
            ));
        }
        let resumes = matches!(response.status(), StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE);
        // Only a file that has bytes is cut: after any cut, ext4 writes the file to the disk at once.
        if !resumes && file.metadata()?.len() > 0 {
            file.set_len(0)?;
        }
        let mut hasher = Hasher::default();
        file.rewind()?;
        let mut done = io::copy(file, &mut hasher)?;
        if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok(hasher.finish());
        }
        let size = response.content_length().map(|rest| done.saturating_add(rest));
        let mut buffer = vec![0; 256 << 10];
        loop {
            if done.max(size.unwrap_or_default()) > MAX_DOWNLOAD {
                file.set_len(0)?;
                return Err(Failure::Final(format!("it is larger than {} GiB", MAX_DOWNLOAD >> 30)));
            }
            (self.progress)(Event::Downloading { name, done, size });
            let count = response.read(&mut buffer).map_err(|error| Failure::transient(&error))?;
            if count == 0 {
                return Ok(hasher.finish());
            }
            file.write_all(&buffer[..count])?;
            hasher.write_all(&buffer[..count])?;
            done += count as u64;
        }
    }
}
