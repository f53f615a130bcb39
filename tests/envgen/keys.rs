//! A key covers exactly what its stage consumes.

use std::collections::BTreeMap;

use crate::support::{Workspace, differing, sha256};

const LIB: &str = "recipes/lib/recipe.toml";
const IMAGE: &str = "images/app.toml";

/// `app` needs `lib`. `kernel` compiles GPU code. `other` has nothing to do with them.
fn graph() -> Workspace {
    let workspace = Workspace::new(
        "[packages]\napp = \"*\"\nkernel = \"*\"\nother = \"*\"\n[apt]\ndev = []\n[gpu]\narchitectures = [\"75\", \"90\"]\ndriver = \"535\"",
    );
    let lib = format!(
        r#"description = "A library"
        patches = ["fix.patch"]
        files = ["data.txt"]
        options.fast = {{ default = false, description = "Go fast" }}
        apt = {{ build = ["nasm"], run = [] }}
        exports.env.LIB_HOME = "{{{{prefix}}}}"
        check.script = "check"
        [versions."1"]
        sources = [{{ urls = ["https://a.example/lib.tar.gz"], sha256 = "{}" }}]
        [build]
        system = "make"
        args = ["--with=x"]"#,
        sha256("lib")
    );
    workspace.recipe("lib", &lib).write("recipes/lib/fix.patch", "-a\n+b\n").write("recipes/lib/data.txt", "data\n");
    workspace.recipe("app", "dependencies.lib = \"*\"").recipe("kernel", "uses-gpu = true").recipe("other", "");
    workspace
}

fn keys(workspace: &Workspace) -> BTreeMap<String, String> {
    workspace.keys("default")
}

#[test]
fn an_edit_changes_the_keys_and_stages_that_consume_it_and_no_others() {
    for (path, old, new, expected) in [
        (LIB, "--with=x", "--with=y", "app lib"),
        (LIB, "\"check\"", "\"check more\"", "app lib"),
        (LIB, "default = false", "default = true", "app lib"),
        (LIB, &sha256("lib"), &sha256("new"), "app lib"),
        (LIB, "[\"nasm\"]", "[\"nasm\", \"perl\"]", "app lib"),
        (LIB, "run = []", "run = [\"libgomp1\"]", "app lib"),
        (LIB, "\"make\"", "\"cmake\"", "app lib"),
        ("recipes/lib/fix.patch", "+b", "+c", "app lib"),
        ("recipes/lib/data.txt", "data", "more", "app lib"),
        (LIB, "{{prefix}}", "{{prefix}}/share", "app"),
        ("recipes/app/recipe.toml", "\"true\"", "\"false\"", "app"),
        (IMAGE, "\"90\"", "\"80\"", "kernel"),
        (IMAGE, "bookworm", "bookworm\"\ncomponents = [\"main\"]\n#\"", ""),
        (IMAGE, "\"75\", \"90\"", "90, \"sm_75\"", ""),
        (IMAGE, "535", "550", ""),
        (IMAGE, "dev = []", "dev = [\"gdb\"]", ""),
        (IMAGE, "other = \"*\"", "other = \"*\"\nlib = \"1\"", ""),
        (LIB, "A library", "Something else", ""),
        (LIB, "patches =", "license = \"MIT\"\npatches =", ""),
        (LIB, "Go fast", "Hurry", ""),
        (LIB, "\"], sha256", "\", \"https://b.example/x.tgz\"], sha256", ""),
        ("recipes/lib/fix.patch", "\n", "\r\n", ""),
        ("recipes/lib/data.txt", "\n", "\r\n", ""),
    ] {
        let workspace = graph();
        let (keys_before, stages_before) = (keys(&workspace), workspace.stages(""));
        workspace.edit(path, old, new);
        assert_eq!(differing(&keys_before, &keys(&workspace)), expected, "{old} -> {new}");

        let changed = differing(&stages_before, &workspace.stages(""));
        let built: Vec<&str> = changed.split(' ').filter_map(|stage| stage.strip_prefix("pkg-")).collect();
        assert_eq!(built.join(" "), expected, "{old} -> {new}");
        assert!(!changed.contains("other"), "{old} -> {new}: {changed}");
    }
}

#[test]
fn a_new_sibling_changes_no_other_stage() {
    let workspace = graph();
    let before = workspace.stages("");
    workspace.recipe("aaa", "apt.run = [\"gdb\"]\n[build]\nsystem = \"autotools\"");
    workspace.edit(IMAGE, "[packages]", "[packages]\naaa = \"*\"");
    let mut after = workspace.stages("");
    after.retain(|stage, _| before.contains_key(stage));
    assert_eq!(differing(&before, &after), "dev lock-sdk");
}

#[test]
fn a_new_base_changes_every_key() {
    let workspace = graph();
    let before = keys(&workspace);
    workspace.publish("bookworm-security", "libc6 2");
    std::fs::remove_file(workspace.path("lockfiles/app.lock")).unwrap();
    assert_eq!(differing(&before, &keys(&workspace)), "app kernel lib other");
}

#[test]
fn the_names_of_image_and_variant_are_in_no_key() {
    let workspace = graph();
    let before = keys(&workspace);
    workspace.edit(IMAGE, "[base]", "[variants.one]\n[variants.two]\n[base]");
    assert_eq!(workspace.keys("two"), before);
    workspace.write("images/second.toml", workspace.read(IMAGE)).ok("lock --all");
    assert_eq!(workspace.read("lockfiles/second.lock"), workspace.read("lockfiles/app.lock"));
    assert_eq!(workspace.ok("plan --json").json()["packages"].as_array().unwrap().len(), 4);
}
