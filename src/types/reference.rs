//! The name of somebody else's image.

use std::fmt;
use std::str::FromStr;

use super::namespace::{HUB, Namespace, is_component, tag_safe};
use crate::types::digest::Digest;
use crate::types::name::serde_as_string;

/// It is always written in full, since buildah completes short names in its own way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub host: Namespace,
    path: String,
    tag: Option<String>,
    pub digest: Option<Digest>,
}

impl Reference {
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn repository(&self) -> String {
        format!("{}/{}", self.host, self.path)
    }

    pub fn tag(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        if digest.is_some_and(|digest| !digest.starts_with("sha256:")) {
            return Err(
                "only `sha256:` and a digest can follow the @ of an image; for a password, use `docker login`".into()
            );
        }
        let (name, tag) = match name.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (name, None),
        };
        let (host, path) = match name.split_once('/') {
            Some((host, path)) if host == "localhost" || host.contains(['.', ':']) => (host, path),
            _ => (HUB, name),
        };
        let is_tag = |tag: &str| (1..=128).contains(&tag.len()) && !tag.starts_with(['.', '-']) && tag_safe(tag) == tag;
        let invalid =
            || format!("{text:?} is not an image: write it in lower case, as in nvidia/cuda:12.4.1-devel-ubuntu22.04");
        if !path.split('/').all(is_component) || !tag.is_none_or(is_tag) {
            return Err(invalid());
        }
        let host: Namespace = host.parse().map_err(|_| invalid())?;
        let path = if host.is_hub() && !path.contains('/') { format!("library/{path}") } else { path.to_owned() };
        let tag = tag.or(digest.is_none().then_some("latest")).map(str::to_owned);
        Ok(Self { host, path, tag, digest: digest.map(str::parse).transpose()? })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repository())?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@sha256:{digest}"))
    }
}

serde_as_string!(Reference);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_completed_as_docker_does() {
        let digest = format!("@sha256:{}", Digest::of(""));
        for (written, full) in [
            ("ubuntu", "docker.io/library/ubuntu:latest"),
            ("index.docker.io/ubuntu:24.04", "docker.io/library/ubuntu:24.04"),
            ("nvidia/cuda:12.4.1-devel", "docker.io/nvidia/cuda:12.4.1-devel"),
            ("localhost:5000/x", "localhost:5000/x:latest"),
            ("localhost:5000", "docker.io/library/localhost:5000"),
            ("[::1]:5000/x:t", "[::1]:5000/x:t"),
            (&format!("ghcr.io/x{digest}"), &format!("ghcr.io/x{digest}")),
        ] {
            assert_eq!(written.parse::<Reference>().unwrap().to_string(), full);
        }
        for bad in
            ["", "Ubuntu", "a:", "a:1+cuda", "a@b", "me:pw@a.org/b", "https://a.org/b", "a.org/../b", "a$b.org/c"]
        {
            assert!(bad.parse::<Reference>().is_err(), "{bad}");
        }
    }
}
