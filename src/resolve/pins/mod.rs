//! Derives a lock from an image, the recipes and the pins of the lock before it.
//!
//! A lock is fresh exactly when deriving it from itself gives it back. That needs no network: the [`PackageSource`] is asked
//! only about what the old lock does not pin.

mod bases;
mod context;
mod debs;
mod driver;
mod exports;
mod outside;
mod package;
mod project;
mod repositories;
mod sources;
mod steps;
mod suites;
mod trace;
mod wheels;

use std::collections::{BTreeMap, BTreeSet};

pub use self::bases::unpinned_base;
use self::context::Context;
pub use self::outside::{Offline, PackageSource};
use self::package::Inherited;
pub use self::trace::{Line, Trace, Traces};
use crate::lockfile::{Environment, Lock, LockedVariant, Memo, Package, Steps};
use crate::manifest::catalog::{Catalog, Tree};
use crate::manifest::image::Image;
use crate::manifest::kit::{Kit, Part};
use crate::manifest::spec::System;
use crate::resolve::versions::{Preferences, Resolution, Scope, Target, resolve};
use crate::types::digest::Digest;
use crate::types::error::Result;
use crate::types::location::Location;
use crate::types::name::Name;

/// The pins that `update` wants at their newest. Other pins give way to them.
#[derive(Default)]
pub struct Upgrade {
    pub packages: BTreeSet<Name>,
    pub debs: BTreeSet<String>,
    pub all_debs: bool,
    pub wheels: BTreeSet<String>,
}

pub struct Derived {
    pub lock: Lock,
    pub kit: Kit,
    pub warnings: BTreeSet<String>,
}

pub fn derive(
    image: &Image,
    tree: &dyn Tree,
    old: &Lock,
    upgrade: &Upgrade,
    outside: &mut dyn PackageSource,
) -> Result<Derived> {
    derive_tracing(image, tree, old, upgrade, outside, None)
}

/// Derives a fresh lock again, to learn who asked for what.
pub fn traces(image: &Image, tree: &dyn Tree, lock: &Lock) -> Result<Traces> {
    let mut traces = Traces::new();
    derive_tracing(image, tree, lock, &Upgrade::default(), &mut Offline, Some(&mut traces)).map(|_| traces)
}

fn derive_tracing(
    image: &Image,
    tree: &dyn Tree,
    old: &Lock,
    upgrade: &Upgrade,
    outside: &mut dyn PackageSource,
    mut traces: Option<&mut Traces>,
) -> Result<Derived> {
    let kit = Kit::new(old.folder(&old.kit))?;
    let embedded = old.recipes.iter().filter_map(|(name, listing)| Some((name.clone(), old.folder(listing)?)));
    let catalog = Catalog::new(tree, embedded.collect()).keeping_virtual(virtual_names(old));

    let bases = bases::pin(image, old, outside)?;

    // Every variant is resolved before anything else is downloaded, so that a mistake in any of them shows at once.
    let mut resolved = Vec::new();
    for (name, variant) in &image.variants {
        for platform in &variant.platforms {
            let base_image = variant.base.image.as_ref().map(|name| &bases[name][platform]);
            let target = Target::new(name, variant, *platform, &catalog, &kit, base_image)?;
            let resolution = resolve(&target, &preferences(old, upgrade, &target))?;
            resolved.push((target, resolution));
        }
    }

    let mut deriver = Deriver {
        old,
        upgrade,
        trace: Trace::default(),
        kit: &kit,
        outside,
        lock: Lock { bases: bases.clone(), ..Lock::default() },
        warnings: unused_options(&resolved),
        build_kit: Digest::of_document(&(scripts(&kit, "build"), &kit.search_paths, &kit.lists, &kit.gpu_variables)),
    };
    deriver.keep_kit(|path| !Part::any_has(path));
    for (target, resolution) in &resolved {
        deriver.trace.is_wanted = traces.is_some();
        let environment = deriver.environment(target, resolution)?;
        let view = LockedVariant {
            lock: &deriver.lock,
            variant: target.name,
            platform: target.platform,
            environment: &environment,
        };
        driver::check(target, &resolution.nodes, view)?;
        deriver.lock.variants.entry(target.name.clone()).or_default().insert(target.platform, environment);
        if let Some(traces) = &mut traces {
            traces.insert((target.name.clone(), target.platform), std::mem::take(&mut deriver.trace));
        }
    }
    let Deriver { lock, warnings, .. } = deriver;
    Ok(Derived { lock, kit, warnings })
}

