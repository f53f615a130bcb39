//! The files that `envgen ci` writes, before the programs that know each language.

use serde_json::json;

use crate::support::pipeline::{ENVGEN, push};
use crate::support::{Workspace, archive, assert_has};

const INSTALL: &str = "echo '$x ${{ y }} << z >> \\u0041 \"é\"' `a`\ncat <<EOF\nEOF";

fn workspace() -> Workspace {
    let workspace = Workspace::new(
        r#"platforms = ["linux/amd64", "linux/arm64"]
        publish-variants = ["gpu"]
        project = { path = ".", build.script = "true", publish = { run = "twine upload *.whl", secrets = ["TWINE_PASSWORD"] } }
        variants = { no = {}, gpu.tests.kernels = { run = "true", gpu = true } }"#,
    );
    let install = toml::Value::from(INSTALL);
    workspace
        .write("envgen.toml", format!("registry = 'example.org/team'\n[ci]\ninstall = {install}\nbefore = {install}"))
        .ok("lock");
    workspace
}

/// The same, with maintenance branches and nightly pre-releases.
fn with_more_events() -> Workspace {
    let workspace = workspace();
    workspace.edit("envgen.toml", "[ci]", "[ci]\nrelease-branches = ['release/*', 'v1.x']");
    workspace.edit("images/app.toml", "secrets =", "on = ['tag', 'nightly'], secrets =");
    workspace
}

#[test]
#[ignore = "needs actionlint"]
fn the_github_workflow_passes_actionlint() {
    for workspace in [workspace(), with_more_events()] {
        workspace.ok("ci github");
        // The install command is the user's, and is not meant to please shellcheck.
        workspace.tool("actionlint", &["-ignore", "SC2016|SC2006|SC2028|SC2046", ".github/workflows/envgen.yml"]).ok();
        workspace
            .tool("check-jsonschema", &["--builtin-schema", "vendor.github-workflows", ".github/workflows/envgen.yml"])
            .ok();
    }
}

#[test]
#[ignore = "needs check-jsonschema"]
fn the_files_for_circleci_and_gitlab_pass_their_schemas() {
    for workspace in [workspace(), with_more_events()] {
        for (service, schema, file) in
            [("circleci", "vendor.circle-ci", ".circleci/config.yml"), ("gitlab", "vendor.gitlab-ci", ".gitlab-ci.yml")]
        {
            workspace.write(".gitlab/envgen-defaults.yml", "default: {}").ok(&format!("ci {service}"));
            workspace.ok(&format!("ci plan --service {service} --event weekly --no-registry"));
            workspace.tool("check-jsonschema", &["--builtin-schema", schema, file, "envgen-out/pipeline.yml"]).ok();
        }
        assert_has(&workspace.read("envgen-out/pipeline.yml"), &["local: .gitlab/envgen-defaults.yml", "gpu-arm64"]);
    }
    let ignored = r#"ignore: ["main", "/release/[^/]*|v1[.]x/", "#;
    assert_has(&with_more_events().ok("ci circleci --stdout").stdout, &["event: release-branch", ignored]);
}

#[test]
#[ignore = "needs Python with a YAML parser"]
fn the_users_scripts_stay_text_in_yaml() {
    let workspace = workspace();
    for script in [INSTALL, "  echo indented\n\necho '\u{85}\t'", "echo a: b # c"] {
        workspace.write("envgen.toml", format!("ci.before = {}", toml::Value::from(script)));
        for (service, keys, escaped) in [
            ("github", "['jobs']['plan']['steps'][1]['run']", script.replace("${{", "${{ '${{' }}")),
            ("gitlab", "['.envgen']['before_script'][1]", script.to_owned()),
            ("circleci", "['commands']['prepare']['steps'][2]['run']['command']", script.replace("<<", "\\<<")),
        ] {
            workspace.write("file.yml", workspace.ok(&format!("ci {service} --stdout")).stdout);
            let program = format!("import ruamel.yaml; print(ruamel.yaml.YAML().load(open('file.yml')){keys})");
            let python = std::env::var("ENVGEN_TEST_PYTHON").unwrap();
            assert_eq!(workspace.tool(&python, &["-Xutf8", "-c", &program]).ok().stdout.trim_end(), escaped);
        }
    }
}

