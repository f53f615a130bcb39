//! `update --security`.

use serde_json::json;

use crate::support::engine::{nonce, on_each_engine, ran};
use crate::support::image::{Repository, debian};
use crate::support::{Workspace, archive, assert_has};

on_each_engine!(a_fix_reaches_the_suites_and_runtime_and_compiles_no_package);

const LOCK: &str = "lockfiles/app.lock";
const IMAGE: &str = "packages = { lib = '*', other = '*' }
apt = { build = ['ssl-dev'], run = ['ssl'], dev = ['gdb'] }
project = { path = 'src', build.script = 'true' }";

fn ssl(version: u8) -> String {
    format!("ssl-dev {version}; Depends: ssl (= {version})\nssl {version}; Source: openssl\n")
}

/// Locked on version 1 of everything. libc6, ssl and asm have had a fix since.
fn vulnerable(image: &str) -> Workspace {
    let workspace = Workspace::new(image);
    workspace.publish("bookworm", &archive::with_tools(&format!("{}asm 1\nssl-doc 1; Depends: ssl (= 1)", ssl(1))));
    workspace.recipe("lib", "apt.build = ['ssl-dev']").recipe("other", "apt.build = ['asm']");
    workspace.write("src/main", "").ok("lock");
    workspace.publish("bookworm-security", &format!("{}libc6 2\nasm 2\nssl-doc 2; Depends: ssl (= 2)", ssl(2)));
    workspace
}

/// The `.deb` packages of a stage that are not at version 1.
fn fixed(workspace: &Workspace, stage: &str) -> String {
    let sbom = workspace.ok(&format!("sbom --target {stage}")).json();
    let components = sbom["components"].as_array().unwrap().iter();
    let moved = components.filter(|item| item["type"] == "library" && item["version"] != "1");
    let mut labels = Vec::from_iter(moved.map(|item| format!("{} {}", item["name"], item["version"]).replace('"', "")));
    labels.sort();
    labels.join(", ")
}

#[test]
fn pending_fixes_are_listed_and_then_go_only_on_what_is_shipped() {
    let workspace = vulnerable(IMAGE);
    workspace.publish("bookworm-updates", "make 2");
    let keys = workspace.keys("default");
    workspace.commit();
    let listed = [".deb libc6 1 -> 2", ".deb ssl 1 -> 2", ".deb ssl-dev 1 -> 2"];
    workspace
        .fails("update --security --check", 1)
        .says(&listed)
        .says(&["no fix for these pins", "package: lib 1, other 1"]);
    assert_eq!(workspace.run("update --security --check --json").json()[0]["moved"].as_array().unwrap().len(), 3);
    let doctor = workspace.run("doctor --json").stdout;
    assert_has(&doctor, &["pending for 3 of its .deb packages: libc6, ssl, ssl-dev", "update app --security"]);

    let report = workspace.ok("update --security").stdout;
    assert_has(&report, &[&listed[..], &["This rebuilds 0 of 2 packages."]].concat());
    assert_eq!(workspace.keys("default"), keys);
    assert_eq!(fixed(&workspace, "runtime"), "libc6 2, ssl 2");
    assert_eq!([fixed(&workspace, "dev"), fixed(&workspace, "test")], ["libc6 2, ssl 2, ssl-dev 2"; 2]);
    assert_has(&workspace.ok("why ssl").stdout, &["ssl 2 (deb)\n- it is a security fix"]);
    assert_has(&workspace.stages("")["security-runtime"], &["FROM apt-runtime"]);
    assert_has(&workspace.ok("update --security --check").stdout, &["lacks no security fix"]);
    assert!(!workspace.run("doctor --json").stdout.contains("pending"));

    let workspace = workspace.with_path();
    assert_has(&workspace.ok("plan --since HEAD").stdout, &[&listed[..], &["To do: 0 packages"]].concat());
    let moved = json!({ "image": "app", "kind": "deb", "name": "libc6", "from": ["1"], "to": ["2"] });
    assert_eq!(workspace.ok("plan --since HEAD --json").json()["moved"][0], moved);
}

#[test]
fn without_a_fix_the_lock_keeps_its_bytes() {
    let workspace = vulnerable(IMAGE);
    workspace.publish("bookworm-security", "asm 2");
    let before = workspace.read(LOCK);
    assert_has(&workspace.ok("update --security").stdout, &["nothing to move"]);
    assert_eq!(workspace.read(LOCK), before);
    workspace.fails("update --check", 2);
    workspace.fails("update --security --debs", 2);
    workspace.fails("update --security ssl", 2).says(&["all fixes or none"]);
    workspace.edit("images/app.toml", "'gdb'", "'zip'").fails("update --security --check", 1).says(&["is stale"]);
}

