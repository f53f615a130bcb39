//! The `dev` stage, and how its packages are spread over layers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Renderer;
use super::project::PROJECT_PREFIX;
use super::quote::docker_string;
use crate::lockfile::Package;
use crate::types::digest::Digest;
use crate::types::error::Result;
use crate::types::name::Variable;

/// Runtimes stop at about 125 layers. An image stays within 100, and 20 of them are kept for envgen's own base, the tools
/// and the project. A base image's layers come off the rest.
const PACKAGE_LAYERS: usize = 80;

/// One layer each while they fit. Beyond that a package's name picks its layer, so that one change touches one layer.
fn layers(packages: Vec<&Package>, budget: usize) -> BTreeMap<usize, Vec<&Package>> {
    let fit = packages.len() <= budget;
    let mut layers: BTreeMap<usize, Vec<&Package>> = BTreeMap::new();
    for (index, package) in packages.into_iter().enumerate() {
        let layer = if fit { index } else { Digest::of(package.inputs.name.as_bytes()).modulo(budget) };
        layers.entry(layer).or_default().push(package);
    }
    layers
}

impl<'a> Renderer<'a> {
    pub(super) fn dev_env(&self) -> Result<impl Iterator<Item = (&'a Variable, String)> + use<'a>> {
        let environment = self.view.environment;
        let env = self.starting_env(self.view.dev_wheels(), PROJECT_PREFIX)?;
        let mut env = env.with(&self.view.dev_packages(), None, &environment.gpu_architectures);
        environment.env.iter().for_each(|(variable, value)| env.add(variable, value.fill(PROJECT_PREFIX)));
        Ok(env.finish())
    }

    /// Renders the stage `lock-STAGE`, with the image's slice of the lock, and returns the image's labels.
    pub(super) fn describe(&mut self, stage: &str, deb_set: &str) -> Result<Value> {
        let files = [("lock.json".to_owned(), format!("{:#}\n", self.view.slice(deb_set)).into_bytes())];
        self.files(&format!("lock-{stage}"), &format!("What `{stage}` is made of."), &files)?;

        let packages = self.view.dev_packages();
        let base = self.view.lock.deb_sets[deb_set].system();
        let contents = packages.iter().map(|Package { inputs, .. }| format!("{} {}", inputs.name, inputs.version));
        let licenses: BTreeSet<&str> = packages.iter().map(|package| package.license.as_str()).collect();
        let licenses =
            licenses.into_iter().filter(|license| !license.is_empty() && !license.contains(char::is_control));
        let operand = |license: &str| if license.contains(' ') { format!("({license})") } else { license.to_owned() };
        Ok(json!({
            "title": docker_string(stage),
            "description": docker_string(&[base].into_iter().chain(contents).collect::<Vec<_>>().join(", ")),
            "licenses": docker_string(&licenses.map(operand).collect::<Vec<_>>().join(" AND ")),
        }))
    }

    pub(super) fn dev(&mut self, from: &str) -> Result<()> {
        let env: BTreeMap<_, _> = self.dev_env()?.map(|(variable, value)| (variable, docker_string(&value))).collect();
        let labels = self.describe("dev", &self.view.environment.dev)?;

        let copy =
            |package: &Package| json!({ "stage": format!("pkg-{}", package.inputs.name), "path": package.prefix() });
        let (mut copies, mut groups) = (Vec::new(), Vec::new());
        let taken = self.view.base_image().map_or(0, |(_, image)| image.layers.len());
        for (index, members) in layers(self.view.dev_packages(), PACKAGE_LAYERS.saturating_sub(taken).max(1)) {
            if let [only] = members[..] {
                copies.push(copy(only));
            } else {
                let stage = format!("layer-{index}");
                copies.push(json!({ "stage": stage, "path": "/opt/envgen" }));
                groups
                    .push(json!({ "stage": stage, "packages": members.into_iter().map(copy).collect::<Vec<Value>>() }));
            }
        }
        self.push("dev", &json!({ "from": from, "groups": groups, "layers": copies, "env": env, "labels": labels }))
    }
}
