//! Hands the terminal to a container.

use std::io::{self, IsTerminal as _};
use std::path::Path;
use std::process::Command;

use super::Engine;
use super::build::csv;
use crate::host::process::Logged as _;
use crate::types::error::Result;

#[derive(Default)]
pub struct Enter<'a> {
    pub image: &'a str,
    pub command: Vec<String>,
    /// A folder of this machine, which becomes `/src` and the place to start in.
    pub folder: Option<&'a Path>,
    /// The user and the group, in place of root.
    pub user: Option<(u32, u32)>,
    pub gpus: bool,
    pub shm: Option<&'a str>,
    /// Lets a debugger trace, and turn address randomisation off.
    pub debug: bool,
}

impl Engine {
    /// Returns the command's exit status. The container has no network.
    pub fn enter(self, enter: &Enter<'_>) -> Result<Option<i32>> {
        let mut creating = self.creating(enter.gpus, enter.shm);
        creating.extend(
            enter
                .debug
                .then_some(["--cap-add=SYS_PTRACE", "--security-opt=seccomp=unconfined"])
                .into_iter()
                .flatten()
                .map(str::to_owned),
        );
        let mut running = vec!["--network=none".to_owned()];
        running.extend((io::stdin().is_terminal() && io::stdout().is_terminal()).then(|| "--tty".to_owned()));
        if let Some(folder) = enter.folder {
            running.extend(match self {
                // Its --mount throws away what is written.
                Self::Buildah => [format!("--volume={}:/src", folder.display()), "--workingdir=/src".to_owned()],
                _ => [format!("--mount=type=bind,{},target=/src", csv("source", folder)), "--workdir=/src".to_owned()],
            });
        }
        // Without root, buildah, podman and a rootless Docker map the container's root to the user.
        if let Some((user, group)) = enter.user
            && self.runs_as_root()
        {
            running.extend([format!("--user={user}:{group}"), "--env=HOME=/tmp".to_owned()]);
        }

        let mut command = Command::new(self.program());
        if self != Self::Buildah {
            command.args(["run", "--rm", "--interactive"]).args(creating).args(running).arg(enter.image);
            return Ok(command.args(&enter.command).logged().status()?.code());
        }
        let from: Vec<&str> =
            ["from"].into_iter().chain(creating.iter().map(String::as_str)).chain([enter.image]).collect();
        let container = self.tell(&from)?;
        let status = command.arg("run").args(running).args([&container, "--"]).args(&enter.command).logged().status();
        self.tell(&["rm", &container])?;
        Ok(status?.code())
    }

    fn runs_as_root(self) -> bool {
        let (format, rootless) = match self {
            Self::Docker => ("{{.SecurityOptions}}", "rootless"),
            Self::Buildah => ("{{.host.rootless}}", "true"),
            Self::Podman => ("{{.Host.Security.Rootless}}", "true"),
        };
        !self.ask(&["info", "--format", format]).is_ok_and(|answer| answer.contains(rootless))
    }
}
