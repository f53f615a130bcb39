//! `plan --since`, from the locks in git.

use crate::support::archive::with_tools;
use crate::support::{Workspace, assert_has};

fn committed() -> Workspace {
    let mut workspace = Workspace::new(
        r#"packages = { app = "*", malloc = "5.2" }
        project = { path = "src", exclude = ["*.md"], build.script = "true" }
        tests = { unit.run = "true", kernels = { run = "true", gpu = true, when = "extra" }, soak = { run = "true", schedule = "nightly" } }
        variants = { small = {}, large.packages.extra = "*" }"#,
    );
    workspace.env.insert("PATH", std::env::var("PATH").unwrap());
    workspace.publish("bookworm", &with_tools("libssl3 1"));
    workspace.recipe("malloc", "[versions.'5.2.1']\n[versions.'5.3.0']").recipe("app", "dependencies.malloc = '*'");
    workspace.recipe("extra", "apt.run = ['libssl3']").write("src/main.c", "").ok("lock");
    workspace.commit();
    workspace
}

fn plan(workspace: &Workspace, flags: &str) -> String {
    workspace.ok(&format!("plan --offline --since HEAD {flags}")).stdout
}

#[test]
fn a_new_version_is_followed_through_the_graph() {
    let workspace = committed();
    workspace.edit("images/app.toml", "5.2", "5.3").ok("lock");
    insta::assert_snapshot!([plan(&workspace, ""), plan(&workspace, "--format markdown")].join("\n"));

    let jobs = &workspace.ok("plan --since HEAD --json").json()["jobs"];
    let test = serde_json::json!({
        "id": "app-large-amd64", "image": "app", "variant": "large", "platform": "linux/amd64", "runner": "gpu",
        "name": "test-app-large-amd64-gpu",
        "command": "envgen ci test app --variant large --platform linux/amd64 --runner gpu",
        "needs": ["build-app-large-amd64"],
    });
    assert_eq!((&jobs["test"][0]["runner"], &jobs["test"][1]), (&"cpu".into(), &test));
    assert_eq!(jobs["shared"].as_array().unwrap().len(), 2);
}

#[test]
fn a_security_update_touches_only_what_has_that_deb() {
    let workspace = committed();
    workspace.publish("bookworm-security", "libssl3 2");
    workspace.ok("update --debs");
    let text = plan(&workspace, "");
    assert_has(&text, &["package extra 1", "libssl3 updated", "1 package, 1 environment, 1 project and 2 suites"]);
    assert!(!text.contains("small"), "{text}");
}

#[test]
fn the_projects_files_rerun_suites_and_other_files_nothing() {
    let workspace = committed();
    workspace.write("README.md", "new").write("src/NOTES.md", "new");
    assert_has(&plan(&workspace, "--nightly"), &["nothing to build"]);
    workspace.write("src/main.c", "edited");
    assert_has(&plan(&workspace, ""), &["src/main.c changed", "0 packages, 0 environments, 2 projects and 3 suites"]);
    assert_has(&plan(&workspace, "--nightly"), &["suite soak", "5 suites"]);
    workspace.write("src/main.c", "").edit("images/app.toml", "unit.run = \"true\"", "unit.run = \"false\"").ok("lock");
    assert_has(&plan(&workspace, ""), &["the suite unit changed", "0 environments", "2 suites"]);
}

#[test]
fn each_variant_has_its_own_files() {
    let workspace = committed();
    workspace.edit("images/app.toml", "small = {}", "small.project.exclude = []").ok("lock");
    workspace.commit();
    workspace.write("src/NOTES.md", "new");
    assert_has(&plan(&workspace, ""), &["src/NOTES.md changed", "app-small", "1 project and 1 suite"]);
}

#[test]
fn a_change_to_what_is_shipped_reruns_no_suite() {
    let workspace = committed();
    workspace.edit("images/app.toml", "build.script", "artifacts.smoke = 'true', build.script").ok("lock");
    assert_has(&plan(&workspace, ""), &["how it is shipped changed", "0 environments, 2 projects and 0 suites"]);
}

#[test]
fn the_order_of_the_packages_is_in_the_key_of_dev() {
    let workspace = committed();
    workspace.recipe("zoo", "dependencies.core = '*'").recipe("core", "");
    workspace.edit("images/app.toml", "app = ", "zoo = '*', app = ").ok("lock");
    workspace.commit();
    workspace.edit("images/app.toml", "app = ", "core = '*', app = ").ok("lock");
    assert_has(&plan(&workspace, ""), &["$CMAKE_PREFIX_PATH, $CPLUS_INCLUDE_PATH", "0 packages, 1 environment"]);
}

