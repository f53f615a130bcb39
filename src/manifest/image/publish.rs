//! `[project.publish]`.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::ecosystem::glob::glob;
use crate::manifest::script::Script;
use crate::manifest::shorthand::ValueOrTable;
use crate::types::name::Variable;

/// `"command"`, or `{ run = "command", secrets = ["TOKEN"] }`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(from = "ValueOrTable<Script, PublishTable>")]
pub struct Publish {
    pub run: Option<Script>,
    pub secrets: BTreeSet<Variable>,
    pub on: BTreeSet<On>,
    pub tags: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct PublishTable {
    run: Option<Script>,
    secrets: BTreeSet<Variable>,
    /// When `run` runs.
    on: BTreeSet<On>,
    /// Patterns of the git tags that are releases.
    tags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum On {
    Tag,
    Main,
    Nightly,
}

impl Default for PublishTable {
    fn default() -> Self {
        Self { run: None, secrets: BTreeSet::new(), on: [On::Tag].into(), tags: vec!["v*".to_owned()] }
    }
}

impl From<ValueOrTable<Script, PublishTable>> for Publish {
    fn from(written: ValueOrTable<Script, PublishTable>) -> Self {
        let PublishTable { run, secrets, on, tags } = match written {
            ValueOrTable::Value(run) => PublishTable { run: Some(run), ..PublishTable::default() },
            ValueOrTable::Table(table) => table,
        };
        Self { run, secrets, on, tags }
    }
}

impl Publish {
    pub fn is_release(&self, tag: &str) -> bool {
        self.tags.iter().filter_map(|pattern| glob(pattern)).any(|pattern| pattern.compile_matcher().is_match(tag))
    }
}
