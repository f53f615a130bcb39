//! A package that is not redistributable leaves the machine only if the workspace has said yes to it.

use std::collections::BTreeSet;

use crate::derivation::Stage;
use crate::derivation::Stages;
use crate::host::workspace::Workspace;
use crate::resolve::environment::Package;
use crate::types::error::{Error, Result, list};
use crate::types::name::Name;

/// Whatever a stage is built with may be copied or linked into it.
pub fn check_stages(workspace: &Workspace, stages: &Stages<'_>, goals: &[Stage]) -> Result<()> {
    let package =
        |stage: Stage| if let Stage::Package(name) = stage { Some(stages.variant.package(&name)) } else { None };
    check(workspace, stages.work(goals, |_| Ok(false))?.into_iter().filter_map(package))
}

pub fn check<'a>(workspace: &Workspace, packages: impl Iterator<Item = &'a Package>) -> Result<()> {
    let restricted = packages.filter(|package| package.restricted).map(|package| &package.name);
    let names: BTreeSet<&Name> = restricted.filter(|name| !workspace.settings.redistribute.contains(*name)).collect();
    if names.is_empty() {
        return Ok(());
    }
    let all: BTreeSet<&Name> = workspace.settings.redistribute.iter().chain(names.iter().copied()).collect();
    let quoted = list(all.iter().map(|name| format!("\"{name}\"")));
    Err(Error::failed(format!("this would hand on what is marked as not redistributable: {}", list(&names))).help(
        format!(
            "if the licence allows that for all who can get at it, put into envgen.toml: redistribute = [{quoted}]"
        ),
    ))
}
