//! From the image that an engine writes into a folder to one that is the same whenever it was built.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::docker_archive::{LISTING, Listed};
use super::layers::{Layer, Layers};
use super::layout::{self, LocalImage};
use crate::derivation::model::SOURCE_DATE_EPOCH;
use crate::ecosystem::oci::{
    CONFIG, Descriptor, GZIP_LAYER, Index, Manifest, decompressed, diff_ids, with_clamped_layers, with_key,
};
use crate::host::cache::Cache;
use crate::host::parallel;
use crate::types::digest::Digest;
use crate::types::error::{Error, Result};

/// How an engine lays an image out in a folder.
#[derive(Clone, Copy)]
pub enum Format {
    OciLayout,
    /// What `docker save` writes, unpacked.
    DockerArchive,
    /// That of the `dir:` transport of buildah and podman.
    Directory,
}

pub struct Export<'a> {
    cache: &'a Cache,
    scratch: TempDir,
    /// The layers of the images that it is built on, by their diff IDs. They stay as they are.
    inherited: BTreeMap<Digest, (Layer, PathBuf)>,
}

fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::failed(format!("the image that the engine exported cannot be read: {why}")).help("try another --engine")
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path)?).map_err(unreadable)
}

impl<'a> Export<'a> {
    pub fn begin(cache: &'a Cache, built_on: &[&LocalImage]) -> Result<Self> {
        let mut export = Self { cache, scratch: cache.scratch()?, inherited: BTreeMap::new() };
        [export.folder(), export.lent()].iter().try_for_each(fs::create_dir)?;
        Layers(cache).lend(&export.lent());
        for image in built_on {
            let ids = diff_ids(&fs::read(image.blob(&image.manifest.config.digest))?).unwrap_or_default();
            for (diff_id, blob) in ids.into_iter().zip(&image.manifest.layers) {
                if blob.media_type.ends_with("gzip") {
                    let layer =
                        Layer { diff_id, blob: Descriptor { media_type: GZIP_LAYER.to_owned(), ..blob.clone() } };
                    export.inherited.insert(diff_id, (layer, image.blob(&blob.digest)));
                }
            }
        }
        Ok(export)
    }

    /// Where the engine writes.
    pub fn folder(&self) -> PathBuf {
        self.scratch.path().join("engine")
    }

    fn lent(&self) -> PathBuf {
        self.scratch.path().join("layers")
    }

    /// BuildKit sends no blob that an OCI layout has a file for. So each layer that is not needed gets an empty one.
    pub fn spare_known_layers(&self) -> Result<()> {
        let mut names = Vec::from_iter(fs::read_dir(self.lent())?.flatten().map(|entry| entry.file_name()));
        let inherited = self.inherited.values().flat_map(|(layer, _)| [layer.diff_id, layer.blob.digest]);
        names.extend(inherited.map(|digest| digest.to_string().into()));
        let blobs = self.folder().join("blobs/sha256");
        fs::create_dir_all(&blobs)?;
        Ok(names.iter().try_for_each(|name| fs::write(blobs.join(name), ""))?)
    }

    /// The configuration's file, and each layer's with its media type.
    fn read(&self, format: Format) -> Result<(PathBuf, Vec<(PathBuf, String)>)> {
        let folder = self.folder();
        let (manifest, blobs) = match format {
            Format::DockerArchive => {
                let [Listed { config, layers, .. }] = parse(&folder.join(LISTING))?;
                return Ok((
                    folder.join(config),
                    layers.iter().map(|path| (folder.join(path), String::new())).collect(),
                ));
            }
            Format::Directory => (folder.join("manifest.json"), folder),
            Format::OciLayout => {
                let mut path = folder.join("index.json");
                while let Ok(Index { manifests }) = parse(&path) {
                    path = layout::blob(
                        &folder,
                        &manifests.first().ok_or_else(|| unreadable("its index is empty"))?.digest,
                    );
                }
                (path, folder.join("blobs/sha256"))
            }
        };
        let (Manifest { config, layers }, file) = (parse(&manifest)?, |digest: Digest| blobs.join(digest.to_string()));
        Ok((file(config.digest), layers.into_iter().map(|layer| (file(layer.digest), layer.media_type)).collect()))
    }

    fn layer(&self, id: Digest, file: &Path, media_type: &str) -> Result<(Layer, PathBuf)> {
        let (layers, lent) = (Layers(self.cache), self.lent());
        if let Some(found) = self.inherited.get(&id).cloned().or_else(|| layers.find(id, &lent)) {
            return Ok(found);
        } else if fs::metadata(file)?.len() == 0 {
            return Err(unreadable(format!("it lacks the layer {}", id.short())));
        } else if !media_type.ends_with("gzip") && !media_type.ends_with("zstd") {
            return layers.finish(id, file, &lent);
        }
        let mut plain = tempfile::NamedTempFile::new_in(&lent)?;
        io::copy(&mut decompressed(fs::File::open(file)?, media_type)?, &mut plain)?;
        layers.finish(id, plain.path(), &lent)
    }

