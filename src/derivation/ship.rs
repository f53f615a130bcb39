//! What is made of the built project: the stages `install`, `runtime` and `artifacts`.

use std::fmt::Write as _;

use super::model::{Derivation, File, Graph, Mount, Operation, Parent, StageId, Topic};
use super::shell::Assignments;
use super::wheel::{self, WithWheels};
use super::{Inputs, Stage, debs, env, project, runtime, scripts, steps};
use crate::ecosystem::gpu::NVIDIA;
use crate::lockfile::Role;
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::{PROJECT_PREFIX, Package, Project, Steps};
use crate::resolve::{CondaEnvironment, LockedVariant};

fn topic() -> Topic {
    Topic::part("how it is shipped")
}

pub fn derive(
    graph: &mut Graph,
    inputs: Inputs<'_>,
    project: &Project,
    base: StageId,
    compiled: StageId,
) -> [(Stage, StageId); 3] {
    let install = install(graph, inputs, project, compiled);
    let mut files = vec![variables(inputs, project), File::new("report.txt", topic(), report(inputs, project))];
    files.extend(project.artifacts.smoke.iter().map(|script| File::new("smoke.sh", topic(), &**script)));
    let mounts = [scripts::mount(graph, "ship", scripts::OWN), scripts::steps(graph, "ship", files)];
    let run = |script: &str, more: &[Mount]| scripts::run(script, [&mounts, more].concat());

    let packager = debs::install(graph, inputs.variant.lock, inputs.downloader, &project.artifacts.tools, "packager");
    let operation = run("bundle.sh", &[Mount::bind(packager, "/usr/bin", "/run/envgen/tools")]);
    let bundle = Derivation::new("bundle", Parent::Stage(install), [operation]);
    let bundle = graph.add(bundle.comment("The project's files, with the libraries that they need beside them."));
    let with_wheels = wheel::install(graph, inputs, project, bundle);

    let for_runtime = with_wheels.as_ref().map(|wheels| wheels.stage).filter(|_| project.image.has_python);
    let operation = run("collect.sh", for_runtime.map(|_| Mount::bind(bundle, "/bundle", "/bundle")).as_slice());
    let files = graph.add(Derivation::new("runtime-files", Parent::Stage(install), [operation]));
    let runtime = runtime::derive(graph, inputs, project, files, for_runtime);

    let copy = Operation::copy(bundle, "/bundle/", "/bundle/");
    let mut operations = vec![copy.clone(), run("load.sh", &[])];
    let with_wheels = with_wheels.filter(|_| project.makes_wheels() && project.artifacts.smoke.is_some());
    if project.artifacts.smoke.is_some() && with_wheels.is_none() {
        operations.push(run("smoke.sh", &[]));
    }
    let smoke = Derivation::new("smoke", Parent::Stage(bare(graph, inputs.variant, base, &mounts[0])), operations);
    let mut smoke = graph.add(smoke.comment("They must load on the bare base, and from another folder."));
    if let Some(WithWheels { stage, modules }) = with_wheels {
        let operations = [copy, Operation::copy(smoke, "/artifacts/", "/artifacts/"), run("smoke.sh", &modules)];
        smoke = graph.add(Derivation::new("smoke-wheel", Parent::Stage(stage), operations));
    }
    let artifacts = Derivation::new("artifacts", Parent::Scratch(None), [Operation::copy(smoke, "/artifacts/", "/")]);
    let artifacts = graph.add(artifacts.comment("The project's files alone, for use outside an image."));
    [(Stage::Install, install), (Stage::Runtime, runtime), (Stage::Artifacts, artifacts)]
}

/// Repairs the wheels as soon as they are built, and installs them for the suites.
pub fn try_wheels(graph: &mut Graph, inputs: Inputs<'_>, project: &Project) -> Operation {
    let steps = scripts::steps(graph, "wheel", vec![bundling(inputs, project).into_file("inputs.sh")]);
    scripts::run("try.sh", [scripts::mount(graph, "ship", scripts::OWN), steps])
}

/// The base without what a base image adds to the Essential packages, such as CUDA.
fn bare(graph: &mut Graph, variant: LockedVariant<'_>, base: StageId, own: &Mount) -> StageId {
    if variant.base_image().is_none() {
        return base;
    }
    let files = Derivation::new("bare-files", Parent::Stage(base), [scripts::run("bare.sh", [own.clone()])]);
    let files = graph.add(files);
    graph.add(debs::system("bare", variant, files, "/rootfs/").comment("The base image's Essential packages."))
}

