//! The same lock as an install script, for a machine that cannot run an image.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::python::wheel_steps;
use super::quote::{Heredoc, word};
use super::{ONLY_HOSTS, Renderer, Sources};
use crate::lockfile::{DebSet, Download, LockedVariant, Package};
use crate::manifest::kit::Kit;
use crate::types::error::{Error, Result};
use crate::types::name::{Name, Variable};

pub fn shell_script(image: &Name, view: LockedVariant<'_>, kit: &Kit, sources: &Sources) -> Result<String> {
    if let Some((name, _)) = view.base_image() {
        let error = Error::invalid(format!("a script cannot install what the base image {name} brings"));
        return Err(error.help("render a variant whose [base] has `distro` and `suite`"));
    }
    let mut renderer = Renderer::new(view, kit, sources)?;
    let (environment, packages) = (view.environment, view.packages());
    let mut files: Vec<Heredoc> = Vec::new();
    let mut put = |path: String, bytes: &[u8]| files.push(Heredoc::new(&path, bytes));
    for group in ["host", "fetch", "build"].into_iter().chain(renderer.python.as_ref().map(|_| "python")) {
        kit.scripts(group).into_iter().for_each(|(name, bytes)| put(format!("{group}/{name}"), bytes));
    }

    let tops = packages.iter().map(|package| &package.deb_set);
    let tops = [&environment.downloader].into_iter().chain(tops).chain([&environment.dev]);
    let mut seen = BTreeSet::new();
    let chains = tops.flat_map(|top| view.lock.chain(top).collect::<Vec<_>>().into_iter().rev());
    let sets: Vec<&DebSet> = chains.filter(|set| seen.insert(set.key)).collect();
    for (index, set) in sets.iter().enumerate() {
        put(format!("debs-{index}/list"), renderer.fetch_list(&view.lock.waves(set)).as_bytes());
        let pins =
            view.lock.debs_of(set).filter_map(|deb| Some(format!("{} {} {}\n", deb.sha256?, deb.name, deb.version)));
        put(format!("debs-{index}/pins"), pins.collect::<String>().as_bytes());
    }
    for package in &packages {
        let folder = format!("pkg-{}", package.inputs.name);
        let downloads: Vec<Download> =
            package.inputs.build.sources.iter().map(|source| view.download(source)).collect();
        put(format!("{folder}/list"), (renderer.fetch_list(&[downloads]) + "\n").as_bytes());
        for (name, bytes) in renderer.package_steps(package)? {
            put(format!("{folder}/steps/{name}"), &bytes);
        }
    }
    let wheel_sets: BTreeSet<&String> =
        packages.iter().flat_map(|package| &package.wheel_set).chain(&environment.wheel_set).collect();
    for (id, set) in wheel_sets.into_iter().map(|id| (id, &view.lock.wheel_sets[id])) {
        put(
            format!("{id}/list"),
            renderer.fetch_list(&[set.wheels.iter().map(Download::of_wheel).collect()]).as_bytes(),
        );
        wheel_steps(set).into_iter().for_each(|(name, bytes)| put(format!("{id}/steps/{name}"), &bytes));
    }
    let export = |(variable, value): (&Variable, String)| match kit.separator(variable) {
        Some(":") => format!("export {variable}={}${{{variable}:+:\"${variable}\"}}\n", word(&value)),
        _ => format!("export {variable}={}\n", word(&value)),
    };
    put("env.sh".to_owned(), renderer.dev_env()?.map(export).collect::<String>().as_bytes());

    let mut defaults = serde_json::Map::new();
    if let Sources::Network { mirrors, only_hosts } = sources {
        defaults.insert(ONLY_HOSTS.to_owned(), word(only_hosts).into());
        defaults.extend(mirrors.iter().map(|(registry, mirror)| (registry.variable(), word(mirror).into())));
    }
    let package = |package: &&Package| json!({ "name": package.inputs.name, "prefix": package.prefix(), "wheels": package.wheel_set });
    let data = json!({
        "image": image,
        "variant": view.variant,
        "suite": view.lock.deb_sets[&environment.dev].suite,
        "distro": view.lock.deb_sets[&environment.dev].distro,
        "wheels": environment.wheel_set,
        "python": renderer.python.as_ref().map(|python| &python.home),
        "arch": view.platform.arch(),
        "defaults": defaults,
        "files": files,
        "sets": (0..sets.len()).collect::<Vec<_>>(),
        "packages": packages.iter().map(package).collect::<Vec<Value>>(),
    });
    Ok(renderer.text("shell", &data)? + "\n")
}
