//! From the manifests and the lock to the stages of an image, and their keys.
//!
//! [`model`] says what a stage is. The other modules each derive one kind of stage, and `scripts/` has what runs in them.
//! Nothing else decides what a build does: the Dockerfile only prints this, and a key only hashes it.

mod capabilities;
pub mod compiler_cache;
mod conda;
mod debs;
mod dev;
mod env;
mod fetch;
mod files;
pub mod model;
mod package;
mod part;
mod project;
mod python;
mod runtime;
pub mod scripts;
pub mod shell;
mod ship;
mod stage;
mod steps;
mod suites;
mod wheel;

use std::collections::{BTreeMap, BTreeSet};

pub use self::capabilities::capabilities;
pub use self::conda::stage_name as conda_stage;
pub use self::debs::waves;
use self::fetch::Downloader;
use self::files::ProjectFiles;
pub use self::files::Trees;
use self::model::{Graph, StageId};
pub use self::package::Prefixes;
pub use self::part::Part;
pub use self::stage::Stage;
use self::suites::Under;
use crate::resolve::LockedVariant;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::name::Name;

/// Over all stages. Each mount makes the Dockerfile longer, and a chain of 1,000 packages has half a million.
const MAX_MOUNTS: usize = 500_000;

/// What a build depends on beyond the manifests and the lock.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub trees: Option<&'a Trees>,
    /// Whether every download comes from envgen's cache, so that no stage needs curl.
    pub from_cache: bool,
    pub compiler_cache: compiler_cache::Scope,
}

/// The derivations of one variant.
#[derive(Clone)]
pub struct Stages<'a> {
    pub variant: LockedVariant<'a>,
    pub graph: Graph,
    pub prefixes: Prefixes,
    downloader: Downloader,
    /// Those that can be asked for, each after those that it builds on.
    targets: Vec<(Stage, StageId)>,
    ids: BTreeMap<Stage, StageId>,
    /// For each suite, the stage that would run it if it were the only one.
    suites: BTreeMap<Name, StageId>,
    /// The stages for which an image can stand in.
    stored: BTreeMap<StageId, Stage>,
}

/// What every function that derives a stage may read.
#[derive(Clone, Copy)]
struct Inputs<'a> {
    variant: LockedVariant<'a>,
    downloader: Downloader,
    /// Of the packages that have been derived.
    prefixes: &'a Prefixes,
}

impl<'a> Stages<'a> {
    pub fn derive(variant: LockedVariant<'a>, options: Options<'_>) -> Result<Self> {
        check_size(variant)?;
        let (environment, mut graph, mut prefixes) = (variant.environment, Graph::default(), Prefixes::default());
        let (base, downloader) = debs::bootstrap(&mut graph, variant, options.from_cache);
        let mut targets = vec![(Stage::Base, base)];
        for package in environment.all_packages() {
            let id = package::derive(&mut graph, variant, downloader, &mut prefixes, package);
            targets.push((Stage::Package(package.name.clone()), id));
        }

        let inputs = Inputs { variant, downloader, prefixes: &prefixes };
        let (sdk, dev) = dev::derive(&mut graph, inputs);
        targets.extend((sdk != dev).then_some((Stage::Sdk, sdk)));
        targets.push((Stage::Dev, dev));
        let mut suites = BTreeMap::new();
        if environment.has_build_stage() {
            let files = ProjectFiles::derive(&mut graph, environment, sdk, options.trees);
            let mut under = Under { sdk, compiled: sdk, files };
            if let Some(project) = &environment.project {
                let cache = compiler_cache::accelerators(&mut graph, inputs, project, sdk, options.compiler_cache);
                under.compiled = project::compile(&mut graph, inputs, project, sdk, files, cache);
                targets.push((Stage::Compiled, under.compiled));
            }
            let build = suites::build(&mut graph, inputs, under);
            targets.push((Stage::Build, build));
            if let Some(project) = &environment.project {
                targets.extend(ship::derive(&mut graph, inputs, project, base, under.compiled));
            }
            suites = suites::each_alone(&mut graph, inputs, under);
            targets.push((Stage::Test, suites::test(&mut graph, environment, build)));
        }

        let is_stored =
            |(stage, _): &&(Stage, StageId)| stage.is_reusable() || matches!(stage, Stage::Compiled | Stage::Build);
        let stored = targets.iter().filter(is_stored).map(|(stage, id)| (*id, stage.clone())).collect();
        Ok(Self {
            variant,
            graph,
            prefixes,
            downloader,
            ids: targets.iter().cloned().collect(),
            targets,
            suites,
            stored,
        })
    }

