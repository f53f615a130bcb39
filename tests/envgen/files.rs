//! The one list of the project's files, as the plan, envgen's build and a plain `docker build` see it.

use crate::support::engine::turn;
use crate::support::{Workspace, assert_has};

/// `script` makes the files, in a new checkout.
fn committed(project: &str, script: &str) -> Workspace {
    let workspace = Workspace::new(&format!("project = {{ {project}, build.script = 'true' }}")).with_path();
    workspace.ok("lock");
    workspace.sh(&format!("git init --quiet\n{script}"));
    workspace.commit();
    workspace
}

/// Why the project is built again, after a script has run.
#[track_caller]
fn reason_after(workspace: &Workspace, script: &str) -> String {
    workspace.sh(script);
    workspace.ok("plan --since HEAD --json").json()["projects"][0]["reason"].as_str().unwrap_or_default().to_owned()
}

#[test]
fn what_git_ignores_is_left_out_unless_it_is_tracked_or_included() {
    let workspace = committed(
        "path = '.', include = ['generated/*.h']",
        "printf '.env\\n*.log\\ngenerated/\\n' >.gitignore; touch tracked.log; git add --force tracked.log
         echo local >>.git/info/exclude
         git init --quiet nested; cd nested; echo key >.gitignore; touch a.log; git add .; git commit --quiet -m a",
    );
    let ignored = "mkdir generated new; touch .env new/.env local generated/a.o nested/key";
    assert_eq!(reason_after(&workspace, ignored), "");
    assert_eq!(reason_after(&workspace, "touch generated/a.h"), "generated/a.h changed");
    assert_eq!(reason_after(&workspace, "rm generated/a.h; echo x >tracked.log"), "tracked.log changed");
    assert_eq!(reason_after(&workspace, ": >tracked.log; echo x >nested/a.log"), "nested/a.log changed");
}

#[test]
fn git_alone_says_what_it_ignores() {
    let workspace = committed("path = '.'", "echo .env >.gitignore; mkdir Src sub; touch Src/a.c sub/a.c");
    let stray = "git init --quiet sub; touch sub/.env; mkdir copy; echo 'gitdir: gone' >copy/.git";
    assert_eq!(reason_after(&workspace, stray), "");
    assert_eq!(reason_after(&workspace, "git config core.ignoreCase true; mv Src src"), "Src/a.c, src/a.c changed");
}

/// As in a source archive that was made from a checkout.
#[test]
fn a_submodule_that_was_copied_without_its_repository_is_a_folder() {
    let workspace = Workspace::new("project = { path = 'src', build.script = 'true' }").with_path();
    workspace.write("src/lib/a.c", "1").ok("lock");
    let plain = workspace.ok("render").stdout;
    workspace.write("src/lib/.git", "gitdir: ../.git/modules/lib\n");
    assert_eq!(workspace.ok("render").stdout, plain);
}

#[test]
fn a_list_that_git_cannot_give_or_that_it_empties_is_refused() {
    let mut workspace = committed("path = 'src'", "mkdir src; touch src/a; echo /src >.gitignore");
    workspace.fails("plan --since HEAD", 2).says(&["git ignores every file", "include = "]);
    workspace.env.insert("PATH", "/nonexistent".to_owned());
    workspace.fails("render", 1).says(&["git cannot be run", "which of its files to leave out"]);
}

#[test]
fn no_setting_of_gits_hides_a_change() {
    for setting in [
        "git update-index --assume-unchanged a",
        "git update-index --skip-worktree a",
        "git config filter.hide.clean 'echo old'; echo 'a filter=hide' >.git/info/attributes",
        "git config core.trustCtime false; git config core.checkStat minimal",
    ] {
        let workspace = committed("path = '.'", "echo old >a; touch --date=@9 a");
        let edit = format!("{setting}; echo new >a; touch --date=@9 a");
        assert_eq!(reason_after(&workspace, &edit), "a changed", "{setting}");
    }

    let workspace = committed("path = '.'", "");
    workspace.sh("git update-index --assume-unchanged lockfiles/app.lock");
    workspace.edit("images/app.toml", "'true'", "'false'").ok("lock");
    assert_eq!(reason_after(&workspace, ""), "[project] changed");
}

#[test]
fn a_submodule_counts_by_its_files_or_else_by_its_commit() {
    let workspace = committed(
        "path = '.'",
        "git init --quiet ../lib; (cd ../lib; touch a; git add a; git commit --quiet -m a)
         git submodule --quiet add \"$PWD/../lib\" lib; git config submodule.lib.ignore all",
    );
    assert_eq!(reason_after(&workspace, ""), "");
    assert_eq!(reason_after(&workspace, "echo x >lib/a"), "lib/a changed");
    assert_eq!(reason_after(&workspace, "git submodule --quiet deinit --force lib"), "");
    let other = "git update-index --cacheinfo 160000 $(git rev-parse HEAD) lib";
    assert_eq!(reason_after(&workspace, other), "lib changed");
}

