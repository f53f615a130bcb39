//! A package's stage, which builds it into a prefix that is named after the stage's key.

use std::collections::BTreeMap;

use super::env::{self, Env};
use super::fetch::Downloader;
use super::model::{Derivation, File, Graph, Mount, Operation, Parent, StageId, Topic};
use super::python::Venv;
use super::shell::Assignments;
use super::{Stage, conda, debs, python, steps};
use crate::resolve::environment::{Package, STORE, Variables};
use crate::resolve::{CondaEnvironment, LockedVariant, PinnedSource};
use crate::types::name::Name;
use crate::types::template::Prefixed;

/// Stands for a package's own key while that is worked out.
const PLACEHOLDER: &str = "0000000000000000";

/// The prefix of each package.
#[derive(Clone, Default)]
pub struct Prefixes(BTreeMap<Name, String>);

impl Prefixes {
    fn set(&mut self, package: &Package, key: &str) {
        self.0.insert(package.name.clone(), format!("{STORE}/{key}-{}-{}", package.name, package.version));
    }

    pub fn of(&self, package: &Name) -> &str {
        &self.0[package]
    }

    pub fn of_all<'a>(&'a self, packages: &'a [&Package]) -> impl Iterator<Item = &'a str> {
        packages.iter().map(|package| self.of(&package.name))
    }

    /// Each view with a prefix that is joined into it.
    pub fn views<'a>(&'a self, packages: impl Iterator<Item = &'a Package>) -> impl Iterator<Item = [&'a str; 2]> {
        packages.filter_map(|package| Some([package.view.as_deref()?, self.of(&package.name)]))
    }

    pub fn fill(&self, text: &Prefixed) -> String {
        text.fill(|package| self.of(package))
    }
}

/// The stage of a package that has been derived.
pub fn find(graph: &Graph, package: &Name) -> StageId {
    graph.find(&Stage::Package(package.clone()).to_string()).expect("a package is derived before those that use it")
}

pub fn derive(
    graph: &mut Graph,
    variant: LockedVariant<'_>,
    downloader: Downloader,
    prefixes: &mut Prefixes,
    package: &Package,
) -> StageId {
    let name = Stage::Package(package.name.clone()).to_string();
    let mut parent = debs::install(graph, variant.lock, downloader, &package.debs, &format!("apt-{name}"));
    let environments = variant.conda(Some(package));
    let installed: Vec<_> =
        environments.iter().map(|one| conda::install(graph, variant, downloader, one, &name)).collect();
    if let Some((_, wheels)) = variant.wheels(Some(&package.name)) {
        parent = Venv { user: &name, set: wheels, only: None, conda: &installed }.install(graph, downloader, parent);
    }
    let sources = variant.pinned(&package.owner(), &package.build.sources);
    let downloads = downloader.mount_sources(graph, &name, &sources);
    let present = variant.environment.mounted(package);

    let build = |graph: &mut Graph, prefixes: &Prefixes| {
        let mut mounts = steps::mounts(
            graph,
            &name,
            files(variant, prefixes, package, &present, &environments, &sources),
            downloads.clone(),
        );
        // Dependencies are mounted, not copied: that costs no layer, and no build can change them.
        for other in &present {
            mounts.push(Mount::bind(find(graph, &other.name), prefixes.of(&other.name), prefixes.of(&other.name)));
        }
        mounts.extend(installed.iter().map(conda::Installed::mount));
        let run = Operation::run(&["bash", "/run/envgen/scripts/package.sh", prefixes.of(&package.name)], mounts);
        Derivation::new(&name, Parent::Stage(parent), [run]).comment(format!("{} {}.", package.name, package.version))
    };
    prefixes.set(package, PLACEHOLDER);
    let key = graph.key_of(|graph| build(graph, prefixes));
    prefixes.set(package, &key.short());
    let derivation = build(graph, prefixes);
    graph.add_as(key, derivation)
}

