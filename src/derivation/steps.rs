//! What `scripts/build/common.sh` reads: the steps that packages and the project have in common.

use std::collections::BTreeMap;

use super::model::{File, Graph, Mount, Topic};
use super::shell::Assignments;
use super::{Prefixes, env, scripts};
use crate::resolve::environment::{Flag, Steps};
use crate::resolve::{Content, PinnedSource};
use crate::types::digest::to_label;
use crate::types::name::Name;

impl Prefixes {
    /// The `defines`, with switches spelled as the build system expects.
    pub fn defines<'a>(&self, steps: &'a Steps) -> Vec<(&'a str, String)> {
        let syntax = steps.system.map(|system| system.define.clone()).unwrap_or_default();
        let value = |flag: &Flag| match flag {
            Flag::Switch(true) => syntax.on.clone(),
            Flag::Switch(false) => syntax.off.clone(),
            Flag::Text(value) => self.fill(value),
        };
        steps.defines.iter().map(|(name, flag)| (name.as_str(), value(flag))).collect()
    }
}

/// The mounts of a build of `user`, with these files.
pub fn mounts(graph: &mut Graph, user: &str, files: Vec<File>, sources: Vec<Mount>) -> Vec<Mount> {
    let own = [Mount::Jobs, scripts::mount(graph, "build", scripts::OWN), scripts::steps(graph, user, files)];
    own.into_iter().chain(sources).collect()
}

pub fn set_sources(inputs: &mut Assignments, topic: Topic, sources: &[PinnedSource]) {
    let row = |source: &PinnedSource| {
        let kind =
            if let Content::Download(_, format) = source.content { to_label(format) } else { "folder".to_owned() };
        [kind, source.digest().to_string(), source.dest.clone()]
    };
    inputs.rows(topic, "sources", sources.iter().map(row));
}

/// `$DEP_NAME`, under the name that was asked for and under the package's own.
pub fn set_dependencies<'a>(
    inputs: &mut Assignments,
    named: impl Iterator<Item = (&'a Name, &'a Name)>,
    prefixes: &Prefixes,
) {
    let named: BTreeMap<&Name, &Name> =
        named.flat_map(|(asked, package)| [(asked, package), (package, package)]).collect();
    for (name, package) in named {
        let variable = format!("DEP_{}", name.shouted());
        inputs.export(Topic::Variable(variable.clone()), &variable, prefixes.of(package));
    }
}

/// `script` takes the place of the steps' own. `topic` names each of their parts.
pub fn files(
    mut inputs: Assignments,
    steps: &Steps,
    script: Option<&str>,
    prefixes: &Prefixes,
    topic: impl Fn(&str) -> Topic,
) -> Vec<File> {
    // Users' file names stay out of the Dockerfile's own syntax.
    let numbered = |kind: &str, index: usize| format!("{kind}-{}", index + 1);
    inputs.array(topic("patches"), "patches", (0..steps.patches.len()).map(|index| numbered("patch", index)));
    let paths = steps.files.keys().enumerate().map(|(index, path)| [numbered("file", index), path.to_string()]);
    inputs.rows(topic("files"), "files", paths);
    steps.dir.iter().for_each(|dir| inputs.set(topic("dir"), "dir", dir));
    if steps.driver_stubs {
        inputs.set(topic("driver-stubs"), "build_stubs", "yes");
    }
    let lead = steps.system.map_or("", |system| &system.define.prefix);
    let defines = prefixes.defines(steps).into_iter().map(|(name, value)| format!("{lead}{name}={value}"));
    inputs.array(topic("args"), "args", defines.chain(steps.args.iter().map(|arg| prefixes.fill(arg))));

    let scripts = [("prepare", steps.prepare.as_deref()), ("script", script), ("finish", steps.finish.as_deref())];
    let texts = scripts.iter().filter_map(|(_, text)| text.map(str::as_bytes));
    env::set_on_demand(&mut inputs, &Vec::from_iter(texts.chain(steps.files.values().map(|file| &**file))));

    let mut files = vec![inputs.into_file("inputs.sh")];
    for (index, patch) in steps.patches.iter().enumerate() {
        files.push(File::new(numbered("patch", index), topic("patches"), patch));
    }
    for (index, file) in steps.files.values().enumerate() {
        files.push(File::new(numbered("file", index), topic("files"), file));
    }
    for (key, text) in scripts {
        files.extend(text.map(|text| File::new(format!("{key}.sh"), topic(key), text)));
    }
    files
}

/// The steps' own script, or else that of their build system.
pub fn script(steps: &Steps) -> Option<&str> {
    steps.script.as_deref().or(steps.system.map(|system| system.build))
}
