//! A lock that a released envgen wrote works under every later one, and keeps its pins when it is rewritten.
//!
//! Never regenerate a fixture to make this pass. A new lock format gets new ones.
//!
//! | In `tests/fixtures` | Holds |
//! | --- | --- |
//! | `format-1` | Built-in recipes, on the real Debian |
//! | `format-1-inputs` | A real base image, repository, wheels and git source |
//! | `format-1-every-key` | Every key of images and recipes, and every field of the lock, on mocks |
//! | `format-1-small` | A lock on the mock of Debian. `update.patch` is what `update lib ssl` did to it |
//! | `format-1-buildable` | A project that builds in seconds |
//! | `format-1-shipped.tar.zst` | The project's own images, recipes and locks, as they were released |

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use serde_json::json;
use toml::Value;

use crate::checkouts::make_repositories;
use crate::support::engine::turn;
use crate::support::{Workspace, archive, assert_has, differing, repository, stages};

const LOCK: &str = "lockfiles/app.lock";

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures").join(name)
}

fn released(name: &str) -> Workspace {
    Workspace::copy_of(&fixture(name)).with_path()
}

fn shipped() -> Workspace {
    let folder = tempfile::tempdir().unwrap();
    let file = fs::File::open(fixture("format-1-shipped.tar.zst")).unwrap();
    tar::Archive::new(zstd::Decoder::new(file).unwrap()).unpack(&folder).unwrap();
    Workspace::copy_of(folder.path()).with_path()
}

/// With the archive that `format-1-small` was locked on.
fn on_the_mock(name: &str) -> Workspace {
    let workspace = released(name);
    workspace.write("archive.asc", workspace.key.public());
    workspace.publish("bookworm", &archive::with_tools("ssl 1\nasm 1"));
    workspace.publish("bookworm-updates", "python3 3.11.2-1");
    workspace.publish("bookworm-security", "");
    workspace
}

fn small() -> Workspace {
    on_the_mock("format-1-small")
}

/// The entries of a table that a lock may leave out.
fn entries(table: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    table.into_iter().flat_map(|table| table.as_table().unwrap())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Every string in a value, with the key that it is under.
fn strings<'a>(key: &'a str, value: &'a Value) -> Vec<(&'a str, &'a str)> {
    match value {
        Value::String(text) => vec![(key, text)],
        Value::Array(items) => items.iter().flat_map(|item| strings(key, item)).collect(),
        Value::Table(table) => table.iter().flat_map(|(key, item)| strings(key, item)).collect(),
        _ => Vec::new(),
    }
}

/// The digests of the sources, wheels and `.deb` files in a value.
fn digests(value: &Value) -> impl Iterator<Item = &str> {
    strings("", value).into_iter().filter(|(key, _)| *key == "sha256").map(|(_, digest)| digest)
}

/// A lock of format 1, read as plain TOML, so that nothing expected of the migration comes from envgen.
struct Format1(Value);

impl Format1 {
    fn read(workspace: &Workspace, path: &str) -> Self {
        let lock = Value::Table(workspace.read(path).parse().unwrap());
        assert_eq!(lock["format"].as_integer(), Some(1));
        Self(lock)
    }

    /// Each variant and platform, with its table.
    fn variants(&self) -> impl Iterator<Item = (&String, &String, &Value)> {
        entries(self.0.get("variants")).flat_map(|(name, platforms)| {
            entries(Some(platforms)).map(move |(platform, table)| (name, platform, table))
        })
    }

