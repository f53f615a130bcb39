//! When a lock changes, and when it must not.

use std::fs;

use crate::support::{Fault, Workspace, archive, assert_has, sha256};

fn locked() -> Workspace {
    let workspace = Workspace::new("[packages]\nlib = \"*\"");
    workspace.recipe(
        "lib",
        "description = \"A library\"\n[apt]\nbuild = [\"nasm\", \"perl\"]\n[build]\nscript = '''\na\nb\n'''",
    );
    workspace.ok("lock");
    workspace.server.requests();
    workspace
}

#[test]
fn a_fresh_lock_is_left_alone_and_needs_no_network() {
    let workspace = locked();
    let modified = || fs::metadata(workspace.path("lockfiles/app.lock")).unwrap().modified().unwrap();
    let before = modified();
    for command in ["lock", "lock --check"] {
        assert_eq!(workspace.ok(command).says(&["is up to date"]).stdout, "");
    }
    workspace.ok("render");
    assert_eq!(modified(), before);
    assert_eq!(workspace.server.requests(), [""; 0]);
}

#[test]
fn the_same_inputs_give_the_same_bytes_anywhere() {
    let (first, second) = (locked(), locked());
    fs::remove_file(second.path("lockfiles/app.lock")).unwrap();
    let mut command = second.command("lock -C workspace/recipes/lib");
    second.finish(command.current_dir(second.path("..")).env("TZ", "Asia/Tokyo").env("LC_ALL", "tr_TR.UTF-8")).ok();
    assert_eq!(first.read("lockfiles/app.lock"), second.read("lockfiles/app.lock"));
    assert!(!first.read("lockfiles/app.lock").contains("127.0.0.1"));
}

#[test]
fn cosmetic_edits_and_a_windows_checkout_keep_it_fresh() {
    let workspace = locked();
    workspace.edit("recipes/lib/recipe.toml", "A library\"", "Another\" # A comment");
    workspace.edit("recipes/lib/recipe.toml", "\"nasm\", \"perl\"", "'perl',\t'nasm'");
    workspace.edit("images/app.toml", "lib = \"*\"", "lib = { version = \"1\" }");
    for path in ["recipes/lib/recipe.toml", "images/app.toml", "lockfiles/app.lock"] {
        workspace.write(path, format!("\u{feff}{}", workspace.read(path).trim_end().replace('\n', "\r\n")));
    }
    workspace.ok("lock --check");
}

#[test]
fn a_stale_lock_is_refused_with_its_cause() {
    for (path, old, new, cause) in [
        ("recipes/lib/recipe.toml", "[apt]", "options.x.default = 1\n[apt]", "lib: option x unset -> 1"),
        ("recipes/lib/recipe.toml", "\"1\"", "\"2\"", "lib 1 -> 2"),
        ("recipes/lib/recipe.toml", "nasm", "gdb", "lib: asks apt for +gdb, -nasm"),
        ("images/app.toml", "lib = \"*\"", "", "lib is removed"),
        ("images/app.toml", "bookworm", "trixie", "Debian bookworm -> Debian trixie"),
        ("images/app.toml", "[base]", "[variants.a]\n[base]", "the variant a (linux/amd64) is new"),
        (
            "lockfiles/app.lock",
            "[debs]\n",
            "[debs]\n'x 1 all' = { sha256 = 'DIGEST', location = 'debian:x' }\n",
            "writes: debs",
        ),
    ] {
        let workspace = locked();
        workspace.edit(path, old, &new.replace("DIGEST", &sha256("x")));
        for command in ["lock --check", "render", "fetch", "build"] {
            workspace.fails(command, 1).says(&["lockfiles/app.lock is stale", cause, "run `envgen lock app`"]);
        }
        let report = workspace.run("lock --check --json").json();
        assert_eq!(report[0]["fresh"], false);
        assert_has(&report[0]["changes"].to_string(), &[cause]);
        assert_eq!(workspace.server.requests(), [""; 0]);
        workspace.ok("lock").says(&[cause]);
        workspace.ok("lock --check");
    }
}

#[test]
fn pins_stay_when_newer_versions_appear() {
    let workspace = locked();
    workspace.edit("recipes/lib/recipe.toml", "[versions.\"1\"]", "[versions.\"1\"]\n[versions.\"2\"]");
    workspace.publish("bookworm", &archive::with_tools("").replace("nasm 1", "nasm 2").replace("gdb 1", "gdb 2"));
    workspace.ok("lock --check");

    workspace.edit("recipes/lib/recipe.toml", "\"perl\"", "\"gdb\"");
    assert_eq!(workspace.versions("default"), "lib 1");
    let debs = workspace.debs();
    assert!(debs.get("nasm_1_all").is_some() && debs.get("gdb_2_all").is_some());
    assert!(debs.get("nasm_2_all").is_none() && debs.get("perl_1_all").is_none());
}

