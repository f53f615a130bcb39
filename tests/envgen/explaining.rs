//! `why`, `graph` and `table`.

use crate::support::{Workspace, archive, assert_has, repository};

fn workspace() -> Workspace {
    let workspace =
        Workspace::new("[packages]\napp = \"1\"\nend = \"*\"\n[variants.plain]\n[variants.extra]\nenv.MODE = \"x\"");
    workspace.publish(
        "bookworm",
        &archive::with_tools(
            "libpng-dev 1; Depends: gone | libpng16\nlibpng16 1; Depends: libz\nzlib1g 1; Provides: libz",
        ),
    );
    workspace
        .recipe("app", "[dependencies]\nmath = \"*\"\ntool = { kind = \"build\" }")
        .recipe("tool", "")
        .recipe("end", "dependencies.app = \"*\"");
    workspace.recipe(
        "fast",
        "provides = [\"math\"]\napt.build = [\"libpng-dev\"]\nexports.env.LD_LIBRARY_PATH = \"{{prefix}}/plugins\"",
    );
    workspace.ok("lock");
    workspace
}

#[test]
fn why_leads_back_to_a_line_of_the_image() {
    let workspace = workspace();
    let why = |name: &str| workspace.ok(&format!("why {name} -V plain")).stdout;
    insta::assert_snapshot!(["app", "math", "zlib1g", "libc6", "LD_LIBRARY_PATH"].map(why).join("\n"));

    let chain = &workspace.ok("why app fast -V plain --json").json()[0]["chains"][0];
    assert_eq!(
        chain[1],
        serde_json::json!({ "says": "the image asks for app 1", "file": "images/app.toml", "line": 2 })
    );
    workspace.fails("why MODE -V plain", 1).says(&["one that has: extra"]);
    workspace.fails("why zlibg -V plain", 1).says(&["`zlib1g`"]);
}

#[test]
fn the_graph_comes_in_four_formats() {
    let workspace = workspace();
    let graph = |format: &str| workspace.ok(&format!("graph -V plain --format {format}"));
    insta::assert_snapshot!(["tree", "dot", "mermaid"].map(|format| graph(format).stdout).join("\n"));

    let json = graph("json").json();
    assert_eq!(json["roots"], serde_json::json!(["app", "end"]));
    assert_eq!(
        json["packages"][2]["dependencies"][0],
        serde_json::json!({ "name": "fast", "asked": "math", "kind": "run" })
    );
}

#[test]
fn a_family_of_fourteen_is_one_short_file() {
    let workspace = Workspace::new("");
    let family = Workspace::copy_of(&repository().join("tests/fixtures/family"));
    let image = family.read("images/app.toml");
    assert!(image.lines().count() <= 40);
    workspace.write("recipes/cuda/recipe.toml", family.read("recipes/cuda/recipe.toml"));
    workspace.write("images/app.toml", image.replace("[base]\n", "[base]\nkeys = [\"archive.asc\"]\n"));

    let lock = workspace.lock();
    assert_eq!(lock["variants"].as_table().unwrap().len(), 14);
    let plan = workspace.ok("plan --json").json();
    let builds = |name: &str| plan["packages"].as_array().unwrap().iter().filter(|step| step["name"] == name).count();
    assert_eq!(["opencv", "openblas", "onednn", "cuda"].map(builds), [1, 1, 1, 6]);
    insta::assert_snapshot!(workspace.ok("table").stdout);
    assert_eq!(workspace.ok("table --json").json()[1]["defines"]["USE_MKLDNN"], "1");
}

#[test]
fn text_in_a_table_stays_text() {
    let workspace = Workspace::new(
        "[project]\npath = \".\"\nbuild = { system = \"cmake\", defines.MY_FLAG = \"a|b\\n<i>_c_ `d`\" }",
    );
    workspace.ok("lock");
    assert_has(
        &workspace.ok("table --format markdown").stdout,
        &["| variant | default |\n| --- | --- |\n", r"| MY_FLAG | a\|b&#10;\<i\>\_c\_ \`d\` |"],
    );
    assert_has(&workspace.ok("table").stdout, &[r"MY_FLAG  a|b\n<i>_c_ `d`"]);
}
