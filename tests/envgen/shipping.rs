//! What leaves the build: `runtime`, `artifacts`, the SBOM and the install script.

use std::collections::BTreeSet;

use crate::support::engine::{nonce, on_each_engine, turn};
use crate::support::{Workspace, assert_has};

on_each_engine!(artifacts_load_elsewhere);

const BUILD: &str = r#"
mkdir -p $PREFIX/{bin,lib,include} pkg/app pkg/app-1.dist-info
gcc main.c -o $PREFIX/bin/app -lz -fopenmp
touch $PREFIX/include/app.h $PREFIX/lib/libapp.a pkg/app-1.dist-info/RECORD
gcc -shared -fPIC main.c -o pkg/app/core.so -lz -fopenmp
(cd pkg && zip -qr $PREFIX/app-1-py3-none-linux_x86_64.whl .)
"#;

fn project() -> Workspace {
    let workspace = Workspace::real(
        r#"packages = { zlib = "*", unused = "*" }
        apt = { build = ["zip"], run = ["libgomp1"] }
        project = { path = "src", build.script = "bash -eu build.sh", artifacts.smoke = "bin/app | grep 1.3.1" }"#,
    );
    workspace.recipe("unused", "license = 'MIT'\n[build]\nscript = 'touch $PREFIX/file'").write("src/build.sh", BUILD);
    workspace.write("src/main.c", "#include <omp.h>\n#include <stdio.h>\n#include <zlib.h>\nint main() { puts(zlibVersion()); return omp_in_parallel(); }");
    workspace.ok("lock");
    workspace
}

fn artifacts_load_elsewhere(engine: &str) {
    let workspace = project();
    workspace.ok(&format!("build --engine {engine} --target artifacts --output out"));
    let script =
        "cd out; sha256sum --check SHA256SUMS; ldd bin/app; cat BUILD-INFO.txt; python3 -m zipfile --list *.whl";
    assert_eq!(workspace.sh("out/bin/app"), "1.3.1");
    let report = workspace.tool("bash", &["-ec", script]).ok().stdout;
    assert_has(
        &report,
        &["out/bin/../lib/libz.so.1", "out/bin/../lib/libgomp.so.1", "package: zlib 1.3.1", "app.libs/libz.so.1"],
    );

    workspace.edit("images/app.toml", "artifacts.smoke", "artifacts.bundle = ['libz.*'], artifacts.smoke").ok("lock");
    workspace
        .fails(&format!("build --engine {engine} --output out"), 1)
        .says(&["needs libgomp.so.1: add it to 'bundle' or 'system'"]);
}

