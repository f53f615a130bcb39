//! Where two builds of one image differ.

use std::collections::{BTreeMap, BTreeSet};

use super::{Difference, Layer, Place};
use crate::build::store::LocalImage;
use crate::derivation::Stage;
use crate::inspect::host_leaks::differing_strings;
use crate::types::digest::Digest;
use crate::types::error::Result;

/// So many bytes of a layer's differing files are held, to show their strings. The other files are only named.
const HELD: u64 = 512 << 20;

#[derive(PartialEq)]
struct Listed {
    attributes: String,
    content: Digest,
    size: u64,
}

fn list(image: &LocalImage, index: usize) -> Result<BTreeMap<String, Listed>> {
    let mut files = BTreeMap::new();
    image.walk(&image.manifest.layers[index], |entry| {
        let (header, link) =
            (entry.header, entry.target.map(|target| format!(", a link to {target}")).unwrap_or_default());
        let attributes = format!(
            "mode {:o}, owner {}:{}, time {}{link}",
            header.mode()?,
            header.uid()?,
            header.gid()?,
            header.mtime()?
        );
        files.insert(
            entry.path,
            Listed { attributes, content: Digest::of_reader(entry.content)?, size: header.size()? },
        );
        Ok(())
    })?;
    Ok(files)
}

fn contents(image: &LocalImage, index: usize, paths: &BTreeSet<&String>) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    image.walk(&image.manifest.layers[index], |mut entry| {
        if paths.contains(&entry.path) {
            files.insert(entry.path.clone(), entry.bytes()?);
        }
        Ok(())
    })?;
    Ok(files)
}

pub(super) fn layers(images: [&LocalImage; 2], layer: Layer<'_>) -> Result<Vec<Difference>> {
    let digests = images.map(|image| image.manifest.layers[layer.index].digest);
    if digests[0] == digests[1] {
        return Ok(Vec::new());
    }
    let (a, b) = (list(images[0], layer.index)?, list(images[1], layer.index)?);
    let differing: BTreeSet<&String> = a.keys().chain(b.keys()).filter(|path| a.get(*path) != b.get(*path)).collect();
    let mut room = HELD;
    let fits = |path: &&String| {
        a.get(*path).and_then(|file| room.checked_sub(file.size)).inspect(|left| room = *left).is_some()
    };
    let held: BTreeSet<&String> = differing.iter().copied().filter(fits).collect();
    let (old, new) = (contents(images[0], layer.index, &held)?, contents(images[1], layer.index, &held)?);

    let difference = |path: &String| {
        let [first, second] = match (a.get(path), b.get(path), old.get(path).zip(new.get(path))) {
            (Some(a), Some(b), _) if a.content == b.content => [a, b].map(|file| vec![file.attributes.clone()]),
            (_, _, Some((old, new))) => differing_strings(old, new),
            (a, b, None) => [a, b].map(|file| {
                vec![file.map_or("no such file".to_owned(), |file| {
                    format!("{} bytes, sha256 {}", file.size, file.content.short())
                })]
            }),
        };
        Difference { place: layer.place(Some(path)), first, second }
    };
    if differing.is_empty() {
        let [first, second] = digests.map(|digest| vec![format!("the same files, packed as {}", digest.short())]);
        return Ok(vec![Difference { place: layer.place(None), first, second }]);
    }
    Ok(differing.into_iter().map(difference).collect())
}

/// `None` also where the layers explain the difference.
pub(super) fn configurations(images: [&LocalImage; 2], stage: &Stage) -> Result<Option<Difference>> {
    let [first, second] = images.map(|image| &image.manifest.layers);
    if first != second && first.len() == second.len() {
        return Ok(None);
    }
    let (a, b) = (format!("{:#}", images[0].config()?), format!("{:#}", images[1].config()?));
    Ok((a != b).then(|| {
        let [first, second] = differing_strings(a.as_bytes(), b.as_bytes());
        Difference { place: Place { stage: stage.to_string(), layer: None, package: None, file: None }, first, second }
    }))
}
