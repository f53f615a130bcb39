//! Any CUDA, compiler, CMake, Python and glibc can be asked for.

use crate::support::engine::turn;
use crate::support::{Workspace, archive, assert_has, channel, differing};

const IMAGE: &str = "images/app.toml";

#[test]
fn components_follow_the_images_cuda_and_share_its_home() {
    let workspace = Workspace::new("packages = { cuda = '12.8', cusolver = '*', nvtx = '*' }");
    assert_eq!(
        workspace.versions("default"),
        "cublas 12.8.1, cuda 12.8, cusolver 12.8.1, cusparse 12.8.1, nvjitlink 12.8.1, nvrtc 12.8.1"
    );
    let stages = workspace.stages("");
    assert_has(&stages["dev"], &["CUDA_HOME=\"/opt/envgen/view-cuda\"", "-cusolver-12.8.1\""]);
    assert_has(&stages["fetch-pkg-cuda"], &["cuda-nvcc-tools-12.8.1", "cuda-nvtx-dev-12.8.1"]);
    assert!(!stages["fetch-pkg-cuda"].contains("libgcc") && !stages.contains_key("tools-conda"));

    // One more is one more stage.
    let keys = workspace.keys("default");
    assert_eq!(differing(&keys, &workspace.edit(IMAGE, "nvtx", "npp").keys("default")), "npp");
    assert_has(&workspace.edit(IMAGE, "'12.8'", "'12.4'").versions("default"), &["npp 12.4.1, nvjitlink 12.4.1"]);
    assert_has(&workspace.image("packages.cufft = '12.9'").versions("default"), &["cuda 12.9.1"]);
    workspace.image("packages = { cuda = '12.8', cufft = '12.9' }");
    workspace.fails("lock", 1).says(&[
        "cufft 12.9.1 does not support CUDA 12.8",
        "asks for cuda 12.8",
        "asks for cufft 12.9",
    ]);
}

#[test]
fn what_the_index_gains_needs_no_new_envgen() {
    let workspace = Workspace::new("packages = { cuda = '*', cudnn = '*' }");
    let before = workspace.versions("default");
    workspace.channel(
        "libcudnn-dev 9.30.0.1; cuda-version 13.*\ncuda-version 14.1\ncuda-nvcc-impl 14.1.1; cuda-version 14.1.*\n\
         cuda-driver-dev_SUBDIR 14.1.1; cuda-version 14.1.*",
    );
    assert_eq!(workspace.versions("default"), before);
    assert_has(&workspace.ok("update cudnn").stdout, &["cudnn 9.12.0.46 -> 9.30.0.1"]);

    workspace.image("packages.cuda = '14.1'");
    workspace.ok("lock").says(&["app.toml:1: envgen has no rules for CUDA 14.1", "goes without cuda-cuobjdump"]);
    assert_eq!(workspace.versions("default"), "cuda 14.1");
    workspace.image("packages.cuda = '12.8.1'").fails("lock", 1).says(&["write cuda = \"12.8\""]);
    workspace.image("packages.cuda = '14.2'").fails("lock", 1).says(&["12.8", "14.1"]);
}

/// The real channel's files for these cannot be had everywhere.
#[test]
fn on_a_mock_channel_cuda_locks_for_arm64_and_tensorrt_has_headers() {
    let workspace = Workspace::new("platforms = ['linux/arm64']\npackages = { cuda = '12.8', cublas = '*' }");
    let stages = workspace.stages("--platform linux/arm64");
    assert_has(&stages["fetch-pkg-cuda"], &["conda-forge:linux-aarch64/cuda-driver-dev_linux-aarch64-12.8.1"]);

    workspace.image("packages = { cuda = '12.8', tensorrt = '10' }");
    assert_has(&workspace.versions("default"), &["tensorrt 10.9.0.34"]);
    workspace.channel(TENSORRT).ok("update tensorrt");
    assert_has(
        &workspace.stages("")["fetch-pkg-tensorrt"],
        &["libnvinfer-headers-10.14.1.48", "libnvinfer-10.14.1.48"],
    );
}

const TENSORRT: &str = "libnvinfer 10.14.1.48\nlibnvinfer-headers 10.14.1.48\n\
                        libnvinfer-devel 10.14.1.48; libnvinfer; libnvinfer-headers; cuda-version 12.*\ncuda-version 12.7";

