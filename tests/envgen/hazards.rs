//! The ways in which native libraries are known to go wrong, on the real libraries.

use crate::support::engine::turn;
use crate::support::{Workspace, repository};

#[test]
#[ignore = "needs an engine"]
fn a_driver_call_links_without_a_driver_and_nvcc_is_deterministic() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = '*'\ngpu.architectures = ['T4']");
    let script = r#"printf '#include <cuda.h>\nstatic __global__ void k() {}\nint main() { k<<<1, 1>>>(); cuInit(0); }\n' >a.cu
        echo 'static __global__ void k() {} static int started = (k<<<1, 1>>>(), 1);' >private.cu
        for flags in '-c private.cu' '-dc private.cu' a.cu '-rdc=true a.cu private.cu' '-g -G a.cu private.cu'; do
          for copy in 1 2; do nvcc $LDFLAGS -arch=sm_75 --threads $copy $flags -lcuda -o out; mv out $copy; done
          cmp 1 2
        done
        mkdir $PREFIX/lib
        echo '__device__ int f() { return 1; }' >f.cu
        echo '__device__ int f(); __global__ void k() { f(); } int main() {}' >user.cu
        nvcc -arch=sm_75 -rdc=true -lib f.cu -o $PREFIX/lib/libf.a
        nvcc -arch=sm_75 -rdc=true user.cu -lf
        nvcc -arch=sm_75 a.cu -o $PREFIX/program -lcuda"#;
    let recipe = format!(
        "uses-gpu = true\ndependencies.cuda = '12.4'\n[build]\nsystem = 'make'\ndriver-stubs = true\nscript = '''{script}'''"
    );
    workspace.recipe("lib", &recipe).ok("lock");
    let script = "readelf -d /opt/envgen/*-lib-1/program | grep -E 'libcuda|stubs'; env | grep -c stubs || find / -xdev -name 'libcuda.so.*'";
    assert_eq!(workspace.inside("dev", script).split_whitespace().skip(4).collect::<Vec<_>>(), ["[libcuda.so.1]", "0"]);
}

/// libstdc++ allocates the string's buffer, and the library frees it.
#[test]
#[ignore = "needs an engine"]
fn a_library_that_links_jemalloc_runs_under_python() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.jemalloc = '5.3'\napt.dev = ['python3']");
    workspace.ok("lock");
    let script = r#"cd /tmp; cat >a.cpp <<'END'
#include <sstream>
extern "C" int length() { std::ostringstream text; for (int i = 0; i < 1000; i++) text << i; return text.str().size(); }
END
        g++ -O2 -shared -fPIC a.cpp -Wl,--no-as-needed -ljemalloc -o a.so
        python3 -c 'import ctypes; print(ctypes.CDLL("./a.so").length())'"#;
    assert_eq!(workspace.inside("dev", script), "2890\n");
}

/// Debian 11 has CMake 3.18.
#[test]
#[ignore = "needs an engine"]
fn an_old_cmake_compiles_for_the_images_cards() {
    let _turn = turn("docker");
    let workspace = Workspace::real(
        "packages.cuda = '12.4'\ngpu.architectures = ['75', '90']\nproject = { path = 'src', build.script = 'cmake .; make' }",
    );
    workspace.edit("images/app.toml", "bookworm", "bullseye").write("src/a.cu", "__global__ void k() {}");
    workspace.write("src/CMakeLists.txt", "cmake_minimum_required(VERSION 3.10)\nproject(a CUDA)\nadd_library(a a.cu)");
    workspace.ok("lock");
    let script = "cmake --version | grep -o 3.18; cuobjdump --list-elf liba.a | grep -o 'sm_[0-9]*'";
    assert_eq!(workspace.inside("build", script), "3.18\nsm_75\nsm_90\n");
}

/// Ubuntu 20.04 has CMake 3.16, which knows no architectures at all. This is that version, in the same place.
#[test]
#[ignore = "needs an engine"]
fn an_even_older_cmake_does_too() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = '*'\ngpu.architectures = ['75', '90']");
    let recipe = r#"uses-gpu = true
        dependencies.cuda = '12.4'
        [[sources]]
        urls = ['pypi:cmake/cmake-3.16.3.post1-py3-none-manylinux1_x86_64.whl']
        sha256 = '650488d298b474b9b1e3ee37242ede681aeecec4cfceca91ab787935cc09b443'
        [build]
        system = 'make'
        script = '''
        cp -r cmake/data/* /usr; bash /run/envgen/scripts/toolchain.sh; rm -r /usr/local/libexec
        printf 'cmake_minimum_required(VERSION 3.10)\nproject(a CUDA)\nadd_library(a a.cu)' >CMakeLists.txt
        echo '__global__ void k() {}' >a.cu
        cmake .; make; cuobjdump --list-elf liba.a | grep -o 'sm_[0-9]*' >$PREFIX/cards'''"#;
    workspace.recipe("lib", recipe).ok("lock");
    assert_eq!(workspace.inside("pkg-lib", "cat /opt/envgen/*-lib-1/cards"), "sm_75\nsm_90\n");
}

