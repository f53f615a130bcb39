//! `graph`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::lockfile::{LockedVariant, Package};
use crate::manifest::recipe::Kind;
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
}

#[derive(Serialize)]
pub struct Node<'a> {
    pub name: &'a Name,
    pub version: &'a Version,
    pub key: Digest,
    pub prefix: String,
    pub options: &'a BTreeMap<Name, Scalar>,
    pub dependencies: Vec<Edge<'a>>,
}

#[derive(Serialize)]
pub struct Edge<'a> {
    pub name: &'a Name,
    /// What the recipe calls it, which may be a virtual name.
    pub asked: &'a Name,
    pub kind: Kind,
}

pub fn graph<'a>(image: &'a Name, view: LockedVariant<'a>) -> Graph<'a> {
    let node = |package: &'a Package| {
        let inputs = &package.inputs;
        let edges = inputs.dependencies.iter().map(|(asked, dependency)| Edge {
            name: &dependency.package,
            asked,
            kind: dependency.kind,
        });
        Node {
            name: &inputs.name,
            version: &inputs.version,
            key: package.key,
            prefix: package.prefix(),
            options: &inputs.options,
            dependencies: edges.collect(),
        }
    };
    Graph {
        image,
        variant: view.variant,
        platform: view.platform,
        roots: view.environment.requested.values().collect(),
        packages: view.packages().into_iter().map(node).collect(),
    }
}