/// The names that the lock has resolved to a provider. They are forgotten with its kit, when recipes are updated.
fn virtual_names(lock: &Lock) -> BTreeSet<Name> {
    let views = lock.views().filter(|_| !lock.kit.is_empty());
    views.flat_map(|view| lock.providers(view.environment).into_keys()).collect()
}

fn preferences(lock: &Lock, upgrade: &Upgrade, target: &Target<'_>) -> Preferences {
    let versions = |mut packages: Vec<&Package>| {
        packages.retain(|package| !upgrade.packages.contains(&package.inputs.name));
        packages.sort_by_key(|package| &package.inputs.version);
        packages.into_iter().map(|package| (package.inputs.name.clone(), package.inputs.version.clone())).collect()
    };
    let own = lock.variants.get(target.name).and_then(|platforms| platforms.get(&target.platform));
    let ids = own.into_iter().flat_map(|environment| environment.packages.values());
    Preferences {
        newest: upgrade.packages.clone(),
        pinned: versions(ids.filter_map(|id| lock.packages.get(id)).collect()),
        providers: own.map(|environment| lock.providers(environment)).unwrap_or_default(),
        elsewhere: versions(lock.packages.values().collect()),
    }
}

fn unused_options(resolved: &[(Target<'_>, Resolution)]) -> BTreeSet<String> {
    let known = |name: &Name| {
        resolved.iter().any(|(_, graph)| graph.nodes.values().any(|node| node.options.contains_key(name)))
    };
    let set = resolved
        .iter()
        .flat_map(|(target, _)| target.variant.options.keys().map(|name| (name, &target.variant.origin)));
    let unused = set.filter(|(name, _)| !known(name));
    unused
        .map(|(name, origin)| format!("{}: no package has the option `{name}`", origin.key("options").key(name)))
        .collect()
}

fn scripts<'a>(kit: &'a Kit, group: &str) -> BTreeMap<&'a str, Digest> {
    kit.scripts(group).into_iter().map(|(name, bytes)| (name, Digest::of(bytes))).collect()
}

struct Deriver<'a> {
    old: &'a Lock,
    upgrade: &'a Upgrade,
    kit: &'a Kit,
    outside: &'a mut dyn PackageSource,
    lock: Lock,
    warnings: BTreeSet<String>,
    build_kit: Digest,
    /// Of the environment that is being derived.
    trace: Trace,
}