    /// Each after those that it builds on. The last is the default.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Stage> {
        self.targets.iter().map(|(stage, _)| stage)
    }

    /// The stage of this name, or else the default one.
    pub fn named(&self, name: Option<&str>) -> Result<Stage> {
        let found = self.all().rfind(|stage| name.is_none_or(|name| stage.to_string() == name));
        found.cloned().ok_or_else(|| {
            let name = name.unwrap_or_default();
            Error::invalid(format!("the variant `{}` has no stage `{name}`", self.variant.name))
                .suggest(name, self.all().map(Stage::to_string))
        })
    }

    /// The stage that the project is built on.
    pub fn sdk(&self) -> Stage {
        if self.ids.contains_key(&Stage::Sdk) { Stage::Sdk } else { Stage::Dev }
    }

    pub fn get(&self, stage: &Stage) -> Option<StageId> {
        self.ids.get(stage).copied()
    }

    pub fn id(&self, stage: &Stage) -> StageId {
        self.ids[stage]
    }

    pub fn key(&self, stage: &Stage) -> Digest {
        self.id(stage).key
    }

    /// Equal keys mean that running the suite again would tell nothing new.
    pub fn suite_key(&self, name: &Name) -> Digest {
        self.suites[name].key
    }

    pub fn suite(&self, name: &Name) -> Option<StageId> {
        self.suites.get(name).copied()
    }

    /// Covers all that is made of the project for its users.
    pub fn shipped_key(&self) -> Digest {
        Digest::of_document(&[Stage::Runtime, Stage::Artifacts].map(|stage| self.get(&stage)))
    }

    /// The stage that this is, if an image can stand in for it.
    pub fn stored(&self, id: StageId) -> Option<&Stage> {
        self.stored.get(&id)
    }

    /// The nearest stages under one for which an image can stand in.
    pub fn inputs(&self, stage: &Stage) -> Vec<Stage> {
        let own = self.id(stage);
        let needed = self.graph.needed([own], |id| id != own && self.stored(id).is_some());
        needed.into_iter().filter(|id| *id != own).filter_map(|id| self.stored(id).cloned()).collect()
    }

    /// What must be built to reach the goals, in order. `have` is asked only about stages that are needed.
    ///
    /// Planning and building both go through here, which is why they agree.
    pub fn work(&self, goals: &[Stage], mut have: impl FnMut(&Stage) -> Result<bool>) -> Result<Vec<Stage>> {
        let mut needed: BTreeSet<Stage> = goals.iter().cloned().collect();
        let mut work = Vec::new();
        for stage in self.all().rev() {
            if needed.contains(stage) && !have(stage)? {
                needed.extend(self.inputs(stage));
                work.push(stage.clone());
            }
        }
        work.reverse();
        Ok(work)
    }
}

fn check_size(variant: LockedVariant<'_>) -> Result<()> {
    let mut mounts = 0;
    for package in variant.environment.packages.values() {
        mounts += variant.environment.mounted(package).len();
        if mounts > MAX_MOUNTS {
            let message =
                format!("the stages of `{}` would mount more than {MAX_MOUNTS} packages in all", variant.name);
            return Err(Error::invalid(message)
                .help("give the dependencies that need not go on `kind = \"build\"`, or split the image"));
        }
    }
    Ok(())
}
