//! The keys of what is made from packages: `dev`, the project's stages, and a suite's result.
//!
//! Registries keep images under these keys, so the documents must never change. `files` is the tree hash of the
//! project's files, the one input that the lock does not hold.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::{LockedVariant, Package, Source, Stage, Suite};
use crate::types::digest::Digest;
use crate::types::name::Name;

/// A key that many others are made of. It is no part of the value that holds it, and a copy starts without it.
#[derive(Debug, Default)]
pub struct Memo(OnceLock<Digest>);

impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Memo {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

fn without_locations(sources: &mut [Source]) {
    sources.iter_mut().for_each(|source| source.urls.clear());
}

fn suite_document(suite: &Suite) -> Suite {
    let mut suite = suite.clone();
    without_locations(&mut suite.sources);
    suite
}

impl LockedVariant<'_> {
    /// What an image on this deb set says about itself: its slice of the lock, without locations.
    pub fn slice(&self, deb_set: &str) -> Value {
        let package = |Package { key, exports, license, inputs, .. }: &Package| {
            let sources: Vec<Digest> = inputs.build.sources.iter().map(|source| source.sha256).collect();
            let entry = json!({
                "version": inputs.version,
                "key": key,
                "license": license,
                "options": inputs.options,
                "sources": sources,
                "exports": exports,
            });
            (inputs.name.to_string(), entry)
        };
        let debs = self.lock.installed(deb_set).into_values().map(|deb| (deb.id(), deb.sha256));
        let mut slice = json!({
            "platform": self.platform,
            "suite": self.lock.deb_sets[deb_set].suite,
            "debs": debs.collect::<BTreeMap<_, _>>(),
            "packages": self.dev_packages().into_iter().map(package).collect::<BTreeMap<_, _>>(),
            "env": self.environment.env,
            "gpu-architectures": self.environment.gpu_architectures,
        });
        if let Some((_, image)) = self.base_image() {
            slice["base"] = json!(image.manifest);
        }
        if let Some(set) = self.dev_wheels().filter(|_| deb_set == self.environment.dev) {
            let wheels = set.wheels.iter().map(|wheel| (wheel.location.file_name(), wheel.sha256));
            slice["python"] = json!({ "key": set.key, "wheels": wheels.collect::<BTreeMap<_, _>>() });
        }
        slice
    }

    pub fn key(&self, stage: &Stage, files: Option<Digest>) -> Digest {
        let compute = || self.compute_key(stage, files);
        if *stage == Stage::Dev { *self.environment.dev_key.0.get_or_init(compute) } else { compute() }
    }

    fn compute_key(&self, stage: &Stage, files: Option<Digest>) -> Digest {
        let (environment, set_key) = (self.environment, |id: &str| self.lock.deb_sets[id].key);
        let project = environment.project.as_ref();
        let installed = || json!([self.compiled(files), project.map(|project| project.install), self.kit("ship/")]);
        let inputs = match stage {
            Stage::Package(name) => return self.package(name).key,
            Stage::Base => json!(self.lock.chain(&environment.dev).last().map(|base| base.key)),
            Stage::Dev => {
                // The order of the packages is that of the layers and of the search paths.
                let order: Vec<Digest> = self.dev_packages().iter().map(|package| package.key).collect();
                json!([self.slice(&environment.dev), order, set_key(&environment.dev), self.kit("kit.toml")])
            }
            Stage::Build | Stage::Test => {
                let suites = environment.suites.iter().map(|(name, suite)| (name, suite_document(suite)));
                json!([self.compiled(files), suites.collect::<BTreeMap<_, _>>()])
            }
            Stage::Install => json!([installed(), self.key(&Stage::Build, files)]),
            Stage::Runtime => {
                let packages: Vec<_> = self.dev_packages().iter().map(|package| &package.runtime).collect();
                json!([installed(), packages, project.map(|project| (set_key(&project.debs), &project.runtime))])
            }
            Stage::Artifacts => {
                json!([installed(), project.map(|project| (set_key(&project.artifacts.tools), &project.artifacts))])
            }
        };
        Digest::of_document(&(stage.to_string(), inputs))
    }

    /// Covers all that is made of the project for its users.
    pub fn shipped_key(&self, files: Option<Digest>) -> Digest {
        Digest::of_document(&[Stage::Runtime, Stage::Artifacts].map(|stage| self.key(&stage, files)))
    }

    /// Equal keys mean that running the suite again would tell nothing new.
    pub fn suite_key(&self, name: &Name, files: Option<Digest>) -> Digest {
        let suite = &self.environment.suites[name];
        let under_test = if suite.package.is_some() { self.key(&Stage::Dev, None) } else { self.compiled(files) };
        Digest::of_document(&(name, suite_document(suite), under_test, self.kit("project/")))
    }

    /// Covers the compiled project and all of its files.
    pub fn compiled(&self, files: Option<Digest>) -> Digest {
        let mut steps = self.environment.project.as_ref().map(|project| project.build.clone());
        steps.iter_mut().for_each(|steps| without_locations(&mut steps.sources));
        let held_back: Vec<_> = self.environment.suites.values().flat_map(|suite| &suite.paths).collect();
        let kit = [self.kit("build/"), self.kit("project/")];
        Digest::of_document(&(self.key(&Stage::Dev, None), &self.environment.requested, steps, files, held_back, kit))
    }

    fn kit(&self, prefix: &str) -> BTreeMap<&String, &Digest> {
        self.lock.kit.iter().filter(|(path, _)| path.starts_with(prefix)).collect()
    }
}
