//! The stages that can be asked for, and which of them it takes to get one.

use std::collections::BTreeSet;
use std::fmt;

use super::{LockedVariant, Package};
use crate::types::error::{Error, Result};
use crate::types::name::Name;

/// In the order in which they build on each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Base,
    Package(Name),
    Dev,
    Build,
    Install,
    Runtime,
    Artifacts,
    Test,
}

impl Stage {
    /// Whether it holds nothing of the project, so that other variants and later commits can use it.
    pub fn is_reusable(&self) -> bool {
        matches!(self, Self::Package(_) | Self::Dev)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Package(name) => return write!(f, "pkg-{name}"),
            Self::Base => "base",
            Self::Dev => "dev",
            Self::Build => "build",
            Self::Install => "install",
            Self::Runtime => "runtime",
            Self::Artifacts => "artifacts",
            Self::Test => "test",
        })
    }
}

fn stages_of(packages: Vec<&Package>) -> Vec<Stage> {
    packages.into_iter().map(|package| Stage::Package(package.inputs.name.clone())).collect()
}

impl LockedVariant<'_> {
    /// Each after those that it builds on. The last is the default.
    pub fn stages(&self) -> Vec<Stage> {
        let mut stages = [vec![Stage::Base], stages_of(self.packages()), vec![Stage::Dev]].concat();
        stages.extend(self.has_build_stage().then_some(Stage::Build));
        if self.environment.project.is_some() {
            stages.extend([Stage::Install, Stage::Runtime, Stage::Artifacts]);
        }
        stages.extend(self.has_build_stage().then_some(Stage::Test));
        stages
    }

    /// The stage of this name, or else the default one.
    pub fn stage(&self, name: Option<&str>) -> Result<Stage> {
        let stages = self.stages();
        let found = stages.iter().rfind(|stage| name.is_none_or(|name| stage.to_string() == name));
        found.cloned().ok_or_else(|| {
            let name = name.unwrap_or_default();
            Error::invalid(format!("the variant `{}` has no stage `{name}`", self.variant))
                .suggest(name, stages.iter().map(Stage::to_string))
        })
    }

    /// The stages that one builds on, where an image can stand in for them.
    pub fn inputs(&self, stage: &Stage) -> Vec<Stage> {
        match stage {
            Stage::Base => Vec::new(),
            Stage::Package(name) => stages_of(self.mounted(self.package(name))),
            Stage::Dev => stages_of(self.dev_packages()),
            Stage::Build => vec![Stage::Dev],
            Stage::Install | Stage::Runtime | Stage::Artifacts | Stage::Test => vec![Stage::Build],
        }
    }

    /// What must be built to reach the goals, in order. `have` is asked only about stages that are needed.
    ///
    /// Planning and building both go through here, which is why they agree.
    pub fn work(&self, goals: &[Stage], mut have: impl FnMut(&Stage) -> Result<bool>) -> Result<Vec<Stage>> {
        let mut needed: BTreeSet<Stage> = goals.iter().cloned().collect();
        let mut work = Vec::new();
        for stage in self.stages().into_iter().rev() {
            if needed.contains(&stage) && !have(&stage)? {
                needed.extend(self.inputs(&stage));
                work.push(stage);
            }
        }
        work.reverse();
        Ok(work)
    }
}
