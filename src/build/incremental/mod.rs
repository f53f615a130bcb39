//! `--incremental`: containers that build in a kept folder, and the answers to what their scripts ask of envgen.

mod folder;
mod host;
mod mirror;
mod outdated;

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::folder::{Folder, WRITTEN};
use self::host::Host;
use super::builder::{Builder, Settings, checkout};
use super::engine::{Engine, Enter, Failure, Resources, Run, Step};
use super::unit::{BuildUnit, suite_paths};
use super::{GlobalContext, advice};
use crate::derivation::shell::word;
use crate::derivation::{Part, Stage};
use crate::host::cache::{BUILDS, OWN};
use crate::host::parallel::join;
use crate::host::progress::Event;
use crate::host::tree;
use crate::resolve::environment::Steps;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};

/// Where a shell has the user's own files.
pub const PROJECT: &str = "/project";

const SCRIPTS: &str = "/var/lib/envgen/run";
const REQUESTS: &str = "/run/requests";
/// What `test.sh` prints before `begins`, and before a command's exit status.
const MARK: &str = "\x1eenvgen ";
/// The lines of a failed build that are searched for what is missing.
const SEARCHED: usize = 2000;

pub struct Incremental<'a> {
    gctx: &'a GlobalContext<'a>,
    unit: &'a BuildUnit<'a>,
    settings: Settings<'a>,
    host: Host<'a>,
}

impl<'a> Incremental<'a> {
    /// `None` if there is no project to build.
    pub fn open(gctx: &'a GlobalContext<'a>, unit: &'a BuildUnit<'a>, settings: Settings<'a>) -> Result<Option<Self>> {
        let Some(project) = &unit.variant.environment.project else { return Ok(None) };
        let (Steps { sources, patches, prepare, .. }, selector) = (&project.build, unit.selector.as_ref());
        let host = Host {
            folder: Folder::at(gctx.cache.folder(BUILDS)?.join(format!("{OWN}{}-{}", unit.id(), checkout(gctx)))),
            key: unit.stages.steps_key(),
            root: gctx.workspace.root.join(selector.map_or("", |selector| &selector.folder)),
            selector,
            suite_paths: suite_paths(unit.variant.environment),
            is_prepared: !sources.is_empty() || !patches.is_empty() || prepare.is_some(),
            afresh: settings.no_cache,
            progress: gctx.progress,
        };
        Ok(Some(Self { gctx, unit, settings: Settings { no_cache: false, ..settings }, host }))
    }

    /// Whether the folder has a finished build of the project as it is.
    pub fn is_built(&mut self) -> bool {
        let (wanted, folder) = self.host.wanting(&self.unit.tree);
        folder.has_built(&wanted)
    }

    /// Covers all that says how the project is built.
    pub fn configuration(&self) -> Digest {
        let is_configuration = outdated::is_configuration();
        Digest::of_document(&(
            self.host.key,
            tree::hash_of(self.unit.tree.iter().filter(|(path, _)| is_configuration(path))),
        ))
    }

    /// The engine, and its image for these containers: `sdk` or `dev` with the project's steps. No edit changes it.
    pub fn image(&self, stage: &Stage) -> Result<(Engine, String)> {
        let mut builder = Builder::new(self.gctx, self.unit, self.settings)?;
        Ok((builder.engine, builder.runnable(stage, Part::Incremental)?))
    }

