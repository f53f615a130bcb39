//! The daily loop: `shell` and `test --incremental`.

use std::os::unix::fs::MetadataExt as _;
use std::os::unix::process::{CommandExt as _, ExitStatusExt as _};
use std::process::Stdio;

use crate::support::archive::tar;
use crate::support::engine::{is_running, nonce, on_each_engine, ran, turn, wait_until};
use crate::support::{Output, Workspace, assert_has};

on_each_engine!(
    one_edit_compiles_one_object,
    the_kept_folder_survives_patches_and_interrupts,
    a_shell_shares_the_kept_folder,
    shell_enters_each_place
);

/// A program of two files, which prints what `part.c` says.
fn program(engine: &str, image: &str) -> Workspace {
    let mut workspace = Workspace::real(&format!("project.path = 'src'\nproject.build.system = 'cmake'\n{image}"));
    workspace.env.insert("ENVGEN_ENGINE", engine.to_owned());
    workspace
        .write(
            "src/CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app main.c part.c)",
        )
        .write("src/main.c", "#include <stdio.h>\nchar *part();\nint main() { puts(part()); }\n");
    say(&workspace, "one");
    workspace
}

fn say(workspace: &Workspace, word: &str) {
    workspace.write("src/part.c", format!("char *part() {{ return \"said {word}\"; }}"));
}

fn objects(output: &Output) -> usize {
    [&output.stdout, &output.stderr].iter().map(|text| text.matches("Building C object").count()).sum()
}

fn one_edit_compiles_one_object(engine: &str) {
    for generator in ["Unix Makefiles", "Ninja"] {
        let workspace = program(
            engine,
            &format!(
                r#"apt.build = ["ninja-build"]
                env.CMAKE_GENERATOR = "{generator}"
                tests.one = {{ run = "mkdir made /tmp/made; ./app | tee made/log; ls /src; printf unended", outputs = ["made"] }}
                tests.two = {{ run = "mkdir made /tmp/made; cat /src/data", paths = ["data"] }}"#
            ),
        );
        workspace.write("src/old é", "").write("src/data", "first data").ok("lock");
        let output = workspace.ok("test --incremental").says(&["said one", "old é", "unended\n", "first data"]);
        assert_eq!(objects(&output), 2);
        assert!(!output.stderr.contains("\ndata\n"), "a suite has another's files");

        say(&workspace, "two");
        std::fs::remove_file(workspace.path("src/old é")).unwrap();
        let output = workspace.ok("test --incremental");
        assert_eq!((objects(&output), output.stderr.contains("old é")), (1, false));
        assert_eq!(workspace.read("test-outputs/one/made/log"), "said two\n");
        assert!(!output.stderr.contains("Building app"), "an image was built");

        let output = workspace.write("src/data", "second data").ok("test --incremental").says(&["second data"]);
        assert_eq!(ran(&output), "");
        assert_eq!(objects(&workspace.ok("test --incremental --no-cache")), 2);
        workspace.fails("test --incremental --record", 2);
    }
}