#[test]
#[ignore = "needs Groovy"]
fn the_jenkinsfile_parses_and_keeps_the_users_text() {
    let workspace = workspace();
    workspace.ok("ci jenkins");
    let text = workspace.read("Jenkinsfile");
    let literal = format!("'''{}'''", text.split("'''").nth(1).unwrap());
    workspace.write("check.groovy", format!("new GroovyShell().parse(new File('Jenkinsfile').getText('UTF-8'))\nnew File('said').write({literal}, 'UTF-8')"));
    workspace.tool("groovy", &["--encoding=UTF-8", "check.groovy"]).ok();
    assert_eq!(workspace.read("said"), format!("#!/bin/bash\nset -eo pipefail\n{INSTALL}\n"));
}

#[test]
#[ignore = "needs Groovy"]
fn jenkins_gives_the_push_login_only_to_the_events_that_need_it() {
    let runs = "[[BRANCH_NAME: 'main'], [BRANCH_NAME: 'v2', TAG_NAME: 'v2'], [BRANCH_NAME: 'release/1'], [BRANCH_NAME: 'v1_x'], \
                [BRANCH_NAME: 'release/1', CHANGE_ID: '7'], [BRANCH_NAME: 'main', hour: 2], \
                [BRANCH_NAME: 'main', hour: 13], [BRANCH_NAME: 'main', EVENT: 'weekly']]";
    for (workspace, expected) in [
        (workspace(), "main+ main+ pull-request pull-request pull-request nightly weekly weekly "),
        (with_more_events(), "main+ main+ release-branch+ pull-request pull-request nightly+ weekly weekly "),
    ] {
        let text = workspace.ok("ci jenkins --stdout").stdout;
        let head = text.split_once("properties(").unwrap().0;
        let script = format!(
            "{runs}.each {{ env ->\ndef params = env\n\
             def currentBuild = [getBuildCauses: {{ [[_class: env.hour ? 'hudson.triggers.TimerTrigger$TimerTriggerCause' : 'push']] }}, timeInMillis: (env.hour ?: 0) * 3600000]\n{head}\nprint event + (mayPush ? '+ ' : ' ') }}"
        );
        assert_eq!(workspace.write("check.groovy", script).tool("groovy", &["check.groovy"]).ok().stdout, expected);
    }
}

