//! Keeps users' text as text in bash.

use super::model::{File, Piece, Topic};

/// One word for bash. Written by hand, since a crate's choice of quotes would be in every key.
pub fn word(text: &str) -> String {
    let plain = !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"+,-./:=@_".contains(&b));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// A file of assignments that envgen's scripts read. Their own variables start with `_`, which users' cannot.
#[derive(Default)]
pub struct Assignments(Vec<Piece>);

impl Assignments {
    fn push(&mut self, topic: Topic, line: &str) {
        self.0.push(Piece { topic, bytes: line.as_bytes().into() });
    }

    pub fn set(&mut self, topic: Topic, name: &str, value: &str) {
        self.push(topic, &format!("_{name}={}\n", word(value)));
    }

    pub fn export(&mut self, topic: Topic, name: &str, value: &str) {
        self.push(topic, &format!("export {name}={}\n", word(value)));
    }

    /// Unless the variable is set, it gets the value of another, or else is empty.
    pub fn export_default(&mut self, name: &str, other: &str) {
        let default = if name == other { String::new() } else { format!("${{{other}-}}") };
        self.push(Topic::Derived, &format!("export {name}=${{{name}-{default}}}\n"));
    }

    /// Each row is one line of the array.
    pub fn rows<R: IntoIterator<Item: AsRef<str>>>(
        &mut self,
        topic: Topic,
        name: &str,
        rows: impl IntoIterator<Item = R>,
    ) {
        let line = |row: R| row.into_iter().map(|item| word(item.as_ref())).collect::<Vec<_>>().join(" ");
        let lines: Vec<String> = rows.into_iter().map(line).collect();
        if !lines.is_empty() {
            self.push(topic, &format!("_{name}=(\n  {}\n)\n", lines.join("\n  ")));
        }
    }

    pub fn array(&mut self, topic: Topic, name: &str, items: impl IntoIterator<Item: AsRef<str>>) {
        self.rows(topic, name, items.into_iter().map(|item| [item]));
    }

    pub fn into_file(mut self, name: &str) -> File {
        if self.0.is_empty() {
            self.push(Topic::Derived, "# Nothing to set.\n");
        }
        File::of_pieces(name, self.0)
    }
}
