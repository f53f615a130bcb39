//! An image with fourteen variants, two kinds of card and a weekly suite, in each service's pipeline.
//!
//! The plan is real here, and the jobs that would build only say how they were called. `replay` runs those for real.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::pipeline::{ENVGEN, Run, pull_request, push, schedule};
use crate::support::{Workspace, assert_has};

const IMAGE: &str = r#"
publish-variants = ["cpu-open", "cu128-open"]
pull-request-variants = ["cpu-open", "cu128-open"]
packages.codec = "*"
project = { path = "src", build.script = "true", publish = { run = "twine upload *.whl", secrets = ["TWINE_PASSWORD"] } }

[matrix.a]
cpu.tests = { kernels = false, collectives = false }
cu118 = { packages.kit = "1", runner = "t4", tests.collectives = false }
cu120 = { packages.kit = "2", runner = "t4", tests.collectives = false }
cu121 = { packages.kit = "3", runner = "t4", tests.collectives = false }
cu124 = { packages.kit = "4", runner = "t4", tests.collectives = false }
cu126 = { packages.kit = "5", runner = "h100" }
cu128 = { packages.kit = "6", runner = "h100" }

[matrix.b]
open = {}
fast.packages.blas = "*"

[tests]
unit = { run = "true", retries = 1 }
kernels = { run = "true", gpu = true }
collectives = { run = "true", gpu = 4, runner = "four-gpus", schedule = "weekly", timeout = "10h" }"#;

const RUNNERS: &str = r#"
[ci.runners]
github = { t4 = "t4", h100 = ["self-hosted", "h100"], four-gpus = ["self-hosted", "h100", "x4"] }
gitlab = { t4 = "t4", h100 = ["gpu", "h100"], four-gpus = ["h100", "x4"] }
jenkins = { t4 = "t4", h100 = ["gpu", "h100"], four-gpus = "h100 && x4" }
circleci = { t4 = "gpu.nvidia.medium", h100 = "team/h100", four-gpus = "team/h100-x4" }"#;

/// The job whose arguments match `$FAIL` fails.
fn fleet() -> Workspace {
    let workspace = Workspace::new(IMAGE);
    workspace.recipe("codec", "").recipe("blas", "dependencies.codec = '*'");
    workspace.recipe("kit", &String::from_iter((1..=6).map(|version| format!("[versions.{version}]\n"))));
    let install = workspace.release(&format!(
        r#"case "$1 $2" in
        --version* | lock* | 'ci plan') exec '{ENVGEN}' "$@" ;;
        esac
        echo "$* on $ENVGEN_EVENT $ENVGEN_RELEASE as $ENVGEN_REGISTRY_PASSWORD ${{TWINE_PASSWORD:-}}"
        [[ $* != ${{FAIL:-}} ]]"#
    ));
    let settings = format!(
        "registry = '{}'\n[ci]\n{install}\nbefore = 'echo \"before, with $CLOUD\"'\nsecrets = ['CLOUD']\n\
         release-branches = ['release/*']\n{RUNNERS}",
        workspace.server.host()
    );
    workspace.write("envgen.toml", settings).write("src/main", "").ok("lock");
    for service in ["github", "gitlab", "circleci", "jenkins"] {
        workspace.ok(&format!("ci {service}"));
    }
    workspace.commit();
    workspace
}

/// Each job's runner, and the jobs that it needs.
fn planned(workspace: &Workspace, event: &str) -> BTreeMap<String, String> {
    let jobs = workspace.ok(&format!("ci plan --event {event}")).json();
    let short = |name: &Value| name.as_str().unwrap().replace("-app", "").replace("-amd64", "");
    let describe = |job: &Value| {
        let needs = Vec::from_iter(job["needs"].as_array().unwrap().iter().map(short));
        (short(&job["name"]), format!("{}: {}", short(&job["runner"]), needs.join(" ")))
    };
    jobs.as_object().unwrap().values().flat_map(|jobs| jobs.as_array().unwrap()).map(describe).collect()
}