#[test]
#[ignore = "needs an engine"]
fn on_a_mock_channel_tensorrt_builds() {
    let _turn = turn("docker");
    let mut workspace =
        Workspace::real("packages.tensorrt = '10'\ntests.a.run = 'ls $TENSORRT_ROOT/include/NvInferRuntime.h'");
    workspace.env.insert("ENVGEN_MIRROR_CONDA_FORGE", format!("{}/conda-forge", workspace.server.url));
    let nvcc = "install -d $PREFIX/bin; ln -s /usr/bin/g++ $PREFIX/bin/nvcc";
    workspace.recipe(
        "cuda",
        &format!("exports.apt = ['g++']\n[versions.'12.7']\n[build]\nsystem = 'make'\nscript = '{nvcc}'"),
    );
    workspace.sh(
        "gcc -xc - -shared -Wl,-soname,libnvinfer.so.10 -o ../library <<<'int getInferLibVersion() { return 101401; }'",
    );
    let library = std::fs::read(workspace.path("../library")).unwrap();
    let files = [
        ("libnvinfer", "lib/libnvinfer.so.10", &library[..]),
        ("libnvinfer-headers", "include/NvInferRuntime.h", b"extern \"C\" int getInferLibVersion();\n"),
        ("libnvinfer-devel", "info/licenses/LICENSE", b"none"),
    ];
    channel::publish_with(&workspace.server, TENSORRT, &files);
    workspace.ok("lock");
    workspace.ok("test --engine docker");
}

#[test]
fn a_compiler_is_held_to_nvccs_rules() {
    let workspace = Workspace::new("");
    for (image, code, said) in [
        ("toolchain.compiler = 'gcc 14'", 1, &["cuda 12.4.1 does not support GCC 14", "app.toml:2"][..]),
        ("toolchain.compiler = 'clang 19'", 1, &["cuda 12.4.1 does not support Clang 19", "Clang <18"]),
        ("toolchain.compiler = 'gcc 13'\ngpu.gcc = '12'", 2, &["two versions of GCC"]),
        ("toolchain.compiler = 'icc 2021'", 2, &["\"gcc 13\" or \"clang 19\""]),
        ("toolchain.compiler = 'gcc'", 2, &["with a version"]),
        ("python.version = '>=3.10'", 2, &["not one release of Python"]),
        ("python.version = '2.7'", 2, &["3.8 or later"]),
        ("toolchain.glibc = '2.39'", 2, &["would not run on the base", "glibc 2.36"]),
    ] {
        workspace.image(&format!("packages.cuda = '12.4'\n{image}")).fails("lock", code).says(said);
    }
    assert_eq!(
        workspace.image("packages.cuda = '12'\ntoolchain.compiler = 'GCC-14'").versions("default"),
        "cuda 12.9.1"
    );
    let stages = workspace.stages("");
    assert_has(&stages["dev"], &["-ccbin=g++-14 "]);
    assert!(!workspace.read("lockfiles/app.lock").contains("g++-14_"));
    assert_has(&workspace.edit(IMAGE, "GCC-14", "clang 19").stages("")["dev"], &["-ccbin=clang++ ", "CXX=\"clang++\""]);
}

#[test]
fn the_compiler_goes_by_its_usual_names() {
    for name in ["gcc", "compiler"] {
        let workspace = Workspace::new("toolchain.compiler = 'gcc 13'");
        workspace.ok("lock");
        assert_has(&workspace.ok(&format!("why {name}")).stdout, &["gxx_impl_linux-64 13.4.0", "app.toml:1"]);
        workspace.channel("gxx_impl_SUBDIR 13.5.0");
        assert_has(&workspace.ok(&format!("update {name}")).stdout, &["gxx_impl_linux-64 13.4.0 -> 13.5.0"]);
    }
}

#[test]
fn toolchains_are_matrix_axes_and_reach_only_the_stages_that_use_them() {
    let workspace = Workspace::new(
        "packages = { made = '*', configured = '*', data = '*' }
        [matrix.cc]\nsystem = {}\ngcc13.toolchain.compiler = 'gcc 13'
        [matrix.tools]\nplain = {}\nnew = { toolchain.cmake = '3.31', python.version = '3.12' }",
    );
    workspace
        .recipe("made", "[build]\nsystem = 'make'")
        .recipe("configured", "[build]\nsystem = 'cmake'")
        .recipe("data", "");
    let plain = workspace.keys("system-plain");
    assert_eq!(differing(&plain, &workspace.keys("gcc13-plain")), "configured made");
    assert_eq!(differing(&plain, &workspace.keys("system-new")), "configured");
    assert_has(&workspace.ok("table").stdout, &["conda.cmake", "3.31.8", "3.12.5", "13.4.0"]);
    assert_has(&workspace.stages("-V system-new")["dev"], &["lib/python3.12/site-packages"]);
    assert!(!workspace.read("lockfiles/app.lock").contains("python3-dev"));
}

