//! Bad input gets a message that says what, where and what to do.

use crate::support::Workspace;

#[test]
fn an_unknown_key_is_shown_in_its_file() {
    let workspace = Workspace::new("[packages]\njemalloc = { verison = \"5\" }");
    insta::assert_snapshot!(workspace.fails("lock", 2).stderr);
}

#[test]
fn a_cycle_is_shown_edge_by_edge() {
    let workspace = Workspace::new("[packages]\na = \"*\"");
    workspace.recipe("a", "dependencies.b = \"*\"").recipe("b", "dependencies.a = \"*\"");
    insta::assert_snapshot!(workspace.fails("lock", 2).stderr);
    workspace.recipe("a", "dependencies.a = \"*\"").fails("lock", 2).says(&["a -> a"]);
}

#[test]
fn mistakes_in_an_image() {
    let workspace = Workspace::new("");
    workspace.ok("lock");
    for (image, said) in [
        ("[packages\n", &["images/app.toml:1", "TOML syntax"][..]),
        ("\n[pakages]", &["images/app.toml:2", "did you mean `packages`"]),
        ("default_variant = \"a\"", &["did you mean `default-variant`"]),
        ("default-variant = \"cpus\"\n[variants.cpu]", &["no variant `cpus`", "`cpu`"]),
        ("[variants.a]\n[variants.b]\ngpu.drivr = \"1\"", &["images/app.toml:3", "`driver`"]),
        ("[packages]\nopncv = \"3\"", &["images/app.toml:2", "unknown package `opncv`", "`opencv`"]),
        ("[packages]\nOpenCV = \"3\"", &["images/app.toml:2", "write `opencv`"]),
        ("[packages]\nopencv = 3.10", &["write opencv = \"3.10\""]),
        ("[packages]\nopencv = 3.4.0", &["put a version in quotes"]),
        ("[runtime]\nentrypoint = 'app'", &["write a list in square brackets"]),
        ("packages.cuda = \"12.4\"\ngpu.gcc = \"13\"", &["there is no GCC 13, only GCC 12, 11"]),
        ("[packages]\nopencv = \"^3\"", &["not a version requirement"]),
        ("packages.jemalloc.options.statik = true", &["no option `statik`", "`static`"]),
        ("packages.jemalloc.options.static = \"yes\"", &["true or false"]),
        ("packages.jemalloc.patches = [\"gone.patch\"]", &["gone.patch", "relative to the workspace"]),
        ("packages.jemalloc.sources = []", &["these sources have no version"]),
        ("gpu.architectures = [\"75\", \"native\"]", &["images/app.toml:1:28", "sees no GPU"]),
        ("apt.dev = [\"gdb; rm\"]", &["not a Debian package"]),
        ("env.A = \"a\\nb\"", &["line break"]),
        ("env.PATH = \"/x:${PATH}\"", &["images/app.toml:1", "`$PATH` would stay text"]),
        ("apt.dev = [\"gdb (> 1)\"]", &["not a Debian package"]),
        ("platforms = [\"windows/amd64\"]", &["linux/amd64"]),
        ("[project]\npath = \"../x\"\nbuild.system = \"make\"", &["leaves its folder"]),
        ("[project]\npath = \"x\"\nbuild.system = \"cmak\"", &["`cmake`"]),
        ("[tests.a]\nrun = \"x\"\nwhen = \"cudda\"", &["images/app.toml:3", "`cuda`"]),
        ("[tests.a]\nrun = \"x\"\nwhen = \"cuda &&\"", &["images/app.toml:3", "invalid condition"]),
        ("[tests.a]\nrun = \"x\"\ntimeout = \"soon\"", &["not a timeout"]),
        ("[tests.a]\ngpu = true", &["missing key `run`"]),
    ] {
        workspace.image(image).fails("lock", 2).says(said);
    }
    workspace.image("").edit("images/app.toml", "bookworm", "bookwrom").fails("lock", 2).says(&["`bookworm`"]);
    workspace.write("images/app.toml", b"\n# \xe9").fails("lock", 2).says(&["images/app.toml:2", "UTF-8"]);
}

