//! `render --out-dir`.

use std::collections::BTreeSet;

use crate::support::engine::turn;
use crate::support::{Workspace, assert_has, stages};

fn workspace() -> Workspace {
    let workspace = Workspace::new("packages.lib = '*'\nproject = { path = 'src', build.script = 'true' }");
    workspace.recipe("lib", "[build]\nscript = 'one'\nfinish = 'two'").write("src/main.c", "").ok("lock");
    workspace
}

fn files(workspace: &Workspace, folder: &str) -> BTreeSet<String> {
    workspace.sh(&format!("cd {folder}; find . -type f -printf '%P\\n'")).lines().map(str::to_owned).collect()
}

#[test]
fn it_has_the_stages_of_the_whole_dockerfile_and_no_text_of_theirs() {
    let workspace = workspace();
    assert_eq!(workspace.ok("render --out-dir docker").says(&["docker build --file docker/Dockerfile ."]).stdout, "");
    let short = workspace.read("docker/Dockerfile");
    assert!(stages(&short).keys().eq(workspace.stages("").keys()) && !short.contains("<<"));
    assert_has(&short, &["\"docker/envgen-files/steps-pkg-lib/script.sh\"", "[\"src\", \"/project/\"]"]);
    assert_eq!(workspace.read("docker/envgen-files/steps-pkg-lib/script.sh"), "one\n");
}

#[test]
fn a_folder_that_needs_nothing_of_the_workspace_is_its_own_context() {
    let workspace = workspace();
    workspace.ok("render --out-dir docker --target dev").says(&["run: docker build docker"]);
    assert_has(&workspace.read("docker/Dockerfile"), &["[\"envgen-files/steps-pkg-lib/inputs.sh\""]);
    workspace
        .ok("render --out-dir ../elsewhere")
        .says(&["run: docker build ../elsewhere", "a copy of the project's files"]);
    assert!(files(&workspace, "../elsewhere").contains("envgen-files/project/main.c"));
    workspace.sh("mv src/main.c src/other.c");
    workspace.ok("render --out-dir ../elsewhere");
    assert_eq!(files(&workspace, "../elsewhere/envgen-files/project"), ["other.c".to_owned()].into());
}

#[test]
fn writing_again_removes_what_is_left_over_and_nothing_of_the_users() {
    let workspace = workspace();
    workspace.ok("render --out-dir docker");
    workspace.sh("rm docker/.envgen-export");
    workspace.ok("render --out-dir docker");
    workspace.write("docker/README.md", "mine").write("docker/envgen-files/notes", "mine");
    workspace.recipe("other", "").edit("images/app.toml", "packages.lib", "packages.other").ok("lock");
    workspace.ok("render --out-dir docker");
    workspace.ok("render --out-dir fresh");
    let mine = ["README.md", "envgen-files/notes"].map(str::to_owned).into();
    assert_eq!(files(&workspace, "docker"), &files(&workspace, "fresh") | &mine);
    assert!(!workspace.path("docker/envgen-files/steps-pkg-lib").exists());

    workspace.write("docker/Dockerfile", "FROM mine");
    workspace.fails("render --out-dir docker", 1).says(&["would replace what envgen did not write: docker/Dockerfile"]);
    assert_eq!(workspace.read("docker/Dockerfile"), "FROM mine");
}

#[test]
fn git_takes_every_file_whatever_a_c_project_ignores() {
    let workspace = workspace().with_path();
    workspace.edit("images/app.toml", "project =", "tests.unit.run = 'true'\nproject =");
    workspace.write(".gitignore", "*.d\nbuild*/\n*.txt\n*.json\n").ok("render --out-dir docker");
    workspace.commit();
    assert_eq!(workspace.sh("git ls-files docker").lines().count(), files(&workspace, "docker").len());
}

#[test]
fn a_folder_that_docker_would_not_see_is_refused() {
    let workspace = workspace();
    workspace.fails("render --out-dir a$b", 2).says(&["a Dockerfile cannot name"]);
    assert!(!workspace.path("a$b").exists());
    workspace.write(".dockerignore", "**/*.txt").fails("render --out-dir docker", 2).says(&["steps-ship/report.txt"]);
    workspace.write(".dockerignore", "*\n!src").fails("render --out-dir . --target dev", 2);
    workspace
        .fails("render --out-dir docker", 2)
        .says(&[".dockerignore keeps docker/envgen-files/", "!docker/envgen-files "]);
    workspace.write(".dockerignore", "*\n!src\n!docker/envgen-files").ok("render --out-dir docker");
}

#[test]
#[ignore = "needs an engine"]
fn plain_docker_builds_it_to_the_files_of_envgens_own_build() {
    let _turn = turn("docker");
    let workspace = Workspace::real(
        "packages.lib = '*'\nproject = { path = 'src', build.script = './build.sh' }\ntests.unit.run = 'test -x build.sh; test ! -x data'",
    );
    workspace
        .recipe("lib", "files = ['odd']\n[build]\nscript = 'cp \"$PKG_FILES/odd\" \"$PREFIX\"'")
        .write("recipes/lib/odd", b"\0\r\n\xff");
    workspace
        .write("src/build.sh", "#!/bin/sh\necho built >result")
        .write("src/data", "")
        .sh("chmod 700 src/build.sh; chmod 600 src/data");
    workspace.ok("lock");

    let listing = "cd /; find src opt usr/local -printf '%m %u %p\\n' -type f -exec sha256sum {} + | sort";
    let expected = workspace.inside("test", listing);
    assert_has(&expected, &["755 root src/build.sh", "644 root src/data", "src/result"]);
    let cache = format!("--build-context=envgen-cache={}", workspace.ok("fetch").stdout.trim());
    for (folder, context) in [("docker", &["--file=docker/Dockerfile", "."][..]), ("../elsewhere", &["../elsewhere"])] {
        workspace.ok(&format!("render --sources=context --out-dir {folder}"));
        // As a checkout with another umask has them.
        workspace.sh(&format!("chmod -R go= {folder}"));
        let image = workspace.docker_build(&[&["--quiet", &cache], context].concat()).stdout;
        assert_eq!(
            workspace
                .tool("docker", &["run", "--rm", "--network=none", image.trim(), "bash", "-ec", listing])
                .ok()
                .stdout,
            expected
        );
    }
}
