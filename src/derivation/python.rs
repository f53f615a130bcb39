//! The stages that make a virtual environment.

use std::collections::BTreeSet;

use super::conda::Installed;
use super::fetch::Downloader;
use super::model::{Derivation, Fetched, File, Graph, Mount, Operation, Parent, StageId, Topic};
use super::scripts;
use super::shell::Assignments;
use crate::lockfile::{PinnedFile, Role, WheelSet};
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::Variables;

pub struct Venv<'a> {
    pub user: &'a str,
    pub set: &'a WheelSet,
    /// Leaves out the wheels that these requirements do not need.
    pub only: Option<&'a BTreeSet<String>>,
    pub conda: &'a [Installed],
}

impl Venv<'_> {
    /// The stage `python-USER`.
    pub fn install(&self, graph: &mut Graph, downloader: Downloader, parent: StageId) -> StageId {
        let home = &TOOLS.python.home;
        let own = self.conda.iter().find(|installed| installed.role == Role::Python);
        let command =
            ["bash", "/run/envgen/scripts/install.sh", home, own.map_or("/usr", |installed| &installed.prefix)];
        let run = Operation::run(&command, self.mounts(graph, downloader).into_iter().chain(own.map(Installed::mount)));
        let derivation = Derivation::new(self.name(), Parent::Stage(parent), [run]);
        graph.add(derivation.comment(format!("A virtual environment in {home}.")))
    }

    fn name(&self) -> String {
        format!("python-{}", self.user)
    }

    /// What `scripts/python/common.sh` reads.
    pub fn mounts(&self, graph: &mut Graph, downloader: Downloader) -> Vec<Mount> {
        let (name, wheels) = (self.name(), &self.set.wheels);
        let fetched = wheels.iter().filter_map(|wheel| Fetched::of(PinnedFile::Wheel(wheel))).collect();
        let lines =
            wheels.iter().map(|wheel| format!("{} {} {}\n", wheel.sha256, wheel.name, wheel.location.file_name()));
        let mut files = vec![File::new("wheels", Topic::Derived, lines.collect::<String>())];
        if let Some(requirements) = self.only {
            let lines: String = requirements.iter().map(|line| format!("{line}\n")).collect();
            files.push(File::new("requirements", Topic::part("what the project requires"), format!("pip\n{lines}")));
        }
        vec![
            scripts::mount(graph, "python", scripts::OWN),
            scripts::steps(graph, &name, files),
            downloader.mount(graph, &name, vec![fetched]),
        ]
    }
}

/// What makes pip install into a build's prefix. `chosen` are the variables that the stage has been given.
pub fn set_pip(inputs: &mut Assignments, prefix: &str, chosen: &Variables) {
    inputs.export(Topic::Derived, "PIP_PREFIX", prefix);
    for (variable, value) in TOOLS.python.build_env.iter().filter(|(variable, _)| !chosen.contains_key(*variable)) {
        inputs.export(Topic::Derived, variable, value);
    }
}
