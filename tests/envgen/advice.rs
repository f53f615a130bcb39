//! A failure names the next step.

use std::fs;

use crate::support::archive::{gzip, tar};
use crate::support::engine::turn;
use crate::support::{Workspace, assert_has};

/// What envgen says after a stage has printed this and failed.
fn advice(stage: &str, log: &str) -> String {
    let workspace =
        Workspace::new("packages = { lib = '*', zlib = '*' }\nproject = { path = 'src', build.script = 'true' }");
    let lines: String = log.lines().map(|line| format!("#7 0.1 {line}\n")).collect();
    workspace.write("../log", format!("#7 [{stage} 1/1] RUN build\n{lines}#7 ERROR: exit code: 1\n"));
    let log = workspace.path("../log");
    let workspace = workspace.with_docker(&format!("cat {}; exit 1", log.display()));
    workspace.recipe("lib", "").recipe("zlib", "").write("src/a", "").ok("lock");
    workspace.fails("build", 1).stderr.split_once("= help: ").unwrap().1.to_owned()
}

#[test]
fn each_kind_of_missing_thing_has_its_line() {
    for (log, line) in [
        (
            "a.c:1:10: fatal error: png.h: No such file or directory",
            r#"png.h is missing: add "libpng-dev" to `build` under [apt]"#,
        ),
        ("a.cu:1:10: fatal error: 'cufftXt.h' file not found", r#"add `cufft = "*"` to [packages] in images/app.toml"#),
        ("/usr/bin/ld: cannot find -lnccl: No such file or directory", r#"`nccl = "*"`"#),
        ("make: protoc: No such file or directory", r#""libprotobuf-dev", "protobuf-compiler""#),
        ("/run/envgen/steps/script.sh: line 2: nvcc: command not found", r#"`cuda = "12.4"`"#),
        ("  ModuleNotFoundError: No module named 'torch'", r#"add "torch==2.8.*" to `requirements` under [python]"#),
        ("ERROR: No matching distribution found for scipy>=1", r#"add "scipy""#),
        (
            "meson.build:1:0: ERROR: Meson version is 1.0.1 but project requires >= 1.3",
            r#""meson>=1.3" to `dev` under [conda]"#,
        ),
        ("meson.build:3:0: ERROR: Dependency \"hwloc\" not found, tried pkgconfig", r#""libhwloc-dev""#),
        (
            "ld: warning: libcuda.so.1, needed by liba.so, not found (try using -rpath)",
            "`driver-stubs = true` under [project.build]",
        ),
        ("/usr/bin/ld: cannot find -lcuda: No such file or directory", "`driver-stubs = true`"),
        ("fatal error: strange/a.h: No such file or directory", "add what has it to [packages], [apt] or [conda]"),
        (
            "fatal: unable to access 'https://me:pw@example.org/a.git/': Could not resolve host: example.org",
            r#"`{ git = "https://*****@example.org/a.git", rev = "TAG", dest = "_deps/NAME" }` to `sources` under [project]"#,
        ),
    ] {
        assert_has(&advice("compiled", log), &[line, "the whole log is in "]);
    }
}

#[test]
fn what_cmake_can_do_without_is_not_blamed() {
    // As pip shows it.
    let log = "  -- Could NOT find MPI (missing: MPI_C_FOUND)\n  CMake Warning at CMakeLists.txt:3 (find_package):\n    \
               Could not find a package configuration file provided by \"Boost\"\n\n  -- Found Threads\n  \
               CMake Error at CMakeLists.txt:4 (find_package):\n    Could not find a package configuration file provided by\n    \"fmt\"";
    let said = advice("compiled", log);
    assert!(said.starts_with("fmt is missing") && !said.contains("MPI") && !said.contains("Boost"), "{said}");
}

#[test]
fn a_package_is_mended_in_its_recipe() {
    let said = advice("pkg-lib", "a.c:1:10: fatal error: zlib.h: No such file or directory");
    assert_has(
        &said,
        &[r#"add `zlib = "*"` to [dependencies] in recipes/lib/recipe.toml"#, "`envgen shell app --package lib`"],
    );
}

#[test]
#[ignore = "needs an engine"]
fn the_advice_for_real_cmake_works() {
    let _turn = turn("docker");
    let workspace = Workspace::real("");
    let url = workspace.server.put("/greet.tar.gz", gzip(&tar(&[("greet/CMakeLists.txt", b"message(hello)")])));
    let fetch =
        format!("include(FetchContent)\nFetchContent_Declare(greet URL {url})\nFetchContent_MakeAvailable(greet)");
    let library = "add_library(a a.c)\n";
    let project = |text: &str| {
        workspace.write("src/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.20)\nproject(a C)\n{text}"))
    };
    workspace
        .image("project = { path = 'src', build.system = 'cmake' }")
        .write("src/a.c", "#include <lz4frame.h>")
        .ok("lock");
    for (text, line) in [
        ("cmake_minimum_required(VERSION 3.30)", r#"add `cmake = ">=3.30"` to [toolchain]"#),
        (&format!("{library}target_link_libraries(a CUDA::cublas)"), r#"CUDA::cublas is missing: add `cublas = "*"`"#),
        ("find_package(CUDAToolkit REQUIRED)", r#"add `cuda = "12.4"`"#),
        ("find_package(PNG REQUIRED)", r#"add "libpng-dev""#),
        (library, r#"lz4frame.h is missing: add "liblz4-dev" to `build` under [apt]"#),
        (
            &fetch.replace(&url, "https://example.org/greet.tar.gz"),
            r#"{ urls = ["https://example.org/greet.tar.gz"], dest = "_deps/greet" }"#,
        ),
    ] {
        let failure = project(text).fails("build --engine docker", 1).stderr;
        assert_has(failure.split_once("= help: ").unwrap().1, &[line]);
    }

    // `init` pins it beforehand, and the build then needs no network.
    project(&fetch).ok("init -C src");
    workspace.ok("lock -C src");
    workspace.ok("test -C src --engine docker --verbose --no-registry").says(&["1 passed"]);
}

#[test]
fn a_shell_leaves_the_failed_builds_log() {
    let workspace = Workspace::new("packages.lib = '*'").with_docker("echo \"$@\" | grep -o 'target=[a-z-]*'; exit 1");
    workspace.recipe("lib", "").ok("lock");
    let log =
        |args: &str| workspace.fails(args, 1).stderr.split_once("the whole log is in ").unwrap().1.trim().to_owned();
    let (of_build, of_shell) = (log("build"), log("shell --package lib"));
    assert_has(&fs::read_to_string(of_build).unwrap(), &["target=dev"]);
    assert_has(&fs::read_to_string(of_shell).unwrap(), &["target=shell-lib"]);
}
