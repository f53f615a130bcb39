//! Compiling the project, on top of `dev`.

use super::model::{File, Graph, Mount, Operation, StageId, Topic};
use super::shell::Assignments;
use super::{Inputs, Options, files, python, scripts, ship, steps};
use crate::lockfile::Owner;
use crate::manifest::tools::TOOLS;
use crate::resolve::PinnedSource;
use crate::resolve::environment::{PROJECT_PREFIX, Project};
use crate::types::digest::Digest;

const BUILD: &str = "/run/envgen/project/build.sh";

/// The first operations of `build`.
#[derive(Default)]
pub struct Compiled {
    pub operations: Vec<Operation>,
    /// The stage that has the files that only suites get, if there are any.
    pub suite_files: Option<StageId>,
}

/// Where suites run.
pub fn build_folder(project: Option<&Project>) -> String {
    match project.map(|project| (project.build.system, &project.build.dir)) {
        Some((Some(system), _)) if system.out_of_source => "/build".to_owned(),
        Some((_, Some(dir))) => format!("/src/{dir}"),
        _ => "/src".to_owned(),
    }
}

pub fn compile(graph: &mut Graph, inputs: Inputs<'_>, dev: StageId, options: Options) -> Compiled {
    let environment = inputs.variant.environment;
    let mut compiled = Compiled::default();
    let Some(project) = &environment.project else { return compiled };

    let files = project.files.as_ref().map(|_| files::of_project(graph, environment, dev, options.files));
    if let Some(files) = files {
        compiled.operations.push(Operation::copy(files, &format!("{}/", files::SORTED), "/src/"));
        if environment.suites.values().any(|suite| !suite.paths.is_empty()) {
            compiled.suite_files = Some(files);
        }
    }
    let topic = |_: &str| Topic::part("[project]");
    let sources = inputs.variant.pinned(&Owner::Project, &project.build.sources);
    let mut variables = variables(inputs);
    steps::set_sources(&mut variables, topic("sources"), &sources);
    let own = steps::files(variables, &project.build, steps::script(&project.build), inputs.prefixes, topic);
    let mounts = mounts(graph, inputs, "build", own, &sources);
    match options.incremental {
        None => compiled.operations.push(run("compile", mounts)),
        Some(name) => compiled.operations.extend(incremental(graph, name, files, mounts)),
    }
    compiled.operations.extend(project.makes_wheels().then(|| ship::try_wheels(graph, inputs, project)));
    compiled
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

fn incremental(graph: &mut Graph, name: Digest, files: Option<StageId>, mut mounts: Vec<Mount>) -> [Operation; 2] {
    mounts.push(scripts::mount(graph, "incremental", "/run/envgen/incremental"));
    mounts.extend(files.map(|files| Mount::bind(files, files::SORTED, "/run/envgen/files")));
    for folder in ["src", "build"] {
        mounts.push(Mount::Cache { id: format!("envgen-{}-{folder}", name.short()), target: format!("/{folder}") });
    }
    [
        Operation::run(&["bash", "/run/envgen/incremental/incremental.sh", "bash", BUILD, "compile"], mounts),
        Operation::run(&["sh", "-c", "rm -rf /src /build && mv /kept/* / && rmdir /kept"], []),
    ]
}
