//! Hands the terminal to a container.

use std::io::{self, IsTerminal as _};

use super::{Engine, Resources};
use crate::host::process::Logged as _;
use crate::types::error::Result;

#[derive(Default)]
pub struct Enter<'a> {
    pub image: &'a str,
    pub command: Vec<String>,
    /// The folder to start in.
    pub start: Option<&'a str>,
    /// The user and the group, in place of root.
    pub user: Option<(u32, u32)>,
    pub resources: Resources<'a>,
    /// Lets a debugger trace, and turn address randomisation off.
    pub debug: bool,
}

impl Engine {
    /// Returns the command's exit status. The container has no network.
    pub fn enter(self, enter: &Enter<'_>) -> Result<Option<i32>> {
        let mut creating = self.creating(enter.image, &enter.resources);
        if enter.debug {
            creating.extend(["--cap-add=SYS_PTRACE", "--security-opt=seccomp=unconfined"].map(str::to_owned));
        }
        // Without a network, Docker gives the host name no address, and a user who is not root cannot add one.
        if self == Self::Docker {
            creating.extend(["--hostname=envgen", "--add-host=envgen:127.0.0.1"].map(str::to_owned));
        }
        let mut running = vec!["--network=none".to_owned()];
        running.extend((self != Self::Buildah).then(|| "--interactive".to_owned()));
        running.extend((io::stdin().is_terminal() && io::stdout().is_terminal()).then(|| "--tty".to_owned()));
        running.extend(self.mounting(&enter.resources));
        let flag = if self == Self::Buildah { "--workingdir" } else { "--workdir" };
        running.extend(enter.start.map(|folder| format!("{flag}={folder}")));
        // Without root, buildah, podman and a rootless Docker map the container's root to the user.
        if let Some((user, group)) = enter.user
            && self.runs_as_root()
        {
            running.extend([format!("--user={user}:{group}"), "--env=HOME=/tmp".to_owned()]);
        }

        let status = self.run_once(enter.image, &creating, &running, |mut command| {
            Ok(command.args(&enter.command).logged().status()?)
        })?;
        Ok(status.code())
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