    fn packages<'a>(&'a self, variant: &'a Value) -> impl Iterator<Item = (&'a String, &'a Value)> {
        entries(variant.get("packages")).map(|(name, id)| (name, &self.0["packages"][text(id)]))
    }

    fn file(&self, digest: &Value) -> &str {
        text(&self.0["files"][text(digest)]["text"])
    }

    fn seed(&self) -> String {
        text(&self.file(&self.0["kit"]["kit.toml"]).parse::<toml::Table>().unwrap()["seed"]).to_owned()
    }

    /// Every digest of something from outside, and every date of an index.
    fn pins(&self) -> BTreeSet<&str> {
        let mut pins: BTreeSet<&str> = digests(&self.0).collect();
        for (name, table) in entries(Some(&self.0)) {
            for (key, value) in strings(name, table) {
                match (name.as_str(), key) {
                    ("found", _) | ("debs", "snapshot") | ("bases", "index" | "manifest" | "digest") => {
                        pins.insert(value.trim_start_matches("sha256:"));
                    }
                    _ => {}
                }
            }
        }
        pins
    }

    /// The digests of the `.deb` files that each stage of a variant fetches, in their waves.
    fn waves(&self, variant: &Value) -> BTreeMap<String, Vec<Vec<&str>>> {
        let project = variant.get("project");
        let mut roots = vec![
            ("apt-dev".to_owned(), variant.get("dev")),
            ("downloader".to_owned(), variant.get("downloader")),
            ("unpacker".to_owned(), variant.get("unpacker")),
            ("apt-runtime".to_owned(), project.map(|project| &project["debs"])),
            ("packager".to_owned(), project.map(|project| &project["artifacts"]["tools"])),
        ];
        roots.extend(self.packages(variant).map(|(name, package)| (format!("apt-pkg-{name}"), package.get("deb-set"))));

        let digest = |id: &Value| text(&self.0["debs"][text(id)]["sha256"]);
        let mut lists = BTreeMap::new();
        for (own, mut id) in roots {
            while let Some(set) = id.map(|id| &self.0["deb-sets"][text(id)]) {
                let waves = set.get("waves").into_iter().flat_map(|waves| waves.as_array().unwrap());
                let waves: Vec<_> = waves.map(|wave| wave.as_array().unwrap().iter().map(digest).collect()).collect();
                if !waves.is_empty() {
                    lists.insert(format!("fetch-{}", set.get("stage").map_or(&*own, text)), waves);
                }
                id = set.get("parent");
            }
        }
        lists
    }

    /// The digests of the sources and wheels of a variant.
    fn downloads<'a>(&'a self, variant: &'a Value) -> BTreeSet<&'a str> {
        let mut downloads = BTreeSet::new();
        for owner in self.packages(variant).map(|(_, package)| package).chain([variant]) {
            downloads.extend(digests(owner));
            downloads
                .extend(owner.get("wheel-set").into_iter().flat_map(|id| digests(&self.0["wheel-sets"][text(id)])));
        }
        downloads
    }
}

/// The digests that each `fetch-*` stage lists. A blank line ends a wave.
fn fetched(dockerfile: &str) -> BTreeMap<String, Vec<Vec<String>>> {
    let is_digest = |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let wave = |lines: &str| -> Vec<String> {
        lines.lines().filter_map(|line| line.split(' ').next()).filter(is_digest).map(str::to_owned).collect()
    };
    stages(dockerfile)
        .into_iter()
        .filter(|(stage, _)| stage.starts_with("fetch-"))
        .map(|(stage, text)| (stage, text.split("\n\n").map(wave).filter(|wave| !wave.is_empty()).collect()))
        .collect()
}

