//! Layers are finished by envgen, once, and alike for every engine.

use std::collections::BTreeMap;
use std::io::Read as _;

use crate::support::engine::{nonce, turn};
use crate::support::{Registry, Workspace, differing, sha256};

fn workspace(registry: &Registry) -> Workspace {
    let mut workspace = Workspace::real(
        "project = { path = 'src', build.script = 'cp main result; ln -s result link; install -m 750 main $PREFIX' }",
    );
    workspace.env.insert("ENVGEN_REGISTRY", registry.host.clone());
    workspace.write("src/main", nonce()).ok("lock");
    workspace
}

#[test]
#[ignore = "needs an engine"]
fn only_new_layers_are_compressed() {
    let (_turn, registry) = (turn("docker"), Registry::start(None));
    let mut workspace = workspace(&registry);
    workspace.env.insert("ENVGEN_LOG", "debug".to_owned());
    let compressed = |args: &str| {
        let output = workspace.ok(&format!("build --engine docker {args}"));
        let sizes = output.stderr.lines().filter_map(|line| line.split_once(": compressed to ")?.1.split(' ').next());
        Vec::from_iter(sizes.map(|size| size.parse::<u64>().unwrap()))
    };
    compressed("--target compiled");
    assert_eq!(compressed("--target dev --push"), [0; 0]);
    // From the engine's own cache, and then on the registry's `dev`.
    for flag in ["--no-registry", "--push"] {
        workspace.write("src/main", nonce());
        let sizes = compressed(&format!("--target compiled {flag}"));
        assert!(sizes.len() == 2 && sizes.iter().all(|size| *size < 2000), "{sizes:?}");
    }
    // Docker is sent only the new layers, and still has the whole image.
    let tag = workspace.write("src/main", nonce()).ok("build --engine docker --target compiled").stdout;
    assert!(workspace.sh(&format!("docker save {} | wc -c", tag.trim())).trim().parse::<u64>().unwrap() > 100_000_000);
}

mod buildah {
    use super::*;

    /// What a container of an engine's image has at each path.
    fn files(engine: &str) -> BTreeMap<String, String> {
        let (_turn, registry) = (turn(engine), Registry::start(None));
        let workspace = workspace(&registry);
        let built = workspace.write("src/main", "text").ok(&format!("build --engine {engine} --push --json")).json();
        let mut files = BTreeMap::new();
        for layer in registry.manifest(built["digest"].as_str().unwrap())["layers"].as_array().unwrap() {
            let blob = registry.blob(layer["digest"].as_str().unwrap());
            for entry in tar::Archive::new(flate2::read::GzDecoder::new(&blob[..])).entries().unwrap() {
                let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
                entry.read_to_end(&mut bytes).unwrap();
                let (path, header) = (entry.path().unwrap().display().to_string(), entry.header());
                let path = path.trim_start_matches("./").trim_end_matches('/');
                let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
                if let Some(gone) = name.strip_prefix(".wh.") {
                    files.remove(format!("{folder}/{gone}").trim_start_matches('/'));
                } else if header.entry_type().is_hard_link() {
                    let target = entry.link_name().unwrap().unwrap().display().to_string();
                    files.insert(path.to_owned(), files.get(&target).cloned().unwrap());
                } else if !header.entry_type().is_dir() {
                    let facts = [header.uid(), header.gid(), header.mtime()].map(Result::unwrap);
                    let (mode, target) = (header.mode().unwrap() & 0o7777, entry.link_name().unwrap());
                    files.insert(path.to_owned(), format!("{mode:o} {facts:?} {target:?} {}", sha256(bytes)));
                }
            }
        }
        files
    }

    #[test]
    #[ignore = "needs two engines"]
    fn gives_the_files_that_docker_gives() {
        let (docker, buildah) = (files("docker"), files("buildah"));
        assert!(docker.len() > 5000 && docker["opt/project/main"].starts_with("750 [0, 0, 315532800]"));
        assert_eq!(differing(&docker, &buildah), "");
    }
}
