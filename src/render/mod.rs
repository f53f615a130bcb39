//! The files that envgen writes: derivations as a Dockerfile or an install script, pipelines, reports and starters.

pub mod ci;
pub mod devcontainer;
pub mod dockerfile;
mod fetch_list;
mod heredoc;
pub mod init;
pub mod install_script;
pub mod junit;
pub mod provenance;
pub mod sbom;
pub mod schema;

use std::collections::BTreeMap;

use handlebars::Handlebars;

use crate::types::location::Registry;

/// How a rendered file downloads.
pub struct Network {
    pub mirrors: BTreeMap<Registry, String>,
    pub only_hosts: String,
}

const ONLY_HOSTS: &str = "ENVGEN_ONLY_HOSTS";

impl Network {
    /// The variables that `fetch.sh` reads, with their defaults.
    fn variables(&self) -> BTreeMap<String, &str> {
        let mirrors = self.mirrors.iter().map(|(registry, mirror)| (registry.variable(), mirror.as_str()));
        mirrors.chain([(ONLY_HOSTS.to_owned(), self.only_hosts.as_str())]).collect()
    }
}

/// It escapes nothing, and a missing value is an error.
fn handlebars() -> Handlebars<'static> {
    let mut handlebars = Handlebars::new();
    handlebars.set_strict_mode(true);
    handlebars.register_escape_fn(handlebars::no_escape);
    handlebars
}
