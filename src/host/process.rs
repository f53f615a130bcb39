//! Other programs, as the log shows them.

use std::ffi::OsStr;
use std::process::Command;

use log::debug;

pub trait Logged {
    /// Logs the program and its arguments. Secrets travel in the environment and on stdin, which are left out.
    fn logged(&mut self) -> &mut Self;
}

impl Logged for Command {
    fn logged(&mut self) -> &mut Self {
        debug!("run {}", Vec::from_iter([self.get_program()].into_iter().chain(self.get_args()).map(shown)).join(" "));
        self
    }
}

/// Of a script only the first line, and a URL without its query.
fn shown(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    let ends: &[char] = if word.contains("://") { &['\n', '?'] } else { &['\n'] };
    let word = word.split_once(ends).map_or(word.to_string(), |(start, _)| format!("{start}..."));
    if word.is_empty() || word.contains(char::is_whitespace) { format!("{word:?}") } else { word }
}
