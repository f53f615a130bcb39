//! What `init` makes of projects as people write them.

use crate::support::archive::{gzip, tar};
use crate::support::{Output, Workspace, assert_has, repository, sha256};

/// What it says, and the image that it writes.
fn init(files: &[(&str, &str)]) -> (Output, toml::Value) {
    let workspace = Workspace::new("");
    files.iter().for_each(|(path, text)| _ = workspace.write(&format!("project/{path}"), text));
    let output = workspace.finish(workspace.command("init").current_dir(workspace.path("project"))).ok();
    (output, workspace.read("project/images/app.toml").parse::<toml::Table>().unwrap().into())
}

/// The image has each of these keys, with exactly this value.
#[track_caller]
fn assert_keys(image: &toml::Value, expected: &str) {
    for (path, value) in expected.lines().filter_map(|line| line.trim().split_once(" = ")) {
        let found = path.split('.').try_fold(image, |table, key| table.get(key));
        assert_eq!(found, value.parse::<toml::Value>().ok().as_ref(), "{path}");
    }
}

#[test]
fn it_reads_the_cmake_files() {
    let workspace = Workspace::new("");
    workspace.write(
        "my project/CMakeLists.txt",
        "\u{feff}PROJECT(core LANGUAGES CXX CUDA)\r\nfind_package(\r\n  OpenCV 4 REQUIRED)\r\n# find_package(Boost)\r\nfind_package(Threads)\r\n\
         find_package(Strange)\r\nfind_library(BLAS NAMES openblas)\r\nfind_package(${OTHER})\r\nadd_subdirectory(tests)",
    );
    workspace.write(
        "my project/tests/CMakeLists.txt",
        "include(CTest)\noption(X \"\" OFF)\nif(X)\nfind_package(MPI REQUIRED)\nendif()\nfind_package(JPEG)\nadd_test(a b)",
    );
    workspace
        .write("my project/out \"1\"/CMakeCache.txt", "")
        .write("my project/third_party/CMakeLists.txt", "find_package(Boost)");
    let init = || workspace.finish(workspace.command("init").current_dir(workspace.path("my project")));
    init().ok().says(&["Wrote images/app.toml"]);
    insta::assert_snapshot!(workspace.read("my project/images/app.toml"));
    init().fails(1).says(&["is there already"]);
}

#[test]
fn it_starts_a_recipe_that_locks() {
    let workspace = Workspace::new("packages.codec = '2'");
    let archive = gzip(&tar(&[("codec/configure.ac", b""), ("codec/docs/CMakeLists.txt", b"")]));
    let url = workspace.server.put("/codec-2.1.5.tar.gz", &archive);
    workspace.fails(&format!("init --recipe codec {url}.missing"), 1).says(&["404"]);
    workspace.ok(&format!("init --recipe codec {url}"));
    assert_has(&workspace.read("recipes/codec/recipe.toml"), &["system = \"autotools\"", &sha256(archive)]);
    assert_eq!(workspace.versions("default"), "codec 2.1.5");
}

#[test]
fn the_gpu_switch_is_found_by_what_it_does() {
    let kernels =
        ("accel/CMakeLists.txt", "enable_language(CUDA)\ntarget_link_libraries(a CUDA::cublasLt CUDA::cuda_driver)");
    for (top, defines) in [
        (
            "option(USE_GPU '' OFF)\noption(TURBO '' OFF)\nif(USE_GPU)\nfind_package(OpenCL REQUIRED)\nendif()\n\
             if(TURBO)\nadd_subdirectory(accel)\nendif()",
            "TURBO = true",
        ),
        (
            "set(BACKEND cpu CACHE STRING '')\nif(BACKEND STREQUAL \"green\")\nadd_subdirectory(accel)\nendif()",
            "BACKEND = 'green'",
        ),
        (
            "option(K_ACCEL '' OFF)\nfunction(backend name)\nstring(TOUPPER K_${name} id)\nif(${id})\n\
             add_subdirectory(${name})\nendif()\nendfunction()\nbackend(accel)",
            "K_ACCEL = true",
        ),
    ] {
        let (output, image) = init(&[("CMakeLists.txt", top), kernels]);
        output.says(&["turns its GPU code on"]);
        let expected = format!(
            "project.build.defines = {{ {defines}, CMAKE_CUDA_ARCHITECTURES = '{{{{gpu.architectures}}}}' }}
            project.build.driver-stubs = true
            packages = {{ cuda = '12.4', cublas = '*' }}
            apt.build = []"
        );
        assert_keys(&image, &expected);
    }
}

