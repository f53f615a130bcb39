//! Choosing versions, options and providers.

use crate::support::Workspace;

#[test]
fn an_older_version_is_taken_when_the_newest_cannot_work() {
    let workspace = Workspace::new("packages = { app = \"*\", lib = \"1\" }");
    workspace.recipe("app", "[versions.\"1\"]\ndependencies.mid = \"1\"\n[versions.\"2\"]\ndependencies.mid = \"2\"");
    workspace.recipe("mid", "[versions.\"1\"]\ndependencies.lib = \"*\"\n[versions.\"2\"]\ndependencies.lib = \">=2\"");
    workspace.recipe("lib", "[versions.\"1.9\"]\n[versions.\"1.10\"]\n[versions.\"2\"]");
    assert_eq!(workspace.versions("default"), "app 1, lib 1.10, mid 1");

    workspace.image("[packages]\napp = \"2\"\nlib = \"1\"");
    insta::assert_snapshot!(workspace.fails("lock", 1).stderr);
}

#[test]
fn options_travel_down_and_switch_dependencies() {
    let workspace = Workspace::new("packages = { codec = \"*\", viewer = \"*\" }");
    workspace
        .recipe("codec", "options.gpu.default = false\ndependencies.toolkit = { when = \"gpu\", kind = \"build\" }");
    workspace.recipe("viewer", "dependencies.codec.options.gpu = true").recipe("toolkit", "");
    assert_eq!(workspace.versions("default"), "codec 1, toolkit 1, viewer 1");

    workspace.image("packages = { codec.options.gpu = false, viewer = \"*\" }");
    workspace.fails("lock", 1).says(&[
        "the image asks for gpu = false",
        "viewer 1 needs gpu = true",
        "recipes/viewer/recipe.toml:1",
    ]);
}

#[test]
fn conditions_see_the_finished_graph() {
    let workspace = Workspace::new("packages = { a = \"*\", z = \"*\" }");
    workspace
        .recipe("a", "dependencies = { with.when = \"late >= 1\", without.when = \"not late\" }")
        .recipe("z", "dependencies.late = \"*\"");
    workspace.recipe("with", "").recipe("without", "").recipe("late", "");
    assert_eq!(workspace.versions("default"), "a 1, late 1, with 1, z 1");
    assert_eq!(workspace.image("packages.a = \"*\"").versions("default"), "a 1, without 1");

    workspace.recipe("a", "dependencies.late.when = \"not late\"").fails("lock", 2).says(&["contradict each other"]);
}

#[test]
fn a_provider_that_is_there_anyway_is_used_and_a_pinned_one_stays() {
    let workspace = Workspace::new("packages = { app = \"*\", zeta = \"*\" }");
    workspace.recipe("app", "dependencies.math = \"*\"");
    workspace.recipe("alpha", "provides = [\"math\"]").recipe("zeta", "provides = [\"math\"]");
    assert_eq!(workspace.versions("default"), "app 1, zeta 1");
    assert_eq!(workspace.image("packages.app = \"*\"").versions("default"), "app 1, zeta 1");

    workspace.recipe("zeta", "provides = [\"math\"]\n[[conflicts]]\nwhen = \"app\"\nreason = \"they clash\"");
    assert_eq!(workspace.versions("default"), "alpha 1, app 1");
    workspace
        .image("packages = { app = \"*\", zeta = \"*\" }")
        .fails("lock", 1)
        .says(&["they clash", "the image asks for app"]);
}

#[test]
fn two_packages_cannot_export_one_variable_differently() {
    let workspace = Workspace::new("packages = { a = \"*\", b = \"*\" }");
    workspace.recipe("a", "exports.env.HOME_DIR = \"{{prefix}}\"").recipe("b", "exports.env.HOME_DIR = \"{{prefix}}\"");
    workspace.fails("lock", 1).says(&["a 1 and b 1 export different values of HOME_DIR"]);
}

