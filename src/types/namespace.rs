//! Where in a container registry a workspace keeps its images.

use std::fmt;
use std::str::FromStr;

use url::{Host, Url};

use crate::types::name::serde_as_string;

pub const HUB: &str = "docker.io";

/// A host, and perhaps a path that the names of all repositories start with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespace {
    host: String,
    path: String,
    /// Ends in `/v2/`.
    pub api: Url,
}

impl Namespace {
    /// The repository's name on its host.
    pub fn repository(&self, name: &str) -> String {
        match &*self.path {
            "" if self.is_hub() && !name.contains('/') => format!("library/{name}"),
            "" => name.to_owned(),
            path => format!("{path}/{name}"),
        }
    }

    pub fn is_hub(&self) -> bool {
        self.host == HUB
    }

    pub fn is_ghcr(&self) -> bool {
        self.host == "ghcr.io"
    }

    /// The name under which `docker login` has stored a password.
    pub fn login(&self) -> &str {
        if self.is_hub() { "https://index.docker.io/v1/" } else { &self.host }
    }
}

/// Whether an address is of this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

pub fn is_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let joins = |joint: &str| matches!(joint, "." | "_" | "__") || joint.bytes().all(|b| b == b'-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(joins)
}

impl FromStr for Namespace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('@') {
            return Err("a registry's name holds no password or digest: use `docker login` for the password".into());
        }
        let invalid =
            || format!("{text:?} is not a registry: write a host and a path in lower case, as in ghcr.io/team");
        let (scheme, rest) = text.split_once("://").map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
        let rest = rest.trim_end_matches('/');
        let (first, after) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, path) = match first {
            "index.docker.io" | "registry-1.docker.io" => (HUB, after),
            _ if scheme.is_some() || first == "localhost" || first.contains(['.', ':']) => (first, after),
            // Docker would read this as a name on its Hub. It is as likely an image's name after `--registry`.
            _ => {
                return Err(format!(
                    "{text:?} names no host: write docker.io/NAME for Docker Hub, and an image's name before --registry"
                ));
            }
        };
        let is_host = host.chars().all(|c| c.is_ascii_alphanumeric() || "._-:[]".contains(c));
        if rest.is_empty() || !is_host || !(path.is_empty() || path.split('/').all(is_component)) {
            return Err(invalid());
        }

        let served_by = if host == HUB { "registry-1.docker.io" } else { host };
        let mut api = Url::parse(&format!("https://{served_by}/v2/"))
            .ok()
            .filter(|url| url.path() == "/v2/")
            .ok_or_else(invalid)?;
        match scheme {
            Some("https") => {}
            None if !is_loopback(&api) => {}
            Some("http") | None => api = Url::parse(&format!("http://{served_by}/v2/")).map_err(|_| invalid())?,
            Some(_) => return Err(invalid()),
        }
        Ok(Self { host: host.to_owned(), path: path.to_owned(), api })
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{}/{}", self.host, self.path).trim_end_matches('/'))
    }
}

serde_as_string!(Namespace);

/// Replaces what a tag cannot hold, such as the `+` of a version.
pub fn tag_safe(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_an_address_and_a_repository() {
        for (written, address) in [
            ("docker.io/team", "https://registry-1.docker.io/v2/team/x"),
            ("index.docker.io/team/", "https://registry-1.docker.io/v2/team/x"),
            ("docker.io", "https://registry-1.docker.io/v2/library/x"),
            ("ghcr.io/a--b/c__d", "https://ghcr.io/v2/a--b/c__d/x"),
            ("localhost:5000", "http://localhost:5000/v2/x"),
            ("[::1]:5000/a", "http://[::1]:5000/v2/a/x"),
            ("https://localhost/a", "https://localhost/v2/a/x"),
            ("http://cache:5000", "http://cache:5000/v2/x"),
        ] {
            let namespace: Namespace = written.parse().unwrap();
            assert_eq!(format!("{}{}", namespace.api, namespace.repository("x")), address);
        }
        for bad in [
            "",
            "team",
            "a.org/Team",
            "a.org/b:tag",
            "a.org/../b",
            "a.org/b._c",
            "u:p@a.org",
            "ftp://a.org",
            "a.org?x",
            "a b.org",
        ] {
            assert!(bad.parse::<Namespace>().is_err(), "{bad}");
        }
    }
}