#[test]
fn a_switch_is_set_as_the_project_spells_it() {
    let options = "option('backend', type: 'combo', choices: ['cpu', 'cuda'])\noption('no_cuda', type: 'boolean')";
    let setup = |condition: &str| format!("import os\nif {condition}: pass\nsetup(name='a', ext_modules=[])");
    for (file, text, expected) in [
        (
            "CMakeLists.txt",
            "option(CPU_ONLY '' ON)\nif(NOT CPU_ONLY)\nenable_language(CUDA)\nendif()",
            "project.build.defines.CPU_ONLY = false",
        ),
        (
            "CMakeLists.txt",
            "project(a CUDA)\noption(WITH_GPU '' OFF)\nif(WITH_GPU)\nfile(GLOB more *.cu)\nadd_library(b ${more})\nendif()",
            "project.build.defines.WITH_GPU = true",
        ),
        (
            "meson.build",
            "if get_option('backend') == 'cuda'\nadd_languages('cuda')\nendif",
            "project.build.defines = { backend = 'cuda' }",
        ),
        (
            "meson.build",
            "if not get_option('no_cuda')\nadd_languages('cuda')\nendif",
            "project.build.defines = { no_cuda = false }",
        ),
        ("Makefile", "ifneq ($(USE_CUDA),no)\nO = a.o\nendif", "project.build.defines = { USE_CUDA = 'yes' }"),
        ("Makefile", "NO_CUDA = 1\nifndef NO_CUDA\nO = a.o\nendif", "project.build.defines = { NO_CUDA = '' }"),
        ("GNUmakefile", "-include gpu.mk", "project.build.defines = { GPU = 'ON' }"),
        ("setup.py", &setup("os.getenv('USE_CUDA', 'False') != 'False'"), "env = { USE_CUDA = 'True' }"),
        ("setup.py", &setup("os.getenv('A_NO_CUDA') or os.getenv('WITH_CUDA')"), "env = { WITH_CUDA = '1' }"),
    ] {
        let included = ("gpu.mk", "ifeq (ON,$(strip $(GPU)))\nendif");
        let (_, image) = init(&[(file, text), ("a.cu", ""), ("meson.options", options), included]);
        assert_keys(&image, &format!("{expected}\npackages = {{ cuda = '12.4' }}"));
    }
}

#[test]
fn it_says_what_would_go_wrong_without_a_word() {
    let fetch = |keys: &str| format!("FetchContent_Declare(b {keys})\nFetchContent_MakeAvailable(b)");
    let asks = "import torch\nif torch.cuda.is_available(): pass\nsetup(name='a', ext_modules=[])";
    for (file, text, warning) in [
        ("CMakeLists.txt", "project(a)", "no setting was found that makes it use CUDA"),
        ("meson.build", "project('a', 'c')", "no setting was found that makes it use CUDA"),
        ("setup.py", asks, "setup.py asks cuda.is_available()"),
        ("Makefile", "a:\n\tnvcc -arch=sm_35 a.cu", "names GPU architectures of its own"),
        (
            "CMakeLists.txt",
            "project(a CUDA)\nset(CMAKE_CUDA_ARCHITECTURES 60 CACHE STRING '' FORCE)",
            "CMakeLists.txt:2 names GPU architectures of its own",
        ),
        ("CMakeLists.txt", &fetch("URL https://example.org/b.zip PATCH_COMMAND true"), "CMakeLists.txt:1 patches b"),
        ("CMakeLists.txt", &fetch("URL https://example.org/b.h DOWNLOAD_NO_EXTRACT ON"), "add it to `sources`"),
        ("CMakeLists.txt", "FetchContent_Populate(b URL https://example.org/b.zip)", "a build has no network"),
    ] {
        let (output, image) = init(&[(file, text), ("a.cu", "")]);
        output.says(&[warning]);
        assert!(image["packages"].get("cuda").is_some(), "{text}");
    }
}