fn the_kept_folder_survives_patches_and_interrupts(engine: &str) {
    let workspace = program(
        engine,
        r#"project.patches = ["loud.patch"]
        project.build.prepare = "mkdir made; echo '/* prepared */' >>main.c"
        tests.unit.run = "./app; find /src/notes -type f; grep -c prepared /src/main.c""#,
    );
    let patch = "--- a/main.c\n+++ b/main.c\n@@ -3 +3 @@\n-int main() { puts(part()); }\n+int main() { printf(\"%s!\", part()); }\n\
                 --- /dev/null\n+++ b/added\n@@ -0,0 +1 @@\n+added\n";
    let before = workspace.write("loud.patch", patch).write("src/notes/a", "").read("src/main.c");
    workspace.ok("lock");
    workspace.ok("test --incremental").says(&["said one!/src/notes/a\n1\n"]);

    say(&workspace, "two");
    workspace.sh("rm -r src/notes; touch src/notes");
    assert_eq!(objects(&workspace.ok("test --incremental").says(&["said two!/src/notes\n1\n"])), 1);
    assert_eq!(workspace.read("src/main.c"), before);

    workspace.write("src/main.c", "no patch fits this").fails("test --incremental", 1).says(&["build has failed"]);
    workspace.write("src/main.c", &before).sh("rm src/notes; mkdir src/notes; touch src/notes/b");
    workspace.ok("test --incremental").says(&["said two!/src/notes/b\n1\n"]);

    // This step writes half of its file, and waits for as long as the project has the file `slow`.
    let word = nonce();
    let step = format!("echo half >whole; [[ ! -f /src/slow ]] || (exec -a {word} sleep 900); echo done >whole");
    let rules =
        "\nadd_custom_command(OUTPUT whole COMMAND bash /src/step.sh)\nadd_custom_target(step ALL DEPENDS app whole)";
    workspace.write("src/step.sh", step).write("src/CMakeLists.txt", workspace.read("src/CMakeLists.txt") + rules);
    workspace.write("src/slow", "").edit("images/app.toml", "./app;", "./app; cat whole;");
    for (signal, group) in [(2, "-"), (15, "")] {
        let mut child = workspace.command("test --incremental").stderr(Stdio::null()).process_group(0).spawn().unwrap();
        wait_until("it sleeps", || {
            is_running(&word) || child.try_wait().unwrap().is_some_and(|status| panic!("{status}"))
        });
        workspace.sh(&format!("kill -{signal} -- {group}{}", child.id()));
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        wait_until("the build stops", || !is_running(&word));
    }
    workspace.sh("rm src/slow");
    let output = workspace.ok("test --incremental").says(&["said two!done"]);
    // buildah kills the container's processes at once, and the folder then starts afresh.
    assert!(objects(&output) == 0 || engine == "buildah", "{}", output.stderr);
}

fn a_shell_shares_the_kept_folder(engine: &str) {
    let workspace = program(engine, "apt.dev = ['file']\ntests.unit.run = './app; file app'");
    workspace.ok("lock");
    let shell = |flags: &str, script: &str| {
        workspace.finish(workspace.command(&format!("shell {flags} -- bash -ec")).arg(script)).ok()
    };
    workspace.fails("test --incremental", 1).says(&["said one", "file: command not found"]);
    let output = shell("--suite unit", "./app; file app");
    assert_has(&output.stdout, &["said one", "ELF"]);
    assert_eq!(ran(&output), "");

    let output = shell("--incremental", "sed -i s/one/two/ part.c; compile; /build/app");
    assert_has(&output.stdout, &["said two"]);
    assert_has(&workspace.read("src/part.c"), &["two"]);
    assert_eq!(objects(&output), 1);

    // Each of the two builds is kept while the other is in use.
    let script = "compile --debug; file /build/app; compile; file /build/app; compile --debug; echo mine >>/src/part.c";
    let output = shell("--incremental", script);
    assert_eq!((objects(&output), output.stdout.matches("with debug_info").count()), (2, 1));
    let output =
        workspace.fails("test --incremental", 1).says(&["said two", "written to /src/part.c, so that is undone"]);
    assert_eq!(objects(&output), 0);
    let saved = output.stderr.split_once("saved in ").unwrap().1.split_once(". In a shell").unwrap().0;
    assert_has(&workspace.read(&format!("{saved}/src/part.c")), &["mine"]);

    // The folder no longer has these very files, so this is a clean build, with the tools on top.
    say(&workspace, "three");
    assert_has(
        &shell("--suite unit", "./app; file app").says(&["The project is built"]).stdout,
        &["said three", "ELF"],
    );
}

