//! What a Dockerfile opens with: where it comes from, a map of its stages, and its arguments.

use std::fmt::Write as _;

use super::{Options, Sources, base_argument, quoted};
use crate::derivation::model::{Parent, SOURCE_DATE_EPOCH, StageId};
use crate::derivation::{Stage, Stages};
use crate::types::error::list;

pub fn header(stages: &Stages<'_>, options: &Options<'_>, needed: &[StageId]) -> String {
    let (variant, image) = (stages.variant, options.image);
    let mut text = format!(
        "# {image}, variant {}, for {}. Written by `envgen render`: edit images/{image}.toml, not this file.\n",
        variant.name, variant.platform
    );
    if let Some(beside) = &options.beside {
        let _ = writeln!(text, "# {}", beside.how);
    }
    text += "#\n# The stages for --target, of which the last is the default:\n";
    for (name, about) in map(stages, needed) {
        let _ = writeln!(text, "#   {name:<10} {about}");
    }
    text += "#\n# Every input is pinned by SHA-256. Only the fetch-* stages have a network.\n";
    let mut arguments = vec![("SOURCE_DATE_EPOCH".to_owned(), SOURCE_DATE_EPOCH.to_string())];
    match &options.sources {
        Sources::Network(network) => {
            text += "# Behind a proxy with its own CA, pass --secret id=ca,src=FILE.\n";
            arguments.extend(variant.lock.seed.iter().map(|seed| ("SEED".to_owned(), quoted(seed))));
            arguments.extend(network.variables().into_iter().map(|(name, value)| (name, quoted(value))));
        }
        Sources::Cache { .. } => {
            text += "# They copy from envgen's cache here: run `envgen fetch`, and pass the folder it prints as \
                     --build-context envgen-cache=...\n";
        }
    }
    for derivation in needed.iter().map(|id| &stages.graph[*id]) {
        if let Parent::Image { name, .. } = &derivation.parent {
            let argument = base_argument(&derivation.name);
            let _ = writeln!(text, "# Pass {argument} to take the base image's digest from another registry.");
            arguments.push((argument, name.repository()));
        }
    }
    text.extend(arguments.into_iter().map(|(name, value)| format!("ARG {name}={value}\n")));
    text
}

/// The packages share a line.
fn map(stages: &Stages<'_>, needed: &[StageId]) -> Vec<(String, String)> {
    let (mut lines, mut packages) = (Vec::new(), Vec::new());
    for stage in stages.all().filter(|stage| needed.binary_search(&stages.id(stage)).is_ok()) {
        match stage {
            Stage::Package(name) => packages.push(name),
            _ => lines.push((stage.to_string(), stages.graph[stages.id(stage)].comment.clone())),
        }
    }
    if !packages.is_empty() {
        let after_base = lines.iter().take_while(|(name, _)| name == "base").count();
        lines.insert(after_base, ("pkg-NAME".to_owned(), format!("One package: {}.", list(packages))));
    }
    lines
}