impl Deriver<'_> {
    fn keep_kit(&mut self, wanted: impl Fn(&str) -> bool) -> BTreeMap<String, Digest> {
        let files = self.kit.folder.iter().filter(|(path, _)| wanted(path));
        let listing: BTreeMap<String, Digest> =
            files.map(|(path, bytes)| (path.clone(), self.lock.store(bytes))).collect();
        self.lock.kit.extend(listing.clone());
        listing
    }

    /// Puts a part of the kit into the lock, and returns a digest of it.
    fn use_part(&mut self, part: Part) -> Digest {
        Digest::of_document(&self.keep_kit(|path| part.has(path)))
    }

    fn environment(&mut self, target: &Target<'_>, resolution: &Resolution) -> Result<Environment> {
        let (variant, nodes, kit) = (target.variant, &resolution.nodes, self.kit);
        let image = Scope { target, nodes, own: None };
        let base = self.base(target)?;
        if self.trace.is_wanted {
            self.trace_graph(image);
        }

        let mut done: BTreeMap<Name, Inherited> = BTreeMap::new();
        for name in &resolution.order {
            let inherited = self.package(Scope { own: Some(&nodes[name]), ..image }, &nodes[name], &base, &done)?;
            done.insert(name.clone(), inherited);
        }
        exports::check_agreement(kit, nodes, |name| &self.lock.packages[&done[name].id])?;

        let asked = nodes.iter().flat_map(|(name, node)| node.requirements.iter().map(move |ask| (ask, name)));
        let requested: BTreeMap<Name, Name> =
            asked.filter(|(ask, _)| ask.by.is_none()).map(|(ask, name)| (ask.name.clone(), name.clone())).collect();
        let visible = nodes.keys().map(|name| (name, name)).chain(&requested);
        let context = Context::new(image, visible, &done);

        let apt = variant.origin.key("apt");
        let mut to_run = self.requests(&context, &variant.apt.run, &apt.key("run"), "to run")?;
        to_run.extend(requested.values().flat_map(|name| done[name].to_run.iter().cloned()));
        let mut repositories = repositories::of_image(image)?;
        repositories.extend(requested.values().flat_map(|name| done[name].repositories.iter().cloned()));
        let project =
            variant.project.as_ref().map(|project| self.project(&context, project, &base, &to_run, &repositories));
        let project = project.transpose()?;
        let suites = self.suites(&context, &requested, &done)?;

        let mut requests = to_run;
        requests.extend(self.requests(&context, &variant.apt.build, &apt.key("build"), "to build")?);
        requests.extend(self.requests(&context, &variant.apt.dev, &apt.key("dev"), "for people")?);
        requests.extend(requested.values().flat_map(|name| done[name].to_use.iter().cloned()));
        if let Some(project) = &project {
            requests.extend(self.unpackers(image, &project.build, &variant.origin.key("project")));
        }
        for (name, suite) in &suites {
            let data = Steps { sources: suite.sources.clone(), ..Steps::default() };
            requests.extend(self.unpackers(image, &data, &variant.origin.key("tests").key(name)));
        }
        // `dev` always has compilers and CMake. A project's own build system adds to them.
        let system = project.as_ref().and_then(|project| project.build.system);
        requests.extend(kit.toolchains(system).flat_map(|(_, requests)| requests.iter().cloned()));
        for (_, there) in kit.toolchains(Some(System::Cmake)) {
            requests.retain(|request| !there.contains(request));
        }
        let python = self.dev_requirements(&context, requested.values().map(|name| &done[name]))?;
        if python.is_some() {
            requests.extend(self.python_debs(image, variant.origin.key("python"))?);
        }
        let tools = self.toolchain(target, &base, Some(System::Cmake))?;
        let dev = self.own_set(image, &tools, &requests, &repositories);
        let dev = dev.map_err(|error| error.at(apt.place("while solving `dev`")))?;
        let wheel_set = python.map(|requirements| self.wheel_set(image, requirements, &dev)).transpose()?;
        wheel_set.iter().for_each(|set| self.warn_of_other_versions(set, done.values()));

        let packages = done.values().map(|inherited| &self.lock.packages[&inherited.id].inputs.build.sources);
        let own =
            project.iter().map(|project| &project.build.sources).chain(suites.values().map(|suite| &suite.sources));
        let has_git =
            packages.chain(own).flatten().flat_map(|source| &source.urls).any(|url| matches!(url, Location::Git(..)));
        let (seed, unpacker) = self.seed(target, &base)?;
        Ok(Environment {
            dev_key: Memo::default(),
            seed,
            unpacker,
            downloader: self.downloader(image, &base, has_git)?,
            dev,
            wheel_set,
            packages: done.iter().map(|(name, inherited)| (name.clone(), inherited.id.clone())).collect(),
            gpu_architectures: target.sorted_architectures(),
            env: exports::expand(kit, &context, &variant.env, &variant.origin.key("env"))?,
            requested,
            project,
            suites,
        })
    }
}

#[cfg(test)]
mod tests;
