//! What an image holds, as a CycloneDX 1.6 document. Like the lock that it comes from, it has no time and no mirror.

mod debs;

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use self::debs::OPERATING_SYSTEM;
use crate::derivation::{Stage, Stages};
use crate::ecosystem::conda::{self, CONDA};
use crate::ecosystem::deb::{Closure, Deb};
use crate::ecosystem::python::Wheel;
use crate::lockfile::{Owner, Role};
use crate::resolve::environment::Package;
use crate::resolve::{CondaEnvironment, LockedVariant, PinnedSource};
use crate::types::diff::few;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};
use crate::types::name::Name;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn hashes(digest: Digest) -> Value {
    json!([{ "alg": "SHA-256", "content": digest }])
}

fn properties(pairs: impl Iterator<Item = (String, impl Serialize)>) -> Value {
    pairs.map(|(name, value)| json!({ "name": name, "value": value })).collect()
}

fn wheel_url(wheel: &Wheel) -> String {
    format!("pkg:pypi/{}@{}", wheel.name, encode(&wheel.version))
}

fn conda_url(package: &conda::Package) -> String {
    let [name, version, build] = [&package.name, &package.version, &package.build()].map(|text| encode(text));
    format!("pkg:conda/{name}@{version}?build={build}&channel=conda-forge&subdir={}", package.subdir())
}

/// The conda packages in `dev`, or else those that `runtime` may have files of. Two sets can have one name.
fn conda_files<'a>(variant: LockedVariant<'a>, is_dev: bool, has_python: bool) -> BTreeMap<String, &'a conda::Package> {
    let mut files = Vec::new();
    for CondaEnvironment { role, packages, .. } in variant.conda(None) {
        let is_shipped = |file: &&conda::Package| match role {
            Role::Compiler => CONDA.compiler_runtime.contains(&file.name),
            Role::Python => has_python,
            _ => role == Role::Libraries,
        };
        files.extend(packages.into_iter().filter(|file| is_dev || is_shipped(file)));
    }
    files.extend(variant.environment.dev_packages().into_iter().flat_map(|package| variant.conda_sources(package)));
    files.into_iter().map(|file| (conda_url(file), file)).collect()
}

/// A package that came with a base image has no digest of its own.
fn file_component(url: &str, name: &str, version: &str, digest: Option<Digest>) -> Value {
    let mut component = json!({ "type": "library", "bom-ref": url, "purl": url, "name": name, "version": version });
    digest.into_iter().for_each(|digest| component["hashes"] = hashes(digest));
    component
}

fn sources(variant: LockedVariant<'_>, package: &Package) -> Vec<PinnedSource> {
    variant.pinned(&package.owner(), &package.build.sources)
}

fn package_url(variant: LockedVariant<'_>, package: &Package) -> String {
    let checksums: Vec<String> =
        sources(variant, package).iter().map(|source| format!("sha256:{}", source.digest())).collect();
    let qualifier = if checksums.is_empty() { String::new() } else { format!("?checksum={}", checksums.join("%2C")) };
    format!("pkg:generic/{}@{}{qualifier}", package.name, encode(&package.version.to_string()))
}

fn references(sources: &[PinnedSource]) -> Vec<Value> {
    let reference = |source: &PinnedSource| {
        let download = source.download()?;
        Some(json!({ "type": "distribution", "url": download.locations.first()?, "hashes": hashes(download.sha256) }))
    };
    sources.iter().filter_map(reference).collect()
}

fn package_component(stages: &Stages<'_>, package: &Package) -> Value {
    let Package { name, version, options, license, .. } = package;
    let (url, sources) = (package_url(stages.variant, package), sources(stages.variant, package));
    let options = options.iter().map(|(name, value)| (format!("option:{name}"), value.to_string()));
    let patches =
        package.build.patches.iter().map(|patch| ("patch".to_owned(), format!("sha256:{}", Digest::of(patch))));
    let key = stages.key(&Stage::Package(name.clone()));
    let facts = [("key".to_owned(), key.to_string()), ("prefix".to_owned(), stages.prefixes.of(name).to_owned())];
    let facts = facts.into_iter().chain(options).chain(patches);
    let mut component = json!({
        "type": "library",
        "bom-ref": url,
        "purl": url,
        "name": name,
        "version": version,
        "externalReferences": references(&sources),
        "properties": properties(facts.map(|(name, value)| (format!("envgen:{name}"), value))),
    });
    if let [only] = &sources[..]
        && let Some(download) = only.download()
    {
        component["hashes"] = hashes(download.sha256);
    }
    package.cpe.iter().for_each(|cpe| component["cpe"] = json!(cpe.of(version)));
    if !license.is_empty() {
        component["licenses"] = json!([{ "expression": license }]);
    }
    component
}

fn conda_component(package: &conda::Package) -> Value {
    let mut component = file_component(&conda_url(package), &package.name, &package.version, Some(package.sha256));
    // Not all of the channel's are SPDX expressions.
    if !package.license.is_empty() {
        component["licenses"] = json!([{ "license": { "name": package.license } }]);
    }
    component
}

/// The `.deb` packages that a package has code of, at the versions that it was built with.
fn embedded<'a>(variant: LockedVariant<'a>, package: &Package) -> Vec<&'a Deb> {
    variant.lock.embedded(&package.debs, &package.embeds).into_values().collect()
}

pub struct Sbom {
    pub document: Value,
    /// Names the `.deb` packages whose source package the lock does not have.
    pub warning: Option<String>,
}