    /// Takes what the engine has written, and labels the image with a key.
    pub fn finish(self, format: Format, key: Digest) -> Result<LocalImage> {
        let (config, files) = self.read(format)?;
        let config = fs::read(config)?;
        let ids = diff_ids(&config).filter(|ids| ids.len() == files.len());
        let ids = ids.ok_or_else(|| unreadable("its configuration does not list its layers"))?;

        let folder = self.cache.scratch()?;
        fs::create_dir_all(folder.path().join("blobs/sha256"))?;
        let distinct = Vec::from_iter(ids.iter().zip(&files).collect::<BTreeMap<_, _>>());
        let finished = parallel::map(&distinct, |(id, (file, media_type))| {
            let (layer, path) = self.layer(**id, file, media_type)?;
            layout::link(&path, folder.path(), &layer.blob.digest)?;
            Ok((*id, layer))
        })?;
        Layers(self.cache).trim();

        let finished = BTreeMap::from_iter(finished);
        let (ids, layers): (Vec<_>, _) = ids.iter().map(|id| (finished[id].diff_id, finished[id].blob.clone())).unzip();
        let config = with_clamped_layers(&config, &ids, SOURCE_DATE_EPOCH).and_then(|config| with_key(&config, key));
        let config = config.ok_or_else(|| unreadable("its configuration is not a JSON object"))?;
        fs::write(layout::blob(folder.path(), &Digest::of(&config)), &config)?;
        let manifest = Manifest { config: Descriptor::of(CONFIG, &config), layers };
        let mut image = LocalImage::new(folder, manifest.to_bytes(), manifest)?;
        let layers = image.manifest.layers.iter().map(|layer| layer.digest);
        image.in_builder =
            layers.filter(|digest| files.iter().any(|(file, _)| file.ends_with(digest.to_string()))).collect();
        Ok(image)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::derivation::model::SOURCE_DATE_EPOCH;

    /// As Docker 23 saves an image: a folder for each layer, a link where a layer comes again, and no OCI layout.
    fn export(cache: &Cache, time: u64, created: &str) -> LocalImage {
        let export = Export::begin(cache, &[]).unwrap();
        let saved = export.folder();
        let mut layer = tar::Builder::new(Vec::new());
        for (path, time) in [("new", time), ("old", 7)] {
            let mut header = tar::Header::new_gnu();
            // As for a file of 8 GiB or more, only the extended header has the size.
            layer.append_pax_extensions([("size", &b"2"[..])]).unwrap();
            header.set_size(0);
            header.set_mtime(time);
            layer.append_data(&mut header, path, &b"hi"[..]).unwrap();
        }
        let layer = layer.into_inner().unwrap();
        let id = format!("sha256:{}", Digest::of(&layer));
        let config = json!({
            "created": created,
            "history": [{ "created": created }, { "created": created }],
            "moby.buildkit.buildinfo.v1": created,
            "rootfs": { "type": "layers", "diff_ids": [id, id] },
        });
        let listing = json!([{ "Config": "c.json", "RepoTags": ["a:b"], "Layers": ["1/layer.tar", "2/layer.tar"] }]);
        for name in ["1", "2"] {
            fs::create_dir(saved.join(name)).unwrap();
        }
        fs::write(saved.join("1/layer.tar"), layer).unwrap();
        fs::os::unix::fs::symlink("../1/layer.tar", saved.join("2/layer.tar")).unwrap();
        fs::write(saved.join("c.json"), config.to_string()).unwrap();
        fs::write(saved.join(LISTING), listing.to_string()).unwrap();

        export.finish(Format::DockerArchive, Digest::of("key")).unwrap()
    }

    #[test]
    fn an_archive_of_docker_23_gives_the_same_image_whenever_it_was_built() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path().to_owned());
        let image = export(&cache, 1_700_000_000, "2023-11-14T22:13:20.5Z");
        assert_eq!(image.digest(), export(&cache, 1_800_000_000, "2027-01-15T09:00:00+01:00").digest());

        let mut files = Vec::new();
        let list = |mut entry: crate::ecosystem::oci::Entry<'_>| {
            files.push((entry.path.len(), entry.header.mtime()?, entry.bytes()?));
            Ok(())
        };
        image.walk(&image.manifest.layers[1], list).unwrap();
        assert_eq!(files, [(4, SOURCE_DATE_EPOCH, b"hi".to_vec()), (4, 7, b"hi".to_vec())]);

        let blob = fs::File::open(image.blob(&image.manifest.layers[0].digest)).unwrap();
        let id = Digest::of_reader(flate2::read::GzDecoder::new(blob)).unwrap();
        assert_eq!(image.config().unwrap()["rootfs"]["diff_ids"][0], format!("sha256:{id}"));
    }
}
