//! envgen's own scripts. Each folder of `scripts/` is mounted as a whole, and `shared/` and `bytecode/` as parts of others.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use include_dir::{Dir, include_dir};

use super::model::{Derivation, FILES, File, Graph, Mount, Operation, StageId, Topic};
use super::shell::Assignments;
use crate::ecosystem::gpu::NVIDIA;

static SCRIPTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/derivation/scripts");

/// Where a script finds those beside it, its own inputs, and its downloads.
pub const OWN: &str = "/run/envgen/scripts";
pub const STEPS: &str = "/run/envgen/steps";
pub const DOWNLOADS: &str = "/run/envgen/downloads";

pub fn topic() -> Topic {
    Topic::part("envgen's scripts")
}

/// Each folder's files. They are hashed once, however many variants use them.
static FOLDERS: LazyLock<BTreeMap<&str, OnceLock<Vec<File>>>> =
    LazyLock::new(|| SCRIPTS.dirs().filter_map(|folder| Some((folder.path().to_str()?, OnceLock::new()))).collect());

pub fn files(folder: &str) -> Vec<File> {
    FOLDERS[folder].get_or_init(|| read(folder)).clone()
}

fn read(folder: &str) -> Vec<File> {
    let file = |file: &include_dir::File<'_>| {
        File::new(file.path().file_name().unwrap_or_default().display().to_string(), topic(), file.contents())
    };
    let mut files: Vec<File> = SCRIPTS.get_dir(folder).into_iter().flat_map(Dir::files).map(file).collect();
    if matches!(folder, "build" | "ship") {
        files.extend(self::files("shared").into_iter().chain([driver_facts()]));
    }
    if matches!(folder, "conda" | "python" | "ship") {
        files.extend(self::files("bytecode"));
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    files
}

/// For `shared/driver.sh`.
fn driver_facts() -> File {
    let mut facts = Assignments::default();
    facts.rows(topic(), "driver_libraries", [&NVIDIA.driver.libraries]);
    facts.set(topic(), "driver_stubs", &NVIDIA.driver.stubs);
    facts.into_file("driver-facts.sh")
}

pub(super) fn stage(graph: &mut Graph, folder: &str) -> StageId {
    let name = format!("scripts-{folder}");
    graph.shared(&name, |_| Derivation::of_files(&name, files(folder)))
}

pub(super) fn mount(graph: &mut Graph, folder: &str, target: &str) -> Mount {
    Mount::bind(stage(graph, folder), FILES, target)
}

/// Mounts the stage `steps-USER`, with these files.
pub(super) fn steps(graph: &mut Graph, user: &str, files: Vec<File>) -> Mount {
    let name = format!("steps-{user}");
    Mount::bind(graph.shared(&name, |_| Derivation::of_files(&name, files)), FILES, STEPS)
}

/// Runs one of those that are mounted at [`OWN`].
pub(super) fn run(script: &str, mounts: impl IntoIterator<Item = Mount>) -> Operation {
    Operation::run(&["bash", &format!("{OWN}/{script}")], mounts)
}

/// Runs the `script` of an image's table.
pub(super) fn as_root(graph: &mut Graph, table: &str, script: &str) -> Operation {
    let file = File::new("script.sh", Topic::part(format!("the script of [{table}]")), script);
    run("system.sh", [mount(graph, "system", OWN), steps(graph, table, vec![file])])
}
