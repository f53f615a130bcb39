//! What recipes know about compilers, drivers and cards is checked before anything is built.

use crate::support::engine::turn;
use crate::support::{Workspace, assert_has};

/// With two toolkits that envgen does not ship.
fn with_old_toolkits() -> Workspace {
    let workspace = Workspace::new("");
    let versions = r#"[versions."11.2"]
        supports = { gcc = "<12", architectures = ["35", "50", "70", "80", "86"] }
        [versions."12.1"]
        supports.gcc = "<13""#;
    workspace.recipe("cuda", versions);
    workspace
}

#[test]
fn impossible_images_are_refused_with_both_sides() {
    let (shipped, old) = (Workspace::new(""), with_old_toolkits());
    for (workspace, suite, image, said) in [
        (
            &shipped,
            "trixie",
            "packages.cuda = '12.4'",
            &["cuda 12.4.1 does not support glibc 2.41", "glibc <2.41", "images/app.toml:4"][..],
        ),
        (
            &old,
            "trixie",
            "packages.cuda = '12.1'\ngpu.gcc = '13'",
            &["cuda 12.1 does not support GCC 13", "GCC <13", "remove `gcc`"],
        ),
        (
            &old,
            "bookworm",
            "packages.cuda = '11.2'\ngpu.architectures = ['sm_90']",
            &["cuda 11.2 does not support sm_90", "80, 86"],
        ),
        (
            &shipped,
            "bookworm",
            "packages.cuda = '13.0'\ngpu.architectures = ['V100']",
            &["cuda 13.0.2 does not support the V100 (sm_70)", "sm 75, 80"],
        ),
        (
            &shipped,
            "bookworm",
            "packages.cuda = '13'\ngpu.driver = '535'",
            &["cuda 13.2 does not support driver 535", "driver >=580"],
        ),
        (
            &shipped,
            "bookworm",
            "packages = { cuda = '11.8', tensorrt = '10.4' }",
            &["asks for cuda 11.8", "tensorrt 10.4.0.26 needs cuda >=12"],
        ),
        (
            &shipped,
            "bookworm",
            "packages.tensorrt = '10.16'\ngpu.architectures = ['P4']",
            &["does not support the P4 (sm_61)"],
        ),
        (
            &shipped,
            "bookworm",
            "packages = { cuda = '13', nccl = '2.22' }",
            &["asks for cuda 13", "nccl 2.22.3 needs cuda 12"],
        ),
        (
            &shipped,
            "bookworm",
            "packages = { cuda = '12.4', cudnn = '8' }",
            &["asks for cuda 12.4", "cudnn 8.9.7.29 needs cuda 11"],
        ),
        (
            &shipped,
            "bookworm",
            "packages.nccl = '2.22'\ngpu.architectures = ['90a', '100']",
            &["nccl 2.22.3 does not support sm_100", "supports sm >=50 and <100"],
        ),
        (
            &shipped,
            "bookworm",
            "packages.cudnn = '9.12'\ngpu.architectures = ['110']",
            &["cudnn 9.12.0.46 does not support sm_110"],
        ),
    ] {
        workspace.image(image).edit("images/app.toml", "bookworm", suite);
        workspace.fails("lock", 1).says(said).says(&["images/app.toml:", "/recipe.toml:"]);
        assert!(workspace.server.requests().iter().all(|request| request.starts_with("/conda-forge/")));
    }
}

#[test]
fn a_refusal_reads_like_this() {
    let workspace = with_old_toolkits();
    insta::assert_snapshot!(
        workspace.image("[packages]\ncuda = \"11.2\"\n[gpu]\narchitectures = [\"T4\"]").fails("lock", 1).stderr
    );
}

#[test]
fn the_newest_versions_that_fit_the_runners_are_chosen() {
    for (gpu, expected) in [
        ("{ architectures = ['H100'] }", "cuda 13.2, nccl 2.27.7"),
        ("{ architectures = ['v100', 'A100'] }", "cuda 12.9.1, nccl 2.27.7"),
        ("{ architectures = ['P100', '100a', '121'] }", "cuda 12.9.1, nccl 2.27.7"),
        ("{ architectures = ['T4'], driver = '470.82' }", "cuda 11.8.0, nccl 2.21.5"),
    ] {
        assert_eq!(Workspace::new(&format!("packages.nccl = '*'\ngpu = {gpu}")).versions("default"), expected);
    }
}

