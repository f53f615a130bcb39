//! What is exported works elsewhere, and leads nowhere back into the image.

use crate::support::engine::turn;
use crate::support::{Workspace, assert_has};

/// Runs a script on a Debian that has a compiler and CMake, and the workspace in `/w`.
#[track_caller]
fn elsewhere(workspace: &Workspace, script: &str) -> String {
    let plain = Workspace::real("");
    plain.ok("lock");
    let image = plain.ok("build --engine docker --target dev").stdout;
    let volume = format!("--volume={}:/w:ro", workspace.path("").display());
    let args = ["run", "--rm", "--network=none", &volume, "--workdir=/tmp", image.trim(), "bash", "-ec", script];
    workspace.tool("docker", &args).ok().stdout
}

#[test]
#[ignore = "needs an engine"]
fn artifacts_run_and_are_built_against_in_another_folder() {
    let _turn = turn("docker");
    let workspace = Workspace::of_fixture("exporting");
    let output = workspace.ok("build --engine docker --output dist");
    let mut warnings = output.stderr.lines().filter(|line| line.contains("warning"));
    assert!(warnings.all(|line| line.contains("is not a manylinux wheel")), "{}", output.stderr);
    assert_eq!(workspace.sh("{ grep -rI '' dist; readelf -d dist/lib/*.so* dist/bin/app; } | grep /opt/ || find dist -lname '/*' -o -name '*unused*'"), "");

    let script = "cp -a /w/dist 'my dist'; cd my*/bin; test -L top; ./app; ./alias; ./launcher; ./tool";
    assert_eq!(elsewhere(&workspace, script), "42 plugin\n".repeat(3));
    let script = "cmake -S /w/consumer -DCMAKE_PREFIX_PATH=/w/dist >&2; make >&2; ./consumer
        export PKG_CONFIG_PATH=/w/dist/lib/pkgconfig
        gcc /w/consumer/main.c $(pkg-config --cflags --libs core) -Wl,-rpath,/w/dist/lib; ./a.out";
    assert_eq!(elsewhere(&workspace, script), "42 42\n".repeat(2));

    let python = std::env::var("ENVGEN_TEST_PYTHON").expect("scripts/test names a Python with pip");
    workspace.sh(&format!("'{python}' -m pip install --quiet --no-index --target site dist/*.whl"));
    assert_eq!(workspace.sh("python3 -c 'import ctypes; print(ctypes.CDLL(\"site/libcore.so\").core())'"), "42");
    assert_eq!(workspace.sh("find site -name 'libback.so.1.*'"), "");

    for folder in ["dist/share/licenses", "site/app-1.dist-info/licenses"] {
        let texts =
            workspace.sh(&format!("cd {folder}; cat front/LICENSE.txt back/COPYING libgomp1/{{copyright,GPL}}"));
        assert_has(&texts, &["terms of front", "terms of back", "RUNTIME LIBRARY EXCEPTION", "GENERAL PUBLIC LICENSE"]);
    }
}

#[test]
#[ignore = "needs an engine"]
fn what_a_recipe_keeps_is_loaded_in_dev_and_runtime() {
    let _turn = turn("docker");
    let workspace = Workspace::of_fixture("exporting");
    workspace.ok("test --engine docker").says(&["42 plugin"]);
    let script = "app; tool; cat /usr/local/share/licenses/{back,front}/*; find /opt -name '*unused*'";
    assert_eq!(workspace.inside("runtime", script), "42 plugin\nThe terms of back.\nThe terms of front.\n");
}

#[test]
#[ignore = "needs an engine"]
fn what_is_left_to_the_machine_is_not_bundled_and_what_cannot_be_mended_is_named() {
    let _turn = turn("docker");
    let workspace = Workspace::of_fixture("exporting");
    workspace.edit("images/app.toml", "path = ", "artifacts = { system = ['libfront.*'], smoke = 'bin/app' }\npath = ");
    // Its CMake files are left out too, from a folder that has the project's.
    workspace.edit("recipes/front/recipe.toml", ">lib/cmake/Front/", ">");
    workspace.edit("recipes/front/recipe.toml", "/../../..", "");
    workspace.edit(
        "images/app.toml",
        "ln -s \"$DEP_FRONT/bin/tool\" \"$PREFIX/bin/tool\"",
        "echo $PREFIX/share >$PREFIX/app.ini",
    );
    workspace
        .ok("build --engine docker --output dist")
        .says(&["app.ini names a path of the image, /opt/project/share"]);
    assert_eq!(workspace.sh("find dist -name 'libfront*' -o -name 'libback*' -o -name 'Front*'"), "");
    assert_has(&workspace.read("dist/lib/cmake/core/core-targets.cmake"), &["\"-lfront;"]);

    // What a bundled library loads goes with it, whatever the list says. A binary is named even if no text is.
    workspace.edit("images/app.toml", "system = ['libfront.*']", "bundle = ['libfront.so.1', 'lib[egnwz]*']");
    let program = "echo \"char *data = \\\"$PREFIX/data\\\"; int main() {}\" | gcc -xc - -o $PREFIX/bin/fixed";
    workspace.edit("images/app.toml", "echo $PREFIX/share >$PREFIX/app.ini", program);
    workspace
        .ok("build --engine docker --output listed")
        .says(&["bin/fixed names a path of the image, /opt/project/data"]);
}
