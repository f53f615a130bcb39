//! `update`, and `lock` after a merge.

use std::process::Command;

use crate::support::{Workspace, archive, assert_has, sha256};

const LOCK: &str = "lockfiles/app.lock";

/// Locked on version 1 of everything, of which there is now a version 2.
fn outdated() -> Workspace {
    let workspace = Workspace::new("packages = { app = \"*\", other = \"*\" }");
    let debs = |version: u8| format!("ssl-dev {version}; Depends: ssl (= {version})\nssl {version}\nasm {version}");
    workspace.publish("bookworm", &archive::with_tools(&debs(1)));
    workspace
        .recipe("app", "dependencies.lib = \"*\"")
        .recipe("lib", "apt.build = [\"ssl-dev\"]")
        .recipe("other", "apt.build = [\"asm\"]");
    workspace.ok("lock");
    workspace.publish("bookworm-security", &debs(2));
    for name in ["app", "lib", "other"] {
        workspace.edit(
            &format!("recipes/{name}/recipe.toml"),
            "[versions.\"1\"]",
            "[versions.\"1\"]\n[versions.\"2\"]",
        );
    }
    workspace
}

fn debs(workspace: &Workspace) -> String {
    let debs = workspace.debs();
    let ids = debs.keys().filter(|id| id.starts_with("ssl") || id.starts_with("asm"));
    ids.map(|id| id.trim_end_matches("_all")).collect::<Vec<_>>().join(" ")
}

#[test]
fn only_what_is_named_moves() {
    for (args, versions, expected_debs, rebuilt) in [
        ("lib", "app 1, lib 2, other 1", "asm_1 ssl-dev_1 ssl_1", 2),
        ("app other app", "app 2, lib 1, other 2", "asm_1 ssl-dev_1 ssl_1", 2),
        ("ssl", "app 1, lib 1, other 1", "asm_1 ssl-dev_2 ssl_2", 2),
        ("--debs", "app 1, lib 1, other 1", "asm_2 ssl-dev_2 ssl_2", 3),
        ("", "app 2, lib 2, other 2", "asm_2 ssl-dev_2 ssl_2", 3),
    ] {
        let workspace = outdated();
        let before = workspace.read(LOCK);
        let planned = workspace.ok(&format!("update --dry-run {args}")).stdout;
        assert_eq!(workspace.read(LOCK), before);
        assert_has(&planned, &[&format!("This rebuilds {rebuilt} of 3 packages.")]);

        assert_eq!(workspace.ok(&format!("update {args}")).stdout, planned.replace("Would update", "Updated"));
        workspace.ok("lock --check");
        assert_eq!((&*workspace.versions("default"), &*debs(&workspace)), (versions, expected_debs), "{args}");
        assert_has(&workspace.ok(&format!("update {args}")).stdout, &["nothing to move"]);
    }
}

#[test]
fn a_security_update_says_what_it_rebuilds() {
    let workspace = outdated();
    insta::assert_snapshot!(workspace.ok("update --dry-run ssl").stdout);
    let moved = &workspace.ok("update ssl --json").json()[0]["moved"][0];
    assert_eq!(*moved, serde_json::json!({ "kind": "deb", "name": "ssl", "from": ["1"], "to": ["2"] }));
    workspace.fails("update sll", 2).says(&["no package, wheel, conda package or .deb named `sll` is pinned"]);
    workspace.fails("update --recipes ssl", 2);
}

