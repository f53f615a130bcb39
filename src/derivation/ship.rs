//! What is made of the built project: the stages `install`, `runtime` and `artifacts`.

use std::fmt::Write as _;

use super::capabilities::{capabilities, is_for_gpus};
use super::env::Env;
use super::model::{Derivation, File, Graph, Mount, Operation, Parent, StageId, Topic};
use super::shell::Assignments;
use super::{Inputs, Stage, conda, debs, dev, project, scripts, steps};
use crate::ecosystem::gpu::NVIDIA;
use crate::lockfile::Role;
use crate::resolve::environment::{PROJECT_PREFIX, Package, Project, Steps};
use crate::resolve::{CondaEnvironment, LockedVariant};

fn topic() -> Topic {
    Topic::part("how it is shipped")
}

fn run(script: &str, mounts: &[Mount]) -> Operation {
    Operation::run(&["bash", &format!("{}/{script}", scripts::OWN)], mounts.iter().cloned())
}

pub fn derive(
    graph: &mut Graph,
    inputs: Inputs<'_>,
    project: &Project,
    base: StageId,
    build: StageId,
) -> [(Stage, StageId); 3] {
    let install = install(graph, inputs, project, build);
    let mounts = [scripts::mount(graph, "ship", scripts::OWN), scripts::steps(graph, "ship", files(inputs, project))];
    let runtime = runtime(graph, inputs, project, install, &mounts);

    let packager = debs::install(graph, inputs.variant.lock, inputs.downloader, &project.artifacts.tools, "packager");
    let with_tools = [&mounts[..], &[Mount::bind(packager, "/usr/bin", "/run/envgen/tools")]].concat();
    let bundle = Derivation::new("bundle", Parent::Stage(install), [run("bundle.sh", &with_tools)]);
    let bundle = graph.add(bundle.comment("The project's files, with the libraries that they need beside them."));
    let operations = [Operation::copy(bundle, "/bundle/", "/bundle/"), run("smoke.sh", &mounts)];
    let smoke = Derivation::new("smoke", Parent::Stage(bare(graph, inputs.variant, base, &mounts[0])), operations);
    let smoke = graph.add(smoke.comment("They must load on the bare base, and from another folder."));
    let artifacts = Derivation::new("artifacts", Parent::Scratch(None), [Operation::copy(smoke, "/artifacts/", "/")]);
    let artifacts = graph.add(artifacts.comment("The project's files alone, for use outside an image."));
    [(Stage::Install, install), (Stage::Runtime, runtime), (Stage::Artifacts, artifacts)]
}

/// The base without what a base image adds to the Essential packages, such as CUDA.
fn bare(graph: &mut Graph, variant: LockedVariant<'_>, base: StageId, scripts: &Mount) -> StageId {
    if variant.base_image().is_none() {
        return base;
    }
    let files = Derivation::new("bare-files", Parent::Stage(base), [run("bare.sh", std::slice::from_ref(scripts))]);
    let files = graph.add(files);
    graph.add(debs::system("bare", variant, files, "/rootfs/").comment("The base image's Essential packages."))
}

fn install(graph: &mut Graph, inputs: Inputs<'_>, project: &Project, build: StageId) -> StageId {
    let Steps { system, dir, defines, args, script, .. } = project.build.clone();
    // A script of the project's own may have installed already, and its build folder may be anywhere.
    let usual = if script.is_none() { system.map(|system| system.install) } else { None };
    let steps = Steps { system, dir, defines, args, ..Steps::default() };
    let script = project.install.as_deref().or(usual);
    let topic = |part: &str| if part == "script" { topic() } else { Topic::Derived };
    let files = steps::files(project::variables(inputs), &steps, script, inputs.prefixes, topic);
    let run = project::run("install", project::mounts(graph, inputs, "install", files, &[]));
    let comment = format!("The project, installed in {PROJECT_PREFIX}.");
    graph.add(Derivation::new("install", Parent::Stage(build), [run]).comment(comment))
}

fn runtime(graph: &mut Graph, inputs: Inputs<'_>, project: &Project, install: StageId, mounts: &[Mount]) -> StageId {
    let Inputs { variant, downloader, prefixes } = inputs;
    let mut env = Env::of_base(variant);
    let mut environments = variant.conda(None);
    environments.retain(|environment| !environment.to_run.is_empty());
    environments.iter().for_each(|environment| env.add_programs(environment));
    let activation = conda::activation(&environments);
    activation.iter().for_each(|script| env.add("BASH_ENV", script.clone()));
    env.add("PATH", format!("{PROJECT_PREFIX}/bin"));
    variant.environment.dev_packages().into_iter().for_each(|package| env.add_all(&package.runtime.env, prefixes));
    env.add_all(&variant.environment.env, prefixes);
    env.add_all(&project.runtime.env, prefixes);
    if let Some(capabilities) = runtime_capabilities(variant, project) {
        env.add(&NVIDIA.variables.capabilities, capabilities);
    }

    let files = graph.add(Derivation::new("runtime-files", Parent::Stage(install), [run("collect.sh", mounts)]));
    let parent = debs::install(graph, variant.lock, downloader, &project.debs, "apt-runtime");
    let mut operations = vec![Operation::copy(files, "/rootfs/", "/"), run("settle.sh", &mounts[..1])];
    operations.extend(dev::describe(graph, inputs, &Stage::Runtime, &project.debs));
    operations.extend(env.finish().map(|(variable, value)| Operation::Env(variable.to_owned(), value)));
    operations.extend([Operation::User("1000:1000".to_owned()), Operation::Workdir("/home/envgen".to_owned())]);
    operations.extend(activation.into_iter().flat_map(conda::entrypoint));
    graph.add(
        Derivation::new("runtime", Parent::Stage(parent), operations).comment("The project, and only what it loads."),
    )
}

