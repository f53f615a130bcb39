//! The jobs that a plan takes, and which of them waits for which.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Todo;
use crate::derivation::{Stage, Stages};
use crate::manifest::ci::Runner;
use crate::resolve::LockedVariant;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::platform::Platform;

/// One variant, and what is left to do for it.
pub struct Work<'a> {
    pub image: &'a Name,
    pub stages: &'a Stages<'a>,
    pub todo: Todo,
}

/// A variant on a runner.
#[derive(Clone, Serialize)]
pub struct Assignment {
    pub id: String,
    pub image: Name,
    pub variant: Name,
    pub platform: Platform,
    pub runner: Runner,
}

#[derive(Clone, Serialize)]
pub struct Job {
    /// Of letters, digits, `-` and `_`, which every service takes.
    pub name: String,
    pub command: String,
    /// The names of the jobs that must have succeeded.
    pub needs: Vec<String>,
    #[serde(flatten)]
    pub assignment: Assignment,
    /// The seconds that its suites' own timeouts add up to.
    #[serde(skip)]
    pub suite_timeouts: u64,
}

/// A job comes after those that it needs.
#[derive(Default, Serialize)]
pub struct Jobs {
    pub shared: Vec<Job>,
    pub build: Vec<Job>,
    pub test: Vec<Job>,
    pub publish: Vec<Job>,
    /// The names of the shared ones, by the key of what each builds.
    #[serde(skip)]
    builders: BTreeMap<Digest, String>,
}

impl Assignment {
    pub fn new(image: &Name, variant: LockedVariant<'_>) -> Self {
        let (name, platform) = (variant.name.clone(), variant.platform);
        let id = format!("{image}-{name}-{}", platform.arch());
        Self { id, image: image.clone(), variant: name, platform, runner: Runner::cpu(platform) }
    }

    pub fn on(&self, runner: Runner) -> Self {
        Self { runner, ..self.clone() }
    }

    /// `option` is a flag of the command and its value, which also ends the job's name.
    fn job(&self, kind: &str, option: Option<(&str, &str)>, needs: Vec<String>) -> Job {
        let Self { id, image, variant, platform, .. } = self;
        let mut name = format!("{kind}-{id}");
        let mut command = format!("envgen ci {kind} {image} --variant {variant} --platform {platform}");
        if let Some((flag, value)) = option {
            name += &format!("-{value}");
            command += &format!(" {flag} {value}");
        }
        Job { name: name.replace('.', "_"), command, needs, assignment: self.clone(), suite_timeouts: 0 }
    }
}

impl Work<'_> {
    fn assignment(&self) -> Assignment {
        Assignment::new(self.image, self.stages.variant)
    }

    /// The jobs that build the nearest shared stages on the way to the goals.
    fn needs(&self, goals: &[Stage], shared: &BTreeMap<Digest, String>) -> Result<Vec<String>> {
        let mut needs = Vec::new();
        self.stages.work(goals, |stage| {
            let job = shared.get(&self.stages.key(stage));
            needs.extend(job.cloned());
            Ok(job.is_some() || !self.todo.stages.contains(stage))
        })?;
        needs.sort();
        Ok(needs)
    }
}

impl Jobs {
    /// `all` has every variant, even one with nothing to do, so that a job's name does not depend on what is left.
    pub fn new(all: &[Work<'_>]) -> Result<Self> {
        let mut jobs = Self::default();
        jobs.add_shared(all)?;
        all.iter().try_for_each(|work| jobs.add_own(work))?;
        Ok(jobs)
    }

    /// The parts of a name are joined by dashes, which each of them can have too.
    pub fn check_names(&self) -> Result<()> {
        let mut commands = BTreeMap::new();
        for Job { name, command, .. } in self.iter() {
            if let Some(other) = commands.insert(name, command) {
                return Err(Error::invalid(format!("two jobs would be named {name}"))
                    .notes([other, command].map(String::clone))
                    .help("rename one of these images, variants or runners"));
            }
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Job> {
        [&self.shared, &self.build, &self.test, &self.publish].into_iter().flatten()
    }

    /// Whether several variants wait for what has this key.
    pub fn shares(&self, key: Digest) -> bool {
        self.builders.contains_key(&key)
    }

    /// A job for each package and environment that several variants lack.
    fn add_shared(&mut self, all: &[Work<'_>]) -> Result<()> {
        let (mut owners, mut users) = (BTreeMap::new(), BTreeMap::<Digest, usize>::new());
        for work in all {
            for stage in work.stages.all().filter(|stage| stage.is_reusable()) {
                owners.entry(work.stages.key(stage)).or_insert((work, stage));
                *users.entry(work.stages.key(stage)).or_default() += usize::from(work.todo.stages.contains(stage));
            }
        }
        for (work, stage) in all.iter().flat_map(|work| work.todo.stages.iter().map(move |stage| (work, stage))) {
            let key = work.stages.key(stage);
            if users.get(&key).is_some_and(|count| *count > 1) && !self.shares(key) {
                let ((owner, target), needs) = (owners[&key], work.needs(&work.stages.inputs(stage), &self.builders)?);
                let job = owner.assignment().job("shared", Some(("--target", &target.to_string())), needs);
                self.builders.insert(key, job.name.clone());
                self.shared.push(job);
            }
        }
        Ok(())
    }

    fn add_own(&mut self, work: &Work<'_>) -> Result<()> {
        let (Work { stages, todo, .. }, assignment, mut needs) = (work, work.assignment(), Vec::new());
        if !todo.stages.is_empty() || todo.publishes_project {
            let goals = todo.stages.iter().filter(|stage| !matches!(stage, Stage::Package(_) | Stage::Sdk));
            let job = assignment.job("build", None, work.needs(&Vec::from_iter(goals.cloned()), &self.builders)?);
            needs.push(job.name.clone());
            self.build.push(job);
        }
        let suites = Vec::from_iter(todo.suites.iter().map(|name| &stages.variant.environment.suites[name]));
        let built = needs.clone();
        for runner in BTreeSet::from_iter(suites.iter().map(|suite| suite.runner(assignment.platform))) {
            let own = suites.iter().filter(|suite| suite.runner(assignment.platform) == runner);
            let suite_timeouts = own.map(|suite| u64::from(suite.timeout) * (u64::from(suite.retries) + 1)).sum();
            let job = assignment.on(runner.clone()).job("test", Some(("--runner", runner.name())), built.clone());
            needs.push(job.name.clone());
            self.test.push(Job { suite_timeouts, ..job });
        }
        self.publish.extend(todo.publish.then(|| assignment.job("publish", None, needs)));
        Ok(())
    }
}
