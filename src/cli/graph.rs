//! A graph as a tree, as DOT and as Mermaid. Names and versions hold no character that any of them gives a meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use crate::manifest::recipe::Kind;
use crate::ops::graph::{Conda, Edge, Graph, Node};
use crate::types::name::Name;

fn title(graph: &Graph<'_>) -> String {
    format!("{} ({})", graph.image, graph.variant)
}

fn edge_label(edge: &Edge<'_>) -> String {
    let notes = [
        (edge.asked != edge.name).then(|| format!("as {}", edge.asked)),
        (edge.kind == Kind::Build).then(|| "build".to_owned()),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn conda_label(package: &Conda<'_>) -> String {
    format!("{} {} (conda)", package.name, package.version)
}

/// A package's dependencies are shown once; `(*)` marks where they are left out.
pub fn tree(graph: &Graph<'_>) -> String {
    let nodes: BTreeMap<&Name, &Node<'_>> = graph.packages.iter().map(|node| (node.name, node)).collect();
    let mut text = title(graph) + "\n";
    let mut seen = BTreeSet::new();
    // A conda package is a leaf, and has only its text.
    let children = |packages: Vec<(&Name, String)>, conda: &[Conda<'_>], indent: &str| {
        let packages = packages.into_iter().map(|(name, label)| (Some(nodes[name]), label));
        let all: Vec<_> = packages.chain(conda.iter().map(|one| (None, conda_label(one)))).collect();
        Vec::from_iter(all.into_iter().rev().enumerate().map(|(index, child)| (child, indent.to_owned(), index == 0)))
    };
    let mut stack = children(graph.roots.iter().map(|name| (*name, String::new())).collect(), &graph.conda, "");
    while let Some(((node, label), indent, last)) = stack.pop() {
        let branch = if last { "└──" } else { "├──" };
        let Some(node) = node else {
            let _ = writeln!(text, "{indent}{branch} {label}");
            continue;
        };
        let first_time = seen.insert(node.name);
        let label = if label.is_empty() { label } else { format!(" [{label}]") };
        let again = if first_time || node.dependencies.is_empty() && node.conda.is_empty() { "" } else { " (*)" };
        let _ = writeln!(text, "{indent}{branch} {} {}{label}{again}", node.name, node.version);

        if first_time {
            let edges = node.dependencies.iter().map(|edge| (edge.name, edge_label(edge))).collect();
            stack.extend(children(edges, &node.conda, &(indent + if last { "    " } else { "│   " })));
        }
    }
    text
}

pub fn dot(graph: &Graph<'_>) -> String {
    let title = title(graph);
    let mut text = format!("digraph {{\n  \"{title}\" [shape=box];\n");
    graph.roots.iter().for_each(|root| text += &format!("  \"{title}\" -> \"{root}\";\n"));
    graph.conda.iter().for_each(|one| text += &format!("  \"{title}\" -> \"{}\";\n", conda_label(one)));
    for Node { name, version, dependencies, conda, .. } in &graph.packages {
        conda.iter().for_each(|one| text += &format!("  \"{name}\" -> \"{}\";\n", conda_label(one)));
        let _ = writeln!(text, "  \"{name}\" [label=\"{name} {version}\"];");
        for edge in dependencies {
            let style = if edge.kind == Kind::Build { "dashed" } else { "solid" };
            let _ =
                writeln!(text, "  \"{name}\" -> \"{}\" [label=\"{}\", style={style}];", edge.name, edge_label(edge));
        }
    }
    text + "}\n"
}

/// Nodes are numbered, since a package may be called `end` or `graph`.
pub fn mermaid(graph: &Graph<'_>) -> String {
    let ids: BTreeMap<&Name, usize> =
        graph.packages.iter().enumerate().map(|(index, node)| (node.name, index)).collect();
    let mut text = format!("graph TD\n  image[[\"{}\"]]\n", title(graph));
    graph.roots.iter().for_each(|root| text += &format!("  image --> p{}\n", ids[root]));
    let mut leaves = BTreeMap::new();
    let mut leaf = |package: &Conda<'_>| {
        let (count, label) = (leaves.len(), conda_label(package));
        format!("c{}[\"{label}\"]", leaves.entry(label.clone()).or_insert(count))
    };
    graph.conda.iter().for_each(|one| text += &format!("  image --> {}\n", leaf(one)));
    for (id, node) in graph.packages.iter().enumerate() {
        node.conda.iter().for_each(|one| text += &format!("  p{id} --> {}\n", leaf(one)));
        let _ = writeln!(text, "  p{id}[\"{} {}\"]", node.name, node.version);
        for edge in &node.dependencies {
            let arrow = if edge.kind == Kind::Build { "-.->" } else { "-->" };
            let label = Some(edge_label(edge)).filter(|label| !label.is_empty()).map(|label| format!("|\"{label}\"|"));
            let _ = writeln!(text, "  p{id} {arrow}{} p{}", label.unwrap_or_default(), ids[edge.name]);
        }
    }
    text
}
