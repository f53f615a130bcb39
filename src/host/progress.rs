//! What long operations tell the user while they run.

use std::time::Duration;

pub type Progress<'a> = &'a (dyn Fn(Event<'_>) + Sync);

pub enum Event<'a> {
    Status(&'a str),
    Warning(&'a str),
    /// `done` counts from the start of the file, even when a download resumes.
    Downloading {
        name: &'a str,
        done: u64,
        size: Option<u64>,
    },
    DownloadEnded {
        name: &'a str,
    },
    Stage {
        name: &'a str,
        state: StageState,
    },
    /// A line from the engine's log.
    Log(&'a str),
    /// A line from a suite.
    Output(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StageState {
    Cached,
    /// Taken from a registry, or from an earlier CI job.
    Prebuilt,
    Building,
    Built(Duration),
}
