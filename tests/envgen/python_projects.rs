//! `system = "python"`: what is pinned for such a project, and the wheel that comes of it.

use crate::support::engine::turn;
use crate::support::{Workspace, assert_has};
use crate::wheels::{pinned, publish, workspace};

const PROJECT: &str = "project = { path = 'src', build.system = 'python' }";

fn names(workspace: &Workspace) -> String {
    let locations = pinned(workspace, "default", "amd64");
    Vec::from_iter(locations.split(' ').map(|location| location.split([':', '/']).nth(1).unwrap())).join(" ")
}

#[test]
#[ignore = "needs uv"]
fn the_projects_own_files_say_what_is_pinned() {
    let workspace = workspace();
    let wheels =
        ["backend-1", "dep-1", "extra-1", "grouped-1", "setuptools-75"].map(|wheel| format!("{wheel}-py3-none-any"));
    publish(&workspace, "simple", &wheels.join("\n"));
    workspace.image(PROJECT).write("src/a", "").fails("lock", 2).says(&["neither pyproject.toml nor setup.py"]);

    workspace.write("src/setup.py", "setup(install_requires=['dep'] + computed())");
    workspace.ok("lock").says(&["src/setup.py:1: only running this would tell what it requires"]);
    assert_eq!(names(&workspace), "dep setuptools");

    workspace.write(
        "src/pyproject.toml",
        "build-system = { requires = ['backend'], build-backend = 'backend' }\ndependency-groups.test = ['grouped']\n\
         [project]\nname = 'a'\ndependencies = ['dep', 'own-lib']\noptional-dependencies.more = ['extra']\nrequires-python = '>=3.9'",
    );
    workspace
        .recipe("own-lib", "python.run = []")
        .image(&format!("packages.own-lib = '*'\n{PROJECT}"))
        .fails("lock --check", 1);
    assert_eq!(names(&workspace), "backend dep");
    workspace.edit("images/app.toml", "project =", "python = { extras = ['More'], groups = ['test'] }\nproject =");
    assert_eq!(names(&workspace), "backend dep extra grouped");

    workspace
        .edit("images/app.toml", "'More'", "'mores'")
        .fails("lock", 2)
        .says(&["no extra `mores`", "did you mean `more`?"]);
    workspace.image("packages.own-lib = '*'\npython = { files = 'src/pyproject.toml', groups = ['test'] }");
    assert_eq!(names(&workspace), "dep grouped");
    workspace.edit("src/pyproject.toml", "'dep'", "'dep @ https://example.org/dep.whl'");
    workspace.fails("lock", 2).says(&["only a project of an index can be pinned", "src/pyproject.toml:5"]);
    workspace
        .edit("src/pyproject.toml", ">=3.9", ">=3.12")
        .fails("lock", 1)
        .says(&["needs Python >=3.12, and `default` has 3.11"]);
}

#[test]
#[ignore = "needs uv"]
fn a_pytorch_for_another_cuda_is_refused() {
    let workspace = workspace();
    let wheels = "setuptools-75-py3-none-any\nnvidia_cudnn_cu12-9-py3-none-any\nnvidia_cudnn_cu13-9-py3-none-any
        torch-2.8-py3-none-any | nvidia-cudnn-cu12\ntorch-2.15-py3-none-any | nvidia-cudnn-cu13";
    publish(&workspace, "simple", wheels);
    workspace
        .image(&format!("packages.cuda = '12.8'\n{PROJECT}"))
        .write("src/pyproject.toml", "build-system.requires = ['torch']");
    workspace
        .fails("lock", 1)
        .says(&["torch 2.15 is for CUDA 13, so its extensions cannot be compiled with CUDA 12.8"]);
    workspace.edit("images/app.toml", "project =", "python.requirements = ['torch<2.9']\nproject =").ok("lock");
}

const MODULE: &str = r#"#include <Python.h>
#include <dlfcn.h>
#include <string>
extern "C" int linked(), machines();
static PyObject *values(PyObject *, PyObject *) {
  auto loaded = (int (*)())dlsym(dlopen("libloaded.so", RTLD_NOW), "loaded");
  return PyUnicode_FromString((std::to_string(linked()) + std::to_string(machines()) + std::to_string(loaded())).c_str());
}
static PyMethodDef methods[] = {{"values", values, METH_NOARGS}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "core", nullptr, 0, methods};
PyMODINIT_FUNC PyInit_core() { return PyModule_Create(&module); }"#;

const LIBRARIES: &str = r#"runtime.keep = ["lib/libloaded.so"]
[build]
system = "make"
script = '''
mkdir $PREFIX/lib
for library in linked:1 machines:2 loaded:3; do
  name=${library%:*}
  echo "int $name() { return ${library#*:}; }" | gcc -shared -xc - -o $PREFIX/lib/lib$name.so -Wl,-soname,lib$name.so
done
'''"#;

