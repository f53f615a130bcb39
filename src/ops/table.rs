//! `table`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::derivation::{Options, Stages};
use crate::ecosystem::distro::Distro;
use crate::ecosystem::gpu::architecture::Architecture;
use crate::lockfile::Role;
use crate::resolve::Locked;
use crate::resolve::LockedVariant;
use crate::resolve::environment::Package;
use crate::types::condition::Scalar;
use crate::types::error::Result;
use crate::types::name::Name;
use crate::types::platform::Platform;
use crate::types::version::Version;

/// What one variant is made of, on one platform.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Column<'a> {
    pub variant: &'a Name,
    pub platform: Platform,
    pub distro: Distro,
    pub suite: &'a Name,
    pub gpu_architectures: &'a [Architecture],
    pub packages: BTreeMap<&'a Name, Cell<'a>>,
    /// The version of each conda package that is asked for, by the role of its set.
    pub conda: BTreeMap<Role, BTreeMap<&'a str, &'a str>>,
    /// The project's `defines`, as its build system gets them.
    pub defines: BTreeMap<&'a str, String>,
    pub args: Vec<String>,
    pub suites: Vec<&'a Name>,
}

#[derive(Serialize)]
pub struct Cell<'a> {
    pub version: &'a Version,
    pub options: &'a BTreeMap<Name, Scalar>,
}

pub fn table(locked: &Locked) -> Result<Vec<Column<'_>>> {
    locked.variants().map(column).collect()
}

fn column(variant: LockedVariant<'_>) -> Result<Column<'_>> {
    let environment = variant.environment;
    let cell = |(name, package)| (name, Cell::from(package));
    let mut column = Column {
        variant: variant.name,
        platform: variant.platform,
        distro: variant.system().distro,
        suite: &variant.system().suite,
        gpu_architectures: &environment.gpu_architectures,
        packages: environment.packages.iter().map(cell).collect(),
        conda: BTreeMap::new(),
        defines: BTreeMap::new(),
        args: Vec::new(),
        suites: environment.suites.keys().collect(),
    };
    for (role, file) in variant.conda_asked(None) {
        column.conda.entry(role).or_default().insert(&file.name, &file.version);
    }
    if let Some(project) = &environment.project {
        let prefixes = Stages::derive(variant, Options { from_cache: true, ..Options::default() })?.prefixes;
        column.defines = prefixes.defines(&project.build).into_iter().collect();
        column.args = project.build.args.iter().map(|arg| prefixes.fill(arg)).collect();
    }
    Ok(column)
}

impl<'a> From<&'a Package> for Cell<'a> {
    fn from(package: &'a Package) -> Self {
        Self { version: &package.version, options: &package.options }
    }
}
