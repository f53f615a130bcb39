//! What a container is made with.

use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use super::Engine;
use super::build::csv;
use crate::ecosystem::gpu::devices::Device;
use crate::host::process::Logged as _;
use crate::types::error::Result;

/// SELinux keeps a container from the GPUs and from the user's files. Relabelling those would outlast the container,
/// and lock out whatever else relies on their labels.
const UNLABELLED: &str = "--security-opt=label=disable";

/// The ways to lift the limit on locked memory. An engine that lacks the right to one may refuse to start, or ignore it.
const UNLOCKING: [&str; 2] = ["--ulimit=memlock=-1:-1", "--cap-add=IPC_LOCK"];

/// What a container gets of the machine.
#[derive(Clone, Default, PartialEq)]
pub struct Resources<'a> {
    pub gpus: &'a [Device],
    /// The parts of the driver that come with them.
    pub capabilities: String,
    pub shm: Option<&'a str>,
    /// Folders of this machine, each with where it is mounted.
    pub folders: Vec<(PathBuf, &'static str)>,
}

impl Engine {
    /// The flags that a container of this image is made with.
    pub(super) fn creating(self, image: &str, resources: &Resources<'_>) -> Vec<String> {
        let Resources { gpus, capabilities, shm, folders } = resources;
        let mut flags = self.gpu_flags(gpus, capabilities);
        let mut shm = shm.map(str::to_owned);
        // NCCL passes data between GPUs through shared and locked memory. Only what is used of either costs any.
        if !gpus.is_empty() {
            shm.get_or_insert_with(|| format!("{}g", gpus.len()));
            flags.extend(UNLOCKING.into_iter().filter(|flag| self.starts_with(image, flag)).map(str::to_owned));
        }
        flags.extend((!gpus.is_empty() || !folders.is_empty()).then(|| UNLABELLED.to_owned()));
        flags.extend(shm.map(|size| format!("--shm-size={size}")));
        [self.always(), flags].concat()
    }

    /// The flags that mount its folders.
    pub(super) fn mounting(self, Resources { folders, .. }: &Resources<'_>) -> Vec<String> {
        let flag = |(folder, target): &(PathBuf, &str)| match self {
            // Its --mount throws away what is written.
            Self::Buildah => format!("--volume={}:{target}", folder.display()),
            _ => format!("--mount=type=bind,{},target={target}", csv("source", folder)),
        };
        folders.iter().map(flag).collect()
    }

    fn always(self) -> Vec<String> {
        [vec!["--pull=never".to_owned()], self.limits()].concat()
    }

    /// Only trying tells, since the engine's rights need not be envgen's.
    fn starts_with(self, image: &str, flag: &str) -> bool {
        let creating = [self.always(), vec![flag.to_owned()]].concat();
        let status = self.run_once(image, &creating, &["--network=none".to_owned()], |mut command| {
            Ok(command
                .arg("true")
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .logged()
                .status()?)
        });
        status.is_ok_and(|status| status.success())
    }

    /// `launch` adds the container's command, and runs it. The container is then removed.
    pub(super) fn run_once(
        self,
        image: &str,
        creating: &[String],
        running: &[String],
        launch: impl FnOnce(Command) -> Result<ExitStatus>,
    ) -> Result<ExitStatus> {
        let mut command = Command::new(self.program());
        if self != Self::Buildah {
            command.args(["run", "--rm"]).args(creating).args(running).arg(image);
            return launch(command);
        }
        let from: Vec<&str> = ["from"].into_iter().chain(creating.iter().map(String::as_str)).chain([image]).collect();
        let container = self.tell(&from)?;
        command.arg("run").args(running).args([&container, "--"]);
        let status = launch(command);
        self.tell(&["rm", &container])?;
        status
    }
}