fn on_github(workspace: &Workspace, github: Value) -> Run {
    let secrets = json!({ "ENVGEN_PUSH_PASSWORD": "push", "ENVGEN_PULL_PASSWORD": "pull", "TWINE_PASSWORD": "twine", "CLOUD": "key" });
    workspace.on_github(json!({ "inputs": { "event": github["input"] }, "github": github, "secrets": secrets }))
}

#[test]
fn a_job_waits_only_for_what_it_uses_and_runs_where_its_suites_can() {
    let workspace = fleet();
    let jobs = planned(&workspace, "weekly");
    for (name, expected) in [
        ("shared-cpu-fast-pkg-codec", "cpu: "),
        ("shared-cpu-fast-pkg-blas", "cpu: shared-cpu-fast-pkg-codec"),
        ("shared-cu128-fast-pkg-kit", "cpu: "),
        ("build-cpu-open", "cpu: shared-cpu-fast-pkg-codec"),
        ("build-cu128-open", "cpu: shared-cpu-fast-pkg-codec shared-cu128-fast-pkg-kit"),
        ("test-cu118-open-t4", "t4: build-cu118-open"),
        ("test-cu128-open-cpu", "cpu: build-cu128-open"),
        ("test-cu128-open-four-gpus", "four-gpus: build-cu128-open"),
    ] {
        assert_eq!(jobs[name], expected, "{name}");
    }
    assert_eq!(jobs.len(), 8 + 14 + (14 + 12 + 4));

    let jobs = planned(&workspace, "main");
    assert_eq!(jobs["publish-cu128-open"], "cpu: build-cu128-open test-cu128-open-cpu test-cu128-open-h100");
    assert!(!planned(&workspace, "nightly").contains_key("test-cu128-open-four-gpus"));
    // A job keeps its name, whichever variants a run has.
    assert_eq!(
        Vec::from_iter(planned(&workspace, "pull-request").into_keys()).join(" "),
        "build-cpu-open build-cu128-open shared-cpu-fast-pkg-codec test-cpu-open-cpu test-cu128-open-cpu test-cu128-open-h100"
    );
    assert_eq!(planned(&workspace, "all-variants").len(), jobs.len() - 2);
}

