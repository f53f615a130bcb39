//! The jobs of a pipeline. Each works out for itself what is left to do, so a pipeline only has to call them in order.

use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use fs_err as fs;

use super::history::Commit;
use super::{build, plan, test};
use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::consent;
use crate::build::store::{CacheTag, Place, Scrutiny};
use crate::build::unit::BuildUnit;
use crate::derivation::Stage;
use crate::derivation::compiler_cache::Scope;
use crate::host::cache::write_atomically;
use crate::manifest::image::Image;
use crate::plan::{Plan, Todo};
use crate::render::junit::SuiteResult;
use crate::resolve::Locked;
use crate::types::error::Result;
use crate::types::name::Name;
use crate::types::platform::Platform;

/// Under the current folder: what the jobs leave for each other and for people.
pub const OUT: &str = "envgen-out";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Event {
    /// Reads the registry, and writes nothing to it
    PullRequest,
    /// The main branch, or a tag: pushes and publishes
    Main,
    /// Builds everything without cache, runs the nightly suites too, and pushes nothing
    Nightly,
}

pub struct Pipeline<'a> {
    pub gctx: &'a GlobalContext<'a>,
    pub event: Event,
    /// The name of the tag that is being built.
    pub release: Option<&'a str>,
}

fn out(folder: &str, name: &str) -> PathBuf {
    Path::new(OUT).join(folder).join(name)
}

/// In an archive, because CI services drop the modes and links of the files that they keep.
fn pack(artifacts: &Path, id: &str) -> Result<()> {
    fs::create_dir_all(out("artifacts", ""))?;
    let file = fs::File::create(out("artifacts", &format!("{id}.tar.gz")))?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
    archive.follow_symlinks(false);
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_dir_all(id, artifacts)?;
    archive.into_inner()?.finish()?;
    Ok(())
}

/// What one job leaves for the next.
pub fn hand_over() -> PathBuf {
    Path::new(OUT).join("handover")
}

impl<'a> Pipeline<'a> {
    /// The main branch takes nothing that another kind of pipeline has left in this folder.
    pub fn join(gctx: &'a GlobalContext<'a>, event: Event, release: Option<&'a str>) -> Result<Self> {
        let mark = hand_over().join("not-of-main");
        if event != Event::Main {
            write_atomically(&mark, b"")?;
        } else if mark.exists() {
            fs::remove_dir_all(hand_over())?;
        }
        Ok(Self { gctx, event, release })
    }
}

