//! Stages that only envgen's own commands ask for.

use super::model::{Derivation, Mount, Operation, Parent, StageId};
use super::{Stage, Stages, scripts};

/// Where `shell --package` has what a build mounts under `/run/envgen`.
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
    /// Of `build`: compiled in folders that the engine keeps.
    Incremental,
    /// Of any: the file `/probe`, with the builder's host name and kernel.
    Probe,
}

impl Stages<'_> {
    /// Derives that part, if it is not there yet.
    pub fn part(&mut self, stage: &Stage, part: Part) -> StageId {
        let (id, graph) = (self.id(stage), &mut self.graph);
        match (part, stage) {
            (Part::Bundle, _) => graph.find("bundle").unwrap_or(id),
            (Part::Prefix, Stage::Package(name)) => {
                let prefix = self.prefixes.of(name).to_owned();
                let copy = Operation::Copy { from: id, source: prefix.clone(), target: prefix, link: true };
                graph.add(Derivation::new(format!("image-{name}"), Parent::Scratch(None), [copy]))
            }
            (Part::Steps, Stage::Package(name)) => {
                let mut operations = Vec::new();
                for mount in graph[id].mounts() {
                    if let Mount::Bind { from, source, target } = mount {
                        operations.push(Operation::copy(*from, source, &target.replacen("/run/envgen", KEPT, 1)));
                    }
                }
                operations.extend(scripts::files("enter").into_iter().map(|file| Operation::write(KEPT, file)));
                operations.push(Operation::Env("PREFIX".to_owned(), self.prefixes.of(name).to_owned()));
                graph.add(Derivation::new(format!("shell-{name}"), graph[id].parent.clone(), operations))
            }
            (Part::Probe, _) => {
                let seed = graph.find("seed").unwrap_or(id);
                let run = Operation::run(&["sh", "-c", "uname -nr >/probe"], []);
                let asked = graph.add(Derivation::new("uname", Parent::Tool(seed), [run]));
                graph.add(Derivation::new("probe", Parent::Scratch(None), [Operation::copy(asked, "/probe", "/")]))
            }
            _ => id,
        }
    }
}
