//! A graph as a tree, as DOT and as Mermaid. Names and versions hold no character that any of them gives a meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use crate::manifest::recipe::Kind;
use crate::ops::graph::{Edge, Graph, Node};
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

/// A package's dependencies are shown once; `(*)` marks where they are left out.
pub fn tree(graph: &Graph<'_>) -> String {
    let nodes: BTreeMap<&Name, &Node<'_>> = graph.packages.iter().map(|node| (node.name, node)).collect();
    let mut text = title(graph) + "\n";
    let mut seen = BTreeSet::new();
    let roots = graph.roots.iter().rev().enumerate();
    let mut stack: Vec<_> =
        roots.map(|(index, name)| (nodes[name], String::new(), String::new(), index == 0)).collect();
    while let Some((node, label, indent, last)) = stack.pop() {
        let first_time = seen.insert(node.name);
        let label = if label.is_empty() { label } else { format!(" [{label}]") };
        let again = if first_time || node.dependencies.is_empty() { "" } else { " (*)" };
        let _ =
            writeln!(text, "{indent}{} {} {}{label}{again}", if last { "└──" } else { "├──" }, node.name, node.version);

        let indent = indent + if last { "    " } else { "│   " };
        if first_time {
            let edges = node.dependencies.iter().rev().enumerate();
            stack.extend(edges.map(|(index, edge)| (nodes[edge.name], edge_label(edge), indent.clone(), index == 0)));
        }
    }
    text
}

pub fn dot(graph: &Graph<'_>) -> String {
    let title = title(graph);
    let mut text = format!("digraph {{\n  \"{title}\" [shape=box];\n");
    graph.roots.iter().for_each(|root| text += &format!("  \"{title}\" -> \"{root}\";\n"));
    for Node { name, version, dependencies, .. } in &graph.packages {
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
    for (id, node) in graph.packages.iter().enumerate() {
        let _ = writeln!(text, "  p{id}[\"{} {}\"]", node.name, node.version);
        for edge in &node.dependencies {
            let arrow = if edge.kind == Kind::Build { "-.->" } else { "-->" };
            let label = Some(edge_label(edge)).filter(|label| !label.is_empty()).map(|label| format!("|\"{label}\"|"));
            let _ = writeln!(text, "  p{id} {arrow}{} p{}", label.unwrap_or_default(), ids[edge.name]);
        }
    }
    text
}
