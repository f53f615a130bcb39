//! Stages that only envgen's own commands ask for.

use super::compiler_cache::{self, Scope};
use super::model::{Derivation, Mount, Operation, Parent, StageId, Topic};
use super::shell::Assignments;
use super::suites::{self, Under};
use super::{Inputs, Stage, Stages, scripts};
use crate::types::digest::Digest;

/// Where an image has for good what a build mounts under `/run/envgen`.
const KEPT: &str = "/var/lib/envgen/run";

/// What is wanted of a stage.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    /// Of `artifacts`: the built image that has them.
    Bundle,
    /// Of a package: its prefix and nothing else.
    Prefix,
    /// Of a package: its stage just before the steps.
    Steps,
    /// Of `build`: that, with the tools for people.
    WithTools,
    /// Of `sdk` or `dev`: that, with all that it takes to build and test the project but its files.
    Incremental,
    /// Of `dev`: the same, with a user, for editors.
    Devcontainer,
    /// Of `sdk`: what moves entries into the compiler cache, or out of it. The digest is a nonce.
    ImportCache(Scope, Digest),
    ExportCache(Scope, Digest),
    /// Of any: the file `/probe`, with the builder's host name and kernel.
    Probe,
}

impl Part {
    /// Whether it is put on top of the stage, so that an image of that will do.
    pub fn is_on_top(self) -> bool {
        !matches!(self, Self::Whole | Self::Bundle | Self::Prefix | Self::Steps | Self::Probe)
    }
}

/// Copies of what these mounts have, those under `/run/envgen` in `folder`.
fn copies<'a>(mounts: impl IntoIterator<Item = &'a Mount>, folder: &str) -> Vec<Operation> {
    let copy = |mount: &Mount| match mount {
        Mount::Bind { from, source, target } => {
            Some(Operation::copy(*from, source, &target.replacen("/run/envgen", folder, 1)))
        }
        Mount::Jobs => None,
    };
    mounts.into_iter().filter_map(copy).collect()
}

fn own_scripts(folder: &str, target: &str) -> impl Iterator<Item = Operation> {
    scripts::files(folder).into_iter().map(move |file| Operation::write(target, file.executable()))
}

impl Stages<'_> {
    /// Derives that part, if it is not there yet.
    pub fn part(&mut self, stage: &Stage, part: Part) -> StageId {
        let id = self.id(stage);
        let (name, operations) = match (part, stage) {
            (Part::Bundle, _) => return self.graph.find("bundle").unwrap_or(id),
            (Part::Prefix, Stage::Package(name)) => {
                let prefix = self.prefixes.of(name).to_owned();
                let copy = Operation::Copy { from: id, source: prefix.clone(), target: prefix, link: true };
                return self.graph.add(Derivation::new(format!("image-{name}"), Parent::Scratch(None), [copy]));
            }
            (Part::Steps, Stage::Package(name)) => {
                let mut operations = copies(self.graph[id].mounts(), KEPT);
                operations.extend(own_scripts("enter", KEPT));
                operations.push(Operation::Env("PREFIX".to_owned(), self.prefixes.of(name).to_owned()));
                let parent = self.graph[id].parent.clone();
                return self.graph.add(Derivation::new(format!("shell-{name}"), parent, operations));
            }
            (Part::Probe, _) => return self.probe(id),
            (Part::ImportCache(scope, nonce), _) => {
                let compiled = self.id(&Stage::Compiled);
                return compiler_cache::import(&mut self.graph, id, compiled, scope, nonce);
            }
            (Part::ExportCache(scope, nonce), _) => return compiler_cache::export(&mut self.graph, id, scope, nonce),
            (Part::WithTools, _) => ("with-tools", self.graph[self.id(&Stage::Dev)].operations.clone()),
            (Part::Incremental, _) => ("incremental", [self.project_steps(), self.incremental()].concat()),
            (Part::Devcontainer, _) => {
                let mut operations = self.project_steps();
                operations.extend(own_scripts("devcontainer", KEPT));
                operations.push(Operation::run(&["bash", &format!("{KEPT}/user.sh")], []));
                ("devcontainer", operations)
            }
            _ => return id,
        };
        self.graph.add(Derivation::new(name, Parent::Stage(id), operations))
    }

    /// Covers `sdk` and how the project is compiled, but not its files.
    pub fn steps_key(&self) -> Digest {
        let mounts = self.get(&Stage::Compiled).map(|id| Vec::from_iter(self.graph[id].mounts()));
        Digest::of_document(&(self.id(&self.sdk()), mounts))
    }

    /// What each command of `compiled` mounts, in a folder that has the command's number.
    fn project_steps(&self) -> Vec<Operation> {
        let operations = self.get(&Stage::Compiled).into_iter().flat_map(|id| &self.graph[id].operations);
        let runs = operations.filter_map(|operation| match operation {
            Operation::Run { mounts, .. } => Some(mounts),
            _ => None,
        });
        runs.enumerate().flat_map(|(number, mounts)| copies(mounts, &format!("{KEPT}/{number}"))).collect()
    }

    fn incremental(&mut self) -> Vec<Operation> {
        let (environment, sdk) = (self.variant.environment, self.id(&self.sdk()));
        let inputs = Inputs { variant: self.variant, downloader: self.downloader, prefixes: &self.prefixes };
        let (under, all) = (Under { sdk, compiled: sdk, files: None }, Vec::from_iter(&environment.suites));
        let mut operations = suites::add(&mut self.graph, inputs, under, &all, "incremental");
        operations.extend(own_scripts("incremental", KEPT));
        let (system, mut variables) =
            (environment.project.as_ref().and_then(|project| project.build.system), Assignments::default());
        variables.array(Topic::Derived, "debug", system.iter().flat_map(|system| &system.debug));
        operations.push(Operation::write(KEPT, variables.into_file("inputs.sh")));
        operations
    }

    fn probe(&mut self, otherwise: StageId) -> StageId {
        let (seed, run) =
            (self.graph.find("seed").unwrap_or(otherwise), Operation::run(&["sh", "-c", "uname -nr >/probe"], []));
        let asked = self.graph.add(Derivation::new("uname", Parent::Tool(seed), [run]));
        self.graph.add(Derivation::new("probe", Parent::Scratch(None), [Operation::copy(asked, "/probe", "/")]))
    }
}
