//! Replays the tutorial and the guides from their Markdown, and follows the manual's links.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::archive::{gzip, tar};
use crate::support::engine::turn;
use crate::support::{Registry, Server, Workspace, assert_has, repository, sha256};

const GIT: &str = r#"git() {
    command git -c user.name=test -c user.email=test@example.org -c commit.gpgSign=false -c tag.gpgSign=false "$@"
}"#;

/// Does what a page of `docs` tells its reader to do. Each fenced block is a step:
///
/// - `console` has commands after `$ `. Each must print the lines under it, in that order; `...` is any text. It must
///   fail if one of those starts with `error:` or if `echo $?` follows, and succeed otherwise.
/// - `diff` edits the file that is named just before it.
/// - Any other block is the whole text of that file.
struct Reader<'a> {
    workspace: &'a Workspace,
    /// Those that are still to do, each starting with its heading.
    sections: VecDeque<String>,
    /// What the shell remembers from one command to the next.
    profile: String,
}

impl<'a> Reader<'a> {
    /// `stand_ins` replace what the page names and a test must not touch, such as hosts.
    fn open(workspace: &'a Workspace, page: &str, stand_ins: &[(&str, &str)]) -> Self {
        let mut text = fs::read_to_string(repository().join("docs").join(page)).unwrap();
        for (written, used) in stand_ins {
            assert_has(&text, &[written]);
            text = text.replace(written, used);
        }
        let programs = Path::new(env!("CARGO_BIN_EXE_envgen")).parent().unwrap().display();
        let profile = format!("exec 2>&1; export PATH='{programs}':$PATH ENVGEN_ENGINE=docker\n");
        Self { workspace, sections: text.split("\n## ").map(str::to_owned).collect(), profile }
    }

    /// Adds flags of this machine to a program's commands, by a shell function.
    fn with_function(mut self, function: &str) -> Self {
        self.profile += &format!("{function}\n");
        self
    }

    fn position(&self, heading: &str) -> usize {
        self.sections.iter().position(|section| section.lines().next() == Some(heading)).expect(heading)
    }

    fn skip_to(&mut self, heading: &str) {
        self.sections.drain(..self.position(heading));
    }

    /// Goes on to the end of a section, and returns what the commands have printed.
    fn through(&mut self, heading: &str) -> String {
        self.follow(self.position(heading) + 1)
    }

    fn finish(mut self) -> String {
        self.follow(self.sections.len())
    }

    fn follow(&mut self, count: usize) -> String {
        let text: String = self.sections.drain(..count).collect();
        let mut printed = String::new();
        for pair in text.split("```").collect::<Vec<_>>().chunks_exact(2) {
            let file = || pair[0].strip_suffix("`:\n\n").expect("a file's name").rsplit('`').next().unwrap();
            match pair[1].split_once('\n').unwrap() {
                ("console", session) => printed += &self.run(session),
                ("diff", diff) => _ = self.workspace.edit(file(), &side(diff, '-'), &side(diff, '+')),
                (_, text) => _ = self.workspace.write(file(), text),
            }
        }
        printed
    }

    fn run(&mut self, session: &str) -> String {
        let session = format!("\n{session}");
        let mut steps = session.split("\n$ ").skip(1).peekable();
        let mut printed = String::new();
        while let Some(step) = steps.next() {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let envgen = self.workspace.command("");
            let mut bash = Command::new("bash");
            bash.args(["-c", &format!("{}{command}", self.profile)]).current_dir(self.workspace.path(""));
            bash.envs(envgen.get_envs().filter_map(|(name, value)| Some((name, value?))));
            let output = self.workspace.finish(&mut bash);

            let status = match steps.next_if(|next| next.starts_with("echo $?\n")) {
                Some(echo) => echo.lines().nth(1).unwrap().parse().unwrap(),
                None => i32::from(shown.lines().any(|line| line.starts_with("error:"))),
            };
            assert_eq!(output.code, Some(status), "$ {command}\n{}", output.stdout);
            assert!(shows(&output.stdout, shown), "the page says:\n$ {step}\nbut it prints:\n{}", output.stdout);
            if command.starts_with("export ") {
                self.profile += &format!("{command}\n");
            }
            printed += &output.stdout;
        }
        printed
    }
}

/// The text before (`-`) or after (`+`) a diff.
fn side(diff: &str, sign: char) -> String {
    diff.split_inclusive('\n').filter_map(|line| line.strip_prefix([' ', sign])).collect()
}

