//! Answers what `scripts/incremental/kept.sh` asks of this machine.

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::PROJECT;
use super::folder::{Folder, Wanted};
use crate::host::progress::{Event, Progress};
use crate::host::tree;
use crate::manifest::selector::{Selector, SuitePaths};
use crate::types::digest::Digest;
use crate::types::error::{Result, list};

pub struct Host<'a> {
    pub folder: Folder,
    pub key: Digest,
    pub root: PathBuf,
    pub selector: Option<&'a Selector>,
    pub suite_paths: SuitePaths,
    pub is_prepared: bool,
    /// Whether the next build starts from nothing.
    pub afresh: bool,
    pub progress: Progress<'a>,
}

impl Host<'_> {
    pub fn wanting<'a>(&'a mut self, files: &'a tree::Files) -> (Wanted<'a>, &'a mut Folder) {
        let Self { key, root, suite_paths, is_prepared, folder, .. } = self;
        (Wanted { key: *key, root, files, suite_paths, is_prepared: *is_prepared }, folder)
    }

    /// Files carry the questions and the answers, since not every engine lets a socket or a pipe into a container.
    pub fn serve(&mut self, requests: &Path) -> io::Result<()> {
        let question = requests.join("question");
        let Some(line) = std::fs::read_to_string(&question).ok().filter(|line| line.ends_with('\n')) else {
            return Ok(());
        };
        fs::remove_file(question)?;
        let words: Vec<&str> = line.split_whitespace().collect();
        let Some((id, words)) = words.split_first().filter(|(id, _)| !id.contains('/')) else { return Ok(()) };
        let answer = self.answer(words).unwrap_or_else(|error| {
            (self.progress)(Event::Warning(&error.to_string()));
            "error"
        });
        let mut file = tempfile::NamedTempFile::new_in(requests)?;
        writeln!(file, "{answer}")?;
        Ok(file.persist(requests.join(id)).map(drop)?)
    }

    fn answer(&mut self, words: &[&str]) -> Result<&'static str> {
        match words {
            ["sync", profile, rest @ ..] => return self.sync(*profile == "debug", rest == ["always"]),
            ["prepared"] => self.folder.prepared()?,
            ["ended", status] => self.folder.ended(*status == "0")?,
            ["enter"] if std::mem::take(&mut self.afresh) => self.folder.clear()?,
            ["enter"] => self.folder.enter()?,
            ["begin"] => self.folder.begin_suite()?,
            ["tidy"] => return Ok(if self.folder.tidy()? { "stale" } else { "fresh" }),
            _ => return Ok("error"),
        }
        Ok("done")
    }

    fn sync(&mut self, is_debug: bool, always: bool) -> Result<&'static str> {
        let files = self.selector.map(|selector| tree::read(&self.root, selector)).transpose()?.unwrap_or_default();
        let (afresh, progress) = (std::mem::take(&mut self.afresh), self.progress);
        let (wanted, folder) = self.wanting(&files);
        let (is_stale, rescued) = folder.sync(&wanted, is_debug, always, afresh)?;
        if !rescued.is_empty() {
            progress(Event::Warning(&format!(
                "a clean build would not have what was written to {}, so that is undone. It is saved in {}. In a shell, edit in {PROJECT}",
                list(&rescued),
                folder.path.join("edited").display()
            )));
        }
        Ok(if is_stale { "stale" } else { "fresh" })
    }
}
