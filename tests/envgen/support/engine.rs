//! For tests on real engines.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use super::{Output, Workspace, sha256};

/// Two builds of one stage at a time would confuse what each log shows as cached.
pub fn turn(engine: &str) -> MutexGuard<'static, u32> {
    static TURNS: [Mutex<u32>; 3] = [const { Mutex::new(0) }; 3];
    let index = ["docker", "buildah", "podman"].iter().position(|name| *name == engine).unwrap();
    let mut turns = TURNS[index].lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    *turns += 1;
    // Each test leaves hundreds of megabytes.
    if engine == "docker" && turns.is_multiple_of(5) && std::env::var_os("ENVGEN_TEST_OWN_DOCKER").is_some() {
        for args in [&["image", "prune"][..], &["builder", "prune", "--keep-storage=6GB"]] {
            assert!(Command::new("docker").args(args).args(["--all", "--force"]).output().unwrap().status.success());
        }
    }
    turns
}

/// Keeps a stage from being served by the cache of an earlier run.
pub fn nonce() -> String {
    sha256(format!("{:?}", SystemTime::now()))
}

/// What the scripts have announced in the engine's own log, which they do only when they really run.
pub fn ran(output: &Output) -> String {
    let announced = |line: &str| match line.split_once("envgen: ")?.1.split(' ').collect::<Vec<_>>()[..] {
        ["building", package, _] => Some(package.to_owned()),
        ["project", "compile"] => Some("project".to_owned()),
        _ => None,
    };
    output.stderr.lines().filter_map(announced).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let mut tries = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(50)));
    assert!(tries.any(|_| holds()), "never: {what}");
}

pub fn is_running(word: &str) -> bool {
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    processes.any(|entry| fs::read(entry.path().join("cmdline")).is_ok_and(|line| line.starts_with(word.as_bytes())))
}

/// The command that prints the IDs of all containers.
pub fn containers(engine: &str) -> String {
    let list = match engine {
        "buildah" => "containers",
        "podman" => "ps --all --external",
        _ => "ps --all",
    };
    format!("{engine} {list} --quiet")
}

impl Workspace {
    /// Runs another program in the workspace.
    pub fn tool(&self, program: &str, args: &[&str]) -> Output {
        self.finish(Command::new(program).args(args).current_dir(self.path("")))
    }

    /// A plain `docker build`. Like envgen, it asks again if containerd has collected a snapshot under BuildKit.
    #[track_caller]
    pub fn docker_build(&self, args: &[&str]) -> Output {
        let build = || self.tool("docker", &[&["build"], args].concat());
        let first = build();
        if first.code != Some(0) && first.stderr.contains("does not exist: not found") { build() } else { first }.ok()
    }

    /// Builds a stage, and runs a script in it without network.
    #[track_caller]
    pub fn inside(&self, stage: &str, script: &str) -> String {
        let tag = self.ok(&format!("build --engine docker --target {stage}")).stdout;
        self.tool("docker", &["run", "--rm", "--network=none", tag.trim(), "bash", "-ec", script]).ok().stdout
    }

    /// Runs a script in the workspace, with a git that has a user and takes submodules from this machine.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let settings = "git() { command git -c user.name=test -c user.email=test@example.org -c commit.gpgSign=false \
                        -c tag.gpgSign=false -c protocol.file.allow=always -c init.defaultBranch=main \"$@\"; }";
        self.tool("bash", &["-euc", &format!("{settings}\n{script}")]).ok().stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn commit(&self) {
        self.sh("git init --quiet; git add --all; git commit --quiet --allow-empty --message=test");
    }
}

macro_rules! on_each_engine {
    ($($test:ident),*) => {
        on_each_engine!(@ docker, $($test),*);
        on_each_engine!(@ buildah, $($test),*);
        on_each_engine!(@ podman, $($test),*);
    };
    (@ $engine:ident, $($test:ident),*) => {
        mod $engine {
            $(#[test]
            #[ignore = "needs an engine"]
            fn $test() {
                let _turn = crate::support::engine::turn(stringify!($engine));
                super::$test(stringify!($engine));
            })*
        }
    };
}
pub(crate) use on_each_engine;