#[test]
fn runtime_starts_with_the_oldest_driver_that_its_cuda_supports() {
    let workspace = Workspace::new("");
    let image = |cuda: &str, driver: &str| {
        format!("packages.cuda = '{cuda}'\ngpu.driver = '{driver}'\nproject = {{ path = '.', build.system = 'make' }}")
    };
    for (cuda, driver) in [("11.8", "450"), ("12.4", "525"), ("12.9", "525"), ("13.0", "580")] {
        workspace.image(&image(cuda, driver)).ok("lock");
    }
    workspace.image(&format!("runtime.env.NVIDIA_REQUIRE_CUDA = 'cuda>=12.4'\n{}", image("12.4", "535")));
    workspace.fails("lock", 1).says(&["would not start `runtime` with driver 535", "app.toml:1", "the driver to 550"]);
    workspace.edit("images/app.toml", ">=", " >= ").fails("lock", 2).says(&["cannot read `cuda`"]);

    workspace.recipe("cuda", "runtime.env.NVIDIA_REQUIRE_CUDA = 'cuda>=12.8'").image(&image("*", "535"));
    workspace.fails("lock", 1).says(&["recipes/cuda/recipe.toml:1", "requires cuda>=12.8"]);
}

#[test]
fn the_distros_older_gcc_is_used_where_the_default_does_not_fit() {
    let stages = Workspace::new("packages.cuda = '11.8'").stages("");
    assert_has(&stages["dev"], &["ENV NVCC_PREPEND_FLAGS=\"-ccbin=g++-11 "]);
    assert_has(&stages["fetch-apt-dev"], &["g++-11_1_all.deb"]);
}

/// No test machine is sure to have a GPU, so stand-ins for the driver, the toolkit and the engines show what is asked.
fn with_three_gpus(image: &str) -> Workspace {
    let workspace = Workspace::new(image).with_path();
    workspace.program("nvidia-smi", r"printf 'GPU %s: T4 (UUID: GPU-%s)\n' 0 aaaa 1 bbbb 2 cccc");
    workspace.program("nvidia-container-runtime-hook", "true");
    workspace.program("nvidia-ctk", r"printf 'nvidia.com/gpu=%s\n' 0 1 2 GPU-aaaa GPU-cccc all");
    for engine in ["docker", "buildah", "podman"] {
        workspace.program(engine, "echo \"$*\" >>../calls; echo 26.1.0");
    }
    workspace.ok("lock");
    workspace
}

/// What envgen says, and those flags of its calls to the engine that have this word.
fn asked(workspace: &Workspace, args: &str, word: &str) -> (String, String) {
    let output = workspace.write("../calls", "").ok(args);
    let calls = workspace.read("../calls");
    (output.stderr, Vec::from_iter(calls.split_whitespace().filter(|flag| flag.contains(word))).join(" "))
}

