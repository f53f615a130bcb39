//! Follows an engine's log, to tell which stage is building or cached, and which one failed.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::Engine;
use crate::host::progress::{Event, Progress, StageState};
use crate::types::error::Error;

const TAIL: usize = 30;

/// The lines that are searched for what is missing.
const SEARCHED: usize = 2000;

/// The lines that are shown of an error that came before the tail.
const CONTEXT: usize = 6;

/// What is shown of a log. CMake and a parallel `make` go on for long after the error.
#[derive(Default)]
struct Tail {
    last: VecDeque<String>,
    first_error: Vec<String>,
    /// What has come before `last`.
    earlier: VecDeque<String>,
}

/// A stage whose step has failed.
pub struct Failure<'a> {
    pub stage: &'a str,
    /// The end of what that step has printed.
    pub log: &'a str,
}

impl Tail {
    fn push(&mut self, line: &str) {
        self.last.push_back(line.chars().take(400).collect());
        let is_error =
            |line: &str| ["error: ", "CMake Error", "undefined reference"].iter().any(|mark| line.contains(mark));
        if self.last.len() > TAIL
            && let Some(old) = self.last.pop_front()
        {
            if self.first_error.len() < CONTEXT && (!self.first_error.is_empty() || is_error(&old)) {
                self.first_error.push(old.clone());
            }
            self.earlier.push_back(old);
            self.earlier.drain(..self.earlier.len().saturating_sub(SEARCHED));
        }
    }

    fn notes(self) -> impl Iterator<Item = String> {
        let first =
            (!self.first_error.is_empty()).then(|| format!("its first error is:\n{}", self.first_error.join("\n")));
        let last = match Vec::from(self.last).join("\n") {
            lines if lines.is_empty() => "it printed nothing".to_owned(),
            lines => format!("its log ends with:\n{lines}"),
        };
        first.into_iter().chain([last])
    }
}

/// One `RUN`.
struct Step {
    stage: String,
    started: Option<Instant>,
    /// For its turn, by BuildKit's clock.
    waited: Option<Duration>,
    tail: Tail,
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

/// buildah runs one step at a time. But a step that it has announced may wait for another stage, and then goes on
/// without a word.
#[derive(Default)]
struct Buildah {
    /// By their numbers.
    stages: HashMap<String, String>,
    /// The stages whose `RUN` may not have ended, in the order of their announcements.
    announced: Vec<String>,
    /// The one of them that is printing.
    running: Option<String>,
    /// How many announced steps, of any kind, have not ended.
    open: usize,
}

/// What the script of a stage prints first, where that tells it from all others.
fn greeting(stage: &str) -> Option<String> {
    match stage.strip_prefix("pkg-") {
        Some(package) => Some(format!("envgen: building {package} ")),
        None => (stage == "compiled").then(|| "envgen: project compile".to_owned()),
    }
}

impl Buildah {
    /// The stage that a line of output is from.
    fn source(&mut self, line: &str) -> Option<String> {
        let greeting = |id: &&String| greeting(self.stages.get(*id)?);
        let greeted = self.announced.iter().find(|id| greeting(id).is_some_and(|words| line.starts_with(&words)));
        let latest = self.announced.iter().rfind(|id| greeting(id).is_none() || self.announced.len() == 1);
        self.running = self.running.take().or_else(|| greeted.or(latest).cloned());
        self.running.clone()
    }
}

/// On a busy machine BuildKit misses deadlines of its own, such as that for recording a build that has succeeded
/// (moby/buildkit#3966). And containerd may collect a snapshot that BuildKit is about to use (moby/buildkit#6521).
fn is_transient(error: &str) -> bool {
    let is_late = error.contains("DeadlineExceeded") || error.contains("context deadline exceeded");
    let is_collected = error.contains("snapshot ") && error.ends_with("does not exist: not found");
    (is_late || is_collected) && !error.contains("exit code: ")
}

pub struct Follower<'a> {
    engine: Engine,
    progress: Progress<'a>,
    /// The steps that have not ended, by BuildKit's number for the step, or buildah's for the stage.
    steps: HashMap<String, Step>,
    buildah: Buildah,
    failed: Option<Step>,
    /// Whether BuildKit's last word is a fault of its own, which another try may not meet.
    pub is_transient: bool,
    tail: Tail,
}

