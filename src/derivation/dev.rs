//! The stages `sdk` and `dev`, how their packages are spread over layers, and what an image says about itself.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::env::Env;
use super::model::{Derivation, File, Graph, Operation, Parent, StageId, Topic};
use super::python::Venv;
use super::{Inputs, Stage, conda, debs, package, scripts};
use crate::lockfile::Role;
use crate::resolve::environment::{PROJECT_PREFIX, Package, STORE};
use crate::types::digest::Digest;
use crate::types::error::list;

/// Runtimes stop at about 125 layers. An image stays within 100, and 20 of them are kept for envgen's own base, the tools
/// and the project. A base image's layers come off the rest.
const PACKAGE_LAYERS: usize = 80;

/// Returns `sdk` and `dev`. The tools for people come last and alone, so that no build or suite depends on them.
pub fn derive(graph: &mut Graph, inputs: Inputs<'_>) -> (StageId, StageId) {
    let (Inputs { variant, downloader, .. }, sdk) = (inputs, sdk(graph, inputs));
    let tools = &variant.environment.dev;
    if *tools == variant.environment.sdk {
        let dev = graph.add(Derivation { name: Stage::Dev.to_string(), ..sdk });
        return (dev, dev);
    }
    let sdk = graph.add(sdk);
    let mut operations = Vec::from_iter(debs::add_to_sdk(graph, variant, downloader));
    operations.extend(describe(graph, inputs, &Stage::Dev, tools));
    let requests = &variant.lock.deb_sets[variant.lock.ungrafted(tools)].question.requests;
    let comment = format!("That, and the tools for people: {}.", list(requests));
    (sdk, graph.add(Derivation::new("dev", Parent::Stage(sdk), operations).comment(comment)))
}

fn sdk(graph: &mut Graph, inputs: Inputs<'_>) -> Derivation {
    let Inputs { variant, downloader, prefixes } = inputs;
    let (environment, packages) = (variant.environment, variant.environment.dev_packages());
    let mut parent = debs::install(graph, variant.lock, downloader, &environment.sdk, "apt-dev");
    let (mut env, environments) = (Env::on(variant.base_image()), variant.conda(None));
    let installed: Vec<_> =
        environments.iter().map(|one| conda::install(graph, variant, downloader, one, "dev")).collect();
    env.add_conda(&environments, variant, None);
    if let Some((_, wheels)) = variant.wheels(None) {
        parent = Venv { user: "dev", set: wheels, only: None, conda: &installed }.install(graph, downloader, parent);
        env.add_python(wheels, PROJECT_PREFIX);
    }
    env.add_search_paths(prefixes.of_all(&packages));
    env.add_architectures(&environment.gpu_architectures);
    packages.iter().for_each(|package| env.add_exports(package, variant, prefixes));
    env.add_all(&environment.env, prefixes);

    let mut operations: Vec<_> = installed.iter().map(|one| layer(one.stage, &one.prefix)).collect();
    operations.extend(layers(graph, inputs, &packages));
    operations.extend(describe(graph, inputs, &Stage::Sdk, &environment.sdk));
    operations.extend(env.operations());
    let scripts = scripts::mount(graph, "build", scripts::OWN);
    let views = prefixes.views(packages.iter().copied()).flatten();
    operations.push(Operation::run(
        &Vec::from_iter(["bash", "/run/envgen/scripts/dev.sh"].into_iter().chain(views)),
        [scripts],
    ));
    operations.extend(environment.script.iter().map(|script| scripts::as_root(graph, "system", script)));
    operations.extend(conda::activation(&environments).into_iter().flat_map(conda::entrypoint));
    Derivation::new("sdk", Parent::Stage(parent), operations).comment("Compilers, and a layer for each package.")
}

/// One layer each while they fit. Beyond that a package's name picks its layer, so that one change touches one layer.
fn layers(graph: &mut Graph, Inputs { variant, prefixes, .. }: Inputs<'_>, packages: &[&Package]) -> Vec<Operation> {
    let taken = variant.base_image().map_or(0, |(_, image)| image.layers.len());
    let budget = PACKAGE_LAYERS.saturating_sub(taken).max(1);
    let mut layers: BTreeMap<usize, Vec<(StageId, &str)>> = BTreeMap::new();
    for (index, Package { name, .. }) in packages.iter().enumerate() {
        let layer = if packages.len() <= budget { index } else { Digest::of(name.as_bytes()).modulo(budget) };
        layers.entry(layer).or_default().push((package::find(graph, name), prefixes.of(name)));
    }

    let mut operations = Vec::new();
    for (index, members) in layers {
        let (from, path) = match members[..] {
            [only] => only,
            _ => {
                let copies = members.into_iter().map(|(from, prefix)| Operation::copy(from, prefix, prefix));
                let layer = Derivation::new(format!("layer-{index}"), Parent::Scratch(None), copies);
                (
                    graph.add(layer.comment("These share a layer, to stay within what container runtimes can start.")),
                    STORE,
                )
            }
        };
        operations.push(layer(from, path));
    }
    operations
}