fn install(graph: &mut Graph, inputs: Inputs<'_>, project: &Project, compiled: StageId) -> StageId {
    let Steps { system, dir, defines, args, script, .. } = project.build.clone();
    // A script of the project's own may have installed already, and its build folder may be anywhere.
    let usual = if script.is_none() { system.map(|system| system.install) } else { None };
    let steps = Steps { system, dir, defines, args, ..Steps::default() };
    let script = project.install.as_deref().or(usual);
    let topic = |part: &str| if part == "script" { topic() } else { Topic::Derived };
    let files = steps::files(project::variables(inputs), &steps, script, inputs.prefixes, topic);
    let run = project::run("install", project::mounts(graph, inputs, "install", files, &[]));
    let comment = format!("The project, installed in {PROJECT_PREFIX}.");
    graph.add(Derivation::new("install", Parent::Stage(compiled), [run]).comment(comment))
}

/// What `scripts/ship/relocate.sh` reads.
fn bundling(Inputs { variant, prefixes, .. }: Inputs<'_>, project: &Project) -> Assignments {
    let (packages, mut variables) = (variant.environment.dev_packages(), Assignments::default());
    let environments = variant.conda(None);
    let prefix_of = |role: Role| environments.iter().filter(move |one| one.role == role).map(CondaEnvironment::prefix);
    variables.array(
        Topic::Derived,
        "prefixes",
        prefix_of(Role::Libraries).chain(prefixes.of_all(&packages).map(str::to_owned)),
    );
    variables.array(Topic::Derived, "compiler", prefix_of(Role::Compiler));
    // Each row is a prefix, and what to keep if anything of that prefix is kept.
    let keeps = packages.iter().map(|package| (prefixes.of(&package.name), &package.runtime));
    let keeps = keeps.chain([(PROJECT_PREFIX, &project.runtime)]);
    let rows =
        keeps.flat_map(|(prefix, runtime)| runtime.keep.iter().map(|path| [prefix.to_owned(), prefixes.fill(path)]));
    variables.rows(topic(), "keep", rows);
    variables.array(topic(), "bundle", &project.artifacts.bundle);
    variables.array(topic(), "system", &project.artifacts.system);
    if variant.wheels(None).is_some() {
        variables.set(Topic::Derived, "venv", &TOOLS.python.home);
    }
    if let Some(glibc) = &project.artifacts.ceiling {
        variables.set(topic(), "policy", &format!("manylinux_{}_{}", glibc.number(0), glibc.number(1)));
    }
    variables
}

/// That, and what `collect.sh` reads.
fn variables(inputs: Inputs<'_>, project: &Project) -> File {
    let (Inputs { variant, prefixes, .. }, mut variables) = (inputs, bundling(inputs, project));
    let environments = variant.conda(None);
    variables.array(topic(), "run_conda", environments.iter().flat_map(|one| &one.to_run).map(|file| &file.name));
    variables.rows(Topic::Derived, "run_debs", [variant.lock.installed(&project.debs).keys()]);
    if let Some((_, set)) = variant.wheels(None).filter(|_| project.image.has_python) {
        variables.set(Topic::Derived, "with_python", "yes");
        let folders =
            wheel::packages_with_modules(variant).map(|package| env::modules(prefixes.of(&package.name), set));
        variables.array(Topic::Derived, "modules", folders);
    }
    // Each row is a library of the driver that `runtime` would not be given, and the setting that would bring it.
    let asked = runtime::driver_capabilities(variant, project).unwrap_or_else(|| NVIDIA.default_capabilities.clone());
    let mut withheld = Vec::new();
    for (capability, libraries) in &NVIDIA.capabilities {
        if !asked.split(',').any(|name| name == "all" || name == capability) {
            let setting = format!("env.{} = \"{asked},{capability}\"", NVIDIA.variables.capabilities);
            withheld.extend(libraries.iter().map(|library| [library.clone(), setting.clone()]));
        }
    }
    variables.rows(Topic::Derived, "withheld", withheld);
    variables.into_file("inputs.sh")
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
