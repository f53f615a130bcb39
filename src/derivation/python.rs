//! The stages that make a virtual environment.

use super::conda::Installed;
use super::fetch::Downloader;
use super::model::{Derivation, Fetched, File, Graph, Operation, Parent, StageId, Topic};
use super::scripts;
use super::shell::Assignments;
use crate::lockfile::{PinnedFile, Role, WheelSet};
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::Variables;

/// The stage `python-USER`.
pub fn install(
    graph: &mut Graph,
    downloader: Downloader,
    parent: StageId,
    set: &WheelSet,
    conda: &[Installed],
    user: &str,
) -> StageId {
    let (name, home) = (format!("python-{user}"), &TOOLS.python.home);
    let fetched = set.wheels.iter().filter_map(|wheel| Fetched::of(PinnedFile::Wheel(wheel))).collect();
    let lines =
        set.wheels.iter().map(|wheel| format!("{} {} {}\n", wheel.sha256, wheel.name, wheel.location.file_name()));
    let names = File::new("wheels", Topic::Derived, lines.collect::<String>());
    let mounts = [
        scripts::mount(graph, "python", scripts::OWN),
        scripts::steps(graph, &name, vec![names]),
        downloader.mount(graph, &name, vec![fetched]),
    ];
    let own = conda.iter().find(|installed| installed.role == Role::Python);
    let command = ["bash", "/run/envgen/scripts/install.sh", home, own.map_or("/usr", |installed| &installed.prefix)];
    let run = Operation::run(&command, mounts.into_iter().chain(own.map(Installed::mount)));
    graph.add(Derivation::new(name, Parent::Stage(parent), [run]).comment(format!("A virtual environment in {home}.")))
}

/// What makes pip install into a build's prefix. `chosen` are the variables that the stage has been given.
pub fn set_pip(inputs: &mut Assignments, prefix: &str, chosen: &Variables) {
    inputs.export(Topic::Derived, "PIP_PREFIX", prefix);
    for (variable, value) in TOOLS.python.build_env.iter().filter(|(variable, _)| !chosen.contains_key(*variable)) {
        inputs.export(Topic::Derived, variable, value);
    }
}