/// Takes out all that says where a file was downloaded from.
pub fn without_urls(value: &mut Value) {
    match value {
        Value::String(text) => text.truncate(text.find("&download_url=").unwrap_or(text.len())),
        Value::Array(items) => items.iter_mut().for_each(without_urls),
        Value::Object(fields) => {
            fields.remove("externalReferences");
            fields.values_mut().for_each(without_urls);
        }
        _ => {}
    }
}

pub fn cyclonedx(image: &Name, stages: &Stages<'_>, stage: &Stage) -> Result<Sbom> {
    let (variant, lock) = (stages.variant, stages.variant.lock);
    let installed = lock.installed(match (stage, &variant.environment.project) {
        (Stage::Runtime, Some(project)) => &project.debs,
        (Stage::Dev, _) => &variant.environment.dev,
        (Stage::Sdk | Stage::Compiled | Stage::Build | Stage::Install | Stage::Test, _) => &variant.environment.sdk,
        _ => {
            return Err(
                Error::invalid(format!("`{stage}` has no SBOM of its own")).help("ask for dev, test or runtime")
            );
        }
    });
    let (system, packages) = (variant.system(), variant.environment.dev_packages());
    let has_python = variant.environment.project.as_ref().is_some_and(|project| project.image.has_python);
    let is_dev = *stage != Stage::Runtime;
    // Only pip knows which of them `runtime` takes.
    let wheels = variant.wheels(None).filter(|_| is_dev || has_python).into_iter().flat_map(|(_, set)| &set.wheels);
    let all_debs = installed.values().copied().chain(packages.iter().flat_map(|package| embedded(variant, package)));
    let all_debs: BTreeMap<String, &Deb> = all_debs.map(|deb| (debs::url(deb, system), deb)).collect();
    let conda = conda_files(variant, is_dev, has_python);

    let mut components: Vec<Value> = packages.iter().map(|package| package_component(stages, package)).collect();
    components.extend(
        wheels.clone().map(|wheel| file_component(&wheel_url(wheel), &wheel.name, &wheel.version, Some(wheel.sha256))),
    );
    components.extend(all_debs.values().map(|deb| debs::component(deb, system)));
    components.extend(conda.values().copied().map(conda_component));
    components.push(debs::operating_system(system));

    let mut edges: BTreeMap<String, BTreeSet<String>> =
        all_debs.keys().map(|url| (url.clone(), BTreeSet::new())).collect();
    for (from, to) in Closure::new(&Vec::from_iter(installed.values().copied()), variant.platform).dependencies() {
        edges.entry(debs::url(from, system)).or_default().insert(debs::url(to, system));
    }
    for set in variant.environment.conda.sets.values().map(|id| &lock.conda_sets[id]) {
        let present = |file: &conda::Package| Some(conda_url(file)).filter(|url| conda.contains_key(url));
        for (url, file) in set.packages.iter().filter_map(|file| Some((present(file)?, file))) {
            edges.entry(url).or_default().extend(file.dependencies().filter_map(|name| present(set.get(name)?)));
        }
    }
    let url_of = |name: &Name| package_url(variant, variant.package(name));
    for package in &packages {
        let loaded = lock.debs_of(&lock.deb_sets[&package.run_debs]).filter_map(|deb| installed.get(deb.name.as_str()));
        let of_debian = loaded.copied().chain(embedded(variant, package)).map(|deb| debs::url(deb, system));
        let needed = package.run_dependencies().map(url_of).chain(of_debian);
        let of_conda =
            package.conda.to_run.iter().filter_map(|spec| variant.conda_set(Role::Libraries)?.get(spec.name()));
        edges.insert(
            url_of(&package.name),
            needed.chain(of_conda.chain(variant.conda_sources(package)).map(conda_url)).collect(),
        );
    }
    // Most of the base is needed without being declared.
    edges.insert(OPERATING_SYSTEM.to_owned(), all_debs.keys().cloned().collect());
    let solved = wheels.map(wheel_url).chain(conda.into_keys()).chain([OPERATING_SYSTEM.to_owned()]);
    edges.insert(image.to_string(), variant.environment.requested.values().map(url_of).chain(solved).collect());

    let stage = stage.to_string();
    let id = Digest::of_document(&(image, variant.name, &stage, &components)).to_string();
    let document = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        // Version 8 is the one that a UUID made from a SHA-256 has.
        "serialNumber": format!("urn:uuid:{}-{}-8{}-8{}-{}", &id[..8], &id[8..12], &id[13..16], &id[17..20], &id[20..32]),
        "version": 1,
        "metadata": {
            "tools": { "components": [{ "type": "application", "name": "envgen" }] },
            "component": {
                "type": "container",
                "bom-ref": image,
                "name": image,
                "version": variant.name,
                "externalReferences": variant.environment.project.as_ref().map_or(Vec::new(), |project| references(&variant.pinned(&Owner::Project, &project.build.sources))),
                "properties": [{ "name": "envgen:stage", "value": stage }, { "name": "envgen:platform", "value": variant.platform }],
            },
        },
        "components": components,
        "dependencies": edges.iter().map(|(from, to)| json!({ "ref": from, "dependsOn": to })).collect::<Vec<_>>(),
    });
    let warning = few(all_debs.values().filter(|deb| deb.source.is_none()).map(|deb| &deb.name)).map(|names| {
        format!(
            "the lock does not name the source packages of {names}, so a scanner may miss their advisories: \
             run `envgen update {image} --security`"
        )
    });
    Ok(Sbom { document, warning })
}