#[test]
fn what_a_checkout_converts_has_not_changed() {
    let pointer = "version https://git-lfs.github.com/spec/v1\\noid sha256:%s\\nsize 6\\n";
    let workspace = committed(
        "path = '.'",
        &format!(
            "echo '*.bat text eol=crlf' >.gitattributes; printf 'a\\r\\n' >run.bat
             printf '{pointer}' $(echo model | sha256sum | cut -c -64) >weights"
        ),
    );
    assert_eq!(reason_after(&workspace, "echo model >weights"), "");
    assert_eq!(reason_after(&workspace, "echo other >weights"), "weights changed");

    let other_rule = "echo model >weights; echo '*.bat text eol=crlf # edited' >.gitattributes; git add .gitattributes";
    assert_has(&reason_after(&workspace, other_rule), &["and 2 more"]);
}

#[test]
fn a_link_is_followed_to_the_project_and_not_inside_it() {
    let workspace = committed(
        "path = 'src', exclude = ['latest/**']",
        "mkdir -p a/v2 b; touch a/v2/x a/private b/x; ln -s a src; ln -s v2 a/latest; echo a/private >.dockerignore",
    );
    assert_eq!(reason_after(&workspace, "echo x >a/private"), "");
    assert_eq!(reason_after(&workspace, "echo x >a/v2/x"), "src/v2/x changed");
    workspace.commit();
    assert_has(&workspace.ok("plan --since HEAD~1").stdout, &["src/v2/x changed"]);
    assert_has(&reason_after(&workspace, "ln -sfn b src"), &["src/latest and 2 more"]);
}

#[test]
fn a_dockerfile_names_only_the_ignored_files_that_its_rules_miss() {
    let workspace = committed("path = '.'", "echo '*.o' >.gitignore");
    let clean = workspace.ok("render").stdout;
    workspace.sh("mkdir empty objects; touch a.o objects/b.o new.c");
    assert!(workspace.ok("render").stdout == clean);
    workspace.sh("echo notes >.git/info/exclude; touch notes");
    assert_has(&workspace.ok("render").stdout, &["leave '**/*.o'\n  leave notes\n"]);
}

#[test]
fn a_name_need_not_be_utf_8() {
    let workspace = committed("path = '.'", r"mkdir $'d\xff'; touch $'d\xff/\xe9' $'d\xff/\xe8'; ln -s $'\xe9' link");
    assert_eq!(reason_after(&workspace, ""), "");
    assert_eq!(reason_after(&workspace, r"echo $'\xe7' >.git/info/exclude; touch $'d\xff/\xe7'"), "");
    assert_eq!(reason_after(&workspace, r"echo x >$'d\xff/\xe9'"), r"d\xFF/\xE9 changed");
    assert_eq!(reason_after(&workspace, r": >$'d\xff/\xe9'; ln -sf $'\xe8' link"), "link changed");
}

#[test]
fn what_envgen_writes_is_no_input() {
    let mut workspace = committed("path = 'src'", "mkdir -p src/sub; touch src/sub/a");
    workspace.env.insert("ENVGEN_CACHE_DIR", workspace.path("src/cache").display().to_string());
    workspace.write("src/sub/install.sh", workspace.ok("render --format shell").stdout);
    workspace.write("src/Containerfile", workspace.ok("render").stdout);
    for args in ["render --out-dir docker", "mirror inputs", "ci plan"] {
        workspace.finish(workspace.command(args).current_dir(workspace.path("src/sub"))).ok();
    }
    let output = std::fs::File::create(workspace.path("src/plan.json")).unwrap();
    workspace.finish(workspace.command("plan --since HEAD --json").stdout(output)).ok();
    assert_has(&workspace.read("src/plan.json"), &["\"projects\": []"]);

    // Neither is it once it is committed, nor when it is written anew.
    workspace.sh("rm src/plan.json; git add src/sub/install.sh src/sub/docker; git commit --quiet --message=rendered");
    assert_eq!(reason_after(&workspace, ""), "");
    assert_eq!(reason_after(&workspace, "echo true >>src/sub/install.sh"), "");
    assert_eq!(reason_after(&workspace, "touch src/sub/inputs/mine"), "src/sub/inputs/mine changed");
    assert_has(&reason_after(&workspace, "rm src/sub/inputs/mine; git add src/sub/inputs"), &["src/sub/inputs/"]);

    workspace.edit("images/app.toml", "path =", "include = ['sub/install.sh'], path =").ok("lock");
    workspace.sh("git add images lockfiles; git commit --quiet --message=included");
    assert_eq!(reason_after(&workspace, ""), "src/sub/install.sh changed");
}

#[test]
fn no_file_of_the_users_passes_for_envgens() {
    let mut workspace = committed("path = 'src'", "mkdir -p src/deps; touch src/deps/a.h");
    let tuned = "echo '// Written by `envgen test`, then tuned.' >src/limits.h";
    assert_eq!(reason_after(&workspace, tuned), "src/limits.h changed");
    workspace.env.insert("ENVGEN_CACHE_DIR", workspace.path("src/deps").display().to_string());
    workspace.fails("plan --since HEAD", 2).says(&["git tracks files in", "src/deps", "ENVGEN_CACHE_DIR"]);
}