#[test]
fn a_new_package_yields_to_the_pins() {
    let workspace = Workspace::new("packages.lib = \"1\"");
    workspace.recipe("lib", "[versions.1]\n[versions.2]").ok("lock");
    workspace.recipe("app", "[versions.1]\ndependencies.lib = \"*\"\n[versions.2]\ndependencies.lib = \"2\"");
    assert_eq!(workspace.image("packages = { app = \"*\", lib = \"*\" }").versions("default"), "app 1, lib 1");
    workspace.ok("update app");
    assert_eq!(workspace.versions("default"), "app 2, lib 2");
}

#[test]
fn a_provider_in_another_variant_does_not_displace_a_pinned_one() {
    let workspace = Workspace::new("variants.a.packages.math = \"*\"");
    workspace.recipe("zeta", "provides = [\"math\"]").ok("lock");
    workspace.recipe("alpha", "provides = [\"math\"]").edit(
        "images/app.toml",
        "[base]",
        "variants.b.packages.alpha = \"*\"\n[base]",
    );
    workspace.ok("lock");
    workspace.ok("lock --check");
    assert_eq!(workspace.versions("a"), "zeta 1");
}

#[test]
fn a_second_provider_in_the_image_does_not_displace_the_pinned_one() {
    let workspace = Workspace::new("packages = { opencv = \"*\", libjpeg-turbo = \"*\" }");
    workspace.ok("lock");
    workspace
        .recipe("a-jpeg", "provides = [\"jpeg\"]")
        .edit("images/app.toml", "{ opencv", "{ a-jpeg = \"*\", opencv")
        .ok("lock");
    workspace.ok("lock --check");
    let provider = || workspace.lock()["variants"]["default"]["linux/amd64"]["providers"]["jpeg"].to_string();
    assert_eq!(provider(), "\"libjpeg-turbo\"");
    workspace.edit("images/app.toml", ", libjpeg-turbo = \"*\"", "");
    assert_eq!(provider(), "\"a-jpeg\"");
}

#[test]
fn a_pre_release_is_taken_only_if_it_is_asked_for() {
    let workspace = Workspace::new("");
    workspace.recipe("lib", "[versions.'1.9.0']\n[versions.'2.0.0rc1']\n[versions.'2.1b1']");
    workspace.recipe("app", "dependencies.lib = '>=1'").recipe("bold", "dependencies.lib = '=2.0.0rc1'");
    workspace.recipe("young", "[versions.'0.1-alpha']");
    for (packages, expected) in [
        ("lib = '>=1.2, <2'", "lib 1.9.0"),
        ("lib = '*'", "lib 1.9.0"),
        ("lib = '!=2.0.0rc2'", "lib 1.9.0"),
        ("lib = '>=2.0rc1'", "lib 2.0.0rc1"),
        ("app = '*', lib = '=2.1b1'", "app 1, lib 2.1b1"),
        ("app = '*'", "app 1, lib 1.9.0"),
        ("bold = '*'", "bold 1, lib 2.0.0rc1"),
        ("young = '*'", "young 0.1-alpha"),
    ] {
        assert_eq!(workspace.image(&format!("packages = {{ {packages} }}")).versions("default"), expected);
        workspace.ok("update");
        assert_eq!(workspace.versions("default"), expected);
    }
    for packages in ["lib = '2.0'", "app = '*', bold = '*'"] {
        let output = workspace.image(&format!("packages = {{ {packages} }}")).fails("lock", 1);
        output.says(&["lib 2.0.0rc1 is a pre-release", "write lib = \"=2.0.0rc1\""]);
    }
}

#[test]
fn a_condition_counts_a_pre_release_with_its_release() {
    let workspace = Workspace::new("packages.lib = '=2.0.0rc1'");
    let dependencies = "old.when = 'version < 2', new.when = 'version >= 2', series.when = 'version == 2.0', \
                        early.when = 'version < 2.0rc2', final.when = 'version = 2.0.0'";
    workspace.recipe("lib", &format!("dependencies = {{ {dependencies} }}\n[versions.'2.0.0rc1']"));
    for name in ["old", "new", "series", "early", "final"] {
        workspace.recipe(name, "");
    }
    assert_eq!(workspace.versions("default"), "early 1, lib 2.0.0rc1, new 1, series 1");
}
