//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::building::ShellArgs;
use super::ci::CiCommand;
use super::files::{CacheCommand, FetchArgs, MirrorArgs};
use super::setup::{DoctorArgs, File, InitArgs};
use crate::build::builder;
use crate::build::engine::Engine;
use crate::manifest::spec::Schedule;
use crate::ops::Selection;
use crate::types::name::Name;
use crate::types::platform::Platform;

const EXAMPLES: &str = "\
Examples:
  envgen init && envgen lock && envgen test    From a CMake project to passing suites
  envgen render > Dockerfile                   A Dockerfile that builds without envgen
  envgen test --incremental unit -- -R Dense   One suite, with arguments, compiling only what changed
  envgen update --security --check             Whether security fixes are pending
  envgen plan --since origin/main              What a branch makes CI do

Exit status: 0 success; 1 the answer is no; 2 bad usage or an invalid file.";

/// Reproducible build environments for native GPU libraries
#[derive(Parser)]
#[command(name = "envgen", version, disable_version_flag = true)]
#[command(after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Look for the workspace from this folder upward
    #[arg(short = 'C', global = true, value_name = "DIR", env = "ENVGEN_WORKSPACE")]
    pub directory: Option<PathBuf>,
    /// The container registry that holds built images [default: $ENVGEN_REGISTRY, or `registry` in envgen.toml]
    #[arg(long, global = true, value_name = "HOST/PATH")]
    pub registry: Option<Option<String>>,
    /// Take nothing from a container registry
    #[arg(long, global = true, conflicts_with = "registry")]
    pub no_registry: bool,
    /// Take downloads from this folder, which `envgen mirror` has written
    #[arg(long, global = true, value_name = "DIR", env = "ENVGEN_MIRROR_DIR")]
    pub mirror: Option<PathBuf>,
    /// Contact nobody: use only the cache and --mirror
    #[arg(long, global = true)]
    pub offline: bool,
    /// Show the engine's whole log while it builds
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Print the version
    #[arg(long, action = clap::ArgAction::Version)]
    version: Option<bool>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write an image for the project in this folder, or start a recipe
    Init(InitArgs),
    /// Pin every input of an image, keeping the pins that still fit
    Lock {
        #[command(flatten)]
        images: Images,
        /// Change nothing; say whether and why the lock is stale
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Move pins to the newest versions that fit
    Update(UpdateArgs),
    /// Print the Dockerfile, or an install script
    Render(RenderArgs),
    /// Download a variant's inputs into the cache, and print its folder
    Fetch(FetchArgs),
    /// Copy every input into a folder, for building without a network. Without --variant, those of every variant
    Mirror(MirrorArgs),
    /// Build an image, and print its tag
    Build(BuildArgs),
    /// Build the project and run its suites, each in a container without network
    Test(TestArgs),
    /// Enter `dev` with the project mounted, a package's stage, or the built project
    Shell(ShellArgs),
    /// Build twice without cache, and show what differs and what gives the builder away
    Verify(VerifyArgs),
    /// Check the image's binaries for what would fail on another machine
    Audit(AuditArgs),
    /// Print what an image holds, as CycloneDX JSON
    Sbom(SbomArgs),
    /// Say what must be built and tested again, and why. With --registry, that is what the registry lacks
    Plan(PlanArgs),
    /// Write a CI pipeline, or run one of its jobs
    #[command(subcommand)]
    Ci(CiCommand),
    /// Show the lines that bring in a package, a .deb or an environment variable
    Why {
        /// A package, a .deb, conda package or wheel, or a variable. An image's name may stand before it
        #[arg(value_name = "[IMAGE] NAME", required = true, num_args = 1..=2)]
        words: Vec<String>,
        #[command(flatten)]
        within: Within,
        #[command(flatten)]
        output: Output,
    },
    /// Show a variant's packages and how they depend on each other
    Graph {
        #[command(flatten)]
        pick: Pick,
        #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
        format: GraphFormat,
        #[command(flatten)]
        output: Output,
    },
    /// Show the versions, options and build flags of every variant
    Table {
        /// The image [default: `default-image`, or the only one]
        image: Option<String>,
        #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
        format: TableFormat,
        #[command(flatten)]
        output: Output,
    },
    /// List the packages that an image can ask for
    Recipes {
        /// Show this one in full
        name: Option<Name>,
        #[command(flatten)]
        output: Output,
    },
    /// Check the engine, the GPUs, the locks, the mirrors and the cache, and say what to fix
    Doctor(DoctorArgs),
    /// List or prune the downloads, or prune the registry
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Print a JSON Schema, for an editor
    Schema {
        #[arg(value_enum, default_value = "image")]
        file: File,
    },
    /// Print the completions for a shell
    Completions { shell: super::setup::Reader },
}

