//! What an image holds, as a CycloneDX 1.6 document. Like the lock that it comes from, it has no time and no mirror.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::ecosystem::deb::{Closure, Deb};
use crate::ecosystem::python::Wheel;
use crate::lockfile::{DebSet, LockedVariant, Package, Source};
use crate::manifest::recipe::Kind;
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

fn deb_url(deb: &Deb, DebSet { distro, suite, .. }: &DebSet) -> String {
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

/// A package that came with a base image has no digest of its own.
fn file_component(url: &str, name: &str, version: &str, digest: Option<Digest>) -> Value {
    let mut component = json!({ "type": "library", "bom-ref": url, "purl": url, "name": name, "version": version });
    digest.into_iter().for_each(|digest| component["hashes"] = hashes(digest));
    component
}

fn package_url(Package { inputs, .. }: &Package) -> String {
    let checksums: Vec<String> =
        inputs.build.sources.iter().map(|source| format!("sha256:{}", source.sha256)).collect();
    let qualifier = if checksums.is_empty() { String::new() } else { format!("?checksum={}", checksums.join("%2C")) };
    format!("pkg:generic/{}@{}{qualifier}", inputs.name, encode(&inputs.version.to_string()))
}

fn references(sources: &[Source]) -> Vec<Value> {
    let reference = |source: &Source| {
        Some(json!({ "type": "distribution", "url": source.urls.first()?, "hashes": hashes(source.sha256) }))
    };
    sources.iter().filter_map(reference).collect()
}

fn package_component(package: &Package) -> Value {
    let Package { key, license, inputs, .. } = package;
    let options = inputs.options.iter().map(|(name, value)| (format!("option:{name}"), value.to_string()));
    let patches = inputs.build.patches.iter().map(|patch| ("patch".to_owned(), format!("sha256:{patch}")));
    let facts = [("key".to_owned(), key.to_string()), ("prefix".to_owned(), package.prefix())]
        .into_iter()
        .chain(options)
        .chain(patches);
    let mut component = json!({
        "type": "library",
        "bom-ref": package_url(package),
        "purl": package_url(package),
        "name": inputs.name,
        "version": inputs.version,
        "externalReferences": references(&inputs.build.sources),
        "properties": facts.map(|(name, value)| json!({ "name": format!("envgen:{name}"), "value": value })).collect::<Vec<_>>(),
    });
    if let [only] = &inputs.build.sources[..] {
        component["hashes"] = hashes(only.sha256);
    }
    if !license.is_empty() {
        component["licenses"] = json!([{ "expression": license }]);
    }
    component
}

/// `deb_set` is that of the stage.
pub fn cyclonedx(image: &Name, view: LockedVariant<'_>, stage: &str, deb_set: &str) -> Value {
    let (system, installed) = (&view.lock.deb_sets[deb_set], view.lock.installed(deb_set));
    let (debs, packages): (Vec<&Deb>, _) = (installed.values().copied().collect(), view.dev_packages());
    let wheels = view.dev_wheels().filter(|_| deb_set == view.environment.dev).map_or(&[][..], |set| &set.wheels);
    let mut components: Vec<Value> = packages.iter().map(|package| package_component(package)).collect();
    components.extend(
        wheels.iter().map(|wheel| file_component(&wheel_url(wheel), &wheel.name, &wheel.version, Some(wheel.sha256))),
    );
    components
        .extend(debs.iter().map(|deb| file_component(&deb_url(deb, system), &deb.name, &deb.version, deb.sha256)));

    let mut edges: BTreeMap<String, BTreeSet<String>> =
        debs.iter().map(|deb| (deb_url(deb, system), BTreeSet::new())).collect();
    for (from, to) in Closure::new(&debs, view.platform).dependencies() {
        edges.entry(deb_url(from, system)).or_default().insert(deb_url(to, system));
    }
    for package in &packages {
        let own = package.inputs.dependencies.values().filter(|dependency| dependency.kind == Kind::Run);
        let own = own.map(|dependency| package_url(view.package(&dependency.package)));
        let loaded = package.inputs.run_debs.iter().filter_map(|name| installed.get(name.as_str()));
        edges.insert(package_url(package), own.chain(loaded.map(|deb| deb_url(deb, system))).collect());
    }
    // The image depends on what it asks for, and on every .deb: most of the base is needed without being declared.
    let asked = view.environment.requested.values().map(|name| package_url(view.package(name)));
    edges.insert(
        image.to_string(),
        asked.chain(wheels.iter().map(wheel_url)).chain(debs.iter().map(|deb| deb_url(deb, system))).collect(),
    );

    let id = Digest::of_document(&(image, view.variant, stage, &components)).to_string();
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
                "version": view.variant,
                "externalReferences": view.environment.project.as_ref().map_or(Vec::new(), |project| references(&project.build.sources)),
                "properties": [{ "name": "envgen:stage", "value": stage }, { "name": "envgen:platform", "value": view.platform }],
            },
        },
        "components": components,
        "dependencies": edges.iter().map(|(from, to)| json!({ "ref": from, "dependsOn": to })).collect::<Vec<_>>(),
    })
}