#[test]
fn built_in_recipes_are_embedded_until_the_workspace_shadows_them() {
    let workspace = Workspace::new("[packages]\njemalloc = \"5.3\"");
    let lock = workspace.lock();
    assert_has(lock["recipes"]["jemalloc"]["files"]["recipe.toml"].as_str().unwrap(), &["--disable-initial-exec-tls"]);
    workspace.edit("lockfiles/app.lock", "--disable-initial", "--enable-initial");
    workspace.fails("render", 2).says(&["does not match its checksum", "version control"]);
    workspace.edit("lockfiles/app.lock", "--enable-initial", "--disable-initial");

    workspace.recipe("jemalloc", "[versions.\"5.3.7\"]");
    assert_eq!(workspace.versions("default"), "jemalloc 5.3.7");
    assert!(workspace.locked().get("recipes").is_none());
}

#[test]
fn a_source_without_a_digest_is_pinned_once() {
    let workspace = Workspace::new("[packages]\nlib = \"*\"");
    let url = workspace.server.put("/lib.c", "first");
    workspace.recipe("lib", &format!("[versions.\"1\"]\nsources = [{{ urls = [\"{url}\"] }}]"));
    assert_eq!(workspace.source_pin(), sha256("first"));

    workspace.server.put("/lib.c", "repacked");
    fs::remove_dir_all(workspace.cache()).unwrap();
    workspace.ok("lock").says(&["up to date"]);
    workspace.fails("fetch", 1).says(&[&url, &sha256("first"), &sha256("repacked"), "release asset"]);
}

#[test]
fn a_pin_comes_from_the_first_url_and_from_no_other() {
    let workspace = Workspace::new("packages.lib = '*'");
    let (old, new) = (workspace.server.put("/old/a.c", "old"), workspace.server.put("/new/a.c", "new"));
    let set = |urls: &[&str]| workspace.recipe("lib", &format!("[versions.1]\nsources = [{{ urls = {urls:?} }}]"));
    let pin = || workspace.source_pin();
    set(&[&old]).ok("lock");
    workspace.server.requests();
    set(&[&old, &new]);
    assert_eq!((pin(), workspace.server.requests().len()), (sha256("old"), 0));

    set(&[&new, &old]).fails("lock --check", 1);
    for command in ["lock", "update"] {
        workspace.server.spoil("/new/a.c", vec![Fault::Status(503); 4]);
        workspace.fails(command, 1).says(&["/new/a.c: 503", "a pin comes from the first URL"]);
        assert_eq!(pin(), sha256("new"));
    }
}

#[test]
fn a_bump_that_forgets_the_digest_is_caught() {
    let workspace = Workspace::new("[packages]\nlib = \"*\"");
    let url = workspace.server.put("/v1/src.tar.gz", "one").replace("v1", "v{{version}}");
    workspace.server.put("/v2/src.tar.gz", "two");
    workspace.recipe(
        "lib",
        &format!("[versions.\"1\"]\nsources = [{{ urls = [\"{url}\"], sha256 = \"{}\" }}]", sha256("one")),
    );
    workspace.ok("lock");
    workspace.edit("recipes/lib/recipe.toml", "\"], sha", "\", \"https://mirror.example/src.tar.gz\"], sha");
    workspace.ok("lock").says(&["other locations"]);
    assert!(!workspace.server.requests().iter().any(|request| request.contains("src.tar.gz")));

    workspace.ok("fetch");
    workspace.edit("recipes/lib/recipe.toml", "\"1\"", "\"2\"");
    workspace.fails("lock", 1).says(&["/v2/src.tar.gz", &sha256("two"), "the sha256 of another"]);
}

#[test]
fn missing_future_and_damaged_locks_are_explained() {
    Workspace::new("").fails("render", 1).says(&["lockfiles/app.lock is missing", "envgen lock"]);
    for (old, new, said) in [
        ("format = 2", "format = 3\nnew = 1", &["lockfiles/app.lock:2", "format 3", "wrote it: upgrade envgen"][..]),
        ("format = 2", "format = [", &["lockfiles/app.lock:", "version control"]),
        ("[debs]", "[other]", &["unknown key `other`", "version control"]),
    ] {
        let workspace = locked();
        workspace.edit("lockfiles/app.lock", old, new);
        for command in ["lock", "render"] {
            workspace.fails(command, 2).says(said);
        }
    }
}

#[test]
fn a_lock_that_lacks_entries_is_stale_and_can_be_mended() {
    let whole = locked().read("lockfiles/app.lock");
    for (start, end) in
        [("\n\"nasm 1 all\"", "\n"), ("\n[deb-sets.base-", "\n\n"), ("\npackages.lib", "\n"), ("\nseed", "\n")]
    {
        let workspace = locked();
        let (before, rest) = whole.split_once(start).unwrap();
        workspace.write("lockfiles/app.lock", format!("{before}{}", &rest[rest.find(end).unwrap() + end.len() - 1..]));
        workspace.fails("render", 1).says(&["is stale"]);
        workspace.ok("lock");
        assert_eq!(workspace.read("lockfiles/app.lock"), whole, "{start}");
    }
}

#[test]
fn a_set_that_has_lost_a_file_is_solved_again() {
    let workspace = locked();
    let whole = workspace.read("lockfiles/app.lock");
    workspace.edit("lockfiles/app.lock", "[[\"nasm\", ", "[[").fails("render", 1);
    workspace.ok("lock");
    assert_eq!(workspace.read("lockfiles/app.lock"), whole);
}

