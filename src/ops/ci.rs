//! The jobs of a pipeline. Each works out for itself what is left to do, so a pipeline only has to call them in order.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::history::Commit;
use super::{build, plan, test};
use crate::build::GlobalContext;
use crate::build::builder::{Builder, Settings};
use crate::build::consent;
use crate::build::engine::Engine;
use crate::build::lease::Lease;
use crate::build::publication::Trigger;
use crate::build::store::{CacheTag, Place, Scrutiny};
use crate::build::unit::BuildUnit;
use crate::derivation::Stage;
use crate::derivation::compiler_cache::Scope;
use crate::host::cache::write_atomically;
use crate::host::tarball::pack;
use crate::host::workspace::unless_missing;
use crate::manifest::image::Image;
use crate::plan::{Event, Plan, Todo};
use crate::render::junit::SuiteResult;
use crate::resolve::Locked;
use crate::types::digest::to_label;
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::platform::Platform;

/// Under the current folder: what the jobs leave for each other and for people.
pub const OUT: &str = "envgen-out";

pub struct Pipeline<'a> {
    pub gctx: &'a GlobalContext<'a>,
    pub event: Event,
    /// The name of the tag that is being built.
    pub release: Option<&'a str>,
}

fn out(folder: &str, name: &str) -> PathBuf {
    Path::new(OUT).join(folder).join(name)
}

/// What one job leaves for the next.
pub fn hand_over() -> PathBuf {
    Path::new(OUT).join("handover")
}

/// All of them, if no runner is named.
fn suites_of<'a>(unit: &BuildUnit<'a>, runner: Option<&str>) -> Result<Vec<&'a Name>> {
    let (suites, platform) = (&unit.variant.environment.suites, unit.variant.platform);
    let Some(runner) = runner else { return Ok(suites.keys().collect()) };
    let own = suites.iter().filter(|(_, suite)| suite.runner(platform).name() == runner);
    let own = Vec::from_iter(own.map(|(name, _)| name));
    if own.is_empty() {
        let known = suites.values().map(|suite| suite.runner(platform).name().to_owned());
        let message = format!("no suite of `{}` has the runner `{runner}`", unit.variant.name);
        return Err(Error::invalid(message).suggest(runner, BTreeSet::from_iter(known)));
    }
    Ok(own)
}

impl<'a> Pipeline<'a> {
    /// Only a pull request takes what a less trusted pipeline has left in this folder, and a weekly one takes nothing.
    pub fn join(gctx: &'a GlobalContext<'a>, event: Event, release: Option<&'a str>) -> Result<Self> {
        let (mark, own) = (hand_over().join("not-of-main"), to_label(event).into_bytes());
        let is_foreign = unless_missing(fs::read(&mark))?.map_or(event == Event::Weekly, |found| found != own);
        if event != Event::PullRequest && is_foreign {
            unless_missing(fs::remove_dir_all(hand_over()))?;
        }
        if event != Event::Main {
            write_atomically(&mark, &own)?;
        }
        Ok(Self { gctx, event, release })
    }
}

