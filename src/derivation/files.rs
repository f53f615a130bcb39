//! The stages that take files from the workspace, and give them modes and times that are the same in every checkout.

use super::model::{Derivation, FILES, Graph, Mount, Operation, Parent, StageId, Topic};
use super::scripts;
use super::shell::Assignments;
use crate::resolve::environment::{Environment, Folder};
use crate::types::digest::Digest;

/// Where such a stage has the files, but for those that only suites get.
pub const SORTED: &str = "/sorted/compile";

fn sort(graph: &mut Graph, inputs: Assignments, copy: Operation) -> [Operation; 3] {
    let run = scripts::run("files.sh", [scripts::mount(graph, "files", scripts::OWN)]);
    [Operation::write(FILES, inputs.into_file("inputs.sh")), copy, run]
}

/// The stage `project-files`.
pub fn of_project(graph: &mut Graph, environment: &Environment, dev: StageId, tree: Option<Digest>) -> StageId {
    let mut inputs = Assignments::default();
    let paths = environment.suites.values().flat_map(|suite| &suite.paths);
    inputs.array(Topic::part("the suites' paths"), "suite_paths", paths);
    let operations = sort(graph, inputs, Operation::Project(tree));
    let comment = "The project's files, with modes and times that are the same in every checkout.";
    graph.add(Derivation::new("project-files", Parent::Stage(dev), operations).comment(comment))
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