#[test]
fn an_embedded_recipe_stays_until_recipes_are_updated() {
    let workspace = Workspace::new("packages.zlib = \"*\"");
    let lock = workspace.lock();
    // As an older envgen would have written it.
    let older =
        |text: &str| text.replace("\"--static\"", "\"--older\"").replace("when = \"static\"", "when = \"amd64\"");
    let recipe = &lock["recipes"]["zlib"];
    let file = |(path, text): (&String, &toml::Value)| [path.clone(), older(text.as_str().unwrap())];
    let strings = recipe["files"].as_table().unwrap().iter().flat_map(file);
    let checksum = sha256(format!("d{}e", strings.map(|text| format!("{}:{text}", text.len())).collect::<String>()));
    workspace.write(LOCK, older(&workspace.read(LOCK))).edit(
        LOCK,
        recipe["checksum"].as_str().unwrap(),
        &checksum[..16],
    );

    let advice = ["the lock keeps other built-in recipes of zlib", "envgen update --recipes"];
    workspace.ok("lock").says(&advice).says(&["is up to date"]);
    let doctor = workspace.run("doctor");
    assert_has(&(doctor.stdout + &doctor.stderr), &advice);
    assert_has(&workspace.stages("")["steps-pkg-zlib"], &["--older"]);
    assert_has(&workspace.ok("update --debs").stdout, &["nothing to move"]);
    assert_has(&workspace.ok("update --recipes").stdout, &["zlib: its args changed", "This rebuilds 1 of 1"]);
    assert_eq!(workspace.locked(), lock);
}

#[test]
fn a_merge_keeps_the_pins_that_the_sides_do_not_dispute() {
    for style in ["--no-diff3", "--diff3"] {
        let workspace = outdated();
        let base = workspace.read(LOCK);
        workspace.ok("update lib asm");
        workspace.write("theirs", workspace.read(LOCK)).write("base", &base).write(LOCK, &base).ok("update other ssl");
        let mut git = Command::new("git");
        workspace.finish(git.args(["merge-file", style, LOCK, "base", "theirs"]).current_dir(workspace.path("")));

        workspace.fails("render", 2).says(&["merge conflicts", "run `envgen lock`"]);
        workspace.ok("lock").says(&["the merge conflicts are resolved"]);
        workspace.ok("lock --check");
        assert_eq!(
            (&*workspace.versions("default"), &*debs(&workspace)),
            ("app 1, lib 2, other 2", "asm_2 ssl-dev_2 ssl_2")
        );
    }
}

#[test]
fn a_merge_keeps_the_pins_of_a_variant_that_only_one_side_has() {
    let workspace = Workspace::new("variants.old.packages.a = \"1\"");
    workspace.recipe("a", "[versions.1]\n[versions.2]").ok("lock");
    workspace.write("base", workspace.read(LOCK));
    let with = |variants: &str| workspace.image(&format!("variants.old.packages.a = \"1\"\n{variants}"));
    with("variants.new.packages.a = \"2\"").ok("lock");
    workspace.write("theirs", workspace.read(LOCK));
    with("variants.next = {}").ok("lock");
    workspace.finish(Command::new("git").args(["merge-file", LOCK, "base", "theirs"]).current_dir(workspace.path("")));

    with("variants.new.packages.a = \"*\"\nvariants.next = {}").recipe("a", "[versions.1]\n[versions.2]\n[versions.3]");
    workspace.ok("lock").says(&["the merge conflicts are resolved"]);
    assert_eq!([workspace.versions("old"), workspace.versions("new")], ["a 1", "a 2"]);
}

#[test]
fn a_clean_merge_that_mixes_two_answers_is_noticed() {
    let workspace = outdated();
    let base = workspace.read(LOCK);
    workspace.edit("images/app.toml", "packages", "apt.run = ['ssl']\npackages").ok("lock");
    workspace.write("theirs", workspace.read(LOCK)).write("base", &base);
    workspace.edit("images/app.toml", "apt.run = ['ssl']\n", "").write(LOCK, &base).ok("update ssl");
    workspace.tool("git", &["merge-file", LOCK, "base", "theirs"]).ok();

    workspace.edit("images/app.toml", "packages", "apt.run = ['ssl']\npackages");
    workspace.fails("render", 1).says(&["is stale", "ssl"]);
    workspace.ok("lock");
    assert_eq!(debs(&workspace), "asm_1 ssl-dev_2 ssl_2");
}
