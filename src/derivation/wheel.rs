//! The project's wheels, installed as their users would have them: with an interpreter, and only what they require.

use super::conda::{self, Installed};
use super::env::Env;
use super::model::{Derivation, Graph, Mount, Operation, Parent, StageId};
use super::python::Venv;
use super::{Inputs, debs, dev, package};
use crate::lockfile::{Role, WheelSet};
use crate::manifest::tools::TOOLS;
use crate::resolve::LockedVariant;
use crate::resolve::environment::{Interpreter, PROJECT_PREFIX, Package, Project};

/// A stage that has the wheels.
pub struct WithWheels {
    pub stage: StageId,
    /// The prefixes with Python modules that no wheel has.
    pub modules: Vec<Mount>,
}

pub fn packages_with_modules<'a>(variant: LockedVariant<'a>) -> impl Iterator<Item = &'a Package> {
    variant.environment.dev_packages().into_iter().filter(|package| package.has_modules)
}

/// Lets a stage that has the wheels run them, as `dev` does.
pub fn add_variables<'a>(env: &mut Env<'a>, Inputs { variant, prefixes, .. }: Inputs<'a>, set: &WheelSet) {
    for libraries in variant.conda(None).iter().filter(|one| one.to_run.iter().any(|file| file.name == "python")) {
        env.add_conda_modules(libraries, set);
    }
    env.add_python(set, PROJECT_PREFIX);
    packages_with_modules(variant).for_each(|package| env.add_modules(prefixes.of(&package.name), set));
}

/// The stages `python-runtime`, which changes only with the lock, and `python-project` on top of it.
pub fn install(graph: &mut Graph, inputs: Inputs<'_>, project: &Project, bundle: StageId) -> Option<WithWheels> {
    let Inputs { variant, downloader, prefixes } = inputs;
    let (Interpreter { debs, requirements }, (_, set)) = project.python.as_ref().zip(variant.wheels(None))?;
    let mut conda: Vec<Installed> = Vec::new();
    for environment in variant.conda(None).iter().filter(|one| one.role == Role::Python || !one.to_run.is_empty()) {
        conda.push(conda::install(graph, variant, downloader, environment, "dev"));
    }
    let (own, libraries): (Vec<_>, Vec<_>) = conda.into_iter().partition(|installed| installed.role == Role::Python);

    let parent = debs::install(graph, variant.lock, downloader, debs, "apt-runtime");
    let venv = Venv { user: "runtime", set, only: Some(requirements), conda: &own };
    let parent = venv.install(graph, downloader, parent);

    let packages =
        variant.environment.with_run_dependencies(packages_with_modules(variant).map(|package| &package.name));
    let mount = |package: &Package| {
        Mount::bind(package::find(graph, &package.name), prefixes.of(&package.name), prefixes.of(&package.name))
    };
    let modules: Vec<Mount> = packages.into_iter().map(mount).chain(libraries.iter().map(Installed::mount)).collect();

    let mut env = Env::on(variant.lock.base_image(debs));
    add_variables(&mut env, inputs, set);
    let mut operations: Vec<Operation> = own.iter().map(|one| dev::layer(one.stage, &one.prefix)).collect();
    operations.extend(env.operations());
    let mounts =
        [&venv.mounts(graph, downloader), &modules, &[Mount::bind(bundle, "/bundle", "/run/envgen/bundle")][..]];
    operations.push(Operation::run(&["bash", "/run/envgen/scripts/project.sh", &TOOLS.python.home], mounts.concat()));
    let derivation = Derivation::new("python-project", Parent::Stage(parent), operations);
    Some(WithWheels { stage: graph.add(derivation.comment("The project's wheels, as pip installs them.")), modules })
}
