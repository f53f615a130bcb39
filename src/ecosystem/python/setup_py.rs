//! What a `setup.py` says outright. It is parsed and never run, since it may do anything.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

/// How many names are followed to get to a list.
const MAX_DEPTH: usize = 8;

/// A part of a list of requirements.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Requirement(String),
    /// A file that the script reads.
    File(String),
    /// Only running the script would tell.
    Computed,
}

/// Each with its place in the script.
pub type Items = Vec<(Item, Range<usize>)>;

#[derive(Default)]
pub struct SetupPy {
    pub name: Option<String>,
    pub python_requires: Option<(String, Range<usize>)>,
    pub setup_requires: Items,
    pub install_requires: Items,
    pub extras_require: BTreeMap<String, Items>,
    /// The top modules that it imports whatever happens.
    pub imports: BTreeSet<String>,
}

struct Script<'a> {
    text: &'a str,
    /// The last value that each name is given at the top level.
    values: BTreeMap<&'a str, Node<'a>>,
    /// Where a name's value is changed in some other way.
    changes: BTreeMap<&'a str, Node<'a>>,
    has_file: &'a dyn Fn(&str) -> bool,
}

fn parse(text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_python::LANGUAGE.into()).ok()?;
    parser.parse(text, None)
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}

fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut next = vec![node];
    std::iter::from_fn(move || next.pop().inspect(|node| next.extend(children(*node).into_iter().rev())))
}

impl SetupPy {
    pub fn read(text: &str, has_file: &dyn Fn(&str) -> bool) -> Self {
        let mut found = Self::default();
        let Some(tree) = parse(text) else { return found };
        let mut script = Script { text, values: BTreeMap::new(), changes: BTreeMap::new(), has_file };
        for statement in children(tree.root_node()) {
            found.imports.extend(script.imports(statement));
            script.note_values(statement);
        }

        let is_setup = |(function, _): &(Node<'_>, _)| script.of(*function).rsplit('.').next() == Some("setup");
        let calls = descendants(tree.root_node()).filter_map(|node| script.pair(node, "function", "arguments"));
        for argument in calls.filter(is_setup).flat_map(|(_, arguments)| children(arguments)) {
            if argument.kind() == "dictionary_splat" {
                found.install_requires.push((Item::Computed, argument.byte_range()));
            }
            let Some((key, value)) = script.pair(argument, "name", "value") else { continue };
            match script.of(key) {
                "name" => found.name = script.string(value),
                "python_requires" => found.python_requires = script.string(value).zip(Some(value.byte_range())),
                "setup_requires" => found.setup_requires = script.items(value, 0),
                "install_requires" => found.install_requires = script.items(value, 0),
                "extras_require" => {
                    let pairs = children(script.follow(value)).into_iter();
                    for (key, value) in pairs.filter_map(|pair| script.pair(pair, "key", "value")) {
                        found.extras_require.extend(script.string(key).zip(Some(script.items(value, 0))));
                    }
                }
                _ => {}
            }
        }
        found
    }
}

impl<'a> Script<'a> {
    fn of(&self, node: Node<'_>) -> &'a str {
        &self.text[node.byte_range()]
    }

    fn pair(&self, node: Node<'a>, first: &str, second: &str) -> Option<(Node<'a>, Node<'a>)> {
        node.child_by_field_name(first).zip(node.child_by_field_name(second))
    }

    fn imports(&self, statement: Node<'a>) -> Vec<String> {
        let modules = match statement.kind() {
            "import_statement" => children(statement),
            "import_from_statement" => Vec::from_iter(statement.child_by_field_name("module_name")),
            _ => Vec::new(),
        };
        modules.into_iter().filter_map(|module| Some(self.of(module).split(['.', ' ']).next()?.to_owned())).collect()
    }

    fn note_values(&mut self, statement: Node<'a>) {
        for node in descendants(statement) {
            let changed = match (node.kind(), self.pair(node, "left", "right"), self.pair(node, "object", "attribute"))
            {
                ("assignment", Some((name, value)), _) if statement.start_byte() == node.start_byte() => {
                    self.values.insert(self.of(name), value);
                    continue;
                }
                // It is made of the file that the statement opens.
                ("assignment", Some((name, _)), _) if statement.kind() == "with_statement" => {
                    self.values.insert(self.of(name), statement);
                    continue;
                }
                ("assignment" | "augmented_assignment", Some((name, _)), _) => name,
                (_, _, Some((name, method))) if ["append", "extend", "insert", "remove"].contains(&self.of(method)) => {
                    name
                }
                _ => continue,
            };
            self.changes.insert(self.of(changed), node);
        }
    }

    /// The value that a name stands for, or else the node itself.
    fn follow(&self, node: Node<'a>) -> Node<'a> {
        let value = |node: &Node<'a>| self.values.get(self.of(*node)).copied().filter(|_| node.kind() == "identifier");
        std::iter::successors(Some(node), value).take(MAX_DEPTH).last().unwrap_or(node)
    }

    fn string(&self, node: Node<'a>) -> Option<String> {
        let node = self.follow(node);
        let is_plain = matches!(node.kind(), "string" | "concatenated_string")
            && descendants(node).all(|part| part.kind() != "interpolation");
        let parts = descendants(node).filter(|part| part.kind() == "string_content");
        is_plain.then(|| parts.map(|part| self.of(part).replace('\\', "")).collect())
    }

    fn items(&self, node: Node<'a>, depth: usize) -> Items {
        let mut items = self.written(self.follow(node), depth);
        items.extend(self.changes.get(self.of(node)).map(|change| (Item::Computed, change.byte_range())));
        items
    }

    fn written(&self, node: Node<'a>, depth: usize) -> Items {
        let one = |item: Item| vec![(item, node.byte_range())];
        match (node.kind(), self.string(node)) {
            (_, Some(text)) => {
                let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
                lines.flat_map(|line| one(Item::Requirement(line.to_owned()))).collect()
            }
            ("list" | "tuple" | "list_splat" | "parenthesized_expression" | "binary_operator", _)
                if depth < MAX_DEPTH && !self.is_formatted(node) =>
            {
                children(node).into_iter().flat_map(|child| self.items(child, depth + 1)).collect()
            }
            _ => {
                let mut strings = descendants(node).filter_map(|part| self.string(part));
                one(strings
                    .find(|text| text.ends_with(".txt") && (self.has_file)(text))
                    .map_or(Item::Computed, Item::File))
            }
        }
    }

    /// Whether it makes one string of several, as in `"torch==" + version`.
    fn is_formatted(&self, node: Node<'a>) -> bool {
        node.kind() == "binary_operator" && children(node).into_iter().any(|side| self.string(side).is_some())
    }
}
