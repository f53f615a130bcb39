//! The search of images for traces of their builder. It leaves out the inputs, which may well mention today.

use std::collections::BTreeSet;

use super::{HostLeak, Layer, is_under};
use crate::build::store::LocalImage;
use crate::build::unit::BuildUnit;
use crate::derivation::Stage;
use crate::host::tree;
use crate::inspect::host_leaks::Needle;
use crate::manifest::tools::TOOLS;
use crate::resolve::CondaEnvironment;
use crate::types::error::Result;

pub struct Search<'a> {
    needles: Vec<Needle>,
    project: &'a tree::Files,
    conda_prefixes: Vec<String>,
    /// What the virtual environment has before the project installs into it.
    wheel_files: BTreeSet<String>,
}

impl<'a> Search<'a> {
    pub fn new(unit: &'a BuildUnit<'_>, needles: Vec<Needle>) -> Self {
        let conda_prefixes = unit.variant.conda(None).iter().map(CondaEnvironment::prefix).collect();
        Self { needles, project: &unit.tree, conda_prefixes, wheel_files: BTreeSet::new() }
    }

    /// The layers of `dev` must come before those of the images that hold the project.
    pub fn layer(&mut self, image: &LocalImage, layer: Layer<'_>) -> Result<Vec<HostLeak>> {
        let mut host_leaks = Vec::new();
        image.walk(&image.manifest.layers[layer.index], |mut entry| {
            if matches!(layer.stage, Stage::Sdk | Stage::Dev) && is_under(&entry.path, &TOOLS.python.home) {
                self.wheel_files.insert(entry.path.clone());
            }
            if !self.is_input(&entry.path) {
                let bytes = entry.bytes()?;
                let find = |needle: &Needle| needle.find(&bytes).or_else(|| needle.find(entry.path.as_bytes()));
                let mut found: Vec<_> =
                    self.needles.iter().filter_map(|needle| Some((needle.kind, find(needle)?))).collect();
                found.dedup_by_key(|(kind, _)| *kind);
                host_leaks.extend(found.into_iter().map(|(kind, text)| HostLeak {
                    place: layer.place(Some(&entry.path)),
                    kind,
                    text,
                }));
            }
            Ok(())
        })?;
        Ok(host_leaks)
    }

    fn is_input(&self, path: &str) -> bool {
        // dpkg's records and the lock's slice list versions, of which many are dates.
        ["/var/lib/dpkg", "/usr/local/share/envgen"].iter().any(|folder| is_under(path, folder))
            || is_under(path, "/usr") && !is_under(path, "/usr/local")
            || self.conda_prefixes.iter().any(|prefix| is_under(path, prefix))
            || self.wheel_files.contains(path)
            || path.strip_prefix("/src/").is_some_and(|path| self.project.contains_key(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conda_prefix_is_an_input_and_what_lies_beside_it_is_not() {
        let (project, conda_prefixes) = (&tree::Files::new(), vec!["/opt/envgen/python".to_owned()]);
        let search = Search { needles: Vec::new(), project, conda_prefixes, wheel_files: BTreeSet::new() };
        assert!(search.is_input("/opt/envgen/python/share/zoneinfo/leapseconds"));
        for built in ["/opt/envgen/python.sh", "/opt/envgen/0123-python-3/bin/python", "/usr/local/bin/app"] {
            assert!(!search.is_input(built), "{built}");
        }
    }
}
