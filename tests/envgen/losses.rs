//! envgen deletes and replaces only what it wrote.

use std::fs;

use crate::support::{Workspace, assert_has, sha256};

/// Its engine exports what the script `make` puts into the current folder, with the checksums of a real export.
fn exporting() -> Workspace {
    let export = r#"
        for argument; do [[ $argument != --output=* ]] || cd "${argument#*dest=}"; done
        bash -e "$OLDPWD/../make"
        touch BUILD-INFO.txt
        sums=$(find . -type f -printf '%P\0' | xargs -0 sha256sum --)
        echo "$sums" >SHA256SUMS"#;
    let workspace = Workspace::new("project = { path = 'src', build.script = 'true' }").with_docker(export);
    workspace.write("src/main", "").ok("lock");
    workspace
}

fn listing(workspace: &Workspace) -> String {
    workspace.sh("find dist -printf '%p %y %m %s %l\\n' | sort")
}

#[test]
fn an_export_that_would_replace_the_users_files_changes_nothing() {
    let workspace = exporting();
    workspace.write("../make", "mkdir bin; echo new | tee demo bin/tool aaa");
    for (users, named) in [
        ("mkdir demo; touch demo/notes", "dist/demo"),
        ("mkdir demo", "dist/demo"),
        ("echo mine >demo", "dist/demo"),
        ("mkdir -p ../elsewhere; ln -s ../elsewhere bin", "dist/bin"),
        ("ln -s nowhere demo", "dist/demo"),
        ("touch bin", "dist/bin"),
        ("echo mine >demo; sha256sum demo >SHA256SUMS", "dist/SHA256SUMS, dist/demo"),
    ] {
        workspace.sh(&format!("rm -rf dist; mkdir dist; cd dist; {users}"));
        let before = listing(&workspace);
        workspace.fails("build --output dist", 1).says(&[&format!("what envgen did not write: {named}\n")]);
        assert_eq!(listing(&workspace), before);
    }
}

#[test]
fn an_export_replaces_earlier_ones_unless_they_were_edited() {
    let workspace = exporting();
    workspace.sh("mkdir -m 750 dist; mkdir -m 2770 dist/bin; touch dist/bin/mine");
    let first = "mkdir bin was-folder v1; touch same; echo 1 | tee bin/tool was-file was-folder/x v1/a; ln -s v1 now";
    workspace.write("../make", first).ok("build --output dist");
    let second =
        "mkdir bin was-file v2; install /dev/null same; echo 2 | tee bin/tool was-file/x was-folder v2/a; ln -s v2 now";
    workspace.write("../make", second).ok("build --output dist");
    let state =
        workspace.sh("cd dist; sha256sum --quiet --check SHA256SUMS; cat now/a; stat -c %a . bin same; echo bin/* v*");
    assert_eq!(state, "2\n750\n2770\n755\nbin/mine bin/tool v1 v2");
    workspace.write("../make", first.replace("echo 1", "echo 3")).ok("build --output dist");

    workspace.sh("cd dist; echo edited >bin/tool; sha256sum BUILD-INFO.txt bin/tool >SHA256SUMS; ln -sf bin/tool same");
    workspace.fails("build --output dist", 1).says(&["dist/SHA256SUMS, dist/bin/tool, dist/same\n"]);
}

#[test]
fn a_suites_outputs_replace_only_earlier_outputs() {
    let workspace = Workspace::new("tests.unit = { run = 'true', outputs = ['*'] }").with_path();
    workspace.program("docker", r#"if [[ $1 == cp ]]; then echo $SRANDOM >"$3/report"; else echo 26.0; fi"#);
    workspace.ok("lock");
    workspace.ok("test");
    let first = workspace.read("test-outputs/unit/report");
    workspace.ok("test");
    assert_ne!(workspace.read("test-outputs/unit/report"), first);

    workspace.write("tests/unit/report", "mine").fails("test --outputs tests", 1).says(&["tests/unit/report"]);
    assert_eq!(workspace.read("tests/unit/report"), "mine");
}

#[test]
fn edits_to_a_pipelines_file_are_kept() {
    let workspace = Workspace::new("");
    workspace.ok("lock");
    for (service, path) in
        [("github", ".github/workflows/envgen.yml"), ("circleci", ".circleci/config.yml"), ("jenkins", "Jenkinsfile")]
    {
        let command = format!("ci {service}");
        workspace.write("envgen.toml", "").ok(&command).says(&[&format!("Wrote {path}")]);
        workspace.write(path, workspace.read(path).replace('\n', "\r\n")).ok(&command).says(&["is up to date"]);
        workspace.write("envgen.toml", "ci.main-branch = 'trunk'").ok(&command).says(&["Wrote"]);

        let written = workspace.read(path);
        for edited in [written.replace("trunk", "mine"), written.replace("not this file", "or ask me")] {
            workspace.write(path, &edited).fails(&command, 1).says(&["may have been edited", "--stdout"]);
            assert_eq!(workspace.read(path), edited);
        }
    }
}

#[test]
fn pruning_a_folder_that_has_other_things_leaves_them() {
    let workspace = exporting();
    let digest = sha256("mine");
    let others =
        ["logs/train.log", "python/pip/setup.py", "python/uv/main.rs", "scratch/.tmp1/data"].map(str::to_owned);
    let others = [&others[..], &["files", "images", "indexes"].map(|folder| format!("{folder}/{digest}"))].concat();
    for path in &others {
        workspace.write(&format!("../cache/{path}"), "mine");
    }
    workspace.write("../make", "").ok("build --output dist");
    workspace.sh("touch --date='1 week ago' ../cache/scratch/.tmp1");

    let deleted = workspace.ok("cache prune --all --json").stdout;
    assert_has(&deleted, &["\"logs\"", "\"files\"", "\"indexes\""]);
    assert!(others.iter().all(|path| workspace.cache().join(path).exists()), "{deleted}");
    assert_eq!(workspace.ok("cache list --json").stdout.trim(), "[]");
}

#[test]
fn a_file_that_is_written_again_keeps_its_link_and_its_mode() {
    let workspace = Workspace::new("");
    workspace.ok("lock");
    workspace.sh("mv lockfiles/app.lock shared.lock; chmod 640 shared.lock; ln -s ../shared.lock lockfiles/app.lock");
    workspace.image("variants.new = {}").ok("lock");
    assert!(fs::symlink_metadata(workspace.path("lockfiles/app.lock")).unwrap().is_symlink());
    assert_eq!(workspace.sh("stat --format %a shared.lock; grep --count variants.new shared.lock"), "640\n1");
}