/// `present` are the packages that are mounted.
fn files(
    variant: LockedVariant<'_>,
    prefixes: &Prefixes,
    package: &Package,
    present: &[&Package],
    environments: &[CondaEnvironment<'_>],
    sources: &[PinnedSource],
) -> Vec<File> {
    let (prefix, lock) = (prefixes.of(&package.name), variant.lock);
    let its = |part: &str| Topic::part(format!("its {part}"));
    let setting = |name: String, value: &str| Topic::Setting { name, value: value.to_owned() };

    let (mut inputs, mut env) = (Assignments::default(), Env::on(variant.base_image()));
    env.add_conda(environments, variant, Some(package));
    if let Some((_, wheels)) = variant.wheels(Some(&package.name)) {
        python::set_pip(&mut inputs, prefix, &Variables::new());
        env.add_python(wheels, prefix);
    }
    env.add_search_paths(prefixes.of_all(present).chain([prefix]));
    env.add_architectures(&package.gpu_architectures);
    present.iter().for_each(|other| env.add_exports(other, variant, prefixes));
    env.finish().for_each(|(variable, value)| inputs.export(Topic::Variable(variable.to_owned()), variable, &value));
    // A build tool such as `relink` reads this one, in whatever recipe calls it.
    let check = package.check.as_ref().map_or("", |check| &check.script);
    env::set_on_demand(&mut inputs, &[b"LD_RUN_PATH", check.as_bytes()]);

    let version = package.version.to_string();
    inputs.export(Topic::Derived, "PKG_NAME", &package.name);
    inputs.export(setting(package.name.to_string(), &version), "PKG_VERSION", &version);
    package.view.iter().for_each(|view| inputs.export(Topic::Derived, "PKG_VIEW", view));
    if let Some(gcc) = package.gcc.as_ref().map(ToString::to_string) {
        inputs.export(setting("GCC".to_owned(), &gcc), "GCC_VERSION", &gcc);
    }
    for (name, value) in &package.options {
        let value = value.to_string();
        inputs.export(setting(format!("option {name}"), &value), &format!("OPT_{}", name.shouted()), &value);
    }
    let dependencies = package.dependencies.iter().map(|(asked, (package, _))| (asked, package));
    steps::set_dependencies(&mut inputs, dependencies, prefixes);
    inputs.array(Topic::Derived, "prefixes", [prefix].into_iter().chain(prefixes.of_all(present)));
    let at_run_time = variant.environment.with_run_dependencies(package.run_dependencies());
    inputs.array(Topic::Derived, "run_prefixes", prefixes.of_all(&at_run_time));
    let to_run = environments.iter().flat_map(|environment| &environment.to_run);
    inputs.array(Topic::part("what it may load"), "run_conda", to_run.map(|file| format!("conda:{}", file.name)));
    inputs.rows(Topic::Derived, "views", prefixes.views(present.iter().copied().chain([package])));
    let mut run_debs: Vec<&String> = lock.debs_of(&lock.deb_sets[&package.run_debs]).map(|deb| &deb.name).collect();
    run_debs.sort();
    inputs.rows(Topic::part("what it may load"), "run_debs", [run_debs]);
    let kept = package.runtime.keep.iter().map(|path| prefixes.fill(path));
    let of_others = kept.filter(|path| path.starts_with(STORE) && !path.starts_with(prefix));
    inputs.array(Topic::part("what it keeps of other packages"), "loads", of_others);
    if package.check.as_ref().is_some_and(|check| check.driver_stubs) {
        inputs.set(its("check"), "check_stubs", "yes");
    }
    steps::set_sources(&mut inputs, its("sources"), sources);

    let mut files = steps::files(inputs, &package.build, steps::script(&package.build), prefixes, its);
    files.extend(package.check.iter().map(|check| File::new("check.sh", its("check"), &*check.script)));
    files
}
