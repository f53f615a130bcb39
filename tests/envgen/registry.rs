//! Pushing to a real registry, and building on what it has.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use crate::support::engine::{nonce, on_each_engine, ran, turn};
use crate::support::{Registry, Workspace, assert_has};

on_each_engine!(what_is_pushed_is_not_built_again);

fn missing(workspace: &Workspace) -> Vec<String> {
    let plan = workspace.ok("plan --registry --json").json();
    plan["packages"].as_array().unwrap().iter().map(|step| step["name"].as_str().unwrap().to_owned()).collect()
}

fn what_is_pushed_is_not_built_again(engine: &str) {
    let (password, registry) = ("s3:cret", Registry::start(Some("s3:cret")));
    let mut workspace = Workspace::real(
        r#"packages = { app = "*", other = "*" }
        project = { path = "src", build.script = 'cat "$DEP_APP/value" main >result' }
        tests.show.run = "xargs <result""#,
    );
    workspace.write("envgen.toml", format!("registry = '{}/team'", registry.host)).write("src/main", "one");
    workspace.recipe("lib", &format!("[build]\nscript = 'echo A >$PREFIX/value # {}'", nonce()));
    workspace.recipe("app", "dependencies.lib = '*'\n[build]\nscript = 'cp $DEP_LIB/value $PREFIX'");
    workspace.recipe(
        "other",
        "redistributable = false\ntests.own.run = './own'\n[build]\nscript = 'cp /bin/true $PREFIX/own'",
    );
    workspace.ok("lock");
    workspace.env.insert("ENVGEN_ENGINE", engine.to_owned());

    workspace.fails("build --push", 1).says(&["not redistributable: other", "redistribute = [\"other\"]"]);
    workspace.edit("envgen.toml", "registry =", "redistribute = ['other']\nregistry =");
    workspace.fails("build --push", 1).says(&["401", "docker login"]);
    workspace
        .env
        .extend([("ENVGEN_REGISTRY_USERNAME", "ci".to_owned()), ("ENVGEN_REGISTRY_PASSWORD", "wrong".to_owned())]);
    workspace.fails("build --push", 1).says(&["401", "check that the password is right"]);
    workspace.env.insert("ENVGEN_REGISTRY_PASSWORD", password.to_owned());

    let pushed = workspace.ok("build --push --json --verbose");
    let log = fs::read_to_string(pushed.json()["log"].as_str().unwrap()).unwrap();
    assert_has(&workspace.ok("plan --registry").stdout, &["nothing to build"]);
    let prebuilt = workspace.ok("render --prebuilt").stdout;
    assert_has(&prebuilt, &[&format!("FROM {}/team/envgen-cache:pkg-lib-", registry.host), "@sha256:"]);
    assert!(!prebuilt.contains("AS steps-pkg-"));
    assert!(
        ![&pushed.stderr, &log, &prebuilt, &workspace.read("lockfiles/app.lock")]
            .iter()
            .any(|text| text.contains(password))
    );

    // One is made in one build, and the other on pushed layers. In the other order, Docker would take its cache for both.
    workspace.write("src/main", "two");
    let digest = |flag: &str| workspace.ok(&format!("build --json {flag}")).json()["digest"].clone();
    assert_eq!(digest("--no-registry"), digest("--push"));

    workspace
        .edit("recipes/app/recipe.toml", "cp $DEP_LIB/value $PREFIX", "sed s/A/B/ $DEP_LIB/value >$PREFIX/value")
        .ok("lock");
    assert_eq!(missing(&workspace), ["app"]);
    let output =
        workspace.ok("test --verbose").says(&["Prebuilt lib", "Prebuilt other", "B two", "other.own", "2 passed"]);
    assert_eq!(ran(&output), "app project");
    assert!(!output.stderr.contains("Cached lib"));
}

fn noisy(registry: &Registry) -> Workspace {
    let mut workspace = Workspace::real("packages.app = '*'");
    workspace.recipe("lib", &format!("[build]\nscript = 'head -c 2M /dev/urandom >$PREFIX/noise # {}'", nonce()));
    workspace
        .recipe("app", "dependencies.lib = '*'\n[build]\nscript = 'test $(wc -c <$DEP_LIB/noise) = 2097152'")
        .ok("lock");
    workspace.env.extend([("ENVGEN_REGISTRY", registry.host.clone()), ("ENVGEN_ENGINE", "docker".to_owned())]);
    workspace
}