#[test]
#[ignore = "needs an engine"]
fn nothing_is_left_that_a_clean_build_would_not_have() {
    let _turn = turn("docker");
    let mut workspace = Workspace::real(
        r#"project = { path = "src", build.script = "make; touch /usr/share/outside" }
        tests.one = { run = "./app; mkdir out ~/out; test ! -e new; cat t/data /usr/share/outside", paths = ["t"] }
        tests.two.run = "mkdir out ~/out""#,
    );
    workspace.env.insert("ENVGEN_ENGINE", "docker".to_owned());
    let rules =
        "CFLAGS = -MMD\napp: main.o f.o ; cc $^ -o $@\nmain.o: made.h\nmade.h: make.sh ; sh $< >$@\n-include *.d\n";
    workspace.write("src/Makefile", rules).write("src/make.sh", "").write("src/t/data", "").write("src/old.h", "");
    workspace.write("src/main.c", "#include \"old.h\"\nint main() {}").write("src/f.c", "").ok("lock");
    workspace.ok("test --incremental");

    let script = "envgen-suite one; echo mine | tee t/data new";
    workspace.finish(workspace.command("shell --suite one -- bash -ec").arg(script)).ok();
    workspace.ok("test --incremental").says(&["/src/new", "/src/t/data", "It is saved"]);
    assert_eq!(ran(&workspace.ok("test --incremental")), "");

    workspace.write("src/main.c", "int main() {}").sh("rm src/old.h");
    workspace.ok("test --incremental");
    workspace.write("src/make.sh", "exit 1").fails("test --incremental", 1);
    workspace.fails("test --incremental", 1);
    workspace.write("src/make.sh", "").sh("rm src/f.c");
    workspace.fails("test --incremental", 1).says(&["No rule to make target 'f.o'"]);
}

#[test]
#[ignore = "needs an engine"]
fn an_editor_gets_a_user_and_the_commands_for_its_own_files() {
    let _turn = turn("docker");
    let workspace = program("docker", r#"project.build.defines.CMAKE_C_FLAGS = '-DWORDS=\"two\" -I/src'"#);
    workspace.ok("lock");
    let file = workspace.ok("render --format devcontainer").json();
    let text = |key: &str| file[key].as_str().unwrap();
    workspace.ok(text("initializeCommand").strip_prefix("envgen ").unwrap());

    let mount = text("workspaceMount").replace("${localWorkspaceFolder}", workspace.path("").to_str().unwrap());
    let script = format!("{} >&2; id -un >&2; cat /compile_commands.json", text("postStartCommand"));
    let run = [
        "run",
        "--rm",
        "--network=none",
        "--user",
        text("remoteUser"),
        "--mount",
        &mount,
        text("image"),
        "sh",
        "-ec",
        &script,
    ];
    let output = workspace.tool("docker", &run).ok().says(&["\nenvgen\n"]);
    let commands = output.json();
    assert_eq!((commands[1]["file"].as_str(), objects(&output)), (Some("/workspace/src/part.c"), 0));
    for word in ["-DWORDS=\"two\"", "-I/workspace/src"] {
        assert!(commands[1]["arguments"].as_array().unwrap().contains(&word.into()), "{commands}");
    }
}

fn shell_enters_each_place(engine: &str) {
    let mut workspace = Workspace::real(
        "packages.app = '*'\nproject = { path = 'src', build.script = 'touch built' }\ntests.unit = { run = 'false', env.MODE = 'deep' }",
    );
    let url = workspace.server.put("/app.tar", tar(&[("top/source", b"unpacked\n")]));
    workspace.recipe("lib", "[build]\nscript = 'echo from lib >$PREFIX/file'").write("src/file", "mounted\n");
    let build = "[build]\nscript = 'cat source $DEP_LIB/file >$PREFIX/made'";
    workspace
        .recipe("app", &format!("dependencies.lib = '*'\n[versions.1]\nsources = [{{ urls = ['{url}'] }}]\n{build}"))
        .ok("lock");
    workspace.env.insert("ENVGEN_ENGINE", engine.to_owned());
    let shell = |flags: &str, script: &str| {
        workspace.finish(workspace.command(&format!("shell {flags} -- bash -ec")).arg(script))
    };

    assert_eq!(shell("", "cat file; touch new").ok().stdout, "mounted\n");
    let owner = |path: &str| workspace.path(path).metadata().unwrap().uid();
    assert_eq!(owner("src/new"), owner("src/file"));
    std::fs::remove_file(workspace.path("src/new")).unwrap();
    assert_eq!(shell("--package app", "ls $PREFIX; compile; cat $PREFIX/made").ok().stdout, "unpacked\nfrom lib\n");
    // The capability with the number 19 is that of tracing.
    let output =
        shell("--suite unit", "ls; echo $MODE $((0x$(sed -n 's/CapEff:\\s*//p' /proc/self/status) >> 19 & 1)); exit 3");
    assert_eq!(output.code, Some(1));
    assert_has(&output.stdout, &["built\n", "deep 1\n"]);
}
