//! What counts of the checkout beside the project's files: folders as sources, and the version in a git tag.

use crate::support::engine::{nonce, on_each_engine};
use crate::support::{Workspace, assert_has, differing};

on_each_engine!(a_package_is_built_from_a_folder);

const CODEC: &str = "sources = [{ path = 'third_party/codec' }]\n[build]\nscript = 'cp -r . $PREFIX/share'";

#[test]
fn a_folder_is_in_its_packages_key_and_not_in_the_lock() {
    let workspace = Workspace::new("packages = { codec = '*', other = '*' }").with_path();
    workspace.recipe("codec", CODEC).recipe("other", "");
    workspace
        .fails("lock", 2)
        .says(&["the workspace has no files in third_party/codec", "recipes/codec/recipe.toml:1"]);
    workspace.write("third_party/codec/a.c", "1").write(".gitignore", "*.o");
    let before = workspace.keys("default");
    workspace.commit();

    workspace.write("third_party/codec/a.o", "").write("third_party/other", "");
    assert_eq!(workspace.keys("default"), before);
    workspace.write("third_party/codec/a.c", "2").ok("lock --check");
    assert_eq!(differing(&workspace.keys("default"), &before), "codec");
    assert_has(&workspace.ok("plan --since HEAD").stdout, &["1 package", "its sources changed"]);

    assert_has(&workspace.ok("render").stdout, &[r#"COPY ["third_party/codec", "/project/"]"#]);
    workspace.fails("render --format shell", 2).says(&["a script cannot hold a folder"]);
    workspace.edit("recipes/codec/recipe.toml", "codec' }", "codec', unpack = false }");
    workspace.fails("lock", 2).says(&["a folder has no keys of a download"]);
}

fn a_package_is_built_from_a_folder(engine: &str) {
    let workspace =
        Workspace::real("packages.codec = '*'\ntests.a.run = 'cd /opt/envgen/*-codec-1/share; ./run; ls -A | xargs'");
    workspace.recipe("codec", CODEC).write(".gitignore", "*.o").write("third_party/codec/a.o", "");
    for text in [nonce(), nonce()] {
        workspace
            .write("third_party/codec/run", format!("#!/bin/sh\necho {text}"))
            .sh("chmod +x third_party/codec/run");
        workspace.ok("lock");
        workspace.commit();
        workspace.ok(&format!("test --engine {engine}")).says(&[&format!("{text}\nrun\n")]);
    }
    if engine == "docker" {
        let cache = format!("envgen-cache={}", workspace.ok("fetch").stdout.trim());
        workspace.write("Dockerfile", workspace.ok("render --sources=context").stdout);
        workspace.docker_build(&["--progress=plain", "--build-context", &cache, "."]).says(&[" run\n"]);
        workspace.ok("render --sources=context --out-dir ../out");
        workspace.docker_build(&["--build-context", &cache, "../out"]);
    }
}

#[test]
fn only_a_tagged_commit_has_a_version_of_its_own() {
    let image = "project = { path = 'src', build.script = 'true', version-from-git = true }";
    let workspace = Workspace::new(image).with_path();
    let version = || {
        let stages = workspace.stages("");
        stages["steps-build"]
            .split_once("SETUPTOOLS_SCM_PRETEND_VERSION=")
            .unwrap()
            .1
            .lines()
            .next()
            .unwrap()
            .to_owned()
    };
    workspace.write("src/a", "1").write("Dockerfile", "");
    assert_eq!(version(), "0.0.0.dev0");
    workspace.commit();
    workspace.commit();
    assert_has(&workspace.ok("plan --since HEAD~").stdout, &["nothing to build or test"]);

    workspace.sh("git tag nightly-2024-01-15");
    assert_eq!(version(), "0.0.0.dev0");
    workspace.sh("git tag v1.2rc1");
    assert_eq!(version(), "1.2rc1");
    workspace.fails("build --target none", 2).says(&["the project's version is 1.2rc1"]);
    workspace.sh("git tag --annotate --message=release my-app-1.2");
    assert_eq!(version(), "1.2");
    assert_has(&workspace.ok("plan --since HEAD~").stdout, &["the project's version 0.0.0.dev0 -> 1.2"]);
    workspace.write("Dockerfile", workspace.ok("render").stdout);
    assert_eq!(version(), "1.2");
    workspace.write("src/a", "2");
    assert_eq!(version(), "0.0.0.dev0");
}