#[test]
#[ignore = "needs an engine"]
fn runtime_has_only_what_the_project_loads() {
    let _turn = turn("docker");
    let workspace = project();
    let script = "app; id -u; command -v gcc || echo no compiler; find /opt ! -type d | cut -d - -f 2- | sort";
    let expected =
        "1.3.1\n1000\nno compiler\n/opt/project/bin/app\nzlib-1.3.1/lib/libz.so.1\nzlib-1.3.1/lib/libz.so.1.3.1\n";
    assert_eq!(workspace.inside("runtime", script), expected);
    assert_has(&workspace.ok("audit --engine docker").stdout, &["0 findings"]);

    workspace.edit("images/app.toml", r#"run = ["libgomp1"]"#, "run = []").ok("lock");
    workspace
        .fails("build --engine docker --target runtime", 1)
        .says(&["needs libgomp.so.1: add libgomp1 to [apt] run"]);
}

#[test]
#[ignore = "needs an engine"]
fn the_sbom_is_valid_and_lists_what_the_image_has() {
    let _turn = turn("docker");
    let workspace = project();
    let validate = "import sys; from cyclonedx.schema import SchemaVersion as V; from cyclonedx.validation.json import JsonStrictValidator as S
sys.exit(S(V.V1_6).validate_str(open('sbom.json').read()))";
    let python = std::env::var("ENVGEN_TEST_PYTHON").expect("scripts/test names a Python with CycloneDX's validator");
    let inventory = r"dpkg-query --show --showformat '${Package} ${Version}\n'
                      ls /opt/envgen | cut -d - -f 2- | sed 's/-/ /'";
    // `runtime` has no file of `unused`, but the project was built with it, so it may be linked in.
    for (stage, only_listed) in [("dev", &[][..]), ("runtime", &["unused 1"])] {
        let output = workspace.ok(&format!("sbom --target {stage}"));
        workspace.write("sbom.json", &output.stdout).tool(&python, &["-c", validate]).ok();
        let sbom = output.json();
        let components = sbom["components"].as_array().unwrap().iter().filter(|item| item["type"] == "library");
        let listed: BTreeSet<String> =
            components.map(|item| format!("{} {}", item["name"], item["version"]).replace('"', "")).collect();
        let found: BTreeSet<String> = workspace.inside(stage, inventory).lines().map(str::to_owned).collect();
        assert_eq!(Vec::from_iter(found.difference(&listed)), [""; 0], "{stage}");
        assert_eq!(Vec::from_iter(listed.difference(&found)), only_listed, "{stage}");

        let edges = sbom["dependencies"].as_array().unwrap();
        let bash = edges.iter().find(|edge| edge["ref"].as_str().unwrap().starts_with("pkg:deb/debian/bash@")).unwrap();
        assert_has(&bash["dependsOn"].to_string(), &["pkg:deb/debian/libc6@", "upstream=glibc"]);
        assert_has(&output.stdout, &["\"expression\": \"Zlib\"", "pkg:generic/zlib@1.3.1?checksum=sha256:60dd315c"]);
    }
    let slice = workspace.inside("dev", "cat /usr/local/share/envgen/lock.json");
    assert!(slice.contains("60dd315c") && !slice.contains("pool/"));
}

#[test]
#[ignore = "needs an engine"]
fn the_install_script_sets_a_bare_debian_up() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages = { zlib = '*', text = '*' }");
    let line = r#"a "b" 'c' $d `f` \g {{ é # <<EOF \"#;
    let script = toml::Value::from(format!("cat >$PREFIX/text <<'END'\n{line}\nEOF\nEND\n# {}", nonce()));
    let recipe = format!(
        "exports.env = {{ TEXT = '{{{{prefix}}}}/text', LINE = {} }}\n[build]\nscript = {script}",
        toml::Value::from(line)
    );
    workspace.recipe("text", &recipe).ok("lock");
    workspace.write("install.sh", workspace.ok("render --format shell").stdout);
    workspace.write("main.c", "#include <stdio.h>\n#include <zlib.h>\nint main() { puts(zlibVersion()); }");

    let base = workspace.ok("build --engine docker --target base").stdout;
    let (files, cache) = (format!("--volume={}:/w:ro", workspace.path("").display()), workspace.ok("fetch").stdout);
    let cache = format!("--volume={}:/cache/files:ro", cache.trim());
    let run = |script: &str| {
        let flags = ["run", "--rm", "--network=none", &files, &cache, "--env=ENVGEN_CACHE_DIR=/cache"];
        workspace.tool("docker", &[&flags[..], &[base.trim(), "bash", "-ec", script]].concat())
    };
    let script = r#"bash /w/install.sh >&2; bash /w/install.sh >&2; . /opt/envgen/app-default.sh; gcc /w/main.c -lz; ./a.out; cat "$TEXT"; echo "$LINE""#;
    assert_eq!(run(script).ok().says(&["zlib is already there"]).stdout, format!("1.3.1\n{line}\nEOF\n{line}\n"));
    run("sed -i s/bookworm/trixie/ /etc/os-release; bash /w/install.sh")
        .fails(1)
        .says(&["is for debian bookworm amd64, and this machine is debian trixie"]);
    run("sed s/amd64\\ /arm64\\ / /w/install.sh | bash").fails(1).says(&["is for debian bookworm arm64"]);
}
