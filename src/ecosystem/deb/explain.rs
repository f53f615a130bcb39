//! What depends on what in a closure.

use petgraph::algo::astar;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Deb;
use super::relation::{self, Alternatives, Candidate};
use crate::types::platform::Platform;

/// Packages that are installed together, and which of them meets each dependency.
pub struct Closure {
    members: Vec<Candidate>,
    platform: Platform,
}

impl Closure {
    pub fn new(debs: &[&Deb], platform: Platform) -> Self {
        Self {
            members: debs.iter().filter_map(|deb| Candidate::new((*deb).clone(), platform).ok()).collect(),
            platform,
        }
    }

    fn leftmost(&self, group: &Alternatives) -> Option<usize> {
        group.iter().find_map(|relation| self.members.iter().position(|member| member.satisfies(relation)))
    }

    fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        self.members.iter().enumerate().flat_map(move |(index, member)| {
            let groups = member.pre_depends.iter().chain(&member.depends);
            groups.filter_map(|group| self.leftmost(group)).map(move |other| (index, other))
        })
    }

    /// Each package with each that it depends on.
    pub fn dependencies(&self) -> impl Iterator<Item = (&Deb, &Deb)> {
        self.edges().map(|(from, to)| (&self.members[from].deb, &self.members[to].deb))
    }

    /// The shortest chain of dependencies from a request to the package `name`.
    pub fn path(&self, request: &str, name: &str) -> Option<Vec<String>> {
        let mut graph = DiGraph::<(), (), usize>::from_edges(self.edges());
        while graph.node_count() < self.members.len() {
            graph.add_node(());
        }
        let name_of = |node: NodeIndex<usize>| &self.members[node.index()].deb.name;
        let start = self.leftmost(relation::parse(request, self.platform).ok()?.first()?)?;
        let (_, path) = astar(&graph, NodeIndex::new(start), |node| name_of(node) == name, |_| 1, |_| 0)?;
        Some(path.into_iter().map(|node| name_of(node).clone()).collect())
    }
}