#[test]
#[ignore = "needs an engine"]
fn conda_forges_compiler_finds_packages_with_its_own_linker() {
    let _turn = turn("docker");
    Workspace::of_fixture("conda-gcc").ok("test --engine docker").says(&["1 passed"]);
}

/// jemalloc uses autoconf alone, and writes its headers' templates by hand.
#[test]
#[ignore = "needs an engine"]
fn a_patch_to_jemallocs_configure_ac_counts() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.jemalloc = { version = '5.3', patches = ['stop.patch'] }");
    let patch = "--- a/configure.ac\n+++ b/configure.ac\n@@ -5 +5,2 @@\n AC_CONFIG_AUX_DIR([build-aux])\n+AC_MSG_ERROR([patched in])\n";
    workspace.write("stop.patch", patch).ok("lock");
    workspace.fails("build --engine docker --target pkg-jemalloc", 1).says(&["configure: error: patched in"]);
}

/// Its recipe's check loads a plugin that links it.
#[test]
#[ignore = "needs an engine"]
fn jemalloc_can_be_loaded_with_dlopen() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.jemalloc = '5.3'");
    workspace.ok("lock");
    let script =
        "cd /tmp; echo 'int main(int c, char **v) { return !dlopen(v[1], RTLD_NOW); }' | gcc -xc -include dlfcn.h -
                  ./a.out /opt/envgen/*-jemalloc-*/lib/libjemalloc.so.2; echo loaded";
    assert_eq!(workspace.inside("pkg-jemalloc", script), "loaded\n");
}

/// Its recipe fails if it tries to download, and its check encodes and decodes a JPEG.
#[test]
#[ignore = "needs an engine"]
fn opencv_takes_nothing_that_happens_to_be_installed() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages = { opencv = '3.4', libjpeg-turbo = '2.1.5' }");
    workspace.sh(&format!("mkdir recipes; cp -r '{}' recipes", repository().join("recipes/opencv").display()));
    workspace.edit(
        "recipes/opencv/recipe.toml",
        "\nbuild = [",
        "\nbuild = ['libjpeg-dev', 'python3-dev', 'libavutil-dev', ",
    );
    workspace
        .edit(
            "recipes/opencv/recipe.toml",
            "[dependencies]\n",
            "[dependencies]\ncuda = { version = '12.4', kind = 'build' }\n",
        )
        .ok("lock");
    let script = "cd /opt/envgen/*-opencv-*/lib; readelf -d *.so | grep NEEDED | grep -oE 'lib(jpeg|cuda|python|av)[^]]*' | sort -u; find . -name 'cv2*'";
    assert_eq!(workspace.inside("pkg-opencv", script), "libjpeg.so.8\n");
}

#[test]
#[ignore = "needs an engine"]
fn archives_and_files_for_other_machines_are_left_as_they_are() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = '*'");
    // 21 in the header's machine field is 64-bit PowerPC.
    let script = r#"mkdir $PREFIX/lib; cd $PREFIX/lib
        echo 'int f() { return 0; }' | gcc -xc -c -fPIC - -o f.o; ar rcs libf.a f.o; gcc -shared f.o -o libppc.so
        printf '\25' | dd of=libppc.so bs=1 seek=18 conv=notrunc; sha256sum lib* >sums"#;
    workspace.recipe("lib", &format!("[build]\nsystem = 'make'\nscript = '''{script}'''")).ok("lock");
    let script = "cd /opt/envgen/*/lib; sha256sum -c sums; echo 'int f(); int main() { return f(); }' | gcc -xc - -lf -o /tmp/a; /tmp/a";
    assert_eq!(workspace.inside("dev", script), "libf.a: OK\nlibppc.so: OK\n");
}

#[test]
#[ignore = "needs an engine"]
fn a_failure_in_the_middle_of_a_script_fails_the_stage() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = '*'");
    for step in ["false", "false | cat", "cat <<EOF\nEOF\nfalse"] {
        workspace.recipe("lib", &format!("[build]\nscript = '''{step}\ntrue'''")).ok("lock");
        workspace.fails("build --target pkg-lib --engine docker", 1).says(&["the package lib failed to build"]);
    }
}
