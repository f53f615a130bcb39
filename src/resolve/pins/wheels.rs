//! The virtual environments of `dev` and of the packages that ask for one.

use std::collections::{BTreeMap, BTreeSet};

use super::Deriver;
use super::context::Context;
use super::package::Inherited;
use crate::ecosystem::python::{Interpreter, Problem, Requirements, Wheel, project_of};
use crate::lockfile::WheelSet;
use crate::manifest::kit::Part;
use crate::manifest::spec::Conditional;
use crate::resolve::versions::{Node, Scope};
use crate::types::digest::Digest;
use crate::types::document::Origin;
use crate::types::error::{Error, Result};
use crate::types::name::RelativePath;
use crate::types::template::Template;

impl Deriver<'_> {
    /// Adds a list in a recipe or an image.
    pub(super) fn require(
        &mut self,
        context: &Context<'_>,
        list: &[Conditional<Template>],
        origin: &Origin,
        requirements: &mut Requirements,
    ) -> Result<()> {
        for (template, origin) in context.scope.select(list, origin)? {
            let request =
                requirements.add(&context.text(template, &origin)?, false).map_err(|why| origin.invalid(why))?;
            self.trace.wheel(context.scope, &request, origin);
        }
        Ok(())
    }

    /// `None` if `dev` has no Python.
    pub(super) fn dev_requirements<'b>(
        &mut self,
        context: &Context<'_>,
        packages: impl Iterator<Item = &'b Inherited>,
    ) -> Result<Option<Requirements>> {
        let (scope, variant) = (context.scope, context.scope.target.variant);
        let inherited: Vec<&Requirements> = packages.filter_map(|package| package.python.as_ref()).collect();
        let mut requirements = Requirements::default();
        inherited.iter().for_each(|other| requirements.include(other));
        let Some(python) = &variant.python else { return Ok((!inherited.is_empty()).then_some(requirements)) };

        let origin = variant.origin.key("python");
        self.require(context, &python.requirements, &origin.key("requirements"), &mut requirements)?;
        for (path, origin) in files(scope)? {
            let before = requirements.requests.clone();
            add_file(scope, path, &origin, &mut requirements)?;
            requirements
                .requests
                .difference(&before)
                .for_each(|request| self.trace.wheel(scope, request, origin.clone()));
        }
        own_indexes(scope, &mut requirements)?;
        Ok(Some(requirements))
    }

    pub(super) fn python_debs(&mut self, scope: Scope<'_>, origin: Origin) -> Result<BTreeSet<String>> {
        let debs = self.kit.python()?.debs;
        debs.iter().for_each(|request| self.trace.request(scope, request, "for Python", origin.clone()));
        Ok(debs)
    }

    /// The set for the Python of a deb set. It is that of the scope's package, or else of `dev`.
    pub(super) fn wheel_set(&mut self, scope: Scope<'_>, requirements: Requirements, deb_set: &str) -> Result<String> {
        let (target, kit) = (scope.target, self.kit.python()?);
        // Only the blanks of a stale lock have no Python.
        let installed = self.lock.installed(deb_set);
        let version = |name: &str| installed.get(name)?.upstream_version();
        // The package of the series, such as python3.10, has the true patch level.
        let python =
            version(&kit.interpreter).map(|rough| version(&format!("python{}", rough.series(2))).unwrap_or(rough));
        let python = python.map_or_else(|| "3".parse().map_err(Error::invalid), Ok)?;
        let interpreter = Interpreter { python, glibc: target.suite.glibc.clone(), platform: target.platform };
        let scripts = self.use_part(Part::Python);
        let id = format!("wheels-{}", Digest::of_document(&(&interpreter, &requirements, scripts)).short());
        let origin = scope.own.map_or(&target.variant.origin, |node| &node.release.origin).key("python");

        if !self.lock.wheel_sets.contains_key(&id) {
            let key_of = |wheels: &[Wheel]| {
                let files: Vec<_> =
                    wheels.iter().map(|wheel| (&wheel.name, wheel.location.file_name(), wheel.sha256)).collect();
                Digest::of_document(&(scripts, &interpreter.python, files))
            };
            let newest = &self.upgrade.wheels;
            let stands = |set: &&WheelSet| {
                key_of(&set.wheels) == set.key && !set.wheels.iter().any(|wheel| newest.contains(&wheel.name))
            };
            let mut wheels = match self.old.wheel_sets.get(&id).filter(stands) {
                Some(set) => set.wheels.clone(),
                None if requirements.requests.is_empty() => Vec::new(),
                None => {
                    let pinned = self.pinned_wheels(scope, &requirements);
                    let problem = Problem {
                        interpreter: &interpreter,
                        requirements: &requirements,
                        pinned: pinned.iter().collect(),
                        newest,
                    };
                    let blame = |error: Error| error.at(origin.place(format!("in the variant `{}`", target.name)));
                    self.outside.wheels(&problem).map_err(blame)?
                }
            };
            if wheels.iter().all(|wheel| wheel.name != kit.pip.name) {
                wheels.push(kit.pip);
            }
            wheels.sort_by(|a, b| a.name.cmp(&b.name));
            self.lock
                .wheel_sets
                .insert(id.clone(), WheelSet { key: key_of(&wheels), interpreter, requirements, wheels });
        }
        self.warn_of_copies(scope, &id, &origin);
        Ok(id)
    }

    /// First what this very stage had. `dev` then takes what its packages were built with; a package heeds no sibling.
    fn pinned_wheels(&self, Scope { target, own, .. }: Scope<'_>, requirements: &Requirements) -> Vec<Wheel> {
        let old = self.old;
        let before = old.variants.get(target.name).and_then(|platforms| platforms.get(&target.platform));
        let before = before.and_then(|environment| match own {
            Some(node) => old.packages.get(environment.packages.get(&node.recipe.name)?)?.wheel_set.as_ref(),
            None => environment.wheel_set.as_ref(),
        });
        let others = self.lock.wheel_sets.values().filter(|_| own.is_none()).chain(old.wheel_sets.values());
        let others = others.filter(|set| set.requirements.index == requirements.index);
        old.wheel_set(before).into_iter().chain(others).flat_map(|set| set.wheels.clone()).collect()
    }

    /// A package that was compiled against one version of a wheel may fail with another.
    pub(super) fn warn_of_other_versions<'b>(&mut self, dev: &str, packages: impl Iterator<Item = &'b Inherited>) {
        for Inherited { id, python, .. } in packages {
            let (package, loaded) = (&self.lock.packages[id], &self.lock.wheel_sets[dev].wheels);
            let imports: Vec<String> =
                python.iter().flat_map(|python| &python.requests).map(|line| project_of(line)).collect();
            let built_with = self.lock.wheel_set(package.wheel_set.as_ref()).into_iter().flat_map(|set| &set.wheels);
            for Wheel { name, version, .. } in built_with.filter(|wheel| imports.contains(&wheel.name)) {
                self.warnings.extend(
                    loaded.iter().filter(|other| other.name == *name && other.version != *version).map(|other| {
                        format!(
                            "{} is built with {name} {version}, and `dev` has {}: narrow its recipe's `run`",
                            package.inputs.name, other.version
                        )
                    }),
                );
            }
        }
    }

    fn warn_of_copies(&mut self, scope: Scope<'_>, id: &str, origin: &Origin) {
        for Wheel { name, version, .. } in &self.lock.wheel_sets[id].wheels {
            let holds = |node: &&Node| node.release.wheels.iter().any(|start| name.starts_with(start));
            self.warnings.extend(scope.nodes.values().filter(holds).map(|node| {
                format!(
                    "{origin}: the wheel {name} {version} brings a second {}, beside {node}; a process gets whichever it loads first",
                    node.recipe.name
                )
            }));
        }
    }
}

