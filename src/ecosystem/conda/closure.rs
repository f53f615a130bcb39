//! What depends on what in a solved set.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::astar;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::DfsPostOrder;

use super::Package;

/// It has no edge to a package that is `left_out`.
fn graph(set: &[Package], left_out: impl Fn(&str) -> bool) -> DiGraphMap<&str, ()> {
    let mut graph = DiGraphMap::new();
    for package in set {
        graph.add_node(package.name.as_str());
        for dependency in package.dependencies().filter(|name| !left_out(name)) {
            graph.add_edge(package.name.as_str(), dependency, ());
        }
    }
    graph
}

/// These packages and what they need, each after its dependencies. The rest of the set has no say in the order.
pub fn closure<'a, 'b>(
    set: &'a [Package],
    roots: impl IntoIterator<Item = &'b str>,
    left_out: impl Fn(&str) -> bool,
) -> Vec<&'a Package> {
    let by_name: BTreeMap<&str, &Package> = set.iter().map(|package| (package.name.as_str(), package)).collect();
    let (graph, mut order) = (graph(set, left_out), Vec::new());
    let mut walk = DfsPostOrder::empty(&graph);
    for root in BTreeSet::from_iter(roots).into_iter().filter_map(|name| by_name.get(name)) {
        walk.move_to(root.name.as_str());
        while let Some(name) = walk.next(&graph) {
            order.extend(by_name.get(name));
        }
    }
    order
}

/// The shortest chain of dependencies from one package to another.
pub fn path<'a>(set: &'a [Package], from: &str, to: &str) -> Option<Vec<&'a str>> {
    let start = set.iter().find(|package| package.name == from)?;
    let (_, path) = astar(&graph(set, |_| false), start.name.as_str(), |name| name == to, |_| 1, |_| 0)?;
    Some(path)
}
