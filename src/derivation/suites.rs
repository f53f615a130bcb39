//! The stages `build` and `test`: the compiled project with its suites, and then with those having passed.

use std::collections::BTreeMap;

use super::files::ProjectFiles;
use super::model::{Derivation, FILES, File, Graph, Mount, Operation, Parent, StageId, Topic};
use super::project::{self, build_folder};
use super::shell::Assignments;
use super::{Inputs, env, scripts, steps};
use crate::lockfile::Owner;
use crate::resolve::environment::{Environment, PROJECT_PREFIX, TestSuite};
use crate::types::name::Name;

/// Each suite has a folder here.
const SUITES: &str = "/usr/local/lib/envgen";

type Suite<'a> = (&'a Name, &'a TestSuite);

fn topic(name: &Name) -> Topic {
    Topic::part(format!("the suite {name}"))
}

/// What suites are added to.
#[derive(Clone, Copy)]
pub struct Under<'a> {
    pub sdk: StageId,
    /// `sdk`, if there is no project.
    pub compiled: StageId,
    pub files: Option<ProjectFiles<'a>>,
}

pub fn build(graph: &mut Graph, inputs: Inputs<'_>, under: Under<'_>) -> StageId {
    let environment = inputs.variant.environment;
    let mut operations = add(graph, inputs, under, &Vec::from_iter(&environment.suites), "suites");
    operations.push(Operation::Workdir(build_folder(environment.project.as_ref())));
    let comment = "The project, compiled, with its suites.";
    graph.add(Derivation::new("build", Parent::Stage(under.compiled), operations).comment(comment))
}

/// A suite's result is kept under the key of a stage that has no other suite, so that editing one reruns no other.
/// These stages are never built.
pub fn each_alone(graph: &mut Graph, inputs: Inputs<'_>, under: Under<'_>) -> BTreeMap<Name, StageId> {
    let mut stages = BTreeMap::new();
    for (name, suite) in &inputs.variant.environment.suites {
        let (stage, parent) =
            (format!("alone-{name}"), if suite.package.is_some() { under.sdk } else { under.compiled });
        let mut operations = add(graph, inputs, under, &[(name, suite)], &stage);
        let container = format!("gpus={} shm={}", suite.gpus, suite.shm.as_deref().unwrap_or_default());
        operations.extend([Operation::write("/", File::new("container", topic(name), container)), run(name)]);
        stages.insert(name.clone(), graph.add(Derivation::new(stage, Parent::Stage(parent), operations)));
    }
    stages
}

pub fn test(graph: &mut Graph, environment: &Environment, build: StageId) -> StageId {
    let mut passed = Vec::new();
    for (name, _) in environment.suites.iter().filter(|(_, suite)| suite.is_gate()) {
        let stage = graph.add(Derivation::new(format!("suite-{name}"), Parent::Stage(build), [run(name)]));
        passed.push(Mount::bind(stage, "/passed", &format!("/run/envgen/{name}")));
    }
    let gate = (!passed.is_empty()).then(|| Operation::run(&["true"], passed));
    let comment = "The files of `build`, if the suites that need no GPU pass.";
    graph.add(Derivation::new("test", Parent::Stage(build), gate).comment(comment))
}

fn run(name: &Name) -> Operation {
    Operation::run(&["sh", "-c", &format!("envgen-suite {name} && mkdir /passed")], [])
}

/// Puts these suites into a stage. `user` names the stages that it takes.
pub fn add(
    graph: &mut Graph,
    inputs: Inputs<'_>,
    under: Under<'_>,
    suites: &[Suite<'_>],
    user: &str,
) -> Vec<Operation> {
    let (mut operations, mut data) = (Vec::new(), Vec::new());
    for &(name, suite) in suites {
        if !suite.sources.is_empty() {
            let unpacked = unpack(graph, inputs, under.sdk, (name, suite));
            data.push(Operation::copy(unpacked, "/data/", &format!("/{name}/data/")));
        }
        if !suite.paths.is_empty() {
            data.extend(under.files.map(|files| files.copy(Some(name), &format!("/{name}/files/"))));
        }
    }
    if !data.is_empty() {
        let layer = Derivation::new(format!("all-data-{user}"), Parent::Scratch(None), data);
        operations.push(Operation::copy(graph.add(layer), "/", &format!("{SUITES}/")));
    }
    if !suites.is_empty() {
        let runner = scripts::files("suite").into_iter().map(|file| File { name: "envgen-suite".to_owned(), ..file });
        operations.extend(runner.map(|file| Operation::write("/usr/local/bin", file.executable())));
        let writes = suites.iter().flat_map(|&suite| files(inputs, suite).map(|file| (suite.0, file)));
        let writes = writes.map(|(name, file)| Operation::write(&format!("{FILES}/{name}"), file.executable()));
        let layer = Derivation::new(format!("steps-{user}"), Parent::Scratch(None), writes);
        operations.push(Operation::copy(graph.add(layer), "/steps/", &format!("{SUITES}/")));
    }
    operations
}

/// The stage `data-NAME`. It stands on `sdk`, since no other stage is at hand where that is prebuilt.
fn unpack(graph: &mut Graph, inputs: Inputs<'_>, sdk: StageId, (name, suite): Suite<'_>) -> StageId {
    let stage = format!("data-{name}");
    graph.shared(&stage, |graph| {
        let sources = inputs.variant.pinned(&Owner::Suite(name.clone()), &suite.sources);
        let mut variables = Assignments::default();
        steps::set_sources(&mut variables, topic(name), &sources);
        let mounts = project::mounts(graph, inputs, &stage, vec![variables.into_file("inputs.sh")], &sources);
        let comment = format!("What the suite {name} reads.");
        Derivation::new(&stage, Parent::Stage(sdk), [project::run("data", mounts)]).comment(comment)
    })
}

fn files(Inputs { variant, prefixes, .. }: Inputs<'_>, (name, suite): Suite<'_>) -> [File; 2] {
    let mut variables = Assignments::default();
    let shipped_in = suite.package.as_ref().map(|package| prefixes.of(package));
    suite.env.iter().for_each(|(variable, value)| variables.export(topic(name), variable, &prefixes.fill(value)));
    env::set_on_demand(&mut variables, &[suite.run.as_bytes()]);
    variables.export(Topic::Derived, "PREFIX", shipped_in.unwrap_or(PROJECT_PREFIX));
    variables.set(Topic::Derived, "folder", shipped_in.unwrap_or(&build_folder(variant.environment.project.as_ref())));
    variables.set(topic(name), "timeout", &suite.timeout.to_string());
    variables.array(topic(name), "outputs", &suite.outputs);
    [variables.into_file("inputs.sh"), File::new("run.sh", topic(name), &*suite.run)]
}
