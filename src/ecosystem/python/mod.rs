//! Python requirements, and the wheels that meet them. Choosing versions is left to uv.

pub mod project;
mod requirements;
mod setup_py;
mod tags;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::requirements::{Requirements, project_of};
pub use self::tags::Interpreter;
use crate::types::digest::Digest;
use crate::types::location::Location;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wheel {
    /// As an index spells it.
    pub name: String,
    pub version: String,
    pub sha256: Digest,
    pub location: Location,
}

pub struct Problem<'a> {
    pub interpreter: &'a Interpreter,
    pub requirements: &'a Requirements,
    /// Versions to keep where they fit, the most wanted first.
    pub pinned: Vec<&'a Wheel>,
    /// Projects whose pins do not count.
    pub newest: &'a BTreeSet<String>,
}
