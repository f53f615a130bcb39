//! The stages that take files from the workspace, and give them modes and times that are the same in every checkout.

use std::collections::BTreeMap;

use super::model::{Derivation, FILES, Graph, Mount, Operation, Parent, StageId, Topic};
use super::scripts;
use super::shell::Assignments;
use crate::resolve::environment::{Environment, Folder};
use crate::types::digest::Digest;
use crate::types::name::Name;

/// Where such a stage has the files, but for those that only suites get.
const SORTED: &str = "/sorted/compile";

/// The tree hashes of the project's files. They are in keys, and in no Dockerfile.
#[derive(Clone)]
pub struct Trees {
    /// Of those that are in no suite's `paths`.
    pub compile: Digest,
    pub suites: BTreeMap<Name, Digest>,
}

/// The stage `project-files`, from which the compiler and each suite take their own.
#[derive(Clone, Copy)]
pub struct ProjectFiles<'a> {
    stage: StageId,
    scripts: StageId,
    trees: Option<&'a Trees>,
}

fn sort(graph: &mut Graph, inputs: Assignments, copy: Operation) -> [Operation; 3] {
    let run = scripts::run("files.sh", [scripts::mount(graph, "files", scripts::OWN)]);
    [Operation::write(FILES, inputs.into_file("inputs.sh")), copy, run]
}

impl<'a> ProjectFiles<'a> {
    /// `None` if the workspace has none.
    pub fn derive(
        graph: &mut Graph,
        environment: &Environment,
        sdk: StageId,
        trees: Option<&'a Trees>,
    ) -> Option<Self> {
        environment.file_rules()?;
        let mut inputs = Assignments::default();
        let rows =
            environment.suites.iter().flat_map(|(name, suite)| suite.paths.iter().map(|path| [&**name, &**path]));
        inputs.rows(Topic::Derived, "suite_paths", rows);
        let operations = sort(graph, inputs, Operation::Project);
        let comment = "The project's files, with modes and times that are the same in every checkout.";
        let stage = graph.add(Derivation::new("project-files", Parent::Stage(sdk), operations).comment(comment));
        Some(Self { stage, scripts: scripts::stage(graph, "files"), trees })
    }

    /// Those of a suite, or else those that are compiled.
    pub fn copy(self, suite: Option<&Name>, target: &str) -> Operation {
        let source = suite.map_or(format!("{SORTED}/"), |name| format!("/sorted/suites/{name}/"));
        let tree =
            self.trees.and_then(|trees| suite.map_or(Some(trees.compile), |name| trees.suites.get(name).copied()));
        Operation::Files { from: self.stage, source, target: target.to_owned(), tree, scripts: self.scripts }
    }
}

/// Mounts the stage `folder-HASH` where `scripts/build/sources.sh` looks for it.
pub fn mount_folder(graph: &mut Graph, Folder { rules, tree }: &Folder) -> Mount {
    let name = format!("folder-{}", tree.short());
    let stage = graph.shared(&name, |graph| {
        let base = graph.find("base").expect("the base is derived first");
        let operations = sort(graph, Assignments::default(), Operation::Folder(rules.clone().into(), *tree));
        Derivation::new(&name, Parent::Stage(base), operations).comment("A folder of the workspace, as a source.")
    });
    Mount::bind(stage, SORTED, &format!("/run/envgen/folders/{tree}"))
}