pub fn layer(from: StageId, path: &str) -> Operation {
    Operation::Copy { from, source: path.to_owned(), target: path.to_owned(), link: true }
}

/// `lock.json` and the labels of `dev` or `runtime`. No build reads a licence, so only what is shipped has those.
pub fn describe(graph: &mut Graph, inputs: Inputs<'_>, stage: &Stage, deb_set: &str) -> Vec<Operation> {
    let packages = inputs.variant.environment.dev_packages();
    let contents = format!("{:#}\n", contents(graph, inputs, stage, deb_set));
    let file =
        graph.add(Derivation::of_files(format!("lock-{stage}"), [File::new("lock.json", Topic::Derived, contents)]));

    let label = |name: &str, value: String| Operation::Label(format!("org.opencontainers.image.{name}"), value);
    let versions = packages.iter().map(|package| format!(", {} {}", package.name, package.version));
    let mut operations = vec![
        Operation::copy(file, "/steps/", "/usr/local/share/envgen/"),
        label("title", if *stage == Stage::Sdk { &Stage::Dev } else { stage }.to_string()),
        label("description", format!("{}{}", inputs.variant.system(), versions.collect::<String>())),
    ];
    if *stage == Stage::Runtime {
        let mut licenses: BTreeSet<&str> = packages.iter().map(|package| package.license.as_str()).collect();
        licenses.retain(|license| !license.is_empty() && !license.contains(char::is_control));
        let operand = |license: &str| if license.contains(' ') { format!("({license})") } else { license.to_owned() };
        operations.push(label("licenses", licenses.into_iter().map(operand).collect::<Vec<_>>().join(" AND ")));
    }
    operations
}

/// What an image on this deb set is made of, without locations.
fn contents(graph: &Graph, Inputs { variant, prefixes, .. }: Inputs<'_>, stage: &Stage, deb_set: &str) -> Value {
    let environment = variant.environment;
    let entry = |package: &Package| {
        let sources = variant.pinned(&package.owner(), &package.build.sources);
        let mut entry = json!({
            "version": package.version,
            "key": package::find(graph, &package.name),
            "options": package.options,
            "sources": sources.iter().map(|source| source.digest()).collect::<Vec<_>>(),
            "exports": package.exports.iter().map(|(name, value)| (name, prefixes.fill(value))).collect::<BTreeMap<_, _>>(),
        });
        if *stage == Stage::Runtime {
            entry["license"] = json!(package.license);
        }
        (package.name.clone(), entry)
    };
    let debs = variant.lock.installed(deb_set).into_values().map(|deb| (deb.id(), deb.sha256));
    let mut contents = json!({
        "platform": variant.platform,
        "suite": variant.system().suite,
        "debs": debs.collect::<BTreeMap<_, _>>(),
        "packages": environment.dev_packages().into_iter().map(entry).collect::<BTreeMap<_, _>>(),
        "env": environment.env.iter().map(|(name, value)| (name, prefixes.fill(value))).collect::<BTreeMap<_, _>>(),
        "gpu-architectures": environment.gpu_architectures,
    });
    if let Some((_, image)) = variant.lock.base_image(deb_set) {
        contents["base"] = json!(image.manifest);
    }
    for environment in variant.conda(None).iter().filter(|one| *stage != Stage::Runtime || one.role == Role::Libraries)
    {
        let files: BTreeMap<_, _> =
            environment.packages.iter().map(|file| (file.location.file_name(), file.sha256)).collect();
        contents["conda"][environment.role.to_string()] = json!(files);
    }
    if let (Stage::Sdk | Stage::Dev, Some((_, set))) = (stage, variant.wheels(None)) {
        let wheels: BTreeMap<_, _> =
            set.wheels.iter().map(|wheel| (wheel.location.file_name(), wheel.sha256)).collect();
        contents["python"] = json!({ "key": graph.find("python-dev"), "wheels": wheels });
    }
    contents
}
