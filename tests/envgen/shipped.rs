//! The recipes and images of this repository.

use crate::support::{Workspace, assert_has, repository, stages};

fn in_repository(args: &str) -> String {
    let workspace = Workspace::new("");
    workspace.finish(workspace.command(args).arg("-C").arg(repository())).ok().stdout
}

#[test]
fn the_committed_locks_are_fresh() {
    let names = |folder: &str| {
        let files = std::fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
        std::collections::BTreeSet::from_iter(files.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()))
    };
    assert_eq!(names("lockfiles"), names("images"));

    // A lock of an older format, or with an older seed or built-in recipe, passes `--check` too.
    let format = Workspace::new("").lock()["format"].clone();
    for image in names("images") {
        in_repository(&format!("lock {image} --check"));
        assert_has(&in_repository(&format!("update {image} --recipes --dry-run --offline")), &["nothing to move"]);
        let lock = std::fs::read_to_string(repository().join(format!("lockfiles/{image}.lock"))).unwrap();
        assert_eq!(lock.parse::<toml::Table>().unwrap()["format"], format, "{image}");
    }
}

#[test]
fn opencv_3_3_0_is_pinned_by_its_published_digest_and_built_like_3_4_0() {
    let (old, new) = (stages(&in_repository("render -V cu124-cv33")), stages(&in_repository("render")));
    let source = "8bb312b9d9fd17336dc1f8b3ac82f021ca50e2034afc866098866176d985adc6 https://github.com/opencv/opencv/archive/3.3.0.tar.gz";
    assert_has(&old["fetch-pkg-opencv"], &[source]);
    let steps = |text: &str| text.split_once("args=(").unwrap().1.to_owned();
    assert_eq!(steps(&old["steps-pkg-opencv"]), steps(&new["steps-pkg-opencv"]));
}

#[test]
fn cuda_changes_none_of_the_cpu_libraries() {
    let (cpu, cuda) = (stages(&in_repository("render -V cpu")), stages(&in_repository("render -V cu124")));
    for stage in ["pkg-jemalloc", "pkg-libjpeg-turbo", "pkg-openblas", "pkg-opencv"] {
        assert_eq!(cpu[stage], cuda[stage]);
    }
    assert!(!cuda["dev"].contains("stubs") && !cuda["dev"].contains("compat"));
}

#[test]
fn nothing_is_left_to_the_machine_that_builds() {
    let workspace =
        Workspace::new("platforms = [\"linux/amd64\", \"linux/arm64\"]\npackages = { malloc = \"*\", blas = \"*\" }");
    for (platform, page, target) in
        [("amd64", "--with-lg-page=12", "TARGET=NEHALEM"), ("arm64", "--with-lg-page=16", "TARGET=ARMV8")]
    {
        let stages = workspace.stages(&format!("--platform linux/{platform}"));
        assert_has(&stages["steps-pkg-jemalloc"], &[page, "--disable-initial-exec-tls"]);
        assert_has(&stages["steps-pkg-openblas"], &[target, "DYNAMIC_ARCH=1", "NUM_THREADS=128"]);
    }
}

#[test]
fn every_version_of_every_recipe_locks_renders_and_is_in_the_docs() {
    let workspace = Workspace::new("");
    let docs = std::fs::read_to_string(repository().join("docs/packages.md")).unwrap();
    for recipe in workspace.ok("recipes --json").json().as_array().unwrap() {
        for version in recipe["versions"].as_array().unwrap() {
            let (name, version) = (recipe["name"].as_str().unwrap(), version.as_str().unwrap());
            let options = if name == "nccl" && version.contains('-') { "source = true" } else { "" };
            let package = format!("packages.{name} = {{ version = \"={version}\", options = {{ {options} }} }}");
            workspace.image(&format!("{package}\ngpu.architectures = [\"75\"]"));
            assert_has(&workspace.stages("")[&format!("steps-pkg-{name}")], &["/steps/check.sh"]);
            assert_has(&docs, &[&format!("| {name} | {version} |")]);
        }
    }
}

#[test]
fn recipes_are_listed_outside_any_workspace() {
    let workspace = Workspace::new("");
    assert_has(
        &workspace.ok("recipes -C /").stdout,
        &["jemalloc", "libjpeg-turbo", "nccl", "openblas", "opencv", "tensorrt", "cuda"],
    );
    assert_has(&workspace.ok("recipes blas").stdout, &["openblas: ", "no LAPACK", "threads = 128"]);
}

/// When this changes and the lock has not, every user rebuilds those stages. Say so in the changelog.
#[test]
fn the_keys_of_the_shipped_images() {
    let plan: serde_json::Value = serde_json::from_str(&in_repository("plan --json")).unwrap();
    let steps =
        ["packages", "environments", "projects", "suites"].into_iter().flat_map(|list| plan[list].as_array().unwrap());
    let line = |step: &serde_json::Value| {
        let [id, target, name, key] =
            ["id", "target", "name", "key"].map(|field| step[field].as_str().unwrap_or_default());
        format!("{} {id} {}\n", &key[..16], if target == "build" && !name.is_empty() { name } else { target })
    };
    insta::assert_snapshot!(steps.map(line).collect::<String>());
}

#[test]
fn people_can_read_the_lock_and_the_dockerfile_of_gpu_core() {
    let lines = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap().lines().count();
    assert!(lines(repository().join("lockfiles/gpu-core.lock")) <= 800);
    let folder = tempfile::tempdir().unwrap();
    in_repository(&format!("render -V cu124 --out-dir {}", folder.path().display()));
    assert!(lines(folder.path().join("Dockerfile")) <= 500);
}
