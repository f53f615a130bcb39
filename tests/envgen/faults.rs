//! Whatever goes wrong, lock and cache stay valid, and running the command again succeeds.

use std::fs;
use std::os::unix::process::{CommandExt as _, ExitStatusExt as _};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::support::engine::{containers, is_running, nonce, on_each_engine, wait_until};
use crate::support::{Fault, Workspace, sha256};

on_each_engine!(an_interrupt_stops_the_build_and_the_suite);

const FILE: &str = "/file.tar";
const LOCK: &str = "lockfiles/app.lock";

fn content() -> Vec<u8> {
    crate::support::archive::tar(&[("a", &(0..3_000_000u32).map(|index| (index % 251) as u8).collect::<Vec<_>>())])
}

/// Not locked yet. Its source declares no digest, so `lock` downloads it too.
fn workspace() -> Workspace {
    let workspace = Workspace::new("packages.lib = '*'");
    let url = workspace.server.put(FILE, content());
    workspace.recipe("lib", &format!("[versions.1]\nsources = [{{ urls = ['{url}'] }}]"));
    workspace
}

fn locked() -> Workspace {
    let workspace = workspace();
    workspace.ok("lock");
    fs::remove_dir_all(workspace.cache()).unwrap();
    workspace
}

#[track_caller]
fn assert_recovers(workspace: &Workspace) {
    for entry in fs::read_dir(workspace.cache().join("files")).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap();
        assert!(name.len() != 64 || sha256(fs::read(entry.path()).unwrap()) == name, "{name} is damaged");
    }
    if workspace.path(LOCK).exists() {
        workspace.ok("lock --check");
    }
    workspace.ok("lock");
    workspace.ok("fetch");
    assert!(fs::read(workspace.cache().join("files").join(sha256(content()))).unwrap() == content());
}

fn spawn(workspace: &Workspace, args: &str) -> Child {
    workspace.command(args).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap()
}

#[test]
fn a_stalled_response_is_given_up_and_resumed_and_a_slow_one_is_not() {
    let mut workspace = locked();
    workspace.env.insert("ENVGEN_HTTP_TIMEOUT", "2".into());
    let almost = content().len() - 30;
    workspace.server.spoil(FILE, [Fault::Stall(almost), Fault::Trickle]);
    workspace.server.requests();
    assert_recovers(&workspace);
    let requests: Vec<_> = workspace.server.requests().into_iter().filter(|path| path.starts_with(FILE)).collect();
    assert_eq!(requests, [FILE.to_owned(), format!("{FILE} bytes={almost}-")]);
}

#[test]
fn a_lying_server_spoils_nothing() {
    let mut flipped = content();
    flipped[7] ^= 1;
    let endless = Fault::Raw("HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\nx");
    for (fault, said) in [
        (Fault::Lie(flipped), "does not have its pinned SHA-256"),
        (Fault::Lie(content()[..99].to_vec()), "does not have its pinned SHA-256"),
        (Fault::Lie(b"<html><form>Log in".to_vec()), "it is a web page"),
        (Fault::Redirect(FILE.into()), "more than 10 redirects"),
        (Fault::Raw("HTTP/1.1 206 X\r\nContent-Range: bytes 5-5/9\r\nContent-Length: 1\r\n\r\nx"), "206 Partial"),
        (Fault::Raw("SSH-2.0-server\r\n"), "cannot be downloaded"),
        (endless, "larger than 64 GiB"),
    ] {
        let workspace = locked();
        workspace.server.spoil(FILE, vec![fault; 11]);
        workspace.fails("fetch", 1).says(&[said]);
        workspace.server.spoil(FILE, []);
        assert_recovers(&workspace);
    }
}

#[test]
fn a_repacked_archive_is_refused_like_a_changed_one() {
    let pack = |text: &[u8], level| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level));
        std::io::Write::write_all(&mut encoder, &crate::support::archive::tar(&[("a", text)])).unwrap();
        encoder.finish().unwrap()
    };
    let workspace = workspace();
    let url = workspace.server.put("/file.tar.gz", pack(b"one", 6));
    workspace.edit("recipes/lib/recipe.toml", FILE, "/file.tar.gz").ok("lock");
    fs::remove_dir_all(workspace.cache()).unwrap();
    for other in [pack(b"one", 1), pack(b"two", 6)] {
        workspace.server.put("/file.tar.gz", &other);
        workspace.fails("fetch", 1).says(&[&url, &sha256(pack(b"one", 6)), &sha256(other), "repacked", "a git commit"]);
    }
}