/// Runs each command that only reads a lock, checks what they print against `old`, and returns it.
fn read_by_every_command(workspace: &Workspace, image: &str, old: &Format1) -> BTreeMap<String, String> {
    let path = format!("lockfiles/{image}.lock");
    let lock = workspace.read(&path);
    let mut printed = BTreeMap::new();
    let mut run = |args: String| {
        let stdout = workspace.ok(&format!("{args} --offline")).stdout;
        assert!(workspace.read(&path) == lock, "`{args}` has changed the lock");
        printed.insert(args, stdout.clone());
        stdout
    };

    run(format!("lock {image} --check"));
    run("cache list --json".to_owned());
    assert_has(&run(format!("plan {image} --since HEAD")), &["nothing to build"]);
    let table: Vec<serde_json::Value> = serde_json::from_str(&run(format!("table {image} --json"))).unwrap();
    assert_eq!(table.len(), old.variants().count());

    for (name, platform, variant) in old.variants() {
        let pick = format!("{image} -V {name} --platform {platform}");
        let pinned = |(name, package): (&String, &Value)| {
            let options: BTreeMap<_, _> = entries(package.get("options")).collect();
            (name.clone(), json!({ "version": package["version"], "options": options }))
        };
        let column = table.iter().find(|column| column["variant"] == **name && column["platform"] == **platform);
        assert_eq!(
            column.unwrap()["packages"],
            json!(BTreeMap::from_iter(old.packages(variant).map(pinned))),
            "{pick}"
        );

        let dockerfile = run(format!("render {pick}"));
        assert_has(&dockerfile, &[&old.seed()]);
        let mut fetched = fetched(&dockerfile);
        // Format 1 had one stage for these two.
        let for_people = fetched.remove("fetch-dev").unwrap_or_default();
        fetched.entry("fetch-apt-dev".to_owned()).or_default().extend(for_people);
        for (stage, waves) in old.waves(variant) {
            assert_eq!(fetched.remove(&stage).unwrap_or_default(), waves, "{stage} of {pick}");
        }
        let others: BTreeSet<&str> = fetched.values().flatten().flatten().map(String::as_str).collect();
        assert_eq!(others, old.downloads(variant), "{pick}");

        let (_, package) = entries(variant.get("requested")).next().unwrap();
        for command in [format!("graph {pick}"), format!("sbom {pick}"), format!("why {pick} {}", text(package))] {
            assert_has(&run(command), &[text(package)]);
        }
    }
    printed
}

fn migrates(workspace: Workspace, image: &str) {
    let path = format!("lockfiles/{image}.lock");
    let old = Format1::read(&workspace, &path);
    workspace.commit();
    let before = read_by_every_command(&workspace, image, &old);

    workspace.ok(&format!("lock {image} --offline")).says(&[&path, "format 2"]);
    let written = workspace.read(&path);
    let new: toml::Table = written.parse().unwrap();
    assert_eq!((new["format"].as_integer(), text(&new["seed"])), (Some(2), &*old.seed()));
    assert_eq!(Vec::from_iter(old.pins().into_iter().filter(|pin| !written.contains(pin))), [""; 0], "pins are lost");
    for (name, files) in entries(old.0.get("recipes")) {
        let kept = strings(name, &new["recipes"][name]);
        for (file, digest) in entries(Some(files)) {
            assert!(kept.iter().any(|(_, text)| *text == old.file(digest)), "{name}/{file} has changed");
        }
    }

    workspace.ok(&format!("lock {image} --offline")).says(&["up to date"]);
    assert!(workspace.read(&path) == written, "a second `lock` has changed the lock");
    assert_eq!(differing(&before, &read_by_every_command(&workspace, image, &old)), "");
    assert_eq!(workspace.server.requests(), [""; 0]);
}

#[test]
fn a_lock_of_built_in_recipes_migrates() {
    migrates(released("format-1"), "app");
}

#[test]
fn a_lock_of_other_inputs_migrates() {
    let workspace = released("format-1-inputs");
    workspace.write("core/scale.c", "");
    migrates(workspace, "app");
}

#[test]
fn a_lock_of_every_key_migrates() {
    migrates(released("format-1-every-key"), "app");
}

#[test]
fn the_small_locks_migrate() {
    migrates(released("format-1-small"), "app");
    migrates(released("format-1-buildable"), "app");
}

#[test]
fn the_shipped_locks_migrate() {
    for image in ["faiss", "gloo", "gpu-core", "mxnet"] {
        migrates(shipped(), image);
    }
}

/// `lock` does not write a fresh lock, so running it twice shows nothing of the writer.
#[test]
fn a_migrated_lock_is_written_again_to_the_same_bytes() {
    let workspace = released("format-1");
    workspace.ok("lock --offline");
    let (image, migrated) = (workspace.read("images/app.toml"), workspace.read(LOCK));
    workspace.write("images/app.toml", format!("{image}\n[variants.twin]\n")).ok("lock --offline");
    assert_has(&workspace.read(LOCK), &["variants.twin"]);
    workspace.write("images/app.toml", image).ok("lock --offline");
    assert_eq!(workspace.read(LOCK), migrated);
}