#[derive(Args)]
pub struct Images {
    /// The image [default: `default-image`, or the only one]
    pub image: Option<String>,
    /// Every image of the workspace
    #[arg(long, conflicts_with = "image")]
    pub all: bool,
}

#[derive(Args)]
pub struct Pick {
    /// The image [default: `default-image`, or the only one]
    pub image: Option<String>,
    #[command(flatten)]
    pub within: Within,
}

#[derive(Args)]
pub struct Within {
    /// The variant [default: `default-variant`, or the only one]
    #[arg(short = 'V', long)]
    variant: Option<String>,
    /// One of the image's platforms [default: linux/amd64, or the only one]
    #[arg(long)]
    platform: Option<Platform>,
}

impl Within {
    pub fn selection(&self) -> Selection<'_> {
        Selection { variant: self.variant.as_deref(), platform: self.platform }
    }
}

#[derive(Args)]
pub struct UpdateArgs {
    /// Packages, .deb files, conda packages or wheels [default: everything]. An image's name may stand before them
    #[arg(value_name = "NAME")]
    pub words: Vec<String>,
    /// Every image of the workspace
    #[arg(long)]
    pub all: bool,
    /// Move only .deb files, those that packages are compiled on included
    #[arg(long)]
    pub debs: bool,
    /// Put the distribution's security fixes on top of what is shipped, and compile no package
    #[arg(long, conflicts_with_all = ["debs", "recipes"])]
    pub security: bool,
    /// Change nothing; list the security fixes that are pending, and fail if there are any
    #[arg(long, requires = "security")]
    pub check: bool,
    /// Take only this envgen's built-in recipes, and keep the versions
    #[arg(long)]
    pub recipes: bool,
    /// Say what would move, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum GraphFormat {
    #[default]
    #[value(alias = "text")]
    Tree,
    Dot,
    Mermaid,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum TableFormat {
    #[default]
    Text,
    Markdown,
    Json,
}

#[derive(Args)]
pub struct Output {
    /// Report as JSON, on stdout
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Sources {
    /// They download, so the Dockerfile builds without envgen
    #[default]
    Network,
    /// They copy from envgen's cache, given as the build context `envgen-cache`
    Context,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum RenderFormat {
    #[default]
    Dockerfile,
    /// A script that installs `dev` on a machine with the same distribution
    Shell,
    /// A devcontainer.json, which gives an editor `dev`
    Devcontainer,
}

#[derive(Args)]
pub struct RenderArgs {
    #[command(flatten)]
    pub pick: Pick,
    #[arg(long, value_enum, default_value_t)]
    pub format: RenderFormat,
    /// Where the fetch stages get their files
    #[arg(long, value_enum, default_value_t)]
    pub sources: Sources,
    /// Take the packages that the registry has from there, by digest
    #[arg(long)]
    pub prebuilt: bool,
    /// Leave out what this stage does not need: base, pkg-NAME, sdk, dev, compiled, build, install, runtime, artifacts or test
    #[arg(long, value_name = "STAGE")]
    pub target: Option<String>,
    /// Write a short Dockerfile into this folder, with its scripts and lists as files beside it
    #[arg(long, value_name = "DIR")]
    pub out_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct BuildArgs {
    #[command(flatten)]
    pub pick: Pick,
    #[command(flatten)]
    pub engine: EngineArgs,
    /// The stage: base, pkg-NAME, sdk, dev, compiled, build, install, runtime, artifacts or test; or devcontainer [default: the last stage]
    #[arg(long, value_name = "STAGE")]
    pub target: Option<String>,
    /// Also give the image this tag in the engine
    #[arg(short, long)]
    pub tag: Vec<String>,
    /// Push the image to the registry, with each package and `dev` that had to be built
    #[arg(long)]
    pub push: bool,
    /// Export the stage `artifacts` into this folder
    #[arg(short = 'o', long = "output", value_name = "DIR", conflicts_with_all = ["push", "tag"])]
    pub folder: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    pub pick: Pick,
    #[command(flatten)]
    pub engine: EngineArgs,
    /// Build this published release again, from its commit and its stored inputs, and compare with the registry
    #[arg(long, value_name = "NAME", conflicts_with_all = ["package", "no_registry", "offline"])]
    pub release: Option<String>,
    /// Only this package. Its dependencies are built once
    #[arg(long, value_name = "NAME")]
    pub package: Option<String>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct AuditArgs {
    #[command(flatten)]
    pub pick: Pick,
    #[command(flatten)]
    pub engine: EngineArgs,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct SbomArgs {
    #[command(flatten)]
    pub pick: Pick,
    /// The stage: dev, test or runtime
    #[arg(long, value_name = "STAGE", default_value = "dev")]
    pub target: String,
    /// Changes nothing: an SBOM is always JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct PlanArgs {
    /// The image [default: all]
    pub image: Option<String>,
    /// What this git commit had counts as done. With --registry, it only supplies the reasons
    #[arg(long, value_name = "REV")]
    pub since: Option<String>,
    #[command(flatten)]
    pub scheduled: Scheduled,
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    pub format: TableFormat,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Scheduled {
    /// Also take the suites with `schedule = "nightly"`
    #[arg(long)]
    nightly: bool,
    /// Also take those, and the weekly ones
    #[arg(long)]
    weekly: bool,
}

impl Scheduled {
    pub fn schedule(&self) -> Option<Schedule> {
        self.weekly.then_some(Schedule::Weekly).or(self.nightly.then_some(Schedule::Nightly))
    }
}

#[derive(Args)]
pub struct EngineArgs {
    /// The engine to use [default: the first that works]
    #[arg(long, value_enum, env = "ENVGEN_ENGINE")]
    pub engine: Option<Engine>,
    /// Hand the build to this buildx builder
    #[arg(long, value_name = "NAME", env = "ENVGEN_BUILDER")]
    pub builder: Option<String>,
    /// Compile one package at a time, with this many jobs [default: all at once, each with a job per core]
    #[arg(short, long, env = "ENVGEN_JOBS", value_parser = clap::value_parser!(u32).range(1..))]
    pub jobs: Option<u32>,
    /// Take nothing from the engine's cache or the registry. With --incremental, only start its folder afresh
    #[arg(long)]
    pub no_cache: bool,
}

impl EngineArgs {
    pub fn settings(&self) -> builder::Settings<'_> {
        let Self { engine, builder, jobs, no_cache } = self;
        let builder = builder.as_deref().filter(|name| !name.is_empty());
        builder::Settings { engine: *engine, builder, jobs: *jobs, no_cache: *no_cache, ..Default::default() }
    }
}

#[derive(Args)]
pub struct TestArgs {
    /// The suites to run [default: all]. An image's name may stand before them
    #[arg(value_name = "SUITE")]
    pub words: Vec<String>,
    #[command(flatten)]
    pub within: Within,
    #[command(flatten)]
    pub engine: EngineArgs,
    /// Fail a suite whose GPUs are missing, instead of skipping it
    #[arg(long)]
    pub require_gpu: bool,
    #[command(flatten)]
    pub scheduled: Scheduled,
    /// Record each suite that passes in the registry, for `plan --registry`
    #[arg(long, conflicts_with = "args")]
    pub record: bool,
    /// Keep the build folder, so that only what an edit touches is compiled. Such a build is never pushed or recorded
    #[arg(long, conflicts_with = "record")]
    pub incremental: bool,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Copy each suite's `outputs` into a folder under this one
    #[arg(long, value_name = "DIR", default_value = "test-outputs")]
    pub outputs: PathBuf,
    #[command(flatten)]
    pub output: Output,
    /// Passed to each suite's command
    #[arg(last = true)]
    pub args: Vec<String>,
}
