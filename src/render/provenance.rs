//! What a published build was made from: as lines of `BUILD-INFO.txt`, and as SLSA provenance.
//!
//! None of it is in a key or a layer. Like the SBOM it has no time, so publishing again gives the same bytes.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::resolve::LockedVariant;
use crate::types::digest::Digest;
use crate::types::name::Name;

pub const MEDIA_TYPE: &str = "application/vnd.in-toto+json";

/// Registries keep it for as long as a release lives, so a new field needs a default.
#[derive(Serialize, Deserialize)]
pub struct BuildInfo {
    pub release: Option<String>,
    /// `None` outside a git checkout.
    pub commit: Option<String>,
    /// Whether files that git tracks differed from the commit.
    pub dirty: bool,
    /// Of the lock's file.
    pub lock: Digest,
    /// Of the image's manifest.
    pub dev: Digest,
    pub envgen: String,
    pub engine: String,
}

impl fmt::Display for BuildInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { release, commit, dirty, lock, dev, envgen, engine } = self;
        release.iter().try_for_each(|release| writeln!(f, "release: {}", release.escape_debug()))?;
        commit.iter().try_for_each(|commit| writeln!(f, "commit: {commit}{}", if *dirty { "-dirty" } else { "" }))?;
        writeln!(f, "lock: sha256:{lock}\ndev: sha256:{dev}\nenvgen: {envgen}\nengine: {engine}")
    }
}

fn resource(name: &str, digest: Digest) -> Value {
    json!({ "name": name, "digest": { "sha256": digest } })
}

/// An in-toto statement about these images and files.
pub fn statement(image: &Name, variant: LockedVariant<'_>, info: &BuildInfo, subjects: &[(String, Digest)]) -> Value {
    let source = info.commit.iter().map(|commit| json!({ "name": "source", "digest": { "gitCommit": commit } }));
    let mut dependencies = Vec::from_iter(source.chain([resource("lock", info.lock), resource("dev", info.dev)]));
    for download in variant.downloads() {
        let mut input = json!({ "digest": { "sha256": download.sha256 } });
        // The lock has the other locations, which may be private.
        if let Some(location) = download.locations.iter().find(|location| location.registry().is_some()) {
            input["name"] = json!(location);
        }
        dependencies.push(input);
    }
    json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": Vec::from_iter(subjects.iter().map(|(name, digest)| resource(name, *digest))),
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:envgen:release:1",
                "externalParameters": {
                    "image": image, "variant": variant.name, "platform": variant.platform, "release": info.release,
                },
                "internalParameters": info,
                "resolvedDependencies": dependencies,
            },
            "runDetails": {
                "builder": { "id": "urn:envgen:ci-publish", "version": { "envgen": info.envgen, "engine": info.engine } },
            },
        },
    })
}

/// What such a statement says: how it was built, and the digests of its subjects.
pub fn read(statement: &[u8]) -> Option<(BuildInfo, Vec<Digest>)> {
    let statement: Value = serde_json::from_slice(statement).ok()?;
    let info = BuildInfo::deserialize(&statement["predicate"]["buildDefinition"]["internalParameters"]).ok()?;
    let subjects =
        statement["subject"].as_array()?.iter().map(|subject| subject["digest"]["sha256"].as_str()?.parse().ok());
    Some((info, subjects.collect::<Option<_>>()?))
}
