//! One run of an engine's builder.

use std::io::Write as _;
use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::Command;

use fs_err as fs;
use rustix::process::Signal;

use super::log::{Failure, Follower};
use super::{Engine, stream};
use crate::build::store::{Export, Format, LocalImage};
use crate::derivation::model::SOURCE_DATE_EPOCH;
use crate::host::progress::{Event, Progress};
use crate::render::dockerfile::CACHE_CONTEXT;
use crate::types::digest::Digest;
use crate::types::error::Result;
use crate::types::platform::Platform;

/// For a fault of BuildKit's own. It keeps what it has built, so another try is short.
const TRIES: u32 = 4;

pub struct Build<'a> {
    pub dockerfile: &'a str,
    pub context: &'a Path,
    pub downloads: &'a Path,
    /// The images that the Dockerfile names by [`prebuilt_name`].
    pub prebuilt: Vec<&'a LocalImage>,
    pub platform: Platform,
    pub target: &'a str,
    pub builder: Option<&'a str>,
    pub jobs: Option<u32>,
    pub no_cache: bool,
    /// Runs the engine in another time zone and with another umask, to show that neither matters.
    /// Such a build shares no step with another.
    pub perturb_host: bool,
    /// It is added to.
    pub log: &'a Path,
    /// What to do about a failure, in lines.
    pub advise: &'a dyn Fn(&Failure<'_>) -> Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Output<'a> {
    /// Into the engine's own store, under this tag. That is quick, but Docker leaves the files' times as they are.
    Tag(&'a str),
    /// As an image in a folder.
    Export(&'a Export<'a>),
    /// The stage's files, into this folder.
    Files(&'a Path),
    /// The stage is built for what it does to the engine's caches.
    Nothing,
}

pub fn prebuilt_name(image: &LocalImage) -> String {
    format!("localhost/envgen/prebuilt:{}", image.digest().short())
}

/// `--output` and `--mount` are lines of CSV.
pub(super) fn csv(key: &str, folder: &Path) -> String {
    let field = format!("{key}={}", folder.display());
    if field.contains([',', '"']) { format!("\"{}\"", field.replace('"', "\"\"")) } else { field }
}

impl Engine {
    /// Returns how an export is laid out.
    pub fn build(self, build: &Build<'_>, output: Output<'_>, progress: Progress<'_>) -> Result<Format> {
        let scratch = tempfile::tempdir()?;
        let unique = Digest::of_path(scratch.path()).short();
        // Without layouts, what a build starts from is loaded into the engine's store first, and its result saved from there.
        let moves_images = !build.prebuilt.is_empty() || matches!(output, Output::Export(_));
        let has_layouts = moves_images && self.has_layouts(build.builder);
        let passing = format!("localhost/envgen/export:{unique}");
        let (output, saved) = match output {
            Output::Export(export) if !has_layouts => (Output::Tag(&passing), Some(export.folder())),
            Output::Export(export) => export.spare_known_layers().map(|()| (output, None))?,
            output => (output, None),
        };
        let mut flags = Vec::new();
        for image in &build.prebuilt {
            let (name, folder) = (prebuilt_name(image), image.folder().display());
            if has_layouts {
                // The digest decides, but buildx 0.33.0 fails without a tag.
                flags.push(format!("--build-context={name}=oci-layout://{folder}:latest@sha256:{}", image.digest()));
            } else if self.image_id(&name).is_none() {
                self.load(image, &name)?;
            }
        }
        if self == Self::Docker && build.perturb_host {
            // Even without cache, BuildKit takes a step from any running build that has it. No other has this host.
            flags.push(format!("--add-host={unique}.invalid:127.0.0.1"));
        }

        let mut log = fs::OpenOptions::new().create(true).append(true).open(build.log)?;
        for tries in 1.. {
            let mut command = self.build_command(build, output, scratch.path())?;
            command.args(&flags).arg(build.context);
            // On SIGINT or SIGTERM podman may end before its step does, which then runs on. So Ctrl-C must not reach it.
            let stop = if self == Self::Podman {
                command.process_group(0);
                Signal::HUP
            } else {
                Signal::TERM
            };
            let mut follower = Follower::new(self, progress);
            let status = stream(command, None, stop, |line| {
                progress(Event::Log(line));
                follower.read(line);
                writeln!(log, "{line}")
            })?;
            if status.success() {
                follower.finish();
                break;
            }
            if !follower.is_transient || tries == TRIES {
                let mut help = follower.advice(build.advise);
                help.push(format!("the whole log is in {}", build.log.display()));
                return Err(follower.failure().help(help.join("\n")));
            }
            progress(Event::Status("BuildKit has stopped on a fault of its own, so it is asked again"));
        }
        saved.map_or(Ok(Format::OciLayout), |folder| self.save(&passing, &folder))
    }

    /// Whether its builder reads and writes OCI layouts. Only BuildKit does, and not on Docker's classic image store.
    pub(super) fn has_layouts(self, builder: Option<&str>) -> bool {
        let says = |args: &[&str], words: &str| self.ask(args).is_ok_and(|answer| answer.contains(words));
        self == Self::Docker
            && (says(&["info", "--format", "{{.DriverStatus}}"], "io.containerd.snapshotter")
                || self.has_own_store(builder))
    }

    /// Whether one of Docker's builders is another BuildKit than the daemon's.
    pub(super) fn has_own_store(self, builder: Option<&str>) -> bool {
        let answer = self.ask(&[&["buildx", "inspect"], builder.as_slice()].concat()).unwrap_or_default();
        answer.lines().filter_map(|line| line.strip_prefix("Driver:")).any(|driver| driver.trim() != "docker")
    }

    fn build_command(self, build: &Build<'_>, output: Output<'_>, scratch: &Path) -> Result<Command> {
        let (dockerfile, ignore) = (scratch.join("Dockerfile"), scratch.join("Dockerfile.dockerignore"));
        fs::write(&dockerfile, build.dockerfile)?;
        // The context has been filtered already, and may hold the project's own ignore files.
        fs::write(&ignore, "")?;

        let mut command = Command::new(if build.perturb_host { "sh" } else { self.program() });
        if build.perturb_host {
            command.args(["-c", r#"umask 077 && exec "$@""#, "sh", self.program()]).env("TZ", "ODD-13:45");
        }
        if self == Self::Docker {
            command.args(["buildx", "build", "--progress=plain", "--provenance=false"]);
            command.args(build.builder.map(|builder| format!("--builder={builder}")));
            command.arg(format!("--build-arg=SOURCE_DATE_EPOCH={SOURCE_DATE_EPOCH}"));
        } else {
            command
                .args(["build", "--layers", "--force-rm", "--pull=never", "--rewrite-timestamp"])
                .args(self.limits());
            command.arg(format!("--source-date-epoch={SOURCE_DATE_EPOCH}")).arg("--ignorefile").arg(ignore);
        }
        match output {
            Output::Tag(tag) => command
                .arg(format!("--tag={tag}"))
                .args((self == Self::Docker).then_some("--output=type=docker,compression=uncompressed")),
            Output::Nothing => command.args((self == Self::Docker).then_some("--output=type=cacheonly")),
            Output::Files(folder) => command.arg(format!("--output=type=local,{}", csv("dest", folder))),
            // Told to rewrite times or to compress, BuildKit would do that to every layer, at each export.
            Output::Export(export) => command
                .arg(format!("--output=type=oci,tar=false,compression=uncompressed,{}", csv("dest", &export.folder()))),
        };
        command.arg("--file").arg(dockerfile).arg(format!("--target={}", build.target));
        command.arg(format!("--platform={}", build.platform));
        command.arg(format!("--build-context={CACHE_CONTEXT}={}", build.downloads.display()));
        // For BuildKit the flag would also empty the compiler cache, and a perturbed build shares no step anyway.
        command.args((build.no_cache && !(self == Self::Docker && build.perturb_host)).then_some("--no-cache"));
        if let Some(jobs) = build.jobs {
            fs::write(scratch.join("jobs"), jobs.to_string())?;
            command.arg(format!("--secret=id=jobs,src={}", scratch.join("jobs").display()));
        }
        Ok(command)
    }
}