impl<'a> Follower<'a> {
    pub fn new(engine: Engine, progress: Progress<'a>) -> Self {
        Self {
            engine,
            progress,
            steps: HashMap::new(),
            buildah: Buildah::default(),
            failed: None,
            is_transient: false,
            tail: Tail::default(),
        }
    }

    pub fn read(&mut self, line: &str) {
        self.tail.push(line);
        if self.engine == Engine::Docker { self.buildkit(line) } else { self.buildah(line) }
    }

    /// `#7 [pkg-zlib 1/1] RUN ...`, then `#7 CACHED`, or `#7 0.25 output` and `#7 DONE 3.1s`.
    fn buildkit(&mut self, line: &str) {
        if let Some(error) = line.strip_prefix("ERROR: ") {
            self.is_transient = is_transient(error);
        }
        let Some((id, rest)) = line.strip_prefix('#').and_then(|line| line.split_once(' ')) else { return };
        let (word, output) = rest.split_once(' ').unwrap_or((rest, ""));
        if let Some((name, _)) = rest.strip_prefix('[').and_then(|rest| rest.split_once("] RUN ")) {
            self.begin(id, name.split_whitespace().rev().nth(1).unwrap_or(name));
        } else if let Some(time) = seconds(word) {
            self.steps.get_mut(id).map(|step| step.waited.get_or_insert(time));
            self.output(id, output);
        } else if matches!(word, "CACHED" | "DONE") {
            // BuildKit holds back the output of all steps but one, so only it knows how long this one took.
            self.end(id, seconds(output.trim_end_matches('s')));
        } else if word == "ERROR:" {
            self.fail(id);
        }
    }

    /// `[7/9] STEP 1/2: FROM base AS pkg-zlib`, a `RUN` step, then `--> Using cache ID` or output, and `--> ID`.
    fn buildah(&mut self, line: &str) {
        let step = line.strip_prefix('[').and_then(|line| line.split_once("] STEP "));
        let is_id = |text: &str| text.len() >= 11 && text.bytes().all(|b| b.is_ascii_hexdigit());
        if let Some((id, (count, instruction))) = step.and_then(|(id, step)| Some((id, step.split_once(": ")?))) {
            self.end_in_buildah(id);
            let from = instruction.strip_prefix("FROM ").and_then(|rest| rest.rsplit_once(" AS "));
            self.buildah.open += usize::from(from.is_none() || count == "1/1");
            if let Some((_, stage)) = from {
                self.buildah.stages.insert(id.to_owned(), stage.to_owned());
            } else if instruction.starts_with("RUN ") {
                self.begin(id, &self.buildah.stages.get(id).cloned().unwrap_or_default());
                self.buildah.announced.push(id.to_owned());
            }
        } else if line.strip_prefix("--> ").is_some_and(is_id) {
            self.buildah.open = self.buildah.open.saturating_sub(1);
            self.buildah.running.clone().inspect(|id| self.end_in_buildah(id));
            if self.buildah.open == 0 {
                self.finish();
            }
        } else if line.starts_with("Error: building at STEP") {
            self.buildah.source(line).inspect(|id| self.fail(id));
        } else if !["time=\"", "--> Using cache "].iter().any(|start| line.starts_with(start))
            && !line.contains("] COMMIT")
        {
            self.buildah.source(line).inspect(|id| self.output(id, line));
        }
    }

    fn end_in_buildah(&mut self, id: &str) {
        self.buildah.announced.retain(|other| other != id);
        self.buildah.running.take_if(|running| running == id);
        self.end(id, None);
    }

    /// Ends the steps that buildah has taken from its cache without saying which.
    pub fn finish(&mut self) {
        self.buildah.announced.clone().iter().for_each(|id| self.end_in_buildah(id));
    }