/// Passes requests on until one makes `stop` say so, which is given the bytes so far and the newest of them.
fn stalling(registry: &Registry, stop: fn(usize, &[u8]) -> bool) -> (String, mpsc::Receiver<()>) {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), registry.host.clone());
    let (host, (stalled, signal)) = (listener.local_addr().unwrap().to_string(), mpsc::channel());
    let total = Arc::new(AtomicUsize::new(0));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, stalled, total) = (TcpStream::connect(&target).unwrap(), stalled.clone(), total.clone());
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || std::io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut bytes = [0; 16 << 10];
                while let Ok(count @ 1..) = client.read(&mut bytes) {
                    if stop(total.fetch_add(count, Ordering::Relaxed), &bytes[..count]) {
                        let _ = stalled.send(());
                        return;
                    }
                    server.write_all(&bytes[..count]).unwrap();
                }
            });
        }
    });
    (host, signal)
}

#[test]
#[ignore = "needs an engine"]
fn a_push_that_is_killed_or_raced_leaves_nothing_wrong() {
    let (_turn, registry) = (turn("docker"), Registry::start(None));
    let workspace = noisy(&registry);
    let inside_a_layer: fn(usize, &[u8]) -> bool = |sent, _| sent > 1 << 20;
    let before_the_tag: fn(usize, &[u8]) -> bool = |_, bytes| bytes.starts_with(b"PUT /v2/envgen-cache/manifests/");
    for stop in [inside_a_layer, before_the_tag] {
        let (host, stalled) = stalling(&registry, stop);
        let mut push = workspace.command(&format!("build --push --target pkg-lib --registry {host}"));
        let mut push = push.stderr(Stdio::null()).spawn().unwrap();
        let reached = stalled.recv_timeout(std::time::Duration::from_secs(300));
        push.kill().unwrap();
        assert!(push.wait().unwrap().code().is_none() && reached.is_ok());
        assert_eq!(missing(&workspace), ["lib", "app"]);
    }

    // Without cache, each has other noise.
    let push = || {
        workspace.ok("build --push --target pkg-lib --no-cache --json").json()["digest"].as_str().unwrap().to_owned()
    };
    let digests = thread::scope(|scope| [scope.spawn(push), scope.spawn(push)].map(|racer| racer.join().unwrap()));
    let prebuilt = workspace.ok("render --prebuilt").stdout;
    assert!(digests.iter().any(|digest| prebuilt.contains(digest)));
    workspace.ok("build --push --target pkg-app").says(&["Prebuilt lib", "Built app"]);

    // An image under the tag of another key.
    let [app, lib] = &registry.tags("envgen-cache")[..] else { panic!() };
    let link = |tag: &str| registry.tag_folder("envgen-cache").join(tag).join("current/link");
    fs::copy(link(app), link(lib)).unwrap();
    workspace.ok("plan --registry").says(&[&format!("envgen-cache:{lib} does not carry the key")]);
    assert_eq!(missing(&workspace), ["lib"]);
}

#[test]
#[ignore = "needs an engine"]
fn a_tag_that_has_lost_a_layer_is_not_done_and_the_next_push_mends_it() {
    let (_turn, registry) = (turn("docker"), Registry::start(None));
    let workspace = noisy(&registry);
    workspace.ok("build --push --target pkg-lib");
    assert_eq!(missing(&workspace), ["app"]);
    registry.lose_a_layer();
    assert_eq!(missing(&workspace), ["lib", "app"]);
    workspace.ok("build --push --target pkg-lib").says(&["has lost a layer", "Pushed"]);
    assert_eq!(missing(&workspace), ["app"]);
}

#[test]
#[ignore = "needs an engine"]
fn the_prebuilt_dockerfile_builds_with_docker_alone() {
    let (_turn, registry) = (turn("docker"), Registry::start(None));
    let workspace = noisy(&registry);
    workspace.ok("build --push --target pkg-lib");
    workspace.write("Dockerfile", workspace.ok("render --prebuilt --sources=context").stdout);
    let cache = format!("--build-context=envgen-cache={}", workspace.ok("fetch").stdout.trim());
    let output = workspace.docker_build(&["--progress=plain", "--target=pkg-app", &cache, "."]);
    assert_eq!(ran(&output.says(&["envgen-cache:pkg-lib-"])), "app");
}

#[test]
#[ignore = "needs an engine"]
fn a_builder_gets_the_build_and_jobs_bound_its_load() {
    let _turn = turn("docker");
    let workspace = Workspace::real("packages = { a = '*', b = '*' }");
    // The folder with the lock is the only one that two builds share.
    let script =
        format!("mkdir /run/envgen/turn/{0}; sleep 1; rmdir /run/envgen/turn/{0}; echo \"jobs: $JOBS\"", nonce());
    for name in ["a", "b"] {
        workspace.recipe(name, &format!("[build]\nscript = '{script}'"));
    }
    workspace
        .recipe("both", "dependencies = { a = '*', b = '*' }")
        .edit("images/app.toml", "a = '*', b", "both")
        .ok("lock");
    workspace.fails("build --builder no-such-builder", 1).says(&["no-such-builder"]);
    let output = workspace.ok("build --builder default --jobs 5 --target pkg-both --verbose");
    assert_eq!(output.stderr.matches("jobs: 5").count(), 2);
}
