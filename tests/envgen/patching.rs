//! Patches, and archives as other systems make them.

use crate::support::archive::tar;
use crate::support::engine::turn;
use crate::support::{Workspace, assert_has};

const HUNK: &str = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n";

#[test]
fn a_patch_that_would_lose_a_change_is_refused_by_name() {
    let workspace = Workspace::new("packages.lib = '*'");
    workspace.recipe("lib", "patches = ['fix.patch']");
    for (rest, says) in [
        ("Binary files a/logo.png and b/logo.png differ\n", "git diff --binary"),
        ("Only in b/src: new.c\n", "diff -ruN"),
        ("+three\n", "past the end of its hunk"),
        ("index 1234567..89abcde 160000\n", "submodule"),
    ] {
        workspace.write("recipes/lib/fix.patch", format!("{HUNK}{rest}"));
        workspace.fails("lock", 2).says(&["fix.patch would not apply whole", "recipe.toml:1", "line 6: ", says]);
    }

    workspace.image("project = { path = '.', patches = ['own.patch'], build.script = 'true' }");
    workspace.write("own.patch", "Binary files a/x and b/x differ\r\n").fails("lock", 2).says(&["own.patch would not"]);
    let mail = format!(
        "Subject: [PATCH] Mend\n\nOnly in tests: it crashed.\n- one\n---\n a | 2 +-\n{HUNK}Only in b: a.orig\n-- \n2.39.5\n"
    );
    workspace.write("own.patch", mail).ok("lock");
}

#[test]
fn lock_names_the_submodules_that_an_archive_lacks() {
    let workspace = Workspace::new("packages.lib = '*'");
    let modules = ["deps/empty", "deps/full", "deps/added"].map(|path| format!("[submodule \"x\"]\n\tpath = {path}\n"));
    let archive = tar(&[("a-1/.gitmodules", modules.concat().as_bytes()), ("a-1/deps/full/file", b"")]);
    workspace.server.put("/a.tar", archive);
    workspace.server.put("/b.tar", tar(&[("file", b"")]));
    let url = &workspace.server.url;
    let sources = format!("{{ urls = ['{url}/a.tar'] }}, {{ urls = ['{url}/b.tar'], dest = 'deps/added' }}");
    workspace.recipe("lib", &format!("sources = [{sources}]"));
    workspace.ok("lock").says(&["recipe.toml:1", "no files of its submodules deps/empty;"]);
    workspace.ok(&format!("init --recipe other {url}/a.tar")).says(&["submodules deps/empty, deps/added;"]);
}

/// Serves a file of the workspace, and makes it the source of the recipe `lib`.
fn with_source(workspace: &Workspace, file: &str, recipe: &str) {
    workspace.server.put(&format!("/{file}"), std::fs::read(workspace.path(file)).unwrap());
    workspace.recipe("lib", &format!("sources = [{{ urls = ['{}/{file}'] }}]\n{recipe}", workspace.server.url));
    workspace.ok("lock");
}

const COPY: &str = "[build]\nscript = 'cp -a . $PREFIX'";

#[test]
#[ignore = "needs an engine"]
fn the_build_names_a_submodule_that_an_archive_lacks() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = '*'");
    workspace
        .sh("mkdir -p a-1/deps/empty; git config -f a-1/.gitmodules submodule.x.path deps/empty; tar cf a.tar a-1");
    with_source(&workspace, "a.tar", COPY);
    workspace.ok("build --engine docker --target pkg-lib").says(&["no files of its submodule deps/empty"]);
}

#[test]
#[ignore = "needs an engine"]
fn a_binary_patch_applies() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = '*'");
    workspace.sh(
        r"mkdir -p a-1 recipes/lib; printf 'old\0' >a-1/table; echo one >a-1/text; tar -cf a.tar a-1
        cd a-1; git init --quiet; git add .; git commit --quiet -m one
        printf 'new\0' >table; printf 'added\0' >logo; echo two >text; git add .; git diff --cached --binary >../recipes/lib/fix.patch",
    );
    with_source(&workspace, "a.tar", &format!("patches = ['fix.patch']\n{COPY}"));
    assert_eq!(workspace.inside("pkg-lib", "cd /opt/envgen/*; cat table logo text"), "new\0added\0two\n");
}

