//! `verify`, on recipes that give their builder away.

use std::process::Stdio;

use serde_json::Value;

use crate::support::engine::{is_running, nonce, on_each_engine, turn, wait_until};
use crate::support::{Workspace, assert_has};
use crate::wheels;

on_each_engine!(a_cmake_project_is_reproducible);

fn a_cmake_project_is_reproducible(engine: &str) {
    let workspace = Workspace::real("project = { path = '.', build.system = 'cmake' }\ntests.unit.run = 'ctest'");
    let project = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\ninclude(CTest)\nadd_executable(app main.c)\nadd_test(runs app)\ninstall(TARGETS app)";
    workspace.write("CMakeLists.txt", project).write("main.c", "int main() { return !*__DATE__; }");
    workspace.write("CHANGES", workspace.tool("date", &["--utc", "+%F"]).stdout).ok("lock");
    let report = workspace.ok(&format!("verify --engine {engine} --json")).says(&["Reproducible with"]).json();
    let images = report["images"].as_array().unwrap();
    assert_eq!(
        images.iter().map(|pair| pair["stage"].as_str().unwrap()).collect::<Vec<_>>(),
        ["dev", "test", "runtime"]
    );
    // In one go and from the cache, it is the same again.
    assert_eq!(
        workspace.ok(&format!("build --engine {engine} --target runtime --json")).json()["digest"],
        images[2]["first"]
    );
}

#[test]
#[ignore = "needs an engine"]
fn the_debs_that_teams_add_install_to_the_same_bytes() {
    let _turn = turn("docker");
    let workspace = Workspace::real(
        "apt.build = [
            'default-jre-headless', 'fontconfig', 'fonts-dejavu-core', 'gfortran', 'libopenmpi-dev', 'locales', 'openssh-server',
            'python3-dev', 'python3-numpy', 'ssl-cert',
        ]
        tests.java.run = 'keytool -list -cacerts -storepass changeit | grep -c \"Jan 1, 1980, trustedCertEntry\"'
        tests.keys.run = 'mkdir -p /run/sshd; /usr/sbin/sshd -t; test -s /etc/ssl/private/ssl-cert-snakeoil.key'",
    );
    workspace.ok("lock");
    assert_has(&workspace.ok("verify --engine docker").stdout, &["Reproducible with"]);
}

#[test]
#[ignore = "needs an engine"]
fn each_leak_is_named_with_its_file() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.leaky = '*'");
    let script = "cd $PREFIX; date +%F >day; echo \"built with -j$JOBS\" >jobs; uname -a >machine; echo $SRANDOM >random; \
                  touch clean \"extra-$JOBS\"";
    workspace.recipe("leaky", &format!("[build]\nscript = '{script}'")).ok("lock");
    workspace.fails("verify --package leeky", 2).says(&["did you mean `leaky`?"]);

    let output = workspace.run("verify --package leaky --jobs 1 --engine docker --json");
    let report = output.json();
    let summary = |list: &str| {
        let name = |item: &Value| {
            assert_eq!((&item["package"], &item["layer"]), (&"leaky".into(), &1.into()));
            format!(
                "{}{}",
                item["file"].as_str().unwrap().rsplit('/').next().unwrap(),
                item["kind"].as_str().map(|kind| format!(":{kind}")).unwrap_or_default()
            )
        };
        report[list].as_array().unwrap().iter().map(name).collect::<Vec<_>>()
    };
    assert_eq!(output.code, Some(1));
    assert_eq!(summary("differences"), ["extra-1", "extra-2", "jobs", "random"]);
    assert_eq!(summary("traces"), ["day:date", "machine:kernel", "machine:host-name"]);
    assert_has(
        &output.stderr,
        &[
            "differs: pkg-leaky, layer 1, package leaky: /opt/envgen/",
            "first:  built with -j1",
            "second: built with -j2",
        ],
    );
}

#[test]
#[ignore = "needs an engine"]
fn today_is_a_trace_in_the_projects_wheel_and_none_in_a_pinned_one() {
    let _turn = turn("docker");
    let workspace = Workspace::real(
        "python.files = 'requirements.txt'
        runtime.python = true
        project = { path = 'app', build.script = 'date >built.py', install = 'pip wheel --no-deps -w $PREFIX/wheels .' }",
    );
    let today = workspace.tool("date", &["--utc", "+%Y%m%d"]).stdout;
    let index = wheels::publish(&workspace, "simple", &format!("nightly-1.dev{}-py3-none-any", today.trim()));
    workspace.write("requirements.txt", format!("--extra-index-url {index}\nnightly\nsetuptools>=70.1"));
    let setup = "import setuptools\nsetuptools.setup(name='app', py_modules=['built'], install_requires=['nightly'])";
    workspace.write("app/setup.py", setup).ok("lock");
    assert_has(&workspace.inside("runtime", "pip list"), &[today.trim()]);

    let report = workspace.run("verify --engine docker --json").json();
    let files = report["traces"].as_array().unwrap().iter().filter_map(|trace| trace["file"].as_str());
    let installed = Vec::from_iter(files.filter(|file| file.starts_with("/opt/python/")));
    assert!(!installed.is_empty() && installed.iter().all(|file| file.ends_with("/built.py")), "{report}");
}

#[test]
#[ignore = "needs an engine"]
fn another_build_on_the_engine_hides_no_difference() {
    let _turn = turn("docker");
    let (workspace, word) = (Workspace::real("packages = { leaky = '*', slow = '*' }"), nonce());
    workspace.recipe("leaky", "[build]\nscript = 'echo $SRANDOM >$PREFIX/random'");
    workspace.recipe("slow", &format!("[build]\nscript = '(exec -a {word} sleep 900)'")).ok("lock");
    let mut other = workspace.command("build --no-cache --engine docker").stderr(Stdio::null()).spawn().unwrap();
    wait_until("it sleeps", || is_running(&word));

    workspace.image("packages.leaky = '*'").ok("lock");
    let output = workspace.run("verify --engine docker");
    workspace.sh(&format!("kill {}", other.id()));
    other.wait().unwrap();
    assert_eq!(output.code, Some(1), "{}", output.stderr);
    assert_has(&output.stderr, &["package leaky", "/random"]);
}
