//! The one error type: what went wrong, where, and what to do about it.

use std::fmt;
use std::io;
use std::ops::Range;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error(Box<Report>);

#[derive(Clone, Debug)]
pub struct Report {
    pub status: Status,
    pub message: String,
    pub places: Vec<Place>,
    pub notes: Vec<String>,
    pub help: Option<String>,
}

/// The process's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The request was understood, and the answer is no.
    Failed = 1,
    /// Bad usage, or an invalid file.
    Invalid = 2,
}

/// A piece of a file that an error points at.
#[derive(Clone, Debug)]
pub struct Place {
    pub path: String,
    pub text: Arc<str>,
    pub span: Range<usize>,
    pub label: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path, self.text[..self.span.start].matches('\n').count() + 1)
    }
}

impl Error {
    fn new(status: Status, message: String) -> Self {
        Self(Box::new(Report { status, message, places: Vec::new(), notes: Vec::new(), help: None }))
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Status::Failed, message.into())
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Status::Invalid, message.into())
    }

    pub fn reword(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    pub fn at(mut self, place: Place) -> Self {
        self.0.places.push(place);
        self
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        self.notes([note.into()])
    }

    pub fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.0.notes.extend(notes);
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Helps with a misspelt word: names the nearest known one, or else lists them.
    pub fn suggest<T: AsRef<str>>(self, word: &str, known: impl IntoIterator<Item = T>) -> Self {
        let known: Vec<String> = known.into_iter().map(|item| item.as_ref().to_owned()).collect();
        match nearest(word, &known) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None if known.is_empty() => self.help("there are none to choose from"),
            None => self.help(format!("choose from {}", list(&known))),
        }
    }

    pub fn report(&self) -> &Report {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl From<io::Error> for Error {
    /// `fs_err` has already put the operation and the path into the message.
    fn from(error: io::Error) -> Self {
        let failed = Self::failed(error.to_string());
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                failed.help("make room, as with `envgen cache prune` and the engine's own `prune`, and run this again")
            }
            io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::PermissionDenied => {
                failed.help("make it writable or readable; ENVGEN_CACHE_DIR puts the cache elsewhere")
            }
            _ => failed,
        }
    }
}

fn nearest<'a>(word: &str, known: &'a [String]) -> Option<&'a String> {
    let word = word.to_lowercase();
    let scored = known.iter().map(|item| (strsim::jaro_winkler(&word, &item.to_lowercase()), item));
    scored.filter(|(score, _)| *score >= 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, item)| item)
}

/// Joins items with commas, cutting a long list short.
pub fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 20;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Stars out what stands before the `@` of each web address. Every other byte keeps its place.
pub fn masked(text: &str) -> String {
    let mut masked = text.to_owned();
    for (at, scheme) in text.match_indices("http://").chain(text.match_indices("https://")) {
        let (start, rest) = (at + scheme.len(), &text[at + scheme.len()..]);
        let address = rest.split(|c: char| c.is_whitespace() || "'\"".contains(c)).next().unwrap_or_default();
        // A password can hold a raw slash, and then reaches past what looks like the host.
        let may_log_in = address.split('/').next().is_some_and(|host| host.contains([':', '@']));
        if may_log_in && let Some(length) = address.rfind('@') {
            masked.replace_range(start..start + length, &"*".repeat(length));
        }
    }
    masked
}