#[test]
#[ignore = "needs an engine"]
fn archives_from_macos_and_windows_unpack_as_they_do_there() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = '*'");
    let resources = b"\0\x05\x16\x07\0\x02\0\0Mac OS X";
    let (main, own) = (("a-1/src/main.c", &b""[..]), ("a-1/._own", &b"text"[..]));
    workspace
        .write("mac.tar", tar(&[("._a-1", resources), (".DS_Store", b""), ("a-1/src/._main.c", resources), main, own]));
    let zip = "import zipfile
with zipfile.ZipFile('windows.zip', 'w') as archive:
    for name in ['a-1\\\\src\\\\main.c', 'a-1\\\\._own']:
        entry = zipfile.ZipInfo(name); entry.create_system = 0; archive.writestr(entry, '')";
    workspace.tool("python3", &["-c", zip]).ok();
    for file in ["mac.tar", "windows.zip"] {
        with_source(&workspace, file, COPY);
        let files = workspace.inside("pkg-lib", "cd /opt/envgen/*; find . -type f | LC_ALL=C sort");
        assert_eq!(files, "./._own\n./src/main.c\n", "{file}");
    }
}

/// A release of a project, made by an automake that the image does not have. Its program prints a word of each input.
fn release(workspace: &Workspace, mode: &str) {
    let script = format!(
        r#"mkdir /tmp/a-1; cd /tmp/a-1
        printf 'AC_INIT(a, 1)\nAM_INIT_AUTOMAKE(foreign)\n{mode}\nAC_SUBST(WORD, old)\nAC_CONFIG_FILES(Makefile)\nAC_OUTPUT\n' >configure.ac
        printf 'install-data-local:\n\techo @WORD@ old >$(prefix)/words\n' >Makefile.am
        autoreconf --install 2>/dev/null; rm -r autom4te.cache; sed -i "s/am__api_version=.*/am__api_version='1.15'/" configure
        tar --create --mtime=2018-01-01 --directory=/tmp a-1 | base64"#
    );
    workspace.recipe("lib", "[build]\nsystem = 'autotools'\nscript = 'true'").ok("lock");
    workspace.write("a.base64", workspace.inside("pkg-lib", &script)).sh("base64 --decode a.base64 >a.tar");
}

#[test]
#[ignore = "needs an engine"]
fn a_patch_to_the_inputs_of_autotools_counts() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages.lib = '*'");
    // Each edit is a file, and what sed does to it.
    let patched = |edits: &[(&str, &str)], build: &str| {
        let edits: String = edits.iter().map(|(file, edit)| format!("sed -i '{edit}' b/{file}\n")).collect();
        workspace.sh(&format!(
            "rm -rf a-1 b; tar -xf a.tar; cp -a a-1 b\n{edits}diff -ruN a-1 b >recipes/lib/fix.patch || true"
        ));
        with_source(&workspace, "a.tar", &format!("patches = ['fix.patch']\n[build]\n{build}"));
    };
    let (ac, configure) = (("configure.ac", "s/old/new/"), ("configure", "s/^WORD=old/WORD=new/"));
    let am = ("Makefile.am", "s/old/new/");
    let words = || workspace.inside("pkg-lib", "cat /opt/envgen/*/words");
    let own_script = "script = './configure --prefix=$PREFIX; make install'";

    for mode in ["", "AM_MAINTAINER_MODE"] {
        release(&workspace, mode);
        patched(&[ac], "system = 'autotools'");
        assert_eq!(words(), "new old\n");
        patched(&[am], &format!("system = 'autotools'\n{own_script}"));
        assert_eq!(words(), "old new\n");
        patched(&[ac, configure], &format!("system = 'make'\n{own_script}"));
        assert_eq!(words(), "new old\n");
    }

    patched(&[ac], "system = 'autotools'\nprepare = \"sed -i s/^WORD=/WORD=re/ configure\"");
    assert_eq!(words(), "renew old\n");

    let failure = || workspace.fails("build --engine docker --target pkg-lib", 1).stderr;
    patched(&[ac], &format!("system = 'make'\n{own_script}"));
    assert_has(&failure(), &["configure.ac is patched", "set system = \"autotools\""]);
    patched(&[am, configure], "system = 'autotools'");
    assert_has(&failure(), &["Makefile.am is patched", "would undo the change to configure"]);
}
