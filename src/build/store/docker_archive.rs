//! The archives of `docker load` and `docker save`, through which Docker's classic image store takes and gives an image.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::layout::{self, LocalImage, VERSION};
use crate::types::digest::Digest;

pub(super) const LISTING: &str = "manifest.json";

/// An image in [`LISTING`], which every version of Docker reads and writes. The OCI layout beside it came with Docker 25.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Listed {
    pub config: String,
    repo_tags: Vec<String>,
    pub layers: Vec<String>,
}

impl LocalImage {
    /// What `docker load` reads, into either image store. It lacks the blobs `left_out`.
    pub fn write_archive(&self, tag: &str, left_out: &[Digest], out: impl Write) -> io::Result<()> {
        let name = |digest: &Digest| format!("blobs/sha256/{digest}");
        let listing = serde_json::to_vec(&[Listed {
            config: name(&self.manifest.config.digest),
            repo_tags: vec![tag.to_owned()],
            layers: self.manifest.layers.iter().map(|layer| name(&layer.digest)).collect(),
        }])?;
        let index = layout::index(&self.bytes, Some(tag));

        let mut archive = tar::Builder::new(out);
        for (path, bytes) in [VERSION, ("index.json", index.as_bytes()), (LISTING, &listing)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, path, bytes)?;
        }
        for digest in self
            .manifest
            .blobs()
            .map(|blob| blob.digest)
            .filter(|digest| !left_out.contains(digest))
            .chain([self.digest()])
        {
            archive.append_path_with_name(self.blob(&digest), name(&digest))?;
        }
        archive.into_inner()?.flush()
    }
}
