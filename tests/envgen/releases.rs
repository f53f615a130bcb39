//! When a pipeline publishes, what a release keeps, and `verify --release`. All against a real registry.

use serde_json::Value;

use crate::support::engine::{nonce, on_each_engine, turn};
use crate::support::{Registry, Workspace, assert_has, sha256};

on_each_engine!(a_release_is_built_again_from_the_registry_alone);

/// `project` has further keys of `[project]`.
fn workspace(registry: &Registry, engine: &str, project: &str) -> Workspace {
    let mut workspace = Workspace::real(&format!(
        "publish-variants = ['default']\npackages.lib = '*'\ntests.unit.run = 'grep . main'\n[project]\npath = 'src'\n{project}"
    ));
    workspace.env.extend([("ENVGEN_REGISTRY", registry.host.clone()), ("ENVGEN_ENGINE", engine.to_owned())]);
    let url = workspace.server.put("/lib.txt", "private");
    let source = format!("sources = [{{ urls = ['{url}'], unpack = false }}]");
    workspace.recipe("lib", &format!("{source}\n[build]\nscript = 'cp lib.txt $PREFIX'"));
    workspace.write("src/main", "A").write(".gitignore", "envgen-out").ok("lock");
    workspace.commit();
    workspace
}

/// Runs the jobs that the plan asks for. Returns what the last of them has said, if that is `publish`.
#[track_caller]
fn pipeline(workspace: &Workspace, flags: &str) -> Option<String> {
    let jobs = workspace.ok(&format!("ci plan {flags}")).json();
    let run = |job: &str| jobs[job][0].is_object().then(|| workspace.ok(&format!("ci {job} {flags}")).stderr);
    let [.., published] = ["build", "test", "publish"].map(run);
    published
}

fn published(registry: &Registry) -> String {
    Vec::from_iter(registry.tags("app").into_iter().filter(|tag| tag.starts_with("default"))).join(" ")
}

#[test]
#[ignore = "needs an engine"]
fn only_release_tags_run_the_command_unless_more_is_asked_for() {
    let (_turn, registry) = (turn("docker"), Registry::start(None));
    let command = "'echo \"uploaded $(<main) on $ENVGEN_EVENT\"; sha256sum --check SHA256SUMS; cat BUILD-INFO.txt'";
    let workspace =
        workspace(&registry, "docker", &format!("build.script = 'cp main $PREFIX'\npublish.run = {command}"));

    assert_eq!((pipeline(&workspace, "--event release-branch"), published(&registry)), (None, String::new()));
    assert_has(&workspace.ok("plan --registry").stdout, &["nothing to build"]);
    assert_eq!(pipeline(&workspace, "--event main --release backup"), None);
    assert!(!pipeline(&workspace, "--event main").unwrap().contains("uploaded"));
    let commit = format!("commit: {}\n", workspace.sh("git rev-parse HEAD"));
    let said = pipeline(&workspace, "--event main --release v1").unwrap();
    assert_has(&said, &["uploaded A on main", "release: v1", &commit]);
    assert_eq!(pipeline(&workspace, "--event main --release v1"), None);

    workspace.edit("images/app.toml", "publish.run", "publish.on = ['nightly']\npublish.run").write("src/main", "B");
    workspace.fails("ci publish --event nightly", 1).says(&["have not passed: unit"]);
    assert_has(&pipeline(&workspace, "--event nightly").unwrap(), &["uploaded B on nightly", "-dirty"]);
    assert_eq!(
        published(&registry),
        "default default-dev default-nightly default-nightly-dev default-v1 default-v1-dev default-v1-files default-v1-inputs"
    );
    assert_eq!(registry.digest("app", "default"), registry.digest("app", "default-v1"));
}

#[test]
#[ignore = "needs an engine"]
fn a_finding_of_audit_keeps_all_from_being_published() {
    let (_turn, registry) = (turn("docker"), Registry::start(None));
    let build = "build.script = 'echo \"int main() {}\" | cc -xc - -o $PREFIX/app -Wl,-rpath,/tmp'";
    let workspace = workspace(&registry, "docker", &format!("{build}\npublish = 'echo uploaded'"));
    workspace.ok("ci build --event main");
    workspace.ok("ci test --event main");
    let refused = workspace.fails("ci publish --event main --release v1", 1).says(&["/opt/project/app", "/tmp"]);
    assert_eq!((refused.stderr.contains("uploaded"), published(&registry)), (false, String::new()));
    workspace.write("envgen.toml", "ci.audit = false").ok("ci publish --event main");
    assert_eq!(published(&registry), "default default-dev");
}

