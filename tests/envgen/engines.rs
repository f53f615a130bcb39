//! Real images, from Debian's real packages, on real engines.

use std::process::Command;

use crate::support::archive::{gzip, tar};
use crate::support::engine::{nonce, on_each_engine, ran, turn};
use crate::support::{Workspace, assert_has, repository, sha256};

on_each_engine!(
    only_what_changed_is_rebuilt,
    text_arrives_byte_for_byte,
    a_failure_names_the_package_and_shows_its_log,
    suites_are_reported
);

fn only_what_changed_is_rebuilt(engine: &str) {
    let workspace = Workspace::real(
        r#"packages = { app = "*", other = "*" }
        project = { path = "src", exclude = ["docs/**"], build.script = 'cat "$DEP_APP/value" main >result' }
        tests.show = { run = "echo \"result: $(cat result late | xargs)\"; test ! -e docs/page", paths = ["late"] }"#,
    );
    let nonce = nonce();
    let source = |value: &str| {
        let archive = gzip(&tar(&[("top/value", format!("{value}\n").as_bytes())]));
        let url = workspace.server.put(&format!("/{value}.tar.gz"), &archive);
        let source = format!("sources = [{{ urls = [\"{url}\"], sha256 = \"{}\" }}]", sha256(&archive));
        workspace
            .recipe("lib", &format!("[versions.\"1\"]\n{source}\n[build]\nscript = 'cp value $PREFIX # {nonce}'"))
            .ok("lock");
    };
    workspace.recipe("app", "dependencies.lib = \"*\"\n[build]\nscript = 'cp $DEP_LIB/value $PREFIX'");
    workspace.recipe("other", &format!("[build]\nscript = 'true # {nonce}'"));
    workspace.write("src/main", "one\n").write("src/late", "x\n").write("src/docs/page", "");
    let test = |result: &str| {
        workspace.ok(&format!("test --verbose --engine {engine}")).says(&[&format!("result: {result}\n")])
    };

    source("A");
    assert_eq!(ran(&test("A one x").says(&["Building lib", "Built lib"])), "app lib other project");
    source("B");
    assert_eq!(ran(&test("B one x").says(&["Cached other"])), "app lib project");
    source("A");
    // With the same size and time, an engine would take the file for unchanged.
    let time = std::fs::metadata(workspace.path("src/main")).unwrap().modified().unwrap();
    std::fs::File::open(workspace.write("src/main", "two\n").path("src/main")).unwrap().set_modified(time).unwrap();
    assert_eq!(ran(&test("A two x")), "project");
    workspace.write("src/main", "one\n").write("src/late", "y\n").write("src/docs/page", "edited");
    std::fs::set_permissions(workspace.path("src/main"), std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    assert_eq!(ran(&test("A one y")), "");
}

fn text_arrives_byte_for_byte(engine: &str) {
    let line = r#"a "b" 'c' $d ${e} `f` \g {{ é # <<EOF \"#;
    let script = format!("cat >$PREFIX/script <<'END'\n{line}\nEOF\n\n# c\n  EOF_\nFROM x\nEND\n");
    let long = "x".repeat(70_000);
    let toml = |text: &str| toml::Value::from(text).to_string();
    let workspace = Workspace::real(&format!(
        r#"packages.lib = "*"
        project = {{ path = "my é", build.script = "true" }}
        [tests.show]
        env.LINES = {}
        outputs = ["out dir/*"]
        run = 'mkdir "out dir"; cp $DEP/* "a b" "out dir"; printf %s "$EXPORTED" "$LINES" >"out dir/env"'"#,
        toml(&format!("{line}\nEOF\n")),
    ));
    let url = workspace.server.put("/text.tar", tar(&[("dos.txt", b"one\r\ntwo\r\n"), ("other", b"")]));
    let recipe = format!(
        "patches = ['dos.patch']\nfiles = ['é $x.bin']\nexports.env = {{ DEP = '{{{{prefix}}}}', EXPORTED = {} }}\n\
         [versions.1]\nsources = [{{ urls = ['{url}'] }}]\n[build]\nargs = [{}, '']\nscript = {}\nfinish = {}",
        toml(line),
        toml(&format!("{line}\nEOF")),
        toml(&format!("{script}printf '[%s]' \"$@\" >$PREFIX/args")),
        toml(&format!("echo {long} >$PREFIX/long; cp dos.txt $PREFIX; cp \"$PKG_FILES\"/* $PREFIX/binary")),
    );
    workspace.recipe("lib", &recipe).write("recipes/lib/é $x.bin", b"\0\r\n\xff").write("my é/a b", "file");
    workspace
        .write("recipes/lib/dos.patch", "--- a/dos.txt\n+++ b/dos.txt\n@@ -1,2 +1,2 @@\n one\r\n-two\r\n+three\r\n");
    workspace.ok("lock");
    workspace.ok(&format!("test --engine {engine}"));

    let output = |name: &str| workspace.read(&format!("test-outputs/show/out dir/{name}"));
    assert_eq!(output("script"), format!("{line}\nEOF\n\n# c\n  EOF_\nFROM x\n"));
    assert_eq!(output("args"), format!("[{line}\nEOF][]"));
    assert_eq!(output("env"), format!("{line}{line}\nEOF\n"));
    assert_eq!(output("dos.txt"), "one\r\nthree\r\n");
    assert_eq!(output("a b"), "file");
    assert!(output("long") == long + "\n");
    assert_eq!(std::fs::read(workspace.path("test-outputs/show/out dir/binary")).unwrap(), b"\0\r\n\xff");
}

fn a_failure_names_the_package_and_shows_its_log(engine: &str) {
    let workspace = Workspace::real("packages.lib = \"*\"");
    workspace
        .recipe(
            "lib",
            "check.script = '''\necho 'error: early'; seq 50\necho \"networks: $(ls /sys/class/net | xargs)\"\nfalse | cat\necho unreachable\n'''",
        )
        .ok("lock");
    let output = workspace.fails(&format!("build --target pkg-lib --engine {engine}"), 1);
    let output =
        output.says(&["the package lib failed to build", "error: early", "networks: ", "the whole log is in "]);
    assert!(!output.stderr.contains("unreachable") && !output.stderr.contains("eth"), "{}", output.stderr);
    let log = output.stderr.rsplit_once("the whole log is in ").unwrap().1.trim();
    assert_has(&std::fs::read_to_string(log).unwrap(), &["envgen: building lib 1"]);
}

fn suites_are_reported(engine: &str) {
    let workspace = Workspace::real("");
    let data = workspace.server.put("/data.bin", "pinned data");
    let other = workspace.server.put("/other/data.bin", "other data");
    workspace.image(&format!(
        r#"[tests]
        args = {{ run = "printf '[%s]' \"$(cat in/data.bin)\"", sources = [{{ urls = ["{data}"], dest = "in/" }}] }}
        broken.run = "echo '<&>' $'\\e[1m'; exit 3"
        kernels = {{ run = "false", gpu = 64 }}
        nightly = {{ run = ": $@; df /dev/shm | grep 131072", schedule = "nightly", shm = "128m" }}
        offline.run = "test -z \"$(tail -n +2 /proc/net/route)\"; grep other in/data.bin # no place for arguments"
        offline.sources = [{{ urls = ["{other}"], dest = "in/" }}]
        slow = {{ run = "sleep 60", timeout = 1 }}"#
    ));
    workspace.ok("lock");
    let test = format!("test --engine {engine}");
    workspace
        .fails(&format!("{test} --junit out/junit.xml"), 1)
        .says(&["2 passed, 2 failed, 2 skipped", "timed out after 1 s"]);
    let report = workspace.read("out/junit.xml");
    assert_has(
        &report,
        &[
            r#"tests="6" failures="2" errors="0" skipped="2""#,
            r#"<failure message="exit status 3"/>"#,
            "&lt;&amp;&gt; \u{fffd}[1m",
        ],
    );

    let output = workspace.ok(&format!("{test} --json args kernels nightly -- -e $x")).says(&["[pinned data][-e][$x]"]);
    let outcomes: Vec<_> = output.json().as_array().unwrap().iter().map(|suite| suite["outcome"].clone()).collect();
    assert_eq!(outcomes, ["passed", "skipped", "passed"]);
    workspace.fails(&format!("{test} offline -- x"), 1).says(&["where its arguments belong"]);
    workspace.fails(&format!("{test} app kernels --require-gpu"), 1).says(&["needs 64 GPUs", "0 passed, 1 failed"]);
}

#[test]
#[ignore = "needs an engine"]
fn a_library_that_would_be_missing_at_run_time_fails_the_stage() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = \"*\"");
    let script = "echo 'int omp_get_num_procs(); int f() { return omp_get_num_procs(); }' | gcc -xc - -shared -fopenmp -o $PREFIX/libf.so";
    workspace.recipe("lib", &format!("apt.run = []\n[build]\nsystem = 'make'\nscript = \"{script}\"")).ok("lock");
    workspace
        .fails("build --target pkg-lib --engine docker", 1)
        .says(&["libf.so needs libgomp.so.1", "add libgomp1 to [apt] run"]);
    workspace.edit("recipes/lib/recipe.toml", "[]", "['libgomp1']").ok("lock");
    workspace.ok("build --target pkg-lib --engine docker");
}

