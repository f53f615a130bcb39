//! TOML files as users write them: read with positions, layered over each other, and pointed into by errors.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::types::error::{Error, Place, Result};
use crate::types::text::normalise;

/// A table whose keys and values remember where they stood, even after it has been merged with another.
pub type Table<'a> = Spanned<DeTable<'a>>;

#[derive(Clone, Debug, Default)]
pub struct Document {
    path: Arc<str>,
    text: Arc<str>,
}

/// Reads data that is compiled into the binary.
pub fn built_in<T: DeserializeOwned>(text: &str) -> T {
    toml::from_str(text).expect("the tests read all of envgen's own data")
}

impl Document {
    pub fn new(path: &str, bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count() + 1;
            Error::invalid(format!("{path}:{line}: this is not UTF-8 text")).help("save the file as UTF-8")
        })?;
        Ok(Self { path: path.into(), text: normalise(text).into() })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn table(&self) -> Result<Table<'_>> {
        DeTable::parse(&self.text).map_err(|error| {
            let start = self.text.floor_char_boundary(error.span().unwrap_or_default().start);
            let line =
                self.text[self.text[..start].rfind('\n').map_or(0, |at| at + 1)..].lines().next().unwrap_or_default();
            self.explain(&error).help(match line {
                _ if matches!(Mistake::of(&error), Mistake::InvalidFloat) => "put a version in quotes",
                _ if line.starts_with("<<<<<<<") => "resolve the merge conflict",
                _ if line.contains(['“', '”', '‘', '’']) => "replace the typographic quotes by plain ones",
                _ if line.contains('\r') => "end the lines with LF or CRLF",
                _ if line.contains('\u{a0}') => "replace the no-break space by a plain one",
                _ => "correct the TOML syntax here",
            })
        })
    }

    pub fn read<T: DeserializeOwned>(&self, table: Table<'_>) -> Result<T> {
        T::deserialize(table.into_deserializer()).map_err(|error| self.explain(&error))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(self.table()?)
    }

    pub fn place(&self, span: Range<usize>, label: impl Into<String>) -> Place {
        Place { path: self.path.to_string(), text: self.text.clone(), span, label: label.into() }
    }

    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> Error {
        Error::invalid(message).at(self.place(span, ""))
    }

    fn explain(&self, error: &toml::de::Error) -> Error {
        let at = |message: &str| self.error(error.span().unwrap_or_default(), message);
        match Mistake::of(error) {
            Mistake::UnknownKey { key, known } => at(&format!("unknown key `{key}`")).suggest(key, known),
            Mistake::UnknownValue { value, known } => at(&format!("unknown value `{value}`")).suggest(value, known),
            Mistake::MissingKey(key) => at(&format!("missing key `{key}`")).help("add it"),
            Mistake::NotAString => at(error.message()).help("write a value in quotes"),
            Mistake::NotAList => at(error.message()).help("write a list in square brackets, even of one item"),
            Mistake::InvalidFloat | Mistake::Other => at(error.message()),
        }
    }

    pub fn take_table<'a>(&self, parent: &mut Table<'a>, key: &str) -> Result<Option<Table<'a>>> {
        parent.get_mut().remove(key).map(|value| self.as_table(value)).transpose()
    }

    /// Takes a table of tables, such as `[variants.*]`, out of its parent.
    pub fn take_tables<'a>(&self, parent: &mut Table<'a>, key: &str) -> Result<Vec<(Spanned<String>, Table<'a>)>> {
        self.take_table(parent, key)?.map_or(Ok(Vec::new()), |table| self.tables(table))
    }

    pub fn tables<'a>(&self, parent: Table<'a>) -> Result<Vec<(Spanned<String>, Table<'a>)>> {
        let entries = parent.into_inner().into_iter();
        entries
            .map(|(key, value)| Ok((Spanned::new(key.span(), key.get_ref().to_string()), self.as_table(value)?)))
            .collect()
    }

    fn as_table<'a>(&self, value: Spanned<DeValue<'a>>) -> Result<Table<'a>> {
        let span = value.span();
        match value.into_inner() {
            DeValue::Table(table) => Ok(Spanned::new(span, table)),
            other => {
                let error = self.error(span, format!("expected a table, found {}", other.type_str()));
                Err(error.help("each version, variant and value of an axis is a table under its name, even if empty"))
            }
        }
    }

    /// Turns each `name = "1.2"` under `key` into `name = { version = "1.2" }`, so that overlays merge with it.
    pub fn expand_requirements(&self, parent: &mut Table<'_>, key: &str) -> Result<()> {
        let Some(DeValue::Table(entries)) = parent.get_mut().get_mut(key).map(Spanned::get_mut) else { return Ok(()) };
        for (name, value) in entries.iter_mut() {
            let span = value.span();
            match value.get_ref() {
                DeValue::Table(_) | DeValue::Boolean(false) => {}
                DeValue::String(_) => {
                    let mut table = DeTable::new();
                    table.insert(Spanned::new(span, "version".into()), value.clone());
                    *value.get_mut() = DeValue::Table(table);
                }
                other => {
                    let number = matches!(other, DeValue::Float(_) | DeValue::Integer(_));
                    let example = if number { &self.text[span.clone()] } else { "*" };
                    let error = self.error(span, "a version requirement is a string");
                    return Err(error.help(format!("write {} = \"{example}\"", name.get_ref())));
                }
            }
        }
        Ok(())
    }

    /// `layers` are the paths of the tables that were merged, the winning one first.
    pub fn origin(&self, layers: Vec<Vec<String>>) -> Origin {
        Origin { document: self.clone(), layers: layers.into(), path: Vec::new() }
    }
}