#[test]
#[ignore = "needs an engine and oras"]
fn oras_fetches_the_files_of_a_release_and_private_inputs_stay_out_unless_allowed() {
    let (_turn, registry) = (turn("docker"), Registry::start(None));
    let workspace = workspace(&registry, "docker", "build.script = 'cp main $PREFIX'");
    let pull =
        |tag: &str| workspace.sh(&format!("oras pull --plain-http {}/app:default-{tag} -o ../{tag}", registry.host));
    workspace.write("envgen.toml", "ci.push-project = false");
    pipeline(&workspace, "--event main --release 1.0+a").unwrap();
    pull("1.0_a-files");
    let stem = "app-1.0_a-default-amd64";
    let names =
        ["dev.cdx.json", "provenance.json", "runtime.cdx.json", "tar.gz"].map(|ending| format!("{stem}.{ending}"));
    assert_eq!(workspace.sh("ls ../1.0_a-files"), names.join("\n"));
    assert_eq!(workspace.tool("grep", &["-r", "lib.txt", "../1.0_a-files"]).code, Some(1));

    let report = workspace
        .sh(&format!("cd ..; tar -xf 1.0_a-files/*.gz; cd {stem}; sha256sum --quiet -c SHA256SUMS; cat BUILD*"));
    let provenance = workspace.read(&format!("../1.0_a-files/{}", names[1]));
    let (commit, lock) = (workspace.sh("git rev-parse HEAD"), sha256(workspace.read("lockfiles/app.lock")));
    let dev = registry.digest("app", "default-1.0_a-dev").replace("sha256:", "");
    for text in [&report, &provenance] {
        assert_has(text, &[&commit, &lock, &dev, env!("CARGO_PKG_VERSION"), "docker 2"]);
    }
    let subjects = serde_json::from_str::<Value>(&provenance).unwrap()["subject"].take();
    let archive = sha256(std::fs::read(workspace.path(&format!("../1.0_a-files/{}", names[3]))).unwrap());
    assert_has(&subjects.to_string(), &[&archive, &registry.digest("app", "default-1.0_a")[7..], &dev]);

    let has_source =
        |tag: &str| registry.manifest(&registry.digest("app", tag)).to_string().contains(&sha256("private"));
    let said = pipeline(workspace.write("envgen.toml", ""), "--event main --release 2").unwrap();
    assert_has(&said, &["of which 1 are new"]);
    assert_eq!(["default-1.0_a-inputs", "default-2-inputs"].map(has_source), [false, true]);
    pull("2-files");
    assert_eq!(
        workspace.read("../2-files/app-2-default-amd64.runtime.cdx.json"),
        workspace.ok("sbom --target runtime").stdout
    );
    for (field, other, advice) in
        [("envgen", "9.9", "with envgen 9.9, and"), ("engine", "podman 9", "with podman 9, and")]
    {
        workspace.sh(&format!(
            "cd ../2-files; oras manifest fetch-config --plain-http {tag} >../config
             sed 's/\"{field}\": \"[^\"]*\"/\"{field}\": \"{other}\"/' *.provenance.json >changed
             oras push --plain-http {other_tag} --config ../config:application/json changed:application/vnd.in-toto+json",
            tag = format_args!("{}/app:default-2-files", registry.host),
            other_tag = format_args!("{}/app:default-3-files", registry.host),
        ));
        // Another envgen matters only if it gives other keys.
        workspace.write("src/main", if field == "envgen" { "B" } else { "A" });
        workspace.fails("verify --release 3", 1).says(&[advice]);
    }
    pull("2-inputs");
    workspace
        .finish(workspace.command("fetch --offline --mirror ../2-inputs").env("ENVGEN_CACHE_DIR", workspace.cache()))
        .ok();
}

fn a_release_is_built_again_from_the_registry_alone(engine: &str) {
    let registry = Registry::start(None);
    let build = format!(
        "build.script = 'cp main $PREFIX; if [[ $(<main) == B ]]; then echo $SRANDOM >$PREFIX/main; fi # {}'",
        nonce()
    );
    let mut workspace = workspace(&registry, engine, &build);
    workspace.sh(
        "git clone --quiet . ../part; git submodule --quiet add \"$PWD/../part\" src/part; git commit --quiet -m part",
    );
    pipeline(&workspace, "--event main --release v1").unwrap();
    workspace.write("src/main", "edited").fails("verify --release v1", 1).says(&["not the sources", "src/main"]);
    workspace.write("src/main", "B").commit();
    pipeline(&workspace, "--event main --release v2").unwrap();
    workspace.fails("verify --release v3", 1).says(&["has no release v3"]);

    // Its source is gone, the mirrors have nothing, and the checkout has moved on.
    workspace.server.remove("/lib.txt");
    let (cache, mirror) = (workspace.cache().display().to_string(), format!("{}/nothing/debian", workspace.server.url));
    workspace.env.extend([("ENVGEN_CACHE_DIR", cache), ("ENVGEN_MIRROR_DEBIAN", mirror)]);
    workspace.server.requests();
    let report = workspace.ok("verify --release v1 --json").says(&["Checking out"]).json();
    assert_eq!(workspace.server.requests(), [""; 0]);
    let rebuilt = [0, 1].map(|index| report["images"][index]["second"].as_str().unwrap().to_owned());
    assert_eq!(rebuilt, ["default-v1-dev", "default-v1"].map(|tag| registry.digest("app", tag)));
    assert_eq!(report["images"][2]["stage"], "artifacts");

    workspace.fails("verify --release v2", 1).says(&["differs: runtime", "/opt/project/main", "differs: artifacts"]);
}
