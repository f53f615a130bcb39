//! What real Dockerfiles do beside installing packages: scripts as root, a smaller base, and an entry point.

use serde_json::json;

use crate::existing::push_changed_base;
use crate::support::archive::{gzip, tar};
use crate::support::engine::turn;
use crate::support::image::{Repository, STATUS, debian, status};
use crate::support::{Registry, Workspace, assert_has, differing};

const PROJECT: &str = "packages.lib = '*'\nproject = { path = 'src', build.script = 'true' }";

#[test]
fn a_script_changes_only_the_stage_that_it_runs_in() {
    let workspace = Workspace::new(PROJECT);
    let before = workspace.recipe("lib", "").stages("");
    workspace.image(&format!("{PROJECT}\nsystem.script = 'locale-gen'")).ok("lock --check");
    assert_eq!(differing(&workspace.stages(""), &before).replace("alone-", ""), "dev scripts-system steps-system");
    assert_has(&workspace.ok("render --format shell").stdout, &["locale-gen"]);
    workspace.image(&format!("{PROJECT}\nruntime.script = 'locale-gen'"));
    assert_eq!(differing(&workspace.stages(""), &before), "runtime scripts-system steps-runtime");
}

#[test]
fn the_runtime_base_is_pinned_and_must_be_the_same_release() {
    let mut workspace = Workspace::new("");
    workspace.env.insert("ENVGEN_MIRROR_DOCKER_HUB", workspace.server.url.clone());
    let hub = Repository(&workspace.server, "nvidia/cuda");
    hub.tag("runtime", &[hub.image("amd64", json!({ "Env": ["PATH=/vendor/bin"] }), &[debian("libc6 1\ngdb 1")])]);
    let trixie =
        tar(&[("usr/lib/os-release", b"ID=debian\nVERSION_CODENAME=trixie\n"), (STATUS, status("dpkg 1").as_bytes())]);
    hub.tag("other", &[hub.image("amd64", json!({}), &[gzip(&trixie)])]);

    let before = workspace.recipe("lib", "").image(PROJECT).keys("default");
    workspace.image(&format!("{PROJECT}\nruntime.base = 'nvidia/cuda:runtime'"));
    assert_eq!(workspace.keys("default"), before);
    let dockerfile = workspace.ok("render").stdout;
    assert_has(
        &dockerfile,
        &["ARG RUNTIME_BASE=docker.io/nvidia/cuda\n", "${RUNTIME_BASE}@sha256:", "FROM runtime-base AS apt-runtime"],
    );
    assert_has(&workspace.stages("")["runtime"], &["/opt/project/bin:/vendor/bin"]);
    assert_has(&workspace.ok("sbom --target runtime").stdout, &["pkg:deb/debian/gdb@1"]);
    assert!(!workspace.ok("render --target dev").stdout.contains("RUNTIME_BASE"));

    workspace.edit("images/app.toml", ":runtime", ":other");
    workspace.fails("lock", 2).says(&["this image is Debian trixie, and the project is built on Debian bookworm"]);
    workspace.image(&format!("{PROJECT}\nruntime.python = true")).fails("lock", 2).says(&["the image has no Python"]);
}

#[test]
#[ignore = "needs an engine"]
fn the_image_starts_its_entry_point_on_its_own_base() {
    let (_turn, registry) = (turn("docker"), Registry::start(None));
    let workspace = Workspace::real(&format!(
        r#"system.script = 'update-alternatives --install /usr/local/bin/mycc mycc "$(command -v gcc)" 1'
        project = {{ path = 'src', build.script = 'mkdir $PREFIX/bin; mycc main.c -o $PREFIX/bin/serve' }}
        [runtime]
        base = '{}'
        script = 'id -u >/made-by; serve built >>/made-by'
        entrypoint = ['{{{{prefix}}}}/bin/serve']
        command = ['a "b" $HOME']"#,
        push_changed_base(&registry, "echo small >/kind")
    ));
    workspace.write(
        "src/main.c",
        "#include <stdio.h>\n#include <unistd.h>\nint main(int, char **v) { printf(\"%s as %d\\n\", v[1], getuid()); }",
    );
    workspace.ok("lock");
    let tag = workspace.ok("build --engine docker --target runtime").stdout;
    let run = |flags: &str, args: &str| {
        workspace.sh(&format!("docker run --rm --network=none {flags} {} {args}", tag.trim()))
    };
    assert_eq!([run("", ""), run("", "other")], ["a \"b\" $HOME as 1000", "other as 1000"]);
    assert_eq!(run("--entrypoint cat", "/kind /made-by"), "small\n0\nbuilt as 0");
    assert_eq!(workspace.inside("dev", "ls /kind /var/log/alternatives.log 2>/dev/null || echo neither"), "neither\n");
}
