//! Overlays, and the matrix.

use crate::support::Workspace;

fn workspace(image: &str) -> Workspace {
    let workspace = Workspace::new(image);
    workspace.recipe("a", "options = { x.default = false, y.default = 1 }\n[versions.\"1\"]\n[versions.\"2\"]");
    workspace.recipe("b", "options.x.default = false");
    workspace
}

fn names(workspace: &Workspace) -> String {
    workspace.lock()["variants"].as_table().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn tables_merge_values_replace_and_false_removes() {
    let workspace = workspace(
        r#"packages = { a = { version = "1", options = { x = true } }, b = "*" }
        apt.dev = ["gdb"]
        [variants.same]
        [variants.other]
        packages = { a = "2", b = false }
        apt.dev = ["nasm"]"#,
    );
    assert_eq!(workspace.versions("same"), "a 1, b 1");
    assert_eq!(workspace.versions("other"), "a 2");
    assert_eq!(workspace.packages("other")["a"]["options"]["x"].as_bool(), Some(true));
    assert!(workspace.ok("render -V other").stdout.contains("tools for people: nasm.\n"));
}

#[test]
fn axes_cross_in_alphabetical_order() {
    let workspace = workspace(
        r#"exclude-variants = ["old-extra"]
        [matrix.with]
        plain = { label = "" }
        b = { label = "extra", packages.b = "*" }
        [matrix.age]
        old.packages.a = "1"
        new.packages.a = "2"
        [variants.new-extra]
        packages.a.options.y = 5
        [variants.bare]"#,
    );
    assert_eq!(names(&workspace), "bare new new-extra old");
    assert_eq!(workspace.versions("new-extra"), "a 2, b 1");
    assert_eq!(workspace.packages("new-extra")["a"]["options"]["y"].as_integer(), Some(5));
}

#[test]
fn a_variant_removes_only_what_the_image_names() {
    let workspace =
        workspace("[matrix.p]\none.packages.a = \"1\"\n[matrix.q]\ntwo = {}\n[variants.one-two]\npackages.aa = false");
    workspace.fails("lock", 2).says(&["there is no `packages.aa` to remove", "did you mean `a`?"]);
    assert_eq!(names(workspace.edit("images/app.toml", "aa = false", "a = false")), "one-two");
}

#[test]
fn two_axes_cannot_disagree() {
    let workspace = workspace("[matrix.p]\none.packages.a = \"1\"\n[matrix.q]\ntwo.packages.a = { version = \"2\" }");
    workspace.fails("lock", 2).says(&["two axes set `packages.a.version` differently", "matrix.p.one", "matrix.q.two"]);
    assert_eq!(names(workspace.edit("images/app.toml", "\"2\"", "\"1\"")), "one-two");
}

#[test]
fn an_image_wide_option_reaches_every_package_that_has_it() {
    let workspace = workspace("options = { x = true, z = 1 }\npackages = { a.options.x = false, b = \"*\" }");
    workspace.ok("lock").says(&["warning: images/app.toml:1: no package has the option `z`"]);
    let packages = workspace.packages("default");
    assert_eq!(["a", "b"].map(|name| packages[name]["options"]["x"].as_bool().unwrap()), [false, true]);
}

#[test]
fn an_image_can_bring_a_version_patches_and_arguments() {
    let workspace = workspace("");
    let url = workspace.server.put("/a-3.1.c", "source").replace("3.1", "{{version}}");
    let entry = format!(
        "version = \"3.1\"\nsources = [{{ urls = [\"{url}\"] }}]\npatches = [\"my.patch\"]\nargs = [\"--mine\"]"
    );
    workspace.image(&format!("[packages.a]\n{entry}")).write("my.patch", "+my line\n");
    assert_eq!(workspace.versions("default"), "a 3.1");
    crate::support::assert_has(
        &workspace.stages("")["steps-pkg-a"],
        &["+my line", "--mine", &crate::support::sha256("source")],
    );
}
