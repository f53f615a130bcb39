//! The distribution and its packages, spelled as scanners match them.
//!
//! Advisories go by a release's number and by source package. Grype reads both from a package's URL. Trivy reads the
//! first from a component of its own, and the second from properties.

use serde_json::{Value, json};

use super::{encode, file_component, properties};
use crate::ecosystem::deb::Deb;
use crate::lockfile::System;
use crate::manifest::tools::TOOLS;
use crate::types::digest::to_label;
use crate::types::location::Location;

/// No image can have this name.
pub const OPERATING_SYSTEM: &str = "operating system";

fn release(System { distro, suite, .. }: &System) -> (String, &str) {
    (to_label(distro), &TOOLS.releases[distro][suite].version)
}

pub fn operating_system(system: &System) -> Value {
    let (name, version) = release(system);
    let description = system.to_string();
    json!({ "type": "operating-system", "bom-ref": OPERATING_SYSTEM, "name": name, "version": version, "description": description })
}

/// If the lock does not have it, the name is at least that of the file's folder in the pool.
fn source(deb: &Deb) -> (&str, &str) {
    let path = if let Some(Location::Registry(_, path)) = &deb.location { path } else { "" };
    let folder = path.rsplit('/').nth(1).filter(|folder| path.starts_with("pool/") && *folder != "pool");
    deb.source_package().unwrap_or((folder.unwrap_or(&deb.name), &deb.version))
}

pub fn url(deb: &Deb, system: &System) -> String {
    let [name, version, arch] = [&deb.name, &deb.version, &deb.arch].map(|text| encode(text));
    if let Some(Location::Url(url)) = &deb.location {
        let vendor = url.split(['/', ':']).nth(3).unwrap_or_default().to_lowercase();
        return format!("pkg:deb/{}/{name}@{version}?arch={arch}&download_url={}", encode(&vendor), encode(url));
    }
    let upstream = match source(deb) {
        (name, version) if version != deb.version => format!("&upstream={}", encode(&format!("{name}@{version}"))),
        (name, _) if name != deb.name => format!("&upstream={}", encode(name)),
        _ => String::new(),
    };
    let (distro, number) = release(system);
    format!("pkg:deb/{distro}/{name}@{version}?arch={arch}&distro={distro}-{number}{upstream}")
}

pub fn component(deb: &Deb, system: &System) -> Value {
    let (name, version) = source(deb);
    let fields = [("SrcName", name), ("SrcVersion", version)];
    let fields = fields.into_iter().map(|(field, value)| (format!("aquasecurity:trivy:{field}"), value));
    let guessed = deb.source.is_none().then(|| ("envgen:source-package".to_owned(), "guessed"));

    let mut component = file_component(&url(deb, system), &deb.name, &deb.version, deb.sha256);
    component["properties"] = properties(fields.chain(guessed));
    component
}