/// The image's files of requirements.
fn files<'a>(image: Scope<'a>) -> Result<Vec<(&'a RelativePath, Origin)>> {
    let variant = image.target.variant;
    let files = variant.python.as_ref().and_then(|python| python.files.as_ref());
    image.select(files.map_or(&[], |files| files.items()), &variant.origin.key("python").key("files"))
}

fn add_file(image: Scope<'_>, path: &RelativePath, origin: &Origin, requirements: &mut Requirements) -> Result<()> {
    let blame = |error: Error| if error.report().places.is_empty() { error.at(origin.place("")) } else { error };
    requirements.add_file(path, &|path| image.target.catalog.tree.read(path)).map_err(blame)
}

/// The image's indexes, those in its files too, serve its packages.
pub(super) fn inherit_indexes(scope: Scope<'_>, requirements: &mut Requirements) -> Result<()> {
    let (image, mut found) = (Scope { own: None, ..scope }, Requirements::default());
    files(image)?.into_iter().try_for_each(|(path, origin)| add_file(image, path, &origin, &mut found))?;
    (requirements.index, requirements.extra_indexes) = (found.index, found.extra_indexes);
    own_indexes(image, requirements)
}

fn own_indexes(scope: Scope<'_>, requirements: &mut Requirements) -> Result<()> {
    let (Some(python), origin) = (&scope.target.variant.python, scope.target.variant.origin.key("python")) else {
        return Ok(());
    };
    let context = Context::new(scope, [].into_iter(), &BTreeMap::new());
    let url = |template: &Template, origin: &Origin| {
        Requirements::index_url(&context.text(template, origin)?).map_err(|why| origin.invalid(why))
    };
    if let Some(index) = &python.index {
        requirements.index = Some(url(index, &origin.key("index"))?);
    }
    // As on uv's command line, they go before those of the files.
    let of_files = std::mem::take(&mut requirements.extra_indexes);
    for (index, origin) in scope.select(&python.extra_indexes, &origin.key("extra-indexes"))? {
        requirements.add_extra_index(url(index, &origin)?);
    }
    of_files.into_iter().for_each(|url| requirements.add_extra_index(url));
    Ok(())
}