#[test]
fn mistakes_in_a_recipe() {
    let workspace = Workspace::new("[packages]\nlib = \"*\"");
    for (recipe, said) in [
        ("licence = \"MIT\"", &["recipes/lib/recipe.toml:1", "`license`"][..]),
        ("[versions.1.2]", &["put it in quotes"]),
        ("[versions]", &["has no version"]),
        (
            "[versions.\"1\"]\nsources = [{ urls = [\"https://a.example/x\"], sha256 = \"abc\" }]",
            &["toml:2", "64 hex digits"],
        ),
        ("[versions.\"1\"]\nsources = [{ urls = [\"x.tar\"] }]", &["not a location"]),
        ("[versions.\"1\"]\nsources = [{ urls = [\"debian:x\"], dest = \"/etc/\" }]", &["leaves its folder"]),
        ("patches = [\"gone.patch\"]", &["no file gone.patch beside the recipe"]),
        ("[build]\nargs = []", &["neither a `system` nor a `script`"]),
        ("[build]\nsystem = \"make\"\nargs = [\"{{prefx}}\"]", &["toml:3", "did you mean `prefix`"]),
        ("[build]\nsystem = \"make\"\nargs = [\"{{gpu.architectures}}\"]", &["uses-gpu = true"]),
        ("exports.env.PATH = \"/x:$PATH\"", &["`$PATH` would stay text"]),
        ("exports.env.PREFIX = \"/x\"", &["own scripts use the variable"]),
        ("options = { a-b.default = 1, a_b.default = 1 }", &["both be $OPT_A_B"]),
        ("[versions.1]\nsources = [{ urls = [\"debian:x.tar.lz\"] }]", &["how to unpack x.tar.lz"]),
        ("[versions.1]\nsources = [{ urls = [\"debian:x\", \"debian:y\"] }]", &["one name", "`dest`"]),
        ("uses-gpu = true", &["names no architecture"]),
        ("[[conflicts]]\nwhen = \"arm64\"", &["missing key `reason`"]),
        ("exports.env.LD_LIBRARY_PATH = \"{{prefix}}/compat\"", &["would hide the machine's GPU driver"]),
    ] {
        workspace.recipe("lib", recipe).fails("lock", 2).says(said);
    }
    workspace.recipe("lib", "[build]\nsystem = \"make\"\nargs = [\"CFLAGS=-march=native\"]");
    workspace.ok("lock").says(&["warning: recipes/lib/recipe.toml:3: `native`"]);
}

#[test]
fn a_line_that_most_likely_does_not_do_what_it_seems_to_is_pointed_out() {
    let mut workspace = Workspace::new("");
    workspace.write("src/docs/a.md", "").write("src/tests/data/a.txt", "").sh("ln -s docs src/latest");
    let project = "project.path = 'src'\nproject.build.script = 'true'";
    for (line, said) in [
        ("env.CFLAGS = '-O2 -march=native'", "`native` ties"),
        ("env.CUDAARCHS = 'native'", "`native` ties"),
        ("project.build.defines.CMAKE_CUDA_ARCHITECTURES = 'native'", "`native` ties"),
        ("project.install = 'make CFLAGS=-mcpu=native install'", "`native` ties"),
        ("env.PATH = '${CUDA_HOME}/bin'", "`$CUDA_HOME` stays text"),
        ("runtime.env.DATA = '$HOME/data'", "`$HOME` stays text"),
        ("tests.a = { run = 'true', env.PATH = '/x:$PATH' }", "`$PATH` stays text: export it in `run`"),
        (r"project.exclude = ['docs\**']", r"`docs\**` matches nothing in src: write /"),
        ("project.exclude = ['*.md']", "`*.md` matches nothing in src"),
        ("project.exclude = ['latest/**']", "`latest/**` matches nothing"),
        ("project.include = ['generated']", "`generated` matches nothing"),
        ("tests.a = { run = 'true', paths = ['tests/**', 'test/data/**'] }", "`test/data/**` matches nothing"),
    ] {
        let output = workspace.image(&format!("{line}\n{project}")).ok("lock");
        assert_eq!(output.says(&[&format!("warning: images/app.toml:1: {said}")]).stderr.matches("warning").count(), 1);
    }
    workspace.env.insert("ENVGEN_REGISTRY", workspace.server.url.clone());
    for command in ["plan --registry", "test"] {
        workspace.run(command).says(&["`test/data/**` matches nothing"]);
    }

    let sound = "env = { LDFLAGS = '-Wl,-rpath,$ORIGIN', BACKEND = 'native', PRICE = '$5' }
                 project.exclude = ['docs', '**/*.md', 'tests/*/a.tx?', 'build', '**/*.o']";
    assert!(!workspace.image(&format!("{sound}\n{project}")).ok("lock").stderr.contains("warning"));
}

