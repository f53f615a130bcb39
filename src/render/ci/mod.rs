//! The files that CI services read. They only call `envgen ci`'s jobs, in order and on the right machines.

mod install;
mod jobs;
pub mod ownership;
mod service;

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum as _;
use serde_json::json;

use self::service::Machine;
use crate::manifest::ci::{Branches, Runner, Service};
use crate::manifest::settings::Settings;
use crate::plan::{Event, Jobs};
use crate::render::handlebars;
use crate::types::error::{Error, Result, list};
use crate::types::name::Variable;
use crate::types::namespace::Namespace;
use crate::types::platform::Platform;

/// A team's own settings for all jobs on GitLab, such as their `image`.
pub const GITLAB_DEFAULTS: &str = ".gitlab/envgen-defaults.yml";

/// GitHub's limits on a job's ID, and on a workflow's YAML nodes with its aliases expanded.
const MAX_NAME: usize = 100;
const MAX_NODES: usize = 50_000;
/// A job has fewer than these, beside the names of those that it needs.
const NODES_OF_JOB: usize = 140;

/// A pipeline, as one service is told of it.
pub struct Definition<'a> {
    pub service: Service,
    pub settings: &'a Settings,
    /// Leads from the repository's root to the workspace.
    pub folder: &'a str,
    pub jobs: &'a Jobs,
    /// Those of the projects' `publish`.
    pub secrets: BTreeSet<&'a Variable>,
    pub publishes_nightly: bool,
    pub has_gitlab_defaults: bool,
}

impl Definition<'_> {
    /// The file for the repository. `jobs` has all that any run can take.
    pub fn file(&self) -> Result<String> {
        let text = self.render(self.service.template(), None, false)?;
        if self.service == Service::Github {
            let count = self.jobs.iter().count();
            if let Some(job) = self.jobs.iter().find(|job| job.name.len() >= MAX_NAME) {
                return Err(Error::invalid(format!("GitHub takes no job with a name as long as {}", job.name))
                    .help("give the image or the variant a shorter name"));
            } else if count * NODES_OF_JOB + text.matches(", ").count() > MAX_NODES {
                return Err(Error::invalid(format!("a workflow with these {count} jobs is more than GitHub reads"))
                    .help("list some variants in `exclude-variants`, or split the workspace"));
            }
        }
        Ok(ownership::sign(&text))
    }

    /// The name and the text of the file that tells the service one run's jobs, if it takes one.
    pub fn run_file(&self, event: Event, is_release: bool) -> Result<Option<(&'static str, String)>> {
        let render = |(name, template)| Ok((name, self.render(template, Some(event), is_release)?));
        self.service.run_file().map(render).transpose()
    }

    fn render(&self, template: &str, event: Option<Event>, is_release: bool) -> Result<String> {
        let (service, ci) = (self.service, &self.settings.ci);
        let used = self.jobs.iter().map(|job| job.assignment.runner.clone()).chain([Runner::cpu(Platform::Amd64)]);
        let machine = |runner: Runner| service.machine(ci, &runner).map(|machine| (runner, machine));
        let machines: BTreeMap<Runner, Machine> =
            BTreeSet::from_iter(used).into_iter().map(machine).collect::<Result<_>>()?;
        let branches = [&*ci.main_branch].into_iter().chain(ci.release_branches.iter().map(|pattern| &**pattern));
        let pushes = |event: &&Event| event.fills_cache() || **event == Event::Nightly && self.publishes_nightly;
        let pushing = Vec::from_iter(Event::value_variants().iter().filter(pushes));
        let data = json!({
            "mark": ownership::mark(service),
            "before": ci.before.as_ref().filter(|script| script.has_command()).map(|script| service.script(script)),
            "before_secrets": ci.secrets,
            "install": ci.install.as_ref().map(|install| service.script(&install::script(install))),
            "weekly": service.script(install::body(include_str!("weekly.sh"))),
            "branch": ci.main_branch,
            "release_branches": ci.release_branches,
            "release_regex": Vec::from_iter(ci.release_branches.iter().map(Branches::regex)).join("|"),
            "trusted": format!("{} and tags", list(branches)),
            "pushing": pushing,
            "environments": ci.environments,
            "ghcr": self.settings.registry.as_ref().is_some_and(Namespace::is_ghcr),
            "defaults": self.has_gitlab_defaults.then_some(GITLAB_DEFAULTS),
            "folder": (!self.folder.is_empty()).then(|| service.quote(self.folder)),
            // Every job has the login already.
            "secrets": Vec::from_iter(self.secrets.iter().filter(|name| !name.starts_with("ENVGEN_REGISTRY_"))),
            "runners": machines,
            "self_hosted": machines.values().any(|machine| machine.self_hosted),
            "minutes": ci.timeout.minutes(),
            "jobs": jobs::describe(self, &machines),
            "event": event,
            "is_release": is_release,
            "may_push": event.is_some_and(|event| pushing.contains(&&event)),
        });
        let mut handlebars = handlebars();
        handlebars.register_helper("slashed", Box::new(slashed));
        let broken = |error: &dyn std::fmt::Display| {
            Error::failed(format!("a pipeline's template is broken: {error}"))
                .help("this is a bug in envgen: please report it")
        };
        for (name, partial) in
            [("gitlab", include_str!("gitlab/common.hbs")), ("circleci", include_str!("circleci/common.hbs"))]
        {
            handlebars.register_partial(name, partial).map_err(|error| broken(&error))?;
        }
        handlebars.render_template(template, &data).map_err(|error| broken(&error))
    }
}

// For a regular expression between slashes.
handlebars::handlebars_helper!(slashed: |text: str| text.replace('/', "\\/"));