    /// Builds what has changed, and runs the commands in turn. Starting a container takes longer than many a suite, so
    /// those that need the same of the machine share one.
    pub fn run(
        &mut self,
        engine: Engine,
        image: &str,
        runs: &[Run<'_>],
        each: &mut impl FnMut(usize, Step<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        while let Some(first) = runs.get(done) {
            let alike = runs[done..].iter().take_while(|run| run.resources == first.resources).count();
            let ended =
                self.run_together(engine, image, &runs[done..done + alike], |index, step| each(done + index, step))?;
            done += ended;
        }
        Ok(())
    }

    /// Returns how many of them have ended, which is at least one.
    fn run_together(
        &mut self,
        engine: Engine,
        image: &str,
        runs: &[Run<'_>],
        mut each: impl FnMut(usize, Step<'_>) -> Result<()>,
    ) -> Result<usize> {
        let line = |(index, run): (usize, &Run<'_>)| {
            let outputs =
                run.outputs.map(|_| format!("ENVGEN_OUTPUTS={REQUESTS}/outputs-{index} ")).unwrap_or_default();
            format!("env {outputs}{}", Vec::from_iter(run.command.iter().map(|text| word(text))).join(" "))
        };
        let (gctx, command) = (self.gctx, self.command("test.sh", &Vec::from_iter(runs.iter().enumerate().map(line))));
        let (mut ended, mut is_running, mut log, mut fault) = (0, false, VecDeque::new(), Ok(()));
        let was_afresh = self.host.afresh;
        let status = self.serving(runs[0].resources.clone(), |resources, requests| {
            let mut read = |line: &str| {
                let (text, mark) = line.split_once(MARK).map_or((line, None), |(text, mark)| (text, Some(mark)));
                if is_running && (mark.is_none() || !text.is_empty()) {
                    each(ended, Step::Line(text))?;
                } else if mark.is_none() || !text.is_empty() {
                    (gctx.progress)(Event::Output(text));
                    log.push_back(text.to_owned());
                    log.drain(..log.len().saturating_sub(SEARCHED));
                }
                let Some((mark, run)) = mark.zip(runs.get(ended)) else { return Ok(()) };
                is_running = mark == "begins";
                if is_running {
                    return each(ended, Step::Begun);
                } else if let Some(folder) = run.outputs {
                    mirror::move_contents(&requests.join(format!("outputs-{ended}")), folder)?;
                }
                ended += 1;
                each(ended - 1, Step::Ended(mark.parse().ok()))
            };
            engine.run_here(image, &command, &resources, |line| {
                fault = read(line);
                fault.as_ref().copied().map_err(|_| io::Error::other("stopped"))
            })
        });
        let status = fault.and(status)?;
        if is_running {
            return each(ended, Step::Ended(status)).map(|()| ended + 1);
        } else if ended == runs.len() {
            return Ok(ended);
        }
        let mut help = advice::advise(gctx, self.unit, &Failure { stage: "compiled", log: &Vec::from(log).join("\n") });
        if status == Some(125) {
            help.push("--incremental needs an engine on this machine".to_owned());
        } else if !was_afresh {
            help.push("--no-cache starts the kept build folder afresh".to_owned());
        }
        let error = Error::failed("the project's build has failed").note("its output is above");
        Err(if help.is_empty() { error } else { error.help(help.join("\n")) })
    }

    /// A shell with the user's files at hand. With `builds`, the project is brought up to date first.
    pub fn enter(&mut self, engine: Engine, mut enter: Enter<'_>, builds: bool) -> Result<Option<i32>> {
        let words = [&[if builds { "built" } else { "as-is" }.to_owned()], &enter.command[..]].concat();
        let command = self.command("enter.sh", &words);
        enter.resources.folders.extend(self.host.selector.map(|_| (self.host.root.clone(), PROJECT)));
        let start = Some(if self.host.selector.is_some() { PROJECT } else { "/src" });
        self.serving(std::mem::take(&mut enter.resources), |resources, _| {
            engine.enter(&Enter { command, start, resources, ..enter })
        })
    }

    fn command(&self, script: &str, words: &[String]) -> Vec<String> {
        let jobs = self.settings.jobs.map(|jobs| jobs.to_string()).unwrap_or_default();
        [&["bash".to_owned(), format!("{SCRIPTS}/start.sh"), jobs, format!("{SCRIPTS}/{script}")], words].concat()
    }

    /// Runs a container that has the kept folders, and answers it meanwhile.
    fn serving<'r, T>(
        &mut self,
        mut resources: Resources<'r>,
        run: impl FnOnce(Resources<'r>, &Path) -> Result<T>,
    ) -> Result<T> {
        let (requests, has_ended, host) = (self.gctx.cache.scratch()?, AtomicBool::new(false), &mut self.host);
        host.folder.create()?;
        resources.folders.extend(WRITTEN.map(|(name, place)| (host.folder.path.join(name), place)));
        resources.folders.extend([(host.folder.path.clone(), "/run/kept"), (requests.path().to_owned(), REQUESTS)]);
        let serve = || {
            while !has_ended.load(Ordering::Relaxed) {
                host.serve(requests.path())?;
                std::thread::sleep(Duration::from_millis(2));
            }
            io::Result::Ok(())
        };
        let (served, result) = join(serve, || {
            let result = run(resources, requests.path());
            has_ended.store(true, Ordering::Relaxed);
            result
        });
        served?;
        result
    }
}
