//! Plays the commands of a generated workflow through a git history, against a real registry.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::engine::{nonce, on_each_engine, ran};
use crate::support::{Output, Registry, Workspace};

on_each_engine!(the_pipeline_does_what_the_plan_says);

/// Each step of a plan, as `a`, `dev of one`, `project of one` or `unit of one`.
fn planned(plan: &Value) -> BTreeSet<String> {
    let steps = |list: &str| {
        plan[list]
            .as_array()
            .unwrap()
            .iter()
            .map(move |step| (step["name"].as_str(), step["variant"].as_str().unwrap()))
    };
    let of = |list: &'static str, kind: &'static str| {
        steps(list).map(move |(name, variant)| format!("{} of {variant}", name.unwrap_or(kind)))
    };
    let packages = steps("packages").map(|(name, _)| name.unwrap().to_owned());
    packages.chain(of("environments", "dev")).chain(of("projects", "project")).chain(of("suites", "")).collect()
}

/// The same, from what a job has printed. A runner has no cache, so what this engine finds in its own counts as built.
fn done(output: &Output, variant: &str) -> BTreeSet<String> {
    let other = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["Cached", package] if !package.starts_with("tools-") => Some(package.to_owned()),
        ["Cached", "the", "project"] => Some(format!("project of {variant}")),
        [.., from, "AS", "dev"] if from.starts_with("localhost/envgen/prebuilt") => None,
        [_, "[dev", _, "COPY", ..] | [.., "AS", "dev"] => Some(format!("dev of {variant}")),
        ["Running", "the", "suite", suite] => Some(format!("{suite} of {variant}")),
        _ => None,
    };
    let compiled = ran(output);
    let compiled = compiled
        .split_whitespace()
        .map(|name| if name == "project" { format!("project of {variant}") } else { name.to_owned() });
    compiled.chain(output.stderr.lines().filter_map(other)).collect()
}

/// Commits, runs the pipeline, and returns what it has done, which must be what it had planned.
#[track_caller]
fn play(workspace: &Workspace, event: &str) -> String {
    workspace.commit();
    let _ = std::fs::remove_dir_all(workspace.path("envgen-out"));
    let workflow = workspace.read(".github/workflows/envgen.yml");
    let commands =
        workflow.lines().filter_map(|line| line.split_once("- run: envgen ").or(line.split_once("$(envgen ")));
    let run =
        |command: &str| workspace.finish(workspace.command(command).arg("--verbose").env("ENVGEN_EVENT", event)).ok();

    let (mut jobs, mut work) = (Value::Null, Vec::new());
    for command in commands.map(|(_, command)| command.trim_end_matches(')')) {
        match command.split(' ').collect::<Vec<_>>()[..] {
            ["lock", ..] => drop(run(command)),
            ["ci", "plan"] => jobs = run(command).json(),
            [_, job, ..] => {
                for entry in jobs[job].as_array().unwrap() {
                    let fill = |text: String, (name, value): (&String, &Value)| {
                        text.replace(&format!("${{{{ matrix.{name} }}}}"), value.as_str().unwrap())
                    };
                    let output = run(&entry.as_object().unwrap().iter().fold(command.to_owned(), fill));
                    work.extend(done(&output, entry["variant"].as_str().unwrap_or_default()));
                }
            }
            _ => panic!("{command}"),
        }
    }
    work.sort();
    // As a list, so that nothing may be done twice.
    assert_eq!(work, Vec::from_iter(planned(&serde_json::from_str(&workspace.read("envgen-out/plan.json")).unwrap())));
    assert_eq!(work, Vec::from_iter(planned(&workspace.ok("plan --since HEAD~1 --json").json())));
    work.join(", ")
}

fn the_pipeline_does_what_the_plan_says(engine: &str) {
    let registry = Registry::start(None);
    let mut workspace = Workspace::real(
        r#"publish-variants = ["one"]
        packages.a = "*"
        variants = { one = {}, two.packages.b = "*" }
        tests.unit.run = "grep . result"
        [project]
        path = "src"
        build.script = "cp main result"
        install = "cp result $PREFIX"
        publish = { run = 'test "$TOKEN" = secret; sha256sum --check SHA256SUMS; grep . result', secrets = ["TOKEN"], on = ["main"] }"#,
    );
    workspace.own_security_archive("libours 1");
    workspace.env.extend([("ENVGEN_ENGINE", engine.to_owned()), ("TOKEN", "secret".to_owned())]);
    workspace.recipe("a", &format!("[build]\nscript = 'touch $PREFIX/a # {}'", nonce()));
    workspace.recipe("b", "dependencies.a = '*'\napt.run = ['libours']\n[build]\nscript = 'cp /libours $PREFIX'");
    workspace.write("envgen.toml", format!("registry = '{}'", registry.host)).write(".gitignore", "envgen-out");
    workspace.write("src/main", "first").ok("lock");
    workspace.ok("ci github");
    workspace.sh("git init --quiet; git commit --quiet --allow-empty --message=empty");

    assert_eq!(
        play(&workspace, "main"),
        "a, b, dev of one, dev of two, project of one, project of two, unit of one, unit of two"
    );
    let (compiled, published): (Vec<_>, Vec<_>) =
        registry.tags("app").into_iter().partition(|tag| tag.starts_with("compiled-"));
    assert_eq!((compiled.len(), published.join(" ")), (2, "one one-dev".to_owned()));
    assert_eq!(
        workspace.tool("tar", &["-xOf", "envgen-out/artifacts/app-two-amd64.tar.gz", "app-two-amd64/result"]).stdout,
        "first"
    );
    assert!(workspace.read("envgen-out/junit/app-two-amd64.xml").contains(r#"tests="1" failures="0""#));

    assert_eq!(play(&workspace, "main"), "");
    assert_eq!(play(workspace.write("README.md", "docs"), "main"), "");
    let first = registry.digest("app", "one");
    assert_eq!(
        play(workspace.write("src/main", "second"), "main"),
        "project of one, project of two, unit of one, unit of two"
    );
    assert_ne!(registry.digest("app", "one"), first);

    workspace.edit("recipes/b/recipe.toml", "cp /libours", "cp -v /libours").ok("lock");
    assert_eq!(play(&workspace, "main"), "b, dev of two, project of two, unit of two");

    // As a pull request: its images go from job to job, and the registry gets nothing.
    workspace.publish("bookworm-security", "libours 2");
    workspace.ok("update libours");
    let tags = || ["envgen-cache", "app"].map(|repository| registry.tags(repository));
    let before = tags();
    assert!(!before[0].is_empty());
    assert_eq!(play(&workspace, "pull-request"), "b, dev of two, project of two, unit of two");
    assert!(workspace.read("envgen-out/plan.md").contains("libours updated"));
    assert_eq!(tags(), before);
}