fn shows(printed: &str, shown: &str) -> bool {
    let mut pieces = shown.lines().flat_map(|line| line.split("..."));
    pieces.try_fold(printed, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

/// An empty folder, on the real Debian.
fn empty_folder() -> Workspace {
    let workspace = Workspace::real("");
    fs::remove_dir_all(workspace.path("images")).unwrap();
    workspace
}

/// Where most guides start.
fn after_the_tutorial() -> Workspace {
    let workspace = empty_folder();
    Reader::open(&workspace, "tutorial.md", &[]).through("Lock and test");
    workspace
}

/// Serves the library that the guides download from example.org.
fn serve_greet(workspace: &Workspace) -> [(&'static str, &str); 1] {
    let makefile = "PREFIX ?= /usr/local\n\
        libgreet.so: greet.c\n\t$(CC) $(CFLAGS) -shared -fPIC $< -o $@\n\
        install: libgreet.so\n\tinstall -D $< $(PREFIX)/lib/$<\n\tinstall -Dm644 greet.h $(PREFIX)/include/greet.h\n";
    let files: [(&str, &[u8]); 3] = [
        ("greet-1.0/Makefile", makefile.as_bytes()),
        ("greet-1.0/greet.h", b"const char *greeting(void);\n"),
        ("greet-1.0/greet.c", b"const char *greeting(void) { return \"Hello\"; }\n"),
    ];
    workspace.server.put("/greet-1.0.tar.gz", gzip(&tar(&files)));
    [("https://example.org", &workspace.server.url)]
}

fn key_of(workspace: &Workspace, package: &str) -> String {
    let graph = workspace.ok("graph --json").json();
    let entry = graph["packages"].as_array().unwrap().iter().find(|entry| entry["name"] == package).unwrap();
    entry["key"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs an engine"]
fn the_tutorial_ends_with_a_program_and_a_dockerfile() {
    let (_turn, workspace) = (turn("docker"), empty_folder());
    Reader::open(&workspace, "tutorial.md", &[]).finish();
    workspace.sh("cd dist; sha256sum --check SHA256SUMS; ls lib/libz.so.1");
    assert_has(&workspace.read("Dockerfile"), &[" AS pkg-zlib\n", " AS suite-unit\n"]);
}

#[test]
#[ignore = "needs an engine"]
fn libraries_from_three_places_are_added_without_rebuilding_the_first() {
    let (_turn, workspace) = (turn("docker"), after_the_tutorial());
    let zlib = key_of(&workspace, "zlib");
    Reader::open(&workspace, "guides/add-a-library.md", &serve_greet(&workspace)).finish();
    assert_eq!(key_of(&workspace, "zlib"), zlib);
    workspace.sh("cd dist/lib; ls libpng16.so.16 libuv.so.1 libgreet.so");
}

#[test]
#[ignore = "needs an engine"]
fn a_hand_written_dockerfile_gives_way_to_one_that_plain_docker_builds() {
    let (_turn, workspace) = (turn("docker"), empty_folder());
    // The seed is made here, so that no test pulls from a container registry.
    let docker = r#"docker() {
        if [[ $1 == run ]]; then command docker run --network=none --pull=never "${@:2}"; return; fi
        envgen render --sources=context | command docker build --file - --target seed --tag localhost/envgen/seed \
          --build-context "envgen-cache=$(envgen fetch)" . &&
        command docker "$@" --network=host --build-arg SEED=localhost/envgen/seed \
          ${SSL_CERT_FILE:+--secret "id=ca,src=$SSL_CERT_FILE"}
    }"#;
    let [host] = serve_greet(&workspace);
    let stand_ins =
        [host, ("--tag hello", "--tag localhost/envgen/hello"), ("--rm hello", "--rm localhost/envgen/hello")];
    Reader::open(&workspace, "guides/from-a-dockerfile.md", &stand_ins).with_function(docker).finish();

    let pin = sha256(workspace.server.get("/greet-1.0.tar.gz"));
    assert_has(&workspace.read("Dockerfile"), &[&pin]);
    let tools = "docker run --rm --network=none localhost/envgen/hello bash -c 'type -P hello gcc gdb; true'";
    assert_eq!(workspace.sh(tools), "/opt/project/bin/hello");
}

#[test]
#[ignore = "needs an engine"]
fn the_jobs_of_a_new_pipeline_fill_the_registry() {
    let (_turn, workspace, registry) = (turn("docker"), after_the_tutorial(), Registry::start(None));
    workspace.commit();
    Reader::open(&workspace, "guides/set-up-ci.md", &[("ghcr.io/team", &registry.host)]).with_function(GIT).finish();

    let tags = registry.tags("envgen-cache").join(" ");
    assert_has(&tags, &[&format!("pkg-zlib-{}", &key_of(&workspace, "zlib")[..16]), "dev-", "passed-unit-"]);
    let workflow = workspace.sh("git show HEAD:.github/workflows/envgen.yml");
    assert_has(&workflow, &["cargo install --locked --git", "envgen ci build", "envgen ci test"]);
    assert_has(&workspace.ok("plan --registry").stdout, &["0 packages, 0 environments, 1 project and 1 suite"]);
}

#[test]
#[ignore = "needs an engine and oras"]
fn a_tag_becomes_a_release_that_oras_fetches_and_that_is_built_again() {
    let (_turn, workspace, registry) = (turn("docker"), after_the_tutorial(), Registry::start(None));
    workspace.commit();
    let stand_ins = [("ghcr.io/team", &*registry.host)];
    Reader::open(&workspace, "guides/set-up-ci.md", &stand_ins).with_function(GIT).through("Write the pipeline");
    let oras = r#"oras() { command oras "$@" --plain-http; }"#;
    Reader::open(&workspace, "guides/cut-a-release.md", &stand_ins).with_function(GIT).with_function(oras).finish();
    assert_eq!(workspace.sh("tar -xf dist/*.tar.gz -C dist; dist/*/bin/hello"), "zlib 1.3.1");
}

#[test]
#[ignore = "needs an engine"]
fn the_fixes_of_debians_own_archive_are_taken_and_then_folded_in() {
    let (_turn, mut workspace) = (turn("docker"), after_the_tutorial());
    workspace.own_security_archive("");
    workspace.ok("update --debs");
    workspace.commit();
    workspace.env.remove("ENVGEN_MIRROR_DEBIAN_SECURITY");
    let (zlib, mut reader) = (key_of(&workspace, "zlib"), Reader::open(&workspace, "guides/stay-patched.md", &[]));
    reader.through("Scan the rest");
    assert_eq!(key_of(&workspace, "zlib"), zlib);
    assert_has(&workspace.read("sbom.json"), &["cpe:2.3:a:zlib:zlib:1.3.1:"]);
    reader.finish();
    assert!(!workspace.read("lockfiles/app.lock").contains("graft"));
}

#[test]
fn downloads_go_through_the_mirror_and_then_through_the_proxy() {
    let (mut workspace, proxy) = (Workspace::new(""), Server::start());
    workspace.ok("lock");
    let (lock, mirror) = (workspace.read("lockfiles/app.lock"), workspace.server.url.clone());
    let indexes = workspace.server.requests();
    workspace.env.insert("ENVGEN_MIRROR_DEBIAN", String::new());
    let stand_ins = [("https://mirror.example.org", &*mirror), ("http://proxy.example.org:3128", &*proxy.url)];
    let mut reader = Reader::open(&workspace, "guides/proxy-and-offline.md", &stand_ins);

    reader.through("Through a company mirror");
    assert_has(&workspace.server.requests().join("\n"), &["/debian/pool/"]);
    assert!(!lock.contains(workspace.server.host()));

    // A proxy is asked for whole URLs, and not for loopback. This one has the release files, which is all that a cached
    // index needs.
    workspace.edit("envgen.toml", &mirror, "http://mirror.invalid");
    let mirror = "http://mirror.invalid";
    for path in indexes.iter().filter(|path| path.ends_with("/InRelease")) {
        proxy.put(&format!("{mirror}{path}"), workspace.server.get(path));
    }
    reader.through("Through a proxy");
    assert_has(&proxy.requests().join("\n"), &[&format!("{mirror}/debian/dists/bookworm/InRelease")]);
    assert_eq!((workspace.server.requests(), workspace.read("lockfiles/app.lock")), (Vec::new(), lock));
}

#[test]
#[ignore = "needs an engine"]
fn a_mirror_folder_is_enough_for_a_machine_with_an_empty_cache() {
    let (_turn, workspace) = (turn("docker"), after_the_tutorial());
    let (folder, cache) = (workspace.path("../inputs"), workspace.cache());
    // Only the second command is on the other machine.
    let elsewhere = format!("$ ENVGEN_CACHE_DIR='{}' envgen test", cache.display());
    let stand_ins = [("/media/inputs", folder.to_str().unwrap()), ("$ envgen test", &elsewhere)];
    let mut reader = Reader::open(&workspace, "guides/proxy-and-offline.md", &stand_ins);
    reader.skip_to("Without a network");
    reader.finish();

    // The engine may have had every stage, so see that the folder alone also has every file.
    let fetch = |args: &str| workspace.finish(workspace.command(args).env("ENVGEN_CACHE_DIR", cache.join("empty")));
    fetch("fetch --offline").fails(1);
    fetch("fetch --offline --mirror ../inputs").ok();
}

#[test]
#[ignore = "needs an engine"]
fn a_broken_package_and_a_broken_suite_are_found_and_mended() {
    let (_turn, workspace) = (turn("docker"), after_the_tutorial());
    let mut reader = Reader::open(&workspace, "guides/debug-a-build.md", &[]);
    let printed = reader.through("A package");
    let log = printed.split_once("the whole log is in ").unwrap().1.lines().next().unwrap();
    assert_has(&fs::read_to_string(log).unwrap(), &["zlib.h: No such file"]);
    reader.finish();
    workspace.ok("test --engine docker").says(&["suites: 2 passed, 0 failed"]);
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    anchor
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let docs = walkdir::WalkDir::new(repository().join("docs")).into_iter().map(|entry| entry.unwrap().into_path());
    let others = ["README.md", "CHANGELOG.md", "examples/gpu-core/README.md"].map(|page| repository().join(page));
    let mut broken = Vec::new();
    for page in docs.chain(others).filter(|path| path.is_file()) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            if !target.exists() || !(wanted.is_empty() || fs::read_to_string(&target).is_ok_and(has_anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
