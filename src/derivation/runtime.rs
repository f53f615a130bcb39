//! The stage `runtime`: the project, and only what it loads.

use super::capabilities::{capabilities, is_for_gpus};
use super::env::Env;
use super::model::{Derivation, Graph, Operation, Parent, StageId};
use super::{Inputs, Stage, conda, debs, dev, scripts, wheel};
use crate::ecosystem::gpu::NVIDIA;
use crate::resolve::LockedVariant;
use crate::resolve::environment::{PROJECT_PREFIX, Project, RuntimeImage};
use crate::types::template::Prefixed;

/// `files` has the project's in `/rootfs`. `with_wheels` is the stage to start from, if the image has Python.
pub fn derive(
    graph: &mut Graph,
    inputs: Inputs<'_>,
    project: &Project,
    files: StageId,
    with_wheels: Option<StageId>,
) -> StageId {
    let Inputs { variant, downloader, prefixes } = inputs;
    let RuntimeImage { script, entrypoint, command, .. } = &project.image;
    let mut env = Env::on(variant.lock.base_image(&project.debs));
    let mut environments = variant.conda(None);
    environments.retain(|environment| !environment.to_run.is_empty());
    environments.iter().for_each(|environment| env.add_programs(environment));
    let activation = conda::activation(&environments);
    activation.iter().for_each(|script| env.add("BASH_ENV", script.clone()));
    if let Some((_, set)) = with_wheels.and(variant.wheels(None)) {
        wheel::add_variables(&mut env, inputs, set);
    }
    env.add("PATH", format!("{PROJECT_PREFIX}/bin"));
    variant.environment.dev_packages().into_iter().for_each(|package| env.add_all(&package.runtime.env, prefixes));
    env.add_all(&variant.environment.env, prefixes);
    env.add_all(&project.runtime.env, prefixes);
    if let Some(capabilities) = driver_capabilities(variant, project) {
        env.add(&NVIDIA.variables.capabilities, capabilities);
    }

    let parent =
        with_wheels.unwrap_or_else(|| debs::install(graph, variant.lock, downloader, &project.debs, "apt-runtime"));
    let own = scripts::mount(graph, "ship", scripts::OWN);
    let mut operations = vec![Operation::copy(files, "/rootfs/", "/"), scripts::run("settle.sh", [own])];
    operations.extend(dev::describe(graph, inputs, &Stage::Runtime, &project.debs));
    operations.extend(env.operations());
    operations.extend(script.iter().map(|script| scripts::as_root(graph, "runtime", script)));
    operations.extend([Operation::User("1000:1000".to_owned()), Operation::Workdir("/home/envgen".to_owned())]);

    let fill = |words: &Vec<Prefixed>| words.iter().map(|word| prefixes.fill(word)).collect::<Vec<_>>();
    let launcher: Vec<String> = activation.into_iter().chain(entrypoint.iter().flat_map(fill)).collect();
    let shell = || if entrypoint.iter().flatten().next().is_some() { Vec::new() } else { vec!["/bin/bash".to_owned()] };
    if !launcher.is_empty() || command.is_some() {
        operations.extend([Operation::Entrypoint(launcher), Operation::Cmd(command.as_ref().map_or_else(shell, fill))]);
    }
    graph.add(
        Derivation::new("runtime", Parent::Stage(parent), operations).comment("The project, and only what it loads."),
    )
}

/// `None` if nothing says that the image is for GPUs.
pub fn driver_capabilities(variant: LockedVariant<'_>, project: &Project) -> Option<String> {
    let variable = NVIDIA.variables.capabilities.as_str();
    let is_chosen = [&variant.environment.env, &project.runtime.env].iter().any(|env| env.contains_key(variable));
    (is_chosen || is_for_gpus(variant)).then(|| capabilities(variant, Some(&project.runtime.env)))
}