#[test]
#[ignore = "needs an engine"]
fn a_suite_gets_names_that_are_not_utf_8_and_changes_no_key() {
    let _turn = turn("docker");
    let workspace = Workspace::real(
        r#"project = { path = '.', build.script = 'true' }
        tests.a = { run = 'cat link >report; cp caf? out-$(echo caf?)', outputs = ['report', 'out-*', 'gone/*'] }"#,
    );
    workspace.ok("lock");
    workspace.sh(r"mkdir sub; touch sub/a; echo read >$'caf\xe9'; ln -s $'caf\xe9' link");
    workspace.commit();
    for _ in 0..2 {
        let mut test = workspace.command("test --engine docker --junit junit.xml");
        let output = workspace.finish(test.current_dir(workspace.path("sub"))).ok();
        assert_eq!(output.says(&["`gone/*` in the `outputs`"]).stderr.matches("matches nothing").count(), 1);
    }
    assert_eq!(workspace.sh(r"cd sub/test-outputs/a; cat report $'out-caf\xe9'"), "read\nread");
    assert_eq!(reason_after(&workspace, ""), "");
}

#[test]
fn a_broken_dockerignore_is_refused_by_its_line() {
    let workspace = committed("path = '.'", "printf 'a\\n[b' >.dockerignore");
    workspace.fails("plan --since HEAD", 2).says(&[".dockerignore:2", "`[b` is not a pattern"]);
}

/// Docker is the judge of `.dockerignore`, and git of `.gitignore`.
#[test]
#[ignore = "needs an engine"]
fn envgen_and_a_plain_docker_build_take_the_same_files() {
    let _turn = turn("docker");
    let workspace = Workspace::real(
        "project = { path = 'p', exclude = ['latest/**'], include = ['made/*.h'], build.script = 'true' }
        tests.list = { run = 'true', paths = ['linked/**'] }",
    );
    let taken =
        "c.txt d.!x data/keep.txt deep/out latest linked made/a.h out/back.o sub/wanted.log tracked[1].log v2/a";
    let left =
        ".env a.!y a.py data/a.bin deep/a.log deep/tmp/a made/a.o out/a.o sub/own top.txt x/a.tmp local venv/key";
    for file in taken.split(' ').chain(left.split(' ')).filter(|file| !["latest", "linked"].contains(file)) {
        workspace.write(&format!("p/{file}"), "");
    }
    let dockerignore =
        "\u{feff}# p/c.txt\r\n**/*.bin\r\n ! p/data\r\np/*.[!p]y\r\n/p/sub/../top.txt\r\n**.tmp\r\n**/.gitignore";
    workspace.write(".dockerignore", dockerignore).write("p/sub/.gitignore", "!wanted.log\n/own");
    workspace.write(".gitignore", ".env\n*.log\n/p/out/**\n!back.o\nmade/\ntmp/\nout/\n!/p/out/\n/other/c.txt");
    workspace
        .sh("ln -s v2 p/latest; ln -s v2 p/linked; git init --quiet; git add --force ':(literal)p/tracked[1].log'");
    workspace.write(".git/info/exclude", "local").write("p/venv/.gitignore", "*").ok("lock");

    let list = "cd /src; find . ! -type d -printf '%P\\n' | LC_ALL=C sort | xargs";
    assert_eq!(workspace.inside("build", list).trim(), taken);

    workspace.write("Dockerfile", workspace.ok("render --sources=context").stdout);
    workspace.write("p/sub/later/.env", "").write("p/z-later.c", "");
    let cache = format!("--build-context=envgen-cache={}", workspace.ok("fetch").stdout.trim());
    workspace.docker_build(&["--target=build", "--tag=localhost/envgen/app:plain", &cache, "."]);
    let run = ["run", "--rm", "--network=none", "localhost/envgen/app:plain", "bash", "-c", list];
    assert_eq!(workspace.tool("docker", &run).ok().stdout.trim(), format!("{taken} z-later.c"));
}

#[test]
fn remembered_digests_hide_no_edit() {
    let workspace = Workspace::new("project = { path = 'src', build.script = 'true' }").with_path();
    (0..300).for_each(|number| _ = workspace.write(&format!("src/{number}"), "old"));
    workspace.ok("lock");
    workspace.commit();
    // Only files that have been left alone for so long are remembered.
    std::thread::sleep(std::time::Duration::from_secs(3));
    let plan = || workspace.ok("plan --since HEAD").stdout;
    assert_has(&plan(), &["nothing to build"]);
    assert_eq!(std::fs::read_dir(workspace.cache().join("digests")).unwrap().count(), 3);

    workspace.sh("cp -p src/7 ../times; printf new >src/7; touch -r ../times src/7; chmod +x src/8");
    assert_has(&plan(), &["src/7, src/8 changed"]);
    workspace.sh("for file in ../cache/digests/*; do printf rubbish | dd of=$file bs=1 seek=40 conv=notrunc; done");
    assert_has(&plan(), &["src/7, src/8 changed"]);
    workspace.commit();
    assert_has(&plan(), &["nothing to build"]);
}
