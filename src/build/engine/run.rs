//! Runs a command in a fresh container.

use std::io;
use std::path::Path;
use std::process::Command;

use fs_err as fs;
use rustix::process::Signal;

use super::{Engine, Resources, Secrets, stream};
use crate::types::error::{Error, Result};

const OUTPUTS: &str = "/tmp/envgen-outputs";

#[derive(Default)]
pub struct Run<'a> {
    pub image: &'a str,
    pub command: &'a [String],
    /// With these, the container ends when envgen does, however that ends. It then has no `outputs`.
    pub secrets: Option<&'a Secrets>,
    pub network: bool,
    pub resources: Resources<'a>,
    /// Where what the command leaves in `$ENVGEN_OUTPUTS` is copied to.
    pub outputs: Option<&'a Path>,
}

/// What happens to a command.
pub enum Step<'a> {
    Begun,
    Line(&'a str),
    /// With its exit status, unless a signal has ended it.
    Ended(Option<i32>),
}

impl Engine {
    /// Like [`Self::run`], in one request to an engine on this machine. The command is asked to stop, and not killed.
    pub fn run_here(
        self,
        image: &str,
        words: &[String],
        resources: &Resources<'_>,
        each: impl FnMut(&str) -> io::Result<()>,
    ) -> Result<Option<i32>> {
        let mut running = vec!["--network=none".to_owned()];
        running.extend((self != Self::Buildah).then(|| "--log-driver=none".to_owned()));
        running.extend(self.mounting(resources));
        let status = self.run_once(image, &self.creating(image, resources), &running, |mut command| {
            command.args(words);
            stream(command, None, Signal::TERM, each)
        });
        Ok(status?.code())
    }

    /// Returns the command's exit status, or `None` if a signal ended it.
    pub fn run(self, run: &Run<'_>, each: impl FnMut(&str) -> io::Result<()>) -> Result<Option<i32>> {
        let complain = |why: String| Error::failed(format!("{} cannot run {}", self.program(), run.image)).note(why);
        let outputs =
            run.outputs.map(|folder| fs::create_dir_all(folder).and_then(|()| fs::canonicalize(folder))).transpose()?;
        let mut flags = vec![format!("--network={}", if run.network { "host" } else { "none" })];
        flags.extend(outputs.as_ref().map(|_| format!("--env=ENVGEN_OUTPUTS={OUTPUTS}")));
        let launcher = run.secrets.iter().flat_map(|_| Secrets::launcher()).map(str::to_owned);
        let words: Vec<String> = launcher.chain(run.command.iter().cloned()).collect();

        let mut create = vec![if self == Self::Buildah { "from" } else { "create" }.to_owned()];
        create.extend(self.creating(run.image, &run.resources));
        if self == Self::Buildah {
            create.push(run.image.into());
        } else {
            // The engine need not keep a copy of the output, which may be large or secret.
            flags.push("--log-driver=none".to_owned());
            if run.secrets.is_some() {
                flags.extend(["--interactive", "--rm"].map(str::to_owned));
            }
            create.extend(flags.iter().cloned().chain([run.image.into()]).chain(words.iter().cloned()));
        }
        let container = self.ask(&create).map_err(complain)?;

        let mut command = Command::new(self.program());
        if self == Self::Buildah {
            command.arg("run").args(flags);
            command.args(outputs.iter().map(|folder| format!("--volume={}:{OUTPUTS}:z", folder.display())));
            command.args([&container, "--"]).args(words);
        } else {
            command.args(["start", "--attach"]).args(run.secrets.map(|_| "--interactive")).arg(&container);
        }
        // Docker and podman would pass a gentler signal on to a first process that ignores it. Removing ends that one.
        let stop = if self == Self::Buildah { Signal::TERM } else { Signal::KILL };
        let status = stream(command, run.secrets, stop, each);
        // Copying, unlike a mount, works with a remote daemon and leaves the files to the user.
        let copy =
            |folder: &Path| self.ask(&["cp".into(), format!("{container}:{OUTPUTS}/."), folder.display().to_string()]);
        let copied = if self == Self::Buildah { Ok(None) } else { outputs.as_deref().map(copy).transpose() };
        let _ = if self == Self::Buildah {
            self.ask(&["rm", &container])
        } else {
            self.ask(&["rm", "--force", &container])
        };

        let status = status?;
        if status.success() {
            copied.map_err(complain)?;
        }
        Ok(status.code())
    }
}