#[test]
fn a_cache_full_of_rubbish_is_mended() {
    let workspace = workspace();
    assert_recovers(&workspace);
    let lock = workspace.read(LOCK);
    for rubbish in [&b""[..], b"\xff\0\nrubbish"] {
        fs::write(workspace.cache().join("partial").join(sha256(content())), "").unwrap();
        for entry in
            walkdir::WalkDir::new(workspace.cache()).into_iter().flatten().filter(|entry| entry.file_type().is_file())
        {
            // Not even the time gives it away.
            let time = entry.metadata().unwrap().modified().unwrap();
            fs::write(entry.path(), rubbish).unwrap();
            fs::File::open(entry.path()).unwrap().set_modified(time).unwrap();
        }
        workspace.ok("update");
        assert_eq!(workspace.read(LOCK), lock);
        workspace.ok("fetch");
        assert_recovers(&workspace);
    }
}

/// Gives a shell envgen as its `$0`, and envgen's folder and variables.
fn wrapped<'a>(workspace: &Workspace, shell: &'a mut Command) -> &'a mut Command {
    let envgen = workspace.command("");
    let variables = envgen.get_envs().filter_map(|(name, value)| Some((name, value?)));
    shell.arg(envgen.get_program()).current_dir(workspace.path("")).envs(variables)
}

/// Runs a script in a mount namespace of its own, with `$CACHE` and the function `envgen`.
fn with_mounts(workspace: &Workspace, script: &str) -> crate::support::Output {
    let script = format!("envgen() {{ \"$0\" \"$@\"; }}; CACHE=$ENVGEN_CACHE_DIR; mkdir -p $CACHE; {script}");
    let mut unshare = Command::new("unshare");
    workspace.finish(wrapped(workspace, unshare.args(["--map-root-user", "--mount", "bash", "-ec", &script])))
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_disk_is_named_and_loses_nothing() {
    let workspace = locked();
    let script =
        "mount -t tmpfs -o size=1m full $CACHE; envgen fetch && exit 9; mount -o remount,size=9m $CACHE; envgen fetch";
    with_mounts(&workspace, script).ok().says(&["No space left on device", "make room", "files are in the cache"]);

    workspace.write("old", workspace.read(LOCK)).edit("images/app.toml", "packages", "apt.dev = ['gdb']\npackages");
    let script = "mount -t tmpfs -o size=$(wc -c <old) full lockfiles; cp old lockfiles/app.lock
                  envgen lock && exit 9; cmp old lockfiles/app.lock; ls -A lockfiles";
    assert_eq!(
        with_mounts(&workspace, script).ok().says(&["app.lock", "No space left on device"]).stdout,
        "app.lock\n"
    );
    workspace.ok("lock");
    assert_recovers(&workspace);
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_read_only_cache_serves_what_it_has() {
    let (workspace, read_only) = (locked(), "mount --bind -o ro $CACHE $CACHE");
    with_mounts(&workspace, &format!("{read_only}; envgen fetch"))
        .fails(1)
        .says(&["Read-only file system", "ENVGEN_CACHE_DIR"]);
    workspace.ok("update");
    assert_recovers(&workspace);
    with_mounts(&workspace, &format!("{read_only}; envgen fetch; envgen render; envgen update --debs")).ok();
}

#[test]
fn a_kill_during_any_request_loses_nothing() {
    let workspace = locked();
    let lock = workspace.read(LOCK);
    workspace.publish("bookworm-security", "libc6 2");
    let start_over = || {
        workspace.write(LOCK, &lock);
        fs::remove_dir_all(workspace.cache()).unwrap();
        workspace.server.requests();
    };
    for command in ["update", "fetch"] {
        workspace.server.requests();
        workspace.ok(command);
        let paths = workspace.server.requests();
        assert!(paths.iter().any(|path| path == FILE), "{paths:?}");
        start_over();

        for path in paths {
            workspace.server.spoil(&path, [Fault::Stall(1)]);
            let mut child = spawn(&workspace, command);
            wait_until(&path, || workspace.server.requests().contains(&path));
            child.kill().unwrap();
            assert_eq!(child.wait().unwrap().signal(), Some(9), "`{command}` did not wait for {path}");
            assert_eq!(workspace.read(LOCK), lock);
            workspace.ok(command);
            assert_recovers(&workspace);
            start_over();
        }
    }
}

/// Has the kernel kill envgen when a file reaches this size, and checks that the file was in this folder.
#[track_caller]
fn kill_while_writing(workspace: &Workspace, args: &str, folder: &Path, size: u64) {
    let limit = format!("ulimit -c 0 -f {}; exec \"$0\" {args}", size / 1024);
    let status = wrapped(workspace, Command::new("bash").args(["-c", &limit])).output().unwrap().status;
    assert_eq!(status.signal(), Some(signal_hook::consts::SIGXFSZ));
    let mut files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().metadata().unwrap());
    assert!(files.any(|file| file.is_file() && file.len() == size), "it was killed in another write");
}

#[test]
fn a_kill_during_a_write_loses_nothing() {
    let workspace = locked();
    kill_while_writing(&workspace, "fetch", &workspace.cache(), 1 << 20);
    assert_recovers(&workspace);

    let lock = workspace.read(LOCK);
    workspace.edit("images/app.toml", "packages", "variants.other = {}\npackages");
    kill_while_writing(&workspace, "lock --offline", &workspace.path("lockfiles"), 1024);
    assert_eq!(workspace.read(LOCK), lock);
    workspace.ok("lock");
    assert_recovers(&workspace);
}

#[test]
fn a_signal_ends_a_download_which_then_resumes() {
    let workspace = locked();
    workspace.server.spoil(FILE, [Fault::Stall(1000)]);
    let (mut child, part) = (spawn(&workspace, "fetch"), workspace.cache().join("partial").join(sha256(content())));
    wait_until("the download begins", || fs::metadata(&part).is_ok_and(|part| part.len() == 1000));
    workspace.sh(&format!("kill -TERM {}", child.id()));
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    assert_recovers(&workspace);
    assert!(workspace.server.requests().contains(&format!("{FILE} bytes=1000-")));
}

#[test]
fn eight_envgens_share_a_cache_and_a_workspace() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let workspace = workspace();
    let publish =
        |version: u8| workspace.publish("bookworm-updates", &names.map(|name| format!("{name} {version}\n")).concat());
    publish(1);
    workspace.edit("images/app.toml", "packages", &format!("apt.dev = {names:?}\npackages"));
    let together = |command: &(dyn Fn(&str) + Sync)| {
        std::thread::scope(|scope| names.iter().for_each(|name| drop(scope.spawn(|| command(name)))));
    };
    together(&|_| drop((workspace.ok("lock"), workspace.ok("fetch"), workspace.ok("render"))));

    publish(2);
    together(&|name| drop((workspace.ok(&format!("update {name}")), workspace.ok("fetch"))));
    let dockerfile = workspace.ok("render").stdout;
    assert!(names.iter().all(|name| dockerfile.contains(&format!("pool/{name}_2_all.deb"))), "an update was lost");
    assert_recovers(&workspace);
}