#[test]
fn an_older_glibc_gets_its_sysroot_and_names_what_would_break_it() {
    let workspace = Workspace::new(
        "toolchain.glibc = '2.31'\napt.run = ['old', 'recent']\nproject = { path = '.', build.system = 'make' }",
    );
    let debs = "old 1; Depends: libc6 (>= 2.14)\nrecent 1; Depends: libc6 (>= 2.34)";
    workspace.publish("bookworm", &archive::with_tools(debs).replace("libc6 1\n", "libc6 2.36\n"));
    workspace.ok("lock").says(&["compiles for glibc 2.31", "needs a newer one: recent (2.34);"]);
    assert_has(&workspace.stages("")["steps-ship"], &["_system=(\n  'libstdc++.so.*'"]);
    assert_has(&workspace.conda("compiler"), &["gxx_impl_linux-64 12.4.0", "sysroot_linux-64 2.28"]);

    for (glibc, sysroot) in [("2.17", "sysroot_linux-64 2.17"), ("2.28", "sysroot_linux-64 2.28")] {
        assert_has(&workspace.image(&format!("toolchain.glibc = '{glibc}'")).conda("compiler"), &[sysroot]);
    }

    workspace.image("toolchain.glibc = '2.17'\npackages.tensorrt = '=10.16.1.11'");
    workspace.fails("lock", 1).says(&["tensorrt 10.16.1.11 does not support glibc 2.17"]);
    // CUDA 12 cannot read trixie's own headers.
    workspace.image("toolchain.glibc = '2.28'\npackages.cuda = '12.8'").edit(IMAGE, "bookworm", "trixie").ok("lock");
}

#[test]
fn cards_and_spellings_reach_cmake_and_pytorch() {
    let workspace =
        Workspace::new("gpu.architectures = ['L40S', 'B200', '8.6', '9.0+PTX', 'a10g', 'GeForce RTX-5090', 'Rubin']");
    workspace.fails("lock", 2).says(&["`Rubin` is not a GPU architecture", "[cards] in envgen.toml"]);
    workspace.write("envgen.toml", "cards.rubin = '13.0-real'");
    assert_has(
        &workspace.stages("")["dev"],
        &[
            "CUDAARCHS=\"86;89;90;100;120;130-real\"",
            "GPU_ARCHITECTURES=\"86 89 90 100 120 130\"",
            "TORCH_CUDA_ARCH_LIST=\"8.6;8.9;9.0+PTX;10.0;12.0;13.0\"",
        ],
    );
    workspace.image("packages.cuda = '12.4'\ngpu.architectures = ['B200']");
    workspace.fails("lock", 1).says(&["does not support the B200 (sm_100)"]);
}

#[test]
fn a_card_may_be_named_as_nvidia_smi_lists_it() {
    let workspace = Workspace::new(
        "gpu.architectures = ['NVIDIA H100 80GB HBM3', 'Tesla V100-SXM2-16GB', 'NVIDIA RTX 4000 SFF Ada Generation',
            'NVIDIA RTX PRO 6000 Blackwell Server Edition', 'NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition',
            'GB200', 'Quadro P2200']",
    );
    assert_has(&workspace.stages("")["dev"], &["TORCH_CUDA_ARCH_LIST=\"6.1;7.0;8.9;9.0;10.0;12.0\""]);
}

#[test]
fn a_card_takes_the_endings_of_an_architecture() {
    let workspace = Workspace::new("gpu.architectures = ['T4-real', 'A100 PCIe+PTX', 'L4 + ptx', 'H100-virtual']");
    assert_has(
        &workspace.stages("")["dev"],
        &["CUDAARCHS=\"75-real;80;89;90-virtual\"", "TORCH_CUDA_ARCH_LIST=\"7.5;8.0+PTX;8.9+PTX;9.0+PTX\""],
    );
}

#[test]
fn ptx_alone_needs_a_driver_of_its_own_cuda() {
    let workspace = Workspace::new("packages.cuda = '12.8'\ngpu = { architectures = ['90-virtual'], driver = '535' }");
    workspace.fails("lock", 1).says(&["driver 535 cannot compile the PTX of CUDA 12.8", "it is of CUDA 12.2"]);
    workspace.edit(IMAGE, "535", "570").ok("lock");
    workspace.edit(IMAGE, "570", "535").edit(IMAGE, "90-virtual", "9.0+PTX").ok("lock");
}

#[test]
fn a_bare_openblas_has_lapack_as_a_binary_or_compiled() {
    let workspace = Workspace::new("packages.openblas = '*'");
    assert_eq!(workspace.channel("openblas 0.3.34").versions("default"), "openblas 0.3.34");
    assert_eq!(
        workspace.edit(IMAGE, "packages", "options.static = true\npackages").versions("default"),
        "openblas 0.3.29"
    );
}

#[test]
#[ignore = "needs an engine"]
fn real_compilers_mix_with_debians_libraries_and_keep_their_glibc() {
    let _turn = turn("docker");
    let workspace = Workspace::of_fixture("toolchains");
    for variant in ["gcc", "gcc-old", "clang", "clang-old"] {
        workspace.ok(&format!("test --engine docker -V {variant}"));
        workspace.ok(&format!("audit --engine docker -V {variant}"));
    }
}
