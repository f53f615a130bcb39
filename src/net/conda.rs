//! Reads conda-forge's index through the cache.
//!
//! The channel serves one compressed document for each folder. That is rewritten once, as a line for each file and a table
//! of where each name's lines are. A solve then reads only the names that it needs, however large the index is.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, BufReader, BufWriter, Write as _};
use std::ops::Range;

use fs_err as fs;
use fs_err::os::unix::fs::FileExt as _;
use serde::{Deserialize, Serialize};

use super::http::Failure;
use super::{Fetcher, decompress};
use crate::ecosystem::conda::{CONDA, Record, read_repodata};
use crate::host::progress::Event;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::location::Registry;
use crate::types::platform::Platform;

/// A mirror may have only the last.
const DOCUMENTS: [&str; 2] = ["repodata.json.zst", "repodata.json"];

/// The cache's note on one folder of one mirror.
#[derive(Serialize, Deserialize)]
struct Note {
    /// What the server has called this state of the document, if it does.
    validator: Option<String>,
    document: Digest,
    lines: Digest,
    names: BTreeMap<String, Vec<Range<u64>>>,
}

/// Each folder is asked for once in a run, and only if something has to be solved.
pub struct Channel<'a> {
    fetcher: &'a Fetcher<'a>,
    folders: BTreeMap<&'static str, (Note, fs::File)>,
}

impl<'a> Channel<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>) -> Self {
        Self { fetcher, folders: BTreeMap::new() }
    }

    pub fn records(&mut self, platform: Platform, name: &str) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for subdir in [&CONDA.platforms[&platform].subdir, "noarch"] {
            let (note, file) = match self.folders.entry(subdir) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(open(self.fetcher, subdir)?),
            };
            for range in note.names.get(name).into_iter().flatten() {
                let mut bytes = vec![0; range.clone().count()];
                file.read_exact_at(&mut bytes, range.start)?;
                for record in serde_json::Deserializer::from_slice(&bytes).into_iter() {
                    records.push(record.map_err(io::Error::from)?);
                }
            }
        }
        Ok(records)
    }
}

fn open(fetcher: &Fetcher<'_>, subdir: &str) -> Result<(Note, fs::File)> {
    let (cache, mirror) = (fetcher.cache, fetcher.mirrors.get(Registry::CondaForge));
    let key = format!("conda 1 {} {subdir}", mirror.map_or("", |url| url.as_str()));
    let old = cache.recall("indexes", &key).and_then(|text| serde_json::from_str::<Note>(&text).ok());
    let note = match old.filter(|note| cache.has(&note.lines, false).unwrap_or(false)) {
        Some(note) if fetcher.http.offline => note,
        old => {
            let note = refresh(fetcher, subdir, old).map_err(|failure| {
                let help = match failure.help() {
                    _ if fetcher.http.offline => "run this once without --offline".to_owned(),
                    Some(help) => help.to_owned(),
                    None => format!("check the network, or name another mirror in {}", Registry::CondaForge.variable()),
                };
                failure.into_error(|why| {
                    Error::failed(format!("conda-forge's index of {subdir} cannot be read")).note(why).help(help)
                })
            })?;
            cache.keep("indexes", &key, &serde_json::to_string(&note).map_err(io::Error::from)?)?;
            note
        }
    };
    let file = fs::File::open(cache.file(&note.lines))?;
    Ok((note, file))
}

fn refresh(fetcher: &Fetcher<'_>, subdir: &str, old: Option<Note>) -> Result<Note, Failure> {
    let ask = |name: &'static str| {
        let address = fetcher.on_mirror(Registry::CondaForge, &format!("{subdir}/{name}"))?;
        Ok::<_, Failure>((name, fetcher.http.probe(&address)?, address))
    };
    let (name, validator, address) = match ask(DOCUMENTS[0]) {
        Err(failure) if failure.is_missing() => ask(DOCUMENTS[1]),
        found => found,
    }?;
    let old = match old {
        Some(old) if validator.is_some() && old.validator == validator => return Ok(old),
        old => old,
    };

    (fetcher.progress)(Event::Status(&format!("Reading conda-forge's index of {subdir}")));
    let document = fetcher.transfer(name, &address, None)?;
    let old = match old {
        Some(old) if old.document == document => return Ok(Note { validator, ..old }),
        old => old,
    };
    let note = Note { validator, ..rewrite(fetcher, subdir, name, document)? };
    // The index changes every hour, and its old states are of no use.
    for outdated in old.into_iter().flat_map(|old| [old.document, old.lines]).filter(|old| *old != note.lines) {
        let _ = fs::remove_file(fetcher.cache.file(&outdated));
    }
    Ok(note)
}

fn rewrite(fetcher: &Fetcher<'_>, subdir: &str, name: &str, document: Digest) -> Result<Note, Failure> {
    let scratch = fetcher.cache.scratch().map_err(Failure::Local)?;
    let file = fs::File::create(scratch.path().join("lines"))?;
    let (mut writer, mut names, mut end) = (BufWriter::new(&file), BTreeMap::<_, Vec<Range<u64>>>::new(), 0);
    let json = BufReader::new(decompress(name, fs::File::open(fetcher.cache.file(&document))?)?);
    let read = read_repodata(json, subdir, &mut |record| {
        let line = serde_json::to_string(&record)? + "\n";
        let (start, ranges) = (end, names.entry(record.package.name).or_default());
        end += line.len() as u64;
        match ranges.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ => ranges.push(start..end),
        }
        writer.write_all(line.as_bytes())
    });
    read.map_err(|error| Failure::Final(format!("{name}: {error}")))?;
    writer.flush()?;
    let lines = Digest::of_reader(fs::File::open(file.path())?)?;
    fetcher.cache.adopt(&file, &lines).map_err(Failure::Local)?;
    Ok(Note { validator: None, document, lines, names })
}