#[test]
fn a_digest_is_kept_only_for_the_version_that_it_was_found_for() {
    let workspace = Workspace::new("packages.lib = \"*\"");
    let (url, wrong) = (workspace.server.put("/latest.c", "one"), format!(", sha256 = \"{}\"", sha256("wrong")));
    workspace.recipe("lib", &format!("[versions.\"1\"]\nsources = [{{ urls = [\"{url}\"]{wrong} }}]")).ok("lock");
    workspace.edit("recipes/lib/recipe.toml", &wrong, "");
    assert_has(&workspace.stages("")["fetch-pkg-lib"], &[&sha256("one")]);

    workspace.server.put("/latest.c", "two");
    workspace.edit("recipes/lib/recipe.toml", "\"1\"", "\"2\"");
    assert_has(&workspace.stages("")["fetch-pkg-lib"], &[&sha256("two")]);
}

#[test]
fn two_versions_with_one_digest_are_checked_at_once() {
    let workspace = Workspace::new("variants = { a.packages.lib = \"1\", b.packages.lib = \"2\" }");
    let url = workspace.server.put("/v1/src.tar", "one").replace("v1", "v{{version}}");
    workspace.server.put("/v2/src.tar", "two");
    workspace.recipe(
        "lib",
        &format!("sources = [{{ urls = [\"{url}\"], sha256 = \"{}\" }}]\n[versions.1]\n[versions.2]", sha256("one")),
    );
    workspace.fails("lock", 1).says(&["/v2/src.tar", &sha256("two")]);
}

#[test]
fn scripts_suites_and_flags_are_in_no_lock() {
    let workspace = locked();
    let (lock, keys) = (workspace.read("lockfiles/app.lock"), workspace.keys("default"));
    workspace.edit("recipes/lib/recipe.toml", "a\nb", "a\nc");
    workspace
        .edit("images/app.toml", "[base]", "[env]\nA = 'a'\n[tests.unit]\nrun = 'true'\n[base]")
        .ok("lock --check");
    assert_ne!(workspace.keys("default"), keys);
    assert_eq!(workspace.read("lockfiles/app.lock"), lock);
    assert!(!lock.contains(&keys["lib"][..16]) && !lock.contains("#!/bin"));
}

#[test]
fn a_new_version_of_a_package_with_ten_users_changes_two_lines() {
    let workspace = Workspace::new(&(0..10).map(|index| format!("packages.p{index} = '*'\n")).collect::<String>());
    (0..10).for_each(|index| _ = workspace.recipe(&format!("p{index}"), "dependencies.lib = '*'"));
    let version = |number: &str| {
        format!("[versions.{number}]\nsources = [{{ urls = ['debian:{number}.tar'], sha256 = '{}' }}]", sha256(number))
    };
    workspace.recipe("lib", &version("1")).ok("lock");
    workspace.write("before", workspace.read("lockfiles/app.lock"));
    assert_has(
        &workspace.recipe("lib", &(version("1") + "\n" + &version("2"))).ok("update lib").stdout,
        &["rebuilds 11 of 11"],
    );
    let diff = workspace.tool("diff", &["before", "lockfiles/app.lock"]).stdout;
    assert_eq!(['<', '>'].map(|side| diff.lines().filter(|line| line.starts_with(side)).count()), [2, 2], "{diff}");
}

#[test]
fn the_lock_names_the_envgen_that_last_had_a_reason_to_write_it() {
    let workspace = locked();
    let own = format!("envgen = \"{}\"", env!("CARGO_PKG_VERSION"));
    workspace.edit("lockfiles/app.lock", &own, "envgen = \"0.0.1\"");
    for command in ["lock --check", "lock", "update"] {
        workspace.ok(command);
        assert_eq!(workspace.locked()["envgen"].as_str(), Some("0.0.1"));
    }
    workspace.edit("recipes/lib/recipe.toml", "nasm", "gdb").ok("lock");
    assert_has(&workspace.read("lockfiles/app.lock"), &[&own]);
}

#[test]
fn the_seed_moves_only_on_update() {
    let workspace = locked();
    workspace.edit("lockfiles/app.lock", "busybox:", "older:").ok("lock --check");
    workspace.ok("update --debs");
    assert_has(&workspace.ok("render").stdout, &["/older:"]);
    assert_has(&workspace.ok("update --recipes").stdout, &["the seed is a newer one", "rebuilds 0 of 1"]);
    assert_has(&workspace.ok("render").stdout, &["/busybox:"]);
}

#[test]
fn required_version_holds_a_team_to_one_envgen() {
    let workspace = locked();
    workspace.write("envgen.toml", format!("required-version = '={}'", env!("CARGO_PKG_VERSION"))).ok("render");
    workspace.write("envgen.toml", "a-key-of-tomorrow = 1\nrequired-version = '>=99'");
    for command in ["lock", "render", "doctor"] {
        workspace.fails(command, 2).says(&["needs envgen >=99", env!("CARGO_PKG_VERSION"), "envgen.toml:2"]);
    }
}