impl Pipeline<'_> {
    fn pushes(&self) -> bool {
        self.event == Event::Main && self.gctx.stores.has_registry()
    }

    fn options(&self) -> plan::Options<'_> {
        let nightly = self.event == Event::Nightly;
        plan::Options {
            since: None,
            ask_stores: !nightly,
            nightly,
            ship: true,
            publish: self.pushes().then_some(self.release),
        }
    }

    pub(super) fn todo(&self, unit: &BuildUnit<'_>) -> Result<Todo> {
        let options = self.options();
        // A job goes on to use what it finds.
        let done = |cache_tag: &CacheTag| self.gctx.stores.has(cache_tag, Scrutiny::Thorough);
        plan::todo(unit, options, |cache_tag, _| if options.ask_stores { done(cache_tag) } else { Ok(None) })
    }

    /// How this pipeline's jobs build.
    pub(super) fn settings<'a>(&self, settings: Settings<'a>) -> Settings<'a> {
        Settings {
            share: self.pushes().then_some(Place::Registry),
            exact: true,
            compiler_cache: if self.event == Event::Main { Scope::Trusted } else { Scope::PullRequest },
            ..settings
        }
    }

    /// Whether the compiled project, which has all of its sources, goes to the registry.
    fn pushes_project(&self, unit: &BuildUnit<'_>) -> Result<bool> {
        let (GlobalContext { stores, workspace, .. }, repository) = (self.gctx, &unit.image.name);
        let asked = workspace.settings.ci.push_project;
        if !self.pushes() || asked == Some(false) {
            return Ok(false);
        }
        let why_not = match stores.check_push(repository) {
            Err(error) if asked.is_some() => return Err(error),
            Err(error) => format!("{error}: let this account push to it"),
            Ok(()) if asked.is_none() && stores.is_public(repository)? => format!(
                "anybody can read the repository {repository}: if the project's sources are public, set `push-project = true` under [ci]"
            ),
            Ok(()) => return Ok(true),
        };
        self.gctx.warn(&format!(
            "the compiled project is not kept, so later runs compile it again. That is since {why_not}"
        ));
        Ok(false)
    }

    /// Hands the compiled project over, and keeps it for later runs.
    fn keep_compiled(&self, builder: &mut Builder<'_>) -> Result<()> {
        if builder.find(&Stage::Compiled)?.is_none() && self.pushes_project(builder.unit)? {
            builder.push_compiled()?;
        }
        builder.store(Place::Directory, &Stage::Compiled).map(drop)
    }

    /// Takes all else out of the hand-over. Where jobs share a folder, what one no longer needs is for another.
    fn hand_over_only(&self, tags: &[CacheTag]) -> Result<()> {
        let mark = Path::new(OUT).join(".has-had-a-job");
        if !mark.exists() {
            self.gctx.stores.hand_over_only(tags)?;
        }
        Ok(write_atomically(&mark, b"")?)
    }

    pub fn plan(&self, images: &[(Image, Locked)]) -> Result<Plan> {
        let (units, is_nightly) = (BuildUnit::all(self.gctx.workspace, images)?, self.event == Event::Nightly);
        // The first parent of a pull request's merge is its base. A shallow clone has none, and then no reasons.
        let names: Vec<Name> = images.iter().map(|(image, _)| image.name.clone()).collect();
        let parent = if is_nightly { None } else { Commit::read(&self.gctx.workspace.root, "HEAD~1", &names).ok() };
        let mut plan = plan::plan(self.gctx, &units, plan::Options { since: parent.as_ref(), ..self.options() })?;
        // A later job would stop at this, or with a registry the main branch would.
        for unit in &units {
            let mut stages: Vec<Stage> = unit.stages.all().cloned().collect();
            if !self.gctx.stores.has_registry() {
                stages.retain(|stage| *stage == Stage::Build || plan.is_shared(unit.key(stage)));
            }
            consent::check_stages(self.gctx.workspace, &unit.stages, &stages)?;
        }
        if is_nightly {
            // At night each variant builds all of its own.
            plan.jobs.shared.clear();
        }
        Ok(plan)
    }

    /// What would stop this job's push shows before it compiles, and so does what would stop the job that publishes.
    fn prepare_push(&self, unit: &BuildUnit<'_>, stage: &Stage, publishes: bool) -> Result<()> {
        if self.pushes() {
            build::prepare_push(self.gctx, unit, stage)?;
        }
        if publishes {
            self.gctx.stores.check_push(&unit.image.name)?;
        }
        Ok(())
    }

    /// Builds what several variants are waiting for.
    pub fn shared(&self, images: &[(Image, Locked)], platform: Option<Platform>, settings: Settings<'_>) -> Result<()> {
        if self.event == Event::Nightly {
            return Ok(());
        }
        let units = BuildUnit::all(self.gctx.workspace, images)?;
        let plan = plan::plan(self.gctx, &units, self.options())?;
        let place = if self.pushes() { Place::Registry } else { Place::Directory };
        let mut work = Vec::new();
        for unit in units.iter().filter(|unit| platform.is_none_or(|platform| platform == unit.variant.platform)) {
            let Todo { mut stages, publish, .. } = self.todo(unit)?;
            stages.retain(|stage| plan.is_shared(unit.key(stage)));
            stages.iter().try_for_each(|stage| self.prepare_push(unit, stage, publish))?;
            if !stages.is_empty() {
                work.push((unit, stages));
            }
        }
        for (unit, mut stages) in work {
            // An earlier variant may have built them.
            let left = self.todo(unit)?.stages;
            stages.retain(|stage| left.contains(stage));
            if stages.is_empty() {
                continue;
            }
            let mut builder = Builder::new(self.gctx, unit, Settings { share: Some(place), ..settings })?;
            stages.iter().try_for_each(|stage| builder.store(place, stage).map(drop))?;
        }
        // A package that is in every environment that has it is not needed alone.
        let mut needed = Vec::new();
        for unit in &units {
            unit.stages.work(&[unit.stages.sdk(), Stage::Dev], |stage| {
                needed.push(unit.cache_tag(stage));
                Ok(self.gctx.stores.has(&unit.cache_tag(stage), Scrutiny::Glance)?.is_some())
            })?;
        }
        self.hand_over_only(&needed)
    }

    /// Builds what one variant's suites run in, and what it ships.
    pub fn build(&self, unit: &BuildUnit<'_>, settings: Settings<'_>) -> Result<()> {
        let todo = self.todo(unit)?;
        let mut needed = Vec::new();
        if let Some(goal) = todo.stages.last().or(todo.publishes_project.then_some(&Stage::Runtime)) {
            self.prepare_push(unit, goal, todo.publish)?;
            let no_cache = settings.no_cache || self.event == Event::Nightly;
            self.work(&mut Builder::new(self.gctx, unit, Settings { no_cache, ..self.settings(settings) })?, &todo)?;
        } else {
            self.gctx.say("There is nothing to build");
        }
        if unit.variant.environment.project.is_some() {
            needed.extend([unit.compiled(), unit.shipped()]);
            needed.extend((todo.publish || !todo.suites.is_empty()).then(|| unit.cache_tag(&Stage::Compiled)));
        }
        needed.extend((!todo.suites.is_empty()).then(|| unit.cache_tag(&Stage::Build)));
        needed.extend(todo.publishes_project.then(|| unit.cache_tag(&Stage::Runtime)));
        self.hand_over_only(&needed)
    }

    fn work(&self, builder: &mut Builder<'_>, todo: &Todo) -> Result<()> {
        let (unit, has) = (builder.unit, |stage: Stage| todo.stages.contains(&stage));
        let has_project = unit.variant.environment.project.is_some();
        // Else the engine builds it on the way to the project.
        if has(Stage::Dev) && (unit.stages.sdk() != Stage::Dev || todo.stages.last() == Some(&Stage::Dev)) {
            builder.image(&Stage::Dev)?;
        }
        let ships = todo.ship || todo.publishes_project || has(Stage::Compiled);
        if has_project && (ships || has(Stage::Build)) {
            self.keep_compiled(builder)?;
        }
        if !todo.suites.is_empty() {
            builder.store(Place::Directory, &Stage::Build)?;
        }
        if !ships {
            return Ok(());
        }
        if todo.publishes_project {
            builder.store(Place::Directory, &Stage::Runtime)?;
        } else if unit.may_be_published() {
            builder.image(&Stage::Runtime)?;
        }
        if self.gctx.workspace.settings.ci.artifacts {
            pack(builder.artifacts()?.path(), &unit.id())?;
        }
        let place = if self.pushes() { Place::Registry } else { Place::Directory };
        [unit.compiled(), unit.shipped()].iter().try_for_each(|cache_tag| self.gctx.stores.record(place, cache_tag))
    }

    /// Runs the suites that have not passed yet. A missing GPU fails.
    pub fn test(&self, unit: &BuildUnit<'_>, settings: Settings<'_>) -> Result<Vec<SuiteResult>> {
        let (todo, settings) = (self.todo(unit)?, self.settings(settings));
        let suites: Vec<String> = todo.suites.iter().map(ToString::to_string).collect();
        if suites.is_empty() {
            return Ok(Vec::new());
        } else if todo.publishes_project && todo.stages.contains(&Stage::Compiled) {
            self.keep_compiled(&mut Builder::new(self.gctx, unit, settings)?)?;
        }
        if unit.variant.environment.suites.values().any(|suite| !suite.outputs.is_empty()) {
            consent::check_stages(self.gctx.workspace, &unit.stages, &[Stage::Build])?;
        }
        let options = test::Options {
            suites: &suites,
            args: &[],
            nightly: self.event == Event::Nightly,
            require_gpu: true,
            junit: Some(&out("junit", &format!("{}.xml", unit.id()))),
            outputs: &out("outputs", &unit.id()),
            record: self.pushes(),
            incremental: false,
        };
        test::test(self.gctx, unit, Settings { share: None, ..settings }, &options)
    }
}
