//! `envgen ci`.

use std::path::Path;

use clap::{Args, Subcommand};

use super::args::{EngineArgs, Pick};
use super::building::{verdict, with_unit};
use super::terminal::Terminal;
use super::{Answer, plan, report, selected, with_locks};
use crate::build::GlobalContext;
use crate::build::unit::BuildUnit;
use crate::host::cache::write_atomically;
use crate::manifest::ci::Service;
use crate::ops;
use crate::ops::ci::{OUT, Pipeline};
use crate::plan::Event;
use crate::types::digest::to_value;
use crate::types::error::{Error, Result};

#[derive(Subcommand)]
pub enum CiCommand {
    /// Write .github/workflows/envgen.yml
    Github(FileArgs),
    /// Write .gitlab-ci.yml
    Gitlab(FileArgs),
    /// Write .circleci/config.yml
    Circleci(FileArgs),
    /// Write Jenkinsfile
    Jenkins(FileArgs),
    /// The first job: print the other jobs that are needed, as one line of JSON
    Plan {
        #[command(flatten)]
        occasion: Occasion,
        /// Also write the jobs as this service takes them, and check that its file can run them
        #[arg(long, value_enum)]
        service: Option<Service>,
    },
    /// Next: build the packages and environments that several variants need
    Shared {
        #[command(flatten)]
        job: JobArgs,
        /// Only this stage of the variant: pkg-NAME, sdk or dev [default: all that any variants share]
        #[arg(long, value_name = "STAGE")]
        target: Option<String>,
    },
    /// Then, for each variant: build its image and artifacts
    Build(JobArgs),
    /// Then: run the suites that have not passed yet, and fail if a GPU is missing
    Test {
        #[command(flatten)]
        job: JobArgs,
        /// Only the suites of this runner
        #[arg(long, value_name = "NAME")]
        runner: Option<String>,
    },
    /// Last: publish a variant that is in `publish-variants` and has passed
    Publish(JobArgs),
}

#[derive(Args)]
pub struct FileArgs {
    /// Change nothing; say whether the file is outdated
    #[arg(long)]
    check: bool,
    /// Print the file instead
    #[arg(long, conflicts_with = "check")]
    stdout: bool,
}

#[derive(Args)]
pub struct Occasion {
    /// What started the pipeline
    #[arg(long, value_enum, env = "ENVGEN_EVENT", default_value = "pull-request")]
    event: Event,
    /// The git tag that is being built. It goes into the tags that are published
    #[arg(long, env = "ENVGEN_RELEASE", value_name = "NAME")]
    release: Option<String>,
}

#[derive(Args)]
pub struct JobArgs {
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    occasion: Occasion,
    #[command(flatten)]
    engine: EngineArgs,
}

impl CiCommand {
    pub fn event(&self) -> Option<Event> {
        match self {
            Self::Plan { occasion, .. } => Some(occasion.event),
            Self::Shared { job, .. } | Self::Build(job) | Self::Test { job, .. } | Self::Publish(job) => {
                Some(job.occasion.event)
            }
            Self::Github(_) | Self::Gitlab(_) | Self::Circleci(_) | Self::Jenkins(_) => None,
        }
    }
}

impl Occasion {
    fn pipeline<'a>(&'a self, gctx: &'a GlobalContext<'a>) -> Result<Pipeline<'a>> {
        Pipeline::join(gctx, self.event, self.release.as_deref().filter(|name| !name.is_empty()))
    }
}

impl JobArgs {
    fn run<T>(
        &self,
        gctx: &GlobalContext<'_>,
        job: impl FnOnce(&Pipeline<'_>, &BuildUnit<'_>, crate::build::builder::Settings<'_>) -> Result<T>,
    ) -> Result<T> {
        let run = |unit: &BuildUnit<'_>| job(&self.occasion.pipeline(gctx)?, unit, self.engine.settings());
        with_unit(gctx, self.pick.image.as_deref(), &self.pick.within, run)
    }
}

pub fn run(gctx: &GlobalContext<'_>, terminal: &Terminal, command: &CiCommand) -> Result<Answer> {
    let images = || with_locks(gctx.workspace, selected(gctx.workspace, None, true)?);
    let file = |service: Service, args: &FileArgs| -> Result<String> {
        let file = ops::pipeline::render(gctx, &images()?, service)?;
        if args.stdout {
            return Ok(file.text);
        }
        if args.check {
            file.check()?;
        }
        let (path, is_written) = (service.path(), !args.check && file.write(gctx)?);
        terminal.line(&if is_written { format!("Wrote {path}") } else { format!("{path} is up to date") });
        Ok(String::new())
    };
    let data = match command {
        CiCommand::Github(args) => file(Service::Github, args)?,
        CiCommand::Gitlab(args) => file(Service::Gitlab, args)?,
        CiCommand::Circleci(args) => file(Service::Circleci, args)?,
        CiCommand::Jenkins(args) => file(Service::Jenkins, args)?,
        CiCommand::Plan { occasion, service } => {
            service.iter().try_for_each(|service| ops::pipeline::check_login(gctx.workspace, *service))?;
            let (images, pipeline) = (images()?, occasion.pipeline(gctx)?);
            let planned = pipeline.plan(&images)?;
            service
                .iter()
                .try_for_each(|service| ops::pipeline::hand_to(&pipeline, &images, *service, &planned.jobs))?;
            write_atomically(&Path::new(OUT).join("plan.md"), plan::markdown(&planned).as_bytes())?;
            write_atomically(&Path::new(OUT).join("plan.json"), report::json(&planned).as_bytes())?;
            terminal.line(plan::text(&planned).trim_end());
            format!("{}\n", to_value(&planned.jobs))
        }
        CiCommand::Shared { job, target: Some(target) } => {
            job.run(gctx, |pipeline, unit, settings| pipeline.shared(unit, target, settings))?;
            String::new()
        }
        CiCommand::Shared { job: JobArgs { pick, occasion, engine }, target: None } => {
            let selection = pick.within.selection();
            if pick.image.is_some() || selection.variant.is_some() {
                return Err(
                    Error::invalid("an image or a variant goes with --target").help("add that, or leave them out")
                );
            }
            occasion.pipeline(gctx)?.all_shared(&images()?, selection.platform, engine.settings())?;
            String::new()
        }
        CiCommand::Build(args) => {
            args.run(gctx, |pipeline, unit, settings| pipeline.build(unit, settings))?;
            String::new()
        }
        CiCommand::Test { job, runner } => {
            let results = job.run(gctx, |pipeline, unit, settings| pipeline.test(unit, runner.as_deref(), settings))?;
            return Ok(verdict(terminal, &results, false));
        }
        CiCommand::Publish(args) => {
            let references = args.run(gctx, ops::publish::publish)?;
            references.iter().map(|reference| format!("{reference}\n")).collect()
        }
    };
    Ok(data.into())
}
