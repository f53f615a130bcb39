//! Large layers on their way to a real registry, over a line that has faults.

use std::sync::{Arc, Mutex};

use crate::support::engine::{nonce, turn};
use crate::support::{Answer, Registry, Workspace};

/// Pushes a layer of three chunks. `answer` gets the number of each request that has one. Returns where each starts.
/// With `tells`, the registry says how far an upload has got, where Debian's discards one that is further than expected.
fn push(workspace: &Workspace, tells: bool, answer: fn(usize) -> Answer) -> Vec<String> {
    let (registry, starts) = (Registry::start(None), Arc::new(Mutex::new(Vec::new())));
    let seen = starts.clone();
    let host = registry.behind(move |head| match head.lines().find_map(|line| line.strip_prefix("content-range: ")) {
        Some(range) => {
            let mut seen = seen.lock().unwrap();
            seen.push(format!("{}M", range.split_once('-').unwrap().0.parse::<u64>().unwrap() >> 20));
            answer(seen.len())
        }
        None if tells && head.starts_with("GET ") && head.contains("/uploads/") => Answer::Lost,
        None => Answer::Pass,
    });
    let built = workspace.ok(&format!("build --engine docker --target pkg-lib --push --json --registry {host}")).json();
    let layer = &registry.manifest(built["digest"].as_str().unwrap())["layers"][0];
    assert_eq!(registry.blob(layer["digest"].as_str().unwrap()).len() as u64, layer["size"].as_u64().unwrap());
    starts.lock().unwrap().clone()
}

#[test]
#[ignore = "needs an engine"]
fn a_fault_loses_no_more_than_one_chunk() {
    let (_turn, workspace) = (turn("docker"), Workspace::real("packages.lib = '*'"));
    workspace
        .recipe("lib", &format!("[build]\nscript = 'head -c 40M /dev/urandom >$PREFIX/noise # {}'", nonce()))
        .ok("lock");
    assert_eq!(push(&workspace, false, |_| Answer::Pass), ["0M", "16M", "32M"]);
    assert_eq!(
        push(&workspace, false, |n| if n == 2 { Answer::Status(503) } else { Answer::Pass }),
        ["0M", "16M", "16M", "32M"]
    );
    let lose_second = |n| if n == 2 { Answer::Lose } else { Answer::Pass };
    assert_eq!(push(&workspace, true, lose_second), ["0M", "16M", "32M"]);
    assert_eq!(push(&workspace, false, lose_second), ["0M", "16M", "0M", "16M", "32M"]);
    // One that takes no chunks, or only the first, gets the layer in one piece.
    assert_eq!(push(&workspace, false, |_| Answer::Status(416)), ["0M"]);
    assert_eq!(push(&workspace, false, |n| if n % 2 == 0 { Answer::Status(405) } else { Answer::Pass }).len(), 6);
}
