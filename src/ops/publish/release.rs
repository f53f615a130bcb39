//! What a release keeps in the registry beside its images.

use std::collections::BTreeMap;
use std::io::Read;

use fs_err as fs;
use serde_json::Value;

use crate::build::builder::Builder;
use crate::build::publication::Publication;
use crate::build::store::{CacheTag, LocalImage, Place, artifact};
use crate::build::unit::BuildUnit;
use crate::build::{GlobalContext, consent};
use crate::ecosystem::oci::Descriptor;
use crate::host::cache::Cache;
use crate::host::parallel;
use crate::host::tarball::pack;
use crate::lockfile::Download;
use crate::ops::ci::Pipeline;
use crate::render::provenance::{self, BuildInfo};
use crate::render::sbom;
use crate::types::digest::Digest;
use crate::types::error::Result;
use crate::types::namespace::tag_safe;

pub const ARCHIVE: &str = "application/gzip";
const SBOM: &str = "application/vnd.cyclonedx+json";
const INPUT: &str = "application/octet-stream";

fn cached(cache: &Cache, media_type: &str, digest: Digest) -> Result<Descriptor> {
    Ok(Descriptor { media_type: media_type.to_owned(), digest, size: fs::metadata(cache.file(&digest))?.len() })
}

fn import(cache: &Cache, media_type: &str, bytes: impl Read) -> Result<Descriptor> {
    cached(cache, media_type, cache.import(bytes)?)
}

/// What the names of its files start with.
fn stem(publication: Publication<'_>) -> String {
    let ((image, variant, platform), release) = (publication.unit.place(), publication.release().unwrap_or_default());
    format!("{image}-{}-{variant}-{}", tag_safe(release), platform.arch())
}

/// Puts the artifacts into the cache as one file, with `info` added to their `BUILD-INFO.txt`.
pub fn archive(
    gctx: &GlobalContext<'_>,
    builder: &mut Builder<'_>,
    publication: Publication<'_>,
    info: &BuildInfo,
) -> Result<(String, Descriptor)> {
    let (artifacts, scratch, stem) = (builder.artifacts()?, gctx.cache.scratch()?, stem(publication));
    let [report, sums] = ["BUILD-INFO.txt", "SHA256SUMS"].map(|name| artifacts.path().join(name));
    let old = fs::read(&report)?;
    let new = [&old, info.to_string().as_bytes()].concat();
    let [old_line, new_line] =
        [&old, &new].map(|bytes| format!("{}  BUILD-INFO.txt\n", Digest::of(bytes)).into_bytes());
    let lines = fs::read(&sums)?;
    let lines =
        lines.split_inclusive(|byte| *byte == b'\n').map(|line| if line == old_line { &new_line } else { line });
    fs::write(&sums, Vec::from_iter(lines).concat())?;
    fs::write(&report, new)?;

    let file = scratch.path().join("archive");
    pack(artifacts.path(), &stem, &file)?;
    Ok((format!("{stem}.tar.gz"), import(gctx.cache, ARCHIVE, fs::File::open(file)?)?))
}

/// The artifacts, an SBOM for each of the `images`, and the provenance of all those.
pub fn files(
    gctx: &GlobalContext<'_>,
    builder: &mut Builder<'_>,
    publication: Publication<'_>,
    info: &BuildInfo,
    images: &[(CacheTag, Digest)],
    tells_all: bool,
) -> Result<LocalImage> {
    let (unit, stem, mut files) = (publication.unit, stem(publication), Vec::new());
    let json = |media_type: &str, document: Value| import(gctx.cache, media_type, format!("{document:#}\n").as_bytes());
    if unit.variant.environment.project.is_some() && gctx.workspace.settings.ci.artifacts {
        files.push(archive(gctx, builder, publication, info)?);
    }
    for (stage, _) in publication.images() {
        let mut sbom = sbom::cyclonedx(&unit.image.name, &unit.stages, &stage)?;
        sbom.warning.iter().for_each(|warning| gctx.warn(warning));
        if !tells_all {
            sbom::without_urls(&mut sbom.document);
        }
        files.push((format!("{stem}.{stage}.cdx.json"), json(SBOM, sbom.document)?));
    }
    let images = images.iter().map(|(tag, digest)| (tag.to_string(), *digest));
    let subjects = Vec::from_iter(images.chain(files.iter().map(|(name, file)| (name.clone(), file.digest))));
    let statement = provenance::statement(&unit.image.name, unit.variant, info, &subjects);
    files.push((format!("{stem}.provenance.json"), json(provenance::MEDIA_TYPE, statement)?));
    artifact(gctx.cache, publication.key(), files)
}

/// Whether the registry may have every input, and know its URL.
pub fn tells_all(pipeline: &Pipeline<'_>, unit: &BuildUnit<'_>) -> Result<bool> {
    let otherwise = "the release neither keeps nor names the inputs that come from a URL or a git repository";
    Ok(unit.variant.downloads().iter().all(Download::is_from_registry) || pipeline.pushes_sources(unit, otherwise)?)
}

/// Each file goes under its digest, as in a folder of `envgen mirror`. One that an earlier release has stored is neither
/// downloaded nor uploaded again.
pub fn push_inputs(gctx: &GlobalContext<'_>, publication: Publication<'_>, tells_all: bool) -> Result<Digest> {
    let (unit, tag) = (publication.unit, publication.inputs());
    consent::check(gctx.workspace, unit.variant.environment.packages.values())?;
    let mut downloads = unit.variant.downloads();
    downloads.retain(|download| tells_all || download.is_from_registry());

    let stored = parallel::map(&downloads, |&Download { sha256, .. }| {
        Ok(gctx.stores.size(&tag.repository, sha256)?.map(|size| (sha256, size)))
    })?;
    let stored = BTreeMap::from_iter(stored.into_iter().flatten());
    let new = Vec::from_iter(downloads.iter().filter(|download| !stored.contains_key(&download.sha256)).cloned());
    gctx.fetcher.fetch_all(&new, true)?;
    gctx.say(&format!("Keeping {} inputs in the registry, of which {} are new", downloads.len(), new.len()));

    let mut files = Vec::new();
    for &Download { sha256: digest, .. } in &downloads {
        let file = match stored.get(&digest) {
            Some(&size) => Descriptor { media_type: INPUT.to_owned(), digest, size },
            None => cached(gctx.cache, INPUT, digest)?,
        };
        files.push((digest.to_string(), file));
    }
    let inputs = artifact(gctx.cache, tag.key, files)?;
    gctx.stores.put(Place::Registry, &tag, &inputs)?;
    Ok(inputs.digest())
}