#[test]
fn a_released_lock_is_stale_with_its_cause() {
    let workspace = small();
    workspace.edit("images/app.toml", r#"["asm"]"#, r#"["asm", "gdb"]"#);
    for command in ["lock --check", "render"] {
        let output = workspace.fails(command, 1).says(&["lockfiles/app.lock is stale", "+gdb"]);
        assert_eq!(output.stderr.matches("note:").count(), 1, "{}", output.stderr);
    }
}

#[test]
fn a_damaged_set_is_not_carried_over() {
    let workspace = small();
    let old = Format1::read(&workspace, LOCK);
    workspace.edit(LOCK, r#"waves = [["ssl_1_all"]]"#, r#"waves = [["ssl_1_all", "asm_1_all"]]"#);
    for command in ["lock --check", "render"] {
        workspace.fails(command, 1).says(&["lockfiles/app.lock is stale"]);
    }
    workspace.ok("lock");
    let stage = "fetch-apt-pkg-lib";
    let (_, _, variant) = old.variants().next().unwrap();
    assert_eq!(fetched(&workspace.ok("render").stdout)[stage], old.waves(variant)[stage]);
}

/// The scripts in this lock know of neither, so the Dockerfile must have this envgen's.
#[test]
fn a_released_lock_gains_git_or_python_and_keeps_its_pins() {
    let git = "sources = [{ git = 'file://ROOT/git/top', rev = 'v1' }]";
    for (file, gain, tool) in [
        ("recipes/codec/recipe.toml", git, "pool/git_1_all.deb"),
        ("images/app.toml", "python = {}", "pool/python3_3.11.2-1_all.deb"),
    ] {
        let workspace = on_the_mock("format-1");
        let old = Format1::read(&workspace, LOCK);
        make_repositories(&workspace);
        let gain = gain.replace("ROOT/", workspace.path("").to_str().unwrap());
        workspace.edit("images/app.toml", "[base]", "[base]\nkeys = ['archive.asc']");
        workspace.write(file, format!("{gain}\n{}", workspace.read(file)));
        workspace.publish("bookworm-security", "curl 99\nless 9999");
        workspace.fails("render", 1).says(&["is stale"]);

        let mut rendered = workspace.stages("");
        assert_has(&workspace.read(LOCK), &Vec::from_iter(old.pins().into_iter().chain([tool])));

        workspace.channel("").ok("update --recipes");
        let mut newest = workspace.stages("");
        for stages in [&mut rendered, &mut newest] {
            stages.retain(|stage, _| stage.starts_with("scripts-"));
        }
        assert!(!newest.is_empty());
        assert_eq!(differing(&newest, &rendered), "");
    }
}

/// After a merge with the side that has `update.patch`. Newer versions of what it must keep are there to be taken.
#[track_caller]
fn assert_recovers(workspace: &Workspace) {
    workspace.publish("bookworm-security", "ssl 2\nasm 2");
    workspace.edit("recipes/lib/recipe.toml", "[build]", "[versions.3]\n[build]");
    workspace.fails("render", 2).says(&["merge conflicts", "run `envgen lock`"]);
    workspace.ok("lock").says(&["the merge conflicts are resolved"]);
    assert_eq!(workspace.locked()["format"].as_integer(), Some(2));
    assert_eq!(workspace.ok("table --json").json()[0]["packages"]["lib"]["version"], "2");
    assert_has(&workspace.ok("render").stdout, &["pool/ssl_2_all.deb", "pool/asm_1_all.deb"]);
}

/// git takes most lines from the side that has migrated, and leaves only pieces of the other between its markers.
#[test]
fn a_merge_of_the_two_formats_is_recovered() {
    for (ours, theirs) in [("main", "updated"), ("updated", "main")] {
        for (style, then) in [("merge", "true"), ("diff3", "true"), ("merge", "git add --all")] {
            let workspace = small();
            workspace.commit();
            workspace.sh("git switch --quiet --create updated; git apply update.patch");
            workspace.commit();
            workspace.sh("git switch --quiet main");
            workspace.ok("lock --offline");
            workspace.commit();
            let merge =
                format!("git switch --quiet {ours}; git -c merge.conflictStyle={style} merge {theirs} || {then}");
            assert_has(&workspace.sh(&merge), &["Merge conflict in lockfiles/app.lock"]);
            assert_recovers(&workspace);
        }
    }
}

#[test]
fn an_answer_is_not_carried_over_to_another_cuda() {
    let workspace = released("format-1-every-key");
    workspace.edit("recipes/toolkit/recipe.toml", "[build]", "[versions.\"14.0\"]\n[build]");
    workspace.edit("images/app.toml", "toolkit = \"12\"", "toolkit = \"14\"");
    workspace.fails("lock --offline", 1).says(&["while solving"]);
}

#[test]
fn variants_that_shared_a_package_may_have_other_mirrors_for_it() {
    let workspace = released("format-1");
    let digest = "2db82d1e7119df3e71b7640219b6dfe84789bc0537983c3b7ac4f7189aecfeaa";
    let sources = format!("{{ urls = ['https://mirror.example/jemalloc.tar.bz2'], sha256 = '{digest}' }}");
    workspace
        .edit(
            "images/app.toml",
            "{ cuda = ",
            &format!("{{ jemalloc = {{ version = '=5.3.0', sources = [{sources}] }}, cuda = "),
        )
        .ok("lock --check");
}

#[test]
fn why_names_the_base_image_beside_a_stage_that_has_the_same_version() {
    let answer = released("format-1-every-key").ok("why libc6 -V devel").stdout;
    assert_has(&answer, &["the base image", "busybox-static"]);
}

#[test]
fn a_conflict_of_two_whole_locks_is_recovered() {
    let workspace = small();
    workspace.ok("lock --offline");
    let migrated = workspace.read(LOCK);
    let workspace = small();
    workspace.sh("git init --quiet; git apply update.patch");
    let updated = workspace.read(LOCK);
    for (ours, theirs) in [(&migrated, &updated), (&updated, &migrated)] {
        assert_recovers(small().write(LOCK, format!("<<<<<<< ours\n{ours}=======\n{theirs}>>>>>>> theirs\n")));
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let workspace = small();
    workspace.edit(LOCK, "\nformat = 1\n", "\nformat = 3\n");
    for command in ["lock", "lock --check", "update", "render"] {
        workspace.fails(command, 2).says(&["lockfiles/app.lock", "format 3", "upgrade envgen"]);
    }
}

#[test]
#[ignore = "needs an engine"]
fn a_released_lock_builds_and_passes_its_suite() {
    let _turn = turn("docker");
    let workspace = Workspace::real("");
    workspace.tool("cp", &["-R", &format!("{}/.", fixture("format-1-buildable").display()), "."]).ok();
    let lock = workspace.read(LOCK);
    let output = workspace.ok("test --engine docker");
    assert_has(&(output.stdout + &output.stderr), &["hello from format 1"]);
    assert!(workspace.read(LOCK) == lock, "the lock has changed");
}

#[test]
fn a_released_lock_takes_fixes_and_gains_its_source_packages_with_every_pin() {
    let workspace = small();
    workspace.ok("sbom").says(&["does not name the source packages of", "update app --security"]);
    let graph = workspace.ok("graph --json").stdout;
    // The index no longer lists the pinned `ssl`, so its file is asked.
    workspace.publish("bookworm", &archive::with_tools("asm 1").replace("libc6 1\n", "libc6 1; Source: glibc\n"));
    workspace.publish("bookworm-security", "libc6 2; Source: glibc");
    assert_has(&workspace.ok("update --security").stdout, &["format 1 -> format 2", "libc6 1 -> 2", "rebuilds 0 of"]);
    assert_eq!((workspace.ok("sbom").stderr, workspace.ok("graph --json").stdout), (String::new(), graph));
    let relations = &workspace.locked()["relations"];
    assert_eq!(["libc6 1 all", "ssl 1 all"].map(|label| text(&relations[label]["source"])), ["glibc", "ssl"]);
}