#[test]
fn a_file_written_right_after_a_stamp_is_newer_than_it() {
    let workspace = Workspace::new("");
    let script = r#". "$0"; for i in {1..100}; do stamp start; : >"$i"; find "$i" -cnewer start; done"#;
    let stamp = repository().join("src/derivation/scripts/build/stamp.sh");
    let output =
        workspace.finish(Command::new("bash").args(["-ec", script]).arg(stamp).current_dir(workspace.path("")));
    assert_eq!(output.ok().stdout.lines().count(), 100);
}

#[test]
#[ignore = "needs an engine"]
fn files_that_would_be_lost_fail_the_stage() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = \"*\"");
    workspace.recipe("tool", "[build]\nscript = 'touch $PREFIX/t'");
    for (script, said) in
        [(": >/usr/local/bin/t", "would reach no image"), ("ln -s $DEP_TOOL/t $PREFIX", "only the build dependency")]
    {
        workspace.recipe("lib", &format!("dependencies.tool.kind = 'build'\n[build]\nscript = '{script}'")).ok("lock");
        workspace.fails("build --target pkg-lib --engine docker", 1).says(&[said]);
    }
}

#[test]
#[ignore = "needs an engine"]
fn every_kind_of_archive_is_unpacked() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = \"*\"");
    let lock = workspace.recipe("lib", "").lock();
    let (_, deb) = lock["debs"].as_table().unwrap().iter().find(|(id, _)| id.starts_with("make ")).unwrap();
    let conda = "conda-forge:noarch/cuda-driver-dev_linux-64-12.4.127-h85509e4_2.conda";
    let flat = workspace.server.put("/flat.tgz", gzip(&tar(&[("a", b""), ("b/c", b"")])));
    let wrapped = workspace.server.put("/wrapped.tar", tar(&[("top/b/d", b"")]));
    let sources = format!(
        "{{ urls = [{}], dest = 'deb' }}, {{ urls = ['{conda}'] }}, {{ urls = ['{flat}'] }}, {{ urls = ['{wrapped}'] }}, \
         {{ urls = ['{wrapped}'], unpack = false, dest = 'kept/as is.tar' }}",
        deb["location"]
    );
    let script = r#"ls deb/usr/bin/make targets/x86_64-linux/lib/stubs/libcuda.so a b/c b/d "kept/as is.tar""#;
    workspace
        .recipe("lib", &format!("[versions.1]\nsources = [{sources}]\n[build]\nscript = '{script} # {}'", nonce()))
        .ok("lock");
    workspace.ok("build --target pkg-lib --engine docker").says(&["Built lib"]);
}