    fn begin(&mut self, id: &str, stage: &str) {
        self.steps.entry(id.to_owned()).or_insert_with(|| Step {
            stage: stage.to_owned(),
            started: None,
            waited: None,
            tail: Tail::default(),
        });
    }

    /// Every step that is worth reporting prints something as soon as it runs.
    fn output(&mut self, id: &str, line: &str) {
        let Some(step) = self.steps.get_mut(id) else { return };
        if step.started.is_none() {
            step.started = Some(Instant::now());
            (self.progress)(Event::Stage { name: &step.stage, state: StageState::Building });
        }
        line.strip_prefix("envgen: warning: ").inspect(|warning| (self.progress)(Event::Warning(warning)));
        step.tail.push(line);
    }

    fn end(&mut self, id: &str, time: Option<Duration>) {
        let Some(step) = self.steps.remove(id) else { return };
        let time = time.zip(step.waited).map(|(time, waited)| time.saturating_sub(waited));
        let state = step
            .started
            .map_or(StageState::Cached, |started| StageState::Built(time.unwrap_or_else(|| started.elapsed())));
        (self.progress)(Event::Stage { name: &step.stage, state });
    }

    /// The first failure is the cause; BuildKit then cancels the other steps.
    fn fail(&mut self, id: &str) {
        self.failed = self.failed.take().or_else(|| self.steps.remove(id));
    }

    /// Gives `advise` the step that has failed, if one has.
    pub fn advice(&self, advise: &dyn Fn(&Failure<'_>) -> Vec<String>) -> Vec<String> {
        let Some(Step { stage, tail, .. }) = &self.failed else { return Vec::new() };
        let log: String = tail.earlier.iter().chain(&tail.last).flat_map(|line| [line, "\n"]).collect();
        advise(&Failure { stage, log: &log })
    }

    pub fn failure(self) -> Error {
        let (message, tail) = match self.failed {
            None => (format!("{} failed", self.engine.program()), self.tail),
            Some(Step { stage, tail, .. }) => {
                let message = match (stage.strip_prefix("pkg-"), stage.strip_prefix("suite-")) {
                    (Some(package), _) => format!("the package {package} failed to build"),
                    (_, Some(suite)) => format!("the suite {suite} failed"),
                    _ if stage == "build" => "the project failed to build".to_owned(),
                    _ if stage == "install" => "the project failed to install".to_owned(),
                    _ if stage.starts_with("smoke") => "the artifacts failed their smoke test".to_owned(),
                    _ => format!("the stage {stage} failed"),
                };
                (message, tail)
            }
        };
        Error::failed(message).notes(tail.notes())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn a_step_of_buildah_that_waits_for_another_stage_keeps_its_name() {
        let log = "[1/5] STEP 1/2: FROM base AS pkg-a
            [1/5] STEP 2/2: RUN --mount=from=steps a
            [2/5] STEP 1/2: FROM base AS pkg-b
            [3/5] STEP 1/1: FROM prebuilt AS pkg-c
            --> 0123456789ab
            [2/5] STEP 2/2: RUN --mount=from=steps b
            [4/5] STEP 1/2: FROM scratch AS steps
            [4/5] STEP 2/2: COPY x /
            --> 0123456789ab
            --> Using cache 0123456789abcdef
            --> 0123456789ab
            envgen: building a 1
            --> 0123456789ab
            [5/5] STEP 1/2: FROM dev AS build
            [5/5] STEP 2/2: RUN compile
            envgen: project compile
            Error: building at STEP \"RUN compile\": exit status 1";
        let told = Mutex::new(Vec::new());
        let progress = |event: Event<'_>| match event {
            Event::Stage { name, state: StageState::Cached } => told.lock().unwrap().push(format!("cached {name}")),
            Event::Stage { name, state: StageState::Built(_) } => told.lock().unwrap().push(format!("built {name}")),
            _ => {}
        };
        let mut follower = Follower::new(Engine::Buildah, &progress);
        log.lines().for_each(|line| follower.read(line.trim()));
        assert_eq!(follower.failure().to_string(), "the project failed to build");
        assert_eq!(told.into_inner().unwrap(), ["built pkg-a", "cached pkg-b"]);
    }
}
