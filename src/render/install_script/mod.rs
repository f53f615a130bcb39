//! The derivations of `dev` as an install script, for a machine that cannot run an image.

use std::collections::BTreeSet;

use serde_json::json;

use super::fetch_list::fetch_list;
use super::heredoc::Heredoc;
use super::{Network, handlebars};
use crate::derivation::model::{Derivation, Mount, Operation};
use crate::derivation::shell::word;
use crate::derivation::{Stage, Stages, conda_stage, scripts, waves};
use crate::manifest::tools::TOOLS;
use crate::resolve::environment::SourceKind;
use crate::types::error::{Error, Result};
use crate::types::name::Name;

/// The files that the script puts into its work folder.
#[derive(Default)]
struct Files(Vec<Heredoc>);

impl Files {
    fn put(&mut self, path: &str, bytes: impl AsRef<[u8]>) {
        self.0.push(Heredoc::new(path, bytes.as_ref()));
    }

    /// What a stage mounts of its own: its steps, and the list of its downloads.
    fn put_stage(&mut self, stages: &Stages<'_>, stage: &Derivation) {
        let mounted = |place: &str| {
            let mut mounts = stage.mounts();
            let mount = mounts.find(|mount| matches!(mount, Mount::Bind { target, .. } if target == place));
            mount.and_then(Mount::stage).map(|id| &stages.graph[id])
        };
        let groups = mounted(scripts::DOWNLOADS).map(Derivation::fetched).unwrap_or_default();
        self.put(&format!("{}/list", stage.name), fetch_list(groups, false) + "\n");
        for file in mounted(scripts::STEPS).into_iter().flat_map(Derivation::files) {
            self.put(&format!("{}/steps/{}", stage.name, file.name), file.bytes());
        }
    }
}

pub fn install_script(image: &Name, stages: &Stages<'_>, network: &Network) -> Result<String> {
    let (variant, graph) = (stages.variant, &stages.graph);
    let (environment, lock) = (variant.environment, variant.lock);
    if let Some((name, _)) = variant.base_image() {
        let error = Error::invalid(format!("a script cannot install what the base image {name} brings"));
        return Err(error.help("render a variant whose [base] has `distro` and `suite`"));
    }
    let packages = environment.all_packages();
    let mut sources = packages.iter().flat_map(|package| &package.build.sources);
    if let Some(source) = sources.find(|source| matches!(source.what, SourceKind::Folder(_))) {
        let error = source.origin.invalid("a script cannot hold a folder of the workspace");
        return Err(error.help("take this source from an archive or a git repository"));
    }
    let mut files = Files::default();
    let optional = ["python", "conda", "compiler", "system"]
        .into_iter()
        .filter(|name| graph.find(&format!("scripts-{name}")).is_some());
    for folder in ["host", "fetch", "build"].into_iter().chain(optional) {
        scripts::files(folder).iter().for_each(|file| files.put(&format!("{folder}/{}", file.name), file.bytes()));
    }

    // One machine takes the place of all stages, so it gets all of their .deb files first, and the security fixes last.
    let tops =
        [&environment.downloader].into_iter().chain(packages.iter().map(|package| lock.ungrafted(&package.debs)));
    let chains = tops
        .chain(&environment.conda.debs)
        .chain([&environment.dev])
        .chain(packages.iter().map(|package| &package.debs))
        .flat_map(|top| Vec::from_iter(lock.chain(top)).into_iter().rev());
    let mut seen = BTreeSet::new();
    let sets: Vec<_> =
        chains.filter(|(id, set)| !set.waves.is_empty() && seen.insert(*id)).map(|(_, set)| set).collect();
    for (index, set) in sets.iter().enumerate() {
        files.put(&format!("debs-{index}/list"), fetch_list(&waves(lock, set), false));
        let pins = lock.debs_of(set).filter_map(|deb| Some(format!("{} {} {}\n", deb.sha256?, deb.name, deb.version)));
        files.put(&format!("debs-{index}/pins"), pins.collect::<String>());
    }

    let (mut steps, mut installed) = (Vec::new(), BTreeSet::new());
    for package in packages.iter().copied().map(Some).chain([None]) {
        let stage = package.map_or(Stage::Dev, |package| Stage::Package(package.name.clone()));
        let names = variant.conda(package).into_iter().map(|environment| conda_stage(&environment, &stage.to_string()));
        for conda in names.filter_map(|name| graph.find(&name)).filter(|id| installed.insert(*id)).map(|id| &graph[id])
        {
            files.put_stage(stages, conda);
            for (folder, command) in ["conda", "compiler"].into_iter().zip(commands(conda)) {
                steps.push(format!("run_stage {} {folder} {command}", conda.name));
            }
        }
        if let Some(python) = graph.find(&format!("python-{stage}")).map(|id| &graph[id]) {
            files.put_stage(stages, python);
            steps.extend(commands(python).map(|command| format!("install_wheels {} {command}", python.name)));
        }
        if let Stage::Package(name) = &stage {
            files.put_stage(stages, &graph[stages.id(&stage)]);
            steps.push(format!("build_package {name} {}", stages.prefixes.of(name)));
        }
    }
    files.put("env.sh", graph[stages.id(&stages.sdk())].operations.iter().filter_map(export).collect::<String>());

    if let Some(script) = &environment.script {
        files.put("dev/list", "\n");
        files.put("dev/steps/script.sh", &**script);
    }

    let defaults = network.variables().into_iter().map(|(name, value)| (name, word(value).into()));
    let data = json!({
        "image": image,
        "variant": variant.name,
        "suite": variant.system().suite,
        "distro": variant.system().distro,
        "arch": variant.platform.arch(),
        "defaults": defaults.collect::<serde_json::Map<_, _>>(),
        "files": files.0,
        "sets": Vec::from_iter(0..sets.len()),
        "steps": steps,
        "views": Vec::from_iter(stages.prefixes.views(environment.dev_packages().into_iter()).flatten()),
    });
    handlebars().render_template(include_str!("script.hbs"), &data).map_err(|error| {
        Error::failed(format!("the install script's template is broken: {error}"))
            .help("this is a bug: please report it")
    })
}

/// The scripts that a stage gives to bash, each with its arguments.
fn commands(stage: &Derivation) -> impl Iterator<Item = String> {
    stage.operations.iter().filter_map(|operation| match operation {
        Operation::Run { command, .. } => Some(Vec::from_iter(command[1..].iter().map(|text| word(text))).join(" ")),
        _ => None,
    })
}

/// A search path goes before the one that the machine has.
fn export(operation: &Operation) -> Option<String> {
    match operation {
        Operation::Env(variable, value) if TOOLS.separator(variable) == Some(":") => {
            Some(format!("export {variable}={}${{{variable}:+:\"${variable}\"}}\n", word(value)))
        }
        Operation::Env(variable, value) => Some(format!("export {variable}={}\n", word(value))),
        Operation::Entrypoint(command) => Some(format!(". {}\n", word(command.first()?))),
        _ => None,
    }
}
