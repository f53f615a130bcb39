//! Meson with CUDA, and what `test` says of a project's device code.

use crate::support::engine::turn;
use crate::support::{Workspace, assert_has};

const MESON: &str = "project('a', 'cpp')
sources = ['main.cpp']
if get_option('gpu')
  add_languages('cuda')
  sources += 'kernel.cu'
endif
test('runs', executable('a', sources, cuda_args: get_option('flags'), install: true))";

const OPTIONS: &str = "option('gpu', type: 'boolean', value: false)\noption('flags', type: 'array', value: [])";

#[test]
#[ignore = "needs an engine"]
fn real_kernels_are_compiled_for_the_images_cards_or_else_test_says_so() {
    let (_turn, workspace) = (turn("docker"), Workspace::real(""));
    workspace.write("src/meson.build", MESON).write("src/meson_options.txt", OPTIONS);
    workspace
        .write("src/main.cpp", "int main() {}")
        .write("src/kernel.cu", "__global__ void kernel(int *x) { *x = 1; }");
    workspace.ok("init -C src");
    workspace.ok("lock -C src");
    let test = || workspace.ok("test -C src --engine docker").says(&["1 passed"]);
    assert!(!test().stderr.contains("warning: "));
    assert!(workspace.ok("audit -C src --engine docker").stdout.contains("0 findings"));

    workspace.edit(
        "src/images/app.toml",
        "gpu = true\n",
        "gpu = true\nflags = \"['-gencode=arch=compute_60,code=sm_60']\"\n",
    );
    test().says(&[
        "the image is for sm_75, sm_80, sm_90, and the project has device code for sm_60, sm_75, sm_80, sm_90",
    ]);
    workspace.edit("src/images/app.toml", "gpu = true\n", "gpu = false\n");
    // The second time, nothing is built.
    for _ in 0..2 {
        test().says(&["the project has no device code"]);
    }
}

#[test]
#[ignore = "needs an engine"]
fn real_build_folders_are_the_same_each_time() {
    let image = "project = { path = 'src', build.system = 'meson' }\ntests.a.run = 'meson test --no-rebuild'";
    let (_turn, workspace) = (turn("docker"), Workspace::real(image));
    workspace.write("src/meson.build", MESON).write("src/meson_options.txt", OPTIONS);
    workspace.write("src/main.cpp", "int main() {}");
    workspace.edit("src/meson.build", "cuda_args: get_option('flags'), ", "").ok("lock");
    assert_has(&workspace.ok("verify --engine docker").stdout, &["Reproducible with"]);
}

#[test]
#[ignore = "needs an engine"]
fn real_configuring_writes_again_what_a_suite_has_changed() {
    let image = "project = { path = 'src', build.system = 'meson' }\ntests.a.run = 'echo more >>out'\ntests.b.run = 'cmp out /src/in'";
    let (_turn, workspace) = (turn("docker"), Workspace::real(image));
    workspace.write("src/meson.build", "project('app')\nconfigure_file(input: 'in', output: 'out', copy: true)");
    workspace.write("src/in", "text").ok("lock");
    workspace.ok("test --incremental --engine docker").says(&["2 passed"]);
}