/// A package that links one library, leaves one to the machine and loads one. It imports a wheel, and a recipe's module.
fn real_project(image: &str, files: &[(&str, &str)]) -> Workspace {
    let workspace = Workspace::real(&format!(
        r#"{image}
        packages = {{ libs = "*", helper = "*" }}
        runtime = {{ python = true, entrypoint = ["python", "-m", "app"] }}
        tests.unit.run = "python -m app | grep -x 123"
        [project]
        path = "src"
        build.system = "python"
        artifacts = {{ system = ["libmachines.so"], smoke = "python -m app | grep -x 123" }}"#
    ));
    workspace.recipe("libs", LIBRARIES);
    workspace.recipe("helper", "sources = [{ path = 'helper' }]\n[build]\nsystem = 'python'");
    workspace
        .write("helper/pyproject.toml", "project = { name = 'helper', version = '1' }")
        .write("helper/helper.py", "");
    workspace.write("src/core.cpp", MODULE).write("src/app/__init__.py", "");
    workspace.write("src/app/__main__.py", "import helper, six\nfrom app.core import values\nprint(values())");
    files.iter().for_each(|(path, text)| _ = workspace.write(&format!("src/{path}"), text));
    workspace.ok("lock");
    workspace
}

/// Returns the name of its wheel.
fn is_tested_and_shipped(workspace: &Workspace) -> String {
    workspace.ok("test --engine docker");
    workspace.ok("build --engine docker --output dist");
    let listed =
        workspace.sh("python3 -m zipfile --list dist/wheels/*.whl | grep -o 'app.libs/lib[^ ]*' | sort | xargs");
    let is_renamed = |name: &str| name.starts_with("app.libs/liblinked-");
    assert!(matches!(listed.split_once(' '), Some((first, "app.libs/libloaded.so")) if is_renamed(first)), "{listed}");
    // What ships is what was tested.
    assert_eq!(
        workspace.sh("cat dist/wheels/*.whl | cksum"),
        workspace.inside("build", "cat /opt/project/wheels/* | cksum").trim()
    );
    assert_has(&workspace.ok("audit --engine docker").stdout, &["0 findings"]);

    let runtime = workspace.ok("build --engine docker --target runtime").stdout;
    let run = |flags: &str, args: &str| {
        workspace.sh(&format!("docker run --rm --network=none {flags} {} {args}", runtime.trim()))
    };
    assert_eq!(run("", ""), "123");
    assert_eq!(run("--entrypoint sh", "-c 'command -v gcc; pip freeze | cut -c -3 | xargs'"), "app hel six");
    workspace.sh("ls dist/wheels")
}

const METADATA: &str = "[project]\nname = 'app'\nversion = '1'\ndependencies = ['helper', 'six']";

const SETUP: &str = "from setuptools import Extension, setup
setup(packages=['app'], ext_modules=[Extension('app.core', ['core.cpp'], libraries=['linked', 'machines', 'dl'])])";

#[test]
#[ignore = "needs an engine"]
fn a_wheel_earns_its_tag_and_is_tested_as_installed() {
    let _turn = turn("docker");
    let workspace = real_project("", &[("pyproject.toml", METADATA), ("setup.py", SETUP)]);
    assert_eq!(is_tested_and_shipped(&workspace), "app-1-cp311-cp311-manylinux_2_34_x86_64.whl");

    workspace.edit("images/app.toml", "packages =", "glibc = '2.28'\npackages =");
    workspace
        .fails("test --engine docker", 1)
        .says(&["auditwheel cannot make app-1-cp311-cp311-linux_x86_64.whl a manylinux_2_28 wheel"]);
}

#[test]
#[ignore = "needs an engine"]
fn real_meson_python_makes_such_a_wheel_too() {
    let _turn = turn("docker");
    let meson = "project('app', 'cpp')\npython = import('python').find_installation(pure: false)
        python.extension_module('core', 'core.cpp', link_args: ['-llinked', '-lmachines'], install: true, subdir: 'app')
        python.install_sources('app/__init__.py', 'app/__main__.py', subdir: 'app')";
    let pyproject = format!("build-system = {{ requires = ['meson-python'], build-backend = 'mesonpy' }}\n{METADATA}");
    let workspace = real_project("", &[("pyproject.toml", &pyproject), ("meson.build", meson)]);
    assert_eq!(is_tested_and_shipped(&workspace), "app-1-cp311-cp311-manylinux_2_34_x86_64.whl");
}

#[test]
#[ignore = "needs an engine"]
fn real_setuptools_compiles_for_an_older_glibc_with_another_python() {
    let _turn = turn("docker");
    let image = "toolchain.glibc = '2.28'\npython.version = '3.12'";
    let workspace = real_project(image, &[("pyproject.toml", METADATA), ("setup.py", SETUP)]);
    assert_has(&is_tested_and_shipped(&workspace), &["app-1-cp312-cp312-", "manylinux_2_28_x86_64"]);
}