/// What is wrong with a document. The toml crate keeps only the words of an error, so they are read here, once.
enum Mistake<'a> {
    UnknownKey { key: &'a str, known: Vec<&'a str> },
    UnknownValue { value: &'a str, known: Vec<&'a str> },
    MissingKey(&'a str),
    NotAString,
    NotAList,
    InvalidFloat,
    Other,
}

impl<'a> Mistake<'a> {
    fn of(error: &'a toml::de::Error) -> Self {
        let message = error.message();
        // serde lists the word in question and then the known ones, each in backticks.
        let mut words = message.split('`').skip(1).step_by(2);
        match (message.split(" `").next(), words.next()) {
            (Some("unknown field"), Some(key)) => Self::UnknownKey { key, known: words.collect() },
            (Some("unknown variant"), Some(value)) => Self::UnknownValue { value, known: words.collect() },
            (Some("missing field"), Some(key)) => Self::MissingKey(key),
            _ if message.ends_with("expected a string") => Self::NotAString,
            _ if message.ends_with("expected a sequence") => Self::NotAList,
            _ if message.starts_with("invalid float") => Self::InvalidFloat,
            _ => Self::Other,
        }
    }
}

/// Tables merge; scalars and arrays replace.
pub fn overlay<'a>(base: &mut DeTable<'a>, over: &DeTable<'a>) {
    for (key, value) in over {
        match (base.get_mut(key).map(Spanned::get_mut), value.get_ref()) {
            (Some(DeValue::Table(base)), DeValue::Table(over)) => overlay(base, over),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

/// Drops the entries under `key` that an overlay has set to `false`.
pub fn drop_removed(parent: &mut Table<'_>, key: &str) {
    if let Some(DeValue::Table(entries)) = parent.get_mut().get_mut(key).map(Spanned::get_mut) {
        let kept = |value: &Spanned<DeValue<'_>>| !matches!(value.get_ref(), DeValue::Boolean(false));
        *entries = std::mem::take(entries).into_iter().filter(|(_, value)| kept(value)).collect();
    }
}

/// The keys under which a value was written. Its position is looked up only when somebody asks.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    document: Document,
    layers: Arc<[Vec<String>]>,
    path: Vec<String>,
}

impl Origin {
    /// An index into an array is a key too.
    pub fn key(&self, key: impl ToString) -> Self {
        let mut child = self.clone();
        child.path.push(key.to_string());
        child
    }

    pub fn place(&self, label: impl Into<String>) -> Place {
        self.document.place(self.span().unwrap_or_default(), label)
    }

    pub fn invalid(&self, message: impl Into<String>) -> Error {
        Error::invalid(message).at(self.place(""))
    }

    pub fn file(&self) -> &str {
        &self.document.path
    }

    pub fn line(&self) -> usize {
        self.document.text[..self.span().unwrap_or_default().start].matches('\n').count() + 1
    }

    /// The deepest part of the path that any layer has.
    fn span(&self) -> Option<Range<usize>> {
        let root = DeValue::Table(self.document.table().ok()?.into_inner());
        let find = |layer: &[String], path: &[String]| {
            let (mut value, mut span) = (&root, 0..0);
            for key in layer.iter().chain(path) {
                (value, span) = match value {
                    DeValue::Table(table) => {
                        let (key, child) = table.get_key_value(key.as_str())?;
                        (child.get_ref(), key.span())
                    }
                    DeValue::Array(items) => {
                        let item = items.get(key.parse::<usize>().ok()?)?;
                        (item.get_ref(), item.span())
                    }
                    // `name = "1.2"` stands for `name.version`.
                    _ if key == "version" => (value, span),
                    _ => return None,
                };
            }
            Some(span)
        };
        let mut depths = (0..=self.path.len()).rev();
        depths.find_map(|depth| self.layers.iter().find_map(|layer| find(layer, &self.path[..depth])))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.line())
    }
}
