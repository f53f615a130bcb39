//! `graph`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::derivation::{Stage, Stages};
use crate::lockfile::Role;
use crate::manifest::recipe::Kind;
use crate::resolve::LockedVariant;
use crate::resolve::environment::Package;
use crate::types::condition::Scalar;
use crate::types::digest::Digest;
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::version::Version;

#[derive(Serialize)]
pub struct Graph<'a> {
    pub image: &'a Name,
    pub variant: &'a Name,
    pub platform: Platform,
    /// The packages that the image itself asks for.
    pub roots: BTreeSet<&'a Name>,
    /// Each comes after its dependencies.
    pub packages: Vec<Node<'a>>,
    /// Those of `dev`.
    pub conda: Vec<Conda<'a>>,
}

#[derive(Serialize)]
pub struct Node<'a> {
    pub name: &'a Name,
    pub version: &'a Version,
    pub key: Option<Digest>,
    pub prefix: Option<&'a str>,
    pub options: &'a BTreeMap<Name, Scalar>,
    pub dependencies: Vec<Edge<'a>>,
    /// Those of its stage.
    pub conda: Vec<Conda<'a>>,
}

/// A conda package that is asked for by name.
#[derive(Serialize)]
pub struct Conda<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub role: Role,
}

#[derive(Serialize)]
pub struct Edge<'a> {
    pub name: &'a Name,
    /// What the recipe calls it, which may be a virtual name.
    pub asked: &'a Name,
    pub kind: Kind,
}

/// Without `stages` it has no keys and prefixes.
pub fn graph<'a>(image: &'a Name, variant: LockedVariant<'a>, stages: Option<&'a Stages<'a>>) -> Graph<'a> {
    let conda = |package| {
        let asked = variant.conda_asked(package).into_iter();
        asked.map(|(role, file)| Conda { name: &file.name, version: &file.version, role }).collect()
    };
    let node = |package @ Package { name, version, options, dependencies, .. }: &'a Package| Node {
        conda: conda(Some(package)),
        name,
        version,
        key: stages.map(|stages| stages.key(&Stage::Package(name.clone()))),
        prefix: stages.map(|stages| stages.prefixes.of(name)),
        options,
        dependencies: dependencies.iter().map(|(asked, (name, kind))| Edge { name, asked, kind: *kind }).collect(),
    };
    Graph {
        image,
        variant: variant.name,
        platform: variant.platform,
        roots: variant.environment.requested.values().collect(),
        packages: variant.environment.all_packages().into_iter().map(node).collect(),
        conda: conda(None),
    }
}