#[test]
fn a_file_under_nearly_the_right_name_is_not_passed_over() {
    let workspace = Workspace::new("packages.zlib = '*'");
    for path in [
        "recipes/zlib/Recipe.toml",
        "recipes/zlib/recipe.toml.txt",
        "recipes/zlib/recipes.toml",
        "recipes/zlib/zlib.toml",
        "recipes/Zlib/recipe.toml",
        "recipes/zlib.toml",
    ] {
        workspace.write(path, "").fails("lock", 2).says(&[path, "rename it to recipes/zlib/recipe.toml"]);
        workspace.fails("recipes", 2).says(&["rename"]);
        std::fs::remove_dir_all(workspace.path("recipes")).unwrap();
    }
    workspace.write("recipes/zlib/fix.patch", "").write("recipes/zlib/recipe.toml.off", "").ok("recipes");
    workspace.write("images/Other.toml.txt", "").fails("lock", 2).says(&["rename it to images/other.toml"]);
    workspace.write("Envgen.toml", "").fails("lock", 2).says(&["Envgen.toml would not be read"]);
}

#[test]
fn mistakes_on_the_command_line() {
    let workspace = Workspace::new("[variants.cpu]\n[variants.gpu]\n[tests.unit]\nrun = \"true\"");
    workspace.ok("lock");
    workspace.fails("render", 2).says(&["several variants: cpu, gpu", "--variant"]);
    workspace.fails("render -V cpus", 2).says(&["`cpu`"]);
    workspace.fails("render ap", 2).says(&["no images/ap.toml", "`app`"]);
    workspace.fails("render -V cpu --platform linux/arm64", 2).says(&["only for linux/amd64"]);
    workspace.fails("test -V cpu units", 2).says(&["no suite `units`", "`unit`"]);
    workspace.fails("build -V cpu --target tests", 2).says(&["`test`"]);
    workspace.fails("lock -C /", 2).says(&["no images/ folder"]);
    workspace.write("images/other.toml", "").fails("lock", 2).says(&["several images", "default-image"]);
    workspace
        .write("envgen.toml", "default-imag = \"app\"")
        .fails("lock", 2)
        .says(&["envgen.toml:1", "`default-image`"]);
}

#[test]
fn without_an_engine_each_one_is_accounted_for() {
    let workspace = Workspace::new("");
    workspace.ok("lock");
    let output = workspace.finish(workspace.command("build").env("PATH", workspace.path("bin")));
    output.fails(1).says(&[
        "no container engine",
        "docker: not installed",
        "buildah: not installed",
        "podman: not installed",
    ]);

    workspace.write("bin/buildah", "#!/bin/sh\necho buildah version 1.28.2 '(image-spec 1.1.0)'\n");
    std::fs::set_permissions(workspace.path("bin/buildah"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    let output = workspace.finish(workspace.command("build --engine buildah").env("PATH", workspace.path("bin")));
    output.fails(1).says(&["buildah: version 1.28.2 is older than 1.41"]);
}

#[test]
fn an_engine_that_cannot_build_says_why() {
    let mut workspace = Workspace::new("");
    workspace.ok("lock");
    workspace.env.insert("PATH", workspace.path("../bin").display().to_string());
    for (docker, said) in [
        ("echo 20.10.9", ["no container engine", "older than 20.10.10"]),
        ("echo 20.10.24", ["only runs images", "older than 23"]),
        ("[[ $1 != buildx ]] && echo 26.0", ["only runs images", "the buildx plugin is missing"]),
        ("echo permission denied while trying to connect >&2; exit 1", ["no container engine", "the group `docker`"]),
    ] {
        workspace.program("docker", docker);
        workspace.fails("build", 1).says(&said);
    }
}
