//! What has to be built, tested and published again, and why.

mod event;
mod explain;
mod jobs;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::event::Event;
pub use self::explain::explain;
pub use self::jobs::{Assignment, Job, Jobs, Work};
use crate::derivation::model::StageId;
use crate::derivation::{Stage, Stages};
use crate::lockfile::Move;
use crate::types::digest::Digest;
use crate::types::name::Name;
use crate::types::version::Version;

/// What is left to do for one environment.
#[derive(Default)]
pub struct Todo {
    /// Each after those that it builds on.
    pub stages: Vec<Stage>,
    pub suites: Vec<Name>,
    /// Whether `runtime` and `artifacts` have yet to be tried.
    pub ship: bool,
    pub publish: bool,
    /// Whether that is more than `dev`.
    pub publishes_project: bool,
}

/// One variant at an earlier commit.
pub struct Past<'a> {
    /// `None` if the variant is new.
    pub stages: Option<&'a Stages<'a>>,
    /// The project's files that are not what they were.
    pub changed: Vec<String>,
}

impl Past<'_> {
    /// Why the stage that `find` picks is not what it was. `None` if it is.
    fn why(&self, new: &Stages<'_>, find: impl Fn(&Stages<'_>) -> Option<StageId>) -> Option<String> {
        let Some(old) = self.stages else { return Some("the variant is new".to_owned()) };
        let Some(before) = find(old) else { return Some("it is new".to_owned()) };
        explain((old, before), (new, find(new)?), &self.changed)
    }
}

/// Every list is in the order of work, and each entry is flat, as a CI matrix wants it.
#[derive(Default, Serialize)]
pub struct Plan {
    pub packages: Vec<Step>,
    pub environments: Vec<Step>,
    pub projects: Vec<Step>,
    pub suites: Vec<Step>,
    pub jobs: Jobs,
    /// The pins that differ from the earlier commit's.
    pub moved: Vec<Moved>,
    /// Where a key is in its list.
    #[serde(skip)]
    listed: BTreeMap<Digest, usize>,
}

#[derive(Serialize)]
pub struct Moved {
    pub image: Name,
    #[serde(flatten)]
    pub pin: Move,
}

#[derive(Serialize)]
pub struct Step {
    /// Of a package or a suite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// For `build --target`.
    pub target: String,
    pub key: Digest,
    pub reason: String,
    /// The first environment that needs it.
    #[serde(flatten)]
    pub assignment: Assignment,
    /// All that do.
    pub users: Vec<String>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.jobs.build.is_empty() && self.jobs.test.is_empty() && self.jobs.publish.is_empty()
    }

    /// `otherwise` is the reason for what the past does not explain.
    pub fn add(&mut self, Work { image, stages, todo }: &Work<'_>, past: Option<&Past<'_>>, otherwise: &str) {
        let variant = stages.variant;
        let assignment = Assignment::new(image, variant);
        let step = |stage: &Stage, key: Digest, reason: Option<String>| Step {
            name: None,
            version: None,
            target: stage.to_string(),
            key,
            reason: reason.unwrap_or_else(|| otherwise.to_owned()),
            assignment: assignment.clone(),
            users: vec![assignment.id.clone()],
        };
        for stage in &todo.stages {
            // A project is compiled by each variant's own job, even where two come out the same.
            let listed = if stage.is_reusable() { self.listed.get(&stages.key(stage)).copied() } else { None };
            let past = if listed.is_some() { None } else { past };
            let why = |stage: &Stage| past?.why(stages, |stages| stages.get(stage));
            // Shipping stands for `runtime` too.
            let reason = why(stage).or_else(|| if *stage == Stage::Artifacts { why(&Stage::Runtime) } else { None });
            let mut step = step(stage, stages.key(stage), reason);
            let list = match stage {
                Stage::Package(name) => {
                    (step.name, step.version) = (Some(name.clone()), Some(variant.package(name).version.clone()));
                    &mut self.packages
                }
                Stage::Sdk | Stage::Dev => &mut self.environments,
                // Adding the suites takes a job, but no time to speak of.
                Stage::Build => continue,
                _ => &mut self.projects,
            };
            match listed {
                None => {
                    self.listed.insert(step.key, list.len());
                    list.push(step);
                }
                Some(index) => list[index].users.push(assignment.id.clone()),
            }
        }
        for name in &todo.suites {
            let reason = past.and_then(|past| past.why(stages, |stages| stages.suite(name)));
            let step = step(&Stage::Build, stages.suite_key(name), reason);
            let assignment = assignment.on(variant.environment.suites[name].runner(variant.platform));
            self.suites.push(Step { name: Some(name.clone()), assignment, ..step });
        }
    }
}
