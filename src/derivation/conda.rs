//! The stages that install conda packages. Like a package, each fills one prefix, which other stages mount or copy.

use super::fetch::Downloader;
use super::model::{Derivation, Fetched, Graph, Mount, Operation, Parent, StageId, Topic};
use super::shell::Assignments;
use super::{debs, scripts};
use crate::lockfile::{PinnedFile, Role};
use crate::resolve::{CondaEnvironment, LockedVariant};

/// The script that sets the variables of the libraries' activation scripts. It can be sourced, or run with a command.
pub fn activation(environments: &[CondaEnvironment<'_>]) -> Option<String> {
    let libraries = environments.iter().find(|environment| environment.role == Role::Libraries)?;
    Some(format!("{}/exposed/activate", libraries.prefix()))
}

/// Gives those variables to whatever an image is started with.
pub fn entrypoint(activation: String) -> [Operation; 2] {
    [Operation::Entrypoint(vec![activation]), Operation::cmd(&["/bin/bash"])]
}

/// Only the libraries differ between the stages of a variant.
pub fn stage_name(environment: &CondaEnvironment<'_>, user: &str) -> String {
    match environment.role {
        Role::Libraries => format!("conda-{user}"),
        role => format!("conda-{role}"),
    }
}

/// An environment's stage, and its prefix.
#[derive(Clone)]
pub struct Installed {
    pub role: Role,
    pub stage: StageId,
    pub prefix: String,
}

impl Installed {
    pub fn mount(&self) -> Mount {
        Mount::bind(self.stage, &self.prefix, &self.prefix)
    }
}

pub fn install(
    graph: &mut Graph,
    variant: LockedVariant<'_>,
    downloader: Downloader,
    environment: &CondaEnvironment<'_>,
    user: &str,
) -> Installed {
    let (name, prefix) = (stage_name(environment, user), environment.prefix());
    let tools =
        variant.environment.conda.debs.as_ref().expect("a variant that installs conda packages has their tools");
    let parent = debs::install(graph, variant.lock, downloader, tools, &name);
    let stage = graph.shared(&name, |graph| {
        let (CondaEnvironment { role, asked, packages, .. }, installer) = (environment, &environment.set.installer);
        let mut inputs = Assignments::default();
        installer.iter().for_each(|file| inputs.set(Topic::Derived, "installer", &file.sha256.to_string()));
        let rows = packages.iter().map(|package| [package.sha256.to_string(), package.location.file_name()]);
        inputs.rows(Topic::Derived, "packages", rows);
        inputs.array(Topic::part("what it asks of conda-forge"), "asked", asked);
        if *role == Role::Libraries {
            inputs.set(Topic::Derived, "is_linked", "yes");
        }
        let fetched = packages.iter().copied().chain(installer).filter_map(|file| Fetched::of(PinnedFile::Conda(file)));
        let mounts = [
            scripts::mount(graph, "conda", scripts::OWN),
            scripts::steps(graph, &name, vec![inputs.into_file("inputs.sh")]),
            downloader.mount(graph, &name, vec![fetched.collect()]),
        ];
        let mut operations = vec![Operation::run(&["bash", "/run/envgen/scripts/install.sh", &prefix], mounts)];
        if *role == Role::Compiler {
            operations.extend(adapt_compiler(graph, variant, &prefix));
        }
        Derivation::new(&name, Parent::Stage(parent), operations).comment(format!("conda packages, in {prefix}."))
    });
    Installed { role: environment.role, stage, prefix }
}

fn adapt_compiler(graph: &mut Graph, variant: LockedVariant<'_>, prefix: &str) -> Option<Operation> {
    let compiler = variant.environment.compiler.as_ref()?;
    let (family, major) = (compiler.family.to_string(), compiler.version.series(1));
    let libc = if variant.environment.glibc.is_some() { "sysroot" } else { "system" };
    let command = ["bash", "/run/envgen/scripts/compiler.sh", prefix, &family, &major, libc];
    Some(Operation::run(&command, [scripts::mount(graph, "compiler", scripts::OWN)]))
}