#[test]
#[ignore = "needs actionlint, check-jsonschema and Groovy"]
fn all_four_pipelines_pass_actionlint_and_the_other_judges() {
    let workspace = fleet();
    let judge = |schema: &str, file: &str| {
        workspace.tool("check-jsonschema", &["--builtin-schema", &format!("vendor.{schema}"), file]).ok();
        workspace.read(file)
    };
    workspace.tool("actionlint", &[]).ok();
    // The weekly suite may take ten hours.
    assert_has(&judge("github-workflows", ".github/workflows/envgen.yml"), &["timeout-minutes: 660"]);
    assert!(!workspace.read(".github/workflows/envgen.yml").contains("docker"), "a runner may have any engine");
    for (service, schema, file, labels) in [
        ("gitlab", "gitlab-ci", ".gitlab-ci.yml", r#"tags: ["h100", "x4"]"#),
        ("circleci", "circle-ci", ".circleci/config.yml", r#"resource_class: "team/h100-x4""#),
    ] {
        judge(schema, file);
        for event in ["weekly", "main", "pull-request"] {
            workspace.ok(&format!("ci plan --service {service} --event {event}"));
            let child = judge(schema, "envgen-out/pipeline.yml");
            assert_eq!((child.contains(labels), child.contains("ci publish")), (event == "weekly", event == "main"));
            assert_eq!(child.contains("envgen-push"), service == "circleci" && event == "main");
            assert!(!child.contains("buildx"), "a runner may have any engine");
        }
    }
    workspace.tool("groovy", &["-e", "new GroovyShell().parse(new File('Jenkinsfile'))"]).ok();
}

#[test]
#[ignore = "needs Node"]
fn on_replay_one_failure_holds_up_no_other_variant_and_envgen_is_installed_once() {
    let mut workspace = fleet();
    workspace.env.insert("FAIL", "ci shared * cu128-fast * pkg-kit".to_owned());
    let run = on_github(&workspace, push("tags/v1"));
    assert_eq!(run.ended("failure"), "envgen shared-cu128-fast-pkg-kit");
    for name in run.ended("skipped").split(' ') {
        assert!(
            name.contains("cu128") || name.ends_with("four-gpus") || ["approval", "update"].contains(&name),
            "{name}"
        );
    }
    let publish = &run.0["publish-app-cpu-open-amd64"];
    assert_has(&publish.log, &["before, with key", "on main v1 as push twine"]);
    assert_eq!(publish.environment, "envgen-publish");
    let test = &run.0["test-app-cu126-fast-amd64-h100"];
    assert_eq!(test.runner, "self-hosted,h100");
    assert_has(&test.log, &["--runner h100 on main v1 as push \n"]);
    assert_eq!(workspace.downloads_of_envgen(), 1);

    workspace.server.put("/envgen.tar.gz", "other bytes");
    let run = on_github(&workspace, push("heads/main"));
    assert_eq!((&*run.ended("failure"), &*run.ended("success")), ("envgen plan", ""));
    assert_has(&run.0["plan"].log, &["checksum did NOT match"]);
}

#[test]
#[ignore = "needs Node"]
fn on_replay_a_fork_reaches_a_self_hosted_runner_only_once_it_is_approved() {
    let (workspace, mut fork) = (fleet(), pull_request("stranger/app"));
    let is_self_hosted = |run: &Run| run.0.values().any(|job| !["", "ubuntu-24.04"].contains(&&*job.runner));
    let run = on_github(&workspace, fork.clone());
    assert_eq!((&*run.ended("failure"), is_self_hosted(&run)), ("approval envgen", false));
    assert_eq!(run.0["test-app-cu128-open-amd64-cpu"].result, "success");
    assert!(is_self_hosted(&on_github(&workspace, pull_request("team/app")).ok()));

    workspace.edit("envgen.toml", "github = {", "github = { cpu = 'ubuntu-big',").ok("ci github");
    workspace.commit();
    assert_eq!(on_github(&workspace, fork.clone()).ended("success"), "");
    fork["run_attempt"] = json!("2");
    assert_eq!(on_github(&workspace, fork).ok().0["test-app-cu128-open-amd64-h100"].result, "success");
}

#[test]
#[ignore = "needs Node"]
fn on_replay_only_trusted_events_get_the_login_that_may_push() {
    let workspace = fleet();
    workspace.image("tests.unit.run = 'true'").ok("lock");
    workspace.ok("ci github");
    workspace.commit();
    let by_hand = |branch: &str, event: &str| json!({ "event_name": "workflow_dispatch", "ref": format!("refs/heads/{branch}"), "input": event });
    for (github, expected) in [
        (push("heads/main"), "main  as push"),
        (push("heads/release/1"), "release-branch  as push"),
        (pull_request("team/app"), "pull-request  as pull"),
        (
            json!({ "event_name": "merge_group", "ref": "refs/heads/gh-readonly-queue/main/pr-1" }),
            "all-variants  as pull",
        ),
        (schedule("*"), "nightly  as pull"),
        (schedule("1"), "weekly  as pull"),
        (by_hand("main", "main"), "main  as push"),
        (by_hand("main", "nightly"), "nightly  as pull"),
        (by_hand("topic", "main"), "all-variants  as pull"),
        (by_hand("topic", "nightly"), "all-variants  as pull"),
    ] {
        let run = on_github(&workspace, github).ok();
        let job = &run.0["build-app-default-amd64"];
        assert_has(&job.log, &[&format!(" on {expected} ")]);
        assert_eq!(job.environment, format!("envgen-{}", &expected[expected.len() - 4..]));
        assert_eq!(run.0["update"].result == "success", expected.starts_with("weekly"));
    }

    workspace.edit(
        "envgen.toml",
        &format!("'{}'\n[ci]", workspace.server.host()),
        "'ghcr.io/team'\n[ci]\nenvironments = false",
    );
    assert_has(&workspace.ok("ci github --stdout").stdout, &["packages: write"]);
    workspace.ok("ci github");
    workspace.commit();
    let (mut workspace, mut github) = (workspace, push("heads/main"));
    workspace.env.insert("ENVGEN_REGISTRY", workspace.server.host().to_owned());
    github["token"] = json!("own-token");
    let job = &workspace.on_github(json!({ "github": github })).ok().0["build-app-default-amd64"];
    assert!(job.log.contains("as own-token") && job.environment.is_empty(), "{}", job.log);
}

#[test]
#[ignore = "needs Groovy"]
fn on_jenkins_one_failure_holds_up_no_other_variant_and_no_layer_is_stashed() {
    let mut workspace = fleet();
    let layers = workspace.path("../layers").display().to_string();
    workspace.env.extend([("FAIL", "ci test * cu128-open * h100".to_owned()), ("ENVGEN_HANDOVER_DIR", layers)]);
    workspace.write("../jenkins.groovy", include_str!("support/jenkins.groovy"));
    let run = |variables: &str| {
        let mut groovy = workspace.like_envgen("groovy");
        let output = workspace.finish(groovy.arg("../jenkins.groovy").args(variables.split(' ')));
        assert_eq!(output.code, Some(1), "the build has failed");
        output.stdout
    };

    let printed = run("BRANCH_NAME=v1 TAG_NAME=v1");
    assert_has(
        &printed,
        &["[(gpu) && (h100)] ci test app --variant cu126-fast", "FAILED: test-app-cu128-open-amd64-h100\n"],
    );
    assert_has(
        &printed,
        &["publish app --variant cpu-open --platform linux/amd64 on main v1 as envgen-push TWINE_PASSWORD"],
    );
    assert!(!printed.contains("publish app --variant cu128-open") && !printed.contains("blobs"), "{printed}");
    assert_eq!((workspace.downloads_of_envgen(), &*workspace.sh("ls ../layers")), (1, ""));

    let printed = run("BRANCH_NAME=PR-1 CHANGE_ID=1 CHANGE_FORK=stranger");
    assert!(printed.starts_with("input: ") && !printed.contains("envgen-push"), "{printed}");
    assert_has(&printed, &["before, with CLOUD-pull"]);
}

#[test]
fn a_pipeline_that_lacks_a_job_or_a_runner_says_so_in_its_first_job() {
    let workspace = fleet();
    // That two variants now share their environment only costs time.
    workspace.edit("images/app.toml", r#"kit = "2""#, r#"kit = "1""#).ok("lock");
    workspace.ok("ci plan --service github --event main").says(&["shared-app-cu118-fast-amd64-dev", "for itself"]);

    // Pull requests do not have this variant, and the main branch would be the first to fail.
    workspace.edit("images/app.toml", r#"kit = "5", runner = "h100""#, r#"kit = "5", runner = "b200""#);
    for command in ["ci github", "ci plan --service gitlab"] {
        workspace.fails(command, 2).says(&["the runner `b200` has no label", "[ci.runners.git"]);
    }
    workspace.edit("envgen.toml", "{ t4 =", "{ b200 = 'b200', t4 =");
    for service in ["github", "jenkins"] {
        let plan = format!("ci plan --service {service}");
        workspace.fails(&plan, 1).says(&["cannot run test-app-cu126-fast-amd64-b200", &format!("envgen ci {service}")]);
    }
    workspace
        .fails("ci test -V cu126-open --runner b20", 2)
        .says(&["no suite of `cu126-open` has", "did you mean `b200`"]);
}

#[test]
fn a_workflow_for_ghcr_sends_its_token_to_no_other_registry() {
    let workspace = fleet();
    let host = workspace.server.host();
    workspace.edit("envgen.toml", &format!("'{host}'"), "'ghcr.io/team'").ok("ci github");
    workspace.edit("envgen.toml", "'ghcr.io/team'", &format!("'{host}'"));
    workspace.server.requests();
    workspace.fails("ci plan --service github", 1).says(&["logs in to GHCR", host, "run `envgen ci github`"]);
    assert_eq!(workspace.server.requests(), [""; 0]);

    workspace.ok("ci github");
    workspace.ok("ci plan --service github");
}

#[test]
fn mistakes_in_the_settings_of_a_fleet_are_named() {
    let workspace = fleet();
    for (file, old, new, said) in [
        ("images/app.toml", "retries = 1", "retries = -1", "cannot have -1 retries"),
        (
            "images/app.toml",
            r#"request-variants = ["cpu-open""#,
            r#"request-variants = ["cpu-opne""#,
            "did you mean `cpu-open`",
        ),
        ("envgen.toml", "[ci]", "[ci]\ntimeout = '30s'", "is no timeout for a job"),
        ("envgen.toml", "url = 'http://", "url = 'http://me:secret@", "would show this password"),
        ("envgen.toml", r#"h100 = "team/h100""#, r#"h100 = ["a", "b"]"#, "CircleCI takes one"),
        ("envgen.toml", r#"h100 = "team/h100""#, r#"h100 = " ""#, "a label cannot be empty"),
    ] {
        workspace.edit(file, old, new).fails("ci circleci", 2).says(&[said]);
        workspace.sh("git checkout --quiet .");
    }
    workspace
        .edit("envgen.toml", "github = {", "github = { gpus = 'mine',")
        .ok("ci github")
        .says(&["no suite has the runner `gpus`"]);
    workspace.image("variants = { 'a.b' = {}, a_b = {} }").ok("lock");
    workspace.fails("ci github", 2).says(&["two jobs would be named build-app-a_b-amd64"]);
}

#[test]
fn a_large_fleet_stays_within_the_limits_of_gitlab_and_github() {
    let packages = String::from_iter((0..60).map(|number| format!("packages.p{number} = '*'\n")));
    let workspace = Workspace::new(&format!("{packages}variants = {{ a = {{}}, b = {{}} }}"));
    (0..60).for_each(|number| _ = workspace.recipe(&format!("p{number}"), ""));
    workspace.ok("lock");
    workspace.ok("ci plan --service gitlab");
    let child = workspace.read("envgen-out/pipeline.yml");
    let needs =
        Vec::from_iter(child.split("\n\n").map(|job| job.matches("{ job: ").count()).filter(|count| *count > 1));
    assert_eq!(needs, [49, 11 + 1]);

    let variants = String::from_iter((0..200).map(|number| format!("v{number} = {{}}\n")));
    workspace.image(&format!("tests.unit.run = 'true'\n[variants]\n{variants}")).ok("lock");
    workspace.fails("ci github", 2).says(&["these 401 jobs is more than GitHub reads"]);
}

#[test]
#[ignore = "needs Node"]
fn on_replay_the_last_job_fails_if_github_withholds_the_plan() {
    let workspace = fleet();
    let run = workspace.on_github(json!({ "github": push("heads/main"), "secrets": { "CLOUD": "app" } }));
    assert_eq!((&*run.ended("success"), &*run.ended("failure")), ("plan", "envgen"));
    // As a cloud's key is.
    let secrets = json!({ "CLOUD": "{\n\"key\": 1\n}" });
    workspace.on_github(json!({ "github": pull_request("team/app"), "secrets": secrets })).ok();
}
