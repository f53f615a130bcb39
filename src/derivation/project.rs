//! The stage `compiled`: the project, and nothing of its suites.

use super::files::ProjectFiles;
use super::model::{Accelerators, Derivation, File, Graph, Mount, Operation, Parent, StageId, Topic};
use super::shell::Assignments;
use super::{Inputs, python, scripts, ship, steps};
use crate::lockfile::Owner;
use crate::manifest::tools::TOOLS;
use crate::resolve::PinnedSource;
use crate::resolve::environment::{PROJECT_PREFIX, Project};

const BUILD: &str = "/run/envgen/project/build.sh";

/// Where suites run.
pub fn build_folder(project: Option<&Project>) -> String {
    match project.map(|project| (project.build.system, &project.build.dir)) {
        Some((Some(system), _)) if system.out_of_source => "/build".to_owned(),
        Some((_, Some(dir))) => format!("/src/{dir}"),
        _ => "/src".to_owned(),
    }
}

pub fn compile(
    graph: &mut Graph,
    inputs: Inputs<'_>,
    project: &Project,
    sdk: StageId,
    files: Option<ProjectFiles<'_>>,
    accelerators: Accelerators,
) -> StageId {
    let topic = |_: &str| Topic::part("[project]");
    let sources = inputs.variant.pinned(&Owner::Project, &project.build.sources);
    let mut variables = variables(inputs);
    steps::set_sources(&mut variables, topic("sources"), &sources);
    let own = steps::files(variables, &project.build, steps::script(&project.build), inputs.prefixes, topic);
    let mounts = mounts(graph, inputs, "build", own, &sources);

    let mut operations = Vec::from_iter(files.map(|files| files.copy(None, "/src/")));
    operations.push(Operation::run_with(&["bash", BUILD, "compile"], mounts, accelerators));
    operations.extend(project.makes_wheels().then(|| ship::try_wheels(graph, inputs, project)));
    graph.add(Derivation::new("compiled", Parent::Stage(sdk), operations).comment("The project, compiled."))
}

/// What the project's scripts get beyond the variables of `dev`.
pub fn variables(Inputs { variant, prefixes, .. }: Inputs<'_>) -> Assignments {
    let (packages, mut variables) = (variant.environment.dev_packages(), Assignments::default());
    let own_names = packages.iter().map(|package| (&package.name, &package.name));
    steps::set_dependencies(&mut variables, own_names.chain(&variant.environment.requested), prefixes);
    variables.array(Topic::Derived, "prefixes", prefixes.of_all(&packages));
    if variant.wheels(None).is_some() {
        python::set_pip(&mut variables, PROJECT_PREFIX, &variant.environment.env);
    }
    if let Some(version) = variant.environment.project.as_ref().and_then(|project| project.version.as_ref()) {
        let topic = Topic::Setting { name: "the project's version".to_owned(), value: version.clone() };
        TOOLS.version.variables.iter().for_each(|variable| variables.export(topic.clone(), variable, version));
    }
    variables
}

/// What [`run`] needs in the stage `user`.
pub fn mounts(
    graph: &mut Graph,
    inputs: Inputs<'_>,
    user: &str,
    files: Vec<File>,
    sources: &[PinnedSource],
) -> Vec<Mount> {
    let downloads = inputs.downloader.mount_sources(graph, user, sources);
    let mut mounts = steps::mounts(graph, user, files, downloads);
    mounts.push(scripts::mount(graph, "project", "/run/envgen/project"));
    mounts
}

/// One of the actions of `scripts/project/build.sh`.
pub fn run(action: &str, mounts: Vec<Mount>) -> Operation {
    Operation::run(&["bash", BUILD, action], mounts)
}
