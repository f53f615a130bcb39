//! One git process that hands out a repository's objects, one at a time.

use std::io::{self, BufRead as _, BufReader, Read as _, Write as _};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use super::{cannot_run, command};
use crate::types::error::{Error, Result};

pub struct Blobs {
    git: Child,
    output: Option<BufReader<ChildStdout>>,
}

impl Blobs {
    pub fn open(repository: &Path) -> Result<Self> {
        let mut command = command(repository, &["cat-file", "--batch"]);
        let git = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut git = git.map_err(cannot_run)?;
        Ok(Self { output: git.stdout.take().map(BufReader::new), git })
    }

    /// git answers `ID blob SIZE`, the bytes and a line end, or else `ID missing`.
    pub fn read(&mut self, id: &str) -> Result<Vec<u8>> {
        let (input, output) =
            self.git.stdin.as_mut().zip(self.output.as_mut()).ok_or(io::Error::other("git has ended"))?;
        input.write_all(format!("{id}\n").as_bytes())?;
        let mut head = String::new();
        output.read_line(&mut head)?;
        let size = head.split_whitespace().nth(2).and_then(|size| size.parse().ok());
        let size =
            size.ok_or_else(|| Error::failed(format!("git does not have the object {id}")).help("fetch that commit"))?;
        let mut bytes = Vec::new();
        output.take(size).read_to_end(&mut bytes)?;
        output.skip_until(b'\n')?;
        Ok(bytes)
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        self.output = None;
        // This closes its input, at which git ends.
        let _ = self.git.wait();
    }
}