#[test]
fn lock_keeps_the_fixes_and_moving_every_deb_folds_them_in() {
    let workspace = vulnerable(IMAGE);
    workspace.ok("update --security");
    let taken = workspace.read(LOCK);
    workspace.publish("bookworm-security", &format!("{}libc6 3\nssl-doc 2; Depends: ssl (= 2)", ssl(2)));
    workspace.ok("lock --check --offline");
    workspace.ok("lock");
    assert_eq!(workspace.read(LOCK), taken);

    // The tools for people go on top of the fixes, and a new variant gets those too.
    let variants = "variants = { default = {}, new.apt.run = ['ssl', 'zip'] }\ndefault-variant = 'default'";
    workspace
        .image(&format!("{}\n{variants}", IMAGE.replace("'gdb'", "'ssl-doc'").replace("['ssl']", "['ssl', 'perl']")));
    workspace.ok("lock");
    assert_eq!(fixed(&workspace, "dev"), "libc6 2, ssl 2, ssl-dev 2, ssl-doc 2");
    assert_eq!([fixed(&workspace, "runtime"), fixed(&workspace, "runtime -V new")], ["libc6 2, ssl 2"; 2]);

    assert_has(&workspace.ok("update --security").stdout, &["libc6 2 -> 3", "rebuilds 0 of 2"]);
    assert_has(&workspace.ok("update --debs").stdout, &["libc6 1 -> 3", "rebuilds 2 of 2"]);
    assert!(!workspace.read(LOCK).contains("security-") && !workspace.debs().contains_key("libc6_1_all"));
    assert_eq!(fixed(&workspace, "runtime"), "libc6 3, ssl 2");
}

#[test]
fn a_fix_of_a_tool_for_people_compiles_nothing_at_all() {
    let workspace = vulnerable(IMAGE).with_path();
    workspace.publish("bookworm-security", "gdb 2");
    workspace.commit();
    workspace.ok("update --security");
    assert_eq!([fixed(&workspace, "dev"), fixed(&workspace, "test")], ["gdb 2", ""]);
    assert_has(&workspace.ok("plan --since HEAD").stdout, &["0 packages, 1 environment, 0 projects"]);
}

#[test]
fn a_package_that_embeds_a_fixed_deb_is_rebuilt() {
    let workspace = vulnerable(IMAGE);
    workspace.publish("bookworm-updates", "boost 1; Depends: boost1-dev, asm, libc6\nboost1-dev 1");
    let keys = workspace.recipe("other", "apt.build = ['boost']").keys("default");
    assert_eq!(workspace.recipe("other", "apt.embed = ['boost']").keys("default"), keys);
    assert_has(&workspace.ok("sbom --target runtime").stdout, &["pkg:deb/debian/boost1-dev@1"]);

    workspace.publish("bookworm-security", "asm 2\nlibc6 2");
    assert_has(&workspace.ok("update --security").stdout, &["rebuilds 0 of 2"]);
    workspace.publish("bookworm-security", "boost1-dev 2");
    assert_has(&workspace.ok("update --security").stdout, &["other: boost1-dev updated", "rebuilds 1 of 2"]);
    assert_eq!(fixed(&workspace, "runtime"), "boost1-dev 2, libc6 2");
}

#[test]
fn a_version_that_the_image_asks_for_holds_its_fix_back_and_no_other() {
    for apt in ["run = ['ssl=1']", "run = ['ssl'], dev = ['ssl-doc=1']"] {
        let workspace = vulnerable(&format!("apt = {{ {apt} }}"));
        let output = workspace.ok("update --security").says(&["the security fix ssl 2 cannot be installed"]);
        assert_has(&output.stdout, &["libc6 1 -> 2", "ssl 2 is held back"]);
        assert_eq!(fixed(&workspace, "dev"), "libc6 2");
        workspace.fails("update --security --check", 1).says(&["ssl 2 is held back"]);
    }
}

#[test]
fn a_fix_stays_when_its_successor_is_held_back() {
    let workspace = vulnerable(IMAGE);
    workspace.ok("update --security");
    workspace.publish("bookworm-security", "libc6 3; Depends: unpublished");
    assert_has(&workspace.ok("update --security").stdout, &["nothing to move", "libc6 3 is held back"]);
    assert_eq!(fixed(&workspace, "runtime"), "libc6 2, ssl 2");
    workspace.fails("update --security --check", 1).says(&["or wait until"]);
}

#[test]
fn a_fix_that_only_one_stage_lacks_is_pending() {
    let workspace = vulnerable(IMAGE);
    workspace.edit("images/app.toml", "'gdb'", "'ssl-doc'").ok("lock");
    workspace.publish("bookworm-security", &ssl(2));
    workspace.ok("update --security").says(&["ssl 2 cannot be installed"]);
    assert_eq!([fixed(&workspace, "runtime"), fixed(&workspace, "test")], ["ssl 2", ""]);
    workspace.publish("bookworm-updates", "ssl-doc 2; Depends: ssl (= 2)");
    workspace.fails("update --security --check", 1).says(&[".deb ssl 1 -> 2"]);
}

