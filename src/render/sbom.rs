//! What an image holds, as a CycloneDX 1.6 document. Like the lock that it comes from, it has no time and no mirror.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::derivation::{Stage, Stages};
use crate::ecosystem::conda::{self, CONDA};
use crate::ecosystem::deb::{Closure, Deb};
use crate::ecosystem::python::Wheel;
use crate::lockfile::{Group, Owner, PinnedFile, Role, System};
use crate::resolve::environment::Package;
use crate::resolve::{CondaEnvironment, LockedVariant, PinnedSource};
use crate::types::digest::{Digest, to_label};
use crate::types::location::Location;
use crate::types::name::Name;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn hashes(digest: Digest) -> Value {
    json!([{ "alg": "SHA-256", "content": digest }])
}

fn deb_url(deb: &Deb, System { distro, suite, .. }: &System) -> String {
    // Debian's advisories go by source package, and a file lies in the folder of its source.
    let path = if let Some(Location::Registry(_, path)) = &deb.location { path } else { "" };
    let source =
        path.rsplit('/').nth(1).filter(|source| path.starts_with("pool/") && *source != deb.name && *source != "pool");
    let upstream = source.map(|source| format!("&upstream={}", encode(source))).unwrap_or_default();
    let [name, version, arch] = [&deb.name, &deb.version, &deb.arch].map(|text| encode(text));
    match &deb.location {
        Some(Location::Url(url)) => {
            let vendor = url.split(['/', ':']).nth(3).unwrap_or_default().to_lowercase();
            format!("pkg:deb/{}/{name}@{version}?arch={arch}&download_url={}", encode(&vendor), encode(url))
        }
        _ => format!("pkg:deb/{}/{name}@{version}?arch={arch}&distro={suite}{upstream}", to_label(distro)),
    }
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
        "properties": facts.map(|(name, value)| json!({ "name": format!("envgen:{name}"), "value": value })).collect::<Vec<_>>(),
    });
    if let [only] = &sources[..]
        && let Some(download) = only.download()
    {
        component["hashes"] = hashes(download.sha256);
    }
    if !license.is_empty() {
        component["licenses"] = json!([{ "expression": license }]);
    }
    component
}

/// The package URL and the component of a file that a solver has chosen.
fn solved(file: PinnedFile<'_>, system: &System) -> Option<(String, Value)> {
    let url = match file {
        PinnedFile::Deb(deb) => deb_url(deb, system),
        PinnedFile::Wheel(wheel) => wheel_url(wheel),
        PinnedFile::Conda(package) => conda_url(package),
        PinnedFile::Source(_) | PinnedFile::Checkout(_) | PinnedFile::Blob(..) => return None,
    };
    let (_, name, version) = file.package()?;
    let mut component = file_component(&url, name, version, file.download().map(|download| download.sha256));
    // Not all of the channel's are SPDX expressions.
    if let PinnedFile::Conda(conda::Package { license, .. }) = file
        && !license.is_empty()
    {
        component["licenses"] = json!([{ "license": { "name": license } }]);
    }
    Some((url, component))
}

/// `deb_set` is that of the stage.
pub fn cyclonedx(image: &Name, stages: &Stages<'_>, stage: &str, deb_set: &str) -> Value {
    let (variant, lock) = (stages.variant, stages.variant.lock);
    let (system, installed, packages) = (variant.system(), lock.installed(deb_set), variant.environment.dev_packages());
    let mut groups: Vec<Group<'_>> = lock.chain(deb_set).map(|(id, _)| Group::Debs(id)).collect();
    let has_python = variant.environment.project.as_ref().is_some_and(|project| project.image.has_python);
    let is_dev = stage != Stage::Runtime.to_string();
    // Only pip knows which of them `runtime` takes.
    if is_dev || has_python {
        groups.extend(variant.wheels(None).map(|(id, _)| Group::Wheels(id)));
    }
    // A set replaces the packages of the same names under it.
    let mut files = BTreeMap::new();
    for file in lock.files(groups) {
        file.package().map(|(kind, name, _)| files.entry((Reverse(kind), name)).or_insert(file));
    }
    let conda = conda_files(variant, is_dev, has_python);
    let files = files.into_values().chain(conda.values().copied().map(PinnedFile::Conda));
    let (urls, files): (Vec<String>, Vec<Value>) = files.filter_map(|file| solved(file, system)).unzip();
    let components: Vec<Value> =
        packages.iter().map(|package| package_component(stages, package)).chain(files).collect();

    let debs: Vec<&Deb> = installed.values().copied().collect();
    let mut edges: BTreeMap<String, BTreeSet<String>> =
        debs.iter().map(|deb| (deb_url(deb, system), BTreeSet::new())).collect();
    for (from, to) in Closure::new(&debs, variant.platform).dependencies() {
        edges.entry(deb_url(from, system)).or_default().insert(deb_url(to, system));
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
        let needed = package.run_dependencies().map(url_of).chain(loaded.map(|deb| deb_url(deb, system)));
        let of_conda =
            package.conda.to_run.iter().filter_map(|spec| variant.conda_set(Role::Libraries)?.get(spec.name()));
        edges.insert(
            url_of(&package.name),
            needed.chain(of_conda.chain(variant.conda_sources(package)).map(conda_url)).collect(),
        );
    }
    // The image depends on what it asks for, and on every .deb: most of the base is needed without being declared.
    edges.insert(image.to_string(), variant.environment.requested.values().map(url_of).chain(urls).collect());

    let id = Digest::of_document(&(image, variant.name, stage, &components)).to_string();
    json!({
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
    })
}