#[test]
fn a_suite_gets_as_many_of_the_visible_gpus_as_it_asks_for() {
    let mut workspace =
        with_three_gpus("[tests]\nunit.run = 'a'\nkernels = { run = 'b', gpu = true }\npair = { run = 'c', gpu = 2 }");
    let docker = |workspace: &Workspace, args: &str| asked(workspace, args, "--gpus").1.replace("--gpus=", "");
    assert_eq!(docker(&workspace, "test"), r#""device=GPU-aaaa" "device=GPU-aaaa,GPU-bbbb""#);
    assert_eq!(asked(&workspace, "test unit", "NVIDIA_").1, "--env=NVIDIA_VISIBLE_DEVICES=void");

    workspace.env.insert("CUDA_VISIBLE_DEVICES", "2,GPU-b".to_owned());
    assert_eq!(docker(&workspace, "test"), r#""device=GPU-cccc" "device=GPU-cccc,GPU-bbbb""#);
    assert_eq!(docker(&workspace, "shell"), r#""device=GPU-cccc,GPU-bbbb""#);
    assert_eq!(docker(&workspace, "shell --suite kernels"), r#""device=GPU-cccc""#);
    assert_eq!(docker(&workspace, "shell --suite unit"), "");
    for engine in ["buildah", "podman"] {
        let (_, devices) = asked(&workspace, &format!("test pair --engine {engine}"), "--device");
        assert_eq!(devices, "--device=nvidia.com/gpu=GPU-cccc --device=nvidia.com/gpu=1");
    }

    workspace.env.insert("CUDA_VISIBLE_DEVICES", "1".to_owned());
    let reason = "it needs 2 GPUs, and nvidia-smi lists 3, of which CUDA_VISIBLE_DEVICES=1 leaves 1";
    workspace.ok("test").says(&[reason, "2 passed, 0 failed, 1 skipped"]);
    workspace.env.insert("CUDA_VISIBLE_DEVICES", String::new());
    workspace.fails("test --require-gpu", 1).says(&["1 passed, 2 failed"]);
    assert_eq!(docker(&workspace, "shell"), "");
}

#[test]
fn without_the_toolkit_a_shell_has_no_gpus_and_a_suite_says_why_it_fails() {
    let workspace = with_three_gpus("tests.kernels = { run = 'a', gpu = true }");
    workspace.program("nvidia-container-runtime-hook", "exit 127");
    workspace.program("nvidia-ctk", "exit 127");
    for args in ["shell", "shell --suite kernels", "shell --engine podman"] {
        let (said, flags) = asked(&workspace, args, "gpu");
        assert_has(&said, &["cannot pass GPUs to a container: install NVIDIA's container toolkit"]);
        assert_eq!(flags, "");
    }
    workspace.program("docker", "echo 26.1.0; [[ $1 != start ]]");
    workspace.fails("test", 1).says(&["install NVIDIA's container toolkit"]);
}

#[test]
fn locked_memory_is_asked_for_in_a_way_that_the_engine_allows() {
    let workspace = with_three_gpus("tests.kernels = { run = 'a', gpu = true }");
    for (refused, expected) in
        [("nothing", "memlock=-1:-1 IPC_LOCK"), ("memlock", "IPC_LOCK"), ("memlock|IPC_LOCK", "")]
    {
        workspace.program(
            "docker",
            &format!("[[ $1 != create ]] || echo \"$*\" >../calls; echo 26.1.0; [[ ! $* =~ {refused} ]]"),
        );
        let (_, flags) = asked(&workspace, "test", "");
        let found = ["memlock=-1:-1", "IPC_LOCK"].into_iter().filter(|flag| flags.contains(flag));
        assert_eq!(Vec::from_iter(found).join(" "), expected);
    }
}

#[test]
fn video_and_graphics_libraries_are_asked_for_unless_the_user_has_chosen() {
    const VARIABLE: &str = "NVIDIA_DRIVER_CAPABILITIES";
    let (project, usual) = ("project = { path = '.', build.system = 'make' }", "compute,graphics,utility,video");
    let workspace = with_three_gpus("");
    workspace.recipe("toolkit", &format!("runtime.env.{VARIABLE} = 'compute,utility'"));
    workspace.recipe("dlss", &format!("runtime.env.{VARIABLE} = 'ngx'"));
    let with_ngx = "compute,graphics,ngx,utility,video";
    for (image, suite, runtime) in [
        ("", usual, None),
        ("gpu.architectures = ['T4']", usual, Some(usual)),
        ("packages.toolkit = '*'", usual, Some(usual)),
        ("packages = { toolkit = '*', dlss = '*' }", with_ngx, Some(with_ngx)),
        ("packages.toolkit = '*'\nenv.VARIABLE = 'utility'", "utility", Some("utility")),
        ("tests.a.env.VARIABLE = 'all'\nruntime.env.VARIABLE = 'compute'", "all", Some("compute")),
    ] {
        workspace
            .image(&format!("{project}\ntests.a.run = 'a'\ntests.a.gpu = 1\n{}", image.replace("VARIABLE", VARIABLE)));
        let stage = &workspace.stages("")["runtime"];
        let set = stage.lines().find_map(|line| line.strip_prefix(&format!("ENV {VARIABLE}=")));
        assert_eq!(set.map(|value| value.trim_matches('"')), runtime, "{image}");
        assert_eq!(asked(&workspace, "test", VARIABLE).1, format!("--env={VARIABLE}={suite}"));
    }
}

#[test]
#[ignore = "needs an engine"]
fn runtime_must_ask_for_the_driver_libraries_that_it_links() {
    let _turn = turn("docker");
    let workspace = Workspace::real(
        r#"project.path = '.'
        project.build.script = '''
        gcc -xc - -shared -Wl,-soname,libnvcuvid.so.1 -o /tmp/stub.so <<<'int decode() { return 0; }'
        gcc -xc - -Wl,--no-as-needed -xnone /tmp/stub.so -o $PREFIX/app <<<'int main() {}' '''"#,
    );
    workspace.ok("lock");
    let setting = r#"env.NVIDIA_DRIVER_CAPABILITIES = "compute,utility,video""#;
    workspace.fails("build --engine docker --target runtime", 1).says(&["needs the driver's libnvcuvid.so.1", setting]);
    workspace.edit("images/app.toml", "project.path", &format!("runtime.{setting}\nproject.path")).ok("lock");
    assert_eq!(workspace.inside("runtime", "echo $NVIDIA_DRIVER_CAPABILITIES"), "compute,utility,video\n");
}