/// As a terminal sends Ctrl-C, to the whole group, and as a CI service cancels, by signalling envgen alone.
fn an_interrupt_stops_the_build_and_the_suite(engine: &str) {
    let (workspace, word) = (Workspace::real(""), nonce());
    let sleep = format!("'(exec -a {word} sleep 900)'");
    let containers = || workspace.sh(&containers(engine));
    workspace.recipe("lib", &format!("[build]\nscript = {sleep}"));
    // No other stage waits beside this target: buildah and podman could start it as they clean up, and leave its container.
    for (command, image) in [
        ("build --target pkg-lib", "packages.lib = '*'".to_owned()),
        ("test", format!("tests.a.run = {sleep}\ntests.b.run = {sleep}")),
    ] {
        workspace.image(&image).ok("lock");
        let before = containers();
        for (signal, group) in [(2, "-"), (15, "")] {
            let mut child = spawn(&workspace, &format!("{command} --engine {engine}"));
            wait_until("it sleeps", || {
                is_running(&word) || child.try_wait().unwrap().is_some_and(|status| panic!("{status}"))
            });
            workspace.sh(&format!("kill -{signal} -- {group}{}", child.id()));
            assert_eq!(child.wait().unwrap().signal(), Some(signal));
            wait_until("the engine stops", || !is_running(&word));
        }
        assert_eq!(containers(), before);
    }
    workspace.image("tests.a.run = 'true'").ok("lock");
    workspace.ok(&format!("test --engine {engine}"));
}