#[test]
fn files_for_other_tools_do_not_hide_the_project() {
    let project = [("cpp/CMakeLists.txt", "project(a CUDA)"), ("cpp/a.cu", "")];
    for top in [("pyproject.toml", "[tool.ruff]"), ("Makefile", "lint:\n\truff check")] {
        init(&[top, project[0], project[1]]).0.says(&["built with cmake, in cpp"]);
    }
}

#[test]
fn only_what_cmake_cannot_do_without_is_added() {
    let top = "cmake_minimum_required(VERSION 3.28...4.1)
        find_package(CUDAToolkit 12.6 REQUIRED)
        find_package(PNG REQUIRED)
        find_package(Boost 1.70 REQUIRED COMPONENTS program_options headers)
        find_package(OpenCV REQUIRED imgproc)
        find_package(MPI)
        if(MPI_FOUND)
          find_package(HDF5 REQUIRED)
        endif()
        find_library(UV_LIBRARY uv)
        if(NOT UV_LIBRARY)
          message(FATAL_ERROR \"no libuv\")
        endif()
        if(WIN32)
          find_package(CURL REQUIRED)
        endif()";
    let expected = "toolchain.cmake = '>=3.28, <4'
        packages = { cuda = '12.6' }
        apt.build = ['libboost-dev', 'libboost-program-options-dev', 'libopencv-dev', 'libpng-dev', 'libuv1-dev']
        apt.run = ['libboost-program-options1.74.0', 'libopencv-core406', 'libopencv-imgproc406', 'libpng16-16', 'libuv1']";
    assert_keys(&init(&[("CMakeLists.txt", top)]).1, expected);
}

#[test]
fn a_projects_own_architectures_are_replaced_or_named() {
    let own = |value: &str| {
        format!("project(a CUDA)\n{value}\nset_target_properties(a PROPERTIES CUDA_ARCHITECTURES \"${{MY_ARCHS}}\")")
    };
    let (_, image) = init(&[("CMakeLists.txt", &own("set(MY_ARCHS 60 70 CACHE STRING '')"))]);
    assert_keys(&image, "project.build.defines = { MY_ARCHS = '{{gpu.architectures}}' }");
    init(&[("CMakeLists.txt", &own("set(MY_ARCHS 60 70)"))])
        .0
        .says(&["CMakeLists.txt:3 names GPU architectures of its own"]);
}

#[test]
fn downloads_become_sources() {
    let digest = sha256("");
    let top = format!(
        r#"FetchContent_Declare(Json URL https://example.org/json.tar.xz URL_HASH SHA256={digest})
        FetchContent_Declare(unused URL https://example.org/unused.zip)
        set(TAG v2)
        FetchContent_Declare(lib GIT_REPOSITORY https://example.org/lib.git GIT_TAG ${{TAG}})
        FetchContent_MakeAvailable(json lib)
        file(DOWNLOAD https://example.org/CPM.cmake ${{CPM_SOURCE_CACHE}}/cpm/CPM_1.cmake EXPECTED_HASH SHA256={digest})
        CPMAddPackage("gl:team/short@1.2")
        CPMAddPackage(NAME Long GITHUB_REPOSITORY team/long GIT_TAG abc)
        file(DOWNLOAD https://me:secret@example.org/data ${{CMAKE_BINARY_DIR}}/data)"#
    );
    let (output, image) = init(&[("CMakeLists.txt", &top)]);
    output.says(&["CMakeLists.txt:9 downloads https://*********@example.org/data, and a build has no network"]);
    let sources = [
        format!("{{ dest = '_deps/json', urls = ['https://example.org/json.tar.xz'], sha256 = '{digest}' }}"),
        "{ dest = '_deps/lib', git = 'https://example.org/lib.git', rev = 'v2' }".to_owned(),
        format!(
            "{{ dest = '_deps/cpm/CPM_1.cmake', urls = ['https://example.org/CPM.cmake'], sha256 = '{digest}', unpack = false }}"
        ),
        "{ dest = '_deps/short', git = 'https://gitlab.com/team/short.git', rev = 'v1.2' }".to_owned(),
        "{ dest = '_deps/Long', git = 'https://github.com/team/long.git', rev = 'abc' }".to_owned(),
    ];
    let expected = "project.build.defines.FETCHCONTENT_SOURCE_DIR_JSON = '/src/_deps/json'
        project.build.defines.CPM_Long_SOURCE = '/src/_deps/Long'
        project.build.defines.CPM_SOURCE_CACHE = '/src/_deps'";
    assert_keys(&image, &format!("{expected}\nproject.sources = [{}]", sources.join(", ")));
}

#[test]
fn what_feeds_no_build_is_left_out() {
    let top = "install(FILES NEWS.md DESTINATION share)\nif(DOCS)\nadd_subdirectory(docs)\nendif()";
    let mut files =
        vec![("CMakeLists.txt", top), ("env/pyvenv.cfg", ""), ("pyproject.toml", "[tool.ruff]"), ("a.c", "")];
    files.extend(
        ["README.md", "NEWS.md", "LICENSE.md", "docs/a.txt", ".github/workflows/ci.yml", "a.rst"]
            .map(|path| (path, "")),
    );
    let expected =
        "project.exclude = ['build', 'env', '.github', 'docs', 'README.md', '*.rst']\nproject.build.system = 'cmake'";
    assert_keys(&init(&files).1, expected);
}

#[test]
fn it_reads_meson_one_folder_down() {
    let top = "project('a', 'c', meson_version: '>= 1.3')
        fast = get_option('fast') # dependency('curl')
        if fast
          subdir('kernels')
        else
          dependency('libpng')
        endif
        dependency('zlib')
        dependency('mpi',
                   required: false)
        dependency('hwloc', required: get_option('topology'))
        test('a', executable('a', 'a.c'))";
    let (output, image) = init(&[
        ("lib/meson.build", top),
        ("lib/a.c", ""),
        (
            "lib/meson_options.txt",
            "option('fast', type: 'boolean', value: false)\noption('topology', type : 'feature')",
        ),
        ("lib/kernels/meson.build", "add_languages('cuda')\ndependency('cuda', modules: ['cufft', 'cudart'])"),
        ("docs/Makefile", ""),
        ("scripts/Makefile", ""),
    ]);
    output.says(&["built with meson, in lib"]);
    let expected = "project.build = { system = 'meson', dir = 'lib', defines = { fast = true } }
        packages = { cuda = '12.4', cufft = '*' }
        apt.build = ['zlib1g-dev']
        conda.dev = ['meson>=1.3']
        tests.unit.run = 'meson test --no-rebuild --print-errorlogs'";
    assert_keys(&image, expected);
}

#[test]
fn it_reads_a_makefile() {
    let makefile = "GPU=0\nARCH= -gencode arch=compute_30,code=sm_30 \\\n  -gencode arch=compute_35,code=sm_35\nLIBS = -lm -lpng -lown\n\
        ifeq ($(GPU), 1)\nLIBS += -lcudart -lcurand\nelse\nLIBS += -lopenblas\nendif\n\
        ifdef OPENCV\nLIBS += `pkg-config --libs opencv4`\nendif\nlibown.a: a.o\ncheck: all\n";
    let (output, image) = init(&[("Makefile", makefile), ("a.cu", "#include <cufft.h>\n#include <cudnn.h>")]);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    let expected = "project.build = { system = 'make', defines = { GPU = '1', ARCH = '{{gpu.flags}}' } }
        packages = { cuda = '12.4', cufft = '*', curand = '*' }
        apt.build = ['libpng-dev']
        tests.unit.run = 'make GPU=1 check'";
    assert_keys(&image, expected);
}

#[test]
fn it_reads_a_pytorch_extension() {
    let setup = "import os, torch\nfrom torch.utils.cpp_extension import CUDAExtension\n\
        cuda = os.getenv('FORCE_CUDA', '0') == '1'\ncpu = os.getenv('FORCE_ONLY_CPU', '0') == '1'\n\
        own = os.environ.get('EXT_FORCE_BUILD', 'FALSE') == 'TRUE'\n\
        setup(name='ext', python_requires='>=3.12', ext_modules=[], extras_require={'testing': ['scipy']}, setup_requires=['setuptools_scm'])";
    let kernel = ("csrc/a.cu", "#include <ATen/cuda/CUDAContext.h>");
    let (_, image) =
        init(&[("setup.py", setup), ("CMakeLists.txt", ""), kernel, ("test/test_a.py", ""), (".git/HEAD", "")]);
    let expected = "project.build = { system = 'python' }
        project.version-from-git = true
        env = { FORCE_CUDA = '1', EXT_FORCE_BUILD = 'TRUE' }
        packages = { cuda = '12.8', cublas = '*', cusolver = '*', cusparse = '*' }
        python = { version = '3.12', extras = ['testing'], requirements = ['pytest', 'torch==2.8.*'] }
        tests.unit = { run = 'python -m pytest test', paths = ['test'] }";
    assert_keys(&image, expected);
}

#[test]
fn a_backend_is_told_what_its_build_system_needs() {
    let cmake = ("CMakeLists.txt", "find_package(Python REQUIRED)\nif(USE_CUDA)\nenable_language(CUDA)\nendif()");
    let meson = ("meson.build", "if get_option('gpu').enabled()\nadd_languages('cuda')\nendif");
    let others = [
        ("meson.options", "option('gpu', type: 'feature', value: 'disabled')"),
        ("own/build.py", "config_settings['use_cuda'], 'cmake'"),
    ];
    for (backend, expected) in [
        (
            "scikit_build_core.build",
            "project.build.defines = { 'cmake.define.USE_CUDA' = true, 'cmake.define.CMAKE_CUDA_ARCHITECTURES' = '{{gpu.architectures}}' }",
        ),
        ("mesonpy", "project.build.args = ['--config-settings=setup-args=-Dgpu=enabled']"),
        ("own.build", "project.build.defines = { use_cuda = true }"),
    ] {
        let pyproject = format!("build-system.build-backend = '{backend}'\nproject.name = 'my-app'");
        let (_, image) = init(&[("pyproject.toml", &pyproject), cmake, meson, others[0], others[1]]);
        assert_keys(&image, &format!("{expected}\napt.build = []\ntests.unit.run = \"python -c 'import my_app'\""));
    }
}

#[test]
#[ignore = "needs Debian's mirror"]
fn the_base_has_every_package_that_it_may_write() {
    let known: toml::Table =
        std::fs::read_to_string(repository().join("src/manifest/libraries.toml")).unwrap().parse().unwrap();
    let strings = |table: &toml::Value, key: &str| {
        let items = table.get(key).and_then(toml::Value::as_array).into_iter().flatten();
        Vec::from_iter(items.map(|item| item.as_str().unwrap().to_owned()))
    };
    let mut debs = Vec::new();
    for (library, key) in known.values().flat_map(|library| [(library, "build"), (library, "run")]) {
        debs.extend(strings(library, key));
        if let Some((components, pattern)) =
            library.get("components").and_then(|table| Some((table, table.get(key)?.as_str()?)))
        {
            debs.extend(strings(components, "names").iter().map(|name| pattern.replace("NAME", name)));
        }
    }
    let workspace =
        Workspace::real(&format!("apt.build = {debs:?}\nproject = {{ path = '.', build.system = 'meson' }}"));
    workspace.ok("lock");

    let assumed: toml::Table =
        std::fs::read_to_string(repository().join("src/render/init/init.toml")).unwrap().parse().unwrap();
    for (tool, deb) in [("cmake", "cmake"), ("meson", "meson"), ("python", "python3")] {
        let start = format!("{deb}_{}", assumed[tool].as_str().unwrap());
        assert!(workspace.debs().keys().any(|file| file.starts_with(&start)), "{start}");
    }
}