#[test]
fn what_cannot_be_planned_says_why() {
    let workspace = committed();
    workspace.fails("plan --since origin/main", 2).says(&["git knows no commit `origin/main`", "shallow clone"]);
    workspace.fails("plan --registry", 2).says(&["there is no registry"]);
    workspace.edit("images/app.toml", "5.2", "5.3").fails("plan --since HEAD", 1).says(&["is stale"]);
}

#[test]
fn a_change_that_no_lock_shows_is_found_in_the_derivations() {
    for (path, old, new, reason) in [
        ("recipes/extra/recipe.toml", "\"true\"", "\"false\"", "its script changed"),
        ("recipes/extra/recipe.toml", "[build]", "[build]\nargs = ['{{prefix}}']", "its args changed"),
        ("images/app.toml", "variants", "env.A = 'a'\nvariants", "$A changed"),
        ("images/app.toml", "build.script = \"true\"", "build.script = \"false\"", "[project] changed"),
        ("images/app.toml", "variants", "system.script = 'true'\nvariants", "the script of [system] changed"),
    ] {
        let workspace = committed();
        workspace.edit(path, old, new).ok("lock --check");
        assert_has(&plan(&workspace, ""), &[&format!("  {reason}  ")]);
    }
}

#[test]
fn a_corrected_licence_compiles_and_tests_nothing() {
    let workspace = committed();
    workspace.edit("recipes/extra/recipe.toml", "apt.run", "license = 'MIT'\napt.run");
    let plan = workspace.ok("plan --since HEAD --json").json();
    assert_eq!(["packages", "environments", "suites"].map(|list| plan[list].to_string()), ["[]"; 3]);
    assert_eq!((plan["projects"].as_array().unwrap().len(), &plan["projects"][0]["target"]), (1, &"artifacts".into()));
    let stages = workspace.stages("-V large");
    assert!(stages["runtime"].contains("licenses=\"MIT\"") && stages["steps-ship"].contains("(MIT)"));
}

#[test]
fn only_the_executable_bit_of_a_mode_counts() {
    let workspace = committed();
    workspace.sh("chmod 600 src/main.c");
    assert_has(&plan(&workspace, ""), &["nothing to build"]);
    workspace.sh("chmod 700 src/main.c");
    assert_has(&plan(&workspace, ""), &["src/main.c changed"]);
    workspace.commit();
    assert_has(&plan(&workspace, ""), &["nothing to build"]);
}

#[test]
fn a_commit_whose_lock_was_stale_has_built_nothing() {
    // The second needs no new pin.
    for new in ["apt.run = ['gdb']", "options.x.default = 1\napt.run = ['libssl3']"] {
        let workspace = committed();
        workspace.edit("recipes/extra/recipe.toml", "apt.run = ['libssl3']", new).commit();
        workspace.ok("lock");
        let planned =
            workspace.ok("plan --since HEAD").says(&["lockfiles/app.lock was stale, so all of app counts as new"]);
        assert_has(&planned.stdout, &["3 packages, 2 environments"]);
    }
}

#[test]
fn a_nightly_suite_that_becomes_a_gate_runs() {
    let workspace = committed();
    workspace.edit("images/app.toml", ", schedule = \"nightly\"", "");
    assert_has(&plan(&workspace, ""), &["suite soak", "0 projects and 2 suites"]);
}

#[test]
fn only_what_a_build_reads_makes_it_compile() {
    let workspace = Workspace::new(
        r#"project = { path = "src", build.script = "true" }
        tests = { a = { run = "a", paths = ["a/**", "both"] }, b = { run = "b", paths = ["b", "both"] }, c.run = "c" }"#,
    )
    .with_path();
    workspace.publish("bookworm-updates", "ccache 1");
    ["main", "a/x", "b", "both"].iter().for_each(|path| _ = workspace.write(&format!("src/{path}"), ""));
    workspace.ok("lock");
    let planned = |workspace: &Workspace| {
        workspace.ok("lock");
        let plan = workspace.ok("plan --since HEAD --json").json();
        workspace.commit();
        let steps = ["environments", "projects", "suites"].into_iter().flat_map(|list| plan[list].as_array().unwrap());
        Vec::from_iter(steps.map(|step| step.get("name").unwrap_or(&step["target"]).as_str().unwrap())).join(" ")
    };
    workspace.commit();
    assert_eq!(planned(workspace.write("src/a/new", "")), "a");
    assert_eq!(planned(workspace.write("src/both", "new")), "a b");
    assert_eq!(planned(workspace.write("src/main", "new")), "compiled a b c");
    assert_eq!(planned(workspace.edit("images/app.toml", "[base]", "apt.dev = ['gdb']\n[base]")), "dev");
    assert_eq!(planned(workspace.edit("images/app.toml", "path = ", "compiler-cache = true, path = ")), "");
}
