//! `ci publish`, against a real registry.

use std::process::Stdio;

use crate::support::engine::{containers, is_running, nonce, on_each_engine, turn, wait_until};
use crate::support::{Output, Registry, Workspace};

on_each_engine!(secrets_show_nowhere_and_end_with_envgen);

fn workspace(registry: &Registry, engine: &str, publish: &str) -> Workspace {
    let mut workspace = Workspace::real(&format!(
        "publish-variants = ['default']\n[project]\npath = 'src'\nbuild.script = 'cp main $PREFIX'\npublish = {{ {publish}, on = ['main', 'tag'] }}"
    ));
    workspace.env.extend([
        ("ENVGEN_REGISTRY", registry.host.clone()),
        ("ENVGEN_ENGINE", engine.to_owned()),
        ("ENVGEN_EVENT", "main".to_owned()),
    ]);
    workspace.write("src/main", "A").ok("lock");
    workspace
}

#[test]
#[ignore = "needs an engine"]
fn users_get_what_main_has_and_a_release_never_moves() {
    let (_turn, registry) = (turn("docker"), Registry::start(None));
    let workspace = workspace(&registry, "docker", "run = 'echo \"uploaded $(<main)\"; grep -v broken main'");
    let publish = |text: &str, flags: &str| workspace.write("src/main", text).run(&format!("ci publish {flags}"));

    let first = publish("A", "").ok().says(&["uploaded A"]).stdout;
    assert_ne!(publish("B", "").ok().says(&["uploaded B"]).stdout, first);
    assert_eq!(publish("A", "").ok().says(&["uploaded A"]).stdout, first);

    publish("broken", "").fails(1).says(&["uploaded broken"]);
    publish("A", "").ok().says(&["uploaded A"]);

    publish("A", "--release v1.0.0").ok().says(&["uploaded A"]);
    let released = registry.digest("app", "default-v1.0.0");
    publish("A", "--release v1.0.0").ok().says(&["published already"]);
    let refused = publish("B", "--release v1.0.0").fails(1).says(&["v1.0.0 is published already, with other bytes"]);
    assert!(!refused.stderr.contains("uploaded"));

    // Only the artifacts differ here, and no image does.
    workspace.edit("images/app.toml", "publish = ", "artifacts.bundle = []\npublish = ").ok("lock");
    publish("A", "--release v1.0.0").fails(1).says(&["with other bytes"]);
    assert_eq!(registry.digest("app", "default-v1.0.0"), released);
}

fn secrets_show_nowhere_and_end_with_envgen(engine: &str) {
    let (registry, word) = (Registry::start(None), nonce());
    let script = format!(
        "set -x; printf %s \"$TOKEN$KEY\" | wc -c; echo \"$KEY\"; [[ x != \"$TOKEN\" ]]; [[ -z $ENVGEN_RELEASE ]] || exec -a {word} sleep 900"
    );
    let mut workspace = workspace(&registry, engine, &format!("run = '{script}', secrets = ['TOKEN', 'KEY']"));
    workspace.env.extend([("TOKEN", "hush'é-whisper".to_owned()), ("KEY", "mumble 1\nmurmur 2\n".to_owned())]);
    let shows_secret =
        |text: &str| ["hush", "whisper", "mumble", "murmur"].iter().any(|piece| text.replace('\\', "").contains(piece));

    let Output { stderr, .. } = workspace.ok("ci publish --verbose").says(&["+ wc -c", "***", "\n33\n"]);
    assert!(!shows_secret(&stderr), "{stderr}");

    let mut child = workspace.command("ci publish --release v1").stderr(Stdio::null()).spawn().unwrap();
    wait_until("it sleeps", || is_running(&word) || child.try_wait().unwrap().is_some_and(|status| panic!("{status}")));
    let inspect = format!("for id in $({}); do {engine} inspect $id; done", containers(engine));
    // podman cannot inspect a container that some earlier build has left.
    let inspected = || workspace.tool("bash", &["-c", &inspect]).stdout;
    let record = inspected();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(record.contains("PATH=") && !shows_secret(&record), "{record}");
    // buildah alone keeps no record of what a container runs.
    assert!(engine == "buildah" || record.contains(&word), "{record}");
    wait_until("the command ends", || !is_running(&word));
    // The others have no daemon, and may keep the stopped container.
    if engine == "docker" {
        wait_until("the container is gone", || !inspected().contains(&word));
    }
}