/// `None` if nothing says that the image is for GPUs.
fn runtime_capabilities(variant: LockedVariant<'_>, project: &Project) -> Option<String> {
    let variable = NVIDIA.variables.capabilities.as_str();
    let is_chosen = [&variant.environment.env, &project.runtime.env].iter().any(|env| env.contains_key(variable));
    (is_chosen || is_for_gpus(variant)).then(|| capabilities(variant, Some(&project.runtime.env)))
}

/// What `scripts/ship/common.sh` reads.
fn files(inputs: Inputs<'_>, project: &Project) -> Vec<File> {
    let Inputs { variant, prefixes, .. } = inputs;
    let (packages, mut variables) = (variant.environment.dev_packages(), Assignments::default());
    let environments = variant.conda(None);
    let prefix_of = |role: Role| environments.iter().filter(move |one| one.role == role).map(CondaEnvironment::prefix);
    variables.array(
        Topic::Derived,
        "prefixes",
        prefix_of(Role::Libraries).chain(prefixes.of_all(&packages).map(str::to_owned)),
    );
    variables.array(Topic::Derived, "compiler", prefix_of(Role::Compiler));
    variables.array(topic(), "run_conda", environments.iter().flat_map(|one| &one.to_run).map(|file| &file.name));
    variables.rows(Topic::Derived, "run_debs", [variant.lock.installed(&project.debs).keys()]);
    // Each row is a prefix, and what to keep if anything of that prefix is kept.
    let keeps = packages.iter().map(|package| (prefixes.of(&package.name), &package.runtime));
    let keeps = keeps.chain([(PROJECT_PREFIX, &project.runtime)]);
    let rows =
        keeps.flat_map(|(prefix, runtime)| runtime.keep.iter().map(|path| [prefix.to_owned(), prefixes.fill(path)]));
    variables.rows(topic(), "keep", rows);
    // Each row is a library of the driver that `runtime` would not be given, and the setting that would bring it.
    let asked = runtime_capabilities(variant, project).unwrap_or_else(|| NVIDIA.default_capabilities.clone());
    let mut withheld = Vec::new();
    for (capability, libraries) in &NVIDIA.capabilities {
        if !asked.split(',').any(|name| name == "all" || name == capability) {
            let setting = format!("env.{} = \"{asked},{capability}\"", NVIDIA.variables.capabilities);
            withheld.extend(libraries.iter().map(|library| [library.clone(), setting.clone()]));
        }
    }
    variables.rows(Topic::Derived, "withheld", withheld);
    variables.array(topic(), "bundle", &project.artifacts.bundle);
    variables.array(topic(), "system", &project.artifacts.system);

    let mut files = vec![variables.into_file("inputs.sh"), File::new("report.txt", topic(), report(inputs, project))];
    files.extend(project.artifacts.smoke.iter().map(|script| File::new("smoke.sh", topic(), &**script)));
    files
}

/// Versions and flags, for the user of an artifact to paste into a bug report.
fn report(Inputs { variant, prefixes, .. }: Inputs<'_>, project: &Project) -> String {
    let mut text = format!("platform: {}\nbase: {}\n", variant.platform, variant.system());
    text.extend(variant.environment.gpu_architectures.iter().map(|architecture| format!("gpu: sm_{architecture}\n")));
    for Package { name, version, options, license, .. } in variant.environment.dev_packages() {
        let options: String = options.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        let license = if license.is_empty() { String::new() } else { format!(" ({license})") };
        let _ = writeln!(text, "package: {name} {version}{options}{license}");
    }
    for (_, file) in variant.conda_asked(None).into_iter().filter(|(role, _)| *role != Role::Tools) {
        let _ = writeln!(text, "conda: {} {} {}", file.name, file.version, file.build());
    }
    let defines = prefixes.defines(&project.build).into_iter().map(|(name, value)| format!("{name}={value}"));
    let flags = defines.chain(project.build.args.iter().map(|arg| prefixes.fill(arg)));
    text.extend(flags.map(|flag| format!("flag: {flag}\n")));
    text
}