#[test]
fn the_weekly_job_proposes_the_fixes_apart_from_the_rest_and_replaces_only_its_own_commits() {
    let workspace = Workspace::new("packages.lib = '*'\napt.run = ['ssl']").with_path();
    workspace.publish("bookworm", &archive::with_tools("ssl 1"));
    workspace.recipe("lib", "").ok("lock");
    workspace.recipe("lib", "[versions.1]\n[versions.2]").commit();
    workspace.publish("bookworm-security", "ssl 2");
    workspace.sh("git init --quiet --bare ../origin; git remote add origin ../origin");
    workspace.program("envgen", &format!("exec '{}' \"$@\"", env!("CARGO_BIN_EXE_envgen")));
    workspace.program("gh", "echo \"pull request $4\"; cat envgen-out/report");
    let weekly = |service: &str| {
        workspace.sh("git checkout --quiet --force --detach main");
        let text = workspace.ok(&format!("ci {service} --stdout")).stdout;
        let script = &text[text.rfind("mkdir -p envgen-out").unwrap()..text.find("exit \"$failed\"").unwrap() + 14];
        let mut sh = workspace.like_envgen("sh");
        sh.args(["-ec", script]).envs((service == "gitlab").then_some(("GITLAB_CI", "true")));
        sh.envs((service == "gitlab").then_some(("ENVGEN_UPDATE_TOKEN", "token")));
        workspace.finish(sh.envs((service == "github").then_some(("GITHUB_ACTIONS", "true"))))
    };

    let printed = weekly("github").ok().stdout;
    let (fixes, rest) = printed.split_once("pull request envgen/update").unwrap();
    assert_has(fixes, &["0 of", "files are gone", "pull request envgen/security", "ssl 1 -> 2", "rebuilds 0 of 1"]);
    assert!(!fixes.contains("lib 1 -> 2") && rest.contains("lib 1 -> 2"), "{printed}");
    workspace.program("gh", "exit 1");
    assert_has(&weekly("github").ok().stdout, &["::warning::Open a pull request for envgen/update"]);
    workspace.sh("git -C ../origin config receive.advertisePushOptions true");
    for service in ["github", "gitlab"] {
        weekly(service).ok();
        let theirs = workspace.sh(
            "git commit --quiet --allow-empty -m fix; git push --quiet origin HEAD:envgen/security :envgen/update; git rev-parse HEAD",
        );
        assert_eq!(weekly(service).says(&["somebody has committed to the branch envgen/security"]).code, Some(1));
        let branches = workspace.sh("git ls-remote origin; git push --quiet origin :envgen/security");
        assert_has(&branches, &[&theirs, "envgen/update"]);
    }
    workspace.server.remove("/debian/pool/ssl_1_all.deb");
    assert_eq!(weekly("github").says(&["gone: debian:pool/ssl_1_all.deb"]).code, Some(1));

    // With a token it pushes over HTTPS, whatever the checkout has used.
    workspace.sh("git push --quiet origin :envgen/update; git remote set-url origin git@127.0.0.1:team/app.git
        git config url.../origin.insteadOf https://envgen@127.0.0.1/team/app.git");
    weekly("gitlab");
    assert_has(&workspace.sh("git ls-remote ../origin"), &["envgen/update"]);
}

#[test]
fn an_outdated_file_is_noticed_and_a_foreign_one_is_kept() {
    let workspace = workspace();
    workspace.fails("ci github --check", 1).says(&["is missing", "envgen ci github"]);
    workspace.ok("ci github");
    workspace.ok("ci github --check");
    workspace.edit("images/app.toml", "no = {}", "no = {}, more = {}").ok("lock");
    workspace.fails("ci github --check", 1).says(&["is outdated", "should read"]);

    workspace.write("Jenkinsfile", "mine").fails("ci jenkins", 1).says(&["envgen did not write it"]);
    assert_eq!(workspace.read("Jenkinsfile"), "mine");
}

#[test]
fn the_workflow_can_publish_to_a_registry_that_only_a_variable_names() {
    assert_has(&workspace().write("envgen.toml", "").ok("ci github --stdout").stdout, &["publish-app-gpu-amd64:"]);
}

#[test]
fn actions_that_a_team_has_pinned_stay_so() {
    let (workspace, file) = (workspace(), ".github/workflows/envgen.yml");
    let pin = format!("actions/checkout@{} # v6.0.1", "0123456789".repeat(4));
    workspace.ok("ci github");
    workspace.edit(file, "actions/checkout@v6", &pin).edit(file, "download-artifact@v7", "download-artifact@v70");
    workspace.ok("ci github --check");

    // An older major version is what an earlier envgen has written.
    workspace.edit(file, "upload-artifact@v6", "upload-artifact@v5").fails("ci github --check", 1);
    workspace.edit("envgen.toml", "[ci]", "[ci]\ntimeout = '90m'").ok("ci github");
    let text = workspace.read(file);
    assert_has(&text, &[&pin, "download-artifact@v70", "timeout-minutes: 90"]);
    assert!(!text.contains("checkout@v6") && !text.contains("artifact@v5"));

    workspace.edit(file, "actions/checkout@", "mine/checkout@").fails("ci github", 1).says(&["may have been edited"]);
}

#[test]
#[ignore = "needs Node"]
fn on_replay_a_command_installs_envgen_once_a_run() {
    let workspace = Workspace::new("tests.unit.run = 'true'").with_path();
    workspace.program("new/envgen", &format!("[[ $2 == build || $2 == test ]] || exec '{ENVGEN}' \"$@\""));
    let install = format!("echo 'is installed'\nexport PATH={}:$PATH", workspace.path("../bin/new").display());
    workspace.write("envgen.toml", format!("ci.install = {}", toml::Value::from(install))).ok("lock");
    workspace.ok("ci github");
    workspace.commit();
    let run = workspace.on_github(json!({ "github": push("heads/main") })).ok();
    assert_eq!(run.ended("success"), "build-default envgen plan test-default-cpu");
    assert_eq!(run.0.values().filter(|job| job.log.contains("is installed")).count(), 1);
}

#[test]
fn only_the_main_branch_publishes_and_only_what_is_listed() {
    let workspace = workspace();
    workspace.fails("ci publish --variant gpu", 1).says(&["only the main branch and tags publish"]);
    workspace.fails("ci publish --variant no --event main", 1).says(&["`no` may not be published", "publish-variants"]);
    workspace
        .fails("ci publish --variant gpu --event main --release v1-dev", 1)
        .says(&["app:gpu-v1-dev could be that of another"]);
    workspace
        .ok("ci publish --variant gpu --event main --release backup")
        .says(&["backup is no release", "not like v*"]);
    for (flags, why) in [
        ("--event main --release v1-files", "could be that of another"),
        ("--event nightly", "add \"nightly\" to `on`"),
        ("--event release-branch", "only the main branch and tags publish"),
    ] {
        workspace.fails(&format!("ci publish --variant gpu {flags}"), 1).says(&[why]);
    }
    workspace.edit("envgen.toml", "[ci]", "[ci]\nrelease-branches = ['*']");
    workspace.fails("ci github", 2).says(&["is no pattern of branches", "envgen.toml:3"]);
}
