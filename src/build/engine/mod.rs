//! Docker with buildx, buildah and podman.

mod build;
mod container;
mod enter;
mod find;
mod gpu;
mod images;
mod interrupt;
pub mod log;
mod run;
mod secrets;
mod stream;

use std::io;
use std::process::{Command, Stdio};

use rustix::process::{Resource, getrlimit};

pub use self::build::{Build, Output, prebuilt_name};
pub use self::container::Resources;
pub use self::enter::Enter;
pub use self::gpu::{Gpus, TOOLKIT_HELP, gpu_cards};
pub use self::interrupt::pass_on_interrupt;
pub use self::log::Failure;
pub use self::run::{Run, Step};
pub use self::secrets::Secrets;
use self::stream::stream;
use crate::host::process::Logged as _;
use crate::types::error::{Error, Result};
use crate::types::text::decode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Engine {
    Docker,
    Buildah,
    Podman,
}

impl Engine {
    pub fn program(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Buildah => "buildah",
            Self::Podman => "podman",
        }
    }

    fn ask(self, args: &[impl AsRef<std::ffi::OsStr>]) -> Result<String, String> {
        answer(Command::new(self.program()).args(args))
    }

    /// Runs a short command that is expected to work.
    fn tell(self, args: &[&str]) -> Result<String> {
        self.ask(args).map_err(|why| Error::failed(format!("{} {} failed", self.program(), args[0])).note(why))
    }

    /// As root, buildah and podman raise limits beyond what a container or a small machine allows, and then fail.
    fn limits(self) -> Vec<String> {
        if self == Self::Docker {
            return Vec::new();
        }
        let flag = |(name, resource, most)| {
            let limit = getrlimit(resource).maximum?.min(most);
            Some(format!("--ulimit={name}={limit}:{limit}"))
        };
        // podman 4 lowers its own limit of processes to this, and cannot give a container more.
        [("nofile", Resource::Nofile, u64::MAX), ("nproc", Resource::Nproc, 32768)]
            .into_iter()
            .filter_map(flag)
            .collect()
    }
}

/// The output of a short command, or else its complaint.
fn answer(command: &mut Command) -> Result<String, String> {
    match command.stdin(Stdio::null()).logged().output() {
        Ok(output) if output.status.success() => Ok(decode(&output.stdout).trim().to_owned()),
        Ok(output) => Err(decode(&output.stderr).trim().to_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err("not installed".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}