#[test]
#[ignore = "needs an engine"]
fn the_plain_dockerfile_builds_with_docker_alone_and_checks_its_downloads() {
    let _turn = turn("docker");
    let workspace = Workspace::real(
        r#"packages.libjpeg-turbo = "2.1.5"
        project = { path = ".", build.script = "gcc main.c -o main -ljpeg; pkg-config --exists libjpeg" }
        tests.links.run = "./main; ldd main | grep /opt/envgen/; test ! -e lockfiles; touch /litter""#,
    );
    workspace.write(
        "main.c",
        "#include <stdio.h>\n#include <jpeglib.h>\nint main() { struct jpeg_error_mgr e; return !jpeg_std_error(&e); }",
    );
    workspace.ok("lock");
    let docker =
        |args: &str| workspace.finish(Command::new("docker").args(args.split(' ')).current_dir(workspace.path("")));

    // The seed is made here, so that no test pulls from a container registry.
    let cache = workspace.ok("fetch").stdout;
    workspace.write("Dockerfile", workspace.ok("render --sources=context").stdout);
    docker(&format!("build --target=seed --tag=localhost/envgen/seed --build-context=envgen-cache={} .", cache.trim()))
        .ok();

    let ca = std::env::var("SSL_CERT_FILE").map(|file| format!("--secret=id=ca,src={file} ")).unwrap_or_default();
    let build =
        format!("build --network=host --build-arg=SEED=localhost/envgen/seed {ca}--tag=localhost/envgen/plain .");
    workspace.write("Dockerfile", workspace.ok("render").stdout);
    docker(&build).ok();
    let listing = docker("run --rm --network=none localhost/envgen/plain ls / /src /run").ok().stdout;
    assert!(listing.contains("main\n") && !listing.contains("litter") && !listing.contains("passed"), "{listing}");

    let (right, wrong) = ("254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c", sha256("wrong"));
    workspace.edit("Dockerfile", right, &wrong);
    docker(&build).fails(1).says(&[&format!("expected {wrong}, found {right}")]);
}