#[test]
fn a_base_image_keeps_its_digest_under_the_fixes() {
    let mut workspace = vulnerable("");
    workspace.env.insert("ENVGEN_MIRROR_DOCKER_HUB", workspace.server.url.clone());
    let hub = Repository(&workspace.server, "team/base");
    let push = |packages: &str| hub.tag("1", &[hub.image("amd64", json!({}), &[debian(packages)])]);
    let index = push("libc6 1\nssl 1");
    workspace.on_base("team/base:1", "").ok("lock");
    push("libc6 1");
    assert_has(&workspace.ok("update --security").says(&["base: docker.io/team/base:1"]).stdout, &["ssl 1 -> 2"]);
    assert_eq!(fixed(&workspace, "dev"), "libc6 2, ssl 2");
    assert_has(&workspace.read(LOCK), &[&index]);

    // A newer image need not have the fixes, and the archive may have dropped one.
    push("libc6 1\nssl 1\nasm 1");
    workspace.publish("bookworm-security", "libc6 2\nasm 2");
    workspace.ok("update --debs");
    assert_eq!(fixed(&workspace, "dev"), "asm 2, libc6 2, ssl 2");
    push("libc6 2\nssl 2");
    workspace.ok("update");
    assert!(!workspace.read(LOCK).contains("graft"));
}

#[test]
fn a_merge_loses_no_fix() {
    let later = format!("{}libc6 3", ssl(2));
    for (archive, command, expected) in [
        ("libc6 2", "lock", "libc6 2"),
        (&later, "update --security", "libc6 3, ssl 2"),
        (&ssl(2), "update --security", "libc6 2, ssl 2"),
        (&later, "update --debs", "libc6 3, ssl 2"),
    ] {
        let workspace = vulnerable(IMAGE);
        let base = workspace.read(LOCK);
        workspace.publish("bookworm-security", "libc6 2");
        workspace.ok("update --security");
        workspace.write("ours", workspace.read(LOCK)).write("base", &base).write(LOCK, &base);
        workspace.publish("bookworm-security", archive);
        if command == "lock" {
            workspace.edit("images/app.toml", "['ssl']", "['ssl', 'zip']");
        }
        workspace.ok(command);
        workspace.write("theirs", workspace.read(LOCK));
        for [first, second] in [["ours", "theirs"], ["theirs", "ours"]] {
            let merged = workspace.tool("git", &["merge-file", "-p", first, "base", second]);
            workspace.write(LOCK, merged.stdout).ok("lock").says(&["the merge conflicts are resolved"]);
            assert_eq!(fixed(&workspace, "runtime"), expected, "{command}, {first} first");
            assert_eq!(workspace.debs().contains_key("libc6_1_all"), command != "update --debs");
        }
    }
}

#[test]
fn a_merge_prefers_no_fix_to_a_newer_pin() {
    let workspace = vulnerable("apt.run = ['ssl']\nproject = { path = 'src', build.script = 'true' }");
    workspace.publish("bookworm-security", &ssl(2));
    workspace.ok("update --security");
    let base = workspace.read(LOCK);
    workspace.edit("images/app.toml", "apt.run", "apt.build = ['ssl-dev']\napt.run").ok("lock");
    workspace.write("ours", workspace.read(LOCK)).write("base", &base).write(LOCK, &base);
    workspace.publish("bookworm-security", &ssl(3));
    workspace.edit("images/app.toml", "apt.build", "#apt.build").ok("update --debs");
    workspace.tool("git", &["merge-file", LOCK, "base", "ours"]);
    workspace.edit("images/app.toml", "#apt.build", "apt.build").ok("lock").says(&["conflicts are resolved"]);
    assert_eq!(fixed(&workspace, "runtime"), "ssl 3");
}

fn a_fix_reaches_the_suites_and_runtime_and_compiles_no_package(engine: &str) {
    let mut workspace = Workspace::real(
        "packages.lib = '*'\napt.run = ['libours']\nproject = { path = 'src', build.script = 'cp /libours $PREFIX' }\n\
         tests.unit.run = 'cat /libours'",
    );
    workspace.own_security_archive("libours 1");
    workspace.env.insert("ENVGEN_ENGINE", engine.to_owned());
    workspace.recipe("lib", &format!("apt.run = ['libours']\n[build]\nscript = 'touch $PREFIX/lib # {}'", nonce()));
    workspace.write("src/main", "").ok("lock");
    assert_eq!(ran(&workspace.ok("test --verbose").says(&["libours 1"])), "lib project");

    workspace.publish("bookworm-security", "libours 2");
    workspace.ok("update --security");
    assert_eq!(ran(&workspace.ok("test --verbose").says(&["libours 2"])), "project");
    if engine == "docker" {
        let found = workspace.inside("runtime", "dpkg-query --show libours; cat /opt/project/libours");
        assert_eq!(found, "libours\t2\nlibours 2");
    }
}
