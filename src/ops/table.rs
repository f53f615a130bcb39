//! `table`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::ecosystem::distro::Distro;
use crate::lockfile::{Lock, LockedVariant};
use crate::render::PROJECT_PREFIX;
use crate::types::condition::Scalar;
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
    pub gpu_architectures: &'a [Version],
    pub packages: BTreeMap<&'a Name, Cell<'a>>,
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

pub fn table(lock: &Lock) -> Vec<Column<'_>> {
    lock.views().map(column).collect()
}

fn column(view: LockedVariant<'_>) -> Column<'_> {
    let environment = view.environment;
    let packages = view.packages().into_iter().map(|package| &package.inputs);
    let steps = environment.project.as_ref().map(|project| &project.build);
    Column {
        variant: view.variant,
        platform: view.platform,
        distro: view.lock.deb_sets[&environment.dev].distro,
        suite: &view.lock.deb_sets[&environment.dev].suite,
        gpu_architectures: &environment.gpu_architectures,
        packages: packages
            .map(|inputs| (&inputs.name, Cell { version: &inputs.version, options: &inputs.options }))
            .collect(),
        defines: steps.into_iter().flat_map(|steps| steps.define_values(PROJECT_PREFIX)).collect(),
        args: steps.into_iter().flat_map(|steps| &steps.args).map(|arg| arg.fill(PROJECT_PREFIX)).collect(),
        suites: environment.suites.keys().collect(),
    }
}