impl Pipeline<'_> {
    fn pushes(&self) -> bool {
        self.event.fills_cache() && self.gctx.stores.has_registry()
    }

    /// `None` for a pipeline that never publishes.
    pub(super) fn trigger(&self) -> Option<Trigger<'_>> {
        match self.event {
            Event::Main => Some(self.release.map_or(Trigger::Main, Trigger::Tag)),
            Event::Nightly => Some(Trigger::Nightly),
            Event::PullRequest | Event::AllVariants | Event::ReleaseBranch | Event::Weekly => None,
        }
    }

    fn options(&self) -> plan::Options<'_> {
        plan::Options {
            since: None,
            ask_stores: true,
            schedule: self.event.schedule(),
            retest: self.event.schedule().is_some(),
            pull_request: self.event == Event::PullRequest,
            ship: true,
            publish: self.trigger().filter(|_| self.gctx.stores.has_registry()),
        }
    }

    fn todo(&self, unit: &BuildUnit<'_>) -> Result<Todo> {
        self.left_with(unit, self.options())
    }

    /// Unlike [`Self::todo`], it counts what the earlier jobs of a scheduled run have recorded.
    pub(super) fn left_by_stores(&self, unit: &BuildUnit<'_>) -> Result<Todo> {
        self.left_with(unit, plan::Options { retest: false, ..self.options() })
    }

    fn left_with(&self, unit: &BuildUnit<'_>, options: plan::Options<'_>) -> Result<Todo> {
        // A job goes on to use what it finds.
        plan::todo(unit, options, |cache_tag, _| self.gctx.stores.has(cache_tag, Scrutiny::Thorough))
    }

    /// How this pipeline's jobs build.
    pub(super) fn settings<'a>(&self, settings: Settings<'a>) -> Settings<'a> {
        Settings {
            share: self.pushes().then_some(Place::Registry),
            no_cache: settings.no_cache || self.gctx.stores.are_fresh,
            exact: true,
            compiler_cache: if self.event.fills_cache() { Scope::Trusted } else { Scope::PullRequest },
            ..settings
        }
    }

    /// Where a job leaves what later jobs need, if the registry may have it.
    fn place(&self) -> Place {
        if self.pushes() { Place::Registry } else { Place::Directory }
    }

    /// Whether the registry may have the project's sources. `otherwise` is what a warning says if it may not.
    pub(super) fn pushes_sources(&self, unit: &BuildUnit<'_>, otherwise: &str) -> Result<bool> {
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
        self.gctx.warn(&format!("{otherwise}. That is since {why_not}"));
        Ok(false)
    }

    /// Hands the compiled project over, and keeps it for later runs.
    fn keep_compiled(&self, builder: &mut Builder<'_>) -> Result<()> {
        let otherwise = "the compiled project is not kept, so later runs compile it again";
        if builder.find(&Stage::Compiled)?.is_none() && self.pushes_sources(builder.unit, otherwise)? {
            // A variant has one compiler cache in the registry, which pull requests need to be that of the main branch.
            match self.trigger() {
                Some(Trigger::Main) => builder.push_compiled()?,
                _ => builder.store(Place::Registry, &Stage::Compiled)?,
            };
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
        let units = BuildUnit::all(self.gctx.workspace, images)?;
        // The first parent of a pull request's merge is its base. A shallow clone has none, and then no reasons.
        let names: Vec<Name> = images.iter().map(|(image, _)| image.name.clone()).collect();
        let parent = if self.event.schedule().is_some() {
            None
        } else {
            Commit::read(&self.gctx.workspace.root, "HEAD~1", &names).ok()
        };
        let plan = plan::plan(self.gctx, &units, plan::Options { since: parent.as_ref(), ..self.options() })?;
        plan.jobs.check_names()?;
        // A later job would stop at this, or with a registry the main branch would.
        for unit in &units {
            let mut stages: Vec<Stage> = unit.stages.all().cloned().collect();
            if !self.gctx.stores.has_registry() {
                stages.retain(|stage| *stage == Stage::Build || plan.jobs.shares(unit.key(stage)));
            }
            consent::check_stages(self.gctx.workspace, &unit.stages, &stages)?;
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

    fn share(&self, unit: &BuildUnit<'_>, stages: &[Stage], settings: Settings<'_>) -> Result<()> {
        let settings = Settings { share: Some(self.place()), ..self.settings(settings) };
        let mut builder = Builder::new(self.gctx, unit, settings)?;
        stages.iter().try_for_each(|stage| builder.store(self.place(), stage).map(drop))
    }

    /// Builds one package or environment that several variants are waiting for.
    pub fn shared(&self, unit: &BuildUnit<'_>, target: &str, settings: Settings<'_>) -> Result<()> {
        let stage = unit.stages.named(Some(target))?;
        if !stage.is_reusable() {
            return Err(Error::invalid(format!("variants do not share `{stage}`")).help("name pkg-NAME, sdk or dev"));
        }
        self.prepare_push(unit, &stage, self.todo(unit)?.publish)?;
        self.share(unit, std::slice::from_ref(&stage), settings)?;
        self.hand_over_only(&[unit.cache_tag(&stage)])
    }

    /// Builds all of those, in one job.
    pub fn all_shared(
        &self,
        images: &[(Image, Locked)],
        platform: Option<Platform>,
        settings: Settings<'_>,
    ) -> Result<()> {
        let units = BuildUnit::all(self.gctx.workspace, images)?;
        let plan = plan::plan(self.gctx, &units, self.options())?;
        let mut work = Vec::new();
        for unit in units.iter().filter(|unit| platform.is_none_or(|platform| platform == unit.variant.platform)) {
            let Todo { mut stages, publish, .. } = self.todo(unit)?;
            stages.retain(|stage| plan.jobs.shares(unit.key(stage)));
            stages.iter().try_for_each(|stage| self.prepare_push(unit, stage, publish))?;
            if !stages.is_empty() {
                work.push((unit, stages));
            }
        }
        for (unit, mut stages) in work {
            // An earlier variant may have built them.
            let left = self.todo(unit)?.stages;
            stages.retain(|stage| left.contains(stage));
            if !stages.is_empty() {
                self.share(unit, &stages, settings)?;
            }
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
            self.work(&mut Builder::new(self.gctx, unit, self.settings(settings))?, &todo)?;
        } else {
            self.gctx.say("There is nothing to build");
        }
        if unit.variant.environment.project.is_some() {
            needed.extend([unit.compiled(), unit.shipped()]);
            needed.extend((todo.publish || !todo.suites.is_empty()).then(|| unit.cache_tag(&Stage::Compiled)));
        }
        needed.extend((!todo.suites.is_empty()).then(|| unit.cache_tag(&Stage::Build)));
        needed.extend(todo.publish.then(|| unit.cache_tag(&Stage::Dev)));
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
        if todo.publish && !self.pushes() {
            builder.store(Place::Directory, &Stage::Dev)?;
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
            pack(builder.artifacts()?.path(), &unit.id(), &out("artifacts", &format!("{}.tar.gz", unit.id())))?;
        }
        [unit.compiled(), unit.shipped()].iter().try_for_each(|tag| self.gctx.stores.record(self.place(), tag))
    }

    /// Runs the suites that have not passed yet, or only those of one runner. A missing GPU fails.
    pub fn test(&self, unit: &BuildUnit<'_>, runner: Option<&str>, settings: Settings<'_>) -> Result<Vec<SuiteResult>> {
        let (own, todo, settings) = (suites_of(unit, runner)?, self.todo(unit)?, self.settings(settings));
        let suites = Vec::from_iter(todo.suites.iter().filter(|name| own.contains(name)).map(ToString::to_string));
        if suites.is_empty() {
            return Ok(Vec::new());
        } else if todo.publishes_project && todo.stages.contains(&Stage::Compiled) {
            self.keep_compiled(&mut Builder::new(self.gctx, unit, settings)?)?;
        }
        if unit.variant.environment.suites.values().any(|suite| !suite.outputs.is_empty()) {
            consent::check_stages(self.gctx.workspace, &unit.stages, &[Stage::Build])?;
        }
        let ending = runner.map(|runner| format!("-{runner}")).unwrap_or_default();
        let options = test::Options {
            suites: &suites,
            args: &[],
            schedule: self.event.schedule(),
            require_gpu: true,
            junit: Some(&out("junit", &format!("{}{ending}.xml", unit.id()))),
            outputs: &out("outputs", &unit.id()),
            record: self.pushes() || todo.publish,
            incremental: false,
        };
        let lease = Lease::take(self.gctx, unit)?;
        let results = test::test(self.gctx, unit, Settings { share: None, ..settings }, &options)?;
        lease.remove_others(Engine::find(settings.engine)?.0)?;
        Ok(results)
    }
}
