//! Progress, errors and the log, on stderr.

use std::collections::HashMap;
use std::io::Write as _;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use log::{LevelFilter, Log, Metadata, Record};

use crate::host::cache::variable;
use crate::host::progress::{Event, StageState};
use crate::types::error::{Error, Place, masked};

/// Bars show on a terminal. A CI log gets only the lines.
pub struct Terminal {
    verbose: bool,
    multi: MultiProgress,
    bars: Mutex<HashMap<String, ProgressBar>>,
}

impl Terminal {
    pub fn new(verbose: bool) -> Self {
        Self { verbose, multi: MultiProgress::new(), bars: Mutex::default() }
    }

    /// Starts the log, if `ENVGEN_LOG` names a level.
    pub fn start_log(&self) {
        static LOGGER: OnceLock<Logger> = OnceLock::new();
        let Some(level) = variable("ENVGEN_LOG") else { return };
        let Ok(level) = level.parse::<LevelFilter>() else {
            return self.show(Event::Warning("ENVGEN_LOG is not a level, so nothing is logged: set it to `debug`"));
        };
        if log::set_logger(LOGGER.get_or_init(|| Logger { multi: self.multi.clone(), start: Instant::now() })).is_ok() {
            log::set_max_level(level);
        }
    }

    pub fn line(&self, line: &str) {
        print_above(&self.multi, line);
    }

    pub fn show(&self, event: Event<'_>) {
        match event {
            Event::Status(line) | Event::Output(line) => self.line(line),
            Event::Warning(line) => self.line(&format!("warning: {line}")),
            Event::Log(line) if self.verbose => self.line(line),
            Event::Log(_) => {}
            Event::Downloading { name, done, size } => {
                self.bar(name, "{bar:24} {bytes:>10}/{total_bytes:<10} {wide_msg}", |bar| {
                    bar.set_length(size.unwrap_or(done));
                    bar.set_position(done);
                })
            }
            Event::DownloadEnded { name } => self.clear(name),
            Event::Stage { name, state } => self.stage(name, state),
        }
    }

    fn stage(&self, stage: &str, state: StageState) {
        let name = match stage.strip_prefix("pkg-") {
            Some(package) => package,
            None if stage == "compiled" => "the project",
            None if stage == "bootstrap" => "the base",
            None if stage.starts_with("tools-") || stage.starts_with("conda-") || state == StageState::Prebuilt => {
                stage
            }
            None => return,
        };
        match state {
            StageState::Cached => self.line(&format!("    Cached {name}")),
            StageState::Prebuilt => self.line(&format!("  Prebuilt {name}")),
            StageState::Building => {
                self.line(&format!("  Building {name}"));
                self.bar(name, "{spinner} {msg} {elapsed}", |bar| bar.enable_steady_tick(Duration::from_millis(200)));
            }
            StageState::Built(time) => {
                self.clear(name);
                self.line(&format!("     Built {name} in {} s", time.as_secs()));
            }
        }
    }

    fn bar(&self, name: &str, template: &str, update: impl FnOnce(&ProgressBar)) {
        let Ok(mut bars) = self.bars.lock() else { return };
        update(bars.entry(name.to_owned()).or_insert_with(|| {
            let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            self.multi.add(ProgressBar::no_length().with_style(style).with_message(name.to_owned()))
        }));
    }

    fn clear(&self, name: &str) {
        if let Some(bar) = self.bars.lock().ok().and_then(|mut bars| bars.remove(name)) {
            bar.finish_and_clear();
        }
    }

    pub fn error(&self, error: &Error) {
        self.bars.lock().iter_mut().for_each(|bars| bars.drain().for_each(|(_, bar)| bar.finish_and_clear()));
        let report = error.report();
        let mut group = Group::with_title(Level::ERROR.primary_title(masked(&report.message)));
        group = group.elements(report.places.iter().map(snippet));
        group = group.elements(report.notes.iter().map(|note| Level::NOTE.message(printable(note))));
        group = group.elements(report.help.iter().map(|help| Level::HELP.message(printable(help))));
        let _ = writeln!(anstream::stderr(), "{}", Renderer::styled().render(&[group]));
    }
}

/// A closed stderr is no reason to stop a build.
fn print_above(bars: &MultiProgress, line: &str) {
    bars.suspend(|| drop(writeln!(std::io::stderr(), "{line}")));
}

struct Logger {
    multi: MultiProgress,
    start: Instant,
}

impl Log for Logger {
    /// Only envgen's own records, at any level: those of an HTTP or TLS crate can hold credentials.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().split("::").next() == Some(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let line = format!("[{:7.3} {}] {}", self.start.elapsed().as_secs_f64(), record.level(), record.args());
            print_above(&self.multi, &printable(&line));
        }
    }

    fn flush(&self) {}
}

/// A log's tail must not steer the terminal.
fn printable(text: &str) -> String {
    masked(&anstream::adapter::strip_str(text).to_string())
}

fn snippet(place: &Place) -> Snippet<'_, annotate_snippets::Annotation<'_>> {
    let text = masked(&place.text);
    let span = text.floor_char_boundary(place.span.start)..text.ceil_char_boundary(place.span.end);
    let label = (!place.label.is_empty()).then_some(place.label.as_str());
    Snippet::source(text).path(place.path.as_str()).annotation(AnnotationKind::Primary.span(span).label(label))
}
